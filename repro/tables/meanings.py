"""Which columns of a table have each role, in which unit, and their values as amounts or dates.

What the user said comes first. Otherwise a column needs both the name (see `roles.py`) and the values for a role.

What is settled travels with the table in `DataFrame.attrs`, which pandas keeps when rows are selected. So do the logs
that its runs came from, and the runs of the other jobs. So `repro.fit` gives the same answer wherever it is called.
"""

import re
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import pandas as pd

from repro.errors import DataWarning, option
from repro.tables.cells import (
    BLANKS,
    MULTIPLIERS,
    SCHEDULER_BLANKS,
    TIME_UNITS,
    Readings,
    base_amount,
    is_size_unit,
    is_time_unit,
    number_readings,
    parse_duration,
    parse_size,
    place,
    quantity_readings,
    refuse_cells,
    size_unit,
)
from repro.tables.columns import NEVER_FEATURES, TEXT_COLUMNS
from repro.tables.dates import ORDERS, holds_dates, iso_dates, read_dates
from repro.tables.roles import (
    FEATURE_ROLE_OF_KIND,
    FEATURE_ROLES,
    KINDS_OF_ROLE,
    MEMORY_KINDS,
    TIME_KINDS,
    Role,
    clock_unit_in_name,
    header_of,
    unit_in_name,
)

LOGS = "repro_logs"  # its value replays the logs that have some run ids
JOB = "repro_job"  # it is the job's name, and its value is the table of all the jobs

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

# Text that is meant as an amount, as "800 Go", "~5 min" and "12:05" are, and "2xlarge" and "1.txt" are not.
LIKE_AMOUNT = re.compile(r"[~<>]? ?\d([\d.,:]*\d)?([^\W\d]{0,3}| \w+)")
SHORT_CLOCK = re.compile(r"\d+:\d\d")
NUMBER = re.compile(r"^[\d.,\s]+")
SIGNIFICANT_DIGITS = 15  # of a conversion, so that 0.3 h is 1080 s and not 1079.9999999999998
BYTE_KINDS = ("size", *MEMORY_KINDS)
AMOUNT_KINDS = {*BYTE_KINDS, *TIME_KINDS, *FEATURE_ROLE_OF_KIND}


class Attachment(str):
    """A text with a value. pandas copies and saves only the text."""

    value: Any

    def __deepcopy__(self, memo: object) -> Self:
        return self


def attach(runs: pd.DataFrame, key: str, text: str, value: object) -> None:
    """Attach a value to a table, in place."""
    attachment = Attachment(text)
    attachment.value = value
    runs.attrs = {**runs.attrs, key: attachment}


def attached(runs: pd.DataFrame, key: str) -> Any:
    """Get an attached value, or None."""
    return getattr(runs.attrs.get(key), "value", None)


def job_name(runs: pd.DataFrame) -> str | None:
    """Name the one job that some runs are of, if they have a name."""
    names = runs["job"].dropna().unique() if "job" in runs else []
    name = runs.attrs.get(JOB, names[0] if len(names) == 1 else None)
    return None if name is None else str(name)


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
    """List the columns that have a role, the surest first. The status and the job need `interpret` to have run."""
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


def feature_with(runs: pd.DataFrame, role: Role) -> str | None:
    """Name the column that a model learns a role from. Executors that vary go before nodes that do not."""
    names = columns_with(runs, role)
    if role is Role.NODES:
        names = [name for name in names if runs[name].nunique() > 1] or names
    return next(iter(names), None)


def column_of_machine_count(runs: pd.DataFrame) -> str | None:
    """Name the column that a node's price is multiplied by. Executors are that only if the user says so."""
    name = column_with(runs, Role.NODES)
    is_settled = Role.NODES.value in settled_roles(runs)
    return None if name in header_of(runs).named("executors") and not is_settled else name


