"""When each task of a Spark application ran. Only a replay needs this, so `repro import` does not keep it."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from repro.collect.logs.spark_schema import Event, StageInfo
from repro.collect.logs.spark_stages import StageKey

MAX_NAME_CHARS = 200
# Under these steps of a query's plan, Spark aims at a task for each core, unless the data is large.
SIZED_BY_SPARK = ("AQEShuffleRead", "CustomShuffleReader")


@dataclass(slots=True)
class StageTimes:
    """One attempt at a stage. The arrays have an entry for each task, in the order in which they ended.

    Attributes:
        name: Spark's name for it, which is the place in the program that needed it.
        submitted_ms: when it was submitted, in milliseconds since the epoch, or None if the log does not say.
        completed_ms: when it ended, likewise.
        is_sized_by_spark: whether adaptive execution, or the splitting of files, chose its number of tasks.
        launch_ms: when each task was launched.
        finish_ms: when it finished.
        loading_ms: how long it took to fetch and deserialise its code.
        executor_ids: where it ran.
    """

    name: str = ""
    submitted_ms: int | None = None
    completed_ms: int | None = None
    is_sized_by_spark: bool = False
    launch_ms: array = field(default_factory=partial(array, "d"))
    finish_ms: array = field(default_factory=partial(array, "d"))
    loading_ms: array = field(default_factory=partial(array, "f"))
    executor_ids: list[str | None] = field(default_factory=list)

    def extend(self, later: Self) -> None:
        """Add what a later file of a rolled log says of the same attempt."""
        self.name = self.name or later.name
        self.submitted_ms = self.submitted_ms or later.submitted_ms
        self.completed_ms = later.completed_ms or self.completed_ms
        self.is_sized_by_spark |= later.is_sized_by_spark
        self.launch_ms += later.launch_ms
        self.finish_ms += later.finish_ms
        self.loading_ms += later.loading_ms
        self.executor_ids += later.executor_ids


@dataclass
class TaskTimes:
    """What one file of an event log says of its tasks.

    Attributes:
        stages: the attempts at stages.
        storage_bytes: the memory that each executor has for cached data, by its id.
    """

    stages: dict[StageKey, StageTimes] = field(default_factory=lambda: defaultdict(StageTimes))
    storage_bytes: dict[str | None, int] = field(default_factory=dict)
    _ids: dict[str | None, str | None] = field(default_factory=dict)  # so that each id is held only once

    def add_task(self, key: StageKey, event: Event) -> None:
        """Take in the end of a task."""
        info = event.task_info
        if info is None or not info.launch_ms or not info.finish_ms:
            return
        # When an executor is lost, Spark reports its finished tasks once more, under this reason.
        if event.task_end is not None and event.task_end.reason == "Resubmitted":
            return
        stage = self.stages[key]
        stage.launch_ms.append(info.launch_ms)
        stage.finish_ms.append(info.finish_ms)
        stage.loading_ms.append((event.task_metrics and event.task_metrics.deserialize_ms) or 0)
        stage.executor_ids.append(self._ids.setdefault(info.executor_id, info.executor_id))

    def add_stage(self, info: StageInfo) -> None:
        """Take in the event that submits or ends a stage."""
        stage = self.stages[StageKey(info.id or 0, info.attempt or 0)]
        stage.name = (info.name or "")[:MAX_NAME_CHARS]
        stage.submitted_ms = info.submitted_ms or stage.submitted_ms
        stage.completed_ms = info.completed_ms
        stage.is_sized_by_spark = any(
            rdd.name == "FileScanRDD" or any(step in (rdd.scope or "") for step in SIZED_BY_SPARK)
            for rdd in info.rdds or []
        )

    def extend(self, later: Self) -> None:
        """Add the next file of a rolled log."""
        for key, stage in later.stages.items():
            self.stages[key].extend(stage)
        self.storage_bytes |= later.storage_bytes
