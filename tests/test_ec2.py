"""`repro survey`, `reacquire --apply` and `cleanup`, through boto3, against AWS on loopback."""

import base64
import gzip
import io
import itertools
import json
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from aws import ARM_IMAGE, FAST, SLOW, X86_IMAGE, Refusal, scripts_in
from faults import FAULT_KINDS, with_each_fault
from werkzeug import Response

import repro

SURVEY = "survey m5.large --count 4 --yes"
APPLY = f"reacquire --apply --hours 100 --speeds '{SLOW}=1,{FAST}=1.5' --format json --yes"
FLEET_TAGS = {"mapreduce-repro:run": "earlier", "mapreduce-repro:role": "fleet"}
JOIN = "#!/bin/bash\njoin-cluster --name café\n"
NOT_FOUND = "InvalidInstanceID.NotFound"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def ssm_profile(aws_server):
    aws_server.client("iam").create_instance_profile(InstanceProfileName="with-ssm")
    return "with-ssm"


def surveyed_counts(result):
    assert result.error is None
    table = pd.read_csv(io.StringIO(result.out))
    return dict(zip(table["cpu_model"], table["vms"], strict=True))


def refuse_launches_after_the_first(aws, refusal):
    def fault(_, operation):
        if operation == "RunInstances" and aws.tokens:
            raise refusal

    aws.fault = fault


