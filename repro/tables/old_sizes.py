"""The one migration of stored tables: release 1.0.0 put the bytes that Spark's tasks read in `input_bytes`.

Those may be many times the input's size, or a small part of it. Later releases put them in `spark_bytes_read`. The
file is never rewritten: the old sizes are moved each time that it is read.
"""

import warnings

import pandas as pd

from repro.errors import DataWarning

SPARK_RUN_ID = r"(?:app-\d+-|application_\d+_|local-)\d[\d_]*|spark-[\w-]+"
IMPORTED_COLUMNS = {"cpu_s", "cpu_cycles", "mappers", "reducers"}  # an imported table has them, even blank
NEWER_COLUMNS = ["spark_bytes_read", "failed_jobs", "estimated", "yarn_vcore_s"]  # 1.0.0 wrote none of them
HOW_TO_RENEW = "To renew them, delete their rows and import their logs again"


def has_old_size(runs: pd.DataFrame, real_size: int | None = None) -> pd.Series:
    """Find the runs whose `input_bytes` may be the bytes that Spark read. `real_size` is known to be an input's."""
    table = runs.reindex(columns=["input_bytes", "executors", "predicted_s"])
    texts = runs.reindex(columns=["run_id", "job", "status", "ran_on"]).astype("string").fillna("")
    sizes = table["input_bytes"]
    is_newer = runs.filter(NEWER_COLUMNS).notna().any(axis="columns")

    # A user's own table may show one sign of an import, but hardly two.
    signs = texts["run_id"].str.fullmatch(SPARK_RUN_ID).astype(int) + table["executors"].notna()
    was_imported = (signs + IMPORTED_COLUMNS.issubset(runs) >= 2) & (texts["ran_on"] == "")

    # `profile` and `submit` stored a real size only if they were given --input, which the row does not say. A job
    # is taken to have been given it if it has runs on samples, or a size that is known to be real.
    was_launched = texts["ran_on"].str.startswith("spark") & (texts["status"] == "succeeded") & ~is_newer
    is_sample = texts["run_id"].str.startswith("submit-") & table["predicted_s"].isna()
    is_real = is_sample | sizes.isin([*sizes[is_newer].dropna(), real_size or 0])
    had_no_input = was_launched & ~texts["job"].isin(texts["job"][was_launched & is_real])
    return ((was_imported | had_no_input) & sizes.notna() & ~is_newer).astype(bool)


def separate_old_sizes(runs: pd.DataFrame, source: object) -> pd.DataFrame:
    """Move old sizes to `spark_bytes_read` in each job that has real sizes too, and warn of all that were imported."""
    table = runs.reindex(columns=["job", "input_bytes", "spark_bytes_read", "ran_on"])
    sizes = table["input_bytes"]
    is_old = has_old_size(runs)
    is_mixed = is_old & table["job"].isin(table["job"][sizes.notna() & ~is_old])
    warn_of_old_sizes(is_mixed | (is_old & table["ran_on"].isna()), source)
    if not is_mixed.any():
        return runs
    return runs.assign(
        input_bytes=sizes.mask(is_mixed), spark_bytes_read=table["spark_bytes_read"].fillna(sizes[is_mixed])
    )


def warn_of_old_sizes(is_old: pd.Series, source: object) -> None:
    """Say how many runs of a file have an old size, if any has."""
    if is_old.any():
        warnings.warn(
            f"In {source}, the input_bytes of {is_old.sum()} Spark runs is from release 1.0.0, and may be the bytes "
            "that their tasks read. The rows are left as they are, and it is taken as spark_bytes_read in a job that "
            f"has real sizes too. {HOW_TO_RENEW}.",
            DataWarning,
            stacklevel=4,
        )
