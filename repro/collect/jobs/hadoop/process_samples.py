"""A run's time series on the cluster on loopback, read each second from the cluster's own processes.

Rizvandi et al. (2012) read whole VMs. So the daemons, the application master and each JVM's start count here too.
"""

import contextlib
import os
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import psutil

from repro.collect.jobs.sampler import Sample, probe_us

STEP_S = 1  # the time between two readings, as in the paper
RETRY_S = 0.01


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
    done = threading.Event()

    def read() -> None:
        while all(root.is_running() and root.status() != psutil.STATUS_ZOMBIE for root in roots):
            with contextlib.suppress(psutil.Error):
                readings.append(read_processes(roots))
                return
            time.sleep(RETRY_S)

    def keep_reading() -> None:
        while not done.wait(STEP_S - time.time() % STEP_S):
            read()

    read()
    thread = threading.Thread(target=keep_reading, daemon=True)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()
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
