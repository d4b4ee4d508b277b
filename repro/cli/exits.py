"""How a command reports progress, warnings and errors: in plain sentences, with no traceback."""

import contextlib
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator

from repro.errors import IN_A_COMMAND, InputError, ReproError

# make passes a signal on, so it can arrive twice. A second one within this time must not interrupt the clean-up.
CLEAN_UP_S = 5
FAILED_STATUS = 1  # the input was good, but no cluster fits, a run was unusual, or the work failed
BAD_INPUT_STATUS = 2  # as for a wrong flag
INTERRUPTED_STATUS = 130  # what a shell reports for Ctrl-C

warnings_given: list[str] = []  # by the running command, for its JSON and its page


@contextlib.contextmanager
def command_context(resume_hint: str = "") -> Iterator[None]:
    """Wrap the work of a command. An error that the user can fix ends it with one sentence.

    Args:
        resume_hint: a sentence to add when the command is interrupted, such as how to continue.
    """
    _treat_signals_as_interrupts()
    outside = IN_A_COMMAND.set(True)
    try:
        with _warnings_on_stderr(), _log_on_stderr():
            yield
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ReproError as error:
        _stop(str(error), is_bad_input=isinstance(error, InputError))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        is_bad_input = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
        _stop(f"{place}{error.strerror or error}. {resume_hint}".strip(), is_bad_input=is_bad_input)
    except KeyboardInterrupt:
        print(f"\nStopped. {resume_hint}".rstrip(), file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    finally:
        IN_A_COMMAND.reset(outside)


def _stop(message: str, *, is_bad_input: bool) -> None:
    print(f"Error: {message}", file=sys.stderr)
    stop = SystemExit(message)
    stop.code = BAD_INPUT_STATUS if is_bad_input else FAILED_STATUS
    raise stop


def _treat_signals_as_interrupts() -> None:
    """Make a request to terminate work as Ctrl-C does, so that the command cleans up."""
    ignore_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal ignore_until
        if time.monotonic() >= ignore_until:
            ignore_until = time.monotonic() + CLEAN_UP_S
            raise KeyboardInterrupt

    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) != signal.SIG_IGN:  # nohup ignores SIGHUP, and that must hold
            signal.signal(name, interrupt)


@contextlib.contextmanager
def _warnings_on_stderr() -> Iterator[None]:
    warnings_given.clear()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in warnings_given:
            warnings_given.append(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show_once
        yield


@contextlib.contextmanager
def _log_on_stderr() -> Iterator[None]:
    """Show the progress that the package logs."""
    logger = logging.getLogger("repro")
    handler = logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
