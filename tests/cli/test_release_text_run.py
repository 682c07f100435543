"""A stored run of a text model still opens. Its first weights are gone; release_text_run/make.py
wrote it."""

import json
import subprocess
from pathlib import Path

import pytest
from programs import ferry, read_csv

FIXTURE = Path(__file__).parent / "release_text_run"
WORDS = ["model.weights=first", "data.root=data/reviews.csv", "device=cpu", "train.epochs=20"]
WORDS += ["data.batch_size=8", "optimizer.lr=0.005", "run.dir=run"]


def probabilities(train):
    ferry(train, "predict", "run", "data/reviews.csv", "device=cpu", "--out", "out")
    return [float(row["p_yes"]) for row in read_csv(train.folder / "out/predictions.csv")]


def loss_after_resuming(train):
    assert "from step 80" in train(*WORDS, "--resume", config="bert.yaml").stderr
    return train.summary("run")["val_loss"]


@pytest.fixture
def expected(train):
    """Unpacks the run and its data, and gives what the program that wrote it found."""
    subprocess.run(["tar", "xzf", FIXTURE / "run.tar.gz", "-C", train.folder], check=True)
    return json.loads((FIXTURE / "expected.json").read_text())


def test_it_predicts(train, expected):
    assert probabilities(train) == pytest.approx(expected["probabilities"], abs=1e-4)


def test_it_resumes_as_the_release_would_have_gone_on(train, expected):
    assert loss_after_resuming(train) == pytest.approx(expected["last_val_loss"], rel=1e-3)
