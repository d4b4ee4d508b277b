"""This machine's file system."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from repro.collect.jobs.stores.store import Store, is_remote
from repro.errors import InputError


class DiskStore(Store):
    """This machine's files.

    Args:
        folder: where `write` puts its files, which the caller then removes. By default each file gets a
            temporary folder of its own.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._temporary: tempfile.TemporaryDirectory[str] | None = None

    def sizes(self, path: str) -> dict[str, int]:
        if is_remote(path):
            raise InputError(f"{path} is not on this machine. Choose an engine that reaches it, with --on.")
        root = Path(path.removeprefix("file://"))
        return {str(file): file.stat().st_size for file in [root, *root.rglob("*")] if file.is_file()}

    def read_start(self, file: str, byte_count: int) -> bytes:
        with Path(file).open("rb") as stream:
            return stream.read(byte_count)

    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        path = (self._folder or self._new_folder()) / name
        with path.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())  # or the kernel would write it out during a measured run
        return str(path)

    def path_of_files(self, folder: str, files: Sequence[str]) -> str:
        """A new folder of links to the files, since a plain command does not read Hadoop's patterns."""
        links = self._new_folder()
        for file in files:
            link = links / Path(file).relative_to(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(Path(file).absolute())
        return str(links)

    def close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()

    def _new_folder(self) -> Path:
        if not self._temporary:
            self._temporary = tempfile.TemporaryDirectory(prefix="repro-")
        return Path(tempfile.mkdtemp(dir=self._temporary.name))
