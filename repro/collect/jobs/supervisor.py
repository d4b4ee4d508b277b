"""Run one command, count the CPU time of every process that it starts, and leave none of them running.

This script is a process of its own, so that it can adopt the command's orphans. It ends them all when its standard
input closes, which happens however its parent ends. Its arguments are the timeout in seconds and the command.
It prints one JSON object, which `processes.run_process` reads.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import subprocess
import sys
import threading
import time
from typing import Any

import psutil

PR_SET_CHILD_SUBREAPER = 36  # from <linux/prctl.h>: orphans become this process's children
GRACE_S = 0.5  # for child processes that end just after the command


def supervise(timeout_s: float, command: list[str]) -> dict[str, Any]:
    """Run the command, and return what was measured. `exit_code` is None if it did not end in time."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started_at = time.time()
    start = time.perf_counter()
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    except OSError as error:
        return {"start_error": error.strerror}
    finished = _wait(process, timeout_s)
    runtime_s = time.perf_counter() - start
    still_running = []
    if finished:
        _, still_running = psutil.wait_procs(_descendants(), GRACE_S)
    _kill_descendants()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "exit_code": process.returncode if finished else None,
        "left_processes": bool(still_running),
        "started_at": started_at,
        "runtime_s": runtime_s,
        "cpu_s": usage.ru_utime + usage.ru_stime,
    }


def _wait(process: subprocess.Popen[bytes], timeout_s: float) -> bool:
    """Whether the process ends before the timeout, and before our standard input closes."""
    read_end, write_end = os.pipe()

    def close_pipe_on_exit() -> None:
        process.wait()
        os.close(write_end)

    threading.Thread(target=close_pipe_on_exit, daemon=True).start()
    readable, _, _ = select.select([read_end, sys.stdin], [], [], timeout_s)
    return read_end in readable


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _kill_descendants() -> None:
    while descendants := _descendants():
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.wait()


if __name__ == "__main__":
    print(json.dumps(supervise(float(sys.argv[1]), sys.argv[2:])))
