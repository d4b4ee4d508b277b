"""Read a Hadoop job's history, as text or as a .jhist, and its parameters from its _conf.xml.

Hadoop 0.20 and 1.x write text. A record is a type and some pairs, such as `Job JOBID="job_1_2" TOTAL_MAPS="3" .`
If the file starts with a `Meta` record, values have backslash escapes, and a record ends with " ." and can span
lines. If it does not, each record is one plain line.

Later versions write a .jhist. Its first line is "Avro-Json" or "Avro-Binary", and its second is an Avro schema. The
events follow.

Only the properties in `PARAMETERS` are copied, and only as numbers, so no secret can reach the runs table.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import fastavro

from repro.collect.logs.hadoop_task_log import Attempts
from repro.collect.logs.records import LoggedRun, number, run_with_times
from repro.collect.logs.streams import MAX_LINE_BYTES, MIB, Stream, parse_xml
from repro.errors import InputError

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

# For each column, its property, and then the name that the property had before Hadoop 2.
PARAMETERS = {
    "sort_mb": ("mapreduce.task.io.sort.mb", "io.sort.mb"),
    "sort_factor": ("mapreduce.task.io.sort.factor", "io.sort.factor"),
    "spill_percent": ("mapreduce.map.sort.spill.percent", "io.sort.spill.percent"),
    "compress": ("mapreduce.map.output.compress", "mapred.compress.map.output"),
    "buffer_bytes": ("io.file.buffer.size",),
    "block_bytes": ("dfs.blocksize", "dfs.block.size"),
    "split_min_bytes": ("mapreduce.input.fileinputformat.split.minsize", "mapred.min.split.size"),
    "split_max_bytes": ("mapreduce.input.fileinputformat.split.maxsize", "mapred.max.split.size"),
    "parallel_copies": ("mapreduce.reduce.shuffle.parallelcopies", "mapred.reduce.parallel.copies"),
    "shuffle_buffer_percent": (
        "mapreduce.reduce.shuffle.input.buffer.percent",
        "mapred.job.shuffle.input.buffer.percent",
    ),
    "shuffle_merge_percent": ("mapreduce.reduce.shuffle.merge.percent", "mapred.job.shuffle.merge.percent"),
    "slowstart": ("mapreduce.job.reduce.slowstart.completedmaps", "mapred.reduce.slowstart.completed.maps"),
    "speculative": ("mapreduce.map.speculative", "mapred.map.tasks.speculative.execution"),
    "map_memory_mb": ("mapreduce.map.memory.mb", "mapred.job.map.memory.mb"),
    "reduce_memory_mb": ("mapreduce.reduce.memory.mb", "mapred.job.reduce.memory.mb"),
}
JOB_ID = re.compile(r"job_(?:local)?\d+_\d+")

# The keys of a text history that are used, each with the name that a .jhist has for it.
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

STATE_BY_FINAL_EVENT = {
    "JOB_FINISHED": "SUCCEEDED",
    "JOB_FAILED": "FAILED",
    "JOB_KILLED": "KILLED",
    "JOB_ERROR": "ERROR",
}
JOB_EVENTS = ("JOB_SUBMITTED", "JOB_INITED", "JOB_INFO_CHANGED", *STATE_BY_FINAL_EVENT)

MAX_FIRST_LINE_BYTES = 100  # it holds one word
MAX_SCHEMA_BYTES = MIB  # Hadoop's own is a few kilobytes

AvroRecord = dict[str, Any]


class JobConf(NamedTuple):
    """The parameters of one job, by column of the runs table."""

    job_id: str
    parameters: dict[str, float]


def read_text_history(stream: Stream, with_tasks: bool = False) -> list[LoggedRun]:
    """Return a run for each job in the file, and `with_tasks` its `task_log`."""
    has_escapes = stream.head().lstrip().startswith(b"Meta")
    fields_by_job: dict[str, dict[str, str]] = defaultdict(dict)
    attempts_by_job: dict[str, Attempts] = defaultdict(Attempts)
    kinds = (b"Job ", *ATTEMPT_RECORDS) if with_tasks else (b"Job ",)
    for line_number, record in _text_records(stream, has_escapes, kinds):
        fields = _text_fields(record, has_escapes)
        if record.startswith("Job "):
            if PAIR.sub("", record).strip(" .\r\n") != "Job":
                raise InputError(f"the record that ends on line {line_number} is damaged")
            fields_by_job[fields["jobid"]].update(fields)
        elif job := JOB_OF_ATTEMPT.match(fields.get("attemptId", "")):
            attempts_by_job[f"job{job[1]}"].add(fields)
    if not fields_by_job:
        raise InputError(NO_JOB_ID)

    runs = []
    for job_id, fields in fields_by_job.items():
        counters = _text_counters(fields.get("counters", ""))
        run = hadoop_run(fields, counters)
        attempts_by_job[job_id].add_task_log(run)
        runs.append(run)
    return runs


def read_jhist(stream: Stream, with_tasks: bool = False) -> list[LoggedRun]:
    """Return the one run that the file describes, and `with_tasks` its `task_log`."""
    is_binary = stream.head().startswith(b"Avro-Binary")
    events = _binary_events(stream) if is_binary else _json_events(stream)
    fields: dict[str, Any] = {}
    state = None
    attempts = Attempts()
    for kind, event in events:
        if kind in JOB_EVENTS:
            fields.update({name: value for name, value in event.items() if value is not None})
            state = STATE_BY_FINAL_EVENT.get(kind, state)
        elif with_tasks and "_ATTEMPT_" in kind:
            counters = _avro_counters(event.get("counters") or {})
            attempts.add(
                event, sum(value for (_, name), value in counters.items() if name == "GC_TIME_MILLIS")
            )
    if "jobid" not in fields:
        raise InputError(NO_JOB_ID)
    fields["jobStatus"] = state  # the type of the final event decides, whatever an event's own field says
    counters = _avro_counters(fields.get("totalCounters", {}))
    run = hadoop_run(fields, counters)
    attempts.add_task_log(run, is_uber=bool(fields.get("uberized")))
    return [run]


def read_job_conf(stream: Stream) -> list[JobConf]:
    """Read a _conf.xml. The job's id comes from the file's name, or else from its content."""
    conf = values(parse_xml(stream.read_document()))
    file_name = stream.name.rpartition("/")[2]
    for text in (file_name, conf.get("mapreduce.job.id", ""), conf.get("mapreduce.job.dir", "")):
        if job_id := JOB_ID.search(text):
            return [JobConf(job_id[0], parameters(conf))]
    raise InputError("it is a Hadoop configuration, but neither its name nor its content says of which job")


def values(root: Element) -> dict[str, str]:
    """Give the value of every property in the XML of a Hadoop configuration, by name."""
    return {each.findtext("name", "").strip(): each.findtext("value", "") for each in root.iter("property")}


def parameters(conf: Mapping[str, str]) -> dict[str, float]:
    """Pick from a job's properties each of `PARAMETERS` that is set to a number, by column."""
    result = {}
    for column, names in PARAMETERS.items():
        texts = [conf[name] for name in names if name in conf]
        value = number(texts[0]) if texts else None
        if value is not None:
            result[column] = value
    return result


