"""Saving a campaign run by run, and resuming it after a stop."""

import gzip

import pytest

from repro import InputError, files
from repro.collect.jobs.trace_recorder import Recorder

COLUMNS = ["run_id", "status", "error"]


def add(recorder, run_id):
    run = {"run_id": run_id, "status": "failed", "error": 'two\r\nlines, "quoted" é'}
    samples = [(run_id, "a", t_s, 0.5, 400, 1, 1, 1) for t_s in (1, 2)]
    counters = [(run_id, "MAPS", 4)]
    recorder.add(run, samples, counters)


def record(folder):
    """Record three runs, or those that are missing, and return the content of each file."""
    recorder = Recorder(folder, COLUMNS)
    for run_id in ("r1", "r10", "r2"):  # "r10", cut short, looks like "r1"
        if run_id not in recorder.done:
            add(recorder, run_id)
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
    for byte_count in range(total_bytes):
        folder = tmp_path / str(byte_count)
        with monkeypatch.context() as patch:
            patch.setattr(files, "write_durably", disk_with_room_for(byte_count))
            with pytest.raises(OSError, match="disk full"):
                record(folder)
        assert record(folder) == expected


def test_an_error_of_several_lines_stays_in_its_row(tmp_path):
    assert record(tmp_path)["runs.csv"].decode().splitlines()[1] == 'r1,failed,"two lines, ""quoted"" é"'


def test_sealing_compresses_the_samples_whole(tmp_path):
    plain = record(tmp_path)["samples.csv"]
    (tmp_path / "campaign.json").write_text("{}")
    Recorder(tmp_path, COLUMNS).seal()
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
        Recorder(tmp_path, COLUMNS)
    assert {path: path.read_bytes() for path in before} == before
