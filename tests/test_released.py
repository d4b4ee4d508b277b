"""What users made with release 1.0.0 still works. The files are described in released/README.md."""

import json
import platform
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from checkout import ROOT

import repro
from repro.cli.main import parser
from repro.collect.jobs import campaign_record, host
from repro.collect.jobs.benchmarks.benchmark_inputs import BenchmarkInputs
from repro.collect.jobs.benchmarks.build import source_digest
from repro.collect.jobs.campaigns import campaign
from repro.collect.jobs.engines.emr_step import EmrEngine, EmrOptions
from repro.collect.jobs.engines.local import LocalEngine
from repro.collect.jobs.engines.spark import SparkEngine
from repro.collect.jobs.engines.yarn import YarnEngine
from repro.collect.jobs.hadoop.jvm import Jvm
from repro.collect.jobs.job import Job
from repro.collect.jobs.stores.disk import DiskStore
from repro.collect.jobs.stores.input import Input
from repro.collect.protocols import cpu_protocol
from repro.reproduce import declared_parameters, execute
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
    monkeypatch.setattr(host, "hardware", lambda: RECORD["hardware"])
    monkeypatch.setattr(platform, "python_version", lambda: RECORD["versions"]["python"])
    monkeypatch.setattr(campaign_record, "version", lambda package: "99.0")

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


def test_every_command_keeps_its_flags():
    (commands,) = [action.choices for action in parser()._actions if action.choices]
    for name, flags in json.loads((RELEASED / "flags.json").read_text()).items():
        present = {flag for action in commands[name]._actions for flag in action.option_strings}
        assert set(flags) - present == set(), name


def test_every_notebook_parameter_is_still_taken_by_a_notebook_of_its_kind():
    for path, names in json.loads((RELEASED / "notebook_parameters.json").read_text()).items():
        folder = (ROOT / path.replace("papers/yarn", "papers/cpu_usage")).parent
        notebooks = folder.glob("*.ipynb") if "papers" in path else [ROOT / path]
        assert set(names) <= {name for each in notebooks for name in declared_parameters(each)}, path


def test_the_package_keeps_its_names():
    names = ["Fitted", "InputError", "ReproError", "course", "fit", "import_runs", "notebook", "read_runs"]
    names += ["recommend", "suggest", "with_prices"]
    assert set(names) - set(repro.__all__) == set()


def printed_by(notebook, tmp_path, parameters):
    copy = shutil.copy(RELEASED / notebook, tmp_path / notebook)
    execute(copy, tmp_path / "executed.ipynb", parameters)
    cells = json.loads((tmp_path / "executed.ipynb").read_text())["cells"]
    return json.dumps([cell.get("outputs") for cell in cells])


@pytest.mark.notebook
def test_a_copy_of_the_notebook_for_your_job_still_recommends_a_cluster(tmp_path):
    runs = pd.DataFrame({"nodes": 10, "runtime_s": [3600] * 30 + [7200] * 10})
    runs.assign(started_at=pd.date_range("2026-01-01", periods=40)).to_csv(tmp_path / "runs.csv", index=False)
    printed = printed_by(
        "your_job.ipynb",
        tmp_path,
        {"source": str(tmp_path / "runs.csv"), "prices": 1, "choices": {"nodes": 10}},
    )
    assert "10 nodes: about 2 h." in printed


@pytest.mark.notebook
def test_a_copy_of_a_lesson_still_accepts_its_solutions(tmp_path):
    assert printed_by("7_uncertainty.ipynb", tmp_path, {}).count("Correct") == 3
