"""`repro --help`, `repro reacquire`, and how a command ends."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from checkout import ROOT

OPTIONS = {
    "fleet": "slow=1",
    "shares": "fast=50%,slow=0.5",
    "speeds": "fast=2,slow=1",
    "price": 1,
    "hours": 10,
}


@pytest.fixture
def reacquire(cli):
    def run(**changes):
        options = {**OPTIONS, "billing": "hour", "boot_s": 0, **changes}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        return cli("reacquire", *flags)

    return run


def test_the_plan_as_json_is_the_one_worked_by_hand(reacquire):
    plan = json.loads(reacquire(format="json").out)
    assert plan["keep"] == {}
    assert plan["replace"] == {"slow": 1}
    assert plan["accept"] == ["fast"]
    assert plan["launches"] == pytest.approx(2)  # half of the launches are fast
    assert plan["cost_usd"] == pytest.approx(7)  # 5 hours on the fast node, and 2 launches
    assert plan["saving_usd"] == pytest.approx(3)  # the slow node would take 10 hours
    assert plan["payback_hours"] == pytest.approx(4)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"hours": 2}, "pays only from about 4.0 hours"),
        ({"fleet": "fast=3"}, "no launches can speed this fleet up"),
        ({"shares": "fast=0,slow=1"}, "no launches can speed this fleet up"),
        ({"max_launches": 0}, "no launches within the cap"),
        ({"hours": 5}, "lost when the bill is rounded up"),
    ],
)
def test_keeping_everything_comes_with_its_reason(reacquire, changes, why):
    assert why in reacquire(**changes).out
    assert "Infinity" not in reacquire(format="json", **changes).out


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shares": "fast=0.5,slow=0.4"}, "add up to 0.9, not 1"),
        ({"shares": "fast=50,slow=50"}, "0.25 or 25%"),
        ({"shares": "fast=1.5,slow=-0.5"}, "share of slow must be"),
        ({"shares": "fast=nan,slow=1"}, "share of fast must be"),
        ({"shares": "fast=1"}, "slow has a speed but no share"),
        ({"shares": "fast=0,5,slow=0,5"}, '--shares has "5"'),
        ({"speeds": "fast=2,slow=0"}, "speed of slow must be a number above 0"),
        ({"speeds": "fast=30%,slow=1"}, '--speeds has "fast=30%"'),
        ({"fleet": "slwo=1"}, '"slwo" is in the fleet but has no speed. Did you mean "slow"'),
        ({"fleet": "slow=1,slow=2"}, "names slow twice"),
        ({"fleet": "slow=1.5"}, "whole number"),
        ({"fleet": "slow=0"}, "1 to 10,000 nodes"),
        ({"type": "m5.large"}, "--type is only for --apply"),
        ({"hours": "inf"}, "hours of work must be"),
        ({"max_launches": -1}, "cap on launches"),
    ],
)
def test_impossible_input_gets_a_sentence_and_no_number(reacquire, changes, cause):
    result = reacquire(**changes)
    assert cause in result.error
    assert not result.out


def test_a_signal_that_comes_twice_does_not_cut_the_clean_up_short():
    program = """
import signal
from repro.cli.output import command_context
with command_context():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("cleaned up")
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 130
    assert process.stdout == "cleaned up\n"
    assert process.stderr == "\nStopped.\n"


def test_the_installed_command_prints_what_the_docs_show():
    page = (ROOT / "docs/aws.md").read_text()
    command, shown = re.search(r"(?s)```sh\n(repro .*?)```\n\n```text\n(.*?)```", page).groups()
    name, *arguments = shlex.split(command.replace("\\\n", ""))
    process = subprocess.run([Path(sys.executable).parent / name, *arguments], capture_output=True, text=True)
    assert process.stdout == shown
    assert process.stderr == ""


def test_help_lists_each_command_once_under_its_user_and_each_has_help(cli):
    sections = re.findall(r"For an? (\w+): .*\n((?:  .*\n)+)", cli("--help").out)
    listed = [(line.split()[0], user) for user, lines in sections for line in lines.splitlines()]
    assert {("reproduce", "researcher"), ("recommend", "engineer"), ("new", "teacher")} < set(listed)
    accepted = re.findall(r"\w+", cli("nonsense").err.partition("choose from")[2])
    assert sorted(name for name, _ in listed) == sorted(accepted)
    for name in accepted:
        assert cli(name, "--help").out.startswith(f"usage: repro {name} ")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cluster --nodes two", "not a whole number"),
        ("cluster --nodes 17", "from 1 to 16"),
        ("campaign --seed x", '--seed: "x" is not a whole number'),
        ("campaign --clock-ghz 2600", "in gigahertz"),
        ("profile --grid n=1 --timeout soon -- true", '"soon" is not a time'),
        ("recommend runs.csv --price nan", '"nan" is not a number above 0'),
        ("recommend runs.csv --price 1 --prices aws", "not allowed with"),
    ],
)
def test_a_wrong_flag_starts_nothing(cli, tmp_path, line, cause):
    result = cli(line)
    assert result.status == 2
    assert cause in result.err + result.error
    assert not any(tmp_path.iterdir())
