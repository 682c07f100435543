"""Gets libtorch out of PyTorch's wheel, with the CUDA libraries and the nvcc that match it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import gpu
from console import Environment, InputError, SetupError, say
from venvs import Venv, name_of

VERSION = "2.11.0"
TORCHVISION = "0.26.0"
# Their own requirements would bring Triton.
ON_TORCH = (
    *("timm==1.0.31", "segmentation-models-pytorch==0.6.0", "keras==3.16.0"),
    *("pytorch-lightning==2.6.6", "torchmetrics==1.9.0"),
)
TENSORRT = tuple(f"tensorrt-rtx-cu13-{part}==1.7.1.116" for part in ("bindings", "libs"))
ON_PYPI = "cu130"  # The others are on PyTorch's own index.
DEFAULT_INDEX = "https://download.pytorch.org/whl"
# Roughly, in GB: to download, and on disk.
SIZES = {"cpu": (0.2, 0.8), "cu126": (3.5, 6.0), "cu128": (4.0, 6.5), "cu130": (2.6, 4.2)}
# The extras of cuda-toolkit that compiling takes. CUDA 12's `nvcc` has headers but no compiler.
TO_COMPILE = ("cccl", "crt", "nvcc", "nvvm")
NANOBIND = ("nanobind==3.1.0", "nanobind-backend==1.0.0")
TO_CROSS_CHECK = (
    *("numpy", "onnx", "onnxruntime", "pillow", "pycocotools", "pytest"),
    *("safetensors", "scikit-learn", "tensorboard", "tifffile", "transformers==5.27.1"),
    *("absl-py", "h5py", "lightning-utilities", "ml-dtypes", "namex", "optree", "rich"),
)


@dataclass(frozen=True)
class Libtorch:
    root: Path
    architectures: tuple[int, ...]
    wheel: "Wheel | None" = None  # None for the user's own.


class Wheel:
    """One build of PyTorch, in a virtual environment of its own."""

    def __init__(self, build: str, home: Path, environment: Environment) -> None:
        self.build = build
        self.venv = Venv(home / f"torch-{VERSION}-{build}", environment)
        self.index = f"{(os.environ.get('FERRY_TORCH_INDEX') or DEFAULT_INDEX).rstrip('/')}/{build}"

    def has_torch(self) -> bool:
        return not self.venv.missing([f"torch=={VERSION}"])

    def is_complete(self) -> bool:
        return self.has_torch() and not self.venv.missing(self.nvidia_wheels())

    def is_on_offer(self) -> bool:
        self.venv.prepare()
        if self.build == ON_PYPI or self.venv.offers(
            "torch", f"{VERSION}+{self.build}", self.index
        ):
            return True
        shutil.rmtree(self.venv.folder)
        return False

    def nvidia_wheels(self) -> list[str]:
        """Read from torch's and cuda-toolkit's own records, so it grows as they are installed."""
        if self.build == "cpu":
            return []
        needs = self.venv.requirements_of("torch")
        toolkit = f"cuda-toolkit=={self.build[2:4]}.{self.build[4:]}.*"
        extras = list(TO_COMPILE)
        for need in needs:
            if parts := re.fullmatch(r"cuda-toolkit\[(.*)\](.*)", need):
                toolkit = f"cuda-toolkit{parts[2]}"
                extras += parts[1].replace(" ", "").split(",")
        wheels = [toolkit, *(need for need in needs if need.startswith("nvidia"))]
        return wheels + [w for extra in extras for w in self.venv.requirements_of(toolkit, extra)]

    def install_own(self, package: str, version: str) -> None:
        """torch or torchvision, in this build."""
        if self.build == ON_PYPI:
            self.venv.install([f"{package}=={version}"], "--no-deps")
        else:
            wanted = f"{package}=={version}+{self.build}"
            self.venv.install([wanted], "--no-deps", "--index-url", self.index)

    def install(self, reason: str) -> None:
        """One wheel at a time, so that an interruption loses one download at most."""
        download, on_disk = SIZES[self.build]
        verb = "Carrying on with" if self.has_torch() else "Installing"
        say(f"{verb} libtorch {VERSION} ({self.build}), since {reason}")
        say(f"  about {download} GB to download, {on_disk} GB in {self.venv.folder}")
        self.venv.prepare()
        if not self.has_torch():
            require_room(self.venv.folder, on_disk + 1.5)  # Downloads and the build need some too.
            self.install_own("torch", VERSION)
        while missing := self.venv.missing(self.nvidia_wheels()):
            label = f"{name_of(missing[0]).replace('_', '-')} ({len(missing) - 1} to follow)"
            self.venv.install(missing[:1], "--no-deps", label=label)
            if self.venv.missing(missing[:1]):
                raise SetupError(
                    f"pip put {missing[0]} elsewhere than {self.venv.site}",
                    "remove `target`, `prefix` and `root` from pip's settings",
                )

    def newest_host_compiler(self) -> int | None:
        """The newest g++ that this build's nvcc accepts, or None if it came with no nvcc."""
        for nvcc in self.venv.site.glob("nvidia/*/bin/nvcc"):
            header = (nvcc.parents[1] / "include/crt/host_config.h").read_text()
            if limit := re.search(r"^#if __GNUC__ > (\d+)", header, re.M):
                return int(limit[1])
        return None

    def add_cross_checks(self) -> None:
        """What `import torch` and the tests need. Triton is left out: nothing tested compiles."""
        needs = self.venv.requirements_of("torch")
        plain = [need for need in needs if not need.startswith(("nvidia", "cuda-", "triton"))]
        self.venv.provide([*plain, *TO_CROSS_CHECK, *NANOBIND, "pyyaml"], "400 MB")
        if self.build == ON_PYPI:
            self.venv.provide(TENSORRT, "250 MB")
        if self.venv.missing([f"torchvision=={TORCHVISION}"]):
            say(f"Installing torchvision=={TORCHVISION} (about 25 MB on disk)")
            self.venv.prepare()
            self.install_own("torchvision", TORCHVISION)
        if missing := self.venv.missing(ON_TORCH):
            say(f"Installing {', '.join(missing)} (about 40 MB on disk)")
            self.venv.prepare()
            self.venv.install(missing, "--no-deps")


