"""Find the header and the runs among a sheet's rows, which may also hold titles, notes and totals."""

import re
import statistics
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from repro.errors import DataWarning, InputError
from repro.tables.cells import Rows, WorkbookNumber, is_blank, is_number, unescape_formula
from repro.tables.columns import AMOUNT_COLUMNS, TEXT_COLUMNS, standard_name
from repro.tables.quantities import parse_duration
from repro.tables.roles import names_job_id
from repro.tables.summary_rows import summary_lines

MAX_ROWS_SEARCHED = 60  # for the header and the delimiter; a title is much shorter than this
MAX_TITLE_CELLS = 2  # A row such as "Exported,2024" above the header is a title, though it has a number.
MIN_ROWS_BELOW_UNITS = 2  # It takes this number of rows to show that a column is numeric.
PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
RULE = re.compile(r"[-=+:| ]*[-=]{3}[-=+:| ]*")  # a line drawn under a header
SLURM_STEP = re.compile(r"(?P<job>[0-9][0-9_+]*)\.(batch|extern|interactive|[0-9]+|[a-z]*\+)")
USER_STACK_LEVEL = 7  # from the function that warns to the caller of `read_runs`
MAX_WARNINGS = 10  # More rows that are left out share one warning.


@dataclass(frozen=True)
class Layout:
    """Where a sheet has its header, columns and runs.

    Attributes:
        header_line: the header's line number, or 0 if the sheet is blank.
        positions: for each column's name, its position in a row, from 0.
        runs: the rows that are runs, without spaces around their cells. None is shorter than the header.
    """

    header_line: int
    positions: dict[str, int]
    runs: Rows

    def column(self, name: str) -> dict[int, str]:
        """Get the cells of one column, by line number."""
        position = self.positions[name]
        return {line: row[position] for line, row in self.runs.items()}


def line_error(path: Path, line: int, problem: str) -> InputError:
    """Create the error for a problem on one line of a file."""
    return InputError(f"{path}, line {line}: {problem}")


def find_layout(path: Path, all_rows: Rows) -> Layout:
    """Find the header, the names of the columns and the runs. Each note or total gives a `DataWarning`.

    Args:
        path: the file's name, for messages.
        all_rows: the rows of its sheet.

    Returns:
        The sheet's layout.

    Raises:
        InputError: if the header is missing or unclear, or if a row has the wrong number of cells.
    """
    rows = {}
    for line, row in all_rows.items():
        cells = [_strip_padding(cell) for cell in row]
        if any(cells) and not RULE.fullmatch("".join(cells)):
            rows[line] = cells
    if not rows:
        return Layout(header_line=0, positions={}, runs={})
    header_line = find_header_line(rows)
    _refuse_runs_above_header(path, rows, header_line)
    runs = _select_runs(path, rows, header_line)
    positions = _name_columns(path, rows[header_line], header_line, runs)
    _refuse_second_header(path, runs, list(positions.values()))
    return Layout(header_line, positions, runs)


def find_header_line(rows: Rows) -> int:
    """Choose the header among the first rows.

    A row that is as full as a typical row is preferred. Next comes the number of standard column names in
    it, and then its number of cells that are not numbers. A tie goes to the earlier row.

    Args:
        rows: a sheet's rows.

    Returns:
        The header's line number, or 0 if all rows are blank.
    """
    lines_with_text = (line for line, row in rows.items() if any(row))
    lines = list(islice(lines_with_text, MAX_ROWS_SEARCHED))
    if not lines:
        return 0
    typical_width = statistics.median_high(len(_words(rows[line])) for line in lines)
    return max(lines, key=lambda line: _score_header(rows[line], typical_width))


def _score_header(row: list[str], typical_width: int) -> tuple[bool, int, int]:
    words = _words(row)
    n_standard = 0
    if len(words) > 1:  # A single word, such as "Job", may be a title.
        n_standard = sum(standard_name(word) in TEXT_COLUMNS + AMOUNT_COLUMNS for word in words)
    width = len(words)
    if not row[0]:  # A saved index has no name, but it is a column.
        width += 1
    is_full = width >= typical_width or n_standard > 1
    n_not_numbers = sum(not is_number(word) for word in words)
    return is_full, n_standard, n_not_numbers


