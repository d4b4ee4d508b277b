"""Total the CPU time and cycles of recorded machines: over a whole recording, or while each run ran.

Rizvandi et al. (2012) count a run's CPU in the second way.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from repro.collect.logs.records import LoggedRun, MachineSample, Recording, Window, utc
from repro.errors import InputError, option

MIN_CLOCK_GHZ = 0.1  # a clock outside these two was probably given in another unit
MAX_CLOCK_GHZ = 10
CPU_S_DECIMALS = 6  # more would show only the rounding errors of the sum

MAX_UNCOVERED_S = 1  # of a run's time, because a recording's times are whole seconds
MAX_DISAGREEMENT_CPUS = 0.01  # between two recordings of one interval, which may be rounded differently


@dataclass(frozen=True)
class Hardware:
    """What the user says about the recorded machines.

    Attributes:
        clock_ghz: their clock in gigahertz: one for all, or one for each machine by name.
        cpus: the number of CPUs of a machine whose recording does not state it.
    """

    clock_ghz: float | Mapping[str, float] | None = None
    cpus: int | None = None

    def __post_init__(self) -> None:
        clocks_ghz = self.clock_ghz.values() if isinstance(self.clock_ghz, Mapping) else [self.clock_ghz]
        for ghz in clocks_ghz:
            if ghz is not None and not MIN_CLOCK_GHZ <= ghz <= MAX_CLOCK_GHZ:
                raise InputError(f"The clock is in gigahertz, such as 2.5, not {ghz:g}.")
        if self.cpus is not None and self.cpus < 1:
            raise InputError(f"The number of CPUs must be at least 1, not {self.cpus}.")

    def cycles(self, cpu_s_by_machine: Mapping[str, float]) -> float:
        """Add up each machine's CPU seconds times its clock. Raise `InputError` if one has no clock."""
        total = 0.0
        for machine, cpu_s in cpu_s_by_machine.items():
            ghz = self.clock_ghz.get(machine) if isinstance(self.clock_ghz, Mapping) else self.clock_ghz
            if ghz is None:
                raise InputError(f"No clock is given for the machine {machine}. Add {machine}=GHZ.")
            total += cpu_s * ghz * 1e9
        return np.round(total)  # unlike round(), it accepts NaN

    def busy_cpus(self, sample: MachineSample) -> float:
        """Return the mean number of CPUs that were busy during a sample, or NaN if it is unknown."""
        cpus = sample.cpus or self.cpus
        return sample.busy * cpus if cpus else math.nan


class Interval(NamedTuple):
    """A span in seconds since the epoch, and what a machine used in each second of it, such as its busy CPUs."""

    start_s: float
    end_s: float
    rate: float


