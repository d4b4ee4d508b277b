"""The scoring, on cases worked by hand. With a mirror of the public data, its readers and the default model too."""

import json
import os
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import validation
from benchmarks.validation.data_splits import Split
from benchmarks.validation.datasets import PUBLISHED, JobData
from repro import InputError

needs_public_data = pytest.mark.skipif(
    not os.environ.get("REPRO_DATASETS"), reason="REPRO_DATASETS names no mirror"
)
# The experiments use few runs and extrapolate on purpose, and must not warn of it.
pytestmark = pytest.mark.filterwarnings("error::repro.ReproWarning")

RUNS = pd.DataFrame({"nodes": np.repeat([1, 2, 4, 8], 3), "runtime_s": np.repeat([80.0, 40, 25, 20], 3)})
JOBS = {"a": JobData(RUNS, ["nodes"])}


def test_a_random_split_puts_each_run_on_one_side():
    splits = list(validation.random_splits(JOBS, sizes=[5, 0.75], repeats=3, seed=0))
    assert [len(split.train) for split in splits] == [5, 5, 5, 9, 9, 9]
    for split in splits:
        assert sorted([*split.train.index, *split.test.index]) == list(RUNS.index)


def test_a_split_by_setting_or_size_tests_only_on_other_settings():
    by_setting = validation.setting_splits(JOBS, sizes=[2], repeats=3, seed=0)
    by_size = validation.growth_splits(JOBS, max_nodes=2)
    splits = [*by_setting, *by_size]
    assert [len(split.test) for split in splits] == [6, 6, 6, 6]
    for split in splits:
        assert not set(split.train["nodes"]) & set(split.test["nodes"])


def test_a_new_job_does_not_learn_from_a_job_of_the_same_program():
    programs = {"a1": "a", "a2": "a", "b1": "b"}
    runs = pd.concat([RUNS.assign(job=job, program=programs[job]) for job in programs], ignore_index=True)
    split = next(validation.new_job_splits(runs, ["nodes"], sizes=[2], repeats=1, seed=0))
    assert split.train["job"].value_counts().to_dict() == {"b1": 12, "a1": 2}


def planted_job(law, **levels):
    runs = pd.DataFrame(product(*levels.values()), columns=list(levels))
    return {"a": JobData(runs.assign(runtime_s=runs.eval(law)), list(levels), size_feature="input_gb")}


def rule_errors(splits, rules):
    scores = validation.score_against_rules(splits, rules)
    return scores.groupby("model", observed=True)["mape"].mean().drop("auto").to_dict()


@pytest.mark.parametrize(("count", "features"), [(None, ["input_gb"]), (4, ["input_gb", "nodes"])])
def test_a_larger_input_is_tested_from_the_smaller_half_of_the_sizes(count, features):
    jobs = planted_job("input_gb / nodes", input_gb=[1, 2, 3, 4, 5], nodes=[2, 4])
    splits = list(validation.larger_input_splits(jobs, count, repeats=2, seed=0))
    assert len(splits) == 2
    for split in splits:
        assert split.features == features
        assert len(split.train) == (count or 3)
        assert split.train["input_gb"].max() <= 3
        assert set(split.test["input_gb"]) == {5}
        assert set(split.test["nodes"]) == set(split.train["nodes"])


def test_a_larger_input_needs_a_size():
    with pytest.raises(InputError, match="a has no size_feature"):
        next(validation.larger_input_splits(JOBS, None, repeats=1, seed=0))


def test_the_line_and_the_power_law_worked_by_hand():
    jobs = planted_job("input_gb ** 2", input_gb=[1, 2, 4], nodes=[2])
    splits = validation.larger_input_splits(jobs, None, repeats=1, seed=0)
    # The line through (1, 1) and (2, 4) gives 10 at 4, where the time is 16.
    expected = {"straight line": 37.5, "power law": 0}
    assert rule_errors(splits, validation.INPUT_RULES) == pytest.approx(expected, abs=1e-6)


def test_the_power_law_takes_a_zero_and_features_of_any_scale():
    jobs = planted_job("input_gb * 2 ** (1000 * share)", input_gb=[1e8, 2e8, 4e8], share=[0, 0.001])
    splits = validation.larger_input_splits(jobs, count=4, repeats=1, seed=0)
    assert rule_errors(splits, validation.INPUT_RULES)["power law"] == pytest.approx(0, abs=1e-6)


def test_the_rules_for_another_cluster_size_worked_by_hand():
    jobs = planted_job("input_gb * (10 + 120 / nodes)", input_gb=[1, 3], nodes=[4, 6, 8])
    (split,) = validation.resized_cluster_splits(jobs, factor=0.5, repeats=5, seed=0)
    assert set(split.train["nodes"]) == {8}
    # A gigabyte takes 25 s on 8 nodes and 40 s on 4. The rules say 25 s and 50 s.
    expected = {"no change": 37.5, "1 / nodes": 25}
    assert rule_errors([split], validation.CLUSTER_RULES) == pytest.approx(expected)


