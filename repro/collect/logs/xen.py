"""Record the CPU use of a Xen pool's VMs while a job runs, and total it as Rizvandi et al. (2012) do:

    cycles = the sum, over VMs and samples, of  busy vCPUs × seconds × the clock rate of the VM's host

Every request goes straight to its host, through no proxy and no redirect. No message repeats the password or the
session's token.
"""

import contextlib
import fnmatch
import http.client
import math
import re
import ssl
import threading
import time
import warnings
import xmlrpc.client
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode, urlsplit
from xml.parsers.expat import ExpatError

from repro.collect.logs.machine_cpu import Interval, Timeline
from repro.collect.logs.recordings import xen_samples
from repro.collect.logs.records import MachineSample, Window
from repro.collect.logs.web import TIMEOUT_S, is_loopback
from repro.errors import DataWarning, InputError, ReproError, needs_extra

with needs_extra("cloud"):
    import XenAPI

STEP_S = 5  # the shortest sample that Xen offers
API_VERSION = "1.0"
CLIENT_NAME = "mapreduce-repro"

TIME_RESOLUTION_S = 1  # a host states its time in whole seconds
MIN_CLOCK_MHZ = 100  # a stated speed outside these two is not a real one
MAX_CLOCK_MHZ = 10_000
RATED_CLOCK = re.compile(r"@ *(\d+\.\d+) *GHz")  # in the name of a CPU's model

POLL_OVERLAP_S = 3 * STEP_S  # so that a step which a host reports late is not missed
LAST_STEP_TIMEOUT_S = 20  # for the hosts to report the step in which the job ended
LAST_STEP_POLL_S = 1
MAX_UNKNOWN_SHARE = 0.02  # of all the VMs' time; up to this, gaps are filled in
MIN_GAP_S = 1e-3  # less is a rounding error
MAX_VMS_PER_WARNING = 5


class Host(NamedTuple):
    """A physical machine of the pool.

    Attributes:
        name: its name in the pool.
        address: where it answers requests.
        clock_hz: the clock rate of its CPU, in hertz.
        ahead_s: how far its time is ahead of ours, in seconds.
    """

    name: str
    address: str
    clock_hz: float
    ahead_s: float


class Guest(NamedTuple):
    """A VM of the pool. A control domain is the VM in which a host runs its own tools."""

    name: str
    is_running: bool
    is_control_domain: bool


