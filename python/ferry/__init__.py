"""Ferry from Python: its loader in any script, and any exportable model in its trainer."""

from ferry._errors import Error, InputError
from ferry._loader import Loader
from ferry._models import export_model, load_weights
from ferry._train import Run, train

__all__ = ["Error", "InputError", "Loader", "Run", "export_model", "load_weights", "train"]
