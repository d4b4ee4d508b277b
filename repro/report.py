"""What a notebook reports. Each piece is shown below its cell, and saved for the page of results."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from repro import files, plots
from repro.article import PAPERS, REPORT_FILE, as_csv, markdown_table, markdown_text
from repro.claims import NOT_TESTABLE, Comparison, deciding
from repro.errors import InputError, choices
from repro.metrics import Estimate

EVIDENCE = ("measured", "emulated", "public", "recomputed", "simulated")  # docs/papers.md defines them


class Report:
    """One notebook's figures, tables, findings and verdicts. Running a cell again replaces what it added.

    Args:
        out: the folder in which they are saved.
        notebook: the notebook's folder and name, such as "cpu_usage/1_cycles".
        title: its heading on the page of results.
        evidence: the kind of evidence of each piece that names none.

    Example:
        >>> report = Report("build/lab/demo", "cpu_usage/demo", "A demonstration")
        >>> report.table("errors", pd.DataFrame({"mape_pct": [3.1]}, index=["WordCount"]), "The error.")
    """

    def __init__(self, out: str | Path, notebook: str, title: str, evidence: str = "measured") -> None:
        self.out = Path(out)
        self.notebook = notebook
        self.evidence = evidence
        self._saved: dict[str, dict[str, Any]] = {}
        self._save("pieces", "title", f"## {title}")

    def say(self, text: str) -> None:
        """Add a paragraph of Markdown."""
        self._show(text, text)

    def note(self, *sentences: str) -> None:
        """Add sentences of plain text on what was chosen or left out. The terminal shows them too."""
        for sentence in sentences:
            self._save("notes", sentence, sentence)
            self.say(markdown_text(sentence))

    def finding(self, name: str, text: str) -> None:
        """Add something that we found, which gets no verdict.

        Args:
            name: a short name. It replaces an earlier finding of that name.
            text: a sentence or two of plain text.
        """
        self._save("findings", name, text)
        self._show(f"finding {name}", f"**Finding.** {markdown_text(text)}")

    def figure(self, name: str, figure: Figure, title: str, *, runs: int = 0, evidence: str = "") -> None:
        """Add a figure of data, with its evidence in the footer.

        Args:
            name: the file's name, without ".png".
            figure: the figure. It is closed afterwards.
            title: what the figure shows, in one sentence.
            runs: the number of runs behind it. 0 leaves the number out.
            evidence: "measured", "emulated", "public", "recomputed" or "simulated".
        """
        count = {0: "", 1: ", 1 run"}.get(runs, f", {runs:,} runs")
        self.diagram(name, figure, title, f"Evidence: {self._kind(evidence)}{count}.")

    def diagram(self, name: str, figure: Figure, title: str, footer: str = "Diagram, no data.") -> None:
        """Add a picture, as `figure` does, with any text below it."""
        png = plots.as_png(figure, title, f"{footer} {self.notebook}")
        files.replace(self.out / f"{name}.png", png)
        self._save("pieces", f"{name}.png", f"![{markdown_text(title)}]({name}.png)")
        display(Image(png, alt=title))

    def table(self, name: str, table: pd.DataFrame, caption: str, *, evidence: str = "") -> None:
        """Add a table, and save it as CSV with four significant digits.

        Args:
            name: the file's name, without ".csv".
            table: the table. Its index becomes the first columns. A column `x` of estimates is shown with their
                intervals, and saved as `x`, `x_low` and `x_high`.
            caption: the text above it, in Markdown.
            evidence: as for `figure`.
        """
        shown = table.reset_index().rename(columns=str)
        saved = pd.DataFrame([_with_interval_ends(row) for row in shown.to_dict("records")])
        files.replace(self.out / f"{name}.csv", as_csv(saved))
        self._save(
            "tables", name, {"index": list(shown)[: table.index.nlevels], "rows": saved.to_dict("records")}
        )

        caption = f"{caption} Evidence: {self._kind(evidence)}."
        body = markdown_table(shown.map(lambda cell: cell.text("") if isinstance(cell, Estimate) else cell))
        self._save("pieces", f"{name}.csv", f"{caption} [CSV]({name}.csv)\n\n{body}")
        display(Markdown(f"{caption}\n\n{body}"))

    def claim(
        self,
        id: str,
        claim: str,
        ours: Mapping[str, Estimate],
        *,
        paper: str,
        rule: str,
        settle: str,
        above: float = -math.inf,
        below: float = math.inf,
        noise_floors: Mapping[str, float] | None = None,
        unit: str = "%",
        beside: str = "",
        evidence: str = "",
    ) -> None:
        """Add a paper's claim, and judge it.

        Args:
            id: a short name that no other claim of the paper has.
            claim: what the paper claims, in one sentence.
            ours: our figures, by what each is. All must pass. With none, the claim is not testable.
            paper: the paper's figure, as text.
            rule: the rule, in words.
            settle: what would settle the claim, if these runs do not.
            above: the bound above which the claim holds.
            below: the bound below which it holds.
            noise_floors: for figures that are errors, those of a perfect model, under the same names.
            unit: the text that follows a figure.
            beside: a finding to show after our figure. It does not change the verdict.
            evidence: as for `figure`.
        """
        folder = self.notebook.partition("/")[0]
        row: dict[str, Any] = {
            "id": f"{folder}.{id}",
            "paper": PAPERS[folder],
            "claim": claim,
            "paper_value": paper,
            "our_value": f"it needs {settle}",
            "evidence": self._kind(evidence),
            "verdict": NOT_TESTABLE,
            "notebook": f"notebooks/papers/{self.notebook}.ipynb",
            "rule": rule,
            "primary": True,
        }
        floors = noise_floors or {}
        comparisons = [
            Comparison(name, ours[name], above, below, floors.get(name, math.nan)) for name in ours
        ]
        if comparisons:
            decisive = deciding(comparisons)
            row["verdict"] = decisive.verdict
            row["our_value"] = f"{decisive.quantity} is {decisive.ours.text(unit)}{beside and '; '}{beside}"
            row["quantity"] = decisive.quantity
            row["value"] = decisive.ours.value
            row["low"], row["high"] = decisive.ours.interval
            row["doubt"] = decisive.doubt
            row["settle"] = decisive.doubt and settle
        self._save("claims", id, row)

        text = f"Paper: {paper}. Rule: {rule}. Ours ({row['evidence']}): {row['our_value']}."
        if row.get("doubt"):
            text += f" Undecided because {row['doubt']}. It needs {settle}."
        self._show(f"claim {id}", f"> **{markdown_text(claim)}: {row['verdict']}.** {markdown_text(text)}")

    def _kind(self, evidence: str) -> str:
        kind = evidence or self.evidence
        if kind not in EVIDENCE:
            raise InputError(f'"{kind}" is not a kind of evidence. {choices(kind, EVIDENCE)}')
        return kind

    def _show(self, name: str, text: str) -> None:
        self._save("pieces", name, text)
        display(Markdown(text))

    def _save(self, kind: str, name: str, value: Any) -> None:
        self._saved.setdefault(kind, {})[name] = value
        files.replace(self.out / REPORT_FILE, json.dumps(self._saved, default=str))


def _with_interval_ends(row: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each estimate in a table's row by its value and the ends of its interval."""
    cells = {}
    for name, cell in row.items():
        if isinstance(cell, Estimate):
            cells[name] = cell.value
            cells[f"{name}_low"], cells[f"{name}_high"] = cell.interval
        else:
            cells[name] = cell
    return cells
