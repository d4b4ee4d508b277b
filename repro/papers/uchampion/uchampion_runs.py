"""The runs of the campaign "uchampion" as the notebooks use them, their cells, and a table of the set-up."""

import numpy as np
import pandas as pd
from scipy import stats

from repro.papers.setup_tables import describe_host, side_by_side
from repro.papers.study_columns import runs_by_job
from repro.papers.uchampion.study_design import CLASSES, CONFIGURATION, JOBS, PAPER_DESIGN, PARAMETERS, Design
from repro.report.phrases import listed
from repro.report.verdicts import LEVEL
from repro.runs.trace_reader import Traces

FEATURES = ["input_share", "cores", *PARAMETERS, "cpu_model"]
SHARE_DECIMALS = 6  # so that one share is the same number for every job, whatever its division rounds to

# Their machines really differ in speed, which the probe's correction would blur. So their times stay as measured.
ON_REAL_HARDWARE = ("cpus", "neighbours")

PAPER_SETUP = {
    "Machines": "m1.small VMs on EC2",
    "Cluster": "2 to 10 nodes",
    "CPU models": "4 kinds of Xeon",
    "Hadoop": "1.1.2, a cluster",
    "Full input": "20 GB",
    "Configurations": "not stated",
}


def succeeded_runs(traces: Traces, corrected: bool = True) -> pd.DataFrame:
    """The succeeded runs of a campaign. The paper's jobs come first, with its names for them.

    Args:
        traces: the campaign, from `read_traces`.
        corrected: whether `runtime_s` and `cpu_s` are corrected for the host's drifting speed, or raw.

    Returns:
        The runs. `input_share` is a run's input as a fraction of its job's full input.

    Raises:
        MissingRunsError: no run succeeded.
    """
    runs = runs_by_job(traces, JOBS)
    tested_mb = runs["input_mb"].where(runs["part"].isin(["default", "pool"]))
    full_mb = tested_mb.groupby(runs["job"], observed=True).transform("max")
    full_mb = full_mb.fillna(runs.groupby("job", observed=True)["input_mb"].transform("max"))
    runs = runs.assign(input_share=(runs["input_mb"] / full_mb).round(SHARE_DECIMALS))
    if corrected and traces.record["campaign"] not in ON_REAL_HARDWARE:
        return runs.assign(runtime_s=runs["runtime_corrected_s"], cpu_s=runs["cpu_corrected_s"])
    return runs


def cell_means(runs: pd.DataFrame, *parts: str, design: Design = PAPER_DESIGN) -> pd.DataFrame:
    """Average the repeats of each cell: one job at one configuration on one class.

    Args:
        runs: the runs of a study.
        *parts: the parts to take, such as "default" and "pool".
        design: the study's design.

    Returns:
        One row for each cell, with a `cell_id` and a `configuration_id`. `actual_s` and `sd` are the mean and
        the standard deviation of its target, and `runs` is the number of its repeats. `relative_se` is the
        mean's standard error as a fraction of the mean, from all the repeats of the job. It is NaN with none.
    """
    in_parts = runs[runs["part"].isin(parts)]
    values = in_parts.groupby(["part", "job", *design.features], observed=True)[design.target]
    cells = values.agg(actual_s="mean", sd="std", runs="size").reset_index()
    return cells.assign(
        cell_id=cells.index,
        configuration_id=cells.groupby(design.configuration).ngroup(),
        relative_se=_relative_sd(cells) / np.sqrt(cells["runs"]),
    )


def _relative_sd(cells: pd.DataFrame) -> pd.Series:
    """Each job's pooled spread between repeats, widened as Student's t widens an interval from few of them."""
    degrees = cells["runs"] - 1
    squares = degrees * (cells["sd"] / cells["actual_s"]) ** 2
    job_degrees = degrees.groupby(cells["job"], observed=True).transform("sum").replace(0, np.nan)
    variance = squares.groupby(cells["job"], observed=True).transform("sum") / job_degrees
    quantile = (1 + LEVEL) / 2
    return np.sqrt(variance) * stats.t.ppf(quantile, job_degrees) / stats.norm.ppf(quantile)


def fastest_first(runs: pd.DataFrame, design: Design) -> list[str]:
    """Order the classes by how their runs compare with the others of the same job and configuration."""
    logarithm = np.log(runs[design.target])
    same_work = [runs[name] for name in ["job", *design.configuration]]
    excess = logarithm - logarithm.groupby(same_work, observed=True).transform("mean")
    return list(excess.groupby(runs[design.machine]).mean().sort_values(kind="stable").index)


def setup_table(traces: Traces) -> pd.DataFrame:
    """Our set-up beside that of Pettijohn et al. 2014 (section 4.1).

    Args:
        traces: the campaign, from `read_traces`.

    Returns:
        A table of text, with the columns `paper` and `ours`.
    """
    runs = succeeded_runs(traces)
    full_mb = runs[runs["input_share"] == 1].groupby("job", observed=True)["input_mb"].max()
    columns = [name for name in CONFIGURATION if name in runs]
    configurations = runs.drop_duplicates(columns)["part"].value_counts()
    classes = runs["cpu_model"].dropna().unique() if "cpu_model" in runs else []
    is_emulated = len(classes) > 0 and set(classes) <= set(CLASSES)
    emulated = f"{len(classes)} classes, emulated by limiting the JVM's compiler"
    ours = {
        "Cluster": f"{runs['cores'].min():g} to {runs['cores'].max():g} task slots, a core each",
        "CPU models": emulated if is_emulated else ", ".join(classes),
        "Full input": listed(full_mb, "{:g} MB"),
        "Configurations": listed(configurations, "{}"),
    }
    return side_by_side(PAPER_SETUP, ours | describe_host(traces))
