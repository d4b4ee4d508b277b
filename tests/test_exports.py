"""The lists of runs that schedulers export, with their own column names and words."""

import io

import pandas as pd
import pytest

import repro

START = pd.Timestamp("2025-06-15 02:00:00")
# The succeeded runs of the job etl, and then a quick crash and a run that has not ended: nodes, seconds.
RUNS = [(2, 1000), (2, 1006), (4, 520), (4, 526), (8, 280), (8, 286), (2, 30), (2, 31)]
STATUSES = ["succeeded"] * 6 + ["failed", "incomplete"]


def export(header, row, words):
    """Fills in `row` for each run. `words` has the text for a success, a crash and an unfinished run."""
    lines = [header]
    for number, ((nodes, seconds), status) in enumerate(zip(RUNS, STATUSES, strict=True)):
        start = START + pd.Timedelta(days=number)
        end = start + pd.Timedelta(seconds=seconds)
        values = {"i": number, "nodes": nodes, "s": seconds, "ms": seconds * 1000, "start": start, "end": end}
        values |= {"start_ms": start.value // 10**6, "end_ms": end.value // 10**6, "used": nodes * seconds}
        values["clock"] = f"00:{seconds // 60:02}:{seconds % 60:02}"
        values["words"] = f"{seconds // 60} m {seconds % 60} s"
        lines.append(row.format(state=words[["succeeded", "failed", "incomplete"].index(status)], **values))
    return "\n".join(lines) + "\n"


EXPORTS = {
    "yarn": export(
        "id,user,name,queue,state,finalStatus,elapsedTime,allocatedMB,vcoreSeconds,logAggregationStatus,nodes",
        "application_1_{i},ann,etl,default,{state},{ms},-1,{used},TIME_OUT,{nodes}",
        ["FINISHED,SUCCEEDED", "FINISHED,FAILED", "RUNNING,UNDEFINED"],
    ),
    "databricks": export(
        "job_id,run_id,run_name,state.life_cycle_state,state.result_state,start_time,end_time,setup_duration,"
        "execution_duration,run_duration,num_workers,node_type_id",
        "11,{i},etl,{state},{start_ms},{end_ms},1000,{ms},0,{nodes},i3.xlarge",
        ["TERMINATED,SUCCESS", "INTERNAL_ERROR,FAILED", "TERMINATED,"],
    ),
    "databricks's newer fields": export(
        "job_id,run_id,run_name,status.state,status.termination_details.code,run_duration,"
        "cluster_spec.new_cluster.num_workers",
        "11,{i},etl,{state},{ms},{nodes}",
        ["TERMINATED,SUCCESS", "TERMINATED,DRIVER_ERROR", "RUNNING,"],
    ),
    "glue's flattened json": export(
        "JobRuns.JobName,JobRuns.JobRunState,JobRuns.ExecutionTime,JobRuns.NumberOfWorkers",
        "etl,{state},{s},{nodes}",
        ["SUCCEEDED", "FAILED", "STARTING"],
    ),
    "glue": export(
        "Id,Attempt,JobName,JobRunState,AllocatedCapacity,ExecutionTime,Timeout,MaxCapacity,WorkerType,"
        "NumberOfWorkers,GlueVersion,DPUSeconds",
        "jr_{i},0,etl,{state},{nodes},{s},2880,{nodes}.0,G.1X,{nodes},4.0,{used}",
        ["SUCCEEDED", "ERROR", "WAITING"],
    ),
    "glue's console": export(
        "Job name,Run status,Retries,Start time (Local),End time (Local),Duration,Capacity (DPUs),Glue version",
        "etl,{state},0,{start:%m/%d/%Y %H:%M:%S},{end:%m/%d/%Y %H:%M:%S},{words},{nodes} DPUs,4.0",
        ["Succeeded", "Failed", "Running"],
    ),
    "airflow's tasks": export(
        "task_id,dag_id,run_id,state,duration,try_number,hostname,pool_slots,workers",
        "load,etl,scheduled__{start:%Y-%m-%d},{state},{s}.0,1,host{i},1,{nodes}",
        ["success", "failed", "upstream_failed"],
    ),
    "airflow's dags": export(
        "State,Dag Id,Logical Date,Run Id,Start Date,End Date,data_interval_start,data_interval_end,workers",
        "{state},etl,{start:%Y-%m-%d},r{i},{start}+00:00,{end}+00:00,{start:%Y-%m-%d},{end:%Y-%m-%d},{nodes}",
        ["success", "failed", "running"],
    ),
    "slurm": export(
        "JobID|JobName|Partition|NNodes|AllocCPUS|Elapsed|Timelimit|CPUTimeRAW|State|ExitCode|",
        "10{i}|etl|short|{nodes}|{nodes}0|{clock}|1-00:00:00|{used}|{state}|",
        ["COMPLETED|0:0", "OUT_OF_MEMORY|0:125", "RUNNING|0:0"],
    ),
    "slurm's report": export(
        "JobID      JobName   NNodes    Elapsed      State\n------- ---------- -------- ---------- ----------",
        "10{i}            etl {nodes:8} {clock:>10} {state:>10}",
        ["COMPLETED", "OUT_OF_ME+", "PENDING"],
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.filterwarnings("error")
def test_an_export_gives_each_runs_job_outcome_and_seconds(read, name):
    runs = read(EXPORTS[name])
    assert list(runs["status"]) == STATUSES
    assert list(runs["runtime_s"]) == [seconds for _, seconds in RUNS]
    assert set(runs["job"]) == {"etl"}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_needs_no_flag_to_get_the_right_cluster(cli, tmp_path, name):
    (tmp_path / "runs.csv").write_text(EXPORTS[name])
    result = cli("recommend runs.csv --price 1 --deadline 10min --format csv")
    assert "Columns of runs.csv: status=" in result.err
    best = pd.read_csv(io.StringIO(result.out)).iloc[0]
    # With the driver's machine, 9 for 283 s cost less than 5 for 523 s.
    workers, machines, seconds = (8, 9, 283) if name.startswith("databricks") else (4, 4, 523)
    assert best.iloc[0] == workers
    assert best.index[1] == "cluster_usd_per_hour"  # The nodes are the only feature.
    assert best["cost_usd"] == pytest.approx(machines * seconds / 3600, rel=0.05)


def test_a_table_from_pandas_is_understood_too():
    runs = pd.read_csv(io.StringIO(EXPORTS["glue"]))
    with pytest.warns(match="Left out 2 of 8 runs"):
        fitted = repro.fit(runs, "runtime_s")
    assert fitted.predict({"NumberOfWorkers": 2}) == pytest.approx([1003], rel=0.03)
    assert "status" not in runs


def test_the_steps_of_a_slurm_job_are_not_runs(read):
    text = (
        "JobID|JobName|Elapsed|State\n7|etl|1-02:03:04|CANCELLED by 1001\n7.batch|batch|1-02:03:04|CANCELLED\n"
        "8_1|etl|00:00:09|COMPLETED\n8_1.extern|extern|00:00:09|COMPLETED\n8_1.0|python|00:00:02|COMPLETED\n"
    )
    with pytest.warns(match="line 3: 3 rows such as this are steps"):
        runs = read(text)
    assert runs[["status", "runtime_s"]].to_numpy().tolist() == [["killed", 93784], ["succeeded", 9]]


@pytest.mark.parametrize(
    ("header", "rows", "statuses"),
    [
        ("status,exit_code", ["ok,0", "ok,137", ",0"], ["succeeded", "failed", "succeeded"]),
        ("success", ["TRUE", "FALSE"], ["succeeded", "failed"]),
        ("is_failed", ["0", "1"], ["succeeded", "failed"]),
        ("Ausgang", ["SUCCESS", "Timed out"], ["succeeded", "killed"]),
        ("Result", ["", "Failed (exit 1)"], ["", "failed"]),
        ("state,spark_result", ["FINISHED,SUCCEEDED", "FINISHED,FAILED"], ["succeeded", "failed"]),
        ("state,Ausgang", ["FINISHED,SUCCEEDED", "FINISHED,FAILED"], ["succeeded", "failed"]),
        ("status,logAggregationStatus", ["ok,SUCCEEDED", "ok,FAILED"], ["succeeded", "succeeded"]),
        ("status,mode", ["succeeded,ok", "succeeded,fail"], ["succeeded", "succeeded"]),
        ("status,save_mode", ["ok,error", "ok,append"], ["succeeded", "succeeded"]),
        ("remark", ["", "FAILED"], ["", "failed"]),
        ("Ergebnis", ["erfolgreich", "Fehlgeschlagen"], ["succeeded", "failed"]),
        ("Bilan", ["réussi", "Échec"], ["succeeded", "failed"]),
        ("状态", ["成功", "失败"], ["succeeded", "failed"]),
        ("retcode", ["0", "1"], ["succeeded", "failed"]),
        ("Status", ["Succeeded", "Succeeded with failures"], ["succeeded", "failed"]),
        ("status,failed", ["ok,0", "ok,3"], ["succeeded", "succeeded"]),
    ],
)
def test_a_run_failed_if_any_column_of_outcomes_says_so(read, header, rows, statuses):
    runs = read(f"runtime_s,{header}\n" + "".join(f"5,{row}\n" for row in rows))
    assert list(runs["status"].fillna("")) == statuses


def test_an_unknown_word_leaves_its_row_out(read):
    with pytest.warns(repro.DataWarning, match='Left out 1 of 2 runs.*status is "lost"'):
        assert list(read("status,runtime_s\nok,1\nlost,2\n")["runtime_s"]) == [1]
    with pytest.warns(repro.DataWarning, match="Result has no word that is known"):
        read("Result,runtime_s\ngut,1\nkaputt,2\n")
    with pytest.raises(repro.InputError, match='No run has a known outcome: state is "TERMINATED"'):
        read("state,runtime_s\nTERMINATED,1\n")
    assert len(read("state,runtime_s\nTERMINATED,1\n", columns="status=")) == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("phase", ["Succeeded", "Failed", "Unknown"]),
        ("Ausgang", ["SUCCESS", "FAILED", "WEIRD"]),
        ("Succeeded?", ["Y", "N", "?"]),
        ("Status", ["Completed (2 retries)", "Failed: disk", "Completed (with errors)"]),
    ],
)
def test_one_unknown_word_does_not_hide_a_column_of_outcomes(read, name, words):
    with pytest.warns(repro.DataWarning, match="Left out 1 of 3 runs"):
        runs = read(f"runtime_s,{name}\n" + "".join(f"5,{word}\n" for word in words))
    assert list(runs["status"]) == ["succeeded", "failed"]


@pytest.mark.parametrize("text", ["result,runtime_s\n0,9\n1,2\n", "ErrorMessage,runtime_s\n,9\nNo space,2\n"])
def test_a_column_that_may_mark_failures_is_pointed_out(read, text):
    with pytest.warns(repro.DataWarning, match="every run counts as succeeded"):
        read(text)


def two_jobs(name, first="small", second="large"):
    rows = [
        f"{job},{nodes},{work / nodes}" for job, work in [(first, 80), (second, 800)] for nodes in (2, 4, 8)
    ]
    return "\n".join([f"{name},nodes,runtime_s", *rows])


@pytest.mark.parametrize(
    "name", ["JobName", "name", "App Name", "dag_id", "task", "job_id", "query_id", "benchmark"]
)
def test_two_jobs_are_not_pooled(cli, tmp_path, name):
    (tmp_path / "runs.csv").write_text(two_jobs(name))
    assert "runs of 2 jobs, so name the job" in cli("predict runs.csv --at nodes=4").error
    with pytest.warns(repro.AssumptionWarning, match="2 different jobs are fitted as one"):
        repro.fit(repro.read_runs("runs.csv"), "runtime_s", model="constant")


def test_a_job_is_chosen_by_its_id_or_asked_about_as_a_feature(cli, tmp_path):
    (tmp_path / "ids.csv").write_text(two_jobs("job_id", 11, 12))
    (tmp_path / "names.csv").write_text(two_jobs("benchmark"))
    for line in ["ids.csv --job 12 --at nodes=4", "names.csv --at nodes=4,benchmark=LARGE"]:
        table = pd.read_csv(io.StringIO(cli(f"predict {line} --format csv").out))
        assert table["predicted"][0] == pytest.approx(200, rel=0.05)


def test_the_tasks_of_several_dags_are_jobs_of_their_own(read):
    runs = read("dag_id,task_id,duration\na,load,1\na,sort,2\nb,load,3\n")
    assert list(runs["job"]) == ["a/load", "a/sort", "b/load"]


def test_jobs_under_an_unknown_name_are_noticed_by_their_times(cli, tmp_path):
    (tmp_path / "runs.csv").write_text(two_jobs("Aufgabe"))
    assert "give --columns job=Aufgabe" in cli("predict runs.csv --at nodes=4").err
    assert "name the job" in cli("predict runs.csv --at nodes=4 --columns job=aufgabe").error


def test_jobs_of_one_name_are_told_apart_by_their_ids_only_beside_a_run_id(read):
    rows = "1,Untitled,5,a\n1,Untitled,6,b\n2,Untitled,50,c\n"
    assert list(read("job_id,run_name,runtime_s,run_id\n" + rows)["job"]) == ["1", "1", "2"]
    assert set(read("JobID,JobName,runtime_s,Partition\n" + rows)["job"]) == {"Untitled"}


@pytest.mark.parametrize(
    "text",
    [
        "Aufgabe,nodes,runtime_s\na,2,40\na,4,20\nb,8,100\nb,16,50\n",
        "job,task,nodes,runtime_s\netl,load,2,40\netl,load,4,20\netl,sort,8,100\n",
        "Arguments,nodes,runtime_s\n--mode 0,2,40\n--mode 1,2,80\n--mode 0,4,20\n",
    ],
    ids=["jobs that share no setting", "tasks within a job", "arguments that are no default feature"],
)
def test_runs_that_may_be_of_several_jobs_get_a_warning(read, text):
    with pytest.warns(repro.AssumptionWarning, match="fitted as one job, but they may be several"):
        repro.fit(read(text), "runtime_s", model="constant")


def test_runs_that_name_no_job_are_counted(cli, tmp_path):
    (tmp_path / "runs.csv").write_text(two_jobs("job") + "\n,2,5\n")
    assert "1 of 7 runs name no job, and are left out" in cli("predict runs.csv --job small --at nodes=4").err


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (
            "name,finalStatus,startedTime,launchTime,finishedTime,elapsedTime\n"
            "etl,SUCCEEDED,1772330400000,1772331000000,1772331100000,700000\n"
            "etl,FAILED,1772416800000,0,1772416805000,5000\n",
            [100, 5],
        ),
        (
            "ExecutionTime,CompletedOn,StartedOn,JobName\n71,2026-03-01T02:19:10Z,2026-03-01T02:00:00Z,etl\n",
            [71],
        ),
        (
            "run_name,setup_duration,execution_duration,cleanup_duration,run_duration\n"
            "etl,300000,900000,1000,\netl,0,0,0,1203000\n",
            [1201, 1203],
        ),
        (
            "task_id\tname\tstatus\ttime\tduration\trealtime\n1\tetl (s1)\tCOMPLETED\t4h\t1h 37m\t1h 36m\n"
            "2\tetl (s2)\tCACHED\t4h\t2m\t1.5s\n",
            [5760, 1.5],
        ),
        ("realtime,process,submit,%cpu\n5760000,etl,1772330400000,98.5\n", [5760]),
        (
            "Type         Date       Time     Input_data_size      Duration(s)          Throughput(bytes/s)  \n"
            "etl 2026-03-01 09:15:00 1000000000           30.125               33333333\n",
            [30.125],
        ),
        ("command,mean,stddev,median,user,system,min,max\netl,26.5,0.2,25.9,23.4,1.3,25.4,26.7\n", [26.5]),
        ("s\th:m:s\tmax_rss\tmax_vms\trule_name\n1920.5\t0:32:00\t809.00\t1500.10\tetl\n", [1920.5]),
    ],
    ids=["yarn", "glue", "databricks", "nextflow", "nextflow's raw", "hibench", "hyperfine", "snakemake"],
)
@pytest.mark.filterwarnings("error")
def test_an_exports_time_is_that_of_the_run_itself(read, text, seconds):
    runs = read(text)
    assert list(runs["runtime_s"]) == seconds
    assert set(runs["job"]) == {"etl"}


