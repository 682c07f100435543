"""An exported model and a loader's state, both of format 1, still open; release_files/make.py
wrote them."""

import json
from pathlib import Path

import pytest
from conftest import ROOT

torch = pytest.importorskip("torch")
ferry = pytest.importorskip("ferry")
nn = torch.nn

FIXTURE = Path(__file__).parent / "release_files"
DIGITS = ROOT / "data/mnist"


def make_module():
    torch.manual_seed(0)
    stem = nn.Sequential(nn.Conv2d(1, 8, 5, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(4))
    return nn.Sequential(stem, nn.Flatten(), nn.LayerNorm(72), nn.GELU(), nn.Linear(72, 10))


def make_loader(**options):
    return ferry.Loader(DIGITS, 16, device="cpu", **options)


def test_the_exported_model_trains_and_is_still_the_module():
    model = {"name": "exported", "file": FIXTURE / "model.ferry"}
    run = ferry.train("mnist.yaml", model, train__epochs=1, loss__label_smoothing=0, device="cpu")
    module = make_module().eval()
    ferry.load_weights(module, run.folder / "model.safetensors")
    with torch.no_grad():
        pairs = [(module(images), labels) for images, labels in make_loader(split="val")]
    loss = nn.functional.cross_entropy(*map(torch.cat, zip(*pairs, strict=True)))
    assert run.summary["val_loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert run.summary["val_accuracy"] > 0.7


def test_the_loader_goes_on_from_the_state():
    stored = json.loads((FIXTURE / "loader.json").read_text())
    loader = make_loader()
    loader.load_state_dict(stored["state"])
    assert next(iter(loader))[1].tolist() == stored["next_labels"]
