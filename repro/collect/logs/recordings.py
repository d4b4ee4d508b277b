"""Read recordings of machines' CPU use: the text of `sar`, the output of `sadf -d` and `-j`, and Xen's rrd_updates.

A report of sar, in any locale, is a banner with the host and the date, and then tables. Each row starts with a local
time of day, which is the end of its interval. Only the rows `all` of the tables of CPU use are read.

A reply of Xen is a table, in XML or in one of three dialects of JSON. Its legend names the columns, and each row
covers one step of time.
"""

import contextlib
import hashlib
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from repro.collect.logs.records import MachineSample, Recording, utc
from repro.collect.logs.streams import Stream, parse_json, parse_xml
from repro.errors import InputError

BANNER = re.compile(r"\s*Linux \S+ \((?P<host>\S+)\)\s+(?P<date>\d[^\t_(]*)")
CPU_COUNT = re.compile(r"\((\d+) CPU\)")
TIME_OF_DAY = re.compile(r"\D{0,8}(\d\d?)\D{1,3}(\d\d)\D{1,3}(\d\d)\D*")
MORNING = re.compile(r"\ba\.? ?m\b|上午|午前|오전", re.IGNORECASE)
AFTERNOON = re.compile(r"\bp\.? ?m\b|下午|午後|오후", re.IGNORECASE)
PERCENTAGE = re.compile(r"\d+(?:[.,]\d+)?%?")
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")  # sar prints these to a terminal, as under `ssh -t`

HOUR_S = 3600
DAY_S = 24 * HOUR_S
MAX_INTERVAL_OVER_MIDNIGHT_S = DAY_S // 2  # a longer one is more likely a clock that was set back
SUMMER_TIME_TOLERANCE_S = 5  # sar's intervals vary a little
MAX_ROUNDING_PERCENT = 2  # by which rounded percentages may add up to more than 100
MAX_STEAL_PERCENT = 99  # a guest that got less time could not have run sar, so its counter is stuck

ALL_ZEROS = "some samples are all zeros, as in a damaged file"
STUCK_STEAL = "some samples have %steal at 100, as when a guest's counter is stuck"

EPOCH = datetime(1970, 1, 1)  # sadf's local times count from local midnight on this date
STAMP_CHARS = len("2023-11-14 22:14:00")  # the name of a zone may follow
MAX_INTERVAL_S = 1e7  # about four months; more is damage
ALL_CPUS = ("all", "-1")  # the label of the row for all CPUs together
NO_INTERVAL = "-1"  # marks a restart or a comment
COMPLETE_PERCENTAGE = re.compile(r"\d+[.,]\d\d")

# Xen's hosts have a cpu0 too, and a VM's cpu_usage would count its vCPUs twice.
VCPU_COLUMN = re.compile(r"AVERAGE:vm:(?P<uuid>[^:]+):cpu\d+")
UNQUOTED_KEY = re.compile(rb"([{,]\s*)([a-z]+)\s*:")  # in the JSON of old servers
NAME_HASH_CHARS = 8  # enough to tell one set of VMs from another


def read_sar(stream: Stream) -> list[Recording]:
    """Return a recording for each banner in the file."""
    reports: list[_Report] = []
    for number, raw_line in stream.lines():
        line = COLOUR_CODE.sub("", raw_line.decode("utf-8-sig", errors="replace"))
        if banner := BANNER.match(line):
            reports.append(_Report(banner["host"], banner["date"].strip(), _cpu_count(line)))
        elif reports:
            try:
                reports[-1].read_line(line)
            except ValueError as error:
                if line.endswith("\n"):
                    raise InputError(f"line {number}: {error}") from None
                reports[-1].recording.is_complete = False
    return [report.finish() for report in reports]


