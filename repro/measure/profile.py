"""A campaign of the user's own command. The runs table is its only record, so repeating it resumes it."""

import hashlib
import json
import random
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from tqdm import tqdm

from repro.engines.command import Command
from repro.errors import InputError
from repro.measure.plan import now
from repro.plan.suggest import suggest
from repro.runs.cells import typed
from repro.runs.columns import NEVER_FEATURES, folded
from repro.runs.writing import add_runs, stored_runs

Values = Mapping[str, str]


@dataclass(frozen=True)
class Profile:
    command: Command
    job: str
    grid: Mapping[str, Sequence[str]]
    path: Path
    timeout_s: float
    seed: int = 0

    def __post_init__(self) -> None:
        for name in set(map(folded, self.grid)) & set(NEVER_FEATURES):
            raise InputError(f"{name} is a column of the results, so the grid cannot have it.")
        self.command.check(self.grid)

    def measure(self, repeats: int, budget: int | None = None, goal: str = "accuracy") -> pd.DataFrame:
        """Make the runs that the table lacks: all, or up to `budget` as `suggest` chooses. Returns this plan's rows."""
        settings = [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]
        plan = {self._run_id(values, n): (values, n) for n in range(1, repeats + 1) for values in settings}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path.with_name(f".{self.path.name}.profile.lock"), timeout=0):
                done = self._done(plan)
                order = (
                    self._shuffled(plan, set(done["run_id"]))
                    if budget is None
                    else self._suggested(plan, budget, goal)
                )
                total = min(budget or len(plan), len(plan))
                for run_id in tqdm(
                    order,
                    "Measuring",
                    total,
                    initial=len(done),
                    unit="run",
                    mininterval=0.5 if sys.stderr.isatty() else 15,
                ):
                    self._run(run_id, *plan[run_id])
        except Timeout:
            raise InputError(f"Another profile is measuring into {self.path} right now.") from None
        return self._done(plan)

    def _run_id(self, values: Values, repeat: int) -> str:
        what = json.dumps([self.job, self.command.identity(), values], sort_keys=True)
        return f"run-{hashlib.sha256(what.encode()).hexdigest()[:12]}-{repeat}"

    def _done(self, plan: Mapping[str, Any]) -> pd.DataFrame:
        runs = stored_runs(self.path)
        return runs[runs["run_id"].isin(plan)]

    def _shuffled(self, plan: Mapping[str, Any], done: set[str]) -> Iterator[str]:
        """In random order, the host's slow spells fall on all settings alike."""
        return (
            run_id for run_id in random.Random(self.seed).sample(list(plan), len(plan)) if run_id not in done
        )

    def _suggested(self, plan: Mapping[str, tuple[Values, int]], budget: int, goal: str) -> Iterator[str]:
        table = pd.DataFrame([values for values, _ in plan.values()], list(plan)).apply(
            lambda c: typed(list(c))
        )
        while len(done := self._done(plan).set_index("run_id")) < min(budget, len(plan)):
            runs = table.loc[done.index].join(done.reindex(columns=["status", "runtime_s"]))
            waiting = table.drop(done.index).drop_duplicates()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "More runs are unlikely")
                ranked = suggest(runs, waiting, "runtime_s", list(self.grid), goal=goal, seed=self.seed)
            if not ranked["worth_running"].any() and (runs["status"] == "succeeded").any():
                tqdm.write(f"Stopping after {len(done)} runs: more are unlikely to pay.", file=sys.stderr)
                return
            yield ranked.index[0]

    def _run(self, run_id: str, values: Values, repeat: int) -> None:
        started, result = now(), self.command.run(values, self.timeout_s)
        # The command's last words may hold a secret, so they are shown and not stored.
        said, cells = (
            result.pop("said", ""),
            {name: typed(self.grid[name])[self.grid[name].index(v)] for name, v in values.items()},
        )
        row = {
            "run_id": run_id,
            "job": self.job,
            "status": None,
            "started_at": started,
            "repeat": repeat,
            **cells,
        }
        add_runs(self.path, pd.DataFrame([row | dict.fromkeys(["runtime_s", "cpu_s", "error"]) | result]))
        if result["status"] != "succeeded":
            setting = ", ".join(f"{name}={value}" for name, value in values.items())
            tqdm.write(f"{setting} {result['status']}: {result['error']}. {said}".strip(), file=sys.stderr)