def test_the_hours_of_a_databricks_run_are_one_run_and_a_repair_is_another(read):
    rows = [
        "1,2026-03-01T02:30Z,2026-03-01T03:00Z,",
        "1,2026-03-01T03:00Z,2026-03-01T03:10Z,FAILED",
        "1,2026-03-01T08:00Z,2026-03-01T08:20Z,SUCCEEDED",
        "2,2026-03-02T02:00Z,2026-03-02T03:00Z,",
        "2,2026-03-02T03:00Z,2026-03-02T04:00Z,",
    ]
    runs = read("\n".join(["run_id,period_start_time,period_end_time,result_state", *rows[::-1]]))
    assert list(runs["runtime_s"]) == [2400, 1200, 7200]
    assert list(runs["status"]) == ["failed", "succeeded", "incomplete"]


def test_those_hours_are_added_up_if_the_export_has_no_dates(read):
    runs = read("run_id,result_state,duration_s\n1,SUCCEEDED,1800\n1,,3600\n")
    assert runs[["status", "runtime_s"]].to_numpy().tolist() == [["succeeded", 5400]]


SACCT = "       JobID    JobName    Elapsed \n------------ ---------- ---------- \n"


def test_slurms_steps_are_known_by_their_names_if_their_ids_are_cut(read):
    rows = "".join(f"81234567_10+ {name:>10}   02:00:00 \n" for name in ["sweep", "batch", "extern"] * 2)
    with pytest.warns(match="4 rows such as this are steps"):
        assert list(read(SACCT + rows)["job"]) == ["sweep"] * 2


