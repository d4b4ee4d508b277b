"""Lay out merged results: as the files of figures/, as blocks of the README, and for a terminal."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from repro.report import markdown
from repro.report.abstracts import abstract
from repro.report.claims import EVIDENCE, VERDICTS, Claim, as_csv, tally
from repro.report.results import ABSTRACT_OF, CLAIMS_FILE, PAPERS, VALIDATION, Results

VALIDATION_PAGE = "docs/accuracy.md"
PRIMARY_PICTURE = "primary_claims.png"
README_BLOCK = re.compile(r"(?s)(?<=<!-- verdicts: written by make reproduce -->\n).*?(?=<!-- end -->)")
ACCURACY_BLOCK = re.compile(r"(?s)(?<=<!-- accuracy: written by make validate -->\n).*?(?=<!-- end -->)")
VERDICT_WIDTH = 15  # in a terminal, the longest verdict and a space

METHOD_INTRODUCTION = (
    "`make reproduce` writes this page from the raw traces. Neither paper published its own, so this is a "
    "replication: the published method, on other measurements. Each verdict is computed by a rule, which "
    "stands beside its claim below and in [claims.csv](claims.csv). A rule that was changed after its data was "
    "seen says so. A figure's 95% interval follows it in brackets."
)
VALIDATION_INTRODUCTION = (
    "`make validate` writes this page. [The default model](auto.md) has the method. These are its main results on "
    "public data, with another method's in brackets. Its constants were tuned on the same data."
)


def primary_claims(claims: Sequence[Claim]) -> list[Claim]:
    """Select the primary claims, paper by paper."""
    return [claim for paper in PAPERS.values() for claim in claims if claim.primary and claim.paper == paper]


def paper_files(results: Results) -> dict[str, bytes]:
    """Lay out the results of the papers' notebooks.

    Args:
        results: the merged results.

    Returns:
        The content of claims.csv, RESULTS.md and each figure and table, by its path below figures/.

    Raises:
        InputError: two claims have the same id.
    """
    return {
        "claims.csv": as_csv(results.claims).encode(),
        "RESULTS.md": _results_page(results).encode(),
        **results.exhibits,
    }


def validation_files(results: Results) -> dict[str, bytes]:
    """Lay out the results of the notebooks on public data.

    Args:
        results: the merged results.

    Returns:
        The content of the page, the claims and each figure and table, by its path in the checkout.
    """
    contents = {VALIDATION_PAGE: _validation_page(results).encode()}
    for name, content in results.exhibits.items():
        contents[f"figures/{name}"] = content
    claims = json.dumps([asdict(claim) for claim in results.claims], indent=2, ensure_ascii=False)
    contents[f"figures/{VALIDATION}/{CLAIMS_FILE}"] = f"{claims}\n".encode()
    return contents


def readme_with_verdicts(readme: str, claims: Sequence[Claim]) -> str:
    """Put the primary claims into the README's marked block.

    Args:
        readme: the text of the README.
        claims: all claims.

    Returns:
        The new text. It is the same as `readme` if that has no marked block.
    """
    rows = [
        (claim.paper, claim.claim, claim.short_value, claim.evidence, claim.verdict)
        for claim in primary_claims(claims)
    ]
    table = markdown.table(["Paper", "Claim", "Ours (95% interval)", "Evidence", "Verdict"], rows)
    block = f"{table}\n"
    return README_BLOCK.sub(lambda _: block, readme)  # a function, so that backslashes stay as they are


def readme_with_accuracy(readme: str, headlines: Sequence[str]) -> str:
    """Put the main findings on public data into the README's marked block.

    Args:
        readme: the text of the README.
        headlines: the findings, in Markdown.

    Returns:
        The new text. It is the same as `readme` if that has no marked block.
    """
    return ACCURACY_BLOCK.sub(lambda _: f"{_bullets(headlines)}\n", readme)


def verdict_lines(claims: Sequence[Claim]) -> str:
    """List the verdicts for a terminal.

    Args:
        claims: the claims to list.

    Returns:
        One line for each claim, below the title of its paper.
    """
    claims_by_paper: dict[str, list[Claim]] = {}
    for claim in claims:
        claims_by_paper.setdefault(claim.paper, []).append(claim)

    lines = []
    for paper, paper_claims in claims_by_paper.items():
        lines.append(f"\n{paper}")
        for claim in paper_claims:
            lines.append(f"  {claim.verdict:<{VERDICT_WIDTH}} {claim.claim}: {claim.short_value}")
    return "\n".join(lines)


def terminal_summary(results: Results, figures: Path, work: Path, *, with_findings: bool) -> str:
    """Sum up a run of the papers' notebooks for a terminal.

    Args:
        results: the merged results.
        figures: the folder that they were written to.
        work: the folder of the executed notebooks.
        with_findings: whether to list the findings too. On a user's own jobs they are the main results.

    Returns:
        The primary claims, the caveats, what was skipped, and where to read more.
    """
    lines = []
    for folder, claims in _primary_claims_by_abstract(results).items():
        findings = results.findings.get(folder, []) if with_findings else []
        if claims or findings:
            lines.append(verdict_lines(claims) or f"\n{PAPERS[folder]}")
        if findings:
            lines += [f"  {sentence}" for sentence in [*results.openings.get(folder, []), *findings]]
    lines += ["", *results.caveats]
    lines += [f"Skipped {names}. {advice}" for advice, names in _skipped_by_advice(results).items()]
    lines += [
        f"Read {figures}/RESULTS.md. Every verdict and its rule is in {figures}/claims.csv.",
        f"The executed notebooks are in {work}/.",
    ]
    return "\n".join(lines)


def _primary_claims_by_abstract(results: Results) -> dict[str, list[Claim]]:
    """The primary claims of each paper whose notebooks ran, by the paper's folder."""
    folders = dict.fromkeys(ABSTRACT_OF.get(folder, folder) for folder in results.sections)
    primary = primary_claims(results.claims)
    return {folder: [claim for claim in primary if claim.paper == PAPERS[folder]] for folder in folders}


