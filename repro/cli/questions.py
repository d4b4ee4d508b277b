"""The commands that answer a question from runs or logs, and start no job."""

import re
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import repro
from repro import files
from repro.cli import flags
from repro.cli.flags import REPEATABLE, Flag, Group, command
from repro.cli.notebooks import JOB_NOTEBOOK
from repro.cli.output import (
    for_a_person,
    note,
    print_table,
    require_room,
    save_figure,
    warnings_given,
    wrapped,
)
from repro.errors import InputError, ReproError, ReproWarning

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.models.replay.replayed import Replayed
    from repro.advise.plan.answer import Answer

MIN_LISTED_EFFECTS = 10  # beyond these, only the features that matter are listed

RUNS = Flag("runs RUNS", "a CSV file, an xlsx workbook, or a folder or archive of logs")
FEATURES = Flag("--features A,B", "the columns to predict it from", default="")
AT = Flag("--at NAME=VALUE,...", "values that are fixed, such as the size of the input", **REPEATABLE)
MODEL = Flag("--model NAME", "a model, such as auto, quadratic, svr or ernest", default="auto")
INSTANCE_TYPES = flags.PRICE_FILE.but(
    "a table of instance_type, vcpus and memory_gib, for types that are not EC2's"
)
STRICT = Flag("--strict", "exit with status 1 if a job has no cluster that is likely to succeed in time")
PLOT = Flag("--plot PNG", "save a plot of cost against time, or of each job's cost", type=Path)
QUESTION = Group(
    RUNS,
    Flag("--target COLUMN", "what to predict", default="runtime_s"),
    FEATURES,
    flags.JOB,
    flags.FORMAT,
    flags.SEED.but("the seed of the folds and of random draws"),
    flags.NODES,
    flags.TABLE,
)
CANDIDATES = Group(
    flags.GRID, AT, Flag("--candidates FILE", "a table of candidates, in place of --grid"), flags.PRICES
)
DECISION = Group(
    flags.DEADLINE,
    flags.CONFIDENCE,
    flags.BILLING,
    Flag("--today NAME=VALUE,...", "the cluster in use today (that of the latest runs)"),
    Flag("--runs-per-month N", "default: from the dates, or 30", type=flags.amount),
    MODEL,
    CANDIDATES,
    flags.COUNT,
)


@command(
    "recommend",
    "choose a job's cluster for a deadline, or that of each job of a table",
    QUESTION,
    flags.GOAL.but("what comes first", default="cheapest"),
    DECISION,
    STRICT,
    PLOT,
)
def recommend(args: Namespace) -> None:
    from repro.advise.plan.recommendation import MIN_SUCCESS_CHANCE
    from repro.advise.report.answer_tables import lacks_cluster

    require_room(args.plot)
    answer, table = _decide(args, *_read_question(args))
    _print_decision(answer, table, args)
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
    is_unfit = lacks_cluster(table)
    if args.deadline_s is None:  # Then "cannot tell yet" is only about which cluster is the cheapest.
        is_unfit &= ~(table["success_chance"] >= MIN_SUCCESS_CHANCE)
    if args.strict and is_unfit.any():
        names = table["job"][is_unfit].fillna("the job")
        raise ReproError(f"No candidate is recommended for {', '.join(names)}.")


@command(
    "report",
    "write the recommendation and its evidence as one HTML file",
    QUESTION,
    flags.GOAL,
    DECISION,
    Flag("--out FILE", "the page", type=Path, default="report.html"),
    Flag("--name TEXT", "the page's title (the job's name in the runs, or that of the file)"),
    Flag(
        "--notebook FILE", "also run the notebook of `repro new` on these runs, and save it here", type=Path
    ),
)
def report(args: Namespace) -> None:
    from repro.advise.report.answer_tables import fleet_sentences
    from repro.advise.report.pages import GENERATOR, fleet_page, job_page

    out = args.out.expanduser()
    require_room(out, "an earlier report", re.escape(GENERATOR.encode()))
    require_room(args.notebook, "a notebook that this flag saved", b'"papermill"')
    runs, question = _read_question(args)
    answer, table = _decide(args, runs, question)
    source = Path(args.runs).absolute().name
    if answer is None:
        page = fleet_page(table, args.name or source, source, args.billing)
        sentences = fleet_sentences(table)
    else:
        page = job_page(answer, args.name or answer.job or source, source, args.count, list(warnings_given))
        sentences = [*answer.sentences(), *answer.doubts()]
    files.replace(out, page.encode(errors="replace"))
    if args.format == "text":
        print(*sentences, f"Open {out}.", sep="\n")
    else:
        _print_decision(answer, table, args)
    if args.notebook:
        _run_job_notebook(args, question)