class _Report:
    """Reads the lines under one banner. Its times are in seconds since midnight on the banner's date."""

    def __init__(self, host: str, date: str, cpus: int | None) -> None:
        self.recording = Recording(f"sar {host} {date}", host, dates=_possible_dates(date))
        self._cpus = cpus
        self._headings: list[str] = []  # empty outside a table of CPU use
        self._now_s = 0
        self._follows_zeros = False  # whether rows of zeros came after the last sample
        self._table_starts_s: dict[int, int] = {}  # by the time of day in the table's header

    def read_line(self, line: str) -> None:
        """Take in one line. Raise ValueError if it is damaged or cut short."""
        words = line.split()
        if "RESTART" in words:
            self._read_restart(line)
        elif line.startswith("End of system activity file unexpected"):
            self.recording.is_complete = False
        elif "COM" in words:
            return  # a comment, which may hold any words
        elif "CPU" in words and "%idle" in words:
            self._read_header(line, words)
        elif not self._headings:
            return
        elif "all" in words[:-1]:
            self._read_row(words)
        elif not line.endswith("\n"):
            raise ValueError("it is cut short")
        elif not PERCENTAGE.fullmatch(words[-1]):  # the header of another kind of table
            self._headings = []

    def finish(self) -> Recording:
        """Return the recording, with the time of its start added to its id."""
        samples = self.recording.samples
        if not samples:
            if self._follows_zeros:
                self.recording.notes.append("it is damaged: its rows are all zeros")
            return self.recording
        if self._follows_zeros:
            self.recording.is_complete = False
            self.recording.notes.append("its end is damaged: the last rows are all zeros, and were left out")
        minutes, second = divmod(int(samples[0].start_s), 60)
        hour, minute = divmod(minutes, 60)
        self.recording.run_id += f" {hour:02}:{minute:02}:{second:02}"
        usual_s = statistics.median(sample.length_s for sample in samples)
        if any(abs(sample.length_s - usual_s - HOUR_S) < SUMMER_TIME_TOLERANCE_S for sample in samples):
            self.recording.notes.append(
                "one interval is an hour too long. If summer time began, use `sadf -j`"
            )
        return self.recording

    def _read_restart(self, line: str) -> None:
        self._headings = []
        self._cpus = _cpu_count(line) or self._cpus
        self._advance_to(_seconds_since_midnight(line.partition("LINUX")[0]))

    def _read_header(self, line: str, words: list[str]) -> None:
        stamp = line.partition("CPU")[0]
        if _is_average(stamp):
            self._headings = []
            return
        self._headings = words[words.index("CPU") + 1 :]
        time_of_day_s = _seconds_since_midnight(stamp)
        if self._repeats_a_table(time_of_day_s):
            self._now_s = self._table_starts_s[time_of_day_s]
        else:
            self._advance_to(time_of_day_s)
            self._table_starts_s[time_of_day_s] = self._now_s

    def _repeats_a_table(self, time_of_day_s: int) -> bool:
        """Return whether a table that starts at this time covers the same hours as an earlier table."""
        if time_of_day_s == self._now_s % DAY_S or time_of_day_s not in self._table_starts_s:
            return False
        return self._now_s - self._table_starts_s[time_of_day_s] < DAY_S

    def _read_row(self, words: list[str]) -> None:
        position = words.index("all")
        stamp = " ".join(words[:position])
        if _is_average(stamp):
            return
        percent = _parse_percentages(self._headings, words[position + 1 :])
        if not any(percent.values()):  # its time is not to be trusted either
            self._follows_zeros = True
            return
        time_of_day_s = _seconds_since_midnight(stamp)
        length_s = self._seconds_until(time_of_day_s)
        goes_back = time_of_day_s < self._now_s % DAY_S
        if goes_back and length_s > MAX_INTERVAL_OVER_MIDNIGHT_S:
            raise ValueError(
                "the clock goes back, as when summer time ends. Print the recording with `sadf -j`"
            )
        self._advance_to(time_of_day_s)
        if length_s > 0:
            busy, doubt = (math.nan, ALL_ZEROS) if self._follows_zeros else _busy_share(percent)
            self.recording.add(
                MachineSample(self.recording.name, self._now_s, length_s, busy, self._cpus), doubt
            )
            self._follows_zeros = False

    def _seconds_until(self, time_of_day_s: int) -> int:
        """Midnight shows only as the time of day going back."""
        return (time_of_day_s - self._now_s) % DAY_S

    def _advance_to(self, time_of_day_s: int) -> None:
        self._now_s += self._seconds_until(time_of_day_s)


def _is_average(stamp: str) -> bool:
    """A line of averages has a label in place of a time. The label is translated, but never has a digit."""
    return not re.search(r"\d", stamp)


def _parse_percentages(headings: list[str], values: list[str]) -> dict[str, float]:
    numbers = [value.replace(",", ".") for value in values]
    decimal_places = {len(number.partition(".")[2]) for number in numbers}  # they differ in a row that is cut
    if len(values) != len(headings) or not all(map(PERCENTAGE.fullmatch, values)) or len(decimal_places) > 1:
        raise ValueError("it does not have a number under each heading")
    names = [heading[1:] for heading in headings]
    return {name: float(number.rstrip("%")) for name, number in zip(names, numbers, strict=True)}


