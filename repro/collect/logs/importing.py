"""`import_runs`, which makes a runs table from logs, recordings and history servers."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from repro.collect.logs.log_set import LogSet, SourcedRun, distinct_runs
from repro.collect.logs.machine_cpu import Hardware, recording_run
from repro.collect.logs.recording_join import join_recordings
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.sources import read_sources
from repro.errors import DataWarning, InputError

# The table always has these columns. It has any other only if some run has a value for it.
TEXT_COLUMNS = ["run_id", "job", "status", "started_at"]
NUMBER_COLUMNS = ["runtime_s", "cpu_s", "cpu_cycles", "input_bytes", "mappers", "reducers", "nodes"]
OPTIONAL_TEXT_COLUMNS = ["instance_type", "estimated"]

MAX_FILES_PER_MESSAGE = 20
MAX_EXACT_INTEGER = 2**53  # from here on, a float cannot hold every integer


def import_runs(
    *paths: str | Path,
    join: bool = False,
    clock_ghz: float | Mapping[str, float] | None = None,
    timezone: str | None = None,
    cpus: int | None = None,
) -> pd.DataFrame:
    """Read Hadoop histories, Spark event logs, lists of applications, and sar and Xen recordings as runs.

    A file that cannot be read is named in a `DataWarning`, and the others are still read. A value that is
    blank or in doubt gets a `DataWarning` too.

    Args:
        *paths: files, folders, archives, and URLs of JobHistory Servers, Spark History Servers and
            YARN ResourceManagers.
        join: if True, recordings make no rows. Each job gets the CPU time that the recorded machines used
            while it ran, in the columns `machines`, `machine_cpu_s` and `cpu_cycles`.
        clock_ghz: the clock of the recorded machines in gigahertz, which turns CPU time into `cpu_cycles`.
            Give one number, or a dict by host name or VM uuid.
        timezone: the zone of recordings that are in local time, such as "Europe/Berlin". Only `join` needs it.
        cpus: the number of CPUs of a machine whose recording does not state it.

    Returns:
        One row for each job, application or recording, in the order of their start.

    Raises:
        InputError: an argument is invalid, no run is found, or the recordings cannot be joined to the jobs.

    Example:
        >>> runs = repro.import_runs("history/", "sar/", join=True, clock_ghz=2.5, timezone="UTC")
        >>> runs[["job", "runtime_s", "cpu_cycles"]]
    """
    hardware = Hardware(clock_ghz, cpus)
    zone = _find_zone(timezone)
    logs = LogSet(read_sources(paths))

    runs = list(logs.runs)
    if not join:
        for source, recording in logs.recordings:
            runs.append(SourcedRun(source, recording_run(recording, hardware)))
    runs = distinct_runs(runs)

    skipped = sentences(logs.skipped)
    if not runs:
        wanted = "job" if join else "runs"
        places = ", ".join(map(str, paths))
        raise InputError(" ".join([f"Found no {wanted} in {places}.", *skipped]))
    if join:
        if not logs.recordings:
            raise InputError(" ".join(["There is no recording to join to the jobs.", *skipped]))
        recordings = [recording for _, recording in logs.recordings]
        join_recordings([run for _, run in runs], recordings, hardware, zone)
        if not hardware.has_clock:
            message = "cpu_cycles is blank, as the recordings state no clock. Give --clock-ghz."
            warnings.warn(message, DataWarning, stacklevel=2)

    for sentence in skipped:
        warnings.warn(f"Skipped {sentence}", DataWarning, stacklevel=2)
    for sentence in sentences(_sources_by_note(runs)):
        warnings.warn(sentence, DataWarning, stacklevel=2)
    return runs_table([run for _, run in runs])


def _find_zone(name: str | None) -> ZoneInfo | None:
    if not name:
        return None
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f'There is no time zone "{name}". Write it like UTC or Europe/Berlin.') from None


def _sources_by_note(runs: Sequence[SourcedRun]) -> dict[str, list[str]]:
    sources: dict[str, dict[str, None]] = defaultdict(dict)  # a list of applications is named only once
    for source, run in runs:
        for note in [*run.notes, *run.estimates.values()]:
            sources[note][source] = None
    return {note: list(names) for note, names in sources.items()}


def sentences(sources_by_clause: Mapping[str, Sequence[str]]) -> list[str]:
    """Make a sentence like "a.log, b.log: it is empty." for each clause."""
    result = []
    for clause, sources in sources_by_clause.items():
        names = ", ".join(sources[:MAX_FILES_PER_MESSAGE])
        if len(sources) > MAX_FILES_PER_MESSAGE:
            names += f" and {len(sources) - MAX_FILES_PER_MESSAGE} more"
        result.append(f"{names}: {clause}.")
    return result


def runs_table(runs: Sequence[LoggedRun]) -> pd.DataFrame:
    """Make a table with a row for each run, and with the types that `read_runs` would give it."""
    rows = [run.row | {"estimated": " ".join(run.estimates) or None} for run in runs]
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    usual_columns = TEXT_COLUMNS + NUMBER_COLUMNS
    other_columns = [name for name in table.columns if name not in usual_columns]
    table = table.reindex(columns=usual_columns + other_columns)
    table["job"] = table["job"].map(_clean_job_name, na_action="ignore")
    for name in NUMBER_COLUMNS + other_columns:
        if name not in OPTIONAL_TEXT_COLUMNS:
            table[name] = _as_numbers(table[name])
    return table


def _clean_job_name(name: object) -> str | None:
    """JSON can hold half of a surrogate pair, which cannot be written as UTF-8."""
    text = str(name).encode(errors="replace").decode().strip()
    return text or None


def _as_numbers(column: pd.Series) -> pd.Series:
    """Give a column the type that `read_runs` would: integers if every value is one, and otherwise floats."""
    values = pd.to_numeric(column).astype(float)
    is_integer = (values % 1 == 0) & (values.abs() < MAX_EXACT_INTEGER)
    return values.astype(int) if is_integer.all() else values
