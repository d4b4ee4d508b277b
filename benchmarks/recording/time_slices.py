"""Hold each of a program's Spark executors to a third of a core, so that two cores can stand in for a cluster.

Each executor is pinned to one core, and runs only in its own slice of every round. So it is as fast alone as among
others. The last slice of each round is left to the driver.
"""

import contextlib
import os
import signal
import time

import psutil

SLICE_S = 0.02
SLICES = 3
ROUNDS_BETWEEN_SEARCHES = 5
EXECUTOR_CLASS = "org.apache.spark.executor.CoarseGrainedExecutorBackend"


def share_the_cores(program: psutil.Popen) -> None:
    """Give out the slices until the program ends."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    executors: list[psutil.Process] = []
    try:
        while program.poll() is None:
            for process in _new_executors(program, executors):
                if len(executors) == len(cores) * (SLICES - 1):
                    raise RuntimeError("There is no slice left for another executor.")
                for thread in process.threads():
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, [cores[len(executors) % len(cores)]])
                executors.append(process)
            for number in list(range(SLICES)) * ROUNDS_BETWEEN_SEARCHES:
                for position, executor in enumerate(executors):
                    _send(executor, signal.SIGCONT if position // len(cores) == number else signal.SIGSTOP)
                time.sleep(SLICE_S)
    finally:
        for executor in executors:
            _send(executor, signal.SIGCONT)


def _new_executors(program: psutil.Popen, known: list[psutil.Process]) -> list[psutil.Process]:
    found = []
    with contextlib.suppress(psutil.Error):
        found = [
            each
            for each in program.children(recursive=True)
            if each not in known and EXECUTOR_CLASS in each.cmdline()
        ]
    return found


def _send(process: psutil.Process, number: signal.Signals) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)