def test_a_job_name_that_slurm_cut_short_gets_a_question(read):
    text = SACCT + "5001         spark_etl+   00:29:33 \n"
    with pytest.raises(repro.InputError, match=r'line 3: JobName is "spark_etl\+".*columns="job=JobName"'):
        read(text)
    assert list(read(text, columns="job=JobName")["job"]) == ["spark_etl+"]


def test_hyperfines_parameters_are_the_features_and_two_commands_are_two_jobs(read):
    def scan(*programs):
        rows = [f"{each} -T{n},{24 / n},{23 / n},{n}" for n in (1, 2, 4) for each in programs]
        return read("\n".join(["command,mean,min,parameter_threads", *rows]))

    assert repro.fit(scan("xz"), "runtime_s", model="constant").features == ["parameter_threads"]
    assert "job" not in scan("xz")
    assert scan("xz", "zstd")["job"].nunique() > 1


@pytest.mark.parametrize("names", ["run_id,try_number", "Run Id,Try Number", "dag_run_id,tryNumber"])
def test_each_try_of_an_airflow_run_is_kept(read, names):
    runs = read(f"dag_id,{names},state,duration\netl,r1,1,failed,120\netl,r1,2,success,4380\n")
    assert runs[["run_id", "try_number", "runtime_s"]].to_numpy().tolist() == [
        ["r1", 1, 120],
        ["r1", 2, 4380],
    ]
