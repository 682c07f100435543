"""usage: ./run COMMAND [ARGUMENTS...]

Installs what is missing, builds what has changed, and then:

  train ...   trains; start with `./run train --config resnet18.yaml`
  ferry ...   runs `ferry`; start with `./run ferry doctor`
  test ...    runs every test; arguments go to CTest, such as `-L data`
  build       leaves `train` and `ferry` in build/bin
  bundle      packs them for a machine with no network; `--with-tests` adds the tests
  package     packs the library, its CMake package and the programs with CPack
  wheel       leaves two wheels for pip in build/wheels; needs micromamba
  lint        checks format, clang-tidy, ruff, mypy and shellcheck

Environment:
  FERRY_TORCH        cpu, cu126, cu128, cu130, or the folder of your own libtorch
                     (default: the build that suits the card and its driver)
  FERRY_TORCH_INDEX  a mirror of PyTorch's wheel index
  FERRY_CMAKE_ARGS   further arguments for CMake
  FERRY_WHEEL_ARCHITECTURES  the GPUs of the wheels, such as 86 (default: all that CUDA 13 has)

Tools and libtorch go in ${XDG_DATA_HOME:-~/.local/share}/ferry. See docs/install.md.
"""

import contextlib
import difflib
import fcntl
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import NoReturn

