"""The campaigns on real CPUs, beside neighbours and on YARN, with real Hadoop but on tiny inputs."""

import os
import re
import shutil
import time
from dataclasses import replace

import psutil
import pytest
from checkout import Checkout

import repro
from repro.collect.jobs.campaigns import hardware, measure_plan
from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster
from repro.collect.jobs.processes import beside
from repro.collect.protocols import cpu_protocol
from repro.collect.protocols.campaign_plan import NEIGHBOURS, ClusterSetting, NeighbourSetting, Plan, Run
from repro.traces import read_traces

pytestmark = pytest.mark.hadoop
needs_stress_ng = pytest.mark.skipif(
    not shutil.which("stress-ng") and not os.environ.get("CI"), reason="stress-ng is not installed"
)


def workers():
    return [each for each in psutil.Process().children(recursive=True) if each.name().startswith("stress-ng")]


def test_one_command_adds_this_machines_cpu_to_the_shipped_ones(tmp_path):
    checkout = Checkout(tmp_path)
    with (tmp_path / "repro/collect/protocols/uchampion_protocol.py").open("a") as protocol:
        protocol.write('LARGE_PROTOCOLS["full"] = LARGE_PROTOCOLS["tiny"]\n')
    before = checkout.files("data")

    said = checkout.make("measure", "CAMPAIGN=cpus")

    recording = tmp_path / re.search(r"Runs in (data/cpus/\S+): 45 succeeded", said)[1]
    assert set(read_traces(recording).runs["cpu_model"]) == {hardware()["cpu_model"]}
    assert before.items() < checkout.files("data").items()
    assert not checkout.files("traces")


@needs_stress_ng
@pytest.mark.parametrize("neighbour", [name for name in NEIGHBOURS if name != "none"])
def test_a_neighbour_works_during_the_block_and_no_longer(neighbour, tmp_path):
    with beside(neighbour, tmp_path):
        deadline = time.monotonic() + 60
        while sum(sum(each.cpu_times()[:2]) for each in workers()) < 0.1:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        running = workers()
    assert not any(each.is_running() for each in running)


@needs_stress_ng
def test_a_neighbour_that_dies_is_an_error_and_not_a_quiet_run(tmp_path, monkeypatch):
    monkeypatch.setitem(NEIGHBOURS, "cpu", ["--no-such-flag"])
    runs = {
        name: Run("pool", 1, NeighbourSetting("terasort", 0.1, 2, 2, neighbour=name))
        for name in ("memory", "cpu")
    }
    monkeypatch.setattr("repro.collect.jobs.processes.HEAD_START_S", 3)
    with pytest.raises(repro.ReproError, match="The cpu neighbour ended early"):
        measure_plan(Plan("neighbours", {}, runs, warm_up=[runs["memory"].setting]), tmp_path)
    assert list(repro.read_runs(tmp_path / "runs.csv")["neighbour"]) == ["memory"]


def test_the_cluster_has_the_nodes_of_the_warm_up_too(tmp_path, monkeypatch):
    def refuse(cluster, nodes):
        raise repro.ReproError(f"{nodes} nodes")

    monkeypatch.setattr(LoopbackCluster, "__init__", refuse)
    runs = {"r1": Run("grid", 1, ClusterSetting("terasort", 1, 1, 1, nodes=2))}
    with pytest.raises(repro.ReproError, match="4 nodes"):
        measure_plan(Plan("test", {}, runs, [ClusterSetting("terasort", 1, 1, 1, nodes=4)]), tmp_path)


def test_a_run_on_yarn_counts_the_whole_cluster_and_keeps_its_history(tmp_path, monkeypatch):
    daemon_counts = []
    at_work = LoopbackCluster.daemons_at_work

    def count_daemons(cluster):
        daemons = at_work(cluster)
        daemon_counts.append(len(daemons))
        return daemons

    monkeypatch.setattr(LoopbackCluster, "daemons_at_work", count_daemons)
    runs = {
        "r1": Run("nodes", 1, ClusterSetting("terasort", 1, 2, 1, nodes=1)),
        "r2": Run("grid", 1, ClusterSetting("terasort", 1, 1, 1, nodes=2)),
    }
    measure_plan(
        replace(cpu_protocol.yarn_large_plans("quick")["terasort-1"], runs=runs, warm_up=[]), tmp_path
    )

    assert daemon_counts == [4 + 1, 4 + 2]
    traces = read_traces(tmp_path)
    tasks_cpu_s = traces.counters()["TaskCounter.CPU_MILLISECONDS"].to_numpy() / 1000
    assert (traces.runs["cpu_s"] > 1.5 * tasks_cpu_s).all()  # the application master alone costs as much
    assert (traces.runs["cpu_s"] < psutil.cpu_count() * traces.runs["runtime_s"]).all()

    (history,) = (tmp_path / "histories").iterdir()
    assert history.name == "r1"
    logged = repro.import_runs(history).iloc[0]
    assert (logged["mappers"], logged["cpu_s"]) == (2, pytest.approx(tasks_cpu_s[0]))
