"""When each task of a Spark application ran. Only a replay needs this, so `repro import` does not keep it."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from repro.collect.logs.failure_kinds import failure_kind
from repro.collect.logs.spark_schema import Event, StageInfo, TaskMetrics
from repro.collect.logs.spark_stages import StageKey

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
            setattr(
                self,
                name,
                mine + theirs
                if isinstance(mine, array | Counter) or name == "executor_ids"
                else theirs or mine,
            )


@dataclass
class TaskTimes:
    """What one file of an event log says of its tasks.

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
        # When an executor is lost, Spark reports its finished tasks once more, under this reason.
        if event.task_end is not None and event.task_end.reason == "Resubmitted":
            self.stages[key].totals["resubmitted"] += 1
            return
        stage = self.stages[key]
        stage.launch_ms.append(info.launch_ms)
        stage.finish_ms.append(info.finish_ms)
        stage.executor_ids.append(self._ids.setdefault(info.executor_id, info.executor_id))
        stage.outcomes.append(OUTCOMES.get((event.task_end and event.task_end.reason) or "Success", FAILED))
        metrics = event.task_metrics or TaskMetrics()
        stage.loading_ms.append(metrics.deserialize_ms or 0)
        stage.records.append(
            sum(each.records_read or 0 for each in (metrics.input, metrics.shuffle_read) if each)
        )
        totals = stage.totals
        totals["collecting_ms"] += metrics.collecting_ms or 0
        totals["spilled_bytes"] += metrics.spilled_bytes or 0
        if metrics.input:
            totals["input_bytes"] += metrics.input.bytes_read or 0
        if metrics.shuffle_read:
            totals["shuffled_bytes"] += (metrics.shuffle_read.remote_bytes or 0) + (
                metrics.shuffle_read.local_bytes or 0
            )
        if metrics.shuffle_write:
            totals["shuffled_bytes"] += metrics.shuffle_write.bytes_written or 0

    def add_stage(self, info: StageInfo) -> None:
        """Take in the event that submits or ends a stage."""
        stage = self.stages[StageKey(info.id or 0, info.attempt or 0)]
        rdds = info.rdds or []
        steps = " ".join(f"{rdd.name} {rdd.scope}" for rdd in rdds)
        stage.name = (info.name or "")[:MAX_NAME_CHARS]
        stage.submitted_ms = info.submitted_ms or stage.submitted_ms
        stage.completed_ms = info.completed_ms
        stage.is_sized_by_spark = any(step in steps for step in ("FileScanRDD", *ADAPTIVE_READS))
        stage.sized_by = next((name for step, name in SIZING_SETTINGS.items() if step in steps), "")
        stage.is_barrier = any(rdd.is_barrier for rdd in rdds)
        stage.profile_id = info.profile_id or 0
        stage.parent_ids = info.parent_ids
        stage.result_rdd = max((rdd.id or 0 for rdd in rdds), default=None)
        stage.input_rdds = {id for rdd in rdds for id in rdd.parent_ids or []} - {rdd.id for rdd in rdds}
        stage.failure = "" if info.failure is None else failure_kind(info.failure)

    def add_profile(self, event: Event) -> None:
        """Take in a resource profile."""
        executor, task = (
            {name: request.amount for name, request in (requests or {}).items()}
            for requests in (event.executor_requests, event.task_requests)
        )
        self.profiles[event.profile_id or 0] = (executor, task)

    def extend(self, later: Self) -> None:
        """Add the next file of a rolled log."""
        for key, stage in later.stages.items():
            self.stages[key].extend(stage)
        self.storage_bytes |= later.storage_bytes
        self.profiles |= later.profiles
        self.is_stream |= later.is_stream
