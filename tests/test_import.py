"""`import_runs` on each format, and on what goes wrong with it."""

import bz2
import gzip
import io
import lzma
import random
import re
import tarfile
import warnings
import zipfile

import cramjam
import logs
import pandas as pd
import pytest
from logs import SPARK, T0

import repro

pytestmark = pytest.mark.filterwarnings("error")
SPARK_ROW = {
    **{"run_id": "app-1", "job": "sort", "status": "succeeded", "started_at": "2023-11-14T22:13:20Z"},
    **{
        "runtime_s": 60,
        "cpu_s": 3.5,
        "input_bytes": 100,
        "spark_bytes_read": 100,
        "failed_jobs": 0,
        "nodes": 2,
        "executors": 2,
        "cores": 8,
        "executor_memory_mb": 2048,
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        for name, data in content.items() if isinstance(content, dict) else [("log", content)]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return repro.import_runs(tmp_path, **options)

    return read


def only(runs):
    assert len(runs) == 1
    return runs.iloc[0].dropna().to_dict()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize(
    "pack", [bytes, logs.zstd, logs.lz4, logs.snappy, gzip.compress, bz2.compress, lzma.compress]
)
def test_a_spark_log_in_any_compression(read, pack):
    assert only(read(pack(SPARK))) == SPARK_ROW


def rolled(skip=None):
    lines = logs.spark_lines()
    parts = {
        f"eventlog_v2_app-1/events_{n}_app-1.zstd": logs.zstd(line)
        for n, line in enumerate(lines, 1)
        if n != skip
    }
    return parts | {
        "eventlog_v2_app-1/appstatus_app-1": b"",
        "eventlog_v2_app-1/.appstatus_app-1.crc": b"crc",
    }


@pytest.mark.parametrize(
    "pack", [dict, zipped, tarred, lambda files: tarred({"../inner.zip": zipped(files)})]
)
def test_a_rolled_log_in_a_folder_or_an_archive(read, pack):
    assert only(read(pack(rolled()))) == SPARK_ROW


@pytest.mark.parametrize(
    "files",
    [
        rolled(skip=6),
        {"events_1_app-1.compact": SPARK},
        rolled() | {"eventlog_v2_app-1/events_6_app-1.zstd": logs.task(1.5)[:-9]},
        rolled()
        | {"eventlog_v2_app-1/events_5_app-1.zstd": logs.zstd(logs.task(1)) + logs.zstd(logs.task(1))[:-9]},
    ],
)
def test_a_rolled_log_that_lost_events_has_no_totals(read, files):
    with pytest.warns(match="missing, cut or compacted"):
        row = only(read(files))
    assert (row["runtime_s"], row.keys() & {"cpu_s", "input_bytes"}) == (60, set())


def test_a_last_job_that_failed_fails_its_application_and_a_cut_log_is_incomplete(read):
    failed = b"".join(logs.spark_lines("app-2", result="JobFailed"))
    with pytest.warns(match="its last job or query failed"):
        runs = read({"a": logs.lz4(SPARK)[:-30], "b": failed})
    assert list(runs["status"]) == ["incomplete", "failed"]
    assert list(runs["runtime_s"].isna()) == [True, False]


@pytest.mark.parametrize("at", [0, 4])
def test_a_line_that_is_only_a_number_is_skipped(read, at):
    lines = logs.spark_lines()
    with pytest.warns(match=f"line {at + 1} is not an event"):
        assert only(read(b"".join([*lines[:at], b"7\n", *lines[at:]]))) == SPARK_ROW


def test_a_log_in_the_drivers_own_charset_is_read(read):
    assert only(read(SPARK.replace(b'"a"', b'"\xe9"').replace(b"sort", b"tri\xe9")))["cpu_s"] == 3.5


@pytest.mark.parametrize(
    "content",
    [
        b"".join(logs.spark_lines(properties={"spark.yarn.isPython": "true"})),
        SPARK + logs.event("StageSubmitted", Stage_Info={"RDD Info": [{"Name": "PythonRDD"}]}),
    ],
)
def test_pyspark_is_warned_of(read, content):
    with pytest.warns(match="PySpark.*leaves out"):
        assert only(read(content))["cpu_s"] == 3.5


@pytest.mark.parametrize(
    "content",
    [logs.HADOOP_TEXT, logs.HADOOP_TEXT.replace(b"\n", b"\r\n"), logs.jhist(), logs.jhist(binary=True)],
)
def test_a_hadoop_history_of_any_age_takes_its_id_from_its_content(read, content):
    row = only(read({"job_1_2-0-0-FAILED.jhist": content}))
    assert row.pop("run_id") in ("job_201201010000_0007", "job_1700000000000_0001")
    assert row == {
        **{"job": 'a "b" = c.d', "status": "succeeded", "started_at": "2023-11-14T22:13:20Z"},
        **{"runtime_s": 12.5, "cpu_s": 4.2, "input_bytes": 640, "mappers": 3, "reducers": 0},
    }


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"end": "JOB_FAILED"}, "failed"),
        ({"end": "JOB_KILLED"}, "killed"),
        ({"end": None}, "incomplete"),
        ({"cpu_ms": 0}, "succeeded"),
    ],
)
def test_cpu_that_was_not_measured_is_blank_with_a_warning(read, binary, options, status):
    with pytest.warns(match="CPU time is blank"):
        row = only(read(logs.jhist(binary, **options)))
    assert (row["status"], "cpu_s" in row, "runtime_s" in row) == (status, False, status != "incomplete")


