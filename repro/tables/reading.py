"""`repro.read_runs`, which turns the text of a sheet into a runs table with typed columns."""

import logging
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from repro.errors import DataWarning, InputError, option
from repro.tables.cells import (
    Readings,
    evident_marks,
    is_ambiguous,
    is_size_unit,
    refuse_cells,
    unescape_formula,
    value_key,
)
from repro.tables.columns import (
    AMOUNT_COLUMNS,
    COUNT_COLUMNS,
    EXACT_INTEGER_LIMIT,
    METADATA_COLUMNS,
    NEVER_FEATURES,
    TEXT_COLUMNS,
    folded,
)
from repro.tables.interpreting import describe, interpret
from repro.tables.meanings import (
    Amounts,
    column_with,
    is_amount,
    is_profile,
    read_amounts,
    refuse_unread,
    settle,
    settled_roles,
    unit_of,
)
from repro.tables.old_sizes import separate_old_sizes
from repro.tables.roles import Columns, Role, given_roles, header_of
from repro.tables.sheets import Sheet, find_layout, parse_sheet, read_bytes

LEADING_ZERO = re.compile(r"0[0-9]+")  # A value such as 007 is an identifier, not a number.
TIME_COLUMNS = ("runtime_s", "cpu_s")
UNIT_NAMES = {
    "ms": "milliseconds",
    "s": "seconds",
    "min": "minutes",
    "h": "hours",
    "B": "bytes",
    None: "plain numbers",
}

logger = logging.getLogger(__name__)


def read_runs(
    path: str | Path, *, decimal: str | None = None, encoding: str | None = None, columns: Columns = None
) -> pd.DataFrame:
    """Read a runs table. docs/runs.md lists the formats, names and words that are understood.

    What it decided of the columns goes to the logger `repro`. A note, a total, or a run whose outcome is an
    unknown word is left out, with a `DataWarning`.

    Args:
        path: a CSV file or an xlsx workbook.
        decimal: the decimal mark, "." or ",". It is needed only if the file's numbers, such as 1,234, do not
            show which mark it uses.
        encoding: that of a CSV file, such as "cp1251". By default it is detected.
        columns: the column of any role that its name does not show, as in {"status": "Result", "size": "Foo"}.
            A time or a size may have its unit, as in {"time": "Took:ms"}, and a date the order of its parts, as
            in {"date": "Day:dmy"}. The table keeps these roles for `fit` and `suggest`.

    Returns:
        One row for each run. A blank value is NaN, never 0. If other columns give the outcome, the job or the
        running time, the table has `status`, `job` or `runtime_s` too.

    Raises:
        InputError: if the file holds no runs, or cannot be read with certainty. The message names the line.

    Example:
        >>> runs = read_runs("data/cpu_usage/runs.csv")
        >>> wordcount = runs[runs["job"] == "wordcount"]
    """
    table = _parse_file(Path(path), decimal, encoding, columns)
    return separate_old_sizes(table.to_runs(is_encoding_given=bool(encoding)), path)


