"""The events of a Spark log, and what they say of its application's environment and of each stage.

Only the fields that we use are declared. The decoder skips all others without building them, which is fast. Of the
properties, only numbers, a Databricks cluster's name and its type of node are kept, so no secret can reach the runs
table.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec

from repro.collect.logs.records import number
from repro.collect.logs.streams import MIB

SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"

# Each column's property.
PARAMETERS = {
    "executor_cores": "spark.executor.cores",
    "executor_memory_mb": "spark.executor.memory",
    "shuffle_partitions": SHUFFLE_PARTITIONS,
    "parallelism": "spark.default.parallelism",
}
PYTHON_COMMAND = re.compile(r"pyspark-shell|\.py(\s|$)")
DATABRICKS_TAG = "spark.databricks.clusterUsageTags."
RENTED_CLUSTER = re.compile(r"^spark\.(databricks\.clusterUsageTags|emr|dataproc|glue)\.|EMR_CLUSTER_ID")
NODE_TYPE = re.compile(r"[\w.-]{1,40}")
ROWS_METRIC = "number of output rows"
# Such a scan reads only the columns that it needs, so its bytes say little about the size of its files.
COLUMNAR_SCAN = re.compile(r"Scan (parquet|orc)|BatchScan", re.IGNORECASE)

# These have no parent, and yet read nothing from outside the application.
NOT_A_SOURCE = re.compile(r"ParallelCollectionRDD|EmptyRDD|\w*CheckpointRDD|\d+")
# These read a shuffle, and do not compute their parents.
AFTER_SHUFFLE = {"ShuffledRDD", "ShuffledRowRDD", "CoGroupedRDD", "SubtractedRDD"}
FORMAT_LABEL = re.compile(r"^\w+File: ")  # as in "JsonFile: s3://b/a.json", for records that span lines


def _optional(key: str) -> Any:
    """Declare a field that has this key in the JSON, and is None if the key is missing."""
    return msgspec.field(name=key, default=None)


def _count(key: str) -> Any:
    """Declare a number that is 0 if its key is missing."""
    return msgspec.field(name=key, default=0)


def _part(key: str, kind: type) -> Any:
    """Declare a list or a struct that is empty if its key is missing."""
    return msgspec.field(name=key, default_factory=kind)


class _InputMetrics(msgspec.Struct):
    bytes_read: int = _count("Bytes Read")
    records_read: int = _count("Records Read")


class _ShuffleRead(msgspec.Struct):
    remote_bytes: int = _count("Remote Bytes Read")
    local_bytes: int = _count("Local Bytes Read")
    records_read: int = _count("Total Records Read")


class _ShuffleWrite(msgspec.Struct):
    bytes_written: int = _count("Shuffle Bytes Written")


class TaskMetrics(msgspec.Struct):
    """What one task used. Its input includes reads of cached blocks."""

    cpu_ns: int = _count("Executor CPU Time")
    deserialize_ms: int = _count("Executor Deserialize Time")
    collecting_ms: int = _count("JVM GC Time")
    spilled_bytes: int = _count("Disk Bytes Spilled")
    input: _InputMetrics = _part("Input Metrics", _InputMetrics)
    shuffle_read: _ShuffleRead = _part("Shuffle Read Metrics", _ShuffleRead)
    shuffle_write: _ShuffleWrite = _part("Shuffle Write Metrics", _ShuffleWrite)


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

    id: int = _count("RDD ID")
    name: str | None = _optional("Name")
    scope: str | None = _optional("Scope")
    parent_ids: list[int] = _part("Parent IDs", list)
    partitions: int = _count("Number of Partitions")
    storage: _StorageLevel = _part("Storage Level", _StorageLevel)
    is_barrier: bool | None = _optional("Barrier")


class _Accumulable(msgspec.Struct):
    id: int | None = _optional("ID")
    name: str | None = _optional("Name")
    value: Any = _optional("Value")


class StageInfo(msgspec.Struct):
    """One attempt at a stage. Once it has ended, `accumulables` has the totals of its tasks."""

    id: int = _count("Stage ID")
    attempt: int = _count("Stage Attempt ID")
    name: str | None = _optional("Stage Name")
    submitted_ms: int | None = _optional("Submission Time")
    completed_ms: int | None = _optional("Completion Time")
    task_count: int = _count("Number of Tasks")
    parent_ids: list[int] | None = _optional("Parent IDs")
    profile_id: int = _count("Resource Profile Id")
    rdds: list[RddInfo] = _part("RDD Info", list)
    failure: str | None = _optional("Failure Reason")
    accumulables: list[_Accumulable] = _part("Accumulables", list)

    @property
    def key(self) -> "StageKey":
        return StageKey(self.id, self.attempt)


class _Exception(msgspec.Struct):
    message: str | None = _optional("Message")


class _JobResult(msgspec.Struct):
    result: str | None = _optional("Result")
    exception: _Exception | None = _optional("Exception")


class Properties(msgspec.Struct):
    """Those of a job, or those that the program has changed for a query."""

    shuffle_partitions: Any = _optional(SHUFFLE_PARTITIONS)
    query_id: Any = _optional("spark.sql.execution.id")
    group: Any = _optional("spark.jobGroup.id")
    pool: Any = _optional("spark.scheduler.pool")
    batch_time: Any = _optional("spark.streaming.internal.batchTime")


class _Request(msgspec.Struct):
    amount: float = _count("Amount")


class _ExecutorInfo(msgspec.Struct):
    host: str | None = _optional("Host")
    cores: int = _count("Total Cores")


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
    metadata: _ScanMetadata = _part("metadata", _ScanMetadata)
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
    stage_id: int = _count("Stage ID")
    stage_attempt: int = _count("Stage Attempt ID")
    task_end: _TaskEndReason | None = _optional("Task End Reason")
    task_info: _TaskInfo | None = _optional("Task Info")
    task_metrics: TaskMetrics | None = _optional("Task Metrics")
    stage_info: StageInfo | None = _optional("Stage Info")
    # Jobs
    job_id: int | None = _optional("Job ID")
    stage_ids: list[int] | None = _optional("Stage IDs")
    properties: Properties | None = _optional("Properties")
    job_result: _JobResult | None = _optional("Job Result")
    completion_ms: int | None = _optional("Completion Time")
    # Executors
    executor_id: str | None = _optional("Executor ID")
    executor_info: _ExecutorInfo | None = _optional("Executor Info")
    block_manager: _BlockManager | None = _optional("Block Manager ID")
    storage_bytes: int | None = _optional("Maximum Memory")
    removed_reason: str | None = _optional("Removed Reason")
    profile_id: int = _count("Resource Profile Id")
    executor_requests: dict[str, _Request] | None = _optional("Executor Resource Requests")
    task_requests: dict[str, _Request] | None = _optional("Task Resource Requests")
    # SQL queries
    query_id: int | None = _optional("executionId")
    plan: PlanNode | None = _optional("sparkPlanInfo")
    modified_configs: Properties | None = _optional("modifiedConfigs")
    metric_values: list[tuple[int, int]] | None = _optional("accumUpdates")
    query_error: str | None = _optional("errorMessage")


class ApplicationStart(msgspec.Struct):
    """The event that names an application. Its ids and its name are used as text, whatever their type."""

    app_id: Any = _optional("App ID")
    attempt_id: Any = _optional("App Attempt ID")
    app_name: Any = _optional("App Name")
    timestamp_ms: int | msgspec.UnsetType | None = msgspec.field(name="Timestamp", default=msgspec.UNSET)


@dataclass(frozen=True)
class Environment:
    """The properties with which an application started.

    Attributes:
        parameters: the values of `PARAMETERS` by column.
        shuffle_partitions: that property as text, or "" if it is not set.
        task_cpus: the number of cores that each task takes.
        uses_python: whether this is PySpark.
        is_dynamic: whether dynamic allocation, or Databricks' autoscaling, is on.
        is_on_kubernetes: whether the executors are pods.
        is_client_mode: whether the driver is known to run outside the cluster.
        has_driver_node: whether a service rents it a machine for the driver, or as the cluster's primary.
        databricks_cluster: the name of its Databricks cluster, or "" if it has none.
        instance_type: the type of that cluster's workers.
    """

    parameters: dict[str, float | None] = field(default_factory=dict)
    shuffle_partitions: str = ""
    task_cpus: float = 1
    uses_python: bool = False
    is_dynamic: bool = False
    is_on_kubernetes: bool = False
    is_client_mode: bool = False
    has_driver_node: bool = False
    databricks_cluster: str = ""
    instance_type: str | None = None

    @classmethod
    def from_event(cls, event: Mapping[str, Any]) -> Self:
        """Read a SparkListenerEnvironmentUpdate."""
        spark = {name: str(value) for name, value in dict(event.get("Spark Properties") or {}).items()}
        system = dict(event.get("System Properties") or {})
        master = spark.get("spark.master", "")
        has_kubernetes_properties = any(name.startswith("spark.kubernetes.") for name in spark)
        node_type = spark.get(f"{DATABRICKS_TAG}clusterNodeType", "")
        return cls(
            parameters={column: number(spark.get(name, ""), unit=MIB) for column, name in PARAMETERS.items()},
            shuffle_partitions=spark.get(SHUFFLE_PARTITIONS, ""),
            task_cpus=number(spark.get("spark.task.cpus", "")) or 1,
            uses_python=(
                spark.get("spark.yarn.isPython") == "true"
                or spark.get("spark.kubernetes.resource.type") == "python"
                or PYTHON_COMMAND.search(system.get("sun.java.command", "")) is not None
            ),
            is_dynamic=(
                number(spark.get("spark.dynamicAllocation.enabled", "")) == 1
                or spark.get(f"{DATABRICKS_TAG}clusterScalingType") == "autoscaling"
            ),
            is_on_kubernetes=master.startswith("k8s:") if master else has_kubernetes_properties,
            is_client_mode=spark.get("spark.submit.deployMode") == "client" or master == "yarn-client",
            has_driver_node=not master.startswith("local")
            and any(map(RENTED_CLUSTER.search, [*spark, *system])),
            databricks_cluster=spark.get(f"{DATABRICKS_TAG}clusterName", ""),
            instance_type=node_type if NODE_TYPE.fullmatch(node_type) else None,
        )


class Source(NamedTuple):
    """A data set that reads from outside. Its name is a path or, if it has none, its class's name."""

    rdd_id: int
    name: str

    @property
    def has_path(self) -> bool:
        return bool(self.name) and not self.name.endswith("RDD")


