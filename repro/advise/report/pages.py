"""The report on a job or on a fleet, as one HTML page that needs no other file. The templates escape every text."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from repro.advise import words
from repro.advise.models.history import History, input_and_cluster
from repro.advise.plan.answer import Answer
from repro.advise.plan.suggestion import suggest
from repro.advise.report import job_plots
from repro.advise.report.answer_tables import candidates_table, fleet_sentences, fleet_table
from repro.advise.report.history_review import review_table, summary_lines
from repro.errors import InputError
from repro.tables.values import has_failed

GENERATOR = '<meta name="generator" content="repro report">'
PICTURE_DPI = 160
PICTURE_WIDTH_INCHES = 5.2  # so that a phone shows its text at a size that can be read
MAX_UNUSUAL_RUNS = 10
NEXT_RUNS = 3


def job_page(answer: Answer, title: str, source: str, count: int, notes: Sequence[str]) -> str:
    """Write the page for one job: the answer, its evidence with `count` candidates, and the assumptions and `notes`."""
    runs = answer.runs
    target = answer.fitted.target
    pictures = {}
    if answer.prices and len(answer.ranked) > 1:
        today = answer.today if answer.today is not None and pd.notna(answer.today["cost_usd"]) else None
        pictures["candidates"] = job_plots.cost_against_time(
            answer.ranked, answer.deadline_s, answer.prices, today
        )
    if len(runs) > 1:
        pictures["runs"] = job_plots.against_features(runs, target, answer.features, panels_per_row=2)

    review_lines = []
    if answer.history.spans_days and target == "runtime_s":
        history = History.of(runs, list(dict.fromkeys([*answer.features, *input_and_cluster(runs)])))
        review = review_table(history, answer.deadline_s)
        review_lines = summary_lines(review, history.dates, MAX_UNUSUAL_RUNS)
        pictures["history"] = job_plots.history(review, history.dates, answer.deadline_s)

    with warnings.catch_warnings(action="ignore"):  # the answer has given them
        try:
            test: Any = answer.fitted.cross_validate()["mape"]
            pictures["test"] = job_plots.held_out(answer.fitted.held_out(), target, answer.fitted.name)
        except InputError as reason:
            test = str(reason)
        next_runs = _next_runs(answer)
    doubts = answer.doubts()
    return _render(
        "job.html",
        title=title,
        source=source,
        answer=answer,
        doubts=doubts,
        candidates=candidates_table(answer, count),
        has_failures=has_failed(runs).any(),
        test=test,
        review_lines=review_lines,
        next_runs=next_runs,
        notes=[note for note in [*answer.fitted.notes(), *notes] if note not in doubts],
        pictures={name: _picture(figure) for name, figure in pictures.items()},
    )


def fleet_page(fleet: pd.DataFrame, title: str, source: str, billing: str) -> str:
    """Write the page for the result of `repro.fleet`: the sums, a chart, the table, and each job's answer."""
    return _render(
        "fleet.html",
        title=title,
        source=source,
        billing=billing,
        prices=fleet.attrs["prices"],
        sentences=fleet_sentences(fleet),
        is_doubtful=not fleet["recommended"].all() or fleet["untried"].notna().any(),
        chart=_picture(job_plots.fleet(fleet)) if fleet["month_usd"].notna().any() else None,
        jobs=fleet.to_dict("records"),
        table_of_jobs=fleet_table(fleet),
    )


def _next_runs(answer: Answer) -> list[str]:
    """Name the runs that would narrow the intervals most."""
    if len(answer.ranked) == 1:
        return []
    try:
        ranked = suggest(answer.runs, answer.ranked[answer.features], answer.fitted.target, answer.features)
    except InputError:
        return []
    worthwhile = ranked[ranked["worth_running"]].head(NEXT_RUNS).astype(object)
    return [words.cluster_text(row, answer.features, answer.runs) for _, row in worthwhile.iterrows()]


def _picture(figure: Figure) -> dict[str, str]:
    """Embed a figure, with its title as the text for those who cannot see it. The figure is then closed."""
    figure.set_figwidth(PICTURE_WIDTH_INCHES)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=PICTURE_DPI)
    plt.close(figure)
    return {
        "alt": figure.get_suptitle().replace(r"\$", "$"),
        "data": base64.b64encode(buffer.getvalue()).decode(),
    }


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": words.duration_text,
        "usd": words.usd_text,
        "chance": words.chance_text,
    }
    environment.tests["known"] = pd.notna
    return environment.get_template(template).render(**values)
