"""Give each run the CPU time that the recorded machines used while it ran, as Rizvandi et al. (2012) count it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from repro.collect.logs.machine_cpu import CPU_S_DECIMALS, Hardware
from repro.collect.logs.records import LoggedRun, MachineSample, Recording, Window
from repro.errors import InputError, option

MAX_UNCOVERED_S = 1  # of a run's time, because a recording's times are whole seconds
MAX_DISAGREEMENT_CPUS = 0.01  # between two recordings of one interval, which may be rounded differently


class _Interval(NamedTuple):
    start_s: float
    end_s: float
    busy_cpus: float


@dataclass(frozen=True)
class _Usage:
    """How many seconds of a window one machine's samples cover, and the CPU seconds in them."""

    covered_s: float
    cpu_s: float


class _Timeline:
    """All the samples of one machine, in order and without overlaps."""

    def __init__(self, intervals: Sequence[_Interval]) -> None:
        table = np.array(sorted(intervals))
        self._starts_s = table[:, 0]
        self._ends_s = table[:, 1]
        self._busy_cpus = table[:, 2]
        # Successive polls overlap, so a sample is made to start no earlier than those before it end.
        earlier_ends_s = np.maximum.accumulate(self._ends_s[:-1])
        self._starts_s[1:] = np.maximum(self._starts_s[1:], earlier_ends_s)

    def longest_sample_s(self, window: Window) -> float:
        """Return the length of the longest sample that overlaps a window, or 0 if none does."""
        overlaps = (self._starts_s < window.end_s) & (self._ends_s > window.start_s)
        return np.max(self._ends_s - self._starts_s, initial=0, where=overlaps)

    def usage(self, window: Window) -> _Usage:
        """Total the samples in a window. One that is partly inside counts in proportion to its time inside."""
        overlap_s = np.minimum(self._ends_s, window.end_s) - np.maximum(self._starts_s, window.start_s)
        inside = overlap_s > 0
        return _Usage(covered_s=overlap_s[inside].sum(), cpu_s=overlap_s[inside] @ self._busy_cpus[inside])


def join_recordings(
    runs: Sequence[LoggedRun], recordings: Sequence[Recording], hardware: Hardware, zone: ZoneInfo | None
) -> None:
    """Add `machines`, `machine_cpu_s` and `cpu_cycles` to the row of each run, or a note that says why not.

    Args:
        runs: the runs, which are changed. Those without a window are left as they are.
        recordings: at least one recording, each with at least one sample.
        hardware: the clocks and CPUs of the machines.
        zone: the time zone of the recordings that are in local time.

    Raises:
        InputError: a recording's zone, date or clock is unknown, or two recordings contradict each other.
    """
    timed_runs = [(run.window, run) for run in runs if run.window]
    timed_runs.sort(key=lambda pair: pair[0])
    windows = [window for window, _ in timed_runs]
    timelines = _timelines(recordings, hardware, zone, windows)

    latest_end_s = -math.inf
    for position, (window, run) in enumerate(timed_runs):
        next_start_s = windows[position + 1].start_s if position + 1 < len(windows) else math.inf
        if window.start_s < latest_end_s or next_start_s < window.end_s:
            run.notes.append("another job ran meanwhile, and the machines' CPU counts for both")
        latest_end_s = max(latest_end_s, window.end_s)

        if max(timeline.longest_sample_s(window) for timeline in timelines.values()) > window.length_s:
            run.notes.append(
                "it is shorter than one sample, so its machines' CPU is averaged with the time around it"
            )
        usage_by_machine = {machine: timeline.usage(window) for machine, timeline in timelines.items()}
        _add_columns(run, window, usage_by_machine, hardware)


def _add_columns(
    run: LoggedRun, window: Window, usage_by_machine: Mapping[str, _Usage], hardware: Hardware
) -> None:
    recorded = {machine: usage for machine, usage in usage_by_machine.items() if usage.covered_s}
    if not recorded:
        run.notes.append("the machines' CPU is blank, as no recording covers its time")
        return
    for machine, usage in recorded.items():
        if usage.covered_s < window.length_s - MAX_UNCOVERED_S or math.isnan(usage.cpu_s):
            run.notes.append(
                f"the machines' CPU is blank, as the recording of {machine} lacks some of its time "
                "or its number of CPUs"
            )
            return

    run.row["machines"] = len(recorded)
    run.row["machine_cpu_s"] = round(sum(usage.cpu_s for usage in recorded.values()), CPU_S_DECIMALS)
    if hardware.has_clock:
        cycles = sum(usage.cpu_s * hardware.clock_hz(machine) for machine, usage in recorded.items())
        run.row["cpu_cycles"] = round(cycles)
    if len(recorded) < len(usage_by_machine):
        run.notes.append(
            f"only {len(recorded)} of the {len(usage_by_machine)} machines were recorded while it ran"
        )


def _timelines(
    recordings: Sequence[Recording], hardware: Hardware, zone: ZoneInfo | None, windows: Sequence[Window]
) -> dict[str, _Timeline]:
    intervals_by_machine = defaultdict(list)
    for recording in recordings:
        for sample in _samples_in_epoch_time(recording, zone, windows):
            interval = _Interval(sample.start_s, sample.end_s, hardware.busy_cpus(sample))
            intervals_by_machine[sample.machine].append(interval)
    for machine, intervals in intervals_by_machine.items():
        _require_agreement(machine, intervals)
    return {machine: _Timeline(intervals) for machine, intervals in intervals_by_machine.items()}


def _require_agreement(machine: str, intervals: Sequence[_Interval]) -> None:
    """Two different values for one interval mean that two machines have the same name."""
    first_values: dict[tuple[float, float], float] = {}
    for interval in intervals:
        first_value = first_values.setdefault((interval.start_s, interval.end_s), interval.busy_cpus)
        if abs(first_value - interval.busy_cpus) > MAX_DISAGREEMENT_CPUS:
            raise InputError(
                f"Two recordings of {machine} disagree about one moment. Give each machine its own name."
            )


def _samples_in_epoch_time(
    recording: Recording, zone: ZoneInfo | None, windows: Sequence[Window]
) -> list[MachineSample]:
    """Convert local times. Of two dates that a recording may have, take the one on which a job ran."""
    if recording.dates is None:
        return recording.samples
    if zone is None:
        raise InputError(
            f'The times of "{recording.run_id}" are local. Name their zone, as in {option("timezone", "UTC")}.'
        )
    candidates = [_samples_on_date(recording.samples, date, zone) for date in recording.dates]
    during_a_run = [samples for samples in candidates if _overlaps_any(samples, windows)]
    if not candidates or len(during_a_run) > 1:
        raise InputError(
            f'The date of "{recording.run_id}" is unclear. Print it with S_TIME_FORMAT=ISO, or `sadf -j`.'
        )
    return during_a_run[0] if during_a_run else candidates[0]


def _samples_on_date(samples: Sequence[MachineSample], date: datetime, zone: ZoneInfo) -> list[MachineSample]:
    result = []
    for sample in samples:
        local_end = date + timedelta(seconds=sample.end_s)
        result.append(sample._replace(end_s=local_end.replace(tzinfo=zone).timestamp()))
    return result


def _overlaps_any(samples: Sequence[MachineSample], windows: Sequence[Window]) -> bool:
    start_s = samples[0].start_s
    end_s = samples[-1].end_s
    return any(window.start_s < end_s and start_s < window.end_s for window in windows)
