"""Write runs as CSV, and add them to a file that the user also edits."""

import codecs
import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock

from repro import files
from repro.errors import DataWarning, InputError, option
from repro.tables.cells import escape_formula, evident_marks, is_ambiguous, number_readings
from repro.tables.columns import RESULT_COLUMNS, folded
from repro.tables.interpreting import outcome_of, with_status
from repro.tables.reading import TIME_COLUMNS, ParsedSheet
from repro.tables.roles import Columns, header_of
from repro.tables.sheets import BYTE_ORDER_MARK, PADDING, Sheet, parse_sheet, read_bytes

TIME_TOLERANCE_S = 0.01  # A spreadsheet may have rounded a stored time to two decimals.
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")

Run = dict[str, Any]  # One run's values, by the name of their column.


class RunCounts(NamedTuple):
    """How many runs were `added` to a file, and how many of its stored runs were `completed`."""

    added: int
    completed: int


def as_csv(table: pd.DataFrame) -> str:
    """Format a table as standard CSV, with no cell that a spreadsheet would run as a formula."""
    rows = [table.columns, *table.itertuples(index=False)]
    return "".join((",".join(map(_format_cell, row)) or '""') + "\n" for row in rows)


def add_runs(
    path: Path, runs: pd.DataFrame, decimal: str | None = None, encoding: str | None = None
) -> RunCounts:
    """Add the runs that a CSV file lacks, and complete its runs that are unfinished or have blanks.

    Every other cell keeps its bytes. The file changes completely or not at all, and only if it then reads back right.
    If a finished run has another time in the file, that time is kept, with a `DataWarning`. A run that is stored as
    succeeded takes a new status that says it was not. A new file is in UTF-8.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), _quietly():
        sheet, old_data = _open_csv(path, encoding)
        table = ParsedSheet(sheet, decimal)
        stored = table.to_frame()  # This raises an error first, so an unreadable file is never written to.
        editor = _Editor(table, runs.columns)
        counts, conflicting_ids = _merge(editor, stored, runs)
        if any(counts):
            data = _encode(editor.text(), sheet, old_data)
            _require_same_runs(
                table, stored, ParsedSheet(parse_sheet(path, data, sheet.encoding), decimal), counts
            )
            files.replace(path, data)
    if conflicting_ids:
        warnings.warn(
            f"{len(conflicting_ids)} runs, such as {conflicting_ids[0]}, have other times in {path}, "
            "which are kept. Delete their rows to import them again.",
            DataWarning,
            stacklevel=2,
        )
    return counts


def stored_runs(
    path: Path,
    decimal: str | None = None,
    encoding: str | None = None,
    *,
    columns: Columns = None,
    verbatim: Collection[str] = (),
    to_be_written: Collection[str] = (),
    to_learn_from: bool = False,
) -> pd.DataFrame:
    """Read a file that `add_runs` will add to, and that need not exist. `run_id` and `status` always come first.

    The `verbatim` columns keep their text, and the file's encoding must hold the texts `to_be_written`. Unless the
    runs are `to_learn_from`, only their status is interpreted, so that no question about a date or a size stops runs
    from being added.
    """
    sheet, data = _open_csv(path, encoding)
    _encode(" ".join(to_be_written), sheet, data)
    with nullcontext() if to_learn_from else _quietly():
        table = ParsedSheet(sheet, decimal, columns, verbatim)
        runs = (
            table.to_runs(is_encoding_given=bool(encoding))
            if to_learn_from
            else with_status(table.to_frame())
        )
    header = header_of(runs)
    has_times = header.named("time", "total_cpu") or (header.named("start") and header.named("end"))
    if sheet.rows and not has_times and runs.columns.intersection(["run_id", *RESULT_COLUMNS]).empty:
        raise InputError(
            f"{path} is not a table of runs: it has no run_id and no running time. Name another file. "
            "If it is one, call its column of times runtime_s, or time_min."
        )
    return runs.reindex(columns=list(dict.fromkeys(["run_id", "status", *runs]))).reset_index(drop=True)


def _quietly() -> warnings.catch_warnings:
    """Read with no warning about notes and totals, because they stay in the file."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def _open_csv(path: Path, encoding: str | None) -> tuple[Sheet, bytes]:
    """The file's sheet, with the encoding in which to write it, and its bytes."""
    data = read_bytes(path) if path.exists() else b""
    sheet = parse_sheet(path, data, encoding)
    if not sheet.delimiter or path.suffix.lower() == ".xlsx":
        raise InputError(f"Runs cannot be added to {path} without harm, as it is not CSV. Name a CSV file.")
    if sheet.encoding == "ascii" and not encoding:
        sheet.encoding = "utf-8"
    return sheet, data


