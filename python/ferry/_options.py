"""Turns Python's values into those of a config."""

import difflib
import json
import os
from collections.abc import Mapping
from typing import Any

from ferry._errors import InputError
from ferry.lib import _native


def as_yaml(value: Any) -> str:
    """`None` means `auto`."""

    def plain(other: Any) -> Any:
        return os.fspath(other) if isinstance(other, os.PathLike) else other.tolist()

    return "auto" if value is None else json.dumps(value, default=plain, ensure_ascii=False)


def as_keys(options: Mapping[str, Any]) -> dict[str, str]:
    """Gives each of the loader's options its section: `flip` becomes `augment.flip`."""
    keys = {key.rpartition(".")[2]: key for key in _native.default_options() if key != "data.root"}
    for name in options.keys() - keys.keys():
        near = difflib.get_close_matches(name, keys, n=1)
        raise InputError(
            f"ferry.Loader has no option `{name}`",
            f"did you mean `{near[0]}`?" if near else "docs/python.md lists the options",
        )
    return {keys[name]: as_yaml(value) for name, value in options.items()}
