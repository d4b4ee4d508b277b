from itertools import product

import numpy as np
import pandas as pd
import pytest

import repro
from repro.metrics import mape

# To fill in a cell is to borrow it, and each job of a large matrix would be warned of that.
pytestmark = pytest.mark.filterwarnings(
    "ignore::repro.ExtrapolationWarning", "ignore::repro.AssumptionWarning"
)


def planted(jobs, configs, rank, seed, noise=0.0):
    """Every cell of a matrix whose logarithm is two offsets plus a product of this rank."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(5, 1, (jobs, 1)) + rng.normal(0, 0.5, configs)
    logs += rng.normal(0, 0.5, (jobs, rank)) @ rng.normal(0, 0.5, (rank, configs))
    cells = pd.DataFrame(product([f"job{n}" for n in range(jobs)], range(configs)), columns=["job", "config"])
    return cells.assign(truth=np.exp(logs.ravel()), runtime_s=np.exp(rng.normal(logs.ravel(), noise)))


def uv(runs, features=("config",)):
    return repro.fit(runs, "runtime_s", features, model="uv", job="job")


@pytest.mark.parametrize(("rank", "seed"), [(2, 0), pytest.param(3, 1, marks=pytest.mark.slow)])
def test_a_large_matrix_is_recovered_from_4_percent_of_its_cells(rank, seed):
    cells = planted(600, 500, rank, seed, noise=0.01)
    known = cells.sample(frac=0.04, random_state=seed)
    fitted, hidden = uv(known), cells.drop(known.index)
    assert mape(hidden["truth"], fitted.predict(hidden)) < 0.02
    assert fitted.estimator.rank_ == rank
    assert "600 jobs × 500 configurations with 4.0% known" in repr(fitted)


def test_noise_is_not_taken_for_structure():
    cells = planted(40, 30, 0, seed=0, noise=0.1)
    assert uv(cells.sample(frac=0.5, random_state=0)).estimator.rank_ == 0


def test_a_new_job_is_predicted_better_the_more_it_is_profiled():
    cells = planted(30, 40, 2, seed=0, noise=0.02)
    history, new = cells[cells["job"] != "job0"], cells[cells["job"] == "job0"]
    one, eight = (mape(new["truth"][8:], uv(pd.concat([history, new[:n]])).predict(new[8:])) for n in (1, 8))
    assert eight < 0.03 < one


def test_by_hand_a_job_twice_as_slow_on_a_sample_is_twice_as_slow_at_full_size():
    rows = [("old", 1, "a", 10), ("old", 8, "a", 70), ("old", 8, "b", 90), ("new", 1, "a", 20)]
    fitted = uv(pd.DataFrame(rows, columns=["job", "size", "cpu_model", "runtime_s"]), ["size", "cpu_model"])
    full = pd.DataFrame({"job": "new", "size": 8, "cpu_model": ["a", "b"]})
    assert fitted.predict(full) == pytest.approx([140, 180], rel=1e-3)
    with pytest.raises(repro.InputError, match=r"cannot predict job=new, size=1\.0, cpu_model=b"):
        fitted.predict({"job": "new", "size": 1, "cpu_model": "b"})
    with pytest.raises(repro.InputError, match=r'No run had job "other"\. Profile that job first'):
        fitted.predict(full.assign(job="other"))


def test_a_job_that_shares_no_configuration_with_the_others_is_not_guessed():
    rows = [("old", 1, 10), ("old", 2, 20), ("new", 3, 500)]
    fitted = uv(pd.DataFrame(rows, columns=["job", "config", "runtime_s"]))
    with pytest.raises(repro.InputError, match="cannot predict job=new, config=2"):
        fitted.predict({"job": "new", "config": 2})


def test_its_interval_is_a_factor_that_holds_its_share_of_hidden_cells():
    cells = planted(25, 25, 1, seed=0, noise=0.1)
    known = cells.sample(frac=0.6, random_state=0)
    fitted, hidden = uv(known), cells.drop(known.index)
    low, high = fitted.interval(hidden).T
    assert hidden["runtime_s"].between(low, high).mean() == pytest.approx(0.9, abs=0.06)
    assert high / low == pytest.approx(high[0] / low[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda cells: repro.fit(cells.drop(columns="job"), "runtime_s", ["config"], model="uv"),
            'job="job"',
        ),
        (lambda cells: uv(cells[:5]), "at least 2"),
        (
            lambda cells: repro.fit(cells.assign(spills=0), "spills", ["config"], model="uv", job="job"),
            "cannot take a target of 0",
        ),
    ],
)
def test_what_it_cannot_do_is_named(call, cause):
    with pytest.raises(repro.InputError, match=cause):
        call(planted(3, 5, 0, seed=0))


def test_one_shared_configuration_is_enough_and_a_feature_may_be_true_or_false():
    spans = {"a": range(1, 21), "b": range(20, 40)}
    rows = [(job, config, config % 2 == 0, config) for job, configs in spans.items() for config in configs]
    fitted = uv(pd.DataFrame(rows, columns=["job", "config", "packed", "runtime_s"]), ["config", "packed"])
    assert fitted.predict({"job": "a", "config": 39, "packed": False}) == pytest.approx([39], rel=1e-3)