def _seconds_since_midnight(stamp: str) -> int:
    stamp = stamp.strip()
    match = TIME_OF_DAY.fullmatch(stamp)
    if not match:
        raise ValueError(f'"{stamp:.40}" is not a time of day')
    hour, minute, second = map(int, match.groups())
    if hour > 23 or minute > 59 or second > 60:  # 60 is a leap second
        raise ValueError(f'"{stamp}" is not a time of day')
    if AFTERNOON.search(stamp):
        hour = hour % 12 + 12
    elif MORNING.search(stamp):
        hour = hour % 12
    return HOUR_S * hour + 60 * minute + second


def _possible_dates(text: str) -> list[datetime]:
    """Return each date that the text may mean. For example, 04/07/16 is in April or in July."""
    numbers = re.findall(r"\d+", text)[:3]
    if len(numbers[0]) == 4 or re.search("[年년]", text):
        orders = ["ymd"]
    elif "." in text:
        orders = ["dmy"]
    else:
        orders = ["mdy", "dmy"]
    dates = set()
    for order in orders:
        with contextlib.suppress(ValueError, OverflowError):
            parts = dict(zip(order, map(int, numbers), strict=True))
            year = parts["y"] + 2000 if parts["y"] < 100 else parts["y"]
            dates.add(datetime(year, parts["m"], parts["d"]))
    return sorted(dates)


def _cpu_count(line: str) -> int | None:
    """Return the number of CPUs that a banner or a restart line states, if it states one."""
    match = CPU_COUNT.search(line)
    return int(match[1]) if match else None


def _busy_share(percent: Mapping[str, float]) -> tuple[float, str]:
    """Give the share of the CPUs' time that was used, or NaN and a note that says why a row is no measurement.

    `percent` is the row by its headings, such as "idle". Waiting for I/O is idle time, and stolen time went to other
    guests, so neither counts.
    """
    steal = percent.get("steal", 0)
    busy = 100 - percent["idle"] - percent.get("iowait", 0) - steal
    if not -MAX_ROUNDING_PERCENT <= busy <= 100 or min(percent.values()) < 0:
        raise ValueError("its percentages do not add up")
    if not any(percent.values()):
        return math.nan, ALL_ZEROS
    return (math.nan, STUCK_STEAL) if steal > MAX_STEAL_PERCENT else (max(busy, 0) / 100, "")


def read_sadf_delimited(stream: Stream) -> list[Recording]:
    """Return a recording for each host in the output of `sadf -d`.

    A line has a host, an interval and a time, and then the values that the last header names.
    """
    recordings: dict[str, Recording] = {}
    cpus_by_host: dict[str, int] = {}
    headings: list[str] = []  # empty outside a table of CPU use
    for number, raw_line in stream.lines():
        line = raw_line.decode("utf-8-sig", errors="replace").strip()
        values = line.split(";")
        host = values[0]
        has_line_end = raw_line.endswith(b"\n")
        if line.startswith("#"):
            if "[...]" in line:
                raise InputError(
                    "it was printed with `sadf -dh`, which puts all tables on one line. Leave out -h"
                )
            headings = values if "%idle" in values and "CPU" in values else []
        elif values[1:2] == [NO_INTERVAL]:
            if cpus := _cpu_count(line):
                cpus_by_host[host] = cpus
        elif headings:
            try:
                if not has_line_end and not COMPLETE_PERCENTAGE.fullmatch(values[-1]):
                    raise ValueError("it is cut short")
                row = dict(zip(headings, values, strict=True))
                if row["CPU"] in ALL_CPUS:
                    percent = {
                        name[1:]: float(value.replace(",", "."))
                        for name, value in row.items()
                        if name.startswith("%")
                    }
                    _add_sadf_sample(
                        recordings, host, values[2], float(values[1]), percent, cpus_by_host.get(host)
                    )
            except ValueError:
                if has_line_end:
                    raise InputError(
                        f"line {number} does not have a valid value under each heading"
                    ) from None
                for recording in recordings.values():
                    recording.is_complete = False
    return _require_some(recordings)


def read_sadf_json(stream: Stream) -> list[Recording]:
    """Return a recording for each host in the output of `sadf -j`."""
    recordings: dict[str, Recording] = {}
    for host in parse_json(stream.read_document())["sysstat"]["hosts"]:
        boots = [restart["boot"] for restart in host.get("restarts", [])]
        restarts = sorted((f"{boot['date']} {boot['time']}", boot.get("cpu_count")) for boot in boots)
        for interval in filter(None, host["statistics"]):  # sadf prints empty objects too
            time = interval.get("timestamp")
            if not isinstance(time, dict):  # the other programs of sysstat give only a time of day, or none
                raise InputError(
                    "it is the JSON of mpstat, iostat or pidstat, which has no intervals. "
                    "Record with `sar -u -o FILE`, and print that with `sadf -j`"
                )
            stamp = f"{time['date']} {time['time']}"
            cpus = host.get("number-of-cpus")
            for restarted_at, count in restarts:
                if count and restarted_at < stamp:
                    cpus = count
            if time.get("utc") or time.get("tz") in ("UTC", "GMT"):
                stamp += " UTC"
            for percent in interval.get("cpu-load") or interval.get("cpu-load-all") or []:
                if str(percent.pop("cpu")) in ALL_CPUS:
                    name, length_s = str(host["nodename"]), float(time["interval"])
                    _add_sadf_sample(recordings, name, stamp, length_s, percent, int(cpus) if cpus else None)
    return _require_some(recordings)


