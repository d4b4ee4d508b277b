"""How a run's settings reach each kind of Spark master. The expected properties are those of Spark's docs."""

import pytest

from repro import InputError
from repro.collect.jobs.engines.spark import SparkSetup, read_defaults
from repro.collect.jobs.job import Job

STANDALONE = "spark://127.0.0.1:7077"
KUBERNETES = "k8s://https://127.0.0.1:6443"


def properties(master, settings, command="job.py", defaults=None):
    """`settings` is written like "cores=4 executors=2"."""
    values = dict(pair.split("=") for pair in settings.split())
    return SparkSetup(defaults or {}, master).properties(Job("job", command.split()), values)


@pytest.fixture(autouse=True)
def no_master_in_the_environment(monkeypatch):
    monkeypatch.delenv("MASTER", raising=False)


@pytest.mark.parametrize("master", ["yarn", KUBERNETES])
@pytest.mark.parametrize(
    ("settings", "command", "executors", "executor_cores"),
    [
        ("cores=6", "job.py", "6", "1"),
        ("cores=6 executor_cores=2", "job.py", "3", "2"),
        ("cores=6 executors=2", "job.py", "2", "3"),
        ("cores=6 spark.executor.cores=3", "job.py", "2", "3"),
        ("cores=6", "-v --executor-cores=3 job.py", "2", "3"),
        ("cores=6 n=2", "--conf spark.executor.cores={n} job.py", "3", "2"),
        ("cores=6", "job.py --executor-cores 3", "6", "1"),  # an argument of the program
    ],
)
def test_yarn_and_kubernetes_get_cores_as_a_fixed_number_of_executors(
    master, settings, command, executors, executor_cores
):
    got = properties(master, settings, command)
    assert (got["spark.executor.instances"], got["spark.executor.cores"]) == (executors, executor_cores)
    assert got["spark.dynamicAllocation.enabled"] == "false"


def test_a_standalone_master_gets_executors_as_cores():
    assert properties(STANDALONE, "executors=2 executor_cores=3")["spark.cores.max"] == "6"
    assert properties(STANDALONE, "executors=2", "--executor-cores 4 job.py")["spark.cores.max"] == "8"
    assert properties(STANDALONE, "cores=5") == {"spark.cores.max": "5"}


@pytest.mark.parametrize(("master", "threads"), [("local", "local[3]"), ("local[*,4]", "local[3,4]")])
def test_a_local_master_gets_cores_as_threads(master, threads):
    assert properties(master, "cores=3")["spark.master"] == threads


def test_the_master_and_an_executors_cores_can_come_from_sparks_configuration(tmp_path, monkeypatch):
    conf = "# spark.master local\r\nspark.master   yarn \r\n  spark.executor.cores = 4\r\n"
    (tmp_path / "spark-defaults.conf").write_bytes(conf.encode())
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert (
        properties(None, "cores=8", defaults=read_defaults("spark-submit"))["spark.executor.instances"] == "2"
    )
    command = f"--properties-file {tmp_path}/spark-defaults.conf job.py"
    assert properties(None, "cores=8", command)["spark.executor.instances"] == "2"


def test_a_setting_that_the_command_uses_in_its_own_way_is_not_converted():
    assert "spark.executor.instances" not in properties("yarn", "cores=2", "--executor-cores {cores} job.py")
    assert "spark.master" not in properties("local", "cores=2 executors=2", "job.py {cores} {executors}")


def test_a_placeholder_in_a_flag_that_the_master_ignores_does_not_stop_the_conversion():
    got = properties("yarn", "cores=2", "--total-executor-cores {cores} job.py")
    assert got["spark.executor.instances"] == "2"
    got = properties(STANDALONE, "executors=2 executor_cores=2", "--num-executors {executors} job.py")
    assert got["spark.cores.max"] == "4"


@pytest.mark.parametrize(
    ("master", "settings", "command", "cause"),
    [
        ("yarn", "spark.cores.max=4", "job.py", "yarn ignores spark.cores.max"),
        (STANDALONE, "spark.executor.instances=4", "job.py", "ignores spark.executor.instances"),
        (STANDALONE, "executors=4", "job.py", "add executor_cores"),
        ("local[2]", "executor_memory_mb=600", "job.py", "ignores executor_memory_mb"),
        ("local", "executors=2", "--num-executors {executors} job.py", "ignores executors"),
        (None, "cores=4", "job.py", "Give --master"),
        ("yarn", "cores=5 executor_cores=2", "job.py", "multiples of 2"),
        (STANDALONE, "cores=5 executor_cores=2", "job.py", "multiples of 2"),
        ("yarn", "cores=4 executors=3", "job.py", "do not make cores=4"),
        ("yarn", "cores=4 executors=2 executor_cores=1", "job.py", "do not make cores=4"),
        ("yarn", "cores=4", "--num-executors 2 job.py", "the command gives it another value"),
        (
            "yarn",
            "executor_memory_mb=600",
            "--executor-memory 1g job.py",
            "the command gives it another value",
        ),
        ("yarn", "executors=2 spark.dynamicAllocation.enabled=true", "job.py", "the grid gives it another"),
        ("yarn", "executor_memory_mb=2g", "job.py", "whole number"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(master, settings, command, cause):
    with pytest.raises(InputError, match=cause):
        properties(master, settings, command)
