"""What a cell's text means: a number in some locale, a duration, a size, a blank, or text that must not be run.

A unit is a short text: one of `SECONDS_PER_UNIT`, a unit of size such as "GB" or "GiB", or a bare multiplier such as
the "M" of 5M rows.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from repro.errors import InputError

# What people write, in lower case, for an unknown number.
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}"}
# Among times, sizes and dates these are blank too. Schedulers write them for a run that has not started or ended.
SCHEDULER_BLANKS = {"none", "unknown", "invalid", "unlimited", "nat", "<na>", "<1s", "< 1s"}
MAX_NUMBER_LENGTH = 59  # Longer text is not a measurement.
MAX_INTEGER_LENGTH = 18  # A longer integer may not fit in 64 bits, so it becomes a float.

# The value of a text under each decimal mark that gives it one. For "1,234" it is {".": 1234, ",": 1.234},
# for "1,5" it is {",": 1.5}, and for text that is not a number it is empty.
Readings = dict[str, int | float]
Rows = dict[int, list[str]]  # The cells of each row, by its line number in the file.

# These come along when text is pasted, or copied from a terminal with its colours.
_INVISIBLE = re.compile(r"[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]|\x1b\[[0-9;]*m")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# These say nothing of a number's scale. Prices are in dollars, so no other currency's sign is dropped.
_LABEL = re.compile(r"^\$\s?|\s?[$%]$|\s(?:dpu|node|worker|core)s?$", re.IGNORECASE)
_EXPONENT = "[eE][+-]?[0-9]{1,2}"
_PLAIN_NUMBER = re.compile(rf"-?(0|[1-9][0-9]*)?(\.[0-9]+)?({_EXPONENT})?")
_THOUSANDS_GAP = (
    "[ _'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
)
_TO_ASCII = str.maketrans("０１２３４５６７８９＋－．，\N{MINUS SIGN}", "0123456789+-.,-")  # noqa: RUF001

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


class WorkbookNumber(str):
    """The text of a cell that a workbook stored as a number. A point in it is certainly a decimal point."""


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    # Groups of two digits may come before the groups of three, as in India's 12,34,567.
    marked_groups = rf"(?:[{thousands_mark}][0-9]{{2}})*(?:[{thousands_mark}][0-9]{{3}})+"
    spaced_groups = rf"(?:{_THOUSANDS_GAP}[0-9]{{3}})+"
    return re.compile(
        r"(?P<sign>[+-]?)"
        rf"(?=[{decimal_mark}]?[0-9])"  # There is at least one digit.
        # Nobody groups the thousands in a number such as 1.234e5.
        rf"(?P<whole>[0-9]+|[1-9][0-9]{{0,2}}(?:{marked_groups}|{spaced_groups})(?!.*[eE]))?"
        rf"(?:[{decimal_mark}](?P<fraction>[0-9]*))?"
        rf"(?P<exponent>{_EXPONENT})?"
    )


_NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def number_readings(text: str) -> Readings:
    """Read a stripped text as a number, once with a decimal point and once with a decimal comma."""
    if isinstance(text, WorkbookNumber):
        is_integer = text.lstrip("-").isdecimal()
        return dict.fromkeys(_NUMBER_PATTERNS, int(text) if is_integer else float(text))
    text = _LABEL.sub("", text).translate(_TO_ASCII)
    if len(text) > MAX_NUMBER_LENGTH:
        return {}
    matches = {mark: pattern.fullmatch(text) for mark, pattern in _NUMBER_PATTERNS.items()}
    return {mark: _value(match) for mark, match in matches.items() if match}


def _value(match: re.Match[str]) -> int | float:
    sign, whole, fraction, exponent = match.groups()
    digits = sign + re.sub(r"\D", "", whole or "0")
    if fraction is None and exponent is None and len(digits) <= MAX_INTEGER_LENGTH:
        return int(digits)
    return float(f"{digits}.{fraction or 0}{exponent or ''}")


def is_number(text: str) -> bool:
    """Tell whether a text is a number under either decimal mark."""
    return bool(number_readings(text))


def is_blank(text: str) -> bool:
    """Tell whether a text stands for an unknown number."""
    return text.lower() in BLANKS


def is_ambiguous(readings: Readings) -> bool:
    """Tell whether a number's value depends on the decimal mark, as that of 1,234 does."""
    return len(set(readings.values())) > 1


def evident_marks(numbers: Iterable[Readings]) -> set[str]:
    """Collect the decimal marks of the numbers that can be read with only one mark, such as 1,5."""
    return {mark for readings in numbers if len(readings) == 1 for mark in readings}


def plain_words(value: object) -> str:
    """Give a text in lower case and one Unicode form, with one space between its words."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", str(value)))
    return " ".join(text.casefold().split())


def value_key(value: object) -> str:
    """Reduce a text to what is left if case, spaces and Unicode form do not count. "1 12" is not "11 2"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", plain_words(value))


def escape_formula(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    if text.startswith("'") and _FORMULA.match(text):
        return text[1:]
    return text


def typed(texts: Sequence[str]) -> list[Any]:
    """Convert one setting's values from the command line to numbers, if every one is plain, such as 12 or -0.5."""
    if all(_PLAIN_NUMBER.fullmatch(text) and is_number(text) for text in texts):
        return [number_readings(text)["."] for text in texts]
    return list(texts)


def place(rows: pd.Series | pd.DataFrame) -> str:
    """Say where the first of some rows is. While a file is read, the index is named as in "runs.csv, line"."""
    return f"{rows.index.name or 'Row'} {rows.index[0]}"


def refuse_cells(wrong: pd.Series, reason: str) -> None:
    """Raise an `InputError` that names the first of these cells of a column, if there is any."""
    if len(wrong):
        raise InputError(f'{place(wrong)}: {wrong.name} is "{wrong.iloc[0]}", {reason}')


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
    return (1024 if "i" in unit else 1000) ** "BKMGTP".index(unit[0].upper())


def parse_duration(text: str, clock_unit: str | None = None) -> float | None:
    """Give the seconds in "1h 12m", "250 ms", "01:12:05", Slurm's "2-01:12:05" or ISO 8601's "PT1H12M", or None.

    A text such as "12:05" is read only with a `clock_unit`, "h" or "min", for its 12.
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
    """Give the bytes in a size such as "2.4 TB", "512 MiB" or "8g", or None."""
    match = _SIZE.fullmatch(text.strip().lower())
    unit = size_unit(match[2], of_memory=of_memory) if match else None
    if match is None or unit is None:
        return None
    return round(float(match[1]) * base_amount(unit))


def quantity_readings(text: str, parse: Callable[[str], float | None]) -> Readings:
    """Read a text such as "1,5 h" with `parse_duration` or `parse_size`, once with each decimal mark."""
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
    """Convert a value such as "1.6 TB" to the unit of its column. None if it is not of that kind."""
    amount = parse_duration(text) if is_time_unit(unit) else parse_size(text, of_memory=of_memory)
    return None if amount is None else amount / base_amount(unit)