def _read_runs(args: Namespace) -> tuple["pd.DataFrame", list[str]]:
    """The runs, and the features that --features names."""
    from repro.advise.loading import load_runs

    runs = load_runs(args.runs, **flags.table_options(args))
    return runs, flags.names(args.features, runs.columns)


def _texts_in(runs: "pd.DataFrame") -> list[str]:
    """List the names and the text values of a table, so that a flag can hold one that has a comma."""
    texts = list(runs.columns)
    for name in runs.select_dtypes(exclude=["number", "datetime"]):
        texts += [value for value in runs[name].dropna().unique() if isinstance(value, str)]
    return texts


def _read_choices(args: Namespace, known: Sequence[str] = ()) -> dict[str, Any]:
    return flags.lists("--grid", args.grid, known) | flags.single("--at", args.at, known)


def _read_question(args: Namespace) -> tuple["pd.DataFrame", dict[str, Any]]:
    """The runs, and the flags of `QUESTION` and `CANDIDATES` as arguments of `repro.ask`."""
    from repro.tables.reading import read_table

    if args.grid and args.candidates:
        raise InputError("Give --grid or --candidates, not both.")
    runs, features = _read_runs(args)
    return runs, {
        "target": args.target,
        "features": features,
        "choices": _read_choices(args, _texts_in(runs)),
        "candidates": read_table(args.candidates, decimal=args.decimal) if args.candidates else None,
        "prices": args.price or args.prices,
        "nodes": args.nodes,
        "seed": args.seed,
    }


def _decide(
    args: Namespace, runs: "pd.DataFrame", question: dict[str, Any]
) -> tuple["Answer | None", "pd.DataFrame"]:
    """The answer if the question is about one job, and a table with the best candidate of each job."""
    from repro.advise.asking import is_fleet

    terms = ("deadline_s", "confidence", "goal", "billing", "runs_per_month", "model")
    question = question | {name: getattr(args, name) for name in terms}
    question["today"] = flags.single("--today", [args.today] if args.today else [], _texts_in(runs))
    # The sentences say that no candidate will do, and name one job's latest runs. No warning need repeat that.
    warnings.filterwarnings("ignore", "(.*: )?No candidate |The last ", ReproWarning)
    if is_fleet(runs, args.job, question["features"] or question["choices"]):
        about_the_table = list(warnings_given)
        table = repro.fleet(runs, args.job or "*", **question)
        return None, table.assign(warnings=[about_the_table + own for own in table["warnings"]])
    answer = repro.ask(runs, job=args.job, **question)
    return answer, answer.table(1)


def _print_decision(answer: "Answer | None", table: "pd.DataFrame", args: Namespace) -> None:
    """Print the sentences, and one job's best candidates or else a row for each job."""
    from repro.advise.report.answer_tables import candidates_table, fleet_sentences, fleet_table

    if answer is None:
        sentences = fleet_sentences(table)
        notes = [f"Prices: {table.attrs['prices']}."] if table.attrs["prices"] else []
        if args.format == "text":
            print_table(fleet_table(table), "text", "\n".join([*sentences, ""]), notes)
        else:
            print_table(table, args.format, notes=[*sentences, *notes], warnings=None)
        return
    sentences = [*answer.sentences(), *answer.doubts()]
    notes = answer.fitted.notes()
    if answer.prices:
        notes.append(f"Prices: {answer.prices}, billed by the {answer.billing}.")
    if args.format == "text":
        heading = "\n".join([*sentences, "", f"The candidates, the {answer.goal} that will do first:"])
        print_table(candidates_table(answer, args.count), "text", heading, notes)
    else:
        doubts = list(dict.fromkeys([*answer.doubts(), *warnings_given, *answer.warnings]))
        table = answer.table(args.count).assign(answer=" ".join(answer.sentences()))
        print_table(table, args.format, notes=[*sentences, *notes], warnings=doubts)


