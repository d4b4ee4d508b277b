"""The plan of a campaign: which runs it makes, and in what order."""

import hashlib
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from repro.collect.protocols.setting import ClusterSetting, NeighbourSetting, Setting
from repro.errors import InputError, choices

DIGEST_LENGTH = 16  # in hexadecimal digits, as stored in campaign.json
ProtocolT = TypeVar("ProtocolT")


@dataclass(frozen=True)
class Run:
    """One planned execution of a job.

    Args:
        part: the part of the protocol that it belongs to, such as "grid".
        repeat: which repeat of its setting it is, counted from 1.
        setting: the job and its configuration.
    """

    part: str
    repeat: int
    setting: Setting


@dataclass(frozen=True)
class Plan:
    """Every run of a campaign.

    Args:
        campaign: the campaign's name, such as "cpu_usage".
        protocol: the numbers that the plan was made from. They are stored in campaign.json.
        runs: the runs by their run_id, in the order of measuring.
        warm_up: what the JVM of each CPU class runs first, without measuring it.
        seed: the seed of the generated input.
        timeout_s: the seconds after which a run is killed.
        sample_interval_s: the time between two samples on the local runner.
        samples_processes: whether a cluster's samples come from its processes, and not from its tasks' counters.
        parts_with_histories: the parts whose runs keep their job histories.
    """

    campaign: str
    protocol: dict[str, Any]
    runs: dict[str, Run]
    warm_up: Sequence[Setting] = ()
    seed: int = 0
    timeout_s: float = 120
    sample_interval_s: float = 0.025
    samples_processes: bool = False
    parts_with_histories: Sequence[str] = ()

    def settings(self) -> list[Setting]:
        """The setting of each run.

        Returns:
            The settings, in the order of measuring.
        """
        return [run.setting for run in self.runs.values()]

    def digest(self) -> str:
        """A hash of the runs, the warm-up and the seed.

        A half-finished campaign resumes only under the digest in its campaign.json. So the text that is hashed
        is a stored format: keep every character of it, even when a class or a field gets another name.

        Returns:
            The first hexadecimal digits of the text's SHA-256.
        """
        runs = ", ".join(f"{run_id!r}: {_run_text(run)}" for run_id, run in self.runs.items())
        warm_up = ", ".join(_setting_text(setting) for setting in self.warm_up)
        text = "({" + runs + "}, [" + warm_up + "], " + str(self.seed) + ")"
        return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _run_text(run: Run) -> str:
    """A run, in the stored format of `Plan.digest`."""
    return f"Run(part={run.part!r}, repeat={run.repeat}, setting={_setting_text(run.setting)})"


def _setting_text(setting: Setting) -> str:
    """A setting, in the stored format of `Plan.digest`.

    Write a new field here only when it differs from its default, so that the plans that do not use it keep
    their digests.
    """
    fields = (
        f"job={setting.job!r}, "
        f"input_mb={setting.input_mb}, "
        f"mappers={setting.mappers}, "
        f"reducers={setting.reducers}, "
        f"cores={setting.cores}, "
        f"cpu_model={setting.cpu_model!r}, "
        f"sort_mb={setting.sort_mb}, "
        f"spill_percent={setting.spill_percent}, "
        f"sort_factor={setting.sort_factor}, "
        f"compress={setting.compress}, "
        f"buffer_bytes={setting.buffer_bytes}"
    )
    if isinstance(setting, ClusterSetting):
        return f"ClusterSetting({fields}, nodes={setting.nodes})"
    if isinstance(setting, NeighbourSetting):
        return f"NeighbourSetting({fields}, neighbour={setting.neighbour!r})"
    return f"Setting({fields})"


def find_protocol(name: str, protocols: Mapping[str, ProtocolT]) -> ProtocolT:
    """The protocol that `make measure SETTING=name` asks for."""
    if name not in protocols:
        raise InputError(f'There is no setting "{name}". {choices(name, protocols)}')
    return protocols[name]


def repeat_settings(part: str, settings: Iterable[Setting], repeats: int) -> list[Run]:
    """The runs of one part of a protocol: each setting, `repeats` times."""
    return [Run(part, repeat, setting) for setting in settings for repeat in range(1, repeats + 1)]


def shuffle_runs(runs: Sequence[Run], rng: random.Random) -> dict[str, Run]:
    """The runs by run_id, in random order, so that the host's slow periods affect all settings alike."""
    return number_runs(rng.sample(runs, len(runs)))


def number_runs(runs: Sequence[Run]) -> dict[str, Run]:
    """The runs by run_id, in the given order."""
    return {f"r{number:04d}": run for number, run in enumerate(runs, start=1)}
