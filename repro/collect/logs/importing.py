"""What users make of logs: a runs table, new rows in their own table, and a replay of the tasks."""

import statistics
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd

from repro.advise.models.replay.task_log import TaskLog
from repro.collect.logs.application_lists import application_id, last_attempts
from repro.collect.logs.log_set import LogSet, SourcedRun, distinct_runs, read_sources, runs_table
from repro.collect.logs.machine_cpu import Hardware, join_recordings, recording_run
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.spark_application import NO_JOB_CLUSTER
from repro.collect.logs.spark_task_log import RAISE_CAPACITY
from repro.collect.logs.web import is_url
from repro.errors import DataWarning, InputError, option
from repro.tables.meanings import LOGS, attach
from repro.tables.old_sizes import has_old_size, warn_of_old_sizes
from repro.tables.writing import add_runs, stored_runs

# The models take a second to load, and `repro import` needs none. So they are imported where they are used.
if TYPE_CHECKING:
    from repro.advise.models.replay.replayed import Replayed

MAX_FILES_PER_MESSAGE = 20
MIN_NOTED_MISSING_SHARE = 0.01  # a few spare attempts may outlive an application, and so have no end
CUT_SHORT_SHARE = 0.5
CUT_SHORT = "it is far shorter than the other logs and has fewer stages, as if its driver had crashed"
WHY_BY_STATUS = {
    "incomplete": "it has no end, so the job is still running or has crashed",
    "failed": "its run failed, so its tasks are not the whole job",
    "killed": "its run was killed, so its tasks are not the whole job",
}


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

    skipped = _sentences(logs.skipped)
    if not runs:
        wanted = "job" if join else "runs"
        places = ", ".join(map(str, paths))
        raise InputError(" ".join([f"Found no {wanted} in {places}.", *skipped]))
    if join:
        if not logs.recordings:
            raise InputError(" ".join(["There is no recording to join to the jobs.", *skipped]))
        recordings = [recording for _, recording in logs.recordings]
        join_recordings([run for _, run in runs], recordings, hardware, zone)
        if not clock_ghz:
            message = f"cpu_cycles is blank, as the recordings state no clock. Give {option('clock-ghz')}."
            warnings.warn(message, DataWarning, stacklevel=2)

    _warn(logs.skipped, [(source, [*run.notes, *run.estimates.values()]) for source, run in runs])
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


def _warn(skipped: Mapping[str, Sequence[str]], notes_by_source: Iterable[tuple[str, list[str]]]) -> None:
    """Give one warning for each reason to skip files, and one for each note."""
    sources: dict[str, dict[str, None]] = defaultdict(dict)  # a list of applications is named only once
    for source, notes in notes_by_source:
        for note in notes:
            sources[note][source] = None
    for message in [*(f"Skipped {each}" for each in _sentences(skipped)), *_sentences(sources)]:
        warnings.warn(message, DataWarning, stacklevel=3)


def _sentences(sources_by_clause: Mapping[str, Collection[str]]) -> list[str]:
    """Make a sentence like "a.log, b.log: it is empty." for each clause."""
    result = []
    for clause, sources in sources_by_clause.items():
        names = ", ".join(islice(sources, MAX_FILES_PER_MESSAGE))
        if len(sources) > MAX_FILES_PER_MESSAGE:
            names += f" and {len(sources) - MAX_FILES_PER_MESSAGE} more"
        result.append(f"{names}: {clause}.")
    return result


class TableUpdate(NamedTuple):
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
    """Add the imported runs that a CSV file lacks, and complete those that it has in part. See `add_runs`."""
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
    warn_of_old_sizes(is_old, path)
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


