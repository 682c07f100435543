"""Turns binaries from the conda toolchain into a wheel that needs only glibc."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import conda
from console import SetupError, output_of, run_quietly

PACKER = "wheel==0.45.1"
OLDEST_GLIBC = (2, 28)
LARGEST_WHEEL = 100 * 10**6  # PyPI's limit.
# conda-forge lacks these, so they come from the distribution, by their packages' names.
FROM_DISTRIBUTION = {"libcsv": "LGPL-2.1-or-later", "libprotozero": "BSD-2-Clause"}
HEADER_ONLY = ("cli11", "nlohmann_json", "xxhash")


def run(*command: str | Path) -> None:
    run_quietly(command, {}, SetupError(f"{Path(command[0]).name} failed"))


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


def finish_binary(file: Path, run_path: Iterable[str], toolchain: Path) -> None:
    run(conda.tool(toolchain, "strip"), "--strip-unneeded", file)
    folders = ":".join(f"$ORIGIN/{folder}" for folder in run_path)
    # Unlike DT_RUNPATH, DT_RPATH outranks a conda or an old CUDA in LD_LIBRARY_PATH.
    run(toolchain / "bin/patchelf", "--force-rpath", "--set-rpath", folders, file)
    needs = dynamic_section(file, toolchain).partition("Version References:")[2]
    for version in re.findall(r"\bGLIBC_([\d.]+)", needs):
        if tuple(map(int, version.split("."))) > OLDEST_GLIBC:
            raise SetupError(f"{file.name} needs glibc {version}, more than the wheel's tag says")


def unshare_symbols(file: Path, toolchain: Path) -> None:
    """Makes the library's GNU_UNIQUE symbols weak, which patchelf cannot do.

    A process has one copy of such a symbol, whatever the libraries are called. Two libstdc++ would
    share the numbers of their locale facets, and `std::regex` would then call the wrong one.
    """
    symbol_bytes, info_offset, unique, weak = 24, 4, 10, 2
    sections = output_of([conda.tool(toolchain, "objdump"), "--section-headers", file])
    ((size, start),) = re.findall(r"\.dynsym +(\w+) +\w+ +\w+ +(\w+)", sections)
    content = bytearray(file.read_bytes())
    for at in range(int(start, 16) + info_offset, int(start, 16) + int(size, 16), symbol_bytes):
        if content[at] >> 4 == unique:
            content[at] = weak << 4 | content[at] & 0xF
    file.write_bytes(content)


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


def write_metadata(contents: Path, checkout: Path, abi: str, fields: list[tuple[str, str]]) -> Path:
    """Makes the .dist-info folder, and returns it. `fields` start with the name and the version."""
    (_, name), (_, version) = fields[:2]
    folder = contents / f"{name.replace('-', '_')}-{version}.dist-info"
    (folder / "licenses").mkdir(parents=True)
    shutil.copy(checkout / "LICENSE", folder / "licenses")
    lines = [
        "Metadata-Version: 2.1",
        *(f"{key}: {value}" for key, value in fields),
        "License: MIT; the libraries that it carries have their own licences",
        "Requires-Python: >=3.10",
        "Description-Content-Type: text/markdown",
    ]
    (folder / "METADATA").write_text("\n".join([*lines, "", (checkout / "README.md").read_text()]))
    tag = "{}-manylinux_{}_{}_x86_64".format(abi, *OLDEST_GLIBC)
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: ferry\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    return folder


def pack(contents: Path, wheels: Path, tools: Path) -> Path:
    before = set(wheels.iterdir())
    run(tools / "bin/wheel", "pack", "--dest-dir", wheels, contents)
    (wheel,) = set(wheels.iterdir()) - before
    if wheel.stat().st_size > LARGEST_WHEEL:
        raise SetupError(f"{wheel} is larger than {LARGEST_WHEEL // 10**6} MB")
    return wheel
