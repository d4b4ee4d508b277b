"""`repro.read_runs`, which turns the text of a sheet into a runs table with typed columns."""

import logging
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from repro.errors import DataWarning, InputError
from repro.tables import roles
from repro.tables.cells import evident_marks, is_ambiguous, is_blank, unescape_formula, value_key
from repro.tables.column_option import Columns, given_roles
from repro.tables.columns import AMOUNT_COLUMNS, COUNT_COLUMNS, METADATA_COLUMNS, TEXT_COLUMNS, folded
from repro.tables.dates import as_dates
from repro.tables.interpreting import describe, interpret
from repro.tables.meanings import settle
from repro.tables.old_sizes import separate_old_sizes
from repro.tables.sheets import Sheet, read_sheet
from repro.tables.table_layout import find_layout, line_error
from repro.tables.unit_columns import NumberColumn, read_numbers

LEADING_ZERO = re.compile(r"0[0-9]+")  # A value such as 007 is an identifier, not a number.
EXACT_INTEGER_LIMIT = 2**53  # From here on, a float cannot hold every integer.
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
            A time or a size may have its unit, as in {"time": "Took:ms"}. The table keeps these roles for
            `fit` and `suggest`.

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
    runs = interpret(table.to_frame(), columns).reset_index(drop=True)
    report_decisions(table, runs, is_encoding_given=bool(encoding))
    return separate_old_sizes(runs, path)


