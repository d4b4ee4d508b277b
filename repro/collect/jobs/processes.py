"""Find a program on this machine, run it, and measure it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from repro.collect.jobs.job import RunResult
from repro.errors import InputError, ReproError, RunWarning

SUPERVISOR = Path(__file__).with_name("supervisor.py")
LOG_TAIL_BYTES = 20_000  # the end of the log that is searched for the cause of a failure
MAX_DIAGNOSTIC_CHARACTERS = 300


def find_program(name: str, home_variable: str, how_to_get_it: str) -> str:
    """The path of a program: on PATH, or else in the installation that an environment variable names.

    Args:
        name: the program, such as "hadoop".
        home_variable: the variable, such as "HADOOP_HOME".
        how_to_get_it: the sentence that ends the error if the program is not found.
    """
    path = shutil.which(name)
    home = os.environ.get(home_variable)
    if not path and home:
        path = shutil.which(name, path=f"{home}/bin")
    if not path:
        raise InputError(f"There is no `{name}` command on PATH or in {home_variable}. {how_to_get_it}")
    return path


def run_process(command: Sequence[str], timeout_s: float, log: Path) -> RunResult:
    """Run a command without a shell, and measure it together with every process that it starts.

    Args:
        command: the program and its arguments.
        timeout_s: the seconds after which it is killed.
        log: the file that gets all that it prints.

    Raises:
        InputError: the program cannot be started.
    """
    with log.open("w+b") as file:
        report = _supervise(command, timeout_s, file)
        log_bytes = file.seek(0, os.SEEK_END)
        file.seek(max(0, log_bytes - LOG_TAIL_BYTES))
        log_tail = file.read().decode(errors="replace")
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
def run_in_background(command: Sequence[str], timeout_s: float, log: Path) -> Iterator[Callable[[], bool]]:
    """Run a command until the block or this process ends. It yields a function that says whether it still runs."""
    with log.open("wb") as file, _start_supervisor(command, timeout_s, file) as supervisor:
        yield lambda: supervisor.poll() is None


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


def _supervise(command: Sequence[str], timeout_s: float, log: IO[bytes]) -> dict[str, Any]:
    with _start_supervisor(command, timeout_s, log) as supervisor:
        assert supervisor.stdout
        report = supervisor.stdout.read()
    if not report:
        raise ReproError("The process that watches the command was ended from outside.")
    return json.loads(report)


def _start_supervisor(command: Sequence[str], timeout_s: float, log: IO[bytes]) -> subprocess.Popen[bytes]:
    # In a session of its own, the command does not get Ctrl-C, which would look like a failed run.
    return subprocess.Popen(
        [sys.executable, "-P", str(SUPERVISOR), str(timeout_s), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
    )
