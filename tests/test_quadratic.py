from itertools import product

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

import repro
from repro.quadratic import Quadratic

TASKS = ["mappers", "reducers"]
NEW = pd.DataFrame({"mappers": [5, 17, 30], "reducers": [31, 6, 19]})


def truth(table):
    return (
        50
        + 2 * table["mappers"]
        - 0.03 * table["mappers"] ** 2
        - table["reducers"]
        + 0.05 * table["reducers"] ** 2
    )


def grid(noise=0.0, repeats=1, seed=0):
    runs = pd.DataFrame([*product(range(4, 33, 4), repeat=2)] * repeats, columns=TASKS)
    return runs.assign(cycles=truth(runs) + np.random.default_rng(seed).normal(0, noise, len(runs)))


def quadratic(runs, features=TASKS):
    return repro.fit(runs, "cycles", features, model="quadratic")


def test_planted_coefficients_are_recovered_in_the_papers_order():
    fitted = quadratic(grid())
    table = fitted.coefficients()
    assert list(table.index) == ["constant", "mappers", "mappers²", "reducers", "reducers²"]
    assert list(table["coefficient"]) == pytest.approx([50, 2, -0.03, -1, 0.05])
    assert fitted.predict(NEW) == pytest.approx(truth(NEW))
    assert "cycles = 50 + 2 mappers - 0.03 mappers² - 1 reducers + 0.05 reducers²" in repr(fitted)


def test_coefficients_solve_the_papers_normal_equations():
    runs = grid(noise=3)
    m, r = runs["mappers"], runs["reducers"]
    h = np.column_stack([np.ones(len(runs)), m, m**2, r, r**2])
    expected = np.linalg.inv(h.T @ h) @ h.T @ runs["cycles"]  # Eq. 4
    assert quadratic(runs).coefficients()["coefficient"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("interactions", [False, True])
def test_intervals_are_those_of_least_squares_on_the_raw_terms(interactions):
    runs = grid(noise=3, repeats=2)
    formula = "cycles ~ mappers + I(mappers**2) + reducers + I(reducers**2)"
    plain = ols(formula + " + I(mappers * reducers)" * interactions, runs).fit()
    fitted = repro.fit(runs, "cycles", TASKS, model=Quadratic(interactions))
    table, frame = fitted.coefficients(0.8), plain.get_prediction(NEW).summary_frame(alpha=0.2)
    assert table[["low", "high"]].to_numpy() == pytest.approx(plain.conf_int(0.2).to_numpy())
    assert table["p_value"].to_numpy() == pytest.approx(plain.pvalues.to_numpy())
    assert fitted.interval(NEW, 0.8) == pytest.approx(frame[["obs_ci_lower", "obs_ci_upper"]].to_numpy())
    assert fitted.interval(NEW, 0.8, of="mean") == pytest.approx(
        frame[["mean_ci_lower", "mean_ci_upper"]].to_numpy()
    )


def test_the_interval_holds_its_share_of_new_runs():
    new = grid(noise=3, repeats=50, seed=1)
    low, high = quadratic(grid(noise=3, repeats=10)).interval(new).T
    assert new["cycles"].between(low, high).mean() == pytest.approx(0.9, abs=0.03)


def test_any_numeric_features_work_even_terabytes_beside_fractions():
    runs = pd.DataFrame(
        product([1e12, 2e12, 5e12], [0.1, 0.5, 0.8], [-2, 0, 3]), columns=["size", "spill %", "x"]
    )
    runs["size"] = runs["size"].astype("int64")  # its square overflows an integer
    runs["cycles"] = 7 + 3e-24 * runs["size"].astype(float) ** 2 + 4 * runs["spill %"] - runs["x"] ** 2
    fitted = quadratic(runs, ["size", "spill %", "x"])
    assert fitted.predict({"size": 4 * 10**12, "spill %": 0.25, "x": 1}) == pytest.approx([7 + 48 + 1 - 1])
    assert fitted.coefficients().loc["size²", "coefficient"] * 1e24 == pytest.approx(3)


def test_the_order_of_rows_and_columns_does_not_matter():
    runs = grid(noise=3)
    mixed = quadratic(runs.sample(frac=1, random_state=0), TASKS[::-1])
    assert mixed.predict(NEW[TASKS[::-1]]) == pytest.approx(quadratic(runs).predict(NEW))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([(4, 4), (8, 12), (12, 8), (16, 16)] * 10, "5 terms.*these runs have 4. Repeats do not count"),
        (list(product([4, 8, 12, 16], [4, 8])), "3 distinct values of it; these runs have 2"),
        (list(product([4, 8, 12, 16, 20], [4])), "quadratic in reducers.*these runs have 1"),
        ([(n, 2 * n) for n in range(1, 20)], "mappers, reducers change together"),
    ],
)
def test_too_few_distinct_settings_is_a_clear_error(settings, cause):
    runs = pd.DataFrame(settings, columns=TASKS)
    with pytest.raises(repro.InputError, match=cause):
        quadratic(runs.assign(cycles=truth(runs)))


def test_an_exact_fit_predicts_but_has_no_interval():
    fitted = quadratic(pd.DataFrame({"x": [1, 2, 3], "cycles": [1, 4, 9]}), ["x"])
    assert fitted.predict({"x": 2.5}) == pytest.approx([6.25])
    with pytest.raises(repro.InputError, match="at least one more run"):
        fitted.interval({"x": 2.5})
    assert "Too few settings to cross-validate" in fitted.summary()


def test_a_category_is_refused_by_name():
    with pytest.raises(repro.InputError, match=r'disk is "ssd" in row 0.*numeric features only'):
        quadratic(grid().assign(disk="ssd"), ["mappers", "disk"])
