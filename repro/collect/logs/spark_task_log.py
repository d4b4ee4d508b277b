"""Make the `TaskLog` that a replay needs from a Spark application's event log."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from repro.advise.models.replay.task_log import StageTasks, TaskLog, most_at_once, resampled
from repro.collect.logs.records import NO_TASKS
from repro.collect.logs.spark_environment import Environment
from repro.collect.logs.spark_events import EventFile
from repro.collect.logs.spark_lineage import StageShape
from repro.collect.logs.spark_stages import Stage, StageKey
from repro.collect.logs.spark_task_times import StageTimes, TaskTimes
from repro.errors import InputError

DEFAULT_SHUFFLE_PARTITIONS = 200  # a stage has this many tasks on any cluster
# Where Spark aims at a task for each core, the tasks over the cores come out in this range.
NEAR_ONE_WAVE = (0.7, 1.4)
MAX_SPLIT_BYTES = 100 * 2**20  # Spark stops at 128 MiB a task, whatever the cores
MAX_MISSING_SHARE = 0.5  # of the tasks; with more, a replay would be mostly guesswork
MAX_CORES = 10**6  # only a damaged log has more
RAISE_CAPACITY = "Raise spark.scheduler.listenerbus.eventqueue.capacity"


def spark_task_log(log: EventFile, times: TaskTimes, start_ms: int, row: Mapping[str, Any]) -> TaskLog:
    """Put together the stages, the tasks and the cluster of an application that succeeded.

    Args:
        log: all its files as one.
        times: their tasks.
        start_ms: its start, in milliseconds since the epoch.
        row: its row of the runs table.

    Raises:
        InputError: the log has no tasks, or has lost most of them. The message is a clause.
    """
    environment = log.environment or Environment()
    keys = [key for key, stage in times.stages.items() if stage.launch_ms]
    if not keys:
        raise InputError(NO_TASKS)
    missing_share = _missing_share(log, times)
    if missing_share > MAX_MISSING_SHARE:
        raise InputError(f"Spark dropped the events of {missing_share:.0%} of its tasks. {RAISE_CAPACITY}")

    cores = row.get("cores") or _busiest(times)
    if not 0 < cores <= MAX_CORES:
        raise InputError(f"it is damaged: it claims {cores} cores")
    slots = max(1, cores // environment.task_cpus)
    executors = row.get("executors") or len({id for key in keys for id in times.stages[key].executor_ids})
    slots_per_executor = max(1, round(slots / executors))

    stages = {}
    for key in keys:
        facts = log.stages[key]
        stage = _stage_tasks(key, times.stages[key], facts, start_ms, slots_per_executor)
        follows = _follows_cluster(facts, times.stages[key], cores, executors, environment)
        stages[key] = replace(stage, follows_cluster=follows)
    stages = dict(sorted(stages.items(), key=lambda item: item[1].submitted_s))
    cached_bytes = _mark_cache_readers(stages, log)
    return TaskLog(
        stages=list(stages.values()),
        runtime_s=row["runtime_s"],
        cores=cores,
        arrivals_s=_arrivals_s(log, start_ms, cores, slots),
        nodes=row.get("nodes"),
        executors=executors,
        cache_fill=_cache_fill(cached_bytes, times, executors),
        missing_share=missing_share,
    )


def _stage_tasks(
    key: StageKey, times: StageTimes, facts: Stage, start_ms: int, slots_per_executor: int
) -> StageTasks:
    order = np.argsort(times.launch_ms, kind="stable")
    launch_ms = np.array(times.launch_ms)[order]
    # A spare attempt, or a task of a cancelled stage, may outlive the stage. Nothing waits for it.
    finish_ms = np.minimum(np.array(times.finish_ms)[order], times.completed_ms or np.inf)
    duration_ms = np.maximum(finish_ms - launch_ms, 0)

    is_first = np.zeros(len(order), dtype=bool)
    launched: Counter[str | None] = Counter()
    for position, task in enumerate(order.tolist()):
        executor_id = times.executor_ids[task]
        if launched[executor_id] < slots_per_executor:
            launched[executor_id] += 1
            is_first[position] = True
    loading_ms = np.median(np.array(times.loading_ms)[order][is_first])

    lost = _lost_tasks(facts, times)
    if lost:  # They are taken to be like the others, and to start with the first.
        launch_ms = np.concatenate([np.full(lost, launch_ms[0]), launch_ms])
        duration_ms = np.concatenate([resampled(duration_ms, lost), duration_ms])
        is_first = np.arange(len(launch_ms)) < is_first.sum()

    submitted_ms = min(times.submitted_ms or np.inf, launch_ms[0])
    return StageTasks(
        name=f"{key.id}: {times.name}" if times.name else str(key.id),
        submitted_s=max(0, submitted_ms - start_ms) / 1000,
        launch_s=(launch_ms - start_ms) / 1000,
        duration_s=duration_ms / 1000,
        is_first=is_first,
        loading_s=float(loading_ms) / 1000,
        splits_input=bool(facts.shape and facts.shape.sources and not facts.shape.is_partial),
    )


def _lost_tasks(facts: Stage, times: StageTimes | None) -> int:
    """The number of a stage's tasks whose events Spark dropped."""
    if not facts.has_succeeded or facts.shape is None:
        return 0
    return max(0, facts.shape.task_count - (len(times.launch_ms) if times else 0))


