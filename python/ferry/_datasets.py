"""What a loader reads: a path, or the files of a torchvision ImageFolder."""

import os
from dataclasses import dataclass
from typing import Any

from ferry._errors import InputError
from ferry.lib import _native

_PLAIN_LOADERS = ("default_loader", "pil_loader", "decode_image", "read_image")


@dataclass(frozen=True)
class Files:
    """It holds only plain values, so that another process can open it too."""

    root: bytes
    samples: list[tuple[bytes, int]] | None = None
    classes: list[str] | None = None

    def open(self, options: dict[str, str]) -> _native.Source:
        if self.samples is not None:
            return _native.Source.listed(self.root, options, self.samples, len(self.classes or ()))
        return _native.Source.open(self.root, options)


def files_and_transform(data: Any) -> tuple[Files, Any]:
    if isinstance(data, str | bytes | os.PathLike):
        return Files(os.fsencode(data)), None
    picks = []
    while _reads_as(data, "Subset"):
        picks.append(data.indices)
        data = data.dataset
    if not _reads_as(data, "DatasetFolder"):
        raise InputError(
            f"ferry.Loader cannot read a `{type(data).__name__}`, whose samples come from Python",
            "give it a path, an ImageFolder, or a Subset of one",
        )
    if data.target_transform or getattr(data.loader, "__name__", "") not in _PLAIN_LOADERS:
        raise InputError(
            "ferry.Loader cannot call an ImageFolder's own `loader` or `target_transform`",
            "leave them out; Ferry decodes the files, and your loop can change each batch's labels",
        )
    samples = data.samples
    for indices in reversed(picks):
        samples = [samples[index] for index in indices]
    root = os.path.abspath(data.root)
    listed = [(os.fsencode(os.path.relpath(path, root)), int(label)) for path, label in samples]
    return Files(os.fsencode(root), listed, list(data.classes)), data.transform


def _reads_as(data: Any, kind: str) -> bool:
    """Whether it gets its samples as that class of PyTorch does. A subclass may not."""
    method = getattr(type(data), "__getitem__", None)
    return getattr(method, "__qualname__", "") == f"{kind}.__getitem__"
