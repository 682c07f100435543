#!/usr/bin/env python3
"""Times the step of models that come from Python, and prints a Markdown table.

Each case is MODEL:BATCH or MODEL:BATCH:SIZE:CLASSES, with a name that backbone_peer.py knows. A
model that Ferry also has built in is compared with that, and any other with the peer's modes. All
train with AdamW in fp16. It needs the package `ferry`, with its trainer, and timm.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import backbone_peer
import ferry
import step
import torch

BUILT_IN = ("resnet", "convnext", "vit")
CASES = ["resnet18:256", "convnext_tiny:128", "vit_small_patch14_dinov2:128", "regnety_016:128"]
CASES += ["swin_tiny_patch4_window7_224:128", "deeplabv3plus:16:352:11"]


def in_ferry(program: str, work: step.Case, *model: str) -> step.Figures:
    task = "segmentation" if work.model == backbone_peer.SEGMENTER else "classification"
    words = [f"task={task}", f"data.batch_size={work.batch}", f"data.image_size={work.size}"]
    words += ["train.precision=fp16", "optimizer.name=adamw", "loss.label_smoothing=0", *model]
    command = [program, "bench", "--config", "resnet18.yaml", f"--classes={work.classes}"]
    return step.measure(command + words)


def in_pytorch(mode: str, work: step.Case) -> step.Figures:
    options = [f"--{key}={value}" for key, value in vars(work).items() if key != "model"]
    return step.measure([sys.executable, backbone_peer.__file__, mode, work.model, *options])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=step.case, default=list(map(step.case, CASES)))
    parser.add_argument("--ferry", default=str(step.HERE.parent / "build/bin/ferry"))
    parser.add_argument("--modes", default="graph,expert", help="of the peer, with commas between")
    args = parser.parse_args()
    print("| Model, batch | Exported, ms | Beside, ms | Seconds to export, and then to be ready |")
    print("|---|---|---|---|")
    for work in args.cases:
        model = backbone_peer.make_image_model(work.model, work.classes, work.size)
        with tempfile.TemporaryDirectory() as scratch:
            file, begun = Path(scratch, "model.ferry"), time.perf_counter()
            ferry.export_model(model, torch.zeros(2, 3, work.size, work.size), file)
            seconds = time.perf_counter() - begun
            exported = in_ferry(args.ferry, work, "model.name=exported", f"model.file={file}")
        if work.model.startswith(BUILT_IN):
            own = [f"model.name={work.model}", "model.drop_path=0", "model.stem=standard"]
            others = {"built in": in_ferry(args.ferry, work, *own)}
        else:
            others = {mode: in_pytorch(mode, work) for mode in args.modes.split(",")}
        beside = ", ".join(f"{figures['step_ms']:.2f} ({name})" for name, figures in others.items())
        ready = f"{seconds:.1f} + {exported['ready_seconds']:.1f}"
        print(
            f"| {work.model}, {work.batch} | {exported['step_ms']:.2f} | {beside} | {ready} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
