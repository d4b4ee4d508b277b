"""`interpret`: the one step that settles what a table's columns mean.

It gives the table the standard columns `status`, `job` and `runtime_s`, from whichever columns hold those
facts. Everything later reads these three, and asks `meanings.py` for any other role.
"""

import warnings
from collections import Counter

import pandas as pd

from repro.errors import DataWarning, InputError
from repro.tables import roles
from repro.tables.column_option import Columns, given_roles
from repro.tables.columns import STATUSES
from repro.tables.meanings import (
    column_with,
    columns_with,
    settle,
    settled_roles,
    span_s,
    start_and_end,
    unit_of,
)
from repro.tables.outcomes import BLANK, TERMINATED, UNKNOWN, combined_status, read_outcomes
from repro.tables.quantities import SECONDS_PER_UNIT, is_time_unit
from repro.tables.roles import Role

STANDARD_COLUMNS = {
    Role.STATUS: "status",
    Role.JOB: "job",
    Role.TIME: "runtime_s",
    Role.SIZE: "input_bytes",
    Role.NODES: "nodes",
    Role.MACHINE: "instance_type",
}
MAX_QUOTED_WORDS = 5
USER_STACK_LEVEL = 4  # From the function that warns, past `interpret` and the public function that called it.


def interpret(runs: pd.DataFrame, columns: Columns = None, nodes: str | None = None) -> pd.DataFrame:
    """Settle the roles of a table's columns. A second call changes nothing, unless it gives other roles.

    A run whose outcome is a word that is not known is left out, with a `DataWarning`.

    Args:
        runs: a table with one row for each run. It is not changed.
        columns: the roles that the user gave.
        nodes: short for the role "nodes" in `columns`.

    Returns:
        The table with the standard columns that it can have, and with its roles recorded.

    Raises:
        InputError: if `columns` does not suit the table, or if no run has a known outcome.
    """
    given = given_roles(columns, runs.columns)
    if nodes is not None and nodes in runs.columns:
        given.roles[Role.NODES.value] = [nodes]
    _require_numbers(runs, given.roles)
    done = settled_roles(runs).keys() - given.roles.keys()
    runs = runs.copy(deep=False)
    settle(runs, given.roles, given.units)

    if Role.JOB.value not in done:
        runs = _with_job(runs)
    if Role.TIME.value not in done:
        runs = _with_runtime(runs)
    if Role.SIZE.value not in settled_roles(runs):
        size = column_with(runs, Role.SIZE)
        # Models see only names, so a role that only the values show is recorded.
        if size and roles.feature_role(size) is not Role.SIZE:
            settle(runs, {Role.SIZE.value: [size]})
    if Role.STATUS.value in done:
        return _with_status(runs, ["status"] if "status" in runs else [])
    return _with_status(runs, _status_sources(runs))


def describe(runs: pd.DataFrame) -> str:
    """Say which roles went to columns that do not have the standard name.

    Args:
        runs: the result of `interpret`.

    Returns:
        The roles as --columns takes them, such as "status=Result, time=Took:ms". It may be empty.
    """
    settled = settled_roles(runs)
    parts = []
    for role, standard in STANDARD_COLUMNS.items():
        if role in (Role.STATUS, Role.JOB, Role.TIME):
            names = settled.get(role.value, [])
        else:
            names = columns_with(runs, role)[:1]
        if names == [standard]:
            continue
        if role is Role.TIME and len(names) > 1:
            parts.append(f"time from {' to '.join(names)}")
            continue
        for name in names:
            unit = unit_of(runs, name) if role in (Role.TIME, Role.SIZE) else None
            parts.append(f"{role.value}={name}:{unit}" if unit else f"{role.value}={name}")
    return ", ".join(parts)


def _require_numbers(runs: pd.DataFrame, given: dict[str, list[str]]) -> None:
    for role in (Role.TIME, *roles.FEATURE_ROLES):
        for name in given.get(role.value, []):
            cells = runs[name].dropna()
            not_numbers = cells[pd.to_numeric(cells, errors="coerce").isna()]
            if len(not_numbers) or cells.dtype.kind in "mM":
                example = (not_numbers if len(not_numbers) else cells).iloc[0]
                raise InputError(
                    f'{name} cannot be the {role.value}: it has "{example}", which is no number.'
                )


def _status_sources(runs: pd.DataFrame) -> list[str]:
    sources = columns_with(runs, Role.STATUS)
    is_given = Role.STATUS.value in settled_roles(runs)
    if not is_given and not sources:
        for name in runs.columns.drop_duplicates(keep=False):
            if _may_tell_outcome(runs[name]):
                warnings.warn(
                    f"{name} has no word that is known as an outcome, so every run counts as succeeded. "
                    f"If some did not, add a column status with these words: {', '.join(STATUSES)}.",
                    DataWarning,
                    stacklevel=USER_STACK_LEVEL,
                )
    if is_given and sources and "status" not in sources and _were_added(runs, "status", runs[sources[0]]):
        return [*sources, "status"]
    return sources


