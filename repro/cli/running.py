"""The commands that run jobs or launch machines.

The flags of `profile`, `measure` and `submit` are the arguments of the functions of those names.
"""

import contextlib
import getpass
import json
import math
import os
import shlex
import shutil
import signal
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import repro
from repro import files
from repro.cli import flags
from repro.cli.flags import REPEATABLE, Flag, Group, command
from repro.cli.output import note, print_lines
from repro.collect.aws import DEFAULT_EMR_RELEASE, DEFAULT_MAX_LAUNCHES, DEFAULT_MAX_USD
from repro.errors import InputError, ReproError

if TYPE_CHECKING:
    from repro.collect.aws.ec2 import LaunchOptions
    from repro.collect.aws.lease import Lease, Resource
    from repro.collect.jobs.submission import Submission
    from repro.lottery import Reacquisition, Terms

RESUME_HINT = "The finished runs are saved: repeat the command to resume."
SHIPPED_TRACES = Path("data")  # in a clone
MIN_CLOCK_GHZ = 0.1  # a clock outside this range was meant in another unit
MAX_CLOCK_GHZ = 10
CLUSTER_ENVIRONMENT = Path("build/cluster.env")
MAX_NODES = 16
MIN_USD_IN_CENTS = 0.1  # a smaller amount is printed with two significant digits
ONLY_FOR_APPLY = [
    "instances",
    "start",
    "type",
    "prices",
    "region",
    "max_usd",
    "subnet",
    "instance_profile",
    "image",
    "launch_template",
]

ACCOUNT = Group(
    Flag("--region NAME", "the default is that of your AWS configuration"), Flag("--yes", "do not ask first")
)
LAUNCH = Group(
    ACCOUNT,
    Flag("--max-usd USD", f"a cap on what is spent ({DEFAULT_MAX_USD})", type=flags.amount),
    Flag("--max-launches N", f"a cap on the machines launched ({DEFAULT_MAX_LAUNCHES})", type=int),
    Flag("--subnet ID", "the default is that of the default VPC"),
    Flag("--instance-profile NAME", "the machines' role"),
)
EC2_LAUNCH = Group(
    LAUNCH,
    Flag("--image AMI", "the default is Amazon Linux 2023"),
    Flag("--launch-template NAME", "for the image, disks, keys and all else"),
)
CPU_ODDS = Group(
    Flag("--speeds MODEL=N,...", "each CPU model's speed on your job; more is faster", **REPEATABLE),
    Flag("--shares MODEL=N,...", "each model's share of launches, as 0.25 or 25%%", **REPEATABLE),
    Flag("--survey CSV", "take the shares from a table of `repro survey`"),
)
ON = Flag("--on", "where it runs", choices=["local", "hadoop", "spark", "emr"], default="local")
JOB_HISTORY = Flag("--job-history URL", "on hadoop: the JobHistory Server, or the history's folder")
REPEATS = Flag("--repeats N", "of each configuration (10; quick: 1)", type=flags.count)
SAMPLES = Flag(
    "--sample PATH",
    "a small input, in place of a part of the whole; repeat it for more",
    dest="samples",
    **REPEATABLE,
)
TIMEOUT = Flag("--timeout TIME", "for each run", dest="timeout_s", type=flags.seconds, default="1h")
JOB_OPTIONS = Group(
    Flag(
        "command WORD",
        "after --: the command, or the arguments of the jar or of spark-submit, with {NAME}, {input} and {output}",
        nargs="*",
    ),
    ON,
    flags.JOB.but("its name in the table; the default is the program's"),
    Group(
        Flag("--jar FILE", "run this Hadoop jar; on local, that needs a JDK and Maven"),
        Flag("--benchmark NAME", "run one of the papers' jobs, such as wordcount or terasort"),
        exclusive=True,
    ),
    Group(
        Flag("--input PATH", "for {input}; its size is recorded, and sets the split size for mappers"),
        Flag("--input-mb MB", "generate a benchmark's input", type=flags.amount),
        exclusive=True,
    ),
    JOB_HISTORY,
    Flag("--master URL", "on spark; the default is that of Spark's configuration"),
    flags.SEED,
    flags.PRICES,
    Group(
        LAUNCH,
        Flag("--staging S3", "a folder in S3 for the jar, samples and EMR's logs"),
        Flag("--release LABEL", f"of EMR ({DEFAULT_EMR_RELEASE})"),
        Flag("--service-role NAME", "of EMR (EMR_DefaultRole)"),
        title="on AWS",
    ),
)
XEN = Group(
    Flag("--xen URL", "any host of the pool"),
    Flag("--xen-user NAME", "the read-only role is enough (root)"),
    Flag("--xen-vms PATTERN", "the VMs that count, by name (all but the control domains)"),
    flags.CLOCK,
    Group(
        Flag("--xen-ca FILE", "the certificates to trust"),
        Flag("--xen-insecure", "do not verify the hosts"),
        exclusive=True,
    ),
    title="to record a Xen pool's VMs; the password is asked for, or in XEN_PASSWORD",
)


