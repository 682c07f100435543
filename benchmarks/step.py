#!/usr/bin/env python3
"""Times Ferry's training step beside PyTorch's, on the same card, and prints a Markdown table.

Each case is MODEL:BATCH, or MODEL:BATCH:SIZE:CLASSES. The peer runs in this Python, which needs
torch, torchvision and timm; the fastest of the given modes counts. ConvNeXt, ViT, MobileNet and
BERT train with AdamW beside backbone_peer.py, and the rest with SGD beside torch_peer.py. BERT's
SIZE is in tokens, and its peer needs transformers. Each side runs several times, and the run with
the median step counts. With empty caches, --repeats=1 shows how soon a first run is ready.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CASES = ["resnet18:32", "resnet18:256", "resnet50:256", "efficientnet_b0:128", "unet:8:352:11"]
CASES += ["convnext_tiny:128:224:100", "mobilenetv3_large_100:128:224:100"]
CASES += [f"vit_small_patch14_dinov2:{batch}:224:100" for batch in (32, 128)]
CASES += ["vit_base_patch16_224:64:224:100", "bert:32:128:2"]
Figures = dict[str, Any]


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    size: int = 224
    classes: int = 1000

    @property
    def is_backbone(self) -> bool:
        return self.model.startswith(("convnext", "mobilenet", "vit", "bert"))


def case(text: str) -> Case:
    model, *numbers = text.split(":")
    return Case(model, *map(int, numbers))


def measure(command: list[str]) -> Figures:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(command)}")
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


def time_ferry(program: str, work: Case, precision: str) -> Figures:
    settings = {
        "task": "segmentation" if work.model == "unet" else "classification",
        "model.name": work.model,
        "model.stem": "standard",
        "data.batch_size": work.batch,
        "data.image_size": work.size,
        "train.precision": precision,
    }
    if work.is_backbone:
        settings |= {"optimizer.name": "adamw", "model.drop_path": 0, "loss.label_smoothing": 0}
    config = "resnet18.yaml"
    if work.model == "bert":
        config = "bert.yaml"
        settings = {
            "data.batch_size": work.batch,
            "data.max_tokens": work.size,
            "model.weights": "",
            "train.precision": precision,
            "optimizer.clip_norm": 0,
        }
    command = [program, "bench", "--config", config, f"--classes={work.classes}"]
    return measure(command + [f"{key}={value}" for key, value in settings.items()])


def median_run(run: Callable[[], Figures], repeats: int) -> Figures:
    return sorted((run() for _ in range(repeats)), key=lambda one: one["step_ms"])[repeats // 2]


def time_peer(mode: str, work: Case, precision: str) -> Figures:
    options = [f"--{key}={value}" for key, value in vars(work).items() if key != "model"]
    options.append(work.model if work.is_backbone else f"--model={work.model}")
    peer = str(HERE / ("backbone_peer.py" if work.is_backbone else "torch_peer.py"))
    return measure([sys.executable, peer, mode, f"--precision={precision}", *options])


def row(work: Case, ferry: Figures, peer: Figures) -> str:
    cells = [
        f"{work.model}, {work.batch} x {work.size} {'tokens' if work.model == 'bert' else 'px'}",
        f"{ferry['step_ms']:.2f}",
        f"{peer['step_ms']:.2f} ({peer['mode']})",
        f"{peer['step_ms'] / ferry['step_ms']:.2f}x",
        f"{ferry['ready_seconds']:.1f} / {peer['ready_seconds']:.1f}",
        " / ".join(f"{side.get('peak_gpu_mib', 0):.0f}" for side in (ferry, peer)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=case, default=[case(text) for text in CASES])
    parser.add_argument("--ferry", default=str(HERE.parent / "build/bin/ferry"))
    parser.add_argument("--modes", default="expert", help="of the peer, with commas between")
    parser.add_argument("--precision", choices=["fp16", "bf16"], default="fp16")
    parser.add_argument("--repeats", type=int, default=3, help="of which the median counts")
    args = parser.parse_args()
    print("| Model, batch | Ferry, ms | PyTorch, ms | Ratio | Seconds until ready | Peak MiB |")
    print("|---|---|---|---|---|---|")
    for work in args.cases:
        ferry = median_run(partial(time_ferry, args.ferry, work, args.precision), args.repeats)
        peers = [
            median_run(partial(time_peer, mode, work, args.precision), args.repeats)
            for mode in args.modes.split(",")
        ]
        print(row(work, ferry, min(peers, key=lambda peer: peer["step_ms"])), flush=True)
    print(f"\n{ferry['device']}, {args.precision}; pairs are Ferry / PyTorch")


if __name__ == "__main__":
    main()
