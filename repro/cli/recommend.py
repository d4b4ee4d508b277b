"""`repro recommend`: the cluster for a job and its deadline, or a row for each job of a fleet."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import exits, question_options
from repro.cli.question_output import print_table, require_room_for_figure, save_figure
from repro.errors import InputError, ReproError, ReproWarning

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.plan.answer import Answer


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "choose a job's cluster for a deadline, or that of each job of a table"
    parser = question_options.add_command(commands, "recommend", about, _run)
    add = parser.add_argument
    add("--strict", action="store_true", help="exit with status 1 if a job gets no recommended cluster")
    add("--plot", type=Path, metavar="PNG", help="save a plot of cost against time, or of each job's cost")
    question_options.add_decision(parser, default_goal="cheapest")


def _run(args: argparse.Namespace) -> None:
    from repro.advise.asking import ask, is_fleet
    from repro.advise.report.answer_tables import lacks_cluster

    if args.plot:
        require_room_for_figure(args.plot)
    runs = question_options.read_runs(args)
    question = question_options.read_decision(args, runs)
    hide_what_the_answer_says()
    answer = None
    if is_fleet(runs, args.job, question["features"] or question["choices"]):
        table = read_fleet(runs, args.job, question)
        print_fleet(table, args.format)
    else:
        answer = ask(runs, job=args.job, **question)
        table = answer.table(1)
        print_answer(answer, args.count, args.format)
    if args.plot:
        from repro.advise.report import job_plots

        if answer is None:
            figure = job_plots.fleet(table)
        elif answer.prices:
            figure = job_plots.cost_against_time(
                answer.ranked, answer.deadline_s, answer.prices, answer.today
            )
        else:
            raise InputError("The plot shows costs, so give --price or --prices.")
        save_figure(figure, args.plot)
    if args.strict and lacks_cluster(table).any():
        names = table["job"][lacks_cluster(table)].fillna("the job")
        raise ReproError(f"No candidate is recommended for {', '.join(names)}.")


def hide_what_the_answer_says() -> None:
    """The sentences say that no candidate will do, and name one job's latest runs. No warning need repeat that."""
    warnings.filterwarnings("ignore", "(.*: )?No candidate |The last ", ReproWarning)


def read_fleet(runs: "pd.DataFrame", job: str | None, question: dict[str, Any]) -> "pd.DataFrame":
    """Ask about each job. What was wrong with the table as a whole is among the warnings of each."""
    from repro.advise.asking import fleet

    about_the_table = list(exits.warnings_given)
    table = fleet(runs, job or "*", **question)
    return table.assign(warnings=[about_the_table + own for own in table["warnings"]])


def print_answer(answer: "Answer", count: int, output_format: str) -> None:
    """Print the sentences, and then the best candidates."""
    from repro.advise.report.answer_tables import candidates_table

    notes = answer.fitted.notes()
    if answer.prices:
        notes.append(f"Prices: {answer.prices}, billed by the {answer.billing}.")
    sentences = [*answer.sentences(), *answer.doubts()]
    if output_format == "text":
        heading = "\n".join([*sentences, "", f"The candidates, the {answer.goal} that will do first:"])
        print_table(candidates_table(answer, count), "text", heading, notes)
    else:
        doubts = list(dict.fromkeys([*answer.doubts(), *exits.warnings_given, *answer.warnings]))
        table = answer.table(count).assign(answer=" ".join(answer.sentences()))
        print_table(table, output_format, "", [*sentences, *notes], warnings=doubts)


def print_fleet(table: "pd.DataFrame", output_format: str) -> None:
    """Print the sums in sentences, and then a row for each job. Only the text has a row for the total."""
    from repro.advise.report.answer_tables import fleet_sentences, fleet_table

    sentences = fleet_sentences(table)
    notes = [f"Prices: {table.attrs['prices']}."] if table.attrs["prices"] else []
    if output_format == "text":
        print_table(fleet_table(table), "text", "\n".join([*sentences, ""]), notes)
    else:
        print_table(table, output_format, "", [*sentences, *notes])