def _format_cell(value: object, mark: str = ".", delimiter: str = ",", *, beside_commas: bool = False) -> str:
    """One value as it stands in a CSV file. It is `beside_commas` if a text in its row, such as "1,5", has one."""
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


class _Editor:
    """Adds rows, values and the columns `names` to a CSV file's text, and leaves every other character as it is.

    Attributes:
        rows: the cells of the header and the runs as they are written, with their own spaces and quotation marks.
    """

    def __init__(self, table: ParsedSheet, names: Iterable[str]) -> None:
        self._sheet = table.sheet
        self._mark = "," if self._sheet.delimiter == ";" else "."
        if table.decimal or len(table.marks) == 1:
            self._mark = table.decimal or min(table.marks)
        header = self._sheet.rows.get(table.layout.header_line, [])
        header_lines = [line for line, row in self._sheet.rows.items() if row == header]
        self.rows = {line: self._split(line) for line in sorted([*header_lines, *table.cells.index])}
        self._new_rows: list[list[str]] = []
        self._width = len(header)
        headers = [self.rows[line] for line in header_lines] or [self.add_row()]

        self._positions = dict(table.layout.positions)
        for name in names:
            alike = [known for known in self._positions if folded(known) == folded(name)]
            self._positions.setdefault(name, self._positions[alike[0]] if alike else self._width)
            if not alike:
                self._width += 1
                for row in headers:
                    row.append(_format_cell(name, delimiter=self._sheet.delimiter))
        for row in self.rows.values():
            row.extend([""] * (self._width - len(row)))

    def add_row(self) -> list[str]:
        """Add a blank row at the end, and return its cells."""
        self._new_rows.append([""] * self._width)
        return self._new_rows[-1]

    def write(self, row: list[str], run: Run, *, overwrite: bool) -> bool:
        """Write a run's known values into a row's blank cells, or all its cells. Return whether that changed it."""
        before = list(row)
        beside_commas = "," in evident_marks(
            number_readings(text) for text in run.values() if isinstance(text, str)
        )
        for name, value in run.items():
            position = self._positions[name]
            if pd.notna(value) and (overwrite or (value != "" and row[position].strip() in ("", '""'))):
                row[position] = _format_cell(
                    value, self._mark, self._sheet.delimiter, beside_commas=beside_commas
                )
        return row != before

    def text(self) -> str:
        """Give the whole text of the file."""
        old = self._sheet.text
        pieces = []
        end = 0
        for line, row in self.rows.items():
            start = self._sheet.spans[line].start
            pieces += [old[end:start], self._sheet.delimiter.join(row)]
            end = start + len(self._source(line))
        pieces.append(old[end:])
        newline = re.split(r"(\r\n?|\n)", old + "\n", maxsplit=1)[1]  # the first that the file has
        if self._new_rows and old.strip(BYTE_ORDER_MARK) and not old.endswith(("\r", "\n")):
            pieces.append(newline)
        return "".join(pieces + [self._sheet.delimiter.join(row) + newline for row in self._new_rows])

    def _source(self, line: int) -> str:
        return self._sheet.text[self._sheet.spans[line]].rstrip("\r\n")

    def _split(self, line: int) -> list[str]:
        mark = re.escape(self._sheet.delimiter)
        return re.findall(rf'( *"(?:[^"]|"")*"|[^{mark}]*){mark}', self._source(line) + self._sheet.delimiter)