def _run_job_notebook(args: Namespace, question: dict[str, Any]) -> None:
    """Give the notebook as much of the question as it takes. It runs in its own folder, so its paths are absolute."""
    from repro.reproduce import Task, declared_parameters, run_notebooks

    notebook = files.ROOT / JOB_NOTEBOOK
    given = vars(args) | question | flags.table_options(args)
    given["source"] = str(Path(args.runs).expanduser().absolute())
    if args.prices and args.prices != "aws":
        given["prices"] = str(Path(args.prices).expanduser().absolute())
    parameters = {name: given[name] for name in declared_parameters(notebook) if name in given}
    run_notebooks([Task(notebook, args.notebook, parameters)])


@command(
    "predict",
    "predict a configuration's time, or any column, with an interval",
    QUESTION,
    AT.but("a configuration; repeat it for more", required=True),
    MODEL,
    INSTANCE_TYPES,
    Flag("--level P", "the share of runs in the interval", type=float, default=0.9),
)
def predict(args: Namespace) -> None:
    import pandas as pd

    from repro.advise.loading import instance_types_in
    from repro.advise.plan.question import configuration, features_for_prediction, select_runs
    from repro.advise.plan.recommendation import predictions
    from repro.tables.meanings import job_name, unit_of
    from repro.tables.roles import unit_in_name

    runs, named = _read_runs(args)
    known = _texts_in(runs)
    points = [flags.single("--at", [text], known) for text in args.at]
    job, *other_jobs = {point.pop("job", args.job) for point in points}
    if other_jobs:
        raise InputError("Ask about one job at a time.")
    asked = [name for point in points for name in point]
    runs, target, features = select_runs(runs, args.target, named, job, choices=asked, nodes=args.nodes)
    if not named:
        features = features_for_prediction(runs, features, asked)
    configs = pd.concat([configuration(runs, features, point) for point in points], ignore_index=True)
    machines = instance_types_in(args.prices)
    fitted = repro.fit(runs, target, features, model=args.model, seed=args.seed, instance_types=machines)

    table = predictions(fitted, configs, args.level).assign(job=job_name(runs))
    if args.format == "text" and (table["success_chance"] == 1).all():  # no run has failed
        table = table.drop(columns="success_chance")
    unit = unit_of(runs, target)
    label = target if unit in (None, unit_in_name(target)) else f"{target} ({unit})"
    heading = f"{label}, with the {100 * args.level:g}% interval of one run:"
    print_table(table, args.format, heading, fitted.notes())


@command(
    "evaluate",
    "compare the models by cross-validation, and tell which features matter",
    QUESTION,
    Flag("--models A,B", "the models to compare (auto, quadratic, svr and ernest)", type=flags.names),
    INSTANCE_TYPES,
    Flag("--plots FOLDER", "save plots in this folder", type=Path),
)
def evaluate(args: Namespace) -> None:
    from repro.advise.loading import instance_types_in
    from repro.advise.models.fitting import compare
    from repro.advise.plan.question import select_runs

    runs, named = _read_runs(args)
    runs, target, features = select_runs(runs, args.target, named, args.job, nodes=args.nodes)
    if not named:  # no test can tell anything of a feature that never varied
        features = [name for name in features if runs[name].nunique() > 1] or features
    terms: dict[str, Any] = {"seed": args.seed, "instance_types": instance_types_in(args.prices)}
    comparison = compare(runs, target, features, args.models or None, **terms)

    table = comparison.table.drop(columns="beats_auto").reset_index()
    notes = [f"{row.model} was left out. {row.note}" for row in table.dropna(subset="note").itertuples()]
    if args.format == "text":
        table = table.dropna(subset="mape_pct").drop(columns="note")
    counts = f"{comparison.held_out['setting'].nunique()} settings, {len(comparison.held_out)} runs"
    heading = f"Error in {target} on held-out settings ({counts}):"
    print_table(table, args.format, heading, [*notes, comparison.verdict()])

    effects = None
    try:
        with warnings.catch_warnings(action="ignore"):  # the comparison has given the same warnings
            effects = repro.fit(runs, target, features, **terms).effects()
        with for_a_person(args.format):
            _print_effects(effects, target)
    except InputError as error:  # the target has no percentages
        note(str(error))

    if args.plots:
        from repro.advise.report import job_plots

        save_figure(job_plots.against_features(runs, target, features), args.plots / "runs.png")
        save_figure(job_plots.models(comparison, target), args.plots / "models.png")
        if effects is not None:
            save_figure(job_plots.effects(effects, target), args.plots / "effects.png")


