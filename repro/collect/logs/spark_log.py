"""Read a Spark event log, in which each line is an event in JSON.

A rolled log, as Spark and Databricks write it, has several files. Each is read on its own, since an archive may hold
them in any order, and `whole_log` adds them up.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import msgspec

from repro.collect.logs.records import failure_kind
from repro.collect.logs.spark_events import (
    AnyEvent,
    ApplicationStart,
    Environment,
    Event,
    Properties,
    Stage,
    StageInfo,
    StageKey,
    TaskMetrics,
)
from repro.collect.logs.spark_input import Plans
from repro.collect.logs.streams import Stream
from repro.errors import InputError

PYTHON_STAGE = (b"PythonRDD", b"EvalPython", b"InPandas", b"InArrow")
PYTHON_CALL_SITE = re.compile(rb"\.py:\d")
MAX_ERROR_CHARS = 200  # of a job's error; the rest is a stack trace

# A field of the wrong type in one of these is damage. Other events may use the same names for other things.
ESSENTIAL_EVENTS = {
    "SparkListenerTaskEnd",
    "SparkListenerStageSubmitted",
    "SparkListenerStageCompleted",
    "SparkListenerJobStart",
    "SparkListenerJobEnd",
    "SparkListenerExecutorAdded",
    "SparkListenerExecutorRemoved",
    "SparkListenerApplicationStart",
    "SparkListenerApplicationEnd",
}

_decode_event = msgspec.json.Decoder(Event).decode

# Spark's are like events_1_app-7.zstd. It drops events when it compacts some of them.
SPARK_FILE = re.compile(
    r"(?P<folder>.*/|)events_(?P<index>\d+)_(?P<app_id>[^/]+?)"
    r"(?:\.(?:zstd|lz4|snappy|lzf|gz))?(?P<compact>\.compact)?"
)
# Databricks' are like eventlog-2025-06-15--15-00.gz, and the newest is plain eventlog.
DATABRICKS_FILE = re.compile(r"(?P<folder>.*/|)eventlog(?:-(?P<time>\d{4}-\d\d-\d\d--[\d-]+)(?:\.gz)?)?")

MAX_NAME_CHARS = 200
# Under these steps of a query's plan, Spark aims at a task for each core, unless the data is large.
ADAPTIVE_READS = ("AQEShuffleRead", "CustomShuffleReader")
# The setting that decides how many tasks a stage has, by a data set that the stage computes. The first match counts.
SIZING_SETTINGS = {
    "CoalescedRDD": "",
    "FileScanRDD": "spark.sql.files.maxPartitionBytes",
    "AQEShuffleRead": "spark.sql.adaptive.advisoryPartitionSizeInBytes",
    "CustomShuffleReader": "spark.sql.adaptive.advisoryPartitionSizeInBytes",
    "ShuffledRowRDD": "spark.sql.shuffle.partitions",
    "ShuffledRDD": "spark.default.parallelism",
    "CoGroupedRDD": "spark.default.parallelism",
}
# How a task ended. Any other reason is a failure of its own.
SUCCEEDED, SPARE, LOST, FAILED = range(4)
OUTCOMES = {
    "Success": SUCCEEDED,
    "TaskKilled": SPARE,
    "TaskCommitDenied": SPARE,
    "ExecutorLostFailure": LOST,
    "FetchFailed": LOST,
}


class Executor(NamedTuple):
    """Where an executor runs, and with how many cores."""

    host: str | None
    cores: int


class ExecutorChange(NamedTuple):
    """An executor joins the application or, if `added` is None, leaves it for a `cause` of `failure_kind`."""

    executor_id: str | None
    time_ms: int | None
    added: Executor | None
    cause: str = ""


class JobStart(NamedTuple):
    """A job starts. `shuffle_partitions` is None unless it has that property, and `thread` is its group or its pool."""

    job_id: int | None
    stage_ids: Sequence[int] = ()
    query_id: str | None = None
    shuffle_partitions: str | None = None
    thread: str | None = None


class JobEnd(NamedTuple):
    """A job ends. `error` is None if it succeeded, and otherwise the start of Spark's message."""

    job_id: int | None
    end_ms: int | None
    error: str | None