def read_table(path: str | Path, *, decimal: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Read a table whose rows are not runs, such as prices or candidates. The arguments are `read_runs`'s."""
    return _parse_file(Path(path), decimal, encoding).to_frame().reset_index(drop=True)


def _parse_file(
    path: Path, decimal: str | None, encoding: str | None, columns: Columns = None
) -> "ParsedSheet":
    table = ParsedSheet(parse_sheet(path, read_bytes(path), encoding), decimal, columns)
    if table.cells.empty:
        raise InputError(f"{path} holds no runs. It needs a header row, and then one row for each run.")
    return table


class ParsedSheet:
    """A sheet whose header, runs and possible numbers have been found.

    `decimal` and `columns` are as for `read_runs`. The `verbatim` columns keep their text, such as the "2g" that a job
    was given.

    Attributes:
        layout: where the sheet has its header, columns and runs.
        cells: the text of its runs, by line number.
        amounts: the readings of each column that may be numeric.
        marks: the decimal marks that its numeric columns show. There may be none, one or both.
    """

    def __init__(
        self,
        sheet: Sheet,
        decimal: str | None = None,
        columns: Columns = None,
        verbatim: Collection[str] = (),
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
        self.sheet = sheet
        self.decimal = decimal
        self.layout = find_layout(sheet.path, sheet.rows)
        self.cells = self.layout.cells
        self.amounts: dict[str, Amounts] = {}
        self.marks: set[str] = set()
        self._columns = columns if len(self.cells) else None
        self._given = given_roles(self._columns, self.cells)
        self._verbatim = {folded(name) for name in verbatim}
        self._notes: list[str] = []
        # The word of a role is also the name of its first kind.
        given_kinds = {name: role for role, names in self._given.roles.items() for name in names}
        kinds = header_of(self.cells).kinds
        # Right after a date, a clock under the name "Time" may well be the time of day.
        times_of_day = [
            name
            for left, name in pairwise(self.cells)
            if (kinds[left], folded(name)) == ("date", "time") and ":" in "".join(self.cells[name])
        ]
        self._kinds = kinds | dict.fromkeys(times_of_day, "date") | given_kinds
        for name, kind in self._kinds.items():
            if name in TEXT_COLUMNS or folded(name) in self._verbatim:
                continue
            self.amounts[name] = read_amounts(self.cells[name], kind, self._given.units.get(name))
            readings = self.amounts[name].readings
            # Among semicolons, the point of a column that never varies may be that of a version too.
            is_constant = len(readings) == 1 < len(self.cells) and "." in min(readings)
            may_be_version = sheet.delimiter == ";" and (kind == "version" or is_constant)
            if all(readings.values()) and not may_be_version:
                self.marks |= evident_marks(readings.values())

    def to_frame(self) -> pd.DataFrame:
        """Give the table by line number, with each column's type and unit. It has not been through `interpret`."""
        table = pd.DataFrame({name: self._typed_column(name) for name in self.cells}, self.cells.index)
        units = {
            name: each.unit for name, each in self.amounts.items() if each.unit and is_amount(table[name])
        }
        settle(table, units=units)
        return table

    def to_runs(self, *, is_encoding_given: bool) -> pd.DataFrame:
        """Give the runs after `interpret`, and tell the user what was decided of the file."""
        path = self.sheet.path
        runs = interpret(self.to_frame(), self._columns)
        # At this level, Python shows a message even if the program has not set up logging.
        if not is_encoding_given and not self.sheet.encoding.startswith(("ascii", "utf")):
            logger.warning(
                f"{path} is read as {self.sheet.encoding}. If its letters look wrong, give {option('encoding')}."
            )
        for note in self._notes:
            logger.warning(f"{path}: {note}")
        if decisions := describe(runs):
            logger.warning(f"Columns of {path}: {decisions}. To change that, give {option('columns')}.")
        if not is_profile(runs):
            _ask_for_size(runs, path)
        return runs.reset_index(drop=True)

    def _typed_column(self, name: str) -> pd.Series:
        if name not in self.amounts:
            return self._text_column(name)
        cells = self.cells[name]
        amounts = self.amounts[name]
        unread = amounts.unread(cells)
        if name in AMOUNT_COLUMNS:
            refuse_unread(unread, self._kinds[name])
        elif len(unread) or any(map(LEADING_ZERO.fullmatch, amounts.readings)):
            if amounts.unit and 0 < len(unread) < len(amounts.readings) / 2:
                self._notes.append(
                    f'{name} is text, since it has "{unread.iloc[0]}" on line {unread.index[0]}.'
                )
            return self._text_column(name)
        if amounts.is_converted:
            self._notes.append(f"{name} is given in {UNIT_NAMES.get(amounts.unit, amounts.unit)}.")
        mark = self._decimal_mark(cells, amounts.readings)
        # Without the mark, either a cell has only one value, or it is a count, whose larger reading is the whole one.
        values = {cell: each.get(mark, max(each.values())) for cell, each in amounts.readings.items()}
        column = pd.Series([values.get(cell, np.nan) for cell in cells], cells.index)
        if name in TIME_COLUMNS:
            return column.mask(column < 0)  # It was not measured.
        if name in AMOUNT_COLUMNS:
            refuse_cells(cells[column < 0], "which is negative. Leave it blank if unknown.")
        is_whole = name in COUNT_COLUMNS and ((column % 1 == 0) & (column < EXACT_INTEGER_LIMIT)).all()
        return column.astype(int) if is_whole else column

    def _text_column(self, name: str) -> pd.Series:
        """Values that differ only in case, spaces or Unicode form get their most common spelling."""
        column = self.cells[name].map(unescape_formula).map(str).astype(str)
        column = column.mask(column == "")
        is_exact = name in ("status", *METADATA_COLUMNS) or self._kinds[name] in ("run_id", "job_id", "other")
        if is_exact or folded(name) in self._verbatim:
            return column
        spellings: dict[str, list[str]] = {}
        for text, _ in Counter(column.dropna()).most_common():
            spellings.setdefault(value_key(text), []).append(text)
        alike = [texts for texts in spellings.values() if len(texts) > 1]
        if alike:
            self._notes.append(
                f'in {name}, spellings such as "{alike[0][0]}" and "{alike[0][1]}" are one value.'
            )
        return column.replace(
            {text: unicodedata.normalize("NFC", texts[0]) for texts in alike for text in texts}
        )

    def _decimal_mark(self, cells: pd.Series, readings: dict[str, Readings]) -> str:
        """The mark with which to read a column's numbers such as 1,234, or "" if it needs none."""
        if self.decimal:
            mismatched = [cell for cell, each in readings.items() if self.decimal not in each]
            refuse_cells(
                cells[cells.isin(mismatched)], f'which does not have the decimal mark "{self.decimal}".'
            )
            return self.decimal

        marks = evident_marks(readings.values()) or self._marks_from_context(readings)
        if len(marks) == 1:
            return min(marks)
        ambiguous = [cell for cell, each in readings.items() if is_ambiguous(each)]
        # A count has no decimals, so 1,234 is whole. But 4,000 could be 4 as well as 4000.
        is_count = cells.name in COUNT_COLUMNS and not all(cell.endswith("000") for cell in ambiguous)
        if marks or self.marks or not is_count:
            refuse_cells(
                cells[cells.isin(ambiguous)],
                "which may have decimals or thousands. "
                f"Say which mark is the decimal one, with {option('decimal', '.')} or {option('decimal', ',')}",
            )
        return ""

    def _marks_from_context(self, cells: Collection[str]) -> set[str]:
        """The decimal marks that the delimiter and the other columns suggest for a column."""
        has_commas = any("," in cell for cell in cells)
        if self.sheet.delimiter in (",", "") and not has_commas and self.marks != {","}:
            return {"."}
        # Semicolons speak for a decimal comma. So does 950 beside 12.400, since with decimals it would be 950.000.
        looks_grouped = any(map(str.isdecimal, cells)) and any(re.search(r"\..*0$", cell) for cell in cells)
        is_contradicted = (
            self.sheet.delimiter == ";" and self.marks == {"."} and (has_commas or looks_grouped)
        )
        return set() if is_contradicted else self.marks


def _ask_for_size(runs: pd.DataFrame, path: Path) -> None:
    """Warn if no column is known as the input's size, but one of an unknown name holds sizes that vary."""
    if column_with(runs, Role.SIZE) or Role.SIZE.value in settled_roles(runs):
        return
    for name in header_of(runs).named(""):
        if name not in NEVER_FEATURES and is_size_unit(unit_of(runs, name)) and runs[name].nunique() > 1:
            warnings.warn(
                f"{path}: is {name} the size of the input? Its name is not known, so it is not taken for that. "
                f"If it is, give {option('columns', f'size={name}')}, and if not, {option('columns', 'size=')}",
                DataWarning,
                stacklevel=4,
            )
