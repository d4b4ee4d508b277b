"""Ask about made-up fleets whose laws are known: how right is each figure, and how does the time grow with the jobs?

python benchmarks/fleet.py [JOBS [SEED]]
"""

import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import repro

DAYS = 90
START = pd.Timestamp("2026-09-03 01:00")  # a Thursday
USD_PER_NODE_HOUR = 0.4
NOISE = 0.04
RETRIED_SHARE = 0.03
FAILED_SHARE = 0.005
MAX_RATIOS = {(12, 1): 4, (120, 12): 10}  # of the times for two numbers of jobs


@dataclass(frozen=True)
class Law:
    """time = slowdown × (start-up + work × input / nodes + coordination × nodes). The input grows in a line."""

    startup_s: float
    work_s_per_gb: float
    coordination_s: float
    first_gb: float
    daily_growth: float
    monday_ratio: float
    slowdown: float
    slowdown_day: int
    old_nodes: int
    nodes: int
    runs_a_day: int
    slack: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Law":
        """Draw a job that takes about an hour, of which up to two fifths do not depend on the nodes."""
        nodes = int(rng.choice([6, 8, 12, 16, 24, 32]))
        first_gb = rng.uniform(100, 2000)
        fixed_s = rng.uniform(100, 1400)
        return cls(
            startup_s=0.8 * fixed_s,
            work_s_per_gb=(3600 - fixed_s) * nodes / first_gb,
            coordination_s=0.2 * fixed_s / nodes,
            first_gb=first_gb,
            daily_growth=rng.choice([0, 0.002, 0.006]),
            monday_ratio=rng.choice([1, 1, 1.3]),
            slowdown=rng.choice([1, 1, 1, 1.5]),
            slowdown_day=int(rng.integers(40, 80)),
            old_nodes=int(rng.choice([nodes, nodes, nodes // 2])),
            nodes=nodes,
            runs_a_day=int(rng.choice([1, 1, 1, 2])),
            slack=rng.choice([0.9, 1.2, 1.6, 3]),
        )

    def input_gb(self, day: np.ndarray) -> np.ndarray:
        """The typical input on some days."""
        return (
            self.first_gb * (1 + self.daily_growth * day) * np.where(day // 1 % 7 == 4, self.monday_ratio, 1)
        )

    def seconds(self, input_gb: np.ndarray, nodes: np.ndarray | float) -> np.ndarray:
        """The typical time at today's speed."""
        return self.slowdown * (
            self.startup_s + self.work_s_per_gb * input_gb / nodes + self.coordination_s * nodes
        )

    @property
    def deadline_s(self) -> float:
        """A multiple of today's time on the slowest day."""
        return self.slack * self.seconds(self.input_gb(np.arange(DAYS - 7, DAYS)), self.nodes).max()

    def month_usd(self, nodes: float) -> float:
        """The bill for a month like the last five weeks, at today's speed. A failed try takes a third of a run."""
        hours = self.seconds(self.input_gb(np.arange(DAYS - 35, DAYS)), nodes).mean() / 3600
        return 30.44 * self.runs_a_day * hours * nodes * USD_PER_NODE_HOUR * (1 + RETRIED_SHARE / 3)

    def miss_day(self, nodes: float) -> float:
        """The first day on which a typical run on the slowest weekday would be late, or NaN in two years."""
        days = np.arange(DAYS - 1, DAYS + 730)
        peak_gb = self.first_gb * (1 + self.daily_growth * days) * self.monday_ratio
        late = days[self.seconds(peak_gb, nodes) > self.deadline_s]
        return late[0] if len(late) else np.nan

    def runs(self, name: str, rng: np.random.Generator) -> pd.DataFrame:
        """The job's rows of a scheduler's export, with the tries that failed."""
        day = np.arange(0, DAYS, 1 / self.runs_a_day)
        input_gb = self.input_gb(day) * rng.lognormal(0, 0.02, len(day))
        nodes = np.where(day < 45, self.old_nodes, self.nodes)
        seconds = self.seconds(input_gb, nodes) * rng.lognormal(0, NOISE, len(day))
        seconds /= np.where(day < self.slowdown_day, self.slowdown, 1)
        runs = pd.DataFrame(
            {"job": name, "run_id": day, "try_number": 1, "nodes": nodes, "input_gb": input_gb}
        )
        runs["started_at"] = START + pd.to_timedelta(day, unit="D")
        runs["runtime_s"] = seconds
        runs["status"] = np.where(rng.random(len(day)) < FAILED_SHARE, "failed", "succeeded")
        runs["sla_minutes"] = self.deadline_s / 60
        first_tries = runs[rng.random(len(day)) < RETRIED_SHARE].assign(status="failed")
        first_tries["runtime_s"] /= 3
        runs.loc[first_tries.index, "try_number"] = 2
        runs.loc[first_tries.index, "started_at"] += pd.to_timedelta(
            first_tries["runtime_s"].round(), unit="s"
        )
        return pd.concat([first_tries, runs]).sort_values("started_at")


def made_up_fleet(jobs: int, seed: int) -> tuple[pd.DataFrame, dict[str, Law]]:
    """Make the runs of some jobs, and give each job's law."""
    rng = np.random.default_rng(seed)
    laws = {f"job_{number}": Law.draw(rng) for number in range(jobs)}
    return pd.concat([law.runs(name, rng) for name, law in laws.items()], ignore_index=True), laws


def beside_the_truth(jobs: int, seed: int) -> pd.DataFrame:
    """Give the result of `repro.fleet`, with the true value of each figure."""
    runs, laws = made_up_fleet(jobs, seed)
    with warnings.catch_warnings(action="ignore", category=repro.ReproWarning):
        table = repro.fleet(runs, deadline_s="sla_minutes", prices=USD_PER_NODE_HOUR)
    truths = []
    for row in table.itertuples():
        law = laws[row.job]
        true_s = law.seconds(row.input_gb, row.nodes)
        in_time = stats.norm.cdf(np.log(law.deadline_s / true_s / np.array([1, 4 / 3])) / NOISE)
        truths.append(
            {
                "true_today": f"{law.nodes} nodes",
                "true_month_usd": law.month_usd(law.nodes),
                "true_saving_usd": law.month_usd(law.nodes) - law.month_usd(row.nodes),
                "true_s": true_s,
                "true_chance": (1 - FAILED_SHARE) * in_time @ [1 - RETRIED_SHARE, RETRIED_SHARE],
                "true_miss_day": law.miss_day(row.nodes),
                "true_today_miss_day": law.miss_day(law.nodes),
            }
        )
    days = {
        name: (pd.to_datetime(table[name]) - START.normalize()).dt.days
        for name in ("misses_on", "today_misses_on")
    }
    return table.join(pd.DataFrame(truths)).assign(
        miss_day=days["misses_on"], today_miss_day=days["today_misses_on"]
    )


def print_accuracy(table: pd.DataFrame) -> None:
    """Print how far each figure is from the truth."""
    month_errors = (table["month_usd"] / table["true_month_usd"] - 1).abs()
    print(
        f"Today's cluster is right for {(table['today'] == table['true_today']).sum()} of {len(table)} jobs."
    )
    print(
        f"The bill is off by {table['month_usd'].sum() / table['true_month_usd'].sum() - 1:+.1%}, "
        f"and a job's by a median of {month_errors.median():.1%} and at most {month_errors.max():.1%}."
    )
    chosen = table[table["recommended"]]
    print(
        f"{len(chosen)} jobs get a cluster, and {(chosen['true_chance'] >= 0.9).sum()} of those are truly 90% sure."
    )
    for label, some in chosen.groupby(np.where(chosen["untried"].isna(), "tried", "untried")):
        error = (some["predicted_s"] / some["true_s"] - 1).abs().median()
        inside = some["true_s"].between(some["low_s"], some["high_s"]).sum()
        cheaper = some[some["saving_usd"] > 0]
        print(
            f"On {len(some)} {label} clusters, the time is off by a median of {error:.1%}, "
            f"and {inside} intervals hold it. They promise savings of ${cheaper['saving_usd'].sum():,.0f}, "
            f"which are ${cheaper['true_saving_usd'].sum():,.0f}."
        )
    for label, rows, column in [("today's", table, "today_miss_day"), ("the chosen", chosen, "miss_day")]:
        is_soon = rows[f"true_{column}"] < DAYS + 180
        errors = (rows[column] - rows[f"true_{column}"])[is_soon].abs()
        false_dates = (rows[column].notna() & rows[f"true_{column}"].isna()).sum()
        print(
            f"Of {is_soon.sum()} jobs that miss within 180 days on {label} cluster, {errors.count()} get a date, "
            f"which is off by a median of {errors.median():.0f} days and at most {errors.max():.0f}. "
            f"{false_dates} that never miss get one."
        )


def command_seconds(jobs: int) -> float:
    """Time `repro recommend` on a fleet."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fleet.csv"
        made_up_fleet(jobs, seed=1)[0].to_csv(path, index=False)
        flags = ["--deadline", "sla_minutes", "--price", str(USD_PER_NODE_HOUR)]
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "repro", "recommend", path, *flags], check=True, capture_output=True
        )
        return time.perf_counter() - started


def main(jobs: int = 120, seed: int = 2000) -> int:
    """Print the figures, and return the exit status."""
    print_accuracy(beside_the_truth(jobs, seed))
    seconds = {count: command_seconds(count) for count in (1, 12, 120)}
    is_too_slow = False
    for (more, fewer), limit in MAX_RATIOS.items():
        ratio = seconds[more] / seconds[fewer]
        print(
            f"{more} jobs / {fewer}: {seconds[more]:.1f} s / {seconds[fewer]:.1f} s = {ratio:.1f} (limit {limit})"
        )
        is_too_slow |= ratio > limit
    return int(is_too_slow)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