def _print_effects(effects: "pd.DataFrame", target: str) -> None:
    count = max(MIN_LISTED_EFFECTS, effects["matters"].sum())
    heading = f"\nHow much each feature changes {target}, over the values that were run:"
    print_table(effects.head(count).reset_index(), "text", heading)
    if len(effects) > count:
        print(f"The other {len(effects) - count} features have no clear effect in these runs.")


@command(
    "suggest",
    "name the next runs to make",
    QUESTION,
    flags.GOAL.but(
        "an accurate model, or the fastest or cheapest configuration",
        choices=["accuracy", "fastest", "cheapest"],
        default="accuracy",
    ),
    CANDIDATES,
    flags.COUNT.but(default=5),
)
def suggest(args: Namespace) -> None:
    from repro.advise.asking import settings_in
    from repro.advise.loading import instance_types_in, priced
    from repro.advise.plan.question import candidates_for, candidates_from_table, select_runs
    from repro.tables.columns import PRICE
    from repro.tables.meanings import job_name

    runs, question = _read_question(args)
    choices = question["choices"]
    asked = [*choices, *settings_in(question["candidates"], runs)]
    runs, target, features = select_runs(
        runs, args.target, question["features"], args.job, choices=asked, nodes=args.nodes, allow_new_job=True
    )
    machines = instance_types_in(args.prices)
    if args.candidates:
        candidates = candidates_from_table(runs, features, question["candidates"], choices)
    else:
        candidates = candidates_for(runs, features, choices, instance_types=machines)
    notes = []
    if args.goal == "cheapest":
        candidates, source = priced(candidates, runs, question["prices"], required=True)
        notes.append(f"Prices: {source}.")
        with suppress(InputError):  # so that the runs so far compete with the candidates
            settings, _ = priced(runs[features].dropna(), runs, question["prices"], required=True)
            runs = runs.assign(**{PRICE: settings[PRICE]})

    ranked = repro.suggest(
        runs, candidates, target, features, goal=args.goal, seed=args.seed, instance_types=machines
    )
    table = ranked.head(args.count).assign(job=job_name(runs))
    print_table(table, args.format, "The next runs to make, best first:", notes)


