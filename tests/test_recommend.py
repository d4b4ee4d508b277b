import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import repro

# 5400, 3000, 1800 and 1800 s on 1, 2, 3 and 4 nodes at a dollar an hour each.
CANDIDATES = pd.DataFrame({"nodes": [1, 2, 3, 4], "cluster_usd_per_hour": [1, 2, 3, 4]}, index=list("abcd"))


def runs(repeats, noise, seed=0):
    nodes = np.repeat([1, 2, 3, 4], repeats)
    runtime_s = (
        9000 - 4200 * nodes + 600 * nodes**2 + np.random.default_rng(seed).normal(0, noise, len(nodes))
    )
    return pd.DataFrame({"nodes": nodes, "runtime_s": runtime_s})


@pytest.fixture
def fitted():
    return repro.fit(runs(2, noise=0), "runtime_s", model="quadratic")


@pytest.mark.parametrize(
    ("options", "order", "costs"),
    [
        ({}, "cabd", [1.5, 1.5, 3000 / 1800, 2]),  # the faster wins the tie
        ({"billing": "hour"}, "bacd", [2, 2, 3, 4]),
        ({"billing": "hour", "deadline_s": 2000}, "cdba", [3, 4, 2, 2]),
        ({"goal": "fastest"}, "cdba", [1.5, 2, 3000 / 1800, 1.5]),  # the cheaper wins the tie
    ],
)
def test_the_order_and_the_costs_by_hand(fitted, options, order, costs):
    before = CANDIDATES.copy()
    ranked = repro.recommend(fitted, CANDIDATES, **options)
    assert "".join(ranked.index) == order
    assert list(ranked["cost_usd"]) == pytest.approx(costs)
    pd.testing.assert_frame_equal(CANDIDATES, before)


def test_the_fastest_needs_no_price(fitted):
    ranked = repro.recommend(fitted, CANDIDATES[["nodes"]], goal="fastest")
    assert list(ranked["predicted_s"]) == pytest.approx([1800, 1800, 3000, 5400])
    assert ranked[["cost_usd", "deadline_chance"]].isna().all(axis=None)


def test_a_deadline_that_nothing_meets_is_warned_of_with_the_fastest_first(fitted):
    with pytest.warns(match="No candidate is predicted to meet the deadline of 600 s.*1,800 s"):
        ranked = repro.recommend(fitted, CANDIDATES, deadline_s=600)
    assert "".join(ranked.index) == "cdba"


def test_the_chance_of_meeting_the_deadline_is_that_of_the_planted_noise():
    ranked = repro.recommend(
        repro.fit(runs(500, noise=200), "runtime_s", model="quadratic"), CANDIDATES, deadline_s=2000
    )
    assert ranked.loc["c", "deadline_chance"] == pytest.approx(0.841, abs=0.03)  # one standard deviation
    assert list(ranked.loc["c", ["low_s", "high_s"]]) == pytest.approx([1800 - 329, 1800 + 329], abs=25)
    assert ranked.loc["a", "deadline_chance"] < 1e-6


def test_the_chance_from_held_out_misses_is_that_of_the_planted_noise():
    nodes = np.tile(range(1, 41), 25)
    table = pd.DataFrame({"nodes": nodes, "runtime_s": np.random.default_rng(0).normal(1000 - nodes, 50)})
    fitted = repro.fit(table, "runtime_s", model=LinearRegression())
    assert [fitted.chance_below({"nodes": 20}, limit)[0] for limit in (930, 1030)] == pytest.approx(
        [0.159, 0.841], abs=0.03
    )


def test_with_too_few_runs_for_an_interval_it_still_ranks():
    with pytest.warns(match="left blank"):
        ranked = repro.recommend(
            repro.fit(runs(1, 0)[:3], "runtime_s", model="quadratic"), CANDIDATES[:3], deadline_s=4000
        )
    assert ranked.index[0] == "c"
    assert ranked["low_s"].isna().all()


@pytest.mark.parametrize(
    ("candidates", "options", "cause"),
    [
        (CANDIDATES, {"goal": "cheap"}, 'Did you mean "cheapest"'),
        (CANDIDATES[["nodes"]], {"goal": "fastest", "billing": "minute"}, 'no billing by "minute"'),
        (CANDIDATES, {"confidence": 90}, "confidence must be between 0 and 1"),
        (CANDIDATES, {"deadline_s": 0}, "deadline must be a number above 0"),
        (CANDIDATES[["nodes"]], {}, 'no column "cluster_usd_per_hour"'),
        (CANDIDATES.assign(cluster_usd_per_hour=-1), {}, "price must be"),
        (CANDIDATES.assign(cluster_usd_per_hour=[1, None, 3, 4]), {}, "blank in row b"),
        (CANDIDATES[:0], {}, "no configurations"),
    ],
)
def test_impossible_input_is_refused(fitted, candidates, options, cause):
    with pytest.raises(repro.InputError, match=cause):
        repro.recommend(fitted, candidates, **options)


def test_a_model_of_something_else_or_one_that_predicts_no_time_is_refused():
    table = pd.DataFrame({"nodes": [1, 2, 4, 4], "runtime_s": [100, 1, 50, 50]})
    with pytest.raises(repro.InputError, match="0 or less for candidate c"):
        repro.recommend(repro.fit(table, "runtime_s", model="quadratic"), CANDIDATES)
    with pytest.raises(repro.InputError, match="needs a model of runtime_s"):
        repro.recommend(
            repro.fit(table.rename(columns={"runtime_s": "cpu_s"}), "cpu_s", model="quadratic"), CANDIDATES
        )


def test_a_close_call_gives_way_to_a_cluster_that_is_likely_to_make_it():
    fitted = repro.fit(runs(200, noise=100), "runtime_s")
    candidates = CANDIDATES[:3].assign(cluster_usd_per_hour=[1, 1, 9])

    def order(**options):
        return "".join(repro.recommend(fitted, candidates, deadline_s=3050, **options).index)

    assert (order(), order(confidence=0.5), order(confidence=None)) == ("cba", "bca", "bca")
    with pytest.warns(match=r"No candidate has a chance of 90% .* has [67]\d%"):
        assert repro.recommend(fitted, candidates[:2], deadline_s=3050).index[0] == "b"