@command(
    "campaign",
    "measure fresh traces of the papers' own jobs; needs a JDK and Maven",
    Flag("name CAMPAIGN", "such as cpu_usage, uchampion or cpus", nargs="?", default="cpu_usage"),
    Flag("--setting SIZE", "full, quick, tiny or paper", default="full"),
    Flag("--out DIR", "the campaign goes to DIR/CAMPAIGN (traces/SIZE)", type=Path),
    flags.JOB.but("the only job to measure in yarn_large"),
    flags.SEED.but("of the input, the random configurations and the order of runs"),
    flags.CLOCK.but("the CPU's nominal clock (from Linux)"),
    ON.but(choices=["local", "hadoop"]),
    JOB_HISTORY,
    resume_hint=RESUME_HINT,
)
def campaign(args: Namespace) -> None:
    from repro.collect.jobs.benchmarks.build import why_unavailable

    if args.clock_ghz and not MIN_CLOCK_GHZ <= args.clock_ghz <= MAX_CLOCK_GHZ:
        raise InputError(f"The clock is in gigahertz, such as 2.5, not {args.clock_ghz:g}.")
    out = (args.out or Path("traces", args.setting)).expanduser()
    if files.in_clone() and out.resolve().is_relative_to(SHIPPED_TRACES.resolve()):
        raise InputError(f"{out} is in data/, which holds the shipped traces. Choose another folder.")
    if reason := why_unavailable():
        raise ReproError(reason)
    # These import modules that only Linux has.
    from repro.collect.jobs.campaigns import campaign, next_recording

    # Only recordings of one plan can be compared, and only finished ones may be in data/.
    adds_a_cpu = files.in_clone() and (args.name, args.setting, args.seed, args.out) == (
        "cpus",
        "full",
        0,
        None,
    )
    traces = (SHIPPED_TRACES if adds_a_cpu else out) / args.name
    finished = campaign(
        args.name,
        args.setting,
        out / args.name,
        seed=args.seed,
        clock_hz=args.clock_ghz and args.clock_ghz * 1e9,
        on=args.on,
        job_history=args.job_history,
        job=args.job,
    )
    for folder, statuses in finished:
        if adds_a_cpu:
            traces.mkdir(parents=True, exist_ok=True)
            folder = Path(shutil.move(folder, next_recording(traces)))
        counts = ", ".join(f"{count} {status}" for status, count in Counter(statuses.values()).items())
        print(f"Runs in {folder}: {counts}.", flush=True)
    next_command = "make reproduce TRACES=" if files.in_clone() else "repro reproduce --out results --traces "
    print(f"Analyse them with: {next_command}{shlex.quote(str(traces))}")


@command(
    "cluster",
    "run a real Hadoop cluster on this machine until Ctrl-C; needs a JDK and Maven",
    Flag("--nodes N", f"the number of NodeManagers, at most {MAX_NODES}", type=flags.count, default=2),
    resume_hint="The cluster and its files are gone.",
)
def cluster(args: Namespace) -> None:
    from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster

    if args.nodes > MAX_NODES:
        raise InputError(f"{args.nodes} nodes are too many. Give a whole number from 1 to {MAX_NODES}.")
    note(f"Starting HDFS, YARN with {args.nodes} NodeManagers, and a history server.")
    with LoopbackCluster(args.nodes) as cluster:
        folder = shlex.quote(str(cluster.folder))
        lines = [
            f'PATH={folder}/bin:"$PATH"',
            f"HADOOP_CONF_DIR={folder}/conf",
            f"SPARK_CONF_DIR={folder}/conf",
        ]
        files.replace(CLUSTER_ENVIRONMENT, "".join(f"export {line}\n" for line in lines))
        try:
            print(f"ResourceManager    {cluster.url}\nJobHistory Server  {cluster.history_url}")
            print(
                f"In another terminal, `. {CLUSTER_ENVIRONMENT}` makes `hadoop` mean this cluster. Ctrl-C ends it.",
                flush=True,
            )
            signal.pause()
        finally:
            CLUSTER_ENVIRONMENT.unlink(missing_ok=True)


