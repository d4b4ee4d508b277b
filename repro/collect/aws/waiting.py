"""The clock by which we wait for AWS. botocore's waiters fail on states that we must wait through."""

from collections.abc import Iterator
from time import sleep
from time import time as now  # Unlike the monotonic clock, it runs while a laptop sleeps, as the bill does.

__all__ = ["now", "polls", "sleep"]

DEFAULT_INTERVAL_S = 5


def polls(timeout_s: float, interval_s: float = DEFAULT_INTERVAL_S) -> Iterator[None]:
    """Yield at once, and then after each pause until the timeout.

    Args:
        timeout_s: the seconds after which polling stops. There is one poll even if this is 0 or less.
        interval_s: the seconds between two polls.
    """
    deadline = now() + timeout_s
    yield
    while now() < deadline:
        remaining_s = max(deadline - now(), 0)
        sleep(min(interval_s, remaining_s))
        yield
