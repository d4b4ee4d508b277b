"""A campaign's files, and the way from its samples to total cycles (Rizvandi et al. 2012, section 3.1).

data/README.md describes the files. A damaged campaign is refused, and every total is computed from the raw samples.
"""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repro import files
from repro.errors import InputError, MissingRunsError
from repro.tables.columns import STATUSES
from repro.tables.reading import read_runs

SAMPLE_TEXT_COLUMNS = ["run_id", "machine"]
SAMPLE_NUMBER_COLUMNS = ["t_s", "cpu_s", "probe_us", "read_bytes", "write_bytes", "rss_bytes"]
RUN_TEXT_COLUMNS = ["run_id", "job", "status", "part"]
RUN_NUMBER_COLUMNS = ["input_mb", "input_bytes", "mappers", "reducers", "cores", "samples"]
FIRST_ROW_LINE = 2  # line 1 of a file is its header

# The `clock_hz` and `reference_probe_us` of each machine, by the machine's name.
Machines = Mapping[str, Mapping[str, float]]

# The totals that add up over a machine's samples, and then over the machines.
SUMMED_COLUMNS = ["cpu_s", "cpu_corrected_s", "cpu_cycles", "cpu_cycles_raw", "read_bytes", "write_bytes"]

FORMAT = 1  # the version of the folder's format

RECORD = "campaign.json"
RUNS = "runs.csv"
SAMPLES = "samples.csv.gz"
COUNTERS = "counters.csv.gz"
HISTORIES = "histories"  # an optional folder, with the job histories of some runs by their run_id
CHECKSUMS = "SHA256SUMS"  # it is written last, so it also marks the campaign as finished
CHECKED_FILES = (RECORD, RUNS, SAMPLES, COUNTERS)

# These are measured in recordings. Each is an ordinary campaign, in a folder below theirs.
MADE_OF_RECORDINGS = ("cpus", "yarn_large")

RECORD_KEYS = ("format", "campaign", "started", "hardware", "versions", "settings", "machines")
# A line as sha256sum writes it, in its text mode or its binary mode.
CHECKSUM_LINE = re.compile(r"([0-9a-f]{64}) [ *](\S+)")


