"""Ferry as a subproject, fetched from a git repository that holds this working tree."""

import os
import re
import shutil

import pytest
from conftest import (
    ADD,
    BUILD,
    ROOT,
    check_consumer,
    check_nothing_changed,
    configure,
    configure_text,
    copy_consumer,
    imitate_libtorch,
    is_conda,
    read_cache,
    run,
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a git clone")
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Ferry")
    return f"-DFERRY_GIT_URL=file://{folder}"


def as_this_build(fetched):
    """Options under which a build in `fetched`/build finds this build's objects in ccache."""
    cache = read_cache(BUILD)
    if cache["FERRY_CCACHE"].endswith("NOTFOUND"):
        pytest.skip("needs ccache, or would compile the whole library again")
    launcher = f"env;CCACHE_BASEDIR={fetched};CCACHE_NOHASHDIR=1;CCACHE_DEPEND=1;ccache"
    options = [f"-DCMAKE_{language}_COMPILER_LAUNCHER={launcher}" for language in ("CXX", "CUDA")]
    same = ["CMAKE_BUILD_TYPE", "CMAKE_CXX_COMPILER", "CMAKE_CUDA_ARCHITECTURES"]
    same += ["FERRY_WARNINGS_AS_ERRORS", "FERRY_BUILD_KERNELS", "CMAKE_PROJECT_ferry_INCLUDE"]
    options += [f"-D{name}={cache[name]}" for name in same if name in cache]
    return [*options, "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"]


def list_warnings(said, torch):
    """But for CMake's rightful remark that conda's zlib stands in for the distribution's."""
    zlib = r"runtime library \[libz\.so\.1\] in \S+ may be hidden by files in: \S+"
    expected = rf"implicit directories: {zlib} Some of these"
    warnings = said.split("Warning")[1:]
    return [text for text in warnings if not (is_conda(torch) and re.search(expected, text))]


def test_a_project_builds_ferry_and_trains(url, torch, tmp_path):
    source, first = copy_consumer(tmp_path), tmp_path / "first"
    # The project's own spdlog could not use the fmt in conda's prefix.
    options = [url, f"-DCMAKE_PREFIX_PATH={torch}", f"-Dfmt_DIR={read_cache(BUILD)['fmt_DIR']}"]
    assert list_warnings(configure(source, first, *options), torch) == []
    check_nothing_changed(source, first, *options)

    fetched = first / "_deps/ferry-src"
    build = fetched / "build"
    options += [f"-DFETCHCONTENT_SOURCE_DIR_FERRY={fetched}", *as_this_build(fetched)]
    configure(source, build, *options)
    run("cmake", "--build", build, "--parallel", min(4, len(os.sched_getaffinity(0))))
    check_consumer(build / "train_through_library", tmp_path / "library", torch)

    installed = tmp_path / "installed"
    run("cmake", "--install", build, "--prefix", installed)
    shutil.rmtree(first)
    loaded = check_consumer(installed / "bin/train", tmp_path / "program", torch)
    assert installed / "lib/libferry_opencv.so" in loaded
    assert os.listdir(installed / "bin") == ["train"]
    assert not (installed / "include").exists()


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_project_with_its_own_torch(url, own_torch, torch, tmp_path, order):
    source, build = copy_consumer(tmp_path), tmp_path / "build"
    options = [url, *own_torch, f"-DOWN_TORCH={order}"]
    said = configure(source, build, *options)
    assert f": {torch} " in said
    assert [text for text in list_warnings(said, torch) if "runtime search path" in text] == []
    check_nothing_changed(source, build, *options)
    (study,) = run(
        "ninja", "-C", build, "-t", "commands", "-s", "CMakeFiles/study.dir/study.cpp.o"
    ).splitlines()
    for leak in ("AT_PER_OPERATOR_HEADERS", "FMT_", "-Wall", "ferry-src/lib"):
        assert leak not in study


def test_a_project_that_builds_its_own_spdlog(torch, tmp_path):
    (tmp_path / "own.cpp").touch()
    own = """
        add_library(spdlog STATIC own.cpp)
        add_library(spdlog::spdlog ALIAS spdlog)
        set_target_properties(spdlog PROPERTIES VERSION 9.8.7)
        target_compile_definitions(spdlog INTERFACE OWN_SPDLOG)
        add_executable(program own.cpp)
        target_link_libraries(program ferry::ferry)
        """
    options = [f"-DFERRY_TORCH_ROOT={torch}", "-DFERRY_BUILD_KERNELS=OFF"]
    configure_text(tmp_path, own + ADD, *options)
    commands = run("ninja", "-C", tmp_path / "build", "-t", "commands", "program")
    assert "-DOWN_SPDLOG" in commands
    assert "libspdlog.a" in commands
    assert "libspdlog.so" not in commands

    said = configure_text(tmp_path, ADD + own, *options, fails=True)
    assert "This project uses spdlog 9.8, and Ferry spdlog 1." in said


def test_two_libtorches_are_refused(torch, tmp_path):
    other = imitate_libtorch(tmp_path / "other", "2.12.0")
    text = f"find_package(Torch REQUIRED PATHS {other} NO_DEFAULT_PATH)\n" + ADD
    options = [f"-DFERRY_TORCH_ROOT={torch}", "-DFERRY_BUILD_KERNELS=OFF"]
    said = configure_text(tmp_path, text, *options, fails=True)
    assert f"uses the libtorch in {other}, and Ferry the one in {torch}." in said


def test_too_old_a_libtorch_is_refused(tmp_path):
    other = imitate_libtorch(tmp_path / "other", "2.7.1")
    text = f"find_package(Torch REQUIRED PATHS {other} NO_DEFAULT_PATH)\n" + ADD
    said = configure_text(tmp_path, text, fails=True)
    assert f"needs libtorch 2.11 or later, but {other} holds 2.7.1" in said
