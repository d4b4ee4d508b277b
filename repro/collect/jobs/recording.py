"""Make one run of a user's job, and add it to their runs table."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from repro.collect.jobs.engines.engine import Engine, InterruptedAfterRun
from repro.collect.jobs.grid import Grid, describe_settings
from repro.collect.jobs.job import Job, RunResult, Settings
from repro.collect.jobs.progress import now
from repro.collect.jobs.runs_file import RunsFile
from repro.collect.logs.xen_watch import Watch
from repro.errors import ReproError
from repro.tables.writing import as_csv

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunRecorder:
    """Runs jobs on one engine, and saves each run as it ends.

    Attributes:
        engine: runs the jobs.
        table: the CSV file that gets the runs.
        grid: the settings that the runs may have.
        timeout_s: the seconds after which a run is killed.
        watch_pool: starts a recording of a Xen pool, if there is one to record during each run.
    """

    engine: Engine
    table: RunsFile
    grid: Grid
    timeout_s: float
    watch_pool: Callable[[], Watch] | None = None

    def run(
        self, run_id: str, job: Job, settings: Settings, columns: Mapping[str, Any], log: Path | None = None
    ) -> dict[str, Any]:
        """Make one run, and save it.

        Args:
            run_id: the run's id in the table.
            job: what to run.
            settings: one of the grid's combinations.
            columns: further columns of its row, such as `repeat`.
            log: a file in which to keep what the job prints.

        Returns:
            The row that was saved.
        """
        row = {"run_id": run_id, "job": job.name, "status": None, "started_at": now(), **columns}
        row.update(self.grid.cells(settings))
        try:
            result = self._measure(job, settings, log)
            row |= self._cells(result, settings)
            self._save(row)  # before the cluster is ended, in case that fails
        except InterruptedAfterRun as interruption:
            self._save(row | self._cells(interruption.result, settings))
            raise
        finally:
            self.engine.release_machines()
        if not result.succeeded:
            message = f"{describe_settings(settings)} {result.status}: {result.error}. {result.diagnostic}"
            logger.warning(message.strip())
        return row

    def _measure(self, job: Job, settings: Settings, log: Path | None) -> RunResult:
        watching = self.watch_pool() if self.watch_pool else contextlib.nullcontext()
        with watching as watch:
            result = self.engine.run(job, settings, self.timeout_s, log)
        if watch and result.succeeded and result.window:
            return result.with_columns(watch.columns(*result.window))
        return result

    def _cells(self, result: RunResult, settings: Settings) -> dict[str, Any]:
        cells: dict[str, Any] = {
            "status": result.status,
            "runtime_s": result.runtime_s,
            "cpu_s": result.cpu_s,
            "error": result.error,
        }
        for name, value in result.columns.items():
            if name not in settings and value is not None:
                cells[name] = value
        return {**cells, **result.granted, "ran_on": self.engine.place}

    def _save(self, row: Mapping[str, Any]) -> None:
        runs = pd.DataFrame([row])
        try:
            self.table.add(runs)
        except (ReproError, OSError):
            logger.error(f"This run could not be saved:\n{as_csv(runs)}")
            raise


def with_row(runs: pd.DataFrame, row: Mapping[str, Any]) -> pd.DataFrame:
    """The runs and one more, so that the file need not be read again. Blanks are NaN, as when it is read."""
    new_run = pd.DataFrame([{name: value for name, value in row.items() if value not in (None, "")}])
    if runs.empty:
        result = new_run.reindex(columns=runs.columns.union(new_run.columns, sort=False))
    else:
        result = pd.concat([runs, new_run], ignore_index=True)
    result.attrs = runs.attrs  # the roles of the columns
    return result
