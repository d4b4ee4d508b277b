"""`repro.replay`, on made-up logs whose schedules are worked by hand, and on the logs of data/logs/."""

import heapq
import io
import json
import os
import warnings
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from logs import T0, event, jhist
from spark_logs import end, job, ms, sql_event, start, write

import repro
from benchmarks import validation
from repro.errors import MissingRunsError

LOGS = ROOT / "data/logs"
NIGHTLY = LOGS / "nightly/8_cores.xz"
GB = 10**9
FILE = [{"RDD ID": 0, "Name": "/input"}]
SHUFFLE = [{"RDD ID": 2, "Name": "ShuffledRDD", "Parent IDs": [0]}]
CACHED = [*FILE, {"RDD ID": 1, "Name": "table", "Parent IDs": [0], "Storage Level": {"Use Memory": True}}]


@pytest.fixture(autouse=True)
def in_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def executors(count, at=0, first=0):
    """Each has 4 cores, 1 GB for cached data, and its own machine."""
    lines = []
    for number in range(first, first + count):
        info = {"Host": f"host{number}", "Total Cores": 4}
        lines.append(event("ExecutorAdded", Executor_ID=str(number), Timestamp=ms(at), Executor_Info=info))
        manager = {"Executor ID": str(number)}
        lines.append(event("BlockManagerAdded", Block_Manager_ID=manager, Maximum_Memory=GB))
    return b"".join(lines)


