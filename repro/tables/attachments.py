"""What a job's runs carry besides their rows: the logs that they came from, and the runs of the other jobs.

Both travel in `DataFrame.attrs`, which pandas keeps when rows are selected. So `repro.fit` gives the same answer for
those runs wherever it is called.
"""

from typing import Any, Self

import pandas as pd

LOGS = "repro_logs"  # its value replays the logs that have some run ids
JOB = "repro_job"  # it is the job's name, and its value is the table of all the jobs


class Attachment(str):
    """A text with a value. pandas copies and saves only the text."""

    value: Any

    def __deepcopy__(self, memo: object) -> Self:
        return self


def attach(runs: pd.DataFrame, key: str, text: str, value: object) -> None:
    """Attach a value to a table, in place."""
    attachment = Attachment(text)
    attachment.value = value
    runs.attrs = {**runs.attrs, key: attachment}


def attached(runs: pd.DataFrame, key: str) -> Any:
    """Get an attached value, or None."""
    return getattr(runs.attrs.get(key), "value", None)


def job_name(runs: pd.DataFrame) -> str | None:
    """Name the one job that some runs are of, if they have a name."""
    names = runs["job"].dropna().unique() if "job" in runs else []
    name = runs.attrs.get(JOB, names[0] if len(names) == 1 else None)
    return None if name is None else str(name)
