"""A whole run folder of the first release still opens. It is a fine-tune whose first weights are
gone; release_run/make.py wrote it."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import write_digits
from PIL import Image
from programs import TINY, ferry, read_csv

FIXTURE = Path(__file__).parent / "release_run"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
WORDS = ["data.root=data", *TINY, "model.weights=first/model.safetensors", "loss.balance=true"]
WORDS += ["train.epochs=auto", "train.max_steps=15", "run.dir=run", "--resume"]


@pytest.fixture
def run(train):
    write_digits(train.folder / "data", 100)
    return shutil.copytree(FIXTURE / "run", train.folder / "run")


def test_it_resumes_as_the_release_would_have_gone_on(train, run):
    assert "from step 10" in train(*WORDS, "data.stage_threads=3").stderr
    loss = train.summary("run")["val_loss"]
    assert loss == pytest.approx(EXPECTED["val_loss_at_step_15"], rel=1e-3)


def test_it_keeps_what_auto_chose_though_images_were_edited(train, run):
    def choices():
        lines = (run / "config.yaml").read_text().splitlines()
        return [line for line in lines if line.strip().startswith(("mean:", "std:", "epochs:"))]

    before = choices()
    for file in (train.folder / "data/1").iterdir():
        Image.new("L", (28, 28), 255).save(file)
    assert "from step 10" in train(*WORDS).stderr
    assert choices() == before


def test_it_evaluates_predicts_and_exports(train, run):
    scores = json.loads(
        ferry(
            train, "eval", run, "device=cpu", "--json", *WORDS[:1], "data.val_fraction=0.1"
        ).stdout
    )
    assert scores["val_loss"] == pytest.approx(EXPECTED["val_loss"], rel=1e-4)

    ferry(train, "predict", run, "data/7", "device=cpu", "--out", "out")
    rows = read_csv(train.folder / "out/predictions.csv")
    probabilities = [float(row["probability"]) for row in rows]
    assert probabilities == pytest.approx(EXPECTED["probabilities"], abs=1e-4)

    ferry(train, "export", run, "--best", "--onnx", "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(train.folder / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert (metadata["ferry_format"], json.loads(metadata["classes"])) == ("1", list("0123456789"))
