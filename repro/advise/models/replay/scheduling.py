"""Schedule the tasks of one log on a cluster of another size.

Each task goes to the slot that is free first, in the order of the log (Graham's list scheduling). A stage starts when
those that it needs have ended, and the driver has then taken as long as it did in the log.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace

import numpy as np

from repro.advise.models.replay.task_log import StageTasks, TaskLog, resampled

# The first task of a stage in each slot also loads and compiles code. A first wave that is slower by more than
# this has more data, as when Spark puts the largest files first.
MAX_WARM_UP_S = 6
# With only one wave there is nothing to compare it with. The warm-up is then this multiple of the loading time,
WARM_UP_PER_LOADING = 2
MAX_WARM_UP_SHARE = 0.6  # and at most this share of the median task.

# In a larger cluster each executor has run less, and has more others to talk to, so short tasks are slower.
OVERHEAD_S = 2  # Up to this much of a task
OVERHEAD_EXPONENT = 0.2  # grows with this power of the cluster's size,
EARLY_WAVES = 2  # until its slot has run this many tasks of the stage.
# Tasks share disks and a network. The time that a task takes to move its data, at this rate, grows with a power of the
# number of tasks that run at once.
MOVED_BYTES_PER_S = 25e6
CONTENTION_EXPONENT = 0.2
# Computing lost data again takes this share of the first time, which also warmed up the JVM and filled the cache.
RECOMPUTED_SHARE = 0.75
# If a stage has twice the tasks for the same data, each takes 2 ** -SPLIT_EXPONENT times as long.
SPLIT_EXPONENT = 0.8

# With this many tasks for each slot, still more and shorter ones would change the stage's time very little.
MAX_WAVES = 100
MAX_SLOTS = 10**6
ROUNDING = 1e-9


@dataclass(frozen=True)
class Scenario:
    """What to simulate.

    Attributes:
        cores: the cluster's cores.
        input_ratio: the size of the input, over that of the log.
        repartitions: whether a stage that seems to follow the cluster's size does so.
        cache_cost: what a task pays if its cached data is gone, in multiples of the time to compute that data.
        usable_memory: the fraction of the memory for caching that cached data can really fill.
    """

    cores: float
    input_ratio: float = 1
    repartitions: bool = True
    cache_cost: float = 1
    usable_memory: float = 1


class Simulation:
    """The replay of one log.

    Attributes:
        log: the log.
        is_needed: for each stage, which tasks it would have run if no executor had been lost.
        warm_tasks_s: the times of those tasks, without the warm-up.
        correction: the factor on the tasks' share of the time that makes the replay of the run as it happened exact.
            It is far from 1 if the run waited for something that the replay does not know.
    """

    def __init__(self, log: TaskLog) -> None:
        self.log = log
        self._warm_ups_s = [_warm_up_s(stage) for stage in log.stages]
        all_tasks_s = list(map(_without_warm_up, log.stages, self._warm_ups_s))
        self.is_needed = [
            np.full(len(stage.launch_s), True) if stage.is_repeated is None else ~stage.is_repeated
            for stage in log.stages
        ]
        self.warm_tasks_s = [
            tasks_s[is_needed] for tasks_s, is_needed in zip(all_tasks_s, self.is_needed, strict=True)
        ]
        self._times_s: dict[Scenario, float] = {}

        ends_s = np.array([stage.finish_s.max() for stage in log.stages])
        self._gaps_s = [
            max(0, stage.submitted_s - ends_s[list(stage.waits_for)].max(initial=0)) for stage in log.stages
        ]
        self._last_gap_s = max(0, log.runtime_s - ends_s.max())
        self._followers: list[list[int]] = [[] for _ in log.stages]
        for number, stage in enumerate(log.stages):
            for earlier in stage.waits_for:
                self._followers[earlier].append(number)

        self._driver_s = self._schedule(log.cores, lambda _: np.empty(0))
        tasks_s = self._schedule(log.cores, all_tasks_s.__getitem__, log.lifetimes_s) - self._driver_s
        self.correction = max(0, log.runtime_s - self._driver_s) / tasks_s if tasks_s > 0 else 1.0

    def runtime_s(self, scenario: Scenario) -> float:
        """Predict the time of the whole run on executors that stay, in seconds."""
        if scenario not in self._times_s:
            end_s = self._schedule(scenario.cores, lambda number: self._tasks_s(number, scenario))
            self._times_s[scenario] = self._driver_s + self.correction * (end_s - self._driver_s)
        return self._times_s[scenario]

    def saving_s(self, changes: Mapping[int, np.ndarray]) -> float:
        """Predict how much sooner the logged cluster would end, if some stages had other tasks than `warm_tasks_s`."""
        end_s = self._schedule(self.log.cores, lambda number: changes.get(number, self.warm_tasks_s[number]))
        return (
            self.runtime_s(Scenario(self.log.cores))
            - self._driver_s
            - self.correction * (end_s - self._driver_s)
        )

    def slots_of(self, stage: StageTasks | None, cores: float) -> int:
        """Count how many tasks of a stage fit on a cluster. With None, count the most of any stage."""
        slots = cores * self.log.slots / self.log.cores * (1 if stage is None else stage.slot_share)
        return min(max(1, math.floor(slots + ROUNDING)), MAX_SLOTS)

    def can_run(self, cores: float) -> bool:
        """Tell whether a cluster has a slot for every task of each barrier stage."""
        stages = zip(self.log.stages, self.warm_tasks_s, strict=True)
        return all(
            len(tasks_s) <= self.slots_of(stage, cores) for stage, tasks_s in stages if stage.is_barrier
        )

    def cache_fill(self, scenario: Scenario) -> float:
        """Compute the size of the cached data over the memory for it, if each core brings the same memory."""
        return self.log.cache_fill * scenario.input_ratio * self.log.cores / scenario.cores

    def _schedule(
        self, cores: float, tasks_of: Callable[[int], np.ndarray], lifetimes_s: np.ndarray | None = None
    ) -> float:
        """Return when the run ends. `tasks_of` gives a stage's tasks, and `lifetimes_s` replaces slots that stay."""
        log = self.log
        slots = _Slots(*(self._staying_slots(cores) if lifetimes_s is None else lifetimes_s.T))
        ends_s = [0.0] * len(log.stages)
        unfinished = [len(stage.waits_for) for stage in log.stages]
        ready = sorted((self._gaps_s[number], number) for number, count in enumerate(unfinished) if not count)
        while ready:
            ready_s, number = heappop(ready)
            stage = log.stages[number]
            ends_s[number] = slots.run(stage, ready_s, tasks_of(number), self._warm_ups_s[number])
            for later in self._followers[number]:
                unfinished[later] -= 1
                if not unfinished[later]:
                    needed_s = max(ends_s[each] for each in log.stages[later].waits_for)
                    heappush(ready, (needed_s + self._gaps_s[later], later))
        return float(max(ends_s) + self._last_gap_s)

    def _staying_slots(self, cores: float) -> tuple[np.ndarray, np.ndarray]:
        """Further slots arrive as a typical one did or, where executors are asked for step by step, with the last."""
        count = self.slots_of(None, cores)
        logged_s = self.log.arrivals_s
        further_s = logged_s[-1] if self.log.is_dynamic else np.median(logged_s)
        return np.append(logged_s, np.full(count, further_s))[:count], np.full(count, np.inf)

    def _tasks_s(self, number: int, scenario: Scenario) -> np.ndarray:
        """The time of each of a stage's tasks in a slot that is warm."""
        stage = self.log.stages[number]
        tasks_s = self.warm_tasks_s[number]
        if len(tasks_s) == 0:
            return tasks_s
        slots = self.slots_of(None, scenario.cores)
        size_ratio = slots / self.log.slots
        if stage.recompute_s:
            tasks_s = self._with_cache_misses(tasks_s, stage.recompute_s, scenario)

        if stage.follows_cluster and scenario.repartitions and not stage.is_barrier:
            count = max(1, round(len(tasks_s) * size_ratio))
            data_ratio = scenario.input_ratio * (len(tasks_s) / count) ** SPLIT_EXPONENT
            return resampled(tasks_s, count) * data_ratio  # the exponent holds their contention too

        if scenario.input_ratio != 1:
            count = len(tasks_s)
            if stage.splits_input:
                count = min(math.ceil(count * scenario.input_ratio), max(count, MAX_WAVES * slots))
            tasks_s = resampled(tasks_s, count) * scenario.input_ratio * len(tasks_s) / count
        moving_share = min(1, stage.moved_bytes / MOVED_BYTES_PER_S / max(stage.duration_s.sum(), ROUNDING))
        busy_ratio = min(slots, len(tasks_s)) / min(self.log.slots, len(self.warm_tasks_s[number]))
        tasks_s = tasks_s * (1 + moving_share * (busy_ratio**CONTENTION_EXPONENT - 1))
        early_share = min(1, EARLY_WAVES * min(slots, self.log.slots) / len(tasks_s))
        growth = early_share * (size_ratio**OVERHEAD_EXPONENT - 1)
        return tasks_s + growth * np.minimum(tasks_s, OVERHEAD_S)

    def _with_cache_misses(self, tasks_s: np.ndarray, recompute_s: float, scenario: Scenario) -> np.ndarray:
        """Add the time to compute what no longer fits in the cache, or take off that of what now does."""
        misses = _miss_share(self.cache_fill(scenario) / scenario.usable_memory)
        logged_misses = _miss_share(self.log.cache_fill / scenario.usable_memory)
        if misses >= logged_misses:
            return tasks_s + scenario.cache_cost * (misses - logged_misses) * RECOMPUTED_SHARE * recompute_s
        if self.log.cache_fill <= 1:
            return tasks_s
        # The quickest tasks show what it takes if the data is there.
        hit_s = np.quantile(tasks_s, (1 - logged_misses) / 2)
        saved_share = min(1, scenario.cache_cost * (1 - misses / logged_misses))
        return tasks_s - saved_share * np.maximum(tasks_s - hit_s, 0)


