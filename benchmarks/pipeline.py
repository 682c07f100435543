#!/usr/bin/env python3
"""Trains ResNet-18 from JPEG files with Ferry, DALI and PyTorch's DataLoader, and prints a table.

All do the same work: 100 classes, 224 px, fp16, random resized crop and flip, SGD with momentum, no
validation. Folders hold copies of the JPEGs under PHOTOS, which should be of ImageNet's kind.
The peers run in this Python, which needs torch, torchvision, PIL and nvidia-dali-cuda130.

  local     Ferry's defaults, and DALI's cache of pixels
  uncached  nobody keeps decoded pixels: on all cores, and on 8
  large     12-megapixel photos, on 8 cores
  pc        a folder whose pixels do not fit 16 GiB of RAM and 8 GiB of VRAM, on 8 cores
  first     a short run that must search for convolution plans, beside the same run again
  slow      ten epochs from a Windows drive, or from slowmount.cpp's model of one
"""

import argparse
import io
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CLASSES = 100
SCENARIOS = ["local", "uncached", "large", "pc", "first", "slow"]
EQUAL_WORK = ["data.image_size=224", "train.precision=fp16", "loss.label_smoothing=0"]
MEMORY_LIMIT = "systemd-run --user --scope --quiet -p MemoryMax=16G"


@dataclass(frozen=True)
class Work:
    name: str
    folder: Path
    batch: int
    epochs: int
    cores: int = len(os.sched_getaffinity(0))
    has_little_memory: bool = False

    def title(self) -> str:
        files = sum(1 for _ in self.folder.glob("*/*.jpg"))
        return f"{self.name}: {files:,} files, batch {self.batch}, {self.cores} cores"


@dataclass(frozen=True)
class Timing:
    """Images a second in the first epoch and in the median later one; then seconds in all."""

    first: float
    later: float
    seconds: float


def median_of(timings: list[Timing]) -> Timing:
    return Timing(*map(statistics.median, zip(*map(astuple, timings), strict=True)))


def evict(folder: Path) -> None:
    """Pages that were cached before a run would not count towards its memory limit."""
    os.sync()
    for file in folder.glob("*/*"):
        with open(file, "rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run(command: list[str]) -> tuple[str, float]:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}failed: {' '.join(command)}")
    sys.stderr.writelines(line for line in done.stderr.splitlines(True) if "warning:" in line)
    return done.stdout, time.perf_counter() - start


def last_json(output: str) -> Any:
    return json.loads(output.splitlines()[-1])


