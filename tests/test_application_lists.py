"""Lists of applications, saved or from a stub server, and servers with slow or broken applications.

test_real_spark_logs.py and test_yarn.py ask the real servers.
"""

import contextlib
import io
import json
import threading
import warnings
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from spark_logs import CRASH, end, imported, job, ms, stage, start, write

import repro

APP = "application_1_0001"
SPARK_LIST = "/api/v1/applications"
JOBS = "/ws/v1/history/mapreduce/jobs"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def yarn_app(number=1, state="FINISHED", final="SUCCEEDED", **more):
    """It waits 20 s in the queue, and runs for 110 s."""
    times = {"startedTime": ms(-30), "launchTime": ms(-10), "finishedTime": ms(100), "elapsedTime": 130_000}
    names = {"id": f"application_1_{number:04}", "name": "etl", "state": state, "finalStatus": final}
    return names | times | {"vcoreSeconds": 800} | more


def yarn_list(*apps):
    return json.dumps({"apps": {"app": apps}}).encode()


def attempt(completed=True, **more):
    end_time = "2023-11-14T22:15:00.000GMT" if completed else "1969-12-31T23:59:59.999GMT"
    times = {"startTime": "2023-11-14T22:13:20.000GMT", "endTime": end_time, "duration": 100_000 * completed}
    return times | {"completed": completed} | more


def spark_app(app_id, *attempts):
    return {"id": app_id, "name": "etl", "attempts": attempts or [attempt()]}


def test_yarns_list_has_the_outcome_in_two_fields():
    apps = [
        yarn_app(1),
        yarn_app(2, final="FAILED"),
        yarn_app(3, "KILLED", "KILLED"),
        yarn_app(4, "RUNNING", "UNDEFINED", finishedTime=0),
        yarn_app(5, "FAILED", "UNDEFINED"),
    ]
    write({"apps.json": yarn_list(*apps)})
    rows, said = imported("apps.json")
    assert [row["status"] for row in rows] == ["succeeded", "failed", "killed", "incomplete", "failed"]
    assert [row.get("runtime_s") for row in rows] == [110, 110, 110, None, 110]
    assert (rows[0]["yarn_vcore_s"], "cpu_s" in rows[0], said) == (800, False, "")


def test_a_time_that_includes_the_queue_is_marked():
    write({"apps.json": yarn_list(yarn_app(launchTime=0))})
    (row,), said = imported("apps.json")
    assert (row["runtime_s"], row["estimated"]) == (130, "runtime_s")
    assert "queue" in said


def test_sparks_list_has_a_run_for_each_attempt_and_no_outcome():
    retried = spark_app(APP, attempt(attemptId="2"), attempt(attemptId="1"))
    write({"apps.json": json.dumps([retried, spark_app("local-7", attempt(completed=False))]).encode()})
    rows, said = imported("apps.json")
    assert [(row["run_id"], row["status"], row.get("runtime_s")) for row in rows] == [
        (f"{APP}_1", "failed", 100),
        (f"{APP}_2", "succeeded", 100),
        ("local-7", "incomplete", None),
    ]
    assert (rows[1]["started_at"], rows[1]["estimated"]) == ("2023-11-14T22:13:20Z", "status")
    assert "does not say whether an application failed" in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("reply", [{"app": yarn_app()}, [yarn_app()], spark_app(APP), [spark_app(APP)]])
def test_a_list_may_be_saved_in_several_ways(reply, encoding):
    write({"apps.json": json.dumps(reply, indent=2, sort_keys=True).encode(encoding)})
    assert [row["run_id"] for row in imported("apps.json")[0]] == [APP]


@pytest.mark.parametrize(
    "times", [{"finishedTime": "soon"}, {"finishedTime": 0, "elapsedTime": float("inf")}]
)
def test_a_damaged_entry_spoils_no_other(times):
    write({"apps.json": yarn_list(yarn_app(1, **times), None, yarn_app(2))})
    rows, said = imported("apps.json")
    assert [row["run_id"] for row in rows] == ["application_1_0002"]
    assert f"the entry of {APP} is damaged" in said


@pytest.mark.parametrize(
    ("events", "mode", "final", "status", "runtime_s"),
    [
        (job(0) + end(), "cluster", "FAILED", "failed", 100),  # the driver crashed between jobs
        (job(0, CRASH) + end(), "cluster", "SUCCEEDED", "succeeded", 100),  # it caught the last failure
        (job(0, CRASH) + end(), "client", "SUCCEEDED", "failed", 100),
        (job(0), "cluster", "KILLED", "killed", None),
        (job(0), "cluster", "SUCCEEDED", "succeeded", 110),
    ],
)
def test_yarn_knows_better_than_the_log(events, mode, final, status, runtime_s):
    log = start({"spark.submit.deployMode": mode}, APP, App_Attempt_ID="1") + events
    write({"log": log, "apps.json": yarn_list(yarn_app(final=final))})
    (row,), _ = imported("log", "apps.json")
    assert (row["status"], row.get("runtime_s")) == (status, runtime_s)


