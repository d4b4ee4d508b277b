"""Make the `TaskLog` that a replay needs from a Spark application's event log."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repro.advise.models.replay.task_log import StageTasks, TaskLog, most_at_once, resampled
from repro.collect.logs.records import NO_TASKS
from repro.collect.logs.spark_events import Environment, Stage, StageKey, StageShape
from repro.collect.logs.spark_log import (
    FAILED,
    LOST,
    SUCCEEDED,
    EventFile,
    JobEvent,
    JobStart,
    StageTimes,
    TaskTimes,
)
from repro.errors import InputError

DEFAULT_SHUFFLE_PARTITIONS = 200  # a stage has this many tasks on any cluster
# Where Spark aims at a task for each core, the tasks over the cores come out in this range.
NEAR_ONE_WAVE = (0.7, 1.4)
MAX_SPLIT_BYTES = 100 * 2**20  # Spark stops at 128 MiB a task, whatever the cores
MAX_MISSING_SHARE = 0.5  # of the tasks; with more, a replay would be mostly guesswork
MAX_CORES = 10**6  # only a damaged log has more
ROUNDING = 1e-6  # a third of a GPU is written as 0.333333
HANDOVER_MS = 500
MIN_QUEUED_MS = 5000  # a task waits up to 3 s for an executor that has its data
RAISE_CAPACITY = "Raise spark.scheduler.listenerbus.eventqueue.capacity"
# A stage may begin in the millisecond in which another ends, and rounding must not part them.
TIME_DECIMALS = 3


def spark_task_log(log: EventFile, times: TaskTimes, start_ms: int, row: Mapping[str, Any]) -> TaskLog:
    """Put together the stages, tasks and cluster of an application that succeeded. An `InputError` says why not."""
    environment = log.environment or Environment()
    keys = [key for key, stage in times.stages.items() if stage.launch_ms]
    if not keys:
        raise InputError(NO_TASKS)
    if times.is_stream:
        raise InputError(
            "it runs a stream, whose pace is set by its trigger and its data, and not by the cluster"
        )
    missing_share = _missing_share(log, times)
    if missing_share > MAX_MISSING_SHARE:
        raise InputError(f"Spark dropped the events of {missing_share:.0%} of its tasks. {RAISE_CAPACITY}")

    cores = row.get("cores") or _busiest(times)
    if not 0 < cores <= MAX_CORES:
        raise InputError(f"it is damaged: it claims {cores} cores")
    executors = row.get("executors") or len({id for key in keys for id in times.stages[key].executor_ids})
    at_once = _tasks_per_executor(keys, times, cores / executors, environment)
    slots = max(1, round(executors * max(at_once.values())))
    if slots > MAX_CORES:
        raise InputError(f"it is damaged: it claims {slots} slots")
    repeats = _repeated_tasks(keys, log, times)

    stages = {}
    for key in keys:
        facts = log.stages[key]
        stages[key] = replace(
            _stage_tasks(key, times.stages[key], facts, start_ms, at_once[key], repeats[key]),
            slot_share=at_once[key] / max(at_once.values()),
            follows_cluster=_follows_cluster(facts, times.stages[key], cores, executors, environment),
        )
    stages = dict(sorted(stages.items(), key=lambda item: item[1].submitted_s))
    for key, needs in zip(list(stages), _waits_for(stages, times, log.job_events), strict=True):
        stages[key] = replace(stages[key], waits_for=needs)
    cached_bytes = _mark_cache_readers(stages, log)

    last_task_ms = start_ms + 1000 * max(stage.finish_s.max() for stage in stages.values())
    losses = [
        change.cause
        for change in log.executor_changes
        if not change.added and (change.time_ms or 0) < last_task_ms and change.cause != "cancelled"
    ]
    return TaskLog(
        stages=list(stages.values()),
        runtime_s=row["runtime_s"],
        cores=cores,
        arrivals_s=_arrivals_s(log, start_ms, cores, slots),
        nodes=row.get("nodes"),
        executors=executors,
        is_dynamic=environment.is_dynamic,
        lifetimes_s=_lifetimes_s(log, start_ms, slots / cores)
        if losses and not environment.is_dynamic
        else None,
        losses=tuple(losses)
        if not environment.is_dynamic or any(each.any() for each in repeats.values())
        else (),
        repeated_tasks=sum(
            times.stages[key].outcomes.count(LOST) + times.stages[key].totals["resubmitted"] for key in keys
        ),
        cache_fill=_cache_fill(cached_bytes, times, executors),
        missing_share=missing_share,
    )


def _tasks_per_executor(
    keys: list[StageKey], times: TaskTimes, cores: float, environment: Environment
) -> dict[StageKey, float]:
    """Tell how many tasks of each stage an executor can run at once.

    Its scarcest resource decides, as the stage's profile asks for them. The log may not name every resource. So if
    tasks of a profile waited, and yet no executor ever ran that many, the most that one did run decides.
    """
    default_has, default_needs = times.profiles.get(0, ({}, {}))
    limits = {}
    for profile in {times.stages[key].profile_id for key in keys}:
        has, needs = times.profiles.get(profile, ({}, {}))
        has = default_has | has | {"cpus": has.get("cores", cores) if profile else cores}
        needs = {"cpus": environment.task_cpus} | (needs or default_needs)
        limit: float = min(
            math.floor(has[name] / amount + ROUNDING)
            for name, amount in needs.items()
            if amount > 0 and name in has
        )
        if needs["cpus"] == 1 and limit == math.floor(cores):  # executors may differ in their cores
            limit = cores
        stages = [times.stages[key] for key in keys if times.stages[key].profile_id == profile]
        limits[profile] = max(1, min(limit, _most_while_tasks_waited(stages)))
    return {key: limits[times.stages[key].profile_id] for key in keys}


def _most_while_tasks_waited(stages: list[StageTimes]) -> float:
    """Count the most tasks that ran at once on an executor. It is infinite unless long tasks waited for one another."""
    if not any(_has_queued(stage) for stage in stages):
        return math.inf
    launch_ms = np.concatenate([stage.launch_ms for stage in stages])
    finish_ms = np.concatenate([stage.finish_ms for stage in stages])
    executors, _ = pd.factorize(np.array([id for stage in stages for id in stage.executor_ids], dtype=object))
    # With each executor's tasks in a time of their own, one count does for all. Spark launches a slot's next task a
    # moment before it records the end of the last.
    offsets_ms = executors * (finish_ms.max() - launch_ms.min() + 1)
    return most_at_once(
        offsets_ms + launch_ms, offsets_ms + np.maximum(finish_ms - HANDOVER_MS, (launch_ms + finish_ms) / 2)
    )


def _has_queued(stage: StageTimes) -> bool:
    """Short tasks may wait only for the driver, or for an executor that has their data."""
    succeeded = np.array(stage.outcomes) == SUCCEEDED
    launch_ms = np.array(stage.launch_ms)[succeeded]
    duration_ms = np.array(stage.finish_ms)[succeeded] - launch_ms
    return len(launch_ms) > 0 and MIN_QUEUED_MS <= np.median(duration_ms) <= np.ptp(launch_ms) + HANDOVER_MS


def _repeated_tasks(keys: list[StageKey], log: EventFile, times: TaskTimes) -> dict[StageKey, np.ndarray]:
    """Mark the tasks that were lost with an executor, and the successes beyond those that a stage needed."""
    successes: Counter[int] = Counter()
    repeats = {}
    for key in sorted(keys):
        outcomes = np.array(times.stages[key].outcomes)
        shape = log.stages[StageKey(key.id, 0)].shape if StageKey(key.id, 0) in log.stages else None
        counts = successes[key.id] + (outcomes == SUCCEEDED).cumsum()
        is_extra = (outcomes == SUCCEEDED) & (
            counts > (shape.task_count if shape and shape.task_count else math.inf)
        )
        repeats[key] = (outcomes == LOST) | is_extra
        successes[key.id] = counts[-1]
    return repeats


def _lifetimes_s(log: EventFile, start_ms: int, slots_per_core: float) -> np.ndarray:
    """When each slot of each executor came and went."""
    removed_ms = {change.executor_id: change.time_ms for change in log.executor_changes if not change.added}
    lifetimes_ms = []
    for change in log.executor_changes:
        if change.added:
            lifetime_ms = [change.time_ms or start_ms, removed_ms.get(change.executor_id) or math.inf]
            lifetimes_ms += [lifetime_ms] * max(1, round(change.added.cores * slots_per_core))
    return (np.array(lifetimes_ms).reshape(-1, 2) - start_ms).clip(min=0) / 1000


def _stage_tasks(
    key: StageKey,
    times: StageTimes,
    facts: Stage,
    start_ms: int,
    slots_per_executor: float,
    is_repeated: np.ndarray,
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

    is_repeated = is_repeated[order]
    has_failed = np.array(times.outcomes)[order] == FAILED
    records = np.array(times.records)[order]
    lost = 0 if key.attempt else _lost_tasks(facts, times)
    if lost:  # They are taken to be like the others, and to start with the first.
        launch_ms = np.concatenate([np.full(lost, launch_ms[0]), launch_ms])
        duration_ms = np.concatenate([resampled(duration_ms, lost), duration_ms])
        is_first = np.arange(len(launch_ms)) < is_first.sum()
        is_repeated, has_failed = (
            np.append(np.full(lost, False), each) for each in (is_repeated, has_failed)
        )

    submitted_ms = min(times.submitted_ms or np.inf, launch_ms[0])
    return StageTasks(
        name=f"{key.id}: {times.name}" if times.name else str(key.id),
        submitted_s=max(0, submitted_ms - start_ms) / 1000,
        launch_s=(launch_ms - start_ms) / 1000,
        duration_s=duration_ms / 1000,
        is_barrier=times.is_barrier,
        is_first=is_first,
        is_repeated=is_repeated if is_repeated.any() else None,
        has_failed=has_failed if has_failed.any() else None,
        records=records if records.any() and not lost else None,
        moved_bytes=times.totals["input_bytes"] + times.totals["shuffled_bytes"],
        collecting_s=times.totals["collecting_ms"] / 1000,
        spilled_bytes=times.totals["spilled_bytes"],
        sized_by=times.sized_by if len(order) > 1 or times.sized_by.endswith("PartitionBytes") else "",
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
        reused_s = [compute_s[id] for id in shape.memory_only_ids if id in compute_s]
        if reused_s and sources <= read_sources:  # With a new source, the input may be mostly that.
            stages[key] = replace(stage, recompute_s=max(reused_s), moved_bytes=0)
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


def _waits_for(
    stages: Mapping[StageKey, StageTasks], times: TaskTimes, events: Sequence[JobEvent]
) -> list[tuple[int, ...]]:
    """List for each stage the positions of the earlier ones that it waited for. They are in the order of submission.

    A stage needs its parents. The first stages of a job also wait for the earlier jobs of the thread that began it. A
    log names no threads, so those are inferred from what had ended, what was still running, and the jobs' groups and
    pools.
    """
    keys = list(stages)
    submitted_s = np.round([stage.submitted_s for stage in stages.values()], TIME_DECIMALS)
    ends_s = np.round([stage.finish_s.max() for stage in stages.values()], TIME_DECIMALS)
    job_of_stage = {
        id: event for event in reversed(events) if isinstance(event, JobStart) for id in event.stage_ids
    }
    jobs = [job_of_stage[key.id].job_id if key.id in job_of_stage else key for key in keys]
    threads = [job_of_stage[key.id].thread if key.id in job_of_stage else None for key in keys]

    needs: list[set[int]] = []
    running: set[int] = set()
    unclaimed: set[int] = set()  # the ended stages that no other ended stage waited for
    ended_by_id: dict[int, list[int]] = defaultdict(list)
    ended_by_rdd: dict[int | None, list[int]] = defaultdict(list)
    ended_by_job: dict[Hashable, list[int]] = defaultdict(list)
    last = None
    for position, key in enumerate(keys):
        for ended in sorted(
            (each for each in running if ends_s[each] <= submitted_s[position]), key=lambda each: ends_s[each]
        ):
            running.remove(ended)
            unclaimed = (unclaimed - needs[ended]) | {ended}
            ended_by_id[keys[ended].id].append(ended)
            ended_by_rdd[times.stages[keys[ended]].result_rdd].append(ended)
            ended_by_job[jobs[ended]].append(ended)
            last = ended

        stage = times.stages[key]
        parents = {each for id in [key.id, *(stage.parent_ids or [])] for each in ended_by_id[id]}
        parents |= {each for id in stage.input_rdds for each in ended_by_rdd[id]}
        own_job = ended_by_job[jobs[position]]
        if own_job:  # A retry waits for whatever failed, and a log from before Spark 1.4 names no parents.
            is_known = stage.parent_ids and not key.attempt and not parents.isdisjoint(own_job)
            earlier = set() if is_known else set(own_job)
        elif last is None:
            earlier = set()
        elif threads[position] is not None and threads[position] == threads[last]:
            earlier = {each for each in unclaimed if threads[each] == threads[last]}
        elif any(
            jobs[each] != jobs[position] for each in running
        ):  # another thread goes on, so only one has moved
            earlier = set(ended_by_job[jobs[last]])
        else:
            earlier = set(unclaimed)
        needs.append(parents | earlier)
        running.add(position)
    return [tuple(sorted(each)) for each in needs]