def hadoop_run(fields: Mapping[str, Any], counters: Counters) -> LoggedRun:
    """Make a job's row from fields that have the names of a .jhist. Only a job that succeeded has counters."""
    status = STATUS_BY_STATE.get(fields.get("jobStatus") or "", "incomplete")
    cpu_ms = _find_counter(counters, "Task", "CPU_MILLISECONDS") or 0  # Hadoop writes 0 if it cannot measure
    input_bytes = _find_counter(counters, "FileInputFormat", "BYTES_READ")
    hdfs_bytes = _find_counter(counters, "FileSystem", "HDFS_BYTES_READ")
    row = {
        "run_id": str(fields["jobid"]),
        "job": fields.get("jobName"),
        "status": status,
        "cpu_s": cpu_ms / 1000 if cpu_ms > 0 else None,
        "input_bytes": input_bytes,
        "mappers": _known_integer(fields, "totalMaps"),
        "reducers": _known_integer(fields, "totalReduces"),
        "hdfs_bytes_read": hdfs_bytes,
        "map_input_bytes": _find_counter(counters, "Task", "MAP_INPUT_BYTES"),
    }
    finish_ms = None if status == "incomplete" else _known_integer(fields, "finishTime")
    run = run_with_times(row, _known_integer(fields, "launchTime"), finish_ms)
    if cpu_ms <= 0:
        why = (
            "Hadoop did not measure it" if status == "succeeded" else "only a job that succeeded has counters"
        )
        run.notes.append(f"the CPU time is blank, as {why}")
    if input_bytes == 0 and (hdfs_bytes or 0) > MAX_HDFS_BYTES_WITHOUT_INPUT:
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