def test_a_survey_counts_the_models_of_instances_that_are_tagged_and_end_by_themselves(aws, cli, tmp_path):
    aws.draws = iter([SLOW, FAST, FAST, FAST])
    users_own = aws.own_instances([SLOW])
    result = cli(f"{SURVEY} --to table1.csv")
    assert result.out.splitlines() == [
        "region,instance_type,cpu_model,vms,share_pct",
        f"us-east-1,m5.large,{FAST},3,75",
        f"us-east-1,m5.large,{SLOW},1,25",
    ]
    assert (tmp_path / "table1.csv").read_text() == result.out
    assert aws.left() == users_own
    assert "for about $0.01" in result.err  # four minutes at 9.6 cents an hour
    first, launch = aws.sent("RunInstances")
    assert (first["MaxCount"], launch["MaxCount"]) == ("1", "3")
    assert launch["TagSpecification.1.Tag.2.Value"] == "survey"
    assert launch["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert base64.b64decode(launch["UserData"]).startswith(b"#!/bin/sh\nshutdown -h +20\n")
    assert "exists already" in cli(f"{SURVEY} --to table1.csv").error


def test_a_plan_takes_its_shares_from_a_survey_with_headers_in_any_case(cli, tmp_path):
    (tmp_path / "table1.csv").write_text(
        "region,instance_type,cpu_model,VMs,share_pct\n"
        f"us-east-1,m5.large,{FAST},3,75\n"
        f"us-east-1,m5.large,{SLOW},1,25\n"
        "us-east-1,m5.large,,2,\n"
    )
    line = (
        f"reacquire --survey table1.csv --fleet '{SLOW}=1' --speeds '{SLOW}=1,{FAST}=2' --price 1 --hours 9"
    )
    plan = json.loads(cli(f"{line} --format json").out)
    assert plan["launches"] == pytest.approx(4 / 3)
    assert "Give --shares or --survey" in cli(f"{line} --shares '{SLOW}=1'").error


def test_graviton_gets_an_arm_image_and_a_name(aws, cli):
    aws.draws = itertools.repeat("Graviton 2")
    assert surveyed_counts(cli("survey m6g.large --count 1 --yes")) == {"Graviton 2": 1}
    assert aws.sent("RunInstances")[0]["ImageId"] == ARM_IMAGE


@pytest.mark.parametrize(
    ("settings", "refusals", "lost_replies"),
    [
        pytest.param({"max_per_launch": 2}, {}, {}, id="fewer than asked"),
        pytest.param({"agent_hangs": True, "nitro": False}, {}, {}, id="an old type whose agent hangs"),
        pytest.param(
            {"console_has_output": False},
            {"SendCommand": ["InvalidInstanceId"] * 9, "GetCommandInvocation": ["InvocationDoesNotExist"]},
            {},
            id="a late agent and no console",
        ),
        pytest.param({}, {"SendCommand": ["AccessDeniedException"]}, {}, id="no access to SSM"),
        pytest.param(
            {},
            {"RunInstances": ["RequestLimitExceeded"] * 3, "DescribeInstances": ["RequestLimitExceeded"] * 7},
            {},
            id="throttling",
        ),
        pytest.param(
            {},
            {"DescribeInstances": [NOT_FOUND] * 2, "TerminateInstances": [NOT_FOUND] * 2},
            {},
            id="new ids are unknown at first",
        ),
        pytest.param({}, {}, {"RunInstances": 2, "TerminateInstances": 1}, id="lost replies"),
    ],
)
def test_the_usual_troubles_do_not_change_a_survey(aws, cli, ssm_profile, settings, refusals, lost_replies):
    for name, value in settings.items():
        setattr(aws, name, value)
    for operation, codes in refusals.items():
        aws.refusals[operation] = [Refusal(code) for code in codes]
    aws.lost_replies.update(lost_replies)

    assert surveyed_counts(cli(f"{SURVEY} --instance-profile {ssm_profile}")) == {SLOW: 2, FAST: 2}
    assert len(aws.models) == 4
    assert aws.left() == []
    # Every planted fault was met.
    assert not any(aws.refusals.values())
    assert aws.lost_replies.total() == 0


@pytest.mark.parametrize(
    ("code", "status"), [("InsufficientInstanceCapacity", 500), ("VcpuLimitExceeded", 400)]
)
def test_a_survey_that_runs_out_of_capacity_reports_what_it_saw(aws, cli, code, status):
    refuse_launches_after_the_first(aws, Refusal(code, status))
    result = cli(SURVEY)
    assert surveyed_counts(result) == {SLOW: 1}
    assert code in result.err
    assert "Surveyed 1 of 4" in result.err
    assert aws.left() == []


def test_a_survey_that_fails_still_prints_what_it_saw(aws, cli):
    refuse_launches_after_the_first(aws, Refusal("UnauthorizedOperation", 403))
    result = cli(SURVEY)
    assert "UnauthorizedOperation" in result.error
    assert result.out.splitlines()[1:] == [f"us-east-1,m5.large,{SLOW},1,100"]
    assert aws.left() == []


@pytest.mark.parametrize("line", [SURVEY, f"{APPLY} --start 10 --type m5.large"])
def test_if_the_first_instance_cannot_be_read_it_is_terminated_and_no_other_is_launched(aws, cli, line):
    aws.runs_user_data = False
    result = cli(line)
    assert "--instance-profile" in result.error
    assert [launch["MaxCount"] for launch in aws.sent("RunInstances")] == ["1"]
    assert (result.out, aws.left()) == ("", [])


def silence_consoles(aws, numbers):
    """The instances of these launches, counted from 1, run no user data."""

    def fault(_, operation):
        if operation == "RunInstances":
            aws.runs_user_data = len(aws.sent(operation)) not in numbers

    aws.fault = fault


def test_a_later_instance_that_never_answers_is_unknown_in_a_survey_and_no_part_of_a_fleet(aws, cli):
    silence_consoles(aws, [2])
    assert cli("survey m5.large --count 2 --yes").out.splitlines()[2] == "us-east-1,m5.large,,1,"

    aws.reset()
    silence_consoles(aws, [2])
    aws.draws = itertools.repeat(FAST)
    fleet = json.loads(cli(f"{APPLY} --start 2 --type m5.large").out)["fleet"]
    assert list(fleet.values()) == [FAST] * 2
    assert aws.left() == sorted(fleet)


def test_a_new_fleet_is_ended_if_its_instances_stop_answering(aws, cli):
    silence_consoles(aws, range(2, 99))
    assert "could not be read" in cli(f"{APPLY} --start 2 --type m5.large").error
    assert (len(aws.sent("RunInstances")), aws.left()) == (3, [])


def test_a_live_fleet_that_cannot_be_read_is_an_error_and_is_left_alone(aws, cli):
    fleet = aws.own_instances([SLOW, SLOW], ssm_role=False)
    assert "AmazonSSMManagedInstanceCore" in cli(APPLY, "--instances", ",".join(fleet)).error
    assert (aws.sent("RunInstances"), aws.left()) == ([], sorted(fleet))


def start_from_template(aws, cli, user_data):
    name = f"template-{len(aws.ec2.describe_launch_templates()['LaunchTemplates'])}"
    template = {"ImageId": X86_IMAGE, "UserData": base64.b64encode(user_data).decode()}
    aws.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=template)
    aws.draws = itertools.repeat(FAST)
    return cli(f"{APPLY} --start 1 --type m5.large --launch-template {name}")


