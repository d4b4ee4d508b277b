"""The best policy of a reacquisition, as `repro reacquire` reports it."""

from dataclasses import dataclass

from repro.lottery import Reacquisition


@dataclass(frozen=True)
class SwapSummary:
    """What to keep and replace, and the expected result. The fields are the keys of the command's JSON.

    Those not listed below are as in `repro.lottery.Outlook`.

    Attributes:
        keep: the number of nodes of each CPU model that stay.
        replace: the number of nodes of each CPU model that are to be replaced.
        accept: the CPU models on which a launch is accepted.
        keep_cost_usd: the cost of the work if all nodes are kept.
        break_even_hours: the fewest hours of work for which any policy pays. It may be infinite.
    """

    keep: dict[str, int]
    replace: dict[str, int]
    accept: list[str]
    launches: float
    hunt_hours: float
    work_hours: float
    overhead_usd: float
    cost_usd: float
    saving_usd: float
    payback_hours: float
    keep_cost_usd: float
    break_even_hours: float


def summarize(reacquisition: Reacquisition) -> SwapSummary:
    """Find the best policy of a reacquisition.

    Args:
        reacquisition: the fleet, the lottery and the terms.

    Returns:
        The policy with the lowest expected cost, as counts of nodes, with its expected result.
    """
    best = reacquisition.best()
    owned = {model: int(count) for model, count in reacquisition.fleet.items() if count}
    return SwapSummary(
        keep={model: count for model, count in owned.items() if model not in best.policy.replace},
        replace={model: owned[model] for model in best.policy.replace},
        accept=list(best.policy.accept),
        launches=best.launches,
        hunt_hours=best.hunt_hours,
        work_hours=best.work_hours,
        overhead_usd=best.overhead_usd,
        cost_usd=best.cost_usd,
        saving_usd=best.saving_usd,
        payback_hours=best.payback_hours,
        keep_cost_usd=best.cost_usd + best.saving_usd,
        break_even_hours=reacquisition.break_even_hours(),
    )
