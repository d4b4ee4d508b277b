"""The flags that `repro predict`, `evaluate`, `suggest`, `recommend` and `report` share, and how they are read.

These commands import the rest of the package inside their functions, so that --help does not wait for pandas.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from repro.cli import options
from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.plan.advice import Advice
    from repro.advise.plan.prices import PricedCandidates
    from repro.advise.plan.question import Question

AT_METAVAR = "NAME=VALUE,..."


def add_command(
    commands: Any, name: str, about: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Add a command with the flags that say which runs, target and features it is about."""
    parser = options.command(commands, name, about, run)
    add = parser.add_argument
    add("runs", metavar="RUNS", help="a CSV file, an xlsx workbook, or a folder or archive of logs")
    add("--target", default="runtime_s", metavar="COLUMN", help="what to predict (runtime_s)")
    add("--features", default="", metavar="A,B", help="the columns to predict it from")
    add("--job", metavar="NAME", help="which job, if the runs are of several")
    add("--format", choices=["text", "csv", "json"], default="text", help="how to print the table (text)")
    add("--seed", type=options.seed, default=0, help="the seed of the folds and of random draws (0)")
    add("--nodes", metavar="COLUMN", help="the feature that counts the nodes, as --columns nodes=COLUMN")
    options.add_columns(parser)
    options.add_table_format(parser)
    return parser


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add --model."""
    parser.add_argument("--model", default="auto", help="one of the models that docs/api.md lists (auto)")


def add_instance_types(parser: argparse.ArgumentParser) -> None:
    """Add --prices to a command that needs no price, for the instance types that the file describes."""
    about = "a table of instance_type, vcpus and memory_gib, for types that are not EC2's"
    parser.add_argument("--prices", metavar="FILE", help=about)


def add_candidates(parser: argparse.ArgumentParser, default_count: int) -> None:
    """Add the flags that give the candidates, their prices, and how many of them to print."""
    add = parser.add_argument
    options.add_grid(parser, "values to choose from; other features keep the settings that were run")
    add(
        "--at",
        action="append",
        default=[],
        metavar=AT_METAVAR,
        help="values that are fixed, such as the size of the input",
    )
    add("--candidates", metavar="FILE", help="a table of candidates, in place of --grid")
    options.add_prices(parser)
    options.add_count(parser, "rows to print", default_count)


def read_runs(args: argparse.Namespace) -> "pd.DataFrame":
    """Load the runs, as --decimal, --encoding and --columns say."""
    from repro.advise.loading import load_runs

    columns = list(args.columns)
    if args.nodes:
        columns.append(f"nodes={args.nodes}")
    return load_runs(args.runs, args.decimal, encoding=args.encoding, columns=",".join(columns))


def texts_in(runs: "pd.DataFrame") -> list[str]:
    """List the names and the text values of a table, so that a flag can hold one that has a comma."""
    texts = list(runs.columns)
    for name in runs.select_dtypes(exclude=["number", "datetime"]):
        texts += [value for value in runs[name].dropna().unique() if isinstance(value, str)]
    return texts


def read_question(
    args: argparse.Namespace,
    runs: "pd.DataFrame",
    also: Sequence[str] = (),
    *,
    default_features: Sequence[str] = (),
    allow_new_job: bool = False,
) -> "Question":
    """Make the question. `default_features` stand in for --features, and the rest is as for `Question.about`."""
    from repro.advise.loading import with_cluster_terms
    from repro.advise.plan.question import Question

    features = options.names(args.features, runs.columns) or default_features
    question = Question.about(runs, args.target, features, args.job, also=also, allow_new_job=allow_new_job)
    return with_cluster_terms(question, args.prices, args.nodes)


def read_replay(args: argparse.Namespace, runs: "pd.DataFrame", asked: Sequence[str]) -> "Question | None":
    """Make the question for a replay, if RUNS are logs of one size. `asked` are the features that have values."""
    from repro.advise.loading import replay_question
    from repro.advise.models.replay.replayed import FEATURES
    from repro.tables.columns import folded

    named = {folded(name) for name in options.names(args.features, runs.columns)}
    if args.model != "auto" or folded(args.target) != "runtime_s" or not named <= set(FEATURES):
        return None
    return replay_question(args.runs, runs, asked, args.job)


def candidate_file_features(args: argparse.Namespace, runs: "pd.DataFrame") -> list[str]:
    """List the columns of --candidates that are a size of the cluster, or a setting that varies in the runs."""
    from repro.advise.models.replay.replayed import FEATURES
    from repro.tables.columns import folded
    from repro.tables.reading import read_table

    if not args.candidates:
        return []
    known = {*FEATURES, *(folded(name) for name in runs if runs[name].nunique() > 1)}
    return [name for name in read_table(args.candidates, decimal=args.decimal) if folded(name) in known]


def candidate_features(args: argparse.Namespace, runs: "pd.DataFrame") -> list[str]:
    """List the columns that --at, --grid and --nodes name. They must be among the default features."""
    known = texts_in(runs)
    names = [*options.lists("--at", args.at, known), *options.lists("--grid", args.grid, known)]
    if args.nodes:
        names.append(args.nodes)
    return names


def read_candidates(args: argparse.Namespace, question: "Question") -> "pd.DataFrame":
    """Build the candidates from --grid or --candidates. A value in --at replaces theirs."""
    from repro.advise.plan.candidates import candidates_from_grid, candidates_from_table, normalize_grid
    from repro.tables.columns import folded
    from repro.tables.meanings import settle, unit_of
    from repro.tables.reading import read_table

    known = texts_in(question.runs)
    fixed = normalize_grid(question, options.single("--at", args.at, known))
    if not args.candidates:
        grid = normalize_grid(question, options.lists("--grid", args.grid, known))
        grid |= fixed
        replayed = question.replayed
        if replayed is not None and replayed.unit in question.features and grid.keys() <= {"input_bytes"}:
            grid[replayed.unit] = replayed.sizes()
        return candidates_from_grid(question, grid)
    if args.grid:
        raise InputError("Give --grid or --candidates, not both.")
    table = read_table(args.candidates, decimal=args.decimal)
    for name, values in fixed.items():
        if len(values) > 1:
            raise InputError(f"With --candidates, --at takes one value of {name}, not a pattern.")
        table = table.drop(columns=[each for each in table if folded(each) == folded(name)])
        table[name] = values[0]
        settle(table, units={name: unit_of(question.runs, name) or ""})
    return candidates_from_table(question, table)


def read_prices(
    args: argparse.Namespace, question: "Question", candidates: "pd.DataFrame"
) -> "PricedCandidates":
    """Price the candidates as --price, --prices and --nodes say."""
    from repro.advise.loading import price_candidates

    prices = args.prices if args.price is None else args.price
    return price_candidates(question, candidates, prices, args.nodes)


def read_advice(args: argparse.Namespace, question: "Question", candidates: "pd.DataFrame") -> "Advice":
    """Rank the candidates as --model, --goal, --deadline, --confidence and --billing say."""
    from repro.advise.plan.advice import advise, warn_outside_own_range

    warn_outside_own_range(question, candidates)
    return advise(
        question,
        candidates,
        model=args.model,
        seed=args.seed,
        goal=args.goal,
        deadline_s=args.deadline,
        billing=args.billing,
        confidence=args.confidence,
    )
