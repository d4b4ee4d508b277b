"""What a cell's text means: a number in some locale, a blank, or text that a spreadsheet must not run."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}"}
FORMULA = re.compile(r"'*[=+\-@\t\r]")
_GAP = "[ _'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
_PLAIN = {0x2212: "-"} | {
    0xFEE0 + code: code for code in b"0123456789+-.,"
}  # the minus sign; full-width forms
_UNIT = re.compile(r"(.*\d) ?([kmgt]i?b?|b|bytes|ms|s|secs?|mins?|h|hrs?|%)", re.IGNORECASE)
_MONEY = re.compile(r"^\$\s?|\s?\$$")  # prices are in dollars, so no other sign is dropped


class Exact(str):
    """A number that a workbook stored as one, so that its point is certain."""


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{group}][0-9]{{2}})*(?:[{group}][0-9]{{3}})+|(?:{_GAP}[0-9]{{3}})+)"
    )
    return re.compile(rf"([+-]?)(?=[{mark}]?[0-9])({whole})?(?:[{mark}]([0-9]*))?([eE][+-]?[0-9]{{1,2}})?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(text: str) -> dict[str, int | float]:
    """The text's value under each decimal mark that gives it one."""
    if isinstance(text, Exact):
        return dict.fromkeys(_NUMBER, int(text) if text.lstrip("-").isdecimal() else float(text))
    found: dict[str, int | float] = {}
    plain = _MONEY.sub("", text).translate(_PLAIN)
    for mark, pattern in _NUMBER.items():
        if len(plain) < 60 and (match := pattern.fullmatch(plain)):
            sign, whole, fraction, exponent = match.groups()
            digits = sign + re.sub(r"\D", "", whole or "0")
            if exponent and not (whole or "0").isdecimal():
                continue  # nobody groups the thousands of 1.234e5
            is_whole = fraction is None and exponent is None and len(digits) < 19
            found[mark] = int(digits) if is_whole else float(f"{digits}.{fraction or 0}{exponent or ''}")
    return found


def with_units(texts: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each text's number and unit, if all are like "1.5 GB"; otherwise nothing."""
    found = {text: _UNIT.fullmatch(text) for text in texts}
    split = {
        text: (match[1], match[2].lower()) for text, match in found.items() if match and readings(match[1])
    }
    return split if len(split) == len(found) else {}


def marks_shown(values: Iterable[dict[str, int | float]]) -> set[str]:
    """The decimal marks of those `readings` that allow only one."""
    return {mark for each in values if len(each) == 1 for mark in each}


def disarmed(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would take for a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def restored(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def typed(texts: Sequence[str]) -> list[Any]:
    """Values from the command line: numbers if all are plainly written as such, and else text."""
    plain = all(
        re.fullmatch(r"-?(0|[1-9][0-9]*)?(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?", text) and readings(text)
        for text in texts
    )
    return [readings(text)["."] for text in texts] if plain else list(texts)
