"""Real Hadoop jobs, against answers worked out in plain Python."""

import contextlib
import os
import re
import signal
import struct
import subprocess
import threading
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from repro.collect.jobs.benchmarks.build import java
from repro.collect.jobs.benchmarks.workloads import BenchmarkInputs, benchmark_settings, task_count_error
from repro.collect.jobs.engines.sampled import WarmHadoopEngine
from repro.collect.jobs.job import Job
from repro.collect.protocols.campaign_plan import CPU_CLASSES, Setting
from repro.errors import ReproError

hadoop = pytest.mark.hadoop


class Bench(WarmHadoopEngine):
    """The engine, with the inputs that a campaign would generate."""

    def __init__(self, folder):
        super().__init__(folder)
        self.inputs = BenchmarkInputs(self.store, seed=0)

    def run_setting(self, setting, timeout_s):
        job, settings = self.inputs.job_and_settings(setting)
        return self.run(job, settings, timeout_s)

    def input(self, setting):
        return Path(self.inputs.input_of(setting).path)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    awkward = tmp_path_factory.mktemp("jobs") / "my runs, 100% [new] {é}"
    with contextlib.closing(Bench(awkward)) as engine:
        yield engine


def parts_written(engine, setting, count=None):
    result = engine.run_setting(setting, timeout_s=120)
    assert result.status == "succeeded", result.error
    parts = [path.read_bytes() for path in sorted(engine.output.glob("part-*"))]
    assert len(parts) == (count or setting.reducers)
    return parts


@hadoop
def test_wordcount_counts_each_word(engine):
    setting = Setting("wordcount", 0.5, mappers=5, reducers=3)
    lines = b"".join(parts_written(engine, setting)).splitlines()
    expected = Counter(engine.input(setting).read_bytes().split())
    assert sorted(lines) == sorted(b"%b\t%d" % pair for pair in expected.items())


@hadoop
def test_terasort_sorts_whole_records_across_its_reducers(engine):
    setting = Setting("terasort", 1, mappers=7, reducers=4)
    parts = parts_written(engine, setting)
    data = engine.input(setting).read_bytes()
    assert b"".join(parts) == b"".join(sorted(data[at : at + 100] for at in range(0, len(data), 100)))
    assert min(map(len, parts)) > len(data) / 8


@hadoop
def test_exim_puts_each_messages_lines_together(engine):
    setting = Setting("exim", 1, mappers=6, reducers=5)
    written = [line.split(b"\t") for line in b"".join(parts_written(engine, setting)).splitlines()]
    expected = defaultdict(list)
    for line in engine.input(setting).read_bytes().splitlines():
        if (word := line.split()[2]).count(b"-") == 2:
            expected[word].append(line)
    order = dict.fromkeys(message for message, _ in written)
    assert order.keys() == expected.keys()
    assert written == [[message, line] for message in order for line in sorted(expected[message])]


@hadoop
def test_grep_counts_the_matches_and_puts_the_most_frequent_first(engine):
    setting = Setting("grep", 0.5, mappers=5, reducers=3)
    (part,) = parts_written(engine, setting, count=1)
    written = [(match, int(count)) for count, match in map(bytes.split, part.splitlines())]
    assert sorted(written) == sorted(
        Counter(re.findall(rb"t[a-z]*e", engine.input(setting).read_bytes())).items()
    )
    assert written == sorted(written, key=lambda pair: -pair[1])


@hadoop
def test_the_inverted_index_lists_each_words_documents(engine):
    setting, expected = Setting("invertedindex", 0.5, mappers=5, reducers=3), defaultdict(list)
    for document, *words in map(bytes.split, engine.input(setting).read_bytes().splitlines()):
        for word in set(words):
            expected[word].append(document)
    lines = b"".join(parts_written(engine, setting)).splitlines()
    assert sorted(lines) == sorted(word + b"\t" + b" ".join(found) for word, found in expected.items())