def enlarged(photo: bytes) -> bytes:
    """With sensor-like noise, without which the file would be a tenth of a camera's."""
    from PIL import Image, ImageChops

    image = Image.open(io.BytesIO(photo)).convert("RGB").resize((4000, 3000))
    noise = Image.effect_noise((1000, 750), 4).convert("RGB")
    tiled = Image.new("RGB", image.size)
    for tile in range(16):
        tiled.paste(noise, (tile % 4 * 1000, tile // 4 * 750))
    file = io.BytesIO()
    ImageChops.add(image, tiled, offset=-128).save(file, "JPEG", quality=92)
    return file.getvalue()


def write_files(folder: Path, files: list[tuple[Path, bytes | Path]]) -> None:
    def write(name: Path, content: bytes | Path) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.read_bytes() if isinstance(content, Path) else content)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(write, *zip(*files, strict=True)))


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.scratch = scratch
        paths = sorted(Path(args.photos).rglob("*"))
        self.photos = [p.read_bytes() for p in paths if p.suffix.lower() in (".jpg", ".jpeg")]
        if not self.photos:
            sys.exit(f"there are no JPEG files under {args.photos}")
        self.peers = [] if args.peer == "none" else args.peers.split(",")

    def files(self, count: int) -> int:
        return max(512, round(count * float(self.args.scale)))

    def folder(self, count: int, parent: Path | None = None, large: bool = False) -> Path:
        parent = parent or self.args.keep or self.scratch
        folder = parent / f"{'large' if large else 'photos'}-{self.files(count)}"
        if not folder.exists():
            with ThreadPoolExecutor() as pool:
                photos = list(pool.map(enlarged, self.photos[:32])) if large else self.photos
            names = [Path(f"c{i % CLASSES:03d}/{i}.jpg") for i in range(self.files(count))]
            partial = folder.with_suffix(".partial")
            write_files(partial, [(name, photos[i % len(photos)]) for i, name in enumerate(names)])
            partial.rename(folder)
        return folder

    def train(self, command: list[str], work: Work) -> tuple[str, float]:
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: work.cores]))
        command = ["taskset", "-c", cores, *command]
        if work.has_little_memory:
            evict(work.folder)
            command = [*shlex.split(self.args.memory_limit), *command]
        return run(command)

    def ferry_once(self, work: Work, *settings: str) -> Timing:
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / "run"
        words = [f"data.root={work.folder}", f"data.batch_size={work.batch}", f"run.dir={folder}"]
        words += [f"train.epochs={work.epochs}", "data.val_fraction=0", *EQUAL_WORK, *settings]
        if work.has_little_memory:
            # The rest of the card's 8 GiB is for CUDA itself and the desktop.
            words.append("train.gpu_memory_gib=7")
        command = [self.args.ferry, "train", "--config", "resnet18.yaml", *words]
        _, seconds = self.train(command, work)
        lines = (folder / "metrics.jsonl").read_text().splitlines()
        rates = [json.loads(line)["images_per_second"] for line in lines]
        return Timing(rates[0], statistics.median(rates[1:]), seconds)

    def ferry(self, work: Work, *settings: str) -> dict[str, Timing]:
        timings = [self.ferry_once(work, *settings) for _ in range(self.args.repeats)]
        return {" ".join(["Ferry", *settings]): median_of(timings)}

    def step_alone(self, batch: int) -> dict[str, Timing]:
        words = [f"--classes={CLASSES}", f"data.batch_size={batch}", *EQUAL_WORK]
        output, _ = run([self.args.ferry, "bench", "--config", "resnet18.yaml", *words])
        rate = float(last_json(output)["images_per_second"])
        return {"Ferry's step alone": Timing(rate, rate, 0)}

    def dali(self, work: Work, mode: str, *decoders: str, repeats: int = 0) -> dict[str, Timing]:
        if "dali" not in self.peers:
            return {}
        command = [sys.executable, str(HERE / "dali_peer.py"), *decoders, str(work.folder)]
        command += [f"--mode={mode}", f"--batch={work.batch}", f"--epochs={work.epochs}"]
        output, _ = self.train([*command, f"--repeats={repeats or self.args.repeats}"], work)
        return {
            f"DALI {line['decoder']}, {mode} step": Timing(
                line["first_epoch"], line["later_epochs"], line["total_seconds"]
            )
            for line in map(json.loads, output.splitlines()[-len(decoders) :])
        }

    def data_loader(self, work: Work) -> dict[str, Timing]:
        """It runs once, since it is slow and far behind."""
        if "torch" not in self.peers:
            return {}
        command = [sys.executable, str(HERE / "torch_peer.py"), self.args.peer]
        command += [f"--data={work.folder}", f"--batch={work.batch}", f"--classes={CLASSES}"]
        output, seconds = self.train([*command, f"--epochs={work.epochs}"], work)
        figures = last_json(output)
        later, epochs = figures["images_per_second"], figures["epoch_seconds"]
        first = later * statistics.median(epochs[1:]) / epochs[0]
        return {f"DataLoader, {self.args.peer} step": Timing(first, later, seconds)}

    def local(self) -> None:
        work = Work("Pixels kept", self.folder(25_600), 256, self.args.epochs)
        rows = self.ferry(work) | self.step_alone(work.batch)
        report(work, rows | self.dali(work, "expert", "cached"))

    def uncached(self) -> None:
        for cores in sorted({Work.cores, min(Work.cores, 8)}, reverse=True):
            work = Work("No pixels kept", self.folder(25_600), 256, self.args.epochs, cores)
            rows = self.ferry(work, "data.cache=files") | self.ferry(work, "data.cache=off")
            report(
                work, rows | self.dali(work, "expert", "engines", "cores") | self.data_loader(work)
            )

    def large(self) -> None:
        work = Work("12 megapixels", self.folder(1_280, large=True), 64, self.args.epochs, 8)
        rows = self.ferry(work) | self.ferry(work, "data.cache=off")
        report(work, rows | self.dali(work, "graph", "engines", "cores") | self.data_loader(work))

    def pc(self) -> None:
        work = Work("Too large for memory", self.folder(51_200), 128, self.args.epochs, 8, True)
        rows = self.ferry(work) | self.step_alone(work.batch)
        report(work, rows | self.dali(work, "graph", "engines", repeats=1) | self.data_loader(work))

    def first(self) -> None:
        photos = f"data.root={self.folder(25_600)} data.batch_size=256"
        scenes = "data.image_size=352 train.max_steps=90"
        for config, words in (("resnet18.yaml", photos), ("unet.yaml", scenes)):
            seconds: list[list[float]] = [[], []]
            for _ in range(self.args.repeats):
                shutil.rmtree(self.scratch / "cache/plans", ignore_errors=True)
                for times in seconds:
                    folder = Path(tempfile.mkdtemp(dir=self.scratch)) / "run"
                    command = [self.args.ferry, "train", "--config", config, *words.split()]
                    times.append(run([*command, "train.epochs=2", f"run.dir={folder}"])[1])
            for name, times in zip(("first run", "run again"), seconds, strict=True):
                print(f"| {config}, {name} | | | {statistics.median(times):.1f} | |", flush=True)

    @contextmanager
    def slow_folder(self) -> Iterator[Path]:
        if self.args.slow_drive:
            with tempfile.TemporaryDirectory(dir=self.args.slow_drive) as parent:
                yield self.folder(12_288, Path(parent))
            return
        if not self.args.slowmount:
            sys.exit("`slow` needs --slow-drive or --slowmount")
        point = self.scratch / "slow"
        point.mkdir()
        run([self.args.slowmount, str(self.folder(12_288)), str(point)])
        try:
            yield point
        finally:
            run([*(["umount"] if os.geteuid() == 0 else ["fusermount3", "-u"]), str(point)])

    def slow(self) -> None:
        name = "Windows drive" if self.args.slow_drive else "Model of a Windows drive"
        with self.slow_folder() as folder:
            work = Work(name, folder, 256, 10)
            rows = {}
            for attempt in ("with nothing staged", "run again"):
                before = requests_served(folder)
                timing = self.ferry_once(work)
                counts = [f"{n - before[k]:,} {k}" for k, n in requests_served(folder).items()]
                rows[", ".join([f"Ferry {attempt}", *counts])] = timing
            rows |= self.dali(work, "graph", "cached", repeats=1)
            report(work, rows | self.data_loader(work))


