"""Read the text that `sar` prints, in any locale.

A report is a banner with the host and the date, and then tables. Each row starts with a local time of day,
which is the end of its interval. Only the rows `all` of the tables of CPU use are read.
"""

import contextlib
import math
import re
import statistics
from collections.abc import Mapping
from datetime import datetime

from repro.collect.logs.records import MachineSample, Recording
from repro.collect.logs.streams import Stream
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


def busy_share(percent: Mapping[str, float]) -> float:
    """Compute the share of the CPUs' time that was used.

    Waiting for I/O is idle time, and stolen time went to other guests, so neither counts.

    Args:
        percent: one row's percentages, by their headings without the % sign, such as "idle".

    Returns:
        The share, from 0 to 1. NaN if `why_unknown` gives a reason.

    Raises:
        ValueError: the percentages are impossible.
    """
    busy = 100 - percent["idle"] - percent.get("iowait", 0) - percent.get("steal", 0)
    if not -MAX_ROUNDING_PERCENT <= busy <= 100 or min(percent.values()) < 0:
        raise ValueError("its percentages do not add up")
    if why_unknown(percent):
        return math.nan
    return max(busy, 0) / 100


def why_unknown(percent: Mapping[str, float]) -> str:
    """Return a note that says why a row's percentages are no measurement, or "" if they are one."""
    if not any(percent.values()):
        return ALL_ZEROS
    return STUCK_STEAL if percent.get("steal", 0) > MAX_STEAL_PERCENT else ""


def cpu_count(line: str) -> int | None:
    """Return the number of CPUs that a banner or a restart line states, if it states one."""
    match = CPU_COUNT.search(line)
    return int(match[1]) if match else None


def read_sar(stream: Stream) -> list[Recording]:
    """Return a recording for each banner in the file."""
    reports: list[_Report] = []
    for number, raw_line in stream.lines():
        line = COLOUR_CODE.sub("", raw_line.decode("utf-8-sig", errors="replace"))
        if banner := BANNER.match(line):
            reports.append(_Report(banner["host"], banner["date"].strip(), cpu_count(line)))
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
        cpus = cpu_count(line)
        if cpus is not None:
            self._cpus = cpus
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
        if why_unknown(percent) == ALL_ZEROS:  # its time is not to be trusted either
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
            doubt = ALL_ZEROS if self._follows_zeros else why_unknown(percent)
            busy = math.nan if self._follows_zeros else busy_share(percent)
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
