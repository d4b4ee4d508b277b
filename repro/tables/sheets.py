"""Read a text file or a workbook as rows of cells, and find the header and the runs among titles, notes and totals."""

import codecs
import csv
import datetime
import io
import math
import re
import statistics
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import chardet
import pandas as pd

from repro.errors import DataWarning, InputError, option
from repro.tables.cells import (
    Readings,
    Rows,
    WorkbookNumber,
    is_blank,
    is_number,
    number_readings,
    parse_duration,
    parse_size,
    plain_words,
    quantity_readings,
    unescape_formula,
)
from repro.tables.columns import AMOUNT_COLUMNS, TEXT_COLUMNS, standard_name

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

MAX_ROWS_SEARCHED = 60  # for the header and the delimiter; a title is much shorter than this
MAX_TITLE_CELLS = 2  # A row such as "Exported,2024" above the header is a title, though it has a number.
PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
RULE = re.compile(r"[-=+:| ]*[-=]{3}[-=+:| ]*")  # a line drawn under a header
USER_STACK_LEVEL = 6  # from the function that warns to the caller of `read_runs`
MAX_WARNINGS = 10  # More rows that are left out share one warning.

# Labels that no job has.
TOTAL = (
    r"(grand |sub ?-?)?totals?|average|avg|gesamt(summe|ergebnis)?|(zwischen)?summe|mittelwert|durchschnitt|moyenne"
    r"|total g[ée]n[ée]ral|promedio|totale|totaal|gemiddelde|razem|итого?|всего|среднее"
    r"|合计|合計|总计|總計|小计|小計|平均值?|합계|평균"
)
SURE_LABEL = re.compile(rf"({TOTAL}):?")
# Labels that count if only one row has them. A job may be called "sum" or "sales total", but then it runs again.
STATISTIC = r"sum|mean|median|min(imum)?|max(imum)?|count|st(an)?d(ard)?\.? ?(dev(iation)?)?"
LIKELY_LABEL = re.compile(rf"(({TOTAL}|{STATISTIC})( \(.*\))?|.* ({TOTAL})):?")
MIN_ROWS_SUMMED = 3  # A run of 3 GB may well take as long as those of 1 and 2 GB together.
SUM_TOLERANCE = 0.001  # relative, since the numbers may be shown rounded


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


@dataclass(frozen=True)
class Layout:
    """Where a sheet has its header, columns and runs.

    Attributes:
        header_line: the header's line number, or 0 if the sheet is blank.
        positions: for each column's name, its position in a row, from 0.
        cells: the text of the runs, by line number. The name of the index lets a message say where a cell is.
    """

    header_line: int
    positions: dict[str, int]
    cells: pd.DataFrame


def _line_error(path: Path, line: int, problem: str) -> InputError:
    """Create the error for a problem on one line of a file."""
    return InputError(f"{path}, line {line}: {problem}")


