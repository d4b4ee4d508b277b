"""Read a column of dates. Each is ISO 8601, or else has the one order of day, month and year that the rest share."""

import re

import pandas as pd

from repro.errors import option
from repro.tables.cells import BLANKS, SCHEDULER_BLANKS, refuse_cells

# The forms of a day in each order, once its punctuation is a space.
ORDERS = {
    "dmy": ["%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y"],
    "mdy": ["%m %d %Y", "%m %d %y", "%b %d %Y", "%b %d %y"],
    "ymd": ["%Y %m %d", "%y %m %d", "%Y %b %d"],
}
MONTH = r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# The Chinese and Korean AM and PM are kept, so that such a date is refused and is not 12 hours off.
PART_OF_DAY = rf"\d+|{MONTH}|[上下]午|午[前後]|오[전후]"
# The time of day, and its offset from UTC. A zone's name, such as PST, does not settle an offset.
CLOCK = (
    r"(?<!\d)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m)?)(?: ?(?:utc|gmt))?( ?[+-]\d\d?(?::?\d\d)?\b)?"
)
# In a column of any name, text that starts like this is a date. A version such as 3.5.1 is not.
DATE_SHAPE = (
    r"(?:\d{4}(?:[-/]\d\d?[-/]\d\d?|\.\d\d\.\d\d|[年년] ?\d\d?[月월] ?\d\d?[日일])"
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[ -])?{MONTH}[a-z]*[ -].*\d{{4}}|\d\d?-{MONTH}-\d\d)(?:[t, ]|$)"
)
# What YARN, databases and .NET write for no date.
NO_DATE = r"(?:0|-1)(?:\.0)?$|0000-00-00|0001-01-01|9999-12-31"
DIGITS_DATE = r"^(20\d{6})[_ -]?(\d{4}|\d{6})?(?:\.0)?$"  # 20260301, 202603010200 or 20260301_020000
# Numbers that count time: their unit, their origin, and their range for the years around ours.
COUNTS = [
    ("D", "1899-12-30", 40179, 51136),  # a spreadsheet's
    ("s", "unix", 1e9, 4e9),
    ("ms", "unix", 1e12, 4e12),
    ("us", "unix", 1e15, 4e15),
]
CELLS_SAMPLED = 100
# Read in the wrong order, the days of 13/03/24 to 20/03/24 become years. This is the most for the middle half.
MAX_SPREAD = pd.Timedelta(days=2 * 365)


def holds_dates(column: pd.Series, *, is_named: bool) -> bool:
    """Tell whether most of a column's values are meant as dates, even if they cannot be read.

    A number, or text of an unknown form, can be one only if the column `is_named` as dates are.
    """
    if column.dtype.kind == "M":
        return True
    if not is_named and column.dtype.kind != "O":
        return False
    texts = _texts(column.drop_duplicates().head(CELLS_SAMPLED)).dropna()
    is_date = texts.str.match(DATE_SHAPE)
    if is_named:
        has_day = texts.str.replace(CLOCK, "", regex=True).str.contains(r"\d")
        is_number = pd.to_numeric(texts, errors="coerce").notna()
        is_date = (has_day & ~is_number) | texts.str.match(DIGITS_DATE) | _from_counts(texts).notna()
    return bool(is_date.mean() >= 1 / 2)


def iso_dates(column: pd.Series) -> pd.Series:
    """Convert dates, or text in ISO 8601, to UTC with no zone. Any other value becomes blank."""
    dates = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    return dates.dt.tz_localize(None).dt.as_unit("us")


def read_dates(column: pd.Series, order: str | None = None) -> pd.Series:
    """Convert a column to dates, in UTC if they have an offset. `order` is one of `ORDERS`, if the user gave it."""
    if column.dtype.kind == "M":
        return iso_dates(column)
    texts = _texts(column)
    dates = _from_counts(texts)
    if dates.isna().all():
        with_t = texts.str.replace(DIGITS_DATE, r"\1t\2", regex=True).str.removesuffix("t")
        dates = iso_dates(with_t.str.upper()).copy()  # pandas 2 cannot write to what `.dt` gives
    is_other = (dates.isna() & texts.notna()).to_numpy()
    if is_other.any():
        others = column[is_other]
        dates[is_other] = (_days(others, order) + _times_of_day(others)).to_numpy()
    refuse_cells(
        column[dates.isna() & texts.notna()],
        "which is not a date like the others. Write it like 2026-11-26, or leave it blank. "
        f"To do without dates, give {option('columns', 'date=')}",
    )
    return dates


def _texts(column: pd.Series) -> pd.Series:
    """The values as text in lower case, with NaN for each way to write that there is no date."""
    texts = column.astype(object).map(str).astype(object).str.strip().str.lower()
    return texts.mask(texts.isin(BLANKS | SCHEDULER_BLANKS) | texts.str.match(NO_DATE))


def _from_counts(texts: pd.Series) -> pd.Series:
    """The dates that are numbers in one of the ranges of `COUNTS`. The others are blank."""
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    dates = pd.Series(pd.NaT, texts.index, "datetime64[us]", texts.name)
    for unit, origin, lowest, highest in COUNTS:
        in_range = numbers.between(lowest, highest).to_numpy()
        if in_range.any():
            counted = pd.to_datetime(numbers[in_range], unit=unit, origin=origin)
            dates[in_range] = counted.dt.round("ms").to_numpy()
    return dates


def _days(cells: pd.Series, given_order: str | None) -> pd.Series:
    """Each cell's day, in the order that reads the cells best. One that does not fit it is blank."""
    texts = _texts(cells).str.replace(CLOCK, " ", regex=True)
    parts = texts.str.findall(PART_OF_DAY).str.join(" ")
    orders = [given_order] if given_order else list(ORDERS)
    if not given_order and re.search(r"\d\.\d+\.\d", texts.iloc[0]):
        orders.remove("mdy")  # No country writes that with points.
    readings = {order: _in_order(parts, order) for order in orders}
    best = max(readings.values(), key=_merit)
    rivals = [order for order, days in readings.items() if _merit(days) == _merit(best)]
    answers = " or ".join(option("columns", f"date={cells.name}:{order}") for order in rivals)
    for order in rivals:
        refuse_cells(
            cells[best.notna() & (readings[order] != best)],
            f"and the dates do not show the order of day, month and year. Give {answers}",
        )
    return best


def _in_order(parts: pd.Series, order: str) -> pd.Series:
    days = pd.Series(pd.NaT, parts.index, "datetime64[us]")
    for form in ORDERS[order]:
        days = days.where(days.notna(), pd.to_datetime(parts, format=form, errors="coerce"))
    return days


def _merit(days: pd.Series) -> tuple[bool, int]:
    """Whether a reading is likely, and then how many cells it reads."""
    is_likely = days.count() >= len(days) / 2 and days.quantile(0.75) - days.quantile(0.25) <= MAX_SPREAD
    return is_likely, days.count()


def _times_of_day(cells: pd.Series) -> pd.Series:
    """The time from the local midnight's date to each cell's moment in UTC."""
    clocks = _texts(cells).str.extract(CLOCK).fillna("")
    day = "2000-01-01 "
    moments = pd.to_datetime(day + clocks[0] + clocks[1], format="mixed", utc=True, errors="coerce")
    return moments.dt.tz_localize(None) - pd.Timestamp(day)