class QueryStart(NamedTuple):
    """A SQL query starts. `shuffle_partitions` is None unless the program has changed it."""

    shuffle_partitions: str | None


class QueryEnd(NamedTuple):
    """A SQL query ends. Spark says whether it failed only from 3.4 on."""

    query_id: str
    has_failed: bool


JobEvent = JobStart | JobEnd | QueryStart | QueryEnd


@dataclass(slots=True)
class StageTimes:
    """One attempt at a stage. The arrays have an entry for each task, in the order in which they ended.

    Attributes:
        name: Spark's name for it, which is the place in the program that needed it.
        submitted_ms: when it was submitted, in milliseconds since the epoch, or None if the log does not say.
        completed_ms: when it ended, likewise.
        is_sized_by_spark: whether adaptive execution, or the splitting of files, chose its number of tasks.
        sized_by: the setting that decides that number, or "".
        is_barrier: whether its tasks can only start together.
        profile_id: its resource profile.
        parent_ids: the stages whose shuffles it reads, or None if the log does not say.
        result_rdd: the last data set that it computes.
        input_rdds: the data sets of other stages that it reads.
        failure: the kind of its failure, or "" if it did not fail.
        launch_ms: when each task was launched.
        finish_ms: when it finished.
        loading_ms: how long it took to fetch and deserialise its code.
        executor_ids: where it ran.
        outcomes: how it ended, as a value of `OUTCOMES` or FAILED.
        records: how many it read.
        totals: the sums of its tasks' `collecting_ms`, `spilled_bytes`, `input_bytes` and `shuffled_bytes`, and how
            many were `resubmitted`.
    """

    name: str = ""
    submitted_ms: int | None = None
    completed_ms: int | None = None
    is_sized_by_spark: bool = False
    sized_by: str = ""
    is_barrier: bool = False
    profile_id: int = 0
    parent_ids: list[int] | None = None
    result_rdd: int | None = None
    input_rdds: set[int] = field(default_factory=set)
    failure: str = ""
    launch_ms: array = field(default_factory=partial(array, "d"))
    finish_ms: array = field(default_factory=partial(array, "d"))
    loading_ms: array = field(default_factory=partial(array, "f"))
    executor_ids: list[str | None] = field(default_factory=list)
    outcomes: array = field(default_factory=partial(array, "b"))
    records: array = field(default_factory=partial(array, "f"))
    totals: Counter[str] = field(default_factory=Counter)

    def extend(self, later: Self) -> None:
        """Add what a later file of a rolled log says of the same attempt."""
        for name in self.__slots__:
            mine, theirs = getattr(self, name), getattr(later, name)
            adds_up = isinstance(mine, array | Counter) or name == "executor_ids"
            setattr(self, name, mine + theirs if adds_up else theirs or mine)


