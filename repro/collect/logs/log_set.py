"""Combine the files that belong to one run, and keep one copy of a run that was found twice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from repro.collect.logs.formats import Finding
from repro.collect.logs.hadoop_conf import JobConf
from repro.collect.logs.records import ListedRun, LoggedRun, Recording, Unreadable
from repro.collect.logs.spark_application import spark_run
from repro.collect.logs.spark_events import EventFile
from repro.collect.logs.spark_files import DATABRICKS_FILE, SPARK_FILE, log_name
from repro.collect.logs.yarn_ids import application_id, last_attempts
from repro.errors import InputError

NO_SAMPLES = "it has no sample of CPU use over all CPUs. Record with `sar -u`"
# These are too low in a log that is cut short.
TOTALS = ("cpu_s", "input_bytes", "spark_bytes_read", "spark_records_read")


class SourcedRun(NamedTuple):
    """A run, and the name by which a warning refers to it."""

    source: str
    run: LoggedRun


class SourcedRecording(NamedTuple):
    """A recording, and the name of its file."""

    source: str
    recording: Recording


class LogSet:
    """Everything that one import found.

    Args:
        findings: what the files and servers held.

    Attributes:
        runs: the runs of jobs. A Hadoop job has the parameters from its _conf.xml, and the files of a rolled
            Spark log are one run. A list of applications gives the runs that have no log, and YARN's gives
            the status of those that have one.
        recordings: the recordings that have samples.
        skipped: the names of what could not be used, by the reason.
    """

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.runs: list[SourcedRun] = []
        self.recordings: list[SourcedRecording] = []
        self.skipped: dict[str, list[str]] = defaultdict(list)
        self._confs: dict[str, tuple[str, JobConf]] = {}  # each with its file's name, by job id
        self._spark_logs: dict[str, list[EventFile]] = defaultdict(list)
        self._unreadable_names: set[str] = set()
        self._spark_list: list[SourcedRun] = []
        self._yarn_list: list[SourcedRun] = []
        for finding in findings:
            self._add(finding)
        self._apply_confs()
        self._add_spark_runs()
        self._add_spark_list()
        self._fail_earlier_attempts()
        self._add_yarn_list()

    def _add(self, finding: Finding) -> None:
        source, content = finding
        match content:
            case LoggedRun():
                self.runs.append(SourcedRun(source, content))
            case ListedRun():
                listed = self._yarn_list if content.is_from_yarn else self._spark_list
                listed.append(SourcedRun(source, content.run))
            case JobConf():
                self._confs[content.job_id] = (source, content)
            case EventFile():
                self._spark_logs[log_name(content.name)].append(content)
            case Recording() if content.samples:
                self.recordings.append(SourcedRecording(source, content))
            case Recording():
                self.skipped[content.notes[0] if content.notes else NO_SAMPLES].append(source)
            case Unreadable():
                self.skipped[content.reason].append(source)
                self._unreadable_names.add(source)
                is_part_of_rolled_log = SPARK_FILE.fullmatch(source) or DATABRICKS_FILE.fullmatch(source)
                if is_part_of_rolled_log:  # the log must know that it lost events
                    self._spark_logs[log_name(source)].append(EventFile(source, is_truncated=True))

    def _apply_confs(self) -> None:
        job_ids = set()
        for _, run in self.runs:
            job_id = run.row["run_id"]
            job_ids.add(job_id)
            if job_id in self._confs:
                _, conf = self._confs[job_id]
                run.row.update(conf.parameters)
        for source, conf in self._confs.values():
            if conf.job_id not in job_ids:
                self.skipped["it is the configuration of a job whose history was not found"].append(source)

    def _add_spark_runs(self) -> None:
        for name, files in self._spark_logs.items():
            try:
                self.runs.append(SourcedRun(name, spark_run(files)))
            except InputError as error:
                if any(file.name not in self._unreadable_names for file in files):  # or it has its true cause
                    self.skipped[str(error)].append(name)

    def _add_spark_list(self) -> None:
        finished_ids = {run.row["run_id"] for _, run in self.runs if run.row["status"] != "incomplete"}
        self.runs += [listed for listed in self._spark_list if listed.run.row["run_id"] not in finished_ids]

    def _fail_earlier_attempts(self) -> None:
        """YARN starts another attempt at an application only after a failure."""
        last_ids = last_attempts(run.row["run_id"] for _, run in self.runs)
        for _, run in self.runs:
            run_id = run.row["run_id"]
            app_id = application_id(run_id)
            if app_id and run_id.startswith(f"{app_id}_") and last_ids[app_id] != run_id:
                _set_status(run, "failed")

    def _add_yarn_list(self) -> None:
        last_ids = last_attempts(run.row["run_id"] for _, run in self.runs)
        copies_by_id = defaultdict(list)
        for _, run in self.runs:
            copies_by_id[run.row["run_id"]].append(run)
        for listed in distinct_runs(self._yarn_list):
            copies = copies_by_id[last_ids.get(listed.run.row["run_id"])]
            for run in copies:
                _apply_yarns_outcome(run, listed.run)
            if not copies:
                self.runs.append(listed)


def _apply_yarns_outcome(run: LoggedRun, listed: LoggedRun) -> None:
    """Give a run its status from YARN, which sees a driver that crashes between two jobs."""
    run.row.update(
        {name: listed.row[name] for name in ("yarn_vcore_s", "yarn_memory_mb_s") if name in listed.row}
    )
    status = listed.row["status"]
    # YARN reports a success whatever becomes of a driver outside the cluster.
    if status == "incomplete" or (status == "succeeded" and run.is_client_mode):
        return
    if status == "succeeded" and run.row["status"] == "incomplete":
        run.row = {name: value for name, value in run.row.items() if name not in TOTALS}
        run.row["runtime_s"] = listed.row.get("runtime_s")
        run.estimates["runtime_s"] = "its log has no end, so runtime_s is YARN's, and its totals are blank"
    _set_status(run, status)


def _set_status(run: LoggedRun, status: str) -> None:
    run.row["status"] = status
    run.estimates.pop("status", None)


def distinct_runs(runs: Sequence[SourcedRun]) -> list[SourcedRun]:
    """Keep the most complete copy of each run.

    Args:
        runs: the runs. Those with the same `run_id` are copies.

    Returns:
        The kept runs in the order of their start. A run has a note for each copy that contradicts it.
    """
    kept: dict[str, SourcedRun] = {}
    for copy in sorted(runs, key=_completeness, reverse=True):
        best = kept.setdefault(copy.run.row["run_id"], copy)
        if _contradicts(copy.run, best.run):
            best.run.notes.append(
                f"{copy.source} describes the same run with other figures, and was left out"
            )
    return sorted(kept.values(), key=_start_and_id)


def _completeness(sourced: SourcedRun) -> tuple[bool, int, float]:
    """A finished run is best, then the one with most values, and then the longest."""
    row = sourced.run.row
    is_finished = row["status"] != "incomplete"
    value_count = sum(pd.notna(value) for value in row.values())
    return is_finished, value_count, row.get("runtime_s") or 0


def _contradicts(copy: LoggedRun, best: LoggedRun) -> bool:
    if copy.row["status"] == "incomplete":
        return False
    for column in ("runtime_s", "cpu_s"):
        value = copy.row.get(column)
        if pd.notna(value) and value != best.row.get(column):
            return True
    return False


def _start_and_id(sourced: SourcedRun) -> tuple[str, str]:
    return sourced.run.row.get("started_at", ""), sourced.run.row["run_id"]