def stage(
    number, at, seconds, slots=range(8), rdds=FILE, size=GB, lost=(), submitted=None, metrics=None, **info
):
    """Its tasks start from `at` on, and read `size` bytes in all. The ends of those in `lost` are not logged."""
    free = [(at, slot) for slot in slots]
    lines = []
    for index, task_s in enumerate(seconds):
        launch, slot = free[0]
        heapq.heapreplace(free, (launch + task_s, slot))
        times = {"Launch Time": round(ms(launch)), "Finish Time": round(ms(launch + task_s))}
        fields = {
            "Task_Info": {"Index": index, "Executor ID": str(slot // 4), **times},
            "Task_Metrics": {
                "Input Metrics": {"Bytes Read": size // len(seconds), "Records Read": round(task_s)},
                **(metrics or {}),
            },
        }
        if index not in lost:
            lines.append(event("TaskEnd", Stage_ID=number, Task_End_Reason={"Reason": "Success"}, **fields))
    info = {name.replace("_", " "): value for name, value in info.items()} | {
        "Stage ID": number,
        "Stage Name": "count at $a$.py",
        "Number of Tasks": len(seconds),
        "RDD Info": rdds,
    }
    info["Submission Time"] = round(ms(at if submitted is None else submitted))
    completed = info | {"Completion Time": round(ms(max(free)[0]))}
    return b"".join(
        [event("StageSubmitted", Stage_Info=info), *lines, event("StageCompleted", Stage_Info=completed)]
    )


def replayed(*events, took, properties=None):
    write({"log": b"".join([start(properties), *events, end(took)])})
    return repro.replay("log")


def times(fitted, *cores):
    return fitted.predict({"cores": cores})


def two_stages():
    """On 8 slots: 50 s in the driver, 4 waves of 100 s, 30 s in the driver, 2 waves of 200 s, and 20 s more."""
    return [executors(2), stage(0, 50, [100] * 32), stage(1, 480, [200] * 16, rdds=SHUFFLE, size=0)]


def test_waves_shrink_with_the_cluster_and_the_drivers_time_stays():
    fitted = replayed(*two_stages(), took=900)
    assert times(fitted, 8) == pytest.approx([900])
    assert times(fitted, 4, 12, 16, 32, 128) == pytest.approx([1700, 800, 500, 400, 400], rel=0.01)


def test_cores_executors_and_nodes_are_the_same_question():
    fitted = replayed(*two_stages(), took=900)
    assert fitted.predict({"cores": 16}) == fitted.predict({"nodes": 4}) == fitted.predict([{"executors": 4}])


def test_the_interval_grows_with_the_distance_and_agrees_with_the_chance():
    fitted = replayed(*two_stages(), took=900)
    low, high = fitted.interval({"cores": [8, 16, 64]}).T
    assert list(high / low) == sorted(high / low)
    assert fitted.chance_below({"cores": 16}, high[1]) == pytest.approx([0.95])
    assert fitted.chance_below({"cores": 16}, low[1]) == pytest.approx([0.05])


def test_recommend_takes_it_as_it_is():
    candidates = repro.with_prices(pd.DataFrame({"nodes": [1, 2, 4, 8]}), 1)
    best = repro.recommend(replayed(*two_stages(), took=900), candidates, deadline_s=700).iloc[0]
    assert best["nodes"] == 4
    assert best["cost_usd"] == pytest.approx(4 * 500 / 3600, rel=0.01)


def test_stages_that_ran_side_by_side_share_the_slots():
    left, right = stage(0, 0, [100] * 3, slots=range(3)), stage(1, 0, [100] * 3, slots=range(3, 6))
    fitted = replayed(executors(2), left, right, stage(2, 100, [50]), took=150)
    assert times(fitted, 3, 16) == pytest.approx([250, 150], rel=0.01)


def test_a_stage_waits_for_one_that_ended_in_the_same_millisecond_or_took_no_time():
    stages = [
        stage(0, 0.1, [100.2] * 2, size=0),
        stage(1, 100.3, [100] * 2, size=0),
        stage(2, 300, [0]),
        stage(3, 300, [100] * 2, size=0),
    ]
    assert times(replayed(executors(2), *stages, took=400), 1) == pytest.approx([700], rel=0.01)


def test_no_size_starts_before_its_executors_arrive():
    fitted = replayed(executors(2, at=60), stage(0, 60, [100] * 16, submitted=1), took=260)
    assert times(fitted, 4, 16) == pytest.approx([460, 160], rel=0.01)


def test_only_the_first_task_in_each_slot_warms_up():
    fitted = replayed(executors(2), stage(0, 0, [25] * 8 + [20] * 24), took=85)
    assert times(fitted, 4, 32) == pytest.approx([5 + 8 * 20, 25], abs=2)


def test_a_task_may_take_several_cores():
    events = [executors(2), stage(0, 0, [100] * 12, slots=[0, 1, 4, 5])]
    fitted = replayed(*events, took=300, properties={"spark.task.cpus": "2"})
    assert times(fitted, 12) == pytest.approx([200], rel=0.01)


def test_a_shuffle_with_a_task_for_each_core_follows_the_cluster_and_the_interval_covers_both():
    fitted = replayed(executors(2), stage(0, 0, [400] * 8, rdds=SHUFFLE), took=400)
    with pytest.warns(repro.AssumptionWarning, match="follow the cluster"):
        assert 100 <= times(fitted, 32)[0] < 150
    assert fitted.interval({"cores": 32})[0, 1] > 400
    files = replayed(executors(2), stage(0, 0, [400] * 8), took=400)
    assert times(files, 32) == pytest.approx([400], rel=0.01)


def test_a_larger_input_makes_more_scans_and_longer_shuffles():
    fitted = replayed(*two_stages(), took=900)
    with pytest.warns(repro.AssumptionWarning, match="in proportion to the input"):
        predicted = fitted.predict({"cores": [8, 64], "input_bytes": [2 * GB, 2 * GB]})
    assert predicted == pytest.approx([1700, 100 + 100 + 400], rel=0.01)


def caching(size):
    passes = [stage(1 + n, 200 + 20 * n, [10] * 16, rdds=CACHED, size=size) for n in range(5)]
    return replayed(executors(2), stage(0, 0, [100] * 16, rdds=CACHED), *passes, took=300)


def test_cached_data_that_would_not_fit_is_slower_less_sure_and_warned_of():
    small, large = caching(GB // 2), caching(3 * GB // 2)
    with warnings.catch_warnings(action="error"):
        assert times(small, 4) == pytest.approx([600], rel=0.01)
        assert times(large, 16) == times(small, 16)
    with pytest.warns(repro.AssumptionWarning, match="may not fit in memory.*75%"):
        # A third of it is computed again in each of the 20 waves, in three quarters of the first time.
        assert times(large, 4) == pytest.approx([600 + 20 * 75 / 3], rel=0.01)
    low, high = large.interval({"cores": 4})[0]
    assert low < 600 and high > 2500
    assert large.assumed({"cores": [4, 16]}) == ["cores", ""]


def test_a_log_whose_cache_overflowed_says_so():
    with pytest.warns(repro.AssumptionWarning, match="took 200% of the memory"):
        times(caching(4 * GB), 32)


def test_several_logs_are_all_used_and_the_nearest_counts_most():
    def run(name, count, task_s):
        events = [executors(count), stage(0, 0, [task_s] * 64, slots=range(4 * count))]
        return {f"logs/{name}": b"".join([start(app=name), *events, end(16 * task_s // count)])}

    write(run("a", 2, 90) | run("b", 2, 110) | run("c", 8, 150))
    fitted = repro.replay("logs")
    assert times(fitted, 8, 32) == pytest.approx([800, 300], rel=0.02)
    low, high = fitted.interval({"cores": 8})[0]
    assert low < 720 and high > 880
    assert "MAPE on held-out settings" in fitted.summary()


def test_logs_of_several_jobs_need_a_name():
    with pytest.raises(repro.InputError, match="name the job"):
        repro.replay(LOGS / "nightly", LOGS / "adaptive")
    assert sorted(repro.replay(LOGS / "nightly", LOGS / "adaptive", job="nightly").runs["cores"]) == [4, 8]


def test_the_files_of_a_rolled_log_are_one_and_none_may_be_missing():
    lines = b"".join([start(), *two_stages(), end(900)]).splitlines(keepends=True)
    parts = [lines[:20], lines[20:45], lines[45:]]
    write({f"log/events_{n}_app-1": b"".join(part) for n, part in enumerate(parts, start=1)})
    assert times(repro.replay("log"), 16) == pytest.approx([500], rel=0.01)
    Path("log/events_2_app-1").unlink()
    with pytest.raises(repro.InputError, match="rolled files are missing"):
        repro.replay("log")


def test_dropped_tasks_are_made_up_for_with_a_warning():
    with pytest.warns(repro.DataWarning, match="25% of its tasks are missing"):
        fitted = replayed(executors(2), stage(0, 0, [100] * 32, lost=range(10, 18)), took=400)
    assert times(fitted, 32) == pytest.approx([100], rel=0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (start() + executors(2) + end(), "no task"),
        (jhist(), "no task"),
        (start() + sql_event("QueryStartedEvent") + stage(0, 0, [9] * 9) + end(), "runs a stream"),
        (start() + executors(2) + stage(0, 0, [9] * 9), "still running or has crashed"),
        (start() + executors(2) + stage(0, 0, [9] * 9) + job(0, "lost") + end(), "its run failed"),
        (start() + executors(2) + stage(0, 0, [9] * 10, lost=range(9)) + end(), "dropped the events of 90%"),
        (b"nodes,runtime_s\n1,2\n", "not a Hadoop history"),
    ],
    ids=range(7),
)
def test_a_log_that_cannot_be_replayed_names_the_cause(content, cause):
    write({"log": content})
    with pytest.raises(repro.InputError, match=cause):
        repro.replay("log")


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        ({"mappers": 2}, "cores, executors or nodes"),
        ({"cores": 0}, "cannot be 0"),
        ({"nodes": "many"}, "many"),
        ({"nodes": [2, 2], "instance_type": ["m5.large", "m5.4xlarge"]}, "only the machines of its log"),
    ],
)
def test_a_question_that_it_cannot_answer_is_refused(configs, cause):
    with pytest.raises(repro.InputError, match=cause):
        replayed(*two_stages(), took=900).predict(configs)


def test_a_reducer_that_starts_early_does_not_count_its_wait():
    """Two waves of maps on 2 slots end at 210 s. The reducer starts during the second, and ends at 260 s."""
    job_id = 'JOBID="job_1_2"'
    lines = [f'Job {job_id} LAUNCH_TIME="{ms(0)}" TOTAL_MAPS="4" TOTAL_REDUCES="1"']
    spans = [("m", 10, 110), ("m", 10, 110), ("m", 110, 210), ("m", 110, 210), ("r", 120, 260)]
    for number, (letter, launch, finish) in enumerate(spans):
        kind = "Map" if letter == "m" else "Reduce"
        attempt = (
            f'{kind}Attempt TASK_TYPE="{kind.upper()}" TASK_ATTEMPT_ID="attempt_1_2_{letter}_{number}_0"'
        )
        lines.append(f'{attempt} START_TIME="{ms(launch)}"')
        lines.append(f'{attempt} TASK_STATUS="SUCCESS" FINISH_TIME="{ms(finish)}" HOSTNAME="h{number % 2}"')
    lines.append(f'Job {job_id} FINISH_TIME="{(T0 + 265) * 1000}" JOB_STATUS="SUCCESS"')
    Path("history").write_text("\n".join(lines) + "\n")
    assert repro.replay("history").predict({"nodes": [1, 2, 4]}) == pytest.approx([465, 265, 165], rel=0.01)


@pytest.mark.filterwarnings("ignore::repro.ReproWarning")
@pytest.mark.parametrize("name", ["nightly", "nightly_local", "adaptive", "dynamic"])
def test_a_real_log_predicts_the_jobs_other_logs(name):
    """The tasks of these jobs sleep, which is why two cores could run them at several sizes."""
    replays = [repro.replay(path) for path in (LOGS / name).iterdir()]
    errors = [
        abs(times(given, asked.log.cores)[0] / asked.log.runtime_s - 1)
        for given, asked in permutations(replays, 2)
    ]
    assert np.median(errors) < 0.2


def test_a_real_history_from_yarn_has_the_maps_that_its_job_slept_for():
    """On one slot, the job cannot take less than all its sleeps: 267 s in its maps, and 4 s in its reducers."""
    fitted = repro.replay(LOGS / "mapreduce")
    maps_s = fitted.tasks().query("stage == 0")["duration_s"]
    assert (np.sort(maps_s) > [24, 27, 27, 30, 33, 36, 42, 48]).all()
    one, four, eight = times(fitted, 1, 4, 8)
    assert four == pytest.approx(232.88)
    assert one > max(271, 2 * four)
    assert maps_s.max() < eight < four


@pytest.mark.skipif("REPRO_FORMATS" not in os.environ, reason="REPRO_FORMATS names no folder of public logs")
@pytest.mark.filterwarnings("ignore::repro.ReproWarning")
def test_public_logs_replay_to_their_own_time_and_fewer_slots_are_never_much_faster():
    replays = []
    for folder in ("spark", "jhist", "jhist/derived_binary", "hadoop1"):
        for path in Path(os.environ["REPRO_FORMATS"], folder).iterdir():
            try:
                replays.append(repro.replay(path))
            except repro.InputError:
                continue
    assert len(replays) >= 12
    for fitted in replays:
        if len(fitted.runs) == 1:
            own, single = times(fitted, fitted.log.cores, 1)
            assert own == pytest.approx(fitted.log.runtime_s)
            assert single > 0.9 * own


def test_the_command_prints_the_sizes_the_knee_and_where_the_time_went(cli):
    skewed = stage(1, 480, [400] + [40] * 15, rdds=SHUFFLE, size=0)
    write({"log": b"".join([start(), *two_stages()[:2], skewed, end(900)])})
    said = " ".join(cli("replay log --price 2 --plot").out.split())
    assert "etl took 900 s on 2 nodes with 8 task slots in all: 48 tasks in 2 stages." in said
    assert "Past 8 nodes, more buys almost nothing" in said
    assert "$a$.py 400 44% 32 100 100" in said
    assert "(no task running) 100 11% idle slots 275 31%" in said
    assert "Stage 1 waits for 1 of its 16 tasks: the slowest takes 400.0 s, and a usual one 40.0 s." in said
    assert Path("replay.png").read_bytes().startswith(b"\x89PNG")
    assert "not a picture" in cli("replay log --plot log").error

    (row,) = json.loads(cli("replay log --grid cores=8 --price 2 --format json").out)
    assert (row["predicted_s"], row["cost_usd"]) == pytest.approx((900, 1))


def test_predict_and_recommend_replay_logs_of_one_size_and_price_what_is_rented(cli):
    write({"log": b"".join([start(), *two_stages(), end(900)])})

    def table(line):
        return pd.read_csv(io.StringIO(cli(f"{line} --format csv").out))

    assert list(table("predict log --at nodes=4 --at nodes=1")["predicted"]) == pytest.approx(
        [500, 1700], rel=0.01
    )
    assert table("recommend log --price 1 --deadline 700")["nodes"][0] == 4
    by_cores = table("recommend log --price 1 --grid cores=10,16").set_index("cores")
    assert by_cores["cluster_usd_per_hour"].to_dict() == {10: 3, 16: 4}
    Path("offers.csv").write_text("Nodes,cluster_usd_per_hour\n2,9\n4,1\n")
    assert table("recommend log --candidates offers.csv")["predicted_s"][0] == pytest.approx(500, rel=0.01)


@pytest.mark.slow
def test_the_report_replays_logs_of_one_size(cli):
    write({"log": b"".join([start(), *two_stages(), end(900)])})
    ranked = pd.read_csv(io.StringIO(cli("report log --price 1 --deadline 700 --format csv").out))
    assert ranked["nodes"][0] == 4
    assert ranked["predicted_s"][0] == pytest.approx(500, rel=0.01)
    assert "4 nodes: about 8 min" in Path("report.html").read_text(encoding="utf-8")


def test_logs_of_several_sizes_or_another_model_are_still_fitted(cli):
    assert "replayed" in cli("predict --at cores=16", NIGHTLY).out
    assert "replayed" not in cli("predict --at cores=16", LOGS / "nightly").out
    assert "replayed" not in cli("predict --at cores=16 --model ernest", NIGHTLY).out


def test_executors_that_cost_nothing_are_named(cli):
    line = "recommend --price 1 --grid executors=1,2"
    assert "more executors cost nothing" in cli(line, LOGS / "nightly").err
    assert "cost nothing" not in cli(f"{line} --nodes executors", LOGS / "nightly").err


def test_the_plain_replay_keeps_the_tasks_and_the_gaps():
    tasks = replayed(*two_stages(), took=900).tasks()
    assert validation.plain_replay_s(tasks, 900, slots=12) == 100 + 3 * 100 + 2 * 200


def test_the_validation_is_skipped_without_its_logs(monkeypatch, tmp_path):
    monkeypatch.setenv("REPRO_DATASETS", str(tmp_path))
    with pytest.raises(MissingRunsError, match="cannot be had"):
        validation.usp_logs()
