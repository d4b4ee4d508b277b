"""A replay counts slots, and orders stages, as the scheduler does. Each schedule is worked by hand."""

import json
from pathlib import Path

import pandas as pd
import pytest
from logs import event
from spark_logs import end, job_start, ms, start, write
from test_replay import CACHED, FILE, GB, executors, in_new_folder, replayed, stage  # noqa: F401

import repro

pytestmark = pytest.mark.filterwarnings("ignore::repro.AssumptionWarning")


def on_executors(fitted, *counts):
    return list(fitted.predict({"executors": counts}))


def profile(number, executor, task):
    def requests(amounts):
        return {name: {"Amount": amount} for name, amount in amounts.items()}

    fields = {"Executor_Resource_Requests": requests(executor), "Task_Resource_Requests": requests(task)}
    return event("ResourceProfileAdded", Resource_Profile_Id=number, **fields)


@pytest.mark.parametrize(
    ("declared", "properties", "slots"),
    [
        (b"", {"spark.task.cpus": "3"}, [0, 4]),  # a core of each executor is left over
        (profile(0, {"cores": 4, "gpu": 1}, {"cpus": 1, "gpu": 0.5}), {}, [0, 1, 4, 5]),
        (b"", {}, [0, 1, 4, 5]),  # nothing says why, but tasks waited
    ],
)
def test_each_executor_runs_as_many_tasks_as_its_scarcest_resource_allows(declared, properties, slots):
    tasks = stage(0, 0, [100] * 6 * len(slots), slots=slots)
    fitted = replayed(declared, executors(2), tasks, took=600, properties=properties)
    assert on_executors(fitted, 1, 4, 12) == pytest.approx([1200, 300, 100], rel=0.02)


def test_a_stage_may_have_a_profile_of_its_own_even_if_no_task_waited():
    whole_executors = stage(1, 100, [200] * 2, slots=[0, 4], Resource_Profile_Id=1)
    fitted = replayed(
        profile(1, {}, {"cpus": 4}), executors(2), stage(0, 0, [100] * 8), whole_executors, took=300
    )
    assert on_executors(fitted, 1) == pytest.approx([200 + 400], rel=0.01)


def lost_half_way():
    removed = event(
        "ExecutorRemoved", Executor_ID="1", Timestamp=ms(100), Removed_Reason="exit code 137 hunter2"
    )
    return [executors(2), stage(0, 0, [100] * 8), removed, stage(1, 100, [100] * 16, slots=range(4))]


def test_a_prediction_is_for_executors_that_stay_and_its_interval_for_those_that_do_not():
    fitted = replayed(*lost_half_way(), took=500)
    assert on_executors(fitted, 1, 2) == pytest.approx([600, 300], rel=0.01)
    assert fitted.interval({"executors": 2})[0, 1] > 500


def test_further_executors_do_not_come_as_late_as_the_latest():
    events = [executors(3), executors(1, at=990, first=3), stage(0, 0, [100] * 120, slots=range(12))]
    assert on_executors(replayed(*events, took=1000), 11) == pytest.approx([300], rel=0.02)


@pytest.mark.parametrize("is_one_job", [True, False])
def test_a_stage_waits_for_its_own_chain_and_not_for_another_threads(is_one_job):
    """One thread has a task of 290 s. The other has 3 waves of 100 s, and then a task of 200 s."""
    group = {"spark.jobGroup.id": "second"}
    jobs = [job_start(0, [0]), job_start(1, [1, 2])]
    if not is_one_job:
        jobs = [job_start(0, [0]), job_start(1, [1], group), job_start(2, [2], group)]
    last = stage(2, 300, [200], Parent_IDs=[1] if is_one_job else [])
    events = [stage(0, 0, [290], slots=[0]), stage(1, 0, [100] * 21, slots=range(1, 8)), last]
    fitted = replayed(executors(2), *jobs, *events, took=500)
    assert on_executors(fitted, 8) == pytest.approx([300], rel=0.01)


