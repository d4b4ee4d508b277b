"""The CSV file that `profile`, `measure` and `submit` read their runs from, and add them to."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from repro.collect.jobs.grid import Grid
from repro.collect.jobs.job import Job
from repro.errors import InputError, option
from repro.tables.column_option import Columns
from repro.tables.writing import add_runs, stored_runs


@dataclass(frozen=True)
class RunsFile:
    """A runs table on the disk, and how it is to be read.

    Attributes:
        path: the file, which need not exist.
        decimal: as for `read_runs`.
        encoding: as for `read_runs`.
        columns: as for `read_runs`.
    """

    path: Path
    decimal: str | None = None
    encoding: str | None = None
    columns: Columns = None

    def open_for(self, job: str, grid: Grid, *, to_learn_from: bool = False) -> pd.DataFrame:
        """Read the runs, and check that a job's runs can be added before any is made.

        Args:
            job: the job's name.
            grid: its settings. Those that are text, such as 2g, are read as the job was given them.
            to_learn_from: whether to report what was decided and left out, as `read_runs` does.

        Returns:
            The runs, with the columns `run_id` and `status` even if the file lacks them.
        """
        values = [text for texts in grid.values.values() for text in texts]
        return stored_runs(
            self.path,
            self.decimal,
            self.encoding,
            columns=self.columns,
            verbatim=grid.text_names,
            to_be_written=[job, *grid.names, *values],
            to_learn_from=to_learn_from,
        )

    def require_apart_from(self, job: Job) -> None:
        """Raise an `InputError` if the runs would be written into what a job reads."""
        table = self.path.resolve()
        paths = [word for word in job.arguments if word.endswith(self.path.name)]
        if job.input:
            paths += [
                job.input.path,
                *job.input.sizes,
            ]  # A new table in the input's folder would join it too.
        if any(table.is_relative_to(Path(path.removeprefix("file://")).resolve()) for path in paths):
            raise InputError(
                f"{self.path} is among the job's input, which each run would then change. "
                f"Keep the runs elsewhere, with {option('to', '../runs.csv')}"
            )

    def add(self, runs: pd.DataFrame) -> None:
        """Add runs to the file."""
        add_runs(self.path, runs, self.decimal, self.encoding)
