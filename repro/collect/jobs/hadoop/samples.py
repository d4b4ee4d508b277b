"""A run's time series on YARN: from its tasks' counters or, on loopback, from the cluster's own processes.

Rizvandi et al. (2012) read whole VMs. The processes come nearest to that, since the daemons, the application master
and each JVM's start count too.
"""

import contextlib
import math
import os
import statistics
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import psutil

from repro.collect.jobs.sampler import Sample, probe_us
from repro.collect.logs.servers import Task

STEP_S = 1  # the time between two samples, as in the paper
PROBE_INTERVAL_S = 0.1
# On other machines no probe can run. Every sample then has this value, so no correction is made.
NO_PROBE_US = 1.0
MIN_TASK_S = 1e-3  # so that a task that starts and ends in one millisecond is not divided by zero

RETRY_S = 0.01


class Probe(NamedTuple):
    """What `probe_us` gave, and when, in seconds since the epoch."""

    time_s: float
    probe_us: float


@contextlib.contextmanager
def _repeating(act: Callable[[], None], pause_s: Callable[[], float]) -> Iterator[None]:
    """Call `act` after each pause, in a thread, while the block runs."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(pause_s()):
            act()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def record_probes() -> Iterator[list[Probe]]:
    """Time the probe on this machine's cores while the block runs. The list that it yields fills meanwhile."""
    probes: list[Probe] = []
    cores = os.sched_getaffinity(0)
    with _repeating(lambda: probes.append(Probe(time.time(), probe_us(cores))), lambda: PROBE_INTERVAL_S):
        yield probes


def samples_from_tasks(
    tasks: Sequence[Task], start_s: float, runtime_s: float, probes: Sequence[Probe]
) -> list[Sample]:
    """One sample for each second of a run. A task reports only its totals, so they are spread evenly over its time.

    `start_s` is in seconds since the epoch. There are `probes` only if the tasks ran on this machine.
    """
    step_ends_s = np.append(np.arange(1, math.ceil(runtime_s / STEP_S)) * STEP_S, runtime_s)
    cpu_s, read_bytes, write_bytes, rss_bytes = np.zeros((4, len(step_ends_s)))
    for task in tasks:
        shares = _shares_by_step(task, start_s + step_ends_s)
        cpu_s += _counter(task, "TaskCounter", "CPU_MILLISECONDS") / 1000 * shares
        read_bytes += _counter(task, "FileSystemCounter", "*_BYTES_READ") * shares
        write_bytes += _counter(task, "FileSystemCounter", "*_BYTES_WRITTEN") * shares
        rss_bytes[shares > 0] += _counter(task, "TaskCounter", "PHYSICAL_MEMORY_BYTES")
    return [
        Sample(
            t_s=round(end_s, 3),
            cpu_s=round(float(cpu_s[step]), 5),
            probe_us=round(_mean_probe_us(probes, start_s, end_s), 1),
            read_bytes=round(read_bytes[step]),
            write_bytes=round(write_bytes[step]),
            rss_bytes=round(rss_bytes[step]),
        )
        for step, end_s in enumerate(step_ends_s.tolist())
    ]


def _shares_by_step(task: Task, step_ends_s: np.ndarray) -> np.ndarray:
    """The share of the task's time that falls in each step. The last step gets whatever is left."""
    duration_s = max(task.end_s - task.start_s, MIN_TASK_S)
    share_done = np.clip((step_ends_s - task.start_s) / duration_s, 0, 1)
    return np.diff([0, *share_done[:-1], 1])


def _mean_probe_us(probes: Sequence[Probe], start_s: float, end_s: float) -> float:
    """The mean of the probes in the step that ends `end_s` into the run or, if it has none, of all the probes."""
    if not probes:
        return NO_PROBE_US
    in_step = [probe for probe in probes if end_s - STEP_S < probe.time_s - start_s <= end_s]
    return statistics.fmean(probe.probe_us for probe in in_step or probes)


def _counter(task: Task, kind: str, pattern: str) -> int:
    """The sum of the counters that match. Each file system has its own, such as HDFS_BYTES_READ."""
    counters = task.counters.items()
    return sum(
        value for (group, name), value in counters if group.endswith(kind) and fnmatchcase(name, pattern)
    )


class Reading(NamedTuple):
    """What some processes had used in all, at a moment that is given in seconds since the epoch."""

    time_s: float
    cpu_s: float
    read_bytes: int
    write_bytes: int
    rss_bytes: int
    probe_us: float


def read_processes(roots: Sequence[psutil.Process]) -> Reading:
    """Add up these processes and all their descendants, including those that have ended.

    Linux adds an ended process's totals to those of the parent that waits for it. So a task that starts and
    ends between two readings is counted, and no privilege is needed.

    Raises:
        psutil.Error: one of them ended during the reading, so it could be missed or counted twice.
    """
    descendants = [child for root in roots for child in root.children(recursive=True)]
    cpu_s = 0.0
    read_bytes = write_bytes = rss_bytes = 0
    for process in [*roots, *descendants]:
        times = process.cpu_times()
        io = process.io_counters()
        cpu_s += times.user + times.system + times.children_user + times.children_system
        read_bytes += io.read_chars
        write_bytes += io.write_chars
        rss_bytes += process.memory_info().rss
    return Reading(time.time(), cpu_s, read_bytes, write_bytes, rss_bytes, probe_us(os.sched_getaffinity(0)))


@contextlib.contextmanager
def record_readings(roots: Sequence[psutil.Process]) -> Iterator[list[Reading]]:
    """Read the processes before the block, each second during it, and after it. The list fills meanwhile."""
    readings: list[Reading] = []

    def read() -> None:
        while all(root.is_running() and root.status() != psutil.STATUS_ZOMBIE for root in roots):
            with contextlib.suppress(psutil.Error):
                readings.append(read_processes(roots))
                return
            time.sleep(RETRY_S)

    read()
    with _repeating(read, pause_s=lambda: STEP_S - time.time() % STEP_S):
        yield readings
    read()


def readings_around(readings: Sequence[Reading], start_s: float, end_s: float) -> Sequence[Reading]:
    """The readings from the last one before a run to the first one after it."""
    times_s = [reading.time_s for reading in readings]
    return readings[bisect_right(times_s, start_s) - 1 : bisect_left(times_s, end_s) + 1]


def samples_from_readings(readings: Sequence[Reading]) -> list[Sample]:
    """One sample for each step between two readings. Time starts at the first."""
    # A total falls if a process outlives its parent, since it then leaves the tree. That step counts as 0.
    return [
        Sample(
            t_s=round(after.time_s - readings[0].time_s, 3),
            cpu_s=round(max(after.cpu_s - before.cpu_s, 0), 2),
            probe_us=round(after.probe_us, 1),
            read_bytes=max(after.read_bytes - before.read_bytes, 0),
            write_bytes=max(after.write_bytes - before.write_bytes, 0),
            rss_bytes=after.rss_bytes,
        )
        for before, after in pairwise(readings)
    ]
