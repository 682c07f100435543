"""Builds the wheel ferry-train: an installed Ferry, with every library but libtorch and glibc."""

import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

import conda
import libtorch
from console import Command, SetupError, output_of, run_quietly, say
from tree import Tree

PACKER = "wheel==0.45.1"
OLDEST_GLIBC = (2, 28)
LARGEST_WHEEL = 100 * 10**6  # PyPI's limit.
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
    "spdlog=1.17",
    "uchardet=0.0.8",
    "xxhash=0.8",
    "yaml-cpp=0.8",
    "zlib=1",
)
# conda-forge lacks these, so they come from the distribution, by their packages' names.
FROM_DISTRIBUTION = {"libcsv": "LGPL-2.1-or-later", "libprotozero": "BSD-2-Clause"}
HEADER_ONLY = ("cli11", "nlohmann_json", "xxhash")
# From the package's bin/ or lib/. pip puts torch and NVIDIA's libraries beside the package.
RUN_PATH = (
    *("../lib", "../../torch/lib", "../../nvidia/cu13/lib", "../../nvidia/cudnn/lib"),
    *("../lib/third-party", "../lib/libstdc++"),
)


def run(*command: str | Path) -> None:
    run_quietly(command, {}, SetupError(f"{Path(command[0]).name} failed"))


def build(tree: Tree, toolchain: Path, torch: Path) -> None:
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
        "CMAKE_CUDA_ARCHITECTURES": ARCHITECTURES,
        "FERRY_BUILD_TESTS": "OFF",
        "FERRY_csv_HEADERS": str(headers),
        "FERRY_csv_LIBRARY": str(libcsv),
        "FERRY_PROTOZERO_HEADERS": str(headers),
        "FERRY_TORCH_ROOT": str(torch),
        "FERRY_WARNINGS_AS_ERRORS": "ON",
    }
    tree.configure(options, [])
    tree.build("programs")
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


def dynamic_section(file: Path, toolchain: Path) -> str:
    return output_of([conda.tool(toolchain, "objdump"), "--private-headers", file])


def libraries_needed(binaries: Iterable[Path], toolchain: Path) -> list[Path]:
    """The toolchain's libraries that these load, directly or not."""
    found: set[Path] = set()
    pending = list(binaries)
    while pending:
        for name in re.findall(r"NEEDED +(\S+)", dynamic_section(pending.pop(), toolchain)):
            if (library := toolchain / "lib" / name).exists() and library not in found:
                found.add(library)
                pending.append(library)
    return sorted(found)


def copy_libraries(libraries: Iterable[Path], package: Path) -> list[Path]:
    copies = []
    for library in libraries:
        # The compiler's own runtime lies apart, since a user's program may need it and no other.
        is_runtime = library.name.startswith(("libstdc++", "libgcc_s"))
        folder = package / "lib" / ("libstdc++" if is_runtime else "third-party")
        folder.mkdir(exist_ok=True)
        copies.append(Path(shutil.copy(library, folder)))
    return copies


def finish_binary(file: Path, run_path: Iterable[str], toolchain: Path) -> None:
    run(conda.tool(toolchain, "strip"), "--strip-unneeded", file)
    folders = ":".join(f"$ORIGIN/{folder}" for folder in run_path)
    # Unlike DT_RUNPATH, DT_RPATH outranks a conda or an old CUDA in LD_LIBRARY_PATH.
    run(toolchain / "bin/patchelf", "--force-rpath", "--set-rpath", folders, file)
    needs = dynamic_section(file, toolchain).partition("Version References:")[2]
    for version in re.findall(r"\bGLIBC_([\d.]+)", needs):
        if tuple(map(int, version.split("."))) > OLDEST_GLIBC:
            raise SetupError(f"{file.name} needs glibc {version}, more than the wheel's tag says")


def write_licences(folder: Path, libraries: Iterable[Path], toolchain: Path) -> None:
    carried = {str(library.relative_to(toolchain)) for library in libraries} | {"ssl/cacert.pem"}
    lines = []
    for package in conda.installed(toolchain):
        if package.name in HEADER_ONLY or package.files & carried:
            lines.append(f"{package.name} {package.version}: {package.licence}")
            shutil.copytree(package.licence_texts(), folder / package.name)
    shutil.copy("/usr/share/common-licenses/GPL-3", folder)  # GCC's packages only refer to it.
    shutil.copy("/usr/share/common-licenses/LGPL-2.1", folder)  # As libcsv's does to this.
    for name, licence in FROM_DISTRIBUTION.items():
        lines.append(f"{name}: {licence}")
        (folder / name).mkdir()
        shutil.copy(f"/usr/share/doc/{name}-dev/copyright", folder / name)
    (folder / "THIRD-PARTY.txt").write_text(
        "This wheel carries the libraries below. Each has its licence in a folder of its name.\n"
        "libcsv and libprotozero are Debian's or Ubuntu's packages. The others are conda-forge's\n"
        "builds, whose recipes at github.com/conda-forge name their sources. You may replace any\n"
        "shared library with your own build of it.\n\n" + "\n".join([*lines, ""])
    )


def write_metadata(folder: Path, version: str, checkout: Path) -> None:
    (folder / "licenses").mkdir(parents=True)
    shutil.copy(checkout / "LICENSE", folder / "licenses")
    fields = [
        "Metadata-Version: 2.1",
        "Name: ferry-train",
        f"Version: {version}",
        "Summary: Fast training of vision models on libtorch, under WSL2 or on any Linux",
        "License: MIT; the libraries that it carries have their own licences",
        "Requires-Python: >=3.10",
        f"Requires-Dist: torch=={libtorch.VERSION}",
        "Description-Content-Type: text/markdown",
    ]
    (folder / "METADATA").write_text("\n".join([*fields, "", (checkout / "README.md").read_text()]))
    tag = "py3-none-manylinux_{}_{}_x86_64".format(*OLDEST_GLIBC)
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: ferry\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    (folder / "entry_points.txt").write_text(
        "[console_scripts]\nferry = ferry_train:ferry\ntrain = ferry_train:train\n"
    )


def make_wheel(main_tree: Tree, home: Path, torch: Path) -> Path:
    toolchain = home / "wheel-toolchain"
    conda.provide(toolchain, TOOLCHAIN)
    tree = main_tree.nested("for-wheel")
    build(tree, toolchain, torch)

    say("Packing the wheel")
    contents, wheels = tree.folder / "contents", main_tree.folder / "wheels"
    for folder in (contents, wheels):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    package = contents / "ferry_train"
    binaries = install(tree, package, torch)
    version = output_of([tree.folder / "bin/ferry", "--version"]).split()[-1]
    libraries = libraries_needed(binaries, toolchain)
    for file in binaries:
        finish_binary(file, RUN_PATH, toolchain)
    for file in copy_libraries(libraries, package):
        finish_binary(file, (".", "../libstdc++"), toolchain)
    shutil.copy(toolchain / "ssl/cacert.pem", package / "share/ferry")

    metadata = contents / f"ferry_train-{version}.dist-info"
    write_metadata(metadata, version, tree.checkout)
    write_licences(metadata / "licenses", libraries, toolchain)
    run(home / "tools/bin/wheel", "pack", "--dest-dir", wheels, contents)
    (wheel,) = wheels.iterdir()
    if wheel.stat().st_size > LARGEST_WHEEL:
        raise SetupError(f"{wheel} is larger than {LARGEST_WHEEL // 10**6} MB")
    return wheel
