"""`repro evaluate`: each model's error on held-out settings, and how much each feature matters."""

import argparse
import contextlib
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import exits, options, question_options
from repro.cli.question_output import print_table, save_figure
from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.models.comparison import Comparison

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
    from repro.advise.loading import instance_types_in
    from repro.advise.models.comparison import compare
    from repro.advise.models.fitting import fit
    from repro.advise.plan.question import select_runs

    runs = question_options.read_runs(args)
    named = options.names(args.features, runs.columns)
    runs, target, features = select_runs(runs, args.target, named, args.job, nodes=args.nodes)
    if not named:  # no test can tell anything of a feature that never varied
        features = [name for name in features if runs[name].nunique() > 1] or features
    terms: dict[str, Any] = {"seed": args.seed, "instance_types": instance_types_in(args.prices)}
    comparison = compare(runs, target, features, args.models or None, **terms)
    _print_comparison(comparison, target, args.format)
    effects = None
    try:
        with warnings.catch_warnings(action="ignore"):  # the comparison has given the same warnings
            effects = fit(runs, target, features, **terms).effects()
        _print_effects(effects, target, args.format)
    except InputError as error:  # the target has no percentages
        print(error, file=sys.stderr)

    if args.plots:
        from repro.advise.report import job_plots

        save_figure(job_plots.against_features(runs, target, features), args.plots / "runs.png")
        save_figure(job_plots.models(comparison, target), args.plots / "models.png")
        if effects is not None:
            save_figure(job_plots.effects(effects, target), args.plots / "effects.png")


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
    print_table(
        table,
        output_format,
        f"Error in {target} on held-out settings ({counts}):",
        notes,
        exits.warnings_given,
    )
