"""Match the ids that one run has in YARN's list, in a MapReduce history and in Spark's log.

They are like application_17_0001, job_17_0001, and application_17_0001_2 for Spark's second attempt.
"""

import re
from collections.abc import Iterable

YARN_ID = re.compile(r"(?:application|job)_(?P<number>\d+_\d+)(?:_(?P<attempt>\d{1,9}))?")


def application_id(run_id: str) -> str | None:
    """Return the id that a run has in YARN's list, or None if it did not run on YARN."""
    match = YARN_ID.fullmatch(run_id)
    return f"application_{match['number']}" if match else None


def last_attempts(run_ids: Iterable[str]) -> dict[str, str]:
    """Find the run that decided each YARN application's outcome, and return its id by the application's."""
    attempts = []
    for run_id in run_ids:
        if match := YARN_ID.fullmatch(run_id):
            attempts.append((int(match["attempt"] or 0), run_id, f"application_{match['number']}"))
    return {app_id: run_id for _, run_id, app_id in sorted(attempts)}
