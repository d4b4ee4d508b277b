"""Save each run as it ends, so that a campaign can stop at any moment and lose or double no run.

A run's samples and counters are appended first, and its line of runs.csv last. That line is the
commit: when the campaign resumes, whatever follows the last committed run is cut off.
"""

import csv
import gzip
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from repro import files
from repro.errors import InputError
from repro.traces import COUNTERS, RUNS, SAMPLE_NUMBER_COLUMNS, SAMPLE_TEXT_COLUMNS, SAMPLES, write_checksums

SAMPLE_COLUMNS = [*SAMPLE_TEXT_COLUMNS, *SAMPLE_NUMBER_COLUMNS]
COUNTER_COLUMNS = ["run_id", "counter", "value"]

Rows = Iterable[Sequence[object]]


class Recorder:
    """Appends runs to a campaign's folder. It starts the files, or resumes those that are there.

    Args:
        folder: the campaign's folder.
        columns: the columns of runs.csv, which include `run_id` and `status`.

    Attributes:
        done: the status of each run that is saved so far, by `run_id`.

    Raises:
        InputError: a file in the folder was deleted or changed, so the campaign cannot resume.
    """

    def __init__(self, folder: Path, columns: Sequence[str]) -> None:
        self.folder = folder
        self.columns = columns
        self._runs_file = folder / RUNS
        # These two stay uncompressed until the campaign is finished.
        self._samples_file = folder / SAMPLES.removesuffix(".gz")
        self._counters_file = folder / COUNTERS.removesuffix(".gz")

        lines = _read_complete_lines(self._runs_file, columns)
        _truncate(self._runs_file, lines)
        rows = csv.DictReader(line.decode() for line in lines)
        self.done = {row["run_id"]: row["status"] for row in rows}
        self._drop_uncommitted_rows(self._samples_file, SAMPLE_COLUMNS)
        self._drop_uncommitted_rows(self._counters_file, COUNTER_COLUMNS)

    def add(self, run: Mapping[str, Any], samples: Rows, counters: Rows) -> None:
        """Save one run.

        Args:
            run: its values for runs.csv, by column. A column that it lacks is left blank.
            samples: its time series, with the values of each row in the order of `SAMPLE_COLUMNS`.
            counters: its counters, with the values of each row in the order of `COUNTER_COLUMNS`.
        """
        row = [run.get(name) for name in self.columns]
        files.write_durably(self._samples_file, _as_csv(samples), "ab")
        files.write_durably(self._counters_file, _as_csv(counters), "ab")
        files.write_durably(self._runs_file, _as_csv([row]), "ab")
        self.done[run["run_id"]] = run["status"]

    def seal(self) -> None:
        """Compress the samples and the counters, and mark the campaign as finished."""
        # Without a date in the header, the same content gives the same checksum.
        files.replace(self.folder / SAMPLES, gzip.compress(self._samples_file.read_bytes(), mtime=0))
        files.replace(self.folder / COUNTERS, gzip.compress(self._counters_file.read_bytes(), mtime=0))
        write_checksums(self.folder)
        self._samples_file.unlink()
        self._counters_file.unlink()

    def _drop_uncommitted_rows(self, path: Path, columns: Sequence[str]) -> None:
        """Cut off the samples or counters of a run that has no line in runs.csv."""
        if self.done and not path.exists():
            raise InputError(f"{path} is missing, so this campaign cannot resume. Choose a new folder.")
        header, *rows = _read_complete_lines(path, columns)
        run_ids = [row.partition(b",")[0].decode(errors="replace") for row in rows]
        uncommitted_ids = set(run_ids) - self.done.keys()
        if len(uncommitted_ids) > 1:  # a stop can interrupt only one run
            raise InputError(f"{path} has more runs than {RUNS}, so this campaign cannot resume.")
        committed_count = sum(run_id in self.done for run_id in run_ids)
        _truncate(path, [header, *rows[:committed_count]])


def _read_complete_lines(path: Path, columns: Sequence[str]) -> list[bytes]:
    """Read a file's lines, without a last one that was cut short. A missing file is created with its header."""
    header = _as_csv([columns])
    if not path.exists():
        files.replace(path, header)
    with path.open("rb") as file:
        lines = [line for line in file if line.endswith(b"\n")]
    if not lines or lines[0] != header:
        raise InputError(f"{path} was saved by another program, so this campaign cannot resume.")
    return lines


def _truncate(path: Path, first_lines: Sequence[bytes]) -> None:
    """Cut off whatever follows these lines of the file."""
    with path.open("r+b") as file:
        file.truncate(sum(len(line) for line in first_lines))


def _as_csv(rows: Rows) -> bytes:
    """Write exactly one line for each row, even if a value holds line breaks."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow([_on_one_line(value) for value in row])
    return text.getvalue().encode()


def _on_one_line(value: object) -> object:
    if isinstance(value, str):
        return " ".join(value.split())
    return value
