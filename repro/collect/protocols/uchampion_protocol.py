"""The protocol for Pettijohn et al. 2014 (section 4). Every job runs the same configurations on each CPU class.

Its parts:
    default   Hadoop's default parameters
    training  random parameters, input sizes and cores, to fit the models
    profile   random parameters on a sample of the input, which is all that is known of a new job
    pool      random parameters on the full input, to test the models and to choose from
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice, product
from typing import Any, ClassVar

from repro.collect.protocols.campaign_plan import Plan, Run, find_protocol, repeat_settings, shuffle_runs
from repro.collect.protocols.setting import CPU_CLASSES, Setting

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


@dataclass(frozen=True)
class Configuration:
    """What every job runs with: the fields of `Setting`, and the input as a share of the job's full input."""

    reducers: int
    sort_mb: int
    spill_percent: float
    sort_factor: int
    compress: int
    buffer_bytes: int
    input_share: float = 1
    cores: int = 2

    def parameters(self) -> tuple[float, ...]:
        """The values of Hadoop's parameters, without the input and the cores."""
        return tuple(getattr(self, name) for name in PARAMETER_LEVELS)


HADOOP_DEFAULTS = Configuration(
    reducers=1, sort_mb=100, spill_percent=0.8, sort_factor=10, compress=0, buffer_bytes=4096
)


@dataclass(frozen=True)
class Protocol:
    """The size of a campaign. campaign.json stores the fields under these names.

    Args:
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


def plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "uchampion".

    Args:
        setting: "full", "paper", "quick" or "tiny".
        seed: the seed of the configurations, the order of the runs, and the input.

    Returns:
        The runs, in random order.

    Raises:
        InputError: there is no such setting.
    """
    protocol = find_protocol(setting, PROTOCOLS)
    rng = random.Random(seed)
    runs, warm_up = draw_runs(protocol, CPU_CLASSES, rng)
    return Plan("uchampion", describe(setting, protocol), shuffle_runs(runs, rng), warm_up, seed)


def draw_runs(
    protocol: Protocol, cpu_classes: Iterable[str | None], rng: random.Random
) -> tuple[list[Run], list[Setting]]:
    """The runs of all four parts on each CPU class, and the settings of the warm-up."""
    repeats = {
        "default": protocol.default_repeats,
        "training": 1,
        "profile": protocol.profile_repeats,
        "pool": protocol.pool_repeats,
    }
    runs = []
    for part, configurations in _draw_configurations(protocol, rng).items():
        runs += repeat_settings(part, _settings(protocol, configurations, cpu_classes), repeats[part])

    # The JIT compiler must see every level, or it would compile during the first measured runs.
    warm_up = _latin_hypercube(protocol.LEVELS, protocol.warm_up_rounds, rng)
    warm_up = [replace(configuration, input_share=protocol.WARM_UP_SHARE) for configuration in warm_up]
    return runs, _settings(protocol, warm_up, cpu_classes=[None])


def describe(setting: str, protocol: Protocol) -> dict[str, Any]:
    """The protocol as campaign.json stores it."""
    full_mb = {job: protocol.full_mb(job) for job in INPUT_MB}
    return {"setting": setting, **asdict(protocol), "full_mb": full_mb}


def _draw_configurations(protocol: Protocol, rng: random.Random) -> dict[str, list[Configuration]]:
    """Draw each part's configurations, again and again until no two have the same parameters.

    So no model sees the parameters of a test configuration at another input size.
    """
    training_levels = {**protocol.LEVELS, "input_share": protocol.TRAINING_SHARES, "cores": TRAINING_CORES}
    while True:
        training = _latin_hypercube(training_levels, protocol.training, rng)
        profile = _latin_hypercube(protocol.LEVELS, protocol.profile, rng)
        pool = _latin_hypercube(protocol.LEVELS, protocol.pool, rng)
        parameters = [each.parameters() for each in [HADOOP_DEFAULTS, *training, *profile, *pool]]
        if len(set(parameters)) == len(parameters):
            return {
                "default": [HADOOP_DEFAULTS],
                "training": training,
                "profile": [replace(each, input_share=PROFILE_SHARE) for each in profile],
                "pool": pool,
            }


def _latin_hypercube(
    levels: Mapping[str, Sequence[Any]], count: int, rng: random.Random
) -> list[Configuration]:
    """Draw configurations in which each parameter takes its levels in turn, in an order shuffled on its own."""
    columns = {}
    for name, values in levels.items():
        in_turn = list(islice(cycle(values), count))
        columns[name] = rng.sample(in_turn, count)
    configurations = []
    for row in range(count):
        fields = {name: column[row] for name, column in columns.items()}
        configurations.append(Configuration(**fields))
    return configurations


def _settings(
    protocol: Protocol, configurations: Iterable[Configuration], cpu_classes: Iterable[str | None]
) -> list[Setting]:
    """Each job at each configuration, on each CPU class."""
    return [
        Setting(
            job=job,
            input_mb=protocol.full_mb(job) * configuration.input_share,
            mappers=max(MIN_MAPPERS, round(protocol.splits * configuration.input_share)),
            reducers=configuration.reducers,
            cores=configuration.cores,
            cpu_model=cpu_model,
            sort_mb=configuration.sort_mb,
            spill_percent=configuration.spill_percent,
            sort_factor=configuration.sort_factor,
            compress=configuration.compress,
            buffer_bytes=configuration.buffer_bytes,
        )
        for configuration, cpu_model, job in product(configurations, cpu_classes, INPUT_MB)
    ]