def _merge(editor: _Editor, stored: pd.DataFrame, runs: pd.DataFrame) -> tuple[RunCounts, list[str]]:
    """Edit the sheet. The result also has the ids of the runs that are stored with other times."""
    rows = {}
    stored_runs_by_id = {}
    for line, stored_run in stored.to_dict("index").items():
        rows[stored_run.get("run_id")] = editor.rows[line]
        stored_runs_by_id[stored_run.get("run_id")] = stored_run
    n_added = 0
    n_completed = 0
    conflicting_ids = []
    for run in runs.to_dict("records"):
        run_id = str(run["run_id"]).strip(PADDING)
        if run_id not in rows:
            rows[run_id] = editor.add_row()
            n_added += 1
        stored_run = stored_runs_by_id.get(run_id, {})
        was_incomplete = outcome_of(stored_run.get("status")) == "incomplete"
        if run["status"] == "incomplete" and "status" in stored_run and not was_incomplete:
            continue  # It comes from an early copy of a log, and has finished since.
        has_just_finished = was_incomplete and run["status"] != "incomplete"
        has_changed = editor.write(rows[run_id], run, overwrite=has_just_finished)
        if stored_run.get("status") == "succeeded" and run["status"] in ("failed", "killed"):
            has_changed = editor.write(rows[run_id], {"status": run["status"]}, overwrite=True)
        if stored_run and has_changed:
            n_completed += 1
        # A time that is missing becomes NaN, and a difference of NaN is never over the tolerance.
        differences = [abs(stored_run.get(name, np.nan) - (run.get(name) or np.nan)) for name in TIME_COLUMNS]
        if not has_just_finished and any(difference > TIME_TOLERANCE_S for difference in differences):
            conflicting_ids.append(run_id)
    return RunCounts(n_added, n_completed), conflicting_ids


def _encode(text: str, sheet: Sheet, old_data: bytes) -> bytes:
    """The file's new bytes. They are never in another encoding, because the old one may be a wrong guess."""

    def encode(characters: str) -> bytes:
        if sheet.encoding == "utf-16" and old_data.startswith(codecs.BOM_UTF16_BE):
            return codecs.BOM_UTF16_BE + characters.encode("utf-16-be")
        return characters.encode(sheet.encoding)

    problem = f"{sheet.path} is read as {sheet.encoding}, which"
    advice = f"Give its {option('encoding')} if that is wrong, or else save it as UTF-8."
    if old_data and encode(sheet.text) != old_data:
        raise InputError(f"{problem} cannot be written again without a change. {advice}")
    try:
        data = encode(text)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{problem} lacks the {error.object[error.start]!a} of a new run. {advice}"
        ) from None
    # With control characters, text is taken for a binary file unless it has a byte order mark.
    if sheet.encoding == "utf-8" and CONTROL_CHARACTER.search(text):
        return codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8)
    return data


def _require_same_runs(old: ParsedSheet, before: pd.DataFrame, new: ParsedSheet, counts: RunCounts) -> None:
    """Check that the edited file has every run, with the old numbers. New ones could change how 1.234 is read."""
    path = old.sheet.path
    if len(new.cells) != len(before) + counts.added or not set(new.cells) >= set(before):
        raise InputError(
            f"With the new runs, the rows of {path} would be read differently. "
            "Delete its notes and totals, or name another file."
        )
    after = new.to_frame()[: len(before)]
    for name in before.select_dtypes("number").columns.intersection(after.select_dtypes("number").columns):
        is_same_text = old.cells[name].to_numpy() == new.cells[name][: len(before)].to_numpy()
        has_changed = before[name].notna() & is_same_text & (before[name] != after[name].to_numpy())
        if (
            has_changed.any() and old.amounts[name].unit == new.amounts[name].unit
        ):  # 512m changes the unit of 2g.
            raise InputError(f"New runs would change how {name} is read in {path}. Give {option('decimal')}.")
