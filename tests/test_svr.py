import numpy as np
import pandas as pd
import pytest

import repro
from repro.metrics import mape
from repro.svr import select_stepwise

FEATURES = ["input_bytes", "nodes", "cpu_model", "sort_mb", "idle"]


def runs(count, seed, noise=0.02):
    """Time grows with input per node, depends on the CPU, and is least at a middling buffer."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"input_bytes": rng.uniform(1e9, 5e10, count), "nodes": rng.integers(2, 11, count)})
    table = table.assign(
        cpu_model=rng.choice(["new", "old"], count), sort_mb=rng.choice([25, 50, 100, 200, 400], count)
    )
    work = table["input_bytes"] / table["nodes"] / 1e7 * table["cpu_model"].map({"new": 1, "old": 1.3})
    runtime_s = work * np.exp(0.3 * np.log(table["sort_mb"] / 100) ** 2) * rng.lognormal(0, noise, count)
    return table.assign(idle=rng.normal(size=count), runtime_s=runtime_s)


@pytest.mark.filterwarnings("ignore:.*extrapolation")
@pytest.mark.parametrize("seed", [0, 1])
def test_it_finds_a_curved_kernel_and_drops_the_feature_that_does_nothing(seed):
    fitted, new = repro.fit(runs(80, seed), "runtime_s", FEATURES, model="svr"), runs(200, 99, noise=0)
    assert mape(new["runtime_s"], fitted.predict(new)) < 0.05
    assert fitted.estimator.features_ == ("input_bytes", "nodes", "cpu_model", "sort_mb")
    assert fitted.estimator.kernel_["kernel"] != "linear"


def test_on_pure_noise_its_cross_validated_error_is_no_better_than_the_means():
    """A search that had seen the held-out runs would find something in them."""
    noise = runs(14, 0).assign(runtime_s=np.random.default_rng(1).lognormal(3, 0.5, 14))
    errors = repro.fit(pd.concat([noise] * 3), "runtime_s", FEATURES[:3], model="svr").cross_validate()
    assert errors.loc["model", "r2"] < 0.05


def test_order_and_repeats_do_not_change_it():
    table = runs(20, 0)
    tables = (table, pd.concat([table] * 2).sample(frac=1, random_state=0))
    first, second = (
        repro.fit(each, "runtime_s", FEATURES[:3], model="svr").predict(table) for each in tables
    )
    assert first == pytest.approx(second)


def test_zero_and_negative_values_and_a_constant_feature_are_taken_as_they_are():
    table = pd.DataFrame({"x": np.arange(-5, 6), "same": 1, "y": np.arange(-5, 6) * 2.0})
    assert repro.fit(table, "y", ["x", "same"], model="svr").predict({"x": 0.5, "same": 1}) == pytest.approx(
        [1], abs=0.2
    )


def test_a_dropped_feature_can_be_taken_back():
    errors = {"abcd": 9, "bcd": 8, "cd": 7, "d": 6, "ad": 5}
    assert select_stepwise(tuple("abcd"), lambda features: errors.get("".join(features), 10)) == ("a", "d")


def test_what_it_cannot_do_is_named():
    with pytest.raises(repro.InputError, match="at least 3 distinct settings; these runs have 2"):
        repro.fit(runs(2, 0), "runtime_s", FEATURES, model="svr")
    table = runs(12, 0)
    fitted = repro.fit(table, "runtime_s", ["input_bytes", "cpu_model"], model="svr")
    with pytest.raises(repro.InputError, match='No run had cpu_model "newer"'):
        fitted.predict(table.assign(cpu_model="newer"))
    with pytest.raises(repro.InputError, match="cannot take 0"), pytest.warns(match="extrapolation"):
        fitted.predict(table.assign(input_bytes=0))


def test_a_single_zero_does_not_stop_cross_validation():
    table = pd.DataFrame({"reducers": range(8), "runtime_s": np.arange(8) + 10.0})
    assert repro.fit(table, "runtime_s", model="svr").cross_validate().loc["model", "mape"] < 0.1