def test_parameters_come_by_job_id_from_any_folder_under_one_name_and_secrets_do_not(read):
    secret = {
        "fs.s3a.secret.key": "hunter2",
        "io.sort.factor": "hunter2",
        "spark.default.parallelism": "hunter2",
    }
    runs = read(
        {
            "2018/07/29/old": logs.HADOOP_TEXT,
            "2018/07/29/new": logs.jhist(),
            "2018/07/30/host_job_201201010000_0007_conf.xml": logs.conf(
                {"io.sort.mb": 50, "mapred.compress.map.output": "true"} | secret
            ),
            "job_1700000000000_0001_conf.xml": logs.conf(
                {"io.sort.mb": 1, "mapreduce.task.io.sort.mb": 200, "dfs.blocksize": "128m"}
            ),
            "spark": b"".join(logs.spark_lines(properties=secret)),
        }
    ).set_index("run_id")
    assert runs.loc["job_201201010000_0007", ["sort_mb", "compress"]].to_list() == [50, 1]
    assert runs.loc["job_1700000000000_0001", ["sort_mb", "block_bytes"]].to_list() == [200, 2**27]
    assert "hunter2" not in runs.to_csv()


def test_a_history_named_alone_brings_the_configuration_beside_it(tmp_path):
    (history := tmp_path / "job_1700000000000_0001-1-me.jhist").write_bytes(logs.jhist())
    (tmp_path / "job_1700000000000_0001_conf.xml").write_bytes(logs.conf({"io.sort.mb": 50}))
    assert only(repro.import_runs(history))["sort_mb"] == 50


RECORDINGS = {
    "ISO": logs.sar(),
    "12 hours": logs.sar(("10:13:00 PM", "10:14:00 PM", "10:15:00 PM"), "11/14/2023"),
    "British": logs.sar(date="14/11/23"),
    "German": logs.sar(date="14.11.2023", mark=",", average="Durchschn.:"),
    "French": logs.sar(date="14/11/2023", mark=",", average="Moyenne :"),
    "Japanese": logs.sar(
        ("22時13分00秒", "22時14分00秒", "22時15分00秒"), "2023年11月14日", average="平均値:"
    ),
    "Korean": logs.sar(("22시 13분 00초", "22시 14분 00초", "22시 15분 00초"), "2023년 11월 14일"),
    "Chinese": logs.sar(("下午 10:13:00", "下午 10:14:00", "下午 10:15:00"), "2023年11月14日"),
    "in colour": logs.sar().replace(b"all", b"\x1b[32;22mall\x1b[0m"),
    "a table twice": logs.sar() + logs.sar().partition(b"\n")[2],
    "sadf -d": logs.SADF_D,
    "sadf -j": logs.SADF_J,
    "Xen": logs.xen_xml(),
    **{f"Xen {dialect}": logs.xen_json(dialect) for dialect in ("bare", "nested", "current")},
}


