"""Write runs as CSV, and add them to a file that the user also edits."""

import codecs
import logging
import re
import warnings
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock

from repro import files
from repro.errors import DataWarning, InputError
from repro.tables.cells import unescape_formula
from repro.tables.column_option import Columns
from repro.tables.interpreting import interpret
from repro.tables.outcomes import outcome_of
from repro.tables.reading import TIME_COLUMNS, ParsedSheet, report_decisions
from repro.tables.sheet_editor import SheetEditor, format_cell
from repro.tables.sheets import Sheet, parse_sheet
from repro.tables.table_layout import PADDING

TIME_TOLERANCE_S = 0.01  # A spreadsheet may have rounded a stored time to two decimals.
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")

Run = dict[str, Any]  # One run's values, by the name of their column.

logger = logging.getLogger(__name__)


class RunCounts(NamedTuple):
    """How many runs were `added` to a file, and how many of its stored runs were `completed`."""

    added: int
    completed: int


def as_csv(table: pd.DataFrame) -> str:
    """Format a table as standard CSV, with no cell that a spreadsheet would run as a formula.

    Args:
        table: any table. Its index is not written.

    Returns:
        The text, with a header row.
    """
    rows = [table.columns, *table.itertuples(index=False)]
    return "".join((",".join(map(format_cell, row)) or '""') + "\n" for row in rows)


def add_runs(
    path: Path, runs: pd.DataFrame, decimal: str | None = None, encoding: str | None = None
) -> RunCounts:
    """Add the runs that a file lacks, and complete its runs that are unfinished or have blanks.

    Every other cell keeps its bytes. The file changes completely or not at all, and only if it then reads
    back right. If a finished run has another time in the file, that time is kept, with a `DataWarning`.
    A run that is stored as succeeded takes a new status that says it was not.

    Args:
        path: a CSV file, which is created if it does not exist.
        runs: a runs table with the columns `run_id` and `status`.
        decimal: the file's decimal mark, "." or ",", if its numbers do not show it.
        encoding: the file's encoding. By default it is detected, and a new file gets UTF-8.

    Returns:
        The number of runs added, and the number completed.

    Raises:
        InputError: if the file is not CSV or cannot be read, if its encoding lacks a letter of the new runs,
            or if they would change how its old runs are read.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), _quietly():
        old_data = path.read_bytes() if path.exists() else b""
        table = ParsedSheet(_open_csv(path, old_data, encoding), decimal)
        stored = table.to_frame()  # This raises an error first, so an unreadable file is never written to.
        editor = SheetEditor(table)
        counts, conflicting_ids = _merge(editor, table, stored, runs)
        if counts.added or counts.completed:
            data = _encode(editor.text(), table.sheet, old_data, encoding)
            written = parse_sheet(path, data, _codec(table.sheet, encoding))
            _require_same_runs(table, stored, ParsedSheet(written, decimal), counts)
            files.replace(path, data)
            if (
                not written.encoding.startswith("utf")
                and parse_sheet(path, data, encoding).rows != written.rows
            ):
                logger.warning(
                    f"{path} is written as {written.encoding}. To read it, give that as --encoding."
                )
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
    """Read the runs of a file that `add_runs` will add to.

    Args:
        path: a CSV file. It may be empty, or not exist yet.
        decimal: as for `read_runs`.
        encoding: as for `read_runs`.
        columns: as for `read_runs`.
        verbatim: the columns whose text is wanted exactly as it is.
        to_be_written: texts that will be added, such as a job's name. The file's encoding must hold them.
        to_learn_from: whether to report what was decided and left out, as `read_runs` does.

    Returns:
        A runs table whose first columns are `run_id` and `status`, even if the file lacks them.

    Raises:
        InputError: if the file is not CSV or cannot be read, or its encoding lacks a letter of those texts.
    """
    data = path.read_bytes() if path.exists() else b""
    sheet = _open_csv(path, data, encoding)
    if to_be_written:
        _encode(" ".join(to_be_written), sheet, data, encoding)
    with nullcontext() if to_learn_from else _quietly():
        table = ParsedSheet(sheet, decimal, columns, verbatim)
        runs = table.to_frame()
        if len(runs):
            runs = interpret(runs, columns)
    if to_learn_from:
        report_decisions(table, runs, is_encoding_given=bool(encoding))
    first_columns = ["run_id", "status"]
    other_columns = [name for name in runs if name not in first_columns]
    return runs.reindex(columns=first_columns + other_columns)


def _quietly() -> warnings.catch_warnings:
    """Read with no warning about notes and totals, because they stay in the file."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def _open_csv(path: Path, data: bytes, encoding: str | None) -> Sheet:
    sheet = parse_sheet(path, data, encoding)
    if not sheet.delimiter or path.suffix.lower() == ".xlsx":
        raise InputError(
            f"Runs cannot be added to the workbook or report {path} without harm. Name a CSV file."
        )
    return sheet