def unit_of(runs: pd.DataFrame, name: str) -> str | None:
    """Give a column's unit, such as "ms", if it is known: the user's, or else that of its cells, export or name."""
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
    if is_profile(runs):  # There, a column such as timeout_ms was in the grid.
        other.add("part")
    else:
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
    """Give each run's date in UTC with no zone, which is its start if the table has that. None if it has no dates.

    After `interpret`, any rows of a table have the dates that they have in the whole of it.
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
    # Our own column stays as we write it.
    is_ours = first == "started_at" and runs[first].dtype.kind in "OM"
    if not is_ours or not dates.equals(iso_dates(runs[first])):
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


class Amounts(NamedTuple):
    """A column's cells, read as numbers.

    Attributes:
        readings: those of each cell that is not blank. A cell with none keeps the column from being numeric.
        unit: the unit of the numbers, if the cells had units.
        is_converted: whether the numbers differ from those that were written.
    """

    readings: dict[str, Readings]
    unit: str | None = None
    is_converted: bool = False

    def unread(self, column: pd.Series) -> pd.Series:
        """Select the cells of the column that are neither blank nor amounts."""
        return column[column.isin([cell for cell, each in self.readings.items() if not each])]

    def are_meant_as_amounts(self, column: pd.Series) -> bool:
        """Tell whether most filled cells of the column are amounts or look like them, so that the rest are mistakes."""
        filled = [cell for cell in column if cell in self.readings]
        return (
            sum(bool(self.readings[cell] or LIKE_AMOUNT.fullmatch(cell)) for cell in filled) > len(filled) / 2
        )


def read_amounts(column: pd.Series, kind: str, given_unit: str | None = None) -> Amounts:
    """Read texts as numbers: in the given unit, their name's, the one that all have, or else seconds or bytes."""
    name = str(column.name)
    blanks = BLANKS | SCHEDULER_BLANKS if kind in AMOUNT_KINDS else BLANKS
    readings = {cell: number_readings(cell) for cell in set(column) if cell.lower() not in blanks}
    with_units = [cell for cell in readings if not readings[cell]]
    # Under the name of a date, 02:00:00 is a time of day.
    if not with_units or kind in KINDS_OF_ROLE[Role.DATE]:
        return Amounts(readings)

    unit = given_unit or unit_in_name(name)
    of_memory = kind in MEMORY_KINDS and (unit is None or "i" in unit)
    has_seconds = any(cell.count(":") == 2 for cell in with_units)
    clock_unit = clock_unit_in_name(name) or ("min" if has_seconds else unit)
    as_sizes = {
        cell: quantity_readings(cell, partial(parse_size, of_memory=of_memory)) for cell in with_units
    }
    as_times = {
        cell: quantity_readings(cell, partial(parse_duration, clock_unit=clock_unit)) for cell in with_units
    }
    is_time = kind in TIME_KINDS or is_time_unit(unit)
    if kind not in BYTE_KINDS and not is_size_unit(unit):
        is_time |= sum(map(bool, as_times.values())) > sum(map(bool, as_sizes.values()))
    amounts = as_times if is_time else as_sizes

    words = {NUMBER.sub("", cell).lower() for cell in with_units if amounts[cell]}
    written_units = {
        TIME_UNITS.get(word) if is_time else size_unit(word, of_memory=of_memory) for word in words
    }
    bare = [cell for cell, each in readings.items() if each and max(each.values()) > 0]
    as_written = written_units.pop() if len(written_units) == 1 and not bare else None
    unit = unit or as_written
    # 500k, 2M and 900 may count anything, such as rows. But `du -h` writes a size as 1.6T.
    is_count = not is_time and kind not in BYTE_KINDS and words <= MULTIPLIERS.keys()
    if unit is None and not is_count:
        unit = "s" if is_time else "B"
        if words:  # Beside "5 min", nothing shows the unit of 20.
            readings |= {cell: {} for cell in bare}
    divisor = base_amount(unit) if unit else 1
    for cell, each in amounts.items():
        readings[cell] = {mark: _rounded(amount / divisor) for mark, amount in each.items()}
    return Amounts(readings, unit, is_converted=unit is None or unit != as_written)


def _rounded(amount: float) -> int | float:
    rounded = float(f"{amount:.{SIGNIFICANT_DIGITS}g}")
    return int(rounded) if rounded.is_integer() else rounded


def refuse_unread(cells: pd.Series, kind: str, more_advice: str = "") -> None:
    """Raise an `InputError` that says how to write the first of these cells, if there is any."""
    advice = "which is not a plain number. Write it like 1234.5, or leave it blank if unknown."
    if kind in BYTE_KINDS:
        advice = "which is not a size. Write it like 800 GB, or leave it blank if unknown."
    elif kind in TIME_KINDS:
        advice = "which is not a time. Write it like 3 min or 0:03:00, or leave it blank if unknown."
        if len(cells) and SHORT_CLOCK.fullmatch(cells.iloc[0]):
            answers = " or ".join(option("columns", f"time={cells.name}:{unit}") for unit in ("h", "min"))
            advice = f"which may be hours and minutes, or minutes and seconds. Say what comes first, with {answers}."
    refuse_cells(cells, advice + more_advice)
