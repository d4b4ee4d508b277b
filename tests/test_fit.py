import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import repro


@pytest.fixture
def runs():
    nodes = np.repeat([1, 2, 3, 4, 5, 6], 2)
    return pd.DataFrame({"nodes": nodes, "disk": ["ssd", "hdd"] * 6, "runtime_s": 10.0 * nodes + [0, 5] * 6})


def test_the_constant_model_predicts_the_mean(runs):
    assert repro.fit(runs, "runtime_s", model="constant").predict({"nodes": 2}) == pytest.approx([37.5])


def test_a_regressor_is_copied_and_gets_categories_encoded(runs):
    regressor = LinearRegression()
    fitted = repro.fit(runs, "runtime_s", ["nodes", "disk"], model=regressor)
    assert fitted.predict({"disk": "hdd", "nodes": 2.5}) == pytest.approx([30])
    assert not hasattr(regressor, "coef_")
    with pytest.raises(repro.InputError, match=r'No run had disk "sdd"\. Did you mean'):
        fitted.predict({"disk": "sdd", "nodes": 2})


@pytest.mark.parametrize(
    "configs", [{"nodes": [2, 4]}, [{"nodes": 2}, {"nodes": 4}], pd.DataFrame({"nodes": [2, 4]})]
)
def test_configurations_may_be_a_table_or_dicts(runs, configs):
    assert repro.fit(runs, "runtime_s", model="quadratic").predict(configs) == pytest.approx([22.5, 42.5])


def test_default_features_are_the_usual_ones_that_vary_or_else_the_users_own(runs):
    assert repro.fit(runs.assign(mappers=4, cpu_s=runs["runtime_s"]), "runtime_s").features == ["nodes"]
    own = runs.rename(columns={"nodes": "workers"}).drop(columns="disk").assign(run_id=range(12))
    assert repro.fit(own, "runtime_s").features == ["workers"]


def test_only_succeeded_runs_with_a_target_are_learnt_from(runs):
    extra = pd.DataFrame(
        {"nodes": [1, 2, 3], "runtime_s": [999, 999, None], "status": ["FAILED", "killed", ""]}
    )
    table = pd.concat([runs, extra])  # its index repeats, too
    with pytest.warns(match="Left out 3 of 15 runs: 2 did not succeed, and 1 have no runtime_s"):
        fitted = repro.fit(table, "runtime_s", model="quadratic")
    assert fitted.predict({"nodes": 1}) == pytest.approx([12.5])


def test_mixing_jobs_is_warned_of(runs):
    with pytest.warns(match="2 different jobs"):
        repro.fit(runs.assign(job=["a", "b"] * 6), "runtime_s")


def test_extrapolation_is_warned_of(runs):
    with pytest.warns(match="nodes is outside its measured range, 1 to 6"):
        assert repro.fit(runs, "runtime_s", model="quadratic").predict({"nodes": 10}) == pytest.approx(
            [102.5]
        )


def test_the_table_is_left_unchanged(runs):
    before = runs.copy()
    repro.fit(runs, "runtime_s").interval(runs)
    pd.testing.assert_frame_equal(runs, before)


def test_cross_validation_holds_repeats_out_together():
    runs = pd.DataFrame({"nodes": [1, 1, 2, 2, 4, 4], "runtime_s": [10, 10, 20, 20, 40, 40]})
    fitted = repro.fit(runs, "runtime_s", model=KNeighborsRegressor(1))
    # The nearest other setting predicts 20, 10 and 20; the mean of the others 30, 25 and 15.
    errors = fitted.cross_validate()["mape"]
    assert errors["model"] == pytest.approx((1 + 0.5 + 0.5) / 3)
    assert errors["mean"] == pytest.approx((2 + 0.25 + 0.625) / 3)
    assert "66.7%, against 95.8% for the mean" in fitted.summary()


def test_a_model_without_intervals_gets_them_from_held_out_residuals():
    rng = np.random.default_rng(0)
    old, new = (pd.DataFrame({"nodes": np.tile(range(1, 41), 20)}) for _ in range(2))
    for table in (old, new):
        table["runtime_s"] = 100 + table["nodes"] + rng.exponential(5, len(table))
    low, high = repro.fit(old, "runtime_s", model=LinearRegression()).interval(new, 0.8).T
    assert new["runtime_s"].between(low, high).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: repro.fit(r, "runtime"), 'no column "runtime". Did you mean "runtime_s"'),
        (lambda r: repro.fit(r, "runtime_s", ["node"]), 'Did you mean "nodes"'),
        (lambda r: repro.fit(r, "runtime_s", ["runtime_s"]), "not the target"),
        (lambda r: repro.fit(r, "runtime_s", model="quadratc"), 'Did you mean "quadratic"'),
        (lambda r: repro.fit(r, "runtime_s", model=LinearRegression), "such as Ridge"),
        (lambda r: repro.fit("runs.csv", "runtime_s"), "repro.read_runs"),
        (lambda r: repro.fit(r, "disk"), 'disk is "ssd" in row 0.*must be numeric'),
        (lambda r: repro.fit(r.assign(status="lost"), "runtime_s"), 'known outcome: status is "lost"'),
        (lambda r: repro.fit(r.assign(status="failed"), "runtime_s"), "No succeeded run"),
        (lambda r: repro.fit(r.assign(runtime_s=np.inf), "runtime_s"), "not a finite number"),
        (lambda r: repro.fit(r.assign(runtime_s=pd.Timedelta("1s")), "runtime_s"), "dates or durations"),
        (lambda r: repro.fit(r.assign(nodes=np.nan), "runtime_s", ["nodes"]), "Every run lacks nodes"),
        (
            lambda r: repro.fit(r.replace({"nodes": {3: "N/A"}}), "runtime_s", model="constant"),
            '"N/A" in row 4',
        ),
        (lambda r: repro.fit(r.assign(nodes=2), "runtime_s"), "no feature that varies"),
        (lambda r: repro.fit(r, "runtime_s").predict({"mappers": 2}), 'no column "nodes"'),
        (lambda r: repro.fit(r, "runtime_s").predict({"nodes": "two"}), 'nodes is "two"'),
        (lambda r: repro.fit(r, "runtime_s").interval(r, 90), "between 0 and 1"),
        (
            lambda r: repro.fit(r, "runtime_s", model="constant").interval(r, 0.99),
            "too few for a 99% interval",
        ),
        (lambda r: repro.fit(r, "runtime_s", model="constant").coefficients(), "no table of coefficients"),
    ],
)
def test_a_mistake_is_named(runs, call, cause):
    with pytest.raises(repro.InputError, match=cause):
        call(runs)


def test_an_interval_goes_below_zero_only_for_a_target_that_does():
    runs = pd.DataFrame({"nodes": range(1, 21), "runtime_s": [1.0, 2.0, 3.0, 100.0] * 5})
    low, high = repro.fit(runs, "runtime_s", model="constant").interval({"nodes": 5})[0]
    assert low == 0
    assert high > 90
    changes = runs.assign(change=runs["runtime_s"] - 2)
    low, _ = repro.fit(changes, "change", ["nodes"], model="constant").interval({"nodes": 5})[0]
    assert low < -40


def test_runs_with_a_blank_feature_are_left_out_with_a_warning():
    runs = pd.DataFrame({"nodes": [2, None, 8, 16], "runtime_s": [900, 500, 300, 300]})
    with pytest.warns(repro.DataWarning, match="Left out 1 of 4 runs, which have no nodes"):
        assert repro.fit(runs, "runtime_s", model="constant").predict({"nodes": 8}) == pytest.approx([500])