@dataclass(frozen=True, slots=True)
class StageShape:
    """What a stage was asked to do.

    Attributes:
        task_count: the number of its tasks.
        sources: what it reads, or None if the log does not list its data sets.
        cached_ids: those of its data sets that are marked for caching.
        memory_only_ids: those of them that are computed again if they do not fit in memory.
        is_partial: whether it computes only some partitions, as `take` does.
        is_columnar: whether it scans Parquet or the like.
        times_read: how often it reads each source, such as twice in a self-join. None if there is no one number.
    """

    task_count: int
    sources: tuple[Source, ...] | None = None
    cached_ids: tuple[int, ...] = ()
    memory_only_ids: tuple[int, ...] = ()
    is_partial: bool = False
    is_columnar: bool = False
    times_read: int | None = 1


def _stage_shape(info: StageInfo) -> StageShape:
    """Read the start or the end of a stage."""
    task_count = info.task_count
    if not info.rdds:
        return StageShape(task_count)
    rdds = sorted(info.rdds, key=lambda rdd: rdd.id, reverse=True)  # each comes before its parents
    source_rdds = [rdd for rdd in rdds if _is_source(rdd)]
    sources = tuple(Source(rdd.id, FORMAT_LABEL.sub("", rdd.name or "")) for rdd in source_rdds)
    return StageShape(
        task_count,
        sources,
        cached_ids=tuple(rdd.id for rdd in rdds if _is_cached(rdd)),
        memory_only_ids=tuple(rdd.id for rdd in rdds if _is_cached(rdd) and not rdd.storage.use_disk),
        is_partial=task_count < rdds[0].partitions,
        is_columnar=any(COLUMNAR_SCAN.search(rdd.scope or "") for rdd in source_rdds),
        times_read=_times_read(rdds, sources) if sources else 1,
    )