class Timeline:
    """All the intervals of one machine, in order and without overlaps."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        self._starts_s, self._ends_s, self._rates = np.array(sorted(intervals), float).reshape(-1, 3).T
        # Successive polls overlap, so an interval is made to start no earlier than those before it end.
        self._starts_s[1:] = np.maximum(self._starts_s[1:], np.maximum.accumulate(self._ends_s[:-1]))

    def longest_s(self, window: Window) -> float:
        """Return the length of the longest interval that overlaps a window, or 0 if none does."""
        return np.max(self._ends_s - self._starts_s, initial=0, where=self._inside_s(window) > 0)

    def covered_s(self, window: Window) -> float:
        """Return how many seconds of a window the intervals cover."""
        return float(self._inside_s(window).sum())

    def total(self, window: Window) -> float:
        """Add up what was used in a window. An interval that is partly inside counts in proportion."""
        inside_s = self._inside_s(window)
        return float(np.sum(inside_s * self._rates, where=inside_s > 0))

    def _inside_s(self, window: Window) -> np.ndarray:
        return (np.minimum(self._ends_s, window.end_s) - np.maximum(self._starts_s, window.start_s)).clip(
            min=0
        )


def recording_run(recording: Recording, hardware: Hardware) -> LoggedRun:
    """Make a row from a whole recording: the sum of its intervals, and the CPU time of all its machines."""
    # Two tables of one report can cover the same hours.
    samples = list({(sample.machine, sample.end_s): sample for sample in recording.samples}.values())
    length_by_end = {sample.end_s: sample.length_s for sample in samples}  # machines share their intervals
    cpu_s_by_machine: dict[str, float] = defaultdict(float)
    for sample in samples:
        cpu_s_by_machine[sample.machine] += sample.length_s * hardware.busy_cpus(sample)
    row: dict[str, Any] = {
        "run_id": recording.run_id,
        "job": recording.name,
        "status": "succeeded" if recording.is_complete else "incomplete",
        "runtime_s": sum(length_by_end.values()),
        "cpu_s": round(sum(cpu_s_by_machine.values()), CPU_S_DECIMALS),
    }
    if hardware.clock_ghz:
        row["cpu_cycles"] = hardware.cycles(cpu_s_by_machine)

    start_s = min(sample.start_s for sample in samples)
    if recording.dates is None:
        row["started_at"] = utc(start_s)
    elif len(recording.dates) == 1:
        local_start = recording.dates[0] + timedelta(seconds=start_s)
        row["started_at"] = local_start.isoformat(timespec="seconds")

    run = LoggedRun(row, notes=list(recording.notes))
    if math.isnan(row["cpu_s"]):
        if hardware.cpus is None and any(sample.cpus is None for sample in samples):
            reason = f"the file does not say how many CPUs there are (give {option('cpus')})"
        else:
            reason = "some samples are unknown"
        run.notes.append(f"the CPU time is blank, as {reason}")
    return run


def join_recordings(
    runs: Sequence[LoggedRun], recordings: Sequence[Recording], hardware: Hardware, zone: ZoneInfo | None
) -> None:
    """Add `machines`, `machine_cpu_s` and `cpu_cycles` to the row of each run, or a note that says why not.

    `zone` is that of the recordings that are in local time.
    """
    timed_runs = sorted(((run.window, run) for run in runs if run.window), key=lambda pair: pair[0])
    windows = [window for window, _ in timed_runs]
    timelines = _timelines(recordings, hardware, zone, windows)

    latest_end_s = -math.inf
    for position, (window, run) in enumerate(timed_runs):
        next_start_s = windows[position + 1].start_s if position + 1 < len(windows) else math.inf
        if window.start_s < latest_end_s or next_start_s < window.end_s:
            run.notes.append("another job ran meanwhile, and the machines' CPU counts for both")
        latest_end_s = max(latest_end_s, window.end_s)

        if max(timeline.longest_s(window) for timeline in timelines.values()) > window.length_s:
            run.notes.append(
                "it is shorter than one sample, so its machines' CPU is averaged with the time around it"
            )
        _add_columns(run, window, timelines, hardware)


def _add_columns(
    run: LoggedRun, window: Window, timelines: Mapping[str, Timeline], hardware: Hardware
) -> None:
    cpu_s_by_machine = {}
    for machine, timeline in timelines.items():
        if covered_s := timeline.covered_s(window):
            cpu_s_by_machine[machine] = cpu_s = timeline.total(window)
            if covered_s < window.length_s - MAX_UNCOVERED_S or math.isnan(cpu_s):
                run.notes.append(
                    f"the machines' CPU is blank, as the recording of {machine} lacks some of its time "
                    "or its number of CPUs"
                )
                return
    count = len(cpu_s_by_machine)
    if not count:
        run.notes.append("the machines' CPU is blank, as no recording covers its time")
        return
    run.row.update(machines=count, machine_cpu_s=round(sum(cpu_s_by_machine.values()), CPU_S_DECIMALS))
    if hardware.clock_ghz:
        run.row["cpu_cycles"] = hardware.cycles(cpu_s_by_machine)
    if count < len(timelines):
        run.notes.append(f"only {count} of the {len(timelines)} machines were recorded while it ran")


def _timelines(
    recordings: Sequence[Recording], hardware: Hardware, zone: ZoneInfo | None, windows: Sequence[Window]
) -> dict[str, Timeline]:
    intervals: dict[str, list[Interval]] = defaultdict(list)
    first_values: dict[tuple[str, float, float], float] = {}
    for recording in recordings:
        for sample in _samples_in_epoch_time(recording, zone, windows):
            busy_cpus = hardware.busy_cpus(sample)
            first_value = first_values.setdefault((sample.machine, sample.end_s, sample.length_s), busy_cpus)
            if abs(first_value - busy_cpus) > MAX_DISAGREEMENT_CPUS:  # so two machines have the same name
                raise InputError(
                    f"Two recordings of {sample.machine} disagree about one moment. Give each machine its own name."
                )
            intervals[sample.machine].append(Interval(sample.start_s, sample.end_s, busy_cpus))
    return {machine: Timeline(each) for machine, each in intervals.items()}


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
    return any(window.start_s < samples[-1].end_s and samples[0].start_s < window.end_s for window in windows)
