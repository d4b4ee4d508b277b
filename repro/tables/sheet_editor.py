"""Add columns, rows and values to a CSV file's text, and leave every other character as it is."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from repro.tables.cells import escape_formula, evident_marks, is_ambiguous, number_readings
from repro.tables.columns import folded
from repro.tables.reading import ParsedSheet
from repro.tables.sheets import BYTE_ORDER_MARK


def format_cell(value: object, mark: str = ".", delimiter: str = ",", *, beside_commas: bool = False) -> str:
    """Write one value as it stands in a CSV file, with quotation marks if it needs them.

    Args:
        value: any value. Text that a spreadsheet would run as a formula gets an apostrophe.
        mark: the file's decimal mark.
        delimiter: the file's delimiter.
        beside_commas: whether the row has a text such as "1,5", which would pass for a decimal comma.

    Returns:
        The text of the cell.
    """
    if isinstance(value, str):
        text = escape_formula(value)
    elif isinstance(value, float) and not np.isnan(value):
        text = np.format_float_positional(value, trim="-").replace(".", mark)
        # 1.234 is clear only in a standard CSV file. In any other, a fourth decimal shows that it is not 1234.
        is_standard_csv = mark == "." and delimiter == "," and not beside_commas
        if not is_standard_csv and is_ambiguous(number_readings(text)):
            text += "0"
    else:
        text = "" if pd.isna(value) else str(value)
    # Python's csv module leaves a lone carriage return unquoted, and then cannot read it.
    if any(character in text for character in f'{delimiter}"\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


class SheetEditor:
    """Edits a CSV file in its own format.

    Args:
        table: the file as it was read. It is not changed.
    """

    def __init__(self, table: ParsedSheet) -> None:
        self._sheet = table.sheet
        self._layout = table.layout
        self._mark = _decimal_mark_for_writing(table)
        self._positions = dict(self._layout.positions)
        self._sources = dict(self._sheet.sources)
        self._newline = next(filter(None, map(_line_ending, self._sources.values())), "\n")
        self._last_line = max(self._sources, default=0)
        self._edited: dict[int, list[str]] = {}  # the cells of each changed row, as they are written
        header = self._sheet.rows.get(self._layout.header_line, [])
        self._width = len(header)
        self._header_lines = [line for line, row in self._sheet.rows.items() if header and row == header]
        if not header:
            self._header_lines = [self.add_row()]

    def add_missing_columns(self, names: Iterable[str]) -> None:
        """Give each name a column. It uses an existing column whose name differs only in spelling."""
        old_width = self._width
        for name in names:
            if name in self._positions:
                continue
            same_names = [known for known in self._positions if folded(known) == folded(name)]
            if same_names:
                self._positions[name] = self._positions[same_names[0]]
                continue
            self._positions[name] = self._width
            self._width += 1
            for line in self._header_lines:
                self._cells(line)[self._positions[name]] = format_cell(
                    name, self._mark, self._sheet.delimiter
                )
        if self._width > old_width:
            for line in self._layout.runs:
                self._cells(line)

    def add_row(self) -> int:
        """Add a blank row at the end, and return its line number."""
        last_source = self._sources.get(self._last_line, "")
        if last_source.strip(BYTE_ORDER_MARK) and not _line_ending(last_source):
            self._sources[self._last_line] += self._newline
        self._last_line += 1
        self._sources[self._last_line] = self._newline
        self._edited[self._last_line] = []
        return self._last_line

    def write_values(self, line: int, run: Mapping[str, Any], *, overwrite: bool) -> bool:
        """Write a run's known values into a row's blank cells, or all its cells. Return whether it wrote any."""
        cells = self._cells(line)
        beside_commas = "," in evident_marks(
            number_readings(text) for text in run.values() if isinstance(text, str)
        )
        new_cells = {}
        for name, value in run.items():
            position = self._positions[name]
            is_blank = cells[position].strip() in ("", '""')
            if pd.notna(value) and (overwrite or (is_blank and value != "")):
                new_cells[position] = format_cell(
                    value, self._mark, self._sheet.delimiter, beside_commas=beside_commas
                )
        for position, cell in new_cells.items():
            cells[position] = cell
        return bool(new_cells)

    def text(self) -> str:
        """Give the whole text of the file."""
        lines = dict(self._sources)
        for line, cells in self._edited.items():
            lines[line] = self._sheet.delimiter.join(cells) + _line_ending(lines[line])
        return "".join(lines.values())

    def _cells(self, line: int) -> list[str]:
        """A row's cells with their own spaces and quotation marks, padded to the width of the header."""
        if line not in self._edited:
            source = self._sources[line]
            self._edited[line] = _split(source.removesuffix(_line_ending(source)), self._sheet.delimiter)
        cells = self._edited[line]
        cells.extend([""] * (self._width - len(cells)))
        return cells


def _split(source: str, delimiter: str) -> list[str]:
    mark = re.escape(delimiter)
    cell = rf'({BYTE_ORDER_MARK}? *"(?:[^"]|"")*"|[^{mark}]*){mark}'
    return re.findall(cell, source + delimiter)


def _line_ending(source: str) -> str:
    return next((ending for ending in ("\r\n", "\n", "\r") if source.endswith(ending)), "")


def _decimal_mark_for_writing(table: ParsedSheet) -> str:
    if table.decimal:
        return table.decimal
    if len(table.marks) == 1:
        return min(table.marks)
    return "," if table.sheet.delimiter == ";" else "."
