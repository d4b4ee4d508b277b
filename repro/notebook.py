"""What a copy of the your-job notebook imports. Such copies keep working in later releases.

`Question` and `compare` are what copies from release 1.0.0 use.
"""

from repro.advise.loading import load_runs as load
from repro.advise.models.comparison import compare
from repro.advise.notebook_steps import (
    Question,
    candidates_for,
    decision,
    if_the_runs_allow,
    instance_types_in,
    priced,
    select_runs,
)
from repro.advise.report import job_plots
from repro.advise.report.display import say, show, warn_plainly

__all__ = [
    "Question",
    "candidates_for",
    "compare",
    "decision",
    "if_the_runs_allow",
    "instance_types_in",
    "job_plots",
    "load",
    "priced",
    "say",
    "select_runs",
    "show",
    "warn_plainly",
]
