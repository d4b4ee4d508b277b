"""A noisy neighbour: one worker of stress-ng that runs beside a job."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from repro.collect.jobs.processes import last_error_line, read_log, run_in_background
from repro.collect.protocols.setting import NEIGHBOURS
from repro.errors import ReproError

HEAD_START_S = 0.4  # for the worker to fill its buffers, so that it is at work when the job starts
MAX_LIFE_S = 3600  # far longer than a run, at whose end it is stopped


def require_stress_ng() -> None:
    """Raise ReproError unless stress-ng is installed."""
    if not shutil.which("stress-ng"):
        raise ReproError(
            "A noisy neighbour needs stress-ng, not found on PATH. On Debian, install stress-ng."
        )


@contextlib.contextmanager
def beside(neighbour: str, folder: Path) -> Iterator[None]:
    """Keep a neighbour at work while the block runs.

    Args:
        neighbour: a key of NEIGHBOURS.
        folder: where it may write files. The caller removes them.

    Raises:
        ReproError: it ended early, so the block did not run beside it.
    """
    if not NEIGHBOURS[neighbour]:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "log"
    command = ["stress-ng", *NEIGHBOURS[neighbour], "--temp-path", str(folder)]
    with run_in_background(command, MAX_LIFE_S, log) as is_running:
        time.sleep(HEAD_START_S)
        yield
        if not is_running():
            raise ReproError(f"The {neighbour} neighbour ended early: {last_error_line(read_log(log))}")
