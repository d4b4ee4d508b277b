"""The runs table: one row for each execution of a job. See docs/api.md for its columns."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from repro.errors import InputError
from repro.models.tables import STATUSES

TEXT = ["run_id", "job", "status", "instance_type", "cpu_model"]
AMOUNTS = ["runtime_s", "cpu_s", "cpu_cycles", "input_bytes", "mappers", "reducers", "nodes"]
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
SAVE_AS = "Save it as CSV in UTF-8, with commas between values and decimal points in numbers."


def read_runs(path: str | Path) -> pd.DataFrame:
    """Read a runs table from a CSV file with one header row. A blank value is unknown, never 0.

    The usual columns are recognised in any case, and checked. Any other column holds numbers if all
    its values are numbers, and text otherwise.
    """
    (line, header), *body = _rows(Path(path)).items()
    if not any(row[-1] for row in [header, *dict(body).values()]):  # a comma at the end of every line
        header, body = header[:-1], [(number, row[:-1]) for number, row in body]
    names = [name.lower() if name.lower() in TEXT + AMOUNTS else name for name in header]
    if names[0] == "":  # the index, as pandas and R save it
        names[0] = "row"
    if len(names) == 1 and re.search(r"[;\t|]", names[0]):
        raise InputError(f"{path} does not separate its columns with commas. {SAVE_AS}")
    if "" in names or len(set(names)) < len(names) or all(map(NUMBER.fullmatch, names)):
        raise InputError(
            f"{path}, line {line}: this must be the header, with a different name for each column."
        )
    for number, row in body:
        if len(row) != len(names):
            raise InputError(
                f"{path}, line {number}: {len(row)} values, but the header on line {line} names {len(names)} "
                f"columns. {SAVE_AS}"
            )
    firsts = {number: next(filter(None, row)) for number, row in body}
    counts = Counter(firsts.values())  # a job may be called "sum", but then it has more runs than one
    for number, label in firsts.items():
        if counts[label] == 1 and TOTAL.fullmatch(label):
            raise InputError(
                f'{path}, line {number}: "{label}" looks like a summary, not a run. Delete that row.'
            )
    table = pd.DataFrame([row for _, row in body], [number for number, _ in body], names, dtype=object)
    return pd.DataFrame({name: _typed(path, table[name]) for name in names}).reset_index(drop=True)


def _rows(path: Path) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    rows = {}
    try:
        reader = csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""), strict=True)
        for row in reader:
            if "".join(row).strip():
                rows[reader.line_num] = [value.strip() for value in row]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS}") from None
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. {SAVE_AS}") from None
    if len(rows) < 2:
        raise InputError(f"{path} holds no runs. It needs a header row, and then one row for each run.")
    return rows


def _typed(path: str | Path, column: pd.Series) -> pd.Series:
    """The column, whose index is its line numbers, as numbers or as text."""

    def refuse(wrong: pd.Series, why: str) -> None:
        if wrong.any():
            raise InputError(
                f'{path}, line {wrong.idxmax()}: {column.name} is "{column[wrong.idxmax()]}", {why}'
            )

    blank = column == ""
    numeric = blank | column.map(NUMBER.fullmatch).notna()
    if column.name == "status":
        column = column.str.lower()
        refuse(~blank & ~column.isin(STATUSES), f"which is none of {', '.join(STATUSES)}.")
    if column.name in AMOUNTS:
        refuse(~numeric, "which is not a plain number. Write it like 1234.5, or leave it blank if unknown.")
        refuse(column.str.startswith("-"), "which is negative. Leave it blank if unknown.")
    if column.name in TEXT or not numeric.all():
        return column.astype(str).mask(blank)
    return pd.to_numeric(column.mask(blank))
