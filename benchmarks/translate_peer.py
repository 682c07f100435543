#!/usr/bin/env python3
"""examples/translate.cpp in PyTorch, on `nn.Transformer`: the same model, words and recipe.

Both print one translation for each line. Score them with `sacrebleu test.fr -i FILE -b`.
"""

import argparse
import math
import re
import string
import sys
import time
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor, nn

WIDTH, LONGEST, DROPOUT = 256, 128, 0.1
PAD, START, END, UNKNOWN = range(4)
MARKS = re.escape(string.punctuation)
WORD = re.compile(rf" ?(?:[^{MARKS}\s]+|[{MARKS}])", re.ASCII)


def read_sentences(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8") as lines:
        return [WORD.findall(" " + line) for line in lines]


def vocabulary(sentences: list[list[str]]) -> list[str]:
    counts = Counter(word for sentence in sentences for word in sentence)
    return ["", "", "", " <unk>", *(word for word, count in counts.items() if count > 1)]


def encode(sentences: list[list[str]], words: list[str]) -> Tensor:
    ids = {word: number for number, word in enumerate(words)}
    rows = [torch.tensor([*(ids.get(word, UNKNOWN) for word in s), END]) for s in sentences]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


def trimmed(rows: Tensor, device: str) -> Tensor:
    return rows[:, : rows.ne(PAD).sum(1).max()].to(device, non_blocking=True)


class Embedding(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(nn.init.xavier_uniform_(torch.empty(words, WIDTH)))
        self.places = nn.Parameter(nn.init.xavier_uniform_(torch.empty(LONGEST, WIDTH)))

    def forward(self, ids: Tensor) -> Tensor:
        x = nn.functional.embedding(ids, self.tokens) + self.places[: ids.size(1)]
        return nn.functional.dropout(x * math.sqrt(WIDTH), DROPOUT, self.training)


class Translator(nn.Module):
    def __init__(self, source_words: int, target_words: int) -> None:
        super().__init__()
        self.source, self.target = Embedding(source_words), Embedding(target_words)
        self.core = nn.Transformer(
            WIDTH, 4, 3, 3, 4 * WIDTH, DROPOUT, batch_first=True, norm_first=True
        )

    def forward(self, source: Tensor, written: Tensor) -> Tensor:
        padding = source.eq(PAD)
        states = self.core(
            self.source(source),
            self.target(written),
            tgt_mask=self.core.generate_square_subsequent_mask(written.size(1), written.device),
            tgt_is_causal=True,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return nn.functional.linear(states, self.target.tokens)


def train(net: Translator, sources: Tensor, targets: Tensor, epochs: int, device: str) -> None:
    batch = min(max(len(sources) // 50, 1), 128)
    steps = len(sources) // batch
    optimizer = torch.optim.AdamW(
        net.parameters(), 1e-3, (0.9, 0.98), weight_decay=0.05, fused=True
    )

    def factor(step: int) -> float:
        done = (step - steps) / max(steps * (epochs - 1), 1)
        return (step + 1) / steps if step < steps else (1 + math.cos(math.pi * done)) / 2

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    scaler = torch.amp.GradScaler(enabled=device == "cuda")
    for _ in range(epochs):
        for rows in torch.randperm(len(sources)).split(batch)[:steps]:
            source, target = trimmed(sources[rows], device), trimmed(targets[rows], device)
            with torch.autocast(device, enabled=device == "cuda"):
                scores = net(source, nn.functional.pad(target, (1, -1), value=START))
                loss = nn.functional.cross_entropy(
                    scores.flatten(0, 1), target.flatten(), ignore_index=PAD, label_smoothing=0.1
                )
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(net.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()


def translate(net: Translator, source: Tensor) -> list[list[int]]:
    written = source.new_full((len(source), 1), START)
    while written.size(1) < LONGEST and not written.eq(END).any(1).all():
        written = torch.cat([written, net(source, written)[:, -1].argmax(1, keepdim=True)], 1)
    return [row[: [*row, END].index(END)] for row in written.tolist()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, type=Path, help="train.en train.fr test.en")
    parser.add_argument("epochs", nargs="?", type=int, default=12)
    args = parser.parse_args()
    sources, targets, unseen = map(read_sentences, args.files)
    source_words, target_words = vocabulary(sources), vocabulary(targets)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    # cuDNN's attention builds a plan for each pair of lengths, and the batches have hundreds.
    torch.backends.cuda.enable_cudnn_sdp(False)
    net = Translator(len(source_words), len(target_words)).to(device)
    start = time.perf_counter()
    train(net, encode(sources, source_words), encode(targets, target_words), args.epochs, device)
    print(f"trained in {time.perf_counter() - start:.1f} s", file=sys.stderr)
    torch.set_grad_enabled(False)
    for part in encode(unseen, source_words).split(100):
        for row in translate(net.eval(), trimmed(part, device)):
            print("".join(target_words[word] for word in row).removeprefix(" "))


if __name__ == "__main__":
    main()