@command(
    "review",
    "find the unusual runs of a history, and when the job will miss its deadline",
    RUNS,
    flags.JOB.but("review only this job"),
    FEATURES.but("the columns that explain the time (input and cluster)"),
    flags.DEADLINE,
    STRICT.but("exit with status 1 if a job's last run is unusual, or it misses the deadline"),
    flags.FORMAT.but("csv and json have every run"),
    flags.COUNT.but("how many of the latest runs and unusual runs to print as text"),
    PLOT.but("save a plot of one job's history"),
    flags.TABLE,
)
def review(args: Namespace) -> None:
    from repro.advise.models.history import History, input_and_cluster
    from repro.advise.plan.question import deadline_in_seconds
    from repro.advise.report.history_review import (
        OUTLOOK_COLUMNS,
        REVIEW_COLUMNS,
        last_finished_run,
        runs_of_each_job,
        summary_lines,
    )
    from repro.tables.columns import match_name
    from repro.tables.meanings import run_dates

    require_room(args.plot)
    runs, named = _read_runs(args)
    features = [match_name(name, runs.columns) for name in named]
    table = repro.review(runs, features, job=args.job, deadline_s=args.deadline_s)
    dates = run_dates(table)
    shown = [*([] if dates is None else [dates.name]), *(features or input_and_cluster(table)), "runtime_s"]

    jobs = [(args.job, table)] if args.job else [(_name_of(rows), rows) for rows in runs_of_each_job(table)]
    if args.plot:
        if len(jobs) > 1:
            raise InputError(f"These are runs of {len(jobs)} jobs, and a plot shows one. Name it with --job.")
        from repro.advise.report import job_plots

        save_figure(job_plots.history(table, dates, deadline_in_seconds(args.deadline_s, table)), args.plot)
    if args.format != "text":
        names = dict.fromkeys(["run_id", "job", "status", *shown, *REVIEW_COLUMNS, *OUTLOOK_COLUMNS])
        print_table(_with_dates_as_text(table.filter(names)), args.format, warnings=None)

    paragraphs = []
    alarms = []
    for name, rows in jobs:
        lines = summary_lines(rows, None if dates is None else dates[rows.index], args.count)
        heading = f"Job {name}\n" if name else ""
        paragraphs.append(heading + "\n".join(wrapped(line, "    ") for line in lines))
        if History.of(rows, []).runs_per_month(dates) == 0:  # it has stopped
            continue
        last = last_finished_run(rows)
        if last is not None and last["unusual"]:
            alarms.append(f"The last run of {name or 'the job'} is unusual.")
        if "is_missing" in rows and rows["is_missing"].any():
            alarms.append(f"{name or 'The job'} is missing its deadline.")
    with for_a_person(args.format):
        print("\n\n".join(paragraphs))
    if args.format == "text" and len(jobs) == 1:
        latest = table.tail(args.count)[[*shown, "predicted_s", "low_s", "high_s", "unusual", "finding"]]
        print_table(latest, "text", f"\nThe last {len(latest)} runs:")
    if args.strict and alarms:
        raise ReproError(" ".join(alarms))


def _name_of(runs: "pd.DataFrame") -> str | None:
    names = runs["job"].dropna() if "job" in runs else []
    return next(map(str, names), None)


def _with_dates_as_text(table: "pd.DataFrame") -> "pd.DataFrame":
    """JSON would have milliseconds from 1970 in their place."""
    dates = table.select_dtypes(["datetime", "datetimetz"])
    return table.assign(**{name: dates[name].astype(str).where(dates[name].notna()) for name in dates})


@command(
    "replay",
    "from one log, say what to change, and predict other cluster sizes",
    Flag("logs LOG", "a Spark event log or a Hadoop job history, or a folder of them", nargs="+"),
    flags.JOB,
    flags.GRID.but("the sizes, as nodes, executors or cores (from an eighth of the log's to 8 times it)"),
    AT.but("another size of input, as input_bytes=SIZE"),
    flags.PRICES,
    flags.BILLING,
    flags.FORMAT.but("csv has the sizes, and json the findings too"),
    PLOT.but("save plots (replay.png)", nargs="?", const="replay.png"),
)
def replay(args: Namespace) -> None:
    from repro.advise.report import replay_text

    require_room(args.plot)
    fitted = repro.replay(*args.logs, job=args.job)
    table, price_source, usd_per_hour = _time_and_cost(args, fitted)
    findings = replay_text.what_to_change(fitted, usd_per_hour)
    advice = [wrapped(text, "  ") for text in findings["text"]]
    if advice:
        advice += filter(None, [replay_text.smaller_cluster(fitted)])

    knee = replay_text.knee(fitted, table)
    notes = [knee]
    if price_source:
        notes.append(f"Prices: {price_source}, billed by the {args.billing}.")
    else:
        notes.append("For the cost in dollars, give --price.")
    if "assumed" in table:
        notes.append('The log does not show the effect of the features under "assumed". See the warnings.')
    if args.format == "json":
        print_table(table.assign(findings=[findings.to_dict("records")] * len(table)), "json", notes=notes)
    elif args.format == "csv":
        print_table(table, "csv", notes=[*advice, *notes])
    else:
        print(f"{replay_text.logged_run(fitted)}\n")
        print("\n".join(advice) or "Nothing in the log is worth changing.")
        print_table(table, "text", "\nOn other clusters, with the 90% interval of one run:", notes)
        spent = replay_text.time_table(fitted.log)
        spent["part"] = spent["part"].str.ljust(spent["part"].str.len().max())
        print_table(spent.round(2), "text", "\nWhere the time went, in seconds of the whole cluster:")
    if args.plot:
        from repro.advise.report import replay_plots

        save_figure(replay_plots.overview(fitted, table, knee), args.plot)


