"""What set-up tells the user, all on standard error, and how it runs other programs."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
Environment = Mapping[str, str]


class SetupError(Exception):
    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class InputError(SetupError):
    exit_code = 2


class Progress:
    """One line redrawn on a terminal, and a line every half minute elsewhere."""

    def __init__(self) -> None:
        self.printed = time.monotonic()

    def show(self, text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns
            print(f"\r{text[: width - 1]}\033[K", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self.printed > 30:
            self.printed = time.monotonic()
            say(text)


def clear_progress() -> None:
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)


def say(text: str) -> None:
    clear_progress()
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def started(command: Command, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A child that does not outlive an interrupted set-up."""
    with subprocess.Popen(command, text=True, errors="replace", **options) as child:
        try:
            yield child
        except BaseException:
            child.terminate()
            child.wait()
            raise
        finally:
            clear_progress()


def output_of(command: Command, environment: Environment | None = None) -> str:
    """Standard output, whatever the exit code; empty when the program is missing."""
    try:
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", check=False
        ).stdout
    except OSError:
        return ""


def run_quietly(
    command: Command,
    environment: Environment,
    failure: SetupError,
    status: Callable[[str], str] = lambda last_line: f"  {last_line}",
) -> str:
    """Returns what the command printed. The user sees that only when it fails."""
    progress = Progress()
    with tempfile.NamedTemporaryFile(prefix="ferry-") as file:
        log = Path(file.name)
        options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        with started(command, env=environment, **options) as child:
            while child.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.3)
                lines = log.read_text(errors="replace").splitlines()
                progress.show(status(lines[-1] if lines else ""))
        text = log.read_text(errors="replace")
    if child.returncode != 0:
        say("\n".join(text.rstrip().splitlines()[-30:]))
        raise failure
    return text
