"""What `repro replay` says about a log, in sentences and tables."""

import warnings

import pandas as pd

from repro.advise.models.replay import time_spent
from repro.advise.models.replay.replayed import SIZES, Replayed
from repro.advise.models.replay.task_log import TaskLog
from repro.advise.words import number

MIN_GAIN = 0.05  # a larger cluster that saves a smaller fraction of the time buys nothing
MAX_STAGES = 8  # that get a row of their own; the others share one
MAX_HELD_UP_STAGES = 3
MIN_HELD_UP_SHARE = 0.03  # of the run's time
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
    stages["weight_s"] = stages["share_s"] + stages["held_up_s"]
    largest = stages.nlargest(MAX_STAGES, "weight_s").sort_index()
    others = stages.drop(largest.index)
    rest = {-1: (DRIVER, time_spent.driver_s(log)), -2: (IDLE, time_spent.idle_s(log))}
    if len(others):
        rest = {-3: (_counted(len(others), "other stages"), others["share_s"].sum()), **rest}
    table = pd.concat([largest, pd.DataFrame.from_dict(rest, orient="index", columns=["part", "share_s"])])
    table["seconds"] = table["share_s"]
    table["share"] = (table["seconds"] / log.runtime_s).map("{:.0%}".format)
    return table[["part", "seconds", "share", "tasks", "median_task_s", "longest_task_s"]]


def held_up_stages(log: TaskLog) -> list[str]:
    """Name the stages that a few slow tasks hold up, the worst first, with a sentence for each."""
    stages = time_spent.stage_table(log).nlargest(MAX_HELD_UP_STAGES, "held_up_s")
    sentences = []
    for stage in stages[stages["held_up_s"] >= MIN_HELD_UP_SHARE * log.runtime_s].itertuples():
        sentences.append(
            f"Stage {stage.stage.partition(':')[0]} waits {number(stage.held_up_s)} s for {stage.slow_tasks:,} of "
            f"its {stage.tasks:,} tasks. More slots do not shorten a task: look for skewed keys, or a slow machine."
        )
    return sentences or ["No stage is held up by a few slow tasks."]


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def _shortened(name: str) -> str:
    """A name comes from the log, so it may be long, or hold codes that a terminal would obey."""
    text = "".join(each if each.isprintable() else " " for each in name)
    return text if len(text) <= MAX_NAME_CHARS else f"{text[: MAX_NAME_CHARS - 3]}..."
