"""`repro submit` and `profile` on a stand-in for EMR, through boto3."""

import contextlib
import itertools

import pandas as pd
import pytest
import spark_logs
from aws import FAST, SLOW, Refusal
from faults import FAULT_KINDS, with_each_fault
from logs import event, jhist, task

import repro
from repro import ReproError
from repro.collect.aws.account import Account
from repro.collect.jobs.engines.emr import S3Store

JOB = "--on emr --job etl --jar s3://data/etl.jar --input s3://data/in --grid instance_type=m5.xlarge --yes"
SUBMIT = f"submit {JOB} --output s3://data/out --grid nodes=2,4,8 --grid reducers=3"
WORDS = ["--", "Main", "{input}", "{output}"]
SWAPS = f"--speeds '{SLOW}=1,{FAST}=2' --max-usd 100"


@pytest.fixture(autouse=True)
def bucket(aws):
    fill_bucket(aws)


def fill_bucket(aws):
    aws.s3.create_bucket(Bucket="data")
    for each in aws.s3.list_objects_v2(Bucket="data").get("Contents", []):
        aws.s3.delete_object(Bucket="data", Key=each["Key"])
    for key in ("in/part-0", "in/_SUCCESS", "input-of-another"):
        aws.s3.put_object(Bucket="data", Key=key, Body=b"a b c\n" * 1000)


def stored(aws):
    """What is left in the staging folder, besides logs."""
    objects = aws.s3.list_objects_v2(Bucket="data", Prefix="staging").get("Contents", [])
    return [each["Key"] for each in objects if not each["Key"].startswith("staging/logs/")]


def write_history(seconds_on_one_node, **more):
    """Time is a fixed 60 s, and the rest is shared among the nodes."""
    nodes = pd.Series([2, 4, 8] * 3)
    runtime_s = (60 + seconds_on_one_node / nodes) * ([0.99] * 3 + [1] * 3 + [1.01] * 3)
    columns = {"job": "etl", "instance_type": "m5.xlarge", "nodes": nodes, "reducers": 3, "input_bytes": 6000}
    pd.DataFrame(columns | {"runtime_s": runtime_s} | more).to_csv("runs.csv", index=False)


def test_the_cheapest_cluster_that_meets_the_deadline_runs_the_job_and_is_shut_down(aws, cli):
    write_history(2400)
    aws.emr.work = lambda *_: ("COMPLETED", 650.5)
    result = cli(f"{SUBMIT} --deadline 800", *WORDS)
    assert "instance_type=m5.xlarge, nodes=4, reducers=3, input_bytes=6000 (the cheapest)" in result.out
    assert "Cost      $0.38 (" in result.out  # 5 x $0.192 x 1.25 for 480 + 660 s
    assert "650.5 s, inside the interval" in result.out
    (request,), (steps,) = aws.sent("RunJobFlow"), aws.sent("AddJobFlowSteps")
    assert [each["InstanceCount"] for each in request["Instances"]["InstanceGroups"]] == [1, 4]
    assert request["Configurations"] == [
        {"Classification": "mapred-site", "Properties": {"mapreduce.job.reduces": "3"}}
    ]
    assert {"Key": "mapreduce-repro:role", "Value": "job"} in request["Tags"]
    assert request["AutoTerminationPolicy"] == {"IdleTimeout": 600}
    assert request["BootstrapActions"][0]["ScriptBootstrapAction"]["Args"] == [
        "shutdown",
        "-h",
        "+500",
    ]  # $10 at $1.20
    assert aws.sent("SetKeepJobFlowAliveWhenNoSteps") == [
        {"JobFlowIds": ["j-1"], "KeepJobFlowAliveWhenNoSteps": False}
    ]
    assert steps["Steps"][0]["HadoopJarStep"] == {
        "Jar": "s3://data/etl.jar",
        "Args": ["Main", "s3://data/in", "s3://data/out"],
    }
    last = repro.read_runs("runs.csv").iloc[-1]
    assert list(last[["runtime_s", "nodes", "ran_on", "cluster_usd_per_hour"]]) == [650.5, 4, "emr", 1.2]
    assert aws.left() == []


