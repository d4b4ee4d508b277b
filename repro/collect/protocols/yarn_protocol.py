"""A small protocol for a YARN cluster, to see whether the findings on the local runner hold there too.

It has the parts "grid", "unseen" and "scaling" of `cpu_protocol`. The part "nodes" varies the cluster's size.
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import product

from repro.collect.protocols.campaign_plan import Plan, find_protocol, repeat_settings, shuffle_runs
from repro.collect.protocols.cpu_protocol import INPUT_MB, draw_off_grid
from repro.collect.protocols.setting import ClusterSetting

SCALING_SIZES = (1, 2, 4, 8)  # multiples of the base input, which is the same as on the local runner
NODE_COUNTS = (1, 2, 4)
USUAL_NODES = 2
USUAL_PAIR = (2, 2)  # mappers and reducers, in the part "scaling" and the warm-up
NODES_PAIR = (4, 4)  # in the part "nodes": a task for each node of the largest cluster
TIMEOUT_S = 600


@dataclass(frozen=True)
class Protocol:
    """The size of a campaign. Every task starts a JVM, so a run takes half a minute and the grid is small.

    campaign.json stores the fields under these names.

    Args:
        scale: a factor on every input size.
        grid: the numbers of mappers, and of reducers, on the grid.
        repeats: the runs of each configuration in the parts "grid" and "nodes". The others run once.
        unseen: the number of unseen configurations.
        warm_up_rounds: how often each job runs before measuring starts.
    """

    scale: float = 1
    grid: Sequence[int] = (1, 3, 5)
    repeats: int = 2
    unseen: int = 5
    warm_up_rounds: int = 1


PROTOCOLS = {
    "full": Protocol(),
    "quick": Protocol(scale=1 / 4, grid=(1, 2, 4), repeats=1, unseen=2),
}


def plan(setting: str, seed: int = 0) -> Plan:
    """Plan the campaign "yarn".

    Args:
        setting: "full" or "quick".
        seed: the seed of the unseen configurations, the order of the runs, and the input.

    Returns:
        The runs, in random order.

    Raises:
        InputError: there is no such setting.
    """
    protocol = find_protocol(setting, PROTOCOLS)
    rng = random.Random(seed)

    grid = _settings(protocol, product(protocol.grid, protocol.grid))
    unseen = _settings(protocol, draw_off_grid(protocol.grid, protocol.unseen, rng))
    scaling = _settings(protocol, [USUAL_PAIR], sizes=SCALING_SIZES)
    nodes = _settings(protocol, [NODES_PAIR], node_counts=NODE_COUNTS)
    runs = [
        *repeat_settings("grid", grid, protocol.repeats),
        *repeat_settings("unseen", unseen, repeats=1),
        *repeat_settings("scaling", scaling, repeats=1),
        *repeat_settings("nodes", nodes, protocol.repeats),
    ]
    return Plan(
        campaign="yarn",
        protocol={"setting": setting, **asdict(protocol)},
        runs=shuffle_runs(runs, rng),
        warm_up=_settings(protocol, [USUAL_PAIR] * protocol.warm_up_rounds),
        seed=seed,
        timeout_s=TIMEOUT_S,
    )


def _settings(
    protocol: Protocol,
    pairs: Iterable[tuple[int, int]],
    sizes: Iterable[float] = (1,),
    node_counts: Iterable[int] = (USUAL_NODES,),
) -> list[ClusterSetting]:
    """Each job at each pair (mappers, reducers), multiple of the base input, and number of nodes."""
    settings = []
    for (mappers, reducers), size, nodes, job in product(pairs, sizes, node_counts, INPUT_MB):
        input_mb = INPUT_MB[job] * protocol.scale * size
        settings.append(
            ClusterSetting(job=job, input_mb=input_mb, mappers=mappers, reducers=reducers, nodes=nodes)
        )
    return settings