def _text_records(stream: Stream, has_escapes: bool, kinds: tuple[bytes, ...]) -> Iterator[tuple[int, str]]:
    """Yield each record of some kinds with the number of its last line. One that is cut short is dropped."""
    record = bytearray()
    for line_number, line in stream.lines():
        record += line
        if len(record) > MAX_LINE_BYTES:
            raise InputError(
                f"the record at line {line_number} is longer than the limit of {MAX_LINE_BYTES // MIB} MiB"
            )
        ends_record = line.rstrip().endswith(b" .") if has_escapes else line.endswith(b"\n")
        if ends_record:
            if record.startswith(kinds):
                yield line_number, record.decode(errors="replace")
            record.clear()


def _text_fields(record: str, has_escapes: bool) -> dict[str, str]:
    fields = {}
    for key, value in PAIR.findall(record):
        if key in FIELD_BY_KEY:
            fields[FIELD_BY_KEY[key]] = ESCAPE.sub(r"\1", value) if has_escapes else value
    return fields


def _text_counters(text: str) -> Counters:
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


def _avro_counters(record: AvroRecord) -> Counters:
    counters = {}
    for group in _unwrap_union(record).get("groups", []):
        for counter in group["counts"]:
            counters[group["name"], counter["name"]] = int(counter["value"])
    return counters


def _unwrap_union(value: AvroRecord) -> AvroRecord:
    """In JSON, Avro wraps a member of a union in an object whose only key is the member's type."""
    if len(value) != 1:
        return value
    (member,) = value.values()
    return member


def _json_events(stream: Stream) -> Iterator[tuple[str, AvroRecord]]:
    """Yield the type and the fields of the event on each line. A last line that is cut short is dropped."""
    for line_number, line in islice(stream.lines(), 1, None):
        try:
            record = json.loads(line.decode(errors="replace"))
        except ValueError:
            if line.endswith(b"\n"):
                raise InputError(f"line {line_number} is damaged: it is not JSON") from None
            return
        if "event" in record:  # the schema has no such key
            yield record["type"], _unwrap_union(record["event"])


def _binary_events(stream: Stream) -> Iterator[tuple[str, AvroRecord]]:
    """Yield each event's type and fields. Nothing lies between events. A last one that is cut short is dropped."""
    schema = _read_schema(stream)
    while stream.peek(1):
        try:
            record: Any = fastavro.schemaless_reader(stream, schema, None)
            yield record["type"], record["event"]
        except Exception as error:  # fastavro's errors have no common class
            if isinstance(error, InputError) or stream.peek(1):
                raise InputError(f"one of its events is damaged ({type(error).__name__})") from None


def _read_schema(stream: Stream) -> Any:
    stream.readline(MAX_FIRST_LINE_BYTES)
    line = stream.readline(MAX_SCHEMA_BYTES)
    if not line.endswith(b"\n"):
        raise InputError("it ends within its schema")
    schema = json.loads(line)
    _require_finite(schema, enclosing=())
    try:
        return fastavro.parse_schema(schema)
    except Exception as error:  # fastavro's errors have no common class
        raise InputError(f"its schema is damaged ({error!r})") from None


def _require_finite(schema: Any, enclosing: tuple[str, ...]) -> None:
    """Refuse an Avro type that can take no bytes, or that contains one of the records `enclosing` it.

    Hadoop has none, and decoding one might never end.
    """
    if isinstance(schema, list):
        for member in schema:
            if member != "null":  # in a union, even null takes a byte
                _require_finite(member, enclosing)
    elif isinstance(schema, dict) and schema.get("fields") != [] and schema["type"] != "fixed":
        if "fields" in schema:
            enclosing = (*enclosing, _without_namespace(schema["name"]))
        for record_field in schema.get("fields", []):
            _require_finite(record_field, enclosing)
        for key in ("type", "items", "values"):
            if key in schema:
                _require_finite(schema[key], enclosing)
    elif not isinstance(schema, str) or _without_namespace(schema) in ("null", *enclosing):
        raise InputError("its schema is not that of a job history")


def _without_namespace(name: str) -> str:
    return name.rpartition(".")[2]
