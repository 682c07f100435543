"""Hands the loader's arrays to PyTorch, to NumPy, or to any other user of DLPack."""

import os
import sys
import warnings
from typing import Any

from ferry._errors import InputError
from ferry.lib import _native

Batch = tuple[Any, Any]


class DLPack:
    """Gives the arrays as they are: images are N x H x W x C."""

    def __init__(self, device: Any, dtype: Any, channels_last: bool) -> None:
        kind, _, index = str(device or "cpu").partition(":")
        if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
            raise InputError(f"ferry.Loader cannot load onto `{device}`", "use cpu, cuda or cuda:N")
        self.wants_gpu = kind == "cuda"
        self.index = int(index) if index else None
        self.dtype = str(dtype or "float32").removeprefix("torch.")
        self.channels_last = channels_last
        self.check()

    def check(self) -> None:
        allowed = ("float32", "float16", "bfloat16") if self.wants_gpu else ("float32",)
        if self.dtype not in allowed:
            raise InputError(f"this loader cannot give {self.dtype}", f"use {' or '.join(allowed)}")

    def uses_kernels(self) -> bool:
        if self.wants_gpu and (reason := _native.why_no_gpu()):
            raise InputError(f"ferry.Loader cannot use the GPU: {reason}", "use device='cpu'")
        return self.wants_gpu

    def place(self) -> tuple[int, int | None]:
        """Returns the GPU, and the stream that will use the batch if that is known."""
        return int(os.environ.get("LOCAL_RANK", 0)) if self.index is None else self.index, None

    def next(self, batches: _native.Batches, classes: int) -> tuple[int, Batch] | None:
        found = batches.next(*self.place())
        return found and (found[0], self.convert(found[1], classes))

    def convert(self, arrays: dict[str, Any], classes: int) -> Batch:
        if "mixed_targets" in arrays:
            raise InputError("MixUp and CutMix need framework='torch' or framework='numpy'")
        return arrays["inputs"], arrays["targets"]


class NumPy(DLPack):
    def check(self) -> None:
        if self.wants_gpu:
            raise InputError("NumPy's arrays are on the CPU", "use framework='dlpack' for a GPU")
        super().check()

    def convert(self, arrays: dict[str, Any], classes: int) -> Batch:
        import numpy as np

        def as_rows(targets: Any) -> Any:
            return targets if targets.ndim == 2 else np.equal.outer(targets, np.arange(classes))

        own = {name: np.from_dlpack(array) for name, array in arrays.items()}
        targets = own["targets"]
        if "mixed_targets" in own:
            share = own["mixed_share"][:, None]
            targets = as_rows(targets) * (1 - share) + as_rows(own["mixed_targets"]) * share
        return own["inputs"], targets


class Torch(DLPack):
    """Images are N x C x H x W."""

    def __init__(self, device: Any, dtype: Any, channels_last: bool) -> None:
        import torch

        if device is None and torch.cuda.is_available():
            device = "cuda"
        super().__init__(
            f"cuda:{device}" if isinstance(device, int) else device, dtype, channels_last
        )

    def check(self) -> None:
        if self.dtype not in ("float32", "float16", "bfloat16", "float64"):
            raise InputError(f"ferry.Loader gives floats, and not {self.dtype}")

    def uses_kernels(self) -> bool:
        if not self.wants_gpu:
            return False
        if reason := _native.why_no_gpu():
            message = f"the CPU will decode and augment, since Ferry's kernels cannot run: {reason}"
            warnings.warn(message, stacklevel=2)
        return reason is None

    def next(self, batches: _native.Batches, classes: int) -> tuple[int, Batch] | None:
        import torch

        if not self.wants_gpu:
            return super().next(batches, classes)
        # The GPU is chosen as late as this, since a launcher may set it after making the loader.
        if self.index is None and torch.cuda.is_initialized():
            self.index = torch.cuda.current_device()
        self.index = super().place()[0] % torch.cuda.device_count()
        with torch.cuda.device(self.index):
            return super().next(batches, classes)

    def place(self) -> tuple[int, int | None]:
        import torch

        return (
            self.index or 0
        ), torch.cuda.current_stream().cuda_stream if self.wants_gpu else None

    def convert(self, arrays: dict[str, Any], classes: int) -> Batch:
        import torch

        def as_rows(targets: Any) -> Any:
            return (
                targets
                if targets.dim() == 2
                else torch.nn.functional.one_hot(targets, classes).float()
            )

        device = "cuda" if self.wants_gpu else "cpu"
        own = {name: torch.from_dlpack(array).to(device) for name, array in arrays.items()}
        images = own["inputs"].permute(0, 3, 1, 2).to(getattr(torch, self.dtype))
        targets = own["targets"]
        if "mixed_targets" in own:
            targets = as_rows(targets).lerp(
                as_rows(own["mixed_targets"]), own["mixed_share"][:, None]
            )
        if not self.channels_last:
            # With one channel, `contiguous` alone would keep the strides of channels-last.
            images = images.contiguous().view(-1).view(images.shape)
        return images, targets


FRAMEWORKS: dict[str, type[DLPack]] = {"torch": Torch, "numpy": NumPy, "dlpack": DLPack}


def rank_and_world_size() -> tuple[int, int]:
    """Asks torch.distributed if it has started, and otherwise torchrun's variables."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
