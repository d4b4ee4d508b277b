"""Campaigns that are measured in recordings: where each goes, and how they are read together."""

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from planted import planned_runs, plant

from repro import InputError, import_runs
from repro.collect.jobs.campaigns import campaign, plans_by_folder
from repro.collect.protocols import cpu_protocol, uchampion_protocol
from repro.reproduce import paper_tasks
from repro.study import read_uchampion_study
from repro.traces import CHECKSUMS, find_campaigns, find_recordings, read_traces

TINY = uchampion_protocol.cpus_plan("tiny")
PASSES = cpu_protocol.yarn_large_plans("full")
SHIPPED_CPUS = find_recordings(ROOT / "data/cpus")
SHIPPED_PASSES = find_recordings(ROOT / "data/yarn_large")


def lasting(seconds):
    return lambda runs, rng: np.full(len(runs), seconds)


@pytest.fixture
def cpus(tmp_path):
    plant(tmp_path / "cpus/fast_1", TINY, lasting(2), "Fast")
    plant(tmp_path / "cpus/slow_1", TINY, lasting(3), "Slow")
    return tmp_path / "cpus"


@pytest.fixture
def on_a_xeon(monkeypatch):
    monkeypatch.setattr(
        "repro.collect.jobs.campaigns.hardware", lambda: {"cpu_model": "Intel(R) Xeon(R) @ 2.00GHz"}
    )


def test_recordings_are_read_as_one_campaign(cpus):
    traces = read_traces(cpus)
    means = traces.runs.groupby(["recording", "cpu_model"])["runtime_s"].mean()
    assert means.to_dict() == {("fast_1", "Fast"): 2, ("slow_1", "Slow"): 3}
    assert traces.runs["run_id"].is_unique
    assert list(traces.samples["run_id"]) == list(traces.runs["run_id"])
    assert set(traces.runs["run_id"]) <= set(traces.counters().index)


def test_recordings_are_found_by_their_folder_the_one_above_or_singly(cpus):
    assert find_campaigns(cpus) == find_campaigns(cpus.parent) == {"cpus": cpus}
    assert find_campaigns(cpus / "fast_1") == {"cpus": cpus / "fast_1"}


def test_a_campaign_that_was_cut_short_gives_its_finished_recordings(cpus):
    (cpus / "slow_1" / CHECKSUMS).unlink()
    assert set(read_traces(cpus).runs["recording"]) == {"fast_1"}
    (cpus / "fast_1" / CHECKSUMS).unlink()
    with pytest.raises(InputError, match=r"unfinished.*resume"):
        read_traces(cpus)


def test_recordings_of_different_plans_are_not_mixed(cpus):
    plant(cpus / "slow_2", uchampion_protocol.cpus_plan("tiny", seed=1), lasting(3), "Slow")
    with pytest.raises(InputError, match="slow_2 has another campaign, setting or seed than fast_1"):
        read_traces(cpus)


def test_real_cpus_are_compared_by_their_times_as_measured(cpus):
    study = read_uchampion_study(cpus)  # the planted probe would correct them by 11%
    assert (list(study.cells["cpu"].cat.categories), study.evidence) == (["Fast", "Slow"], "measured")
    assert set(study.runs["actual"]) == {2, 3}


def test_the_notebooks_depend_on_the_whole_folder_so_that_a_new_recording_reruns_them(cpus, tmp_path):
    tasks = paper_tasks(ROOT, tmp_path, cpus, {}, {}, "PARAMS")
    assert {(task.notebook.parent.name, *task.inputs) for task in tasks} == {("uchampion", cpus)}


def test_a_recording_of_a_cpu_resumes_or_else_takes_the_next_number(tmp_path, on_a_xeon):
    first = plant(tmp_path / "intel-r-xeon-r-2-00ghz_1", TINY, lasting(1))
    assert [path.name for path in plans_by_folder("cpus", "tiny", tmp_path, 0, None)] == [
        f"{first.name[:-1]}2"
    ]
    (first / CHECKSUMS).unlink()
    assert list(plans_by_folder("cpus", "tiny", tmp_path, 0, None)) == [first]


def test_a_jobs_passes_need_one_cpu_model_but_the_jobs_do_not(tmp_path, on_a_xeon):
    def waiting(job):
        return [path.name for path in plans_by_folder("yarn_large", "full", tmp_path, 0, job)]

    plant(tmp_path / "terasort-1", PASSES["terasort-1"], lasting(1), "EPYC")
    assert waiting("exim") == ["exim-1", "exim-2"]
    for job in ("terasort", None):
        with pytest.raises(InputError, match="terasort-1 was measured on EPYC"):
            waiting(job)

    plant(tmp_path / "terasort-2", PASSES["terasort-2"], lasting(1), "EPYC")
    assert waiting(None) == ["exim-1", "wordcount-1", "exim-2", "wordcount-2"]
    with pytest.raises(InputError, match="never overwritten"):
        waiting("terasort")
    with pytest.raises(InputError, match='Did you mean "terasort"'):
        waiting("terrasort")


@pytest.mark.parametrize("name", ["yarn", "yarn_large", "cpus", "neighbours"])
def test_a_campaign_that_needs_this_machine_is_not_sent_to_a_cluster(tmp_path, on_a_xeon, name):
    with pytest.raises(InputError, match=f"The {name} campaign runs on this machine alone"):
        list(campaign(name, "full", tmp_path, on="hadoop"))


@pytest.mark.parametrize("folder", SHIPPED_CPUS + SHIPPED_PASSES, ids=lambda folder: folder.name)
def test_each_shipped_recording_follows_its_frozen_plan(folder):
    plan = PASSES[folder.name] if folder in SHIPPED_PASSES else uchampion_protocol.cpus_plan("full")
    traces = read_traces(folder)
    assert traces.record["settings"]["plan"] == plan.digest()
    planned = planned_runs(plan).assign(cpu_model=traces.record["hardware"]["cpu_model"])
    pd.testing.assert_frame_equal(traces.runs[planned.columns], planned, check_dtype=False)


@pytest.mark.parametrize("folder", SHIPPED_PASSES, ids=lambda folder: folder.name)
def test_each_shipped_history_is_that_of_its_run(folder):
    traces = read_traces(folder)
    tasks_cpu_s = traces.counters()["TaskCounter.CPU_MILLISECONDS"] / 1000
    run_ids = traces.runs.query("part in ['scaling', 'nodes']")["run_id"]
    logged = {each.name: import_runs(each)["cpu_s"].item() for each in (folder / "histories").iterdir()}
    assert logged == pytest.approx(tasks_cpu_s[run_ids].to_dict())


def test_every_planned_pass_is_shipped():
    assert {folder.name for folder in SHIPPED_PASSES} == set(PASSES)


def test_the_shipped_passes_of_a_job_share_one_cpu_model():
    runs = read_traces(ROOT / "data/yarn_large").runs
    assert set(runs.groupby("job", observed=True)["cpu_model"].nunique()) == {1}


def test_all_the_shipped_data_is_under_30_mb():
    assert sum(path.stat().st_size for path in (ROOT / "data").rglob("*")) < 30e6
