#!/usr/bin/env python3
"""usage: many_files.py READ_SOURCE [COUNT...]

Times listing, staging and a second run over COUNT small files (100,000 and 1,000,000 by default),
named as ImageNet's are, and prints the memory that each file costs. READ_SOURCE is the program of
that name in the build's bin/.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLASSES = 1000


def make_files(root: Path, count: int) -> None:
    """The files of a class are links to one, which spares the disk a million inodes."""
    for label in range(CLASSES):
        name = f"n{label:08d}"
        folder = root / "train" / name
        folder.mkdir(parents=True)
        first = folder / f"{name}_00000.JPEG"
        first.write_bytes(bytes(200))
        for index in range(1, count // CLASSES):
            os.link(first, f"{folder}/{name}_{index:05d}.JPEG")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: str, scratch: Path, title: str, stage: str) -> None:
    command = [program, str(scratch / "data"), "--stage", stage]
    env = {**os.environ, "FERRY_CACHE_DIR": str(scratch / "cache")}
    started, cpu_before = time.monotonic(), cpu_seconds()
    output = subprocess.run(command, env=env, capture_output=True, check=True).stdout
    seconds, cpu = time.monotonic() - started, cpu_seconds() - cpu_before
    opened, epoch = (json.loads(line) for line in output.splitlines())
    files = opened["files"]
    print(
        f"{files:>9,} files, {title:<11} open {opened['seconds']:6.2f} s, all {seconds:6.2f} s, "
        f"CPU {cpu:6.2f} s; bytes a file: index {opened['heap_bytes'] / files:4.0f}, "
        f"whole process at its peak {epoch['peak_rss_bytes'] / files:4.0f}",
        flush=True,
    )


def main(program: str, *counts: str) -> None:
    for count in counts or ("100000", "1000000"):
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            make_files(scratch / "data", int(count))
            measure(program, scratch, "not staged:", "off")
            measure(program, scratch, "first run:", "ext4")
            measure(program, scratch, "second run:", "ext4")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
