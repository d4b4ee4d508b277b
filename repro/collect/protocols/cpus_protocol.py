"""U-CHAMPION's protocol on real hardware: on the CPU that this machine has, and beside noisy neighbours.

The parts are those of `uchampion_protocol`, on inputs that are 8 to 12 times as large. Recordings from different
machines are columns of one matrix, so the plan of the setting "full" must never change.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from repro.collect.protocols.campaign_plan import Plan, find_protocol, number_runs, shuffle_runs
from repro.collect.protocols.setting import NEIGHBOURS, NeighbourSetting
from repro.collect.protocols.uchampion_protocol import (
    PARAMETER_LEVELS,
    PROFILE_SHARE,
    Protocol,
    describe,
    draw_runs,
)

SAMPLE_INTERVAL_S = 0.1
TIMEOUT_S = 600
PARTS_BESIDE_NEIGHBOURS = ("profile", "pool")


@dataclass(frozen=True)
class LargeProtocol(Protocol):
    """With two splits, the output of a mapper of TeraSort, WordCount or Inverted Index overflows the default buffer."""

    BASE_MB: ClassVar[Mapping[str, float]] = {
        "grep": 384,
        "wordcount": 64,
        "invertedindex": 48,
        "randomwriter": 1920,
        "terasort": 256,
    }
    LEVELS: ClassVar[Mapping[str, Sequence[Any]]] = {**PARAMETER_LEVELS, "sort_mb": (10, 25, 50, 100, 200)}
    TRAINING_SHARES: ClassVar[Sequence[float]] = (1, 0.5, 0.25, 0.125)
    WARM_UP_SHARE: ClassVar[float] = PROFILE_SHARE


FULL = LargeProtocol(default_repeats=3, training=16, profile_repeats=1, pool_repeats=1, splits=2)
PROTOCOLS = {
    "full": FULL,
    "tiny": replace(FULL, scale=1 / 512, default_repeats=1, training=4, profile=2, pool=2, warm_up_rounds=1),
}


def plan(setting: str, seed: int = 0) -> Plan:
    """Plan one recording of the campaign "cpus".

    Args:
        setting: "full" or "tiny".
        seed: the seed of the configurations, the order of the runs, and the input.

    Returns:
        The runs, in random order.

    Raises:
        InputError: there is no such setting.
    """
    protocol = find_protocol(setting, PROTOCOLS)
    rng = random.Random(seed)
    runs, warm_up = draw_runs(protocol, [None], rng)
    return Plan(
        campaign="cpus",
        protocol=describe(setting, protocol),
        runs=shuffle_runs(runs, rng),
        warm_up=warm_up,
        seed=seed,
        timeout_s=TIMEOUT_S,
        sample_interval_s=SAMPLE_INTERVAL_S,
    )


def neighbours_plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "neighbours": the profiling runs and the pool of `plan`, alone and beside each neighbour.

    The four runs of one setting follow each other, in random order, so that the host's drift cancels in their ratios.
    """
    alone = plan(setting, seed)
    rng = random.Random(seed)
    runs = []
    for run in alone.runs.values():
        if run.part in PARTS_BESIDE_NEIGHBOURS:
            for neighbour in rng.sample(list(NEIGHBOURS), len(NEIGHBOURS)):
                shared = NeighbourSetting(**asdict(run.setting), neighbour=neighbour)
                runs.append(replace(run, setting=shared))
    protocol = {**alone.protocol, "neighbours": NEIGHBOURS}
    return replace(alone, campaign="neighbours", protocol=protocol, runs=number_runs(runs))
