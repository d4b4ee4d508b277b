"""What the first paper's notebooks study: some jobs' runs, a target, and the features to predict it from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from repro import bundle
from repro.errors import InputError, MissingRunsError, choices
from repro.papers.cpu_usage.table_parts import MIN_SIZES, SIZE, SIZE_GROUP, configurations_needed
from repro.runs.trace_reader import Traces

TASKS = ["mappers", "reducers"]
TOTAL_CPU = "total CPU"
PUBLISHED = bundle.ROOT / "data/published/rizvandi2012.csv"
PAPERS_INPUT_MB = 12_000
NEEDS_CAMPAIGN = "A plain table has no CPU traces. `make measure` records them for a benchmark job."
MAX_LINES = 8  # in one panel; a feature with more values is shown in bands
BANDS = 4


@dataclass(frozen=True)
class Study:
    """The runs of one or more jobs, sorted into the parts of the paper's protocol. `read_study` makes one.

    Attributes:
        traces: the campaign or table that the runs come from.
        runs: the succeeded runs. `job` is an ordered category, `part` is "grid", "unseen", "scaling",
            "unseen_size" or another part of a campaign, and `input_size` is in the unit of `size_label`.
        target: the column to predict. Cycles are in billions: `raw_gcycles` by the paper's formula, or `gcycles`.
        features: the columns to predict it from.
        quantity: the target in words, such as "total CPU".
        unit: the target's unit, or "".
        size_label: the label for an axis of `input_size`.
        is_split_at_random: whether the runs had no parts, so that the unseen configurations were drawn from them.
        notes: what was chosen for the user, as plain sentences.
        caveats: what was left out or makes the results doubtful, as plain sentences.
    """

    traces: Traces
    runs: pd.DataFrame
    target: str
    features: list[str]
    quantity: str = TOTAL_CPU
    unit: str = "10⁹ cycles"
    size_label: str = "Input (MB)"
    is_split_at_random: bool = False
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()

    @property
    def configuration(self) -> list[str]:
        """The columns in which the repeats of a configuration agree."""
        return ["job", SIZE_GROUP, *self.features]

    @property
    def is_papers_question(self) -> bool:
        """Whether this is total CPU against mappers and reducers, so that the paper's claims apply."""
        return self.quantity == TOTAL_CPU and sorted(self.features) == TASKS

    @property
    def paper(self) -> pd.DataFrame:
        """The paper's numbers for those of its jobs that are on the grid. It has no rows for another question."""
        published = pd.read_csv(PUBLISHED, index_col="job")
        jobs = self.runs.loc[self.runs["part"] == "grid", "job"] if self.is_papers_question else []
        return published[published.index.isin(jobs)]

    @property
    def has_every_paper_job(self) -> bool:
        """Whether the claims that compare the paper's three jobs can be judged."""
        return len(self.paper) == len(pd.read_csv(PUBLISHED))

    @property
    def has_papers_input(self) -> bool:
        """Whether each of the paper's jobs on the grid had its 12 GB of input, to within a tenth."""
        grid = self.part("grid")
        sizes = grid.loc[grid["job"].isin(self.paper.index), SIZE]
        return bool(sizes.between(0.9 * PAPERS_INPUT_MB, 1.1 * PAPERS_INPUT_MB).all())

    def label(self, name: str = "") -> str:
        """The label for an axis of the target, or of something in its unit, such as "Residual"."""
        text = name or self.quantity[0].upper() + self.quantity[1:]
        return f"{text} ({self.unit})" if self.unit else text

    def has_part(self, name: str) -> bool:
        """Tell whether any job has runs in a part."""
        return bool((self.runs["part"] == name).any())

    def part(self, name: str) -> pd.DataFrame:
        """Select the runs of a part. If there are none, a `MissingRunsError` says what to measure."""
        if not self.has_part(name):
            raise MissingRunsError(self.advice(name))
        return self.runs[self.runs["part"] == name]

    def advice(self, part: str) -> str:
        """Say what to measure for a part."""
        if part in ("grid", "unseen") and not self.features:
            return (
                "No numeric setting has three values or more. Run the job at several settings, as "
                "`repro measure` does, or name yours with the parameter features."
            )
        if part in ("grid", "unseen"):
            return (
                f"No job has {configurations_needed(self.features)} configurations of "
                f"{', '.join(self.features)} at one input size, with three values of each that do not all change "
                "together. Measure those, as `repro measure` does, or name other features."
            )
        if part == "scaling":
            return (
                f"Run one configuration at {MIN_SIZES} input sizes or more, and record each in input_bytes."
            )
        if part == "unseen_size":
            return "To test the model at other input sizes, run more configurations at sizes other than the grid's."
        return f'There are no runs of the part "{part}". `make measure` records them for the paper\'s jobs.'

    def require_samples(self) -> None:
        """Raise a `MissingRunsError` unless this is a campaign, which has each run's CPU trace."""
        if self.traces.is_table:
            raise MissingRunsError(NEEDS_CAMPAIGN)

    def require_phases(self) -> None:
        """Raise a `MissingRunsError` unless the study is of cycles against tasks, and has each phase's cycles."""
        self.require_samples()
        if not (self.is_papers_question and self.has_cycles(["map_gcycles", "reduce_gcycles"])):
            raise MissingRunsError(
                "The phases need cycles as the target, the features mappers and reducers, and runs with both phases."
            )

    def has_cycles(self, columns: Sequence[str]) -> bool:
        """Tell whether the target is cycles, and every run has a value above 0 in each of these columns."""
        return self.target in ("raw_gcycles", "gcycles") and all(
            name in self.runs and (self.runs[name] > 0).all() for name in columns
        )

    def with_target(self, column: str) -> Self:
        """The same study of another column in the same unit, such as "gcycles"."""
        return replace(self, target=column)

    def first_run(self, job: str) -> pd.Series:
        """A job's earliest run on the grid. For "" the job is TeraSort, as in the paper, or else the first."""
        grid = self.part("grid")
        jobs = list(grid["job"].sort_values().unique())
        job = job or ("TeraSort" if "TeraSort" in jobs else jobs[0])
        if job not in jobs:
            raise InputError(f'There is no job "{job}". {choices(job, jobs)}')
        return grid[grid["job"] == job].iloc[0]

    def with_lines(self, runs: pd.DataFrame, feature: str | None) -> pd.DataFrame:
        """Add the column `line` for `plots.lines`: the feature's value or band of values, or one line for None."""
        if feature is None:
            return runs.assign(line=pd.Categorical(["mean"] * len(runs)))
        values = runs[feature]
        groups = values if values.nunique() <= MAX_LINES else pd.qcut(values, BANDS, duplicates="drop")
        ends = values.groupby(groups, observed=True).agg(["min", "max"])
        names = {}
        for group, (low, high) in zip(ends.index, ends.to_numpy(), strict=True):
            names[group] = f"{low:.10g} {feature}" if low == high else f"{low:.10g} to {high:.10g} {feature}"
        return runs.assign(line=pd.Categorical(groups.map(names), list(names.values()), ordered=True))


def per_job(table: pd.DataFrame, measure: Callable[[pd.DataFrame], Any]) -> Any:
    """Apply `measure` to each job's rows. Numbers give a Series by job, and Series give a table."""
    return table.groupby("job", observed=True).apply(measure, include_groups=False)
