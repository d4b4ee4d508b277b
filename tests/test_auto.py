"""The default model of one job, on planted laws and against independent libraries."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import repro
from repro.advise.models.gp.encoding import Encoder, MeasuredRange, merge_repeats
from repro.advise.models.gp.process import (
    LEVEL_VARIANCE,
    WITH_FEW_PARAMETERS,
    Evidence,
    Kernel,
    NegativeLogPosterior,
    Posterior,
    Prior,
)
from repro.metrics import mape
from repro.tables.instance_types import specifications
from repro.tables.roles import TargetKind

pytestmark = pytest.mark.filterwarnings(
    "ignore::repro.ExtrapolationWarning", "ignore::repro.AssumptionWarning", "ignore::repro.TooFewRunsWarning"
)
FEATURES = ["nodes", "input_gb", "disk"]
TWO_NUMBERS = np.array([False, False])
AMOUNTS = st.floats(-1e9, 1e9).map(lambda value: round(value, 3))


def planted_runs(count, seed=0, noise=0.03):
    """Runs of a known law, whose noise-free time is in the column `truth`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "nodes": rng.integers(2, 33, count),
            "input_gb": rng.uniform(10, 100, count),
            "disk": rng.choice(["ssd", "hdd"], count),
        }
    )
    table["truth"] = 20 + 30 * table["input_gb"] / table["nodes"] * np.where(table["disk"] == "hdd", 1.5, 1)
    table["runtime_s"] = table["truth"] * rng.lognormal(0, noise, count)
    return table


NEW_RUNS = planted_runs(200, seed=99)


def error_of_fit(train, test=NEW_RUNS):
    fitted = repro.fit(train, "runtime_s", FEATURES)
    return mape(test["truth"], fitted.predict(test))


def log_widths(fitted, configs):
    low, high = fitted.interval(configs).T
    return np.log(high / low)


@pytest.mark.parametrize(("count", "n_seeds", "max_error"), [(10, 3, 0.1), (30, 3, 0.04), (150, 1, 0.02)])
def test_it_recovers_a_planted_law(count, n_seeds, max_error):
    errors = [error_of_fit(planted_runs(count, seed)) for seed in range(n_seeds)]
    assert np.mean(errors) < max_error


@pytest.mark.parametrize(("count", "noise", "n_seeds"), [(15, 0.03, 10), (40, 0.1, 8), (200, 0.2, 2)])
def test_intervals_and_chances_hold_on_new_runs(count, noise, n_seeds):
    new = planted_runs(300, seed=99, noise=noise)
    coverages = []
    for seed in range(n_seeds):
        fitted = repro.fit(planted_runs(count, seed, noise), "runtime_s", FEATURES)
        low, high = fitted.interval(new, 0.9).T
        coverages.append(new["runtime_s"].between(low, high).mean())
        assert fitted.chance_below(new[:1], high[0]) == pytest.approx([0.95], abs=1e-3)
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.05)


@pytest.fixture(scope="module")
def fitted_to_40():
    return repro.fit(planted_runs(40), "runtime_s", FEATURES)


def test_outliers_hardly_move_it(fitted_to_40):
    with_outliers = planted_runs(40)
    with_outliers.loc[[0, 1, 2], "runtime_s"] *= [30, 30, 0.05]
    assert error_of_fit(with_outliers) < mape(NEW_RUNS["truth"], fitted_to_40.predict(NEW_RUNS)) + 0.01


def test_repeats_average_the_noise_out_and_leave_the_interval_of_one_run():
    nodes = np.repeat([1, 2, 4, 8, 16], 100)
    noise = np.random.default_rng(0).lognormal(0, 0.2, 500)
    table = pd.DataFrame({"nodes": nodes, "runtime_s": 100 / nodes * noise})
    table.loc[200, "runtime_s"] = 1e6
    fitted = repro.fit(table, "runtime_s")
    assert fitted.predict({"nodes": 4}) == pytest.approx([25], rel=0.04)
    factor = 1.39  # exp(1.645 * 0.2)
    assert fitted.interval({"nodes": 4})[0] == pytest.approx([25 / factor, 25 * factor], rel=0.07)


@pytest.mark.parametrize("repeats", [[100, 101, 1000], [100, 100, 100, 1000]])
def test_one_outlier_among_few_repeats_is_winsorised(repeats):
    nodes = [1, 4, 8] + [2] * len(repeats)
    table = pd.DataFrame({"nodes": nodes, "runtime_s": [200, 50, 25, *repeats]})
    assert repro.fit(table, "runtime_s").predict({"nodes": 2}) == pytest.approx([100], rel=0.04)


