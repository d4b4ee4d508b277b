"""Which runs, target, features and deadline a user's question is about."""

import fnmatch
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from repro.advise.models.attached import replay_of
from repro.advise.models.history import History, features_with
from repro.advise.models.replay.replayed import SIZES
from repro.cost import require_amount
from repro.errors import AssumptionWarning, DataWarning, InputError, choices, option
from repro.tables.attachments import JOB, attach, attached
from repro.tables.cells import value_key
from repro.tables.columns import folded, match_name
from repro.tables.default_features import MIN_FILLED, usual_features
from repro.tables.interpreting import interpret
from repro.tables.meanings import (
    column_of_machine_count,
    column_with,
    is_running_time,
    job_like_columns,
    settle,
    unit_of,
)
from repro.tables.quantities import SECONDS_PER_UNIT, is_time_unit, parse_duration
from repro.tables.roles import Role, may_be_running_time
from repro.tables.values import chosen_features, numbers, require_table, statuses

Deadline: TypeAlias = float | timedelta | str | None  # seconds, a time such as "1h", or the name of a column

# With fewer runs, a job shows too little of what varies, so the default features come from all jobs.
MIN_RUNS_FOR_OWN_FEATURES = 3


def select_runs(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    job: str | None = None,
    *,
    choices: Iterable[str] | None = None,
    nodes: str | None = None,
    allow_new_job: bool = False,
) -> tuple[pd.DataFrame, str, list[str]]:
    """Select one job's runs, and find the table's own spelling of the target and the features.

    Args:
        runs: the runs table.
        target: the column to predict, in any case. If it is a running time, `runtime_s` becomes its seconds.
        features: the columns to predict it from. The default ones are those that vary, and the count of nodes.
        job: which job, if the runs are of several. A pattern such as "etl*" takes several as one.
        choices: the columns that will be asked about, or a dict of their values. They join the default features.
        nodes: the column that counts the nodes. The returned table remembers it.
        allow_new_job: whether the job may have no runs yet.

    Returns:
        The job's runs, the target, and the features. The runs remember the other jobs, for `repro.fit` to borrow from.

    Raises:
        InputError: a column or the job is unknown, or the runs are of several jobs and none is named.

    Example:
        runs, target, features = select_runs(load("runs.csv"), "minutes", ["workers"])
    """
    require_table(runs)
    named = [features] if isinstance(features, str) else list(features or [])
    asked = list(choices or [])
    if nodes:
        nodes = _match_feature(nodes, runs)
        asked.append(nodes)
    runs = interpret(runs, nodes=nodes)
    target = _match_target(runs, target)
    with suppress(InputError):  # the target need not be a time
        runs = in_seconds(runs, target)
    if not job:
        runs = without_job_if_feature(runs, named or asked)
    own = runs_of_job(runs, job, allow_new_job=allow_new_job)
    if "run_id" in own and (is_copy := own.duplicated() & own["run_id"].notna()).any():
        message = (
            f"Left out {is_copy.sum()} rows that repeat another with its run_id, as exports that overlap do."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
        own = own[~is_copy]

    names = [name for each in named or asked if (name := _match_feature(each, runs)) != "job"]
    if target == "runtime_s" and (replayed := _for_replay(own, names, are_all=bool(named))):
        return replayed[0], target, replayed[1]
    for name in names:
        match_name(name, own.columns)
    return own, target, names if named else _default_features(own, target, names)


def features_for_prediction(runs: pd.DataFrame, defaults: list[str], asked: Iterable[str]) -> list[str]:
    """Keep the default features that are asked about or have a value today. Without dates, the others have none."""
    history = History.of(runs, defaults)
    known = [name for name in history.today if history.spans_days or runs[name].nunique() == 1]
    return [name for name in defaults if name in known or folded(name) in map(folded, asked)]


def runs_of_job(runs: pd.DataFrame, job: str | None, *, allow_new_job: bool = False) -> pd.DataFrame:
    """Select the runs of one job, as `select_runs` does."""
    known_jobs = job_names(runs)
    if not job and len(known_jobs) > 1:
        raise InputError(
            f"These are runs of {len(known_jobs)} jobs, so name the job. {choices('', known_jobs)} "
            "A pattern such as etl* takes several as one."
        )
    if job and not known_jobs:
        raise InputError(
            f'No run is of the job "{job}". The runs name none. '
            f"If a column does, give {option('columns', 'job=COLUMN')}"
        )
    matches = matching_jobs(runs, job) if job else known_jobs
    if job and not matches and not allow_new_job:
        raise InputError(f'No run is of the job "{job}". {choices(job, known_jobs)}')

    has_others = len(matches) < len(known_jobs)
    if known_jobs and runs["job"].isna().any():
        fate = "are left out" if has_others else "are taken for runs of the only job that is named"
        message = f"{runs['job'].isna().sum()} of {len(runs)} runs name no job, and {fate}. Write the job in each row."
        warnings.warn(message, DataWarning, stacklevel=3)
    name = matches[0] if len(matches) == 1 else job
    if len(matches) > 1:
        runs = runs.assign(job=runs["job"].astype(object).mask(runs["job"].isin(matches), name))
    if not has_others:
        return runs
    own = runs[runs["job"] == name]
    attach(own, JOB, str(name), runs)
    return own


def job_names(runs: pd.DataFrame) -> list[str]:
    """List the jobs that the runs name, in the order of the table."""
    return list(runs["job"].dropna().unique()) if "job" in runs else []


def matching_jobs(runs: pd.DataFrame, pattern: str) -> list[str]:
    """List the job of that name, in any case, or else those that match it as a pattern."""
    names = job_names(runs)
    if pattern in names:
        return [pattern]
    same = [name for name in names if value_key(name) == value_key(pattern)]
    return same[:1] or [name for name in names if fnmatch.fnmatchcase(value_key(name), value_key(pattern))]


def without_job_if_feature(runs: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Drop `job` if it came from a column such as `benchmark` that is a feature, and so tells its jobs apart itself."""
    sources = [folded(name) for name in job_like_columns(runs) if name != "job"]
    if not sources or not set(sources) <= {folded(name) for name in names}:
        return runs
    runs = runs.drop(columns="job")
    settle(runs, {Role.JOB.value: []})
    return runs


def succeeded_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Select the runs that succeeded."""
    return runs[(statuses(runs) == "succeeded").to_numpy()]


def in_seconds(runs: pd.DataFrame, target: str) -> pd.DataFrame:
    """Put a running time into `runtime_s`, which costs and deadlines need. Any other target is an `InputError`."""
    if target == "runtime_s":
        return runs
    unit = unit_of(runs, target)
    if is_running_time(runs, target) and unit is None:
        raise InputError(_unknown_unit_message(target))
    if (
        not unit
        or not is_time_unit(unit)
        or not (is_running_time(runs, target) or may_be_running_time(target))
    ):
        raise InputError(
            f"A cost needs the running time, and {target} is not named as one with its unit. "
            f"Name it like runtime_s, time_ms or minutes, or give {option('columns', f'time={target}:s')}"
        )
    runs = runs.assign(runtime_s=SECONDS_PER_UNIT[unit] * numbers(runs[target], "It is a time."))
    settle(runs, {Role.TIME.value: [target]}, {target: unit, "runtime_s": "s"})
    return runs


def deadline_in_seconds(deadline: Deadline, runs: pd.DataFrame | None = None) -> float | None:
    """Read a deadline.

    Args:
        deadline: seconds, a time such as "1h", or the name of a column of the runs, whose latest value counts.
        runs: one job's runs.

    Returns:
        The seconds, or None if there is no deadline.

    Raises:
        InputError: it is none of those, it is not above 0, or the column's unit is unknown.
    """
    if isinstance(deadline, str):
        seconds = pd.to_numeric(deadline, errors="coerce")
        seconds = parse_duration(deadline) if pd.isna(seconds) else seconds
        deadline = _deadline_in_column(deadline, runs) if seconds is None else seconds
    if deadline is None:
        return None
    if isinstance(deadline, timedelta):
        return deadline_in_seconds(deadline.total_seconds())
    if not isinstance(deadline, Real):
        raise InputError(f'The deadline is seconds, a time such as "1h" or a column, and not {deadline!r}.')
    require_amount("The deadline", float(deadline), above_zero=True)
    return float(deadline)


def _deadline_in_column(text: str, runs: pd.DataFrame | None) -> float | None:
    if runs is None or folded(text) not in map(folded, runs.columns):
        raise InputError(
            f'The deadline "{text}" is no time and no column. Write it like 600, 10min, 2h or 1:30:00.'
        )
    name = match_name(text, runs.columns)
    unit = unit_of(runs, name)
    if not unit or not is_time_unit(unit):
        raise InputError(
            f"Nothing shows the unit of the deadlines in {name}. Name it like {name}_minutes or {name}_s."
        )
    latest = numbers(History.of(runs, []).runs[name].dropna()[-1:], "It is a deadline.")
    return latest[0] * SECONDS_PER_UNIT[unit] if len(latest) else None


def _for_replay(
    runs: pd.DataFrame, names: list[str], *, are_all: bool
) -> tuple[pd.DataFrame, list[str]] | None:
    """Give the runs and the features for a replay, if the question is about the size of a job that ran at one size."""
    has_size = not set(SIZES).isdisjoint(names)
    settings = [name for name in usual_features(runs) if name != "input_bytes"]
    if not has_size and (are_all or (succeeded_runs(runs)[settings].nunique() > 1).any()):
        return None
    replayed = replay_of(runs, names)
    if replayed is None:
        return None
    features = names if has_size else [replayed.unit, *names]
    if not are_all and "input_bytes" in replayed.features and replayed.runs["input_bytes"].nunique() > 1:
        features = [*features, "input_bytes"]
    logged = replayed.runs.iloc[-1]  # a Hadoop job's own row has no size
    sizes: Mapping[str, Any] = {name: logged[name] for name in SIZES if pd.notna(logged[name])}
    return runs.assign(**sizes), list(dict.fromkeys(features))


def _default_features(runs: pd.DataFrame, target: str, asked: list[str]) -> list[str]:
    """Choose the features as `repro.fit` would, and add those that are asked about and the count of nodes."""
    examples = runs
    if len(runs) < MIN_RUNS_FOR_OWN_FEATURES and attached(runs, JOB) is not None:
        examples = attached(runs, JOB)
    if not succeeded_runs(examples).empty:  # or the fit says that none did
        examples = succeeded_runs(examples)
    counter = column_of_machine_count(examples)
    try:
        with warnings.catch_warnings(action="ignore", category=AssumptionWarning):  # the fit gives them
            features = chosen_features(examples, target, None, "job" if "job" in runs else None)
    except InputError:  # Nothing varies, but the runs still tell the time of their one setting.
        features = [] if asked or counter else usual_features(examples)
        if not (features or asked or counter):
            raise
    features = [name for name in [*features, *asked] if name not in job_like_columns(runs) or name in asked]
    is_sized = any(features_with(runs, features, role) for role in (Role.NODES, Role.CORES))
    if counter and counter != target and not is_sized and examples[counter].notna().mean() >= MIN_FILLED:
        features.append(counter)
    return list(dict.fromkeys(features))


def _match_feature(name: str, runs: pd.DataFrame) -> str:
    """A replay knows sizes that the rows of its logs may lack."""
    return match_name(
        name, [*runs.columns, *(size for size in SIZES if size not in map(folded, runs.columns))]
    )


def _match_target(runs: pd.DataFrame, target: str) -> str:
    time = column_with(runs, Role.TIME)
    if target == "runtime_s" and target not in runs and time:
        raise InputError(
            f"{_unknown_unit_message(time)} Or predict it as it is, with {option('target', time)}"
        )
    try:
        return match_name(target, runs.columns)
    except InputError as error:
        if target != "runtime_s":
            raise
        raise InputError(
            f"{error} Name the running time and its unit, as in {option('columns', 'time=Took:min')}, "
            f"or give {option('target')}"
        ) from None


def _unknown_unit_message(name: str) -> str:
    return (
        f"{name} is the running time, but nothing shows its unit. "
        f"Give it, as in {option('columns', f'time={name}:s')}, with ms, s, min or h."
    )
