"""The default model on questions that no run answers: more input, other clusters and other machines."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import repro
from repro.advise.models.gp.scaling_law import draw_particles

pytestmark = [
    pytest.mark.filterwarnings("ignore::repro.ExtrapolationWarning"),
    pytest.mark.filterwarnings("ignore::repro.AssumptionWarning"),
]
SAMPLES_GB = np.array([0.5, 1, 2, 4, 7, 10])


def noisy(times, seed=0, sd=0.02):
    return times * np.random.default_rng(seed).lognormal(0, sd, len(times))


def bound_ratio(fitted, config):
    low, high = fitted.interval(config)[0]
    return high / low


def machine_runs(vcpus_of_type):
    """A fixed 30 s, and 8,000 s of work that the vCPUs share."""
    runs = pd.DataFrame(product([2, 4, 8], vcpus_of_type), columns=["nodes", "instance_type"])
    total_vcpus = runs["nodes"] * runs["instance_type"].map(vcpus_of_type)
    return runs.assign(runtime_s=noisy(30 + 8000 / total_vcpus))


@pytest.fixture(scope="module")
def on_m4():
    runs = machine_runs({"m4.large": 2, "m4.xlarge": 4, "m4.4xlarge": 16})
    return repro.fit(runs, "runtime_s", ["nodes", "instance_type"])


@pytest.mark.parametrize(
    ("law", "tolerance"),
    [
        (lambda gb: 25 + 5 * gb, 0.1),
        (lambda gb: 9 * gb, 0.08),
        (lambda gb: 80 + 0 * gb, 0.1),
        (lambda gb: 3 + 4 * gb**1.3, 0.2),
    ],
    ids=["start-up and work", "in proportion", "no effect", "faster than linear"],
)
def test_samples_predict_ten_times_the_input(law, tolerance):
    runs = pd.DataFrame({"input_gb": SAMPLES_GB, "runtime_s": noisy(law(SAMPLES_GB))})
    fitted = repro.fit(runs, "runtime_s", ["input_gb"])
    assert fitted.predict({"input_gb": 100}) == pytest.approx([law(100)], rel=tolerance)
    low, high = fitted.interval({"input_gb": 100})[0]
    assert low < law(100) < high


def test_a_size_may_include_a_large_table_that_never_changes():
    runs = pd.DataFrame({"input_gb": 400 + SAMPLES_GB, "runtime_s": noisy(6 + 8 * SAMPLES_GB)})
    predicted = repro.fit(runs, "runtime_s", ["input_gb"]).predict({"input_gb": 500})
    assert predicted == pytest.approx([806], rel=0.1)


def test_a_chance_fall_in_the_runs_is_not_carried_on_to_a_larger_input():
    runs = pd.DataFrame({"input_gb": [1, 2, 3, 4], "runtime_s": [104, 101, 100, 97]})
    predicted = repro.fit(runs, "runtime_s", ["input_gb"]).predict({"input_gb": [4, 40, 400]})
    assert (np.diff(predicted) >= 0).all()


def test_fewer_nodes_are_assumed_slower_and_the_answer_names_the_run_that_would_tell():
    runs = pd.DataFrame({"nodes": 10, "input_gb": SAMPLES_GB, "runtime_s": noisy(10 + 30 * SAMPLES_GB)})
    fitted = repro.fit(runs, "runtime_s", ["nodes", "input_gb"])
    configs = pd.DataFrame({"nodes": [5, 10, 20], "input_gb": 10})
    with pytest.warns(repro.AssumptionWarning, match="had nodes 10.*One run with nodes=5, input_gb=10 would"):
        half, same, double = fitted.predict(configs)
    assert 1.3 * same < half < 2 * same
    assert 0.5 * same < double < 0.9 * same
    assert fitted.assumed(configs) == ["nodes", "", "nodes"]
    assert fitted.interval(configs)[0, 1] > 1.95 * same  # the job may scale perfectly


def test_more_nodes_are_not_assumed_to_lower_the_total_cpu():
    runs = pd.DataFrame({"nodes": 10, "input_gb": SAMPLES_GB, "cpu_s": noisy(300 * SAMPLES_GB)})
    predicted = repro.fit(runs, "cpu_s", ["nodes", "input_gb"]).predict({"nodes": 5, "input_gb": 10})
    assert predicted == pytest.approx([3000], rel=0.05)


def test_features_that_always_moved_together_keep_their_meaning_apart():
    nodes = np.array([2, 4, 8, 16, 32])
    runs = pd.DataFrame({"nodes": nodes, "input_gb": 10 * nodes, "runtime_s": noisy(np.full(5, 600))})
    fitted = repro.fit(runs, "runtime_s", ["nodes", "input_gb"])
    with pytest.warns(repro.AssumptionWarning, match="nodes and input_gb always moved together"):
        assert fitted.predict({"nodes": 4, "input_gb": 160}) > 1200
    assert fitted.assumed({"nodes": 12, "input_gb": 120}) == [""]


def test_repeats_of_one_setting_do_not_narrow_the_interval_at_another():
    runs = pd.DataFrame({"nodes": [2, 4, 8], "runtime_s": [410, 215, 120]})
    repeats = pd.DataFrame({"nodes": 4, "runtime_s": noisy(np.full(60, 215), sd=0.005)})
    before = repro.fit(runs, "runtime_s", ["nodes"])
    after = repro.fit(pd.concat([runs, repeats]), "runtime_s", ["nodes"])
    assert bound_ratio(after, {"nodes": 4}) < bound_ratio(before, {"nodes": 4})
    assert np.log(bound_ratio(after, {"nodes": 32})) > 0.9 * np.log(bound_ratio(before, {"nodes": 32}))


def test_other_jobs_sizes_do_not_decide_how_a_job_grows():
    flat_jobs = [
        pd.DataFrame({"job": name, "input_gb": 100 * SAMPLES_GB, "runtime_s": noisy(np.full(6, 50), name)})
        for name in (1, 2, 3)
    ]
    own = pd.DataFrame({"job": 0, "input_gb": [1, 2, 4], "runtime_s": [60, 110, 210]})
    fitted = repro.fit(pd.concat([*flat_jobs, own]), "runtime_s", ["input_gb"], job="job")
    assert fitted.predict({"job": 0, "input_gb": 40}) == pytest.approx([2010], rel=0.15)


def test_an_instance_type_that_no_run_had_is_predicted_from_its_vcpus(on_m4):
    with pytest.warns(repro.ReproWarning, match="8 vCPUs and 32 GiB"):
        predicted = on_m4.predict({"nodes": 4, "instance_type": "m6i.2xlarge"})
    assert predicted == pytest.approx([280], rel=0.08)


def test_the_interval_widens_for_another_generation_and_again_for_another_architecture(on_m4):
    same, newer, arm = (
        bound_ratio(on_m4, {"nodes": 4, "instance_type": f"{family}.2xlarge"})
        for family in ["m4", "m6i", "m6g"]
    )
    assert 1.2 * same < newer < arm / 1.2


def test_a_table_of_ones_own_describes_another_clouds_machines():
    sizes = [2, 4, 8, 16]
    types = pd.DataFrame({"instance_type": [f"n2-standard-{n}" for n in sizes], "vcpus": sizes})
    types["memory_gib"] = 4 * types["vcpus"]
    runs = machine_runs({"n2-standard-2": 2, "n2-standard-4": 4, "n2-standard-16": 16})
    fitted = repro.fit(runs, "runtime_s", ["nodes", "instance_type"], instance_types=types)
    assert fitted.predict({"nodes": 4, "instance_type": "n2-standard-8"}) == pytest.approx([280], rel=0.08)
    with pytest.raises(repro.InputError, match="also needs the column memory_gib"):
        repro.fit(runs, "runtime_s", ["nodes"], instance_types=types.drop(columns="memory_gib"))


def test_many_noisy_runs_give_the_interval_of_the_noise():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"nodes": rng.integers(2, 33, 5000), "input_gb": rng.uniform(10, 100, 5000)})
    runs["runtime_s"] = noisy(20 + 30 * runs["input_gb"] / runs["nodes"], sd=0.3)
    bounds = repro.fit(runs, "runtime_s", ["nodes", "input_gb"]).interval({"nodes": 10, "input_gb": 60})
    factor = 1.64  # exp(1.645 * 0.3)
    assert bounds[0] == pytest.approx([200 / factor, 200 * factor], rel=0.1)


def test_a_question_far_from_every_run_gets_no_absurd_bounds():
    runs = pd.DataFrame({"nodes": 4, "threads": 2, "runtime_s": [100, 103]})
    fitted = repro.fit(runs, "runtime_s", ["nodes", "threads"])
    candidates = pd.DataFrame({"nodes": [4000], "threads": [2000]})
    with pytest.warns(repro.TooFewRunsWarning, match="The runs cannot answer"):
        ranked = repro.recommend(fitted, candidates, goal="fastest")
    assert ranked[["low_s", "high_s"]].isna().all(axis=None)


def test_effects_recover_the_two_parameters_that_matter_among_ten():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({f"p{n}": rng.choice([1, 2, 4], 40) for n in range(9)})
    runs["codec"] = rng.choice(["gzip", "lz4"], 40)
    runs["runtime_s"] = noisy(100 * runs["p3"] ** 0.5 * np.where(runs["codec"] == "gzip", 1.4, 1))
    effects = repro.fit(runs, "runtime_s", list(runs)[:-1]).effects()
    assert list(effects.index[effects["matters"]]) == ["p3", "codec"]
    assert list(effects["effect_pct"][:2]) == pytest.approx([100, 40], rel=0.15)
    assert list(effects["lowest_at"][:2]) == [1, "lz4"]


def test_effects_say_where_the_runs_cannot_tell():
    nodes = np.array([2, 4, 8, 16])
    runs = pd.DataFrame({"nodes": nodes, "reducers": 2 * nodes, "disks": 1, "runtime_s": 800 / nodes})
    effects = repro.fit(runs, "runtime_s", ["nodes", "reducers", "disks"]).effects()
    assert effects["matters"].isna().all()
    assert effects.loc["nodes", "note"] == "moved together with reducers"
    assert effects.loc["disks", "note"] == "never varied"


def test_the_particles_agree_with_a_known_posterior():
    """The likelihood is a normal density well inside the unit square, so its mean over the square is 1."""
    likelihood = stats.multivariate_normal([0.3, 0.6], np.diag([0.01, 0.05]) ** 2)
    points, log_evidence = draw_particles(likelihood.logpdf, 2, seed=0)
    assert points.mean(axis=0) == pytest.approx([0.3, 0.6], abs=0.012)
    assert points.std(axis=0) == pytest.approx([0.01, 0.05], rel=0.2)
    assert log_evidence == pytest.approx(0, abs=0.4)