def test_very_many_runs_give_the_law_and_a_rare_category():
    table = planted_runs(3000)
    is_rare = table.index < 4
    table.loc[is_rare, "disk"] = "tape"
    table.loc[is_rare, "runtime_s"] = 5 * table["truth"]
    fitted = repro.fit(table, "runtime_s", FEATURES)
    tape, hdd = fitted.predict(pd.DataFrame({"nodes": 8, "input_gb": 50, "disk": ["tape", "hdd"]}))
    assert tape > 3 * hdd
    assert mape(NEW_RUNS["truth"], fitted.predict(NEW_RUNS)) < 0.015


def test_a_size_that_hardly_varied_is_not_extrapolated_from_its_noise():
    table = planted_runs(20).assign(input_bytes=10**9 + np.arange(20))
    fitted = repro.fit(table, "runtime_s", [*FEATURES, "input_bytes"])
    assert fitted.predict(table.assign(input_bytes=1.01e9)) == pytest.approx(fitted.predict(table), rel=0.01)


def test_one_run_of_zero_seconds_does_not_spoil_the_rest():
    table = planted_runs(40)
    table.loc[0, "runtime_s"] = 0
    assert error_of_fit(table) < 0.05


def test_a_threshold_is_learnt_from_many_runs():
    def with_step(table):
        factor = np.where(table["input_gb"] > 50, 2, 1)
        return table.assign(truth=table["truth"] * factor, runtime_s=table["runtime_s"] * factor)

    assert error_of_fit(with_step(planted_runs(1000)), test=with_step(NEW_RUNS)) < 0.03


@pytest.mark.parametrize("values", [[0, 1, 2, 3, 4, 5], [-5, -3, 0, 1, 4, 6], 1e15 + 1e14 * np.arange(6)])
def test_a_feature_may_be_zero_negative_or_far_from_zero(values):
    steps = (np.array(values) - values[0]) / np.ptp(values)
    table = pd.DataFrame({"x": values, "runtime_s": 100 + 50 * steps})
    fitted = repro.fit(table.drop(3), "runtime_s")
    assert fitted.predict(table.loc[[3]]) == pytest.approx([table["runtime_s"][3]], rel=0.04)
    assert 0 < fitted.predict({"x": -1e9})[0] < np.inf


def test_a_constant_column_changes_nothing_until_it_is_changed():
    train = planted_runs(30).assign(cores=4, zone="a")
    test = planted_runs(50, seed=99).assign(cores=4, zone="a")
    fitted = repro.fit(train, "runtime_s", [*FEATURES, "cores", "zone"])
    assert mape(test["truth"], fitted.predict(test)) < 0.05
    assert log_widths(fitted, test.assign(cores=16)).mean() > 3 * log_widths(fitted, test).mean()


def test_three_rows_give_the_trend_and_a_wide_interval():
    fitted = repro.fit(pd.DataFrame({"nodes": [2, 4, 16], "runtime_s": [400, 200, 50]}), "runtime_s")
    assert fitted.predict({"nodes": 8}) == pytest.approx([100], rel=0.05)
    (low, high), (far_low, far_high) = fitted.interval({"nodes": [8, 128]})
    assert low < 97
    assert high > 103
    assert far_high / far_low > 1.5 * high / low


def test_an_unseen_category_is_a_typical_one_with_a_warning_and_a_wider_interval(fitted_to_40):
    configs = pd.DataFrame({"nodes": 8, "input_gb": 50, "disk": ["ssd", "nvme", "hdd"]})
    with pytest.warns(match='No run had disk "nvme".*typical one'):
        ssd, nvme, hdd = fitted_to_40.predict(configs)
        ssd_width, nvme_width, _ = log_widths(fitted_to_40, configs)
    assert ssd < nvme < hdd
    assert nvme_width > 2 * ssd_width


@pytest.mark.parametrize(
    ("y", "expected", "may_be_negative"),
    [([0, 10, 20, 30, 40], 25, False), ([-20, -10, 0, 10, 20], 5, True), ([7] * 5, 7, False)],
)
def test_a_target_may_be_zero_negative_or_constant(y, expected, may_be_negative):
    fitted = repro.fit(pd.DataFrame({"x": [-2, -1, 0, 1, 2], "y": y}), "y")
    assert fitted.predict({"x": 0.5}) == pytest.approx([expected], rel=0.05)
    bounds = fitted.interval({"x": -5})
    assert np.isfinite(bounds).all()
    assert (bounds < 0).any() == may_be_negative


def test_order_units_and_dtypes_do_not_matter():
    def reversed_in_other_units(table):
        converted = table.assign(input_gb=table["input_gb"] * 1e9, runtime_s=table["runtime_s"] / 60)
        return converted.astype({"nodes": "Int64", "input_gb": object, "disk": "category"})[::-1]

    train = planted_runs(25)
    test = planted_runs(20, seed=99)
    seconds = repro.fit(train, "runtime_s", FEATURES).predict(test)
    fitted = repro.fit(reversed_in_other_units(train), "runtime_s", FEATURES)
    minutes = fitted.predict(reversed_in_other_units(test))[::-1]
    assert 60 * minutes == pytest.approx(seconds, rel=2e-3)


