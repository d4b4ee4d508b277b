"""How many executors a Spark application held, and for how long."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Executors of a fixed number also arrive one by one. They came and went only if the cluster was well below
# its peak, for longer than a start takes.
MIN_SHARE_OF_PEAK = 0.8
MAX_STARTUP_S = 60


class Executor(NamedTuple):
    """Where an executor runs, and with how many cores."""

    host: str | None
    cores: int


class ExecutorChange(NamedTuple):
    """An executor joins the application or, if `added` is None, leaves it for a `cause` of `failure_kind`."""

    executor_id: str | None
    time_ms: int | None
    added: Executor | None
    cause: str = ""


@dataclass(frozen=True)
class ExecutorUse:
    """What an application held. A value that the log does not show is None.

    Attributes:
        hosts: the most hosts at once.
        executors: the most executors at once.
        cores: the most cores at once.
        executor_s: the sum of the seconds for which each executor was held.
        came_and_went: whether the peak was held for only part of the run.
    """

    hosts: int | None
    executors: int | None
    cores: int | None
    executor_s: float | None
    came_and_went: bool


def executor_use(changes: Sequence[ExecutorChange], end_ms: int | None) -> ExecutorUse:
    """Follow the executors of an application.

    Args:
        changes: in the order of its log.
        end_ms: the end of the application, until which the last executors are held, or None if it has none.
    """
    alive: dict[str | None, Executor] = {}
    executors_by_host: Counter[str | None] = Counter()
    cores = 0
    host_counts = []
    executor_counts = []
    core_counts = []
    times_ms = []
    for change in changes:
        removed = alive.pop(change.executor_id, None)
        if removed:
            cores -= removed.cores
            executors_by_host[removed.host] -= 1
            if not executors_by_host[removed.host]:
                del executors_by_host[removed.host]
        if change.added:
            alive[change.executor_id] = change.added
            cores += change.added.cores
            executors_by_host[change.added.host] += 1
        if removed or change.added:
            host_counts.append(len(executors_by_host))
            executor_counts.append(len(alive))
            core_counts.append(cores)
            times_ms.append(change.time_ms or 0)
    if not times_ms:
        return ExecutorUse(None, None, None, None, came_and_went=False)

    peak = max(executor_counts)
    executor_s = None
    came_and_went = False
    if end_ms and all(times_ms):
        executor_s = _executor_seconds(times_ms, executor_counts, end_ms)
        span_s = (end_ms - times_ms[0]) / 1000
        seconds_at_peak = executor_s / peak
        came_and_went = seconds_at_peak < min(MIN_SHARE_OF_PEAK * span_s, span_s - MAX_STARTUP_S)
    return ExecutorUse(max(host_counts), peak, max(core_counts), executor_s, came_and_went)


def _executor_seconds(times_ms: Sequence[int], counts: Sequence[int], end_ms: int) -> float:
    """Each count holds from its time on. Times after the end are cut to it, and they need not be in order."""
    held_ms = 0
    for time_ms, count, previous in zip(times_ms, counts, [0, *counts], strict=False):
        held_ms += (count - previous) * max(0, end_ms - time_ms)
    return max(0, held_ms) / 1000