@pytest.mark.parametrize("content", RECORDINGS.values(), ids=RECORDINGS)
def test_a_recording_is_a_row_or_joins_the_job_that_ran_meanwhile(read, content):
    row = only(read(content, clock_ghz=2))
    assert (row["runtime_s"], row["cpu_s"], row["cpu_cycles"]) == (120, 180, 360e9)
    assert row["started_at"].startswith("2023-11-14T22:13:00")
    row = only(read({"job": SPARK}, join=True, clock_ghz=2, timezone="UTC"))
    assert (row["cpu_s"], row["machine_cpu_s"], row["cpu_cycles"]) == (3.5, 40 * 2 + 20 * 1, 200e9)


def test_machines_are_summed_at_their_own_clocks_and_an_overlap_counts_once(read):
    berlin = logs.sar(("23:13:00", "23:14:00", "23:15:00"), host="b")
    files = {"job": SPARK, "a1": logs.SADF_J, "a2": logs.SADF_D, "b": berlin}
    row = only(read(files, join=True, clock_ghz={"a": 2, "b": 3}, timezone="Europe/Berlin"))
    assert (row["machines"], row["machine_cpu_s"], row["cpu_cycles"]) == (2, 200, 500e9)
    with pytest.raises(repro.InputError, match=r"are local\. Name their zone"):
        read(files, join=True)
    with pytest.raises(repro.InputError, match="No clock is given for the machine b"):
        read(files, join=True, clock_ghz={"a": 2}, timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("recording", "cause"),
    [
        (logs.sar(("22:14:00", "22:15:00", "22:16:00")), "lacks some of its time"),
        (logs.sar(date="2023-11-15"), "no recording covers"),
        (logs.xen_xml({T0 + 100: ["1"] * 5, T0 + 40: ["NaN"] * 5}), "lacks some of its time"),
    ],
)
def test_a_job_that_is_not_wholly_recorded_gets_no_cycles(read, recording, cause):
    with pytest.warns(match=cause):
        assert "cpu_cycles" not in only(
            read({"job": SPARK, "a": recording}, join=True, clock_ghz=2, timezone="UTC")
        )


def test_midnight_is_crossed_and_a_restart_is_not(read):
    night = logs.sar(("11:59:30 PM", "12:00:30 AM", "12:01:30 AM"))
    later = (
        b"\n03:00:00 AM  LINUX RESTART\t(8 CPU)\n"
        + logs.sar(("03:01:00 AM", "03:02:00 AM", "03:03:00 AM")).partition(b"\n")[2]
    )
    row = only(read(night + later))
    assert (row["runtime_s"], row["cpu_s"]) == (240, 180 + 360)


def test_a_recording_that_does_not_count_its_cpus_needs_to_be_told(read):
    with pytest.warns(match="how many CPUs"):
        assert "cpu_s" not in only(read(logs.SADF_D.partition(b"\n")[2]))
    assert only(read({}, cpus=4))["cpu_s"] == 180


ZEROS = b"00:00:00 all 0.00 0.00 0.00 0.00 0.00 0.00\n"


