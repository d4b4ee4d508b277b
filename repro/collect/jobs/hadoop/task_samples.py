"""A run's time series on a cluster, made from its tasks' counters."""

import contextlib
import math
import os
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from repro.collect.jobs.sampler import Sample, probe_us
from repro.collect.logs.history_server import Task

STEP_S = 1  # the time between two samples
PROBE_INTERVAL_S = 0.1
# On other machines no probe can run. Every sample then has this value, so no correction is made.
NO_PROBE_US = 1.0
MIN_TASK_S = 1e-3  # so that a task that starts and ends in one millisecond is not divided by zero


class Probe(NamedTuple):
    """What `probe_us` gave, and when, in seconds since the epoch."""

    time_s: float
    probe_us: float


@contextlib.contextmanager
def record_probes() -> Iterator[list[Probe]]:
    """Time the probe on this machine's cores while the block runs. The list that it yields fills meanwhile."""
    probes: list[Probe] = []
    cores = os.sched_getaffinity(0)
    done = threading.Event()

    def keep_probing() -> None:
        while not done.wait(PROBE_INTERVAL_S):
            probes.append(Probe(time.time(), probe_us(cores)))

    thread = threading.Thread(target=keep_probing, daemon=True)
    thread.start()
    try:
        yield probes
    finally:
        done.set()
        thread.join()


def samples_from_tasks(
    tasks: Sequence[Task], start_s: float, runtime_s: float, probes: Sequence[Probe]
) -> list[Sample]:
    """One sample for each second of a run. A task reports only its totals, so they are spread evenly over its time.

    Args:
        tasks: the run's tasks.
        start_s: when the run started, in seconds since the epoch.
        runtime_s: how long it took.
        probes: the probes of this machine meanwhile, if the tasks ran on it.
    """
    step_ends_s = np.append(np.arange(1, math.ceil(runtime_s / STEP_S)) * STEP_S, runtime_s)
    cpu_s = np.zeros(len(step_ends_s))
    read_bytes = np.zeros(len(step_ends_s))
    write_bytes = np.zeros(len(step_ends_s))
    rss_bytes = np.zeros(len(step_ends_s))
    for task in tasks:
        shares = _shares_by_step(task, start_s + step_ends_s)
        cpu_s += _task_counter(task, "CPU_MILLISECONDS") / 1000 * shares
        read_bytes += _file_system_counter(task, "_BYTES_READ") * shares
        write_bytes += _file_system_counter(task, "_BYTES_WRITTEN") * shares
        rss_bytes[shares > 0] += _task_counter(task, "PHYSICAL_MEMORY_BYTES")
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


def _task_counter(task: Task, counter: str) -> int:
    counters = task.counters.items()
    return sum(
        value for (group, name), value in counters if group.endswith("TaskCounter") and name == counter
    )


def _file_system_counter(task: Task, suffix: str) -> int:
    """The sum over all file systems, whose counters have names such as HDFS_BYTES_READ."""
    counters = task.counters.items()
    return sum(
        value
        for (group, name), value in counters
        if group.endswith("FileSystemCounter") and name.endswith(suffix)
    )
