"""Read a finished campaign, refuse a damaged one, and compute each run's totals from its raw samples.

`read_traces` and `Traces` are public: users' copies of the papers' notebooks use them.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repro.errors import InputError, MissingRunsError
from repro.runs.columns import STATUSES
from repro.runs.cycles import cycles_until, totals, with_cycles
from repro.runs.reading import read_runs
from repro.runs.trace_folder import COUNTERS, RECORD, RUNS, SAMPLES, find_recordings, find_table, verify
from repro.runs.trace_recorder import SAMPLE_NUMBER_COLUMNS, SAMPLE_TEXT_COLUMNS

RUN_TEXT_COLUMNS = ["run_id", "job", "status", "part"]
RUN_NUMBER_COLUMNS = ["input_mb", "input_bytes", "mappers", "reducers", "cores", "samples"]
FIRST_ROW_LINE = 2  # line 1 of a file is its header


@dataclass(frozen=True)
class Traces:
    """A finished campaign, or a plain runs table. docs/traces.md describes its columns.

    Attributes:
        folder: where its files are. For a plain table, this is the file.
        record: its set-up, from campaign.json. For a plain table it is empty, and so is `samples`. For several
            recordings it is the first one's.
        runs: its runs table. Besides the stored columns, a campaign has `map_cycles` and `reduce_cycles`,
            which add up to `cpu_cycles_raw`.
        samples: each run's time series, with `dt_s`, `speed`, `cpu_cycles_raw` and `cpu_cycles` added.
        recordings: for a folder of recordings, each one on its own. In the joined `runs` and `samples`, a
            `run_id` starts with the name of its recording, which `runs` also has in the column `recording`.
    """

    folder: Path
    record: dict[str, Any]
    runs: pd.DataFrame
    samples: pd.DataFrame
    recordings: Sequence["Traces"] = ()

    @property
    def is_table(self) -> bool:
        """Whether these are only the runs of a plain table, without samples, counters or a set-up."""
        return not self.record

    def counters(self) -> pd.DataFrame:
        """Read Hadoop's counters.

        Returns:
            One row for each succeeded run, indexed by `run_id`, with one column for each counter.

        Raises:
            InputError: the file of counters is damaged.
            MissingRunsError: this is a plain table.
        """
        if self.is_table:
            raise MissingRunsError("A plain table has no counters. `repro measure` records them.")
        if self.recordings:
            return pd.concat(
                each.counters().add_prefix(_id_prefix(each), axis="index") for each in self.recordings
            )
        table = _read_table(self.folder / COUNTERS, ["run_id", "counter"], ["value"])
        return table.pivot(index="run_id", columns="counter", values="value")


def read_traces(folder: str | Path, **table_options: Any) -> Traces:
    """Read and check a campaign, or read a plain runs table.

    Args:
        folder: the campaign's folder, or a folder of recordings; or the table, or a folder that has one as runs.csv.
        **table_options: for a table, the `decimal`, `encoding` and `columns` of `repro.read_runs`.

    Returns:
        The campaign. Each run's totals are computed from its samples, not taken from runs.csv. They are
        blank for a run that did not succeed.

    Raises:
        InputError: the campaign is unfinished or damaged. The message names the file, and the line if
            one is at fault.

    Example:
        >>> traces = read_traces("data/cpu_usage")
        >>> cycles_by_job = traces.runs.groupby("job")["cpu_cycles"].mean()
    """
    folder = Path(folder)
    table = find_table(folder)
    if table:
        return Traces(table, {}, read_runs(table, **table_options), pd.DataFrame())
    recordings = find_recordings(folder)
    if recordings:
        return _join(folder, [_read_campaign(each) for each in recordings])
    return _read_campaign(folder)


def _join(folder: Path, recordings: Sequence[Traces]) -> Traces:
    runs = []
    samples = []
    for each in recordings:
        prefix = _id_prefix(each)
        runs.append(each.runs.assign(run_id=prefix + each.runs["run_id"], recording=each.folder.name))
        samples.append(each.samples.assign(run_id=prefix + each.samples["run_id"]))
    all_runs = pd.concat(runs, ignore_index=True)
    return Traces(folder, recordings[0].record, all_runs, pd.concat(samples, ignore_index=True), recordings)


def _id_prefix(recording: Traces) -> str:
    return f"{recording.folder.name}/"


def _read_campaign(folder: Path) -> Traces:
    record = verify(folder)
    runs = _read_table(folder / RUNS, RUN_TEXT_COLUMNS, RUN_NUMBER_COLUMNS, other_columns=["map_end_s"])
    samples = _read_table(folder / SAMPLES, SAMPLE_TEXT_COLUMNS, SAMPLE_NUMBER_COLUMNS)
    if not _machines_are_valid(record["machines"]):
        raise InputError(
            f"{folder / RECORD} is damaged: each machine needs a clock_hz and a reference_probe_us above 0."
        )
    samples = with_cycles(samples, record["machines"])
    _check_samples(folder / SAMPLES, samples, runs)
    runs["map_end_s"] = pd.to_numeric(runs["map_end_s"], errors="coerce")
    _check_runs(folder / RUNS, runs, samples)
    return Traces(folder, record, _with_totals(runs, samples), samples)


def _with_totals(runs: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Replace the stored totals by those of the samples."""
    succeeded = runs[runs["status"] == "succeeded"].set_index("run_id")
    run_totals = totals(samples).reindex(succeeded.index)
    run_totals["map_cycles"] = cycles_until(samples, succeeded["map_end_s"])
    run_totals["reduce_cycles"] = run_totals["cpu_cycles_raw"] - run_totals["map_cycles"]
    return runs.drop(columns=run_totals.columns, errors="ignore").join(run_totals, on="run_id")


