"""`import_runs`, which makes a runs table from logs, recordings and history servers."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from repro.collect.logs.log_set import LogSet, SourcedRun, distinct_runs
from repro.collect.logs.log_table import runs_table, sentences
from repro.collect.logs.machine_cpu import Hardware, recording_run
from repro.collect.logs.recording_join import join_recordings
from repro.collect.logs.replaying import Logs
from repro.collect.logs.sources import read_sources
from repro.collect.logs.web import is_url
from repro.errors import DataWarning, InputError, option
from repro.tables.attachments import LOGS, attach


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
        One row for each job, application or recording, in the order of their start. The table remembers its files, so
        that `repro.fit` can replay a job that ran at one size.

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
            message = f"cpu_cycles is blank, as the recordings state no clock. Give {option('clock-ghz')}."
            warnings.warn(message, DataWarning, stacklevel=2)

    for sentence in skipped:
        warnings.warn(f"Skipped {sentence}", DataWarning, stacklevel=2)
    for sentence in sentences(_sources_by_note(runs)):
        warnings.warn(sentence, DataWarning, stacklevel=2)
    table = runs_table([run for _, run in runs])
    if not any(map(is_url, paths)):
        attach(table, LOGS, ", ".join(map(str, paths)), Logs(paths).replay)
    return table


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
