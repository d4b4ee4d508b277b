"""Write the results down: numbers as text, and what the notebooks saved as the article or as a short page."""

import html
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from repro.errors import InputError, ReproError
from repro.tables.cells import escape_formula

# The paper of each folder below notebooks/papers/.
PAPERS = {
    "cpu_usage": "Rizvandi et al. 2012",
    "uchampion": "Pettijohn et al. 2014",
    "neighbours": "Pettijohn et al. 2014, beside a neighbour",
}
# In a notebook's folder of results, beside its figures and tables.
REPORT_FILE = "report.json"
SKIPPED_FILE = "skipped.txt"  # what to measure, if the notebook stopped for lack of runs
# Programs read claims.csv by these names. Every claim is `primary`, and no rule was `changed`.
CLAIM_COLUMNS = [
    *("id", "paper", "claim", "paper_value", "our_value", "evidence", "verdict", "notebook", "rule"),
    *("low", "high", "primary", "value", "quantity", "doubt", "settle", "changed"),
]
VERDICT_HEADER = {
    "paper": "Paper",
    "claim": "Claim",
    "our_value": "Ours (95% interval)",
    "evidence": "Evidence",
    "verdict": "Verdict",
}
MARKUP = re.compile(r"([\\`*|\[\]$]|(?<!\w)_|_(?!\w))")  # An underscore inside a word is not markup.


class OutdatedArticleError(ReproError):
    """The results no longer bear out a sentence of the article."""


def with_interval(value: float, low: float, high: float, unit: str = "%", digits: int = 1) -> str:
    """Write a figure as in "3.1% (2.5 to 3.8)", with `digits` decimal places."""
    if math.isnan(low):
        return f"{value:z,.{digits}f}{unit} (no interval)"
    return f"{value:z,.{digits}f}{unit} ({low:z,.{digits}f} to {high:z,.{digits}f})"


def listed(values: pd.Series, form: str = "{:.1f}%") -> str:
    """Write each value after its name, as in "WordCount 1.6%, Exim 2.3%"."""
    return ", ".join(f"{name} {form.format(value)}" for name, value in values.dropna().items())


def span(values: pd.Series, form: str = "{:.1f}%") -> str:
    """Write the range of some values, as in "1.6% to 2.3%". It is one number if both ends read the same."""
    values = values.dropna().map(lambda each: getattr(each, "value", each))  # of an estimate
    return " to ".join(dict.fromkeys([form.format(values.min()), form.format(values.max())]))


def markdown_text(value: object) -> str:
    """Write a value so that none of it is read as markup. A float gets four significant digits, or its whole part."""
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, ",.0f" if abs(value) >= 1000 else ".4g")
    one_line = " ".join(str(value).split())
    return MARKUP.sub(r"\\\1", html.escape(one_line, quote=False))


def markdown_table(table: pd.DataFrame) -> str:
    """Write a table's columns, without its index."""
    rows = [table.columns, ["---"] * len(table.columns), *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(markdown_text, row))} |" for row in rows)


def as_csv(table: pd.DataFrame) -> str:
    """Write a table's columns with four significant digits, and with no text that a spreadsheet would compute."""

    def safe(cell: object) -> object:
        return escape_formula(cell) if isinstance(cell, str) else cell

    return table.map(safe).rename(columns=safe).to_csv(index=False, float_format="%.4g", lineterminator="\n")