@dataclass
class TaskTimes:
    """When each task of a log ran. Only a replay needs this, so `repro import` does not keep it.

    Attributes:
        stages: the attempts at stages.
        storage_bytes: the memory that each executor has for cached data, by its id.
        profiles: what an executor has and what a task needs of each resource, by the profile's id.
        is_stream: whether the application ran a stream.
    """

    stages: dict[StageKey, StageTimes] = field(default_factory=lambda: defaultdict(StageTimes))
    storage_bytes: dict[str | None, int] = field(default_factory=dict)
    profiles: dict[int, tuple[dict[str, float], dict[str, float]]] = field(default_factory=dict)
    is_stream: bool = False
    _ids: dict[str | None, str | None] = field(default_factory=dict)  # so that each id is held only once

    def add_task(self, key: StageKey, event: Event) -> None:
        """Take in the end of a task."""
        info = event.task_info
        if info is None or not info.launch_ms or not info.finish_ms:
            return
        stage = self.stages[key]
        reason = (event.task_end and event.task_end.reason) or "Success"
        if reason == "Resubmitted":  # When an executor is lost, Spark reports its finished tasks once more.
            stage.totals["resubmitted"] += 1
            return
        metrics = event.task_metrics or TaskMetrics()
        fetched = metrics.shuffle_read
        stage.launch_ms.append(info.launch_ms)
        stage.finish_ms.append(info.finish_ms)
        stage.executor_ids.append(self._ids.setdefault(info.executor_id, info.executor_id))
        stage.outcomes.append(OUTCOMES.get(reason, FAILED))
        stage.loading_ms.append(metrics.deserialize_ms)
        stage.records.append(metrics.input.records_read + fetched.records_read)
        stage.totals.update(
            collecting_ms=metrics.collecting_ms,
            spilled_bytes=metrics.spilled_bytes,
            input_bytes=metrics.input.bytes_read,
            shuffled_bytes=fetched.remote_bytes + fetched.local_bytes + metrics.shuffle_write.bytes_written,
        )

    def add_stage(self, info: StageInfo) -> None:
        """Take in the event that submits or ends a stage."""
        stage = self.stages[info.key]
        rdds = info.rdds
        steps = " ".join(f"{rdd.name} {rdd.scope}" for rdd in rdds)
        stage.name = (info.name or "")[:MAX_NAME_CHARS]
        stage.submitted_ms = info.submitted_ms or stage.submitted_ms
        stage.completed_ms = info.completed_ms
        stage.is_sized_by_spark = any(step in steps for step in ("FileScanRDD", *ADAPTIVE_READS))
        stage.sized_by = next((name for step, name in SIZING_SETTINGS.items() if step in steps), "")
        stage.is_barrier = any(rdd.is_barrier for rdd in rdds)
        stage.profile_id = info.profile_id
        stage.parent_ids = info.parent_ids
        stage.result_rdd = max((rdd.id for rdd in rdds), default=None)
        stage.input_rdds = {id for rdd in rdds for id in rdd.parent_ids} - {rdd.id for rdd in rdds}
        stage.failure = "" if info.failure is None else failure_kind(info.failure)

    def add_profile(self, event: Event) -> None:
        """Take in a resource profile."""
        executor, task = (
            {name: request.amount for name, request in (requests or {}).items()}
            for requests in (event.executor_requests, event.task_requests)
        )
        self.profiles[event.profile_id] = (executor, task)

    def extend(self, later: Self) -> None:
        """Add the next file of a rolled log."""
        for key, stage in later.stages.items():
            self.stages[key].extend(stage)
        self.storage_bytes |= later.storage_bytes
        self.profiles |= later.profiles
        self.is_stream |= later.is_stream


@dataclass
class EventFile:
    """What one file of an event log says.

    Attributes:
        name: the file's path.
        start: the start of the application, if this file has it.
        end_ms: its end in milliseconds since the epoch, if this file has it. 0 if that event has no time.
        exit_code: the code in that event, which Spark writes from 4.0 on.
        environment: the application's properties, if this file has them.
        stages: the attempts at stages.
        task_times: when each task ran, if the reader was asked for that.
        plans: the plans of SQL queries.
        job_events: the starts and ends of jobs and queries, in order.
        executor_changes: the executors that joined and left, in order.
        rollover_number: the file's place in its log, counted from 0, if Databricks wrote it.
        uses_python: whether a stage shows that this is PySpark.
        is_truncated: whether events are missing at its end.
        notes: as in `LoggedRun`.
    """

    name: str
    start: ApplicationStart | None = None
    end_ms: int | None = None
    exit_code: int | None = None
    environment: Environment | None = None
    stages: dict[StageKey, Stage] = field(default_factory=lambda: defaultdict(Stage))
    task_times: TaskTimes | None = None
    plans: Plans = field(default_factory=Plans)
    job_events: list[JobEvent] = field(default_factory=list)
    executor_changes: list[ExecutorChange] = field(default_factory=list)
    rollover_number: int | None = None
    uses_python: bool = False
    is_truncated: bool = False
    notes: list[str] = field(default_factory=list)

    def extend(self, later: Self) -> None:
        """Add the next file of the log, as if Spark had written only one."""
        if self.start and later.start and self.start != later.start:
            raise InputError("its files are of several applications. Give each its own folder")
        self.start = self.start or later.start
        self.environment = later.environment or self.environment
        if later.end_ms is not None:
            self.end_ms = later.end_ms
            self.exit_code = later.exit_code
        for key, stage in later.stages.items():
            self.stages[key].extend(stage)
        if later.task_times is not None:
            self.task_times = self.task_times or TaskTimes()
            self.task_times.extend(later.task_times)
        self.plans.extend(later.plans)
        self.job_events += later.job_events
        self.executor_changes += later.executor_changes
        if later.rollover_number is not None:
            self.rollover_number = later.rollover_number
        self.uses_python |= later.uses_python
        self.is_truncated = later.is_truncated
        self.notes += later.notes


