"""Sample a Linux process's CPU time, I/O and memory, and the speed of the cores that it runs on."""

import os
import random
import time
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import NamedTuple

import psutil

INTERVAL_S = 0.025
MAX_GAP_S = 1  # a longer gap between two samples means that this process was suspended
# The probe sorts this list. Stored campaigns compare new probe times with old ones, so it must never change.
PROBE_WORK = random.Random(0).sample(range(1_000_000), 4_000)


class Sample(NamedTuple):
    """What a process used since the previous sample.

    Attributes:
        t_s: seconds since the run started.
        cpu_s: CPU seconds used since the previous sample.
        probe_us: what `probe_us` gave at this time.
        read_bytes: bytes read since the previous sample.
        write_bytes: bytes written since the previous sample.
        rss_bytes: the resident memory at this time.
    """

    t_s: float
    cpu_s: float
    probe_us: float
    read_bytes: int
    write_bytes: int
    rss_bytes: int


class _Usage(NamedTuple):
    """A process's totals since it started."""

    cpu_s: float
    read_bytes: int
    write_bytes: int


def probe_us(cores: Collection[int]) -> float:
    """The mean CPU time of a fixed sort on these cores, in microseconds. It shows how slow they are just now."""
    allowed_cores = os.sched_getaffinity(0)
    spent_ns = 0
    try:
        for core in cores:
            os.sched_setaffinity(0, {core})
            start_ns = time.thread_time_ns()
            sorted(PROBE_WORK)
            spent_ns += time.thread_time_ns() - start_ns
    finally:
        os.sched_setaffinity(0, allowed_cores)
    return spent_ns / len(cores) / 1e3


def cpu_seconds(pid: int) -> float:
    """The CPU time of all of a process's threads. It comes from its CPU clock, as /proc rounds it to 10 ms."""
    clock_id = (~pid << 3) | 2  # the id that clock_getcpuclockid(3) returns
    return time.clock_gettime(clock_id)


class Sampler:
    """Watches a process on these cores from now on. The probe runs in this one, so the job is not charged for it."""

    def __init__(self, pid: int, cores: Collection[int], interval_s: float = INTERVAL_S) -> None:
        self.process = psutil.Process(pid)
        self.cores = cores
        self.interval_s = interval_s
        self.samples: list[Sample] = []
        self._usage = self._read_usage()
        self._start = time.perf_counter()

    def sample_until(self, has_ended: Callable[[float], bool], timeout_s: float) -> bool:
        """Take a sample at each interval, and say whether the job ended in time.

        `has_ended` waits for at most the given seconds, and says whether the job has ended.
        """
        while (elapsed_s := self._elapsed_s()) < timeout_s:
            until_next_sample_s = self.interval_s - elapsed_s % self.interval_s
            ended = has_ended(min(until_next_sample_s, timeout_s - elapsed_s))
            try:
                self._take_sample()
            except (psutil.Error, OSError):  # the process has died, and its totals are gone
                return True
            if ended:
                return True
        return False

    def was_suspended(self) -> bool:
        """Whether this process was suspended, as by Ctrl-Z. The sampled times are then not the job's."""
        times_s = [0, *(sample.t_s for sample in self.samples), self._elapsed_s()]
        return any(later - earlier > MAX_GAP_S for earlier, later in pairwise(times_s))

    def _elapsed_s(self) -> float:
        return time.perf_counter() - self._start

    def _read_usage(self) -> _Usage:
        cpu_s = cpu_seconds(self.process.pid)
        io = self.process.io_counters()
        return _Usage(cpu_s, io.read_chars, io.write_chars)

    def _take_sample(self) -> None:
        t_s = self._elapsed_s()
        before = self._usage
        self._usage = self._read_usage()
        rss_bytes = self.process.memory_info().rss
        sample = Sample(
            t_s=round(t_s, 5),
            cpu_s=round(self._usage.cpu_s - before.cpu_s, 5),
            probe_us=round(probe_us(self.cores), 1),
            read_bytes=self._usage.read_bytes - before.read_bytes,
            write_bytes=self._usage.write_bytes - before.write_bytes,
            rss_bytes=rss_bytes,
        )
        self.samples.append(sample)
