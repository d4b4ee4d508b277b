"""`repro.suggest`, on a planted job whose time is known at every candidate."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import repro
from benchmarks.validation.decisions import replay

FEATURES = ["nodes", "memory_gib"]
GRID = pd.DataFrame(product([2, 3, 4, 6, 8, 12, 16, 24, 32, 48], [2, 4, 8, 16, 32, 64]), columns=FEATURES)
GRID.index = [f"c{n}" for n in range(len(GRID))]
GRID["cluster_usd_per_hour"] = GRID["nodes"] * (0.1 + 0.01 * GRID["memory_gib"])
LARGE_GRID = pd.DataFrame(product(range(1, 65), range(2, 65, 2)), columns=FEATURES)


def planted_runs(needed_gib=150, seed=0):
    """A run of each candidate. The job is slow when the cluster lacks memory, and each node adds 25 s."""
    slowdown = (needed_gib / (GRID["nodes"] * GRID["memory_gib"])).clip(lower=1) ** 1.5
    seconds = 6000 / GRID["nodes"] * slowdown + 25 * GRID["nodes"]
    noise = np.random.default_rng(seed).lognormal(0, 0.02, len(GRID))
    return GRID.assign(runtime_s=seconds * noise, status="succeeded")


RUNS = planted_runs()


def suggest(runs, candidates=GRID, **options):
    return repro.suggest(runs, candidates, "runtime_s", FEATURES, **options)


def runs_made_until_told_to_stop(goal):
    labels = []
    for run, worth_running in replay(RUNS[:0], RUNS, "runtime_s", FEATURES, goal=goal):
        if not worth_running:
            break
        labels.append(run.name)
    return RUNS.loc[labels]


def test_the_candidates_come_back_whole_with_their_index_and_the_input_is_unchanged():
    candidates = GRID.assign(note="x").set_axis([0, 1] * 30)
    before = candidates.copy()
    ranked = suggest(RUNS[::7], candidates)
    pd.testing.assert_frame_equal(ranked[list(before)].sort_values(FEATURES), before)
    pd.testing.assert_frame_equal(candidates, before)
    assert list(ranked)[-4:] == ["predicted", "success_chance", "gain", "worth_running"]


def test_for_accuracy_it_goes_where_no_run_has_been():
    ranked = suggest(RUNS.query("nodes <= 6"))
    assert (ranked["nodes"][:3] >= 16).all()


@pytest.mark.parametrize("no_runs", [pd.DataFrame(), RUNS[:0]])
def test_with_no_runs_the_first_few_are_spread_out(no_runs):
    first = suggest(no_runs)[:5]
    assert first["nodes"].max() >= 8 * first["nodes"].min()
    assert first["memory_gib"].max() >= 8 * first["memory_gib"].min()
    assert first["predicted"].isna().all()
    assert first["worth_running"].all()


@pytest.mark.parametrize(
    ("goal", "cost"),
    [("fastest", RUNS["runtime_s"]), ("cheapest", RUNS["runtime_s"] * RUNS["cluster_usd_per_hour"])],
)
def test_it_finds_a_near_best_configuration_and_then_says_to_stop(goal, cost):
    made = runs_made_until_told_to_stop(goal)
    assert cost[made.index].min() <= 1.1 * cost.min()
    assert len(made) <= 20
    message = f"More runs are unlikely to pay: .* within 10% of the {goal}"
    with pytest.warns(repro.EnoughRunsWarning, match=message):
        suggest(made, GRID.drop(made.index), goal=goal)


def test_for_accuracy_it_says_to_stop_once_only_noise_is_left():
    noise = np.random.default_rng(0).lognormal(0, 0.03, len(GRID))
    runs = GRID.assign(runtime_s=100 / GRID["nodes"] * noise)
    assert suggest(runs[::15])["worth_running"].any()
    with pytest.warns(
        repro.EnoughRunsWarning, match="unlikely to pay: the best would lower the error by"
    ) as caught:
        assert not suggest(runs)["worth_running"].any()
    assert caught[0].filename == __file__


def test_a_run_without_a_price_does_not_count_as_the_cheapest():
    runs = RUNS[::15].drop(columns="cluster_usd_per_hour")
    with pytest.warns(
        repro.DataWarning, match="4 of the settings already run have no cluster_usd_per_hour"
    ) as caught:
        suggest(runs, GRID.drop(runs.index), goal="cheapest")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("goal", ["accuracy", "cheapest"])
def test_it_learns_where_runs_fail(goal):
    runs = planted_runs(needed_gib=1)
    fails = runs["memory_gib"] <= 4
    runs.loc[fails, "status"] = "failed"
    runs.loc[fails, "runtime_s"] = np.nan
    made = runs.sample(24, random_state=0)
    untried = GRID.drop(made.index)

    ranked = suggest(made, untried, goal=goal)
    assert ranked["success_chance"][fails].max() < ranked["success_chance"][~fails].min()
    assert not fails[ranked.index[0]]
    ranked_without_failures = suggest(made.dropna(), untried, goal=goal)
    assert fails[ranked_without_failures.index[0]]


def test_when_every_run_has_failed_it_tries_somewhere_else():
    failed = GRID[:2].assign(status="failed", runtime_s=np.nan)
    ranked = suggest(failed, goal="cheapest")
    assert set(ranked.index[:5]).isdisjoint(failed.index)


def test_a_job_with_no_runs_starts_where_the_others_did_well():
    history = pd.concat(planted_runs(gib, seed=gib).assign(job=f"old {gib}") for gib in (100, 140, 200))
    ranked = suggest(history, GRID.assign(job="new"), job="job", goal="cheapest")
    cost = RUNS["runtime_s"] * RUNS["cluster_usd_per_hour"]
    assert cost[ranked.index[0]] < 1.25 * cost.min() < cost.median()


def test_a_run_on_a_sample_of_the_input_does_not_count_as_the_fastest():
    runs = RUNS[::3].assign(input_gb=1)
    candidates = GRID.assign(input_gb=100)
    ranked = repro.suggest(runs, candidates, "runtime_s", [*FEATURES, "input_gb"], goal="fastest")
    assert ranked["worth_running"].iloc[0]


def test_among_thousands_of_candidates_it_finds_the_fast_ones():
    ranked = suggest(RUNS[::4], LARGE_GRID, goal="fastest")
    assert sorted(ranked.index) == list(LARGE_GRID.index)
    assert 10 <= ranked["nodes"].iloc[0] <= 25  # 6000 / n + 25 n is lowest at n = 15.5


def test_among_thousands_of_candidates_it_goes_where_no_run_has_been():
    ranked = suggest(RUNS.query("nodes >= 16"), LARGE_GRID, goal="accuracy")
    assert sorted(ranked.index) == list(LARGE_GRID.index)
    assert ranked["nodes"].iloc[0] <= 8


@pytest.mark.parametrize(
    ("runs", "candidates", "options", "message"),
    [
        (RUNS, GRID, {"goal": "cheap"}, 'Did you mean "cheapest"'),
        (RUNS, GRID[:0], {}, "no candidates"),
        ("runs.csv", GRID, {}, "repro.read_runs"),
        (RUNS.drop(columns="runtime_s"), GRID, {}, 'no column "runtime_s"'),
        (RUNS, GRID[["nodes"]], {}, 'no column "memory_gib"'),
        (RUNS, GRID.assign(nodes="many"), {}, 'nodes is "many"'),
        (RUNS, GRID[FEATURES], {"goal": "cheapest"}, 'no column "cluster_usd_per_hour"'),
        (RUNS, GRID.assign(cluster_usd_per_hour=0), {"goal": "cheapest"}, "price must be a number above 0"),
        (RUNS.assign(job="a"), GRID.assign(job=["a", "b"] * 30), {"job": "job"}, "one job at a time"),
        (RUNS.assign(job=["a", "b"] * 30), GRID, {"job": "job"}, 'no column "job"'),
    ],
)
def test_a_mistake_is_named(runs, candidates, options, message):
    with pytest.raises(repro.InputError, match=message):
        suggest(runs, candidates, **options)


def test_a_time_of_0_is_left_out_and_another_target_of_0_cannot_be_the_best():
    with pytest.warns(repro.DataWarning, match="whose runtime_s was not measured"):
        assert suggest(RUNS.assign(runtime_s=0), GRID, goal="fastest")["predicted"].isna().all()
    with pytest.raises(repro.InputError, match="must be above 0"):
        repro.suggest(RUNS.assign(spills=0), GRID, "spills", FEATURES, goal="fastest")


def test_the_last_candidate_is_still_compared_with_the_runs_made():
    runs = planted_runs(needed_gib=1).query("memory_gib == 64")
    slowest = runs[:1][FEATURES]
    with pytest.warns(repro.EnoughRunsWarning, match="unlikely to pay"):
        repro.suggest(runs[1:], slowest, "runtime_s", ["nodes"], goal="fastest")


def test_the_share_of_failures_among_very_many_runs_is_kept():
    runs = pd.concat([RUNS] * 300, ignore_index=True)
    fails = np.random.default_rng(0).random(len(runs)) < 0.1
    runs.loc[fails, "status"] = "failed"
    ranked = suggest(runs, GRID.assign(nodes=GRID["nodes"] + 0.5))
    assert ranked["success_chance"].mean() == pytest.approx(0.9, abs=0.02)