def test_slow_nodes_are_swapped_before_a_long_job_and_not_before_a_short_one(aws, cli):
    for seconds, models in ((400_000, [FAST] * 4), (2000, [SLOW, FAST] * 2)):
        aws.reset()
        write_history(seconds)
        assert cli(f"submit {JOB} --output s3://data/out --grid nodes=4 {SWAPS}", *WORDS).error is None
        *trials, cluster = aws.emr.clusters.values()
        assert cluster.steps[0].models == models
        assert [(trial.nodes, trial.steps) for trial in trials] == ([([], [])] if seconds > 2000 else [])
        assert aws.left() == []


def test_speeds_are_learnt_from_the_history(aws, cli):
    write_history(400_000, cpu_model=SLOW)
    slow = pd.read_csv("runs.csv")
    pd.concat([slow, slow.assign(cpu_model=FAST, runtime_s=slow["runtime_s"] / 2)]).to_csv(
        "runs.csv", index=False
    )
    assert cli(f"submit {JOB} --output s3://data/out --grid nodes=2 --max-usd 200", *WORDS).error is None
    assert repro.read_runs("runs.csv")["cpu_model"].iloc[-1] == FAST


@pytest.mark.parametrize("trouble", ["no capacity", "no luck"])
def test_a_search_that_comes_to_nothing_still_runs_the_job_on_the_whole_cluster(aws, cli, trouble):
    write_history(100_000)
    aws.draws = itertools.repeat(SLOW)
    aws.emr.max_nodes = 2 if trouble == "no capacity" else 100
    assert (
        cli(f"submit {JOB} --output s3://data/out --grid nodes=2 {SWAPS} --max-launches 9", *WORDS).error
        is None
    )
    _, cluster = aws.emr.clusters.values()
    assert cluster.steps[0].models == [SLOW] * 2
    assert len(aws.models) <= 9
    assert aws.left() == []


def test_if_one_machines_cpu_cannot_be_read_the_cluster_for_swapping_is_never_started(aws, cli):
    write_history(400_000)
    aws.console_has_output = False
    line = f"submit {JOB} --output s3://data/out --grid nodes=4 {SWAPS}"
    assert "--instance-profile" in cli(line, *WORDS).error
    (request,) = aws.sent("RunJobFlow")
    assert [each["InstanceCount"] for each in request["Instances"]["InstanceGroups"]] == [1]
    assert aws.left() == []
    assert cli(f"{line} --instance-profile with-ssm", *WORDS).error is None


def test_without_swaps_an_unread_cpu_is_blank_with_a_warning(aws, cli):
    aws.console_has_output = False
    result = cli(f"profile {JOB} --grid nodes=2 --repeats 1", *WORDS)
    assert (result.error, "cpu_model is blank" in result.err) == (None, True)


def test_the_step_waits_for_all_nodes_and_a_cluster_that_stays_short_makes_no_run(aws, cli):
    line = f"profile {JOB} --grid nodes=4 --repeats 1"
    aws.emr.max_nodes = 3
    assert "has only 3 of its 4 core nodes" in cli(line, *WORDS).error
    assert (aws.sent("AddJobFlowSteps"), aws.left()) == ([], [])

    aws.reset()
    aws.emr.late_nodes = 2
    assert cli(line, *WORDS).error is None
    assert len(aws.emr.clusters["j-1"].steps[0].models) == 4


def test_the_fee_is_the_one_that_aws_lists_and_else_a_quarter_with_a_warning(aws, cli):
    line = f"profile {JOB} --grid nodes=1 --repeats 1 --price 4".replace("m5.xlarge", "m5.24xlarge")
    assert "a quarter" not in cli(line, *WORDS).err
    aws.allowed.remove("GetProducts")
    assert "a quarter" in cli(f"{line} --job another", *WORDS).err
    aws.allowed.remove("ListSupportedInstanceTypes")
    assert "refused emr list_supported_instance_types" in cli(f"{line} --job third", *WORDS).error
    assert list(repro.read_runs("runs.csv")["cluster_usd_per_hour"]) == [2 * 4.27, 2 * 5]


