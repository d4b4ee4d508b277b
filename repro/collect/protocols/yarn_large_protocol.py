"""The protocol of Rizvandi et al. 2012 on YARN and HDFS, over the paper's range of mappers and reducers.

Its parts are those of `yarn_protocol`. A recording is one shuffled pass over all the settings of one job, and takes
one to two hours. All first passes come before the second ones, so a campaign that is cut short is still of use.
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import product

from repro.collect.protocols.campaign_plan import Plan, Run, find_protocol, shuffle_runs
from repro.collect.protocols.cpu_protocol import draw_off_grid
from repro.collect.protocols.setting import DEFAULT_SORT_MB, ClusterSetting

INPUT_MB = {"terasort": 1000, "exim": 1000, "wordcount": 400}
USUAL_NODES = 2
TIMEOUT_S = 1800
WARM_UP_SIZE = 1 / 4  # of the base input
WARM_UP_PAIR = (4, 4)


@dataclass(frozen=True)
class Protocol:
    """The size of a campaign. campaign.json stores the fields under these names.

    Args:
        scale: a factor on every input size.
        grid: the numbers of mappers, and of reducers, on the grid.
        unseen: the number of unseen configurations.
        usual_pair: the mappers and reducers in the parts "scaling" and "nodes".
        sizes: the inputs of the part "scaling", as multiples of the base input.
        node_counts: the NodeManagers in the part "nodes".
        passes: how often each setting runs.
    """

    scale: float = 1
    grid: Sequence[int] = (4, 12, 24, 32)
    unseen: int = 10
    usual_pair: tuple[int, int] = (8, 8)
    sizes: Sequence[float] = (0.25, 0.5, 1, 2)
    node_counts: Sequence[int] = (1, 2, 4)
    passes: int = 2


PROTOCOLS = {
    "full": Protocol(),
    "quick": Protocol(scale=1 / 32, grid=(1, 2, 4), unseen=2, usual_pair=(4, 2), passes=1),
}


def plans(setting: str, seed: int = 0) -> dict[str, Plan]:
    """Plan the campaign "yarn_large".

    Args:
        setting: "full" or "quick".
        seed: the seed of the unseen configurations, the order of the runs, and the input.

    Returns:
        Each recording by the name of its folder, such as "exim-2", in the order of measuring.

    Raises:
        InputError: there is no such setting.
    """
    protocol = find_protocol(setting, PROTOCOLS)
    rng = random.Random(seed)
    unseen_pairs = draw_off_grid(protocol.grid, protocol.unseen, rng)
    recordings = {}
    for repeat, job in product(range(1, protocol.passes + 1), INPUT_MB):
        parts = {
            "grid": _settings(protocol, job, product(protocol.grid, protocol.grid)),
            "unseen": _settings(protocol, job, unseen_pairs),
            "scaling": _settings(protocol, job, [protocol.usual_pair], sizes=protocol.sizes),
            "nodes": _settings(protocol, job, [protocol.usual_pair], node_counts=protocol.node_counts),
        }
        runs = [Run(part, repeat, each) for part, settings in parts.items() for each in settings]
        recordings[f"{job}-{repeat}"] = Plan(
            campaign="yarn_large",
            protocol={"setting": setting, **asdict(protocol)},
            runs=shuffle_runs(runs, rng),
            warm_up=_settings(protocol, job, [WARM_UP_PAIR], [WARM_UP_SIZE], [max(protocol.node_counts)]),
            seed=seed,
            timeout_s=TIMEOUT_S,
            samples_processes=True,
            parts_with_histories=("scaling", "nodes"),
        )
    return recordings


def _settings(
    protocol: Protocol,
    job: str,
    pairs: Iterable[tuple[int, int]],
    sizes: Iterable[float] = (1,),
    node_counts: Iterable[int] = (USUAL_NODES,),
) -> list[ClusterSetting]:
    """The job at each pair (mappers, reducers), multiple of the base input, and number of nodes."""
    base_mb = INPUT_MB[job] * protocol.scale
    return [
        ClusterSetting(job, base_mb * size, mappers, reducers, sort_mb=DEFAULT_SORT_MB, nodes=nodes)
        for (mappers, reducers), size, nodes in product(pairs, sizes, node_counts)
    ]
