"""Where the notebooks and the shipped traces are: in the checkout, or beside the installed package."""

from pathlib import Path

_ABOVE = Path(__file__).parents[1]
ROOT = _ABOVE if (_ABOVE / "notebooks/papers").is_dir() else _ABOVE / "repro_bundle"
