"""Masks as PIL saves them, seen through `ferry preview`, which tints each class."""

import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

np = pytest.importorskip("numpy")
Image = pytest.importorskip("PIL.Image")

CLASSES = np.repeat(np.arange(3), 32)[None].repeat(96, 0).astype(np.uint8)
COLOURS = np.array([[0, 0, 0], [10, 200, 30], [250, 0, 90]], np.uint8)
TINTS = [[0, 0, 0], [64, 0, 0], [0, 64, 0]]


def with_palette(indices: Any, colours: Any) -> Any:
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    return image


def mask(kind: str, number: int) -> Any:
    order = np.roll(np.arange(3, dtype=np.uint8), number)
    return {
        "grey": Image.fromarray(CLASSES),
        "16-bit": Image.fromarray(CLASSES.astype(np.uint16)),
        "palette": with_palette(CLASSES, COLOURS[::-1].copy()),
        "own palettes": with_palette(order[CLASSES], COLOURS[order.argsort()]),
        "rgb": Image.fromarray(COLOURS[CLASSES]),
        "1-bit": Image.fromarray(CLASSES > 0),
        "jpeg": Image.fromarray(CLASSES > 0).convert("L"),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["grey", "16-bit", "palette", "own palettes", "rgb", "1-bit", "jpeg"]
)
def test_each_kind_of_mask_gives_its_classes(kind: str, tmp_path: Path) -> None:
    root, out = tmp_path / "data", tmp_path / "out.png"
    for folder in ["images", "masks"]:
        (root / folder).mkdir(parents=True)
    for number in range(4):
        Image.new("RGB", (96, 96)).save(root / f"images/{number}.png")
        mask(kind, number).save(root / f"masks/{number}.{'jpg' if kind == 'jpeg' else 'png'}")
    ferry = Path(os.environ.get("FERRY_BIN", "build/bin")) / "ferry"
    words = ["--config", "unet.yaml", f"data.root={root}", "data.val_fraction=0.25", "--val"]
    done = subprocess.run([ferry, "preview", *words, "--out", out], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = np.minimum(CLASSES, 1) if kind in ("1-bit", "jpeg") else CLASSES
    assert (np.asarray(Image.open(out))[4:100, 4:100] == np.array(TINTS)[expected]).all()
