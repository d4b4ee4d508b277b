"""The report on a user's job, as one HTML page: the decision, then its evidence, then what is assumed."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import pandas as pd

from repro.advise.models.fitted import Fitted
from repro.advise.plan.dated_runs import MAX_SIZE_RATIO
from repro.advise.plan.question import Question
from repro.advise.plan.routine import Routine, size_features
from repro.advise.plan.suggestion import suggest
from repro.advise.report import html_parts as html
from repro.advise.report import job_plots
from repro.advise.report.history_review import review_table
from repro.advise.report.job_words import (
    chance_text,
    cluster_text,
    duration_text,
    setting_text,
    usd_text,
    value_text,
)
from repro.advise.report.review_summary import last_finished_run, summary_lines
from repro.cost import job_cost
from repro.errors import InputError
from repro.metrics import mape
from repro.tables.columns import PRICE
from repro.tables.values import has_failed

MAX_UNUSUAL_RUNS = 10
MIN_WHOLE_RUNS = 10  # fewer runs a month are written with a decimal
NEXT_RUNS = 3
RECENT_RUNS = 30  # a lasting change among these is named beside the decision
RECENT_DAYS = 35  # whole weeks that hold the end of a month
DEFAULT_RUNS_PER_MONTH = 30
MIN_SAVING = 0.005  # a smaller share is no saving


@dataclass(frozen=True)
class JobReport:
    """What the report says.

    Attributes:
        name: the job's name.
        source: the name of the file or folder of runs.
        question: has the runs as they were measured.
        model: the model's name.
        fitted: the model that ranked the candidates.
        ranked: the candidates, best first. They have the columns of `repro.recommend` or, if the target is no
            running time, `predicted`, `low` and `high`.
        goal: "cheapest", "fastest" or "lowest".
        objection: why the first candidate is not recommended, or "".
        deadline_s: the deadline, or None.
        confidence: the chance of meeting it that a candidate needed.
        billing: "second" or "hour".
        price_source: the words that name the prices, or "" if there are none.
        today: today's cluster as a row like those of `ranked`, or None if it is not known.
        routine: what the runs show of the job's schedule.
        runs_per_month: what the user said, or None.
        count: how many candidates the table lists.
        notes: further assumptions and warnings.
    """

    name: str
    source: str
    question: Question
    model: str
    fitted: Fitted
    ranked: pd.DataFrame
    goal: str
    objection: str = ""
    deadline_s: float | None = None
    confidence: float = 0.9
    billing: str = "second"
    price_source: str = ""
    today: pd.Series | None = None
    routine: Routine = field(default_factory=Routine)
    runs_per_month: float | None = None
    count: int = 10
    notes: list[str] = field(default_factory=list)

    @property
    def best(self) -> pd.Series:
        """The first candidate. Its whole numbers stay whole."""
        return self.ranked.astype(object).iloc[0]

    @property
    def monthly_runs(self) -> float:
        """How often the job is taken to run in a month."""
        return self.runs_per_month or self.routine.runs_per_month or DEFAULT_RUNS_PER_MONTH

    @cached_property
    def recent_inputs(self) -> pd.DataFrame | None:
        """A scheduled job's inputs in its last weeks. None if all are the choice's own, or the user chose another."""
        history = self.routine.history
        sizes = size_features(self.question)
        if history is None or history.dates is None or not sizes:
            return None
        if any(self.best[name] != self.question.own[name].max() for name in sizes):
            return None
        is_recent = history.dates > history.dates.max() - pd.Timedelta(days=RECENT_DAYS)
        inputs = history.runs[is_recent & ~has_failed(history.runs)][sizes].dropna()
        return inputs if (inputs != self.best[sizes]).any(axis=None) else None

    def month_usd(self, cluster: pd.Series) -> float:
        """What a month costs on a cluster. It is chosen for the largest input, which few runs may have."""
        inputs = self.recent_inputs
        if inputs is None:
            return self.monthly_runs * cluster["cost_usd"]
        runs = inputs.assign(**cluster.filter(["job", *self.question.features]).drop(inputs.columns))
        with warnings.catch_warnings(action="ignore"):  # those about this cluster have been given
            seconds = self.fitted.predict(runs)
        return self.monthly_runs * float(job_cost(seconds, cluster[PRICE], self.billing).mean())


def headline(report: JobReport) -> str:
    """Name the first candidate, and say what it is first in."""
    labels = {
        "cheapest": "The recommended cluster",
        "fastest": "The fastest",
        "lowest": f"The lowest {report.question.target}",
    }
    label = "No cluster is recommended. The nearest" if report.objection else labels[report.goal]
    return f"{label}: {cluster_text(report.best, report.question.features, report.question.own)}."


def job_page(report: JobReport) -> str:
    """Write the report.

    Args:
        report: what it says.

    Returns:
        A whole HTML page, which needs no other file and no network.
    """
    runs = report.question.own
    history = report.routine.history
    review = None if history is None else review_table(history, report.deadline_s)
    origin = f"From {len(runs):,} {'run' if len(runs) == 1 else 'runs'} in {report.source}"
    if history is not None:
        origin += f", {history.name_of(0)} to {history.name_of(-1)}"
    deadline = (
        f"The deadline is {duration_text(report.deadline_s)}." if report.deadline_s else "No deadline is set."
    )
    parts = [
        html.element("h1", report.name),
        html.element("p", f"{origin}. {deadline}", "quiet"),
        _decision(report, review),
        html.element("h2", "The evidence"),
        *_candidates(report),
        *_runs(report),
        *_test(report),
    ]
    if history is not None and review is not None:
        parts.append(html.element("h3", "The history"))
        lines = summary_lines(review, history.dates, MAX_UNUSUAL_RUNS)
        for is_listed, some in groupby(lines, key=lambda line: line.startswith(" ")):
            texts = list(some)
            parts += [html.bullets(texts)] if is_listed else [html.element("p", text) for text in texts]
        parts.append(html.picture(job_plots.history(review, history.dates, report.deadline_s)))
    parts += [html.element("h2", "What is assumed"), html.bullets(_assumptions(report)), *_next_runs(report)]
    return html.page(f"{report.name}: time and cost", parts)


def _decision(report: JobReport, review: pd.DataFrame | None) -> str:
    best = report.best
    doubts = [report.objection] if report.objection else []
    if pd.notna(best.get("assumed")) and best["assumed"]:
        doubts.append(
            f"No run shows the effect of {best['assumed']} there, so these figures are assumed. "
            "Make one run on it before you rely on them."
        )
    elif outside := _outside_the_runs(report):
        doubts.append(
            f"No run had {setting_text(best, outside)} or beyond, so these figures are extrapolated."
        )
    if review is not None:
        doubts += _history_doubts(review)
    inputs = report.recent_inputs
    if inputs is not None and (MAX_SIZE_RATIO * inputs.max() < best[inputs.columns]).any():
        doubts.append(
            f"This choice is for the largest input ever, but no run of the last {RECENT_DAYS} days had more than "
            f"{setting_text(inputs.max(), inputs.columns)}. To choose for that, give --at."
        )
    parts = [html.element("p", headline(report), "headline"), html.key_figures(_key_figures(report))]
    parts += [html.element("p", text) for text in [*doubts, _reason(report), _comparison(report)] if text]
    return html.group("section", parts, "decision doubtful" if doubts else "decision")


def _outside_the_runs(report: JobReport) -> list[str]:
    amounts = report.question.own[report.question.features].select_dtypes("number")
    return [name for name in amounts if not amounts[name].min() <= report.best[name] <= amounts[name].max()]


def _history_doubts(review: pd.DataFrame) -> list[str]:
    """What the reader of the first screen must know of the history."""
    doubts = []
    last = last_finished_run(review)
    if last is not None and last["unusual"]:
        doubts.append(f"The last run was unusual. {last['explanation']}")
    doubts += list(review.tail(RECENT_RUNS).dropna(subset="change_pct")["explanation"].tail(1))
    expected = review["miss_expected"].iloc[-1] if "miss_expected" in review else None
    if pd.notna(expected):
        doubts.append(
            f"The job is growing, and this choice is for the input above. On today's cluster, a typical run misses "
            f"the deadline from about {expected:%Y-%m-%d}: see the history below."
        )
    return list(dict.fromkeys(doubts))


def _key_figures(report: JobReport) -> dict[str, tuple[str, str]]:
    best = report.best
    if report.goal == "lowest":
        interval = _interval_text(value_text(best["low"]), value_text(best["high"]))
        return {report.question.target: (value_text(best["predicted"]), interval)}

    interval = _interval_text(duration_text(best["low_s"]), duration_text(best["high_s"]))
    figures = {"Time": (duration_text(best["predicted_s"]), interval)}
    if report.deadline_s and pd.notna(best["deadline_chance"]):
        remark = f"to finish in {duration_text(report.deadline_s)}"
        figures["Chance"] = (chance_text(best["deadline_chance"]), remark)
    elif best["success_chance"] < 1:
        figures["Chance"] = (chance_text(best["success_chance"]), "that a run does not fail")
    if not report.price_source:
        return figures

    remark = f"at {usd_text(best[PRICE])} an hour"
    if pd.notna(best["high_s"]):
        low_usd, high_usd = map(
            usd_text, job_cost([best["low_s"], best["high_s"]], best[PRICE], report.billing)
        )
        remark = remark if low_usd == high_usd else f"{low_usd} to {high_usd}"
    figures["Cost of a run"] = (usd_text(best["cost_usd"]), remark)
    is_known = report.runs_per_month or report.routine.runs_per_month
    count = (
        f"{report.monthly_runs:,.0f}"
        if report.monthly_runs >= MIN_WHOLE_RUNS
        else f"{report.monthly_runs:.2g}"
    )
    remark = f"for {count} runs" if is_known else f"if it runs {count} times"
    if report.recent_inputs is not None:
        remark += ", on inputs like the latest"
    month_usd = report.month_usd(best)
    figures["Cost of a month"] = (usd_text(month_usd), remark)
    if report.today is not None and report.today["cost_usd"] > 0 and not _is_todays(report):
        todays_usd = report.month_usd(report.today)
        saved_usd = todays_usd - month_usd
        share = abs(saved_usd) / todays_usd
        if share >= MIN_SAVING:
            label = "Saving a month" if saved_usd > 0 else "Extra cost a month"
            figures[label] = (usd_text(abs(saved_usd)), f"{share:.0%} of today's cost")
    return figures


def _interval_text(low: str, high: str) -> str:
    return f"9 runs in 10: {low} to {high}" if low and high else "the runs give no interval"


def _is_todays(report: JobReport) -> bool:
    features = report.question.features
    return report.today is not None and list(report.today[features]) == list(report.best[features])


def _reason(report: JobReport) -> str:
    count = len(report.ranked)
    if count == 1:
        return "It is the only candidate. To compare it with others, name them, as in --grid nodes=4,8,16."
    if report.objection:
        return ""
    text = f"It is the {report.goal} of {count:,} candidates"
    if report.deadline_s and pd.notna(report.best["deadline_chance"]):
        return f"{text} among those that are {report.confidence:.0%} sure to meet the deadline."
    if report.deadline_s:
        return f"{text} among those that are predicted to meet the deadline. The runs cannot tell how sure that is."
    if "success_chance" in report.ranked and (report.ranked["success_chance"] < 1).any():
        return f"{text}, leaving out any that are more likely to fail."
    return f"{text}."


def _comparison(report: JobReport) -> str:
    """Compare the first candidate with today's cluster."""
    if report.goal == "lowest":
        return ""
    today = report.today
    if today is None:
        return "The runs do not show which cluster is in use today. To see the saving, name it, as in --today nodes=8."
    if _is_todays(report):
        return "That is today's cluster, so nothing is saved."
    differing = [name for name in report.question.features if today[name] != report.best[name]]
    text = f"Today's cluster has {setting_text(today, differing)}. It takes {duration_text(today['predicted_s'])}"
    if pd.notna(today["cost_usd"]):
        month_usd = report.month_usd(today)
        text += f", and costs {usd_text(today['cost_usd'])} a run and {usd_text(month_usd)} a month"
    text += "."
    if pd.notna(today["deadline_chance"]):
        text += f" Its chance to meet the deadline is {chance_text(today['deadline_chance'])}."
    is_good_enough = not report.deadline_s or today["meets_deadline"]
    if report.goal == "cheapest" and is_good_enough and today["cost_usd"] < report.best["cost_usd"]:
        text += " So it is better than this candidate: keep it if you can."
    return text


