"""Writes run.tar.gz and expected.json. Only a program that writes format 1 of a run folder will do.

export FERRY_BIN=RELEASE/build/bin PYTHONPATH=tests/cli:tests/evaluate
python tests/cli/release_text_run/make.py
"""

import json
import shutil
import subprocess
from pathlib import Path

from conftest import Trainer
from test_release_text_run import WORDS, loss_after_resuming, probabilities
from test_text import make_model, make_rows, write_csv

HERE = Path(__file__).resolve().parent
train = Trainer(Path("/tmp/ferry-release"))
(train.folder / "data").mkdir(parents=True)
write_csv(train.folder / "data/reviews.csv", make_rows(64))
make_model(train.folder / "first", width=16)
train(*WORDS, "train.max_steps=80", config="bert.yaml")
shutil.rmtree(train.folder / "first")
subprocess.run(["tar", "czf", HERE / "run.tar.gz", "-C", train.folder, "data", "run"], check=True)
expected = {"probabilities": probabilities(train), "last_val_loss": loss_after_resuming(train)}
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
shutil.rmtree(train.folder)
