"""What the tests of run folders and outputs share."""

import csv
import subprocess

from conftest import BIN

# A network of ten thousand weights, so that a run takes a moment.
TINY = ["device=cpu", "data.image_size=8", "data.batch_size=16", "train.epochs=2"]


def ferry(train, *words, code=0, **options):
    """Runs `ferry` in the folder of `train`. Its output must be UTF-8."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    result = subprocess.run(
        [BIN / "ferry", *words], cwd=train.folder, env=train.env, timeout=600, check=False, **pipes
    )
    assert code is None or result.returncode == code, result.stderr
    return result


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def contents(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}
