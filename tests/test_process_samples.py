"""Samples of a tree of processes, as the large campaign on YARN takes them."""

import subprocess
import sys

import psutil
import pytest

from repro.collect.jobs.hadoop.samples import Reading, readings_around, record_readings, samples_from_readings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="measuring needs Linux")

# For each line of its input, it starts a task that uses 0.3 s of CPU and writes 1 MB, and waits for it.
DAEMON = """
import os, sys, time
print(flush=True)
for _ in sys.stdin:
    if os.fork() == 0:
        with open(os.devnull, "wb") as file:
            file.write(bytes(1_000_000))
        while time.process_time() < 0.3:
            pass
        os._exit(0)
    os.wait()
    print(flush=True)
"""


def test_tasks_count_in_full_even_if_they_end_between_two_readings():
    command = [sys.executable, "-c", DAEMON]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as daemon:
        daemon.stdout.readline()
        with record_readings([psutil.Process(daemon.pid)]) as readings:
            for _ in range(5):
                daemon.stdin.write(b"\n")
                daemon.stdout.readline()
    samples = samples_from_readings(readings)
    assert len(samples) > 1
    assert sum(sample.cpu_s for sample in samples) == pytest.approx(5 * 0.3, abs=0.15)
    assert sum(sample.write_bytes for sample in samples) == pytest.approx(5e6, rel=0.01)


def test_a_run_gets_the_whole_steps_that_it_touches():
    totals = {100: 50, 101: 51, 102: 53, 103: 52, 104: 56, 105: 64}  # at 103, a process has left the tree
    readings = [Reading(time_s, cpu_s, 0, 0, 0, 1) for time_s, cpu_s in totals.items()]
    samples = samples_from_readings(readings_around(readings, 101.5, 103.2))
    assert [(sample.t_s, sample.cpu_s) for sample in samples] == [(1, 2), (2, 0), (3, 4)]