def sequence_file_payload(data):
    """The keys and values of an uncompressed SequenceFile of BytesWritable, joined."""
    header = b"SEQ\x06" + b'"org.apache.hadoop.io.BytesWritable' * 2 + bytes(6)
    assert data.startswith(header)
    at, payload = len(header) + 16, b""  # past the sync marker
    while at < len(data):
        record, key = struct.unpack_from(">ii", data, at)
        if record == -1:  # another sync marker
            at += 20
        else:
            payload += data[at + 12 : at + 8 + key] + data[at + 12 + key : at + 8 + record]
            at += 8 + record
    assert at == len(data)
    return payload


@hadoop
def test_randomwriter_writes_its_share_of_random_bytes_in_each_mapper(engine):
    parts = parts_written(engine, Setting("randomwriter", 2, mappers=4, reducers=3), count=4)
    payloads = [sequence_file_payload(part) for part in parts]
    for payload in payloads:
        assert 500_000 <= len(payload) < 500_000 + 21_000  # the last record, of 21 kB at most, may overshoot
        assert max(Counter(payload).values()) < 1.2 * len(payload) / 256
    assert len(set(payloads)) == 4


@hadoop
def test_a_job_leaves_no_metrics_behind_in_the_jvm(engine):
    parts_written(engine, Setting("wordcount", 0.5, 2, 32))
    engine.jvm().reset()
    command = [java("jcmd"), str(engine.jvm().process.pid), "GC.class_histogram"]
    objects = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "java.lang.String" in objects
    assert not re.search(r"\.ShuffleClientMetrics\s", objects)


@hadoop
@pytest.mark.parametrize(("mappers", "reducers"), [(1, 1), (31, 2), (4, 32)])
def test_hadoop_runs_the_tasks_asked_for(engine, mappers, reducers):
    counters = engine.run_setting(Setting("terasort", 0.5, mappers, reducers), timeout_s=120).counters
    assert (counters["Tasks.MAPS"], counters["Tasks.REDUCES"]) == (mappers, reducers)
    assert counters["TaskCounter.SHUFFLED_MAPS"] == mappers * reducers
    assert counters["TaskCounter.MAP_INPUT_RECORDS"] == 5000


@hadoop
def test_each_parameter_reaches_hadoop_and_leaves_the_output_as_it_was(engine):
    base = Setting("terasort", 4, 1, 1)
    expected, process = parts_written(engine, base), psutil.Process(engine.jvm().process.pid)

    def run(**changes):
        counters = engine.run_setting(replace(base, **changes), timeout_s=120).counters
        assert [path.read_bytes() for path in engine.output.glob("part-*")] == expected
        spills = counters["TaskCounter.SPILLED_RECORDS"] / 40_000
        size = counters["TaskCounter.MAP_OUTPUT_MATERIALIZED_BYTES"]
        return {"spills": spills, "size": size}

    plain = run()
    assert plain["spills"] == 2  # once in the mapper, and once in the reducer
    assert run(sort_mb=1)["spills"] == run(spill_percent=0.1)["spills"] == 3  # and once to merge
    assert run(sort_mb=1, sort_factor=2)["spills"] > 4
    assert run(compress=1)["size"] < plain["size"] / 2

    def write_calls(buffer_bytes):
        before = process.io_counters().write_count
        engine.run_setting(Setting("randomwriter", 4, 1, 1, buffer_bytes=buffer_bytes), timeout_s=120)
        return process.io_counters().write_count - before

    assert write_calls(65536) < write_calls(512) / 2


@hadoop
def test_each_cpu_class_keeps_a_jvm_of_its_own_that_has_its_flags(engine):
    expected = parts_written(engine, Setting("wordcount", 0.5, 2, 2))
    for cpu_model in CPU_CLASSES:
        assert parts_written(engine, Setting("wordcount", 0.5, 2, 2, cpu_model=cpu_model)) == expected
    pids = {cpu_model: engine.jvm(cpu_model).process.pid for cpu_model in CPU_CLASSES}
    assert len(set(pids.values())) == 4
    for cpu_model, pid in pids.items():
        said = subprocess.run(
            [java("jcmd"), str(pid), "VM.flags"], capture_output=True, text=True, check=True
        )
        assert {*CPU_CLASSES[cpu_model], f"-XX:MaxHeapSize={2**30}"} <= set(said.stdout.split())
        assert ("TieredStopAtLevel" in said.stdout) == (cpu_model == "emulated-basic")
    engine.close()
    engine.__init__(engine.folder)  # for the tests that follow
    assert not any(map(psutil.pid_exists, pids.values()))