def read_event_file(stream: Stream, with_tasks: bool = False) -> list[EventFile]:
    """Return what one file says. Only `with_tasks` does it keep each task, which takes memory."""
    file = EventFile(stream.name, task_times=TaskTimes() if with_tasks else None)
    for event, line in _events(stream, file):
        kind = (event.kind or "").rpartition("SparkListener")[2]
        if kind == "TaskEnd":
            _read_task_end(file, event)
        elif kind != "TaskStart":  # these two are most of a log
            _read_other_event(file, kind, event, line)
    for stage in file.stages.values():
        stage.forget_indexes()
    file.is_truncated |= stream.is_truncated
    return [file]


def log_name(file_name: str) -> str:
    """Return the name that all the files of one log share. For a log that is not rolled, it is the file's."""
    if rolled := SPARK_FILE.fullmatch(file_name):
        return f"{rolled['folder']}events_*_{rolled['app_id']}"
    if rolled := DATABRICKS_FILE.fullmatch(file_name):
        return f"{rolled['folder']}eventlog"
    return file_name


def whole_log(files: Sequence[EventFile]) -> tuple[EventFile, bool]:
    """Combine the files that have the same `log_name`, and tell whether events are lost before the log's end."""
    file_by_place = {_place(file.name): file for file in files}  # a file and its unpacked copy count once
    files = [file_by_place[place] for place in sorted(file_by_place)]
    log = EventFile(log_name(files[0].name))
    for file in files:
        log.extend(file)
    has_gap = any(file.is_truncated for file in files[:-1])  # the last is cut while the application runs
    if SPARK_FILE.fullmatch(files[0].name):
        has_gap |= max(file_by_place) != len(files) or any(file.name.endswith(".compact") for file in files)
    elif DATABRICKS_FILE.fullmatch(log.name):
        has_gap |= (log.rollover_number or 0) >= len(files)
        log.is_truncated |= files[-1].name != log.name
    return log, has_gap


def _place(file_name: str) -> Any:
    """What orders the files of one log: Spark's number, or Databricks' time."""
    if rolled := SPARK_FILE.fullmatch(file_name):
        return int(rolled["index"])
    rolled = DATABRICKS_FILE.fullmatch(file_name)
    return (rolled and rolled["time"]) or "newest"  # a letter sorts after any date


def _events(stream: Stream, file: EventFile) -> Iterator[tuple[Any, bytes]]:
    """Yield each `Event` with its line, and note in `file` the lines that are skipped.

    An event that lacks a part which its kind must have raises AttributeError when it is used. That is
    reported as damage.
    """
    for line_number, line in stream.lines():
        if not line.isascii():
            # Before 3.0, Spark wrote in the driver's charset, which the log does not name.
            line = line.decode(errors="replace").encode()
        try:
            yield _decode_event(line), line
        except msgspec.ValidationError as error:
            is_object = line.lstrip().startswith(b"{")
            if is_object and msgspec.json.decode(line, type=AnyEvent).kind in ESSENTIAL_EVENTS:
                raise InputError(f"line {line_number} is damaged: {error}") from None
            if not is_object and not file.notes:  # only the first such line is reported
                file.notes.append(f"line {line_number} is not an event, and was skipped")
        except msgspec.DecodeError:
            if line.endswith(b"\n"):
                raise InputError(f"line {line_number} is damaged: it is not JSON") from None
            file.is_truncated = True