@pytest.mark.parametrize("order", [["log", "apps.json"], ["apps.json", "log"]])
def test_a_list_and_a_log_that_are_imported_apart_make_one_row(cli, order):
    log = start(app=APP, App_Attempt_ID="1") + stage(0) + end()
    write({"log": log, "apps.json": yarn_list(yarn_app(final="FAILED"))})
    for path in order:
        assert cli(f"import {path} --to runs.csv").error is None
    assert repro.read_runs("runs.csv")[["status", "cpu_s", "yarn_vcore_s"]].to_numpy().tolist() == [
        ["failed", 40, 800]
    ]


def test_a_guess_does_not_replace_a_status_that_yarn_gave(cli):
    write({"log": start(app=APP) + job(0, CRASH) + end(), "apps.json": yarn_list(yarn_app())})
    cli("import log apps.json --to runs.csv")
    cli("import log --to runs.csv")
    assert list(repro.read_runs("runs.csv")["status"]) == ["succeeded"]


@pytest.mark.parametrize("content", [yarn_list(yarn_app()), json.dumps([spark_app(APP)]).encode()])
def test_sizes_that_a_user_adds_to_a_list_are_not_taken_for_old_bytes_read(content):
    write({"apps.json": content})
    with warnings.catch_warnings(action="ignore"):
        repro.import_runs("apps.json").assign(input_bytes=500).to_csv("runs.csv", index=False)
    with warnings.catch_warnings(action="error", category=repro.DataWarning):
        assert list(repro.read_runs("runs.csv")["input_bytes"]) == [500]


class Stub(BaseHTTPRequestHandler):
    """Answers each path with its bytes or its status, or else is "silent", "trickling" or "cut"."""

    def do_GET(self):
        self.server.asked.append(self.path)
        reply = self.server.replies.get(self.path.partition("?")[0], 404)
        if isinstance(reply, list):  # one for each request, and the last for all later ones
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        if reply == "silent":
            self.server.is_done.wait()
            return
        self.send_response(reply if isinstance(reply, int) else 200)
        body = reply if isinstance(reply, bytes) else b""
        self.send_header("Content-Length", str(10**6 if isinstance(reply, str) else len(body)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)
            while reply == "trickling" and not self.server.is_done.wait(0.01):
                self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as server:
        server.replies = {}
        server.asked = []
        server.is_done = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.is_done.set()
        server.shutdown()


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr("repro.collect.logs.web.TIMEOUT_S", 0.5)


def zipped_log(app_id):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(app_id, start(app=app_id) + stage(0) + end())
    return data.getvalue()


@pytest.mark.parametrize("path", ["", "/", "/cluster/apps/FINISHED", "/ws/v1/cluster/apps?user=ann"])
def test_a_resource_manager_behind_a_gateway(server, path):
    server.replies["/gateway/yarn/ws/v1/cluster/apps"] = yarn_list(yarn_app())
    assert list(repro.import_runs(f"{server.url}/gateway/yarn{path}")["runtime_s"]) == [110]
    assert server.asked[-1].endswith("user=ann") == ("?" in path)


def test_an_application_whose_log_cannot_be_had_keeps_its_row_from_the_list(server, short_timeout):
    replies = ["silent", "trickling", "cut", 500, b"PK\x03\x04 and no more", zipped_log("app-1-5")]
    server.replies[SPARK_LIST] = json.dumps([spark_app(f"app-1-{number}") for number in range(6)]).encode()
    server.replies |= {f"{SPARK_LIST}/app-1-{number}/logs": reply for number, reply in enumerate(replies)}
    rows, said = imported(server.url)
    assert [(row["runtime_s"], row.get("cpu_s")) for row in rows] == [(100, None)] * 5 + [(100, 40)]
    assert "app-1-2: the server's reply was too slow, or was cut off" in said
    assert "app-1-3: the server answered with status 500" in said
    assert "app-1-4: it is damaged" in said


def test_a_server_that_has_stopped_is_not_asked_for_the_rest(server):
    server.replies[SPARK_LIST] = [
        json.dumps([spark_app(f"app-1-{number}") for number in range(9)]).encode(),
        "cut",
    ]
    server.replies |= {f"{SPARK_LIST}/app-1-{number}/logs": "cut" for number in range(9)}
    rows, said = imported(server.url)
    assert (len(rows), sum(path.endswith("/logs") for path in server.asked)) == (9, 3)
    assert "app-1-8: the server stopped answering" in said


def test_a_slow_or_broken_job_does_not_end_an_import_from_a_job_history_server(server, short_timeout):
    good = f"<job><id>job_1_3</id><state>KILLED</state><startTime>{ms(0)}</startTime></job>".encode()
    replies = ["silent", b"<job><id>", b"<job/>", good]
    jobs = "".join(f"<job><id>job_1_{number}</id></job>" for number in range(4))
    server.replies[JOBS] = f"<jobs>{jobs}</jobs>".encode()
    server.replies |= {f"{JOBS}/job_1_{number}": reply for number, reply in enumerate(replies)}
    rows, said = imported(server.url)
    assert [row["run_id"] for row in rows] == ["job_1_3"]
    assert "job_1_1, job_1_2: the server's record of it is damaged" in said


@pytest.mark.parametrize(("reply", "cause"), [(401, "wants a login"), (b"<html/>", "19888, 18080 and 8088")])
def test_a_server_that_gives_no_list_is_an_error(server, reply, cause):
    server.replies[SPARK_LIST] = reply
    with pytest.raises(repro.InputError, match=cause):
        repro.import_runs(server.url)
