"""A cluster as its own `hadoop` and `yarn` commands reach it, with whatever login they use.

Through them we count its nodes, kill its jobs, keep files on it, and get the history of a job that has just ended.
"""

import contextlib
import getpass
import os
import re
import subprocess
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from repro.collect.jobs.hadoop.conf import read_site
from repro.collect.jobs.processes import find_program, last_error_line
from repro.collect.jobs.stores import Store, escape_pattern
from repro.collect.logs import hadoop
from repro.collect.logs.formats import read_file
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.servers import HistoryServer
from repro.collect.logs.web import WebError, is_url
from repro.errors import CleanupWarning, InputError, ReproError

TIMEOUT_S = 300
RUNNING_NODE = re.compile(r"^\s*\S+:\d+\s+RUNNING\s", re.MULTILINE)
# What a client logs. The group is the number that a job's id and its application's id share.
SUBMITTED_APPLICATION = re.compile(r"Submitted application application_(\d+_\d+)")

# A file's line in the output of `hadoop fs -ls`: permissions, ..., size, date, time, path.
LISTED_FILE = re.compile(r"^-\S+ .*? (?P<size>\d+) \d{4}-\d\d-\d\d \d\d:\d\d (?P<path>.*)$", re.MULTILINE)

HISTORY_TIMEOUT_S = 90
POLL_S = 0.5
DEFAULT_STAGING_FOLDER = "/tmp/hadoop-yarn/staging"
DEFAULT_MOVE_INTERVAL_MS = 180_000  # between the server's moves of finished jobs' files to done/
DEFAULT_HTTP_PORT = 19888
DEFAULT_HTTPS_PORT = 19890


class HadoopClient:
    """Runs the `hadoop` and `yarn` commands on PATH or in HADOOP_HOME.

    Attributes:
        hadoop: the path of the `hadoop` command.
        yarn: the path of the `yarn` command.
    """

    def __init__(self) -> None:
        how_to_get_it = "Run this where you submit jobs, or start a cluster here with `make cluster`."
        self.hadoop = find_program("hadoop", "HADOOP_HOME", how_to_get_it)
        self.yarn = find_program("yarn", "HADOOP_HOME", how_to_get_it)

    @cached_property
    def conf_folder(self) -> Path:
        """The folder of configuration files, which is on Hadoop's class path."""
        class_path = _run(self.hadoop, "classpath").strip().splitlines()[-1]
        for entry in class_path.split(":"):
            if Path(entry, "core-site.xml").is_file():
                return Path(entry).absolute()
        raise InputError("No folder of `hadoop classpath` has a core-site.xml. Set HADOOP_CONF_DIR.")

    def read_conf(self, file_name: str) -> dict[str, str]:
        """The properties in one of the client's configuration files, such as core-site.xml."""
        return read_site(self.conf_folder / file_name)

    def version(self) -> str:
        """Hadoop's version, such as 3.5.0."""
        return _run(self.hadoop, "version").split()[1]

    def count_nodes(self) -> int:
        """The number of running NodeManagers."""
        return len(RUNNING_NODE.findall(_run(self.yarn, "node", "-list")))

    def fs(self, *arguments: str) -> str:
        """Run `hadoop fs` with these arguments, and return what it prints."""
        return _run(self.hadoop, "fs", *arguments)

    def kill(self, number: str) -> None:
        """Kill the application with a number such as 1700000000000_0001, or warn that it may still be running."""
        application = f"application_{number}"
        try:
            _run(self.yarn, "application", "-kill", application)
        except ReproError as error:
            if "doesn't exist" not in str(error):
                warnings.warn(f"{application} may still be running. {error}", CleanupWarning, stacklevel=2)


def _run(program: str, *arguments: str) -> str:
    short_command = f"`{Path(program).name} {' '.join(arguments[:2])}`"
    try:
        process = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ReproError(f"{short_command} gave no answer in {TIMEOUT_S} s. Is the cluster up?") from None
    if process.returncode:
        output = (process.stdout + process.stderr).decode(errors="replace")
        raise ReproError(f"{short_command} failed: {last_error_line(output)}")
    return process.stdout.decode(errors="replace")