@command(
    "measure",
    "take your own job through the first paper's protocol",
    Flag("--to DIR", "the folder whose runs.csv gets the runs", type=Path, required=True),
    Flag("--quick", "make about 20 runs, in place of the paper's thousand"),
    flags.GRID.but("the settings to study (the paper's mappers and reducers)"),
    Flag(
        "--unseen NAME=A,B,...",
        "the values that a setting may have off the grid (any number within its range)",
        **REPEATABLE,
    ),
    SAMPLES.but("an input of another size, in place of parts of --input; give four or more"),
    REPEATS,
    TIMEOUT,
    JOB_OPTIONS,
    XEN,
    resume_hint=RESUME_HINT,
)
def measure(args: Namespace) -> None:
    args.grid = flags.lists("--grid", args.grid)
    args.unseen = flags.lists("--unseen", args.unseen)
    repro.measure(**vars(args), xen_password=_xen_password(args))
    print(f"Draw its figures with: repro reproduce --traces {shlex.quote(str(args.to))} --out results")


@command(
    "profile",
    "measure your own job over a grid of settings",
    flags.GRID.but("the values to try", required=True),
    flags.TO.but(default="runs.csv"),
    REPEATS.but("of each setting; with --budget, at most", default=3),
    Flag("--budget N", "make at most N runs in all, chosen by suggest", type=flags.count),
    flags.GOAL.but("of --budget", choices=["accuracy", "fastest"], default="accuracy"),
    TIMEOUT,
    flags.TABLE_FORMAT,
    JOB_OPTIONS,
    XEN,
    resume_hint=RESUME_HINT,
)
def profile(args: Namespace) -> None:
    args.grid = flags.lists("--grid", args.grid)
    repro.profile(**vars(args), xen_password=_xen_password(args))


def _xen_password(args: Namespace) -> str | None:
    password = os.environ.pop("XEN_PASSWORD", None)  # removed, so that the job does not inherit it
    if password is not None or not args.xen:
        return password
    if not sys.stdin.isatty():
        raise InputError("Put the pool's password in the environment variable XEN_PASSWORD.")
    return getpass.getpass("Xen password: ")


@command(
    "submit",
    "choose a job's settings and cluster, and run it",
    flags.GRID.but("the settings and clusters to choose from"),
    Flag("--history CSV", "the table of past runs, which gets the new ones", type=Path, default="runs.csv"),
    Flag("--output PATH", "for {output}"),
    flags.DEADLINE.but("for the job itself: seconds, or as in 2h", type=flags.seconds),
    flags.CONFIDENCE,
    flags.GOAL,
    flags.NODES.but("the name in the grid that counts the nodes, for --price"),
    Flag("--profile-runs N", "a job with fewer runs is first tried on samples", type=int, default=6),
    SAMPLES,
    Flag("--plan-only", "make any sample runs, print the plan, and stop"),
    TIMEOUT.but(default="168h"),
    flags.TABLE,
    JOB_OPTIONS,
    Group(CPU_ODDS, title="to swap slow VMs, on emr"),
    resume_hint="The finished runs are saved.",
)
def submit(args: Namespace) -> None:
    from repro.collect.jobs.submission import JobFailedError

    args.grid = flags.lists("--grid", args.grid)
    args.profile_runs = max(args.profile_runs, 0)
    args.speeds, args.shares = _speeds_and_shares(args)
    del args.survey
    try:
        submission = repro.submit(
            **vars(args) | flags.table_options(args), on_plan=lambda plan: _print_choice(args, plan)
        )
    except JobFailedError as error:
        _print_outcome(args, error.submission)
        raise
    _print_outcome(args, submission)


