"""A cluster's file system, reached through `hadoop fs`."""

import contextlib
import getpass
import re
import subprocess
import uuid
import warnings
from collections.abc import Iterable

from repro.collect.jobs.hadoop.client import HadoopClient
from repro.collect.jobs.stores.store import Store, escape_pattern
from repro.errors import CleanupWarning, ReproError

# A file's line in the output of `hadoop fs -ls`: permissions, ..., size, date, time, path.
LISTED_FILE = re.compile(r"^-\S+ .*? (?P<size>\d+) \d{4}-\d\d-\d\d \d\d:\d\d (?P<path>.*)$", re.MULTILINE)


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