def read_bytes(path: Path) -> bytes:
    """Read a table's file, or raise an `InputError` if it cannot be read or is too large."""
    try:
        _require_at_most(path, path.stat().st_size, MAX_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        advice = " For a folder of logs, use `repro import`." if path.is_dir() else ""
        raise InputError(f"Cannot read {path}: {error.strerror}.{advice}") from None


def parse_sheet(path: Path, data: bytes, encoding: str | None = None) -> Sheet:
    """Find the rows of a text, or of a workbook's first sheet with a table. The content decides, and not the name."""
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
        raise _line_error(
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
        raise _line_error(sheet.path, line, f"{error}. Look for a stray quotation mark.") from None


def _score_delimiter(text: str, delimiter: str) -> tuple[bool, int]:
    """Rank a delimiter: first by whether it gives a table, and then by the number of names in its header.

    It gives a table if the header has several columns, and at least half the rows below have as many.
    """
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    rows = dict(enumerate(islice(filter(any, reader), MAX_ROWS_SEARCHED), start=1))
    header_line = _find_header_line(rows)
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


def find_layout(path: Path, all_rows: Rows) -> Layout:
    """Find the header, the names of the columns and the runs. Each note or total gives a `DataWarning`."""
    rows = {
        line: row
        for line, row in all_rows.items()
        if not all(map(is_blank, row)) and not RULE.fullmatch("".join(row))
    }
    if not rows:
        return Layout(header_line=0, positions={}, cells=pd.DataFrame())
    header_line = _find_header_line(rows)
    _refuse_runs_above_header(path, rows, header_line)
    runs = _select_runs(path, rows, header_line)
    positions = _name_columns(path, rows[header_line], header_line, runs)
    columns = {name: [row[position] for row in runs.values()] for name, position in positions.items()}
    lines = pd.Index(runs.keys(), name=f"{path}, line")
    return Layout(header_line, positions, pd.DataFrame(columns, lines, dtype=object))


def _find_header_line(rows: Rows) -> int:
    """Choose the header among the first rows.

    A row that is as full as a typical row is preferred. Next comes the number of standard column names in
    it, and then its number of cells that are not numbers. A tie goes to the earlier row.
    """
    lines = list(islice(rows, MAX_ROWS_SEARCHED))
    if not lines:
        return 0
    typical_width = statistics.median_high(len(_filled_cells(rows[line])) for line in lines)
    return max(lines, key=lambda line: _score_header(rows[line], typical_width))


def _score_header(row: list[str], typical_width: int) -> tuple[bool, int, int]:
    words = _filled_cells(row)
    n_standard = 0
    if len(words) > 1:  # A single word, such as "Job", may be a title.
        n_standard = sum(standard_name(word) in TEXT_COLUMNS + AMOUNT_COLUMNS for word in words)
    width = len(words) + (not row[0])  # A saved index has no name, but it is a column.
    return width >= typical_width or n_standard > 1, n_standard, sum(not is_number(word) for word in words)


def _filled_cells(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _refuse_runs_above_header(path: Path, rows: Rows, header_line: int) -> None:
    full_width = max(len(_filled_cells(rows[header_line])), MAX_TITLE_CELLS + 1)
    for line, row in rows.items():
        if line < header_line and len(_filled_cells(row)) >= full_width and any(map(is_number, row)):
            raise _line_error(
                path, line, f"this looks like a run, but the header is below it, on line {header_line}."
            )


def _select_runs(path: Path, rows: Rows, header_line: int) -> Rows:
    """The rows below the header, without notes, totals and repeats of the header. None is shorter than it."""
    header = rows[header_line]
    below = {line: row for line, row in rows.items() if line > header_line and row != header}
    runs = {
        line: row + [""] * (len(header) - len(row))
        for line, row in below.items()
        if not _is_note(row, header)
    }
    for line in _totals(header, runs):
        del runs[line]

    left_out = [line for line in below if line not in runs]
    messages = [
        f'{path}, line {line}: "{next(filter(None, below[line]))}" is not a run but a note, a total or an average, '
        "and is left out."
        for line in left_out[:MAX_WARNINGS]
    ]
    if more := left_out[MAX_WARNINGS:]:
        messages.append(f"{path}: {len(more)} more notes or totals are left out, from line {more[0]} on.")
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=USER_STACK_LEVEL)

    for line in runs:
        row = below[line]
        if any(row[len(header) :]) or any(header[len(row) :]):
            advice = (
                "Put quotation marks round a value that holds the delimiter, and leave an unknown one empty."
            )
            if len(row) < len(header) and line == max(below):
                advice = "The file may be cut short. Complete this row, or delete it."
            problem = f"{len(row)} values, but the header on line {header_line} has {len(header)}."
            raise _line_error(path, line, f"{problem} {advice}")
    return runs


def _is_note(row: list[str], header: list[str]) -> bool:
    """Whether a row is a comment that starts with #, or has nothing but text in its first cell."""
    if row[0].startswith("#") and len(row) != len(header):
        return True
    return not any(row[1:]) and any(header[1:]) and not is_number(row[0])


def _totals(header: list[str], rows: Rows) -> set[int]:
    """The lines that are labelled as a total or an average, and the last one if it sums up the runs above it."""
    id_positions = [position for position, name in enumerate(header) if standard_name(name) == "run_id"]
    # A row with an id is a run. So a total stays the last row when we add runs below it.
    labels = {
        line: plain_words(next(filter(None, row)))
        for line, row in rows.items()
        if not any(row[each] and not LIKELY_LABEL.fullmatch(plain_words(row[each])) for each in id_positions)
    }
    counts = Counter(labels.values())
    totals = {
        line
        for line, label in labels.items()
        if SURE_LABEL.fullmatch(label) or (counts[label] == 1 and LIKELY_LABEL.fullmatch(label))
    }
    last = max(labels.keys() - totals, default=0)
    above = [row for line, row in rows.items() if line < last and line not in totals]
    return totals | {last} if above and _sums_up(rows[last], above) else totals


def _sums_up(row: list[str], above: list[list[str]]) -> bool:
    """Whether each amount in a row is the sum of its column, and its only text is a label that is new."""
    filled = [(cell, column) for cell, *column in zip(row, *above, strict=False) if not is_blank(cell)]
    labels = [cell for cell, _ in filled if not _amounts(cell)]
    is_label_old = any(cell in labels and cell in column for cell, column in filled)
    has_gap = any(run_cell and not cell for cell, run_cell in zip(row, above[-1], strict=False))
    if (
        len(labels) > 1
        or len(labels) == len(filled)
        or is_label_old
        or len(above) + has_gap < MIN_ROWS_SUMMED
    ):
        return False
    return all(cell in labels or _is_sum(cell, column) for cell, column in filled)


def _is_sum(cell: str, column: list[str]) -> bool:
    return any(
        math.isclose(amount, sum(_amounts(each).get(mark, 0) for each in column), rel_tol=SUM_TOLERANCE)
        for mark, amount in _amounts(cell).items()
    )


def _amounts(cell: str) -> Readings:
    """A cell's value as a number, in seconds or in bytes."""
    return (
        number_readings(cell)
        or quantity_readings(cell, parse_duration)
        or quantity_readings(cell, parse_size)
    )


def _name_columns(path: Path, header: list[str], header_line: int, runs: Rows) -> dict[str, int]:
    """The position of each column that has a name or a value."""
    names = {}
    for position, cell in enumerate(header):
        if cell:
            names[position] = standard_name(unescape_formula(cell))
        elif any(row[position] for row in runs.values()):
            # pandas and R save their index as a first column with no name.
            names[position] = "row" if position == 0 else ""

    if sum(is_number(name) for name in names.values()) >= len(names) / 2:
        raise _line_error(path, header_line, "this must be the header, with a name for each column.")
    advice = "Give each column a name of its own."
    name_counts = Counter(names.values())
    for position, name in names.items():
        if not name:
            raise _line_error(path, header_line, f"column {position + 1} has values but no name. {advice}")
        if name_counts[name] > 1:
            raise _line_error(path, header_line, f'the header has "{name}" twice. {advice}')
    return {name: position for position, name in names.items()}
