import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "cmake/setup"))


@pytest.fixture
def root():
    return ROOT


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "FERRY_TORCH", "FERRY_CMAKE")):
            monkeypatch.delenv(name)
