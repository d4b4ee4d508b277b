"""Read one file of a Spark event log, in which each line is an event in JSON.

A rolled log has several files. Each is read on its own, and `spark_files` adds them up.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from repro.collect.logs.failure_kinds import failure_kind
from repro.collect.logs.spark_environment import Environment
from repro.collect.logs.spark_executors import Executor, ExecutorChange
from repro.collect.logs.spark_jobs import JobEnd, JobEvent, JobStart, QueryEnd, QueryStart
from repro.collect.logs.spark_plans import Plans
from repro.collect.logs.spark_schema import AnyEvent, ApplicationStart, Event, StageInfo
from repro.collect.logs.spark_stages import Stage, StageKey
from repro.collect.logs.spark_task_times import TaskTimes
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
    if stream.is_truncated:
        file.is_truncated = True
    return [file]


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
    key = StageKey(event.stage_id or 0, event.stage_attempt or 0)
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
            _stage(file, event.stage_info).start(event.stage_info)
            file.uses_python = file.uses_python or _mentions_python(line)
        case "StageCompleted":
            _stage(file, event.stage_info).end(event.stage_info)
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
            file.plans.add_metric_values(event.metric_values or [])
        case "ExecutorAdded":
            executor = Executor(event.executor_info.host, event.executor_info.cores or 0)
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


def _stage(file: EventFile, info: StageInfo) -> Stage:
    return file.stages[StageKey(info.id or 0, info.attempt or 0)]


def _mentions_python(line: bytes) -> bool:
    """One regular expression for all the words would take longer than decoding the line."""
    return any(word in line for word in PYTHON_STAGE) or PYTHON_CALL_SITE.search(line) is not None


def _job_start(event: Event) -> JobStart:
    if event.properties is None:
        return JobStart(event.job_id, event.stage_ids or [], None, None)
    query_id = _text(event.properties.query_id)
    thread = _text(event.properties.group or event.properties.pool)
    return JobStart(
        event.job_id, event.stage_ids or [], query_id, _text(event.properties.shuffle_partitions), thread
    )


def _job_end(event: Any) -> JobEnd:
    result = event.job_result
    if result.result == "JobSucceeded":
        return JobEnd(event.job_id, event.completion_ms, error=None)
    message = result.exception.message if result.exception else None
    return JobEnd(event.job_id, event.completion_ms, error=(message or "")[:MAX_ERROR_CHARS])


def _text(value: object) -> str | None:
    return None if value is None else str(value)
