"""Make one HTTP request, with a timeout, a few retries and a plain error.

A URL's query may hold a token, so it appears in no error and in no log record.
"""

import io
import ipaddress
import logging
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from http.client import HTTPException
from typing import IO, Any, Self
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from repro.errors import ReproError

logger = logging.getLogger(__name__)

TIMEOUT_S = 30  # to connect, and for each read
MIN_BYTES_PER_S = 10_000  # of a body that takes longer than the timeout; a trickle would never time out
CHUNK_BYTES = 2**18
MAX_REDIRECTS = 10  # as in Python's urllib
MAX_RETRIES = 3
BACKOFF_FACTOR_S = 0.1  # urllib3 then waits 0, 0.2 and 0.4 s, which is short enough for a caller that polls
MAX_RETRY_AFTER_S = 120  # A server may ask for a wait of hours. That is reported, and not waited for.
RETRIED_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)

LIBRARY_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)
LOGGERS_THAT_SHOW_URLS = ("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry")

_is_fetching = ContextVar("is_fetching", default=False)


class WebError(ReproError):
    """A request failed.

    Args:
        message: what failed, without the URL's query.
        status: the HTTP status of the reply, or None if no reply came. It is kept as `status`.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def needs_login(self) -> bool:
        """Whether the server refused the request for lack of a login."""
        return self.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def is_url(text: object) -> bool:
    """Tell a URL from a path.

    Args:
        text: what the user gave.

    Returns:
        Whether it is a string that starts with http:// or https://.
    """
    return isinstance(text, str) and text.lower().startswith(("http://", "https://"))


def is_loopback(host: str) -> bool:
    """Return whether a host's name or address is that of this machine's loopback interface."""
    if host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def fetch(
    url: str,
    *,
    accept: str = "application/json",
    xml: str | None = None,
    tls: ssl.SSLContext | None = None,
    direct: bool = False,
) -> bytes:
    """Make a GET or POST request.

    A GET is sent again, up to `MAX_RETRIES` times, after the status 429, 502, 503 or 504, and after a
    connection that is dropped before the reply begins. It first waits as the reply's Retry-After asks, or fails
    if that is more than `MAX_RETRY_AFTER_S`. A refused connection or a timeout fails at once. The proxy in the
    environment is used, except for loopback. No login is taken from .netrc.

    Args:
        url: what to request.
        accept: the media type to ask for.
        xml: a document to POST. Without it, the request is a GET.
        tls: which certificates to trust. By default, those in the system's trust store.
        direct: use no proxy and follow no redirect, so that only the URL's own host sees the request.

    Returns:
        The body of the reply.

    Raises:
        WebError: no complete reply came, or its status is not 2xx.
    """
    body = io.BytesIO()
    download(url, body, accept=accept, xml=xml, tls=tls, direct=direct)
    return body.getvalue()


def download(
    url: str,
    file: IO[bytes],
    *,
    accept: str,
    xml: str | None = None,
    tls: ssl.SSLContext | None = None,
    direct: bool = False,
) -> None:
    """Make a request as `fetch` does, and write the body of the reply to a file."""
    safe_url = url.partition("?")[0]
    method = "POST" if xml else "GET"
    body = xml.encode() if xml else None
    headers = {"Accept": accept, "Accept-Encoding": "identity"}
    if xml:
        headers["Content-Type"] = "application/xml"
    try:
        with _urllib3_logs_muted(), _new_session(url, tls, direct) as session:
            response = session.request(
                method,
                url,
                data=body,
                headers=headers,
                timeout=TIMEOUT_S,
                allow_redirects=not direct,
                stream=True,  # so that a failure's status is reported even if its body is broken
            )
            with response:
                if not HTTPStatus.OK <= response.status_code < HTTPStatus.MULTIPLE_CHOICES:
                    raise _status_error(safe_url, response)
                _copy_body(response, file)
    except (*LIBRARY_ERRORS, OSError, ValueError) as error:
        raise _request_error(safe_url, error) from None


def _copy_body(response: requests.Response, file: IO[bytes]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
        file.write(chunk)
        deadline += len(chunk) / MIN_BYTES_PER_S
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")


def _new_session(url: str, tls: ssl.SSLContext | None, direct: bool) -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # or it would send logins from .netrc, and choose proxies and certificates
    session.max_redirects = MAX_REDIRECTS
    may_use_proxy = not direct and not is_loopback(urlsplit(url).hostname or "")
    adapter = _Adapter(tls, may_use_proxy)
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


class _Retry(urllib3.Retry):
    """Does not retry a timeout, which urllib3 would treat like a dropped connection, or wait for hours."""

    def get_retry_after(self, response: Any) -> float | None:
        return _retry_after_s(response.headers)

    def increment(self, *args: Any, **kwargs: Any) -> Self:
        error = kwargs.get("error")
        if isinstance(error, urllib3.exceptions.ReadTimeoutError):
            raise error
        response = kwargs.get("response")
        if response is not None and _retry_after_s(response.headers) > MAX_RETRY_AFTER_S:
            raise urllib3.exceptions.MaxRetryError(kwargs["_pool"], "")  # The caller then gets the reply.
        return super().increment(*args, **kwargs)

    def sleep(self, response: Any = None) -> None:
        wait_s = _retry_after_s(response.headers) if response is not None else 0
        if wait_s:
            logger.info("Waiting for %.0f s, as the server asks.", wait_s)
        super().sleep(response)


def _retry_after_s(headers: Mapping[str, str]) -> float:
    """The wait that a reply asks for, as seconds or as a date. It is 0 if there is none that can be read."""
    try:
        return urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


class _Adapter(HTTPAdapter):
    """Gives requests our rules for retries, proxies and TLS."""

    def __init__(self, tls: ssl.SSLContext | None, may_use_proxy: bool) -> None:
        retry = _Retry(
            total=MAX_RETRIES,
            connect=0,  # callers poll for a server that is starting, so a refusal must fail quickly
            other=0,  # such as a certificate that is not trusted
            allowed_methods=["GET"],
            status_forcelist=RETRIED_STATUSES,
            backoff_factor=BACKOFF_FACTOR_S,
            raise_on_status=False,
        )
        super().__init__(max_retries=retry)
        self._tls = tls
        self._may_use_proxy = may_use_proxy

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        """Choose the proxy here, because a redirect may lead to a host that needs another choice."""
        kwargs["proxies"] = _system_proxies(request.url or "") if self._may_use_proxy else {}
        return super().send(request, *args, **kwargs)

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Let the TLS context alone decide which certificates are trusted."""
        host, _ = super().build_connection_pool_key_attributes(*args, **kwargs)
        if host["scheme"] != "https":
            return host, {}
        return host, {"ssl_context": self._tls or ssl.create_default_context()}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Replace the base method, which would add certifi's authorities to the TLS context."""
        is_unverified = self._tls is not None and self._tls.verify_mode == ssl.CERT_NONE
        if is_unverified and conn.scheme == "https":
            conn.ConnectionCls = _UnverifiedConnection


