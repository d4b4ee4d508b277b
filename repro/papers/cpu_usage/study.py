"""The campaign's runs as the notebooks use them, and a description of its set-up."""

import pandas as pd

from repro.errors import InputError, choices
from repro.traces.reader import Traces

JOBS = {"wordcount": "WordCount", "exim": "Exim", "terasort": "TeraSort"}
PARTS = ["grid", "unseen", "scaling", "unseen_size", "cores"]
TASKS = ["mappers", "reducers"]
GIGA = {
    "gcycles": "cpu_cycles",
    "raw_gcycles": "cpu_cycles_raw",
    "map_gcycles": "map_cycles",
    "reduce_gcycles": "reduce_cycles",
}
GCYCLES = "Total CPU (10⁹ cycles)"


def succeeded(traces: Traces) -> pd.DataFrame:
    """The succeeded runs, with the jobs named and ordered as in the paper."""
    runs = traces.runs[traces.runs["status"] == "succeeded"]
    found = set(zip(runs["job"], runs["part"], strict=True))
    needed = {(job, part) for job in JOBS for part in PARTS}
    for job, part in sorted(found - needed):
        raise InputError(f'{traces.folder} has "{part}" runs of "{job}", which are not in this protocol.')
    for job, part in sorted(needed - found):
        raise InputError(
            f'{traces.folder} has no succeeded "{part}" run of {job}. See the errors in its runs.csv.'
        )
    job = pd.Categorical(runs["job"].map(JOBS), list(JOBS.values()), ordered=True)
    return runs.assign(job=job, **{name: runs[column] / 1e9 for name, column in GIGA.items()})


def first_run(runs: pd.DataFrame, job: str) -> pd.Series:
    """The job's earliest run on the grid."""
    if job not in JOBS.values():
        raise InputError(f'There is no job "{job}". {choices(job, JOBS.values())}')
    return runs[(runs["job"] == job) & (runs["part"] == "grid")].iloc[0]


def set_up(traces: Traces) -> pd.DataFrame:
    """Our set-up beside the paper's (section 4.1)."""
    record, runs = traces.record, succeeded(traces)
    hardware, versions, grid = record["hardware"], record["versions"], runs[runs["part"] == "grid"]
    clocks = ", ".join(f"{machine['clock_hz'] / 1e9:.2f} GHz" for machine in record["machines"].values())
    sizes = listed(grid.groupby("job", observed=True)["input_mb"].max(), "{:g} MB")

    def design(part: str) -> str:
        repeats = runs[runs["part"] == part].groupby(["job", *TASKS], observed=True).size()
        return f"{len(repeats) / len(JOBS):g} configurations × {repeats.median():g} runs"

    rows = {
        "Machines": (
            "20 Xen VMs on 5 servers, 3.00 GHz",
            f"{len(record['machines'])} with {hardware['cores']} cores, {hardware['cpu_model']}, {clocks}",
        ),
        "Hadoop": (
            "0.20.2, a cluster",
            f"{versions['hadoop']}, local runner in one warm JVM, {versions['java']}",
        ),
        "Input": ("12 GB", sizes),
        "Sampling": (
            "XenAPI, every 1 s",
            f"the JVM's CPU clock, every {record['settings']['sample_interval_s']} s",
        ),
        "Training, per job": ("64 configurations × 10 runs", design("grid")),
        "Testing, per job": ("30 configurations", design("unseen")),
        "All runs": ("", listed(traces.runs["status"].value_counts(), "{:,}")),
        "Measured": ("", f"{record['started'][:10]}, setting {record['settings']['protocol']['setting']}"),
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["paper", "ours"]).rename_axis("what")


def listed(values: pd.Series, form: str = "{:.1f}%") -> str:
    """Such as "WordCount 1.6%, Exim 2.3%"."""
    return ", ".join(f"{name} {'unknown' if pd.isna(v) else form.format(v)}" for name, v in values.items())


def span(values: pd.Series, form: str = "{:.1f}%") -> str:
    """Such as "1.6% to 2.3%"."""
    if values.isna().all():
        return "unknown"
    return " to ".join(dict.fromkeys(form.format(value) for value in (values.min(), values.max())))
