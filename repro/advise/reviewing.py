"""`repro.review`: which runs of a history were unusual, and when the job will miss its deadline."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from repro.advise.loading import load_runs
from repro.advise.plan.question import Deadline, runs_of_job
from repro.advise.report.history_review import review_runs
from repro.tables.column_option import Columns
from repro.tables.interpreting import interpret
from repro.tables.values import require_table


def review(
    runs: pd.DataFrame | str | Path,
    features: Sequence[str] | None = None,
    *,
    job: str | None = None,
    deadline_s: Deadline = None,
    columns: Columns = None,
) -> pd.DataFrame:
    """Judge each run by what the earlier runs of its job predicted for its input and cluster.

    Args:
        runs: a runs table with dates and running times, or the path of a table or of logs. Without dates, the rows
            are taken to be in order, with an `AssumptionWarning`.
        features: the columns that explain a run's time. The default is those that give its input and its cluster.
        job: which job to review. The default is each job by itself. A pattern such as "etl*" takes several as one.
        deadline_s: the longest that the job may take: seconds, a time such as "1h", or a column. With it, the
            result says when that will be missed.
        columns: the column of any role that its name does not show, as for `read_runs`.

    Returns:
        The runs with their index, job by job and the oldest first. The added columns are `predicted_s`, its interval
        `low_s` and `high_s`, and `unusual`, which depend on the earlier runs only; and `finding`, `change_pct` and
        `explanation`, which use the later runs too. With a deadline, each job's last row also has the outlook.
        docs/review.md describes them.

    Raises:
        InputError: the runs have no running time, or a column or the job is unknown.

    Example:
        reviewed = repro.review(repro.read_runs("nightly.csv"), deadline_s=7200)
        print(reviewed.query("unusual")["explanation"], reviewed["outlook"].iloc[-1])
    """
    if isinstance(runs, str | Path):
        runs = load_runs(runs, columns=columns)
    require_table(runs)
    runs = interpret(runs, columns)
    if job:
        runs = runs_of_job(runs, job)
    if isinstance(features, str):
        features = [features]
    return review_runs(runs, features, deadline_s)
