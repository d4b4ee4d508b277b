"""Total the tasks of a Spark application, stage by stage.

A full listener queue drops the ends of tasks. The end of their stage still says how many there were, and
what they used.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from repro.collect.logs.spark_lineage import StageShape, stage_shape
from repro.collect.logs.spark_plans import ROWS_METRIC
from repro.collect.logs.spark_schema import StageInfo, TaskMetrics

MIN_SHARE_OF_TASKS = 0.95  # that a whole log accounts for; a few spare attempts may outlive the application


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
    """One attempt at a stage.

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
        bytes_read = 0
        if metrics.input is not None:
            bytes_read = metrics.input.bytes_read or 0
            self.logged.records_read += metrics.input.records_read or 0
        self.logged.bytes_read += bytes_read
        self.logged.cpu_ns += metrics.cpu_ns or 0
        if self._indexes is None or index in self._indexes:
            return
        if index is not None:
            self._indexes.add(index)
        self.distinct_tasks += 1
        self.distinct_bytes += bytes_read

    def start(self, info: StageInfo) -> None:
        """Take in the event that submits the stage."""
        self.shape = stage_shape(info)

    def end(self, info: StageInfo) -> None:
        """Take in the event that ends the stage."""
        self.shape = self.shape or stage_shape(info)
        self.has_succeeded = info.failure is None
        values = {each.name: each.value for each in info.accumulables or []}
        self.shuffled_bytes = int(values.get("internal.metrics.shuffle.write.bytesWritten", 0))
        self.row_metric_ids = tuple(each.id for each in info.accumulables or [] if each.name == ROWS_METRIC)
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


def total_usage(stages: Iterable[Stage]) -> Usage:
    """Add up what all the stages used."""
    total = Usage()
    for stage in stages:
        total.add(stage.usage)
    return total


def has_unknown_usage(stages: dict[StageKey, Stage], finished_ids: Collection[int]) -> bool:
    """Tell whether events of tasks were dropped, and no totals of their stage make up for them.

    Args:
        stages: all the attempts at the application's stages.
        finished_ids: the stages of the jobs that succeeded.
    """
    for key, stage in stages.items():
        # Tasks of an earlier attempt may finish the work of a later one, which then has fewer ends too.
        is_only_attempt = key.attempt == 0 and StageKey(key.id, 1) not in stages
        has_finished = stage.has_succeeded or key.id in finished_ids
        if is_only_attempt and has_finished and stage.lacks_tasks and stage.reported is None:
            return True
    return _lacks_whole_stages(stages, finished_ids)


def _lacks_whole_stages(stages: dict[StageKey, Stage], finished_ids: Collection[int]) -> bool:
    """A stage whose start and end were both dropped looks like one that was skipped, but its tasks took ids."""
    described_ids = {key.id for key, stage in stages.items() if stage.shape}
    if not described_ids or described_ids.issuperset(finished_ids):
        return False
    launched_tasks = 1 + max(stage.last_task_id for stage in stages.values())
    known_tasks = 0
    for stage in stages.values():
        known_tasks += max(stage.task_ends, stage.shape.task_count if stage.shape else 0)
    return known_tasks < MIN_SHARE_OF_TASKS * launched_tasks
