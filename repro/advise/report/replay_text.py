"""What `repro replay` says about a log, in sentences and tables."""

import warnings

import numpy as np
import pandas as pd

from repro.advise.models.replay import time_spent
from repro.advise.models.replay.replayed import SIZES, Replayed
from repro.advise.models.replay.task_log import TaskLog
from repro.advise.plan.prices import driver_nodes, held_share
from repro.advise.words import duration_text, number, usd_text
from repro.cost import SECONDS_PER_HOUR

MIN_GAIN = 0.05  # a larger cluster that saves a smaller fraction of the time buys nothing
MAX_STAGES = 8  # that get a row of their own; the others share one
MAX_FINDINGS = 4
MAX_LONGER = 0.25  # a smaller cluster is named if it takes at most this much longer,
MIN_CHEAPER = 0.2  # and costs at least this much less
MAX_NAME_CHARS = 48
DRIVER = "the driver (no task running)"
IDLE = "idle slots"


def logged_run(fitted: Replayed) -> str:
    """Describe the latest log in one sentence."""
    log = fitted.log
    runs = fitted.runs
    name = runs["job"].iloc[-1]
    tasks = sum(len(stage.launch_s) for stage in log.stages)
    cluster = _counted(log.slots, "task slots")
    if fitted.unit != "cores":
        cluster = f"{_counted(getattr(log, fitted.unit), fitted.unit)} with {cluster} in all"
    latest = f" This is the latest of {len(runs)} logs, which are all used." if len(runs) > 1 else ""
    return (
        f"{_shortened(name) if pd.notna(name) else 'The job'} took {number(log.runtime_s)} s on {cluster}: "
        f"{_counted(tasks, 'tasks')} in {_counted(len(log.stages), 'stages')}.{latest}"
    )


def knee(fitted: Replayed, asked: pd.DataFrame) -> str:
    """Say past which size more buys nothing, among the sizes that were asked for and the usual ones."""
    unit = fitted.unit
    sizes = sorted({*fitted.sizes(), *map(int, fitted.count(asked, unit))})
    configs = pd.DataFrame({unit: sizes})
    if "input_bytes" in asked:
        configs["input_bytes"] = asked["input_bytes"].iloc[0]
    with warnings.catch_warnings(action="ignore"):  # the table has given them
        times_s = fitted.predict(configs)
    enough = sizes[(times_s * (1 - MIN_GAIN) <= times_s.min()).argmax()]
    if enough == sizes[-1]:
        return f"More {unit} still help at {enough:,}, the most that were replayed."
    reason = f"no size up to {sizes[-1]:,} is {MIN_GAIN:.0%} faster"
    return f"Past {_counted(enough, unit)}, more buys almost nothing: {reason}."


def size_column(table: pd.DataFrame) -> str:
    """Name the column by which a table of configurations gives the cluster's size."""
    return next(name for name in SIZES if name in table)


def time_table(log: TaskLog) -> pd.DataFrame:
    """Split the run's time among the driver, the stages and idle slots.

    Returns:
        A row for each part, whose `seconds` add up to the run's. A stage's are its tasks' time over the slots.
        The index is a stage's position in the log, and negative for the other parts.
    """
    stages = time_spent.stage_table(log)
    stages["part"] = "stage " + stages["stage"].map(_shortened)
    largest = stages.nlargest(MAX_STAGES, "span_s").sort_index()
    others = stages.drop(largest.index)
    rest = {-1: (DRIVER, time_spent.driver_s(log)), -2: (IDLE, time_spent.idle_s(log))}
    if len(others):
        rest = {-3: (_counted(len(others), "other stages"), others["share_s"].sum()), **rest}
    table = pd.concat([largest, pd.DataFrame.from_dict(rest, orient="index", columns=["part", "share_s"])])
    table["seconds"] = table["share_s"]
    table["share"] = (table["seconds"] / log.runtime_s).map("{:.0%}".format)
    return table[["part", "seconds", "share", "tasks", "median_task_s", "longest_task_s"]]


def what_to_change(fitted: Replayed, usd_per_hour: float | None) -> pd.DataFrame:
    """List the few findings that matter, each with `saving_usd` at the logged cluster's price, and as a `text`."""
    table = fitted.findings().head(MAX_FINDINGS)
    table["saving_usd"] = table["saving_s"] * (usd_per_hour or np.nan) / SECONDS_PER_HOUR
    texts = []
    for finding in table.itertuples():
        dollars = f" and {usd_text(finding.saving_usd)}" if usd_per_hour else ""
        gain = f"about {duration_text(round(finding.saving_s))}{dollars} less"
        if finding.saving_s < 1:
            gain = "hardly any less time"
        texts.append(f"{finding.fact} {finding.change}: {gain}. {finding.advice}")
    return table.assign(text=texts)


def smaller_cluster(fitted: Replayed) -> str:
    """Name a smaller cluster that is much cheaper and not much slower than the logged one, if there is one."""
    unit = fitted.unit
    logged = getattr(fitted.log, unit)
    sizes = np.array([size for size in fitted.sizes() if size <= logged])
    with warnings.catch_warnings(action="ignore"):  # the table has given them
        times_s = fitted.predict({unit: sizes})
        is_known = ~np.array(list(map(bool, fitted.assumed({unit: sizes}))))
    longer = times_s / times_s[-1] - 1
    drivers = driver_nodes(fitted.runs)
    cheaper = 1 - (1 + longer) * (sizes + drivers) / (logged * held_share(fitted.runs[-1:]) + drivers)
    fits = np.flatnonzero((longer <= MAX_LONGER) & (cheaper >= MIN_CHEAPER) & is_known)
    if len(fits) == 0:
        return ""
    best = fits[cheaper[fits].argmax()]
    cluster = f"a cluster of {_counted(sizes[best], unit)}"
    if unit == "executors" or fitted.log.nodes == fitted.log.executors:
        setting = (
            "--conf spark.dynamicAllocation.maxExecutors=" if fitted.log.is_dynamic else "--num-executors "
        )
        cluster = f"{setting}{sizes[best]}"
    time = f"takes {longer[best]:.0%} longer" if round(longer[best], 2) > 0 else "takes no longer"
    return f"As the job is, {cluster} costs {cheaper[best]:.0%} less and {time}."


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def _shortened(name: str) -> str:
    """A name comes from the log, so it may be long, or hold codes that a terminal would obey."""
    text = "".join(each if each.isprintable() else " " for each in name)
    return text if len(text) <= MAX_NAME_CHARS else f"{text[: MAX_NAME_CHARS - 3]}..."
