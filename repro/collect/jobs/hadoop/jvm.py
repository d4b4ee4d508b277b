"""The JVM that runs Hadoop's LocalJobRunner, and the lines of JSON that we exchange with it."""

import contextlib
import json
import os
import re
import select
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import psutil

from repro.collect.jobs.benchmarks.build import build, class_path, java
from repro.collect.jobs.processes import MAX_DIAGNOSTIC_CHARACTERS, read_log
from repro.errors import ReproError

RESET_TIMEOUT_S = 120
READ_BYTES = 65536
# Hadoop fails on spaces, commas and more in a path, so the JVM knows its folder only by this name.
JVM_FOLDER = "/proc/self/cwd"
# The JVM's own messages must stay off standard output, which carries the replies.
QUIET_FLAGS = [
    "-XX:+DisplayVMOutputToStderr",
    "-Xlog:disable",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
JAVA_EXCEPTION = re.compile(r"^(?:Caused by: )?([\w.$]+(?:Exception|Error)\b.*)", re.MULTILINE)


class Jvm:
    """A running `repro.Runner`, which works in `folder`. It halts when this process ends, however that happens."""

    def __init__(self, folder: Path, flags: Sequence[str]) -> None:
        command = [java(), *flags, *QUIET_FLAGS, f"-Duser.dir={JVM_FOLDER}"]
        command += ["-cp", class_path(build()), "repro.Runner"]
        self._log = folder / "jvm.log"  # JVMs share it, since only one runs a job at a time
        self._replies, jvm_stdout = os.pipe()
        jvm_stdin, self._requests = os.pipe()
        self._received = b""
        with self._log.open("ab") as log:
            # Outside the terminal's process group, it does not get Ctrl-C, which would look like a failed job.
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=jvm_stdin, stdout=jvm_stdout, stderr=log, process_group=0
            )
        os.close(jvm_stdin)
        os.close(jvm_stdout)

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def send(self, request: dict[str, Any]) -> None:
        """Send a request, without waiting for its reply."""
        with contextlib.suppress(BrokenPipeError):  # a dead JVM shows as a missing reply
            os.write(self._requests, json.dumps(request).encode() + b"\n")

    def wait_for_reply(self, timeout_s: float) -> bool:
        """Whether, within this time, a whole reply has come or the JVM has died."""
        while select.select([self._replies], [], [], timeout_s)[0]:
            data = os.read(self._replies, READ_BYTES)
            self._received += data
            if not data or data.endswith(b"\n"):
                return True
        return False

    def take_reply(self) -> dict[str, Any]:
        """The reply that has come. It is empty if none has."""
        line = self._received
        self._received = b""
        return json.loads(line) if line.endswith(b"\n") else {}

    def reset(self) -> dict[str, str]:
        """Collect the garbage and clear the log. Returns the versions of Hadoop and Java."""
        self.send({})
        versions = self.take_reply() if self.wait_for_reply(RESET_TIMEOUT_S) else {}
        if "hadoop" not in versions:
            raise ReproError(f"The JVM does not answer: {self.last_error()}")
        self._log.write_bytes(b"")
        return versions

    def pin(self, cores: Collection[int]) -> None:
        """Confine every thread to these cores. New threads inherit that."""
        for thread in psutil.Process(self.process.pid).threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)

    def last_error(self) -> str:
        """The root cause of the last exception logged since the last reset, or else the end of the log."""
        log = read_log(self._log)
        exceptions = JAVA_EXCEPTION.findall(log)
        if exceptions:
            return exceptions[-1]
        one_line = " ".join(log.split())
        return one_line[-MAX_DIAGNOSTIC_CHARACTERS:] or "the JVM ended without a message"

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._requests)
        os.close(self._replies)