def read_table(path: str | Path, *, decimal: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Read a table whose rows are not runs, such as prices or candidates. The arguments are `read_runs`'s."""
    return _parse_file(Path(path), decimal, encoding).to_frame()


def report_decisions(table: "ParsedSheet", runs: pd.DataFrame, *, is_encoding_given: bool) -> None:
    """Tell the user what was decided of a file: a guessed encoding, converted units, and the columns' roles.

    Args:
        table: the file.
        runs: its runs, after `interpret`.
        is_encoding_given: whether the user named the encoding.
    """
    path = table.sheet.path
    # At this level, Python shows a message even if the program has not set up logging.
    if not is_encoding_given and not table.sheet.encoding.startswith(("ascii", "utf")):
        logger.warning(
            f"{path} is read as {table.sheet.encoding}. If its letters look wrong, give --encoding."
        )
    for name, unit in table.converted_units().items():
        logger.warning(f"{path}: {name} is given in {UNIT_NAMES.get(unit, unit)}.")
    for name, (first, second) in table.merged_spellings.items():
        logger.warning(f'{path}: in {name}, spellings such as "{first}" and "{second}" are one value.')
    decisions = describe(runs)
    if decisions:
        logger.warning(f"Columns of {path}: {decisions}. To change that, give --columns.")


def _parse_file(
    path: Path, decimal: str | None, encoding: str | None, columns: Columns = None
) -> "ParsedSheet":
    table = ParsedSheet(read_sheet(path, encoding), decimal, columns)
    if not table.layout.runs:
        raise InputError(f"{path} holds no runs. It needs a header row, and then one row for each run.")
    return table


class ParsedSheet:
    """A sheet whose header, runs and possible numbers have been found.

    Args:
        sheet: the sheet.
        decimal: the decimal mark that the user gave, if any.
        columns: the roles that the user gave, if any.
        verbatim: the columns whose text is wanted exactly as it is, such as the "2g" that a job was given.

    Attributes:
        layout: where the sheet has its header, columns and runs.
        marks: the decimal marks that its numeric columns show. There may be none, one or both.
        merged_spellings: after `to_frame`, two spellings of one value, for each column that has such.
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
        self.marks: set[str] = set()
        self.merged_spellings: dict[str, list[str]] = {}
        self._given = given_roles(columns if self.layout.positions else None, self.layout.positions)
        self._verbatim = {folded(name) for name in verbatim}
        self._numbers: dict[str, NumberColumn] = {}  # for each column that may be numeric
        for name in self.layout.positions:
            if name in TEXT_COLUMNS or folded(name) in self._verbatim:
                continue
            cells = {cell for cell in self.layout.column(name).values() if not is_blank(cell)}
            self._numbers[name] = read_numbers(name, cells, self._given.units.get(name))
            if not self._non_numbers(name) and not self._may_hold_versions(name):
                self.marks |= evident_marks(self._numbers[name].readings.values())

    def to_frame(self) -> pd.DataFrame:
        """Give each column its type.

        Returns:
            The table, with the units of its cells recorded. It has not been through `interpret`.

        Raises:
            InputError: for a value that its column cannot hold, or a number with an unclear decimal mark.
        """
        table = pd.DataFrame({name: self._typed_column(name) for name in self.layout.positions})
        settle(table, units={name: column.unit for name, column in self._numbers.items() if column.unit})
        return table

    def converted_units(self) -> dict[str, str | None]:
        """Give the unit of each column whose numbers are not those that its cells show."""
        return {name: column.unit for name, column in self._numbers.items() if column.is_converted}

    def _may_hold_versions(self, name: str) -> bool:
        """Whether a point in a column may be that of a version, such as 3.5, and so no decimal mark."""
        readings = self._numbers[name].readings
        is_constant = len(readings) == 1 and len(self.layout.runs) > 1
        has_only_points = evident_marks(readings.values()) == {"."}
        return self.sheet.delimiter == ";" and has_only_points and (is_constant or roles.names_version(name))

    def _non_numbers(self, name: str) -> set[str]:
        return {cell for cell, readings in self._numbers[name].readings.items() if not readings}

    def _typed_column(self, name: str) -> pd.Series:
        if name in AMOUNT_COLUMNS and name in self._numbers:
            self._require_amounts(name)
        elif self._is_text(name):
            return self._text_column(name)
        column = self._number_column(name)
        if name in TIME_COLUMNS and (column < 0).any():
            self._warn(
                f"{name} is negative in {(column < 0).sum()} runs, so it counts as not measured there."
            )
            return column.mask(column < 0)
        return column

    def _is_text(self, name: str) -> bool:
        if name not in self._numbers or self._non_numbers(name):
            return True
        return any(LEADING_ZERO.fullmatch(cell) for cell in self._numbers[name].readings)

    def _text_column(self, name: str) -> pd.Series:
        column = pd.Series(
            [unescape_formula(str(cell)) for cell in self.layout.column(name).values()], dtype=str
        )
        column = column.mask(column == "")
        if name == "run_id" or name in METADATA_COLUMNS or folded(name) in self._verbatim:
            return column
        if name in self._numbers and self._numbers[name].doubt:
            self._warn(f"{name} {self._numbers[name].doubt}")
        may_be_date = name not in TEXT_COLUMNS and name in self._given.roles.get("date", [name])
        dates = as_dates(column) if may_be_date else None
        if dates is not None:
            return dates
        if name == "status" or roles.names_identifier(name):
            return column
        return self._with_one_spelling(name, column)

    def _with_one_spelling(self, name: str, column: pd.Series) -> pd.Series:
        """Give values that differ only in case, spaces or Unicode form their most common spelling."""
        spellings: dict[str, list[str]] = {}
        for text, _ in Counter(column.dropna()).most_common():
            spellings.setdefault(value_key(text), []).append(text)
        replacements: dict[str, str] = {}
        for texts in spellings.values():
            if len(texts) > 1:
                replacements |= dict.fromkeys(texts, unicodedata.normalize("NFC", texts[0]))
        if not replacements:
            return column
        self.merged_spellings[name] = list(replacements)[:2]
        return column.replace(replacements)

    def _require_amounts(self, name: str) -> None:
        advice = "which is not a plain number. Write it like 1234.5, or leave it blank if unknown."
        if name in TIME_COLUMNS:
            advice = "which is not a time. Write seconds, such as 180, or 3 min, or 0:03:00."
        elif name == "input_bytes":
            advice = "which is not a size. Write bytes, such as 8000000, or 8 MB."
        self._refuse_cells(name, self._non_numbers(name), advice)
        if name not in TIME_COLUMNS:
            readings = self._numbers[name].readings
            negative = {cell for cell in readings if min(readings[cell].values()) < 0}
            self._refuse_cells(name, negative, "which is negative. Leave it blank if unknown.")

    def _warn(self, problem: str) -> None:
        warnings.warn(f"{self.sheet.path}: {problem}", DataWarning, stacklevel=6)

    def _number_column(self, name: str) -> pd.Series:
        mark = self._decimal_mark(name)
        values = {}
        for cell, readings in self._numbers[name].readings.items():
            if mark in readings:
                values[cell] = readings[mark]
            else:
                # Either the cell has only one value, or it is a count, whose larger reading is the whole one.
                values[cell] = max(readings.values())
        column = pd.Series([values.get(cell, np.nan) for cell in self.layout.column(name).values()])
        if name in COUNT_COLUMNS and _holds_integers(column):
            return column.astype(int)
        return column

    def _decimal_mark(self, name: str) -> str | None:
        """The mark with which to read a column's numbers such as 1,234, or None if it needs no mark."""
        numbers = self._numbers[name].readings
        if self.decimal:
            mismatched = {cell for cell, readings in numbers.items() if self.decimal not in readings}
            self._refuse_cells(name, mismatched, f'which does not have the decimal mark "{self.decimal}".')
            return self.decimal

        marks = evident_marks(numbers.values()) or self._marks_from_context(name)
        if len(marks) == 1:
            return min(marks)
        ambiguous = {cell for cell, readings in numbers.items() if is_ambiguous(readings)}
        # A count has no decimals, so 1,234 is whole. But 4,000 could be 4 as well as 4000.
        has_nonzero_decimals = any(not cell.endswith("000") for cell in ambiguous)
        if name in COUNT_COLUMNS and not marks and not self.marks and has_nonzero_decimals:
            return None
        self._refuse_cells(
            name,
            ambiguous,
            "which may have decimals or thousands. "
            'Say which mark is the decimal one, with decimal="." or "," (--decimal on the command line).',
        )
        return None

    def _marks_from_context(self, name: str) -> set[str]:
        """The decimal marks that the delimiter and the other columns suggest for a column."""
        has_commas = any("," in cell for cell in self._numbers[name].readings)
        if self.sheet.delimiter == "," and not has_commas and self.marks != {","}:
            return {"."}
        if self.sheet.delimiter == ";" and has_commas and self.marks == {"."}:
            return set()  # The point in another column may be that of a version, such as 3.5.
        if (
            self.sheet.delimiter == ";"
            and self.marks == {"."}
            and _looks_grouped(self._numbers[name].readings)
        ):
            return set()
        return self.marks

    def _refuse_cells(self, name: str, wrong_cells: set[str], reason: str) -> None:
        """Raise an error for the first of these cells in the column, if there is any."""
        for line, cell in self.layout.column(name).items():
            if cell in wrong_cells:
                raise line_error(self.sheet.path, line, f'{name} is "{cell}", {reason}')


def _holds_integers(column: pd.Series) -> bool:
    return bool(((column % 1 == 0) & (column < EXACT_INTEGER_LIMIT)).all())


def _looks_grouped(cells: Collection[str]) -> bool:
    """Whether a column has 950 beside 12.400. One that shows three decimals would have 950.000."""
    return any(cell.isdecimal() for cell in cells) and any(
        "." in cell and cell.endswith("0") for cell in cells
    )
