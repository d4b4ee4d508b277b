"""Read a text file or a workbook as rows of cells."""

import codecs
import csv
import io
import re
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path

import chardet

from repro.errors import InputError
from repro.tables.cells import Rows, is_number
from repro.tables.table_layout import MAX_ROWS_SEARCHED, find_header_line, line_error
from repro.tables.workbooks import read_workbook

DELIMITERS = ",;\t|"
BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
ZIP_SIGNATURE = b"PK\x03\x04"  # An xlsx workbook is a zip archive.
MAX_CHARACTERS_SEARCHED = 200_000  # for the delimiter, so that a large file is parsed only once
RULER = re.compile(
    r" *-+(?: +-+)+\s*"
)  # Under the header of sacct's report, dashes show each column's width.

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
        rows: its rows, by the line on which each starts. Those of a CSV file include the blank ones.
        delimiter: the character between cells. It is empty unless the file is CSV.
        encoding: the name of Python's codec for a text file.
        sources: each row of a CSV file exactly as it was written, with its line ending.
    """

    path: Path
    rows: Rows
    delimiter: str = ""
    encoding: str = "utf-8"
    sources: dict[int, str] = field(default_factory=dict)


def read_sheet(path: Path, encoding: str | None = None) -> Sheet:
    """Read a file's rows. The content decides the format, not the file's name.

    Args:
        path: a text file or an xlsx workbook.
        encoding: that of a text file. By default it is detected.

    Returns:
        The file's rows, or those of the workbook's first sheet that holds a table.

    Raises:
        InputError: if the file cannot be read, or is in neither format.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        if path.is_dir():
            message += " For a folder of logs, use `repro import`."
        raise InputError(message) from None
    return parse_sheet(path, data, encoding)


def parse_sheet(path: Path, data: bytes, encoding: str | None = None) -> Sheet:
    """Do the work of `read_sheet` on a file's content."""
    if data.startswith(ZIP_SIGNATURE):
        return Sheet(path, read_workbook(path, data))
    for signature, description in OTHER_FILES.items():
        if re.match(signature, data):
            raise InputError(f"{path} is {description}.")
    text, encoding = _decode(path, data, encoding)
    lines = list(io.StringIO(text, newline=""))
    if lines[1:] and RULER.fullmatch(lines[1]):
        return Sheet(path, _aligned_rows(lines), encoding=encoding)
    delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(text, candidate))
    return _parse_csv(Sheet(path, {}, delimiter, encoding), lines)


def _decode(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its codec."""
    if not encoding:
        era = chardet.EncodingEra.MODERN_WEB
        detected = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=False)
        encoding = detected["encoding"]
    if not encoding:
        raise InputError(
            f"{path} is neither text nor an xlsx workbook. Save it as one of those. "
            "If it is text with control characters, give its --encoding."
        )
    try:
        return data.decode(encoding), codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f'There is no encoding "{encoding}". Give one such as utf-8 or cp1251.') from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise line_error(path, line, f"this is not {encoding} text. Give the file's --encoding.") from None


def _parse_csv(sheet: Sheet, lines: list[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))  # A cell may hold a stack trace.
    without_mark = [line.removeprefix(BYTE_ORDER_MARK) for line in lines[:1]] + lines[1:]
    reader = csv.reader(without_mark, delimiter=sheet.delimiter, strict=True, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            sheet.rows[line] = row
            sheet.sources[line] = "".join(lines[line - 1 : reader.line_num])
            line = reader.line_num + 1
    except csv.Error as error:
        raise line_error(sheet.path, line, f"{error}. Look for a stray quotation mark.") from None
    return sheet


def _aligned_rows(lines: list[str]) -> Rows:
    """Cut each line where the dashes of the second one begin."""
    edges = [dashes.start() for dashes in re.finditer("-+", lines[1])] + [max(map(len, lines))]
    rows = {}
    for number, line in enumerate(lines, start=1):
        rows[number] = [line[start:end].strip() for start, end in pairwise(edges)]
    return rows


def _score_delimiter(text: str, delimiter: str) -> tuple[bool, int]:
    """Rank a delimiter: first by whether it gives a table, and then by the number of names in its header.

    It gives a table if the header has several columns, and at least half the rows below have as many.
    """
    reader = csv.reader(io.StringIO(text[:MAX_CHARACTERS_SEARCHED], newline=""), delimiter=delimiter)
    try:
        first_rows = list(islice(reader, MAX_ROWS_SEARCHED))
    except csv.Error:
        return False, 0
    rows = {line: row for line, row in enumerate(first_rows, start=1) if row}
    header_line = find_header_line(rows)
    header = rows.get(header_line, [])
    widths_below = [len(row) for line, row in rows.items() if line > header_line]
    gives_table = len(header) > 1 and widths_below.count(len(header)) >= len(widths_below) / 2
    n_names = sum(_looks_like_name(cell) for cell in header)
    return gives_table, n_names


def _looks_like_name(cell: str) -> bool:
    has_delimiter = any(delimiter in cell for delimiter in DELIMITERS)
    return not has_delimiter and not is_number(cell.strip())
