"""`read_runs`: a table as people save it."""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from repro.errors import InputError
from repro.runs.cells import BLANKS, Exact, marks_shown, readings, restored, with_units
from repro.runs.columns import AMOUNTS, COUNTS, STATUSES, TEXT, usual
from repro.runs.sheets import Rows, Sheet, header_line, read_sheet

TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
SYNONYMS = {
    **dict.fromkeys(BLANKS, ""),
    **dict.fromkeys(["success", "successful", "ok", "completed"], "succeeded"),
    **dict.fromkeys(["failure", "fail", "error"], "failed"),
}
PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


def read_runs(path: str | Path, *, decimal: str | None = None) -> pd.DataFrame:
    """Read a runs table from a CSV file or an xlsx workbook. A blank value is unknown, never 0.

    `decimal` is "." or ",", for a file whose numbers, such as 1,234, do not show which it uses.
    """
    table = Table(read_sheet(Path(path)), decimal)
    if not table.body:
        raise InputError(f"{path} holds no runs. It needs a header row, and then one row for each run.")
    return table.frame()


class Table:
    """The runs in a sheet, as text: `names` by place in the row, and `body` by line."""

    def __init__(self, sheet: Sheet, decimal: str | None = None) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
        self.sheet, self.path, self.decimal = sheet, sheet.path, decimal
        rows = {
            line: [c if isinstance(c, Exact) else c.strip(PADDING) for c in row]
            for line, row in sheet.rows.items()
        }
        rows = {line: row for line, row in rows.items() if any(row)}
        self.line = header_line(rows)
        header = rows.get(self.line, [])
        self.body = self._runs(rows, header)
        self.names = self._names(header)
        self.columns = {
            name: {line: row[at] for line, row in self.body.items()} for at, name in self.names.items()
        }
        self.numbers = {
            name: {cell: readings(cell) for cell in set(cells.values()) if cell.lower() not in BLANKS}
            for name, cells in self.columns.items()
            if name not in TEXT
        }
        for name in self.numbers.keys() - set(AMOUNTS):
            self._drop_unit(name)
        self.marks = {
            mark
            for each in self.numbers.values()
            if all(each.values())
            for mark in marks_shown(each.values())
        }

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: self._typed(name) for name in self.columns})

    def _drop_unit(self, name: str) -> None:
        """Or sizes such as "8 GB" would pass for categories."""
        split = with_units(self.numbers[name])
        if len(units := {unit for _, unit in split.values()}) == 1:
            self.numbers[name] = {cell: readings(number) for cell, (number, _) in split.items()}
        elif units:
            mend = "Write them in one unit to use it as a number."
            warnings.warn(
                f"{self.path}: {name} mixes {', '.join(sorted(units))}, so it is text. {mend}", stacklevel=4
            )

    def _runs(self, rows: Rows, header: list[str]) -> Rows:
        """The rows below the header, but for notes, totals and the header's repeats."""
        filled, body = sum(map(bool, header)), {}
        firsts = {line: next(filter(None, row)) for line, row in rows.items()}
        labels = Counter(firsts.values())  # a job may be called "sum", but then it has more runs than one
        for line, row in rows.items():
            count, first = sum(map(bool, row)), firsts[line]
            if line < self.line and count >= filled > 2 and any(map(readings, row)):
                raise self._error(
                    line, f"this looks like a run, but the header is below it, on line {self.line}."
                )
            if line <= self.line or row == header:
                continue
            is_note = (count == 1 < filled and row[0] and not readings(first)) or (
                first[0] == "#" and len(row) != len(header)
            )
            if is_note or (labels[first] == 1 and TOTAL.fullmatch(first)):
                warnings.warn(
                    f'{self.path}, line {line}: "{first}" is not a run, and is left out.', stacklevel=4
                )
            elif any(row[len(header) :]) or len(row) < max(at + 1 for at, name in enumerate(header) if name):
                mend = "Put quotation marks round a value that holds the delimiter, and leave an unknown one empty."
                raise self._error(
                    line, f"{len(row)} values, but the header on line {self.line} has {len(header)}. {mend}"
                )
            else:
                body[line] = row + [""] * (len(header) - len(row))
        return body

    def _names(self, header: list[str]) -> dict[int, str]:
        used = [at for at, name in enumerate(header) if name or any(row[at] for row in self.body.values())]
        # pandas and R save their index as a first column with no name.
        names = {at: usual(restored(header[at])) or "row" * (at == 0) for at in used}
        if len(names) and 2 * sum(bool(readings(name)) for name in names.values()) >= len(names):
            raise self._error(self.line, "this must be the header, with a name for each column.")
        for at, name in names.items():
            if not name or list(names.values()).count(name) > 1:
                fault = (
                    f'the header has "{name}" twice' if name else f"column {at + 1} has values but no name"
                )
                raise self._error(self.line, f"{fault}. Give each column a name of its own.")
        (line, first), *rest = self.body.items() or [(0, [])]
        if rest and not any(map(readings, first)):
            numeric = [at for at in names if all(readings(row[at]) for _, row in rest)]
            if len(rest) > 1 and numeric and all(first[at].lower() not in BLANKS for at in numeric):
                raise self._error(
                    line, "this looks like a second header, or a row of units. Keep one header row."
                )
        return names

    def _typed(self, name: str) -> pd.Series:
        cells, numbers = self.columns[name], self.numbers.get(name, {})
        if name == "status":
            cells = {line: SYNONYMS.get(cell.lower(), cell.lower()) for line, cell in cells.items()}
            self._refuse(
                name, set(cells.values()) - {"", *STATUSES}, f"which is none of {', '.join(STATUSES)}."
            )
        wrong = {cell for cell, found in numbers.items() if not found}
        if name in AMOUNTS:
            self._refuse(
                name,
                wrong,
                "which is not a plain number. Write it like 1234.5, or leave it blank if unknown.",
            )
            negative = {cell for cell, found in numbers.items() if min(found.values()) < 0}
            self._refuse(name, negative, "which is negative. Leave it blank if unknown.")
        elif name in TEXT or wrong or any(re.fullmatch(r"0[0-9]+", cell) for cell in numbers):
            text = pd.Series([restored(str(cell)) for cell in cells.values()], dtype=str)
            return text.mask(text == "")
        values = self._values(name)
        column = pd.Series([values.get(cell, np.nan) for cell in cells.values()])
        return (
            column.astype(int) if name in COUNTS and ((column % 1 == 0) & (column < 2**53)).all() else column
        )

    def _values(self, name: str) -> dict[str, int | float]:
        """Each number of the column. One like 1,234 takes the mark that its column, or else the table, shows."""
        numbers = self.numbers[name]
        unclear = {cell for cell, found in numbers.items() if len(set(found.values())) > 1}
        marks = {self.decimal} if self.decimal else marks_shown(numbers.values()) or self.marks
        if self.decimal:
            other = {cell for cell, found in numbers.items() if self.decimal not in found}
            self._refuse(name, other, f'which does not have the decimal mark "{self.decimal}".')
        elif not marks_shown(numbers.values()):
            commas = any("," in cell for cell in numbers)
            if self.sheet.delimiter == "," and not commas and marks != {","}:
                marks = {"."}
            elif name in COUNTS and not marks and not all(cell.endswith("000") for cell in unclear):
                return {
                    cell: max(found.values()) for cell, found in numbers.items()
                }  # a count has no decimals
            elif self.sheet.delimiter == ";" and commas and marks == {"."}:
                marks = set()  # the point may be a version's
        if len(marks) != 1:
            mend = (
                'Say which mark is the decimal one, with decimal="." or "," (--decimal on the command line).'
            )
            self._refuse(name, unclear, f"which may have decimals or thousands. {mend}")
        mark = min(marks, default=".")
        return {cell: found.get(mark, max(found.values())) for cell, found in numbers.items()}

    def _refuse(self, name: str, wrong: set[str], why: str) -> None:
        for line, cell in self.columns[name].items() if wrong else ():
            if cell in wrong or cell.lower() in wrong:
                raise self._error(line, f'{name} is "{cell}", {why}')

    def _error(self, line: int, what: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {what}")
