"""A PyTorch module's way into Ferry's trainer, and its weights' way back."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ferry._errors import InputError


def export_model(
    model: Any,
    example: Any,
    path: str | os.PathLike[str],
    *,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> None:
    """Writes a module's graphs and weights to one file, for `model.name=exported model.file=PATH`.

    `example` is a tensor of N x C x H x W that fixes C, H and W. `mean` and `std` say how the
    weights expect images to be normalised. Raises InputError for a model that would train wrongly.
    """
    from ferry._graphs.export import export

    export(model, example, Path(path), mean, std)


def load_weights(model: Any, path: str | os.PathLike[str]) -> None:
    """Loads a run's `model.safetensors` or `best.safetensors` into the module that was exported."""
    import safetensors.torch

    from ferry._graphs.capture import Store
    from ferry._graphs.export import unwrapped

    module = unwrapped(model)
    saved = safetensors.torch.load_file(path)
    tied = {
        name: saved[first] for name, first in Store.of(module).first_names.items() if first in saved
    }
    try:
        module.load_state_dict(saved | tied)
    except RuntimeError as error:
        raise InputError(
            f"{path} is not of this model: {' '.join(str(error).split())[:400]}"
        ) from error