import checks
import libtorch
import packages
import packing
import prebuilt
from console import InputError, SetupError, say
from tree import Tree
from venvs import Venv

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD_TOOLS = ("cmake==4.1.3", "ninja==1.13.2")
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"
PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONPATH")
# Each can bring conda's, or an old CUDA's, headers, libraries or compilers into the build.
BUILD_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "CPATH", "CPLUS_INCLUDE_PATH"),
    *("LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "CONDA_PREFIX"),
    *("CUDAARCHS", "CUDAFLAGS", "CUDAHOSTCXX", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS"),
    *("CUDACXX", "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE"),
)
# ccache tells locales apart, and set-up reads the messages of apt and the compiler.
LOCALE_VARIABLES = ("LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES")


def environment_without(names: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in names}


@contextlib.contextmanager
def locked(file: Path) -> Iterator[None]:
    with open(file, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another ./run to finish setting up")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Setup:
    def __init__(self) -> None:
        data = Path(os.environ.get("XDG_DATA_HOME", ""))
        self.home = (data if data.is_absolute() else Path.home() / ".local/share") / "ferry"
        self.home.mkdir(parents=True, exist_ok=True)
        self.environment = environment_without(
            PYTHON_VARIABLES + BUILD_VARIABLES + LOCALE_VARIABLES
        )
        self.environment["LANG"] = "C.UTF-8"
        self.environment["PATH"] = f"{self.home}/tools/bin:{SYSTEM_PATH}"
        self.tools = Venv(self.home / "tools", self.environment)
        self.tree = Tree(CHECKOUT, self.home, self.environment)

    def make(self, target: str, *, torch: bool = True, tests: bool = False) -> None:
        """A tree keeps its tests and its libtorch when a later command has no need of them."""
        self.tree.prepare()
        with_tests = tests or self.tree.has("FERRY_BUILD_TESTS")
        with locked(self.home / "tools.lock"):
            wanted = packages.TO_BUILD + (packages.TO_TEST if with_tests else ())
            packages.install(wanted, self.environment)
            self.tools.provide(BUILD_TOOLS, "100 MB")

        found = None
        if torch:
            with locked(self.home / "torch.lock"):
                found = libtorch.obtain(self.home, self.environment)
                if found and found.wheel and tests:
                    found.wheel.add_cross_checks()
            if found and found.wheel and (newest := found.wheel.newest_host_compiler()):
                with locked(self.home / "tools.lock"):
                    packages.install_host_compiler(newest, self.environment)
        elif self.tree.has("FERRY_WITH_TORCH"):
            found = libtorch.obtain(self.home, self.environment, may_install=False)

        options = {
            "FERRY_WITH_TORCH": "ON" if found else "OFF",
            "FERRY_BUILD_TESTS": "ON" if with_tests else "OFF",
        }
        if found:
            python = found.wheel.venv.python if found.wheel else os.environ.get("FERRY_PYTHON", "")
            options["FERRY_PYTHON"] = str(python)
            has_nanobind = found.wheel and not found.wheel.venv.missing(libtorch.NANOBIND)
            options["FERRY_BUILD_PYTHON"] = "ON" if with_tests and has_nanobind else "OFF"
            options["FERRY_TORCH_ROOT"] = str(found.root)
            if found.architectures:
                options["CMAKE_CUDA_ARCHITECTURES"] = ";".join(map(str, found.architectures))
        with locked(self.tree.folder / "lock"):
            self.tree.configure(options, shlex.split(os.environ.get("FERRY_CMAKE_ARGS", "")))
            self.tree.build(target)

    def become(self, program: str, arguments: list[str]) -> NoReturn:
        """Signals and the exit code are then the program's own."""
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        file = str(self.tree.folder / "bin" / program)
        os.execv(file, [file, *arguments])


def refuse(arguments: list[str]) -> None:
    if arguments:
        raise InputError(f"unexpected argument `{arguments[0]}`", "`./run help` lists the commands")


def train(setup: Setup, arguments: list[str]) -> int:
    setup.make("train")
    setup.become("train", arguments)


def ferry(setup: Setup, arguments: list[str]) -> int:
    command = arguments[0] if arguments else ""
    folders = ("apps/ferry-torch", "lib/ferry/commands")
    torch_commands = {file.stem for name in folders for file in (CHECKOUT / name).glob("*.cpp")}
    if command == "doctor" and setup.tree.has("FERRY_WITH_TORCH"):
        # It tries libtorch out where it can, and is most needed where it cannot.
        try:
            setup.make("programs", torch=False)
        except SetupError as error:
            say(f"warning: {error}; the doctor goes without libtorch")
            setup.tree.forget_settings()
            setup.make("ferry_cli", torch=False)
    elif command in torch_commands and command != "doctor":
        setup.make("programs")
    else:
        setup.make("ferry_cli", torch=False)
    setup.become("ferry", arguments)


def test(setup: Setup, arguments: list[str]) -> int:
    setup.make("all", tests=True)
    environment = environment_without(PYTHON_VARIABLES)
    environment["PATH"] = f"{setup.tools.folder}/bin:{os.environ.get('PATH', SYSTEM_PATH)}"
    environment.setdefault("FERRY_TEST_DATA", str(CHECKOUT.parent / "shared/data"))
    return checks.test(setup.tree.folder, arguments, environment)


def build(setup: Setup, arguments: list[str]) -> int:
    refuse(arguments)
    setup.make("programs")
    print(setup.tree.folder / "bin")
    return 0


def bundle(setup: Setup, arguments: list[str]) -> int:
    refuse([word for word in arguments if word != "--with-tests"])
    setup.make("bundle_with_tests" if arguments else "bundle", tests=bool(arguments))
    print(setup.tree.folder / "ferry-bundle.tar.gz")
    return 0


def package(setup: Setup, arguments: list[str]) -> int:
    refuse(arguments)
    setup.make("archive")
    archives = setup.tree.folder.glob("ferry-[0-9]*.tar.gz")
    print(max(archives, key=lambda file: file.stat().st_mtime))
    return 0


def wheel(setup: Setup, arguments: list[str]) -> int:
    refuse(arguments)
    setup.tree.prepare()
    with locked(setup.home / "tools.lock"):
        packages.install(packages.TO_PACK, setup.environment)
        setup.tools.provide((*BUILD_TOOLS, packing.PACKER, libtorch.NANOBIND[0]), "100 MB")
    with locked(setup.home / "torch.lock"):
        torch = libtorch.obtain_from_pypi(setup.home, setup.environment)
    with locked(setup.home / "wheel.lock"):
        print(*prebuilt.make_wheels(setup.tree, setup.tools, setup.home, torch), sep="\n")
    return 0


def lint(setup: Setup, arguments: list[str]) -> int:
    refuse(arguments)
    setup.make("build.ninja", tests=True)  # Brings the list of sources up to date.
    with locked(setup.home / "tools.lock"):
        packages.install(packages.TO_LINT, setup.environment)
        setup.tools.provide(checks.LINTERS, "300 MB")
    return checks.lint(CHECKOUT, setup.tree.folder, setup.environment)


COMMANDS: dict[str, Callable[[Setup, list[str]], int]] = {
    command.__name__: command
    for command in (train, ferry, test, build, bundle, package, wheel, lint)
}


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def stop(number: int, _: FrameType | None) -> NoReturn:
    raise Stopped(number)


def main(words: list[str]) -> int:
    if not words or words[0] in ("help", "-h", "--help"):
        print(__doc__, end="", file=sys.stdout if words else sys.stderr)
        return 0 if words else 2
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, stop)
    try:
        if words[0] not in COMMANDS:
            near = difflib.get_close_matches(words[0], COMMANDS, n=1)
            hint = f"did you mean `{near[0]}`?" if near else "`./run help` lists the commands"
            if (CHECKOUT / f"apps/ferry/{words[0]}.cpp").exists():
                hint = f"did you mean `./run ferry {words[0]}`?"
            raise InputError(f"unknown command `{words[0]}`", hint)
        return COMMANDS[words[0]](Setup(), words[1:])
    except Stopped as stopped:
        say("Stopped. The same command carries on from here.")
        return 128 + stopped.number
    except SetupError as error:
        say(f"error: {error}" + (f"\nhint: {error.hint}" if error.hint else ""))
        return error.exit_code
    except OSError as error:
        say(f"error: {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