class Pool:
    """A session with a Xen pool, through any of its hosts. Making it logs in, and `close` logs out.

    Without a `ca_file`, the system's certificates are trusted. `insecure` accepts any certificate, and allows plain
    http to a host that is not on loopback.
    """

    def __init__(
        self, url: str, user: str, password: str, ca_file: str | None = None, insecure: bool = False
    ) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"https://{url}")
            self._port = parts.port
        except ValueError:
            raise InputError("Write the pool's address like https://xen.example.org.") from None
        if "@" in url:
            raise InputError(
                "Leave the login out of the pool's URL. Give --xen-user, and the password in XEN_PASSWORD."
            )
        self._scheme = parts.scheme
        self._address = parts.hostname or ""  # after the login, that of the pool's coordinator
        self._insecure = insecure
        self._tls = _tls_context(ca_file, insecure)
        self._log_in(user, password)

    def close(self) -> None:
        """Log out, if the pool can still be reached."""
        with contextlib.suppress(ReproError):
            self._call(self._session.xenapi.session.logout)

    def hosts(self, clock_hz: float | None, now: Callable[[], float] = time.time) -> list[Host]:
        """List the hosts that are up. One that does not answer is an error, unless it is disabled or has no VMs.

        `clock_hz` is for a host that does not state its own, and `now` gives our seconds since the epoch.
        """
        api = self._session.xenapi
        pool_record = next(iter(self._call(api.pool.get_all_records).values()))
        coordinator = pool_record["master"]
        hosts = []
        for reference, record in self._call(api.host.get_all_records).items():
            try:
                ahead_s = self._measure_ahead_s(reference, now)
            except ReproError:
                if record["resident_VMs"] and record["enabled"]:
                    raise
                continue
            name = record["name_label"]
            host_clock_hz = _stated_clock_hz(record["cpu_info"]) or clock_hz
            if not host_clock_hz:
                raise InputError(f"The host {name} does not tell its CPU's clock. Give --clock-ghz.")
            address = self._address if reference == coordinator else record["address"]
            hosts.append(Host(name, address, host_clock_hz, ahead_s))
        return hosts

    def guests(self) -> dict[str, Guest]:
        """List every VM that the pool has a record of, by its uuid."""
        guests = {}
        for record in self._call(self._session.xenapi.VM.get_all_records).values():
            guests[record["uuid"]] = Guest(
                name=record.get("name_label", ""),
                is_running=record["power_state"] == "Running",
                is_control_domain=bool(record.get("is_control_domain")),
            )
        return guests

    def samples(self, host: Host, start_s: float) -> list[MachineSample]:
        """Fetch the CPU use of the VMs that are on a host now, from `start_s` on. All times are the host's."""
        status, reply = self._fetch_updates(host, start_s)
        if status == HTTPStatus.UNAUTHORIZED:
            # The session has expired. Any call makes XenAPI log in again, which gives a new token.
            self._call(self._session.xenapi.pool.get_all)
            status, reply = self._fetch_updates(host, start_s)
        if status != HTTPStatus.OK:
            raise ReproError(f"{host.address} answered with HTTP status {status}.")
        try:
            return xen_samples(reply)
        except (ValueError, TypeError) as error:
            raise ReproError(f"The reply of {host.name} cannot be read: {error}") from None

    def _measure_ahead_s(self, host_reference: str, now: Callable[[], float]) -> float:
        """Return how far a host's time is ahead of ours, or 0 if the difference is too small to measure."""
        asked_s = now()
        reply = self._call(self._session.xenapi.host.get_servertime, host_reference)
        digits = re.sub(r"\D", "", str(reply))[: len("YYYYMMDDhhmmss")]
        stated = datetime.strptime(digits, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        their_time_s = stated.timestamp() + TIME_RESOLUTION_S / 2
        our_time_s = (asked_s + now()) / 2
        ahead_s = their_time_s - our_time_s
        return ahead_s if abs(ahead_s) > TIME_RESOLUTION_S else 0

    def _fetch_updates(self, host: Host, start_s: float) -> tuple[int, bytes]:
        query = {
            "session_id": self._session.handle,
            "start": int(start_s),
            "cf": "AVERAGE",
            "interval": STEP_S,
        }
        with _own_errors(host.address), contextlib.closing(self._connect(host.address)) as connection:
            connection.request("GET", f"/rrd_updates?{urlencode(query)}", headers={"Accept": "text/xml"})
            response = connection.getresponse()
            return response.status, response.read()

    def _log_in(self, user: str, password: str, may_redirect: bool = True) -> None:
        """Only the coordinator accepts a login. Any other host replies with the coordinator's address."""
        transport = _Transport(partial(self._connect, self._address))
        self._session = XenAPI.Session(
            "https://pool/", transport=transport
        )  # the transport knows the address
        try:
            self._call(self._session.xenapi.login_with_password, user, password, API_VERSION, CLIENT_NAME)
        except _CallRefused as refusal:
            if refusal.code == "SESSION_AUTHENTICATION_FAILED":
                raise InputError(f"{self._address} refused the password of {user}.") from None
            if refusal.code != "HOST_IS_SLAVE" or not may_redirect:
                raise
            self._address = refusal.parameters[0]
            self._log_in(user, password, may_redirect=False)

    def _connect(self, address: str) -> http.client.HTTPConnection:
        if self._scheme == "https":
            port = (
                self._port or http.client.HTTPS_PORT
            )  # without one, the end of an IPv6 address is taken for it
            return http.client.HTTPSConnection(address, port, timeout=TIMEOUT_S, context=self._tls)
        if self._scheme == "http" and (self._insecure or is_loopback(address)):
            return http.client.HTTPConnection(address, self._port or http.client.HTTP_PORT, TIMEOUT_S)
        raise InputError(f"Use an https:// URL, or the login would travel to {address} in the clear.")

    def _call(self, method: Callable[..., Any], *args: str) -> Any:
        with _own_errors(self._address):
            return method(*args)


@contextlib.contextmanager
def _own_errors(address: str) -> Iterator[None]:
    """Turn the errors of a request to a host into ours."""
    try:
        yield
    except XenAPI.Failure as failure:
        raise _CallRefused(address, failure.details) from None
    except ssl.SSLCertVerificationError as error:
        raise InputError(
            f"The certificate of {address} is not trusted: {error.verify_message}. Name its issuer with --xen-ca."
        ) from None
    except OSError as error:
        raise ReproError(f"{address} cannot be reached: {error}") from None
    except (xmlrpc.client.Error, http.client.HTTPException, ExpatError, TypeError) as error:
        raise ReproError(f"{address} does not answer as a Xen host ({type(error).__name__}).") from None


class _CallRefused(ReproError):
    """XenAPI reported a failure. The message has only its code, because its parameters may hold the token."""

    def __init__(self, address: str, details: list[str]) -> None:
        self.code = details[0]
        self.parameters = details[1:]
        super().__init__(f"{address} refused a call with {self.code}.")


class _Transport(xmlrpc.client.Transport):
    """Replaces XenAPI's own transport, which has no timeout and takes no certificate authority."""

    def __init__(self, connect: Callable[[], http.client.HTTPConnection]) -> None:
        super().__init__()
        self._connect = connect

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        self.close()
        connection = self._connect()
        self._connection = (host, connection)  # where the base class looks for it
        return connection


def _tls_context(ca_file: str | None, insecure: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{ca_file} is not a readable file of certificates: {error}") from None
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _stated_clock_hz(cpu_info: dict[str, str]) -> float | None:
    """Return the speed that a host states or, without one, the rated clock in its CPU's name."""
    with contextlib.suppress(KeyError, ValueError):
        mhz = float(cpu_info["speed"])
        if MIN_CLOCK_MHZ <= mhz <= MAX_CLOCK_MHZ:
            return mhz * 1e6
    rated = RATED_CLOCK.search(cpu_info.get("modelname", ""))
    return float(rated[1]) * 1e9 if rated else None


class _Step(NamedTuple):
    """`STEP_S` seconds of one VM. `end_s` is by our time, and `clock_hz` is that of the VM's host."""

    end_s: float
    busy_vcpus: float
    clock_hz: float


class Watch:
    """A context manager that records a pool's VMs while its block runs. After that, `columns` gives the totals.

    It polls each host in a thread, because Xen keeps its 5 s samples for only ten minutes. It counts the VMs whose
    names match the shell's wildcards in `pattern`, and never a control domain. `clock_hz` is as for `Pool.hosts`.
    """

    def __init__(
        self,
        pool: Pool,
        pattern: str = "*",
        clock_hz: float | None = None,
        now: Callable[[], float] = time.time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._pool = pool
        self._pattern = pattern
        self._now = now
        self._sleep = sleep
        self._hosts = pool.hosts(clock_hz, now)
        self._guests = pool.guests()
        self._running_at_start = {
            vm for vm, guest in self._guests.items() if guest.is_running and self._is_counted(vm)
        }
        if not self._running_at_start:
            raise InputError(f'No running VM of the pool has a name like "{pattern}".')

        self._steps: dict[str, dict[float, _Step]] = defaultdict(dict)  # by VM, and by the host's time
        self._polled_until_s = dict.fromkeys(self._hosts, now())  # by our time
        self._error_by_host: dict[str, str] = {}
        self._has_coarse_samples = False
        self.poll()  # it is better to fail here than after a long job
        if self._error_by_host:
            first_error = next(iter(self._error_by_host.values()))
            raise ReproError(f"The pool cannot be recorded. {first_error}")

    def __enter__(self) -> Self:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._poll_until_stopped, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def poll(self) -> None:
        """Fetch the new samples of every host. A host's error is kept for a later warning."""
        for host in self._hosts:
            try:
                self._poll_host(host)
            except ReproError as error:
                self._error_by_host[host.name] = str(error)

    def columns(self, start_s: float, end_s: float) -> dict[str, Any]:
        """Total the VMs' CPU use during a job, once the sample in which it ended has come. Times count from the epoch.

        A gap in a VM's samples is filled with that VM's mean, and gives a `DataWarning`. If the gaps are too long, the
        row has only `machines` and `unknown_vm_s`.
        """
        window = Window(start_s, end_s)
        self._wait_for_samples_until(end_s)
        self._refresh_guests()
        vms = self._vms_during(window)
        gap_s_by_vm = {}
        cpu_s = cycles = 0.0
        for vm in vms:
            steps = self._steps[vm].values()
            busy = Timeline(Interval(end - STEP_S, end, vcpus) for end, vcpus, _ in steps)
            busy_hz = Timeline(Interval(end - STEP_S, end, vcpus * hz) for end, vcpus, hz in steps)
            known_s = busy.covered_s(window)
            if window.length_s - known_s > MIN_GAP_S:
                gap_s_by_vm[vm] = window.length_s - known_s
            scale = window.length_s / known_s if known_s else math.nan
            cpu_s += scale * busy.total(window)
            cycles += scale * busy_hz.total(window)

        unknown_vm_s = round(sum(gap_s_by_vm.values()), 3)
        can_fill_gaps = unknown_vm_s <= MAX_UNKNOWN_SHARE * window.length_s * len(vms) and not math.isnan(
            cpu_s
        )
        for message in self._warning_messages(window, gap_s_by_vm, can_fill_gaps):
            warnings.warn(message, DataWarning, stacklevel=2)
        row = {"machines": len(vms), "unknown_vm_s": unknown_vm_s}
        if can_fill_gaps:
            row.update(machine_cpu_s=round(cpu_s, 3), cpu_cycles=round(cycles))
        return row

    def _poll_until_stopped(self) -> None:
        while not self._stop.wait(STEP_S):
            self.poll()

    def _poll_host(self, host: Host) -> None:
        asked_s = self._now()
        start_s = self._polled_until_s[host] + host.ahead_s - POLL_OVERLAP_S
        samples = self._pool.samples(host, start_s)
        for sample in samples:
            if not math.isnan(sample.busy):
                self._add_steps(host, sample)
        ends_s = [sample.end_s - host.ahead_s for sample in samples]
        self._polled_until_s[host] = max(ends_s, default=asked_s)

    def _add_steps(self, host: Host, sample: MachineSample) -> None:
        """Split a sample into steps, and keep those that are new.

        Polls overlap, and a VM's history migrates with it. So a step belongs to the host that first reports it.
        """
        steps = self._steps[sample.machine]
        for offset_s in range(0, round(sample.length_s), STEP_S):
            end_s = sample.end_s - offset_s
            if end_s not in steps:
                steps[end_s] = _Step(end_s - host.ahead_s, sample.busy, host.clock_hz)
                if sample.length_s > STEP_S:
                    self._has_coarse_samples = True

    def _wait_for_samples_until(self, end_s: float) -> None:
        deadline_s = self._now() + LAST_STEP_TIMEOUT_S
        self.poll()
        while self._now() < deadline_s and any(self._last_end_s(vm) < end_s for vm in self._running_at_start):
            self._sleep(LAST_STEP_POLL_S)
            self.poll()

    def _last_end_s(self, vm: str) -> float:
        return max((step.end_s for step in self._steps[vm].values()), default=-math.inf)

    def _refresh_guests(self) -> None:
        try:
            self._guests.update(self._pool.guests())
        except ReproError as error:
            self._error_by_host["the coordinator"] = str(error)

    def _vms_during(self, window: Window) -> list[str]:
        """List the counted VMs that ran at the start, or that appeared during the window."""
        vms = set(self._running_at_start)
        for vm, steps in self._steps.items():
            has_a_step = any(window.start_s < step.end_s < window.end_s for step in steps.values())
            if has_a_step and self._is_counted(vm):
                vms.add(vm)
        return sorted(vms)

    def _is_counted(self, vm: str) -> bool:
        guest = self._guests.get(vm)
        if guest is None:  # a VM that came and went has no record, and so no name
            return fnmatch.fnmatchcase("", self._pattern)
        return not guest.is_control_domain and fnmatch.fnmatchcase(guest.name, self._pattern)

    def _warning_messages(
        self, window: Window, gap_s_by_vm: Mapping[str, float], can_fill_gaps: bool
    ) -> list[str]:
        messages = []
        if gap_s_by_vm:
            longest = sorted(gap_s_by_vm, key=lambda vm: -gap_s_by_vm[vm])[:MAX_VMS_PER_WARNING]
            gaps = ", ".join(f"{self._vm_name(vm)} for {gap_s_by_vm[vm]:.0f} s" for vm in longest)
            sentences = [
                f"The CPU of {len(gap_s_by_vm)} VMs is partly unknown: {gaps}.",
                "Each gap is filled with its VM's mean." if can_fill_gaps else "So cpu_cycles is blank.",
                *self._error_by_host.values(),
            ]
            messages.append(" ".join(sentences))
        if self._has_coarse_samples:
            messages.append("A host was out of reach for ten minutes, so some samples are a minute long.")
        if window.length_s < STEP_S:
            messages.append(
                f"The job is shorter than Xen's {STEP_S} s sample, so its cycles are averaged with the time "
                "around it."
            )
        return messages

    def _vm_name(self, vm: str) -> str:
        return self._guests[vm].name if vm in self._guests else vm
