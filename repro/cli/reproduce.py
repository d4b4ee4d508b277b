"""The steps behind `make reproduce` and `make check`, which run them from the top of the checkout.

    prepare        check the traces and parameters, write each notebook's request, print the work folder
    run REQUEST    run one notebook; make calls this in parallel, for the stale ones
    publish WORK   merge the results, and print the verdicts
    compare WORK   fail if figures/ or the README differs from those results

TRACES and PARAMS come through the environment, so no shell reads them.
"""

import hashlib
import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from repro import files
from repro.cli.exits import plainly
from repro.errors import InputError, ReproError, choices
from repro.report import results
from repro.report.claims import tally
from repro.report.imports import package_files
from repro.report.notebooks import declared_parameters, run_notebook
from repro.traces.folder import CHECKSUMS, find_campaigns

NOTEBOOKS, FIGURES, README = Path("notebooks/papers"), Path("figures"), Path("README.md")
SHIPPED = Path("build/shipped")
RESERVED = {"traces", "out"}  # the parameters that make sets


def prepare(folder: str = "") -> None:
    traces, given = os.environ.get("REPRO_TRACES", ""), _parse(os.environ.get("REPRO_PARAMS", ""))
    source = Path(traces or "data").expanduser().resolve()
    requests: dict[Path, dict[str, Any]] = {}
    for campaign, found in find_campaigns(source).items():
        if campaign not in results.PAPERS:
            raise InputError(f'No notebook reads the "{campaign}" campaign in {found}.')
        for notebook in sorted(NOTEBOOKS.glob(f"{campaign}/*.ipynb")):
            declared = declared_parameters(notebook)
            own = {
                name: _cast(name, text, declared[name]) for name, text in given.items() if name in declared
            }
            requests[notebook] = {"parameters": {**own, "traces": str(found)}, "traces": _identity(found)}
    known = {name for notebook in requests for name in declared_parameters(notebook)} - RESERVED
    for name in given.keys() - known:
        raise InputError(
            f'PARAMS names "{name}", which no notebook takes from it. {choices(name, sorted(known))}'
        )

    if folder and (traces or given):
        raise InputError(
            "`make check` is for the shipped traces and parameters. Leave out TRACES and PARAMS."
        )
    digest = hashlib.sha256(repr((source, sorted(given.items()))).encode()).hexdigest()[:6]
    custom = Path("build", f"{re.sub(r'[^a-zA-Z0-9_]+', '-', source.name)}-{digest}")
    work = Path(folder) if folder else custom if traces or given else SHIPPED
    wanted = {
        work / path.relative_to(NOTEBOOKS).with_suffix(".json"): each for path, each in requests.items()
    }
    for path in set(work.glob("*/*.json")) - wanted.keys():
        path.unlink()
    for path, request in wanted.items():
        if not path.with_suffix("").is_dir():
            path.with_suffix(".done").unlink(missing_ok=True)
        _update(path, json.dumps(request).encode())
    print(work)


def run(request: str) -> None:
    out = Path(request).with_suffix("")
    notebook = NOTEBOOKS / out.parent.name / f"{out.name}.ipynb"
    print(f"Running {notebook}\n", end="", file=sys.stderr)  # one write, as others run beside it
    run_notebook(notebook, out, json.loads(Path(request).read_bytes())["parameters"])
    modules = " ".join(os.path.relpath(path) for path in package_files(notebook))
    files.replace(out.with_suffix(".d"), f"{out}.done: {modules}\n{modules}:\n" if modules else "")
    out.with_suffix(".done").touch()


def publish(work: str) -> None:
    sections = _sections(work)
    claims = results.read_claims(sections)
    target = FIGURES if Path(work) == SHIPPED else Path(work, "figures")
    for name, content in results.merge(sections).items():
        _update(target / name, content)
    if target == FIGURES:
        _update(README, results.with_verdicts(README.read_text(encoding="utf-8"), claims).encode())
    for paper in dict.fromkeys(claim.paper for claim in claims):
        print(f"\n{paper}")
        for claim in (claim for claim in claims if claim.paper == paper):
            print(f"  {claim.verdict:<15} {claim.claim}")
            print(f"  {'':<15}   paper: {claim.paper_value}; ours ({claim.evidence}): {claim.our_value}")
    print(
        f"\n{tally(claims)}.\nRead {target}/RESULTS.md. The verdicts and their rules are in {target}/claims.csv."
    )
    print(f"The executed notebooks are in {work}/.")


def compare(work: str) -> None:
    sections, readme = _sections(work), README.read_text(encoding="utf-8")
    if not results.README_BLOCK.search(readme):
        raise ReproError(f"{README} has lost the comments that mark its block of verdicts.")
    fresh = {f"{FIGURES}/{name}": content for name, content in results.merge(sections).items()}
    fresh[str(README)] = results.with_verdicts(readme, results.read_claims(sections)).encode()
    paths = [README, *(path for path in FIGURES.rglob("[!.]*") if path.is_file())]
    if found := results.differences(fresh, {str(path): path.read_bytes() for path in paths}):
        raise ReproError(
            "\n".join(["The kept results differ from a fresh run. Run `make reproduce`.", *found])
        )
    print(f"{FIGURES}/ and {README} agree with a fresh run ({len(fresh)} files).")


def _parse(params: str) -> dict[str, str]:
    try:
        pairs = [word.split("=", 1) for word in shlex.split(params)]
        return {name: text for name, text in pairs}
    except ValueError:
        raise InputError(f'PARAMS is "{params}". Write it like PARAMS="seed=1 level=0.8".') from None


def _cast(name: str, text: str, default: Any) -> Any:
    """The text as a value of the default's type."""
    try:
        return (
            {"true": True, "false": False}[text.lower()] if isinstance(default, bool) else type(default)(text)
        )
    except (ValueError, KeyError):
        raise InputError(f'PARAMS gives {name} "{text}", but it takes a value like {default!r}.') from None


def _identity(campaign: Path) -> str:
    """Changes when any of the campaign's files does, since they have just been checked against it."""
    return files.sha256(campaign / CHECKSUMS)


def _sections(work: str) -> list[Path]:
    return [path.with_suffix("") for path in sorted(Path(work).glob("*/*.json"))]


def _update(path: Path, content: bytes) -> None:
    """Write only a change, so that make sees none otherwise."""
    if not path.exists() or path.read_bytes() != content:
        files.replace(path, content)


if __name__ == "__main__":
    steps: dict[str, Any] = {"prepare": prepare, "run": run, "publish": publish, "compare": compare}
    with plainly():
        steps[sys.argv[1]](*sys.argv[2:])
