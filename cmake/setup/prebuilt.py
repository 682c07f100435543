"""Builds the wheels, which carry every library but libtorch and glibc.

ferry-train is an installed Ferry. ferry-loader is the Python package, which needs no libtorch.
"""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

import conda
import libtorch
from console import Command, SetupError, output_of, run_quietly, say
from packing import (
    OLDEST_GLIBC,
    finish_binary,
    libraries_needed,
    pack,
    run,
    unshare_symbols,
    write_licences,
    write_metadata,
)
from tree import Tree
from venvs import Venv

# Each runs on the later cards of its generation too. The last also leaves PTX, for future cards.
ARCHITECTURES = "75-real;80-real;86-real;90-real;100-real;120"
TOOLCHAIN = (
    "gxx_linux-64=13",
    "sysroot_linux-64={}.{}".format(*OLDEST_GLIBC),
    "patchelf",
    "cli11=2",
    "giflib=5",
    "libarchive=3.*=lgpl*",
    "libblas=*=*netlib",  # OpenCV links a BLAS but decodes without it, and this is the smallest.
    "libcurl=8",
    "libheif=1.*=lgpl*",
    "libjpeg-turbo=3",
    "libopencv=4.*=headless*",
    "libpng=1.6",
    "libtiff=4",
    "libunistring=0.9",
    "nlohmann_json=3",
    "openssl=3",
    "python=3.10",  # The oldest that the loader supports.
    "spdlog=1.17",
    "uchardet=0.0.8",
    "xxhash=0.8",
    "yaml-cpp=0.8",
    "zlib=1",
)
# From the package's bin/ or lib/. pip puts torch and NVIDIA's libraries beside the package.
RUN_PATH = (
    *("../lib", "../../torch/lib", "../../nvidia/cu13/lib", "../../nvidia/cudnn/lib"),
    *("../lib/third-party", "../lib/libstdc++"),
)


def build(tree: Tree, toolchain: Path, torch: Path, nanobind: Path) -> None:
    # The rest of /usr must stay out of sight.
    headers = toolchain / "distribution-headers"
    shutil.copytree("/usr/include/protozero", headers / "protozero", dirs_exist_ok=True)
    shutil.copy2("/usr/include/csv.h", headers)
    libcsv = Path(shutil.copy2("/usr/lib/x86_64-linux-gnu/libcsv.so.3", toolchain / "lib"))
    options = {
        "CMAKE_CXX_COMPILER": str(conda.tool(toolchain, "g++")),
        # The toolchain's libraries need a newer libstdc++ than its g++ has.
        "CMAKE_CXX_STANDARD_LIBRARIES": shlex.quote(str(toolchain / "lib/libstdc++.so.6")),
        "CMAKE_PREFIX_PATH": str(toolchain),
        "CMAKE_IGNORE_PREFIX_PATH": "/usr;/usr/local;/",
        "CMAKE_CUDA_ARCHITECTURES": os.environ.get("FERRY_WHEEL_ARCHITECTURES", ARCHITECTURES),
        "FERRY_BUILD_PYTHON": "ON",
        "FERRY_BUILD_TESTS": "OFF",
        "FERRY_csv_HEADERS": str(headers),
        "FERRY_csv_LIBRARY": str(libcsv),
        "FERRY_PROTOZERO_HEADERS": str(headers),
        "FERRY_PYTHON": str(toolchain / "bin/python"),
        "FERRY_TORCH_ROOT": str(torch),
        "FERRY_WARNINGS_AS_ERRORS": "ON",
        "nanobind_DIR": str(nanobind / "cmake"),
    }
    tree.configure(options, [])
    tree.build("programs")
    tree.build("ferry_python")
    if not (tree.folder / "lib/ferry/kernels/libferry_kernels.a").exists():
        raise SetupError("the kernels were not built, and the wheel must have them")


def install(tree: Tree, package: Path, torch: Path) -> list[Path]:
    """Fills the Python package with the installed Ferry, and returns its binaries."""
    shutil.copytree(
        tree.checkout / "python/ferry_train", package, ignore=shutil.ignore_patterns("__pycache__")
    )
    command: Command = ["cmake", "--install", tree.folder, "--prefix", package]
    run_quietly(command, tree.environment, SetupError("CMake could not install Ferry"))
    (package / "bin/ferry-use-torch").unlink()

    # A wheel holds no links, so the library keeps only the name that programs ask for.
    link = package / "lib/libferry.so"
    link.resolve().replace(link.with_name(link.readlink().name))
    link.unlink()

    config = package / "lib/cmake/ferry/ferry-config.cmake"
    config.write_text(config.read_text().replace(str(torch.parent), "${_ferry_prefix}/.."))
    return [*package.glob("bin/*"), *package.glob("lib/*.so*")]


