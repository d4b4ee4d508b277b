"""What a copy of the your-job notebook imports. Such copies keep working in later releases."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from repro.advise.loading import instance_types_in, priced
from repro.advise.loading import load_runs as load
from repro.advise.plan import question
from repro.advise.plan.answer import decision
from repro.advise.plan.question import candidates_for
from repro.advise.report import job_plots
from repro.advise.report.display import say, show, warn_plainly
from repro.errors import AssumptionWarning, InputError

__all__ = [
    "candidates_for",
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


def select_runs(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    job: str | None = None,
    *,
    choices: Mapping[str, Any] | None = None,
    nodes: str | None = None,
) -> tuple[pd.DataFrame, str, list[str]]:
    """Select one job's runs, the target and the features, as the commands do.

    Args:
        runs: the runs table.
        target: the column to predict, in any case. If it is a running time, `runtime_s` becomes its seconds.
        features: the columns to predict it from. The default ones are those that vary, and the count of nodes.
        job: which job. With None, the one with the most runs is taken, with a warning if there are several.
        choices: the values that will be asked about. Their columns are added to the default features.
        nodes: the column that counts the nodes. The returned table remembers it.

    Returns:
        The job's runs, and the table's own spelling of the target and the features. The runs remember their logs and
        the other jobs, so `repro.fit` gives the model that the commands use.

    Raises:
        InputError: a column or the job is unknown.
    """
    jobs = question.job_names(question.without_job_if_feature(runs, features or choices or []))
    if not job and len(jobs) > 1:
        job = runs["job"].value_counts().idxmax()
        message = f'These are runs of {len(jobs)} jobs. "{job}" has the most, so it is taken. Set job to take another.'
        warnings.warn(message, AssumptionWarning, stacklevel=2)
    return question.select_runs(runs, target, features, job, choices=choices, nodes=nodes)


@contextmanager
def if_the_runs_allow(step: str) -> Iterator[None]:
    """Let a notebook go on past a step that raises an `InputError`, and show the reason in its place.

    Args:
        step: the step's name, such as "The test".

    Returns:
        The object for a `with` statement.
    """
    try:
        yield
    except InputError as error:
        say(f"{step} is left out. {error}")
