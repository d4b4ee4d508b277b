"""Put together the files of a rolled event log, as Spark and Databricks write them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from repro.collect.logs.spark_events import EventFile

# Spark's are like events_1_app-7.zstd. It drops events when it compacts some of them.
SPARK_FILE = re.compile(
    r"(?P<folder>.*/|)events_(?P<index>\d+)_(?P<app_id>[^/]+?)"
    r"(?:\.(?:zstd|lz4|snappy|lzf|gz))?(?P<compact>\.compact)?"
)
# Databricks' are like eventlog-2025-06-15--15-00.gz, and the newest is plain eventlog.
DATABRICKS_FILE = re.compile(r"(?P<folder>.*/|)eventlog(?:-(?P<time>\d{4}-\d\d-\d\d--[\d-]+)(?:\.gz)?)?")


class WholeLog(NamedTuple):
    """The files of a log as one, and whether events are lost before its end."""

    log: EventFile
    has_gap: bool


def log_name(file_name: str) -> str:
    """Return the name that all the files of one log share. For a log that is not rolled, it is the file's."""
    if rolled := SPARK_FILE.fullmatch(file_name):
        return f"{rolled['folder']}events_*_{rolled['app_id']}"
    if rolled := DATABRICKS_FILE.fullmatch(file_name):
        return f"{rolled['folder']}eventlog"
    return file_name


def whole_log(files: Sequence[EventFile]) -> WholeLog:
    """Combine the files that have the same `log_name`, which may come in any order."""
    lacks_its_end = False
    if SPARK_FILE.fullmatch(files[0].name):
        files, lacks_events = _in_sparks_order(files)
    elif DATABRICKS_FILE.fullmatch(files[0].name):
        files, lacks_events = _in_databricks_order(files)
        lacks_its_end = files[-1].name != log_name(files[-1].name)
    else:
        lacks_events = False
    log = EventFile(log_name(files[0].name))
    for file in files:
        log.extend(file)
    log.is_truncated |= lacks_its_end
    has_a_cut = any(file.is_truncated for file in files[:-1])  # the last is cut while the application runs
    return WholeLog(log, has_gap=lacks_events or has_a_cut)


def _in_sparks_order(files: Sequence[EventFile]) -> tuple[list[EventFile], bool]:
    """Return the files in order, and whether one is missing or compacted."""
    file_by_index = {}
    is_compacted = {}
    for file in files:
        if rolled := SPARK_FILE.fullmatch(file.name):
            index = int(rolled["index"])
            file_by_index[index] = file
            is_compacted[index] = rolled["compact"] is not None
    indexes = sorted(file_by_index)
    lacks_a_file = indexes != list(range(1, len(indexes) + 1))
    return [file_by_index[index] for index in indexes], lacks_a_file or any(is_compacted.values())


def _in_databricks_order(files: Sequence[EventFile]) -> tuple[list[EventFile], bool]:
    """Return the files in order, and whether one is missing. A file and its unpacked copy count once."""
    file_by_time = {}
    for file in files:
        if rolled := DATABRICKS_FILE.fullmatch(file.name):
            file_by_time[rolled["time"] or "newest"] = file  # a letter sorts after any date
    numbers = {file.rollover_number for file in files if file.rollover_number is not None}
    lacks_a_file = bool(numbers) and max(numbers) >= len(file_by_time)
    return [file_by_time[time] for time in sorted(file_by_time)], lacks_a_file
