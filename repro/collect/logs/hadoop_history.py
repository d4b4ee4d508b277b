"""Make a row from a Hadoop job's history, whether it came from a text file, a .jhist or a history server."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from repro.collect.logs.records import LoggedRun, run_with_times

Counters = dict[tuple[str, str], int]  # each counter's value, by its group and its name

STATUS_BY_STATE = {
    "SUCCESS": "succeeded",
    "SUCCEEDED": "succeeded",
    "FAILED": "failed",
    "ERROR": "failed",
    "KILLED": "killed",
}
NO_JOB_ID = "it ends before it names its job"

# A job with no input still reads a little from HDFS, such as the list of its splits.
MAX_HDFS_BYTES_WITHOUT_INPUT = 1_000_000


@dataclass(frozen=True)
class JobSummary:
    """What a history says about the job as a whole. Times are in milliseconds since the epoch."""

    job_id: str
    name: str | None
    status: str
    launch_ms: int | None
    finish_ms: int | None
    mappers: int | None
    reducers: int | None

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Make a summary from fields that have the names of a .jhist. Numbers may be given as text."""
        status = STATUS_BY_STATE.get(fields.get("jobStatus") or "", "incomplete")
        return cls(
            job_id=str(fields["jobid"]),
            name=fields.get("jobName"),
            status=status,
            mappers=_known_integer(fields, "totalMaps"),
            reducers=_known_integer(fields, "totalReduces"),
            launch_ms=_known_integer(fields, "launchTime"),
            finish_ms=None if status == "incomplete" else _known_integer(fields, "finishTime"),
        )


def hadoop_run(job: JobSummary, counters: Counters) -> LoggedRun:
    """Make a job's row.

    Args:
        job: its id, status, times and numbers of tasks.
        counters: its total counters. Only a job that succeeded has any.

    Returns:
        The run, with a note if its CPU time or its input was not measured.
    """
    cpu_ms = _find_counter(counters, "Task", "CPU_MILLISECONDS") or 0  # Hadoop writes 0 if it cannot measure
    input_bytes = _find_counter(counters, "FileInputFormat", "BYTES_READ")
    hdfs_bytes = _find_counter(counters, "FileSystem", "HDFS_BYTES_READ")
    row = {
        "run_id": job.job_id,
        "job": job.name,
        "status": job.status,
        "cpu_s": cpu_ms / 1000 if cpu_ms > 0 else None,
        "input_bytes": input_bytes,
        "mappers": job.mappers,
        "reducers": job.reducers,
        "hdfs_bytes_read": hdfs_bytes,
        "map_input_bytes": _find_counter(counters, "Task", "MAP_INPUT_BYTES"),
    }
    run = run_with_times(row, job.launch_ms, job.finish_ms)
    if cpu_ms <= 0 and job.status == "succeeded":
        run.notes.append("the CPU time is blank, as Hadoop did not measure it")
    elif cpu_ms <= 0:
        run.notes.append("the CPU time is blank, as only a job that succeeded has counters")
    if input_bytes == 0 and hdfs_bytes is not None and hdfs_bytes > MAX_HDFS_BYTES_WITHOUT_INPUT:
        run.notes.append("its input format counts no bytes, so use hdfs_bytes_read in place of input_bytes")
    return run


def _known_integer(fields: Mapping[str, Any], name: str) -> int | None:
    """Hadoop writes a negative number for a value that it does not know."""
    value = int(fields.get(name, -1))
    return value if value >= 0 else None


def _find_counter(counters: Counters, part_of_group: str, name: str) -> int | None:
    """A group's full name differs between versions of Hadoop, so only a part of it is compared."""
    for (group, counter_name), value in counters.items():
        if counter_name == name and part_of_group in group:
            return value
    return None
