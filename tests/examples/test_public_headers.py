"""The headers that <ferry/ferry.h> names are all that a user of the library sees."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def includes_of(file):
    return re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', file.read_text(), re.MULTILINE)


PUBLIC = ["ferry/ferry.h", *includes_of(ROOT / "lib/ferry/ferry.h")]
USERS = [ROOT / "lib" / name for name in PUBLIC] + sorted((ROOT / "examples").glob("*.cpp"))


@pytest.mark.parametrize("file", USERS, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_includes_only_public_headers_libtorch_and_the_standard_library(file):
    for name in includes_of(file):
        is_standard = re.fullmatch(r"[a-z_]+", name)
        assert is_standard or name in PUBLIC or name.startswith(("ATen/", "c10/", "torch/"))
    assert not re.search(r"\b(YAML|cv|spdlog|fmt|nlohmann|CLI|c10d)::", file.read_text())


def test_the_manual_lists_every_public_header():
    manual = (ROOT / "docs/library.md").read_text()
    assert [name for name in PUBLIC if name.removeprefix("ferry/") not in manual] == []
