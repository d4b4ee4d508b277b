"""Use what is attached to a job's runs: borrow from the other jobs, or replay the logs."""

import warnings
from collections.abc import Sequence

import pandas as pd

from repro.advise.models.gp.estimator import is_fitted_alone
from repro.advise.models.history import is_retried
from repro.advise.models.replay.replayed import FEATURES, SIZES, Replayed
from repro.errors import DataWarning, InputError
from repro.tables.attachments import JOB, LOGS, attached, job_name
from repro.tables.values import statuses


def with_other_jobs(
    runs: pd.DataFrame, target: str, features: Sequence[str], *, always: bool = False
) -> pd.DataFrame | None:
    """Put the attached runs of other jobs after a job's own.

    The result is None if no other job has the target and the features. Unless `always`, it is None too if the job has
    so many settings that the default model would ignore the others.
    """
    table = attached(runs, JOB)
    if table is None or not {target, *features} <= set(table.columns):
        return None
    if not always and is_fitted_alone(runs[(statuses(runs) == "succeeded").to_numpy()][list(features)]):
        return None
    others = table[table["job"] != job_name(runs)].dropna(subset=["job", *features])
    if not (pd.to_numeric(others[target], errors="coerce")[statuses(others) == "succeeded"] > 0).any():
        return None
    combined = pd.concat([runs.assign(job=job_name(runs)), others[~is_retried(others)]], ignore_index=True)
    combined.attrs = runs.attrs
    return combined


def replay_of(runs: pd.DataFrame, features: Sequence[str]) -> Replayed | None:
    """Replay a job's attached logs, if it ran at one size and the features are only sizes.

    The rows of such runs say nothing of the cluster's size, but their tasks do.
    """
    replay = attached(runs, LOGS)
    if replay is None or not set(features) <= set(FEATURES) or "run_id" not in runs:
        return None
    succeeded = runs[(statuses(runs) == "succeeded").to_numpy()]
    if succeeded.reindex(columns=["job", SIZES[0]]).nunique().max() > 1:
        return None
    try:
        return replay(set(runs["run_id"]))
    except InputError as error:
        warnings.warn(f"{error} So only the runs' totals are used.", DataWarning, stacklevel=3)
        return None
