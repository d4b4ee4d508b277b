"""The runs as the first paper's notebooks use them, and a table of their set-up."""

import pandas as pd

from repro.papers import study_columns
from repro.papers.cpu_usage.study import Study
from repro.papers.cpu_usage.table_parts import SIZE
from repro.papers.setup_tables import describe_host, side_by_side
from repro.report.phrases import listed, span
from repro.runs.trace_reader import Traces

JOBS = {"wordcount": "WordCount", "exim": "Exim", "terasort": "TeraSort"}
# Each column of cycles, and the column that gives it in billions.
IN_BILLIONS = {
    "cpu_cycles": "gcycles",
    "cpu_cycles_raw": "raw_gcycles",
    "map_cycles": "map_gcycles",
    "reduce_cycles": "reduce_gcycles",
}

PAPER_SETUP = {
    "Machines": "20 Xen VMs on 5 servers, 3.00 GHz",
    "Hadoop": "0.20.2, a cluster",
    "Input": "12 GB",
    "Sampling": "XenAPI, every 1 s",
    "Training, per job": "64 configurations × 10 runs",
    "Testing, per job": "30 configurations",
}


def succeeded_runs(traces: Traces) -> pd.DataFrame:
    """The succeeded runs, with the paper's jobs named and ordered as in the paper.

    Args:
        traces: a campaign or a table, from `read_traces`.

    Returns:
        The runs. A campaign gets four more columns in billions of cycles. `raw_gcycles` is the total by the
        paper's formula, and `map_gcycles` and `reduce_gcycles` are its two phases. `gcycles` is the total,
        corrected for the host's drifting speed. A table gets those that it has the cycles for.

    Raises:
        MissingRunsError: no run succeeded.
    """
    runs = study_columns.runs_by_job(traces, JOBS)
    for name, billions in IN_BILLIONS.items():
        if name in runs:
            runs[billions] = pd.to_numeric(runs[name], errors="coerce") / 1e9
    return runs


def setup_table(study: Study) -> pd.DataFrame:
    """The set-up, beside that of Rizvandi et al. 2012 (section 4.1) if some job is one of the paper's.

    Args:
        study: the result of `read_study`.

    Returns:
        A table of text, with the column `ours`, and perhaps `paper`.
    """
    traces = study.traces
    ours = {}
    if study.has_part("grid"):
        if study.size_label.endswith("(MB)"):
            input_mb = study.part("grid").groupby("job", observed=True)[SIZE].median()
            ours["Input"] = listed(input_mb, "{:,.5g} MB")
        ours["Training, per job"] = _describe_design(study, "grid")
        ours["Testing, per job"] = _describe_design(study, "unseen")
    if traces.is_table:
        ours["All runs"] = f"{len(traces.runs):,}, in {traces.folder.name}"
    else:
        ours["Sampling"] = (
            f"{_sampled_from(traces)}, every {traces.record['settings']['sample_interval_s']} s"
        )
        ours |= describe_host(traces)
    table = side_by_side(PAPER_SETUP, ours)
    return table.loc[list(ours), ["ours"]] if study.paper.empty else table


def _sampled_from(traces: Traces) -> str:
    if traces.record["campaign"] == "yarn_large":
        return "the cluster's processes"
    return "the tasks' counters" if "runner" in traces.record["versions"] else "the JVM's CPU clock"


def _describe_design(study: Study, part: str) -> str:
    repeats = study.part(part).groupby(study.configuration, observed=True).size()
    configurations = repeats.groupby("job", observed=True).size()
    noun = "run" if repeats.median() == 1 else "runs"
    return f"{span(configurations, '{:g}')} configurations × {repeats.median():g} {noun}"
