"""Which columns of a table have each role, and in which unit.

What the user said comes first. Otherwise a column needs both the name (see `roles.py`) and the values for a
role. What is settled travels with the table in `DataFrame.attrs`, which pandas keeps when rows are selected.
"""

import re
import warnings
from collections.abc import Iterable, Mapping

import pandas as pd

from repro.errors import DataWarning
from repro.tables.cells import place
from repro.tables.columns import NEVER_FEATURES, TEXT_COLUMNS
from repro.tables.dates import ORDERS, holds_dates, iso_dates, read_dates
from repro.tables.quantities import is_time_unit
from repro.tables.roles import FEATURE_ROLES, KINDS_OF_ROLE, TIME_KINDS, Role, header_of, unit_in_name

ROLES_KEY = "repro_roles"
UNITS_KEY = "repro_units"
NUMERIC_ROLES = (Role.TIME, *FEATURE_ROLES)
# Columns of these kinds say which run it was, when, or what came of it.
NOT_SETTINGS = (
    "other",
    "result",
    "text",
    "run_id",
    "try_number",
    "job_id",
    "error_text",
    "start",
    "date",
    "end",
    *TIME_KINDS,
)
# A few days that are years from the others are slips, or stand for no date, as 1970-01-01 does.
MAX_YEARS_FROM_OTHERS = 5
MAX_STRAY_DAYS = 3


def is_amount(column: pd.Series) -> bool:
    """Tell whether a column's type is integer or float, as opposed to categories. Booleans are categories."""
    return column.dtype.kind in "iuf"


def holds_mostly_numbers(column: pd.Series) -> bool:
    """Tell whether most distinct values of a column of text or objects are numbers, so that the rest are mistakes."""
    kind = pd.api.types.infer_dtype(column)
    if column.dtype.kind in "mM" or kind == "boolean":
        return False
    is_number = pd.to_numeric(column.drop_duplicates(), errors="coerce").notna()
    if is_number.sum() <= 1 and kind not in ("integer", "floating"):
        return False  # A single "0" among names is a name.
    return bool(is_number.mean() >= 1 / 2)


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