def _print_choice(args: Namespace, plan: "Submission") -> None:
    from repro.advise.words import number
    from repro.collect.jobs.job import describe_settings
    from repro.cost import job_cost
    from repro.tables.columns import PRICE

    forecast = plan.forecast
    choice = {name: forecast[name] for name in [*plan.settings, "input_bytes"] if name in forecast}
    low_s, high_s = forecast["low_s"], forecast["high_s"]
    has_interval = not math.isnan(low_s)
    interval = "the runs cannot give an interval"
    if has_interval:
        interval = f"90% interval {number(low_s)} to {number(high_s)}"
    misses_deadline = args.deadline_s and not forecast["meets_deadline"]
    reason = "no choice is likely enough to meet the deadline" if misses_deadline else f"the {plan.goal}"
    lines = {
        "Job": f"{plan.job} on {args.on}, known from {plan.own_runs} runs",
        "Choice": f"{describe_settings(choice)} ({reason})",
        "Time": f"{number(forecast['predicted_s'])} s ({interval})",
    }
    if plan.other_runs:
        lines["Job"] += f", and {plan.other_runs} of other jobs"
    if plan.startup_s:
        lines["Time"] += f", after about {plan.startup_s / 60:g} minutes to start the cluster"
    if args.deadline_s:
        lines["Deadline"] = f"{args.deadline_s:g} s, with a chance of {forecast['deadline_chance']:.0%}"
    if forecast["success_chance"] < 1:
        lines["Success"] = f"a chance of {forecast['success_chance']:.0%}, as some runs have failed"
    if isinstance(forecast["assumed"], str):
        lines["Assumed"] = f"the effect of {forecast['assumed']}, which no run of this job shows"
    if PRICE in forecast:
        lines["Cost"] = _usd(forecast["cost_usd"])
        if has_interval:
            billed_s = [plan.startup_s + low_s, plan.startup_s + high_s]
            low_usd, high_usd = job_cost(billed_s, forecast[PRICE], "second")
            lines["Cost"] += f" ({_usd(low_usd)} to {_usd(high_usd)})"
        lines["Cost"] += f", at {_usd(forecast[PRICE])} an hour"
    if plan.swaps_nodes:
        lines["Swaps"] = "where they pay, once the CPUs are known"
    elif args.on == "emr":
        lines["Swaps"] = "none, as no speeds of CPU models are known"
    print_lines(lines)


def _print_outcome(args: Namespace, submission: "Submission") -> None:
    if not submission.run:
        return
    lines = {"Actual": submission.run["status"]}
    if submission.run["status"] == "succeeded":
        lines["Actual"] = _against_forecast(submission.run["runtime_s"], submission.forecast, args.deadline_s)
    if submission.spent_usd is not None:
        spent = _usd(submission.spent_usd)
        on_emr = f"about {spent}, with any sample runs and swaps; the cluster is shut down"
        lines["Spent"] = on_emr if args.on == "emr" else spent
    lines["Saved"] = f"the run in {args.history}"
    if submission.log:
        lines["Saved"] += f", and what the job printed in {submission.log}"
    print_lines(lines)


def _against_forecast(actual_s: float, forecast: Any, deadline_s: float | None) -> str:
    from repro.advise.words import number

    where = "inside" if forecast["low_s"] <= actual_s <= forecast["high_s"] else "outside"
    error = forecast["predicted_s"] / actual_s - 1 if actual_s else math.inf
    place = "" if math.isnan(forecast["low_s"]) else f", {where} the interval"
    text = f"{number(actual_s)} s{place}; the prediction was off by {error:+.0%}"
    if deadline_s:
        text += "; the deadline was met" if actual_s <= deadline_s else "; the deadline was missed"
    return text


