"""The fields of Spark's events that we use. The decoder skips all others without building them, which is fast."""

from typing import Any

import msgspec

SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"


def _optional(key: str) -> Any:
    """Declare a field that has this key in the JSON, and is None if the key is missing."""
    return msgspec.field(name=key, default=None)


class _InputMetrics(msgspec.Struct):
    bytes_read: int | None = _optional("Bytes Read")
    records_read: int | None = _optional("Records Read")


class _ShuffleRead(msgspec.Struct):
    remote_bytes: int | None = _optional("Remote Bytes Read")
    local_bytes: int | None = _optional("Local Bytes Read")
    records_read: int | None = _optional("Total Records Read")


class _ShuffleWrite(msgspec.Struct):
    bytes_written: int | None = _optional("Shuffle Bytes Written")


class TaskMetrics(msgspec.Struct):
    """What one task used. Its input includes reads of cached blocks."""

    cpu_ns: int | None = _optional("Executor CPU Time")
    deserialize_ms: int | None = _optional("Executor Deserialize Time")
    collecting_ms: int | None = _optional("JVM GC Time")
    spilled_bytes: int | None = _optional("Disk Bytes Spilled")
    input: _InputMetrics | None = _optional("Input Metrics")
    shuffle_read: _ShuffleRead | None = _optional("Shuffle Read Metrics")
    shuffle_write: _ShuffleWrite | None = _optional("Shuffle Write Metrics")


class _TaskInfo(msgspec.Struct):
    id: int | None = _optional("Task ID")
    index: int | None = _optional("Index")
    launch_ms: int | None = _optional("Launch Time")
    finish_ms: int | None = _optional("Finish Time")
    executor_id: str | None = _optional("Executor ID")


class _TaskEndReason(msgspec.Struct):
    reason: str | None = _optional("Reason")


class _StorageLevel(msgspec.Struct):
    use_disk: bool | None = _optional("Use Disk")
    use_memory: bool | None = _optional("Use Memory")


class RddInfo(msgspec.Struct):
    """One of the data sets that a stage computes. `scope` names the operation or plan node that made it."""

    id: int | None = _optional("RDD ID")
    name: str | None = _optional("Name")
    scope: str | None = _optional("Scope")
    parent_ids: list[int] | None = _optional("Parent IDs")
    partitions: int | None = _optional("Number of Partitions")
    storage: _StorageLevel | None = _optional("Storage Level")
    is_barrier: bool | None = _optional("Barrier")


class _Accumulable(msgspec.Struct):
    id: int | None = _optional("ID")
    name: str | None = _optional("Name")
    value: Any = _optional("Value")


class StageInfo(msgspec.Struct):
    """One attempt at a stage. Once it has ended, `accumulables` has the totals of its tasks."""

    id: int | None = _optional("Stage ID")
    attempt: int | None = _optional("Stage Attempt ID")
    name: str | None = _optional("Stage Name")
    submitted_ms: int | None = _optional("Submission Time")
    completed_ms: int | None = _optional("Completion Time")
    task_count: int | None = _optional("Number of Tasks")
    parent_ids: list[int] | None = _optional("Parent IDs")
    profile_id: int | None = _optional("Resource Profile Id")
    rdds: list[RddInfo] | None = _optional("RDD Info")
    failure: str | None = _optional("Failure Reason")
    accumulables: list[_Accumulable] | None = _optional("Accumulables")


class _Exception(msgspec.Struct):
    message: str | None = _optional("Message")


class _JobResult(msgspec.Struct):
    result: str | None = _optional("Result")
    exception: _Exception | None = _optional("Exception")


class _Properties(msgspec.Struct):
    shuffle_partitions: Any = _optional(SHUFFLE_PARTITIONS)
    query_id: Any = _optional("spark.sql.execution.id")
    group: Any = _optional("spark.jobGroup.id")
    pool: Any = _optional("spark.scheduler.pool")
    batch_time: Any = _optional("spark.streaming.internal.batchTime")


class _Request(msgspec.Struct):
    amount: float = msgspec.field(name="Amount", default=0)


class _ExecutorInfo(msgspec.Struct):
    host: str | None = _optional("Host")
    cores: int | None = _optional("Total Cores")


class _BlockManager(msgspec.Struct):
    executor_id: str | None = _optional("Executor ID")


class _ScanMetadata(msgspec.Struct):
    location: str | None = _optional("Location")
    partition_filters: str | None = _optional("PartitionFilters")


class PlanMetric(msgspec.Struct):
    """A metric of a plan's node. Its value comes in a later event, under this id."""

    name: str | None = None
    accumulator_id: int | None = _optional("accumulatorId")


class PlanNode(msgspec.Struct):
    """A step in the plan of a SQL query. Few nodes matter, so their larger fields are left as JSON."""

    name: str = msgspec.field(name="nodeName", default="")
    children: list["PlanNode"] = []
    metadata: _ScanMetadata | None = None
    description_json: msgspec.Raw = msgspec.field(name="simpleString", default=msgspec.Raw(b'""'))
    metrics_json: msgspec.Raw = msgspec.field(name="metrics", default=msgspec.Raw(b"[]"))


class AnyEvent(msgspec.Struct):
    """Only the kind of an event."""

    kind: str | None = _optional("Event")


class Event(AnyEvent):
    """The fields of all the kinds of event. Each kind has a few of them."""

    timestamp_ms: int | None = _optional("Timestamp")
    exit_code: int | None = _optional("ExitCode")
    rollover_number: int | None = _optional("Rollover Number")
    # Tasks and stages
    stage_id: int | None = _optional("Stage ID")
    stage_attempt: int | None = _optional("Stage Attempt ID")
    task_end: _TaskEndReason | None = _optional("Task End Reason")
    task_info: _TaskInfo | None = _optional("Task Info")
    task_metrics: TaskMetrics | None = _optional("Task Metrics")
    stage_info: StageInfo | None = _optional("Stage Info")
    # Jobs
    job_id: int | None = _optional("Job ID")
    stage_ids: list[int] | None = _optional("Stage IDs")
    properties: _Properties | None = _optional("Properties")
    job_result: _JobResult | None = _optional("Job Result")
    completion_ms: int | None = _optional("Completion Time")
    # Executors
    executor_id: str | None = _optional("Executor ID")
    executor_info: _ExecutorInfo | None = _optional("Executor Info")
    block_manager: _BlockManager | None = _optional("Block Manager ID")
    storage_bytes: int | None = _optional("Maximum Memory")
    removed_reason: str | None = _optional("Removed Reason")
    profile_id: int | None = _optional("Resource Profile Id")
    executor_requests: dict[str, _Request] | None = _optional("Executor Resource Requests")
    task_requests: dict[str, _Request] | None = _optional("Task Resource Requests")
    # SQL queries
    query_id: int | None = _optional("executionId")
    plan: PlanNode | None = _optional("sparkPlanInfo")
    modified_configs: _Properties | None = _optional("modifiedConfigs")
    metric_values: list[tuple[int, int]] | None = _optional("accumUpdates")
    query_error: str | None = _optional("errorMessage")


class ApplicationStart(msgspec.Struct):
    """The event that names an application. Its ids and its name are used as text, whatever their type."""

    app_id: Any = _optional("App ID")
    attempt_id: Any = _optional("App Attempt ID")
    app_name: Any = _optional("App Name")
    timestamp_ms: int | msgspec.UnsetType | None = msgspec.field(name="Timestamp", default=msgspec.UNSET)