class _UnverifiedConnection(urllib3.connection.HTTPSConnection):
    """A connection whose certificate the user chose not to check, and of which urllib3 need not warn.

    A warnings filter cannot do this, because requests are also made from a background thread.
    """

    def connect(self) -> None:
        super().connect()
        self.is_verified = True


def _system_proxies(url: str) -> dict[str, str]:
    """Return the proxy that the system's settings give for a URL, by scheme, or nothing if it needs none."""
    parts = urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return {}
    return {parts.scheme: proxy}


@contextmanager
def _urllib3_logs_muted() -> Iterator[None]:
    """Drop the records that urllib3 logs in this thread. Those of other users of urllib3 are kept."""
    for name in LOGGERS_THAT_SHOW_URLS:
        logging.getLogger(name).addFilter(_is_outside_fetch)  # a logger keeps only one copy of a filter
    token = _is_fetching.set(True)
    try:
        yield
    finally:
        _is_fetching.reset(token)


def _is_outside_fetch(record: logging.LogRecord) -> bool:
    return not _is_fetching.get()


def _status_error(safe_url: str, response: requests.Response) -> WebError:
    message = f"{safe_url} answered with HTTP status {response.status_code}"
    wait_s = _retry_after_s(response.headers)
    if wait_s > MAX_RETRY_AFTER_S:
        message += f", and asks for a wait of {wait_s / 60:,.0f} minutes"
    return WebError(message, response.status_code)


def _request_error(safe_url: str, error: BaseException) -> WebError:
    """Describe a failure by its cause, because the libraries' own messages repeat the whole URL."""
    if isinstance(error, requests.TooManyRedirects) and error.response is not None:
        return _status_error(safe_url, error.response)
    cause = error
    while isinstance(cause, LIBRARY_ERRORS):
        if not isinstance(cause.__context__, (*LIBRARY_ERRORS, OSError, HTTPException)):
            break
        cause = cause.__context__
    if isinstance(cause, OSError) and not isinstance(cause, LIBRARY_ERRORS):
        return WebError(f"{safe_url} cannot be reached: {cause}")
    return WebError(f"{safe_url} gave no complete HTTP reply ({type(cause).__name__})")