def _usd(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= MIN_USD_IN_CENTS else f"${amount:.2g}"


def _speeds_and_shares(args: Namespace) -> tuple[dict[str, float], dict[str, float]]:
    """Each CPU model's speed, and its fraction of launches. Either is empty without its flag."""
    speeds = flags.numbers("--speeds", args.speeds)
    if not args.survey:
        return speeds, flags.numbers("--shares", args.shares, allow_percent=True)
    if args.shares:
        raise InputError("Give --shares or --survey, but not both.")
    from repro.collect.aws.swaps import read_shares

    return speeds, read_shares(args.survey)


@command(
    "reacquire",
    "plan which slow VMs to swap for fast ones, or do it",
    Flag("--fleet MODEL=N,...", "the nodes that you have of each CPU model", **REPEATABLE),
    CPU_ODDS,
    Flag("--hours H", "how long the work takes on the fleet as it is", type=float, required=True),
    flags.BILLING,
    Flag("--boot-s S", "billed seconds until a launch shows its CPU", type=float, default=60),
    Flag("--at-once N", "launches in each round", type=int, default=1),
    Flag("--waits-for-slowest", "nodes get equal work, not shares by their speed"),
    flags.FORMAT.but("how to print the plan", choices=["text", "json"]),
    flags.PRICES,
    Group(
        Flag("--apply", "carry the plan out on EC2"),
        Flag("--instances ID,...", "the live fleet", type=flags.names),
        Flag("--start N", "start a new fleet of this size", type=flags.count),
        Flag("--type TYPE", "of the new fleet, such as m5.large"),
        EC2_LAUNCH,
        title="on AWS",
    ),
)
def reacquire(args: Namespace) -> None:
    from repro.lottery import Lottery, Reacquisition

    if args.apply:
        _apply_swaps(args)
        return
    for name in ONLY_FOR_APPLY:
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} is only for --apply.")
    if not (args.fleet and args.speeds and args.price and (args.shares or args.survey)):
        raise InputError("A plan needs --fleet, --speeds, --price, and --shares or --survey.")
    speeds, shares = _speeds_and_shares(args)
    fleet = flags.numbers("--fleet", args.fleet)
    terms = _terms(args, args.price, args.max_launches)
    _print_swaps(Reacquisition(fleet, Lottery(shares, speeds), terms), args.format)


def _apply_swaps(args: Namespace) -> None:
    from repro.advise.loading import ec2_prices
    from repro.collect.aws.ec2 import FleetRequest, describe_fleet, improve_fleet, start_fleet
    from repro.collect.aws.swaps import cpu_odds

    fleet_flags = {name for name in ("fleet", "instances", "start", "type") if getattr(args, name)}
    if fleet_flags not in ({"instances"}, {"start", "type"}):
        raise InputError(
            "--apply takes a live fleet as --instances ID,..., or a new one as --start N --type TYPE."
        )
    odds = cpu_odds(*_speeds_and_shares(args))
    if odds is None:
        raise InputError("Give each CPU model's speed with --speeds.")

    def show_plan(reacquisition: "Reacquisition") -> None:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is for the final fleet.
            _print_swaps(reacquisition, args.format)

    with _lease(args) as lease:
        instances = describe_fleet(lease.account, args.instances) if args.instances else []
        instance_type = args.type or instances[0]["InstanceType"]
        usd_per_hour = ec2_prices(args.price or args.prices, [instance_type], lease.account)[instance_type]
        request = FleetRequest(instance_type, _launch_options(args), odds, _terms(args, usd_per_hour, None))
        if instances:
            result = improve_fleet(lease, instances, request, show_plan)
        else:
            result = start_fleet(lease, args.start, request, show_plan)

        # The fleet is printed inside the block, so that a failed clean-up cannot hide it.
        if args.format == "json":
            models = {node.id: node.model for node in result.nodes}
            print(
                json.dumps({"fleet": models, "replaced_but_running": result.replaced_but_running}, indent=2)
            )
        else:
            for node in result.nodes:
                print(f"{node.id}  {node.model or 'unknown'}")
        if result.replaced_but_running:
            ids = " ".join(result.replaced_but_running)
            note(f"Replaced, but still running and billed, as repro did not launch them: {ids}")
    note(f"The launches cost about ${lease.budget.spent_usd:,.2f}.")


def _terms(args: Namespace, usd_per_hour: float, max_launches: int | None) -> "Terms":
    from repro.lottery import Terms

    return Terms(
        usd_per_hour=usd_per_hour,
        hours=args.hours,
        billing=args.billing,
        boot_s=args.boot_s,
        max_launches=max_launches,
        waits_for_slowest=args.waits_for_slowest,
        at_once=args.at_once,
    )


