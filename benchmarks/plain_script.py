#!/usr/bin/env python3
"""Trains ResNet-18 in a plain PyTorch script with each loader in turn, and prints a Markdown table.

The script has channels-last, autocast, a GradScaler and SGD, at batch 256. Each FOLDER holds class
folders of JPEGs. It needs torchvision and the package `ferry`; the loaders `dali-MODE` need
nvidia-dali-cuda130, and take the modes of dali_peer.py.
"""

import argparse
import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ferry
import torch
import torch_peer as peer
from torchvision import datasets, models, transforms

BATCH = 256
LOADERS = ["ferry", "torch", "dali-cached", "dali-engines", "dali-cores"]
Batch = tuple[torch.Tensor, torch.Tensor]
Epoch = Callable[[], Iterable[Batch]]


def make_step(compiles: bool) -> peer.Step:
    torch.backends.cudnn.benchmark = True
    model = models.resnet18(num_classes=100).to(peer.DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)
    for weight in model.parameters():  # Fused SGD leaves these unset if its first step overflows.
        optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    scaler = torch.amp.GradScaler(enabled=peer.CUDA)
    forward = torch.compile(model) if compiles else model

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        images = images.to(peer.DEVICE, memory_format=torch.channels_last, non_blocking=True)
        labels = labels.to(peer.DEVICE, non_blocking=True)
        with torch.autocast(peer.DEVICE, enabled=peer.CUDA):
            loss = torch.nn.functional.cross_entropy(forward(images), labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    return step


def from_dali(folder: str, decoder: str) -> Epoch:
    import dali_peer

    options = argparse.Namespace(data=folder, size=224, batch=BATCH, cache_mib=20_000)
    batches = dali_peer.make_iterator(options, decoder)

    def epoch() -> Iterator[Batch]:
        for (batch,) in batches:
            yield (
                (batch["images"].permute(0, 3, 1, 2) - 114.0) / 58,
                batch["labels"].flatten().long(),
            )

    return epoch


def make_loader(name: str, folder: str) -> Epoch:
    if name.startswith("dali-"):
        return from_dali(folder, name.removeprefix("dali-"))
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize(peer.MEAN, peer.STD)]
    dataset = datasets.ImageFolder(folder, transforms.Compose(steps))
    options: dict[str, Any] = {
        "num_workers": len(os.sched_getaffinity(0)),
        "persistent_workers": True,
    }
    kind = ferry.Loader if name == "ferry" else torch.utils.data.DataLoader
    loader = kind(dataset, BATCH, shuffle=True, drop_last=True, pin_memory=peer.CUDA, **options)
    return lambda: loader


def rate_of(step: peer.Step, batches: Iterable[Batch]) -> float:
    start, count = peer.now(), 0
    for images, labels in batches:
        step(images, labels)
        count += len(labels)
    return count / (peer.now() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", metavar="FOLDER", nargs="*")
    parser.add_argument("--loaders", default="ferry,dali-cached,torch", help="with commas between")
    parser.add_argument("--modes", default="eager,compiled", help="with commas between")
    args = parser.parse_args()
    for name in args.loaders.split(","):
        if name not in LOADERS:
            parser.error(f"there is no loader `{name}`; choose from {', '.join(LOADERS)}")
    steps = {mode: make_step(mode == "compiled") for mode in args.modes.split(",")}
    images = torch.randn(BATCH, 3, 224, 224, device=peer.DEVICE)
    resident = [(images, torch.randint(100, (BATCH,), device=peer.DEVICE))] * (
        20 if peer.CUDA else 1
    )
    alone = {
        mode: statistics.median(rate_of(step, resident) for _ in range(5))
        for mode, step in steps.items()
    }
    print(
        f"| Images a second | First epoch | {' | '.join(steps)} |\n|---|---|{'---|' * len(steps)}"
    )
    print(f"| The step alone | | {' | '.join(f'{rate:,.0f}' for rate in alone.values())} |")
    for folder in args.folders:
        for name in args.loaders.split(","):
            epoch = make_loader(name, folder)
            cells = [f"{name}, {folder}", f"{rate_of(next(iter(steps.values())), epoch()):,.0f}"]
            for mode, step in steps.items():
                rate = rate_of(step, epoch())
                cells.append(f"{rate:,.0f} ({rate / alone[mode]:.0%})")
            print(f"| {' | '.join(cells)} |", flush=True)
            del epoch


if __name__ == "__main__":
    main()