LONG = JOIN + "# a comment\n" * 1300
INCOMPRESSIBLE = gzip.compress(b"#!/bin/sh\n# " + random.Random(0).randbytes(13_500).hex().encode())
MULTIPART = (
    'Content-Type: multipart/mixed; boundary="//"\nMIME-Version: 1.0\n\n'
    f"--//\nContent-Type: text/x-shellscript\n\n{JOIN}\n--//--\n"
)


@pytest.mark.parametrize(
    "user_data",
    [JOIN.encode(), gzip.compress(JOIN.encode()), MULTIPART.encode(), LONG.encode()],
    ids=["script", "gzip", "MIME", "long"],
)
def test_a_templates_user_data_still_runs_beside_ours(aws, cli, user_data):
    assert list(json.loads(start_from_template(aws, cli, user_data).out)["fleet"].values()) == [FAST]
    _, own_script = scripts_in(base64.b64decode(aws.sent("RunInstances")[0]["UserData"]))
    assert own_script.startswith(JOIN)


def test_a_template_that_we_may_not_read_launches_nothing(aws, cli):
    aws.allowed.remove("DescribeLaunchTemplateVersions")
    assert "describe_launch_template_versions" in start_from_template(aws, cli, JOIN.encode()).error
    assert aws.sent("RunInstances") == []


@pytest.mark.parametrize(
    "user_data", [b"[settings.ecs]\ncluster = 'a'", INCOMPRESSIBLE], ids=["TOML", "full"]
)
def test_user_data_that_is_not_cloud_inits_or_has_no_room_is_left_as_it_is(aws, cli, user_data):
    assert "could not be read" in start_from_template(aws, cli, user_data).error
    assert "UserData" not in aws.sent("RunInstances")[0]
    assert aws.left() == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("survey m5.large --count 4", "Add --yes"),
        (f"{SURVEY} --max-launches 3", "cap of 3 launches"),
        (f"{SURVEY} --max-usd 0.1", "cap of $0.10"),
        ("survey m5.lrage --count 4 --yes", "no prices for m5.lrage"),
        (f"{APPLY} --start 2 --type m5.large".replace(" --yes", ""), "Add --yes"),
        (f"{APPLY} --start 2", "--start N --type TYPE"),
        (f"{APPLY} --instances i-00000000000000000", NOT_FOUND),
    ],
)
def test_nothing_is_launched_without_consent_or_past_a_cap(aws, cli, line, cause):
    assert cause in cli(line).error
    assert aws.sent("RunInstances") == []


@pytest.mark.parametrize(("answer", "launches"), [("y\n", 1), ("\n", 0), ("", 0), ("no\n", 0)])
def test_a_prompt_takes_only_yes_for_yes(aws, cli, monkeypatch, answer, launches):
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    assert "for $0.03 at most" in cli("survey m5.large --count 1").err
    assert len(aws.sent("RunInstances")) == launches


def test_nodes_with_no_known_speed_are_kept_with_a_warning(aws, cli):
    fleet = aws.own_instances([SLOW, FAST]) + aws.own_instances([SLOW], ssm_role=False)
    line = f"reacquire --apply --hours 1 --format json --instances {','.join(fleet)} --shares '{SLOW}=0.5,{FAST}=0.5'"
    result = cli(line, "--speeds", "Intel(R) Xeon(R) Platinum 8175M CPU @ 2.50GHz=1")
    assert f"{FAST} has a share but no speed" in result.err
    assert f"No speed is known for {FAST}, an unread CPU" in result.err
    assert json.loads(result.out)["fleet"] == dict(zip(fleet, [SLOW, FAST, None], strict=True))
    assert "--speeds" in cli(line).error


def test_of_a_live_fleet_only_what_we_launched_is_terminated(aws, cli):
    users_slow, users_fast = aws.own_instances([SLOW, FAST], UserData=JOIN)
    (our_slow,) = aws.own_instances([SLOW], FLEET_TAGS)
    aws.draws = iter([SLOW, FAST, "Graviton 2", FAST])
    report = json.loads(cli(APPLY, "--instances", f"{users_slow},{users_fast},{our_slow}").out)
    assert list(report["fleet"].values()) == [FAST] * 3
    assert report["replaced_but_running"] == [users_slow]
    assert aws.left() == sorted([*report["fleet"], users_slow])

    launches = aws.sent("RunInstances")
    assert len(launches) == 4
    assert len({launch["ClientToken"] for launch in launches}) == 4
    assert JOIN in scripts_in(base64.b64decode(launches[0]["UserData"]))

    assert cli("cleanup --yes").out.count("(yours, and kept)") == 2
    assert len(aws.left()) == 4


