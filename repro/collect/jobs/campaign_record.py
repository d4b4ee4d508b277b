"""What a campaign writes in campaign.json, and the conditions under which it may resume."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from repro.collect.jobs import host
from repro.collect.jobs.benchmarks.build import source_digest
from repro.collect.jobs.engines.engine import Conditions, SamplingEngine
from repro.collect.jobs.progress import now
from repro.collect.protocols.campaign_plan import Plan
from repro.errors import InputError

MACHINE = "local"  # the one machine that the samples name. A cluster's tasks count as one machine's.
PACKAGE = "mapreduce-repro"

Record = dict[str, Any]


def default_clock_hz(stored: Record | None, engine: SamplingEngine) -> float:
    """The clock if the user gives none: that with which the campaign began, or else this machine's."""
    if stored:
        return stored["machines"][MACHINE]["clock_hz"]
    if not engine.uses_this_machine:
        raise InputError("Give the clock of the cluster's machines, as in CLOCK_GHZ=2.5.")
    return host.nominal_clock_hz()


def new_record(
    plan: Plan,
    engine: SamplingEngine,
    conditions: Conditions,
    clock_hz: float,
    input_digests: Mapping[str, str],
) -> Record:
    """The record of a campaign that begins now. docs/traces.md describes its fields."""
    return {
        "campaign": plan.campaign,
        "started": now(),
        "hardware": host.hardware() if engine.uses_this_machine else {"cpu_model": None},
        "versions": {
            **conditions.versions,
            "jobs": source_digest(),
            "python": platform.python_version(),
            PACKAGE: version(PACKAGE),
        },
        "machines": {
            MACHINE: {"clock_hz": clock_hz, "reference_probe_us": round(conditions.reference_probe_us, 1)}
        },
        "settings": {
            "protocol": plan.protocol,
            "seed": plan.seed,
            "plan": plan.digest(),
            "timeout_s": plan.timeout_s,
            "sample_interval_s": conditions.sample_interval_s,
            "jvm_flags": conditions.jvm_flags,
        },
        "input_sha256": dict(sorted(input_digests.items())),
    }


def require_same_conditions(folder: Path, stored: Record, current: Record) -> None:
    """Raise InputError if new runs would not be comparable with those that the folder holds."""
    before = _conditions_of(stored)
    changed = [name for name, value in _conditions_of(current).items() if before.get(name) != value]
    if changed:
        raise InputError(
            f"{folder} cannot resume: its runs had another {', '.join(changed)}, "
            "and new ones would not be comparable. Choose a new folder."
        )


def _conditions_of(record: Record) -> dict[str, Any]:
    """What must not change during a campaign, under the names that an error uses."""
    conditions = {
        "CPU": record["hardware"]["cpu_model"],
        "clock": record["machines"][MACHINE]["clock_hz"],
        "input": record["input_sha256"],
    }
    for name in ("jvm_flags", "sample_interval_s", "timeout_s"):
        conditions[name] = record["settings"].get(name)
    # Python's version counts, since Python runs the probe. This package's does not: a campaign must resume in a
    # later release, and whatever in the package bears on a measurement is compared on its own.
    for name, value in record["versions"].items():
        if name != PACKAGE:
            conditions[f"version of {name}"] = value
    return conditions
