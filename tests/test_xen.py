"""The Xen collector, through the XenAPI package, against a pool on loopback with known totals."""

import contextlib
import socket
import ssl
import sys
from types import SimpleNamespace

import pytest
import trustme
import xen
from xen import CPU_S_PER_S, CYCLES_PER_S, PASSWORD

import repro
from repro.collect.logs.xen import Pool, Watch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux answers on 127.0.0.2")
START = 1_800_000_002.0


@pytest.fixture
def clock():
    return SimpleNamespace(now=START)


@pytest.fixture
def pool(clock):
    with contextlib.closing(xen.Pool(lambda: clock.now)) as pool:
        yield pool


@pytest.fixture
def record(pool, clock):
    def sleep(seconds):
        clock.now += seconds

    def run(seconds, events=None, every=5, **options):
        """The columns of a job of this length. `events` has what happens at some of its seconds."""
        with contextlib.closing(Pool(pool.member, "root", PASSWORD)) as client:
            watch = Watch(client, now=lambda: clock.now, sleep=sleep, **options)
            for second in range(0, seconds, every):
                clock.now = START + second
                (events or {}).get(second, lambda: None)()
                watch.poll()
            clock.now = START + seconds
            return watch.columns(START, clock.now)

    return run


def whole(seconds, cycles=0):
    totals = {"machine_cpu_s": CPU_S_PER_S * seconds, "cpu_cycles": CYCLES_PER_S * seconds + cycles}
    return pytest.approx({"machines": 20, "unknown_vm_s": 0, **totals})


@pytest.mark.filterwarnings("error")
def test_overlapping_polls_through_a_member_count_each_vm_once_at_its_hosts_clock(pool, record):
    assert record(61) == whole(61)
    assert pool.tokens == set()


def test_only_the_jobs_own_time_counts_even_if_a_hosts_clock_is_wrong(pool, record):
    pool.ahead_s[1] = 100
    pool.busy = lambda vm, t: (vm + 1) / 100 if START - 5 < t <= START + 68 else 1
    assert record(60) == whole(60)


def test_a_job_longer_than_the_archive_of_fine_rows(record):
    assert record(900, every=100) == whole(900)


def test_an_expired_session_is_renewed(pool, record):
    assert record(60, {20: pool.tokens.clear}) == whole(60)
    assert (pool.logins, pool.tokens) == (2, set())


def test_a_migrating_vm_changes_its_clock(pool, record):
    # Its last row on the 2 GHz host ends 23 s into the job.
    assert record(60, {30: lambda: pool.place.update({0: 4})}) == whole(60, 0.51 * 37 * 1e9)


def test_a_host_that_comes_back_in_time_loses_nothing(pool, record):
    assert record(60, {10: lambda: pool.down.add(2), 40: pool.down.clear}) == whole(60)


def test_a_host_that_is_away_for_over_ten_minutes_gives_coarse_rows_and_says_so(pool, record):
    with pytest.warns(UserWarning, match="a minute long"):
        assert record(900, {100: lambda: pool.down.add(2), 800: pool.down.clear}, every=50) == whole(900)


@pytest.mark.parametrize("unknown", ["NaN", "Infinity", "-Infinity"])
def test_a_short_gap_is_reported_and_not_counted_as_idle(pool, record, unknown):
    pool.busy = lambda vm, t: unknown if (vm, t) == (7, START + 18) else (vm + 1) / 100
    with pytest.warns(UserWarning, match="worker-7 for 5 s"):
        found = record(60)
    assert (found["unknown_vm_s"], found["cpu_cycles"]) == pytest.approx((5, CYCLES_PER_S * 60))


def test_a_long_gap_leaves_the_total_blank(pool, record):
    with pytest.warns(UserWarning, match="cpu_cycles is blank") as caught:
        assert record(60, {10: lambda: pool.down.add(2)}) == {"machines": 20, "unknown_vm_s": 4 * 57}
    assert "secret" not in str(caught[0].message)


def test_vms_are_chosen_by_name_and_a_missing_clock_is_asked_for(pool, record):
    pool.speed[4] = None
    with pytest.raises(repro.InputError, match="host-4 does not tell"):
        record(10)
    assert record(10, pattern="mail-*", clock_hz=1e9)["cpu_cycles"] == pytest.approx(0.7 * 10 * 1e9)


def test_the_password_is_not_sent_in_the_clear_to_a_coordinator_elsewhere(pool, monkeypatch):
    monkeypatch.setattr("repro.collect.logs.xen.is_loopback", lambda address: address == "127.0.0.3")
    with pytest.raises(repro.InputError, match=r"to 127\.0\.0\.1 in the clear"):
        Pool(pool.member, "root", PASSWORD)
    assert pool.logins == 0


def test_the_token_goes_through_no_proxy(record, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
    monkeypatch.setenv("no_proxy", "")
    assert record(10) == whole(10)


def test_a_host_that_never_answers_times_out(monkeypatch):
    monkeypatch.setattr("repro.collect.logs.xen.TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(repro.ReproError, match="timed out"):
        Pool(f"http://127.0.0.1:{mute.getsockname()[1]}", "root", PASSWORD)


def test_the_command_verifies_tls_and_keeps_the_secrets(cli, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*(f"127.0.0.{n}" for n in range(1, 6))).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def profile(flags, password=PASSWORD):
        monkeypatch.setenv("XEN_PASSWORD", password)
        return cli(f"profile --grid s=1 --repeats 1 {flags}", "--", "sh", "-c", "env >seen; sleep {s}")

    with contextlib.closing(xen.Pool(tls=tls)) as pool:
        pool.early_s = 5
        assert "is not trusted" in profile(f"--xen {pool.member}").error
        assert "refused the password" in profile(f"--xen {pool.member} --xen-insecure", "wrong").error
        assert "hunter" not in profile(f"--xen {pool.member.replace('//', '//root:hunter2@')}").error
        result = profile(f"--xen {pool.member} --xen-ca ca.pem")
        assert pool.tokens == set()
    (row,) = repro.read_runs("runs.csv").to_dict("records")
    assert row["cpu_cycles"] == pytest.approx(CYCLES_PER_S * row["runtime_s"], rel=1e-3)
    told = result.out + result.err + (tmp_path / "seen").read_text() + (tmp_path / "runs.csv").read_text()
    assert "hunter2" not in told
    assert "OpaqueRef" not in told
