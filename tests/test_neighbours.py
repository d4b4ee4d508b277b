"""The notebook on noisy neighbours, on planted slowdowns."""

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from planted import plant

from repro.papers.uchampion.cpus_protocol import neighbours_plan
from repro.report.notebooks import execute


def planted_seconds(runs, rng):
    """All jobs suffer alike, but for Grep on its whole input, which its small runs cannot show."""
    slowdown = runs["neighbour"].map({"none": 1, "cpu": 2, "memory": 1.25, "disk": 1})
    slowdown[(runs["job"] == "grep") & (runs["part"] == "pool") & (runs["neighbour"] == "cpu")] = 4
    return runs["input_mb"] * slowdown


@pytest.mark.notebook
def test_planted_slowdowns_give_the_errors_and_payback_times_worked_by_hand(tmp_path):
    traces = plant(tmp_path / "traces", neighbours_plan("full"), planted_seconds)
    out = tmp_path / "out"
    parameters = {"traces": str(traces), "out": str(out), "draws": 1}
    execute(ROOT / "notebooks/papers/neighbours/1_interference.ipynb", tmp_path / "run.ipynb", parameters)

    errors = pd.read_csv(out / "new_job_errors.csv", index_col="estimate")
    assert errors.loc["its own small runs", "TeraSort"] == 0
    assert errors.loc["no slowdown", "TeraSort"] == pytest.approx((50 + 20 + 0) / 3, abs=0.1)
    assert list(errors["Grep"].drop("no slowdown")) == pytest.approx([50 / 3] * 3, abs=0.1)

    # Two launches of an hour each, against a saving of a half, a fifth and nothing.
    payback = pd.read_csv(out / "payback.csv", index_col=["billed", "job"])
    assert list(payback.loc["by the hour", "TeraSort"]) == [4, 10, np.inf]
