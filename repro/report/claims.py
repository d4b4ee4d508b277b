"""A paper's claim, and our verdict on it."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from repro.errors import InputError, choices

EVIDENCE = {
    "measured": "real Hadoop jobs that this project ran",
    "emulated": "real jobs, with something standing in for hardware that we lack",
    "public": "other people's measurements on real clusters",
    "recomputed": "arithmetic on numbers that the paper prints",
    "simulated": "random draws from stated assumptions",
}
VERDICTS = {True: "reproduced", False: "not reproduced", None: "not testable"}
COLUMNS = ["id", "paper", "claim", "paper_value", "our_value", "evidence", "verdict", "notebook", "rule"]


@dataclass(frozen=True)
class Claim:
    """A row of claims.csv. The README repeats the `headline` ones."""

    id: str
    paper: str
    claim: str
    paper_value: str
    our_value: str
    evidence: str
    verdict: str
    notebook: str
    rule: str
    headline: bool = False


def require_evidence(kind: str) -> None:
    if kind not in EVIDENCE:
        raise InputError(f'"{kind}" is not a kind of evidence. {choices(kind, EVIDENCE)}')


def tally(claims: Sequence[Claim]) -> str:
    counts = Counter(claim.verdict for claim in claims)
    return (
        f"{len(claims)} claims: {', '.join(f'{counts[verdict]} {verdict}' for verdict in VERDICTS.values())}"
    )


def as_csv(claims: Sequence[Claim]) -> str:
    if twice := [name for name, count in Counter(claim.id for claim in claims).items() if count > 1]:
        raise InputError(f"Two notebooks judge the claim {twice[0]}. Give each claim its own id.")
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(asdict, claims))
    return text.getvalue()
