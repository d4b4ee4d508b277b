"""How a command ends when it cannot go on: one sentence, a non-zero status and no traceback."""

import contextlib
import signal
import sys
from collections.abc import Iterator

from repro.errors import ReproError


@contextlib.contextmanager
def plainly(after_a_stop: str = "") -> Iterator[None]:
    """Run a command. Being told to end works as Ctrl-C does, so that it cleans up."""
    for name in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) != signal.SIG_IGN:  # as under nohup
            signal.signal(name, signal.default_int_handler)
    try:
        yield
    except ReproError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}. {after_a_stop}".strip())
    except KeyboardInterrupt:
        print(f"\nStopped. {after_a_stop}".rstrip(), file=sys.stderr)
        sys.exit(130)
