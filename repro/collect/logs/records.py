"""What the readers return: runs of jobs, and recordings of machines."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from repro.advise.models.replay.task_log import TaskLog

NO_TASKS = "it has no task with a start and an end"

# The kinds of failure. The first that matches counts.
FAILURE_KINDS = {
    "out of memory": r"OutOfMemory|out of memory|GC overhead|memory limits|\bOOM|exit (code|status):? 137|bad_alloc",
    "a full disk": r"No space left|DiskError|quota",
    "a result too large for the driver": r"maxResultSize",
    "a shuffle that could not be fetched": r"FetchFailed|fetch.?fail",
    "taken back by the cluster": r"decommission|preempt|spot |lost node|evict",
    "a missing file": r"FileNotFound|does not exist|NoSuchKey",
    "a refused access": r"AccessDenied|AccessControl|Permission denied",
    "a timeout": r"timed out|timeout",
    "a lost executor": r"ExecutorLost|executor.*(exited|lost)",
    "cancelled": r"cancelled|killed by",
    "an error in the program": r"Exception|Error",
}
MAX_FAILURE_CHARS = 5000  # the rest is a stack trace

SIZE = re.compile(r"(?P<count>[0-9]{1,12})(?P<prefix>[kmgt])b?")
BYTES_BY_PREFIX = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
DECIMAL = re.compile(r"[0-9]{1,19}(\.[0-9]*)?f?|\.[0-9]+")  # Java's floats may end in f
BOOLEANS = {"true": 1, "false": 0}


class Window(NamedTuple):
    """A span of time, in seconds since the epoch."""

    start_s: float
    end_s: float

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


@dataclass
class LoggedRun:
    """One run of a job, as its log describes it.

    Attributes:
        row: its row of the runs table, by column. It has `run_id`, `job` and `status`. None is a blank cell.
        window: when it ran, or None if the log lacks its start or its end.
        notes: what the user should know about the row. Each is a clause, which a warning puts after the
            file's name.
        estimates: the columns whose values are inferred and not logged, each with a note that says how.
        is_client_mode: whether this is a Spark application whose driver ran outside the cluster.
        task_log: its stages and tasks, if the reader was asked for them and the run succeeded.
        why_no_task_log: a clause, for such a run that has none.
        failure: if the reader was asked for tasks and the run failed, where and how, as in "in stage 3 (a timeout)".
    """

    row: dict[str, Any]
    window: Window | None = None
    notes: list[str] = field(default_factory=list)
    estimates: dict[str, str] = field(default_factory=dict)
    is_client_mode: bool = False
    task_log: TaskLog | None = None
    why_no_task_log: str = NO_TASKS
    failure: str = ""


class ListedRun(NamedTuple):
    """A run as a server's list of applications describes it. Its own log says more.

    Attributes:
        run: the run.
        is_from_yarn: whether the list is YARN's, which knows how the application ended.
        attempt_id: the id of Spark's attempt. Only YARN's cluster mode has one.
    """

    run: LoggedRun
    is_from_yarn: bool
    attempt_id: str | None = None


class MachineSample(NamedTuple):
    """The CPU use of one machine during one interval.

    Attributes:
        machine: the host's name, or the VM's uuid.
        end_s: the end of the interval, in seconds. `Recording.dates` says from when they count.
        length_s: the length of the interval, in seconds.
        busy: multiplied by `cpus`, the mean number of busy CPUs. NaN if it is unknown.
        cpus: the number of CPUs if `busy` is a share of them, or 1 if `busy` is itself a number of CPUs.
            None if it is unknown.
    """

    machine: str
    end_s: float
    length_s: float
    busy: float
    cpus: int | None = 1

    @property
    def start_s(self) -> float:
        return self.end_s - self.length_s


@dataclass
class Recording:
    """The CPU use of whole machines over some time.

    Attributes:
        run_id: its id, if it becomes a row of the runs table.
        name: its name in that row's `job` column.
        samples: the intervals, of one machine or of several.
        dates: None if the samples' times count from the epoch. Otherwise they count from local midnight on
            one of these dates. There are two if the file's date is ambiguous, and none if it is invalid.
        is_complete: False if the file is cut short.
        notes: as in `LoggedRun`.
    """

    run_id: str
    name: str
    samples: list[MachineSample] = field(default_factory=list)
    dates: list[datetime] | None = None
    is_complete: bool = True
    notes: list[str] = field(default_factory=list)

    def add(self, sample: MachineSample, doubt: str) -> None:
        """Add a sample. `doubt` is a note that says why its CPU use is unknown, or "" if it is known."""
        self.samples.append(sample)
        if doubt and doubt not in self.notes:
            self.notes.append(doubt)


@dataclass(frozen=True)
class Unreadable:
    """A file or job that cannot be read. `reason` is a clause, such as "it is empty"."""

    reason: str


class Finding(NamedTuple):
    """What a reader returned, or an `Unreadable`, and the name of the file or job that it came from."""

    source: str
    content: Any


def run_with_times(row: dict[str, Any], start_ms: int | None, end_ms: int | None) -> LoggedRun:
    """Make a run with `started_at` and `runtime_s`. The times count from the epoch, and 0 or less is "never"."""
    run = LoggedRun(row)
    if start_ms is None or start_ms <= 0:
        return run
    run.row["started_at"] = utc(start_ms / 1000)
    if end_ms is None or end_ms <= 0:
        return run
    if end_ms < start_ms:
        run.notes.append("it ends before it starts, so runtime_s is blank")
        return run
    run.row["runtime_s"] = (end_ms - start_ms) / 1000
    run.window = Window(start_ms / 1000, end_ms / 1000)
    return run


def utc(epoch_s: float) -> str:
    """Format seconds since the epoch as `started_at` has them, such as "2023-11-14T22:13:20Z"."""
    return datetime.fromtimestamp(epoch_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def failure_kind(text: str | None) -> str:
    """Name the kind of failure that a message reports, in fixed words, as its own text may hold data or secrets."""
    for kind, pattern in FAILURE_KINDS.items():
        if re.search(pattern, (text or "")[:MAX_FAILURE_CHARS], re.IGNORECASE):
            return kind
    return "the log does not say why"


def number(text: str, unit: int = 1) -> float | None:
    """Read a property such as "12", "true" or "128m" as a number, or None. A size is given in units of `unit` bytes."""
    text = text.strip().lower()
    if size := SIZE.fullmatch(text):
        return int(size["count"]) * BYTES_BY_PREFIX[size["prefix"]] / unit
    if DECIMAL.fullmatch(text):
        return float(text.removesuffix("f"))
    return BOOLEANS.get(text)