def _read_table(
    path: Path, text_columns: Sequence[str], number_columns: Sequence[str], other_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a CSV file. Text must not be blank, numbers must be 0 or more, and other columns must exist."""
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), low_memory=False)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {str(error).strip()}") from None
    missing = [name for name in [*text_columns, *number_columns, *other_columns] if name not in table]
    if missing:
        raise InputError(f"{path} is damaged: it has no column {', '.join(missing)}.")
    if not isinstance(table.index, pd.RangeIndex):  # pandas makes an index of the extra values
        raise InputError(f"{path} is damaged: its rows have more values than its header has names.")
    for name in text_columns:
        _refuse_rows(path, table[name].isna(), f"{name} is blank")
    for name in number_columns:
        table[name] = pd.to_numeric(table[name], errors="coerce")
        is_valid = table[name].between(0, np.inf, inclusive="left")
        _refuse_rows(path, ~is_valid, f"{name} is not a number of 0 or more")
    return table


def _machines_are_valid(machines: Any) -> bool:
    """Tell whether each machine has a clock and a probe time. `machines` can be any JSON value."""
    try:
        for machine in machines.values():
            for key in ("clock_hz", "reference_probe_us"):
                if not 0 < machine[key] < np.inf:
                    return False
    except (AttributeError, KeyError, TypeError):
        return False
    return True


def _check_samples(path: Path, samples: pd.DataFrame, runs: pd.DataFrame) -> None:
    _refuse_rows(path, ~samples["run_id"].isin(runs["run_id"]), f"this run is not in {RUNS}")
    _refuse_rows(path, samples["probe_us"] == 0, "probe_us is 0")
    _refuse_rows(path, samples["speed"].isna(), f"this machine is not in {RECORD}")
    _refuse_rows(path, samples["dt_s"] <= 0, "t_s is no later than in the sample before")


def _check_runs(path: Path, runs: pd.DataFrame, samples: pd.DataFrame) -> None:
    _refuse_rows(path, runs["run_id"].duplicated(), "this run_id is on an earlier line too")
    _refuse_rows(path, ~runs["status"].isin(STATUSES), f"status is none of {', '.join(STATUSES)}")

    sample_count = runs["run_id"].map(samples["run_id"].value_counts()).fillna(0)
    has_wrong_count = sample_count != runs["samples"]
    _refuse_rows(path, has_wrong_count, f"{SAMPLES} does not hold this run's number of samples")

    end_s = runs["run_id"].map(samples.groupby("run_id")["t_s"].max())
    has_wrong_map_end = (runs["status"] == "succeeded") & ~runs["map_end_s"].between(0, end_s)
    _refuse_rows(path, has_wrong_map_end, "map_end_s is not a moment within this run's samples")


def _refuse_rows(path: Path, is_damaged: pd.Series, cause: str) -> None:
    """Raise an error that names the line of the first damaged row, if there is one."""
    if is_damaged.any():
        line = FIRST_ROW_LINE + is_damaged.argmax()
        raise InputError(f"{path}, line {line}, is damaged: {cause}.")
