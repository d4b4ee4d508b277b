"""Get the history of a job that has just ended: from the JobHistory Server, or from its files."""

import contextlib
import getpass
import os
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from repro.collect.jobs.hadoop.client import HadoopClient
from repro.collect.jobs.hadoop.site_files import read_site
from repro.collect.jobs.stores.store import escape_pattern
from repro.collect.logs import hadoop_conf
from repro.collect.logs.formats import read_file
from repro.collect.logs.history_server import HistoryServer
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.web import WebError, is_url
from repro.errors import InputError, ReproError

TIMEOUT_S = 90
POLL_S = 0.5
DEFAULT_STAGING_FOLDER = "/tmp/hadoop-yarn/staging"
DEFAULT_MOVE_INTERVAL_MS = 180_000  # between the server's moves of finished jobs' files to done/
DEFAULT_HTTP_PORT = 19888
DEFAULT_HTTPS_PORT = 19890


class HistoryFiles:
    """Jobs' history files on the cluster's file system. It has the same methods as `HistoryServer`.

    A job writes its files to its user's intermediate folder, and the history server later moves them to the
    done folder.

    Args:
        client: reaches the cluster.
        folder: holds done/, which we must be able to read, and done_intermediate/. By default the two folders
            are those of the client's configuration.

    Attributes:
        move_interval_s: the longest that files stay in the intermediate folder, which may be closed to us.
    """

    def __init__(self, client: HadoopClient, folder: str | None = None) -> None:
        self._client = client
        conf = client.read_conf("mapred-site.xml")
        interval_ms = hadoop_conf.number(conf.get("mapreduce.jobhistory.move.interval-ms", ""))
        self.move_interval_s = (interval_ms or DEFAULT_MOVE_INTERVAL_MS) / 1000
        if folder:
            self._done = f"{folder.rstrip('/')}/done"
            self._intermediate = f"{folder.rstrip('/')}/done_intermediate"
        else:
            self._done = _configured_folder(conf, "mapreduce.jobhistory.done-dir", "done")
            self._intermediate = _configured_folder(
                conf, "mapreduce.jobhistory.intermediate-done-dir", "done_intermediate"
            )

    def check(self) -> None:
        """Raise ReproError if the folder cannot be read."""
        self._client.fs("-ls", self._done)

    def job(self, job_id: str) -> tuple[LoggedRun, dict[str, str]]:
        """The job's run, and its whole configuration."""
        with tempfile.TemporaryDirectory(prefix="repro-") as copies:
            return self.download(job_id, Path(copies))

    def download(self, job_id: str, copies: Path) -> tuple[LoggedRun, dict[str, str]]:
        """As `job`, and leave the job's files in a local folder."""
        file_names = job_id + "{-*.jhist,_conf.xml}"
        user = escape_pattern(os.environ.get("HADOOP_USER_NAME") or getpass.getuser())
        # Hadoop moves the files to the last of these, so this order cannot miss them. A pattern fails as a whole
        # if one folder that it matches is closed to us, as other users' usually are.
        folders = [f"{self._intermediate}/{user}", f"{self._intermediate}/*", f"{self._done}/*/*/*/*"]
        for folder in folders:
            with contextlib.suppress(ReproError):
                self._client.fs("-get", "-f", f"{folder}/{file_names}", str(copies))
            history = read_history(copies, job_id)
            if history and history[1]:
                break
        if not history:
            raise ReproError(f"{self._done} has no whole history of {job_id}")
        return history


def read_history(folder: Path, job_id: str) -> tuple[LoggedRun, dict[str, str]] | None:
    """A job's run and its configuration, from its files at any depth of a local folder, or None without them."""
    files = folder.rglob(f"{job_id}-*.jhist")
    contents = [content for path in files for _, content in read_file(path, path.name)]
    if not contents or not isinstance(contents[0], LoggedRun):
        return None
    conf = {}
    for path in folder.rglob(f"{job_id}_conf.xml"):
        conf = read_site(path)
    run = contents[0]
    run.row.update(hadoop_conf.parameters(conf))
    return run, conf


JobHistory = HistoryServer | HistoryFiles


def find_history(client: HadoopClient, place: str | None) -> JobHistory:
    """The cluster's job history.

    Args:
        client: reaches the cluster.
        place: the server's URL, or the history's folder. Without it, the server in the client's
            configuration is tried, and then its folders.

    Raises:
        InputError: none of these can be read.
    """
    histories: list[JobHistory]
    if place:
        histories = [HistoryServer(place) if is_url(place) else HistoryFiles(client, place)]
    else:
        url = _configured_server_url(client)
        histories = [HistoryServer(url), HistoryFiles(client)] if url else [HistoryFiles(client)]
    errors = []
    for history in histories:
        try:
            history.check()
        except ReproError as error:
            errors.append(str(error))
        else:
            return history
    raise InputError(
        f"The job history cannot be read: {'; '.join(errors)}. Give --job-history the server's URL or its folder."
    )


def wait_for_job(history: JobHistory, job_id: str) -> tuple[LoggedRun, dict[str, str]]:
    """The job's run and its configuration, which appear in the history some seconds after the job ends."""
    deadline = time.monotonic() + TIMEOUT_S
    if isinstance(history, HistoryFiles):  # A server looks in the intermediate folder when it is asked.
        deadline += history.move_interval_s
    while True:
        try:
            return history.job(job_id)
        except ReproError as error:
            needs_login = isinstance(error, WebError) and error.needs_login
            if needs_login or time.monotonic() > deadline:
                raise
        time.sleep(POLL_S)


def _configured_folder(conf: Mapping[str, str], name: str, default_name: str) -> str:
    staging = conf.get("yarn.app.mapreduce.am.staging-dir", DEFAULT_STAGING_FOLDER).strip()
    folder = conf.get(name, f"{staging}/history/{default_name}").strip()
    return folder.replace("${yarn.app.mapreduce.am.staging-dir}", staging).rstrip("/")


def _configured_server_url(client: HadoopClient) -> str | None:
    conf = client.read_conf("mapred-site.xml")
    if conf.get("mapreduce.jobhistory.http.policy") == "HTTPS_ONLY":
        scheme = "https"
        address = conf.get("mapreduce.jobhistory.webapp.https.address", "").strip()
        port = DEFAULT_HTTPS_PORT
    else:
        scheme = "http"
        address = conf.get("mapreduce.jobhistory.webapp.address", "").strip()
        port = DEFAULT_HTTP_PORT
    if not address:
        host = conf.get("mapreduce.jobhistory.address", "").partition(":")[0]
        address = f"{host}:{port}"
    if address.startswith("0.0.0.0") or not re.fullmatch(r"[\w.-]+:\d+", address):
        return None
    return f"{scheme}://{address}"
