"""Campaigns of real Hadoop jobs: stopped, resumed and refused."""

import errno
import fcntl
import os
import re
import shutil
import signal
import time
from dataclasses import replace

import pandas as pd
import psutil
import pytest
from checkout import ROOT, Checkout

from repro import InputError, files
from repro.collect.jobs.campaigns import measure_plan
from repro.collect.protocols import cpu_protocol
from repro.collect.protocols.campaign_plan import JVM_FLAGS, Plan, Run, Setting
from repro.traces import read_traces

pytestmark = pytest.mark.hadoop

SMALL = Setting("terasort", 0.1, 2, 2)
FAILING = Setting("wordcount", 0.0001, 200, 1)  # fewer bytes than mappers
RUNS = {"r1": Run("grid", 1, SMALL), "r2": Run("grid", 2, SMALL), "r3": Run("grid", 1, FAILING)}
PLAN = Plan("test", {}, RUNS, warm_up=[SMALL])


def jvms_in(folder):
    found = psutil.process_iter(["name", "cwd"])
    return [p for p in found if p.info["name"] == "java" and (p.info["cwd"] or "").startswith(str(folder))]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.notebook
def test_a_tiny_campaign_survives_three_stops_and_goes_through_to_the_figures(tmp_path):
    checkout, command = Checkout(tmp_path), ["measure", "SETTING=tiny", "OUT=my traces"]
    table = tmp_path / "my traces/cpu_usage/runs.csv"
    saved = b"\n"
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        make, enough = checkout.start(*command), saved.count(b"\n") + 3
        wait_until(
            lambda m=make, n=enough: m.poll() or (table.exists() and table.read_bytes().count(b"\n") >= n)
        )
        assert len(jvms_in(tmp_path)) == 1, make.communicate()[0]
        os.killpg(make.pid, stop)
        said = make.communicate()[0]
        assert stop == signal.SIGKILL or ("repeat the command to resume" in said and "Traceback" not in said)
        wait_until(lambda: not jvms_in(tmp_path))
        saved = table.read_bytes().rpartition(b"\n")[0] + b"\n"
    assert "unfinished" in checkout.make("reproduce", "TRACES=my traces", fails=True)

    planned = list(cpu_protocol.plan("tiny").runs)
    assert f"{len(planned)} succeeded" in checkout.make(*command)
    assert table.read_bytes().startswith(saved)
    assert list(read_traces(table.parent).runs["run_id"]) == planned
    assert not jvms_in(tmp_path)
    assert "never overwritten" in checkout.make(*command, fails=True)

    said = checkout.make("reproduce", "TRACES=my traces")
    figures = tmp_path / re.search(r"Read (build/\S+)/RESULTS\.md", said)[1]
    assert "tiny setting" in said
    assert not re.search(r"\bnan\b", (figures / "RESULTS.md").read_text())
    for number in range(1, 7):
        (picture,) = figures.glob(f"cpu_usage/fig{number}*.png")
        assert picture.read_bytes().startswith(b"\x89PNG")
    ours, shipped = (
        pd.read_csv(folder / "cpu_usage/table1_accuracy.csv") for folder in (figures, ROOT / "figures")
    )
    assert (ours["mape_pct"] > 0).all()
    assert not ours["mape_pct"].equals(shipped["mape_pct"])


@pytest.mark.notebook
def test_a_tiny_uchampion_campaign_goes_through_to_the_figures(tmp_path):
    checkout = Checkout(tmp_path)
    assert "180 succeeded" in checkout.make("measure", "CAMPAIGN=uchampion", "SETTING=tiny")
    assert not jvms_in(tmp_path)
    said = checkout.make("reproduce", "TRACES=traces/tiny", "PARAMS=draws=1")
    figures = tmp_path / re.search(r"Read (build/\S+)/RESULTS\.md", said)[1]
    assert "tiny setting" in said
    assert not re.search(r"\bnan\b", (figures / "RESULTS.md").read_text())
    assert sorted(path.name[:4] for path in figures.glob("uchampion/fig*.png")) == [
        f"fig{n}" for n in range(1, 6)
    ]


@pytest.fixture
def stopped_by_a_full_disk(tmp_path, monkeypatch):
    write = files.write_durably

    def until_full(path, data, mode="wb"):
        if path.name == "runs.csv" and data.startswith(b"r2,"):
            write(path, data[:10], mode)
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data, mode)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files, "write_durably", until_full)
        measure_plan(PLAN, tmp_path)
    return tmp_path


def last_run_without_totals(folder):
    """The status and the error of the last run, whose totals must be blank in the file and when it is read."""
    for runs in (pd.read_csv(folder / "runs.csv"), read_traces(folder).runs):
        assert runs[["runtime_s", "cpu_s", "cpu_cycles"]].iloc[-1].isna().all()
    return runs["status"].iloc[-1], runs["error"].iloc[-1]


def test_after_a_full_disk_it_resumes_only_as_it_began_and_records_a_failed_job(
    stopped_by_a_full_disk, monkeypatch
):
    folder = stopped_by_a_full_disk
    first = (folder / "runs.csv").read_text().splitlines()[1]
    assert not jvms_in(folder)
    with pytest.raises(InputError, match="another setting or seed"):
        measure_plan(replace(PLAN, seed=1), folder)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="another CPU, jvm_flags, and"):
        patch.setattr("repro.collect.jobs.campaigns.hardware", lambda: {"cpu_model": "other"})
        patch.setattr("repro.collect.protocols.campaign_plan.JVM_FLAGS", [*JVM_FLAGS, "-Xss2m"])
        measure_plan(PLAN, folder)
    assert measure_plan(PLAN, folder) == {"r1": "succeeded", "r2": "succeeded", "r3": "failed"}
    assert (folder / "runs.csv").read_text().splitlines()[1] == first
    assert list(read_traces(folder).runs["run_id"]) == ["r1", "r2", "r3"]
    status, error = last_run_without_totals(folder)
    assert status == "failed"
    assert "not (200, 1, 200)" in error


def test_a_job_that_fails_as_the_disk_fills_is_not_a_failed_run(tmp_path, monkeypatch):
    usage, free = shutil.disk_usage(tmp_path), iter([10**10, 10**10, 1000])  # warm-up, before and after
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(free)))
    with pytest.raises(OSError, match="No space"):
        measure_plan(replace(PLAN, runs={"r1": Run("grid", 1, FAILING)}), tmp_path)
    assert pd.read_csv(tmp_path / "runs.csv").empty


def test_a_hung_job_is_recorded_with_blank_totals(tmp_path):
    measure_plan(replace(PLAN, runs={"r1": RUNS["r1"]}, timeout_s=0.001), tmp_path)
    assert last_run_without_totals(tmp_path) == ("killed", "still running after 0.001 s")


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        measure_plan(PLAN, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_two_campaigns_cannot_share_a_folder(tmp_path):
    handle = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(handle, fcntl.LOCK_EX)
    with pytest.raises(InputError, match="Another campaign"):
        measure_plan(PLAN, tmp_path)
    os.close(handle)


def test_make_measure_names_a_mistake_and_keeps_the_shipped_traces(tmp_path):
    checkout = Checkout(tmp_path)
    before = checkout.files("data")
    causes = {
        "OUT=data": "shipped traces",
        "SEED=x": '--seed: "x" is not',
        "CLOCK_GHZ=2600": "in gigahertz",
        "CAMPAIGN=u-champion": 'Did you mean "uchampion"',
    }
    for argument, cause in causes.items():
        assert cause in checkout.make("measure", "SETTING=tiny", argument, fails=True)
    assert checkout.files("data") == before
