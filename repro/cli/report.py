"""`repro report`: the answer of `repro recommend`, its evidence and its assumptions, as one HTML file."""

import argparse
from pathlib import Path
from typing import Any

from repro import files
from repro.cli import exits, question_options
from repro.cli.recommend import hide_what_the_answer_says, print_answer, print_fleet, read_fleet
from repro.errors import InputError

HEAD_BYTES = 1024  # enough to tell an earlier report


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "write the recommendation and its evidence as one HTML file"
    parser = question_options.add_command(commands, "report", about, _run)
    add = parser.add_argument
    add("--out", type=Path, default=Path("report.html"), metavar="FILE", help="the page (report.html)")
    add("--name", help="the page's title (the job's name in the runs, or that of the file)")
    question_options.add_decision(parser, default_goal=None)


def _run(args: argparse.Namespace) -> None:
    from repro.advise.report.pages import GENERATOR

    args.out = args.out.expanduser()
    if args.out.is_dir():
        raise InputError(f"{args.out} is a folder. Name a file, as in --out {args.out / 'report.html'}")
    if args.out.exists():
        with args.out.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head and GENERATOR.encode() not in head:
            raise InputError(f"{args.out} exists and is not an earlier report. Name another file with --out.")
    write_report(args)


def write_report(args: argparse.Namespace) -> None:
    """Write the page that the flags of `repro report` ask for, and print its answer."""
    from repro.advise.asking import ask, is_fleet
    from repro.advise.report.answer_tables import fleet_sentences
    from repro.advise.report.pages import fleet_page, job_page

    runs = question_options.read_runs(args)
    question = question_options.read_decision(args, runs)
    hide_what_the_answer_says()
    source = Path(args.runs).absolute().name
    if is_fleet(runs, args.job, question["features"] or question["choices"]):
        table = read_fleet(runs, args.job, question)
        page = fleet_page(table, args.name or source, source, args.billing)
        sentences = fleet_sentences(table)
        if args.format != "text":
            print_fleet(table, args.format)
    else:
        answer = ask(runs, job=args.job, **question)
        page = job_page(
            answer, args.name or answer.job or source, source, args.count, list(exits.warnings_given)
        )
        sentences = [*answer.sentences(), *answer.doubts()]
        if args.format != "text":
            print_answer(answer, args.count, args.format)
    files.replace(args.out, page.encode(errors="replace"))
    if args.format == "text":
        print(*sentences, f"Open {args.out}.", sep="\n")
