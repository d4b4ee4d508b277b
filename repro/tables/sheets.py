"""Read a text file or an xlsx workbook as rows of cells."""

import codecs
import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import chardet

from repro.errors import DataWarning, InputError, option
from repro.tables.cells import Rows, WorkbookNumber, is_number
from repro.tables.layout import MAX_ROWS_SEARCHED, PADDING, find_header_line, line_error
from repro.tables.quantities import parse_duration

# docs/runs.md states these limits.
MAX_BYTES = 100_000_000  # A workbook's are counted unpacked.
MAX_LINES = 2_000_000  # with the blank ones. A spreadsheet has 1,048,576 rows.
MAX_COLUMNS = 2_000
MAX_ROWS = 200_000
MAX_CELLS = 5_000_000

DELIMITERS = ",;\t|"
BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
ZIP_SIGNATURE = b"PK\x03\x04"  # An xlsx workbook is a zip archive.
MAX_CHARACTERS_SEARCHED = 200_000  # for the delimiter, so that a large file is parsed only once
# Under the header of sacct's report, dashes show each column's width.
RULER = re.compile(r"^ *-+(?: +-+)+\s*$", re.MULTILINE)
MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
# A cell formatted as h:mm:ss that holds over 24 hours comes as a date in the first days of Excel's calendar.
FIRST_YEAR = 1900

# How other files start, and what to do with each.
OTHER_FILES = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook, or one with a password. Save it as xlsx with none, or as CSV",
    rb"PAR1|ORC\n|ARROW1": "a Parquet, ORC or Arrow file. Save it as CSV",
    rb"%PDF-": "a PDF. Export the table as CSV",
    rb"SQLite format": "a database. Export the table as CSV",
    rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed. Unpack it first",
    rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*\"": "JSON, not a table. If `repro import` does not know it, save it as CSV",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)": "a web page or XML, not a table. Save it as CSV",
    rb"version https://git-lfs": "only a pointer to a file in Git LFS. Fetch that with `git lfs pull`",
}


@dataclass
class Sheet:
    """The text of a table, and the format in which to write it back.

    Attributes:
        path: the file.
        rows: the rows that are not blank, by the line on which each starts. No cell has spaces around it.
        delimiter: the character between cells. It is empty unless the file is CSV.
        encoding: the name of Python's codec for a text file.
        text: the whole of a text file.
        spans: where in the text each row of a CSV file is, with its line ending.
    """

    path: Path
    rows: Rows = field(default_factory=dict)
    delimiter: str = ""
    encoding: str = "utf-8"
    text: str = ""
    spans: dict[int, slice] = field(default_factory=dict)


