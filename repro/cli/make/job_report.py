"""The entry point of `make job`. It writes the page of `repro report`, and runs the your-job notebook."""

import argparse
import os
from pathlib import Path
from typing import Any

from repro.cli import options
from repro.cli.exits import command_context
from repro.cli.main import parser
from repro.cli.report import write_report
from repro.errors import InputError
from repro.reproduce import Task, run_notebooks

NOTEBOOK = Path("notebooks/your_job.ipynb")
EXECUTED = Path("build/job/your_job.ipynb")
PAGE = Path("build/job/report.html")

# Each variable but RUNS and PRICE, with its flag of `repro report`.
FLAGS = {
    "TARGET": "--target",
    "FEATURES": "--features",
    "JOB": "--job",
    "AT": "--grid",
    "DEADLINE": "--deadline",
    "PRICES": "--prices",
    "NODES": "--nodes",
    "DECIMAL": "--decimal",
    "ENCODING": "--encoding",
    "COLUMNS": "--columns",
}
# The same example as in the notebook.
EXAMPLE = {
    "RUNS": "data/uchampion/runs.csv",
    "FEATURES": "input_mb,cores,cpu_model,compress",
    "JOB": "terasort",
    "AT": "input_mb=40",
    "DEADLINE": "3",
    "PRICE": "0.05",
    "NODES": "cores",
}


def read_arguments() -> argparse.Namespace:
    """Turn the make variables into the arguments of `repro report`. With no variable, they are the example's."""
    variables = {
        name: value for name in ("RUNS", "PRICE", *FLAGS) if (value := os.environ.get(f"REPRO_{name}"))
    }
    if variables and "RUNS" not in variables:
        raise InputError("Name your runs too, as in: make job RUNS=runs.csv TARGET=runtime_s")
    variables = variables or EXAMPLE
    _check(variables)
    flags = [f"{flag}={variables[name]}" for name, flag in FLAGS.items() if name in variables]
    args = parser().parse_args(["report", f"--out={PAGE}", *flags, "--", variables["RUNS"]])
    if "PRICE" in variables:
        args.price = _parse_price(variables["PRICE"])
    return args


def notebook_parameters(args: argparse.Namespace) -> dict[str, Any]:
    """Give the notebook the same question. It runs in its own folder, so its paths are absolute."""
    prices = args.prices or args.price
    if args.prices and args.prices != "aws":
        prices = str(Path(args.prices).expanduser().absolute())
    return {
        "source": str(Path(args.runs).expanduser().absolute()),
        "target": args.target,
        "features": options.names(args.features),
        "job": args.job,
        "choices": options.lists("AT", args.grid),
        "deadline_s": args.deadline,
        "prices": prices,
        "decimal": args.decimal,
        "encoding": args.encoding,
        "columns": ",".join(args.columns) or None,
        "nodes": args.nodes,
    }


def _check(variables: dict[str, str]) -> None:
    """Refuse a wrong value under the variable's name, which the user typed, and not under that of its flag."""
    if "PRICE" in variables and "PRICES" in variables:
        raise InputError("Give PRICE or PRICES, not both.")
    if variables.get("DECIMAL", ".") not in (".", ","):
        raise InputError("DECIMAL is the table's decimal mark: a point or a comma.")
    if "AT" in variables:
        options.lists("AT", [variables["AT"]])
    try:
        options.seconds(variables.get("DEADLINE", "1"))
    except argparse.ArgumentTypeError as error:
        raise InputError(f"DEADLINE: {error}.") from None


def _parse_price(text: str) -> float:
    """Unlike --price, PRICE may be 0."""
    try:
        return float(text)
    except ValueError:
        raise InputError(
            "PRICE is in dollars an hour for a node, such as 0.2. PRICES takes a file."
        ) from None


if __name__ == "__main__":
    with command_context():
        arguments = read_arguments()
        write_report(arguments)
        run_notebooks([Task(NOTEBOOK, EXECUTED, notebook_parameters(arguments))])
