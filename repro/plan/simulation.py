"""Play the CPU lottery launch by launch, as a check on the closed form in `reacquire`."""

import random
from collections.abc import Callable

import pandas as pd

from repro.plan.cost import job_cost
from repro.plan.reacquire import Hunt, Policy


def carry_out(hunt: Hunt, policy: Policy, launch: Callable[[int], list[str]]) -> tuple[list[str], list[int]]:
    """The final fleet and each round's launches. `launch(n)` starts n VMs and returns their CPU models."""
    nodes, left, rounds = hunt.lottery.nodes(hunt.fleet), hunt.terms.most_launches(), []
    slow = [place for place, model in enumerate(nodes) if model in policy.replace]
    while slow and left:
        rounds.append(int(min(hunt.terms.at_once, left)))
        left -= rounds[-1]
        for model in launch(rounds[-1]):
            if slow and model in policy.accept:
                nodes[slow.pop(0)] = model
    return nodes, rounds


def simulate(hunt: Hunt, policy: Policy, trials: int, seed: int) -> pd.DataFrame:
    """The launches, hours and cost of each trial."""
    rng, lottery, terms = random.Random(seed), hunt.lottery, hunt.terms
    models, shares = list(lottery.shares), list(lottery.shares.values())
    pace = min if terms.waits_for_slowest else sum
    before = pace(lottery.speeds[model] for model in lottery.nodes(hunt.fleet))

    def trial() -> tuple[int, float, float]:
        nodes, rounds = carry_out(hunt, policy, lambda count: rng.choices(models, shares, k=count))
        hunt_hours = len(rounds) * terms.boot_s / 3600
        work_left = (terms.hours - hunt_hours) * before
        return (
            sum(rounds),
            hunt_hours,
            hunt_hours + work_left / pace(lottery.speeds[model] for model in nodes),
        )

    table = pd.DataFrame([trial() for _ in range(trials)], columns=["launches", "hunt_hours", "work_hours"])
    bill = job_cost(table["work_hours"] * 3600, sum(hunt.fleet.values()) * terms.usd_per_hour, terms.billing)
    return table.assign(cost_usd=table["launches"] * terms.usd_per_launch() + bill)
