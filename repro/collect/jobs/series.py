"""The one loop that makes runs: ask for the next, hand it to an engine, and tell a recorder how it went.

As in Optuna's ask and tell, the loop neither chooses runs nor stores them. What is asked is any iterable: a list for a
fixed plan, or a generator that looks at the results so far. A recorder saves each run as it ends and knows which it
holds, so a series can stop at any moment and resume. A user's job is recorded by `RunsFile`, and a paper's campaign by
`campaigns.TraceFolder`.
"""

import contextlib
import hashlib
import json
import logging
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pandas as pd
from filelock import FileLock, Timeout
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from repro.collect.jobs.engines.engine import Engine, InterruptedAfterRun
from repro.collect.jobs.job import Grid, Job, RunResult, Settings, describe_settings
from repro.collect.logs.records import utc
from repro.collect.logs.xen import Watch
from repro.errors import InputError, ReproError, option
from repro.tables.writing import add_runs, as_csv, stored_runs

logger = logging.getLogger(__name__)

TERMINAL_REFRESH_S = 0.5
FILE_REFRESH_S = 15  # each refresh of the progress bar adds to a file, so it is rare there


class PlannedRun(NamedTuple):
    """One run of a series: the job with its input, its settings, and further columns of its row."""

    run_id: str
    job: Job
    settings: Settings
    columns: Mapping[str, Any]


class Recorder(Protocol):
    """Where a series is saved. `done` has the status of each run that need not be made again, by its id."""

    done: dict[str, str]

    def tell(self, run: PlannedRun, started_at: str, result: RunResult) -> None:
        """Save a run, whole or not at all."""


@dataclass(frozen=True)
class Series:
    """Makes runs on one engine, and has each saved as it ends.

    Attributes:
        engine: runs the jobs.
        recorder: saves the runs.
        timeout_s: the seconds after which a run is killed.
        planned: all the runs, in order, if they are known beforehand. A progress bar then counts them.
        watch_pool: starts a recording of a Xen pool, if there is one to record during each run.
    """

    engine: Engine
    recorder: Recorder
    timeout_s: float
    planned: Sequence[PlannedRun] = ()
    watch_pool: Callable[[], Watch] | None = None

    def waiting(self) -> list[PlannedRun]:
        """The planned runs that the recorder lacks."""
        return [run for run in self.planned if run.run_id not in self.recorder.done]

    def make(self, asked: Iterable[PlannedRun], total: int | None = None) -> None:
        """Make runs. Each is asked for once the last is saved. `total` ends the bar before the plan's end."""
        waiting_count = len(self.waiting())
        bar = tqdm(
            asked,
            "Measuring",
            total or len(self.planned),
            initial=len(self.planned) - waiting_count,
            unit="run",
            smoothing=0,  # runs are shuffled, so the mean time so far is the best guess of the time that is left
            mininterval=TERMINAL_REFRESH_S if sys.stderr.isatty() else FILE_REFRESH_S,
            disable=not waiting_count,
        )
        # A command's messages go above the bar. A program that set up its own logging keeps it as it is.
        package_logger = logging.getLogger("repro")
        with bar, logging_redirect_tqdm([package_logger] if package_logger.handlers else []):
            for run in bar:
                result = self.run(run)
                if result.status == "incomplete":
                    raise ReproError(
                        f"A run is incomplete: {result.error}. Repeat the command to make it again."
                    )

    def run(self, run: PlannedRun, log: Path | None = None) -> RunResult:
        """Make one run, and save it. `log` is a file in which to keep what the job prints."""
        started_at = now()
        try:
            with self.watch_pool() if self.watch_pool else contextlib.nullcontext() as watch:
                result = self.engine.run(run.job, run.settings, self.timeout_s, log)
            if watch and result.succeeded and result.window:
                result = result.with_columns(watch.columns(*result.window))
            self.recorder.tell(run, started_at, result)  # before the cluster is ended, in case that fails
        except InterruptedAfterRun as interruption:
            self.recorder.tell(run, started_at, interruption.result)
            raise
        finally:
            self.engine.release_machines()
        return result


