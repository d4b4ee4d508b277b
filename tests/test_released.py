"""What users made with release 1.0.0 still works. The files are described in released/README.md."""

import json
import platform
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from checkout import ROOT

from repro.collect.jobs import campaigns
from repro.collect.jobs.benchmarks.build import source_digest
from repro.collect.jobs.benchmarks.workloads import BenchmarkInputs
from repro.collect.jobs.campaigns import campaign
from repro.collect.jobs.engines.emr import EmrEngine, EmrOptions
from repro.collect.jobs.engines.local import LocalEngine
from repro.collect.jobs.engines.spark import SparkEngine
from repro.collect.jobs.engines.yarn import YarnEngine
from repro.collect.jobs.hadoop.jvm import Jvm
from repro.collect.jobs.job import Job
from repro.collect.jobs.stores import DiskStore, Input
from repro.collect.protocols import cpu_protocol
from repro.reproduce import execute
from repro.traces import read_traces

RELEASED = ROOT / "tests/released"
RECORD = json.loads((RELEASED / "half_campaign/campaign.json").read_text())


def test_the_jobs_and_inputs_of_a_half_finished_campaign_are_unchanged(tmp_path):
    inputs = BenchmarkInputs(DiskStore(tmp_path), seed=0)
    for setting in cpu_protocol.plan("tiny").settings():
        inputs.input_of(setting)
    assert inputs.digests == RECORD["input_sha256"]
    assert source_digest() == RECORD["versions"]["jobs"]


@pytest.mark.hadoop
def test_a_half_finished_campaign_resumes_in_a_later_version(tmp_path, monkeypatch):
    folder = shutil.copytree(RELEASED / "half_campaign", tmp_path / "cpu_usage")
    # A campaign resumes only on the machine where it began, so this one poses as that.
    reset = Jvm.reset
    monkeypatch.setattr(Jvm, "reset", lambda jvm: reset(jvm) | {"java": RECORD["versions"]["java"]})
    monkeypatch.setattr(campaigns, "hardware", lambda: RECORD["hardware"])
    monkeypatch.setattr(platform, "python_version", lambda: RECORD["versions"]["python"])
    monkeypatch.setattr(campaigns, "version", lambda package: "99.0")

    [(_, statuses)] = campaign("cpu_usage", "tiny", folder)

    assert list(statuses.values()) == ["succeeded"] * 63
    assert (folder / "runs.csv").read_bytes().startswith((RELEASED / "half_campaign/runs.csv").read_bytes())
    assert read_traces(folder).runs["cpu_cycles"].count() == 63


def test_a_half_finished_profile_makes_only_its_last_run(cli, tmp_path):
    table = shutil.copy(RELEASED / "half_profile.csv", tmp_path / "runs.csv")
    (tmp_path / "numbers.txt").write_text("".join(f"{number}\n" for number in range(1, 11)))
    cli("profile --grid lines=1,2 --repeats 2 --input numbers.txt -- head -n {lines} {input}")
    assert table.read_bytes().startswith((RELEASED / "half_profile.csv").read_bytes())
    assert list(pd.read_csv(table)["run_id"][3:]) == ["run-7c7277b5ddd8-2"]


def test_each_engine_makes_a_profiles_run_ids_from_the_same_words():
    def unconnected(engine_class, **attributes):
        engine = object.__new__(engine_class)
        vars(engine).update(attributes)
        return engine

    script = Job("etl", ["Main", "{input}"], input=Input("/data/day", {"/data/day/a": 5}))
    jar = replace(script, jar="lib/etl.jar")
    words = ["Main", "{input}", "day", "5"]
    emr = unconnected(EmrEngine, _options=EmrOptions("emr-7.5.0", "", "", None, None))
    assert LocalEngine().identity(jar) == ["etl.jar", *words]
    assert unconnected(YarnEngine, place="hadoop nn").identity(jar) == ["hadoop nn", "etl.jar", *words]
    assert unconnected(SparkEngine, place="spark local").identity(script) == ["spark local", *words]
    assert emr.identity(jar) == ["emr", "emr-7.5.0", "etl.jar", *words]
    assert emr.identity(script) == ["emr", "emr-7.5.0", "spark", *words]


@pytest.mark.notebook
def test_a_copy_of_the_notebook_for_your_job_still_recommends_a_cluster(tmp_path):
    runs = pd.DataFrame({"nodes": 10, "runtime_s": [3600] * 30 + [7200] * 10})
    runs.assign(started_at=pd.date_range("2026-01-01", periods=40)).to_csv(tmp_path / "runs.csv", index=False)
    copy = shutil.copy(RELEASED / "your_job.ipynb", tmp_path / "your_job.ipynb")
    parameters = {"source": str(tmp_path / "runs.csv"), "prices": 1, "choices": {"nodes": 10}}
    execute(copy, tmp_path / "executed.ipynb", parameters)
    assert "10 nodes: about 2 h." in (tmp_path / "executed.ipynb").read_text()