@hadoop
def test_a_run_has_a_cpu_series_io_memory_and_the_end_of_its_map_phase(engine):
    result = engine.run_setting(Setting("exim", 2, 8, 8), timeout_s=120)
    assert 0 < result.columns["map_end_s"] < result.samples[-1].t_s
    assert sum(sample.cpu_s for sample in result.samples) > 0
    assert sum(sample.read_bytes for sample in result.samples) > result.columns["input_bytes"]
    assert sum(sample.write_bytes for sample in result.samples) > result.columns["input_bytes"]
    assert result.columns["peak_heap_bytes"] > 16e6  # a mapper's sort buffer


@hadoop
def test_no_cpu_escapes_into_child_processes(engine):
    engine.run_setting(Setting("wordcount", 0.5, 8, 8), timeout_s=120)
    times = psutil.Process(engine.jvm().process.pid).cpu_times()
    assert times.children_user + times.children_system < 0.05


@hadoop
def test_on_one_core_a_job_uses_one_core(engine):
    samples = engine.run_setting(Setting("wordcount", 2, 8, 8, cores=1), timeout_s=120).samples
    assert sum(sample.cpu_s for sample in samples) <= 1.05 * samples[-1].t_s


@hadoop
def test_a_job_that_throws_is_failed_with_its_cause(engine):
    setting = Setting("terasort", 0.25, 1, 1)
    engine.input(setting).write_bytes(b"not a whole record" * 7)
    result = engine.run_setting(setting, timeout_s=120)
    assert result.status == "failed"
    assert re.search("EOFException|IOException", result.error)


@hadoop
def test_a_hung_job_is_killed_and_the_next_one_runs(engine):
    pid = engine.jvm().process.pid
    result = engine.run_setting(Setting("wordcount", 2, 32, 32), timeout_s=0.05)
    assert (result.status, result.error) == ("killed", "still running after 0.05 s")
    assert not psutil.pid_exists(pid)
    assert engine.run_setting(Setting("wordcount", 0.5, 2, 2), timeout_s=120).status == "succeeded"


@hadoop
def test_a_jvm_that_dies_during_a_job_is_a_failed_run(engine, monkeypatch):
    jvm = engine.jvm()
    send = jvm.send

    def send_then_kill(request):
        send(request)
        if request:
            threading.Timer(0.03, os.kill, (jvm.process.pid, signal.SIGKILL)).start()

    monkeypatch.setattr(jvm, "send", send_then_kill)
    assert engine.run_setting(Setting("wordcount", 2, 32, 32), timeout_s=120).status == "failed"


@hadoop
def test_a_run_during_which_we_were_suspended_is_made_again(engine, monkeypatch):
    jvm, jobs = engine.jvm(), []
    send = jvm.send

    def send_then_pause(request):
        send(request)
        jobs.extend([request] if request else [])
        time.sleep(1.2 if request and len(jobs) == 1 else 0)

    monkeypatch.setattr(jvm, "send", send_then_pause)
    result = engine.run_setting(Setting("wordcount", 0.5, 2, 2), timeout_s=120)
    assert (len(jobs), result.status) == (2, "succeeded")


@hadoop
def test_too_few_cores_is_refused(engine):
    with pytest.raises(ReproError, match="needs 9999 cores"):
        engine.run_setting(Setting("wordcount", 0.5, 2, 2, cores=9999), timeout_s=120)


@pytest.mark.parametrize("wrong", ["Tasks.MAPS", "Tasks.REDUCES", "TaskCounter.SHUFFLED_MAPS"])
def test_each_counter_of_tasks_is_checked(wrong):
    job = Job("exim", [])
    settings = benchmark_settings(Setting("exim", 1, mappers=3, reducers=2), input_bytes=10**6)
    right = {"Tasks.MAPS": 3, "Tasks.REDUCES": 2, "TaskCounter.SHUFFLED_MAPS": 6}
    assert task_count_error(job, settings, right) == ""
    assert "not (3, 2, 6)" in task_count_error(job, settings, right | {wrong: 5})
