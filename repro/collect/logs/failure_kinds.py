"""Name the kind of a failure. Its own text may hold data or secrets, so only these fixed words are kept."""

import re

# The first that matches counts.
KINDS = {
    "out of memory": r"OutOfMemory|out of memory|GC overhead|memory limits|\bOOM|exit (code|status):? 137|bad_alloc",
    "a full disk": r"No space left|DiskError|quota",
    "a result too large for the driver": r"maxResultSize",
    "a shuffle that could not be fetched": r"FetchFailed|fetch.?fail",
    "taken back by the cluster": r"decommission|preempt|spot |lost node|evict",
    "a missing file": r"FileNotFound|does not exist|NoSuchKey",
    "a refused access": r"AccessDenied|AccessControl|Permission denied",
    "a timeout": r"timed out|timeout",
    "a lost executor": r"ExecutorLost|executor.*(exited|lost)",
    "cancelled": r"cancelled|killed by",
    "an error in the program": r"Exception|Error",
}
UNKNOWN = "the log does not say why"
MAX_CHARS = 5000  # the rest is a stack trace


def failure_kind(text: str | None) -> str:
    """Name the kind of failure that a message of Spark or Hadoop reports."""
    start = (text or "")[:MAX_CHARS]
    return next(
        (kind for kind, pattern in KINDS.items() if re.search(pattern, start, re.IGNORECASE)), UNKNOWN
    )
