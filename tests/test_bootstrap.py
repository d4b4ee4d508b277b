"""The one bootstrap, and the verdict that follows from its interval."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from repro import InputError
from repro.claims import Comparison, deciding
from repro.metrics import Estimate, average, bootstrap, largest, noise_floor
from repro.study import cell_means


def mean(rows):
    return rows["actual"].mean()


def settings(values):
    return pd.DataFrame({"actual": values}).reset_index(names="setting")


def test_on_a_large_sample_it_agrees_with_scipy():
    values = np.random.default_rng(0).lognormal(size=300)
    theirs = stats.bootstrap((values,), np.mean, method="percentile", random_state=0).confidence_interval
    ours = bootstrap(settings(values), mean, over="setting", resamples=9999)
    assert (ours.value, *ours.interval) == pytest.approx((values.mean(), *theirs), rel=0.015)


def test_from_five_values_it_still_holds_the_truth_about_nine_times_in_ten():
    samples = np.random.default_rng(0).normal(0, 1, (300, 5))
    intervals = [bootstrap(settings(each), mean, over="setting", resamples=500).interval for each in samples]
    assert (
        np.mean([low < 0 < high for low, high in intervals]) > 0.88
    )  # a plain percentile interval holds 83%


def test_at_fixed_settings_the_noise_of_two_repeats_gives_an_interval_that_holds_the_truth():
    rng = np.random.default_rng(0)
    held = []
    for seed in range(200):
        runs = pd.DataFrame({"job": "a", "setting": [0, 1, 2] * 2, "actual": rng.normal(100, 5, 6)})
        low, high = bootstrap(
            cell_means(runs, ["setting"]), mean, noise=True, resamples=500, seed=seed
        ).interval
        held.append(low < 100 < high)
    assert 0.9 < np.mean(held) < 0.99


def test_a_setting_is_drawn_with_all_its_rows_however_many_they_are():
    table = pd.DataFrame({"setting": [0, 0, 0, 1, 1, 2, 3, 4], "actual": [-2, 1, 1, 5, -5, 0, 0, 0]})
    assert bootstrap(table, mean, over="setting").interval == (0, 0)
    assert bootstrap(table, lambda rows: rows["actual"].max(), over="setting").interval == (0, 5)


def test_figures_of_the_same_rows_are_paired_and_those_of_other_rows_are_not():
    table = settings(np.random.default_rng(0).normal(size=20))
    first = bootstrap(table, mean, over="setting")
    shifted = bootstrap(table.assign(actual=table["actual"] + 1), mean, over="setting")
    other_rows = bootstrap(table.set_axis(range(20, 40)), mean, over="setting")
    assert (shifted - first).interval == pytest.approx((1, 1))
    assert (other_rows - first).interval[1] > 0.3
    assert bootstrap(table, mean, over="setting", seed=1).interval != first.interval


def test_draws_that_disagree_widen_the_interval():
    table = pd.concat(settings([value] * 5).assign(draw=draw) for draw, value in enumerate([1, 2, 3, 6]))
    estimate = bootstrap(table, mean, over="setting")
    assert estimate.value == 3
    assert estimate.interval == pytest.approx((1, 6), abs=0.3)


def test_fresh_noise_does_not_raise_a_worst_error():
    cells = settings([100.0] * 20).assign(predicted=110.0, relative_se=0.05)
    worst = bootstrap(cells, lambda rows: (rows["predicted"] - rows["actual"]).abs().max(), noise=True)
    assert worst.interval[0] < 7 < worst.value == 10
    exact = bootstrap(cells, lambda rows: (rows["actual"] - 100).abs().max(), noise=True)
    assert exact.interval[0] == 0


def test_the_noise_floor_is_the_error_of_the_true_model():
    cells = settings([100.0] * 200).assign(relative_se=0.05)
    floor = noise_floor(cells, lambda rows: (rows["predicted"] / rows["actual"] - 1).abs().mean())
    assert floor == pytest.approx(0.05 * math.sqrt(2 / math.pi), rel=0.02)


def test_too_few_runs_give_no_interval_and_too_few_resamples_an_error():
    assert f"{bootstrap(settings([1, 2, 3, 6]), mean, over='setting')}" == "3.0% (no interval)"
    single_runs = cell_means(settings(range(1, 10)).assign(job="a"), ["setting"])
    assert math.isnan(bootstrap(single_runs, mean, noise=True).interval[0])
    with pytest.raises(InputError, match="at least 100"):
        bootstrap(single_runs, mean, resamples=10)


def test_estimates_are_combined_in_each_resample():
    up, down = Estimate(1, np.linspace(0, 2, 201)), Estimate(1, np.linspace(2, 0, 201))
    assert average([up, down]).interval == pytest.approx((1, 1))
    assert largest([up, down]).interval == pytest.approx((1, 1.98), abs=0.01)
    assert f"{100 * up} or {up:.2f}" == "100.0% (5.0 to 195.0) or 1.00"


def under_8(value, low, high, **options):
    return Comparison("MAPE", Estimate(value, np.repeat([low, high], 50)), below=8, **options)


@pytest.mark.parametrize(
    ("comparison", "verdict", "doubt"),
    [
        (under_8(3, 2, 4), "reproduced", ""),
        (under_8(12, 9, 15), "not reproduced", ""),
        (under_8(8.9, 4, 14), "inconclusive", "holds the bound"),
        (under_8(7, 6, 8), "inconclusive", "holds the bound"),
        (under_8(3, math.nan, math.nan), "inconclusive", "too few"),
        (under_8(12, 9, 15, noise_floor=10), "inconclusive", "perfect model at about 10.0%"),
        (under_8(12, 9, 15, noise_floor=2), "not reproduced", ""),
        (under_8(3, 2, 4, above=1), "reproduced", ""),
        (under_8(3, 2, 4, above=5), "not reproduced", ""),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(comparison, verdict, doubt):
    assert comparison.verdict == verdict
    assert doubt in comparison.doubt
    assert bool(doubt) == bool(comparison.doubt)


def test_the_weakest_of_several_comparisons_decides():
    good, near, unsure, bad = (under_8(*ours) for ours in [(3, 2, 4), (6, 5, 7), (5, 1, 9), (12, 9, 15)])
    assert deciding([good, near]) is near
    assert deciding([good, unsure, near]) is unsure
    assert deciding([unsure, bad]) is bad
