"""Durations and sizes that are written with their unit, such as "1h 12m", "01:12:05" and "2.4 TB".

A unit is a short text: one of `SECONDS_PER_UNIT`, a unit of size such as "GB" or "GiB", or a bare multiplier
such as the "M" of 5M rows.
"""

import re
import unicodedata
from collections.abc import Callable

import humanfriendly

from repro.tables.cells import MAX_NUMBER_LENGTH, Readings, number_readings

SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 0.001, "s": 1, "min": 60, "h": 3600, "D": 86400}
_SPELLINGS_OF_TIME = {
    "ns": "ns nanos nanoseconds",
    "us": "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s micros microseconds",
    "ms": "ms msec msecs millis millisecond milliseconds",
    "s": "s sec secs second seconds sek sekunden",
    "min": "m min mins minute minutes minuten mn",
    "h": "h hr hrs hour hours stunden",
    "D": "d day days",
}
_SPELLINGS_OF_SIZE = {
    "B": "b byte bytes",
    "kB": "kb kilobyte kilobytes",
    "MB": "mb megabyte megabytes",
    "GB": "gb gigabyte gigabytes",
    "TB": "tb terabyte terabytes",
    "PB": "pb petabyte petabytes",
    "KiB": "ki kib",
    "MiB": "mi mib",
    "GiB": "gi gib",
    "TiB": "ti tib",
    "PiB": "pi pib",
}
TIME_UNITS = {word: unit for unit, words in _SPELLINGS_OF_TIME.items() for word in words.split()}
SIZE_UNITS = {word: unit for unit, words in _SPELLINGS_OF_SIZE.items() for word in words.split()}
MULTIPLIERS = {prefix.lower(): prefix for prefix in "kMGTP"}

_AMOUNT = r"[0-9]*\.?[0-9]+"
_TIME_TERM = re.compile(rf"({_AMOUNT})\s*([^\W\d_]+)(?:[\s,]+and\b|\.(?!\d))?[\s,]*")
_CLOCK = re.compile(
    r"(?:(?P<days>[0-9]+)(?:-|\s*d(?:ays?)?,?\s*))?(?P<time>[0-9]+(?::[0-5][0-9]){1,2}(?:\.[0-9]+)?)"
)
_ISO_DURATION = re.compile(r"^p([0-9]+d)?t")
_START = re.compile(r"-?[0-9.,pP]")  # This passes over most text quickly.
_SIZE = re.compile(rf"({_AMOUNT})\s*([a-z]+)")
_NUMERAL_WITH_MARKS = re.compile(r"[0-9]+(?:[.,][0-9]+|\s[0-9]{3}(?![0-9]))+")


def is_time_unit(unit: str | None) -> bool:
    """Tell whether a unit is one of time."""
    return unit in SECONDS_PER_UNIT


def is_size_unit(unit: str | None) -> bool:
    """Tell whether a unit counts bytes."""
    return unit in SIZE_UNITS.values()


def base_amount(unit: str) -> float:
    """Give the seconds in a unit of time, the bytes in a unit of size, or the value of a multiplier."""
    if is_time_unit(unit):
        return SECONDS_PER_UNIT[unit]
    return humanfriendly.parse_size(f"1 {unit}")


def parse_duration(text: str, clock_unit: str | None = None) -> float | None:
    """Read a duration such as "1h 12m", "250 ms", "01:12:05", Slurm's "2-01:12:05" or ISO 8601's "PT1H12M".

    Args:
        text: the duration. Any decimal mark in it is a point.
        clock_unit: "h" or "min", for the 12 of a text such as "12:05". Without it, that text is not read.

    Returns:
        The seconds, or None if the text is not a duration.
    """
    text = text.strip().lower()
    sign = -1 if text.startswith("-") else 1
    text = _ISO_DURATION.sub(r"\1", text.removeprefix("-"))
    if clock := _CLOCK.fullmatch(text):
        fields = clock["time"].split(":")
        if len(fields) == 3 or clock["days"]:
            clock_unit = "h"
        elif "." in text:
            clock_unit = "min"
        if clock_unit not in ("h", "min"):
            return None
        units = ["h", "min", "s"] if clock_unit == "h" else ["min", "s"]
        terms = [(clock["days"] or "0", "d"), *zip(fields, units, strict=False)]
    else:
        terms = _TIME_TERM.findall(text)
        if not terms or _TIME_TERM.sub("", text) or any(word not in TIME_UNITS for _, word in terms):
            return None
    return sign * sum(float(amount) * SECONDS_PER_UNIT[TIME_UNITS[word]] for amount, word in terms)


def size_unit(word: str, *, of_memory: bool = False) -> str | None:
    """Read a word such as "gb" as a unit of size or a multiplier. In memory, the g of 8g is GiB, as for the JVM."""
    word = word.lower()
    if of_memory and word in MULTIPLIERS:
        word += "ib"
    return SIZE_UNITS.get(word) or MULTIPLIERS.get(word)


def parse_size(text: str, *, of_memory: bool = False) -> float | None:
    """Read a size such as "2.4 TB", "512 MiB" or "8g".

    Args:
        text: the size. Any decimal mark in it is a point.
        of_memory: as for `size_unit`.

    Returns:
        The bytes, or None if the text is not a size.
    """
    match = _SIZE.fullmatch(text.strip().lower())
    unit = size_unit(match[2], of_memory=of_memory) if match else None
    if match is None or unit is None:
        return None
    return round(float(match[1]) * base_amount(unit))


def quantity_readings(text: str, parse: Callable[[str], float | None]) -> Readings:
    """Read a duration or a size, once with a decimal point and once with a decimal comma.

    Args:
        text: a cell's text, such as "1,5 h".
        parse: `parse_duration` or `parse_size`.

    Returns:
        Its value under each decimal mark that gives it one.
    """
    text = unicodedata.normalize("NFKC", text)
    if len(text) > MAX_NUMBER_LENGTH or not _START.match(text):
        return {}
    values = {mark: parse(_with_plain_numerals(text, mark)) for mark in ".,"}
    return {mark: value for mark, value in values.items() if value is not None}


def _with_plain_numerals(text: str, mark: str) -> str:
    if ":" in text:  # A clock has no thousands, so either mark is a decimal one.
        return re.sub(r"(?<=[0-9]),(?=[0-9]+$)", ".", text)
    return _NUMERAL_WITH_MARKS.sub(lambda numeral: str(number_readings(numeral[0]).get(mark, "?")), text)


def in_unit(text: str, unit: str, *, of_memory: bool = False) -> float | None:
    """Convert a value that a user typed with a unit, such as "1.6 TB", to the unit of its column.

    Args:
        text: the value, with a decimal point.
        unit: the column's unit.
        of_memory: as for `size_unit`.

    Returns:
        The number of those units, or None if the text is not of their kind.
    """
    amount = parse_duration(text) if is_time_unit(unit) else parse_size(text, of_memory=of_memory)
    return None if amount is None else amount / base_amount(unit)
