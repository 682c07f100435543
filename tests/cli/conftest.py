"""Runs the built programs as a user would."""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("FERRY_BIN", ROOT / "build/bin"))


class Trainer:
    """`train`, in a scratch folder with a cache of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"FERRY_CACHE_DIR": str(folder / "cache"), "OMP_NUM_THREADS": "1"}

    def command(self, *words, config="mnist.yaml"):
        return [str(BIN / "train"), "--config", str(config), *map(str, words)]

    def start(self, *words, config="mnist.yaml", **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = self.command(*words, config=config)
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes)

    def __call__(self, *words, code=0, **options):
        process = self.start(*words, **options)
        out, err = process.communicate(timeout=600)
        assert process.returncode == code, err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def ferry(self, *words, code=0):
        command = [BIN / "ferry", *map(str, words)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False
        )
        assert done.returncode == code, done.stderr
        return done

    def summary(self, run):
        return json.loads((self.folder / run / "summary.json").read_text())

    def metrics(self, run):
        lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def weights(self, run):
        return (self.folder / run / "model.safetensors").read_bytes()


@pytest.fixture
def train(tmp_path):
    return Trainer(tmp_path)


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return
    raise AssertionError(f"`{text}` was never printed")


def assert_same_run(train, run, unbroken):
    assert train.weights(run) == train.weights(unbroken)
    best = [(train.folder / name / "best.safetensors").read_bytes() for name in (run, unbroken)]
    assert best[0] == best[1]
    results = [
        [(epoch["epoch"], epoch["train_loss"], epoch["val_loss"]) for epoch in train.metrics(name)]
        for name in (run, unbroken)
    ]
    assert results[0] == results[1]
    logged = re.findall(
        r"^\S+ \S+ epoch (\d+)/", (train.folder / run / "train.log").read_text(), re.M
    )
    assert list(map(int, logged)) == [epoch for epoch, *_ in results[1]]
    assert not list((train.folder / run).rglob("*.partial"))


def write_digits(folder, count):
    """The first bundled digits as PNG files in class folders."""

    def read(name, header):
        return np.frombuffer(
            gzip.decompress((ROOT / "data/mnist" / name).read_bytes())[header:], "u1"
        )

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    for index, label in enumerate(read("train-labels-idx1-ubyte.gz", 8)[:count]):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[index]).save(folder / str(label) / f"{index}.png")
    return folder


def write_blobs(folder, count):
    """Bright discs in noise, under images/ and with 0/255 masks under masks/."""
    chance = np.random.default_rng(0)
    rows, columns = np.mgrid[:32, :40]
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for index in range(count):
        row, column = chance.integers(8, 24, 2)
        disc = np.hypot(rows - row, columns - column) < chance.integers(5, 10)
        image = chance.integers(0, 120, (32, 40, 3)) + 130 * disc[..., None]
        Image.fromarray(image.astype("u1")).save(folder / f"images/{index}.png")
        Image.fromarray((255 * disc).astype("u1")).save(folder / f"masks/{index}.png")
    return folder


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"), 200)


@pytest.fixture
def small(digits):
    """Overrides for a run of eleven steps an epoch."""
    return [f"data.root={digits}", "data.batch_size=16", "train.epochs=3"]


@pytest.fixture
def mount(tmp_path):
    """Calls `mount(command...)` with a new mount point in place of {}, and unmounts it later."""
    points = []

    def make(*command):
        point = tmp_path / f"mount{len(points)}"
        point.mkdir()
        words = [str(point) if word == "{}" else str(word) for word in command]
        try:
            subprocess.run(words, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip(f"cannot run {Path(words[0]).name} here")
        points.append(point)
        return point

    yield make
    for point in points:
        if subprocess.run(["umount", "-l", point], check=False).returncode != 0:
            subprocess.run(["fusermount3", "-uz", point], check=False)