def replay(*logs: str | Path, job: str | None = None) -> "Replayed":
    """Predict a job's time on other clusters, by scheduling the tasks of its logs again.

    One log is enough. With several, those nearest to a configuration count most. A log that cannot be replayed
    is named in a `DataWarning`, and the others are still used.

    Args:
        *logs: Spark event logs or Hadoop job histories: files, folders and archives, as for `import_runs`.
        job: which job, if the logs are of several. A pattern such as "etl*" takes several as one.

    Returns:
        A `Fitted` model of `runtime_s`. A configuration gives `cores`, `executors` or `nodes`, and may give
        `input_bytes`. What it leaves out is as in the latest log.

    Raises:
        InputError: no log has the tasks of a run that succeeded, or the logs are of several jobs.

    Example:
        >>> fitted = repro.replay("data/logs/nightly/8_cores.xz")
        >>> fitted.predict({"cores": [4, 16]}), fitted.interval({"cores": [4, 16]})
    """
    from repro.advise.plan.question import runs_of_job

    if any(is_url(log) for log in logs):
        raise InputError("A replay reads files. Download the log from the server's page, and name that file.")
    found = Logs(logs)
    if not found.runs:
        return found.replay(())
    return found.replay(set(runs_of_job(runs_table([run for _, run in found.runs]), job)["run_id"]))


class Logs:
    """The tasks in some files, which are read when they are first needed."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self._paths = paths

    @property
    def runs(self) -> list[SourcedRun]:
        """The runs, in the order of their start."""
        return distinct_runs(self._found.runs)

    def replay(self, run_ids: Collection[str]) -> "Replayed":
        """Replay some of the runs, as `repro.replay` does."""
        from repro.advise.models.replay.replayed import Replayed

        skipped = deepcopy(self._found.skipped)
        whole = []
        for source, run in self.runs:
            if run.row["run_id"] not in run_ids:
                continue
            if run.task_log is not None and run.row["status"] == "succeeded":
                whole.append((source, run, run.task_log))
            else:
                why = WHY_BY_STATUS.get(run.row["status"], run.why_no_task_log)
                skipped[why.replace("failed", f"failed {run.failure}".strip(), 1)].append(source)
        whole_logs = [log for _, _, log in whole]
        runs, logs, doubts = [], [], []
        for source, run, log in whole:
            if _is_cut_short(log, whole_logs):
                skipped[CUT_SHORT].append(source)
            else:
                runs.append(run)
                logs.append(log)
                doubts.append((source, _doubts(run, log)))
        if not runs:
            places = ", ".join(map(str, self._paths))
            raise InputError(" ".join([f"Found nothing to replay in {places}.", *_sentences(skipped)]))
        _warn(skipped, doubts)
        return Replayed(runs_table(runs), logs)

    @cached_property
    def _found(self) -> LogSet:
        return LogSet(read_sources(self._paths, with_tasks=True))


def _is_cut_short(log: TaskLog, logs: Sequence[TaskLog]) -> bool:
    """A driver that crashes between two jobs leaves a log that seems to have succeeded."""
    others = [each for each in logs if each is not log]
    if not others:
        return False
    has_fewer_stages = len(log.stages) < statistics.median(len(each.stages) for each in others)
    # The least that the others could take on this log's cluster.
    least_s = statistics.median(each.runtime_s * min(1, each.cores / log.cores) for each in others)
    return has_fewer_stages and log.runtime_s < CUT_SHORT_SHARE * least_s


def _doubts(run: LoggedRun, log: TaskLog) -> list[str]:
    """Say in clauses why a log's replay is in doubt."""
    doubts = [run.estimates[name] for name in ("status", "runtime_s") if name in run.estimates]
    if NO_JOB_CLUSTER in run.notes:
        doubts.append(NO_JOB_CLUSTER)
    if log.missing_share >= MIN_NOTED_MISSING_SHARE:
        advice = "" if log.is_hadoop else f". {RAISE_CAPACITY}"
        doubts.append(f"{log.missing_share:.0%} of its tasks are missing, so the intervals are wider{advice}")
    if log.is_hadoop and all(len(stage.launch_s) <= log.slots for stage in log.stages):
        doubts.append(
            f"no task waited for a slot, so the cluster may have had more than the {log.slots} that it shows"
        )
    return doubts
