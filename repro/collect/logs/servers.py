"""Import from a server by its URL: a JobHistory Server, a Spark History Server or YARN's ResourceManager.

The JobHistory Server is asked for XML, because its JSON is ambiguous: it gives a list of one item as an object, an
empty list as "", and a job named 1.10 as the number 1.1.
"""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit
from xml.etree.ElementTree import Element

from tqdm import tqdm

from repro.collect.logs import hadoop
from repro.collect.logs.application_lists import list_entries
from repro.collect.logs.formats import read_file
from repro.collect.logs.hadoop import Counters, hadoop_run
from repro.collect.logs.records import Finding, ListedRun, LoggedRun, Unreadable
from repro.collect.logs.streams import parse_json, parse_xml
from repro.collect.logs.web import WebError, download, fetch
from repro.errors import InputError

PROGRESS_DELAY_S = 1  # a quicker import shows no progress bar
# After this many applications in a row without a reply, the server is asked whether it still runs.
MAX_SILENT_APPLICATIONS = 3
DAMAGED_RECORD = "the server's record of it is damaged"
UNREAD_BY_STATUS: dict[int | None, str] = {
    None: "the server's reply was too slow, or was cut off. Import it again later",
    HTTPStatus.OK: DAMAGED_RECORD,
}

# The paths of each server's REST interface and pages. What comes before them is a gateway's prefix.
JOB_HISTORY_PATH = re.compile(r"/(?:ws/v1/history|jobhistory)(?:/|$)")
SPARK_PATH = re.compile(
    r"/(?:api/v1(?:/applications)?|history(?=/[^/]*\d))(?:/(?P<id>[^/]+)(?:/.*)?|/?)$",
)
YARN_PATH = re.compile(
    r"/(?:ws/v1/cluster|cluster|proxy(?=/application_))(?:/apps?)?(?:/(?P<id>application_\d+_\d+).*|/[A-Z_]*|)$"
)

JOBS_PATH = "/ws/v1/history/mapreduce/jobs"
SERVER_PATH = re.compile(r"/(?:ws/v1|jobhistory)(?:/|$)")  # what comes before it is a gateway's prefix

# The tags of a job that are used, each with the name that a .jhist has for it.
FIELD_BY_TAG = {
    "id": "jobid",
    "name": "jobName",
    "state": "jobStatus",
    "startTime": "launchTime",
    "finishTime": "finishTime",
    "mapsTotal": "totalMaps",
    "reducesTotal": "totalReduces",
}


class Task(NamedTuple):
    """One task of a job.

    Attributes:
        is_map: True for a map task, and False for a reduce task.
        start_s: its start, in seconds since the epoch.
        end_s: its end, likewise.
        counters: its counters, by group and name.
    """

    is_map: bool
    start_s: float
    end_s: float
    counters: Counters


class HistoryServer:
    """A client of one JobHistory Server. Each method raises `WebError` if the server gives no usable reply.

    It takes the URL of the server, of one job's page, or of the REST list of jobs with filters such as ?user=ann.

    Attributes:
        url: the URL of the server itself.
    """

    def __init__(self, url: str) -> None:
        parts = _split_url(url)
        prefix = SERVER_PATH.split(parts.path)[0].rstrip("/")
        self.url = f"{parts.scheme}://{parts.netloc}{prefix}"
        self._filters = parts.query
        job_id = hadoop.JOB_ID.search(parts.path)
        self._only_job_id = job_id[0] if job_id else None

    def check(self) -> None:
        """Raise `WebError` unless a JobHistory Server answers at the URL."""
        self._get("?limit=1", root_tag="jobs")

    def job_ids(self) -> list[str]:
        """List the job that the URL names, or else all the jobs that pass its filters."""
        if self._only_job_id:
            return [self._only_job_id]
        jobs = self._get(f"?{self._filters}", root_tag="jobs")
        return [job.findtext("id", "") for job in jobs]

    def job(self, job_id: str) -> tuple[LoggedRun, dict[str, str]]:
        """Read a job's run, as its files would give it, and its properties by name if the server gives them."""
        job = self._get(f"/{job_id}", root_tag="job")
        fields = {name: text for tag, name in FIELD_BY_TAG.items() if (text := job.findtext(tag))}
        # For a job that did not succeed, the server adds up the tasks that finished, which is not its total.
        counters = self.counters(job_id) if fields["jobStatus"] == "SUCCEEDED" else {}
        run = hadoop_run(fields, counters)
        try:
            conf = hadoop.values(self._get(f"/{job_id}/conf", root_tag="conf"))
        except WebError as error:
            if error.status is None:
                raise
            conf = {}
            run.notes.append("its parameters are blank, as the server does not give its configuration")
        run.row.update(hadoop.parameters(conf))
        return run, conf

    def counters(self, job_id: str) -> Counters:
        """Read each counter's total over a job's tasks."""
        reply = self._get(f"/{job_id}/counters", root_tag="jobCounters")
        return _parse_counters(reply, value_tag="totalCounterValue")

    def tasks(self, job_id: str) -> list[Task]:
        """Read a job's map and reduce tasks, in the server's order. It takes one request for each."""
        return [self._task(job_id, task) for task in self._get(f"/{job_id}/tasks", root_tag="tasks")]

    def _task(self, job_id: str, task: Element) -> Task:
        counters = self._get(f"/{job_id}/tasks/{task.findtext('id')}/counters", root_tag="jobTaskCounters")
        return Task(
            is_map=task.findtext("type") == "MAP",
            start_s=int(task.findtext("startTime", "")) / 1000,
            end_s=int(task.findtext("finishTime", "")) / 1000,
            counters=_parse_counters(counters, value_tag="value"),
        )

    def _get(self, path: str, root_tag: str) -> Element:
        """Fetch a path under the list of jobs. The reply must be XML whose root has this tag."""
        with contextlib.suppress(InputError):
            root = parse_xml(fetch(f"{self.url}{JOBS_PATH}{path}", accept="application/xml"))
            if root.tag == root_tag:
                return root
        message = f"{self.url} does not answer as a JobHistory Server, whose usual port is 19888"
        raise WebError(message, HTTPStatus.OK.value)