def _times_read(rdds: Sequence[RddInfo], sources: Sequence[Source]) -> int | None:
    """A source is read once for each route to it from the stage's result, which is the first of `rdds`."""
    routes = Counter({rdds[0].id: 1})
    for rdd in rdds:
        if rdd.name == "CartesianRDD" or (routes[rdd.id] > 1 and _is_cached(rdd)):
            return None
        if rdd.name not in AFTER_SHUFFLE:
            for parent_id in rdd.parent_ids:
                routes[parent_id] += routes[rdd.id]
    reads: Counter[object] = Counter()
    for source in sources:  # two of them may have the same path
        reads[source.name if source.has_path else source] += max(1, routes[source.rdd_id])
    counts = set(reads.values())
    return counts.pop() if len(counts) == 1 else None


def _is_source(rdd: RddInfo) -> bool:
    return not rdd.parent_ids and not NOT_A_SOURCE.fullmatch(rdd.name or "")


def _is_cached(rdd: RddInfo) -> bool:
    return bool(rdd.storage.use_memory or rdd.storage.use_disk)


class StageKey(NamedTuple):
    """Names one attempt at a stage."""

    id: int
    attempt: int


class Output(NamedTuple):
    """What a stage wrote to files."""

    bytes: int
    records: int


@dataclass(slots=True)
class Usage:
    """What some tasks used."""

    cpu_ns: int = 0
    bytes_read: int = 0
    records_read: int = 0

    def add(self, other: Self) -> None:
        self.cpu_ns += other.cpu_ns
        self.bytes_read += other.bytes_read
        self.records_read += other.records_read