def require_room(folder: Path, gigabytes: float) -> None:
    free = shutil.disk_usage(folder).free / 1e9
    if free < gigabytes:
        raise SetupError(
            f"{folder} needs {gigabytes:.1f} GB, and its disk has {free:.1f} GB free",
            "free some space, or set XDG_DATA_HOME to a folder on another Linux disk",
        )
    # Under WSL the figure above is that of a virtual disk, which usually grows on C:.
    if os.path.ismount("/mnt/c") and (free := shutil.disk_usage("/mnt/c").free / 1e9) < gigabytes:
        say(f"warning: C: has only {free:.1f} GB free. If WSL's disk is on it, stop with Ctrl-C")


def obtain(home: Path, environment: Environment, may_install: bool = True) -> Libtorch | None:
    """The libtorch for this machine. None only where it is not installed, and may not be."""
    choice = gpu.choose(gpu.detect(home))
    architectures = choice.architectures
    builds = [choice.build, ON_PYPI] if choice.build == "cpu" else [choice.build]
    reason = choice.reason
    if (setting := os.environ.get("FERRY_TORCH", "")) in SIZES:
        builds, reason = [setting], f"FERRY_TORCH is {setting}"
    elif setting:
        if not Path(setting).is_dir():
            raise InputError(
                f"FERRY_TORCH is `{setting}`, which is neither a folder nor a build",
                f"name the folder of your own libtorch, or one of {', '.join(SIZES)}",
            )
        return Libtorch(Path(setting).absolute(), architectures)

    wheels = [Wheel(build, home, environment) for build in builds]
    wheel = next((wheel for wheel in wheels if wheel.has_torch()), None)
    if wheel is None or not wheel.is_complete():
        if not may_install:
            return None
        wheel = wheel or next((wheel for wheel in wheels if wheel.is_on_offer()), None)
        if wheel is None:
            raise SetupError(
                f"libtorch must be the {builds[0]} build, since {reason}; "
                f"but {wheels[0].index} cannot be reached or does not have it",
                "set FERRY_TORCH_INDEX to a mirror of PyTorch's index, or FERRY_TORCH to the "
                f"folder of your own libtorch; FERRY_TORCH={ON_PYPI} comes from PyPI and trains "
                "at least on the CPU",
            )
        if wheel is not wheels[0]:
            reason += f", and the smaller build on {wheels[0].index} is out of reach"
        wheel.install(reason)
    return Libtorch(wheel.venv.site / "torch", architectures, wheel)


def obtain_from_pypi(home: Path, environment: Environment) -> Path:
    """The libtorch that pip installs beside Ferry's wheel, whatever this machine's card."""
    wheel = Wheel(ON_PYPI, home, environment)
    if not wheel.is_complete():
        wheel.install("Ferry's wheel depends on it")
    return wheel.venv.site / "torch"
