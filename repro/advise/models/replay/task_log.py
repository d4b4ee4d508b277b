"""The stages and tasks of one run. Times are in seconds since the run's start."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class StageTasks:
    """One stage: tasks that can all run at the same time.

    Attributes:
        name: what the user calls it, such as "3: count at etl.py:12" or "map".
        submitted_s: when its tasks were ready to run.
        launch_s: when each task started, in rising order. An attempt that failed is a task too.
        duration_s: how long each held its slot.
        is_first: whether each was the first of this stage in its slot. None if every task has a new JVM.
        loading_s: the typical time that such a first task took to load the stage's code.
        follows_cluster: whether its number of tasks seems to be set by the size of the cluster.
        splits_input: whether it has a task for each piece of the input.
        recompute_s: if it reads cached data, the typical time of a task that computed that data. Otherwise 0.
    """

    name: str
    submitted_s: float
    launch_s: np.ndarray
    duration_s: np.ndarray
    is_first: np.ndarray | None = None
    loading_s: float = 0
    follows_cluster: bool = False
    splits_input: bool = False
    recompute_s: float = 0

    @property
    def finish_s(self) -> np.ndarray:
        return self.launch_s + self.duration_s


@dataclass(frozen=True, eq=False)
class TaskLog:
    """One run that succeeded.

    Attributes:
        stages: those that ran tasks, in the order in which they were submitted.
        runtime_s: the time of the whole run.
        cores: the most cores that it held at once. For Hadoop, the most tasks that ran at once.
        arrivals_s: for each task slot, when the cluster first had that many slots.
        nodes: the number of its machines, or None if the log does not show it.
        executors: the number of its executors, or None if it has none.
        cache_fill: the largest cached data set that a stage read, over the executors' memory for caching.
        missing_share: the fraction of its tasks that the log has lost.
    """

    stages: list[StageTasks]
    runtime_s: float
    cores: int
    arrivals_s: np.ndarray
    nodes: int | None = None
    executors: int | None = None
    cache_fill: float = 0
    missing_share: float = 0

    @property
    def slots(self) -> int:
        """The number of tasks that could run at once. It is less than `cores` if a task takes several."""
        return len(self.arrivals_s)


def most_at_once(launch_s: np.ndarray, finish_s: np.ndarray) -> int:
    """Count the largest number of tasks that ran at the same time. It is at least 1."""
    started = np.arange(1, len(launch_s) + 1)
    finished = np.searchsorted(np.sort(finish_s), np.sort(launch_s), side="right")
    return int((started - finished).max(initial=1))


def resampled(values: np.ndarray, count: int) -> np.ndarray:
    """Make more or fewer values, in the same order and with the same mean, by repeating or skipping some."""
    chosen = values[((np.arange(count) + 0.5) * len(values) / count).astype(int)]
    return chosen * values.mean() / chosen.mean() if chosen.any() else chosen