def _merge(
    editor: SheetEditor, table: ParsedSheet, stored: pd.DataFrame, runs: pd.DataFrame
) -> tuple[RunCounts, list[str]]:
    """Edit the sheet. The result also has the ids of the runs that are stored with other times."""
    editor.add_missing_columns(runs.columns)
    lines = {}
    if "run_id" in table.layout.positions:
        lines = {
            _id_key(unescape_formula(cell)): line for line, cell in table.layout.column("run_id").items()
        }
    stored_by_line = dict(zip(table.layout.runs, stored.to_dict("records"), strict=True))
    n_added = 0
    n_completed = 0
    conflicting_ids = []
    for run in runs.to_dict("records"):
        run_id = _id_key(run["run_id"])
        if run_id not in lines:
            lines[run_id] = editor.add_row()
            n_added += 1
        line = lines[run_id]
        stored_run = stored_by_line.get(line, {})
        was_incomplete = _is_incomplete(stored_run.get("status"))
        if run["status"] == "incomplete" and "status" in stored_run and not was_incomplete:
            continue  # It comes from an early copy of a log, and has finished since.
        has_just_finished = was_incomplete and run["status"] != "incomplete"
        has_changed = editor.write_values(line, run, overwrite=has_just_finished)
        if stored_run.get("status") == "succeeded" and run["status"] in ("failed", "killed"):
            has_changed = editor.write_values(line, {"status": run["status"]}, overwrite=True)
        if stored_run and has_changed:
            n_completed += 1
        if not has_just_finished and _times_differ(run, stored_run):
            conflicting_ids.append(run_id)
    return RunCounts(n_added, n_completed), conflicting_ids


def _id_key(run_id: object) -> str:
    return str(run_id).strip(PADDING)


def _is_incomplete(status: object) -> bool:
    return outcome_of("status", status) == "incomplete"


def _times_differ(run: Run, stored_run: Run) -> bool:
    for name in TIME_COLUMNS:
        # A time that is missing becomes NaN, and a difference of NaN is never over the tolerance.
        new_time = run.get(name) or np.nan
        stored_time = stored_run.get(name, np.nan)
        if abs(stored_time - new_time) > TIME_TOLERANCE_S:
            return True
    return False


def _codec(sheet: Sheet, given_encoding: str | None) -> str:
    return "utf-8" if sheet.encoding == "ascii" and not given_encoding else sheet.encoding


def _encode(text: str, sheet: Sheet, old_data: bytes, given_encoding: str | None) -> bytes:
    """The file's new bytes. They are never in another encoding, because the old one may be a wrong guess."""
    encoding = _codec(sheet, given_encoding)

    def encode(characters: str) -> bytes:
        if encoding == "utf-16" and old_data.startswith(codecs.BOM_UTF16_BE):
            return codecs.BOM_UTF16_BE + characters.encode("utf-16-be")
        return characters.encode(encoding)

    advice = "Give its --encoding if that is wrong, or else save it as UTF-8."
    if old_data and encode("".join(sheet.sources.values())) != old_data:
        raise InputError(f"{sheet.path} cannot be written again as {encoding} without a change. {advice}")
    try:
        data = encode(text)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{sheet.path} is read as {encoding}, which lacks the {error.object[error.start]!a} of a new run. {advice}"
        ) from None
    # With control characters, text is taken for a binary file unless it has a byte order mark.
    if encoding == "utf-8" and CONTROL_CHARACTER.search(text) and not data.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + data
    return data


def _require_same_runs(old: ParsedSheet, before: pd.DataFrame, new: ParsedSheet, counts: RunCounts) -> None:
    """Check that the edited file has every run, with the old numbers. New ones could change how 1.234 is read."""
    path = old.sheet.path
    if len(new.layout.runs) != len(before) + counts.added or not new.layout.positions.keys() >= set(before):
        raise InputError(
            f"With the new runs, the rows of {path} would be read differently. "
            "Delete its notes and totals, or name another file."
        )
    after = new.to_frame()[: len(before)]
    was_finished = ~before.get("status", pd.Series("", before.index)).map(_is_incomplete).astype(bool)
    numeric = before.select_dtypes("number").columns.intersection(after.select_dtypes("number").columns)
    newly_converted = new.converted_units().keys() - old.converted_units().keys()  # as 512m does to 2g
    for name in numeric.difference(list(newly_converted)):
        has_changed = before[name].notna() & (before[name] != after[name])
        if (was_finished & has_changed).any():
            raise InputError(f"New runs would change how {name} is read in {path}. Give --decimal.")
