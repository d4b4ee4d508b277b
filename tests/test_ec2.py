"""`repro survey`, `reacquire --apply` and `cleanup`, through boto3, against AWS on loopback."""

import base64
import io
import itertools
import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from aws import FAST, SLOW, Refusal
from faults import KINDS, at_every_call
from werkzeug import Response

import repro

SURVEY = "survey m5.large --count 4 --yes"
APPLY = f"reacquire --apply --hours 100 --speeds '{SLOW}=1,{FAST}=1.5' --format json --yes"
OURS = {"mapreduce-repro:run": "earlier", "mapreduce-repro:role": "fleet"}


def counts(result):
    assert result.error is None
    return (
        pd.read_csv(io.StringIO(result.out))
        .fillna({"cpu_model": "?"})
        .set_index("cpu_model")["vms"]
        .to_dict()
    )


def test_a_survey_counts_the_models_of_instances_that_are_tagged_and_end_by_themselves(aws, cli, tmp_path):
    aws.draws, mine = iter([SLOW, FAST, FAST, FAST]), aws.own_instances([SLOW])
    result = cli(f"{SURVEY} --to table1.csv")
    assert result.out.splitlines()[1:] == [
        f"us-east-1,m5.large,{FAST},3,75",
        f"us-east-1,m5.large,{SLOW},1,25",
    ]
    assert (tmp_path / "table1.csv").read_text() == result.out
    assert aws.left() == mine
    assert "for about $0.01" in result.err  # four minutes at 9.6 cents an hour
    (launch,) = aws.sent("RunInstances")
    assert launch["TagSpecification.1.Tag.2.Value"] == "survey"
    assert launch["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert base64.b64decode(launch["UserData"]).startswith(b"#!/bin/sh\nshutdown -h +20\n")
    assert "exists already" in cli(f"{SURVEY} --to table1.csv").error
    (tmp_path / "table1.csv").write_text(result.out.replace("vms", "VMs"))
    plan = f"reacquire --survey table1.csv --fleet '{SLOW}=1' --speeds '{SLOW}=1,{FAST}=2' --price 1"
    assert json.loads(cli(f"{plan} --hours 9 --format json").out)["launches"] == pytest.approx(4 / 3)


def test_graviton_gets_an_arm_image_and_a_name(aws, cli):
    aws.draws = itertools.repeat("Graviton 2")
    assert counts(cli("survey m6g.large --count 1 --yes")) == {"Graviton 2": 1}
    assert aws.sent("RunInstances")[0]["ImageId"] == "ami-0a0a0a0a"


@pytest.mark.parametrize(
    "trouble",
    [
        {"most_at_once": 3},
        {"agent": False},
        {"agent": "hangs", "nitro": False},
        {
            "console": False,
            "refusals": {
                "SendCommand": ["InvalidInstanceId"] * 9,
                "GetCommandInvocation": ["InvocationDoesNotExist"],
            },
        },
        {"refusals": {"SendCommand": ["AccessDeniedException"]}},
        {
            "refusals": {
                "RunInstances": ["RequestLimitExceeded"] * 3,
                "DescribeInstances": ["RequestLimitExceeded"] * 7,
            }
        },
        {
            "refusals": dict.fromkeys(
                ["DescribeInstances", "TerminateInstances"], ("InvalidInstanceID.NotFound",) * 2
            )
        },
        {"lost": {"RunInstances": 2, "TerminateInstances": 1}},
    ],
    ids=str,
)
def test_the_usual_troubles_change_nothing(aws, cli, trouble):
    for operation, codes in trouble.get("refusals", {}).items():
        aws.refusals[operation] += map(Refusal, codes)
    aws.lost.update(trouble.get("lost", {}))
    vars(aws).update({name: value for name, value in trouble.items() if name not in ("refusals", "lost")})
    assert counts(cli(SURVEY)) == {SLOW: 2, FAST: 2}
    assert len(aws.models) == 4
    assert aws.left() == []


@pytest.mark.parametrize("code", ["InsufficientInstanceCapacity", "VcpuLimitExceeded"])
def test_when_no_more_can_be_had_what_was_seen_is_reported(aws, cli, code):
    def second_fails(_, operation):
        if operation == "RunInstances" and aws.tokens:
            raise Refusal(code, 500 if "Capacity" in code else 400)

    aws.most_at_once, aws.fault = 2, second_fails
    result = cli(SURVEY)
    assert counts(result) == {SLOW: 1, FAST: 1}
    assert code in result.err
    assert "Surveyed 2 of 4" in result.err
    assert aws.left() == []


def test_instances_that_never_tell_are_counted_as_unknown_and_ended(aws, cli):
    aws.agent, aws.console = "hangs", False
    result = cli("survey m5.large --count 1 --yes")
    assert result.out.splitlines()[1] == "us-east-1,m5.large,,1,"
    assert "No CPU model was read" in result.error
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
        (f"{APPLY} --instances i-00000000000000000", "InvalidInstanceID.NotFound"),
    ],
)
def test_nothing_is_launched_without_consent_or_past_a_cap(aws, cli, line, cause):
    assert cause in cli(line).error
    assert aws.sent("RunInstances") == []


@pytest.mark.parametrize(("answer", "launches"), [("y\n", 1), ("\n", 0), ("", 0), ("no\n", 0)])
def test_a_prompt_takes_only_yes_for_yes(aws, cli, monkeypatch, answer, launches):
    monkeypatch.setattr("sys.stdin", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})(answer))
    assert "for $0.03 at most" in cli("survey m5.large --count 1").err
    assert len(aws.sent("RunInstances")) == launches


