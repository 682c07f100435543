"""The package `ferry`: the one in the build folder, unless a wheel of it is installed."""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("FERRY_BIN", ROOT / "build/bin"))
if not os.environ.get("FERRY_FROM_WHEELS"):
    sys.path.insert(0, str(BIN.parent / "python"))
    os.environ["PYTHONPATH"] = os.pathsep.join([sys.path[0], os.environ.get("PYTHONPATH", "")])
os.environ.setdefault("OMP_NUM_THREADS", "1")

NEEDS_GPU = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]
COLOURS = {"blue": (40, 60, 200), "green": (40, 200, 60), "red": (200, 60, 40)}

# A shell's background job ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRY_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of 20 JPEGs, which their colours tell apart."""
    folder = tmp_path_factory.mktemp("photos")
    chance = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for index in range(20):
            coarse = Image.fromarray((colour + chance.integers(-40, 40, (6, 8, 3))).astype("u1"))
            coarse.resize(tuple(chance.integers(140, 200, 2))).save(folder / name / f"{index}.jpg")
    return folder


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """Each of 48 grey images is a class of its own, so that a label names its sample."""
    folder = tmp_path_factory.mktemp("numbered")
    for index in range(48):
        (folder / f"{index:02}").mkdir()
        Image.new("L", (8, 8), 5 * index).save(folder / f"{index:02}/image.png")
    return folder


@pytest.fixture(scope="session")
def discs(tmp_path_factory):
    """Bright discs in noise, with their masks."""
    folder = tmp_path_factory.mktemp("discs")
    chance = np.random.default_rng(0)
    rows, columns = np.mgrid[:40, :56]
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for index in range(40):
        disc = np.hypot(rows - chance.integers(8, 32), columns - chance.integers(8, 48)) < 9
        image = chance.integers(0, 120, (40, 56, 3)) + 130 * disc[..., None]
        Image.fromarray(image.astype("u1")).save(folder / f"images/{index}.png")
        Image.fromarray((255 * disc).astype("u1")).save(folder / f"masks/{index}.png")
    return folder
