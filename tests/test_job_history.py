"""Waiting for a job's history files, on a file system that is as closed and as slow as a real cluster's."""

import shutil
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace

import pytest
from logs import jhist

from repro import ReproError
from repro.collect.jobs.hadoop.client import find_history, wait_for_job
from repro.collect.jobs.hadoop.conf import write_site

JOB_ID = "job_1700000000000_0001"


class Client:
    """Other users' intermediate folders are closed, and the server moves a job's files after 179 s."""

    def __init__(self, files, conf, intermediate, done):
        self.files = files
        self.conf = conf
        self.intermediate = intermediate
        self.done = done
        self.now_s = 0

    def read_conf(self, _file_name):
        return self.conf

    def fs(self, command, *arguments):
        self.now_s += 2  # a JVM starts
        if command == "-ls":
            if arguments != (self.done,):
                raise ReproError("No such file or directory")
            return
        _, pattern, copies = arguments
        if pattern.startswith(f"{self.intermediate}/*"):
            raise ReproError("Permission denied")
        folder = f"{self.intermediate}/ann" if self.now_s < 179 else f"{self.done}/2026/01/02/000000"
        if not fnmatch(folder, str(Path(pattern).parent)):
            raise ReproError("No such file or directory")
        shutil.copytree(self.files, copies, dirs_exist_ok=True)


@pytest.mark.parametrize(("user", "least_s", "most_s"), [("ann", 0, 10), ("another-name", 179, 190)])
@pytest.mark.parametrize(
    ("conf", "intermediate", "done"),
    [
        ({}, "/tmp/hadoop-yarn/staging/history/done_intermediate", "/tmp/hadoop-yarn/staging/history/done"),
        (
            {"yarn.app.mapreduce.am.staging-dir": "/user"},
            "/user/history/done_intermediate",
            "/user/history/done",
        ),
        (
            {
                "mapreduce.jobhistory.intermediate-done-dir": "/mr/tmp",
                "mapreduce.jobhistory.done-dir": "/mr/done/",
            },
            "/mr/tmp",
            "/mr/done",
        ),
    ],
)
def test_files_are_found_in_our_own_folder_at_once_or_else_once_they_are_moved(
    tmp_path, monkeypatch, user, least_s, most_s, conf, intermediate, done
):
    (tmp_path / f"{JOB_ID}-1-ann-sort-2-3-0-SUCCEEDED-default-1.jhist").write_bytes(jhist())
    write_site(tmp_path / f"{JOB_ID}_conf.xml", {"mapreduce.job.reduces": 0})
    client = Client(tmp_path, conf, intermediate, done)
    monkeypatch.setenv("HADOOP_USER_NAME", user)
    clock = SimpleNamespace(monotonic=lambda: client.now_s, sleep=lambda _: None)
    monkeypatch.setattr("repro.collect.jobs.hadoop.client.time", clock)
    run, _ = wait_for_job(find_history(client, None), JOB_ID)
    assert run.row["run_id"] == JOB_ID
    assert least_s < client.now_s < most_s