def free_columns(runs: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """List those of some columns that may get a role: they have none yet, some value, and a name of their own."""
    taken = {name for names in settled_roles(runs).values() for name in names}
    taken.update(runs.columns[runs.columns.duplicated()])
    return [name for name in names if name not in taken and runs[name].notna().any()]


def named_columns(runs: pd.DataFrame, role: Role) -> list[str]:
    """List the free columns that are named for a role, whatever their values. The preferred one is first."""
    return free_columns(runs, header_of(runs).named(*KINDS_OF_ROLE[role]))


def columns_with(runs: pd.DataFrame, role: Role) -> list[str]:
    """List the columns that have a role, the surest first.

    Args:
        runs: a table. For the status and the job, it must have been through `interpret`.
        role: any role but OTHER.

    Returns:
        The names. The job may take several columns together, and so may the status and the time.
    """
    settled = settled_roles(runs)
    if role.value in settled:
        return settled[role.value]
    named = named_columns(runs, role)
    if role is Role.DATE:
        names = dict.fromkeys(named + free_columns(runs, runs.columns.drop(TEXT_COLUMNS, errors="ignore")))
        return [name for name in names if holds_dates(runs[name], is_named=name in named)]
    return [
        name for name in named if name != "runtime_s" and is_amount(runs[name]) == (role in NUMERIC_ROLES)
    ]


def column_with(runs: pd.DataFrame, role: Role) -> str | None:
    """Name the column that most surely has a role, if any has it."""
    return next(iter(columns_with(runs, role)), None)


def column_of_machine_count(runs: pd.DataFrame) -> str | None:
    """Name the column that a node's price is multiplied by. Executors are that only if the user says so."""
    name = column_with(runs, Role.NODES)
    is_settled = Role.NODES.value in settled_roles(runs)
    return None if name in header_of(runs).named("executors") and not is_settled else name


def unit_of(runs: pd.DataFrame, name: str) -> str | None:
    """Give a column's unit, such as "ms" or "GB".

    Args:
        runs: a table.
        name: one of its columns.

    Returns:
        The unit that the user gave, or else that of its cells, its export or its name. None if it is unknown.
    """
    unit = runs.attrs.get(UNITS_KEY, {}).get(name) or header_of(runs).units.get(name)
    as_maximum = re.sub(r"(?<=[mM])in(?=\W*$)", "ax", str(name))
    is_minimum = as_maximum != name and as_maximum in runs  # as time_min is beside time_max
    return unit or (None if is_minimum else unit_in_name(name))


def is_running_time(runs: pd.DataFrame, name: str) -> bool:
    """Tell whether a column is named as the time of a whole run, or is settled to be that."""
    return name in [*settled_roles(runs).get(Role.TIME.value, ()), *header_of(runs).named("time")]


def job_like_columns(runs: pd.DataFrame) -> list[str]:
    """List the columns that tell the jobs apart: `job`, and those that it was made from."""
    names = ["job", *settled_roles(runs).get(Role.JOB.value, [])]
    return [name for name in dict.fromkeys(names) if name in runs]


def may_be_setting(runs: pd.DataFrame) -> list[str]:
    """List the columns that may describe how a run was set up, as opposed to its identity, date or results."""
    settled = settled_roles(runs)
    chosen = {name for role in (*FEATURE_ROLES, Role.MACHINE) for name in settled.get(role.value, ())}
    other = {*NEVER_FEATURES, *columns_with(runs, Role.DATE)}
    other.update(settled.get(Role.STATUS.value, ()), settled.get(Role.TIME.value, ()))
    if not is_profile(runs):  # There, a column such as timeout_ms was in the grid.
        other.update(header_of(runs).named(*NOT_SETTINGS))
        other.update(name for name in runs if is_time_unit(unit_of(runs, name)))
    return [name for name in runs if name in chosen or name not in other]


def is_profile(runs: pd.DataFrame) -> bool:
    """Tell whether `repro profile` or `submit` wrote a table, so that its own columns are settings of any form."""
    return "ran_on" in runs and bool(runs["ran_on"].notna().all())


def were_added(runs: pd.DataFrame, standard: str, values: pd.Series) -> bool:
    """Tell whether a standard column is filled in only where the values are not, as when we add runs to an export."""
    if list(runs.columns).count(standard) != 1:
        return False
    return not (runs[standard].notna().to_numpy() & values.notna().to_numpy()).any()


def run_dates(runs: pd.DataFrame) -> pd.Series | None:
    """Give each run's date: its start, if the table has that.

    Args:
        runs: a table. After `interpret`, any of its rows have the dates that they have in the whole table.

    Returns:
        Timestamps in UTC with no zone, named after their column. None if the table has no column of dates.

    Raises:
        InputError: if a date cannot be read, or the dates do not show the order of day, month and year.
    """
    if Role.DATE.value not in settled_roles(runs):
        runs = with_dates(runs)
    names = settled_roles(runs).get(Role.DATE.value)
    return dates_in(runs, names[0]) if names else None


def dates_in(runs: pd.DataFrame, name: str) -> pd.Series:
    """Read one column as dates. An order that the user gave for any column holds for all."""
    orders = [unit for unit in runs.attrs.get(UNITS_KEY, {}).values() if unit in ORDERS]
    return read_dates(runs[name], *orders[:1])


def with_dates(runs: pd.DataFrame) -> pd.DataFrame:
    """Read each run's date into the table's first column of dates, and settle that role."""
    names = columns_with(runs, Role.DATE)
    if not names:
        return runs
    first, *others = names
    dates = dates_in(runs, first)
    # A run that never started has no start. And the runs that we add to a table have only `started_at`.
    for name in others:
        if (dates.isna() & runs[name].notna()).any():
            dates = dates.where(dates.notna(), dates_in(runs, name))
    dates = _without_strays(dates)
    runs = runs.copy(deep=False)
    if first != "started_at" or not dates.equals(
        iso_dates(runs[first])
    ):  # Our own column stays as we write it.
        runs[first] = dates.array
    settle(runs, {Role.DATE.value: names})
    return runs


def _without_strays(dates: pd.Series) -> pd.Series:
    """Blank the few dates that are years away from the others, with a warning."""
    middle = dates.quantile(0.5, interpolation="higher")
    is_far = (dates - middle).abs().dt.days > 365 * MAX_YEARS_FROM_OTHERS
    strays = dates[is_far]
    if not 0 < strays.dt.date.nunique() <= MAX_STRAY_DAYS:
        return dates
    warnings.warn(
        f"{place(strays)}: {dates.name} is {strays.iloc[0].date()}, which is over {MAX_YEARS_FROM_OTHERS} years "
        f"from most of the others. Such a date is taken as blank, in {len(strays)} of {len(dates)} runs.",
        DataWarning,
        stacklevel=5,
    )
    return dates.mask(is_far)
