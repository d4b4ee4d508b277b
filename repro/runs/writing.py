"""Write runs as CSV, and add them to a file that the user also edits."""

import csv
import io
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from repro import files
from repro.errors import InputError
from repro.runs.cells import disarmed, readings, restored
from repro.runs.columns import folded
from repro.runs.reading import Table
from repro.runs.sheets import Sheet, read_sheet


def as_csv(table: pd.DataFrame) -> str:
    return _text([map(_cell, table.columns), *(map(_cell, row) for row in table.itertuples(index=False))])


def add_runs(path: Path, runs: pd.DataFrame, decimal: str | None = None) -> tuple[int, int]:
    """Add the runs that the file lacks, and complete those that are unfinished or have blanks. Returns both counts.

    The file keeps its other cells, its delimiter, decimal mark and encoding. It changes whole or not at all.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        sheet = (table := _open(path, decimal)).sheet
        before = table.frame()  # a file that cannot be read is not written to
        counts = _merge(table, before, runs, decimal or _mark(table))
        if any(counts):
            text = _text(sheet.rows.values(), sheet.delimiter, sheet.newline)
            with warnings.catch_warnings(action="ignore"):
                _require_unharmed(before, Table(sheet, decimal))
            try:
                files.replace(path, text.encode(sheet.encoding))
            except UnicodeEncodeError:
                files.replace(path, text.encode("utf-8-sig"))
    return counts


def stored_runs(path: Path, decimal: str | None = None) -> pd.DataFrame:
    """The runs of a file that `add_runs` can add to, which may not exist yet."""
    runs = _open(path, decimal).frame()
    return runs.reindex(columns=list(dict.fromkeys(["run_id", "status", *runs])))


def _open(path: Path, decimal: str | None) -> Table:
    sheet = read_sheet(path) if path.exists() else Sheet(path, {}, ",")
    if not sheet.delimiter or path.suffix.lower() == ".xlsx":
        raise InputError(f"Runs cannot be added to the workbook {path} without harm to it. Name a CSV file.")
    with warnings.catch_warnings(action="ignore"):  # of notes and totals, which stay where they are
        return Table(sheet, decimal)


def _mark(table: Table) -> str:
    return min(table.marks) if len(table.marks) == 1 else "," if table.sheet.delimiter == ";" else "."


def _merge(table: Table, before: pd.DataFrame, runs: pd.DataFrame, mark: str) -> tuple[int, int]:
    rows, places = table.sheet.rows, {name: at for at, name in table.names.items()}
    header = rows.setdefault(table.line, [])
    repeats, spelt = [row for row in rows.values() if row == header and row is not header], {}
    for name in runs:
        spelt[name] = (
            name if name in places else next((each for each in places if folded(each) == folded(name)), name)
        )
        if spelt[name] not in places:
            places[name] = len(header)
            for row in (header, *repeats):
                row.append(disarmed(name))
    for line in table.body:
        rows[line] += [""] * (len(header) - len(rows[line]))
    lines = {restored(cell): line for line, cell in table.columns.get("run_id", {}).items()}
    stored = dict(zip(table.body, before.to_dict("records"), strict=True))
    last, added, completed, differing = max(rows), 0, 0, []
    for run in runs.to_dict("records"):
        if run["run_id"] not in lines:
            lines[run["run_id"]] = last + (added := added + 1)
            rows[last + added] = [""] * len(header)
        row, old = rows[lines[run["run_id"]]], stored.get(lines[run["run_id"]], {})
        finished = old.get("status") == "incomplete" != run["status"]
        new = {
            name: value
            for name, value in run.items()
            if pd.notna(value) and (finished or not row[places[spelt[name]]].strip())
        }
        if run["status"] == "incomplete" and old.get("status", "incomplete") != "incomplete":
            continue  # an earlier copy of a log that has since finished
        for name, value in new.items():
            row[places[spelt[name]]] = _cell(value, mark, table.sheet.delimiter)
        completed += bool(old and new)
        if not finished and any(
            abs(old.get(name, np.nan) - (run.get(name) or np.nan)) > 0.01 for name in ("runtime_s", "cpu_s")
        ):
            differing.append(run["run_id"])
    if differing:
        message = f"{len(differing)} runs, such as {differing[0]}, have other times in {table.path}, which are kept."
        warnings.warn(f"{message} Delete their rows to import them anew.", stacklevel=3)
    return added, completed


def _require_unharmed(before: pd.DataFrame, table: Table) -> None:
    """New numbers could change how old ones like 1.234 are read."""
    after = table.frame()[: len(before)]
    settled = before.get("status", pd.Series("", before.index)) != "incomplete"
    for name in before.select_dtypes("number").columns.intersection(after.select_dtypes("number").columns):
        if (settled & before[name].notna() & (before[name] != after[name])).any():
            raise InputError(f"New runs would change how {name} is read in {table.path}. Give --decimal.")


def _cell(value: object, mark: str = ".", delimiter: str = ",") -> str:
    if isinstance(value, str):
        return disarmed(value)
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    text = np.format_float_positional(value, trim="-").replace(".", mark)
    # 1.234 is only plain in a standard CSV file. Elsewhere one more digit shows that it is not a thousand.
    return text + "0" * ((mark, delimiter) != (".", ",") and len(set(readings(text).values())) > 1)


def _text(rows: Iterable[Iterable[str]], delimiter: str = ",", newline: str = "\n") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(rows)
    return text.getvalue()
