"""What a notebook reports. Each piece is shown in the notebook, and saved for RESULTS.md."""

import io
import json
import textwrap
from dataclasses import asdict
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from repro import files
from repro.report import markdown
from repro.report.claims import VERDICTS, Claim, require_evidence
from repro.report.results import CAVEAT, CLAIMS, PAPERS, SECTION, notebook_path


class Section:
    """One notebook's part of the results, saved in `out`. `notebook` is like "cpu_usage/1_method"."""

    def __init__(self, out: str | Path, notebook: str, title: str) -> None:
        self.out, self.notebook, self.campaign = Path(out), notebook, notebook.partition("/")[0]
        self._pieces: dict[str, str] = {}  # by name, so that running a cell again replaces its piece
        self._claims: dict[str, Claim] = {}
        self._add("title", f"### {title}\n\nFrom `{notebook_path(notebook)}`.")

    def say(self, text: str) -> None:
        """A paragraph that reads a result aloud."""
        self._add(text, text)
        display(Markdown(text))

    def caveat(self, text: str) -> None:
        """A warning to be read before the verdicts, on the page and in the terminal."""
        files.replace(self.out / CAVEAT, text)
        display(Markdown(f"**{markdown.text(text)}**"))

    def figure(
        self, name: str, figure: Figure, finding: str, *, runs: int = 0, evidence: str = "measured"
    ) -> None:
        """Save a figure with its finding as the title, and its evidence and any runs in the footer."""
        require_evidence(evidence)
        count = f", {runs:,} run{'' if runs == 1 else 's'}" if runs else ""
        self.diagram(name, figure, finding, f"Evidence: {evidence}{count}.")

    def diagram(self, name: str, figure: Figure, title: str, footer: str = "Diagram, no data.") -> None:
        figure.suptitle(textwrap.fill(title, 105), x=0.008, ha="left", fontsize=12, fontweight="bold")
        figure.supxlabel(f"{footer} {self.notebook}", x=0.008, ha="left", fontsize=8, color="0.35")
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        plt.close(figure)
        files.replace(self.out / f"{name}.png", png.getvalue())
        self._add(f"{name}.png", f"![{markdown.text(title)}]({self.campaign}/{name}.png)")
        display(Image(png.getvalue(), alt=title))

    def table(self, name: str, table: pd.DataFrame, caption: str, *, evidence: str = "measured") -> None:
        """Save a table as CSV, with its index as the first columns."""
        require_evidence(evidence)
        flat = table.reset_index()
        files.replace(
            self.out / f"{name}.csv", flat.to_csv(index=False, float_format="%.4g", lineterminator="\n")
        )
        body = markdown.table(list(flat.columns), flat.itertuples(index=False))
        link = f"[CSV]({self.campaign}/{name}.csv)"
        self._add(f"{name}.csv", f"{caption} Evidence: {evidence}. {link}\n\n{body}")
        display(Markdown(f"{caption}\n\n{body}"))

    def claim(
        self,
        id: str,
        claim: str,
        *,
        paper: str,
        ours: str,
        rule: str,
        holds: bool | None,
        evidence: str = "measured",
        headline: bool = False,
        of: str = "",
    ) -> None:
        """Judge a claim. `holds` is the outcome of the rule; None means that our set-up cannot test it.

        `of` is the paper's folder, for a notebook outside it.
        """
        require_evidence(evidence)
        id, verdict = f"{of or self.campaign}.{id.lower()}", VERDICTS[None if holds is None else bool(holds)]
        source, notebook = PAPERS[of or self.campaign], notebook_path(self.notebook)
        self._claims[id] = Claim(id, source, claim, paper, ours, evidence, verdict, notebook, rule, headline)
        files.replace(self.out / CLAIMS, json.dumps([asdict(each) for each in self._claims.values()]))
        line = f"> **{claim}: {verdict}.** Paper: {paper}. Ours ({evidence}): {ours}. Rule: {rule}."
        self._add(id, line)
        display(Markdown(line))

    def _add(self, name: str, piece: str) -> None:
        self._pieces[name] = piece
        files.replace(self.out / SECTION, "\n\n".join(self._pieces.values()) + "\n")
