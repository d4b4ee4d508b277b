"""The notebook on noisy neighbours, on planted slowdowns."""

import numpy as np
import pytest
from cells import run_cells
from planted import plant

from repro.collect.protocols.uchampion_protocol import neighbours_plan


def planted_seconds(runs, rng):
    """All jobs suffer alike, but for Grep on its whole input, which its small runs cannot show."""
    slowdown = runs["neighbour"].map({"none": 1, "cpu": 2, "memory": 1.25, "disk": 1})
    slowdown[(runs["job"] == "grep") & (runs["part"] == "pool") & (runs["neighbour"] == "cpu")] = 4
    return runs["input_mb"] * slowdown


@pytest.mark.notebook
def test_planted_slowdowns_give_the_errors_and_payback_times_worked_by_hand(tmp_path):
    traces = plant(tmp_path / "traces", neighbours_plan("full"), planted_seconds)
    run = run_cells("neighbours/1_interference", traces=traces, draws=1)

    errors = run.errors.drop(columns=["job", "draw"])
    assert errors.at["TeraSort", "its own small runs"] == pytest.approx(0, abs=1e-6)
    assert errors.at["TeraSort", "no slowdown"] == pytest.approx((50 + 20 + 0) / 3)
    assert list(errors.loc["Grep"].drop("no slowdown")) == pytest.approx([50 / 3] * 3, abs=0.1)

    # Two launches of an hour each, against a saving of a half, a fifth and nothing.
    assert list(run.tables["payback"].loc["by the hour", "TeraSort"]) == pytest.approx([4, 10, np.inf])
