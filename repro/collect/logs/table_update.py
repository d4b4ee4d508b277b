"""Add imported runs to a runs table on the disk."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from repro.collect.logs.yarn_ids import application_id, last_attempts
from repro.errors import DataWarning
from repro.tables.old_sizes import HOW_TO_RENEW, has_old_size
from repro.tables.writing import add_runs, stored_runs


@dataclass(frozen=True)
class TableUpdate:
    """What became of the imported runs.

    Attributes:
        added: the number of new rows.
        completed: the number of rows that were unfinished or had blanks, and got new values.
        unchanged: the number of runs that the table had already.
    """

    added: int
    completed: int
    unchanged: int


def add_imported_runs(
    path: Path, runs: pd.DataFrame, decimal: str | None = None, encoding: str | None = None
) -> TableUpdate:
    """Add the runs that a table lacks, and complete those that it has in part.

    Args:
        path: the CSV file. It is created if it does not exist.
        runs: the result of `import_runs`.
        decimal: the file's decimal mark, "." or ",", if its numbers do not show it.
        encoding: the file's encoding. By default it is detected.

    Returns:
        The number of runs that were added, completed and left unchanged.

    Raises:
        InputError: the file cannot be read, or runs cannot be added to it.
    """
    other_runs = _runs_to_write(runs, stored_runs(path, decimal, encoding), path)
    added, completed = add_runs(path, other_runs, decimal, encoding)
    return TableUpdate(added, completed, unchanged=len(runs) - added - completed)


def _runs_to_write(runs: pd.DataFrame, stored: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Give the runs the ids that the table has for them, and leave out what must not be written over it."""
    runs = runs.assign(run_id=_stored_ids(runs["run_id"], set(stored["run_id"].dropna())))

    # A run that `repro profile` or `repro submit` made has an id of its own, and its jobs' ids in job_id.
    launched_ids: set[str] = set()
    for cell in stored.get("job_id", []):
        launched_ids.update(application_id(job_id) or job_id for job_id in str(cell).split())
    runs = runs[[(application_id(run_id) or run_id) not in launched_ids for run_id in runs["run_id"]]]

    # With a value in spark_bytes_read, an old row's input_bytes would pass for a real size.
    is_old = has_old_size(stored)
    if is_old.any():
        warnings.warn(
            f"{path} has {is_old.sum()} Spark runs from release 1.0.0, whose input_bytes may be the bytes that their "
            f"tasks read. They are left as they are. {HOW_TO_RENEW}.",
            DataWarning,
            stacklevel=3,
        )
    is_finished = stored["status"] != "incomplete"
    runs = runs[~runs["run_id"].isin(stored.loc[is_old & is_finished, "run_id"])]
    return _defer_to_finished_runs(runs, stored[is_finished], path)


def _stored_ids(run_ids: pd.Series, stored_ids: set[str]) -> list[str]:
    """YARN's list has another id for a run than its log has. The one that came first stays."""
    last_stored = last_attempts(stored_ids)
    new_ids = {}
    for app_id, run_id in last_attempts(run_ids).items():
        if run_id not in stored_ids and app_id in stored_ids:
            new_ids[run_id] = app_id
        elif run_id not in stored_ids and run_id == app_id:
            new_ids[run_id] = last_stored.get(app_id, run_id)
    return [new_ids.get(run_id, run_id) for run_id in run_ids]


def _defer_to_finished_runs(runs: pd.DataFrame, finished: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Let no guess replace a status that the table has, and warn where the two disagree."""
    stored = finished.dropna(subset="run_id").drop_duplicates("run_id").set_index("run_id")
    stored = stored.reindex(index=runs["run_id"], columns=["status", "estimated"]).set_axis(runs.index)
    new = runs.reindex(columns=["estimated", "yarn_vcore_s", "cpu_s"])
    is_stored = runs["run_id"].isin(finished["run_id"])

    is_guess = _has_estimated_status(new)
    was_guess = _has_estimated_status(stored)
    has_failed = runs["status"].isin(["failed", "killed"])
    corrects = has_failed & (stored["status"] == "succeeded") & (was_guess | ~is_guess)
    differs = (
        stored["status"].notna() & (runs["status"] != stored["status"]) & (runs["status"] != "incomplete")
    )
    disputed_ids = runs.loc[differs & ~corrects & ~is_guess, "run_id"]
    if len(disputed_ids):
        warnings.warn(
            f"{len(disputed_ids)} runs, such as {disputed_ids.iloc[0]}, have another status in {path}, which is "
            "kept. Delete their rows to import them again.",
            DataWarning,
            stacklevel=4,
        )
    # YARN's times are not those of the log.
    is_only_from_yarn = new["yarn_vcore_s"].notna() & new["cpu_s"].isna()
    runs = runs.assign(
        status=runs["status"].mask(differs & ~corrects, stored["status"]),
        runtime_s=runs["runtime_s"].mask(is_stored & is_only_from_yarn),
    )
    if "estimated" in runs:
        runs["estimated"] = runs["estimated"].mask(is_stored)
    return runs


def _has_estimated_status(runs: pd.DataFrame) -> pd.Series:
    return runs["estimated"].map(lambda names: "status" in str(names).split()).astype(bool)
