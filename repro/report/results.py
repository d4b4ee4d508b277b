"""Merge what the notebooks saved into the files of figures/, and compare those with another run's."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import groupby, zip_longest
from pathlib import Path

from repro.errors import InputError
from repro.report import markdown
from repro.report.claims import EVIDENCE, Claim, as_csv, tally

PAPERS = {  # by folder
    "cpu_usage": "Rizvandi et al. 2012",
    "uchampion": "Pettijohn et al. 2014",
    "yarn": "Rizvandi et al. 2012, on YARN",
}
# In a notebook's folder, beside its figures and tables:
SECTION, CLAIMS, CAVEAT = "section.md", "claims.json", "caveat.txt"
VALIDATION, VALIDATION_PAGE = "validation", "docs/accuracy.md"
README_BLOCK = re.compile(r"(?s)(?<=<!-- verdicts: written by make reproduce -->\n).*?(?=<!-- end -->)")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)")


def read_claims(sections: Sequence[Path]) -> list[Claim]:
    saved = [folder / CLAIMS for folder in sections if (folder / CLAIMS).exists()]
    return [Claim(**row) for path in saved for row in json.loads(path.read_bytes())]


def caveats(sections: Sequence[Path]) -> list[str]:
    saved = [folder / CAVEAT for folder in sections]
    return [path.read_text(encoding="utf-8") for path in saved if path.exists()]


def notebook_path(name: str) -> str:
    """From a name such as "cpu_usage/1_method"."""
    return f"notebooks/{'papers/' * (name.partition('/')[0] in PAPERS)}{name}.ipynb"


def merge(sections: Sequence[Path], claims: Sequence[Claim]) -> dict[str, bytes]:
    """The content of each file of results, from the notebooks' folders: CAMPAIGN/NOTEBOOK."""
    pages = {"claims.csv": as_csv(claims).encode(), "RESULTS.md": _page(sections, claims).encode()}
    return pages | _exhibits(sections)


def merge_validation(sections: Sequence[Path]) -> dict[str, bytes]:
    """The same for the notebooks on public data, by each file's path in the checkout."""
    texts = [(folder / SECTION).read_text(encoding="utf-8").strip().removeprefix("#") for folder in sections]
    head = "# How accurate is it?\n\n`make validate` writes this page. [The default model](auto.md) has the method."
    page = "\n\n".join([head, *texts]).replace(f"]({VALIDATION}/", f"](../figures/{VALIDATION}/") + "\n"
    claims = (
        json.dumps([asdict(claim) for claim in read_claims(sections)], indent=2, ensure_ascii=False) + "\n"
    )
    made = _exhibits(sections) | {f"{VALIDATION}/{CLAIMS}": claims.encode()}
    return {VALIDATION_PAGE: page.encode()} | {f"figures/{name}": content for name, content in made.items()}


def _exhibits(sections: Sequence[Path]) -> dict[str, bytes]:
    merged: dict[str, bytes] = {}
    for folder in sections:
        for path in sorted([*folder.glob("*.png"), *folder.glob("*.csv")]):
            if (name := f"{folder.parent.name}/{path.name}") in merged:
                raise InputError(f"Two notebooks write {name}. Give each result its own name.")
            merged[name] = path.read_bytes()
    return merged


def with_verdicts(readme: str, claims: Sequence[Claim]) -> str:
    """The README, with the headline claims in its marked block."""
    block = f"{tally(claims)}. The headline ones:\n\n{_table([c for c in claims if c.headline])}\n"
    return README_BLOCK.sub(lambda _: block, readme)


def verdicts(claims: Sequence[Claim]) -> str:
    """For a terminal."""
    lines = []
    for paper in dict.fromkeys(claim.paper for claim in claims):
        lines.append(f"\n{paper}")
        for claim in (claim for claim in claims if claim.paper == paper):
            lines.append(f"  {claim.verdict:<15} {claim.claim}")
            lines.append(
                f"  {'':<15}   paper: {claim.paper_value}; ours ({claim.evidence}): {claim.our_value}"
            )
    return "\n".join(lines)


def summary(sections: Sequence[Path], claims: Sequence[Claim], target: Path, work: Path) -> str:
    where = f"Read {target}/RESULTS.md. The verdicts and their rules are in {target}/claims.csv."
    return "\n".join(
        [
            verdicts(claims),
            "",
            f"{tally(claims)}.",
            *caveats(sections),
            where,
            f"The executed notebooks are in {work}/.",
        ]
    )


def differences(fresh: Mapping[str, bytes], kept: Mapping[str, bytes]) -> list[str]:
    """Where the kept files are out of date. Pictures need only exist, as their pixels vary by platform."""
    found = [f"{name} is missing" for name in fresh.keys() - kept.keys()]
    found += [f"{name} is made by no notebook: delete it" for name in kept.keys() - fresh.keys()]
    for name in fresh.keys() & kept.keys():
        if not name.endswith(".png"):
            lines = (side[name].decode(errors="replace").splitlines() for side in (fresh, kept))
            pairs = enumerate(zip_longest(*lines, fillvalue="(no line)"), start=1)
            stale = (
                f"{name}, line {n}:\n  kept:  {b}\n  fresh: {a}" for n, (a, b) in pairs if not _alike(a, b)
            )
            found += list(stale)[:1]
    return sorted(found)


def _alike(first: str, second: str) -> bool:
    """Whether two lines differ by rounding at most: in the fourth digit of a number that is not a count."""
    a, b = NUMBER.split(first), NUMBER.split(second)
    return a[::2] == b[::2] and all(
        x == y or ("." in x + y and math.isclose(float(x), float(y), rel_tol=1.001e-3))
        for x, y in zip(a[1::2], b[1::2], strict=True)
    )


def _table(claims: Sequence[Claim]) -> str:
    rows = [(c.claim, c.paper_value, c.our_value, c.evidence, c.verdict) for c in claims]
    return markdown.table(["Claim", "Paper", "Ours", "Evidence", "Verdict"], rows)


def _page(sections: Sequence[Path], claims: Sequence[Claim]) -> str:
    kinds = [f"*{kind}* means {EVIDENCE[kind]}" for kind in EVIDENCE]
    parts = [
        "# Results",
        "`make reproduce` writes this page from the raw traces. It reports a replication: the published "
        "method, on our own measurements. Each verdict is computed by a rule, which stands beside its claim "
        "further down and in [claims.csv](claims.csv). The rules that judge measurements were fixed after a "
        "short pilot, and before the shipped campaign was measured.",
        *(f"**{markdown.text(caveat)}**" for caveat in caveats(sections)),
        f"Kinds of evidence: {'; '.join(kinds)}.",
    ]
    for campaign, folders in groupby(sections, key=lambda folder: folder.parent.name):
        own = [claim for claim in claims if claim.paper == PAPERS[campaign]]
        parts += [f"## {PAPERS[campaign]}", f"{tally(own)}.", _table(own)]
        if any(f"/{VALIDATION}/" in claim.notebook for claim in own):
            parts.append(
                f"The claims judged on real clusters come from [`make validate`](../{VALIDATION_PAGE})."
            )
        parts += [(folder / SECTION).read_text(encoding="utf-8").strip() for folder in folders]
    return "\n\n".join(parts) + "\n"
