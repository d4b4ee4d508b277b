"""The protocol for Pettijohn et al. 2014 (section 4). Every job runs the same configurations on each CPU.

The campaign "uchampion" runs it on emulated CPU classes, "cpus" on the CPU that this machine has, and "neighbours"
beside other work. Their parts:
    default   Hadoop's default parameters
    training  random parameters, input sizes and cores, to fit the models
    profile   random parameters on a sample of the input, which is all that is known of a new job
    pool      random parameters on the full input, to test the models and to choose from
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice, product
from operator import itemgetter
from typing import Any, ClassVar

from repro.collect.protocols.campaign_plan import (
    CPU_CLASSES,
    NEIGHBOURS,
    NeighbourSetting,
    Plan,
    Setting,
    find_protocol,
    number_runs,
    repeat_settings,
    shuffle_runs,
)

# The full input: about a second of work each.
INPUT_MB = {"grep": 32, "wordcount": 8, "invertedindex": 6, "randomwriter": 160, "terasort": 32}
PROFILE_SHARE = 1 / 8  # of the full input, for the paper's light profiling
MIN_MAPPERS = 2  # one for each core

# The values that each parameter takes. A value that is listed more often is drawn more often.
PARAMETER_LEVELS: dict[str, Sequence[Any]] = {
    "reducers": (1, 2, 4, 8),
    "sort_mb": (1, 2, 4, 16, 100),
    "spill_percent": (0.2, 0.5, 0.8),
    "sort_factor": (2, 4, 10),
    "compress": (0, 1, 0, 0),  # it is slow, so only a quarter of the configurations use it
    "buffer_bytes": (512, 4096, 65536),
}
TRAINING_CORES = (2, 1, 2)
HADOOP_DEFAULTS = {
    "reducers": 1,
    "sort_mb": 100,
    "spill_percent": 0.8,
    "sort_factor": 10,
    "compress": 0,
    "buffer_bytes": 4096,
}
PARTS_BESIDE_NEIGHBOURS = ("profile", "pool")

# What every job runs with: fields of `Setting`, and perhaps "input_share", a share of the job's full input.
Configuration = dict[str, Any]


@dataclass(frozen=True)
class Protocol:
    """The size of a campaign. campaign.json stores the fields under these names.

    Attributes:
        scale: a factor on every input size.
        default_repeats: the runs at Hadoop's defaults.
        training: the number of configurations in the part "training". Each runs once.
        profile: the number of configurations in the part "profile".
        profile_repeats: the runs of each of those.
        pool: the number of configurations in the part "pool".
        pool_repeats: the runs of each of those.
        warm_up_rounds: how often each job runs before measuring starts.
        input_mb: one full input for every job, in MB, in place of BASE_MB.
        splits: the mappers for the full input. As with a fixed block size, less input means fewer mappers.
    """

    BASE_MB: ClassVar[Mapping[str, float]] = INPUT_MB
    LEVELS: ClassVar[Mapping[str, Sequence[Any]]] = PARAMETER_LEVELS
    TRAINING_SHARES: ClassVar[Sequence[float]] = (1, 0.25, 1.5, 0.5)
    WARM_UP_SHARE: ClassVar[float] = 0.5

    scale: float = 1
    default_repeats: int = 5
    training: int = 48
    profile: int = 8
    profile_repeats: int = 2
    pool: int = 20
    pool_repeats: int = 3
    warm_up_rounds: int = 8
    input_mb: float | None = None
    splits: int = 8

    def full_mb(self, job: str) -> float:
        """The size of a job's full input, in MB."""
        return (self.input_mb or self.BASE_MB[job]) * self.scale


PROTOCOLS = {
    "full": Protocol(),
    "paper": Protocol(input_mb=20_000, splits=300),  # blocks of 64 MiB
    "quick": Protocol(
        scale=1 / 4,
        default_repeats=2,
        training=12,
        profile=4,
        profile_repeats=1,
        pool=5,
        pool_repeats=1,
        warm_up_rounds=4,
    ),
    "tiny": Protocol(
        scale=1 / 64,
        default_repeats=1,
        training=4,
        profile=2,
        profile_repeats=1,
        pool=2,
        pool_repeats=1,
        warm_up_rounds=1,
    ),
}


@dataclass(frozen=True)
class LargeProtocol(Protocol):
    """For real hardware, on inputs that are 8 to 12 times as large.

    With two splits, the output of a mapper of TeraSort, WordCount or Inverted Index overflows the default buffer.
    """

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


# Recordings from different machines are columns of one matrix, so this one's plan must never change.
LARGE = LargeProtocol(default_repeats=3, training=16, profile_repeats=1, pool_repeats=1, splits=2)
LARGE_PROTOCOLS = {
    "full": LARGE,
    "tiny": replace(LARGE, scale=1 / 512, default_repeats=1, training=4, profile=2, pool=2, warm_up_rounds=1),
}


def plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "uchampion". The seed fixes the configurations, the order of the runs, and the input."""
    drawn = _draw_plan(setting, PROTOCOLS, CPU_CLASSES, seed)
    return replace(drawn, suits_any_cluster=True)


def cpus_plan(setting: str, seed: int = 0) -> Plan:
    """Plan one recording of the campaign "cpus"."""
    drawn = _draw_plan(setting, LARGE_PROTOCOLS, [None], seed)
    return replace(drawn, campaign="cpus", timeout_s=600, sample_interval_s=0.1, is_per_cpu=True)


def neighbours_plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "neighbours": the profiling runs and the pool of "cpus", alone and beside each neighbour.

    The four runs of one setting follow each other, in random order, so that the host's drift cancels in their ratios.
    """
    alone = cpus_plan(setting, seed)
    rng = random.Random(seed)
    runs = []
    for run in alone.runs.values():
        if run.part in PARTS_BESIDE_NEIGHBOURS:
            for neighbour in rng.sample(list(NEIGHBOURS), len(NEIGHBOURS)):
                shared = NeighbourSetting(**asdict(run.setting), neighbour=neighbour)
                runs.append(replace(run, setting=shared))
    protocol = {**alone.protocol, "neighbours": NEIGHBOURS}
    return replace(alone, campaign="neighbours", protocol=protocol, runs=number_runs(runs), is_per_cpu=False)


def _draw_plan(
    setting: str, protocols: Mapping[str, Protocol], cpu_classes: Iterable[str | None], seed: int
) -> Plan:
    """The runs of all four parts on each CPU class, in random order."""
    protocol = find_protocol(setting, protocols)
    rng = random.Random(seed)
    training, profile, pool = _draw_configurations(protocol, rng)
    parts = {
        "default": ([HADOOP_DEFAULTS], protocol.default_repeats),
        "training": (training, 1),
        "profile": (profile, protocol.profile_repeats),
        "pool": (pool, protocol.pool_repeats),
    }
    runs = []
    for part, (configurations, repeats) in parts.items():
        runs += repeat_settings(part, _settings(protocol, configurations, cpu_classes), repeats)

    # The JIT compiler must see every level, or it would compile during the first measured runs.
    warm_up = _latin_hypercube(protocol.LEVELS, protocol.warm_up_rounds, rng, protocol.WARM_UP_SHARE)
    full_mb = {job: protocol.full_mb(job) for job in INPUT_MB}
    return Plan(
        campaign="uchampion",
        protocol={"setting": setting, **asdict(protocol), "full_mb": full_mb},
        runs=shuffle_runs(runs, rng),
        warm_up=_settings(protocol, warm_up, cpu_classes=[None]),
        seed=seed,
    )


def _draw_configurations(protocol: Protocol, rng: random.Random) -> tuple[list[Configuration], ...]:
    """Draw the parts "training", "profile" and "pool", again and again until no two have the same parameters.

    So no model sees the parameters of a test configuration at another input size.
    """
    training_levels = {**protocol.LEVELS, "input_share": protocol.TRAINING_SHARES, "cores": TRAINING_CORES}
    parameters_of = itemgetter(*PARAMETER_LEVELS)
    while True:
        training = _latin_hypercube(training_levels, protocol.training, rng)
        profile = _latin_hypercube(protocol.LEVELS, protocol.profile, rng, PROFILE_SHARE)
        pool = _latin_hypercube(protocol.LEVELS, protocol.pool, rng)
        drawn = [HADOOP_DEFAULTS, *training, *profile, *pool]
        if len(set(map(parameters_of, drawn))) == len(drawn):
            return training, profile, pool


def _latin_hypercube(
    levels: Mapping[str, Sequence[Any]], count: int, rng: random.Random, input_share: float = 1
) -> list[Configuration]:
    """Draw configurations in which each parameter takes its levels in turn, in an order shuffled on its own."""
    configurations = [{"input_share": input_share} for _ in range(count)]
    for name, values in levels.items():
        in_turn = list(islice(cycle(values), count))
        for configuration, value in zip(configurations, rng.sample(in_turn, count), strict=True):
            configuration[name] = value
    return configurations


def _settings(
    protocol: Protocol, configurations: Iterable[Configuration], cpu_classes: Iterable[str | None]
) -> list[Setting]:
    """Each job at each configuration, on each CPU class."""
    settings = []
    for configuration, cpu_model, job in product(configurations, cpu_classes, INPUT_MB):
        fields = dict(configuration)
        share = fields.pop("input_share", 1)
        mappers = max(MIN_MAPPERS, round(protocol.splits * share))
        settings.append(Setting(job, protocol.full_mb(job) * share, mappers, cpu_model=cpu_model, **fields))
    return settings