def _candidates(report: JobReport) -> list[str]:
    rows = report.ranked.head(report.count).reset_index(drop=True)
    formats = {
        "predicted": (report.question.target, value_text),
        "low": ("Low", value_text),
        "high": ("High", value_text),
        "predicted_s": ("Time", duration_text),
        "low_s": ("Low", duration_text),
        "high_s": ("High", duration_text),
        "deadline_chance": ("Chance in time", chance_text),
        "success_chance": ("Chance of success", chance_text),
        "cost_usd": ("Cost of a run", usd_text),
        "assumed": ("Assumed", value_text),
    }
    if "success_chance" in rows and (report.ranked["success_chance"] == 1).all():  # no run has failed
        del formats["success_chance"]
    columns = [pd.Series(rows.index + 1, name="Rank")]
    columns += [rows[name].astype(object).map(value_text) for name in report.question.features]
    for name, (label, write) in formats.items():
        if name in rows and rows[name].notna().any():
            columns.append(rows[name].map(write).rename(label))
    caption = "Nine runs in ten should fall between Low and High."
    if len(report.ranked) > report.count:
        caption = f"These are the first {report.count} of {len(report.ranked):,}. {caption}"
    parts = [html.element("h3", "The candidates"), html.table(pd.concat(columns, axis="columns"))]
    parts.append(html.element("p", caption, "quiet"))
    if report.price_source and len(report.ranked) > 1:
        today = report.today if report.today is not None and pd.notna(report.today["cost_usd"]) else None
        figure = job_plots.cost_against_time(report.ranked, report.deadline_s, report.price_source, today)
        parts.append(html.picture(figure))
    return parts


