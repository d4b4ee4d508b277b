"""Total the CPU time and cycles in a recording of whole machines."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from repro.collect.logs.records import LoggedRun, MachineSample, Recording, utc
from repro.errors import InputError, option

MIN_CLOCK_GHZ = 0.1  # a clock outside these two was probably given in another unit
MAX_CLOCK_GHZ = 10
CPU_S_DECIMALS = 6  # more would show only the rounding errors of the sum


@dataclass(frozen=True)
class Hardware:
    """What the user says about the recorded machines.

    Attributes:
        clock_ghz: their clock in gigahertz: one for all, or one for each machine by name.
        cpus: the number of CPUs of a machine whose recording does not state it.

    Raises:
        InputError: a clock or the number of CPUs is impossible.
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

    @property
    def has_clock(self) -> bool:
        return bool(self.clock_ghz)

    def clock_hz(self, machine: str) -> float:
        """Return a machine's clock in hertz. Raise `InputError` if none was given for it."""
        ghz = self.clock_ghz.get(machine) if isinstance(self.clock_ghz, Mapping) else self.clock_ghz
        if ghz is None:
            raise InputError(f"No clock is given for the machine {machine}. Add {machine}=GHZ.")
        return 1e9 * ghz

    def busy_cpus(self, sample: MachineSample) -> float:
        """Return the mean number of CPUs that were busy during a sample, or NaN if it is unknown."""
        cpus = sample.cpus or self.cpus
        return sample.busy * cpus if cpus else math.nan


def recording_run(recording: Recording, hardware: Hardware) -> LoggedRun:
    """Make a row from a whole recording.

    Args:
        recording: a recording with at least one sample.
        hardware: the clocks and CPUs of its machines.

    Returns:
        A run whose runtime is the sum of the intervals, and whose CPU time is that of all the machines.
    """
    # Two tables of one report can cover the same hours.
    samples = list({(sample.machine, sample.end_s): sample for sample in recording.samples}.values())
    length_by_end = {sample.end_s: sample.length_s for sample in samples}  # machines share their intervals
    cpu_seconds = [sample.length_s * hardware.busy_cpus(sample) for sample in samples]
    row: dict[str, Any] = {
        "run_id": recording.run_id,
        "job": recording.name,
        "status": "succeeded" if recording.is_complete else "incomplete",
        "runtime_s": sum(length_by_end.values()),
        "cpu_s": round(sum(cpu_seconds), CPU_S_DECIMALS),
    }
    if hardware.has_clock:
        clocks_hz = [hardware.clock_hz(sample.machine) for sample in samples]
        cycles = sum(cpu_s * hz for cpu_s, hz in zip(cpu_seconds, clocks_hz, strict=True))
        row["cpu_cycles"] = np.round(cycles)  # unlike round(), it accepts NaN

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