def _missing_share(log: EventFile, times: TaskTimes) -> float:
    """Spark numbers its tasks from 0, which also shows those of a stage that was dropped whole."""
    logged = sum(len(stage.launch_ms) for stage in times.stages.values())
    # Tasks of an earlier attempt may finish the work of a later one, which then has fewer ends too.
    lost = sum(
        _lost_tasks(stage, times.stages.get(key)) for key, stage in log.stages.items() if not key.attempt
    )
    launched = 1 + max(stage.last_task_id for stage in log.stages.values())
    return 1 - logged / max(logged + lost, launched)


def _busiest(times: TaskTimes) -> int:
    """Before Spark 1.3, and in local mode before 1.4, a log names no executors."""
    launch_ms = np.concatenate([stage.launch_ms for stage in times.stages.values()])
    finish_ms = np.concatenate([stage.finish_ms for stage in times.stages.values()])
    # Spark launches a slot's next task a moment before it records the end of the last.
    return most_at_once(launch_ms, (launch_ms + finish_ms) / 2)


def _arrivals_s(log: EventFile, start_ms: int, cores: int, slots: int) -> np.ndarray:
    """For each slot, when the application first held that many."""
    core_arrivals_ms: list[int] = []
    alive: dict[str | None, int] = {}
    held = 0
    for change in log.executor_changes:
        held -= alive.pop(change.executor_id, 0)
        if change.added:
            alive[change.executor_id] = change.added.cores
            held += change.added.cores
        core_arrivals_ms += [change.time_ms or start_ms] * (held - len(core_arrivals_ms))
    if not core_arrivals_ms:
        return np.zeros(slots)
    arrivals_s = np.maximum(np.sort(core_arrivals_ms) - start_ms, 0) / 1000
    return arrivals_s[np.arange(slots) * cores // slots]


def _follows_cluster(
    facts: Stage, times: StageTimes, cores: int, executors: int, environment: Environment
) -> bool:
    """Tell whether a stage's number of tasks seems to come from the size of the cluster."""
    shape = facts.shape
    if shape is None or shape.is_partial or shape.task_count == DEFAULT_SHUFFLE_PARTITIONS:
        return False
    count = shape.task_count
    parallelism = environment.parameters.get("parallelism")
    if count == 1:  # Most such stages are serial on any cluster.
        return executors == 1 and shape.sources == () and parallelism == cores
    if times.is_sized_by_spark:
        low, high = NEAR_ONE_WAVE
        return low <= count / cores <= high and facts.usage.bytes_read < count * MAX_SPLIT_BYTES
    if shape.sources != ():  # it has a task for each piece of its input, or the log does not say
        return False
    return count == cores or (count == executors and parallelism in (None, cores))


def _mark_cache_readers(stages: dict[StageKey, StageTasks], log: EventFile) -> int:
    """Set `recompute_s` of the stages that read cached data, and return the most bytes that one of them read.

    Spark logs the sizes of cached blocks only on request, but it counts reading them as input.
    """
    compute_s: dict[int | None, float] = {}  # for each cached data set
    read_sources: set[int | None] = set()
    cached_bytes = 0
    for key, stage in stages.items():
        facts = log.stages[key]
        shape = facts.shape or StageShape(0)
        sources = {source.rdd_id for source in shape.sources or ()}
        reused_s = [compute_s[id] for id in shape.cached_ids if id in compute_s]
        if reused_s and sources <= read_sources:  # With a new source, the input may be mostly that.
            stages[key] = replace(stage, recompute_s=max(reused_s))
            cached_bytes = max(cached_bytes, facts.usage.bytes_read)
        if not shape.is_partial:
            read_sources |= sources
            for id in shape.cached_ids:
                compute_s.setdefault(id, float(np.median(stage.duration_s)))
    return cached_bytes


def _cache_fill(cached_bytes: int, times: TaskTimes, executors: int) -> float:
    """The driver caches data only if it is the one executor."""
    sizes = [size for id, size in times.storage_bytes.items() if id not in ("driver", "<driver>")]
    sizes = sizes or list(times.storage_bytes.values())
    memory_bytes = executors * float(np.median(sizes)) if sizes else 0
    return cached_bytes / memory_bytes if memory_bytes > 0 else 0
