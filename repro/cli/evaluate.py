"""`repro evaluate`: each model's error on held-out settings, and how much each feature matters."""

import argparse
import contextlib
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import options, question_options
from repro.cli.question_output import print_table, save_figure
from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.models.comparison import Comparison
    from repro.advise.plan.question import Question

MIN_LISTED_EFFECTS = 10  # beyond these, only the features that matter are listed


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "compare the models by cross-validation, and tell which features matter"
    parser = question_options.add_command(commands, "evaluate", about, _run)
    add = parser.add_argument
    add("--models", type=options.names, metavar="A,B", help="the models to compare; see docs/your_job.md")
    question_options.add_instance_types(parser)
    add("--plots", type=Path, metavar="FOLDER", help="save plots in this folder")


def _run(args: argparse.Namespace) -> None:
    from repro.advise.models.comparison import compare

    question = question_options.read_question(args, question_options.read_runs(args))
    question = replace(question, runs=question.own, job=None)
    comparison = compare(
        question.runs,
        question.target,
        question.features,
        args.models or None,
        args.seed,
        **question.cluster_terms(),
    )
    _print_comparison(comparison, question.target, args.format)
    effects = _effects(question, args.seed)
    if effects is not None:
        _print_effects(effects, question.target, args.format)
    if args.plots:
        _save_plots(question, comparison, effects, args.plots)


def _effects(question: "Question", seed: int) -> "pd.DataFrame | None":
    """The default model's effects, or None if the target has no percentages."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the comparison has given the same warnings
            return question.fit(seed=seed).effects()
    except InputError as error:
        print(error, file=sys.stderr)
        return None


def _print_effects(effects: "pd.DataFrame", target: str, output_format: str) -> None:
    """Print them after the errors. In CSV and JSON, standard output has room for only one table."""
    count = max(MIN_LISTED_EFFECTS, effects["matters"].sum())
    table = effects.head(count).dropna(axis="columns", how="all").reset_index()
    notes = []
    if len(effects) > count:
        notes.append(f"The other {len(effects) - count} features have no clear effect in these runs.")
    heading = f"\nHow much each feature changes {target}, over the values that were run:"
    with contextlib.redirect_stdout(sys.stdout if output_format == "text" else sys.stderr):
        print_table(table, "text", heading, notes)


def _print_comparison(comparison: "Comparison", target: str, output_format: str) -> None:
    table = comparison.table.drop(columns="beats_auto").reset_index()
    left_out = table.dropna(subset="note")
    notes = [f"{row.model} was left out. {row.note}" for row in left_out.itertuples()]
    notes.append(comparison.verdict())
    if output_format == "text":
        table = table.dropna(subset="mape_pct").drop(columns="note")
    held_out = comparison.held_out
    counts = f"{held_out['setting'].nunique()} settings, {len(held_out)} runs"
    print_table(table, output_format, f"Error in {target} on held-out settings ({counts}):", notes)


def _save_plots(
    question: "Question", comparison: "Comparison", effects: "pd.DataFrame | None", folder: Path
) -> None:
    from repro.advise.report import job_plots

    runs_figure = job_plots.against_features(question.own, question.target, question.features)
    save_figure(runs_figure, folder / "runs.png")
    save_figure(job_plots.models(comparison, question.target), folder / "models.png")
    if effects is not None:
        save_figure(job_plots.effects(effects, question.target), folder / "effects.png")
