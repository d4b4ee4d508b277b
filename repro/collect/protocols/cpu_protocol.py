"""The protocol of Rizvandi et al. 2012 (section 4.1), with more runs for the paper's other claims.

Its parts:
    grid         every pair of mappers and reducers on a grid, to fit the model
    unseen       random pairs that are not on the grid, to test it
    scaling      one pair at several input sizes, to fit the scaling law
    unseen_size  some of the unseen pairs at other sizes, to test that law
    cores        one pair on one core and on two
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice, product

from repro.collect.protocols.campaign_plan import Plan, find_protocol, repeat_settings, shuffle_runs
from repro.collect.protocols.setting import Setting

INPUT_MB = {"wordcount": 8, "exim": 32, "terasort": 32}  # the base input: about a second of work each
SCALING_SIZES = (0.25, 0.5, 1, 2, 4)  # multiples of the base input
UNSEEN_SIZES = (3, 6)  # one inside that range, and one beyond it
USUAL_CORES = 2


@dataclass(frozen=True)
class Protocol:
    """The size of a campaign. The defaults are the paper's, except for the size of the input.

    campaign.json stores the fields under these names.

    Args:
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


def plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "cpu_usage".

    Args:
        setting: "full", "paper", "quick" or "tiny".
        seed: the seed of the unseen configurations, the order of the runs, and the input.

    Returns:
        The runs, in random order.

    Raises:
        InputError: there is no such setting.
    """
    protocol = find_protocol(setting, PROTOCOLS)
    rng = random.Random(seed)
    fewest = min(protocol.grid)
    most = max(protocol.grid)
    middle_pair = (most // 2, most // 2)
    unseen_pairs = draw_off_grid(protocol.grid, protocol.unseen, rng)

    grid = _settings(protocol, product(protocol.grid, protocol.grid))
    unseen = _settings(protocol, unseen_pairs)
    scaling = _settings(protocol, [middle_pair], sizes=SCALING_SIZES)
    unseen_size = _settings(protocol, unseen_pairs[: protocol.unseen_at_other_sizes], sizes=UNSEEN_SIZES)
    cores = _settings(protocol, [middle_pair], core_counts=(1, 2))
    runs = [
        *repeat_settings("grid", grid, protocol.repeats),
        *repeat_settings("unseen", unseen, protocol.repeats),
        *repeat_settings("scaling", scaling, protocol.repeats),
        *repeat_settings("unseen_size", unseen_size, protocol.repeats_at_other_sizes),
        *repeat_settings("cores", cores, protocol.repeats_per_core_count),
    ]

    # The JIT compiler must see few tasks and many, or it would compile during the first measured runs.
    warm_up_pairs = cycle([middle_pair, (fewest, most), (most, fewest)])
    return Plan(
        campaign="cpu_usage",
        protocol={"setting": setting, **asdict(protocol)},
        runs=shuffle_runs(runs, rng),
        warm_up=_settings(protocol, islice(warm_up_pairs, protocol.warm_up_rounds)),
        seed=seed,
    )


def draw_off_grid(grid: Sequence[int], count: int, rng: random.Random) -> list[tuple[int, int]]:
    """Draw distinct pairs (mappers, reducers) that are within the grid's range, but not on the grid."""
    in_range = range(min(grid), max(grid) + 1)
    on_grid = set(product(grid, grid))
    off_grid = [pair for pair in product(in_range, in_range) if pair not in on_grid]
    return rng.sample(off_grid, count)


def _settings(
    protocol: Protocol,
    pairs: Iterable[tuple[int, int]],
    sizes: Iterable[float] = (1,),
    core_counts: Iterable[int] = (USUAL_CORES,),
) -> list[Setting]:
    """Each job at each pair (mappers, reducers), multiple of the base input, and number of cores."""
    settings = []
    for (mappers, reducers), size, cores, job in product(pairs, sizes, core_counts, INPUT_MB):
        base_mb = protocol.input_mb or INPUT_MB[job]
        input_mb = base_mb * protocol.scale * size
        settings.append(Setting(job=job, input_mb=input_mb, mappers=mappers, reducers=reducers, cores=cores))
    return settings