@dataclass
class Results:
    """What some notebooks saved, in their order.

    Attributes:
        pieces: their headings, paragraphs, figures and tables, in Markdown.
        claims: the rows of claims.csv, by id.
        findings: what they found, as plain text.
        notes: what they chose or left out, as plain text.
        skipped: the notebooks that stopped for lack of runs, by what to measure.
        tables: each table with all its digits, by a name such as "cpu_usage/table1_accuracy".
        files: each figure and CSV file, by a path such as "cpu_usage/fig1_workflow.png".
    """

    pieces: list[str] = field(default_factory=list)
    claims: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, folder: Path) -> None:
        """Add one notebook's results, from a folder whose path ends like cpu_usage/1_cycles.

        Raises:
            InputError: another notebook saved a figure, a table or a claim under the same name.
        """
        paper = folder.parent.name
        saved = json.loads((folder / REPORT_FILE).read_bytes()) if (folder / REPORT_FILE).exists() else {}
        pieces = {
            name: text for name, text in saved.get("pieces", {}).items() if name not in saved.get("notes", {})
        }
        if len(pieces) > 1:  # more than its heading
            self.pieces += [text.replace(f"]({name})", f"]({paper}/{name})") for name, text in pieces.items()]
        self.findings += saved.get("findings", {}).values()
        self.notes += [note for note in saved.get("notes", {}) if note not in self.notes]
        for name, table in saved.get("tables", {}).items():
            self.tables[f"{paper}/{name}"] = pd.DataFrame(table["rows"]).set_index(table["index"])
        for claim in saved.get("claims", {}).values():
            _add_once(self.claims, claim["id"], claim)
        for path in sorted([*folder.glob("*.png"), *folder.glob("*.csv")]):
            _add_once(self.files, f"{paper}/{path.name}", path.read_bytes())
        if (folder / SKIPPED_FILE).exists():
            advice = (folder / SKIPPED_FILE).read_text(encoding="utf-8")
            self.skipped.setdefault(advice, []).append(f"{paper}/{folder.name}")

    def claims_table(self) -> pd.DataFrame:
        """The content of claims.csv."""
        return pd.DataFrame(self.claims.values(), columns=CLAIM_COLUMNS)

    def verdicts(self) -> str:
        """The table of verdicts, in Markdown."""
        return markdown_table(self.claims_table()[list(VERDICT_HEADER)].rename(columns=VERDICT_HEADER))

    def remarks(self) -> list[str]:
        """What was chosen, left out or skipped, as plain sentences."""
        skipped = [
            f"Skipped the rest of {', '.join(names)}. {advice}" for advice, names in self.skipped.items()
        ]
        return self.notes + skipped


def _add_once(named: dict[str, Any], name: str, value: object) -> None:
    if name in named:
        raise InputError(f"Two notebooks report {name}. Give each result its own name.")
    named[name] = value


def short_page(results: Results) -> str:
    """Write the verdicts, and then each notebook's figures, tables and findings, as one page of Markdown."""
    paragraphs = [
        "# Results",
        "MAPE is the mean absolute percentage error. A figure's 95% interval follows it in brackets. It has none with "
        "under five test settings, or where it needs repeats and there are none.",
    ]
    if results.claims:
        paragraphs += [results.verdicts(), "[claims.csv](claims.csv) has each verdict's rule."]
    paragraphs += [markdown_text(remark.replace("`", '"')) for remark in results.remarks()]
    return "\n\n".join([*paragraphs, *results.pieces]) + "\n"


def article(template: str, results: Results, small: Mapping[str, Results]) -> str:
    """Fill the article's numbers and verdicts in.

    Args:
        template: the article's text, as a Jinja template.
        results: those of the large campaigns.
        small: those of each small campaign, by its name.

    Returns:
        The page, in Markdown.

    Raises:
        OutdatedArticleError: a condition that the text states with `holds` is false, or a result is missing.
    """

    def holds(condition: object, sentence: str) -> str:
        if not condition:
            raise OutdatedArticleError(f'The results no longer bear out the article\'s words "{sentence}".')
        return sentence

    def estimate(row: pd.Series, name: str, unit: str = "%", digits: int = 1) -> str:
        return with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"], unit, digits)

    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"estimate": estimate, "span": span}
    try:
        return environment.from_string(template).render(results=results, small=small, holds=holds)
    except (jinja2.UndefinedError, LookupError) as error:
        raise OutdatedArticleError(f"The article uses a result that no notebook reports: {error}.") from None
