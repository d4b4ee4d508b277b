"""Predict what a MapReduce job will cost. The names in `__all__` are the public ones: see docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repro.errors import InputError, ReproError

if TYPE_CHECKING:
    from repro.models.fitted import Fitted
    from repro.models.fitting import fit
    from repro.plan.recommend import recommend
    from repro.plan.suggest import suggest
    from repro.runs import read_runs

__all__ = ["Fitted", "InputError", "ReproError", "fit", "read_runs", "recommend", "suggest"]

# Imported on first use, so that a command that needs no pandas does not wait for it.
_MODULES = {
    "Fitted": "models.fitted",
    "fit": "models.fitting",
    "read_runs": "runs",
    "recommend": "plan.recommend",
    "suggest": "plan.suggest",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'repro' has no attribute {name!r}")
    return getattr(import_module(f"repro.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