def copy_libraries(libraries: Iterable[Path], package: Path) -> list[Path]:
    copies = []
    for library in libraries:
        # The compiler's own runtime lies apart, since a user's program may need it and no other.
        is_runtime = library.name.startswith(("libstdc++", "libgcc_s"))
        folder = package / "lib" / ("libstdc++" if is_runtime else "third-party")
        folder.mkdir(exist_ok=True)
        copies.append(Path(shutil.copy(library, folder)))
    return copies


def fill_trainer(contents: Path, tree: Tree, toolchain: Path, torch: Path, version: str) -> None:
    package = contents / "ferry_train"
    binaries = install(tree, package, torch)
    libraries = libraries_needed(binaries, toolchain)
    for file in binaries:
        finish_binary(file, RUN_PATH, toolchain)
    for file in copy_libraries(libraries, package):
        finish_binary(file, (".", "../libstdc++"), toolchain)
    shutil.copy(toolchain / "ssl/cacert.pem", package / "share/ferry")
    fields = [
        ("Name", "ferry-train"),
        ("Version", version),
        ("Summary", "Fast training of vision models on libtorch, under WSL2 or on any Linux"),
        ("Requires-Dist", f"torch=={libtorch.VERSION}"),
        ("Requires-Dist", f"ferry-loader=={version}"),
    ]
    metadata = write_metadata(contents, tree.checkout, "py3-none", fields)
    write_licences(metadata / "licenses", libraries, toolchain)
    (metadata / "entry_points.txt").write_text(
        "[console_scripts]\nferry = ferry_train:ferry\ntrain = ferry_train:train\n"
    )


def fill_loader(contents: Path, tree: Tree, toolchain: Path, nanobind: Path, version: str) -> None:
    package = contents / "ferry"
    shutil.copytree(
        tree.checkout / "python/ferry", package, ignore=shutil.ignore_patterns("__pycache__")
    )
    built = ("python/ferry/lib/_native.abi3.so", "lib/libferry_opencv.so")
    binaries = [Path(shutil.copy(tree.folder / name, package / "lib")) for name in built]
    libraries = libraries_needed(binaries, toolchain)
    # A process loads only one library of a name, and may have an older one of these already.
    names = {library.name: library.name.replace(".so", "-ferry.so", 1) for library in libraries}
    renames = [word for pair in names.items() for word in ("--replace-needed", *pair)]
    binaries += [Path(shutil.copy(one, package / "lib" / names[one.name])) for one in libraries]
    for file in binaries:
        finish_binary(file, ["."], toolchain)
        run(toolchain / "bin/patchelf", "--set-soname", file.name, file)
        run(toolchain / "bin/patchelf", *renames, file)
        unshare_symbols(file, toolchain)
    (package / "share/ferry").mkdir(parents=True)
    shutil.copy(toolchain / "ssl/cacert.pem", package / "share/ferry")
    fields = [
        ("Name", "ferry-loader"),
        ("Version", version),
        (
            "Summary",
            "A fast image loader for any training script, and the way into Ferry's trainer",
        ),
        *(
            ("Requires-Dist", need)
            for need in ("nanobind-backend>=1.0", "numpy>=1.22", "safetensors")
        ),
    ]
    licences = write_metadata(contents, tree.checkout, "cp310-abi3", fields) / "licenses"
    write_licences(licences, libraries, toolchain)
    (own,) = nanobind.parent.glob("nanobind-*.dist-info/licenses")
    shutil.copytree(own, licences / "nanobind")
    with open(licences / "THIRD-PARTY.txt", "a") as listing:
        listing.write(
            "nanobind: BSD-3-Clause\nThe CUDA runtime, linked statically: NVIDIA's CUDA EULA\n"
        )


def make_wheels(main_tree: Tree, tools: Venv, home: Path, torch: Path) -> list[Path]:
    toolchain, nanobind = home / "wheel-toolchain", tools.site / "nanobind"
    conda.provide(toolchain, TOOLCHAIN)
    tree = main_tree.nested("for-wheel")
    build(tree, toolchain, torch, nanobind)

    say("Packing the wheels")
    loader, trainer = tree.folder / "loader-contents", tree.folder / "contents"
    wheels = main_tree.folder / "wheels"
    for folder in (loader, trainer, wheels):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    version = output_of([tree.folder / "bin/ferry", "--version"]).split()[-1]
    fill_loader(loader, tree, toolchain, nanobind, version)
    fill_trainer(trainer, tree, toolchain, torch, version)
    return [pack(contents, wheels, tools.folder) for contents in (loader, trainer)]