def _words(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _strip_padding(cell: str) -> str:
    if isinstance(cell, WorkbookNumber):
        return cell  # `strip` would turn it into a plain string.
    return cell.strip(PADDING)


def _filled_cells(row: list[str]) -> list[str]:
    return [cell for cell in row if cell]


def _refuse_runs_above_header(path: Path, rows: Rows, header_line: int) -> None:
    n_names = len(_filled_cells(rows[header_line]))
    if n_names <= MAX_TITLE_CELLS:
        return
    for line, row in rows.items():
        if line < header_line and len(_filled_cells(row)) >= n_names and any(map(is_number, row)):
            raise line_error(
                path, line, f"this looks like a run, but the header is below it, on line {header_line}."
            )


def _select_runs(path: Path, rows: Rows, header_line: int) -> Rows:
    """The rows below the header, without notes, totals, steps of a run and repeats of the header."""
    header = rows[header_line]
    below = {line: row for line, row in rows.items() if line > header_line and row != header}
    reasons = {}
    padded = {}
    for line, row in below.items():
        if _is_note(row, header):
            reasons[line] = f'"{_filled_cells(row)[0]}" is not a run'
        else:
            padded[line] = row + [""] * (len(header) - len(row))
    steps = _slurm_steps(path, header, padded)
    runs = {line: row for line, row in padded.items() if line not in steps}
    for line in summary_lines([standard_name(name) for name in header], runs):
        reasons[line] = f'"{_filled_cells(runs.pop(line))[0]}" is not a run but a total or an average'
    _warn_of_rows_left_out(path, reasons)

    for line in runs:
        if not _fits_header(below[line], header):
            problem = f"{len(below[line])} values, but the header on line {header_line} has {len(header)}. "
            if len(below[line]) < len(header) and line == max(below):
                problem += "The file may be cut short. Complete this row, or delete it."
            else:
                problem += "Put quotation marks round a value that holds the delimiter, and leave an unknown one empty."
            raise line_error(path, line, problem)
    return runs


def _slurm_steps(path: Path, header: list[str], rows: Rows) -> set[int]:
    """The lines on which sacct lists a step, such as 123.batch, of a run that has its own row."""
    position = next((each for each, name in enumerate(header) if names_job_id(name)), None)
    if position is None:
        return set()
    ids = {row[position] for row in rows.values()}
    steps = set()
    for line, row in rows.items():
        step = SLURM_STEP.fullmatch(row[position])
        if step and step["job"] in ids:
            steps.add(line)
    if steps:
        message = (
            f"{path}: {len(steps)} rows, such as {rows[min(steps)][position]} on line {min(steps)}, are steps "
            "of a run, and are left out. `sacct -X` lists only the runs."
        )
        warnings.warn(message, DataWarning, stacklevel=USER_STACK_LEVEL)
    return steps


def _warn_of_rows_left_out(path: Path, reasons: dict[int, str]) -> None:
    lines = sorted(reasons)
    messages = [f"{path}, line {line}: {reasons[line]}, and is left out." for line in lines[:MAX_WARNINGS]]
    if lines[MAX_WARNINGS:]:
        listed = ", ".join(map(str, lines[MAX_WARNINGS:]))
        messages.append(f"{path}: more notes or totals are left out, on lines {listed}.")
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=USER_STACK_LEVEL)


def _is_note(row: list[str], header: list[str]) -> bool:
    """Whether a row is a comment that starts with #, or has nothing but text in its first cell."""
    filled = _filled_cells(row)
    if filled[0].startswith("#") and len(row) != len(header):
        return True
    has_only_first_cell = filled == row[:1]
    return has_only_first_cell and len(_filled_cells(header)) > 1 and not is_number(row[0])


def _fits_header(row: list[str], header: list[str]) -> bool:
    """Whether a row has a cell under each name, and no value past the end of the header."""
    has_extra_values = any(row[len(header) :])
    lacks_named_cells = any(header[len(row) :])
    return not has_extra_values and not lacks_named_cells


def _name_columns(path: Path, header: list[str], header_line: int, runs: Rows) -> dict[str, int]:
    """The position of each column that has a name or a value."""
    names = {}
    for position, cell in enumerate(header):
        if cell:
            names[position] = standard_name(unescape_formula(cell))
        elif any(row[position] for row in runs.values()):
            # pandas and R save their index as a first column with no name.
            names[position] = "row" if position == 0 else ""

    if len(names) == 1 and runs and all(len(row[0].split()) > 1 for row in [header, *runs.values()]):
        problem = "no comma, semicolon, tab or bar separates the columns. Put one of those between them."
        raise line_error(path, header_line, problem)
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


def _refuse_second_header(path: Path, runs: Rows, positions: list[int]) -> None:
    """Refuse a first run that has no number or duration, and has text in every column that is otherwise numeric."""
    if len(runs) <= MIN_ROWS_BELOW_UNITS:
        return
    first_line = next(iter(runs))
    first_row, *other_rows = runs.values()
    if any(is_number(cell) or parse_duration(cell) is not None for cell in first_row):
        return
    cells_above_numbers = []
    for position in positions:
        if all(is_number(row[position]) for row in other_rows):
            cells_above_numbers.append(first_row[position])
    if cells_above_numbers and not any(map(is_blank, cells_above_numbers)):
        raise line_error(
            path, first_line, "this looks like a second header, or a row of units. Keep one header row."
        )
