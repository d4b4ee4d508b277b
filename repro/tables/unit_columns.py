"""Read a column whose cells carry units, such as "800 GB" beside "2.4 TB", as numbers in one unit."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from repro.tables import roles
from repro.tables.cells import SCHEDULER_BLANKS, Readings, number_readings, split_unit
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
from repro.tables.roles import Role

# A conversion is rounded to these, so that 0.3 h is 1080 s and not 1079.9999999999998.
SIGNIFICANT_DIGITS = 15


class NumberColumn(NamedTuple):
    """A column's cells, read as numbers.

    Attributes:
        readings: those of each cell that is not blank. A cell with none keeps the column from being numeric,
            and the other cells may then be missing.
        unit: the unit of the numbers, if the cells had units.
        is_converted: whether the numbers differ from those that were written.
        doubt: why cells that have units are not read as numbers, and what to do about it.
    """

    readings: dict[str, Readings]
    unit: str | None = None
    is_converted: bool = False
    doubt: str = ""


def read_numbers(name: str, cells: Collection[str], given_unit: str | None = None) -> NumberColumn:
    """Read a column as numbers.

    If all cells have the same unit, and the header has no other, the numbers stay as they were written.
    Otherwise they are converted to the header's unit or, if it has none, to seconds or bytes.

    Args:
        name: the column's name.
        cells: its distinct cells that are not blank.
        given_unit: the unit that the user gave it, in place of the header's.

    Returns:
        The readings. Those of a column of text are mostly empty.
    """
    plain = NumberColumn({cell: number_readings(cell) for cell in cells})
    filled = [cell for cell in cells if cell.lower() not in SCHEDULER_BLANKS]
    with_text = [cell for cell in filled if not plain.readings[cell]]
    if not with_text:
        is_time = bool(filled) and roles.running_time_rank(name) is not None
        return NumberColumn({cell: plain.readings[cell] for cell in filled}) if is_time else plain
    if roles.names_moment(name) and any(":" in cell for cell in with_text):
        return plain  # 02:00:00 is a time of day there.

    header_unit = given_unit or roles.unit_in_name(name)
    is_time = is_time_unit(header_unit) or roles.names_time(name)
    same_unit = _with_one_unit(name, filled, header_unit, is_time)
    if same_unit:
        return same_unit

    has_seconds = any(cell.count(":") == 2 for cell in with_text)
    clock_unit = roles.clock_unit_in_name(name) or ("min" if has_seconds else header_unit)
    parsers: dict[str, Callable[[str], float | None]] = {}
    if not is_size_unit(header_unit):
        parsers["s"] = partial(parse_duration, clock_unit=clock_unit)
    if not is_time:
        parsers["B"] = partial(parse_size, of_memory=roles.names_memory(name) and not header_unit)
    for base_unit, parse in parsers.items():
        if all(quantity_readings(cell, parse) for cell in with_text):
            return _converted(plain, filled, parse, header_unit, base_unit, name)
    return _unread(plain, name, with_text, list(parsers.values()), header_unit)


def _with_one_unit(
    name: str, cells: list[str], header_unit: str | None, is_time: bool
) -> NumberColumn | None:
    """The numbers as written, if all cells have the same unit and it does not contradict the header."""
    readings = {}
    words = set()
    for cell in cells:
        number_and_word = split_unit(cell)
        if number_and_word is None:
            return None
        number, word = number_and_word
        readings[cell] = number_readings(number)
        words.add(word)
    if len(words) > 1:
        return None
    (word,) = words
    unit = TIME_UNITS.get(word) if is_time or word != "m" else None
    unit = unit or size_unit(word, of_memory=roles.names_memory(name))
    if header_unit is None:
        return NumberColumn(readings, unit)
    if unit is None:
        return None
    # People write GB, GiB and G for one another.
    is_same_size = (
        is_size_unit(header_unit) and not is_time_unit(unit) and unit[0].lower() == header_unit[0].lower()
    )
    return NumberColumn(readings, header_unit) if unit == header_unit or is_same_size else None


def _converted(
    plain: NumberColumn,
    cells: list[str],
    parse: Callable[[str], float | None],
    header_unit: str | None,
    base_unit: str,
    name: str,
) -> NumberColumn:
    bare = sorted(cell for cell in cells if plain.readings[cell])
    endings = {cell[-1].lower() for cell in cells if cell not in bare}
    # 500k and 2M may count anything, such as rows. But `du -h` writes a size as 1.6T.
    is_count = base_unit == "B" and endings <= MULTIPLIERS.keys() and not roles.names_bytes(name)
    unclear = [cell for cell in bare if max(plain.readings[cell].values()) > 0]
    if unclear and not header_unit and not is_count:
        doubt = f'has "{unclear[0]}" without a unit among values with one, so it is text. Give each its unit.'
        return plain._replace(doubt=doubt)

    divisor = base_amount(header_unit) if header_unit else 1
    readings = {cell: plain.readings[cell] for cell in bare}
    for cell in set(cells).difference(bare):
        amounts = quantity_readings(cell, parse)
        readings[cell] = {mark: _rounded(amount / divisor) for mark, amount in amounts.items()}
    return NumberColumn(readings, header_unit or (None if is_count else base_unit), is_converted=True)


def _rounded(amount: float) -> int | float:
    return int(amount) if amount == int(amount) else float(f"{amount:.{SIGNIFICANT_DIGITS}g}")


def _unread(
    plain: NumberColumn,
    name: str,
    with_text: list[str],
    parsers: list[Callable[[str], float | None]],
    header_unit: str | None,
) -> NumberColumn:
    """A column that stays text. If it nearly is one of times or sizes, the result says what is in the way."""
    not_durations = sorted(cell for cell in with_text if not quantity_readings(cell, parse_duration))
    are_short_clocks = all(parse_duration(cell, "h") is not None for cell in not_durations)
    if roles.running_time_rank(name) is not None and not_durations and are_short_clocks:
        doubt = (
            f'has "{not_durations[0]}", which may be hours and minutes, or minutes and seconds. '
            f"Say what comes first, with --columns time={name}:h or time={name}:min"
        )
        return plain._replace(doubt=doubt)
    for parse in parsers:
        unread = sorted(cell for cell in with_text if not quantity_readings(cell, parse))
        if len(unread) < len(with_text) / 2 or (header_unit and len(unread) < len(with_text)):
            doubt = (
                f'has "{unread[0]}" among values with a unit, so it is text. Correct it, or leave it blank.'
            )
            return NumberColumn({cell: {} for cell in unread}, doubt=doubt)
    if header_unit and all(map(split_unit, with_text)):
        doubt = f'has "{min(with_text)}", which cannot be given in {header_unit}, so it is text. Correct one of them.'
        return plain._replace(doubt=doubt)
    is_time_or_size = roles.running_time_rank(name) in (0, 1) or roles.feature_role(name) is Role.SIZE
    if is_time_or_size and all(re.match(r"[~<>]? ?\d", cell) for cell in with_text):
        example = min(
            [cell for cell in not_durations if not quantity_readings(cell, parse_size)] or with_text
        )
        doubt = f'has "{example}", whose unit is not known, so it is text. Write it like 1h 12m, or 800 GB.'
        return plain._replace(doubt=doubt)
    return plain
