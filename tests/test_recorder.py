"""Saving a campaign run by run, and resuming it after a stop."""

import csv
import gzip

import pytest

from repro import InputError, files
from repro.collect.jobs.campaigns import TraceFolder
from repro.collect.jobs.job import Job, RunResult
from repro.collect.jobs.series import PlannedRun
from repro.collect.protocols.campaign_plan import Plan, Run, Setting

RUN = Run("grid", 1, Setting("exim", 1, 1, 1))
PLAN = Plan("test", {}, {"r1": RUN, "r10": RUN, "r2": RUN})  # "r10", cut short, looks like "r1"
RECORD = {"hardware": {"cpu_model": "Xeon   E5645"}}
RESULT = RunResult(
    "failed",
    error='two\r\nlines, "quoted" é',
    samples=[(t_s, 0.5, 400, 1, 1, 1) for t_s in (1, 2)],
    counters={"MAPS": 4},
)


def opened(folder):
    return TraceFolder(folder, PLAN, RECORD, save_history=None)


def record(folder):
    """Record three runs, or those that are missing, and return the content of each file."""
    traces = opened(folder)
    for run_id in PLAN.runs:
        if run_id not in traces.done:
            traces.tell(PlannedRun(run_id, Job("exim", []), {}, {"cpu_model": None}), "", RESULT)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def disk_with_room_for(byte_count):
    """Return a replacement for `files.write_durably` that fails after this many bytes."""
    write = files.write_durably

    def write_until_full(path, data, mode="wb"):
        nonlocal byte_count
        write(path, data[:byte_count], mode)
        byte_count -= len(data)
        if byte_count < 0:
            raise OSError("disk full")

    return write_until_full


def test_a_campaign_that_stops_after_any_byte_resumes_to_the_same_files(tmp_path, monkeypatch):
    monkeypatch.setattr(files.os, "fsync", lambda _: None)
    expected = record(tmp_path / "whole")
    total_bytes = sum(len(content) for content in expected.values())
    header_bytes = sum(content.index(b"\n") for content in expected.values())
    # A header is written whole or not at all, so a few stops within those stand for the rest.
    for byte_count in [*range(0, header_bytes, 10), *range(header_bytes, total_bytes)]:
        folder = tmp_path / str(byte_count)
        with monkeypatch.context() as patch:
            patch.setattr(files, "write_durably", disk_with_room_for(byte_count))
            with pytest.raises(OSError, match="disk full"):
                record(folder)
        assert record(folder) == expected


def test_an_error_of_several_lines_stays_in_its_row(tmp_path):
    rows = list(csv.DictReader(record(tmp_path)["runs.csv"].decode().splitlines()))
    assert [(row["cpu_model"], row["error"]) for row in rows] == [("Xeon E5645", 'two lines, "quoted" é')] * 3


def test_sealing_compresses_the_samples_whole(tmp_path):
    plain = record(tmp_path)["samples.csv"]
    opened(tmp_path).seal()
    assert gzip.decompress((tmp_path / "samples.csv.gz").read_bytes()) == plain
    assert not (tmp_path / "samples.csv").exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "samples.csv").unlink(), "samples.csv is missing"),
        (lambda folder: (folder / "runs.csv").unlink(), "more runs than runs.csv"),
        (lambda folder: (folder / "runs.csv").write_text("run_id;status;error\r\n"), "another program"),
    ],
)
def test_a_folder_that_was_changed_is_refused_and_loses_nothing(tmp_path, damage, cause):
    record(tmp_path)
    damage(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)
    assert {path: path.read_bytes() for path in before} == before
