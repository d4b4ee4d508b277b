"""`repro report`: the recommendation for a job, its evidence and its assumptions, as one HTML file."""

import argparse
import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro import files
from repro.cli import options, question_options
from repro.errors import AssumptionWarning, InputError, ReproWarning, TooFewRunsWarning

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.models.fitted import Fitted
    from repro.advise.plan.question import Question
    from repro.advise.report.job_page import JobReport

HEAD_BYTES = 1024  # enough to tell an earlier report


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "write the recommendation and its evidence as one HTML file"
    parser = question_options.add_command(commands, "report", about, _run)
    add = parser.add_argument
    add("--out", type=Path, default=Path("report.html"), metavar="FILE", help="the page (report.html)")
    add("--name", help="what to call the job (its name in the runs, or that of the file)")
    options.add_deadline(parser)
    add("--goal", choices=["cheapest", "fastest"], help="what comes first (cheapest, if there are prices)")
    options.add_billing(parser)
    add("--today", metavar="NAME=VALUE,...", help="the cluster in use today (that of the latest runs)")
    add("--runs-per-month", type=options.positive(float), metavar="N", help="default: from the dates, or 30")
    question_options.add_model(parser)
    question_options.add_candidates(parser, default_count=10)


def _run(args: argparse.Namespace) -> None:
    from repro.advise.report.html_parts import GENERATOR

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
    """Write the page that the flags of `repro report` ask for, and print its decision."""
    from repro.advise.report.job_page import headline, job_page
    from repro.cli.question_output import print_table

    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", ReproWarning)
            report = _answer(args)
    finally:
        for warning in caught:
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
    notes = [str(warning.message) for warning in caught if issubclass(warning.category, ReproWarning)]
    report = replace(report, notes=[note for note in notes if note != report.objection])
    files.replace(args.out, job_page(report).encode(errors="replace"))
    if args.format == "text":
        print(headline(report))
        print(f"Open {args.out}.")
    else:
        print_table(report.ranked.head(args.count), args.format, "", [f"Open {args.out}."])


def _answer(args: argparse.Namespace) -> "JobReport":
    """Build the question as `repro recommend` does, and answer it as far as the runs allow."""
    from repro.advise.plan.routine import routine_of
    from repro.advise.report.job_page import JobReport

    runs = question_options.read_runs(args)
    today = options.single("--today", [args.today] if args.today else [], question_options.texts_in(runs))
    also = [*question_options.candidate_features(args, runs), *today]
    question = _read_question(args, runs, also)
    source = Path(args.runs).absolute().name
    about = {"name": args.name or _job_name(args, question) or source, "source": source, "model": args.model}
    if question.replayed is not None:
        about["model"] = "replay"
    try:
        question = question.in_seconds()
    except InputError:
        if args.deadline or args.price or args.goal:
            raise
        fitted = question.fit(args.model, args.seed)
        ranked = _lowest_first(question, fitted, question_options.read_candidates(args, question))
        return JobReport(
            **about, question=question, fitted=fitted, ranked=ranked, goal="lowest", count=args.count
        )

    candidates, price_source = _priced(args, question, question_options.read_candidates(args, question))
    advice = question_options.read_advice(args, question, candidates)
    report = JobReport(
        **about,
        question=question,
        fitted=advice.fitted,
        ranked=advice.ranked,
        goal=advice.goal,
        objection=advice.objection,
        deadline_s=args.deadline,
        confidence=args.confidence,
        billing=args.billing,
        price_source=price_source,
        routine=routine_of(question),
        runs_per_month=args.runs_per_month,
        count=args.count,
    )
    return replace(report, today=_today(args, report, today))


def _read_question(args: argparse.Namespace, runs: "pd.DataFrame", also: list[str]) -> "Question":
    from repro.tables.default_features import usual_features

    asked = [*also, *question_options.candidate_file_features(args, runs)]
    question = question_options.read_replay(args, runs, asked)
    if question is not None:
        return question
    try:
        return question_options.read_question(args, runs, also)
    except InputError:
        if args.features or not usual_features(runs):
            raise
        # Nothing may have varied, and the runs then still tell the time and cost of their one setting.
        return question_options.read_question(args, runs, [*also, *usual_features(runs)])


def _lowest_first(question: "Question", fitted: "Fitted", candidates: "pd.DataFrame") -> "pd.DataFrame":
    from repro.advise.plan.advice import predict_with_intervals

    try:
        table = predict_with_intervals(question, fitted, candidates)
    except InputError as error:
        table = candidates.assign(predicted=fitted.predict(candidates), low=math.nan, high=math.nan)
        warnings.warn(f"The intervals are left blank. {error}", TooFewRunsWarning, stacklevel=2)
    return table.sort_values("predicted")


def _job_name(args: argparse.Namespace, question: "Question") -> str | None:
    names = question.own["job"].dropna().unique() if "job" in question.own else []
    return str(names[0]) if len(names) == 1 else args.job


def _priced(
    args: argparse.Namespace, question: "Question", candidates: "pd.DataFrame"
) -> tuple["pd.DataFrame", str]:
    """Price the candidates. If no prices were asked for and none are found, go on without them."""
    try:
        priced = question_options.read_prices(args, question, candidates)
    except InputError as error:
        if args.price is not None or args.prices or args.goal == "cheapest":
            raise
        warnings.warn(
            f"There are no costs, so the fastest comes first. {error}", AssumptionWarning, stacklevel=2
        )
        return candidates, ""
    return priced.table, priced.source


def _today(args: argparse.Namespace, report: "JobReport", given: dict[str, str]) -> "pd.Series | None":
    """Predict and price today's cluster, for the input of the first candidate. None if it is not known."""
    from repro.advise.plan.candidates import normalize_grid, single_configuration
    from repro.advise.plan.recommendation import recommend
    from repro.advise.plan.routine import size_features

    question = report.question
    if report.routine.today is None and not given:
        return None
    only_values = {name: column.iloc[0] for name, column in question.own.items() if column.nunique() == 1}
    known = only_values if report.routine.today is None else report.routine.today.to_dict()
    values = {name: known[name] for name in question.features if name in known}
    values |= {name: report.best[name] for name in size_features(question)}
    values |= normalize_grid(question, given)
    missing = [name for name in question.features if name not in values]
    if missing:
        raise InputError(f"--today needs a value of {' and of '.join(missing)} too.")
    setting = single_configuration(question, values)

    is_todays = (report.ranked[question.features] == setting[question.features].iloc[0]).all(axis="columns")
    if is_todays.any():
        return report.ranked[is_todays].astype(object).iloc[0]
    if report.price_source:
        try:
            priced = question_options.read_prices(args, question, setting)
            if priced.source != report.price_source:
                raise InputError(f"It is not in {report.price_source}.")
            setting = priced.table
        except InputError as error:
            message = f"Today's cluster has no price, so the saving is not known. {error}"
            warnings.warn(message, AssumptionWarning, stacklevel=2)
    with warnings.catch_warnings(action="ignore"):  # they would be taken for warnings about the candidates
        row = recommend(
            report.fitted,
            setting,
            goal="fastest",
            deadline_s=args.deadline,
            billing=args.billing,
            confidence=args.confidence,
        )
    return row.astype(object).iloc[0]