def test_a_damaged_tail_of_zeros_is_left_out(read):
    good_part = logs.sar().partition(b"Average")[0]
    with pytest.warns(match="its end is damaged.*zeros"):
        row = only(read(good_part + ZEROS + b"End of system activity file unexpected\n"))
    assert (row["status"], row["runtime_s"], row["cpu_s"]) == ("incomplete", 120, 180)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (logs.sar().replace(b"22:15:00", ZEROS + b"22:15:00", 1), "all zeros"),
        (logs.sar().replace(b"25.00", b"0.00").replace(b"0.00     75.00", b"100.00 0.00"), "%steal at 100"),
        (
            logs.SADF_D.replace(b"25,00;0,00;0,00;0,00;0,00;75,00", b"0,00;" * 4 + b"100,00;0,00"),
            "%steal at 100",
        ),
        (logs.SADF_J.replace(b'"idle": 75', b'"idle": 0, "steal": 100'), "%steal at 100"),
    ],
    ids=["zeros", "sar", "sadf -d", "sadf -j"],
)
def test_samples_that_are_nonsense_give_no_cpu_time(read, content, cause):
    with pytest.warns(repro.DataWarning) as warned:
        assert "cpu_s" not in only(read(content))
    assert cause in str(warned[0].message)


LOOP = {"type": "record", "name": "a.Event", "fields": [{"name": "event", "type": "a.Event"}]}
BAD = {
    "not a Hadoop history, a Spark": b"hello\n",
    "it is empty": b"",
    "lzf": b"ZV\x01\x00\x10",
    "binary sysstat file.*sadf -j": b"\x96\xd5\x75\x21" + bytes(100),
    "XML entities": b'<?xml version="1.0"?><!DOCTYPE c [<!ENTITY a "b">]><configuration>&a;</configuration>',
    "line 6 is damaged": SPARK.replace(b"1500000000", b'"many"'),
    "nested deeper": SPARK + b'{"Event":"x","a":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n",
    "several applications": SPARK + SPARK,
    "over 500 times its size": logs.zstandard.compress(SPARK + b" " * 110_000_000),
    "blank lines": SPARK + b"\n" * 20_000,
    "over 5 layers": gzip.compress(
        gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(SPARK)))))
    ),
    "does not match its checksum": logs.lz4(SPARK).replace(b"3.5.0", b"3.6.0"),
    "schema is not that of a job history": logs.jhist(binary=True, schema=LOOP),
    "clock goes back": logs.sar(("02:58:00", "02:59:00", "02:00:00")),
    "only Linux's is read": b"\nSunOS a 5.11 11.4 sun4v    06/15/2025\n\n10:00:00 %usr %sys %wio %idle\n",
    "sar of another system": b"AIX a 2 7 00F6    06/15/25\n\nSystem configuration: lcpu=4\n",
    "Leave out -h": logs.SADF_D.replace(b"%idle", b"%idle[...];kbmemfree"),
    "JSON of mpstat": b'{"sysstat": {"hosts": [{"statistics": [{"timestamp": "10:00:10", "cpu-load": []}]}]}}',
    "iostat": b'{"sysstat": {"hosts": [{"statistics": [{"avg-cpu": {"idle": 50}}]}]}}',
    "sadf -x": b'<?xml version="1.0"?>\n<sysstat\nxmlns="x">\n</sysstat>',
    "sadf -r": b"10:20:00 UTC; CPU; -1; %user; 158716; 158904;\n",
    "sadf -H": b"System activity data file: sa15 (0x2175)\n",
    "first line of `sadf -d`": b"a;600;2025-06-15 10:20:00 UTC;-1;40.00;0.00;5.00;0.00;0.00;55.00\n",
    "names the host and the date": b"10:20:00    all    40.00    0.00    5.00    0.00    0.00    55.00\n",
    "output of iostat": b"Linux 6.1 (a) \t06/15/25 \t_x86_64_\t(2 CPU)\n\navg-cpu:  %user   %nice\n",
    "vmstat": b"procs -----------memory---------- ---swap--\n",
    "rows are all zeros": re.sub(rb"\d+\.\d\d\b", b"0.00", logs.sar()),
    "sadf -p": b"a\t600\t2025-06-15 10:20:00 UTC\tall\t%user\t40.00\n",
    "lacks sar's first line": logs.sar().partition(b"\n")[2],
    "lz4 program": bytes(cramjam.lz4.compress(SPARK)),
    "events span lines": b'{\n  "Event": "SparkListenerLogStart"\n}\n',
    "web page": b"<!DOCTYPE html><html>Sign in</html>",
    "list as XML": b'<?xml version="1.0"?><apps><app/></apps>',
    "list of applications that has none": b'{"apps": null}',
    "no sample": logs.xen_xml({}),
    "history was not found": logs.conf({"mapreduce.job.dir": "/staging/job_1_2"}),
}


