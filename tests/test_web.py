"""Requests to a server on loopback: waiting when it asks, and what must not be sent or shown."""

import contextlib
import logging
import ssl
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

import repro

LIST = b'[{"id": "application_1_0001", "finalStatus": "SUCCEEDED"}]'


class Handler(BaseHTTPRequestHandler):
    """Gives each of its `replies`, which are a status and headers or None to hang up, and then YARN's list."""

    def do_GET(self):
        self.server.requests.append(self.headers)
        reply = self.server.replies.pop(0) if self.server.replies else (200, {})
        if reply is None:
            return
        self.send_response(reply[0])
        for name, value in (reply[1] | {"Content-Length": len(LIST)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(LIST)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.address = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.url = f"{server.address}/ws/v1/cluster/apps?token=secret"
        server.requests = []
        server.replies = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    with serving() as server:
        server.waits_s = []
        monkeypatch.setattr("time.sleep", server.waits_s.append)
        yield server


def imported_ids(server):
    return list(repro.import_runs(server.url)["run_id"])


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_a_request_is_repeated_after_the_time_that_the_server_names(server, status, as_date):
    server.replies = [(status, {"Retry-After": formatdate(time.time() + 60, usegmt=True) if as_date else 60})]
    assert imported_ids(server) == ["application_1_0001"]
    assert (len(server.requests), server.waits_s) == (2, [pytest.approx(60, abs=10)])


def test_a_wait_of_hours_is_reported_and_not_made(server):
    server.replies = [(429, {"Retry-After": 7200})]
    with pytest.raises(repro.InputError, match="asks for a wait of 120 minutes"):
        imported_ids(server)
    assert (len(server.requests), server.waits_s) == (1, [])


@pytest.mark.parametrize("reply", [(429, {"Retry-After": "soon"}), (502, {}), None])
def test_a_passing_failure_is_tried_again_three_times_and_never_shows_the_token(server, caplog, reply):
    caplog.set_level(logging.DEBUG)
    server.replies = [reply] * 7
    with pytest.raises(repro.InputError, match="/ws/v1/cluster/apps") as error:
        imported_ids(server)
    assert len(server.requests) == 4
    assert imported_ids(server) == ["application_1_0001"]
    assert "secret" not in f"{error.value} {caplog.text}"


def test_a_redirect_is_followed_but_not_for_ever(server):
    server.replies = [(307, {"Location": "/active"})]
    assert imported_ids(server) == ["application_1_0001"]
    server.replies = [(307, {"Location": server.url})] * 40
    with pytest.raises(repro.InputError, match="TooManyRedirects"):
        imported_ids(server)


def test_no_login_is_sent_and_loopback_takes_no_proxy(server, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ann password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.address)
        monkeypatch.setenv("no_proxy", "")
        imported_ids(server)
    assert (proxy.requests, server.requests[0]["Authorization"]) == ([], None)
    with pytest.raises(repro.InputError, match="cannot hold a user or password"):
        repro.import_runs(server.url.replace("//", "//ann:hunter2@"))


def test_a_certificate_is_checked_against_the_systems_store(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(tls) as server:
        with pytest.raises(repro.InputError, match="certificate verify failed"):
            imported_ids(server)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert imported_ids(server) == ["application_1_0001"]
