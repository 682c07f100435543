"""Builds tests/package/consumer against this build of Ferry, outside the checkout."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FERRY_BIN", ROOT / "build/bin")).parent
ADD = f"add_subdirectory([[{ROOT}]] ferry)\n"


def run(*command, fails=False, **options):
    """Returns what it printed."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run(list(map(str, command)), **streams, **options)
    assert (result.returncode != 0) == fails, result.stdout
    return result.stdout


def run_bare(folder, *command):
    """With no LD_LIBRARY_PATH, nor anything else of this environment."""
    folder.mkdir(exist_ok=True)
    return run(*command, cwd=folder, env={"HOME": str(folder), "OMP_NUM_THREADS": "1"})


def read_cache(build):
    text = (build / "CMakeCache.txt").read_text()
    return dict(re.findall(r"^([^#/\n][^:\n]*):(?!INTERNAL)\w+=(.*)$", text, re.M))


def configure(source, build, *options, fails=False):
    said = run("cmake", "-G", "Ninja", "-S", source, "-B", build, *options, fails=fails)
    return " ".join(said.split())


def configure_text(folder, text, *options, fails=False):
    """A project of those few lines."""
    head = "cmake_minimum_required(VERSION 3.22)\nproject(probe CXX)\n"
    (folder / "CMakeLists.txt").write_text(head + text)
    return configure(folder, folder / "build", *options, fails=fails)


def copy_consumer(folder):
    return shutil.copytree(ROOT / "tests/package/consumer", folder / "consumer")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def run_path(file):
    return re.search(r"(?:rpath|runpath): \[(.*)\]", run("readelf", "-d", file))[1].split(":")


def is_conda(torch):
    return (torch / "conda-meta").exists()


def check_consumer(program, folder, torch):
    """Runs it, and returns the shared libraries that it loaded."""
    said = run_bare(folder, program)
    assert summary(folder / "sample")["train_samples"] == 10_000
    own = summary(folder / "own")
    assert (own["classes"], own["skipped_files"]) == (["dark", "light"], [])
    assert "[info] the project's own logger speaks" in said

    loaded = {Path(file) for file in re.findall(r"^[0-9a-f]+-.* (/.*\.so[.\d]*)$", said, re.M)}
    copies = Counter(file.name.split(".so")[0] for file in loaded)
    for name in ("libtorch_cpu", "libc10", "libspdlog", "libopencv_core", "libferry_opencv"):
        assert copies[name] == 1, name
    assert copies["libcudart"] <= 1
    for name in ("libtorch_cpu.so", "libtorch_cuda.so"):
        assert not (torch / "lib" / name).exists() or (torch / "lib" / name).resolve() in loaded
    return loaded


def check_nothing_changed(source, build, *options):
    """Compares a configured consumer with the same project before Ferry was added."""
    plain = build.with_name("plain")
    configure(source, plain, *options, "-DWITH_FERRY=OFF")
    commands = [
        run("ninja", "-C", folder, "-t", "commands", "bystander") for folder in (plain, build)
    ]
    assert "pictures.cpp" in commands[0]
    assert commands[0] == commands[1]

    before, after = read_cache(plain), read_cache(build)
    changed = {
        name for name in before if before[name].replace(str(plain), str(build)) != after[name]
    }
    # project() gives a project that has no version that of its first subproject.
    assert {name for name in changed if "_VERSION" not in name} == {"WITH_FERRY"}
    added = {name for name in after.keys() - before.keys() if "_VERSION" not in name}
    found = r"ferry|fetchcontent_|git_|gif_|jpeg_|png_|tiff_|zlib_|.*_dir$"
    assert [name for name in added if not re.match(found, name, re.I)] == []


def imitate_libtorch(folder, version, cudart=None, symbol="_ZN3c106DeviceC1ERKNSt7__cxx11"):
    """Enough of one to be found and identified."""
    files = {"lib/libtorch_cpu.so": "", "lib/libc10.so": symbol, "include/ATen/ATen.h": ""}
    files["share/cmake/Torch/TorchConfigVersion.cmake"] = f'set(PACKAGE_VERSION "{version}")'
    files["share/cmake/Torch/TorchConfig.cmake"] = ""
    if cudart:
        files |= {"lib/libtorch_cuda.so": "", "lib/libc10_cuda.so": cudart}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return folder


@pytest.fixture(scope="session")
def torch():
    """The libtorch of this build."""
    if not (BUILD / "bin/train").exists() or not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("needs a build tree with libtorch")
    return Path(re.search(r"libc10\.so => (.*) \(", run("ldd", BUILD / "bin/train"))[1]).parents[1]


@pytest.fixture
def own_torch(torch):
    """The options with which find_package(Torch) finds it."""
    toolkit = shutil.which("nvcc") or Path("/usr/local/cuda/bin/nvcc").exists()
    if (torch / "lib/libtorch_cuda.so").exists() and not toolkit:
        pytest.skip("Torch's own CMake package needs a CUDA toolkit")
    protobuf = [f"-DProtobuf_ROOT={torch}"] if is_conda(torch) else []
    return [f"-DTorch_DIR={torch}/share/cmake/Torch", *protobuf]


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch):
    for name in ("CMAKE_PREFIX_PATH", "CONDA_PREFIX", "CMAKE_BUILD_TYPE", "CXXFLAGS", "LDFLAGS"):
        monkeypatch.delenv(name, raising=False)