def _time_and_cost(args: Namespace, fitted: "Replayed") -> tuple["pd.DataFrame", str, float | None]:
    """A row for each size, the words that name the prices, and the logged cluster's price, if there are prices."""
    from repro.advise.loading import priced
    from repro.advise.models.replay.replayed import FEATURES, SIZES
    from repro.advise.plan.question import candidates_for
    from repro.cost import billed_hours
    from repro.tables.columns import PRICE, match_name
    from repro.tables.meanings import LOGS, attach

    choices = _read_choices(args)
    features = [match_name(name, FEATURES, "feature") for name in choices]
    if set(SIZES).isdisjoint(features):
        features.insert(0, fitted.unit)
    runs = fitted.runs[-1:].copy()
    attach(runs, LOGS, "these logs", lambda _: fitted)
    candidates = candidates_for(runs, features, choices)
    if "input_bytes" in candidates and candidates["input_bytes"].nunique() > 1:
        raise InputError("Give one size of input, with --at. repro predict compares several.")
    price_source = ""
    usd_per_hour = None
    if prices := args.price or args.prices:
        usd_per_hour = priced(runs[[fitted.unit]], runs, prices)[0][PRICE].iloc[0]
        candidates, price_source = priced(candidates, runs, prices)

    table = repro.recommend(fitted, candidates, goal="fastest", billing=args.billing)
    table = table.sort_values(features).drop(columns=[PRICE, "success_chance"], errors="ignore")
    if not price_source:
        hours = fitted.count(table, fitted.unit) * billed_hours(table["predicted_s"], args.billing)
        table.insert(table.columns.get_loc("cost_usd"), f"{fitted.unit.removesuffix('s')}_hours", hours)
    return table.dropna(axis="columns", how="all"), price_source, usd_per_hour


@command(
    "import",
    "turn Hadoop, Spark, sar and Xen logs into a runs table",
    Flag(
        "paths PATH",
        "files, folders, archives, and the URL of a JobHistory Server, Spark History Server or ResourceManager",
        nargs="+",
    ),
    flags.TO.but("add the new runs to this file; without it, print them"),
    Flag("--join", "give each job the CPU time that the recorded machines used while it ran"),
    flags.CLOCK.but(
        "the machines' clock, which turns CPU time into cycles; or HOST=GHZ,... for each machine",
        type=str,
        **REPEATABLE,
    ),
    Flag("--timezone ZONE", "the zone of recordings in local time, such as Europe/Berlin"),
    Flag("--cpus N", "the number of CPUs, for recordings that do not state it", type=flags.count),
    flags.TABLE_FORMAT,
)
def import_logs(args: Namespace) -> None:
    from repro.collect.logs.importing import add_imported_runs
    from repro.tables.writing import as_csv

    clock_ghz = _read_clocks(args.clock_ghz)
    runs = repro.import_runs(
        *args.paths, join=args.join, clock_ghz=clock_ghz, timezone=args.timezone, cpus=args.cpus
    )
    if not args.to:
        print(as_csv(runs), end="")
        return
    update = add_imported_runs(args.to, runs, args.decimal, args.encoding)
    completed = f", completed {update.completed}" if update.completed else ""
    note(f"Added {update.added} runs to {args.to}{completed}; {update.unchanged} were there already.")


def _read_clocks(texts: list[str]) -> float | dict[str, float] | None:
    """Read the values of --clock-ghz as one clock, or as a clock for each host."""
    try:
        if len(texts) == 1 and "=" not in texts[0]:
            return float(texts[0])
        return flags.numbers("--clock-ghz", texts) or None
    except ValueError:
        raise InputError("Write --clock-ghz like 2.5, or like host1=2.5,host2=3.1.") from None
