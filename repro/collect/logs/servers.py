"""Import from a server by its URL: a JobHistory Server, a Spark History Server or YARN's ResourceManager."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote

from tqdm import tqdm

from repro.collect.logs.application_lists import Entry, list_entries
from repro.collect.logs.documents import parse_json
from repro.collect.logs.formats import Finding, read_file
from repro.collect.logs.history_server import HistoryServer, split_server_url
from repro.collect.logs.records import Unreadable
from repro.collect.logs.web import WebError, download, fetch
from repro.errors import InputError

PROGRESS_DELAY_S = 1  # a quicker import shows no progress bar
# After this many applications in a row without a reply, the server is asked whether it still runs.
MAX_SILENT_APPLICATIONS = 3

# The paths of each server's REST interface and pages. What comes before them is a gateway's prefix.
JOB_HISTORY_PATH = re.compile(r"/(?:ws/v1/history|jobhistory)(?:/|$)")
SPARK_PATH = re.compile(
    r"/(?:api/v1(?:/applications)?|history(?=/[^/]*\d))(?:/(?P<id>[^/]+)(?:/.*)?|/?)$",
)
YARN_PATH = re.compile(
    r"/(?:ws/v1/cluster|cluster|proxy(?=/application_))(?:/apps?)?(?:/(?P<id>application_\d+_\d+).*|/[A-Z_]*|)$"
)


class _Download(NamedTuple):
    """The name of a job or log, and the function that reads it from the server. It may raise `WebError`."""

    name: str
    read: Callable[[], list[Finding]]


@dataclass(frozen=True)
class _Listing:
    """What a server has.

    Attributes:
        findings: what its list itself says.
        downloads: what else there is to ask for.
        check: raises `WebError` if the server does not answer.
    """

    findings: Sequence[Finding]
    downloads: Sequence[_Download]
    check: Callable[[], object]


def read_server(url: str) -> Iterator[Finding]:
    """Read the applications that a URL selects. One that is slow or broken is an `Unreadable`.

    Args:
        url: that of a server, of one application's page, or of the REST list with filters.

    Yields:
        Each thing that was found or cannot be read, with the name of its application.

    Raises:
        InputError: the URL is invalid, or the server does not list its applications.
    """
    listing = _list(url)
    yield from listing.findings
    silent_count = 0
    has_stopped = False
    for name, read in tqdm(listing.downloads, "Reading", unit="job", delay=PROGRESS_DELAY_S):
        if has_stopped:  # each further request could wait for a whole timeout
            yield Finding(name, Unreadable("the server stopped answering"))
            continue
        try:
            yield from read()
            silent_count = 0
        except WebError as error:
            yield Finding(name, Unreadable(_why_unread(error)))
            silent_count = silent_count + 1 if error.status is None else 0
        except (ValueError, LookupError, ArithmeticError):
            yield Finding(name, Unreadable("the server's record of it is damaged"))
        if silent_count == MAX_SILENT_APPLICATIONS:
            has_stopped = not _answers(listing)
            silent_count = 0


def _why_unread(error: WebError) -> str:
    if error.status is None:
        return "the server's reply was too slow, or was cut off. Import it again later"
    if error.status == HTTPStatus.OK:
        return "the server's record of it is damaged"
    return f"the server answered with status {error.status}"


def _answers(listing: _Listing) -> bool:
    try:
        listing.check()
    except WebError:
        return False
    return True


def _list(url: str) -> _Listing:
    """Ask as the kind of server that the URL's path shows. If it shows none, ask as each kind in turn."""
    parts = split_server_url(url)
    kinds = {JOB_HISTORY_PATH: _list_job_history, SPARK_PATH: _list_spark, YARN_PATH: _list_yarn}
    likely = [list_kind for path, list_kind in kinds.items() if path.search(parts.path)]
    errors = []
    for list_kind in likely[:1] or kinds.values():
        try:
            return list_kind(parts)
        except WebError as error:
            if error.status is None or error.needs_login:
                raise InputError(f"{error}.") from None
            errors.append(str(error))
    raise InputError(
        f"{'; '.join(errors)}. Give the URL of a JobHistory Server, a Spark History Server or a ResourceManager. "
        "Their usual ports are 19888, 18080 and 8088."
    )


def _list_job_history(parts: SplitResult) -> _Listing:
    server = HistoryServer(parts.geturl())

    def read(job_id: str) -> list[Finding]:
        run, _ = server.job(job_id)
        return [Finding(job_id, run)]

    return _Listing(
        [], [_Download(job_id, partial(read, job_id)) for job_id in server.job_ids()], server.check
    )


def _list_spark(parts: SplitResult) -> _Listing:
    """An application whose event log cannot be had keeps the row that the list gives."""
    list_url, entries = _fetch_list(parts, SPARK_PATH, "/api/v1/applications")
    downloads = []
    for entry in entries:
        if not isinstance(entry.content, Unreadable):
            path = "/".join(quote(each, safe="") for each in (entry.app_id, entry.attempt_id) if each)
            name = f"the event log of {path}"
            downloads.append(_Download(name, partial(_read_event_log, f"{list_url}/{path}/logs", name)))
    return _Listing(_findings(entries), downloads, partial(fetch, f"{list_url}?limit=1"))


def _list_yarn(parts: SplitResult) -> _Listing:
    list_url, entries = _fetch_list(parts, YARN_PATH, "/ws/v1/cluster/apps")
    return _Listing(_findings(entries), [], partial(fetch, f"{list_url}?limit=1"))


def _fetch_list(parts: SplitResult, own_path: re.Pattern[str], list_path: str) -> tuple[str, list[Entry]]:
    """Return the URL of a server's whole list, and the entries that the user's URL selects."""
    match = own_path.search(parts.path)
    prefix = parts.path[: match.start()] if match else parts.path.rstrip("/")
    list_url = f"{parts.scheme}://{parts.netloc}{prefix}{list_path}"
    selection = f"/{match['id']}" if match and match["id"] else f"?{parts.query}"
    try:
        reply = parse_json(fetch(list_url + selection))
    except InputError:
        reply = None
    except WebError as error:
        if error.needs_login:
            raise WebError(f"{error}: it wants a login, so save its list as JSON", error.status) from None
        raise
    is_list = isinstance(reply, list) or (
        isinstance(reply, dict) and reply.keys() & {"apps", "app", "attempts"}
    )
    if not is_list:
        raise WebError(f"{list_url} does not answer with a list of applications", HTTPStatus.OK.value)
    return list_url, list_entries(reply)


def _findings(entries: Sequence[Entry]) -> list[Finding]:
    return [Finding(entry.app_id, entry.content) for entry in entries]


def _read_event_log(url: str, name: str) -> list[Finding]:
    """The log comes as a zip, which is read from its end. It may be too large for memory."""
    with tempfile.TemporaryDirectory(prefix="repro-") as folder:
        path = Path(folder, "log.zip")
        with path.open("wb") as file:
            download(url, file, accept="application/octet-stream")
        return read_file(path, name)