def test_a_file_too_large_for_one_upload_goes_in_parts(aws):
    chunks = [bytes([number]) * 2**20 for number in range(10)]
    with contextlib.closing(S3Store(Account(), "s3://data/staging")) as store:
        key = store.write("large", chunks).removeprefix("s3://data/")
        assert aws.s3.get_object(Bucket="data", Key=key)["Body"].read() == b"".join(chunks)
        aws.refusals["S3 PUT"] = [Refusal("AccessDenied", 403)]
        with pytest.raises(ReproError, match="AccessDenied"):
            store.write("refused", chunks)
    assert stored(aws) == []
    assert "Uploads" not in aws.s3.list_multipart_uploads(Bucket="data")


@pytest.mark.parametrize(
    ("end", "flags", "status", "cause"),
    [
        (("FAILED", 5), "", "failed", "ended as FAILED"),
        (("INTERRUPTED", 5), "", "incomplete", "ended as INTERRUPTED"),
        (None, "--timeout 900", "killed", "still running after 900 s"),
        (None, "--max-usd 0.5", "incomplete", "the cap of $0.50"),
    ],
)
def test_a_step_that_does_not_complete_is_recorded_and_its_cluster_ended(aws, cli, end, flags, status, cause):
    write_history(2400)
    aws.emr.work = lambda *_: end
    assert cause in cli(f"{SUBMIT} --deadline 800 {flags}", *WORDS).error
    assert repro.read_runs("runs.csv")["status"].iloc[-1] == status
    assert aws.left() == []
    assert aws.clock.now * 1.2 / 3600 <= 0.5


def test_a_job_that_we_lost_sight_of_is_not_taken_for_a_slow_one(aws, cli):
    write_history(2400)
    aws.refusals["DescribeStep"] += [Refusal("InternalServerError", 500)] * 99
    assert "contact with EMR was lost" in cli(f"{SUBMIT} --timeout 60", *WORDS).error
    assert repro.read_runs("runs.csv")["status"].iloc[-1] == "incomplete"


def test_a_profile_makes_an_incomplete_run_again(aws, cli):
    line, aws.emr.work = f"profile {JOB} --grid nodes=2 --repeats 1", lambda *_: ("INTERRUPTED", 5)
    assert "Repeat the command" in cli(line, *WORDS).error
    aws.emr.work, aws.draws = lambda *_: ("COMPLETED", 50), itertools.repeat(FAST)
    assert cli(line, *WORDS).error is None
    (row,) = repro.read_runs("runs.csv").fillna({"error": 0}).to_dict("records")
    assert [row[name] for name in ("status", "runtime_s", "cpu_model", "error")] == ["succeeded", 50, FAST, 0]


@pytest.mark.parametrize(
    ("reason", "told"),
    [
        ("The number of vCPUs exceeds the quota", "exceeds the quota"),
        ("Service role EMR_DefaultRole has insufficient EC2 permissions", "for-use-with-amazon-emr-managed"),
    ],
)
def test_a_cluster_that_cannot_start_is_an_error_and_no_run(aws, cli, reason, told):
    write_history(2400)
    aws.emr.start_error = reason
    assert told in cli(SUBMIT, *WORDS).error
    assert len(repro.read_runs("runs.csv")) == 9


@pytest.mark.parametrize("operation", ["RunJobFlow", "AddJobFlowSteps"])
def test_a_lost_reply_or_throttling_starts_nothing_twice(aws, cli, operation):
    write_history(2400)
    aws.refusals[operation] += [Refusal("ThrottlingException")] * 2
    aws.lost_replies[operation] = 1
    assert cli(SUBMIT, *WORDS).error is None
    assert [len(cluster.steps) for cluster in aws.emr.clusters.values()] == [1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((" --yes", ""), "Add --yes"),
        ((" --yes", " --yes --max-usd 0.2"), "cap of $0.20"),
        ((" --yes", " --yes --max-launches 2"), "cap of 2 launches"),
        (("data/out", "data/in"), "exists already"),
        (("s3://data/in", "in"), "is not in S3"),
        (("s3://data/in", "s3://data/i"), "no input at"),
        (("s3://data/etl.jar", "runs.csv"), "--staging"),
        (("=m5.xlarge", "=m5.xlarge,c5.xlarge --price 0.1"), "2 types of machine"),
        (("nodes=2,4,8", "nodes=2,x"), "whole number"),
        (("=m5.xlarge", "=m5.xlarge,m5.large"), 'emr-7.5.0 does not run on "m5.large" in us-east-1'),
        ((" --yes", " --yes --release 7.5"), "Check --release"),
    ],
)
def test_a_mistake_launches_nothing(aws, cli, change, cause):
    write_history(2400)
    assert cause in cli(SUBMIT.replace(*change), *WORDS).error
    assert aws.sent("RunJobFlow") == []


