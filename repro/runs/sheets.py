"""A CSV file or a workbook as rows of text, and where its header is."""

import csv
import io
import statistics
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from repro.errors import InputError
from repro.runs.cells import Exact, readings
from repro.runs.columns import AMOUNTS, TEXT, usual

DELIMITERS = ",;\t|"
LOOKED_AT = 60  # rows, to find the header and the delimiter
MOST_WORKBOOK_BYTES = 500_000_000  # unpacked
Rows = dict[int, list[str]]  # by line number


@dataclass
class Sheet:
    """Every row, blank ones too. `delimiter` is empty for a workbook."""

    path: Path
    rows: Rows
    delimiter: str = ""
    encoding: str = "utf-8"
    newline: str = "\n"


def read_sheet(path: Path) -> Sheet:
    try:
        data = path.read_bytes()
    except OSError as error:
        mend = " For a folder of logs, use `repro import`." * path.is_dir()
        raise InputError(f"Cannot read {path}: {error.strerror}.{mend}") from None
    if data.startswith(b"PK\x03\x04"):
        return Sheet(path, _workbook(path, data))
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InputError(f"{path} is neither text nor an xlsx workbook. Save it as one of those.")
    delimiter = max(DELIMITERS, key=lambda each: _fit(text, each))
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    try:
        rows = dict((reader.line_num, row) for row in reader)  # noqa: C402
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray quotation mark."
        ) from None
    encoding = (decoded.original_encoding or "utf-8").lower()
    encoding = "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-16" if "16" in encoding else encoding
    return Sheet(path, rows, delimiter, encoding, "\r\n" if "\r\n" in text else "\n")


def header_line(rows: Rows) -> int:
    """Of the early rows that are about as full as most, the first with the most usual names, then the most words."""
    early = {line: [cell.strip() for cell in row if cell.strip()] for line, row in rows.items() if any(row)}
    early = dict(islice(early.items(), LOOKED_AT))
    usual_width = statistics.median_high([*map(len, early.values())] or [0])

    def words(line: int) -> tuple[bool, int, int]:
        names = early[line]
        known = sum(usual(name) in TEXT + AMOUNTS for name in names) * (len(names) > 1)
        return (
            len(names) + (not rows[line][0]) >= usual_width or known > 1,
            known,
            sum(not readings(name) for name in names),
        )

    return max(early, key=words, default=0)


def _fit(text: str, delimiter: str) -> tuple[bool, int]:
    """Whether this delimiter gives a header of several columns that the next rows agree with, and how many names."""
    try:
        early = islice(csv.reader(io.StringIO(text[:200_000], newline=""), delimiter=delimiter), LOOKED_AT)
        rows = {line: row for line, row in enumerate(early, start=1) if row}
    except csv.Error:
        return False, 0
    line = header_line(rows)
    width, below = len(rows.get(line, [])), [len(row) for number, row in rows.items() if number > line]
    names = sum(not set(cell) & set(DELIMITERS) and not readings(cell.strip()) for cell in rows.get(line, []))
    return width > 1 and 2 * below.count(width) >= len(below), names


def _workbook(path: Path, data: bytes) -> Rows:
    """Its first sheet that holds a table."""
    try:
        if (
            sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
            > MOST_WORKBOOK_BYTES
        ):
            raise ValueError(f"it unpacks to over {MOST_WORKBOOK_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles that we do not read
            sheets = dict(_worksheets(data))
    except Exception as error:  # openpyxl raises whatever its parts do
        raise InputError(f"{path} cannot be read as an xlsx workbook ({error}). Save it as CSV.") from None
    tables = [
        name for name, rows in sheets.items() if sum(any(map(readings, row)) for row in rows.values()) > 1
    ]
    if len(tables) > 1:
        warnings.warn(
            f'{path} has tables in {len(tables)} sheets. Only the first, "{tables[0]}", is read.',
            stacklevel=4,
        )
    return sheets[tables[0]] if tables else max(sheets.values(), key=len, default={})


def _worksheets(data: bytes) -> Iterator[tuple[str, Rows]]:
    from openpyxl import load_workbook  # slow to import

    def text(cell: Any, formula: object) -> str:
        # A formula that was never worked out is not a blank, but one whose result is empty text is.
        value = formula if cell.value is None and cell.data_type == "n" else cell.value
        return Exact(value) if type(value) in (int, float) else "" if value is None else str(value)

    books = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    for values, formulas in zip(*(book.worksheets for book in books), strict=True):
        values.reset_dimensions()  # some programs state them wrongly
        formulas.reset_dimensions()
        pairs = enumerate(zip(values.rows, formulas.values, strict=True), start=1)
        rows = {line: list(map(text, *pair)) for line, pair in pairs}
        width = max(map(len, rows.values()), default=0)
        yield values.title, {line: row + [""] * (width - len(row)) for line, row in rows.items() if any(row)}