@pytest.mark.parametrize(("cause", "content"), BAD.items(), ids=BAD)
def test_a_bad_file_is_named_and_the_others_are_read(read, cause, content):
    with pytest.warns(match=f"Skipped .*bad: .*{cause}"):
        assert only(read({"bad": content, "good": logs.jhist()}))["cpu_s"] == 4.2


def test_a_bad_file_alone_is_an_error(read):
    with pytest.raises(repro.InputError, match=r"Found no runs.*bad: it is empty"):
        read({"bad": b""})


def test_a_line_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("repro.collect.logs.streams.MAX_LINE_BYTES", 2**20)
    with pytest.raises(repro.InputError, match="line 14 is longer than the limit of 1 MiB"):
        read(SPARK + b"x" * 2**21)


def test_of_two_files_of_one_run_the_finished_one_is_kept(read):
    assert only(read({"a.inprogress": SPARK[:-80], "b": SPARK, "c": logs.zstd(SPARK)})) == SPARK_ROW


def test_many_files_give_the_same_table_in_parallel(read, monkeypatch):
    alone = read({f"app-{n}": b"".join(logs.spark_lines(f"app-{n}")) for n in range(30)})
    monkeypatch.setattr("repro.collect.logs.log_set.MIN_PARALLEL_BYTES", 0)
    pd.testing.assert_frame_equal(read({}), alone)
    assert len(alone) == 30


WHOLE = [
    SPARK,
    logs.zstd(SPARK),
    logs.lz4(SPARK),
    logs.snappy(SPARK),
    zipped({"a": SPARK}),
    tarred({"a": SPARK}),
    logs.HADOOP_TEXT,
    logs.jhist(),
    logs.jhist(binary=True),
]


def quietly(read, content):
    try:
        with warnings.catch_warnings(action="ignore"):
            return read(content)
    except repro.InputError:
        return None


@pytest.mark.parametrize("content", WHOLE, ids=range(len(WHOLE)))
@pytest.mark.parametrize("cuts", [15, pytest.param(47, marks=pytest.mark.slow)])
def test_a_log_cut_anywhere_is_refused_incomplete_or_right(read, content, cuts):
    whole = only(read(content))
    for size in range(0, len(content), len(content) // cuts):
        if (runs := quietly(read, content[:size])) is not None:
            assert only(runs)["status"] == "incomplete" or only(runs) == whole


@pytest.mark.parametrize(
    "content",
    [*WHOLE, *(RECORDINGS[name] for name in ("German", "sadf -d", "sadf -j", "Xen", "Xen bare"))],
    ids=range(len(WHOLE) + 5),
)
@pytest.mark.parametrize("tries", [20, pytest.param(60, marks=pytest.mark.slow)])
def test_changed_bytes_give_a_table_or_a_clear_error(read, content, tries):
    rng, refused = random.Random(tries), 0
    for _ in range(tries):
        changed = bytearray(content[: rng.choice([len(content), rng.randrange(1, len(content))])])
        for _ in range(rng.choice([1, 1, 5])):
            changed[rng.randrange(len(changed))] = rng.choice([rng.randrange(256), *b'\n"-9{e'])
        runs = quietly(read, bytes(changed))
        refused += runs is None
        assert runs is None or not (runs[["runtime_s", "cpu_s"]] < 0).any(axis=None)
    assert refused
