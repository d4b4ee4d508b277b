"""Requests to a server on loopback that asks its clients to come back later."""

import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.collect.logs.web import WebError, fetch


class Handler(BaseHTTPRequestHandler):
    """Refuses every request until the client has waited for long enough."""

    def do_GET(self):
        server = self.server
        server.requests += 1
        is_early = sum(server.waits_s) < server.closed_for_s
        self.send_response(server.status if is_early else 200)
        self.send_header("Retry-After", server.retry_after)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/logs?token=secret"
        server.requests = 0
        server.waits_s = []
        server.status = 429
        monkeypatch.setattr("time.sleep", server.waits_s.append)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_a_request_is_repeated_after_the_time_that_the_server_names(server, status, as_date):
    server.status = status
    server.closed_for_s = 20
    server.retry_after = formatdate(time.time() + 60, usegmt=True) if as_date else "60"
    assert fetch(server.url) == b"ok"
    assert server.requests == 2
    assert server.waits_s == [pytest.approx(60, abs=10)]


def test_a_wait_of_hours_is_reported_and_not_made(server):
    server.closed_for_s = 7200
    server.retry_after = "7200"
    with pytest.raises(
        WebError, match=r"/logs answered with HTTP status 429, and asks for a wait of 120 minutes"
    ):
        fetch(server.url)
    assert (server.requests, server.waits_s) == (1, [])


def test_a_time_that_cannot_be_read_gives_the_usual_retries(server):
    server.closed_for_s = 0.1
    server.retry_after = "soon"
    assert fetch(server.url) == b"ok"
