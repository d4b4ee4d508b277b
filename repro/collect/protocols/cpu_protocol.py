"""The protocol of Rizvandi et al. 2012 (section 4.1), with more runs for the paper's other claims.

The campaign "cpu_usage" runs it on the local runner. "yarn" is a small one on YARN, to see whether the findings
hold there too, and "yarn_large" covers the paper's range of mappers and reducers there. Their parts:
    grid         every pair of mappers and reducers on a grid, to fit the model
    unseen       random pairs that are not on the grid, to test it
    scaling      one pair at several input sizes, to fit the scaling law
    unseen_size  on the local runner: some of the unseen pairs at other sizes, to test that law
    cores        on the local runner: one pair on one core and on two
    nodes        on YARN: one pair on clusters of several sizes

campaign.json stores the fields of each protocol under their names.
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice, product
from typing import Any

from repro.collect.protocols.campaign_plan import (
    ClusterSetting,
    Plan,
    Run,
    Setting,
    find_protocol,
    repeat_settings,
    shuffle_runs,
)

INPUT_MB = {"wordcount": 8, "exim": 32, "terasort": 32}  # the base input: about a second of work each
SCALING_SIZES = (0.25, 0.5, 1, 2, 4)  # multiples of the base input
UNSEEN_SIZES = (3, 6)  # one inside that range, and one beyond it

USUAL_NODES = 2
NODE_COUNTS = (1, 2, 4)
YARN_SIZES = (1, 2, 4, 8)
YARN_PAIR = (2, 2)  # mappers and reducers, in the part "scaling" and the warm-up
PAIR_FOR_ALL_NODES = (4, 4)  # a task for each node of the largest cluster

LARGE_INPUT_MB = {"terasort": 1000, "exim": 1000, "wordcount": 400}
LARGE_WARM_UP_SIZE = 1 / 4
HADOOP_SORT_MB = 100  # Hadoop's default

Pair = tuple[int, int]  # mappers and reducers


@dataclass(frozen=True)
class Protocol:
    """The size of "cpu_usage". The defaults are the paper's, except for the size of the input.

    Attributes:
        scale: a factor on every input size.
        grid: the numbers of mappers, and of reducers, on the grid.
        repeats: the runs of each configuration in the parts "grid", "unseen" and "scaling".
        unseen: the number of unseen configurations.
        unseen_at_other_sizes: how many of those also run at UNSEEN_SIZES.
        repeats_at_other_sizes: the runs of each of them at each of those sizes.
        repeats_per_core_count: the runs on one core, and on two.
        warm_up_rounds: how often each job runs before measuring starts.
        input_mb: one base input for every job, in MB, in place of INPUT_MB.
    """

    scale: float = 1
    grid: Sequence[int] = (4, 8, 12, 16, 20, 24, 28, 32)
    repeats: int = 10
    unseen: int = 30
    unseen_at_other_sizes: int = 5
    repeats_at_other_sizes: int = 3
    repeats_per_core_count: int = 20
    warm_up_rounds: int = 12
    input_mb: float | None = None


PROTOCOLS = {
    "full": Protocol(),
    "paper": Protocol(input_mb=12_000),
    "quick": Protocol(
        scale=1 / 4,
        grid=(4, 16, 32),
        repeats=2,
        unseen=8,
        unseen_at_other_sizes=2,
        repeats_at_other_sizes=1,
        repeats_per_core_count=3,
        warm_up_rounds=8,
    ),
    "tiny": Protocol(
        scale=1 / 64,
        grid=(2, 4, 8),
        repeats=1,
        unseen=3,
        unseen_at_other_sizes=1,
        repeats_at_other_sizes=1,
        repeats_per_core_count=1,
        warm_up_rounds=1,
    ),
}


@dataclass(frozen=True)
class YarnProtocol:
    """The size of "yarn". Every task starts a JVM, so a run takes half a minute and the grid is small.

    The fields are as in `Protocol`, but `repeats` is for the parts "grid" and "nodes". The others run once.
    """

    scale: float = 1
    grid: Sequence[int] = (1, 3, 5)
    repeats: int = 2
    unseen: int = 5
    warm_up_rounds: int = 1


YARN_PROTOCOLS = {
    "full": YarnProtocol(),
    "quick": YarnProtocol(scale=1 / 4, grid=(1, 2, 4), repeats=1, unseen=2),
}


@dataclass(frozen=True)
class LargeProtocol:
    """The size of "yarn_large". The first three fields are as in `Protocol`.

    Attributes:
        usual_pair: the mappers and reducers in the parts "scaling" and "nodes".
        sizes: the inputs of the part "scaling", as multiples of the base input.
        node_counts: the NodeManagers in the part "nodes".
        passes: how often each setting runs.
    """

    scale: float = 1
    grid: Sequence[int] = (4, 12, 24, 32)
    unseen: int = 10
    usual_pair: Pair = (8, 8)
    sizes: Sequence[float] = (0.25, 0.5, 1, 2)
    node_counts: Sequence[int] = NODE_COUNTS
    passes: int = 2


LARGE_PROTOCOLS = {
    "full": LargeProtocol(),
    "quick": LargeProtocol(scale=1 / 32, grid=(1, 2, 4), unseen=2, usual_pair=(4, 2), passes=1),
}


def plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "cpu_usage". The seed fixes the unseen pairs, the order of the runs, and the input."""
    protocol = find_protocol(setting, PROTOCOLS)
    rng = random.Random(seed)
    fewest = min(protocol.grid)
    most = max(protocol.grid)
    middle_pair = (most // 2, most // 2)
    jobs = [
        Setting(job, (protocol.input_mb or base_mb) * protocol.scale, *middle_pair)
        for job, base_mb in INPUT_MB.items()
    ]
    unseen_pairs = _draw_off_grid(protocol.grid, protocol.unseen, rng)
    unseen_size = _at_pairs(_at_sizes(jobs, UNSEEN_SIZES), unseen_pairs[: protocol.unseen_at_other_sizes])
    runs = [
        *repeat_settings("grid", _on_grid(jobs, protocol.grid), protocol.repeats),
        *repeat_settings("unseen", _at_pairs(jobs, unseen_pairs), protocol.repeats),
        *repeat_settings("scaling", _at_sizes(jobs, SCALING_SIZES), protocol.repeats),
        *repeat_settings("unseen_size", unseen_size, protocol.repeats_at_other_sizes),
        *repeat_settings("cores", _at_values(jobs, "cores", (1, 2)), protocol.repeats_per_core_count),
    ]

    # The JIT compiler must see few tasks and many, or it would compile during the first measured runs.
    warm_up_pairs = cycle([middle_pair, (fewest, most), (most, fewest)])
    return Plan(
        campaign="cpu_usage",
        protocol={"setting": setting, **asdict(protocol)},
        runs=shuffle_runs(runs, rng),
        warm_up=_at_pairs(jobs, islice(warm_up_pairs, protocol.warm_up_rounds)),
        seed=seed,
        suits_any_cluster=True,
    )


def yarn_plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "yarn", on the inputs of "cpu_usage"."""
    protocol = find_protocol(setting, YARN_PROTOCOLS)
    rng = random.Random(seed)
    jobs = [
        ClusterSetting(job, base_mb * protocol.scale, *YARN_PAIR, nodes=USUAL_NODES)
        for job, base_mb in INPUT_MB.items()
    ]
    unseen_pairs = _draw_off_grid(protocol.grid, protocol.unseen, rng)
    on_each_cluster = _at_values(_at_pairs(jobs, [PAIR_FOR_ALL_NODES]), "nodes", NODE_COUNTS)
    runs = [
        *repeat_settings("grid", _on_grid(jobs, protocol.grid), protocol.repeats),
        *repeat_settings("unseen", _at_pairs(jobs, unseen_pairs), repeats=1),
        *repeat_settings("scaling", _at_sizes(jobs, YARN_SIZES), repeats=1),
        *repeat_settings("nodes", on_each_cluster, protocol.repeats),
    ]
    return Plan(
        campaign="yarn",
        protocol={"setting": setting, **asdict(protocol)},
        runs=shuffle_runs(runs, rng),
        warm_up=jobs * protocol.warm_up_rounds,
        seed=seed,
        timeout_s=600,
    )


def yarn_large_plans(setting: str, seed: int = 0) -> dict[str, Plan]:
    """Plan the passes of "yarn_large", by the names of their folders, such as "exim-2".

    A pass runs all the settings of one job once, and takes one to two hours. All first passes come before the
    second ones, so a campaign that is cut short is still of use.
    """
    protocol = find_protocol(setting, LARGE_PROTOCOLS)
    rng = random.Random(seed)
    unseen_pairs = _draw_off_grid(protocol.grid, protocol.unseen, rng)
    passes = {}
    for repeat, job in product(range(1, protocol.passes + 1), LARGE_INPUT_MB):
        input_mb = LARGE_INPUT_MB[job] * protocol.scale
        usual = ClusterSetting(job, input_mb, *protocol.usual_pair, sort_mb=HADOOP_SORT_MB, nodes=USUAL_NODES)
        parts = {
            "grid": _on_grid([usual], protocol.grid),
            "unseen": _at_pairs([usual], unseen_pairs),
            "scaling": _at_sizes([usual], protocol.sizes),
            "nodes": _at_values([usual], "nodes", protocol.node_counts),
        }
        runs = [Run(part, repeat, each) for part, settings in parts.items() for each in settings]
        warm_up = replace(usual, input_mb=input_mb * LARGE_WARM_UP_SIZE, nodes=max(protocol.node_counts))
        passes[f"{job}-{repeat}"] = Plan(
            campaign="yarn_large",
            protocol={"setting": setting, **asdict(protocol)},
            runs=shuffle_runs(runs, rng),
            warm_up=_at_pairs([warm_up], [PAIR_FOR_ALL_NODES]),
            seed=seed,
            timeout_s=1800,
            samples_processes=True,
            parts_with_histories=("scaling", "nodes"),
        )
    return passes


def _draw_off_grid(grid: Sequence[int], count: int, rng: random.Random) -> list[Pair]:
    """Draw distinct pairs that are within the grid's range, but not on the grid."""
    in_range = range(min(grid), max(grid) + 1)
    on_grid = set(product(grid, grid))
    return rng.sample([pair for pair in product(in_range, in_range) if pair not in on_grid], count)


def _on_grid(jobs: Sequence[Setting], grid: Sequence[int]) -> list[Setting]:
    """The jobs at every pair of these numbers."""
    return _at_pairs(jobs, product(grid, grid))


def _at_pairs(jobs: Sequence[Setting], pairs: Iterable[Pair]) -> list[Setting]:
    """The jobs at each of these pairs."""
    return [replace(job, mappers=mappers, reducers=reducers) for mappers, reducers in pairs for job in jobs]


def _at_sizes(jobs: Sequence[Setting], sizes: Iterable[float]) -> list[Setting]:
    """The jobs at each of these multiples of their input."""
    return [replace(job, input_mb=job.input_mb * size) for size in sizes for job in jobs]


def _at_values(jobs: Sequence[Setting], name: str, values: Iterable[Any]) -> list[Setting]:
    """The jobs at each of these values of one field."""
    return [replace(job, **{name: value}) for value in values for job in jobs]
