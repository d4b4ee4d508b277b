"""`repro review`: the unusual runs of a history, its lasting changes, and when it will miss a deadline."""

import argparse
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import options
from repro.cli.question_output import print_table, require_room_for_figure, save_figure
from repro.errors import InputError, ReproError

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_COUNT = 10
TEXT_WIDTH = 110


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "find the unusual runs of a history, and when the job will miss its deadline"
    parser = options.command(commands, "review", about, _run)
    add = parser.add_argument
    add("runs", metavar="RUNS", help="a CSV file, an xlsx workbook, or a folder or archive of logs")
    add("--job", metavar="NAME", help="review only this job")
    add("--features", default="", metavar="A,B", help="the columns that explain the time (input and cluster)")
    options.add_deadline(parser, with_confidence=False, may_be_column=True)
    add(
        "--strict",
        action="store_true",
        help="exit with status 1 if a job's last run is unusual, or it misses the deadline",
    )
    add(
        "--format", choices=["text", "csv", "json"], default="text", help="csv and json have every run (text)"
    )
    options.add_count(parser, "how many of the latest runs and unusual runs to print as text", DEFAULT_COUNT)
    add("--plot", type=Path, metavar="PNG", help="save a plot of one job's history")
    options.add_columns(parser)
    options.add_table_format(parser)


def _run(args: argparse.Namespace) -> None:
    from repro.advise.loading import load_runs
    from repro.advise.models.history import History, input_and_cluster
    from repro.advise.plan.question import deadline_in_seconds
    from repro.advise.report.history_review import OUTLOOK_COLUMNS, REVIEW_COLUMNS, runs_of_each_job
    from repro.advise.report.review_summary import last_finished_run, summary_lines
    from repro.advise.reviewing import review
    from repro.tables.columns import match_name
    from repro.tables.meanings import run_dates

    if args.plot:
        require_room_for_figure(args.plot)
    runs = load_runs(args.runs, args.decimal, encoding=args.encoding, columns=",".join(args.columns))
    features = [match_name(name, runs.columns) for name in options.names(args.features, runs.columns)]
    table = review(runs, features, job=args.job, deadline_s=args.deadline)
    dates = run_dates(table)
    shown = [*([] if dates is None else [dates.name]), *(features or input_and_cluster(table)), "runtime_s"]

    jobs = [(args.job, table)] if args.job else [(_name_of(rows), rows) for rows in runs_of_each_job(table)]
    if args.plot:
        if len(jobs) > 1:
            raise InputError(f"These are runs of {len(jobs)} jobs, and a plot shows one. Name it with --job.")
        from repro.advise.report import job_plots

        save_figure(job_plots.history(table, dates, deadline_in_seconds(args.deadline, table)), args.plot)
    if args.format != "text":
        names = dict.fromkeys(["run_id", "job", "status", *shown, *REVIEW_COLUMNS, *OUTLOOK_COLUMNS])
        print_table(_with_dates_as_text(table.filter(names)), args.format, "")
    file = sys.stdout if args.format == "text" else sys.stderr
    for position, (name, rows) in enumerate(jobs):
        if position:
            print(file=file)
        if name:
            print(f"Job {name}", file=file)
        for line in summary_lines(rows, None if dates is None else dates[rows.index], args.count):
            print(
                textwrap.fill(line, TEXT_WIDTH, subsequent_indent="    ", break_on_hyphens=False), file=file
            )
        if args.format == "text" and len(jobs) == 1:
            latest = rows.tail(args.count)[[*shown, "predicted_s", "low_s", "high_s", "unusual", "finding"]]
            print_table(latest, "text", f"\nThe last {len(latest)} runs:")

    alarms = []
    for name, rows in jobs:
        if History.of(rows, []).runs_per_month(dates) == 0:  # it has stopped
            continue
        last = last_finished_run(rows)
        if last is not None and last["unusual"]:
            alarms.append(f"The last run of {name or 'the job'} is unusual.")
        if "is_missing" in rows and rows["is_missing"].any():
            alarms.append(f"{name or 'The job'} is missing its deadline.")
    if args.strict and alarms:
        raise ReproError(" ".join(alarms))


def _name_of(runs: "pd.DataFrame") -> str | None:
    names = runs["job"].dropna() if "job" in runs else []
    return str(next(iter(names))) if len(names) else None


def _with_dates_as_text(table: "pd.DataFrame") -> "pd.DataFrame":
    """JSON would have milliseconds from 1970 in their place."""
    dates = table.select_dtypes(["datetime", "datetimetz"])
    return table.assign(**{name: dates[name].astype(str).where(dates[name].notna()) for name in dates})
