"""Runs Ferry's trainer from Python."""

import codecs
import contextlib
import importlib.util
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferry._errors import Error, InputError
from ferry._models import export_model, load_weights
from ferry._options import as_yaml

ERASE_LINE = "\r\033[K"


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: dict[str, Any]
    """The content of summary.json, with the last epoch's figures such as `val_accuracy`."""
    history: list[dict[str, float]]
    """The figures of each epoch."""


def trainer_command() -> list[str]:
    if (built := Path(__file__).parent / "bin/train").exists():
        return [str(built)]
    if importlib.util.find_spec("ferry_train"):
        return [sys.executable, "-c", "import ferry_train; ferry_train.train()"]
    if program := shutil.which("ferry"):
        return [program, "train"]
    raise Error(
        "ferry.train needs Ferry's trainer, which is not installed",
        "install the wheel ferry-train, here or in an environment whose programs are on PATH",
    )


def flattened(overrides: Mapping[str, Any], section: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{section}{key}.")
        else:
            yield section + key.replace("__", "."), value


def exported_file(model: Any, example: Any, settings: dict[str, Any]) -> Path:
    """The file is named by its content, so that runs share it and a resume finds it."""
    import safetensors
    import torch

    if example is None:
        size = settings.get("data.image_size") or 224
        sides = [size, size] if isinstance(size, int) else size
        example = torch.zeros(2, settings.get("data.channels") or 3, *sides)
    folder = Path(settings.get("run.dir") or "runs/run").absolute().parent / "exported"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        written = Path(scratch, "model.ferry")
        export_model(model, example, written)
        # The file's own bytes vary, since safetensors writes its metadata in any order.
        with safetensors.safe_open(written, "pt") as opened:
            checksum = int(opened.metadata()["ferry_graph_crc32"])
        return written.replace(folder / f"{type(model).__name__}-{checksum:08x}.ferry")


class Screen:
    """Shows the trainer's lines, and redraws its progress bar in the way that Jupyter knows."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.line = ""
        self.shown = 0
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.redraws = sys.stdout.isatty() or "ipykernel" in sys.modules

    def show(self, output: bytes) -> None:
        *whole, self.line = (self.line + self.decoder.decode(output)).split("\r\n")
        for line in whole:
            self.lines.append(line.rpartition(ERASE_LINE)[2])
            self.draw(self.lines[-1], "\n")
        self.line = self.line[max(self.line.rfind(ERASE_LINE), 0) :]
        if self.redraws and self.line.isprintable() != self.line.startswith(ERASE_LINE):
            self.draw(self.line.removeprefix(ERASE_LINE).rstrip("\r"), "")

    def draw(self, text: str, end: str) -> None:
        print("\r" + text.ljust(self.shown) if self.shown else text, end=end, flush=True)
        self.shown = 0 if end else max(len(text), self.shown)

    def follow(self, terminal: int) -> None:
        # Reading fails once the trainer has closed its end.
        with contextlib.suppress(OSError):
            while output := os.read(terminal, 65536):
                self.show(output)

    def last(self, start: str) -> str:
        return next((line[len(start) :] for line in self.lines[::-1] if line.startswith(start)), "")


def run_trainer(words: list[str]) -> Path:
    """Returns the run's folder."""
    screen = Screen()
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        [*trainer_command(), *words],
        stdin=subprocess.DEVNULL,
        stdout=its_end,
        stderr=its_end,
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,  # Ctrl-C must reach it once, since a second one ends it unsaved.
    ) as trainer:
        os.close(its_end)
        try:
            screen.follow(terminal)
        except KeyboardInterrupt:
            trainer.send_signal(signal.SIGINT)
            screen.follow(terminal)
            raise
        finally:
            os.close(terminal)
    found = [match for line in screen.lines if (match := re.search("; results are in (.*)", line))]
    if trainer.returncode != 0 or not found:
        message = screen.last("error: ") or f"the trainer ended with status {trainer.returncode}"
        raise (InputError if trainer.returncode == 2 else Error)(message, screen.last("hint: "))
    return Path(found[-1][1]).absolute()


def train(
    config: str | os.PathLike[str],
    model: Any = None,
    *,
    example: Any = None,
    resume: bool = False,
    **overrides: Any,
) -> Run:
    """Trains as `train --config CONFIG` does, and returns the run.

    Overrides are sections, as in `data={"root": "pets"}`, or keys, as in `data__root="pets"`.
    `model` is a torch.nn.Module, which is exported first and gets the trained weights afterwards;
    or a dict of the `model` section. `example` fixes the size of a module's inputs, which is
    otherwise `data.image_size`, or 224.
    """
    is_module = model is not None and not isinstance(model, Mapping)
    settings = dict(flattened(overrides | ({} if is_module else {"model": model or {}})))
    if is_module:
        file = exported_file(model, example, settings)
        own = {
            "model.name": "exported",
            "model.file": file,
            "model.weights": "",
            "model.stem": None,
        }
        settings = own | {"model.drop_path": None} | settings
    words = ["--config", os.fspath(config), *["--resume"] * resume]
    for key, value in settings.items():
        is_text = isinstance(value, str | os.PathLike)
        words.append(f"{key}={os.fspath(value) if is_text else as_yaml(value)}")
    folder = run_trainer(words)
    if is_module:
        load_weights(model, folder / "model.safetensors")
    history = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return Run(folder, json.loads((folder / "summary.json").read_text()), history)
