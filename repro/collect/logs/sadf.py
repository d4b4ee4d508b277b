"""Read what sysstat's `sadf -d` (fields between semicolons) and `sadf -j` (JSON) print."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from repro.collect.logs.documents import parse_json
from repro.collect.logs.records import MachineSample, Recording, utc
from repro.collect.logs.sar import busy_share, cpu_count, why_unknown
from repro.collect.logs.streams import Stream
from repro.errors import InputError

EPOCH = datetime(1970, 1, 1)  # local times count from local midnight on this date
STAMP_CHARS = len("2023-11-14 22:14:00")  # the name of a zone may follow
MAX_INTERVAL_S = 1e7  # about four months; more is damage
ALL_CPUS = ("all", "-1")  # the label of the row for all CPUs together
NO_INTERVAL = "-1"  # marks a restart or a comment
COMPLETE_PERCENTAGE = re.compile(r"\d+[.,]\d\d")


class _Restart(NamedTuple):
    stamp: str
    cpus: int | None


class _Recordings:
    """Collects a recording for each host."""

    def __init__(self) -> None:
        self._by_host: dict[str, Recording] = {}

    def add_sample(
        self, host: str, stamp: str, length_s: float, percent: dict[str, float], cpus: int | None
    ) -> None:
        """Add a sample that ends at `stamp`. A time in any zone but UTC is taken as a local time."""
        if stamp.isdecimal():
            end_s: float = int(stamp)
            is_utc = True
        else:
            end_s = datetime.fromisoformat(stamp[:STAMP_CHARS]).replace(tzinfo=UTC).timestamp()
            is_utc = stamp.endswith((" UTC", " GMT"))
        if not 0 <= length_s < MAX_INTERVAL_S:
            raise ValueError(f"{length_s:g} s is not an interval")
        sample = MachineSample(host, end_s, length_s, busy_share(percent), cpus)
        started_at = utc(sample.start_s)  # for every sample, as it also refuses an impossible time
        if host not in self._by_host:
            dates = None if is_utc else [EPOCH]
            self._by_host[host] = Recording(f"sar {host} {started_at}", host, dates=dates)
        self._by_host[host].add(sample, why_unknown(percent))

    def finish(self, is_complete: bool = True) -> list[Recording]:
        if not self._by_host:
            raise InputError("it has no sample of CPU use. Print one with `sadf -j FILE -- -u`")
        for recording in self._by_host.values():
            recording.is_complete = is_complete
        return list(self._by_host.values())


def read_delimited(stream: Stream) -> list[Recording]:
    """Return a recording for each host in the output of `sadf -d`.

    A line has a host, an interval and a time, and then the values that the last header names.
    """
    recordings = _Recordings()
    cpus_by_host: dict[str, int] = {}
    headings: list[str] = []  # empty outside a table of CPU use
    is_complete = True
    for number, raw_line in stream.lines():
        line = raw_line.decode("utf-8-sig", errors="replace").strip()
        values = line.split(";")
        has_line_end = raw_line.endswith(b"\n")
        if line.startswith("#"):
            if "[...]" in line:
                raise InputError(
                    "it was printed with `sadf -dh`, which puts all tables on one line. Leave out -h"
                )
            headings = values if "%idle" in values and "CPU" in values else []
        elif len(values) > 1 and values[1] == NO_INTERVAL:
            cpus = cpu_count(line)
            if cpus is not None:
                cpus_by_host[values[0]] = cpus
        elif headings and not has_line_end and not COMPLETE_PERCENTAGE.fullmatch(values[-1]):
            is_complete = False
        elif headings:
            try:
                _add_delimited_row(recordings, headings, values, cpus_by_host)
            except ValueError:
                if has_line_end:
                    raise InputError(
                        f"line {number} does not have a valid value under each heading"
                    ) from None
                is_complete = False
    return recordings.finish(is_complete)


def _add_delimited_row(
    recordings: _Recordings, headings: list[str], values: list[str], cpus_by_host: dict[str, int]
) -> None:
    row = dict(zip(headings, values, strict=True))
    if row["CPU"] not in ALL_CPUS:
        return
    percent = {}
    for heading, value in row.items():
        if heading.startswith("%"):
            percent[heading[1:]] = float(value.replace(",", "."))
    host = values[0]
    recordings.add_sample(
        host,
        stamp=values[2],
        length_s=float(values[1]),
        percent=percent,
        cpus=cpus_by_host.get(host),
    )


def read_json(stream: Stream) -> list[Recording]:
    """Return a recording for each host in the output of `sadf -j`."""
    recordings = _Recordings()
    for host in parse_json(stream.read_document())["sysstat"]["hosts"]:
        restarts = _restarts(host)
        for interval in host["statistics"]:
            if interval:  # sadf prints empty objects too
                _add_json_interval(recordings, host, restarts, interval)
    return recordings.finish()


def _restarts(host: dict[str, Any]) -> list[_Restart]:
    """List a host's restarts, the earliest first."""
    boots = [restart["boot"] for restart in host.get("restarts", [])]
    return sorted(_Restart(f"{boot['date']} {boot['time']}", boot.get("cpu_count")) for boot in boots)


def _add_json_interval(
    recordings: _Recordings, host: dict[str, Any], restarts: list[_Restart], interval: dict[str, Any]
) -> None:
    time = interval.get("timestamp")
    if not isinstance(time, dict):  # the other programs of sysstat give only a time of day, or none
        raise InputError(
            "it is the JSON of mpstat, iostat or pidstat, which has no intervals. "
            "Record with `sar -u -o FILE`, and print that with `sadf -j`"
        )
    stamp = f"{time['date']} {time['time']}"
    cpus = host.get("number-of-cpus")
    for restart in restarts:
        if restart.cpus and restart.stamp < stamp:
            cpus = restart.cpus
    if time.get("utc") or time.get("tz") in ("UTC", "GMT"):
        stamp += " UTC"
    for percent in interval.get("cpu-load") or interval.get("cpu-load-all") or []:
        label = str(percent.pop("cpu"))
        if label in ALL_CPUS:
            recordings.add_sample(
                str(host["nodename"]),
                stamp,
                length_s=float(time["interval"]),
                percent=percent,
                cpus=None if cpus is None else int(cpus),
            )