@examples(max_examples=20)
@given(st.lists(st.tuples(AMOUNTS, st.booleans(), st.floats(1e-6, 1e12)), min_size=1, max_size=12), AMOUNTS)
def test_any_positive_runs_give_a_positive_prediction_inside_its_interval(rows, x):
    table = pd.DataFrame(rows, columns=["x", "flag", "y"])
    fitted = repro.fit(table, "y", ["x", "flag"])
    config = {"x": x, "flag": table["flag"][0]}
    low, high = fitted.interval(config)[0]
    assert 0 < low <= fitted.predict(config)[0] <= high < np.inf


def test_a_job_that_is_slow_every_week_keeps_its_usual_time_and_loses_its_certainty():
    seconds = 100 * np.random.default_rng(0).lognormal(0, 0.02, 70)
    seconds[::7] *= 3
    fitted = repro.fit(pd.DataFrame({"nodes": 8, "runtime_s": seconds}), "runtime_s", ["nodes"])
    assert fitted.predict({"nodes": 8}) == pytest.approx([100], rel=0.04)
    assert fitted.interval({"nodes": 8})[0, 1] == pytest.approx(300, rel=0.05)
    assert fitted.chance_below({"nodes": 8}, 200) == pytest.approx([6 / 7], abs=0.01)


def test_the_kernel_is_the_sum_of_scikit_learns_kernels():
    Z = np.random.default_rng(0).normal(size=(6, 2))
    linear = [0.5, 0.6]
    smooth = [0.3, 0.4]
    kernel = Kernel(TWO_NUMBERS, np.log([*linear, *smooth, 1 / 2, 1 / 3, 0.8, 0.1]))
    expected = 9 + 0.8**2 * Matern([2, 3], nu=2.5)(Z)
    for j in range(2):
        column = Z[:, [j]]
        expected += linear[j] ** 2 * column @ column.T + smooth[j] ** 2 * Matern(3, nu=2.5)(column)
    assert kernel(Z, Z) == pytest.approx(expected)
    assert kernel.diagonal(Z) == pytest.approx(expected.diagonal())


def test_the_gradient_is_that_of_the_loss():
    first_runs = planted_runs(8)
    repeats = first_runs.assign(runtime_s=planted_runs(8, seed=1)["runtime_s"])[:3]
    table = pd.concat([first_runs, repeats])
    encoder = Encoder(table[FEATURES], TargetKind.TIME, None, specifications())
    settings = merge_repeats(encoder.encode(table), np.log(table["runtime_s"].to_numpy() / 100))
    prior = Prior(encoder, [], WITH_FEW_PARAMETERS)
    loss = NegativeLogPosterior(prior, settings, np.array([settings.y, -settings.y[::-1]]))
    point = np.linspace(0, 1, len(prior.mean) + len(settings))
    expected = approx_fprime(point, lambda values: loss(values)[0], 1e-6)
    assert loss(point)[1] == pytest.approx(expected, rel=1e-2, abs=1e-2)


def test_the_posterior_of_one_gp_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    settings = merge_repeats(rng.normal(size=(12, 2)), 0.1 * rng.normal(size=12))
    new_Z = rng.normal(size=(5, 2))
    no_additive_terms = [1e-9] * 4
    kernel = Kernel(TWO_NUMBERS, np.log([*no_additive_terms, 1 / 2, 1 / 3, 0.4, 0.1]))
    encoder = Encoder(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), TargetKind.TIME, None, specifications())
    measured = MeasuredRange(encoder, settings.Z)
    posterior = Posterior(
        Evidence(kernel, settings), lambda Z: np.zeros((1, len(Z))), np.ones(1), measured, 0
    )
    posterior.variance_factor = 1  # which makes the Student-t process a Gaussian one

    same_kernel = ConstantKernel(LEVEL_VARIANCE) + 0.4**2 * Matern([2, 3], nu=2.5) + WhiteKernel(0.1**2)
    reference = GaussianProcessRegressor(same_kernel, optimizer=None)
    level = settings.y.mean()
    mean, sd = reference.fit(settings.Z, settings.y - level).predict(new_Z, return_std=True)
    prediction = posterior.predict(new_Z)
    assert prediction.quantile(0.5) == pytest.approx(level + mean, abs=1e-4)
    assert prediction.quantile(0.95) == pytest.approx(level + mean + 1.645 * sd, abs=1e-3)
    assert prediction.cdf(level + mean + 1.645 * sd) == pytest.approx(0.95, abs=1e-3)

    mean, sd = reference.fit(settings.Z[1:], settings.y[1:] - level).predict(settings.Z[:1], return_std=True)
    held_out_means, held_out_variances = posterior.leave_one_out()
    assert held_out_means[0] == pytest.approx(level + mean[0], abs=1e-4)
    assert held_out_variances[0] == pytest.approx(sd[0] ** 2, rel=1e-3)
