"""The default model with `job=`."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import repro
from repro.models.metrics import mape

pytestmark = pytest.mark.filterwarnings("ignore:.*extrapolation")
FEATURES = ["nodes", "family"]
GRID = pd.DataFrame(product([2, 4, 6, 8, 12, 16, 24, 32], "abc"), columns=FEATURES)


def job(name, length, serial, likes_c, configs=GRID, seed=0):
    """Amdahl's law, with a family that suits some jobs and not others."""
    speed = configs["family"].map({"a": 1, "b": 1.3, "c": 2 if likes_c else 0.6})
    truth = length * (serial + (1 - serial) / configs["nodes"]) / speed
    return configs.assign(
        job=name, truth=truth, runtime_s=truth * np.random.default_rng(seed).lognormal(0, 0.02, len(truth))
    )


HISTORY = pd.concat(job(f"old {n}", 100 * 3**n, 0.02 + 0.03 * n, n % 2, seed=n) for n in range(6))
NEW = job("new", 777, 0.06, likes_c=True, seed=9)


def test_two_runs_and_a_history_beat_two_runs_alone():
    own = NEW.query("nodes == 8 and family != 'b'")
    borrowing = repro.fit(pd.concat([HISTORY, own]), "runtime_s", FEATURES, job="job")
    assert mape(NEW["truth"], borrowing.predict(NEW)) < 0.15
    with pytest.warns(match="typical one"):
        assert mape(NEW["truth"], repro.fit(own, "runtime_s", FEATURES).predict(NEW)) > 0.4


def test_it_is_unsure_until_a_run_shows_which_kind_of_job_this_is():
    def width(query):
        fitted = repro.fit(pd.concat([HISTORY, NEW.query(query)]), "runtime_s", FEATURES, job="job")
        return np.diff(np.log(fitted.interval({"job": "new", "nodes": 16, "family": "c"}))).item()

    assert width("nodes == 8 and family != 'c'") > 2 * width("nodes == 8 and family != 'b'")


def test_jobs_need_share_no_configuration_and_it_predicts_ones_that_nobody_ran():
    rng = np.random.default_rng(0)

    def scattered(count):
        return pd.DataFrame({"nodes": rng.uniform(2, 32, count), "family": np.resize(list("abc"), count)})

    history = pd.concat(job(n, 50 * 2**n, 0.05, True, scattered(6), n) for n in range(10))
    new = job(10, 777, 0.05, True, scattered(40))
    fitted = repro.fit(pd.concat([history, new[:1]]), "runtime_s", FEATURES, job="job")
    assert mape(new["truth"], fitted.predict(new)) < 0.1


def test_a_job_unlike_all_others_is_learnt_from_its_own_runs():
    odd = GRID.assign(job="odd", runtime_s=10 * GRID["nodes"] ** 0.5)
    fitted = repro.fit(pd.concat([HISTORY, odd[::2]]), "runtime_s", FEATURES, job="job")
    assert mape(odd["runtime_s"][1::2], fitted.predict(odd[1::2])) < 0.06


def test_a_wild_run_of_the_new_job_hardly_moves_it():
    own = NEW[::2].copy()
    own.iloc[5, own.columns.get_loc("runtime_s")] *= 40
    fitted = repro.fit(pd.concat([HISTORY, own]), "runtime_s", FEATURES, job="job")
    assert mape(NEW["truth"], fitted.predict(NEW)) < 0.06


def test_rows_of_several_jobs_come_back_in_their_order():
    mixed = HISTORY.sample(frac=1, random_state=0)
    fitted = repro.fit(HISTORY, "runtime_s", FEATURES, job="job")
    assert fitted.predict(mixed) == pytest.approx(mixed["truth"].to_numpy(), rel=0.08)
    assert fitted.cross_validate().loc["model", "mape"] < 0.05


def test_jobs_with_one_run_each_still_give_an_answer_and_a_job_with_none_does_not():
    fitted = repro.fit(pd.concat([HISTORY[:1], NEW[:1]]), "runtime_s", FEATURES, job="job")
    assert fitted.predict(NEW[:1]) == pytest.approx(NEW["runtime_s"][:1].to_numpy(), rel=0.01)
    with pytest.raises(repro.InputError, match='No run had job "other"\\. Profile that job first'):
        fitted.predict(NEW.assign(job="other"))
