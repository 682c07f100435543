#!/usr/bin/env python3
"""Trains ResNet-18 from a folder of JPEGs with NVIDIA DALI feeding torch_peer.py's step.

  engines  decodes only the crop, on the card's JPEG engines where it has them (DALI's default)
  cores    the same without those engines, as on most GeForce cards
  cached   decodes whole images once, and keeps them in the card's memory

The work is torch_peer.py's: a random resized crop, antialiased, a flip, and its step in the
given mode. Needs nvidia-dali-cuda130, and torch_peer.py beside this file. Prints a line of JSON
for each decoder, with the medians of its repeats.
"""

import argparse
import gc
import json
import os
import statistics
from typing import Any

import torch_peer as peer
from nvidia.dali import fn, pipeline_def
from nvidia.dali.plugin.pytorch import (
    DALIGenericIterator,
    LastBatchPolicy,
)


@pipeline_def
def pipeline(args: argparse.Namespace, decoder: str) -> tuple[object, object]:
    cached = decoder == "cached"
    files, labels = fn.readers.file(
        file_root=args.data, shuffle_after_epoch=True, skip_cached_images=cached, name="files"
    )
    if cached:
        cache = {"cache_size": args.cache_mib, "cache_type": "threshold", "cache_threshold": 0}
        images = fn.decoders.image(files, device="mixed", **cache)
        images = fn.random_resized_crop(images, size=args.size, antialias=True)
    else:
        load = {} if decoder == "engines" else {"hw_decoder_load": 0.0}
        images = fn.decoders.image_random_crop(files, device="mixed", **load)
        images = fn.resize(images, size=(args.size, args.size), antialias=True)
    return fn.flip(images, horizontal=fn.random.coin_flip()), labels.gpu()


def make_iterator(args: argparse.Namespace, decoder: str) -> Any:
    threads = len(os.sched_getaffinity(0))
    return DALIGenericIterator(
        pipeline(args, decoder, batch_size=args.batch, num_threads=threads, device_id=0),
        ["images", "labels"],
        reader_name="files",
        last_batch_policy=LastBatchPolicy.DROP,
        auto_reset=True,
    )


def train(args: argparse.Namespace, decoder: str, step: peer.Step) -> tuple[float, float, float]:
    """Returns images a second in the first epoch and in later ones, and the seconds of them all."""
    batches = make_iterator(args, decoder)
    rates, begun = [], peer.now()
    for _ in range(args.epochs):
        start, count = peer.now(), 0
        for (batch,) in batches:
            step(batch["images"].permute(0, 3, 1, 2), batch["labels"].flatten().long())
            count += args.batch
        rates.append(count / (peer.now() - start))
    return rates[0], statistics.median(rates[1:] or rates), peer.now() - begun


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("decoders", nargs="+", choices=["engines", "cores", "cached"])
    parser.add_argument("data", help="a folder of class folders")
    parser.add_argument("--mode", choices=peer.CAPTURED, default="graph")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--cache-mib", type=int, default=40_000)
    parser.set_defaults(model="resnet18", classes=100, precision="fp16", size=224)
    args = parser.parse_args()
    step = peer.make_step(args, peer.make_model(args.model, args.classes))
    ready = peer.now() - peer.STARTED
    for decoder in args.decoders:
        repeats = []
        for _ in range(args.repeats):
            repeats.append(train(args, decoder, step))
            gc.collect()  # The next pipeline gets this one's threads and memory.
        first, later, seconds = map(statistics.median, zip(*repeats, strict=True))
        cores = len(os.sched_getaffinity(0))
        setting = {"decoder": decoder, "mode": args.mode, "batch": args.batch, "cores": cores}
        figures = {"first_epoch": round(first), "later_epochs": round(later)}
        print(
            json.dumps(setting | figures | {"total_seconds": round(ready + seconds, 1)}), flush=True
        )


if __name__ == "__main__":
    main()
