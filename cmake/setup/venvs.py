"""Virtual environments that an interrupted install cannot spoil."""

import contextlib
import fnmatch
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from console import Environment, SetupError, output_of, run_quietly, say


def name_of(requirement: str) -> str:
    """As a .dist-info folder spells it."""
    return re.sub(r"[-_.]+", "_", re.split(r"[^\w.-]", requirement)[0]).lower()


def size_of(folder: Path) -> int:
    total = 0
    with contextlib.suppress(OSError):  # pip removes its files as it goes.
        for file in folder.glob("pip-unpack-*/*"):
            total += file.stat().st_size
    return total


class Venv:
    def __init__(self, folder: Path, environment: Environment) -> None:
        self.folder = folder
        self.python = folder / "bin/python"
        # Not /tmp, which may be a small tmpfs.
        self.downloads = folder / "downloads"
        self.environment = {
            **environment,
            "TMPDIR": str(self.downloads),
            "PIP_USER": "0",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    @property
    def site(self) -> Path:
        # By the interpreter's real name, so that nothing counts as installed once an upgrade of
        # the distribution has replaced it.
        name = self.python.resolve().name
        if not re.fullmatch(r"python3\.\d+", name):
            name = f"python3.{sys.version_info.minor}"
        return self.folder / "lib" / name / "site-packages"

    def record_of(self, requirement: str) -> Path | None:
        """The .dist-info folder of a package whose installation ran to its end."""
        wanted = re.search(r"==\s*([\w.*]+)", requirement)
        for record in self.site.glob("*.dist-info"):
            name, _, version = record.stem.partition("-")
            if name_of(name) != name_of(requirement) or not (record / "INSTALLER").exists():
                continue
            version = version.partition("+")[0]
            if not wanted or any(fnmatch.fnmatch(v, wanted[1]) for v in (version, version + ".0")):
                return record
        return None

    def missing(self, requirements: Sequence[str]) -> list[str]:
        return [requirement for requirement in requirements if not self.record_of(requirement)]

    def requirements_of(self, package: str, extra: str | None = None) -> list[str]:
        """What an installed package always needs, or else what one of its extras adds."""
        record = self.record_of(package)
        metadata = (record / "METADATA").read_text(errors="replace") if record else ""
        found = []
        for requirement, marker in re.findall(r"^Requires-Dist: ([^;\n]+)(.*)", metadata, re.M):
            named = re.search(r"extra == ['\"](.+?)['\"]", marker)
            if (named[1] if named else None) == extra:
                found.append(requirement.strip())
        return found

    def prepare(self) -> None:
        """Makes the environment unless it works, and forgets half-installed packages."""
        if not output_of([self.python, "-m", "pip", "--version"], self.environment):
            failure = SetupError(f"cannot make {self.folder}", "install Python's venv module")
            command = [sys.executable, "-m", "venv", "--clear", str(self.folder)]
            run_quietly(command, self.environment, failure)
        shutil.rmtree(self.downloads, ignore_errors=True)
        self.downloads.mkdir(exist_ok=True)
        for record in self.site.glob("*.dist-info"):
            if not (record / "INSTALLER").exists():
                shutil.rmtree(record)

    def offers(self, package: str, version: str, index: str) -> bool:
        command = [str(self.python), "-m", "pip", "index", "versions", package]
        command += ["--index-url", index, "--retries", "1", "--timeout", "15"]
        return version in re.split(r"[\s,]+", output_of(command, self.environment))

    def install(self, requirements: Sequence[str], *options: str, label: str = "") -> None:
        """The user's own pip settings, such as a mirror or a proxy, apply. Call prepare() first."""
        label = label or ", ".join(name_of(name).replace("_", "-") for name in requirements)
        command = [str(self.python), "-m", "pip", "install", "--only-binary=:all:"]
        command += ["--no-cache-dir", "--no-compile", *options, *requirements]
        failure = SetupError(
            f"pip could not install {' '.join(requirements)}",
            "check the network, the free disk and pip's mirror or proxy (PIP_INDEX_URL, "
            "https_proxy); the same command then carries on from here",
        )
        run_quietly(
            command,
            self.environment,
            failure,
            lambda _: f"  {label}: {size_of(self.downloads) // 10**6} MB",
        )

    def provide(self, requirements: Sequence[str], size: str) -> None:
        """Installs, with their own requirements, those that are missing."""
        if missing := self.missing(requirements):
            say(f"Installing {' '.join(missing)} in {self.folder} (up to {size} on disk)")
            self.prepare()
            self.install(missing, label="downloaded")
