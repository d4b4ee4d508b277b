"""The clock by which we wait for AWS. botocore's waiters fail on states that we must wait through."""

from collections.abc import Iterator
from time import sleep
from time import time as now  # Unlike the monotonic clock, it runs while a laptop sleeps, as the bill does.

__all__ = ["now", "polls", "sleep"]

DEFAULT_INTERVAL_S = 5


def polls(timeout_s: float, interval_s: float = DEFAULT_INTERVAL_S) -> Iterator[None]:
    """Yield at once, even with no time left, and then after each pause until the timeout."""
    deadline = now() + timeout_s
    yield
    while now() < deadline:
        remaining_s = max(deadline - now(), 0)
        sleep(min(interval_s, remaining_s))
        yield