def test_a_resized_cluster_is_tested_only_at_settings_that_succeeded_at_both_sizes():
    jobs = planted_job("input_gb / nodes", input_gb=[1, 2, 3], nodes=[4, 8])
    jobs["a"].runs.loc[[0, 3], "runtime_s"] = np.nan  # 1 GB on 4 nodes, and 2 GB on 8
    (split,) = validation.resized_cluster_splits(jobs, factor=2, repeats=1, seed=0)
    assert split.test[["input_gb", "nodes"]].to_numpy().tolist() == [[3, 8]]


def test_a_new_machine_is_in_no_training_run_and_its_rule_finds_a_planted_law():
    types = {"c4.large": (2, 3.75), "c4.xlarge": (4, 7.5), "m4.large": (2, 8), "m4.xlarge": (4, 16)}
    rows = [(nodes, name, *types[name]) for nodes, name in product([2, 4], types)]
    runs = pd.DataFrame(rows, columns=["nodes", "instance_type", "vcpus", "memory_gib"])
    runs["runtime_s"] = runs.eval("8000 / (nodes * vcpus * memory_gib)")
    jobs = {"a": JobData(runs, ["nodes", "instance_type"])}
    splits = list(validation.new_machine_splits(jobs, "instance_type", count=6, repeats=9, seed=0))
    assert sorted(split.test["instance_type"].iloc[0] for split in splits) == list(types)
    for split in splits:
        assert not set(split.train["instance_type"]) & set(split.test["instance_type"])
    errors = rule_errors(splits, validation.MACHINE_RULES)
    assert errors["vCPUs and memory"] == pytest.approx(0, abs=1e-6)
    assert errors["total vCPUs"] > 30


def test_only_the_way_that_ignores_failures_picks_a_cluster_that_was_seen_to_fail():
    runs = pd.DataFrame({"job": "fragile", "nodes": [1, 2, 4, 8, 16], "status": "succeeded"})
    runs["cluster_usd_per_hour"] = runs["nodes"]
    runs["runtime_s"] = 300 + 1600 / runs["nodes"]  # so the fewer nodes, the cheaper
    sound = runs.assign(job="sound")
    runs.loc[0, ["status", "runtime_s"]] = ["failed", np.nan]
    both = pd.concat([runs, sound], ignore_index=True)
    table = validation.picks_table(validation.pick_outcomes(both, ["nodes"], count=5, repeats=1, seed=0))
    assert list(table["picks"]) == [1, 1, 1, 1]
    assert table.index[table["fails"] == 100].tolist() == ["ignoring failures"]
    assert table["seen to fail"].equals(table["fails"])
    assert np.isnan(table.at["ignoring failures", "dearer by"])
    assert table.at["skipping seen failures", "dearer by"] == 0


def test_a_model_is_scored_unless_it_refuses_so_few_runs():
    split = Split("a", size=6, repeat=0, train=RUNS[:6], test=RUNS[6:], features=["nodes"])
    scores = validation.score_splits([split], {"mean": "constant", "quadratic": "quadratic"})
    # The mean is 60 s, which misses 25 s by 140% and 20 s by 200%.
    assert list(scores["mape"]) == pytest.approx([170, np.nan], nan_ok=True)


def test_the_summary_and_the_losses_of_scores_worked_by_hand():
    results = pd.DataFrame({"job": list("aabb") * 2, "runs": 6, "model": np.repeat(["auto", "other"], 4)})
    results["mape"] = [1, 3, 4, 8, 1, 1, 9, np.nan]
    text = validation.format_summary(validation.summarize(results, "mape"))
    assert text.loc[6].to_dict() == {"auto": "4.0 ± 1.1", "other": ""}
    losses = validation.losses_table(results, "mape")
    assert losses.to_dict("index") == {("a", 6): {"auto": 2, "best other": "other", "its error": 1}}


def test_runs_needed_are_those_from_which_the_error_stays_low():
    index = pd.MultiIndex.from_product([["a"], ["dips", "never"]], names=["job", "model"])
    errors = pd.DataFrame([[1, 9, 2, 1], [9, 1, 1, 9]], index=index, columns=[5, 10, 20, 40])
    needed = validation.runs_needed(errors, limit=pd.Series({"a": 3}))
    assert needed.loc["a"].to_dict() == {"dips": "20", "never": "over 40"}


def test_stated_chances_are_compared_with_the_outcomes_in_their_band():
    outcomes = pd.DataFrame({"chance": [0, 0.04, 0.96, 1], "met": [0, 0.2, 1, 0.6]})
    outcomes["picked"] = [False, False, False, True]
    table = validation.reliability_table(outcomes)
    assert list(table.index) == ["0% to 5%", "95% to 100%", "recommended"]
    np.testing.assert_allclose(table[["clusters", "stated", "met"]], [[2, 2, 10], [2, 98, 80], [1, 100, 60]])


