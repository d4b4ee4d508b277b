"""Choose the features for a user who names none, and notice columns that should not have been ignored."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from repro.errors import AssumptionWarning, InputError, option
from repro.tables.columns import USUAL_FEATURES
from repro.tables.meanings import (
    column_with,
    holds_mostly_numbers,
    is_amount,
    is_profile,
    job_like_columns,
    may_be_setting,
    settled_roles,
)
from repro.tables.roles import Role, header_of, kind_of

CLUSTER_AND_INPUT = (Role.SIZE, Role.NODES, Role.MACHINE)
MIN_FILLED = 0.8  # A feature with more blanks would cost too many runs.
MIN_RUNS_FOR_REMARK = 4  # In fewer runs, a real category may also have no value twice.
# Arguments, addresses and sentences are no categories, and may hold a password.
FREE_TEXT = r"\w=|://|(?:^|\s)--?[a-zA-Z]\S*\s|(?:\S+\s+){5}|.{60}"
# A real setting never explains the target this well, as a share of it, since runs have noise.
MAX_ROUNDING_ERROR = 0.02
MIN_WHOLE_RESULT = 1000  # Smaller results, such as a speedup, have fractions.
# Runs of one setting whose typical times differ by this factor are not the same job with noise.
DIFFERENT_JOB_FACTOR = 1.5
USER_STACK_LEVEL = 4


def default_features(runs: pd.DataFrame, target: str) -> list[str]:
    """List the usual features that vary or, in a table with no usual feature, the user's own settings that do.

    Raises:
        InputError: if there are none.
    """
    usual = usual_features(runs)
    varying = [name for name in usual or may_be_setting(runs) if name != target and runs[name].nunique() > 1]
    if not usual:
        varying = [name for name in varying if not _is_remark(runs, name)]
        computed = _computed_from_target(runs, target, varying)
        varying = [name for name in varying if name not in computed]
    if not varying:
        raise InputError(
            f"Found no feature that varies to predict {target} from. Name them with {option('features')}."
        )
    return varying


def usual_features(runs: pd.DataFrame) -> list[str]:
    """List the features that a table has by their standard names or their roles.

    Args:
        runs: a runs table.

    Returns:
        The names. There are none if the table is in its user's own terms, so that any column may be a feature.
    """
    present = [name for name in USUAL_FEATURES if name in runs and runs[name].notna().any(axis=None)]
    # `repro profile` records the usual features even if it varied only other settings.
    if "ran_on" in runs and len(runs[present].drop_duplicates()) == 1:
        return []
    export = header_of(runs).export
    if export.parameters:
        present += list(runs.filter(regex=export.parameters))
    if not present and not export.headers:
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


def _is_remark(runs: pd.DataFrame, name: str) -> bool:
    """Whether a column is free text, or is text that is sometimes blank or never repeats."""
    column = runs[name]
    if is_amount(column) or holds_mostly_numbers(column):
        return False
    if column.isna().any() or (column.is_unique and len(column) >= MIN_RUNS_FOR_REMARK):
        return True
    # A profile's settings may be flags, and a column such as `cpu` has long names.
    is_category = is_profile(runs) or kind_of(name) in ("cores", "machine", "processor")
    return not is_category and bool(column.astype(str).str.contains(FREE_TEXT).any())


def _computed_from_target(runs: pd.DataFrame, target: str, names: list[str]) -> list[str]:
    """The columns that are the target, or its inverse, times powers of the settings, as a speedup or a cost is."""
    table = runs.filter([target, *names]).select_dtypes("number").astype(float)
    table = table.loc[:, (table > 0).any()]
    logs = np.log(table.where(table > 0)).dropna()
    # Such a column seldom has a small whole number, or the same value twice.
    suspects = [
        name
        for name in names
        if name in logs
        and not kind_of(name)
        and ((table[name] % 1 > 0) | (table[name] > MIN_WHOLE_RESULT)).any()
        and logs[name].nunique() > len(logs) / 2
    ]
    settings = logs.drop(columns=[target, *suspects], errors="ignore").assign(_constant=1.0).to_numpy()
    if target not in logs or suspects == names or len(logs) < settings.shape[1] + 2:
        return []
    rest = logs - settings @ np.linalg.lstsq(settings, logs)[0]
    most = min(MAX_ROUNDING_ERROR, rest[target].std() / 4)
    return [
        name for name in suspects if any((rest[name] + sign * rest[target]).std() < most for sign in (1, -1))
    ]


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
    job_columns = {job, *job_like_columns(runs)}
    if "job" in runs and runs["job"].nunique() > 1 and {job, *features}.isdisjoint(job_like_columns(runs)):
        message = f"These runs of {runs['job'].nunique()} different jobs are fitted as one."
        warnings.warn(
            f'{message} Select one, or pass job="job".', AssumptionWarning, stacklevel=USER_STACK_LEVEL
        )
    if (
        not runs.columns.is_unique
        or not {target, *features} <= set(runs)
        or settled_roles(runs).get(Role.JOB.value) == []
    ):
        return
    header = header_of(runs)
    names = header.named("task") if job or "job" in runs else may_be_setting(runs) + header.named("text")
    for name in names:
        if name not in (target, *features, *job_columns) and _parts_jobs(runs, name, target, features):
            warnings.warn(
                f"Runs that differ in {name} are fitted as one job, but they may be several. If it names the job, "
                f"give {option('columns', f'job={name}')}. If it is a setting, name it among the features.",
                AssumptionWarning,
                stacklevel=USER_STACK_LEVEL,
            )


def _parts_jobs(runs: pd.DataFrame, name: str, target: str, features: Sequence[str]) -> bool:
    """Whether a column is text that may be the job: by its name, or unless its values take about equally long."""
    column = runs[name]
    if is_amount(column) or column.nunique() < 2:
        return False
    if kind_of(name) == "label" or (kind_of(name) == "task" and not column.is_unique):
        return True
    if column.is_unique or not is_amount(runs[target]):
        return False
    medians = runs.groupby([*features, name], observed=True)[target].median()
    by_setting = medians[medians > 0].groupby(list(features), observed=True).agg(["min", "max", "count"])
    shared = by_setting[by_setting["count"] > 1]
    if shared.empty:  # Nothing compares them, so each that has several runs may be a job.
        return bool(column.notna().all() and column.value_counts().min() > 1)
    return bool(np.median(shared["max"] / shared["min"]) >= DIFFERENT_JOB_FACTOR)