def test_a_spark_job_is_profiled_with_its_arguments_kept_as_text(aws, cli):
    line = "profile --on emr --grid instance_type=m5.xlarge,nodes=1,2,executor_cores=2 --repeats 1 --yes"
    assert cli(line, "--", "s3://data/job.py", "$(id); 'x'").error is None
    assert aws.sent("RunJobFlow")[0]["Applications"] == [{"Name": "Hadoop"}, {"Name": "Spark"}]
    assert aws.sent("AddJobFlowSteps")[0]["Steps"][0]["HadoopJarStep"] == {
        "Jar": "command-runner.jar",
        "Args": [
            *["spark-submit", "--conf", "spark.yarn.heterogeneousExecutors.enabled=false"],
            *["--conf", "spark.executor.cores=2", "s3://data/job.py", "$(id); 'x'"],
        ],
    }
    assert sorted(repro.read_runs("runs.csv")["nodes"]) == [1, 2]
    assert aws.left() == []


@pytest.fixture
def spark_on_yarn(aws):
    """Steps run as on a YARN cluster with room for 3 executors, whose defaults are 2 executors of 4 cores."""

    def work(_request, step):
        conf = dict(word.split("=") for word in step["HadoopJarStep"]["Args"] if word.startswith("spark."))
        folder = conf["spark.eventLog.dir"].removeprefix("s3://data/")
        if not aws.s3.list_objects_v2(Bucket="data", Prefix=f"{folder}/")["KeyCount"]:
            return "FAILED", 1  # Spark does not make this folder.
        info = {"Host": "a", "Total Cores": int(conf.get("spark.executor.cores", 4))}
        count = min(3, int(conf.get("spark.executor.instances", 2)))
        added = [
            event("ExecutorAdded", Executor_ID=str(number), Executor_Info=info) for number in range(count)
        ]
        log = b"".join([spark_logs.start(conf), *added, task(7), spark_logs.job(0), spark_logs.end()])
        aws.s3.put_object(Bucket="data", Key=f"{folder}/application_1_0001", Body=log)
        return "COMPLETED", 120

    aws.emr.work = work


def test_cores_reach_spark_as_executors_and_the_log_shows_what_a_run_had(aws, cli, spark_on_yarn):
    line = "profile --on emr --grid instance_type=m5.xlarge,nodes=2 --repeats 1 --yes --staging s3://data/staging"
    assert "add executor_cores" in cli(f"{line} --grid cores=2 -- s3://data/job.py").error
    assert aws.sent("RunJobFlow") == []
    result = cli(f"{line} --grid cores=2,8 --grid executor_cores=2 -- s3://data/job.py")
    assert result.err.count("A run asked for") == 1
    assert "asked for 8 cores, and had 6" in result.err
    runs = repro.read_runs("runs.csv")
    assert runs[["status", "runtime_s"]].to_numpy().tolist() == [["succeeded", 120]] * 2
    assert list(runs["cpu_s"]) == pytest.approx([7, 7])
    assert sorted(runs["cores"]) == [2, 6]


def test_ctrl_c_while_waiting_for_the_logs_keeps_the_run_that_was_paid_for(
    aws, cli, spark_on_yarn, monkeypatch
):
    def press_ctrl_c(_cluster):
        raise KeyboardInterrupt

    monkeypatch.setattr("repro.collect.aws.emr.Cluster.end_and_wait", press_ctrl_c)
    line = "profile --on emr --grid instance_type=m5.xlarge,nodes=2 --repeats 2 --yes --staging s3://data/staging"
    result = cli(f"{line} --grid executor_cores=2 -- s3://data/job.py")
    assert result.error == "130"
    assert "The wait for its logs was stopped" in result.err
    assert repro.read_runs("runs.csv")[["status", "runtime_s"]].to_numpy().tolist() == [["succeeded", 120]]
    assert aws.left() == []


