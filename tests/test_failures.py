"""What `fit` and `recommend` learn from failed runs, and what the command says when no candidate will do."""

import io
from itertools import product

import numpy as np
import pandas as pd
import pytest

import repro

pytestmark = [
    pytest.mark.filterwarnings("ignore::repro.DataWarning"),
    pytest.mark.filterwarnings("ignore::repro.ExtrapolationWarning"),
]
CANDIDATES = repro.with_prices(pd.DataFrame({"nodes": [2, 3, 4, 8, 16]}), 0.1)


def runs_on(nodes, fails):
    """A fixed 100 s, and 4,000 s of work that the nodes share. So the fewest nodes are the cheapest."""
    runs = pd.DataFrame({"nodes": nodes, "status": np.where(fails, "failed", "succeeded")})
    seconds = (100 + 4000 / runs["nodes"]) * np.random.default_rng(0).lognormal(0, 0.02, len(runs))
    return runs.assign(runtime_s=seconds.mask(fails, 5))


NODES = np.repeat([2, 4, 8, 16], 3)
SMALLEST_FAILS = runs_on(NODES, NODES == 2)


@pytest.mark.parametrize("model", ["auto", "quadratic"])
@pytest.mark.parametrize("options", [{}, {"deadline_s": 5000}, {"deadline_s": 1}, {"confidence": None}])
def test_a_setting_that_only_failed_comes_last(model, options):
    fitted = repro.fit(SMALLEST_FAILS, "runtime_s", ["nodes"], model=model)
    ranked = repro.recommend(fitted, CANDIDATES, **options)
    assert ranked["nodes"].iloc[-1] == 2
    assert ranked["success_chance"].iloc[-1] < 0.1
    assert ranked["success_chance"].iloc[0] > 0.85


def test_random_failures_lower_every_chance_and_leave_the_order():
    nodes = np.repeat([2, 4, 8, 16], 20)
    fitted = repro.fit(runs_on(nodes, np.arange(80) % 5 == 0), "runtime_s", ["nodes"])
    assert list(repro.recommend(fitted, CANDIDATES)["nodes"]) == [2, 3, 4, 8, 16]
    with pytest.warns(repro.DeadlineWarning, match="that the run fails"):
        ranked = repro.recommend(fitted, CANDIDATES, deadline_s=100_000)
    assert list(ranked["deadline_chance"]) == pytest.approx([0.8] * 5, abs=0.03)
    assert not ranked["meets_deadline"].any()


def test_a_larger_input_is_expected_to_fail_on_a_cluster_that_was_enough():
    runs = pd.DataFrame(product([2, 4, 8, 16], [10, 20, 40, 80]), columns=["nodes", "input_gb"])
    gb_per_node = runs["input_gb"] / runs["nodes"]
    runs = runs.assign(runtime_s=20 * gb_per_node, status=np.where(gb_per_node > 7, "failed", "succeeded"))
    fitted = repro.fit(runs, "runtime_s", ["nodes", "input_gb"])
    on_16, on_128 = fitted.success_chance({"nodes": [16, 128], "input_gb": [320, 320]})
    assert on_16 < 0.3
    assert on_128 > 0.8


def test_with_no_failed_run_every_chance_is_one():
    fitted = repro.fit(runs_on(NODES, NODES < 0), "runtime_s", ["nodes"])
    ranked = repro.recommend(fitted, CANDIDATES, deadline_s=900).sort_values("nodes")
    assert (ranked["success_chance"] == 1).all()
    assert list(ranked["meets_deadline"]) == [False, False, False, True, True]  # 1,100 s on 4, 600 s on 8


def test_the_command_says_first_that_no_candidate_meets_the_deadline(cli):
    SMALLEST_FAILS.to_csv("runs.csv", index=False)
    result = cli("recommend runs.csv --price 0.1 --deadline 100")
    assert result.error is None
    assert result.out.startswith(
        "No candidate is predicted to meet the deadline of 1 min 40 s. The nearest is 16 nodes"
    )
    assert "recommended" not in result.out
    assert (
        "No candidate is recommended" in cli("recommend runs.csv --price 0.1 --deadline 100 --strict").error
    )
    assert cli("recommend runs.csv --price 0.1 --deadline 900 --strict").error is None


def test_the_command_searches_families_that_were_never_run_and_marks_them(cli):
    runs_on(NODES, NODES < 0).assign(instance_type="m4.large").to_csv("runs.csv", index=False)
    line = "recommend runs.csv --at nodes=4 --count 99 --format csv --grid"
    ranked = pd.read_csv(
        io.StringIO(cli(line, "instance_type=m4.large,c7g.*").out), index_col="instance_type"
    )
    assert {"c7g.medium", "c7g.16xlarge"} < set(ranked.index)
    assert list(ranked.index[ranked["assumed"].isna()]) == ["m4.large"]
    assert ranked.loc["c7g.medium", "predicted_s"] > 3 * ranked.loc["c7g.16xlarge", "predicted_s"]
    assert 'No instance type in the price list matches "z99.*"' in cli(line, "instance_type=z99.*").error
