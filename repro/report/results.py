"""The files in which a notebook saves its results, and the merging of several notebooks' results."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from repro.errors import InputError
from repro.report import markdown
from repro.report.claims import Claim

# The title of each folder below notebooks/papers/.
PAPERS = {
    "cpu_usage": "Rizvandi et al. 2012",
    "uchampion": "Pettijohn et al. 2014",
    "yarn": "Rizvandi et al. 2012, on YARN",
    "neighbours": "Pettijohn et al. 2014, beside a neighbour",
}
# The folders whose findings go into the abstract of another folder's paper.
ABSTRACT_OF = {"yarn": "cpu_usage", "neighbours": "uchampion"}
VALIDATION = "validation"  # the folder of the notebooks on public data, and of their figures

# The files in a notebook's results folder, beside its figures (.png) and tables (.csv).
SECTION_FILE = "section.md"
CLAIMS_FILE = "claims.json"
CAVEAT_FILE = "caveat.txt"
HEADLINES_FILE = "headlines.json"
OPENING_FILE = "opening.txt"
FINDINGS_FILE = "findings.json"
SKIPPED_FILE = "skipped.txt"  # what to measure, if the notebook stopped for lack of runs


@dataclass
class Results:
    """What a set of notebooks saved, in the order of the notebooks.

    Attributes:
        sections: each notebook's Markdown text, grouped by the name of the notebook's folder.
        claims: the claims, with their verdicts.
        caveats: warnings to be read before the verdicts.
        openings: the first sentences of each abstract, as plain text, by the paper's folder.
        findings: what we found that the paper does not say, as plain text, by the paper's folder.
        skipped: what to measure for each notebook that stopped for lack of runs, by its folder and name.
        headlines: the main findings on public data, in Markdown, for the README and the top of the accuracy page.
        exhibits: the content of each figure and table, by a path such as "cpu_usage/fig1.png".
    """

    sections: dict[str, list[str]] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    openings: dict[str, list[str]] = field(default_factory=dict)
    findings: dict[str, list[str]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    headlines: list[str] = field(default_factory=list)
    exhibits: dict[str, bytes] = field(default_factory=dict)


def merge(results_folders: Iterable[Path]) -> Results:
    """Read and combine what some notebooks saved.

    Args:
        results_folders: one for each notebook, with a path that ends like cpu_usage/1_method.

    Returns:
        The results of all of them.

    Raises:
        InputError: two notebooks of one folder saved a figure or table under the same name.
    """
    results = Results()
    for folder in results_folders:
        group = folder.parent.name
        section = (folder / SECTION_FILE).read_text(encoding="utf-8")
        if (folder / SKIPPED_FILE).exists():
            advice = (folder / SKIPPED_FILE).read_text(encoding="utf-8")
            results.skipped[f"{group}/{folder.name}"] = advice
            section += f"\n**Skipped from here on.** {markdown.text(advice)}"
        results.sections.setdefault(group, []).append(section.strip())
        paper = ABSTRACT_OF.get(group, group)
        if (folder / OPENING_FILE).exists():
            results.openings.setdefault(paper, []).append((folder / OPENING_FILE).read_text(encoding="utf-8"))
        if (folder / FINDINGS_FILE).exists():
            results.findings.setdefault(paper, []).extend(json.loads((folder / FINDINGS_FILE).read_bytes()))
        results.claims += read_claims(folder)
        if (folder / CAVEAT_FILE).exists():
            results.caveats.append((folder / CAVEAT_FILE).read_text(encoding="utf-8"))
        if (folder / HEADLINES_FILE).exists():
            results.headlines += json.loads((folder / HEADLINES_FILE).read_bytes())
        for path in sorted([*folder.glob("*.png"), *folder.glob("*.csv")]):
            name = f"{group}/{path.name}"
            if name in results.exhibits:
                raise InputError(f"Two notebooks write {name}. Give each result its own name.")
            results.exhibits[name] = path.read_bytes()
    return results


def read_claims(folder: Path) -> list[Claim]:
    """Read the claims that are saved in a folder.

    Args:
        folder: a notebook's results folder, or figures/validation/.

    Returns:
        The claims, or an empty list if the folder has none.
    """
    path = folder / CLAIMS_FILE
    if not path.exists():
        return []
    return [Claim.from_dict(row) for row in json.loads(path.read_bytes())]


def notebook_path(name: str) -> str:
    """Find a notebook in the checkout.

    Args:
        name: its folder and its name, such as "cpu_usage/1_method".

    Returns:
        Its path from the top of the checkout.
    """
    folder = name.partition("/")[0]
    if folder in PAPERS:
        return f"notebooks/papers/{name}.ipynb"
    return f"notebooks/{name}.ipynb"
