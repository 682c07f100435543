#!/usr/bin/env python3
"""Fine-tunes BERT on SST-2 with transformers and dynamic padding, on the recipe of bert.yaml.

FOLDER holds train.tsv and dev.tsv. The texts are tokenised once, and each batch is padded to its
own longest text. Prints a line of JSON for each epoch. Ferry's side is:

  train --config bert.yaml data.root=FOLDER
"""

import argparse
import csv
import json
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils.data import DataLoader

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def batches(table: Path, tokenizer: Any, trains: bool) -> DataLoader[Any]:
    with table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    ids = tokenizer([row["sentence"] for row in rows], truncation=True, max_length=128).input_ids
    samples: Any = [
        {"input_ids": tokens, "labels": int(row["label"])}
        for tokens, row in zip(ids, rows, strict=True)
    ]
    return DataLoader(
        samples,
        batch_size=32,
        shuffle=trains,
        drop_last=trains,
        collate_fn=transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8),
        num_workers=2,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--weights", default="google-bert/bert-base-uncased")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.weights)
    train = batches(args.folder / "train.tsv", tokenizer, True)
    dev = batches(args.folder / "dev.tsv", tokenizer, False)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        args.weights, dtype=torch.float32
    ).to(DEVICE)
    groups = [
        {"params": [w for w in model.parameters() if w.dim() > 1], "weight_decay": 0.01},
        {"params": [w for w in model.parameters() if w.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, 3e-5, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, len(train) // 5, len(train) * args.epochs
    )
    scaler = torch.amp.GradScaler(enabled=DEVICE == "cuda")

    def outputs(batch: Any) -> Any:
        with torch.autocast(DEVICE, enabled=DEVICE == "cuda"):
            return model(**batch.to(DEVICE, non_blocking=True))

    for epoch in range(1, args.epochs + 1):
        start = time.perf_counter()
        model.train()
        for batch in train:
            optimizer.zero_grad()
            scaler.scale(outputs(batch).loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        seconds = round(time.perf_counter() - start, 1)
        model.eval()
        with torch.no_grad():
            right = [outputs(batch).logits.argmax(1).eq(batch["labels"]) for batch in dev]
        accuracy = torch.cat(right).double().mean().item()
        print(json.dumps({"epoch": epoch, "seconds": seconds, "accuracy": accuracy}), flush=True)


if __name__ == "__main__":
    main()
