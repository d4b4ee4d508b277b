"""Read an xlsx workbook as rows of text."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from repro.errors import DataWarning, InputError
from repro.tables.cells import Rows, WorkbookNumber, is_number
from repro.tables.quantities import parse_duration

MAX_WORKBOOK_BYTES = 500_000_000  # When unpacked. A small archive can hold enough to fill the memory.
MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
# A cell formatted as h:mm:ss that holds over 24 hours comes as a date in the first days of Excel's calendar.
FIRST_YEAR = 1900


def read_workbook(path: Path, data: bytes) -> Rows:
    """Read the first worksheet that holds a table, or else the longest one.

    Args:
        path: the file's name, for messages.
        data: its content.

    Returns:
        The rows that are not blank, all of the same width. A cell that is merged over several rows gives its
        value to each.

    Raises:
        InputError: if the data is not a workbook.
    """
    try:
        _require_workbook(data)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles, which we do not read.
            worksheets = _read_worksheets(data)
    except Exception as error:  # openpyxl lets through any error of the libraries that it uses.
        raise InputError(f"{path} cannot be read as an xlsx workbook ({error}). Save it as CSV.") from None
    titles = [title for title, rows in worksheets.items() if _holds_table(rows)]
    if not titles:
        return max(worksheets.values(), key=len, default={})
    if len(titles) > 1:
        warnings.warn(
            f'{path} has tables in {len(titles)} sheets. Only the first, "{titles[0]}", is read.',
            DataWarning,
            stacklevel=5,
        )
    return worksheets[titles[0]]


def _require_workbook(data: bytes) -> None:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise ValueError("it is cut short or damaged") from None
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES:,} bytes")
    names = archive.namelist()
    if "content.xml" in names:
        raise ValueError("it is an OpenDocument file")
    if "xl/workbook.bin" in names:
        raise ValueError("it is a binary workbook, xlsb")
    if not any(name.startswith("xl/") for name in names):
        raise ValueError("it is a zip archive of other files")


def _holds_table(rows: Rows) -> bool:
    def has_amount(row: list[str]) -> bool:
        return any(is_number(cell) or parse_duration(cell) is not None for cell in row)

    rows_with_amounts = filter(has_amount, rows.values())
    return next(rows_with_amounts, None) is not None and next(rows_with_amounts, None) is not None


def _read_worksheets(data: bytes) -> dict[str, Rows]:
    from openpyxl import load_workbook  # It is slow to import.

    # openpyxl gives either the results of formulas or their text, so the workbook is opened twice.
    with_results = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    with_formulas = load_workbook(io.BytesIO(data), read_only=True, data_only=False)
    worksheets = {}
    for results, formulas in zip(with_results.worksheets, with_formulas.worksheets, strict=True):
        rows = _read_worksheet(results, formulas)
        _fill_merged_cells(rows, results)
        worksheets[results.title] = rows
    return worksheets


def _read_worksheet(results: Any, formulas: Any) -> Rows:
    # Some programs store wrong dimensions.
    results.reset_dimensions()
    formulas.reset_dimensions()
    rows = {}
    for line, (cells, formula_row) in enumerate(zip(results.rows, formulas.values, strict=True), start=1):
        rows[line] = list(map(_cell_text, cells, formula_row))
    width = max(map(len, rows.values()), default=0)
    return {line: row + [""] * (width - len(row)) for line, row in rows.items() if any(row)}


def _fill_merged_cells(rows: Rows, worksheet: Any) -> None:
    from openpyxl.utils import range_boundaries

    # openpyxl lists merged cells only if it builds an object for each cell, which a huge range makes endless.
    with worksheet._get_source() as source:
        ranges = MERGED_RANGE.findall(source.read())
    last_line = max(rows, default=0)
    for cell_range in ranges:
        column, top, _, bottom = range_boundaries(cell_range.decode())
        if top not in rows or column > len(rows[top]):
            continue
        for line in range(top + 1, min(bottom, last_line) + 1):
            if line in rows:
                rows[line][column - 1] = rows[top][column - 1]


def _cell_text(cell: Any, formula: object) -> str:
    # A formula that was never calculated is not a blank. A formula whose result is empty text is one.
    has_no_result = cell.value is None and cell.data_type == "n"
    value = formula if has_no_result else cell.value
    if value is None:
        return ""
    if type(value) in (int, float):  # `isinstance` would accept a bool too.
        return WorkbookNumber(value)
    if isinstance(value, datetime.datetime) and value.year == FIRST_YEAR:
        value -= datetime.datetime(FIRST_YEAR - 1, 12, 31)
    return str(value)
