"""Read a column as numbers in one unit, though its cells may be "800 GB" beside "2.4 TB"."""

import re
from functools import partial
from typing import NamedTuple

import pandas as pd

from repro.errors import option
from repro.tables.cells import BLANKS, SCHEDULER_BLANKS, Readings, number_readings, refuse_cells
from repro.tables.quantities import (
    MULTIPLIERS,
    TIME_UNITS,
    base_amount,
    is_size_unit,
    is_time_unit,
    parse_duration,
    parse_size,
    quantity_readings,
    size_unit,
)
from repro.tables.roles import (
    FEATURE_ROLE_OF_KIND,
    KINDS_OF_ROLE,
    MEMORY_KINDS,
    TIME_KINDS,
    Role,
    clock_unit_in_name,
    unit_in_name,
)

# Text that is meant as an amount, as "800 Go", "~5 min" and "12:05" are, and "2xlarge" and "1.txt" are not.
LIKE_AMOUNT = re.compile(r"[~<>]? ?\d([\d.,:]*\d)?([^\W\d]{0,3}| \w+)")
SHORT_CLOCK = re.compile(r"\d+:\d\d")
NUMBER = re.compile(r"^[\d.,\s]+")
SIGNIFICANT_DIGITS = 15  # of a conversion, so that 0.3 h is 1080 s and not 1079.9999999999998
BYTE_KINDS = ("size", *MEMORY_KINDS)
AMOUNT_KINDS = {*BYTE_KINDS, *TIME_KINDS, *FEATURE_ROLE_OF_KIND}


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
    """Read a column as numbers: in its name's unit, or else the one of all its cells, or else seconds or bytes.

    Args:
        column: text with no NaN.
        kind: that of its name, or its role.
        given_unit: the unit that the user gave it, in place of its name's.
    """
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
