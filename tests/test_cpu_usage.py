"""The analysis of the first paper, on planted runs whose answers are known."""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from repro.papers import cpu_usage
from repro.papers.cpu_usage.cpu_protocol import plan
from repro.papers.cpu_usage.study_reading import study_of
from repro.runs.trace_reader import Traces


@cache
def planned_runs():
    rows = [{"part": run.part, **asdict(run.setting)} for run in plan("full").runs.values()]
    columns = ["job", "part", "input_mb", "mappers", "reducers", "cores"]
    return pd.DataFrame(rows).query("job == 'exim'")[columns].rename_axis("run_id").reset_index()


def planted(formula, noise=0.0, seed=0):
    """A study of Exim's runs in the full protocol, with billions of cycles that follow the formula."""
    runs = planned_runs()
    factors = np.random.default_rng(seed).normal(1, noise, len(runs))
    runs = runs.assign(cpu_cycles=1e9 * runs.eval(formula) * factors)
    return study_of(Traces(Path("planted.csv"), {}, runs, pd.DataFrame()))


def test_the_model_never_sees_the_runs_that_it_is_scored_on():
    study = planted("10 + mappers + reducers ** 2")
    study.runs.loc[study.runs["part"] != "grid", "gcycles"] *= 1.25
    assert cpu_usage.compare_models(study).loc["Exim", "quadratic"] == pytest.approx(20)


def test_the_fitted_model_and_the_resampled_one_are_the_same_quadratic():
    study = planted("100 + mappers * reducers", noise=0.05)
    predictions = cpu_usage.predict(cpu_usage.fit_grid(study), study.part("unseen"))
    mape = cpu_usage.mape_pct(cpu_usage.configuration_means(study, predictions))["Exim"]
    assert cpu_usage.compare_models(study).loc["Exim", "quadratic"] == pytest.approx(mape)
    assert cpu_usage.resample(study, 100)["Exim"].mape_pct().interval.value == pytest.approx(mape)


@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        ("5 + mappers ** 2", {"without reducers", "quadratic", "with products"}),
        ("5 + mappers + reducers", {"plane", "quadratic", "with products"}),
        ("5 + mappers * reducers", {"with products"}),
    ],
)
def test_a_rival_is_exact_only_if_it_has_the_planted_terms(formula, exact):
    errors = cpu_usage.compare_models(planted(formula)).loc["Exim"]
    assert set(errors.index[errors < 1e-6]) == exact


def test_errors_are_taken_after_averaging_the_repeats():
    table = pd.DataFrame({"job": "a", "size_group": 1, "mappers": [1, 1, 2, 2], "reducers": 1})
    table = table.assign(actual=[80, 120, 150, 250], predicted=[110, 110, 200, 200])
    means = cpu_usage.configuration_means(planted("mappers"), table)
    assert list(means["error_pct"]) == pytest.approx([10, 0])
    expected = {"mape_pct": 5, "r2": 0.98, "pred25": 1, "rmse": 50**0.5, "rmse_pct": 50**0.5 / 1.5}
    assert cpu_usage.accuracy_scores(means).loc["a"].to_dict() == pytest.approx(expected)


def test_coverage_and_width_are_those_of_the_single_runs():
    table = pd.DataFrame(
        {"job": "a", "actual": [95, 100, 105, 130], "predicted": 100, "low": 90, "high": 110}
    )
    assert list(cpu_usage.interval_scores(table).loc["a"]) == [4, 75, 20]


@pytest.mark.parametrize(("single_runs", "runs_averaged"), [(False, 10), (True, 1)])
def test_the_noise_floor_is_the_error_of_the_true_model(single_runs, runs_averaged):
    floor = cpu_usage.noise_floor_pct(planted("10 + mappers", noise=0.05), "grid", single_runs=single_runs)
    assert floor["Exim"] == pytest.approx(5 * np.sqrt(2 / np.pi / runs_averaged), rel=0.1)


@pytest.mark.parametrize("single_runs", [False, True])
def test_without_repeats_the_noise_floor_is_unknown(single_runs):
    study = planted("10 + mappers", noise=0.05)
    study = replace(study, runs=study.runs.drop_duplicates(["part", "mappers", "reducers"]))
    assert np.isnan(cpu_usage.noise_floor_pct(study, single_runs=single_runs)["Exim"])


def test_the_interval_of_a_mape_holds_the_mean_over_fresh_noise():
    studies = [planted("100 + mappers + reducers", noise=0.05, seed=seed) for seed in range(12)]
    intervals = [cpu_usage.resample(study, 300)["Exim"].mape_pct().interval for study in studies]
    truth = np.mean([interval.value for interval in intervals])
    assert sum(interval.low < truth < interval.high for interval in intervals) >= 10
    assert all(interval.high - interval.low < truth for interval in intervals)


