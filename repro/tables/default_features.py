"""Choose the features for a user who names none, and notice columns that should not have been ignored."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from repro.errors import AssumptionWarning
from repro.tables import roles
from repro.tables.columns import NEVER_FEATURES, USUAL_FEATURES
from repro.tables.meanings import column_with, job_like_columns, may_be_setting, settled_roles
from repro.tables.roles import Role

CLUSTER_AND_INPUT = (Role.SIZE, Role.NODES, Role.MACHINE)
MIN_FILLED = 0.8  # A feature with more blanks would cost too many runs.
# Runs of one setting whose typical times differ by this factor are not the same job with noise.
DIFFERENT_JOB_FACTOR = 1.5
USER_STACK_LEVEL = 4


def usual_features(runs: pd.DataFrame) -> list[str]:
    """List the features that a table has by their standard names or their roles.

    Args:
        runs: a runs table.

    Returns:
        The names. There are none if the table is in its user's own terms, so that any column may be a feature.
    """
    present = [name for name in USUAL_FEATURES if name in runs and runs[name].notna().any(axis=None)]
    # `repro profile` records the usual features even if it varied only other settings.
    is_profile = "ran_on" in runs
    if is_profile and len(runs[present].drop_duplicates()) == 1:
        return []
    if not present and not roles.is_scheduler_export(runs.columns):
        return []
    wanted = list(CLUSTER_AND_INPUT)
    nodes = column_with(runs, Role.NODES)
    if not present and (nodes is None or runs[nodes].nunique() == 1):
        wanted.append(Role.CORES)  # Many jobs under Slurm get more cores on one node.
    for role in (*CLUSTER_AND_INPUT, Role.CORES, Role.MEMORY):
        name = column_with(runs, role)
        if name is None or name in present:
            continue
        if role.value in settled_roles(runs) or (role in wanted and runs[name].notna().mean() >= MIN_FILLED):
            present.append(name)
    return present


def warn_if_jobs_are_pooled(
    runs: pd.DataFrame, target: str, features: Sequence[str], job: str | None
) -> None:
    """Give an `AssumptionWarning` if runs of several jobs are about to be fitted as one.

    Args:
        runs: a runs table.
        target: the column to predict.
        features: the columns to predict it from.
        job: the column that tells jobs apart, if the user named one.
    """
    if "job" in runs:
        is_ignored = {job, *features}.isdisjoint(job_like_columns(runs))
        if is_ignored and runs["job"].nunique() > 1:
            message = f"These runs of {runs['job'].nunique()} different jobs are fitted as one. "
            warnings.warn(
                f'{message}Select one, or pass job="job".', AssumptionWarning, stacklevel=USER_STACK_LEVEL
            )
    if not runs.columns.is_unique or not {target, *features} <= set(runs.columns):
        return
    names = list(runs.select_dtypes(exclude=["number", "datetime", "timedelta"]))
    if job is not None or "job" in runs:
        names = [
            name for name in names if roles.names_task(name) and name not in (job, *job_like_columns(runs))
        ]
    for name in names:
        if name not in (target, *features, *NEVER_FEATURES) and _parts_jobs(runs, name, target, features):
            warnings.warn(
                f"Runs that differ in {name} are fitted as one job, but they may be several. If it names the job, "
                f"give --columns job={name}. If it is a setting, name it among the features.",
                AssumptionWarning,
                stacklevel=USER_STACK_LEVEL,
            )


def _parts_jobs(runs: pd.DataFrame, name: str, target: str, features: Sequence[str]) -> bool:
    """Whether a column of text may be the job: by its name, or unless its values take about as long as each other."""
    if runs[name].nunique() < 2 or settled_roles(runs).get(Role.JOB.value) == []:
        return False
    if roles.names_label(name) or (roles.names_task(name) and not runs[name].is_unique):
        return True
    if runs[name].is_unique or name not in may_be_setting(runs) or runs[target].dtype.kind not in "iuf":
        return False
    medians = runs.groupby([*features, name], observed=True)[target].median()
    by_setting = medians[medians > 0].groupby(list(features), observed=True).agg(["min", "max", "count"])
    shared = by_setting[by_setting["count"] > 1]
    if shared.empty:  # Nothing compares them, so each that has several runs may be a job.
        return bool(runs[name].notna().all() and runs[name].value_counts().min() > 1)
    return bool(np.median(shared["max"] / shared["min"]) >= DIFFERENT_JOB_FACTOR)