def _runs(report: JobReport) -> list[str]:
    question = report.question
    if len(question.own) < 2:
        return []
    parts = [html.element("h3", "The runs")]
    if has_failed(question.own).any():
        text = "Failed runs are the crosses at the top. They lower the chance of success, and their times are not used."
        parts.append(html.element("p", text))
    return [
        *parts,
        html.picture(job_plots.against_features(question.own, question.target, question.features)),
    ]


def _test(report: JobReport) -> list[str]:
    """How well the model predicts this job's runs while they are held out."""
    question = report.question
    heading = html.element("h3", "A test of the model")
    try:
        with warnings.catch_warnings(action="ignore"):  # the fit has given them
            # A model that borrows would be scored on the other jobs too, so the test is on this job's runs alone.
            fitted = report.fitted
            if question.job:
                fitted = replace(question, runs=fitted.runs_of(report.ranked), job=None).fit(report.model)
            held_out = fitted.held_out().dropna()
            error = mape(held_out["actual"], held_out["predicted"])
            mean_error = fitted.cross_validate()["mape"]["mean"]
    except InputError as reason:
        return [heading, html.element("p", f"The model could not be tested on these runs. {reason}")]
    text = (
        f"The model was fitted again without some settings, and predicted those. It missed by {error:.1%} on "
        f"average, and the mean of the other runs by {mean_error:.1%}."
    )
    if error >= mean_error:
        text += " So the features explain nothing that the runs can show."
    constant = [name for name in question.features if question.own[name].nunique() == 1]
    if constant:
        text += f" The test says nothing about {' or '.join(constant)}, which never varied."
    figure = job_plots.held_out(held_out, question.target, report.model)
    return [heading, html.element("p", text), html.picture(figure)]