def test_of_a_live_fleet_only_what_we_launched_is_terminated(aws, cli):
    (theirs, fast), (ours,) = (
        aws.own_instances([SLOW, FAST], UserData="join"),
        aws.own_instances([SLOW], OURS),
    )
    aws.draws = iter([SLOW, FAST, "Graviton 2", FAST])
    result = cli(APPLY, "--instances", f"{theirs},{fast},{ours}")
    report = json.loads(result.out)
    assert list(report["fleet"].values()) == [FAST] * 3
    assert report["replaced_but_running"] == [theirs]
    assert aws.left() == sorted([*report["fleet"], theirs])
    launches = aws.sent("RunInstances")
    assert len({each["ClientToken"] for each in launches}) == len(launches) == 4
    assert base64.b64decode(launches[0]["UserData"]) == b"join"
    assert cli("cleanup --yes").out.count("(yours, and kept)") == 2
    assert len(aws.left()) == 4


def test_a_hunt_gives_up_when_launches_belie_its_odds(aws, cli):
    aws.draws = itertools.repeat(SLOW)
    line = f"{APPLY} --hours 0.5 --instances {aws.own_instances([SLOW])[0]}"
    assert cli(line).error is None
    assert 3 < len(aws.sent("RunInstances")) < 12  # with fixed shares it would go on for all 30 minutes
    assert len(aws.left()) == 1


@pytest.mark.parametrize(("cap", "launched"), [("--max-launches 5", 5), ("--max-usd 0.041", 6)])
def test_a_hunt_stops_at_a_cap(aws, cli, cap, launched):
    aws.draws = itertools.repeat(SLOW)  # each costs a minute, $0.0016, and needs room for 20 minutes, $0.032
    assert cli(f"{APPLY} {cap} --instances {aws.own_instances([SLOW])[0]}").error is None
    assert len(aws.sent("RunInstances")) == launched


def test_a_new_fleet_is_handed_over_only_when_it_is_fast(aws, cli):
    aws.most_at_once = 2
    fleet = json.loads(cli(f"{APPLY} --start 3 --type m5.large").out)["fleet"]
    assert list(fleet.values()) == [FAST] * 3
    assert aws.left() == sorted(fleet)


def test_a_fleet_survives_the_last_sweep_even_if_its_new_tags_are_slow_to_show(aws, cli, monkeypatch):
    def quota(_, operation):
        if operation == "RunInstances" and aws.tokens:
            raise Refusal("VcpuLimitExceeded")

    aws.fault = quota
    monkeypatch.setattr(aws, "CreateTags", lambda *_: Response("<CreateTagsResponse/>"), raising=False)
    fleet = json.loads(cli(f"{APPLY} --start 1 --type m5.large").out)["fleet"]
    assert aws.left() == list(fleet)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "line", ["survey m5.large --count 1 --yes", f"{APPLY} --start 1 --type m5.large"], ids=["survey", "apply"]
)
def test_a_failure_at_any_call_leaves_nothing_but_a_fleet_that_was_handed_over(
    aws, cli, monkeypatch, line, kind
):
    for place, result in at_every_call(aws, kind, lambda: cli(line), monkeypatch):
        handed = list(json.loads(result.out)["fleet"]) if "--apply" in line and result.out else []
        assert aws.left() == handed, place


def test_if_aws_will_not_terminate_the_error_says_how_to_finish(aws, cli):
    aws.refusals["TerminateInstances"] += [Refusal("UnauthorizedOperation", 403)] * 99
    error = cli(SURVEY).error
    assert "Machines may still be running" in error
    aws.refusals.clear()
    assert cli(f"{error.partition('with: repro ')[2]} --yes").error is None
    assert aws.left() == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_cleans_up_and_after_a_kill_cleanup_does(aws, cli, stop):
    aws.agent, aws.console, mine = False, False, aws.own_instances([SLOW], {"mapreduce-repro:role": "survey"})
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([sys.executable, "-m", "repro", *SURVEY.split()])
    signal.signal(signal.SIGINT, inherited)
    while not aws.sent("GetConsoleOutput"):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(stop)
    process.wait(60)
    if stop == signal.SIGKILL:
        assert "Add --yes" in cli("cleanup").error
        assert cli("cleanup --yes --run another").out == ""
        assert len(aws.left()) == 5
        assert cli("cleanup --yes").error is None
    assert aws.left() == mine


def test_cleanup_reads_every_page_and_one_stubborn_instance_does_not_shield_the_rest(aws, cli):
    tags = OURS | {"mapreduce-repro:role": "candidate"}
    for _ in range(7):
        aws.own_instances([SLOW], tags)
    protected = aws.own_instances([SLOW], tags)

    def protection(_, operation):
        if operation == "TerminateInstances" and protected[0] in aws.calls[-1][1].values():
            raise Refusal("OperationNotPermitted")

    aws.fault = protection
    assert "OperationNotPermitted" in cli("cleanup --yes").error
    assert aws.left() == protected


def test_todays_prices_come_from_the_pricing_api(aws):
    priced = repro.with_prices(
        pd.DataFrame({"instance_type": ["m5.large", "m5.xlarge"], "nodes": [10, 2]}), "aws"
    )
    assert list(priced["cluster_usd_per_hour"]) == pytest.approx([0.96, 0.384])


def test_a_price_list_of_the_users_replaces_the_api(aws, cli, tmp_path):
    (tmp_path / "prices.csv").write_text("instance_type,usd_per_hour\nm5.large,3\n")
    assert "for $4.00 at most" in cli(f"{SURVEY} --prices prices.csv").err
    assert aws.sent("GetProducts") == []
