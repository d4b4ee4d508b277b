"""The traces that come with the package, reduced to the columns that the lessons use."""

from functools import cache
from pathlib import Path

import pandas as pd

from repro.files import ROOT
from repro.lottery import Lottery, implied_speeds, papers_shares
from repro.study import succeeded_runs
from repro.tables.columns import HADOOP_NAMES
from repro.traces import Traces, read_traces

# An assumption: a job takes this fraction less time on the fastest CPU model than on the slowest.
ASSUMED_TIME_SAVED = 0.3


@cache
def _traces(campaign: str) -> Traces:
    return read_traces(ROOT / "data" / campaign)


def cpu_runs() -> pd.DataFrame:
    """Load the succeeded runs of the first paper's campaign (Rizvandi et al. 2012).

    Returns:
        A row for each run, in the order of measurement. `gcycles` is the CPU usage in billions of cycles,
        corrected by the probe of the machine's speed. The other measurements are not corrected. `minute`
        is when the run started, counted from the first run.

    Example:
        wordcount = course.cpu_runs().query("job == 'WordCount'")
    """
    runs = succeeded_runs(_traces("cpu_usage")).astype({"job": str})
    runs = runs.assign(raw_gcycles=runs["cpu_cycles_raw"] / 1e9, gcycles=runs["cpu_cycles"] / 1e9)
    started = pd.to_datetime(runs["started_at"])
    minute = (started - started.min()).dt.total_seconds() / 60
    setting = ["run_id", "job", "part", "repeat", "mappers", "reducers", "cores", "input_mb"]
    measured = ["runtime_s", "map_end_s", "cpu_s", "probe_us", "raw_gcycles", "gcycles"]
    return runs[setting + measured].assign(minute=minute)


def samples(run: pd.Series) -> pd.DataFrame:
    """Load the CPU trace of one run.

    Args:
        run: a row of `cpu_runs()`.

    Returns:
        A row for each sample: its `machine`, its end `t_s`, its length `dt_s`, and the CPU time `cpu_s`
        that was used in it. All three are in seconds.

    Example:
        trace = course.samples(course.cpu_runs().iloc[0])
    """
    all_samples = _traces("cpu_usage").samples
    of_run = all_samples[all_samples["run_id"] == run["run_id"]]
    return of_run[["machine", "t_s", "dt_s", "cpu_s"]].reset_index(drop=True)


def clock_hz() -> float:
    """Look up the nominal clock rate of the machine on which `cpu_runs()` were measured.

    Returns:
        The rate in hertz.

    Example:
        cycles = course.cpu_runs()["cpu_s"] * course.clock_hz()
    """
    return _traces("cpu_usage").record["machines"]["local"]["clock_hz"]


def tuning_runs() -> pd.DataFrame:
    """Load the succeeded runs of the second paper's campaign (Pettijohn et al. 2014).

    Returns:
        A row for each run, with Hadoop's parameters and the corrected `runtime_s`. Runs with the same
        parameters and CPU class have the same name in `configuration`.

    Example:
        times = course.tuning_runs().pivot_table("runtime_s", "job", "configuration")
    """
    runs = succeeded_runs(_traces("uchampion")).astype({"job": str})
    runs["runtime_s"] = runs["runtime_corrected_s"]
    runs["input_share"] = (runs["input_mb"] / runs.groupby("job")["input_mb"].transform("max")).round(6)
    configuration_number = runs.groupby(["input_share", "cores", *HADOOP_NAMES, "cpu_model"]).ngroup()
    columns = ["job", "part", "input_mb", "cores", *HADOOP_NAMES, "cpu_model", "runtime_s"]
    return runs[columns].assign(configuration="c" + configuration_number.astype(str))


def lottery() -> pd.DataFrame:
    """Load the CPU models that a launch in US East could land on, from Pettijohn et al. 2014.

    Returns:
        A row for each CPU model, fastest first. `share` is its fraction of the launches, from the paper.
        `speed` is relative to the E5-2650, and is solved from the savings that the paper reports.

    Example:
        expected_launches = 1 / course.lottery()["share"]
    """
    us_east = Lottery(papers_shares().to_dict(), implied_speeds(ASSUMED_TIME_SAVED).to_dict())
    return pd.DataFrame({"share": us_east.shares, "speed": us_east.speeds})


def spark_log(slots: int) -> Path:
    """Find the event log of a Spark job whose tasks sleep.

    Args:
        slots: the number of task slots that it ran on: 2, 4, 8, 16 or 32.

    Returns:
        The path of the log, which is compressed with xz.
    """
    return ROOT / f"data/logs/nightly_local/{slots}_cores.xz"
