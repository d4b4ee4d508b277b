"""Read all that some files, folders and servers hold, and combine the files that belong to one run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

from repro.collect.logs.application_lists import application_id, last_attempts
from repro.collect.logs.formats import is_ignored, read_file
from repro.collect.logs.hadoop import JobConf
from repro.collect.logs.records import Finding, ListedRun, LoggedRun, Recording, Unreadable
from repro.collect.logs.servers import PROGRESS_DELAY_S, read_server
from repro.collect.logs.spark_application import spark_run
from repro.collect.logs.spark_log import DATABRICKS_FILE, SPARK_FILE, EventFile, log_name
from repro.collect.logs.web import is_url
from repro.errors import InputError
from repro.tables.columns import COUNT_COLUMNS, EXACT_INTEGER_LIMIT, RESULT_COLUMNS

MIN_PARALLEL_BYTES = 50_000_000  # less than this is read before other processes would have started
UP_TO_JOB_ID = re.compile(r".*?job_\d+_\d+")  # what the names of a history and its _conf.xml share

NO_SAMPLES = "it has no sample of CPU use over all CPUs. Record with `sar -u`"
# These are too low in a log that is cut short.
TOTALS = ("cpu_s", "input_bytes", "spark_bytes_read", "spark_records_read")

# The table always has these columns. It has any other only if some run has a value for it.
USUAL_COLUMNS = ["run_id", "job", "status", "started_at", *RESULT_COLUMNS, *COUNT_COLUMNS]
TEXT_COLUMNS = ["run_id", "job", "status", "started_at", "instance_type", "estimated"]


class SourcedRun(NamedTuple):
    """A run, and the name by which a warning refers to it."""

    source: str
    run: LoggedRun


def read_sources(sources: Sequence[str | Path], with_tasks: bool = False) -> Iterator[Finding]:
    """Read files, folders and URLs of servers. Only `with_tasks` are the times of each task kept.

    A file that is named twice is read once. For a job history that is named on its own, the _conf.xml beside it is
    read too, and for a file of a Databricks log, the log's other files.
    """
    if not sources:
        raise InputError("Name at least one file or folder of logs.")
    files: dict[Path, Path] = {}  # as the user would write them, by their real paths
    for source in filterfalse(is_url, sources):
        for entry in _list_files(Path(source)):
            if isinstance(entry, Path):
                files[entry.resolve()] = entry
            else:
                yield entry
    for source in filter(is_url, sources):
        yield from read_server(str(source))
    yield from _read_files(sorted(files.values()), with_tasks)


def _list_files(path: Path) -> Iterator[Path | Finding]:
    """Yield each file to read, and a finding for each entry of a folder that cannot be read."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_dir():
        yield from _walk(path, visited=set())
        return
    yield path
    if stem := UP_TO_JOB_ID.match(path.name):
        conf = path.with_name(f"{stem[0]}_conf.xml")
        if conf.is_file():
            yield conf
    if DATABRICKS_FILE.fullmatch(path.name):
        siblings = path.parent.glob("eventlog*")
        yield from (each for each in siblings if DATABRICKS_FILE.fullmatch(each.name) and each.is_file())


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path | Finding]:
    """Symbolic links are followed, but no folder is visited twice."""
    visited.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        yield Finding(str(folder), Unreadable(error.strerror or str(error)))
        return
    for path in paths:
        if is_ignored(path.name):
            continue
        if path.is_file():
            yield path
        elif not path.is_dir():
            yield Finding(str(path), Unreadable("it is not a regular file"))
        elif path.resolve() not in visited:
            yield from _walk(path, visited)


def _read_files(files: Sequence[Path], with_tasks: bool) -> Iterator[Finding]:
    is_large = len(files) > 1 and sum(path.stat().st_size for path in files) > MIN_PARALLEL_BYTES
    parallel = Parallel(n_jobs=-1 if is_large else 1, return_as="generator")
    # joblib reuses its workers, and they do not follow this process to another working directory.
    results = parallel(delayed(read_file)(path.absolute(), str(path), with_tasks) for path in files)
    for findings in tqdm(results, "Reading", total=len(files), unit="file", delay=PROGRESS_DELAY_S):
        yield from findings


class LogSet:
    """Everything that one import found.

    Attributes:
        runs: the runs of jobs. A Hadoop job has the parameters from its _conf.xml, and the files of a rolled
            Spark log are one run. A list of applications gives the runs that have no log, and YARN's gives
            the status of those that have one.
        recordings: the recordings that have samples, each with its file's name.
        skipped: the names of what could not be used, by the reason.
    """

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.runs: list[SourcedRun] = []
        self.recordings: list[tuple[str, Recording]] = []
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
                self.recordings.append((source, content))
            case Recording():
                self.skipped[content.notes[0] if content.notes else NO_SAMPLES].append(source)
            case Unreadable():
                self.skipped[content.reason].append(source)
                self._unreadable_names.add(source)
                is_part_of_rolled_log = SPARK_FILE.fullmatch(source) or DATABRICKS_FILE.fullmatch(source)
                if is_part_of_rolled_log:  # the log must know that it lost events
                    self._spark_logs[log_name(source)].append(EventFile(source, is_truncated=True))

    def _runs_by_id(self) -> dict[str, list[LoggedRun]]:
        runs_by_id = defaultdict(list)
        for _, run in self.runs:
            runs_by_id[run.row["run_id"]].append(run)
        return runs_by_id

    def _apply_confs(self) -> None:
        runs_by_id = self._runs_by_id()
        for source, conf in self._confs.values():
            for run in runs_by_id[conf.job_id]:
                run.row.update(conf.parameters)
            if not runs_by_id[conf.job_id]:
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
        runs_by_id = self._runs_by_id()
        last_ids = last_attempts(runs_by_id)
        for listed in distinct_runs(self._yarn_list):
            copies = runs_by_id[last_ids.get(listed.run.row["run_id"], "")]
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
    """Keep the most complete copy of each run, in the order of their start. It notes each copy that contradicts it."""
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
    return any(
        pd.notna(copy.row.get(name)) and copy.row[name] != best.row.get(name)
        for name in ("runtime_s", "cpu_s")
    )


def _start_and_id(sourced: SourcedRun) -> tuple[str, str]:
    return sourced.run.row.get("started_at", ""), sourced.run.row["run_id"]


def runs_table(runs: Sequence[LoggedRun]) -> pd.DataFrame:
    """Make a table with a row for each run, and with the types that `read_runs` would give it."""
    rows = [run.row | {"estimated": " ".join(run.estimates) or None} for run in runs]
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(chain(USUAL_COLUMNS, *rows)):
        values = [row.get(name) for row in rows]
        if name in USUAL_COLUMNS or any(map(pd.notna, values)):
            columns[name] = list(map(_as_text, values)) if name in TEXT_COLUMNS else _as_numbers(values)
    return pd.DataFrame(columns)


def _as_text(value: object) -> str | float:
    """A blank is NaN. JSON can hold half of a surrogate pair, which cannot be written as UTF-8."""
    text = "" if value is None else str(value).encode(errors="replace").decode().strip()
    return text or np.nan


def _as_numbers(values: Sequence[Any]) -> np.ndarray:
    """Give a column the type that `read_runs` would: integers if every value is one, and otherwise floats."""
    floats = np.array(values, float)
    is_integer = (floats == floats.round()) & (abs(floats) < EXACT_INTEGER_LIMIT)
    return floats.astype(int) if is_integer.all() else floats