def read_bytes(path: Path) -> bytes:
    """Read a table's file, or raise an `InputError` if it cannot be read or is too large."""
    try:
        _require_at_most(path, path.stat().st_size, MAX_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        advice = " For a folder of logs, use `repro import`." if path.is_dir() else ""
        raise InputError(f"Cannot read {path}: {error.strerror}.{advice}") from None


def parse_sheet(path: Path, data: bytes, encoding: str | None = None) -> Sheet:
    """Find a file's rows. The content decides the format, not the file's name.

    Args:
        path: the file's name, for messages.
        data: text, or an xlsx workbook.
        encoding: that of a text. By default it is detected.

    Returns:
        The file's rows, or those of the workbook's first sheet that holds a table.

    Raises:
        InputError: if the file is in neither format, or is past a limit.
    """
    if data.startswith(ZIP_SIGNATURE):
        return Sheet(path, _read_workbook(path, data))
    for signature, description in OTHER_FILES.items():
        if re.match(signature, data):
            raise InputError(f"{path} is {description}.")
    sheet = _decode(path, data, encoding)
    lines = io.StringIO(sheet.text, newline="")
    lines.seek(sheet.text.startswith(BYTE_ORDER_MARK))
    csv.field_size_limit(max(csv.field_size_limit(), len(data)))  # A cell may hold a stack trace.
    start = sheet.text.lstrip("\r\n")[:MAX_CHARACTERS_SEARCHED]
    delimiter = max(DELIMITERS, key=lambda each: _score_delimiter(start, each))
    gives_table, _ = _score_delimiter(start, delimiter)
    last_line = start.strip().rpartition("\n")[2]
    rows: Iterable[tuple[int, list[str]]]
    if not gives_table and (ruler := RULER.search(start)):
        edges = [*(dashes.start() for dashes in re.finditer("-+", ruler[0])), None]
        rows = enumerate(([line[left:right] for left, right in pairwise(edges)] for line in lines), start=1)
    elif not gives_table and " " in last_line and not _has_delimiter(last_line):
        rows = enumerate(map(str.split, lines), start=1)
    else:
        sheet.delimiter = delimiter
        rows = _csv_rows(sheet, lines)
    sheet.rows = _filled_rows(path, rows)
    return sheet


def _require_at_most(path: Path, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(
            f"{path} has over {limit:,} {things}, which is the limit. Keep the recent runs of the jobs that you ask "
            "about, and the columns that matter."
        )


def _filled_rows(path: Path, numbered_rows: Iterable[tuple[int, list[str]]]) -> Rows:
    """Keep the rows that are not blank, and stop at the first that is past a limit."""
    rows = {}
    width = 0
    for line, row in numbered_rows:
        _require_at_most(path, line, MAX_LINES, "lines")
        _require_at_most(path, len(row), MAX_COLUMNS, "columns")
        if any(row):
            # `strip` would turn a workbook's number into plain text.
            rows[line] = [cell if isinstance(cell, WorkbookNumber) else cell.strip(PADDING) for cell in row]
            width = max(width, len(row))
            _require_at_most(path, len(rows), MAX_ROWS, "rows")
            _require_at_most(path, len(rows) * width, MAX_CELLS, "cells")
    return rows


def _decode(path: Path, data: bytes, encoding: str | None) -> Sheet:
    """A sheet that has only its text so far."""
    if not encoding:
        era = chardet.EncodingEra.MODERN_WEB
        detected = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=False)
        encoding = detected["encoding"]
    if not encoding:
        raise InputError(
            f"{path} is neither text nor an xlsx workbook. Save it as one of those. "
            f"If it is text with control characters, give {option('encoding', 'utf-8')}."
        )
    try:
        return Sheet(path, text=data.decode(encoding), encoding=codecs.lookup(encoding).name)
    except LookupError:
        raise InputError(f'There is no encoding "{encoding}". Give one such as utf-8 or cp1251.') from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise line_error(
            path, line, f"this is not {encoding} text. Give the right {option('encoding')}."
        ) from None


def _csv_rows(sheet: Sheet, lines: io.StringIO) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line. It notes their `spans` in the sheet as it goes."""
    reader = csv.reader(lines, delimiter=sheet.delimiter, strict=True, skipinitialspace=True)
    line = 1
    start = lines.tell()
    try:
        for row in reader:
            if any(row):
                sheet.spans[line] = slice(start, lines.tell())
            yield line, row
            line = reader.line_num + 1
            start = lines.tell()
    except csv.Error as error:
        raise line_error(sheet.path, line, f"{error}. Look for a stray quotation mark.") from None


def _score_delimiter(text: str, delimiter: str) -> tuple[bool, int]:
    """Rank a delimiter: first by whether it gives a table, and then by the number of names in its header.

    It gives a table if the header has several columns, and at least half the rows below have as many.
    """
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    rows = dict(enumerate(islice(filter(any, reader), MAX_ROWS_SEARCHED), start=1))
    header_line = find_header_line(rows)
    header = rows.get(header_line, [])
    widths_below = [len(row) for line, row in rows.items() if line > header_line]
    gives_table = len(header) > 1 and widths_below.count(len(header)) >= len(widths_below) / 2
    return gives_table, sum(not _has_delimiter(cell) and not is_number(cell.strip()) for cell in header)


def _has_delimiter(text: str) -> bool:
    return any(delimiter in text for delimiter in DELIMITERS)


def _read_workbook(path: Path, data: bytes) -> Rows:
    """The first worksheet that holds a table, or else the longest one."""
    from openpyxl import load_workbook  # It is slow to import.

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        _require_at_most(path, sum(member.file_size for member in members), MAX_BYTES, "bytes when unpacked")
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles, which we do not read.
            # It gives either the results of formulas or their text, so the workbook is opened twice.
            books = [
                load_workbook(io.BytesIO(data), read_only=True, data_only=each) for each in (True, False)
            ]
            worksheets = {
                results.title: _read_worksheet(path, results, formulas)
                for results, formulas in zip(*(book.worksheets for book in books), strict=True)
            }
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through any error of the libraries that it uses.
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({error}). It is cut short, or is of another kind, such as "
            "ods or xlsb. Save it as CSV."
        ) from None
    titles = [title for title, rows in worksheets.items() if sum(map(_has_amount, rows.values())) > 1]
    if len(titles) > 1:
        message = f'{path} has tables in {len(titles)} sheets. Only the first, "{titles[0]}", is read.'
        warnings.warn(message, DataWarning, stacklevel=5)
    return worksheets[titles[0]] if titles else max(worksheets.values(), key=len, default={})


def _has_amount(row: list[str]) -> bool:
    return any(is_number(cell) or parse_duration(cell) for cell in row)


def _read_worksheet(path: Path, results: Any, formulas: Any) -> Rows:
    """Its rows, all of one width. A cell that is merged over several rows gives its value to each."""
    from openpyxl.utils import range_boundaries

    # Some programs store wrong dimensions.
    results.reset_dimensions()
    formulas.reset_dimensions()
    texts = (list(map(_cell_text, *pair)) for pair in zip(results.rows, formulas.values, strict=True))
    rows = _filled_rows(path, enumerate(texts, start=1))
    width = max(map(len, rows.values()), default=0)
    rows = {line: row + [""] * (width - len(row)) for line, row in rows.items()}

    # openpyxl lists merged cells only if it builds an object for each cell, which a huge range makes endless.
    with results._get_source() as source:
        merged_ranges = MERGED_RANGE.findall(source.read())
    for cell_range in merged_ranges:
        column, top, _, bottom = range_boundaries(cell_range.decode())
        if top in rows and column <= width:
            for line in filter(rows.__contains__, range(top, min(bottom, MAX_LINES) + 1)):
                rows[line][column - 1] = rows[top][column - 1]
    return rows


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