@dataclass(frozen=True)
class Traces:
    """A finished campaign, or a plain runs table. data/README.md describes its columns.

    Attributes:
        folder: where its files are. For a plain table, this is the file.
        record: its set-up, from campaign.json. For a plain table it is empty, and so is `samples`. For several
            recordings it is the first one's.
        runs: its runs table. Besides the stored columns, a campaign has `map_cycles` and `reduce_cycles`,
            which add up to `cpu_cycles_raw`.
        samples: each run's time series, with `dt_s`, `clock_hz`, `speed`, `cpu_cycles_raw` and `cpu_cycles` added.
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
    folder = Path(folder).expanduser()
    table = find_table(folder)
    if table:
        return Traces(table, {}, read_runs(table, **table_options), pd.DataFrame())
    recordings = find_recordings(folder)
    if recordings:
        return _join(folder, [_read_campaign(each) for each in recordings])
    verify(folder)
    return _read_campaign(folder)


def published(name: str, index: str | list[str]) -> pd.DataFrame:
    """Read numbers that other people printed, from data/published/.

    Args:
        name: the file's name without ".csv", such as "rizvandi2012".
        index: the column or columns that name its rows.

    Returns:
        The table.
    """
    return pd.read_csv(files.ROOT / f"data/published/{name}.csv", index_col=index)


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
    """Read a campaign whose checksums have been verified."""
    record = read_record(folder)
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


def with_cycles(samples: pd.DataFrame, machines: Machines) -> pd.DataFrame:
    """Compute the cycles that each sample used.

    The probe is a fixed piece of work that is timed during a run, to show how fast the cores were:

        speed = reference probe time / probe time
        cycles = CPU seconds x nominal clock x speed

    Args:
        samples: rows with `run_id`, `machine`, `t_s`, `cpu_s` and `probe_us`, in the order of time.
        machines: each machine's nominal clock in Hz, and its reference probe time in microseconds.

    Returns:
        The samples with five more columns: `dt_s` (the sample's length in seconds), `clock_hz`, `speed`,
        `cpu_cycles_raw` (at a speed of 1) and `cpu_cycles`. The last four are blank for an unknown machine.
    """
    clock_hz = _machine_values(samples, machines, "clock_hz")
    reference_probe_us = _machine_values(samples, machines, "reference_probe_us")
    speed = reference_probe_us / samples["probe_us"]
    start_s = samples.groupby(["run_id", "machine"])["t_s"].shift(fill_value=0)
    raw_cycles = samples["cpu_s"] * clock_hz
    return samples.assign(
        dt_s=samples["t_s"] - start_s,
        clock_hz=clock_hz,
        speed=speed,
        cpu_cycles_raw=raw_cycles,
        cpu_cycles=raw_cycles * speed,
    )


def totals(samples: pd.DataFrame) -> pd.DataFrame:
    """Compute each run's totals, first for each machine and then over the machines.

    Args:
        samples: the result of `with_cycles`.

    Returns:
        One row for each `run_id`. The running times are those of the slowest machine, `probe_us` is
        the mean over the machines, and CPU seconds, cycles and bytes are sums.
    """
    corrected = samples.assign(
        cpu_corrected_s=samples["cpu_s"] * samples["speed"],
        runtime_corrected_s=samples["dt_s"] * samples["speed"],
    )
    by_machine = corrected.groupby(["run_id", "machine"]).agg(
        runtime_s=("t_s", "max"),
        runtime_corrected_s=("runtime_corrected_s", "sum"),
        probe_us=("probe_us", "mean"),
        peak_rss_bytes=("rss_bytes", "max"),
        **{name: (name, "sum") for name in SUMMED_COLUMNS},
    )
    over_machines = {
        "runtime_s": "max",
        "runtime_corrected_s": "max",
        "probe_us": "mean",
        **dict.fromkeys(SUMMED_COLUMNS, "sum"),
        "peak_rss_bytes": "sum",
    }
    return by_machine.groupby("run_id").agg(over_machines)


def cycles_until(samples: pd.DataFrame, moment_s: pd.Series) -> pd.Series:
    """Compute the raw cycles that each run had used by some moment.

    A sample that contains the moment counts in proportion to its time before the moment.

    Args:
        samples: the result of `with_cycles`.
        moment_s: each run's moment, in seconds since its launch, indexed by `run_id`.

    Returns:
        The cycles, indexed by `run_id`. They are blank for a run that has no moment.
    """
    start_s = samples["t_s"] - samples["dt_s"]
    elapsed_s = samples["run_id"].map(moment_s) - start_s
    share = (elapsed_s / samples["dt_s"]).clip(0, 1)
    cycles = samples["cpu_cycles_raw"] * share
    return cycles.groupby(samples["run_id"]).sum(min_count=1)


def _machine_values(samples: pd.DataFrame, machines: Machines, key: str) -> pd.Series:
    """Look up one property of each sample's machine."""
    values = {name: machine[key] for name, machine in machines.items()}
    return samples["machine"].map(values).astype(float)


def read_record(folder: Path) -> dict[str, Any]:
    """Read a campaign's record of its set-up.

    Args:
        folder: the campaign's folder. The campaign need not be finished.

    Returns:
        The content of campaign.json.

    Raises:
        InputError: the file is missing or damaged, or has another format.
    """
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} holds no campaign: it has no {RECORD}. `make measure` makes one.")
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    present_keys = record.keys() if isinstance(record, dict) else ()
    missing_keys = [key for key in RECORD_KEYS if key not in present_keys]
    if missing_keys:
        raise InputError(f"{path} is damaged: it lacks {', '.join(missing_keys)}.")
    if record["format"] != FORMAT:
        raise InputError(f"{path} is in format {record['format']}, not {FORMAT}. Upgrade to read it.")
    return record


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Write a campaign's record of its set-up.

    Args:
        folder: the campaign's folder.
        record: the content of campaign.json. The format's version is added.
    """
    text = json.dumps({"format": FORMAT, **record}, indent=2)
    files.replace(folder / RECORD, f"{text}\n")


def write_checksums(folder: Path) -> None:
    """Write the checksums of a campaign's files, which marks it as finished.

    Args:
        folder: the campaign's folder.
    """
    lines = [f"{files.sha256(folder / name)}  {name}\n" for name in CHECKED_FILES]
    files.replace(folder / CHECKSUMS, "".join(lines))


def verify(folder: Path) -> dict[str, Any]:
    """Check that a campaign is finished, and that its files match their checksums.

    Args:
        folder: the campaign's folder.

    Returns:
        The campaign's record.

    Raises:
        InputError: the campaign is unfinished, or a file is missing or was changed.
    """
    if not (folder / CHECKSUMS).is_file():
        read_record(folder)  # its error fits better if the folder holds no campaign at all
        raise InputError(
            f"{folder} has no {CHECKSUMS}, so its campaign is unfinished. "
            "Repeat the `make measure` command that began it, and it will resume."
        )
    text = (folder / CHECKSUMS).read_text(errors="replace")
    checksums = {name: checksum for checksum, name in CHECKSUM_LINE.findall(text)}
    for name in CHECKED_FILES:
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing. Restore it from a copy of the campaign.")
        if files.sha256(path) != checksums.get(name):
            raise InputError(
                f"{path} is damaged or was edited: it does not match its checksum in {CHECKSUMS}. "
                f"Restore it or, to keep an edit, run `sha256sum {' '.join(CHECKED_FILES)} > {CHECKSUMS}` there."
            )
    return read_record(folder)


def find_table(path: Path) -> Path | None:
    """Tell a plain runs table from a campaign.

    Args:
        path: what the user named as the traces.

    Returns:
        The path if it is a file, or the runs.csv of a folder that is not a campaign. Otherwise None.

    Raises:
        InputError: there is nothing at that path.
    """
    if not path.exists():
        raise InputError(f"The file or folder {path} was not found.")
    if path.is_file():
        return path
    return path / RUNS if (path / RUNS).is_file() and not _is_campaign(path) else None


def find_campaigns(folder: Path) -> dict[str, Path]:
    """Find and verify the campaigns in a folder, or directly below it.

    Args:
        folder: a campaign's folder, or the folder above it.

    Returns:
        The folder of each campaign, by the campaign's name.

    Raises:
        InputError: there is no campaign, one is unfinished or damaged, or two have the same name.
    """
    campaigns: dict[str, Path] = {}
    own_recordings = _recordings_in(folder)
    for candidate in [folder, *sorted(folder.iterdir())]:
        recordings = find_recordings(candidate)
        if recordings or (_is_campaign(candidate) and candidate not in own_recordings):
            record = read_record(recordings[0]) if recordings else verify(candidate)
            name = record["campaign"]
            if name in campaigns:
                raise InputError(
                    f"{campaigns[name]} and {candidate} are both {name} campaigns. Name one of them."
                )
            campaigns[name] = candidate
    if not campaigns:
        raise InputError(f"{folder} holds no campaign: no {RECORD} is in it or directly below it.")
    return campaigns


def find_recordings(folder: Path) -> list[Path]:
    """Find and verify the finished recordings directly below a folder.

    Returns:
        Their folders, by name. There are none unless the folder is that of a campaign in MADE_OF_RECORDINGS.

    Raises:
        InputError: a recording is damaged, none is finished, or they follow different protocols.
    """
    recordings = _recordings_in(folder)
    finished = [recording for recording in recordings if (recording / CHECKSUMS).exists()]
    records = {recording: verify(recording) for recording in finished or recordings}
    for recording, record in records.items():
        if _design_of(record) != _design_of(records[finished[0]]):
            raise InputError(
                f"{recording} has another campaign, setting or seed than {finished[0].name}, so their runs "
                "cannot be compared. Move one of them."
            )
    return finished


def _recordings_in(folder: Path) -> list[Path]:
    campaigns = [path.parent for path in sorted(folder.glob(f"*/{RECORD}"))]
    return [each for each in campaigns if read_record(each)["campaign"] in MADE_OF_RECORDINGS]


def _design_of(record: dict[str, Any]) -> list[Any]:
    return [record["campaign"], record["settings"].get("protocol"), record["settings"].get("seed")]


def _is_campaign(folder: Path) -> bool:
    return (folder / RECORD).exists() or (folder / CHECKSUMS).exists()
