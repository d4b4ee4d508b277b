"""Make one HTTP request, with a timeout, a few retries and a plain error.

A URL's query may hold a token, so it appears in no error and in no log record.
"""

import io
import ipaddress
import logging
import ssl
import time
from contextvars import ContextVar
from http import HTTPStatus
from typing import IO, Any, Self
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from urllib3.exceptions import HTTPError, InvalidHeader, ReadTimeoutError

from repro.collect.logs.streams import CHUNK_BYTES
from repro.errors import ReproError

logger = logging.getLogger(__name__)

TIMEOUT_S = 30  # to connect, and for each read
MIN_BYTES_PER_S = 10_000  # of a body that takes longer than the timeout; a trickle would never time out
MAX_RETRY_AFTER_S = 120  # A server may ask for a wait of hours. That is reported, and not waited for.

_is_fetching = ContextVar("is_fetching", default=False)
for _name in ("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"):  # these log whole URLs
    logging.getLogger(_name).addFilter(lambda _: not _is_fetching.get())


class WebError(ReproError):
    """A request failed. `status` is that of the reply, or None if no reply came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        self.status = status
        self.needs_login = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        super().__init__(f"{message}: it wants a login, so use its files" if self.needs_login else message)


def is_url(text: object) -> bool:
    """Tell a URL, which is a string that starts with http:// or https://, from a path."""
    return isinstance(text, str) and text.lower().startswith(("http://", "https://"))


def is_loopback(host: str) -> bool:
    """Return whether a host's name or address is that of this machine's loopback interface."""
    if host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class _Retry(Retry):
    """urllib3's own would repeat a request that timed out, wait for hours, and fail on a time that it cannot read."""

    def increment(self, *args: Any, **kwargs: Any) -> Self:
        if isinstance(kwargs.get("error"), ReadTimeoutError):
            raise kwargs["error"]
        return super().increment(*args, **kwargs)

    def get_retry_after(self, response: Any) -> float | None:
        try:
            wait_s = super().get_retry_after(response) or 0
        except (InvalidHeader, ValueError, OverflowError):
            return None
        if wait_s > MAX_RETRY_AFTER_S:
            message = f"The server is busy, and asks for a wait of {wait_s / 60:,.0f} minutes"
            raise WebError(message, response.status)
        if wait_s:
            logger.info("Waiting for %.0f s, as the server asks.", wait_s)
        return wait_s


RETRY = _Retry(
    total=3,
    connect=0,  # callers poll for a server that is starting, so a refusal must fail quickly
    other=0,  # such as a certificate that is not trusted
    status_forcelist=[429, 502, 503, 504],
    backoff_factor=0.1,  # which waits 0, 0.2 and 0.4 s
    raise_on_status=False,
)


class _Adapter(HTTPAdapter):
    """Chooses the proxy for each request, as a redirect may lead to another host. Loopback has none."""

    def send(self, request: Any, *args: Any, **kwargs: Any) -> requests.Response:
        if not is_loopback(urlsplit(request.url).hostname or ""):
            kwargs["proxies"] = requests.utils.get_environ_proxies(request.url)
        return super().send(request, *args, **kwargs)


def fetch(url: str, *, accept: str = "application/json", xml: str | None = None) -> bytes:
    """GET a URL or POST some `xml` to it, and return the body. Raise `WebError` unless a whole 2xx reply comes."""
    body = io.BytesIO()
    download(url, body, accept=accept, xml=xml)
    return body.getvalue()


def download(url: str, file: IO[bytes], *, accept: str, xml: str | None = None) -> None:
    """Make a request as `fetch` does, and write the body to a file."""
    safe_url = url.partition("?")[0]
    trusted = ssl.get_default_verify_paths()  # the system's store, which has a company's own authority
    headers = {"Accept": accept, "Accept-Encoding": "identity"}
    if xml:
        headers["Content-Type"] = "application/xml"
    token = _is_fetching.set(True)
    try:
        with requests.Session() as session:
            session.trust_env = False  # or it would send logins from .netrc
            for scheme in ("http://", "https://"):
                session.mount(scheme, _Adapter(max_retries=RETRY))
            with session.request(
                "POST" if xml else "GET",
                url,
                data=xml and xml.encode(),
                headers=headers,
                timeout=TIMEOUT_S,
                verify=trusted.cafile or trusted.capath or True,
                stream=True,
            ) as response:
                if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
                    raise WebError(
                        f"{safe_url} answered with HTTP status {response.status_code}", response.status_code
                    )
                deadline = time.monotonic() + TIMEOUT_S
                while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                    file.write(chunk)
                    deadline += len(chunk) / MIN_BYTES_PER_S
                    if time.monotonic() > deadline:
                        raise TimeoutError("timed out")
    except (HTTPError, OSError, ValueError) as error:
        raise WebError(f"{safe_url} {_what_failed(error)}") from None
    finally:
        _is_fetching.reset(token)


def _what_failed(error: BaseException) -> str:
    """Describe a failure by its cause, because the libraries' own messages repeat the whole URL."""
    if isinstance(error, HTTPError | requests.RequestException):
        if isinstance(error.__context__, HTTPError | OSError):
            return _what_failed(error.__context__)
    elif isinstance(error, OSError):
        return f"cannot be reached: {error}"
    return f"gave no complete HTTP reply ({type(error).__name__})"
