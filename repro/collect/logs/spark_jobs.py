"""What the jobs of a Spark application say: whether it succeeded, and with how many shuffle partitions it ran.

A log has no status of the application. A job may fail and the program go on, and adaptive execution cancels
jobs that it no longer needs.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from repro.collect.logs.hadoop_conf import number
from repro.tables.columns import Status

CANCELLED = re.compile(r"Job \d+ cancelled|SPARK_JOB_CANCELLED")
NOT_NEEDED = re.compile(r"adaptive|\bAQE\b|no longer needed|unused stage", re.IGNORECASE)
MAX_SHARE_OF_OTHER_SETTINGS = 0.1  # of the shuffled bytes; with more, no one setting describes the run


class JobStart(NamedTuple):
    """A job starts. `shuffle_partitions` is None unless it has that property, and `thread` is its group or its pool."""

    job_id: int | None
    stage_ids: Sequence[int]
    query_id: str | None
    shuffle_partitions: str | None
    thread: str | None = None


class JobEnd(NamedTuple):
    """A job ends. `error` is None if it succeeded, and otherwise the start of Spark's message."""

    job_id: int | None
    end_ms: int | None
    error: str | None


class QueryStart(NamedTuple):
    """A SQL query starts. `shuffle_partitions` is None unless the program has changed it."""

    shuffle_partitions: str | None


class QueryEnd(NamedTuple):
    """A SQL query ends. Spark says whether it failed only from 3.4 on."""

    query_id: str
    has_failed: bool


JobEvent = JobStart | JobEnd | QueryStart | QueryEnd


@dataclass(frozen=True)
class JobOutcomes:
    """How the jobs of an application went.

    Attributes:
        status: "failed" or "killed" if the program did nothing after a job or a query failed, or a job
            was cancelled.
        failed_jobs: the number of jobs that failed or were cancelled, for any reason.
        has_survived_failure: whether the program went on after a job failed.
        last_end_ms: when the last job ended. None if there was no job, or one that is needed is still running.
        finished_stage_ids: the stages of the jobs that succeeded.
    """

    status: Status
    failed_jobs: int
    has_survived_failure: bool
    last_end_ms: int | None
    finished_stage_ids: set[int]


class ShufflePartitions(NamedTuple):
    """The number of shuffle partitions, if it was set, and whether much of the work was done with another."""

    value: float | None
    is_mixed: bool


def summarize_jobs(events: Sequence[JobEvent]) -> JobOutcomes:
    """Follow the jobs of an application, in the order of its log."""
    running: dict[int | None, JobStart] = {}
    running_at_failure: set[int | None] = set()  # their success does not show that the program went on
    answered_queries: set[str | None] = set()
    finished_stage_ids: set[int] = set()
    status: Status = "succeeded"
    failed_jobs = 0
    has_survived_failure = False
    ends_with_failed_query = False  # a query may fail without a job, as when its output exists already
    last_end_ms = None
    for event in events:
        if isinstance(event, JobStart):
            running[event.job_id] = event
            ends_with_failed_query = False
        elif isinstance(event, QueryEnd):
            ends_with_failed_query = event.has_failed
            if not event.has_failed:
                answered_queries.add(event.query_id)
        elif isinstance(event, JobEnd):
            start = running.pop(event.job_id, JobStart(event.job_id, [], None, None))
            last_end_ms = event.end_ms or last_end_ms
            if event.error is None:
                finished_stage_ids.update(start.stage_ids)
                if status == "failed" and event.job_id in running_at_failure:
                    continue
                has_survived_failure |= status == "failed"
                status = "succeeded"
                continue
            failed_jobs += 1
            if not CANCELLED.search(event.error):
                status = "failed"
                running_at_failure = set(running)
            elif status == "succeeded":
                was_needed = not NOT_NEEDED.search(event.error) and start.query_id not in answered_queries
                status = "killed" if was_needed else status
    if status == "succeeded" and ends_with_failed_query:
        status = "failed"
    if any(start.query_id not in answered_queries for start in running.values()):
        last_end_ms = None
    return JobOutcomes(status, failed_jobs, has_survived_failure, last_end_ms, finished_stage_ids)


def shuffle_partitions(
    events: Sequence[JobEvent], at_start: str, shuffled_bytes: Mapping[int, int]
) -> ShufflePartitions:
    """Find the setting under which most data was shuffled. A program may change it between queries.

    Args:
        events: the application's jobs and queries, in the order of its log.
        at_start: the value in its environment, or "" if that has none.
        shuffled_bytes: what each stage wrote for a shuffle, by the stage's id.
    """
    bytes_by_value = Counter({at_start: 0})
    uncounted_bytes = dict(shuffled_bytes)  # a job also lists the stages that it takes over from earlier ones
    value_of_query = at_start
    for event in events:
        if isinstance(event, QueryStart):
            value_of_query = event.shuffle_partitions or at_start
            bytes_by_value[value_of_query] += 0
        elif isinstance(event, JobStart):
            value = event.shuffle_partitions or value_of_query
            bytes_by_value[value] += sum(uncounted_bytes.pop(stage_id, 0) for stage_id in event.stage_ids)
    chosen = max(reversed(bytes_by_value), key=bytes_by_value.__getitem__)  # the latest, of those that tie
    total_bytes = bytes_by_value.total()
    if total_bytes:
        is_mixed = total_bytes - bytes_by_value[chosen] > MAX_SHARE_OF_OTHER_SETTINGS * total_bytes
    else:
        is_mixed = len(bytes_by_value.keys() - {at_start}) > 1
    return ShufflePartitions(number(chosen), is_mixed)