def test_the_resamples_follow_their_seed():
    study = planted("10 + mappers", noise=0.05)
    first, again, other = (
        cpu_usage.resample(study, 200, seed)["Exim"].mape_pct().interval for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_best_possible_r2_is_what_the_true_model_gets():
    study = planted("100 + mappers", noise=0.1)
    unseen = study.part("unseen")
    perfect = unseen.assign(actual=unseen["gcycles"], predicted=100 + unseen["mappers"])
    r2 = cpu_usage.accuracy_scores(cpu_usage.configuration_means(study, perfect)).loc["Exim", "r2"]
    assert cpu_usage.resample(study, 100)["Exim"].best_possible_r2() == pytest.approx(r2, abs=0.07)
    assert r2 < 0.9


@pytest.mark.parametrize(
    ("formula", "noise", "verdict"),
    [
        ("10 + mappers + reducers", 0.02, "reproduced"),
        ("1000 + mappers + reducers", 0.02, "inconclusive"),  # the mean is within 8% too
        ("10 + mappers", 0.02, "inconclusive"),  # and here a model without reducers
        ("10 + mappers * reducers", 0.02, "not reproduced"),
        ("10 + mappers + reducers", 0.4, "inconclusive"),  # even a perfect model would miss
    ],
)
def test_the_bound_of_8_percent_must_tell_the_quadratic_from_its_baselines(formula, noise, verdict):
    study = planted(formula, noise)
    floor = cpu_usage.noise_floor_pct(study)["Exim"]
    assert cpu_usage.error_test(cpu_usage.resample(study, 500), ["Exim"], floor).verdict == verdict


def test_the_spread_is_relative_to_the_lowest_mean():
    study = planted("52 + mappers")  # from 56 to 84
    assert cpu_usage.spread_pct(study, study.part("grid"), "gcycles")["Exim"] == pytest.approx(50)
    assert cpu_usage.resample(study, 100)["Exim"].spread_pct().interval.value == pytest.approx(50)


def test_only_a_setting_that_matters_has_an_effect_above_zero():
    study = planted("100 + mappers", noise=0.05)
    effects = cpu_usage.feature_effects_pct(study).loc["Exim"]
    true_effect = 100 * np.std(range(4, 33, 4)) / 118
    assert true_effect - 1 < effects.loc["mappers", "low"] < true_effect < effects.loc["mappers", "high"]
    assert effects.loc["reducers", "low"] == 0
    assert cpu_usage.dependence_test(study).verdict == "inconclusive"


def test_a_plane_fits_a_plane_and_not_a_valley():
    plane = planted("mappers + 2 * reducers")
    valley = planted("1 + (mappers - 18) ** 2")
    assert cpu_usage.resample(plane, 100)["Exim"].grid_r2("plane").interval.value == pytest.approx(1)
    assert cpu_usage.resample(valley, 100)["Exim"].grid_r2("plane").interval.value == pytest.approx(
        0, abs=1e-9
    )
    assert list(cpu_usage.cost_per_task(plane).loc["Exim"]) == pytest.approx([1, 2])


def test_the_scaling_law_recovers_a_line():
    line = cpu_usage.scaling_law(planted("3 + 0.5 * input_mb")).loc["Exim"]
    expected = {"fixed": 3, "slope": 0.5, "r2": 1, "line_mape_pct": 0, "exponent": 1}
    assert line[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("exponent", "verdict"), [(1, "reproduced"), (2, "not reproduced"), (0.2, "not reproduced")]
)
def test_a_planted_exponent_lies_in_its_interval(exponent, verdict):
    test = cpu_usage.linearity_test(planted(f"3 + input_mb ** {exponent}", noise=0.02))
    assert test.ours.low <= exponent <= test.ours.high
    assert test.verdict == verdict


def test_a_job_that_does_not_grow_is_not_called_linear():
    assert cpu_usage.linearity_test(planted("3 + 0 * input_mb", noise=0.05)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("formula", "right", "wrong"),
    [("mappers + input_mb", "added", "multiplied"), ("mappers * (5 + input_mb)", "multiplied", "added")],
)
def test_each_way_to_other_sizes_is_exact_when_its_assumption_holds(formula, right, wrong):
    ways = cpu_usage.predict_unseen_sizes(planted(formula))
    assert cpu_usage.mape_pct(ways[right])["Exim"] == pytest.approx(0, abs=1e-9)
    assert cpu_usage.mape_pct(ways[wrong])["Exim"] > 5


def test_the_joined_model_gains_only_over_the_part_that_ignores_what_matters():
    study = planted("0.01 * mappers + input_mb", noise=0.05)
    experiments = cpu_usage.resample(study, 300)
    over_quadratic = cpu_usage.gains_at_other_sizes(study, experiments, "quadratic_alone")["Exim"].interval
    over_line = cpu_usage.gains_at_other_sizes(study, experiments, "line_alone")["Exim"].interval
    assert 60 < over_quadratic.low < 75  # it misses 3 and 6 times the size by 67% and 83%
    assert over_line.low < 0 < over_line.high


def test_a_planted_cost_of_spilling_shows_as_too_low_a_prediction():
    study = planted("(mappers + input_mb) * (1 + 0.25 * (input_mb > 128))")
    spilled = np.where(study.runs["input_mb"] > 128, 3, 2)
    counters = pd.DataFrame(
        {"TaskCounter.SPILLED_RECORDS": spilled, "TaskCounter.MAP_OUTPUT_RECORDS": 1},
        index=study.runs["run_id"],
    )
    added = cpu_usage.predict_unseen_sizes(study)["added"]
    table = cpu_usage.errors_by_spilling(study, added, counters).loc["Exim"]
    assert table["mean_error_pct"].to_dict() == pytest.approx({False: 0, True: -20}, abs=1e-6)


def test_a_planted_ratio_of_cores_lies_in_its_interval():
    runs = planted("10 / cores", noise=0.02).part("cores")
    ratio = cpu_usage.one_core_over_two(runs, "gcycles", resamples=1000, seed=0).loc["Exim"]
    assert 1.9 < ratio["low"] < 2 < ratio["high"] < 2.1


def test_the_default_target_is_the_papers_formula_and_not_the_corrected_cycles():
    runs = planned_runs().assign(cpu_cycles_raw=3e9, cpu_cycles=2e9)
    traces = Traces(Path("planted.csv"), {}, runs, pd.DataFrame())
    for target, billions in [("", 3), ("cpu_cycles", 2)]:
        study = study_of(traces, target)
        assert set(study.runs[study.target]) == {billions}
        assert study.is_papers_question
