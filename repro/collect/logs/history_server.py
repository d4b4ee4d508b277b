"""Read jobs from the REST interface of Hadoop's JobHistory Server.

The server is asked for XML, because its JSON is ambiguous: it gives a list of one item as an object, an empty
list as "", and a job named 1.10 as the number 1.1.
"""

import re
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit
from xml.etree.ElementTree import Element

from repro.collect.logs import hadoop_conf
from repro.collect.logs.documents import parse_xml
from repro.collect.logs.hadoop_history import Counters, JobSummary, hadoop_run
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.web import WebError, fetch
from repro.errors import InputError

JOBS_PATH = "/ws/v1/history/mapreduce/jobs"
SERVER_PATH = re.compile(r"/(?:ws/v1|jobhistory)(?:/|$)")  # what comes before it is a gateway's prefix

# The tags that are used, each with the name that a .jhist has for it.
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

    Args:
        url: the URL of the server, of one job's page, or of the REST list of jobs with filters such as
            ?user=ann.

    Attributes:
        url: the URL of the server itself.

    Raises:
        InputError: the URL is invalid, or holds a user or password.
    """

    def __init__(self, url: str) -> None:
        parts = split_server_url(url)
        prefix = SERVER_PATH.split(parts.path)[0].rstrip("/")
        self.url = f"{parts.scheme}://{parts.netloc}{prefix}"
        self._filters = parts.query
        job_id = hadoop_conf.JOB_ID.search(parts.path)
        self._only_job_id = job_id[0] if job_id else None

    def check(self) -> None:
        """Raise `WebError` unless a JobHistory Server answers at the URL."""
        self._get("?limit=1", root_tag="jobs")

    def job_ids(self) -> list[str]:
        """List the jobs that the URL selects.

        Returns:
            The id of the job that it names, or else the ids of all jobs that pass its filters.
        """
        if self._only_job_id:
            return [self._only_job_id]
        jobs = self._get(f"?{self._filters}", root_tag="jobs")
        return [job.findtext("id", "") for job in jobs]

    def job(self, job_id: str) -> tuple[LoggedRun, dict[str, str]]:
        """Read one job.

        Args:
            job_id: its id, such as "job_1700000000000_0001".

        Returns:
            The run, with the same row as its files would give, and all its properties by name. There are no
            properties if the server refuses to give them.
        """
        job = self._get(f"/{job_id}", root_tag="job")
        fields = {}
        for tag, name in FIELD_BY_TAG.items():
            if text := job.findtext(tag):
                fields[name] = text
        # For a job that did not succeed, the server adds up the tasks that finished, which is not its total.
        counters = self.counters(job_id) if fields["jobStatus"] == "SUCCEEDED" else {}
        run = hadoop_run(JobSummary.from_fields(fields), counters)
        try:
            conf = hadoop_conf.values(self._get(f"/{job_id}/conf", root_tag="conf"))
        except WebError as error:
            if error.status is None:
                raise
            conf = {}
            run.notes.append("its parameters are blank, as the server does not give its configuration")
        run.row.update(hadoop_conf.parameters(conf))
        return run, conf

    def counters(self, job_id: str) -> Counters:
        """Read a job's counters.

        Args:
            job_id: the job's id.

        Returns:
            Each counter's total over the job's tasks, by group and name.
        """
        reply = self._get(f"/{job_id}/counters", root_tag="jobCounters")
        return _parse_counters(reply, value_tag="totalCounterValue")

    def tasks(self, job_id: str) -> list[Task]:
        """Read a job's tasks. It takes one request for each.

        Args:
            job_id: the job's id.

        Returns:
            Its map and reduce tasks, in the server's order.
        """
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
        try:
            reply = fetch(f"{self.url}{JOBS_PATH}{path}", accept="application/xml")
        except WebError as error:
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                message = f"{error}: it wants a login, so use the history's files"
                raise WebError(message, error.status) from None
            raise
        try:
            root = parse_xml(reply)
        except InputError:
            root = None
        if root is None or root.tag != root_tag:
            message = f"{self.url} does not answer as a JobHistory Server, whose usual port is 19888"
            raise WebError(message, HTTPStatus.OK.value)
        return root


def split_server_url(url: str) -> SplitResult:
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
