"""Downloads, from a server on loopback."""

import hashlib
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.validation import datasets, downloads
from repro import InputError, ReproError

BODY = b"nodes,runtime_s\n" + b"4,100\n" * 1000
SOURCE = downloads.Source(
    name="demo",
    repository="who/what",
    commit="abc",
    credit="",
    digests={"data/a.csv": hashlib.sha256(BODY).hexdigest()},
)
SOURCE_WITHOUT_DIGEST = replace(SOURCE, digests={"data/a.csv": None})


@dataclass
class Reply:
    body: bytes = BODY
    status: int = 200
    drop_after_bytes: int | None = None
    retry_after: str | None = None


class Handler(BaseHTTPRequestHandler):
    """Gives the server's replies in turn, and then repeats the last one."""

    def do_GET(self):
        self.server.requested.append(self.path)
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(reply.body)))
        if reply.retry_after:
            self.send_header("Retry-After", reply.retry_after)
        self.end_headers()
        self.wfile.write(reply.body[: reply.drop_after_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested = []
        server.replies = [Reply()]
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setattr(downloads, "UPSTREAM", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between tries
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("REPRO_DATASETS", raising=False)
        yield server
        server.shutdown()


def test_a_file_comes_once_from_the_pinned_commit_and_again_if_the_cache_is_damaged(server):
    (path,) = SOURCE.fetch()
    assert SOURCE.fetch() == [path]
    assert path.read_bytes() == BODY
    assert server.requested == ["/who/what/abc/data/a.csv"]
    path.write_bytes(b"damaged")
    assert SOURCE.fetch()[0].read_bytes() == BODY


@pytest.mark.parametrize(
    ("source", "reply", "message"),
    [
        (SOURCE, Reply(b"something else"), "does not have its pinned digest"),
        (SOURCE, Reply(drop_after_bytes=100), "Could not download demo"),
        (SOURCE_WITHOUT_DIGEST, Reply(drop_after_bytes=100), "Could not download demo"),
        (SOURCE, Reply(b"", status=404), "Could not download demo.*404 Client Error"),
    ],
)
def test_a_wrong_digest_or_a_dropped_connection_leaves_nothing_in_the_cache(
    server, tmp_path, source, reply, message
):
    server.replies = [reply]
    with pytest.raises(ReproError, match=message):
        source.fetch()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_connection_that_drops_once_is_tried_again(server):
    server.replies = [Reply(drop_after_bytes=100), Reply()]
    assert SOURCE.fetch()[0].read_bytes() == BODY


def test_a_download_waits_as_the_server_asks_but_not_for_hours(server, monkeypatch):
    waits_s = []
    monkeypatch.setattr("time.sleep", waits_s.append)
    server.replies = [
        Reply(b"", status=429, retry_after="3600"),
        Reply(b"", status=429, retry_after="60"),
        Reply(),
    ]
    with pytest.raises(ReproError, match="a wait of 60 minutes"):
        SOURCE.fetch()
    assert waits_s == []
    assert SOURCE.fetch()[0].read_bytes() == BODY
    assert waits_s[0] == 60


def test_a_mirror_is_checked_and_nothing_is_downloaded(server, tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_DATASETS", str(tmp_path / "mirror"))
    with pytest.raises(InputError, match=r"a\.csv is missing"):
        SOURCE.fetch()

    path = tmp_path / "mirror/demo/data/a.csv"
    path.parent.mkdir(parents=True)
    path.write_bytes(BODY[:-1])
    with pytest.raises(InputError, match="differs from the pinned version"):
        SOURCE.fetch()

    path.write_bytes(BODY)
    assert SOURCE.fetch() == [path]
    assert server.requested == []


def test_scout_needs_no_request(server):
    scout = datasets.scout()
    assert server.requested == []
    assert len(scout) == 18 * 69
    assert scout["status"].value_counts()["failed"] == 75
