"""A client of a Xen pool, through XenAPI. No message repeats the password or the session's token."""

import contextlib
import http.client
import re
import ssl
import time
import xmlrpc.client
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode, urlsplit
from xml.parsers.expat import ExpatError

from repro.collect.logs.documents import parse_xml
from repro.collect.logs.records import MachineSample
from repro.collect.logs.web import TIMEOUT_S, WebError, fetch, is_loopback
from repro.collect.logs.xen_rrd import xml_samples
from repro.errors import InputError, ReproError, needs_extra

with needs_extra("cloud"):
    import XenAPI

STEP_S = 5  # the shortest sample that Xen offers
API_VERSION = "1.0"
CLIENT_NAME = "mapreduce-repro"

TIME_RESOLUTION_S = 1  # a host states its time in whole seconds
MIN_CLOCK_MHZ = 100  # a stated speed outside these two is not a real one
MAX_CLOCK_MHZ = 10_000
RATED_CLOCK = re.compile(r"@ *(\d+\.\d+) *GHz")  # in the name of a CPU's model


@dataclass(frozen=True)
class Host:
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


@dataclass(frozen=True)
class Guest:
    """A VM of the pool. A control domain is the VM in which a host runs its own tools."""

    name: str
    is_running: bool
    is_control_domain: bool


class Pool:
    """A session with a Xen pool. Making it logs in, and `close` logs out.

    Args:
        url: the address of any host of the pool. Without a scheme, it is https.
        user: the user to log in as.
        password: that user's password.
        ca_file: a file with the certificates to trust. By default, those in the system's trust store.
        insecure: accept any certificate, and allow plain http to a host that is not on loopback.

    Raises:
        InputError: an argument is invalid, the certificate is not trusted, or the password is refused.
        ReproError: the pool cannot be reached.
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
        """List the hosts that are up.

        Args:
            clock_hz: the clock rate, in hertz, of a host that does not state its own.
            now: gives our time, in seconds since the epoch.

        Returns:
            The hosts. One that does not answer is left out, if it is disabled or has no VMs.

        Raises:
            InputError: the clock rate of a host is unknown.
            ReproError: an enabled host with VMs does not answer.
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
        """List the VMs.

        Returns:
            Every VM that the pool has a record of, by its uuid.
        """
        guests = {}
        for record in self._call(self._session.xenapi.VM.get_all_records).values():
            guests[record["uuid"]] = Guest(
                name=record.get("name_label", ""),
                is_running=record["power_state"] == "Running",
                is_control_domain=bool(record.get("is_control_domain")),
            )
        return guests

    def samples(self, host: Host, start_s: float) -> list[MachineSample]:
        """Fetch the recent CPU use of the VMs that are on a host at this moment.

        Args:
            host: the host to ask.
            start_s: the earliest time of interest, in seconds since the epoch by the host's time.

        Returns:
            A sample for each VM and step, also by the host's time.

        Raises:
            ReproError: the host does not answer, or its reply cannot be read.
        """
        try:
            reply = self._fetch_updates(host, start_s)
        except WebError as error:
            if error.status != http.HTTPStatus.UNAUTHORIZED:
                raise
            # The session has expired. Any call makes XenAPI log in again, which gives a new token.
            self._call(self._session.xenapi.pool.get_all)
            reply = self._fetch_updates(host, start_s)
        try:
            return xml_samples(parse_xml(reply))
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

    def _fetch_updates(self, host: Host, start_s: float) -> bytes:
        query = {
            "session_id": self._session.handle,
            "start": int(start_s),
            "cf": "AVERAGE",
            "interval": STEP_S,
        }
        url = f"{self._base_url(host.address)}/rrd_updates?{urlencode(query)}"
        return fetch(url, accept="text/xml", tls=self._tls, direct=True)

    def _log_in(self, user: str, password: str, may_redirect: bool = True) -> None:
        """Only the coordinator accepts a login. Any other host replies with the coordinator's address."""
        transport = _Transport(self._tls if self._scheme == "https" else None)
        self._session = XenAPI.Session(f"{self._base_url(self._address)}/", transport=transport)
        try:
            self._call(self._session.xenapi.login_with_password, user, password, API_VERSION, CLIENT_NAME)
        except _CallRefused as refusal:
            if refusal.code == "SESSION_AUTHENTICATION_FAILED":
                raise InputError(f"{self._address} refused the password of {user}.") from None
            if refusal.code != "HOST_IS_SLAVE" or not may_redirect:
                raise
            self._address = refusal.parameters[0]
            self._log_in(user, password, may_redirect=False)

    def _base_url(self, address: str) -> str:
        is_http_allowed = self._insecure or is_loopback(address)
        allowed_schemes = ("https", "http") if is_http_allowed else ("https",)
        if self._scheme not in allowed_schemes:
            raise InputError(f"Use an https:// URL, or the login would travel to {address} in the clear.")
        host = f"[{address}]" if ":" in address else address  # IPv6
        port = f":{self._port}" if self._port else ""
        return f"{self._scheme}://{host}{port}"

    def _call(self, method: Callable[..., Any], *args: str) -> Any:
        """Call a method of XenAPI, and turn its errors into ours."""
        try:
            return method(*args)
        except XenAPI.Failure as failure:
            raise _CallRefused(self._address, failure.details) from None
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"The certificate of {self._address} is not trusted: {error.verify_message}. "
                "Name its issuer with --xen-ca."
            ) from None
        except OSError as error:
            raise ReproError(f"{self._address} cannot be reached: {error}") from None
        except (xmlrpc.client.Error, http.client.HTTPException, ExpatError, TypeError) as error:
            raise ReproError(
                f"{self._address} does not answer as a Xen host ({type(error).__name__})."
            ) from None


class _CallRefused(ReproError):
    """XenAPI reported a failure. The message has only its code, because its parameters may hold the token."""

    def __init__(self, address: str, details: list[str]) -> None:
        self.code = details[0]
        self.parameters = details[1:]
        super().__init__(f"{address} refused a call with {self.code}.")


class _Transport(xmlrpc.client.Transport):
    """Replaces XenAPI's own transport, which has no timeout and takes no certificate authority."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        self.close()
        connection: http.client.HTTPConnection
        if self._tls:
            connection = http.client.HTTPSConnection(host, timeout=TIMEOUT_S, context=self._tls)
        else:
            connection = http.client.HTTPConnection(host, timeout=TIMEOUT_S)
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
