"""The step behind `make measure`."""

import math
import os
import shlex
import shutil
from collections import Counter
from pathlib import Path

from repro.cli.exits import command_context
from repro.cli.job_flags import RESUME_HINT
from repro.collect.jobs.benchmarks.build import why_unavailable
from repro.errors import InputError, ReproError

# A clock outside this range was meant in another unit.
MIN_CLOCK_GHZ = 0.1
MAX_CLOCK_GHZ = 10
SHIPPED = Path("data")


def main() -> None:
    reason = why_unavailable()
    if reason:
        raise ReproError(reason)
    # These import modules that only Linux has.
    from repro.collect.jobs.campaign_folders import next_recording
    from repro.collect.jobs.campaigns import campaign

    name = _variable("CAMPAIGN") or "cpu_usage"
    setting = _variable("SETTING") or "full"
    out = Path(_variable("OUT") or f"traces/{setting}").expanduser()
    if out.resolve().is_relative_to(SHIPPED.resolve()):
        raise InputError(f"{out} is in data/, which holds the shipped traces. Choose another OUT=folder.")
    # Only recordings of one plan can be compared, and only finished ones may be in data/.
    adds_a_cpu = (name, setting, _seed()) == ("cpus", "full", 0) and not _variable("OUT")
    finished = campaign(
        name,
        setting,
        out / name,
        seed=_seed(),
        clock_hz=_clock_hz(),
        on=_variable("ON") or "local",
        job_history=_variable("HISTORY"),
        job=_variable("JOB"),
    )
    for folder, statuses in finished:
        if adds_a_cpu:
            (SHIPPED / name).mkdir(parents=True, exist_ok=True)
            folder = Path(shutil.move(folder, next_recording(SHIPPED / name)))
        counts = ", ".join(f"{count} {status}" for status, count in Counter(statuses.values()).items())
        print(f"Runs in {folder}: {counts}.", flush=True)
    traces = (SHIPPED if adds_a_cpu else out) / name
    print(f"Analyse them with: make reproduce TRACES={shlex.quote(str(traces))}")


def _variable(name: str) -> str | None:
    return os.environ.get(f"REPRO_{name}") or None


def _number(name: str) -> float | None:
    text = _variable(name)
    if text is None:
        return None
    if not text.replace(".", "", 1).isdecimal() or not math.isfinite(float(text)):
        raise InputError(f'{name} is "{text}", which is not a number of 0 or more.')
    return float(text)


def _seed() -> int:
    seed = _number("SEED") or 0.0
    if not seed.is_integer():
        raise InputError(f"SEED must be a whole number, not {seed}.")
    return int(seed)


def _clock_hz() -> float | None:
    clock_ghz = _number("CLOCK_GHZ")
    if clock_ghz is None:
        return None
    if not MIN_CLOCK_GHZ <= clock_ghz <= MAX_CLOCK_GHZ:
        raise InputError(f"CLOCK_GHZ is in gigahertz, such as 2.5, not {clock_ghz:g}.")
    return clock_ghz * 1e9


if __name__ == "__main__":
    with command_context(RESUME_HINT):
        main()
