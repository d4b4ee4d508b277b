import contextlib
import fcntl
import os
import resource
import shlex
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import repro
from repro.cli.main import main
from repro.collect.jobs.benchmarks.build import why_unavailable
from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """While a test marked `alone` runs, the other workers wait. They share a lock on this file."""
    with Path(__file__).open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        try:
            return (yield)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if the test has forked


def pytest_runtest_setup(item):
    """Tests of real Hadoop skip where it cannot run, except in CI, where that is a failure."""
    if item.get_closest_marker("hadoop") and (reason := why_unavailable()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `repro` in this process, in a new folder. The result has `out`, `err`, `status`, and any `error`."""
    monkeypatch.chdir(tmp_path)
    handlers = {name: signal.getsignal(name) for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def run(line, *words):
        status = 0
        signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored under `make test &`
        try:
            main([*shlex.split(line), *map(str, words)])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        error = None
        if status:
            err, label, message = f"\n{err}".partition("\nError: ")
            err, error = err[1:], f"Error: {message.strip()}" if label else str(status)
        return SimpleNamespace(out=out, err=err, error=error, status=status)

    yield run
    for name, handler in handlers.items():
        signal.signal(name, handler)


@pytest.fixture
def full_disk(monkeypatch):
    """In its block, the system refuses to make any file larger than this many bytes."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # or an import leaves a .pyc file that is cut short

    @contextlib.contextmanager
    def limited(max_bytes):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return limited


@pytest.fixture
def read(tmp_path):
    """Reads a text as a runs table."""

    def read_text(text, **options):
        (tmp_path / "runs.csv").write_text(text)
        return repro.read_runs(tmp_path / "runs.csv", **options)

    return read_text


@pytest.fixture(scope="session")
def aws_server():
    from aws import Aws

    with contextlib.closing(Aws()) as server:
        yield server


@pytest.fixture
def aws(aws_server, monkeypatch):
    """AWS on loopback, with a clock that moves only when the product waits."""
    import botocore.session

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in aws_server.environment.items():
        monkeypatch.setenv(name, value)
    clock = aws_server.clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("repro.collect.aws.waiting.now", lambda: clock.now)
    monkeypatch.setattr(
        "repro.collect.aws.waiting.sleep", lambda seconds: setattr(clock, "now", clock.now + seconds)
    )
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None))
    loader = aws_server.session._session.get_component(
        "data_loader"
    )  # or each session parses EC2's model again
    monkeypatch.setattr(botocore.session, "create_loader", lambda *_: loader)
    aws_server.reset()
    return aws_server


@pytest.fixture(scope="module")
def yarn_cluster():
    with LoopbackCluster(2) as cluster:
        yield cluster


@pytest.fixture
def yarn(yarn_cluster):
    with yarn_cluster.in_use():
        yield yarn_cluster
