"""Which columns of a table have each role, and in which unit.

What the user said comes first. Otherwise a column needs both the name (see `roles.py`) and the values for a
role. What is settled travels with the table in `DataFrame.attrs`, which pandas keeps when rows are selected.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from repro.tables import roles
from repro.tables.columns import NEVER_FEATURES, STATUSES, USUAL_FEATURES
from repro.tables.dates import as_dates, as_known_dates, holds_dates, may_hold_dates
from repro.tables.outcomes import BLANK, FINISHED, OUTCOME_OF_WORD, UNKNOWN, VAGUE_WORDS, as_word, outcome_of
from repro.tables.quantities import SECONDS_PER_UNIT, is_size_unit, is_time_unit
from repro.tables.roles import Role

ROLES_KEY = "repro_roles"
UNITS_KEY = "repro_units"
# A time is in the unit that makes it the span from start to end, within this factor. Queues lengthen the span.
MAX_SPAN_FACTOR = 3
MAX_OUTCOME_WORDS = 30  # A column with more distinct values does not hold outcomes.


def settled_roles(runs: pd.DataFrame) -> dict[str, list[str]]:
    """Get the roles that the user gave, or that `interpret` has decided, as far as the table still has them."""
    stored = runs.attrs.get(ROLES_KEY, {})
    return {role: names for role, names in stored.items() if all(name in runs for name in names)}


def settle(
    runs: pd.DataFrame, columns: Mapping[str, list[str]] | None = None, units: Mapping[str, str] | None = None
) -> None:
    """Record roles and units in a table, in place. They replace those that it had for the same keys."""
    for key, new in ((ROLES_KEY, columns), (UNITS_KEY, units)):
        if new:
            runs.attrs = {**runs.attrs, key: {**runs.attrs.get(key, {}), **new}}


def columns_with(runs: pd.DataFrame, role: Role) -> list[str]:
    """List the columns that have a role, the surest first.

    Args:
        runs: a table.
        role: any role but OTHER.

    Returns:
        The names. The job may take several columns together, and so may the status.
    """
    settled = settled_roles(runs)
    if role.value in settled:
        return settled[role.value]
    taken = {name for names in settled.values() for name in names}
    is_free = ~runs.columns.duplicated(keep=False) & ~runs.columns.isin(taken)
    names = [name for name in runs.columns[is_free] if runs[name].notna().any()]
    return _FINDERS[role](runs, names)


def column_with(runs: pd.DataFrame, role: Role) -> str | None:
    """Name the column that most surely has a role, if any has it."""
    return next(iter(columns_with(runs, role)), None)


def column_of_machine_count(runs: pd.DataFrame) -> str | None:
    """Name the column that a node's price is multiplied by. Executors are that only if the user says so."""
    name = column_with(runs, Role.NODES)
    is_settled = Role.NODES.value in settled_roles(runs)
    return None if name and roles.names_executors(name) and not is_settled else name


def unit_of(runs: pd.DataFrame, name: str) -> str | None:
    """Give a column's unit, such as "ms" or "GB".

    Args:
        runs: a table.
        name: one of its columns.

    Returns:
        The unit that the user gave, or else that of its cells, or else that of its name. A running time with
        none of these gets the unit that fits the runs' start and end, or else its scheduler's. None if unknown.
    """
    unit = runs.attrs.get(UNITS_KEY, {}).get(name) or roles.unit_in_name(name)
    if unit or not is_running_time(runs, name) or not _is_numeric(runs[name]):
        return unit
    return _unit_from_span(runs, name) or roles.scheduler_unit(name, runs.columns)


def is_running_time(runs: pd.DataFrame, name: str) -> bool:
    """Tell whether a column is named as the time of a whole run, or is settled to be that."""
    return name in settled_roles(runs).get(Role.TIME.value, ()) or roles.running_time_rank(name) is not None


def start_and_end(runs: pd.DataFrame) -> tuple[str, str] | None:
    """Name the columns with the dates on which each run started and ended, if the table has both."""
    starts = [name for name in runs if roles.names_start(name)]
    ends = [name for name in runs if roles.names_end(name)]
    if len(starts) == len(ends) == 1 and all(as_dates(runs[name]) is not None for name in starts + ends):
        return starts[0], ends[0]
    return None