def _may_tell_outcome(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return roles.names_status(column.name) and set(column.dropna()) == {0, 1}
    is_named = roles.names_status(column.name) or roles.names_error_text(column.name)
    return is_named and bool(column.notna().any())


def _with_status(runs: pd.DataFrame, sources: list[str]) -> pd.DataFrame:
    if not sources:
        has_none = settled_roles(runs).get(Role.STATUS.value) == []
        return runs.drop(columns="status", errors="ignore") if has_none else runs
    outcomes = [read_outcomes(runs[name]) for name in sources]
    # In our own column a blank is a success. So it is in a column that only ever marks failures.
    blank_is_unfinished = [
        name != "status" and not {"succeeded", "finished"}.isdisjoint(column)
        for name, column in zip(sources, outcomes, strict=True)
    ]
    by_run = list(zip(*outcomes, strict=True))
    status_of = {each: combined_status(each, blank_is_unfinished) for each in set(by_run)}
    status = pd.Series([status_of[each] for each in by_run], index=runs.index, dtype=str)

    is_unknown = (status == UNKNOWN).to_numpy()
    if is_unknown.any():
        _report_unknown_words(runs[is_unknown], sources, len(runs))
    runs = runs.assign(status=status.mask(status == BLANK).array)
    if sources != ["status"]:
        settle(runs, {Role.STATUS.value: sources})
    return runs[~is_unknown] if is_unknown.any() else runs


def _report_unknown_words(unknown: pd.DataFrame, sources: list[str], run_count: int) -> None:
    words: Counter[str] = Counter()
    for name in sources:
        for cell, outcome in zip(unknown[name], read_outcomes(unknown[name]), strict=True):
            if outcome in (UNKNOWN, TERMINATED):
                words[f'{name} is "{cell}"'] += 1
    listed = " or ".join(word for word, _ in words.most_common(MAX_QUOTED_WORDS))
    advice = (
        f"Write one of these in its place: {', '.join(STATUSES)}. "
        "Or name the right column, as in --columns status=Result, or none with --columns status="
    )
    if len(unknown) == run_count:
        raise InputError(f"No run has a known outcome: {listed}. {advice}")
    warnings.warn(
        f"Left out {len(unknown)} of {run_count} runs, whose outcome is not known: {listed}. {advice}",
        DataWarning,
        stacklevel=USER_STACK_LEVEL + 1,
    )


def _with_job(runs: pd.DataFrame) -> pd.DataFrame:
    sources = columns_with(runs, Role.JOB)
    if not sources:
        return runs.drop(columns="job", errors="ignore") if Role.JOB.value in settled_roles(runs) else runs
    parts = [runs[name].map(_as_name, na_action="ignore").astype(object) for name in sources]
    job = parts[0]
    for part in parts[1:]:
        job = (job + "/" + part).fillna(job)
    return _with_standard_column(runs, Role.JOB, sources, job)


def _as_name(value: object) -> str:
    """An id such as 11 is 11.0 in a column that has blanks."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _with_runtime(runs: pd.DataFrame) -> pd.DataFrame:
    is_given = Role.TIME.value in settled_roles(runs)
    name = column_with(runs, Role.TIME)
    unit = unit_of(runs, name) if name else None
    if name and unit and is_time_unit(unit):
        seconds = pd.to_numeric(runs[name]).astype(float) * SECONDS_PER_UNIT[unit]
        runs = _with_standard_column(runs, Role.TIME, [name], seconds.where(seconds > 0).round(9))
        if name == "runtime_s":
            settle(runs, units={name: "s"})
        return runs
    if is_given:
        if name and "runtime_s" in runs:
            raise InputError(f"Nothing shows the unit of {name}. Give it, as in --columns time={name}:s")
        return runs
    span = span_s(runs)
    if span is None:
        return runs
    return _with_standard_column(runs, Role.TIME, list(start_and_end(runs) or ()), span.where(span > 0))


def _with_standard_column(
    runs: pd.DataFrame, role: Role, sources: list[str], values: pd.Series
) -> pd.DataFrame:
    """Put values in a role's standard column. One that the table has already yields only to the user's word."""
    standard = STANDARD_COLUMNS[role]
    if _were_added(runs, standard, values):
        values = values.where(values.notna(), runs[standard].array)
    elif standard in runs and role.value not in settled_roles(runs):
        return runs
    runs = runs.assign(**{standard: values.array})
    settle(runs, {role.value: sources})
    return runs


def _were_added(runs: pd.DataFrame, standard: str, values: pd.Series) -> bool:
    """Whether a standard column is filled in only where the values are not, as when we add runs to an export."""
    if list(runs.columns).count(standard) != 1:
        return False
    return not (runs[standard].notna().to_numpy() & values.notna().to_numpy()).any()