class _Slots:
    """When each slot of a cluster is next free, and when it is lost."""

    def __init__(self, free_s: np.ndarray, lost_s: np.ndarray) -> None:
        self._free_s = free_s.astype(float)
        self._lost_s = lost_s

    def run(self, stage: StageTasks, ready_s: float, tasks_s: np.ndarray, warm_up_s: float) -> float:
        """Give each task to the slots that are free first, and return when the last task ends."""
        if len(tasks_s) == 0:
            return max(ready_s, self._free_s.min()) if stage.is_repeated is None else ready_s
        starts_s = np.maximum(self._free_s, ready_s)
        order = np.lexsort([self._free_s, starts_s >= self._lost_s])
        # A task that needs more than the stage with the most slots takes a group of slots.
        count = max(1, math.floor(len(order) * stage.slot_share + ROUNDING))
        width = len(order) // count
        groups = order[: count * width].reshape(count, width)
        if np.isinf(self._lost_s).all():
            groups = groups[: len(tasks_s)]
        group_starts_s = starts_s[groups].max(axis=1) + warm_up_s
        if stage.is_barrier:
            group_starts_s[: len(tasks_s)] = group_starts_s[: len(tasks_s)].max()
        lost_s = self._lost_s[groups].min(axis=1).tolist()
        heap = sorted(
            zip(group_starts_s.tolist(), range(len(groups)), strict=True)
        )  # a sorted list is a heap

        held_from = len(tasks_s)
        if stage.early_reducers:
            held_from = stage.early_reducers.after_maps + count
        free_s = {}
        for number, task_s in enumerate(tasks_s.tolist()):
            if number == held_from and stage.early_reducers:
                for _ in range(int(min(stage.early_reducers.slots, stage.early_reducers.most_share * count))):
                    heappop(heap)
            while heap[0][0] >= lost_s[heap[0][1]] and len(heap) > 1:
                heappop(heap)
            start_s, group = heap[0]
            free_s[group] = start_s + task_s
            heapreplace(heap, (start_s + task_s, group))
        self._free_s[groups[list(free_s)]] = np.array(list(free_s.values()))[:, None]
        return max(free_s.values())


def _warm_up_s(stage: StageTasks) -> float:
    """How much longer a task takes if it is the stage's first in its slot."""
    if stage.is_first is None:
        return 0
    first_s = float(np.median(stage.duration_s[stage.is_first]))
    later_s = stage.duration_s[~stage.is_first]
    if len(later_s) < 2:  # a single task may be the short end of a file
        warm_up_s = min(WARM_UP_PER_LOADING * stage.loading_s, MAX_WARM_UP_SHARE * first_s)
    else:
        warm_up_s = first_s - float(np.median(later_s))
    return min(max(0, warm_up_s), MAX_WARM_UP_S)


def _without_warm_up(stage: StageTasks, warm_up_s: float) -> np.ndarray:
    if stage.is_first is None:
        return stage.duration_s
    return np.maximum(stage.duration_s - warm_up_s * stage.is_first, 0)


def _miss_share(cache_fill: float) -> float:
    """The fraction of the cached data that does not fit."""
    return 1 - 1 / cache_fill if cache_fill > 1 else 0