def span_s(runs: pd.DataFrame) -> pd.Series | None:
    """Give the seconds from each run's start to its end, if the table has both."""
    names = start_and_end(runs)
    if names is None:
        return None
    start, end = (as_dates(runs[name]) for name in names)
    assert start is not None and end is not None
    has_time_of_day = (start != start.dt.normalize())[start.notna()].any()
    has_time_of_day |= (end != end.dt.normalize())[end.notna()].any()
    return (end - start).dt.total_seconds() if has_time_of_day else None


def job_like_columns(runs: pd.DataFrame) -> list[str]:
    """List the columns that tell the jobs apart: `job`, and those that it was made from."""
    names = ["job", *settled_roles(runs).get(Role.JOB.value, [])]
    return [name for name in dict.fromkeys(names) if name in runs]


def may_be_setting(runs: pd.DataFrame) -> list[str]:
    """List the columns that may describe how a run was set up, as opposed to its identity, date or results."""
    settled = settled_roles(runs)
    chosen = {name for role in (*roles.FEATURE_ROLES, Role.MACHINE) for name in settled.get(role.value, ())}
    other = {*NEVER_FEATURES, *columns_with(runs, Role.DATE), *settled.get(Role.STATUS.value, ())}
    other |= set(settled.get(Role.TIME.value, ()))

    def is_other(name: str) -> bool:
        is_time = roles.running_time_rank(name) in (0, 1, 3)
        return name in other or is_time or roles.names_usage(name) or roles.names_identifier(name)

    return [name for name in runs if name in chosen or not is_other(name)]


def _status_columns(runs: pd.DataFrame, names: list[str]) -> list[str]:
    found = [name for name in names if name == "status" or _is_named_outcome(runs[name])]
    others = [name for name in names if name not in (*found, *NEVER_FEATURES)]
    # Beside our own word for each run, another column may well be a setting, such as mode=ok,fail.
    if "status" in found and runs["status"].isin(STATUSES).all():
        others = [name for name in others if roles.may_name_status(name) and "ran_on" not in runs]
    return found + [name for name in others if _shows_failures(runs[name])]


def _is_named_outcome(column: pd.Series) -> bool:
    name = column.name
    is_code = roles.names_exit_code(name) or roles.names_termination_code(name)
    if not (is_code or roles.names_status(name) or roles.flag_words(name)):
        return False
    cells = column.dropna().unique()
    outcomes = {outcome_of(name, cell) for cell in cells} - {BLANK}
    if roles.flag_words(name):
        is_count = _is_numeric(column) and UNKNOWN in outcomes  # A column "failed" may count tasks.
        return bool(outcomes - {UNKNOWN}) and not is_count
    has_truth_values = {as_word(cell) for cell in cells} <= {"true", "false"}
    return has_truth_values or any(
        outcome_of(name, cell) not in (UNKNOWN, BLANK) and as_word(cell) not in VAGUE_WORDS for cell in cells
    )


def _shows_failures(column: pd.Series) -> bool:
    """Whether the words of a column show that it holds outcomes, though its name is not known."""
    if _is_numeric(column) or column.nunique() > MAX_OUTCOME_WORDS or roles.names_other_outcome(column.name):
        return False
    words = {as_word(cell) for cell in column.dropna().unique()} - {""}
    known = {word for word in words - VAGUE_WORDS if word in OUTCOME_OF_WORD}
    outcomes = {OUTCOME_OF_WORD[word] for word in known}
    if outcomes.isdisjoint({"failed", "killed"}):
        return False
    if roles.may_name_status(column.name):
        return True
    marks_only_failures = known == words and column.isna().any()
    return marks_only_failures or (
        not outcomes.isdisjoint({"succeeded", FINISHED}) and len(known) > len(words) / 2
    )


def _job_columns(runs: pd.DataFrame, names: list[str]) -> list[str]:
    """The job's name and, if they vary, the tasks within it. `job` itself is left to the caller."""
    texts = [name for name in names if name != "job" and not _is_numeric(runs[name])]
    jobs = _ranked(texts, roles.job_rank)
    jobs += [name for name in texts if roles.names_label(name) and _repeats(runs[name])]
    ids = [name for name in names if roles.names_job_id(name) and _repeats(runs[name])]
    jobs += ids
    # Databricks calls the runs of every unnamed job "Untitled". In Slurm, which has no run_id, a job's id is a run's.
    if ids and runs[jobs[0]].nunique() == 1 < runs[ids[0]].nunique() and any(map(roles.names_run_id, names)):
        jobs = ids
    tasks = [name for name in texts if roles.names_task(name) and _repeats(runs[name])]
    found = jobs[:1] + tasks[:1]
    return [name for name in found if runs[name].nunique() > 1] or found[:1]


