"""Schedule the tasks of one log on a cluster of another size.

Each task goes to the slot that is free first, in the order of the log (Graham's list scheduling). A stage waits
for the stages that had ended when it was submitted, and then for as long as the driver took in the log.
"""

import math
from dataclasses import dataclass
from heapq import heapreplace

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
# If a stage has twice the tasks for the same data, each takes 2 ** -SPLIT_EXPONENT times as long.
SPLIT_EXPONENT = 0.8

# With this many tasks for each slot, still more and shorter ones would change the stage's time very little.
MAX_WAVES = 100
MAX_SLOTS = 10**6
TIME_DECIMALS = 3  # logs count milliseconds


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
        correction: the factor on the tasks' share of the time that makes the replay exact at the logged size.
            It is far from 1 if the run waited for something that the replay does not know.
    """

    def __init__(self, log: TaskLog) -> None:
        self.log = log
        self._warm_ups_s = [_warm_up_s(stage) for stage in log.stages]
        self._warm_tasks_s = list(map(_without_warm_up, log.stages, self._warm_ups_s))
        self._times_s: dict[Scenario, float] = {}

        # A stage may begin in the millisecond in which another ends, and floating-point error must not part them.
        submitted_s = np.round([stage.submitted_s for stage in log.stages], TIME_DECIMALS)
        ends_s = np.round([stage.finish_s.max() for stage in log.stages], TIME_DECIMALS)
        ends_s = np.maximum(ends_s, np.nextafter(submitted_s, np.inf))  # so that none waits for itself
        self._by_end = np.argsort(ends_s, kind="stable").tolist()
        # For each stage, how many had ended when it was submitted, and how long ago the last of those had.
        sorted_ends_s = np.concatenate([[0], ends_s[self._by_end]])
        ended_counts = np.searchsorted(sorted_ends_s[1:], submitted_s, side="right")
        self._ended_counts = ended_counts.tolist()
        self._gaps_s = (submitted_s - sorted_ends_s[ended_counts]).tolist()
        self._last_gap_s = max(0, log.runtime_s - ends_s.max())

        self._driver_s = self._schedule(None)
        tasks_s = self._schedule(Scenario(log.cores)) - self._driver_s
        self.correction = max(0, log.runtime_s - self._driver_s) / tasks_s if tasks_s > 0 else 1.0

    def runtime_s(self, scenario: Scenario) -> float:
        """Predict the time of the whole run, in seconds."""
        if scenario not in self._times_s:
            tasks_s = self._schedule(scenario) - self._driver_s
            self._times_s[scenario] = self._driver_s + self.correction * tasks_s
        return self._times_s[scenario]

    def cache_fill(self, scenario: Scenario) -> float:
        """Compute the size of the cached data over the memory for it, if each core brings the same memory."""
        return self.log.cache_fill * scenario.input_ratio * self.log.cores / scenario.cores

    def _schedule(self, scenario: Scenario | None) -> float:
        """Return when the run ends. With no scenario, the tasks take no time."""
        log = self.log
        slots = 1 if scenario is None else self._slots(scenario)
        # Slots that the logged run did not have arrive with its last one.
        free_s = log.arrivals_s[np.minimum(np.arange(slots), log.slots - 1)].astype(float)
        ends_s = [0.0] * len(log.stages)
        ended_count = 0
        latest_end_s = 0.0
        for number in range(len(log.stages)):
            for earlier in self._by_end[ended_count : self._ended_counts[number]]:
                latest_end_s = max(latest_end_s, ends_s[earlier])
            ended_count = self._ended_counts[number]
            ready_s = latest_end_s + self._gaps_s[number]
            if scenario is None:
                ends_s[number] = max(ready_s, free_s[0])
            else:
                tasks_s = self._tasks_s(number, scenario, slots)
                ends_s[number] = _run_stage(free_s, ready_s, tasks_s, self._warm_ups_s[number])
        return float(max(ends_s) + self._last_gap_s)

    def _slots(self, scenario: Scenario) -> int:
        slots = math.floor(scenario.cores * self.log.slots / self.log.cores + 1e-9)
        return min(max(1, slots), MAX_SLOTS)

    def _tasks_s(self, number: int, scenario: Scenario, slots: int) -> np.ndarray:
        """The time of each of a stage's tasks in a slot that is warm."""
        stage = self.log.stages[number]
        tasks_s = self._warm_tasks_s[number]
        size_ratio = slots / self.log.slots

        if stage.recompute_s:
            tasks_s = self._with_cache_misses(tasks_s, stage.recompute_s, scenario)

        if stage.follows_cluster and scenario.repartitions:
            count = max(1, round(len(tasks_s) * size_ratio))
            data_ratio = scenario.input_ratio * (len(tasks_s) / count) ** SPLIT_EXPONENT
            return resampled(tasks_s, count) * data_ratio

        if scenario.input_ratio != 1:
            count = len(tasks_s)
            if stage.splits_input:
                count = min(math.ceil(count * scenario.input_ratio), max(count, MAX_WAVES * slots))
            tasks_s = resampled(tasks_s, count) * scenario.input_ratio * len(tasks_s) / count
        early_share = min(1, EARLY_WAVES * min(slots, self.log.slots) / len(tasks_s))
        growth = early_share * (size_ratio**OVERHEAD_EXPONENT - 1)
        return tasks_s + growth * np.minimum(tasks_s, OVERHEAD_S)

    def _with_cache_misses(self, tasks_s: np.ndarray, recompute_s: float, scenario: Scenario) -> np.ndarray:
        """Add the time to compute what no longer fits in the cache, or take off that of what now does."""
        misses = _miss_share(self.cache_fill(scenario) / scenario.usable_memory)
        logged_misses = _miss_share(self.log.cache_fill / scenario.usable_memory)
        if misses >= logged_misses:
            return tasks_s + scenario.cache_cost * (misses - logged_misses) * recompute_s
        if self.log.cache_fill <= 1:
            return tasks_s
        # The quickest tasks show what it takes if the data is there.
        hit_s = np.quantile(tasks_s, (1 - logged_misses) / 2)
        saved_share = min(1, scenario.cache_cost * (1 - misses / logged_misses))
        return tasks_s - saved_share * np.maximum(tasks_s - hit_s, 0)


def _run_stage(free_s: np.ndarray, ready_s: float, tasks_s: np.ndarray, warm_up_s: float) -> float:
    """Give each task to the slot that is free first, update `free_s`, and return when the last task ends."""
    free_s.sort()
    used = min(len(tasks_s), len(free_s))
    heap = (np.maximum(free_s[:used], ready_s) + warm_up_s).tolist()  # a sorted list is a heap
    end_s = 0.0
    for task_s in tasks_s.tolist():
        finish_s = heap[0] + task_s
        heapreplace(heap, finish_s)
        if finish_s > end_s:
            end_s = finish_s
    free_s[:used] = heap
    return end_s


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
