"""The default model with `job=`, where a job borrows from other jobs."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import repro
from repro.metrics import mape

pytestmark = pytest.mark.filterwarnings(
    "ignore::repro.ExtrapolationWarning", "ignore::repro.AssumptionWarning", "ignore::repro.TooFewRunsWarning"
)
FEATURES = ["nodes", "family"]
GRID = pd.DataFrame(product([2, 4, 6, 8, 12, 16, 24, 32], "abc"), columns=FEATURES)


def planted_job(name, *, length_s, serial_share, fast_on_c, configs=GRID, seed=0):
    """Runs that follow Amdahl's law. The family "c" is fast for some jobs and slow for others."""
    speed = configs["family"].map({"a": 1, "b": 1.3, "c": 2 if fast_on_c else 0.6})
    truth = length_s * (serial_share + (1 - serial_share) / configs["nodes"]) / speed
    noise = np.random.default_rng(seed).lognormal(0, 0.02, len(truth))
    return configs.assign(job=name, truth=truth, runtime_s=truth * noise)


def fit_jobs(*tables):
    return repro.fit(pd.concat(tables), "runtime_s", FEATURES, job="job")


HISTORY = pd.concat(
    planted_job(f"old {n}", length_s=100 * 3**n, serial_share=0.02 + 0.03 * n, fast_on_c=n % 2 == 1, seed=n)
    for n in range(6)
)
NEW = planted_job("new", length_s=777, serial_share=0.06, fast_on_c=True, seed=9)


def test_two_runs_and_a_history_beat_two_runs_alone():
    own = NEW.query("(nodes == 4 and family == 'b') or (nodes == 16 and family == 'c')")
    # Only the history shows that "a" is the slow one, and how much of the gain is due to the nodes.
    assert mape(NEW["truth"], fit_jobs(HISTORY, own).predict(NEW)) < 0.12
    with pytest.warns(match="typical one"):
        predicted_alone = repro.fit(own, "runtime_s", FEATURES).predict(NEW)
    assert mape(NEW["truth"], predicted_alone) > 0.15


def test_it_is_unsure_until_a_run_shows_which_kind_of_job_this_is():
    def log_width_on_c(own):
        low, high = fit_jobs(HISTORY, own).interval({"job": "new", "nodes": 8, "family": "c"})[0]
        return np.log(high / low)

    without_c = NEW.query("nodes == 8 and family != 'c'")
    with_c = NEW.query("nodes == 8 and family != 'b'")
    assert log_width_on_c(without_c) > 2 * log_width_on_c(with_c)


def test_jobs_need_share_no_configuration_and_it_predicts_ones_that_nobody_ran():
    rng = np.random.default_rng(0)

    def scattered_job(name, length_s, count, seed):
        configs = pd.DataFrame({"nodes": rng.uniform(2, 32, count), "family": np.resize(list("abc"), count)})
        return planted_job(
            name, length_s=length_s, serial_share=0.05, fast_on_c=True, configs=configs, seed=seed
        )

    history = [scattered_job(n, length_s=50 * 2**n, count=6, seed=n) for n in range(10)]
    new = scattered_job(10, length_s=777, count=40, seed=0)
    assert mape(new["truth"], fit_jobs(*history, new[:2]).predict(new)) < 0.1


def test_a_job_unlike_all_others_is_learnt_from_its_own_runs():
    odd = GRID.assign(job="odd", runtime_s=10 * GRID["nodes"] ** 0.5)
    held_out = odd[1::2]
    assert mape(held_out["runtime_s"], fit_jobs(HISTORY, odd[::2]).predict(held_out)) < 0.06


def nightly_job(name, nodes, exponent, count=30, seed=0):
    """A job whose input differs every night, and whose time is a power of the nodes."""
    rng = np.random.default_rng(seed)
    runs = pd.DataFrame({"job": name, "nodes": np.resize(nodes, count)})
    runs["input_gb"] = 10 ** rng.uniform(1, 3) * rng.lognormal(0, 0.2, count)
    noise = rng.lognormal(0, 0.03, count)
    return runs.assign(runtime_s=50 * runs["input_gb"] * runs["nodes"] ** exponent * noise)


def alone_and_in_a_fleet(own, exponent_of_others):
    """The job's model without and with eight other jobs, and some clusters to ask about."""
    others = [nightly_job(f"other {n}", [4, 8, 16, 32], exponent_of_others, seed=n + 1) for n in range(8)]
    alone = repro.fit(own, "runtime_s", ["nodes", "input_gb"])
    in_fleet = repro.fit(pd.concat([*others, own]), "runtime_s", ["nodes", "input_gb"], job="job")
    clusters = pd.DataFrame({"job": "own", "nodes": [4, 8, 32], "input_gb": own["input_gb"].median()})
    return alone, in_fleet, clusters


@pytest.mark.parametrize("exponent_of_others", [0.5, 0.0, -1.8])
@pytest.mark.parametrize(("nodes", "count"), [([16], 1), ([16], 5), ([16], 15), ([8, 16], 6)])
def test_unlike_jobs_do_not_move_a_job_to_other_clusters(nodes, count, exponent_of_others):
    own = nightly_job("own", nodes, exponent=-1.0, count=count)
    alone, in_fleet, clusters = alone_and_in_a_fleet(own, exponent_of_others)
    assert in_fleet.predict(clusters) == pytest.approx(alone.predict(clusters), rel=0.05)


def test_other_jobs_do_not_make_an_untried_cluster_seem_certain():
    own = nightly_job("own", [16], exponent=-1.0, count=10)
    alone, in_fleet, clusters = alone_and_in_a_fleet(own, exponent_of_others=0.0)
    assert in_fleet.interval(clusters) == pytest.approx(alone.interval(clusters), rel=0.1)


def test_a_job_with_ten_settings_for_each_feature_gets_exactly_the_answer_of_its_own_rows():
    own = nightly_job("own", [8, 16], exponent=-1.0, count=20)
    alone, in_fleet, clusters = alone_and_in_a_fleet(own, exponent_of_others=-1.0)
    assert (in_fleet.predict(clusters) == alone.predict(clusters)).all()
    assert (in_fleet.interval(clusters) == alone.interval(clusters)).all()
    alone, in_fleet, clusters = alone_and_in_a_fleet(pd.concat([own[:19], own[:19]]), exponent_of_others=-1.0)
    assert (in_fleet.predict(clusters) != alone.predict(clusters)).any()  # repeats are no more settings


def test_an_outlier_of_the_new_job_hardly_moves_it():
    own = NEW[::2].reset_index(drop=True)
    own.loc[5, "runtime_s"] *= 40
    assert mape(NEW["truth"], fit_jobs(HISTORY, own).predict(NEW)) < 0.06


def test_rows_of_several_jobs_come_back_in_their_order():
    shuffled = HISTORY.sample(frac=1, random_state=0)
    assert fit_jobs(HISTORY).predict(shuffled) == pytest.approx(shuffled["truth"].to_numpy(), rel=0.08)


def test_several_jobs_can_be_cross_validated():
    assert fit_jobs(HISTORY[: 2 * len(GRID)]).cross_validate().loc["model", "mape"] < 0.05


def test_jobs_with_one_run_each_still_give_an_answer_and_a_job_with_none_does_not():
    fitted = fit_jobs(HISTORY[:1], NEW[:1])
    assert fitted.predict(NEW[:1]) == pytest.approx(NEW["runtime_s"][:1].to_numpy(), rel=0.01)
    with pytest.raises(repro.InputError, match='No run had job "other"\\. Profile that job first'):
        fitted.predict(NEW.assign(job="other"))
