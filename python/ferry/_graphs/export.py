"""Writes the file that `model.name=exported` reads."""

import copy
import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ferry._errors import InputError
from ferry._graphs.capture import Flattened, Store, capture
from ferry._graphs.nodes import as_json
from ferry._graphs.proof import prove
from ferry._graphs.simplify import simplified, takes_any_layout

FORMAT = 1


def unwrapped(model: Any) -> torch.nn.Module:
    """Takes the module out of torch.compile and DataParallel."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model is a `{type(model).__name__}`, and not a torch.nn.Module")
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def refuse_backward_hooks(model: torch.nn.Module) -> None:
    """A comparison would miss a hook that acts only now and then, as clipping does."""
    for name, part in [*model.named_modules(), *model.named_parameters()]:
        if getattr(part, "_backward_hooks", None) or getattr(part, "_backward_pre_hooks", None):
            raise InputError(
                f"`{name or 'the model'}` has a backward hook, which a graph cannot keep",
                "remove it; to clip gradients, set optimizer.clip_norm",
            )


def three_images_like(example: Any) -> torch.Tensor:
    if not isinstance(example, torch.Tensor) or example.dim() != 4:
        raise InputError(
            "the example must be one tensor of N x C x H x W", "such as torch.randn(2, 3, 224, 224)"
        )
    return torch.randn(3, *example.shape[1:], generator=torch.Generator().manual_seed(0))


def write(path: Path, graphs: dict[str, Any], store: Store) -> None:
    tensors = {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in store.tensors.items()
    }
    text = json.dumps(graphs, separators=(",", ":"))
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors, key=str.encode):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    metadata = {"format": "pt", "ferry_graph": text, "ferry_graph_crc32": str(checksum)}
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def export(
    given: Any, example: Any, path: Path, mean: Sequence[float] | None, std: Sequence[float] | None
) -> None:
    given = unwrapped(given)
    refuse_backward_hooks(given)
    images = three_images_like(example)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for {path.name}", "make it first")
    # timm's models say how their weights were trained.
    stated = getattr(given, "pretrained_cfg", None) or {}
    stated = stated if len(stated.get("mean", ())) == images.shape[1] else {}
    model = Flattened(copy.deepcopy(given)).to("cpu", torch.float32)
    model.zero_grad()
    store = Store.of(model.model)
    graphs: dict[str, Any] = {
        "format": FORMAT,
        "torch": torch.__version__,
        "input": list(images.shape[1:]),
        "mean": [float(value) for value in (stated.get("mean", ()) if mean is None else mean)],
        "std": [float(value) for value in (stated.get("std", ()) if std is None else std)],
        "any_layout": True,
    }
    # The caller's random numbers go on as if nothing had been drawn.
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        for mode in ("training", "evaluation"):
            model.train(mode == "training")
            nodes = simplified(capture(copy.deepcopy(model), images[:2], store), store, images)
            prove(model, nodes, store, images)
            graphs[mode] = as_json(nodes)
            graphs["any_layout"] &= takes_any_layout(nodes)
    write(path, graphs | {"tensors": list(store.roles.items())}, store)
