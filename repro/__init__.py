"""Predict what a MapReduce or Spark job will cost.

The names in `__all__` are the public ones. docs/api.md describes them, and docs/architecture.md the parts.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repro.errors import (
    AssumptionWarning,
    CleanupWarning,
    DataWarning,
    DeadlineWarning,
    EnoughRunsWarning,
    ExtrapolationWarning,
    InputError,
    ReproError,
    ReproWarning,
    RunWarning,
    TooFewRunsWarning,
)

if TYPE_CHECKING:
    from repro import course, notebook
    from repro.advise.asking import ask, fleet, review
    from repro.advise.loading import with_prices
    from repro.advise.models.fitted import Fitted
    from repro.advise.models.fitting import fit
    from repro.advise.plan.answer import Answer
    from repro.advise.plan.recommendation import recommend
    from repro.advise.plan.suggestion import suggest
    from repro.collect.jobs.measuring import measure
    from repro.collect.jobs.profiling import profile
    from repro.collect.jobs.submission import submit
    from repro.collect.logs.importing import import_runs, replay
    from repro.tables.reading import read_runs

__all__ = [
    "Answer",
    "AssumptionWarning",
    "CleanupWarning",
    "DataWarning",
    "DeadlineWarning",
    "EnoughRunsWarning",
    "ExtrapolationWarning",
    "Fitted",
    "InputError",
    "ReproError",
    "ReproWarning",
    "RunWarning",
    "TooFewRunsWarning",
    "ask",
    "course",
    "fit",
    "fleet",
    "import_runs",
    "measure",
    "notebook",
    "profile",
    "read_runs",
    "recommend",
    "replay",
    "review",
    "submit",
    "suggest",
    "with_prices",
]

# Each of these is imported on first use, so that a command that needs no pandas does not wait for it, and so
# that a notebook that only fits models never loads the code that runs jobs.
_SUBMODULES = ["course", "notebook"]
_MODULE_OF_NAME = {
    "Answer": "repro.advise.plan.answer",
    "ask": "repro.advise.asking",
    "fleet": "repro.advise.asking",
    "Fitted": "repro.advise.models.fitted",
    "fit": "repro.advise.models.fitting",
    "import_runs": "repro.collect.logs.importing",
    "measure": "repro.collect.jobs.measuring",
    "profile": "repro.collect.jobs.profiling",
    "read_runs": "repro.tables.reading",
    "recommend": "repro.advise.plan.recommendation",
    "replay": "repro.collect.logs.importing",
    "review": "repro.advise.asking",
    "submit": "repro.collect.jobs.submission",
    "suggest": "repro.advise.plan.suggestion",
    "with_prices": "repro.advise.loading",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"repro.{name}")
    if name in _MODULE_OF_NAME:
        return getattr(import_module(_MODULE_OF_NAME[name]), name)
    raise AttributeError(f"module 'repro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
