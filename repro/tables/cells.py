"""What a cell's text means: a number in some locale, a blank, or text that a spreadsheet must not run."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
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
    """Read a text as a number, once with a decimal point and once with a decimal comma.

    Args:
        text: a cell's text, without spaces around it.

    Returns:
        Its value under each decimal mark that gives it one.
    """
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
    """Convert the values of one setting, as given on the command line.

    Args:
        texts: the values.

    Returns:
        Numbers if every value is a plain number such as 12 or -0.5, and otherwise the texts unchanged.
    """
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
