#!/usr/bin/env python3
"""Cross-validates three learning rates of finetune.yaml, as a plain PyTorch script would.

It has the same model, crops, loss, optimizer and schedule, and validates after every epoch. It uses
fp16, channels-last and a DataLoader with persistent workers. Ferry's side is:

  ferry sweep --config finetune.yaml data.root=FOLDER --vary optimizer.lr=1e-4,2e-4,4e-4 \\
      --folds 5 --out sweep
"""

import argparse
import json
import math
import os
import statistics
import time
from typing import TypeAlias

STARTED = time.perf_counter()

import timm  # noqa: E402
import torch  # noqa: E402
from sklearn.model_selection import StratifiedKFold  # noqa: E402
from torch.utils.data import DataLoader, Subset  # noqa: E402
from torchvision import transforms  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Loader: TypeAlias = DataLoader[tuple[torch.Tensor, int]]


def folder(root: str, *crops: object) -> ImageFolder:
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return ImageFolder(root, transforms.Compose([*crops, transforms.ToTensor(), normalise]))


def loader(images: ImageFolder, indices: list[int], trains: bool) -> Loader:
    return DataLoader(
        Subset(images, indices),
        batch_size=32,
        shuffle=trains,
        drop_last=trains,
        num_workers=min(len(os.sched_getaffinity(0)), 8),
        persistent_workers=True,
        pin_memory=DEVICE == "cuda",
    )


def trial(net: torch.nn.Module, train: Loader, val: Loader, lr: float, epochs: int) -> float:
    groups = [
        {
            "params": [weight],
            "lr": lr * (10 if name.startswith("fc") else 1),
            "weight_decay": 0.05 if weight.dim() > 1 else 0,
        }
        for name, weight in net.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)

    def factor(step: int) -> float:
        done = (step / len(train) - 1) / max(epochs - 1, 1)
        return (step + 1) / len(train) if done < 0 else (1 + math.cos(math.pi * done)) / 2

    def logits(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, enabled=DEVICE == "cuda"):
            scores = net(images.to(DEVICE, non_blocking=True, memory_format=torch.channels_last))
        return torch.Tensor.float(scores)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    scaler = torch.amp.GradScaler(enabled=DEVICE == "cuda")
    for _ in range(epochs):
        net.train()
        for images, labels in train:
            labels = labels.to(DEVICE, non_blocking=True)
            loss = torch.nn.functional.cross_entropy(logits(images), labels, label_smoothing=0.1)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
        net.eval()
        with torch.no_grad():
            right = [logits(images).argmax(1).cpu().eq(labels) for images, labels in val]
    return float(torch.cat(right).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", metavar="FOLDER", help="of class folders")
    parser.add_argument("--weights", help="a file, in place of the hub's resnet18.a1_in1k")
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-4, 2e-4, 4e-4])
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    flip = transforms.RandomHorizontalFlip()
    train = folder(args.root, transforms.RandomResizedCrop(224, (0.35, 1)), flip)
    val = folder(args.root, transforms.Resize(256), transforms.CenterCrop(224))
    folds = StratifiedKFold(args.folds, shuffle=True, random_state=0)
    for lr in args.rates:
        scores = []
        for kept, held_out in folds.split(train.targets, train.targets):
            net = timm.create_model(
                "resnet18.a1_in1k",
                pretrained=True,
                pretrained_cfg_overlay={"file": args.weights},
                num_classes=len(train.classes),
            ).to(DEVICE, memory_format=torch.channels_last)
            loaders = loader(train, kept, True), loader(val, held_out, False)
            scores.append(trial(net, *loaders, lr, args.epochs))
            # A line for each trial shows the pace of a sweep that is stopped early.
            seconds = round(time.perf_counter() - STARTED, 1)
            print(json.dumps({"lr": lr, "accuracy": scores[-1], "seconds": seconds}), flush=True)
        print(json.dumps({"lr": lr, "mean_accuracy": statistics.mean(scores)}), flush=True)


if __name__ == "__main__":
    main()
