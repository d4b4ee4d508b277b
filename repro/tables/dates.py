"""Recognise dates, whether they are written out or are numbers."""

import re
import warnings
from collections.abc import Iterable

import pandas as pd

from repro.tables.cells import SCHEDULER_BLANKS, is_blank

# pandas would also take a version such as 3.5.1 for a date, so a date must have one of these shapes.
_YEAR_FIRST = r"\d{4}(?:[-/]\d\d?[-/]\d\d?|\.\d\d\.\d\d|[年년] ?\d\d?[月월] ?\d\d?[日일])"
_YEAR_LAST = r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?:\d{4}|(?<=/)\d\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAME = rf"(?:[a-z]{{3,9}},? )?(?:\d\d?[ -])?{_MONTH}[ -].*\d{{4}}|\d\d?-{_MONTH}-\d\d"
DATE = re.compile(rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAME})(?:[T, ].*)?", re.IGNORECASE)
NO_DATE = ("0000-00-00", "0001-01-01", "9999-12-31")  # what databases and .NET write for a blank date
MONTHS = 12
# In seconds from 1970, these are the years 2001 to 2096. No job runs that long.
MIN_EPOCH_S = 1e9
MAX_EPOCH_S = 4e9
# A spreadsheet counts days from this date. These counts are the years 2010 to 2039.
SPREADSHEET_ORIGIN = "1899-12-30"
MIN_SPREADSHEET_DAY = 40179
MAX_SPREADSHEET_DAY = 51136
# 20260301, or with a time of day, as in 202603010200 and 20260301_020000.
DIGITS_DATE = re.compile(r"(20\d{6})[T_ -]?(\d{4}|\d{6})?")
# The `date` command writes a zone as in "02:00:01 PST 2026". Such a name does not settle the offset from UTC.
ZONE_BEFORE_YEAR = re.compile(r" (?![AP]M )[A-Z]{2,5}(?= \d{4}$)")


def holds_dates(column: pd.Series) -> bool:
    """Tell whether a column has the type of dates, or text of which each value has the shape of a date."""
    if column.dtype.kind == "M":
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    texts = _filled_texts(column)
    return bool(texts) and all(DATE.fullmatch(text) for text in texts)


def may_hold_dates(column: pd.Series) -> bool:
    """Tell whether each value has numbers in several parts, as a date in any language and a time of day do."""
    texts = _filled_texts(column)
    return bool(texts) and all(re.search(r"\d[-./: ].*\d", text) for text in texts)


def as_dates(column: pd.Series) -> pd.Series | None:
    """Convert a column to dates.

    Args:
        column: dates, text, or seconds or milliseconds from 1970.

    Returns:
        The dates, in UTC if they name a zone. None if the column holds something else, or if its dates, such
        as 01/02/2024, do not show whether the day comes first.
    """
    if column.dtype.kind in "iuf":
        return _from_epoch(column)
    if not holds_dates(column):
        return None
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    texts = [text for text in _filled_texts(column) if not text.startswith(NO_DATE)]
    day_first = _is_day_first(texts)
    if day_first is None:
        return None
    with warnings.catch_warnings(action="ignore"):  # pandas warns of zones that it does not know.
        dates = pd.to_datetime(
            pd.Series(texts, dtype=str), format="mixed", dayfirst=day_first, utc=True, errors="coerce"
        )
    if dates.isna().any():
        return None
    date_of_text = pd.Series(dates.dt.tz_localize(None).array, index=texts)
    return date_of_text.reindex(column.astype(str)).set_axis(column.index)


def as_known_dates(column: pd.Series) -> pd.Series | None:
    """Convert a column whose name or role says that it holds dates. So 20260301 and Excel's 46082 are read too."""
    dates = as_dates(column)
    if dates is not None:
        return dates
    if column.dtype.kind in "iuf":
        numbers = column.astype(float).where(column > 0)
        if numbers.min() >= MIN_SPREADSHEET_DAY and numbers.max() < MAX_SPREADSHEET_DAY:
            return pd.to_datetime(numbers, unit="D", origin=SPREADSHEET_ORIGIN).dt.round("s")
        column = numbers.map("{:.0f}".format, na_action="ignore")
    return as_dates(column.map(_in_usual_form, na_action="ignore"))


def _in_usual_form(value: object) -> str:
    text = str(value)
    if match := DIGITS_DATE.fullmatch(text):
        day, time = match.groups("0000")
        return f"{day[:4]}-{day[4:6]}-{day[6:]} {time[:2]}:{time[2:4]}:{time[4:] or '00'}"
    return ZONE_BEFORE_YEAR.sub("", text)


def _filled_texts(column: pd.Series) -> list[str]:
    texts = column.dropna().astype(str).unique()
    return [text for text in texts if not is_blank(text) and text.lower() not in SCHEDULER_BLANKS]


def _is_day_first(texts: Iterable[str]) -> bool | None:
    matches = [DATE.fullmatch(text) for text in texts]
    year_last = [match for match in matches if match and match["first"]]
    if not year_last:
        return False
    day_first = any(int(match["first"]) > MONTHS or match["mark"] == "." for match in year_last)
    month_first = any(int(match["second"]) > MONTHS for match in year_last)
    return None if day_first == month_first else day_first


def _from_epoch(column: pd.Series) -> pd.Series | None:
    # YARN and Databricks write 0 for a run that has not ended.
    counts = column.astype(float).where(column > 0)
    for unit, per_second in (("s", 1), ("ms", 1000)):
        if counts.min() / per_second >= MIN_EPOCH_S and counts.max() / per_second <= MAX_EPOCH_S:
            return pd.to_datetime(counts, unit=unit)
    return None
