"""The progress bar of a series of runs, and the time at which a run starts."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterable, Iterator

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from repro.collect.logs.records import utc

TERMINAL_REFRESH_S = 0.5
FILE_REFRESH_S = 15  # each refresh adds to a file, so it is rare there


def now() -> str:
    """The present time in UTC, as the runs table writes it."""
    return utc(time.time())


@contextlib.contextmanager
def progress_bar(run_ids: Iterable[str], done: int, total: int) -> Iterator[Iterable[str]]:
    """Show a progress bar while the caller iterates over the runs.

    Args:
        run_ids: the runs that are still to be made.
        done: how many runs were made before.
        total: how many runs there are in all.
    """
    refresh_s = TERMINAL_REFRESH_S if sys.stderr.isatty() else FILE_REFRESH_S
    # Runs are shuffled, so the mean time so far (smoothing=0) is the best guess of the time that is left.
    bar = tqdm(run_ids, "Measuring", total, initial=done, unit="run", smoothing=0, mininterval=refresh_s)
    logger = logging.getLogger("repro")
    # A command's messages go above the bar. A program that set up its own logging keeps it as it is.
    loggers = [logger] if logger.handlers else []
    with bar, logging_redirect_tqdm(loggers):
        yield bar
