"""`repro reproduce`. It needs no checkout, because the package carries the notebooks and the traces."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro import files
from repro.cli import options
from repro.errors import InputError

if TYPE_CHECKING:
    from repro.reproduce import Reproduction

# This file marks a folder that the command may write to again, and lists the results that it wrote.
MANIFEST = ".repro-results"
# As in seed=1,level=0.8. A comma in a list of names, or between the brackets of a formula, starts no parameter.
NEXT_PARAMETER = re.compile(r",(?=\s*\w+=)(?![^(]*\))")
VERDICT_WIDTH = 15  # the longest verdict and a space


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    parser = options.command(
        commands, "reproduce", "regenerate the papers' results, and print the verdicts", run
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="a new folder, or one of an earlier run"
    )
    parser.add_argument(
        "--traces",
        type=Path,
        metavar="PATH",
        help="your own campaigns or runs table, in place of the shipped traces",
    )
    options.add_table_format(parser)
    options.add_columns(parser)
    parser.add_argument(
        "--param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a notebook parameter, such as seed=1, kernel=linear or 'terms=mappers * reducers'",
    )
    parser.add_argument(
        "--jobs", type=options.positive(int), metavar="N", help="notebooks run at once (all cores)"
    )


def run(args: argparse.Namespace) -> None:
    """Regenerate the results. Those of an earlier run that no notebook makes any more are deleted."""
    from repro.reproduce import ARTICLE, gather, paper_tasks, run_notebooks

    parameters = _read_parameters(args.param)
    table_options = {
        "decimal": args.decimal,
        "encoding": args.encoding,
        "columns": ",".join(args.columns) or None,
    }
    out = args.out.expanduser()
    work = out / "notebooks"
    tasks = paper_tasks(files.ROOT, work, args.traces, table_options, parameters, "--param")
    manifest = out / MANIFEST
    if not manifest.exists():
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} holds other files. Choose a new or empty folder.")
        files.replace(manifest, "")  # so that the folder can be used again if a notebook fails
    earlier_names = set(manifest.read_text(encoding="utf-8").splitlines())

    run_notebooks(tasks, args.jobs)
    reproduction = gather(tasks, None if args.traces or parameters else files.ROOT / ARTICLE)
    write_files(out, reproduction.files)
    for name in earlier_names - reproduction.files.keys():
        path = out / name
        if path.resolve().is_relative_to(out.resolve()):  # the manifest may have been edited
            path.unlink(missing_ok=True)
    files.replace(manifest, "\n".join(reproduction.files))
    print(summary(reproduction, out, work, with_findings=args.traces is not None))


def _read_parameters(texts: list[str]) -> dict[str, str]:
    parameters = {}
    for text in texts:
        for item in NEXT_PARAMETER.split(text):
            name, _, value = (part.strip() for part in item.partition("="))
            if not name or not value or name in parameters:
                raise InputError(f'--param has "{text}". Give each parameter once, as in seed=1.')
            parameters[name] = value
    return parameters


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write each file whole. One that already has its content keeps its date."""
    for name, content in contents.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != content:
            files.replace(path, content)


def summary(reproduction: "Reproduction", figures: Path, work: Path, *, with_findings: bool) -> str:
    """Sum up a run for a terminal. On a user's own jobs, the findings are the main results."""
    results = reproduction.results
    lines = []
    for paper, claims in results.claims_table().groupby("paper", sort=False):
        lines += ["", paper]
        for row in claims.astype(object).fillna("").itertuples():
            doubt = row.doubt and f", but {row.doubt}"
            lines.append(f"  {row.verdict:<{VERDICT_WIDTH}} {row.claim}: {row.our_value}{doubt}")
    if with_findings and results.findings:
        lines += ["", "Findings", *(f"  {finding}" for finding in results.findings)]
    lines += ["", *results.remarks()]
    if reproduction.outdated:
        lines.append(f"{reproduction.outdated} Until then, RESULTS.md is a short page of the new results.")
    lines.append(f"Read {figures}/RESULTS.md. Every verdict and its rule is in {figures}/claims.csv.")
    lines.append(f"The executed notebooks are in {work}/.")
    return "\n".join(lines)
