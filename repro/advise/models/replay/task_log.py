"""The stages and tasks of one run. Times are in seconds since the run's start."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class EarlyReducers(NamedTuple):
    """Reducers that start while maps still wait hold containers that those maps could have had.

    Attributes:
        after_maps: how many maps had ended when they started.
        slots: how many maps' containers all the job's reducers take.
        most_share: the largest share of the cluster that they get.
    """

    after_maps: int
    slots: float
    most_share: float


@dataclass(frozen=True, eq=False)
class StageTasks:
    """One stage: tasks that can all run at the same time.

    Attributes:
        name: what the user calls it, such as "3: count at etl.py:12" or "map".
        submitted_s: when its tasks were ready to run.
        launch_s: when each task started, in rising order. An attempt that failed is a task too.
        duration_s: how long each held its slot.
        waits_for: the positions in the log of the stages that it needs. It also waits for the driver.
        slot_share: how many of its tasks fit on the cluster, as a share of the log's slots.
        is_barrier: whether its tasks can only start together.
        early_reducers: for a stage of maps, the reducers that took its containers.
        is_first: whether each was the first of this stage in its slot. None if every task has a new JVM.
        loading_s: the typical time that such a first task took to load the stage's code.
        follows_cluster: whether its number of tasks seems to be set by the size of the cluster.
        splits_input: whether it has a task for each piece of the input.
        recompute_s: if it reads data that is cached only in memory, the typical time of a task that computed that.
        is_repeated: whether each task's work was lost with an executor, or made up for that. None if none was.
        has_failed: whether each failed for any other reason. None if none did.
        records: how many each read, or None if the log does not say.
        moved_bytes: what its tasks read from outside, and read or wrote for a shuffle.
        collecting_s: the time that its tasks spent on garbage collection.
        spilled_bytes: what they wrote to disk for want of memory.
        sized_by: the setting that decides its number of tasks, or "" if the program does.
    """

    name: str
    submitted_s: float
    launch_s: np.ndarray
    duration_s: np.ndarray
    waits_for: tuple[int, ...] = ()
    slot_share: float = 1
    is_barrier: bool = False
    early_reducers: EarlyReducers | None = None
    is_first: np.ndarray | None = None
    loading_s: float = 0
    follows_cluster: bool = False
    splits_input: bool = False
    recompute_s: float = 0
    is_repeated: np.ndarray | None = None
    has_failed: np.ndarray | None = None
    records: np.ndarray | None = None
    moved_bytes: float = 0
    collecting_s: float = 0
    spilled_bytes: float = 0
    sized_by: str = ""

    @property
    def finish_s(self) -> np.ndarray:
        return self.launch_s + self.duration_s


@dataclass(frozen=True, eq=False)
class TaskLog:
    """One run that succeeded.

    Attributes:
        stages: those that ran tasks, in the order in which they were submitted.
        runtime_s: the time of the whole run.
        cores: the most cores that it held at once. For Hadoop, the most maps that it had room for.
        arrivals_s: for each task slot, when the cluster first had that many slots.
        nodes: the number of its machines, or None if the log does not show it.
        executors: the number of its executors, or None if it has none.
        is_dynamic: whether it asked for executors as it needed them.
        lifetimes_s: if executors were lost, when each slot came and went, as an n x 2 array. Otherwise None.
        losses: for each executor that was lost, the kind of its failure.
        repeated_tasks: how many tasks were lost with those, or had their output lost.
        cache_fill: the largest cached data set that a stage read, over the executors' memory for caching.
        missing_share: the fraction of its tasks that the log has lost.
    """

    stages: list[StageTasks]
    runtime_s: float
    cores: int
    arrivals_s: np.ndarray
    nodes: int | None = None
    executors: int | None = None
    is_dynamic: bool = False
    lifetimes_s: np.ndarray | None = None
    losses: tuple[str, ...] = ()
    repeated_tasks: int = 0
    cache_fill: float = 0
    missing_share: float = 0

    @property
    def slots(self) -> int:
        """The most tasks that could run at once. It is less than `cores` if a task takes several."""
        return len(self.arrivals_s)

    @property
    def is_hadoop(self) -> bool:
        return self.executors is None


def running_at(times_s: ArrayLike, launch_s: np.ndarray, finish_s: np.ndarray) -> np.ndarray:
    """Count the tasks that were running at each of some times."""
    started = np.searchsorted(np.sort(launch_s), times_s, side="right")
    return started - np.searchsorted(np.sort(finish_s), times_s, side="right")


def most_at_once(launch_s: np.ndarray, finish_s: np.ndarray) -> int:
    """Count the largest number of tasks that ran at the same time. It is at least 1."""
    return int(running_at(launch_s, launch_s, finish_s).max(initial=1))


def resampled(values: np.ndarray, count: int) -> np.ndarray:
    """Make more or fewer values, in the same order and with the same mean, by repeating or skipping some."""
    chosen = values[((np.arange(count) + 0.5) * len(values) / count).astype(int)]
    return chosen * values.mean() / chosen.mean() if chosen.any() else chosen