def _time_columns(runs: pd.DataFrame, names: list[str]) -> list[str]:
    """Numeric columns of running time. Databricks fills in only one of its several, so the fullest is first."""
    numeric = [name for name in names if name != "runtime_s" and _is_numeric(runs[name])]
    times = [name for name in _ranked(numeric, roles.running_time_rank) if as_dates(runs[name]) is None]
    if times:
        return sorted(times, key=lambda name: -(runs[name] > 0).sum())
    with_durations = [
        name for name in _with_cell_units(runs, numeric, is_time_unit) if not roles.names_time(name)
    ]
    with_durations = [name for name in with_durations if roles.may_be_running_time(name)]
    return with_durations if len(with_durations) == 1 and "runtime_s" not in runs else []


def _feature_columns(role: Role, runs: pd.DataFrame, names: list[str]) -> list[str]:
    """Numeric columns of a role: the standard one first, and then those with the fewest blanks."""
    numeric = [name for name in names if _is_numeric(runs[name]) and name not in NEVER_FEATURES]
    found = [name for name in numeric if roles.feature_role(name) is role]
    if role is Role.SIZE and not found:
        in_bytes = [
            name for name in _with_cell_units(runs, numeric, is_size_unit) if roles.may_be_input_size(name)
        ]
        return in_bytes if len(in_bytes) == 1 else []

    def doubt(name: str) -> tuple[bool, bool, int]:
        return name not in USUAL_FEATURES, roles.names_stand_in_for_nodes(name), runs[name].isna().sum()

    return sorted(found, key=doubt)


def _machine_columns(runs: pd.DataFrame, names: list[str]) -> list[str]:
    found = [name for name in names if roles.names_machine(name) and not _is_numeric(runs[name])]
    return sorted(found, key=lambda name: name != "instance_type")


def _date_columns(runs: pd.DataFrame, names: list[str]) -> list[str]:
    def is_date(column: pd.Series) -> bool:
        if _is_numeric(column):
            is_named = roles.names_moment(column.name) or roles.names_time(column.name)
            return roles.names_date(column.name) or (is_named and as_dates(column) is not None)
        return holds_dates(column) or (roles.names_moment(column.name) and may_hold_dates(column))

    def is_date_in_short_form(column: pd.Series) -> bool:
        is_named = roles.names_date(column.name) or roles.names_start(column.name)
        return is_named and as_known_dates(column) is not None

    return [name for name in names if is_date(runs[name]) or is_date_in_short_form(runs[name])]


_FINDERS: dict[Role, Callable[[pd.DataFrame, list[str]], list[str]]] = {
    Role.STATUS: _status_columns,
    Role.JOB: _job_columns,
    Role.TIME: _time_columns,
    Role.MACHINE: _machine_columns,
    Role.DATE: _date_columns,
    **{role: partial(_feature_columns, role) for role in roles.FEATURE_ROLES},
}


def _unit_from_span(runs: pd.DataFrame, name: str) -> str | None:
    span = span_s(runs)
    if span is None:
        return None
    times = runs[name].to_numpy(dtype=float, na_value=np.nan)
    is_measured = (span.to_numpy() > 0) & (times > 0)
    if not is_measured.any():
        return None
    seconds_per_unit = np.median(span.to_numpy()[is_measured] / times[is_measured])
    for unit, seconds in SECONDS_PER_UNIT.items():
        if 1 / MAX_SPAN_FACTOR < seconds_per_unit / seconds < MAX_SPAN_FACTOR:
            return unit
    return None


def _ranked(names: Iterable[str], rank: Callable[[str], int | None]) -> list[str]:
    """The names that have a rank, the lowest first."""
    return sorted((name for name in names if rank(name) is not None), key=lambda name: rank(name) or 0)


def _with_cell_units(
    runs: pd.DataFrame, names: list[str], is_kind: Callable[[str | None], bool]
) -> list[str]:
    units = runs.attrs.get(UNITS_KEY, {})
    return [name for name in names if is_kind(units.get(name))]


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _repeats(column: pd.Series) -> bool:
    return column.nunique() < column.count()
