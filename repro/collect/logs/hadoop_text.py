"""Read the text job history of Hadoop 0.20 and 1.x.

A record is a type and some pairs, such as `Job JOBID="job_1_2" TOTAL_MAPS="3" .` If the file starts with a
`Meta` record, values have backslash escapes, and a record ends with " ." and can span lines. If it does not,
each record is one plain line.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from repro.collect.logs.hadoop_history import NO_JOB_ID, Counters, JobSummary, hadoop_run
from repro.collect.logs.hadoop_task_log import Attempts
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.streams import MAX_LINE_BYTES, MIB, Stream
from repro.errors import InputError

# The keys that are used, each with the name that a .jhist has for it.
FIELD_BY_KEY = {
    "JOBID": "jobid",
    "JOBNAME": "jobName",
    "JOB_STATUS": "jobStatus",
    "LAUNCH_TIME": "launchTime",
    "FINISH_TIME": "finishTime",
    "TOTAL_MAPS": "totalMaps",
    "TOTAL_REDUCES": "totalReduces",
    "COUNTERS": "counters",
    "TASK_TYPE": "taskType",
    "TASK_ATTEMPT_ID": "attemptId",
    "TASK_STATUS": "taskStatus",
    "START_TIME": "startTime",
    "HOSTNAME": "hostname",
}
ATTEMPT_RECORDS = (b"MapAttempt ", b"ReduceAttempt ")
JOB_OF_ATTEMPT = re.compile(r"attempt(_\w+?_\d+)_[mr]_")
PAIR = re.compile(r' (\w+)="((?:[^"\\]++|\\.)*+)"', re.DOTALL)
ESCAPE = re.compile(r"\\(.)", re.DOTALL)

# Counters are written as {(group)(label)[(name)(label)(value)][(name)(label)(value)]}.
TEXT = r"(?:[^()\\]++|\\.)*+"
GROUP_OR_COUNTER = re.compile(
    rf"\{{\((?P<group>{TEXT})\)|\[\((?P<name>{TEXT})\)\({TEXT}\)\((?P<value>-?\d+)\)\]"
)


def read_text_history(stream: Stream, with_tasks: bool = False) -> list[LoggedRun]:
    """Return a run for each job in the file, and `with_tasks` its `task_log`."""
    has_escapes = stream.head().lstrip().startswith(b"Meta")
    fields_by_job: dict[str, dict[str, str]] = defaultdict(dict)
    attempts_by_job: dict[str, Attempts] = defaultdict(Attempts)
    kinds = (b"Job ", *ATTEMPT_RECORDS) if with_tasks else (b"Job ",)
    for line_number, record in _records(stream, has_escapes, kinds):
        if not record.startswith("Job "):
            fields = _parse_fields(record, has_escapes)
            if job := JOB_OF_ATTEMPT.match(fields.get("attemptId", "")):
                attempts_by_job[f"job{job[1]}"].add(fields)
            continue
        outside_pairs = PAIR.sub("", record).strip(" .\r\n")
        if outside_pairs != "Job":
            raise InputError(f"the record that ends on line {line_number} is damaged")
        fields = _parse_fields(record, has_escapes)
        fields_by_job[fields["jobid"]].update(fields)
    if not fields_by_job:
        raise InputError(NO_JOB_ID)

    runs = []
    for job_id, fields in fields_by_job.items():
        counters = _parse_counters(fields.get("counters", ""))
        run = hadoop_run(JobSummary.from_fields(fields), counters)
        attempts_by_job[job_id].add_task_log(run)
        runs.append(run)
    return runs


def _records(stream: Stream, has_escapes: bool, kinds: tuple[bytes, ...]) -> Iterator[tuple[int, str]]:
    """Yield each record of some kinds with the number of its last line. One that is cut short is dropped."""
    record = bytearray()
    for number, line in stream.lines():
        record += line
        if len(record) > MAX_LINE_BYTES:
            raise InputError(
                f"the record at line {number} is longer than the limit of {MAX_LINE_BYTES // MIB} MiB"
            )
        ends_record = line.rstrip().endswith(b" .") if has_escapes else line.endswith(b"\n")
        if ends_record:
            if record.startswith(kinds):
                yield number, record.decode(errors="replace")
            record.clear()


def _parse_fields(record: str, has_escapes: bool) -> dict[str, str]:
    fields = {}
    for key, value in PAIR.findall(record):
        if key in FIELD_BY_KEY:
            fields[FIELD_BY_KEY[key]] = ESCAPE.sub(r"\1", value) if has_escapes else value
    return fields


def _parse_counters(text: str) -> Counters:
    counters = {}
    group = ""
    for match in GROUP_OR_COUNTER.finditer(text):
        if match["value"]:
            counters[group, match["name"]] = int(match["value"])
        elif match["group"]:
            group = match["group"]
        elif not group:
            raise ValueError("its first group of counters has no name")
    return counters