def test_a_jars_history_shows_a_setting_that_it_overruled(aws, cli):
    line = f"profile {JOB} --grid nodes=2 --repeats 1"
    assert "Give --staging" in cli(f"{line} --grid mappers=1", *WORDS).err
    line += " --staging s3://data/staging"
    assert "has no whole history" in cli(f"{line} --grid mappers=2", *WORDS).err
    folder = "hadoop-mapreduce/history/hadoop/2026/01/02/000000"
    aws.emr.logs = {f"{folder}/job_1700000000000_0001-1-hadoop-sort-2-3-0-SUCCEEDED-default-1.jhist": jhist()}
    assert "another mappers than 4: 3" in cli(f"{line} --grid mappers=3,4", *WORDS).err
    runs = repro.read_runs("runs.csv").sort_values("mappers")
    assert list(runs["status"]) == ["succeeded", "succeeded", "succeeded", "failed"]
    assert list(runs["cpu_s"].fillna(0)) == [0, 0, 4.2, 0]
    assert aws.left() == []


def test_cleanup_ends_a_cluster_only_for_the_one_who_started_it(aws, cli):
    aws.refusals["TerminateJobFlows"] = [Refusal("AccessDenied", 403)] * 99
    assert "may still be running" in cli(f"profile {JOB} --grid nodes=1 --repeats 1", *WORDS).error
    aws.refusals.clear()
    for aws.caller, left in [("user/bob", ["j-1"]), ("user/ann", [])]:
        assert cli("cleanup --yes").error is None
        assert aws.left() == left


def test_cleanup_for_everyone_ends_the_clusters_with_our_tags_and_no_other(aws, cli):
    groups = {"InstanceGroups": [{"InstanceRole": "CORE", "InstanceCount": 1}]}
    tags = [{"Key": "mapreduce-repro:run", "Value": "abc"}, {"Key": "mapreduce-repro:role", "Value": "job"}]
    for name, given in [
        ("theirs", []),
        ("mapreduce-repro-abc-lookalike", []),
        *[("mapreduce-repro-abc-1", tags)] * 3,
    ]:
        aws.emr.RunJobFlow({"Name": name, "Tags": given, "Instances": groups})
    assert cli("cleanup --yes --everyone").error is None
    assert [aws.emr.clusters[each].request["Tags"] for each in aws.left()] == [[], []]

    protected = groups | {"TerminationProtected": True}
    made = [
        aws.emr.RunJobFlow({"Name": "mapreduce-repro-abc", "Tags": tags, "Instances": each})
        for each in (protected, groups)
    ]
    assert "may still be running" in cli("cleanup --yes --everyone").error
    assert aws.left()[2:] == [made[0]["JobFlowId"]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_failure_at_any_operation_of_a_whole_submit_leaves_nothing_running(aws, cli, tmp_path, kind):
    (tmp_path / "etl.jar").write_text("classes")
    line = f"submit {JOB} --output s3://data/out --grid nodes=1 {SWAPS} --staging s3://data/staging --profile-runs 2"

    def attempt():
        """It uploads the jar and two samples, tries one, swaps a node, and runs the job."""
        (tmp_path / "runs.csv").write_text(
            "instance_type,nodes,input_bytes,runtime_s\nm5.xlarge,1,6000,20000\n"
        )
        aws.draws, aws.emr.work = iter([SLOW, SLOW, *[FAST] * 9]), lambda *_: ("COMPLETED", 3000)
        return cli(line.replace("s3://data/etl.jar", "etl.jar"), *WORDS)

    operations = []
    for run in with_each_fault(aws, kind, attempt):
        if kind == "interrupted":  # even one that comes during a clean-up stops the command
            assert run.result.error == "130", run
            assert "RunJobFlow" not in aws.operations()[run.number :], run
        assert aws.left() == [], run
        assert all(len(cluster.steps) <= 1 for cluster in aws.emr.clusters.values()), run
        operations.append(run.operation)
    assert {"GetProducts", "S3 PUT", "ModifyInstanceGroups", "SendCommand", "TerminateJobFlows"} <= set(
        operations
    )
    assert operations.count("RunJobFlow") == 2
