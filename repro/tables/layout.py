"""Find the header and the runs among a sheet's rows, which may also hold titles, notes and totals."""

import math
import re
import statistics
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from repro.errors import DataWarning, InputError
from repro.tables.cells import (
    Readings,
    Rows,
    is_blank,
    is_number,
    number_readings,
    plain_words,
    unescape_formula,
)
from repro.tables.columns import AMOUNT_COLUMNS, TEXT_COLUMNS, standard_name
from repro.tables.quantities import parse_duration, parse_size, quantity_readings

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


def line_error(path: Path, line: int, problem: str) -> InputError:
    """Create the error for a problem on one line of a file."""
    return InputError(f"{path}, line {line}: {problem}")


def find_layout(path: Path, all_rows: Rows) -> Layout:
    """Find the header, the names of the columns and the runs. Each note or total gives a `DataWarning`.

    Args:
        path: the file's name, for messages.
        all_rows: the rows of its sheet that are not blank.

    Returns:
        The sheet's layout.

    Raises:
        InputError: if the header is missing or unclear, or if a row has the wrong number of cells.
    """
    rows = {
        line: row
        for line, row in all_rows.items()
        if not all(map(is_blank, row)) and not RULE.fullmatch("".join(row))
    }
    if not rows:
        return Layout(header_line=0, positions={}, cells=pd.DataFrame())
    header_line = find_header_line(rows)
    _refuse_runs_above_header(path, rows, header_line)
    runs = _select_runs(path, rows, header_line)
    positions = _name_columns(path, rows[header_line], header_line, runs)
    columns = {name: [row[position] for row in runs.values()] for name, position in positions.items()}
    lines = pd.Index(runs.keys(), name=f"{path}, line")
    return Layout(header_line, positions, pd.DataFrame(columns, lines, dtype=object))


def find_header_line(rows: Rows) -> int:
    """Choose the header among the first rows.

    A row that is as full as a typical row is preferred. Next comes the number of standard column names in
    it, and then its number of cells that are not numbers. A tie goes to the earlier row.

    Args:
        rows: the rows of a sheet that are not blank.

    Returns:
        The header's line number, or 0 if there are no rows.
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
            raise line_error(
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
            raise line_error(path, line, f"{problem} {advice}")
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
        raise line_error(path, header_line, "this must be the header, with a name for each column.")
    advice = "Give each column a name of its own."
    name_counts = Counter(names.values())
    for position, name in names.items():
        if not name:
            raise line_error(path, header_line, f"column {position + 1} has values but no name. {advice}")
        if name_counts[name] > 1:
            raise line_error(path, header_line, f'the header has "{name}" twice. {advice}')
    return {name: position for position, name in names.items()}
