"""Keep the sizes that release 1.0.0 took from Spark's logs apart from real ones.

Its `input_bytes` was the bytes that the tasks read, which may be many times the input's size, or a small part
of it. Later releases put those in `spark_bytes_read`. A Spark run is an old one if it has no value in a column
that they added.
"""

import re
import warnings

import pandas as pd

from repro.errors import DataWarning

SPARK_RUN_ID = re.compile(r"(?:app-\d+-|application_\d+_|local-)\d[\d_]*|spark-[\w-]+")
IMPORTED_COLUMNS = {"cpu_s", "cpu_cycles", "mappers", "reducers"}  # an imported table has them, even blank
NEWER_COLUMNS = ["spark_bytes_read", "failed_jobs", "estimated", "yarn_vcore_s"]
HOW_TO_RENEW = "To renew them, delete their rows and import their logs again"


def has_old_size(runs: pd.DataFrame, real_size: int) -> pd.Series:
    """Find the runs whose `input_bytes` is, or may be, the bytes that Spark read.

    Args:
        runs: a runs table.
        real_size: a size in bytes that is known to be real, such as that of the input which is about to run.

    Returns:
        True or False for each run.
    """
    runs = _with_needed_columns(runs)
    return _is_old_import(runs) | _is_old_launch(runs, real_size)


def is_old_import(runs: pd.DataFrame) -> pd.Series:
    """Find the runs that release 1.0.0 imported from Spark's logs with an `input_bytes`."""
    return _is_old_import(_with_needed_columns(runs))


def separate_old_sizes(runs: pd.DataFrame, source: object) -> pd.DataFrame:
    """Move old sizes to `spark_bytes_read` in each job that has real sizes too, and warn of all that were imported.

    Args:
        runs: a runs table.
        source: its name, for the warnings.

    Returns:
        The table. It is unchanged if no job has both kinds of size.
    """
    if "input_bytes" not in runs:
        return runs
    table = _with_needed_columns(runs)
    is_import = _is_old_import(table)
    is_old = is_import | _is_old_launch(table, real_size=None)
    jobs = table["job"]
    is_mixed = is_old & jobs.isin(jobs[runs["input_bytes"].notna() & ~is_old])
    kept_count = (is_import & ~is_mixed).sum()
    if kept_count:
        warnings.warn(
            f"In {source}, the input_bytes of {kept_count} Spark runs is from release 1.0.0. It is the bytes that "
            f"their tasks read, so do not compare it with the size of a file. {HOW_TO_RENEW}.",
            DataWarning,
            stacklevel=3,
        )
    if not is_mixed.any():
        return runs
    warnings.warn(
        f"In {source}, the input_bytes of {is_mixed.sum()} Spark runs is from release 1.0.0, and is taken as "
        f"spark_bytes_read, since the job's other runs have real sizes. {HOW_TO_RENEW}.",
        DataWarning,
        stacklevel=3,
    )
    return runs.assign(
        input_bytes=runs["input_bytes"].mask(is_mixed),
        spark_bytes_read=runs["input_bytes"].where(is_mixed, runs.get("spark_bytes_read")),
    )


def _with_needed_columns(runs: pd.DataFrame) -> pd.DataFrame:
    names = [
        "run_id",
        "job",
        "status",
        "ran_on",
        "input_bytes",
        "executors",
        "predicted_s",
    ]
    table = runs.reindex(columns=names)
    for name in ("run_id", "job", "ran_on"):
        table[name] = _as_text(table[name])
    return table.assign(
        is_imported_table=IMPORTED_COLUMNS.issubset(runs.columns),
        is_newer=runs.reindex(columns=NEWER_COLUMNS).notna().any(axis="columns"),
    )


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(str).where(column.notna(), "")


def _is_old_import(runs: pd.DataFrame) -> pd.Series:
    """A user's own table may show one sign of an import, but hardly two."""
    signs = [
        runs["run_id"].str.fullmatch(SPARK_RUN_ID.pattern),
        runs["executors"].notna(),
        runs["is_imported_table"],
    ]
    is_import = (sum(sign.astype(int) for sign in signs) >= 2) & (runs["ran_on"] == "")
    return is_import & runs["input_bytes"].notna() & ~runs["is_newer"]


def _is_old_launch(runs: pd.DataFrame, real_size: int | None) -> pd.Series:
    """`profile` and `submit` stored a real size only if they were given --input, which the row does not say.

    A job is taken to have been given it if it has runs on samples, or a size that is known to be real.
    """
    has_size = runs["input_bytes"].notna() & runs["ran_on"].str.startswith("spark")
    is_unmarked = has_size & (runs["status"] == "succeeded") & ~runs["is_newer"]
    real_sizes = runs.loc[runs["is_newer"], "input_bytes"].dropna().tolist()
    is_sample = runs["run_id"].str.startswith("submit-") & runs["predicted_s"].isna()
    is_real = is_unmarked & (is_sample | runs["input_bytes"].isin([*real_sizes, real_size]))
    return is_unmarked & ~runs["job"].isin(runs.loc[is_real, "job"])