class HdfsStore(Store):
    """The files that the client's `hadoop` command sees. Temporary files go to a private folder in /tmp."""

    def __init__(self, client: HadoopClient) -> None:
        self.client = client
        self._folder = f"/tmp/repro-{getpass.getuser()}-{uuid.uuid4().hex[:8]}"
        self._folder_exists = False

    def sizes(self, path: str) -> dict[str, int]:
        """The files at the path as it is spelt or, if there are none, those that it matches as a pattern."""
        escaped = escape_pattern(path)
        sizes = self._list_files(escaped)
        if not sizes and escaped != path:
            return self._list_files(path)
        return sizes

    def read_start(self, file: str, byte_count: int) -> bytes:
        command = [self.client.hadoop, "fs", "-cat", escape_pattern(file)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
            assert reader.stdout
            data = reader.stdout.read(byte_count)
            reader.kill()
        return data

    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        path = self.new_path(re.sub(r"[^\w.-]", "_", name))
        command = [self.client.hadoop, "fs", "-put", "-f", "-", path]
        with contextlib.suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as writer:
            assert writer.stdin
            writer.stdin.writelines(chunks)
        if writer.wait():
            raise ReproError(f"Could not write {path} on the cluster.")
        return path

    def close(self) -> None:
        if self._folder_exists:
            self.remove(self._folder)

    def new_path(self, name: str) -> str:
        """An unused temporary path that ends in this name."""
        if not self._folder_exists:
            self._folder_exists = True  # set first, so that an interrupted mkdir is cleaned up too
            # Samples and outputs are as private as the input.
            self.client.fs("-D", "fs.permissions.umask-mode=077", "-mkdir", "-p", self._folder)
        return f"{self._folder}/{uuid.uuid4().hex[:8]}/{name}"

    def remove(self, path: str) -> None:
        """Remove a file or folder, or warn that it is still there."""
        try:
            self.client.fs("-rm", "-r", "-f", "-skipTrash", path)
        except ReproError as error:
            warnings.warn(f"{path} is left on the cluster. {error}", CleanupWarning, stacklevel=2)

    def _list_files(self, pattern: str) -> dict[str, int]:
        try:
            listing = self.client.fs("-ls", "-R", pattern)
        except ReproError as error:
            if "No such file" in str(error):
                return {}
            raise
        return {match["path"]: int(match["size"]) for match in LISTED_FILE.finditer(listing)}


class HistoryFiles:
    """Jobs' history files on the cluster's file system. It has the same methods as `HistoryServer`.

    A job writes its files to its user's intermediate folder, and the history server later moves them to the
    done folder, which we must be able to read. Both are in `folder`, or else where the client's configuration says.

    Attributes:
        move_interval_s: the longest that files stay in the intermediate folder, which may be closed to us.
    """

    def __init__(self, client: HadoopClient, folder: str | None = None) -> None:
        self._client = client
        conf = client.read_conf("mapred-site.xml")
        interval_ms = hadoop.number(conf.get("mapreduce.jobhistory.move.interval-ms", ""))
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
    run.row.update(hadoop.parameters(conf))
    return run, conf


JobHistory = HistoryServer | HistoryFiles


def find_history(client: HadoopClient, place: str | None) -> JobHistory:
    """The job history at a URL or in a folder. By default the configured server is tried, and then its folders."""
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
    deadline = time.monotonic() + HISTORY_TIMEOUT_S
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
        scheme, setting, port = "https", "mapreduce.jobhistory.webapp.https.address", DEFAULT_HTTPS_PORT
    else:
        scheme, setting, port = "http", "mapreduce.jobhistory.webapp.address", DEFAULT_HTTP_PORT
    address = conf.get(setting, "").strip()
    if not address:
        host = conf.get("mapreduce.jobhistory.address", "").partition(":")[0]
        address = f"{host}:{port}"
    if address.startswith("0.0.0.0") or not re.fullmatch(r"[\w.-]+:\d+", address):
        return None
    return f"{scheme}://{address}"