@dataclass(slots=True)
class Stage:
    """One attempt at a stage, with the totals of its tasks.

    A full listener queue drops the ends of tasks. The end of their stage still says how many there were, and what
    they used.

    Attributes:
        shape: what it was asked to do, or None if the log has neither its start nor its end.
        has_succeeded: whether the log has its end, and that is no failure.
        logged: the sum over its successful tasks, with those that ran again.
        reported: the totals in its end event, if that has any.
        shuffled_bytes: what it wrote for a shuffle.
        output: what it wrote to files, if anything.
        row_metric_ids: the metrics in which it counted rows, which show the nodes of SQL plans that it ran.
        task_ends: the number of ends of its tasks in the log, whatever their outcome.
        last_task_id: the highest id among those, or -1. Spark numbers all the tasks that it launches from 0.
        distinct_tasks: the number of its tasks that succeeded, each counted once.
        distinct_bytes: what those read, the first time that each succeeded.
    """

    shape: StageShape | None = None
    has_succeeded: bool = False
    logged: Usage = field(default_factory=Usage)
    reported: Usage | None = None
    shuffled_bytes: int = 0
    output: Output | None = None
    row_metric_ids: tuple[int | None, ...] = ()
    task_ends: int = 0
    last_task_id: int = -1
    distinct_tasks: int = 0
    distinct_bytes: int = 0
    _indexes: set[int] | None = field(default_factory=set)  # of those tasks; None once no new one can come

    @property
    def lacks_tasks(self) -> bool:
        """Whether the log has the successful ends of fewer tasks than the stage had."""
        return self.shape is not None and self.distinct_tasks < self.shape.task_count

    @property
    def has_dropped_tasks(self) -> bool:
        return self.has_succeeded and self.lacks_tasks

    @property
    def usage(self) -> Usage:
        """What its tasks used, from the stage's own totals if some of their events were dropped."""
        return self.reported if self.has_dropped_tasks and self.reported else self.logged

    def add_task(self, index: int | None, metrics: TaskMetrics) -> None:
        """Count a task that succeeded."""
        self.logged.add(Usage(metrics.cpu_ns, metrics.input.bytes_read, metrics.input.records_read))
        if self._indexes is None or index in self._indexes:
            return
        if index is not None:
            self._indexes.add(index)
        self.distinct_tasks += 1
        self.distinct_bytes += metrics.input.bytes_read

    def start(self, info: StageInfo) -> None:
        """Take in the event that submits the stage."""
        self.shape = _stage_shape(info)

    def end(self, info: StageInfo) -> None:
        """Take in the event that ends the stage."""
        self.shape = self.shape or _stage_shape(info)
        self.has_succeeded = info.failure is None
        values = {each.name: each.value for each in info.accumulables}
        self.shuffled_bytes = int(values.get("internal.metrics.shuffle.write.bytesWritten", 0))
        self.row_metric_ids = tuple(each.id for each in info.accumulables if each.name == ROWS_METRIC)
        if "internal.metrics.output.bytesWritten" in values:
            self.output = Output(
                bytes=int(values["internal.metrics.output.bytesWritten"]),
                records=int(values.get("internal.metrics.output.recordsWritten", 0)),
            )
        if "internal.metrics.executorCpuTime" in values or "internal.metrics.executorRunTime" in values:
            self.reported = Usage(
                cpu_ns=int(values.get("internal.metrics.executorCpuTime", 0)),
                bytes_read=int(values.get("internal.metrics.input.bytesRead", 0)),
                records_read=int(values.get("internal.metrics.input.recordsRead", 0)),
            )
        if not self.lacks_tasks:
            self.forget_indexes()

    def forget_indexes(self) -> None:
        """Free the memory that grows with the tasks. Any later task counts as one that ran again."""
        self._indexes = None

    def extend(self, later: Self) -> None:
        """Add what a later file of a rolled log says of the same attempt."""
        self.shape = self.shape or later.shape
        self.has_succeeded |= later.has_succeeded
        self.logged.add(later.logged)
        self.reported = later.reported or self.reported
        self.shuffled_bytes += later.shuffled_bytes
        self.output = later.output or self.output
        self.row_metric_ids += later.row_metric_ids
        self.task_ends += later.task_ends
        self.last_task_id = max(self.last_task_id, later.last_task_id)
        self.distinct_tasks += later.distinct_tasks
        self.distinct_bytes += later.distinct_bytes
