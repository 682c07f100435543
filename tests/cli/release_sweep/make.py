"""Writes sweep.tar.gz and expected.json. Only a program that writes format 1 of sweep.json will do.

FERRY_BIN=RELEASE/build/bin PYTHONPATH=tests/cli python tests/cli/release_sweep/make.py
"""

import json
import shutil
import subprocess
from pathlib import Path

from conftest import Trainer, write_digits
from programs import ferry
from test_release_sweep import LAST_TRIAL, WORDS, ensemble_probabilities

HERE = Path(__file__).resolve().parent
train = Trainer(Path("/tmp/ferry-release"))
write_digits(train.folder / "data", 100)
ferry(train, *WORDS)
expected = {
    "probabilities": ensemble_probabilities(train),
    "last_val_loss": train.summary(LAST_TRIAL)["val_loss"],
}
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
subprocess.run(["tar", "czf", HERE / "sweep.tar.gz", "-C", train.folder, "sweep"], check=True)
shutil.rmtree(train.folder)
