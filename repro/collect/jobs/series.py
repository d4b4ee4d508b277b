"""A planned series of runs of one job. The runs table is its only record, so it can resume."""

import contextlib
import hashlib
import json
import logging
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from repro.collect.jobs.job import Job, Settings
from repro.collect.jobs.job_options import JobOptions
from repro.collect.jobs.progress import progress_bar
from repro.collect.jobs.recording import RunRecorder, with_row
from repro.cost import require_amount
from repro.errors import InputError, ReproError

logger = logging.getLogger(__name__)


class PlannedRun(NamedTuple):
    """One run of a series: the job with its input, its settings, and further columns of its row."""

    job: Job
    settings: Settings
    columns: Mapping[str, Any]


def planned_run_id(job: Job, identity: Sequence[str], settings: Settings, repeat: int) -> str:
    """The id by which a later call knows that a run was made. Stored tables hold it, so it must never change."""
    description = json.dumps([job.name, identity, settings], sort_keys=True)
    return f"run-{hashlib.sha256(description.encode()).hexdigest()[:12]}-{repeat}"


def without_repeat(run_id: str) -> str:
    """The part of a planned run's id that all its repeats share."""
    return run_id.rpartition("-")[0]


def require_run_options(options: JobOptions, timeout_s: float) -> None:
    """Raise InputError if the timeout or the options do not suit a series."""
    require_amount("The timeout", timeout_s, above_zero=True)
    if options.on != "emr" and (options.price or options.prices is not None):
        raise InputError("When measuring, prices are only for --on emr.")


class Series:
    """Knows which of the planned runs the table holds already, and makes the others.

    Args:
        job_name: the job's name in the table.
        planned: the runs, by their `planned_run_id`.
        recorder: makes and saves each run.

    Attributes:
        stored: all that the table held at the start.
        done: the rows of the planned runs that have been made.
    """

    def __init__(self, job_name: str, planned: Mapping[str, PlannedRun], recorder: RunRecorder) -> None:
        self.planned = planned
        self.recorder = recorder
        self.stored = recorder.table.open_for(job_name, recorder.grid)
        self.done = self.stored[self.stored["run_id"].isin(planned) & (self.stored["status"] != "incomplete")]

    def waiting(self, seed: int) -> list[str]:
        """The ids of the runs that the table lacks.

        They are in random order, so that the times when the machine is slow fall on all settings alike.
        """
        done_ids = set(self.done["run_id"])
        shuffled = random.Random(seed).sample(list(self.planned), len(self.planned))
        return [run_id for run_id in shuffled if run_id not in done_ids]

    def make(self, run_ids: Iterable[str], total: int) -> None:
        """Make these runs, under a progress bar that ends at `total`.

        Raises:
            ReproError: the outcome of a run is unknown.
        """
        with progress_bar(run_ids, len(self.done), total) as shown_ids:
            for run_id in shown_ids:
                run = self.planned[run_id]
                row = self.recorder.run(run_id, run.job, run.settings, run.columns)
                if row["status"] == "incomplete":
                    raise ReproError(
                        f"A run is incomplete: {row['error']}. Repeat the command to make it again."
                    )
                self.done = with_row(self.done, row)

    def result(self) -> pd.DataFrame:
        """Report how the runs ended, and return their rows.

        Raises:
            ReproError: no run succeeded.
        """
        table = self.recorder.table.path
        counts = self.done["status"].value_counts()
        logger.info(f"Runs in {table}: {', '.join(f'{count} {status}' for status, count in counts.items())}.")
        if "succeeded" not in counts:
            raise ReproError(
                f"No run succeeded. Fix the cause, and delete these rows from {table} to try them again."
            )
        return self.done.reset_index(drop=True)


@contextlib.contextmanager
def lock_table(table: Path) -> Iterator[None]:
    """Hold a table for one series. Two at once could make the same runs twice, and slow each other down."""
    table.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(table.with_name(f".{table.name}.profile.lock"), timeout=0):
            yield
    except Timeout:
        raise InputError(f"Another command is measuring into {table} right now.") from None