class _Listing(NamedTuple):
    """What a server has.

    Attributes:
        url: that of its whole list.
        findings: what the list itself says.
        readers: for each job or log that there is to ask for, by name, what reads it or raises `WebError`.
    """

    url: str
    findings: list[Finding]
    readers: dict[str, Callable[[str], list[Finding]]]


def read_server(url: str) -> Iterator[Finding]:
    """Read the applications that a URL selects. One that is slow or broken is an `Unreadable`."""
    listing = _list(url)
    yield from listing.findings
    silent_count = 0
    for name, read in tqdm(listing.readers.items(), "Reading", unit="job", delay=PROGRESS_DELAY_S):
        if silent_count == MAX_SILENT_APPLICATIONS:  # each further request could wait for a whole timeout
            yield Finding(name, Unreadable("the server stopped answering"))
            continue
        try:
            yield from read(name)
            silent_count = 0
        except WebError as error:
            reason = UNREAD_BY_STATUS.get(error.status, f"the server answered with status {error.status}")
            yield Finding(name, Unreadable(reason))
            silent_count = silent_count + 1 if error.status is None else 0
        except (ValueError, LookupError, ArithmeticError):
            yield Finding(name, Unreadable(DAMAGED_RECORD))
        if silent_count == MAX_SILENT_APPLICATIONS:
            with contextlib.suppress(WebError):
                fetch(f"{listing.url}?limit=1")
                silent_count = 0


def _list(url: str) -> _Listing:
    """Ask as the kind of server that the URL's path shows. If it shows none, ask as each kind in turn."""
    parts = _split_url(url)
    kinds = {JOB_HISTORY_PATH: _list_job_history, SPARK_PATH: _list_spark, YARN_PATH: _list_yarn}
    likely = [list_kind for path, list_kind in kinds.items() if path.search(parts.path)]
    errors = []
    for list_kind in likely[:1] or kinds.values():
        try:
            return list_kind(parts)
        except WebError as error:
            if error.needs_login:
                raise InputError(f"{error}, or save its list as JSON.") from None
            if error.status in (None, HTTPStatus.TOO_MANY_REQUESTS):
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

    return _Listing(server.url + JOBS_PATH, [], dict.fromkeys(server.job_ids(), read))


def _list_spark(parts: SplitResult) -> _Listing:
    """An application whose event log cannot be had keeps the row that the list gives."""
    listing = _list_applications(parts, SPARK_PATH, "/api/v1/applications")
    for app_id, listed in listing.findings:
        if isinstance(listed, ListedRun):
            path = "/".join(quote(each, safe="") for each in (app_id, listed.attempt_id) if each)
            listing.readers[f"the event log of {path}"] = partial(
                _read_event_log, f"{listing.url}/{path}/logs"
            )
    return listing


def _list_yarn(parts: SplitResult) -> _Listing:
    return _list_applications(parts, YARN_PATH, "/ws/v1/cluster/apps")


def _list_applications(parts: SplitResult, own_path: re.Pattern[str], list_path: str) -> _Listing:
    """Read the entries of a server's list that the user's URL selects."""
    match = own_path.search(parts.path)
    prefix = parts.path[: match.start()] if match else parts.path.rstrip("/")
    list_url = f"{parts.scheme}://{parts.netloc}{prefix}{list_path}"
    selection = f"/{match['id']}" if match and match["id"] else f"?{parts.query}"
    with contextlib.suppress(InputError):
        reply = parse_json(fetch(list_url + selection))
        if isinstance(reply, list) or (
            isinstance(reply, dict) and reply.keys() & {"apps", "app", "attempts"}
        ):
            return _Listing(list_url, list_entries(reply), {})
    raise WebError(f"{list_url} does not answer with a list of applications", HTTPStatus.OK.value)


def _read_event_log(url: str, name: str) -> list[Finding]:
    """The log comes as a zip, which is read from its end. It may be too large for memory."""
    with tempfile.TemporaryDirectory(prefix="repro-") as folder:
        path = Path(folder, "log.zip")
        with path.open("wb") as file:
            download(url, file, accept="application/octet-stream")
        return read_file(path, name)


def _split_url(url: str) -> SplitResult:
    """Split a server's URL. Raise `InputError` if it is invalid, or holds a user or password."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError(f"{url} is not a URL. Write it like http://host:19888.") from None
    if "@" in parts.netloc:
        raise InputError("A history server's URL cannot hold a user or password. Import its files instead.")
    return parts


def _parse_counters(root: Element, value_tag: str) -> Counters:
    counters = {}
    for group in root:
        group_name = group.findtext("counterGroupName", "")
        for counter in group.iterfind("counter"):
            counters[group_name, counter.findtext("name", "")] = int(counter.findtext(value_tag, ""))
    return counters
