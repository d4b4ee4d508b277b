"""The campaigns by name, and the folder that each of their plans is measured into."""

import re
from itertools import count
from pathlib import Path

from repro.collect.jobs import host
from repro.collect.protocols import (
    cpu_protocol,
    cpus_protocol,
    uchampion_protocol,
    yarn_large_protocol,
    yarn_protocol,
)
from repro.collect.protocols.campaign_plan import Plan
from repro.errors import InputError, choices
from repro.traces import CHECKSUMS, RECORD, read_record

# Each of these is one plan in one folder. The other two are recordings, in folders below theirs.
PLANNERS = {
    "cpu_usage": cpu_protocol.plan,
    "uchampion": uchampion_protocol.plan,
    "yarn": yarn_protocol.plan,
    "neighbours": cpus_protocol.neighbours_plan,
}
CAMPAIGNS = [*PLANNERS, "cpus", "yarn_large"]


def plans_by_folder(name: str, setting: str, folder: Path, seed: int, job: str | None) -> dict[Path, Plan]:
    """What is still to be measured of a campaign, in order. The arguments are those of `campaign`."""
    if name not in CAMPAIGNS:
        raise InputError(f'There is no campaign "{name}". {choices(name, CAMPAIGNS)}')
    if name == "yarn_large":
        return _waiting_passes(yarn_large_protocol.plans(setting, seed), folder, job)
    if job:
        raise InputError(f"The {name} campaign mixes its jobs' runs. JOB is for CAMPAIGN=yarn_large.")
    if name == "cpus":
        return {next_recording(folder): cpus_protocol.plan(setting, seed)}
    return {folder: PLANNERS[name](setting, seed)}


def next_recording(folder: Path) -> Path:
    """The first folder for a recording of this machine's CPU model that holds no finished one."""
    words = re.findall(r"[a-z0-9]+", host.hardware()["cpu_model"].lower())
    recordings = (folder / f"{'-'.join(words)}_{number}" for number in count(1))
    return next(recording for recording in recordings if not (recording / CHECKSUMS).exists())


def _waiting_passes(plans: dict[str, Plan], folder: Path, job: str | None) -> dict[Path, Plan]:
    """The passes that are not finished. A job's passes are compared with each other, so they need one CPU model."""
    job_of = {folder / name: plan.settings()[0].job for name, plan in plans.items()}
    jobs = list(dict.fromkeys(job_of.values()))
    if job and job not in jobs:
        raise InputError(f'The campaign has no job "{job}". {choices(job, jobs)}')
    chosen = [path for path in job_of if job in (None, job_of[path])]
    waiting = [path for path in chosen if not (path / CHECKSUMS).exists()]
    if not waiting:
        raise InputError(
            f"{folder} holds these passes, finished. They are never overwritten. Choose another."
        )

    waiting_jobs = {job_of[path] for path in waiting}
    for path in chosen:
        if job_of[path] in waiting_jobs and (path / RECORD).exists():
            cpu_model = read_record(path)["hardware"]["cpu_model"]
            if cpu_model != host.hardware()["cpu_model"]:
                raise InputError(
                    f"{path} was measured on {cpu_model}, and all of a job's runs need one CPU model. "
                    "Go on with it there, or choose another JOB."
                )
    return {path: plans[path.name] for path in waiting}
