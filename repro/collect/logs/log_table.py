"""Write logged runs as a runs table, and what was wrong with their files as sentences."""

from collections.abc import Mapping, Sequence

import pandas as pd

from repro.collect.logs.records import LoggedRun

# The table always has these columns. It has any other only if some run has a value for it.
TEXT_COLUMNS = ["run_id", "job", "status", "started_at"]
NUMBER_COLUMNS = ["runtime_s", "cpu_s", "cpu_cycles", "input_bytes", "mappers", "reducers", "nodes"]
OPTIONAL_TEXT_COLUMNS = ["instance_type", "estimated"]

MAX_FILES_PER_MESSAGE = 20
MAX_EXACT_INTEGER = 2**53  # from here on, a float cannot hold every integer


def sentences(sources_by_clause: Mapping[str, Sequence[str]]) -> list[str]:
    """Make a sentence like "a.log, b.log: it is empty." for each clause."""
    result = []
    for clause, sources in sources_by_clause.items():
        names = ", ".join(sources[:MAX_FILES_PER_MESSAGE])
        if len(sources) > MAX_FILES_PER_MESSAGE:
            names += f" and {len(sources) - MAX_FILES_PER_MESSAGE} more"
        result.append(f"{names}: {clause}.")
    return result


def runs_table(runs: Sequence[LoggedRun]) -> pd.DataFrame:
    """Make a table with a row for each run, and with the types that `read_runs` would give it."""
    rows = [run.row | {"estimated": " ".join(run.estimates) or None} for run in runs]
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    usual_columns = TEXT_COLUMNS + NUMBER_COLUMNS
    other_columns = [name for name in table.columns if name not in usual_columns]
    table = table.reindex(columns=usual_columns + other_columns)
    table["job"] = table["job"].map(_clean_job_name, na_action="ignore")
    for name in NUMBER_COLUMNS + other_columns:
        if name not in OPTIONAL_TEXT_COLUMNS:
            table[name] = _as_numbers(table[name])
    return table


def _clean_job_name(name: object) -> str | None:
    """JSON can hold half of a surrogate pair, which cannot be written as UTF-8."""
    text = str(name).encode(errors="replace").decode().strip()
    return text or None


def _as_numbers(column: pd.Series) -> pd.Series:
    """Give a column the type that `read_runs` would: integers if every value is one, and otherwise floats."""
    values = pd.to_numeric(column).astype(float)
    is_integer = (values % 1 == 0) & (values.abs() < MAX_EXACT_INTEGER)
    return values.astype(int) if is_integer.all() else values