def test_a_job_that_begins_when_all_is_quiet_waits_for_every_thread():
    events = [stage(0, 0, [290], slots=[0]), stage(1, 0, [100] * 21, slots=range(1, 8)), stage(2, 300, [200])]
    fitted = replayed(executors(2), *(job_start(number, [number]) for number in range(3)), *events, took=500)
    assert on_executors(fitted, 8) == pytest.approx([490], rel=0.01)


def test_no_cluster_that_is_too_small_for_a_barrier_stage_is_recommended():
    fitted = replayed(executors(2), stage(0, 0, [100] * 6, rdds=[FILE[0] | {"Barrier": True}]), took=100)
    ranked = repro.recommend(fitted, repro.with_prices(pd.DataFrame({"nodes": [1, 2, 3]}), 1))
    assert (list(ranked["nodes"]), list(ranked["success_chance"])) == ([2, 3, 1], [1, 1, 0])
    assert min(fitted.sizes()) == 2


def test_a_cache_that_may_use_the_disk_is_not_computed_again():
    rdds = [CACHED[0], CACHED[1] | {"Storage Level": {"Use Memory": True, "Use Disk": True}}]
    passes = [stage(1 + n, 200 + 20 * n, [10] * 16, rdds=rdds, size=3 * GB // 2) for n in range(5)]
    fitted = replayed(executors(2), stage(0, 0, [100] * 16, rdds=rdds), *passes, took=300)
    assert on_executors(fitted, 1) == pytest.approx([600], rel=0.05)


def test_a_log_that_a_crash_cut_short_is_named_and_left_out():
    stages = [stage(number, 100 * number, [100] * 8) for number in range(3)]
    logs = {f"logs/{name}": b"".join([start(app=name), executors(2), *stages, end(300)]) for name in "ab"}
    write(logs | {"logs/c": b"".join([start(app="c"), executors(2), stages[0], end(100)])})
    with pytest.warns(repro.DataWarning, match="logs/c: it is far shorter"):
        assert on_executors(repro.replay("logs"), 2) == pytest.approx([300])


def hadoop_job(maps, reducers, *, is_uber=False):
    """Replay a history with these starts and ends of tasks, on two nodes."""
    events = [("JOB_INITED", {"jobid": "job_1_2", "launchTime": ms(0), "uberized": is_uber})]
    for kind, spans in (("MAP", maps), ("REDUCE", reducers)):
        for number, (launch, finish) in enumerate(spans):
            attempt = {"taskType": kind, "attemptId": f"{kind}{number}"}
            events.append((f"{kind}_ATTEMPT_STARTED", attempt | {"startTime": ms(launch)}))
            outcome = {"finishTime": ms(finish), "taskStatus": "SUCCEEDED", "hostname": f"h{number % 2}"}
            events.append((f"{kind}_ATTEMPT_FINISHED", attempt | outcome))
    events.append(("JOB_FINISHED", {"finishTime": ms(reducers[-1][1])}))
    lines = [json.dumps({"type": kind, "event": {"Event": fields}}) for kind, fields in events]
    Path("job.jhist").write_text("\n".join(["Avro-Json", '{"type": "record"}', *lines, ""]))
    return repro.replay("job.jhist")


def waves(count, width, seconds, at=0):
    return [(at + wave * seconds, at + (wave + 1) * seconds) for wave in range(count) for _ in range(width)]


def test_reducers_that_start_early_hold_containers():
    """Of 8 containers, 4 reducers take 4 after the first wave. They need 50 s after the last map."""
    fitted = hadoop_job(waves(1, 8, 100) + waves(6, 4, 100, at=100), [(100, 750)] * 4)
    assert list(fitted.predict({"nodes": [2, 4, 8]})) == pytest.approx([750, 350, 150], rel=0.01)


def test_reducers_may_need_larger_containers_than_maps():
    fitted = hadoop_job(waves(2, 8, 100), waves(4, 4, 100, at=200))
    assert list(fitted.predict({"nodes": [4, 8]})) == pytest.approx([100 + 200, 100 + 100], rel=0.01)


def test_an_uber_job_is_refused_by_its_cause():
    with pytest.raises(repro.InputError, match="uber job"):
        hadoop_job(waves(3, 1, 20), [(60, 80)], is_uber=True)
