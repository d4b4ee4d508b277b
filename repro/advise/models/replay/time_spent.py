"""Tell where the time of a logged run went."""

import numpy as np
import pandas as pd

from repro.advise.models.replay.task_log import StageTasks, TaskLog

SLOW_TASK_RATIO = 2  # a task is slow if it takes over this many times its stage's median


def stage_table(log: TaskLog) -> pd.DataFrame:
    """Describe each stage.

    Returns:
        A row for each, in the order of the log. `share_s` is its tasks' time over the slots that they could have.
    """
    rows = []
    for stage in log.stages:
        rows.append(
            {
                "stage": stage.name,
                "tasks": len(stage.duration_s),
                "share_s": _share_s(stage, log),
                "span_s": stage.finish_s.max() - stage.submitted_s,
                "median_task_s": np.median(stage.duration_s),
                "longest_task_s": stage.duration_s.max(),
            }
        )
    return pd.DataFrame(rows)


def driver_s(log: TaskLog) -> float:
    """Add up the time in which no task ran: the start, the wait for executors, and the driver's own work."""
    launch_s = np.concatenate([stage.launch_s for stage in log.stages])
    finish_s = np.concatenate([stage.finish_s for stage in log.stages])
    order = np.argsort(launch_s)
    busy_until_s = np.concatenate([[0], np.maximum.accumulate(finish_s[order])])
    next_launch_s = np.concatenate([launch_s[order], [log.runtime_s]])
    return float((next_launch_s - busy_until_s).clip(min=0).sum())


def idle_s(log: TaskLog) -> float:
    """Add up the time that slots stood empty while other tasks ran, over the cluster's slots."""
    busy_s = sum(_share_s(stage, log) for stage in log.stages)
    return max(0, log.runtime_s - driver_s(log) - busy_s)


def _share_s(stage: StageTasks, log: TaskLog) -> float:
    return float(stage.duration_s.sum() / (stage.slot_share * log.slots))


def usual_limit_s(stage: StageTasks) -> float:
    """Give the time beyond which a task is slow. The first in a slot is slower, and that is no fault of its data."""
    medians_s = [np.median(stage.duration_s)]
    if stage.is_first is not None:
        medians_s.append(np.median(stage.duration_s[stage.is_first]))
    return float(SLOW_TASK_RATIO * max(medians_s))