def test_swapping_stops_when_the_launches_show_that_fast_cpus_are_rare(aws, cli):
    # After n slow launches, a fast one is expected to take m = n + 2 more, of a minute each. It would save a
    # third of the 30 - m minutes left, which pays while m < 7.5. With fixed shares there would be 30 launches.
    aws.draws = itertools.repeat(SLOW)
    fleet = aws.own_instances([SLOW])
    assert cli(f"{APPLY} --hours 0.5 --instances {fleet[0]}").error is None
    assert len(aws.sent("RunInstances")) == 6
    assert aws.left() == fleet


@pytest.mark.parametrize(("cap", "launches"), [("--max-launches 5", 5), ("--max-usd 0.041", 6)])
def test_swapping_stops_at_a_cap(aws, cli, cap, launches):
    # Each launch costs a minute, $0.0016, and needs room for 20 minutes, $0.032.
    aws.draws = itertools.repeat(SLOW)
    (node,) = aws.own_instances([SLOW])
    result = cli(f"{APPLY} {cap} --instances {node}")
    assert result.error is None
    if "usd" in cap:  # The plan itself keeps to the cap on launches.
        assert "No more are launched. 1 more machines" in result.err
    assert len(aws.sent("RunInstances")) == launches


def test_a_new_fleet_is_handed_over_only_when_it_is_fast(aws, cli):
    aws.max_per_launch = 2
    fleet = json.loads(cli(f"{APPLY} --start 3 --type m5.large").out)["fleet"]
    assert list(fleet.values()) == [FAST] * 3
    assert aws.left() == sorted(fleet)


def test_the_final_clean_up_spares_a_fleet_whose_new_tags_do_not_show_yet(aws, cli, monkeypatch):
    refuse_launches_after_the_first(aws, Refusal("VcpuLimitExceeded"))
    monkeypatch.setattr(aws, "CreateTags", lambda *_: Response("<CreateTagsResponse/>"), raising=False)
    fleet = json.loads(cli(f"{APPLY} --start 1 --type m5.large").out)["fleet"]
    assert list(fleet.values()) == [SLOW]
    assert aws.left() == list(fleet)


@pytest.mark.parametrize("kind", FAULT_KINDS)
@pytest.mark.parametrize(
    "only",
    [
        pytest.param(["RunInstances", "TerminateInstances"], id="sample"),
        pytest.param(None, id="every operation", marks=pytest.mark.slow),
    ],
)
def test_a_fault_in_a_survey_leaves_nothing_running(aws, cli, kind, only):
    for run in with_each_fault(aws, kind, lambda: cli("survey m5.large --count 1 --yes"), only):
        assert aws.left() == [], run


@pytest.mark.parametrize("kind", FAULT_KINDS)
@pytest.mark.parametrize(
    "only",
    [
        pytest.param(["CreateTags"], id="sample"),
        pytest.param(None, id="every operation", marks=pytest.mark.slow),
    ],
)
def test_a_fault_in_a_new_fleet_leaves_only_what_was_handed_over(aws, cli, kind, only):
    for run in with_each_fault(aws, kind, lambda: cli(f"{APPLY} --start 1 --type m5.large"), only):
        handed_over = json.loads(run.result.out)["fleet"] if run.result.out else {}
        assert aws.left() == list(handed_over), run


def test_if_aws_refuses_to_terminate_the_error_gives_the_command_that_finishes(aws, cli):
    aws.refusals["TerminateInstances"] = [Refusal("UnauthorizedOperation", 403)] * 99
    error = cli(SURVEY).error
    assert "Machines may still be running" in error
    assert len(aws.left()) == 1

    aws.refusals.clear()
    _, _, command = error.partition("with: repro ")
    assert cli(f"{command} --yes").error is None
    assert aws.left() == []


def stop_a_survey_process(aws, signal_number):
    """Start a survey in its own process, and send it a signal while it waits for the CPU models."""
    aws.console_has_output = False
    # A child inherits an ignored SIGINT, as under `make test &`.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([sys.executable, "-m", "repro", *SURVEY.split()])
    signal.signal(signal.SIGINT, inherited)
    while not aws.sent("GetConsoleOutput"):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal_number)
    process.wait(60)


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_a_signal_terminates_what_was_launched(aws, signal_number):
    users_own = aws.own_instances([SLOW], {"mapreduce-repro:role": "survey"})
    stop_a_survey_process(aws, signal_number)
    assert aws.left() == users_own


