"""A stored sweep of format 1 still opens; release_sweep/make.py wrote it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import write_digits
from programs import TINY, contents, ferry, read_csv

FIXTURE = Path(__file__).parent / "release_sweep"
WORDS = ["sweep", "--config", "mnist.yaml", *TINY, "data.root=data", "--folds", "2"]
WORDS += ["--out", "sweep"]
FIRST_TRIAL, LAST_TRIAL = "sweep/setting1-fold0", "sweep/setting1-fold1"


def ensemble_probabilities(train):
    ferry(train, "predict", "sweep", "data/7", "device=cpu", "--out", "out")
    return [float(row["p_7"]) for row in read_csv(train.folder / "out/predictions.csv")]


@pytest.fixture
def expected(train):
    """Unpacks the sweep beside its data, and gives what the program that wrote it found."""
    write_digits(train.folder / "data", 100)
    subprocess.run(["tar", "xzf", FIXTURE / "sweep.tar.gz", "-C", train.folder], check=True)
    return json.loads((FIXTURE / "expected.json").read_text())


def test_its_folds_predict_as_an_ensemble(train, expected):
    assert ensemble_probabilities(train) == pytest.approx(expected["probabilities"], abs=1e-4)


def test_it_trains_only_the_trial_that_is_missing(train, expected):
    shutil.rmtree(train.folder / LAST_TRIAL)
    before = contents(train.folder / FIRST_TRIAL)
    ferry(train, *WORDS)
    assert contents(train.folder / FIRST_TRIAL) == before
    loss = train.summary(LAST_TRIAL)["val_loss"]
    assert loss == pytest.approx(expected["last_val_loss"], rel=1e-3)