def _assumptions(report: JobReport) -> list[str]:
    question = report.question
    features = ", ".join(question.features)
    texts = [
        f"{question.target} is predicted from {features} by the {report.model} model, and from nothing else."
    ]
    sizes = size_features(question)
    if sizes:
        texts.append(f"The choice is for {setting_text(report.best, sizes)}. To change that, give --at.")
    if report.price_source:
        minimum = ", with a minimum of a minute" if report.billing == "second" else ""
        texts.append(
            f"Prices: {report.price_source}, billed by the {report.billing}{minimum}. The cluster is paid for only "
            "while the job runs. Its start-up, failed runs, storage and any service's fee are not counted."
        )
        if not report.runs_per_month:
            basis = "as often as it has of late" if report.routine.runs_per_month else "once a day"
            texts.append(f"The job runs {basis}. To change that, give --runs-per-month.")
    return list(dict.fromkeys([*texts, *report.notes]))


def _next_runs(report: JobReport) -> list[str]:
    question = report.question
    if len(report.ranked) == 1:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            candidates = report.ranked[question.features]
            ranked = suggest(
                question.own, candidates, question.target, question.features, **question.cluster_terms()
            )
    except InputError:
        return []
    worthwhile = ranked[ranked["worth_running"]].head(NEXT_RUNS).astype(object)
    if worthwhile.empty:
        return []
    settings = [setting_text(row, question.features) for _, row in worthwhile.iterrows()]
    return [html.element("p", "These runs would narrow the intervals most:"), html.bullets(settings)]
