"""Ferry's loader, in the place of PyTorch's DataLoader."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ferry import _transforms
from ferry._datasets import files_and_transform
from ferry._errors import Error, InputError
from ferry._frameworks import FRAMEWORKS, Batch, rank_and_world_size
from ferry._options import as_keys
from ferry.lib import _native

STATE_VERSION = 1
# Ferry's own threads and pinned memory take their place.
IGNORED = ("num_workers", "persistent_workers", "prefetch_factor")


@dataclass(frozen=True)
class _Running:
    process: int
    source: _native.Source
    batches: _native.Batches
    classes: list[str]


class Loader:
    """Yields `(images, targets)`, already on the device. Each pass over it is a new epoch.

    `data` is a path in any layout that Ferry reads, an `ImageFolder`, or a `Subset` of one.
    `transform` is a torchvision `Compose`; an ImageFolder's own is the default. `options` are the
    keys of a config's `data` and `augment` sections, such as `image_size=160` or `flip=0`, and also
    `task` and `seed`. See docs/python.md.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int = 64,
        shuffle: bool | None = None,
        *,
        split: Literal["train", "val"] = "train",
        transform: Any = None,
        drop_last: bool | None = None,
        device: Any = None,
        dtype: Any = None,
        channels_last: bool = False,
        framework: Literal["torch", "numpy", "dlpack"] = "torch",
        shard: tuple[int, int] | None = None,
        **options: Any,
    ) -> None:
        self._files, own_transform = files_and_transform(data)
        if split not in ("train", "val") or framework not in FRAMEWORKS:
            raise InputError(
                f"ferry.Loader has no split={split!r} with framework={framework!r}",
                f"the splits are train and val, and the frameworks {', '.join(FRAMEWORKS)}",
            )
        if shard is not None and not 0 <= shard[0] < shard[1]:
            raise InputError(f"shard={shard} is not a rank and a number of processes")
        self._transform = own_transform if transform is None else transform
        self._of_val_split = split == "val"
        # As with a DataLoader, an ImageFolder keeps its order unless asked.
        is_for_training = split == "train" and self._files.samples is None
        self._shuffles = is_for_training if shuffle is None else shuffle
        self._check_mode(drop_last)
        self._framework = FRAMEWORKS[framework](device, dtype, channels_last)
        self._shard = shard
        self.batch_size = batch_size
        self._options = {name: value for name, value in options.items() if name not in IGNORED}
        self._epoch = self._batch = self._passes = 0
        # Whether `set_epoch` or `load_state_dict` has said where the next pass begins.
        self._is_epoch_set = self._is_resumed = False
        self._running: _Running | None = None
        self._run()

    def _check_mode(self, drop_last: bool | None) -> None:
        if drop_last not in (None, self._shuffles):
            raise InputError(
                f"ferry.Loader cannot have drop_last={drop_last} with shuffle={self._shuffles}",
                "leave drop_last out: only a shuffled loader drops its last, smaller batch",
            )
        name = self._transform and not self._shuffles and _transforms.first_random(self._transform)
        if name:
            raise InputError(
                f"ferry.Loader applies `{name}` only with shuffle=True",
                "shuffle a loader for training, and give one for validation a fixed transform",
            )

    def _run(self) -> _Running:
        """Starts the native loader. A forked or spawned process starts its own."""
        if self._running and self._running.process == os.getpid():
            return self._running
        source = self._files.open(as_keys(self._options))
        if source.count(self._of_val_split) == 0:
            raise InputError(
                f"{os.fsdecode(self._files.root)} has no validation split",
                "give val_fraction=0.1 to both the training and the validation loader",
            )
        options = self._options | {"batch_size": self.batch_size}
        if self._transform is not None:
            options = _transforms.translate(self._transform, source.first_size) | options
        batches = _native.Batches(
            source,
            as_keys(options),
            self._of_val_split,
            self._shuffles,
            1 if self._shard else int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
            self._framework.uses_kernels(),
            self._framework.dtype,
        )
        classes = self._files.classes or batches.mask_classes() or source.classes
        self._running = _Running(os.getpid(), source, batches, classes)
        return self._running

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": None}

    def __len__(self) -> int:
        """The number of batches that this process gets in an epoch."""
        return self._run().batches.share(*(self._shard or rank_and_world_size()))

    def __iter__(self) -> Iterator[Batch]:
        # As a generator, this reads the epoch at the first `next`, which Lightning relies on.
        running, count = self._run(), len(self)
        goes_on = self._is_resumed and (self._is_epoch_set or self._batch < count)
        if not goes_on:
            self._epoch += self._batch > 0 and not self._is_epoch_set
            self._batch = 0
        self._is_epoch_set = self._is_resumed = False
        self._passes = this_pass = self._passes + 1
        running.batches.start(self._epoch, self._batch)
        while found := self._framework.next(running.batches, len(running.classes)):
            self._batch = found[0]
            yield found[1]
            if self._passes != this_pass or running.process != os.getpid():
                raise Error(
                    "this pass over the loader has ended, since another pass or process began",
                    "make a second ferry.Loader to read the same data at the same time",
                )

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the augmentation of the next pass."""
        if epoch < 0:
            raise InputError(f"there is no epoch {epoch}", "they count from 0")
        if epoch != self._epoch or not self._is_resumed:
            self._epoch, self._batch, self._is_resumed = epoch, 0, False
        self._is_epoch_set = True

    @property
    def sampler(self) -> "Loader":
        """For scripts that call `loader.sampler.set_epoch`."""
        return self

    @property
    def dataset(self) -> range:
        """For scripts that take `len(loader.dataset)`: the numbers of the samples."""
        return range(self._run().source.count(self._of_val_split))

    @property
    def classes(self) -> list[str]:
        """The names of the classes, tags or numbers."""
        return list(self._run().classes)

    @property
    def skipped_files(self) -> dict[str, str]:
        """The unreadable files found so far, each with the reason."""
        return self._run().batches.skipped_files()

    def release_gpu_memory(self) -> int:
        """Gives up half of the cache on the GPU for good, and returns how many bytes that was."""
        return self._run().batches.release_gpu_memory()

    def _identity(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "files": self._run().source.fingerprint,
            "seed": int(self._run().batches.options()["seed"]),
            "batch_size": self.batch_size,
            "processes": (self._shard or rank_and_world_size())[1],
        }

    def state_dict(self) -> dict[str, Any]:
        """Says which batch comes next. It is the same on every rank."""
        return self._identity() | {"epoch": self._epoch, "batch": self._batch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Makes the next pass go on from there, with the batches of an unbroken run."""
        for name, own in self._identity().items():
            if state.get(name) != own:
                raise InputError(
                    f"this state is of a loader that differs in `{name}`",
                    "resume with the same data, seed, batch size and number of processes; "
                    "or begin a new epoch with set_epoch, and do not load the state",
                )
        same_epoch = self._epoch == state["epoch"]
        self._epoch, self._batch = state["epoch"], state["batch"]
        self._is_epoch_set, self._is_resumed = self._is_epoch_set and same_epoch, True
