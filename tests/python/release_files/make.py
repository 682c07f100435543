"""Writes model.ferry and loader.json. Only a package that writes format 1 of both will do.

FERRY_BIN=RELEASE/build/bin PYTHONPATH=tests/python python tests/python/release_files/make.py
"""

import json
from itertools import islice

from test_release_files import FIXTURE, ferry, make_loader, make_module, torch

ferry.export_model(make_module(), torch.zeros(2, 1, 28, 28), FIXTURE / "model.ferry")

loader = make_loader()
loader.set_epoch(3)
batches = iter(loader)
list(islice(batches, 2))
stored = {"state": loader.state_dict(), "next_labels": next(batches)[1].tolist()}
(FIXTURE / "loader.json").write_text(json.dumps(stored) + "\n")