class RunsFile:
    """Records a job's runs in the user's CSV file. Opening it checks that they can be added, before any is made.

    Attributes:
        stored: all that the file held at the start, with the columns `run_id` and `status` even if it lacks them.
        added: the rows that have been saved since.
    """

    def __init__(
        self,
        path: Path,
        job: Job,
        grid: Grid,
        place: str,
        decimal: str | None = None,
        encoding: str | None = None,
        **reading: Any,
    ) -> None:
        """`place` is the engine's. The arguments after it are those of `stored_runs`."""
        _require_apart(path, job)
        self.path = path
        self.grid = grid
        self.place = place
        self._format = (decimal, encoding)
        to_be_written = [job.name, *grid.names, *chain(*grid.values.values())]
        self.stored = stored_runs(
            path, decimal, encoding, verbatim=grid.text_names, to_be_written=to_be_written, **reading
        )
        self.added: list[dict[str, Any]] = []
        self._finished = self.stored[self.stored["status"] != "incomplete"]
        self.done = self._finished.set_index("run_id")["status"].to_dict()

    def tell(self, run: PlannedRun, started_at: str, result: RunResult) -> None:
        row = {
            "run_id": run.run_id,
            "job": run.job.name,
            "status": result.status,
            "started_at": started_at,
            **run.columns,
            **self.grid.cells(run.settings),
            "runtime_s": result.runtime_s,
            "cpu_s": result.cpu_s,
            "error": result.error,
        }
        for name, value in result.columns.items():
            if name not in run.settings and value is not None:
                row[name] = value
        row.update(result.granted, ran_on=self.place)
        new_run = pd.DataFrame([row])
        try:
            add_runs(self.path, new_run, *self._format)
        except (ReproError, OSError):
            logger.error(f"This run could not be saved:\n{as_csv(new_run)}")
            raise
        self.added.append(row)
        if result.status != "incomplete":
            self.done[run.run_id] = result.status
        if not result.succeeded:
            cause = f"{result.error}. {result.diagnostic}".strip()
            logger.warning(f"{describe_settings(run.settings)} {result.status}: {cause}")

    def rows_of(self, planned: Sequence[PlannedRun]) -> pd.DataFrame:
        """The rows of the planned runs that have been made, by this call or an earlier one."""
        is_planned = self._finished["run_id"].isin([run.run_id for run in planned])
        return with_rows(self._finished[is_planned], self.added)

    def report(self, planned: Sequence[PlannedRun]) -> pd.DataFrame:
        """Say how the planned runs ended, and return their rows. It is an error if none succeeded."""
        runs = self.rows_of(planned)
        counts = runs["status"].value_counts()
        logger.info(f"Runs in {self.path}: {describe_counts(counts)}.")
        if "succeeded" not in counts:
            raise ReproError(
                f"No run succeeded. Fix the cause, and delete these rows from {self.path} to try them again."
            )
        return runs


@contextlib.contextmanager
def lock_table(table: Path) -> Iterator[None]:
    """Hold a table for one series. Two at once could make the same runs twice, and slow each other down."""
    table.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(table.with_name(f".{table.name}.profile.lock"), timeout=0):
            yield
    except Timeout:
        raise InputError(f"Another command is measuring into {table} right now.") from None


def plan_repeats(
    job: Job, identity: Sequence[str], combinations: Sequence[Settings], repeats: int, **columns: Any
) -> list[PlannedRun]:
    """The runs of a job at each of these settings. `identity` is the words that tell them from another job's.

    A later call knows by a run's id that it was made. Stored tables hold these ids, so they must never change.
    """
    runs = []
    for repeat, settings in product(range(1, repeats + 1), combinations):
        description = json.dumps([job.name, identity, settings], sort_keys=True)
        run_id = f"run-{hashlib.sha256(description.encode()).hexdigest()[:12]}-{repeat}"
        runs.append(PlannedRun(run_id, job, settings, {**columns, "repeat": repeat}))
    return runs


def without_repeat(run_id: str) -> str:
    """The part of a planned run's id that all its repeats share."""
    return run_id.rpartition("-")[0]


def shuffled(runs: Sequence[PlannedRun], seed: int) -> list[PlannedRun]:
    """The runs in random order, so that the times when the machine is slow fall on all settings alike."""
    return random.Random(seed).sample(runs, len(runs))


def with_rows(runs: pd.DataFrame, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """The runs and some more, so that the file need not be read again. Blanks are NaN, as when it is read."""
    new_runs = pd.DataFrame(
        {name: value for name, value in row.items() if value not in (None, "")} for row in rows
    )
    if runs.empty:
        result = new_runs.reindex(columns=runs.columns.union(new_runs.columns, sort=False))
    else:
        result = pd.concat([runs, new_runs], ignore_index=True)
    result.attrs = runs.attrs  # the roles of the columns
    return result


def describe_counts(counts: Mapping[str, int]) -> str:
    """Such as "4 succeeded, 2 failed"."""
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def now() -> str:
    """The present time in UTC, as the runs table writes it."""
    return utc(time.time())


def _require_apart(table: Path, job: Job) -> None:
    """Raise InputError if the runs would be written into what the job reads."""
    paths = [word for word in job.arguments if word.endswith(table.name)]
    if job.input:  # A new table in the input's folder would join it too.
        paths += [job.input.path, *job.input.sizes]
    resolved = table.resolve()
    if any(resolved.is_relative_to(Path(path.removeprefix("file://")).resolve()) for path in paths):
        raise InputError(
            f"{table} is among the job's input, which each run would then change. "
            f"Keep the runs elsewhere, with {option('to', '../runs.csv')}"
        )
