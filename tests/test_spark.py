"""`--on spark`, on a real standalone cluster."""

import importlib

import pytest
from checkout import ROOT

import repro

pytestmark = pytest.mark.hadoop
JOB = ROOT / "docs/examples/lookups.py"


@pytest.fixture(scope="module")
def spark():
    """Imported late, since the quick tests are collected without Spark."""
    return importlib.import_module("spark")


@pytest.fixture(scope="module")
def master(spark, tmp_path_factory):
    with spark.standalone(tmp_path_factory.mktemp("spark")) as url:
        yield url


@pytest.fixture(autouse=True)
def installed(spark, monkeypatch):
    for name, value in spark.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def test_a_sweep_over_executor_cores_predicts_a_run_that_it_did_not_make(master, cli, tmp_path):
    where = f"--on spark --master {master} --grid executors=2"
    assert (
        "leaves out the CPU time of Python"
        in cli(f"profile {where} --grid executor_cores=1,2,4 --repeats 1 --", JOB).err
    )
    result = cli(f"submit {where} --grid executor_cores=3 --profile-runs 3 --", JOB)
    assert result.error is None
    runs = repro.read_runs("runs.csv").set_index("executor_cores")
    assert set(runs["status"]) == {"succeeded"}
    assert runs["job_id"].str.startswith("app-").all()
    assert (runs["cores"] == 2 * runs.index).all()  # as the event log shows them
    assert (runs["runtime_s"] > 24 * 1.5 / runs["cores"]).all()  # the tasks' waits
    profiled_s = runs["runtime_s"].drop(3)
    assert profiled_s.min() / 1.5 < runs.loc[3, "predicted_s"] < profiled_s.max() * 1.5
    assert "The total is 276" in next(tmp_path.glob("submit-*.log")).read_text()


def test_a_failure_and_an_overruled_setting_are_no_measurements(cli, tmp_path):
    (tmp_path / "job.py").write_text(
        "import pyspark, sys\n"
        "pyspark.SparkContext(conf=pyspark.SparkConf().set('spark.default.parallelism', 9)).stop()\n"
        "sys.exit(int(sys.argv[1]))"
    )
    line = "profile --on spark --master local --grid code=0,3,parallelism=6 --repeats 1"
    assert "No run succeeded" in cli(f"{line} -- job.py {{code}}").error
    assert set(repro.read_runs("runs.csv")["error"]) == {
        "exit status 3",
        "it ran with another parallelism than 6: 9",
    }


def test_cluster_mode_is_refused(cli):
    assert "client mode" in cli("profile --on spark --grid cores=1 -- --deploy-mode cluster job.py").error
