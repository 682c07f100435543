#!/usr/bin/env python3
"""Trains ResNet-18 from JPEG files with Ferry and with PyTorch, and prints a Markdown table.

Both sides do the same work: 100 classes, 224 px, fp16, random resized crop and flip, SGD with
momentum, no validation. Folders are made of copies of the JPEGs under PHOTOS, which should be of
ImageNet's kind. The peer runs in this Python, which needs torch, torchvision and PIL.

  local     a local disk and Ferry's defaults, at batches 256 and 32
  uncached  the same with data.cache=off
  nvjpeg    data.cache=off, without nvJPEG and with each of its backends
  pc        8 cores, 16 GiB of RAM and 8 GiB of VRAM: a folder that fits and one that does not
  large     12-megapixel photos within those limits
  slow      ten epochs from a Windows drive, or from slowmount.cpp's model of one
"""

import argparse
import io
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CLASSES = 100
SCENARIOS = ["local", "uncached", "nvjpeg", "pc", "large", "slow"]
EQUAL_WORK = ["data.image_size=224", "train.precision=fp16", "loss.label_smoothing=0"]
MEMORY_LIMIT = "systemd-run --user --scope --quiet -p MemoryMax=16G"


@dataclass(frozen=True)
class Work:
    folder: Path
    batch: int
    epochs: int
    on_typical_pc: bool = False

    def title(self, name: str) -> str:
        return f"{name}: {int(self.folder.name.split('-')[-1]):,} files, batch {self.batch}"


@dataclass(frozen=True)
class Timing:
    """Images a second in the first epoch and in the median later one; then seconds in all."""

    first: float
    later: float
    seconds: float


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
        self.peer_timings: dict[Work, Timing] = {}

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
        if not work.on_typical_pc:
            return run(command)
        evict(work.folder)
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:8]))
        return run([*shlex.split(self.args.memory_limit), "taskset", "-c", cores, *command])

    def ferry(self, work: Work, *settings: str) -> Timing:
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / "run"
        words = [f"data.root={work.folder}", f"data.batch_size={work.batch}", f"run.dir={folder}"]
        words += [f"train.epochs={work.epochs}", "data.val_fraction=0", *EQUAL_WORK, *settings]
        if work.on_typical_pc:
            # The rest of the card's 8 GiB is for CUDA itself and the desktop.
            words.append("train.gpu_memory_gib=7")
        command = [self.args.ferry, "train", "--config", "resnet18.yaml", *words]
        _, seconds = self.train(command, work)
        lines = (folder / "metrics.jsonl").read_text().splitlines()
        rates = [json.loads(line)["images_per_second"] for line in lines]
        return Timing(rates[0], statistics.median(rates[1:]), seconds)

    def step_alone(self, batch: int) -> float:
        words = [f"--classes={CLASSES}", f"data.batch_size={batch}", *EQUAL_WORK]
        output, _ = run([self.args.ferry, "bench", "--config", "resnet18.yaml", *words])
        return float(last_json(output)["images_per_second"])

    def peer(self, work: Work) -> Timing | None:
        if self.args.peer != "none" and work not in self.peer_timings:
            command = [sys.executable, str(HERE / "torch_peer.py"), self.args.peer]
            command += [f"--data={work.folder}", f"--batch={work.batch}", f"--classes={CLASSES}"]
            output, seconds = self.train([*command, f"--epochs={work.epochs}"], work)
            figures = last_json(output)
            later, epochs = figures["images_per_second"], figures["epoch_seconds"]
            first = later * statistics.median(epochs[1:]) / epochs[0]
            self.peer_timings[work] = Timing(first, later, seconds)
        return self.peer_timings.get(work)

    def compare(self, name: str, work: Work, settings: Sequence[str] = (), step: float = 0) -> None:
        ferry = self.ferry(work, *settings)
        note = f"{ferry.later / step:.0%} of the step alone" if step else ""
        report(work.title(name), ferry, self.peer(work), note)

    def local(self) -> None:
        for count, batch in ((51_200, 256), (12_800, 32)):
            work = Work(self.folder(count), batch, self.args.epochs)
            self.compare("Local disk", work, step=self.step_alone(batch))

    def uncached(self) -> None:
        work = Work(self.folder(51_200), 256, self.args.epochs)
        self.compare("Cache off", work, ["data.cache=off"])

    def nvjpeg(self) -> None:
        work = Work(self.folder(12_288), 256, self.args.epochs)
        for backend in ("off", "hardware", "hybrid"):
            timing = self.ferry(work, "data.cache=off", f"data.nvjpeg={backend}")
            report(work.title(f"Cache off, nvJPEG {backend}"), timing, None, "")

    def pc(self) -> None:
        self.compare("Typical PC", Work(self.folder(12_288), 128, self.args.epochs, True))
        work = Work(self.folder(51_200), 128, self.args.epochs, on_typical_pc=True)
        report(work.title("Typical PC"), self.ferry(work), None, "")
        report(work.title("Typical PC, cache off"), self.ferry(work, "data.cache=off"), None, "")

    def large(self) -> None:
        work = Work(self.folder(4_000, large=True), 128, self.args.epochs, on_typical_pc=True)
        report(work.title("Typical PC, 12 megapixels"), self.ferry(work), None, "")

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
            work = Work(folder, 256, 10)
            for attempt in ("empty cache", "second run"):
                before = requests_served(folder)
                ferry = self.ferry(work)
                counts = [f"{n - before[k]:,} {k}" for k, n in requests_served(folder).items()]
                report(f"{name}, {attempt}", ferry, self.peer(work), ", ".join(counts))
            if self.args.peer == "none":
                return
            start = time.perf_counter()
            copy = self.scratch / "copy"
            write_files(copy, [(file.relative_to(folder), file) for file in folder.glob("*/*")])
            copying = time.perf_counter() - start
        if peer := self.peer(Work(copy, 256, 10)):
            peer = Timing(peer.first, peer.later, peer.seconds + copying)
            report(f"{name}, PyTorch after a parallel copy", None, peer, f"{copying:.1f} s to copy")


def requests_served(folder: Path) -> dict[str, int]:
    counts = folder / ".slowmount"
    return dict(json.loads(counts.read_text())) if counts.exists() else {}


def report(name: str, ferry: Timing | None, peer: Timing | None, note: str) -> None:
    cells = [name]
    for side in (ferry, peer):
        cells.append(f"{side.first:,.0f} / {side.later:,.0f} / {side.seconds:.1f}" if side else "")
    cells += [f"{ferry.later / peer.later:.2f}x" if ferry and peer else "", note]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", metavar="PHOTOS")
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--ferry", default=str(HERE.parent / "build/bin/ferry"))
    parser.add_argument("--peer", default="graph", help="a mode of torch_peer.py, or none")
    parser.add_argument("--epochs", type=int, default=3, help="at least 2; `slow` always has 10")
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
        print(f"| Case | Ferry | PyTorch ({args.peer}) | Ratio | |\n|---|---|---|---|---|")
        for scenario in args.scenarios:
            getattr(benchmark, scenario)()
    print("\nImages a second in the first epoch / in later ones / seconds from command to exit.")


if __name__ == "__main__":
    main()