def _print_swaps(reacquisition: "Reacquisition", output_format: str) -> None:
    from repro.advise.plan.swapping import summarize

    plan = summarize(reacquisition)
    terms = reacquisition.terms
    if output_format == "json":
        # JSON has no infinity.
        fields = {name: None if value == math.inf else value for name, value in asdict(plan).items()}
        print(json.dumps(fields, indent=2))
        return

    cost = f"${plan.cost_usd:,.2f}, billed by the {terms.billing}"
    if not plan.replace:
        reason = _reason_to_keep(plan.break_even_hours, terms)
        print_lines({"Keep": _nodes(plan.keep), "Replace": f"none: {reason}", "Cost": cost})
        return
    replace = _nodes(plan.replace)
    launches = f"{plan.launches:,.1f} expected"
    if terms.max_launches is not None:
        replace += ", as far as the launches go"
        launches += f" and {terms.max_launches} at most"
    lines = {
        "Keep": _nodes(plan.keep),
        "Replace": replace,
        "Accept": " or ".join(plan.accept),
        "Launches": f"{launches}, over {60 * plan.hunt_hours:,.0f} minutes, for ${plan.overhead_usd:,.2f}",
        "Work": f"{plan.work_hours:,.2f} hours in place of {terms.hours:g}",
        "Cost": f"{cost}; keeping all ${plan.keep_cost_usd:,.2f}",
        "Saving": f"${plan.saving_usd:,.2f} ({plan.saving_usd / plan.keep_cost_usd:.1%}) expected",
        "Payback": f"from {plan.payback_hours:,.1f} hours of work",
    }
    print_lines(lines)


def _reason_to_keep(break_even_hours: float, terms: "Terms") -> str:
    if break_even_hours == math.inf:
        launches = "launches" if terms.max_launches is None else "launches within the cap"
        return f"no {launches} can speed this fleet up"
    if break_even_hours > terms.hours:
        return f"swapping pays only from about {break_even_hours:,.1f} hours of work"
    return "the time saved is lost when the bill is rounded up"


def _nodes(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} x {model}" for model, count in counts.items()) or "none"


def _lease(args: Namespace) -> "Lease":
    """An empty lease with the region, caps and consent that the flags give."""
    from repro.collect.aws.account import Account
    from repro.collect.aws.lease import Budget, Lease

    max_launches = DEFAULT_MAX_LAUNCHES if args.max_launches is None else args.max_launches
    return Lease(Account(args.region), Budget(args.max_usd or DEFAULT_MAX_USD, max_launches, args.yes))


def _launch_options(args: Namespace) -> "LaunchOptions":
    from repro.collect.aws.ec2 import LaunchOptions

    return LaunchOptions(
        image=args.image,
        subnet=args.subnet,
        instance_profile=args.instance_profile,
        launch_template=args.launch_template,
    )


@command(
    "survey",
    "launch EC2 instances, and count their CPU models",
    Flag("type TYPE", "such as m5.large"),
    flags.COUNT.but("how many to launch", required=True, default=None),
    flags.TO.but("also save the table, in a new file"),
    flags.PRICES,
    Group(EC2_LAUNCH, title="on AWS"),
)
def survey(args: Namespace) -> None:
    from repro.advise.loading import ec2_prices
    from repro.collect.aws.ec2 import survey_cpus
    from repro.collect.aws.swaps import count_models
    from repro.tables.writing import as_csv

    if args.to and args.to.exists():
        raise InputError(f"{args.to} exists already. Choose a new file.")
    launch_options = _launch_options(args)
    models: list[str | None] = []
    with _lease(args) as lease:
        usd_per_hour = ec2_prices(args.price or args.prices, [args.type], lease.account)[args.type]
        try:
            for model in survey_cpus(lease, args.type, args.count, usd_per_hour, launch_options):
                models.append(model)
        finally:  # The models read so far have been paid for, so they are shown even after an error.
            if models:
                table = as_csv(count_models(models, lease.account.region, args.type))
                print(table, end="")
                if args.to:
                    files.replace(args.to, table)

    note(f"Surveyed {len(models)} of {args.count}, for about ${lease.budget.spent_usd:,.2f}.")
    if not any(models):
        raise ReproError("No CPU model was read, as no instance started.")


@command(
    "cleanup",
    "end the machines that a killed command of yours left on AWS",
    Flag("--run ID", "only those of this command", dest="run_id"),
    Flag("--everyone", "also end those that other users of the account launched"),
    ACCOUNT,
)
def cleanup(args: Namespace) -> None:
    from repro.collect.aws.account import Account
    from repro.collect.aws.lease import clean_up

    account = Account(args.region)
    clean_up(account, run_id=args.run_id, everyone=args.everyone, yes=args.yes, show=_print_resource)
    note(f"Nothing of {'ours' if args.everyone else 'yours'} is left to end in {account.region}.")


def _print_resource(resource: "Resource") -> None:
    line = f"{resource.id}  {resource.role:<9}  run {resource.run_id}  since {resource.launched:%Y-%m-%d %H:%M %Z}"
    print(f"{line}  (yours, and kept)" if resource.handed_over else line)