def requests_served(folder: Path) -> dict[str, int]:
    counts = folder / ".slowmount"
    return dict(json.loads(counts.read_text())) if counts.exists() else {}


def report(work: Work, rows: dict[str, Timing]) -> None:
    ferry = next(iter(rows.values()))
    print(f"| **{work.title()}** | | | | |")
    for name, timing in rows.items():
        rates = f"{timing.first:,.0f} | {timing.later:,.0f} | {timing.seconds:.1f}"
        ratios = f"{ferry.first / timing.first:.2f}x, {ferry.later / timing.later:.2f}x"
        print(f"| {name} | {rates} | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", metavar="PHOTOS")
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--ferry", default=str(HERE.parent / "build/bin/ferry"))
    parser.add_argument("--peers", default="dali,torch", help="both, one of them, or none")
    parser.add_argument("--peer", default="graph", help="the DataLoader's mode of torch_peer.py")
    parser.add_argument("--epochs", type=int, default=2, help="at least 2; `slow` always has 10")
    parser.add_argument("--repeats", type=int, default=3, help="runs, of which the median counts")
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of files")
    parser.add_argument("--scratch", help="a folder on a local disk (up to 25 GB are written)")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the photos for next time")
    parser.add_argument(
        "--memory-limit", default=MEMORY_LIMIT, help="runs a command in 16 GiB: %(default)s"
    )
    parser.add_argument("--slow-drive", help="a folder on a Windows drive, such as /mnt/c/Temp")
    parser.add_argument("--slowmount", help="the program built from slowmount.cpp")
    args = parser.parse_args()
    if args.epochs < 2:
        parser.error("--epochs must be at least 2")

    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        os.environ["FERRY_CACHE_DIR"] = str(Path(scratch) / "cache")
        benchmark = Benchmark(args, Path(scratch))
        print("| | First epoch | Later epochs | Seconds | The first row over this one |")
        print("|---|---|---|---|---|")
        for scenario in args.scenarios:
            getattr(benchmark, scenario)()
    print("\nRates are in images a second. Seconds are from command to exit.")


if __name__ == "__main__":
    main()
