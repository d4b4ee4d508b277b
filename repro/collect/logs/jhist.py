"""Read a .jhist, the job history of Hadoop 0.21 and later.

Its first line is "Avro-Json" or "Avro-Binary", and its second is an Avro schema. The events follow.
"""

import json
from collections.abc import Iterator
from typing import Any

import fastavro

from repro.collect.logs.hadoop_history import NO_JOB_ID, Counters, JobSummary, hadoop_run
from repro.collect.logs.hadoop_task_log import Attempts
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.streams import MIB, Stream
from repro.errors import InputError

STATE_BY_FINAL_EVENT = {
    "JOB_FINISHED": "SUCCEEDED",
    "JOB_FAILED": "FAILED",
    "JOB_KILLED": "KILLED",
    "JOB_ERROR": "ERROR",
}
JOB_EVENTS = ("JOB_SUBMITTED", "JOB_INITED", "JOB_INFO_CHANGED", *STATE_BY_FINAL_EVENT)

MAX_FIRST_LINE_BYTES = 100  # it holds one word
MAX_SCHEMA_BYTES = MIB  # Hadoop's own is a few kilobytes

AvroRecord = dict[str, Any]  # an event has a "type", and its fields under "event"


def read_jhist(stream: Stream, with_tasks: bool = False) -> list[LoggedRun]:
    """Return the one run that the file describes, and `with_tasks` its `task_log`."""
    is_binary = stream.head().startswith(b"Avro-Binary")
    events = _binary_events(stream) if is_binary else _json_events(stream)
    fields: dict[str, Any] = {}
    state = None
    attempts = Attempts()
    for event in events:
        if event["type"] in JOB_EVENTS:
            fields.update({name: value for name, value in event["event"].items() if value is not None})
            state = STATE_BY_FINAL_EVENT.get(event["type"], state)
        elif with_tasks and "_ATTEMPT_" in event["type"]:
            counters = _counters(event["event"].get("counters") or {})
            attempts.add(
                event["event"],
                sum(value for (_, name), value in counters.items() if name == "GC_TIME_MILLIS"),
            )
    if "jobid" not in fields:
        raise InputError(NO_JOB_ID)
    fields["jobStatus"] = state  # the type of the final event decides, whatever an event's own field says
    counters = _counters(fields.get("totalCounters", {}))
    run = hadoop_run(JobSummary.from_fields(fields), counters)
    attempts.add_task_log(run, is_uber=bool(fields.get("uberized")))
    return [run]


def _counters(record: AvroRecord) -> Counters:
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


def _json_events(stream: Stream) -> Iterator[AvroRecord]:
    """Yield the event on each line. A last line that is cut short is dropped."""
    for number, line in stream.lines():
        if number == 1:
            continue
        try:
            record = json.loads(line.decode(errors="replace"))
        except ValueError:
            if line.endswith(b"\n"):
                raise InputError(f"line {number} is damaged: it is not JSON") from None
            return
        if "event" in record:  # the schema has no such key
            yield {"type": record["type"], "event": _unwrap_union(record["event"])}


def _binary_events(stream: Stream) -> Iterator[Any]:
    """Yield the records, which have nothing between them. A last record that is cut short is dropped."""
    schema = _read_schema(stream)
    while stream.peek(1):
        try:
            yield fastavro.schemaless_reader(stream, schema, None)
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
    """Refuse a type that contains itself or can take no bytes. Hadoop has none, and decoding one might never end.

    Args:
        schema: an Avro type: a union as a list, a complex type as a dict, or the name of a type.
        enclosing: the names of the records that it is inside.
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
