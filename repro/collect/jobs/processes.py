"""Find a program on this machine, run it and measure it, or keep a noisy neighbour at work beside it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from repro.collect.jobs.job import RunResult
from repro.collect.protocols.campaign_plan import NEIGHBOURS
from repro.errors import InputError, ReproError, RunWarning

SUPERVISOR = Path(__file__).with_name("supervisor.py")
LOG_TAIL_BYTES = 20_000  # the end of the log that is searched for the cause of a failure
MAX_DIAGNOSTIC_CHARACTERS = 300
HEAD_START_S = 0.4  # for a neighbour to fill its buffers, so that it is at work when the job starts
NEIGHBOUR_TIMEOUT_S = 3600  # far longer than a run, at whose end it is stopped


def find_program(name: str, home_variable: str, how_to_get_it: str) -> str:
    """The path of a program: on PATH, or else in the installation that a variable such as HADOOP_HOME names."""
    path = shutil.which(name)
    home = os.environ.get(home_variable)
    if not path and home:
        path = shutil.which(name, path=f"{home}/bin")
    if not path:
        raise InputError(f"There is no `{name}` command on PATH or in {home_variable}. {how_to_get_it}")
    return path


def run_process(command: Sequence[str], timeout_s: float, log: Path) -> RunResult:
    """Run a command without a shell, and measure it together with every process that it starts."""
    with log.open("w+b") as file:
        with _start_supervisor(command, timeout_s, file) as supervisor:
            assert supervisor.stdout
            reply = supervisor.stdout.read()
        log_bytes = file.seek(0, os.SEEK_END)
        file.seek(max(0, log_bytes - LOG_TAIL_BYTES))
        log_tail = file.read().decode(errors="replace")
    if not reply:
        raise ReproError("The process that watches the command was ended from outside.")
    report = json.loads(reply)
    if "start_error" in report:
        raise InputError(
            f'Cannot run "{command[0]}": {report["start_error"]}. Give each argument as a word of its own.'
        )
    exit_code = report["exit_code"]
    if exit_code is None:
        return RunResult.timed_out(timeout_s)
    if exit_code:
        error = f"signal {-exit_code}" if exit_code < 0 else f"exit status {exit_code}"
        return RunResult("failed", error=error, diagnostic=last_error_line(log_tail))
    if report["left_processes"]:
        message = "The command left processes running, which were ended. It must wait for its work."
        warnings.warn(message, RunWarning, stacklevel=2)
    return RunResult(
        "succeeded",
        runtime_s=round(report["runtime_s"], 4),
        cpu_s=round(report["cpu_s"], 4),
        window=(report["started_at"], report["started_at"] + report["runtime_s"]),
    )


@contextlib.contextmanager
def beside(neighbour: str, folder: Path) -> Iterator[None]:
    """Keep one of NEIGHBOURS, a worker of stress-ng, at work while the block runs. The caller removes `folder`."""
    if not NEIGHBOURS[neighbour]:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "log"
    command = ["stress-ng", *NEIGHBOURS[neighbour], "--temp-path", str(folder)]
    with log.open("wb") as file, _start_supervisor(command, NEIGHBOUR_TIMEOUT_S, file) as supervisor:
        time.sleep(HEAD_START_S)
        yield
        if supervisor.poll() is not None:
            raise ReproError(f"The {neighbour} neighbour ended early: {last_error_line(read_log(log))}")


def read_log(log: Path) -> str:
    """What a process has printed. It is empty if the process never started."""
    return log.read_text(errors="replace") if log.exists() else ""


def last_error_line(output: str) -> str:
    """The last line that names an error, since a JVM goes on to log its shutdown, or else the last line."""
    # Indented lines are those of a stack trace.
    lines = [line.strip() for line in output.splitlines() if line and not line[0].isspace()]
    if not lines:
        return ""
    error_lines = [line for line in lines if re.search(r"(Exception|Error)\b", line)]
    return (error_lines or lines)[-1][:MAX_DIAGNOSTIC_CHARACTERS]


def _start_supervisor(command: Sequence[str], timeout_s: float, log: IO[bytes]) -> subprocess.Popen[bytes]:
    # In a session of its own, the command does not get Ctrl-C, which would look like a failed run.
    return subprocess.Popen(
        [sys.executable, "-P", str(SUPERVISOR), str(timeout_s), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
    )