def test_halving_ratios_worked_by_hand():
    pairs = validation.halving_ratios(RUNS.assign(job="a"), same=["job"])
    assert pairs.set_index("nodes")["ratio"].to_dict() == {2: 2, 4: 1.6, 8: 1.25}


def test_tuning_gains_are_those_planted():
    settings = product(["none", "snappy"], [5, 10, 20, 50], [32, 64, 128])
    runs = pd.DataFrame(settings, columns=["codec", "iosf", "blk_size"])
    runs = runs.assign(cluster="a", net="b", disk="c", replication=1)
    features = list(runs.columns)
    runs["runtime_s"] = np.where(runs["codec"] == "none", 100, 70)
    assert list(validation.tuning_gains(JobData(runs, features), seed=0)) == pytest.approx([30])
    by_chance = [validation.tuning_gains(JobData(runs, features), seed, at_random=True) for seed in range(8)]
    assert set(pd.concat(by_chance).round()) == {0, 30}


def test_the_worst_of_20_is_the_mean_over_every_choice_of_20():
    test = pd.DataFrame({"nodes": range(1, 23), "runtime_s": np.linspace(40, 100, 22)})
    split = Split("a", size=6, repeat=0, train=RUNS[:6], test=test, features=["nodes"])
    errors_pct = 100 * (60 / test["runtime_s"] - 1).abs()  # the training runs' mean is 60 s
    expected = np.mean([max(choice) for choice in combinations(errors_pct, 20)])
    assert validation.score_splits([split], {"mean": "constant"})["worst of 20"][0] == pytest.approx(expected)


def test_a_planted_exponent_of_the_input_is_found():
    runs = pd.DataFrame(product(["a"], [1, 2], [1, 2, 4]), columns=["job", "setting", "input_gb"])
    fits = validation.input_exponents(runs.assign(cpu_s=3 * runs["input_gb"] ** runs["setting"]))
    assert list(fits["exponent"]) == pytest.approx([1, 2])
    assert fits["r2"][0] == pytest.approx(1)


def test_a_geometric_mean_worked_by_hand():
    mean = validation.geometric_mean([1, 1, 10, 100, 100])
    low, high = mean.interval
    assert mean.value == pytest.approx(10)
    assert 1 <= low < 10 < high <= 100.001


@needs_public_data
def test_the_shipped_times_are_those_of_scouts_reports():
    reports = Path(os.environ["REPRO_DATASETS"], "scout/dataset/osr_multiple_nodes")
    if not reports.is_dir():
        pytest.skip("the mirror has no copy of Scout")
    for run in validation.scout().itertuples():
        folder = f"{run.nodes}_{run.instance_type}_{run.job.replace(' ', '_')}_1"
        report = json.loads((reports / folder / "report.json").read_bytes())
        expected = float(report["elapsed_time"]) if report["completed"] else np.nan
        assert run.runtime_s == pytest.approx(expected, nan_ok=True)


def test_the_shipped_hardware_figures_have_the_sizes_that_their_sources_give():
    assert pd.read_csv(PUBLISHED / "cwb2018_m1small.csv")["vms"].sum() == 68
    assert pd.read_csv(PUBLISHED / "azure2020_coremark.csv").notna().sum().eq(12).all()
    assert validation.hadoop_scaling().groupby("job")["input_gb"].max().to_dict() == {
        "TeraSort": 50,
        "WordCount": 50,
    }


@needs_public_data
def test_the_data_sets_have_the_sizes_that_their_makers_give():
    assert sum(len(job.runs) for job in validation.c3o().values()) == 930 * 5
    assert [job.runs.shape for job in validation.bell().values()] == [(15 * 7, 2)] * 6
    assert max(job.runs["runtime_s"].max() for job in validation.aloja().values()) == 89_306
    scout = validation.scout()
    assert len(scout) == 18 * 69
    assert scout["job"].nunique() == 18
    assert scout["runtime_s"].isna().sum() == 75


@needs_public_data
def test_the_default_model_keeps_its_accuracy_on_one_real_job():
    splits = validation.random_splits(validation.c3o_medians(), sizes=[15], repeats=4, seed=0)
    scores = validation.score_splits(splits, {"auto": "auto"})
    assert scores["mape"].mean() < 6
    assert 86 < scores["inside 90%"].mean() < 95


@pytest.mark.slow
@needs_public_data
def test_the_default_model_keeps_its_accuracy_on_a_new_real_job():
    scout = validation.scout()
    splits = validation.new_job_splits(scout, validation.SCOUT_FEATURES, sizes=[3], repeats=3, seed=0)
    scores = validation.score_splits(splits, {"auto": "auto"}, job="job")
    assert scores["mape"].mean() < 28
