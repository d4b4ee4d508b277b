"""Find which stages each stage of a Spark application had to wait for.

A stage needs its parents. The first stages of a job also wait for the earlier jobs of the thread that began it. A log
names no threads, so those are inferred from what had ended, what was still running, and the jobs' groups and pools.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from repro.advise.models.replay.task_log import StageTasks
from repro.collect.logs.spark_jobs import JobEvent, JobStart
from repro.collect.logs.spark_stages import StageKey
from repro.collect.logs.spark_task_times import TaskTimes

TIME_DECIMALS = (
    3  # A stage may begin in the millisecond in which another ends, and rounding must not part them.
)


def waits_for(
    stages: Mapping[StageKey, StageTasks], times: TaskTimes, events: Sequence[JobEvent]
) -> list[tuple[int, ...]]:
    """List for each stage the positions of the earlier ones that it waited for. They are in the order of submission."""
    keys = list(stages)
    submitted_s = np.round([stage.submitted_s for stage in stages.values()], TIME_DECIMALS)
    ends_s = np.round([stage.finish_s.max() for stage in stages.values()], TIME_DECIMALS)
    job_of_stage = {
        id: event for event in reversed(events) if isinstance(event, JobStart) for id in event.stage_ids
    }
    jobs = [job_of_stage[key.id].job_id if key.id in job_of_stage else key for key in keys]
    threads = [job_of_stage[key.id].thread if key.id in job_of_stage else None for key in keys]

    needs: list[set[int]] = []
    running: set[int] = set()
    unclaimed: set[int] = set()  # the ended stages that no other ended stage waited for
    ended_by_id: dict[int, list[int]] = defaultdict(list)
    ended_by_rdd: dict[int | None, list[int]] = defaultdict(list)
    ended_by_job: dict[Hashable, list[int]] = defaultdict(list)
    last = None
    for position, key in enumerate(keys):
        for ended in sorted(
            (each for each in running if ends_s[each] <= submitted_s[position]), key=lambda each: ends_s[each]
        ):
            running.remove(ended)
            unclaimed = (unclaimed - needs[ended]) | {ended}
            ended_by_id[keys[ended].id].append(ended)
            ended_by_rdd[times.stages[keys[ended]].result_rdd].append(ended)
            ended_by_job[jobs[ended]].append(ended)
            last = ended

        stage = times.stages[key]
        parents = {each for id in [key.id, *(stage.parent_ids or [])] for each in ended_by_id[id]}
        parents |= {each for id in stage.input_rdds for each in ended_by_rdd[id]}
        own_job = ended_by_job[jobs[position]]
        if own_job:  # A retry waits for whatever failed, and a log from before Spark 1.4 names no parents.
            is_known = stage.parent_ids and not key.attempt and not parents.isdisjoint(own_job)
            earlier = set() if is_known else set(own_job)
        elif last is None:
            earlier = set()
        elif threads[position] is not None and threads[position] == threads[last]:
            earlier = {each for each in unclaimed if threads[each] == threads[last]}
        elif any(
            jobs[each] != jobs[position] for each in running
        ):  # another thread goes on, so only one has moved
            earlier = set(ended_by_job[jobs[last]])
        else:
            earlier = set(unclaimed)
        needs.append(parents | earlier)
        running.add(position)
    return [tuple(sorted(each)) for each in needs]