def test_cleanup_terminates_what_a_killed_command_left(aws, cli):
    users_own = aws.own_instances([SLOW], {"mapreduce-repro:role": "survey"})  # It lacks the run tag.
    stop_a_survey_process(aws, signal.SIGKILL)
    assert "Add --yes" in cli("cleanup").error

    other_run = cli("cleanup --yes --run another")
    assert (other_run.error, other_run.out) == (None, "")
    assert len(aws.left()) == 2

    assert cli("cleanup --yes").error is None
    assert aws.left() == users_own


def leave_a_machine(aws, cli):
    """Return the id of an instance that a survey launched, and could not terminate."""
    before = set(aws.left())
    aws.refusals["TerminateInstances"] = [Refusal("UnauthorizedOperation", 403)] * 99
    assert "may still be running" in cli("survey m5.large --count 1 --yes").error
    aws.refusals.clear()
    (left,) = set(aws.left()) - before
    return left


@pytest.mark.parametrize(
    ("colleague", "same_home"),
    [("assumed-role/Data/session-1700000000", False), ("assumed-role/Data/bob", True)],
    ids=["the same name in AWS", "the same login on this machine"],
)
def test_cleanup_keeps_the_machine_of_a_colleague_who_shares_our_role(
    aws, cli, monkeypatch, tmp_path, colleague, same_home
):
    aws.caller = colleague
    theirs = leave_a_machine(aws, cli)
    if not same_home:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))
    aws.caller = "assumed-role/Data/session-1700000000"
    ours = leave_a_machine(aws, cli)

    aws.caller = "assumed-role/Data/session-1700003600"  # our next session
    result = cli("cleanup --yes")
    assert (result.error, aws.left()) == (None, [theirs])
    assert result.out.startswith(ours)
    assert f"{theirs} belongs to assumed-role/Data/" in result.err

    assert cli("cleanup --yes --everyone").error is None
    assert aws.left() == []


def test_cleanup_ends_a_machine_with_no_owners_tag_only_if_its_run_is_named(aws, cli):
    earlier = aws.own_instances([SLOW], FLEET_TAGS | {"mapreduce-repro:role": "candidate"})
    assert "no owner's tag, so it keeps running. To end it, add --run earlier" in cli("cleanup --yes").err
    assert aws.left() == earlier
    assert cli("cleanup --yes --run earlier").error is None
    assert aws.left() == []


def test_cleanup_knows_our_machine_if_our_home_cannot_be_written(aws, cli, monkeypatch, tmp_path):
    (tmp_path / "no folder").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "no folder"))
    leave_a_machine(aws, cli)
    aws.allowed.remove("ListClusters")  # Nor does a refusal by EMR stop it.
    assert "EMR could not be listed" in cli("cleanup --yes").error
    assert aws.left() == []


def test_cleanup_reads_every_page_and_a_protected_instance_does_not_stop_it(aws, cli):
    tags = FLEET_TAGS | {"mapreduce-repro:role": "candidate"}
    for _ in range(7):  # EC2's pages count launches, not instances.
        aws.own_instances([SLOW], tags)
    (protected,) = aws.own_instances([SLOW], tags)

    def protect(_, operation):
        if operation == "TerminateInstances" and protected in aws.sent(operation)[-1].values():
            raise Refusal("OperationNotPermitted")

    aws.fault = protect
    error = cli("cleanup --yes --everyone").error
    assert "OperationNotPermitted" in error
    assert error.endswith("repro cleanup --region us-east-1 --everyone")
    assert aws.left() == [protected]


def test_todays_prices_come_from_the_pricing_api(aws):
    clusters = pd.DataFrame({"instance_type": ["m5.large", "m5.xlarge"], "nodes": [10, 2]})
    priced = repro.with_prices(clusters, "aws")
    assert list(priced["cluster_usd_per_hour"]) == pytest.approx([0.96, 0.384])


def test_the_users_price_list_replaces_the_pricing_api(aws, cli, tmp_path):
    (tmp_path / "prices.csv").write_text("instance_type,usd_per_hour\nm5.large,3\n")
    assert "for $4.00 at most" in cli(f"{SURVEY} --prices prices.csv").err
    assert aws.sent("GetProducts") == []