def _skipped_by_advice(results: Results) -> dict[str, str]:
    """The names of the skipped notebooks, as one text for each piece of advice."""
    names: dict[str, list[str]] = {}
    for notebook, advice in results.skipped.items():
        names.setdefault(advice, []).append(notebook)
    return {advice: ", ".join(notebooks) for advice, notebooks in names.items()}


def _results_page(results: Results) -> str:
    paragraphs = ["# Results"]
    paragraphs += [f"**{markdown.text(caveat)}**" for caveat in results.caveats]
    for folder, claims in _primary_claims_by_abstract(results).items():
        text = abstract(results.openings.get(folder, []), claims, results.findings.get(folder, []))
        if text:
            paragraphs += [f"## Abstract: {PAPERS[folder]}", text]
    if PRIMARY_PICTURE in results.exhibits:
        paragraphs += ["## The primary claims", f"![Each claim against its bound]({PRIMARY_PICTURE})"]
    if results.skipped:
        skipped = [f"{names}: {advice}" for advice, names in _skipped_by_advice(results).items()]
        paragraphs += ["## What was skipped", _bullets([markdown.text(line) for line in skipped])]
    paragraphs += [
        "## How to read the evidence",
        METHOD_INTRODUCTION,
        markdown.table(["Verdict", "Means"], VERDICTS.items()),
        markdown.table(["Evidence", "Means"], EVIDENCE.items()),
    ]
    for folder in sorted(results.sections, key=list(PAPERS).index):
        paragraphs += [f"## Evidence: {PAPERS[folder]}", *results.sections[folder]]
        claims = [claim for claim in results.claims if claim.paper == PAPERS[folder]]
        if claims:
            paragraphs += ["### Every verdict", f"{tally(claims)}.", _claims_table(claims)]
        if any(f"/{VALIDATION}/" in claim.notebook for claim in claims):
            paragraphs.append(
                f"The claims judged on real clusters come from [`make validate`](../{VALIDATION_PAGE})."
            )
    return "\n\n".join(paragraphs) + "\n"


def _validation_page(results: Results) -> str:
    paragraphs = ["# How accurate is it?", VALIDATION_INTRODUCTION]
    if results.headlines:
        paragraphs.append(_bullets(results.headlines))
    for section in results.sections.get(VALIDATION, []):
        # This page has no heading for a paper, so each section's heading moves up one level.
        paragraphs.append(section.removeprefix("#"))
    page = "\n\n".join(paragraphs) + "\n"
    # A section's links start from figures/, but this page is in docs/.
    return page.replace(f"]({VALIDATION}/", f"](../figures/{VALIDATION}/")


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _claims_table(claims: Sequence[Claim]) -> str:
    rows = [
        (claim.claim, claim.paper_value, claim.short_value, claim.evidence, claim.verdict) for claim in claims
    ]
    return markdown.table(["Claim", "Paper", "Ours", "Evidence", "Verdict"], rows)
