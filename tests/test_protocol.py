"""The plans of the campaigns."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from itertools import product

import pandas as pd
import pytest
from checkout import ROOT
from planted import planned_runs

from repro import InputError
from repro.collect.protocols import cpu_protocol, uchampion_protocol
from repro.collect.protocols.campaign_plan import ClusterSetting, NeighbourSetting, Plan, Run, Setting

PLANS = {"cpu_usage": cpu_protocol.plan, "uchampion": uchampion_protocol.plan, "yarn": cpu_protocol.yarn_plan}
RELEASED_DIGESTS = json.loads((ROOT / "tests/released/plan_digests.json").read_text())
GRID = set(product([4, 8, 12, 16, 20, 24, 28, 32], repeat=2))
PARAMETERS = ["reducers", "sort_mb", "spill_percent", "sort_factor", "compress", "buffer_bytes"]


@cache
def full_plan(seed):
    return cpu_protocol.plan("full", seed)


def settings(part, job, seed=0):
    return [
        run.setting for run in full_plan(seed).runs.values() if run.part == part and run.setting.job == job
    ]


def repeats_by_tasks(part, job, seed):
    return Counter((setting.mappers, setting.reducers) for setting in settings(part, job, seed))


@pytest.mark.parametrize("job", ["wordcount", "exim", "terasort"])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_full_plan_is_the_papers_protocol(job, seed):
    assert repeats_by_tasks("grid", job, seed) == dict.fromkeys(GRID, 10)
    unseen = repeats_by_tasks("unseen", job, seed)
    assert list(unseen.values()) == [10] * 30
    assert not GRID & unseen.keys()
    assert unseen.keys() <= set(product(range(4, 33), repeat=2))


def test_sizes_span_16_times_and_the_law_is_tested_on_others():
    assert {setting.input_mb for setting in settings("scaling", "exim")} == {8, 16, 32, 64, 128}
    assert {setting.input_mb for setting in settings("unseen_size", "exim")} == {96, 192}
    assert {setting.cores for setting in settings("cores", "exim")} == {1, 2}


def test_runs_are_shuffled_by_the_seed():
    assert cpu_protocol.plan("full", 1).runs == full_plan(1).runs
    assert full_plan(0).runs != full_plan(1).runs
    first_runs = list(full_plan(0).runs.values())[:300]
    assert len({(run.part, run.setting.job) for run in first_runs}) >= 10


def test_a_misspelt_setting_is_named():
    with pytest.raises(InputError, match='Did you mean "quick"'):
        cpu_protocol.plan("quik")


@pytest.mark.parametrize("seed", [0, 1])
def test_every_job_and_class_runs_one_list_of_configurations(seed):
    plan = uchampion_protocol.plan("full", seed)
    runs = pd.DataFrame({"part": run.part, **asdict(run.setting)} for run in plan.runs.values())
    runs["share"] = runs["input_mb"] / runs["job"].map(uchampion_protocol.INPUT_MB)
    configuration = [runs[name] for name in ["part", "share", "cores", *PARAMETERS]]
    counts = pd.crosstab(configuration, [runs["job"], runs["cpu_model"]])
    assert counts.shape[1] == 5 * 4
    assert (counts.nunique(axis="columns") == 1).all()

    repeats = counts.iloc[:, 0]
    assert repeats["default"].to_dict() == {(1, 2, 1, 100, 0.8, 10, 0, 4096): 5}  # as in mapred-default.xml
    assert len(repeats["pool"][1]) == 20
    assert len(repeats["profile"][1 / 8]) == 8
    assert len(runs.drop_duplicates(PARAMETERS)) == len(repeats)  # so no other part has the pool's parameters
    training = runs[runs["part"] == "training"]
    assert (training[["share", "cores", *PARAMETERS]].nunique() > 1).all()


def test_the_real_cpus_get_at_least_eight_times_the_small_input():
    runs = planned_runs(uchampion_protocol.cpus_plan("full"))
    pool = runs[runs["part"] == "pool"].groupby("job")
    assert pool.size().to_dict() == dict.fromkeys(uchampion_protocol.INPUT_MB, 20)
    assert (pool["input_mb"].min() >= 8 * pd.Series(uchampion_protocol.INPUT_MB).sort_index()).all()
    assert (runs.groupby(PARAMETERS)["part"].nunique() == 1).all()


def test_each_setting_runs_alone_and_beside_every_neighbour_in_a_row():
    runs = planned_runs(uchampion_protocol.neighbours_plan("full"))
    setting = ["part", "job", "input_mb", *PARAMETERS]
    fours = runs.groupby(runs.index // 4)
    assert (fours[setting].nunique() == 1).all(axis=None)
    assert all(set(four) == {"none", "cpu", "memory", "disk"} for _, four in fours["neighbour"])
    assert fours["neighbour"].first().nunique() == 4

    on_cpus = planned_runs(uchampion_protocol.cpus_plan("full")).query("part in ['profile', 'pool']")
    assert fours[setting].first().to_numpy().tolist() == on_cpus[setting].to_numpy().tolist()


def test_the_large_yarn_campaign_makes_every_first_pass_before_a_second_of_the_same_settings():
    plans = cpu_protocol.yarn_large_plans("full")
    assert [name[-1] for name in plans] == list("111222")
    for job, input_mb in {"terasort": 1000, "exim": 1000, "wordcount": 400}.items():
        first, second = plans[f"{job}-1"], plans[f"{job}-2"]
        assert Counter(first.settings()) == Counter(second.settings())
        assert first.settings() != second.settings()

        parts = dict(list(planned_runs(first).groupby("part")))
        grid, unseen = (
            set(zip(parts[name].mappers, parts[name].reducers, strict=True)) for name in ("grid", "unseen")
        )
        assert grid == set(product([4, 12, 24, 32], repeat=2))
        assert len(unseen - grid) == 10
        assert set(parts["grid"]["input_mb"]) == {input_mb}
        assert parts["scaling"]["input_mb"].nunique() == 4
        assert set(parts["nodes"]["nodes"]) == {1, 2, 4}


@pytest.mark.parametrize(("name", "digest"), RELEASED_DIGESTS.items())
def test_each_plan_has_its_released_digest(name, digest):
    campaign, setting, seed = name.split()
    assert PLANS[campaign](setting, int(seed)).digest() == digest


def digest_of(setting):
    return Plan("test", {}, {"r0001": Run("grid", 1, setting)}).digest()


def test_the_digest_does_not_depend_on_a_class_name_or_on_a_new_field():
    @dataclass(frozen=True)
    class LaterSetting(Setting):
        new_field: int = 0

    assert digest_of(LaterSetting("exim", 1, 2, 3)) == digest_of(Setting("exim", 1, 2, 3))


@pytest.mark.parametrize("setting", [ClusterSetting("exim", 1, 2, 3), NeighbourSetting("exim", 1, 2, 3)])
def test_every_field_of_a_setting_changes_the_digest(setting):
    for field in fields(setting):
        assert digest_of(replace(setting, **{field.name: 99})) != digest_of(setting), field.name


def test_the_stored_names_are_those_of_a_released_campaign():
    folder = ROOT / "tests/released/half_campaign"
    record = json.loads((folder / "campaign.json").read_text())
    assert json.loads(json.dumps(cpu_protocol.plan("tiny").protocol)) == record["settings"]["protocol"]
    names = [field.name for field in fields(Setting)]
    assert [column for column in pd.read_csv(folder / "runs.csv") if column in names] == names
