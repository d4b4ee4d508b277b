"""How a command ends when it cannot go on: one sentence, a non-zero status and no traceback."""

import contextlib
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator

from repro.errors import ReproError

# make passes a signal on, so it can come twice, and the second must not cut the clean-up short.
CLEAN_UP_S = 5


@contextlib.contextmanager
def plainly(after_a_stop: str = "") -> Iterator[None]:
    """Run a command. Being told to end works as Ctrl-C does, so that it cleans up."""
    quiet_until = 0.0

    def stop(*_: object) -> None:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + CLEAN_UP_S
            raise KeyboardInterrupt

    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) != signal.SIG_IGN:  # as under nohup
            signal.signal(name, stop)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            yield
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ReproError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}. {after_a_stop}".strip())
    except KeyboardInterrupt:
        print(f"\nStopped. {after_a_stop}".rstrip(), file=sys.stderr)
        sys.exit(130)