def _add_sadf_sample(
    recordings: dict[str, Recording],
    host: str,
    stamp: str,
    length_s: float,
    percent: Mapping[str, float],
    cpus: int | None,
) -> None:
    """Add a sample that ends at `stamp` to its host's recording. A time in any zone but UTC is taken as local."""
    if stamp.isdecimal():
        stamp = datetime.fromtimestamp(int(stamp), UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    end_s = datetime.fromisoformat(stamp[:STAMP_CHARS]).replace(tzinfo=UTC).timestamp()
    if not 0 <= length_s < MAX_INTERVAL_S:
        raise ValueError(f"{length_s:g} s is not an interval")
    busy, doubt = _busy_share(percent)
    started_at = utc(end_s - length_s)  # for every sample, as it also refuses an impossible time
    if host not in recordings:
        dates = None if stamp.endswith((" UTC", " GMT")) else [EPOCH]
        recordings[host] = Recording(f"sar {host} {started_at}", host, dates=dates)
    recordings[host].add(MachineSample(host, end_s, length_s, busy, cpus), doubt)


def _require_some(recordings: Mapping[str, Recording]) -> list[Recording]:
    if not recordings:
        raise InputError("it has no sample of CPU use. Print one with `sadf -j FILE -- -u`")
    return list(recordings.values())


def read_xen_xml(stream: Stream) -> list[Recording]:
    """Return one recording of all the VMs in a saved XML reply."""
    return [_xen_recording(xen_samples(stream.read_document()))]


def read_xen_json(stream: Stream) -> list[Recording]:
    """Return one recording of all the VMs in a saved JSON reply."""
    reply = parse_json(UNQUOTED_KEY.sub(rb'\1"\2":', stream.read_document()))
    meta = reply["meta"]
    rows = [(row["t"], row["values"]) for row in (meta | reply)["data"]]
    return [_xen_recording(_vm_samples(meta["step"], meta["legend"], rows))]


def xen_samples(xml: bytes) -> list[MachineSample]:
    """Return a sample for each VM in each row of an XML reply. Its `busy` is the sum of the VM's vCPUs."""
    root = parse_xml(xml)
    legend = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
    rows = [
        (row.findtext("t"), [value.text for value in row.iterfind("v")]) for row in root.iterfind("data/row")
    ]
    return _vm_samples(root.findtext("meta/step"), legend, rows)


def _vm_samples(
    step: Any, legend: Sequence[str], rows: Sequence[tuple[Any, Sequence[Any]]]
) -> list[MachineSample]:
    """The legend gives the number of columns. The reply states it too, but old servers got it wrong."""
    columns_by_vm = defaultdict(list)
    for column, entry in enumerate(legend):
        if vcpu := VCPU_COLUMN.fullmatch(entry.strip()):
            columns_by_vm[vcpu["uuid"]].append(column)
    step_s = float(step)
    if not 0 < step_s < math.inf:
        raise InputError(f"its step is {step}")

    samples = []
    for end_s, values in rows:
        if len(values) != len(legend):
            raise InputError(
                f"its row for time {end_s} has {len(values)} values, and its legend {len(legend)}"
            )
        for vm, columns in columns_by_vm.items():
            busy = sum(float(values[column]) for column in columns)
            if not 0 <= busy < math.inf:
                busy = math.nan
            samples.append(MachineSample(vm, float(end_s), step_s, busy))
    return samples


def _xen_recording(samples: list[MachineSample]) -> Recording:
    """A reply has no name of its own, so it is named by a hash of its VMs."""
    if not samples:
        raise InputError(
            "it has no sample of a VM's average CPU use. Ask for cf=AVERAGE, and an earlier start"
        )
    vms = " ".join(sorted({sample.machine for sample in samples}))
    name = f"xen-{hashlib.sha256(vms.encode()).hexdigest()[:NAME_HASH_CHARS]}"
    start_s = min(sample.start_s for sample in samples)
    return Recording(f"{name} {utc(start_s)}", name, samples)
