"""`repro.recommend`, and `repro.ask`, which fits a model and calls it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import repro
from repro.notebook import job_plots

# 5400, 3000, 1800 and 1800 s on 1, 2, 3 and 4 nodes at a dollar an hour each.
CANDIDATES = pd.DataFrame({"nodes": [1, 2, 3, 4], "cluster_usd_per_hour": [1, 2, 3, 4]}, index=list("abcd"))


def planted_runs(repeats, noise_s):
    nodes = np.repeat([1, 2, 3, 4], repeats)
    noise = np.random.default_rng(0).normal(0, noise_s, len(nodes))
    return pd.DataFrame({"nodes": nodes, "runtime_s": 9000 - 4200 * nodes + 600 * nodes**2 + noise})


def fit_quadratic(runs, target="runtime_s"):
    return repro.fit(runs, target, model="quadratic")


def order_of(ranked):
    return "".join(ranked.index)


@pytest.fixture(scope="module")
def fitted():
    return fit_quadratic(planted_runs(2, noise_s=0))


@pytest.mark.parametrize(
    ("options", "order", "costs"),
    [
        ({}, "cabd", [1.5, 1.5, 3000 / 1800, 2]),  # the faster wins the tie
        ({"billing": "hour"}, "bacd", [2, 2, 3, 4]),
        ({"billing": "hour", "deadline_s": 2000}, "cdba", [3, 4, 2, 2]),
        ({"goal": "fastest"}, "cdba", [1.5, 2, 3000 / 1800, 1.5]),  # the cheaper wins the tie
    ],
)
def test_the_order_and_the_costs_are_those_worked_by_hand(fitted, options, order, costs):
    before = CANDIDATES.copy()
    ranked = repro.recommend(fitted, CANDIDATES, **options)
    assert order_of(ranked) == order
    assert list(ranked["cost_usd"]) == pytest.approx(costs)
    pd.testing.assert_frame_equal(CANDIDATES, before)


def test_the_fastest_needs_no_price(fitted):
    ranked = repro.recommend(fitted, CANDIDATES[["nodes"]], goal="fastest")
    assert list(ranked["predicted_s"]) == pytest.approx([1800, 1800, 3000, 5400])
    assert ranked[["cost_usd", "deadline_chance"]].isna().all(axis=None)


def test_if_nothing_meets_the_deadline_the_fastest_comes_first_with_a_warning(fitted):
    message = "No candidate is predicted to meet the deadline of 10 min"
    with pytest.warns(repro.DeadlineWarning, match=message):
        ranked = repro.recommend(fitted, CANDIDATES, deadline_s=600)
    assert order_of(ranked) == "cdba"


def test_the_chance_of_meeting_the_deadline_is_that_of_the_planted_noise():
    fitted = fit_quadratic(planted_runs(500, noise_s=200))
    ranked = repro.recommend(fitted, CANDIDATES, deadline_s=2000, confidence=0.5)
    assert ranked.loc["c", "deadline_chance"] == pytest.approx(0.841, abs=0.03)  # one standard deviation
    assert list(ranked.loc["c", ["low_s", "high_s"]]) == pytest.approx([1800 - 329, 1800 + 329], abs=25)
    assert ranked.loc["a", "deadline_chance"] < 1e-6


def test_the_chance_from_held_out_residuals_is_that_of_the_planted_noise():
    nodes = np.tile(range(1, 41), 25)
    runs = pd.DataFrame({"nodes": nodes, "runtime_s": np.random.default_rng(0).normal(1000 - nodes, 50)})
    fitted = repro.fit(runs, "runtime_s", model=LinearRegression())
    # The limits are one standard deviation below and above the mean of 980 s.
    assert fitted.chance_below({"nodes": 20}, 930)[0] == pytest.approx(0.159, abs=0.03)
    assert fitted.chance_below({"nodes": 20}, 1030)[0] == pytest.approx(0.841, abs=0.03)


def test_with_too_few_runs_for_an_interval_it_still_ranks():
    fitted = fit_quadratic(planted_runs(1, noise_s=0)[:3])
    with pytest.warns(repro.TooFewRunsWarning, match="left blank"):
        ranked = repro.recommend(fitted, CANDIDATES[:3], deadline_s=4000)
    assert order_of(ranked) == "cba"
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


def test_a_model_that_predicts_a_negative_time_is_refused():
    runs = pd.DataFrame({"nodes": [1, 2, 4, 4], "runtime_s": [100, 1, 50, 50]})
    with pytest.raises(repro.InputError, match="0 or less for candidate c"):
        repro.recommend(fit_quadratic(runs), CANDIDATES)


def test_a_model_of_another_target_is_refused():
    runs = planted_runs(2, noise_s=0).rename(columns={"runtime_s": "cpu_s"})
    with pytest.raises(repro.InputError, match="needs a model of runtime_s"):
        repro.recommend(fit_quadratic(runs, "cpu_s"), CANDIDATES)


def test_a_cheap_cluster_that_may_be_late_ranks_below_a_safe_one():
    fitted = repro.fit(planted_runs(200, noise_s=100), "runtime_s")
    candidates = CANDIDATES[:3].assign(cluster_usd_per_hour=[1, 1, 9])

    def order(**options):
        return order_of(repro.recommend(fitted, candidates, deadline_s=3050, **options))

    assert order() == "cba"
    assert order(confidence=0.5) == "bca"
    assert order(confidence=None) == "bca"
    with pytest.warns(repro.DeadlineWarning, match=r"No candidate has a chance of 90% .* is [67]\d%"):
        ranked = repro.recommend(fitted, candidates[:2], deadline_s=3050)
    assert order_of(ranked) == "ba"


@pytest.mark.parametrize(
    ("candidates", "options", "goal", "order"),
    [
        (CANDIDATES, {}, "cheapest", "cabd"),
        (CANDIDATES[["nodes"]][:3], {}, "fastest", "cba"),
        (CANDIDATES, {"goal": "fastest"}, "fastest", "cdba"),
        (CANDIDATES, {"billing": "hour"}, "cheapest", "bacd"),
        (CANDIDATES, {"deadline_s": 2000}, "cheapest", "cdba"),
        (CANDIDATES, {"startup_s": 3600}, "cheapest", "abcd"),  # $2.50, $3.67, $4.50 and $6
    ],
)
def test_ask_ranks_by_cost_if_there_are_prices_and_else_by_time(candidates, options, goal, order):
    runs = pd.DataFrame({"nodes": [1, 2, 3, 4] * 2, "minutes": [90, 50, 30, 30] * 2})
    answer = repro.ask(runs, "minutes", candidates=candidates, model="quadratic", **options)
    assert answer.goal == goal
    assert order_of(answer.ranked) == order
    assert answer.ranked.loc["a", "predicted_s"] == pytest.approx(5400)


def test_too_many_candidates_are_refused():
    with pytest.raises(repro.InputError, match="makes 100,001 candidates, and the limit is 100,000"):
        repro.ask(planted_runs(1, noise_s=0), choices={"nodes": range(100_001)})


def test_a_target_that_is_no_time_is_ranked_by_its_lowest_unless_there_is_a_deadline():
    runs = planted_runs(1, noise_s=0)[:3].rename(columns={"runtime_s": "cpu_s"})
    assert str(repro.ask(runs, "CPU s")).startswith("3 nodes: the lowest cpu_s")
    with pytest.raises(repro.InputError, match="A cost needs the running time"):
        repro.ask(runs, "cpu_s", deadline_s=600)


def test_the_plot_labels_a_few_candidates_with_the_settings_that_differ():
    runs = pd.DataFrame({"nodes": [2, 4, 8], "runtime_s": [400, 210, 120]})
    candidates = pd.DataFrame({"nodes": [2, 4, 8], "disk": "ssd", "cluster_usd_per_hour": [2, 4, 8]})
    ranked = repro.recommend(repro.fit(runs, "runtime_s"), candidates)
    (ax,) = job_plots.cost_against_time(ranked, None, "made up").axes
    assert [text.get_text() for text in ax.texts] == ["nodes 2", "nodes 4", "nodes 8"]