def _read_task_end(file: EventFile, event: Any) -> None:
    key = StageKey(event.stage_id, event.stage_attempt)
    if file.task_times is not None:
        file.task_times.add_task(key, event)
    stage = file.stages[key]
    stage.task_ends += 1
    if event.task_info and event.task_info.id:
        stage.last_task_id = max(stage.last_task_id, event.task_info.id)
    if event.task_end.reason == "Success" and event.task_metrics is not None:
        stage.add_task(event.task_info.index if event.task_info else None, event.task_metrics)


def _read_other_event(file: EventFile, kind: str, event: Any, line: bytes) -> None:
    if file.task_times is not None:
        if kind in ("StageSubmitted", "StageCompleted"):
            file.task_times.add_stage(event.stage_info)
        elif kind == "BlockManagerAdded" and event.block_manager and event.storage_bytes:
            file.task_times.storage_bytes[event.block_manager.executor_id] = event.storage_bytes
        elif kind == "ResourceProfileAdded":
            file.task_times.add_profile(event)
        elif kind.endswith("QueryStartedEvent") or (event.properties and event.properties.batch_time):
            file.task_times.is_stream = True
    match kind:
        case "StageSubmitted":
            file.stages[event.stage_info.key].start(event.stage_info)
            file.uses_python = file.uses_python or _mentions_python(line)
        case "StageCompleted":
            file.stages[event.stage_info.key].end(event.stage_info)
        case "JobStart":
            file.job_events.append(_job_start(event))
        case "JobEnd":
            file.job_events.append(_job_end(event))
        case "SQLExecutionStart" | "SQLAdaptiveExecutionUpdate":
            if event.plan:
                file.plans.add_plan(event.query_id or 0, event.plan)
            if kind == "SQLExecutionStart":
                changed = event.modified_configs.shuffle_partitions if event.modified_configs else None
                file.job_events.append(QueryStart(_text(changed)))
        case "SQLExecutionEnd":
            file.job_events.append(QueryEnd(str(event.query_id), has_failed=bool(event.query_error)))
        case "DriverAccumUpdates":
            file.plans.metric_values.update(event.metric_values or [])
        case "ExecutorAdded":
            executor = Executor(event.executor_info.host, event.executor_info.cores)
            file.executor_changes.append(ExecutorChange(event.executor_id, event.timestamp_ms, executor))
        case "ExecutorRemoved":
            file.executor_changes.append(
                ExecutorChange(
                    event.executor_id, event.timestamp_ms, None, failure_kind(event.removed_reason)
                )
            )
        case "EnvironmentUpdate":
            file.environment = Environment.from_event(msgspec.json.decode(line))
        case "ApplicationStart":
            if file.start is not None:
                raise InputError("it holds several applications. Give each its own file")
            file.start = msgspec.convert(msgspec.json.decode(line), ApplicationStart)
        case "ApplicationEnd":
            file.end_ms = event.timestamp_ms or 0
            file.exit_code = event.exit_code
        case "DBCEventLoggingListenerMetadata":
            file.rollover_number = event.rollover_number


def _mentions_python(line: bytes) -> bool:
    """One regular expression for all the words would take longer than decoding the line."""
    return any(word in line for word in PYTHON_STAGE) or PYTHON_CALL_SITE.search(line) is not None


def _job_start(event: Event) -> JobStart:
    properties = event.properties or Properties()
    return JobStart(
        event.job_id,
        event.stage_ids or [],
        _text(properties.query_id),
        _text(properties.shuffle_partitions),
        thread=_text(properties.group or properties.pool),
    )


def _job_end(event: Any) -> JobEnd:
    result = event.job_result
    if result.result == "JobSucceeded":
        return JobEnd(event.job_id, event.completion_ms, error=None)
    message = result.exception.message if result.exception else None
    return JobEnd(event.job_id, event.completion_ms, error=(message or "")[:MAX_ERROR_CHARS])


def _text(value: object) -> str | None:
    return None if value is None else str(value)
