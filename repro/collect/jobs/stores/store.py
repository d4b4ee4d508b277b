"""What every file system must do for the engines."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from repro.collect.jobs.stores.input import Input
from repro.errors import InputError


class Store(ABC):
    """A file system that holds jobs' inputs. The files that `write` makes are removed by `close`."""

    @abstractmethod
    def sizes(self, path: str) -> dict[str, int]:
        """The size in bytes of every file at or below the path."""

    @abstractmethod
    def read_start(self, file: str, byte_count: int) -> bytes:
        """The first bytes of a file."""

    @abstractmethod
    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        """Write the chunks to a temporary file with this name, and return its path."""

    @abstractmethod
    def close(self) -> None:
        """Remove the temporary files."""

    def path_of_files(self, folder: str, files: Sequence[str]) -> str:
        """One path that stands for some of a folder's files.

        Args:
            folder: the folder, ending in a slash.
            files: the whole paths of files below it.
        """
        return hadoop_pattern(folder, files)

    def find_input(self, path: str) -> Input:
        """The files that a job would read at this path.

        Raises:
            InputError: there are none.
        """
        sizes = {file: size for file, size in self.sizes(path).items() if not _is_hidden(file, path)}
        if not sizes:
            raise InputError(f"There is no input at {path}.")
        return Input(path, sizes)

    def write_input(self, name: str, chunks: Iterable[bytes]) -> Input:
        """Write the chunks to a temporary file with this name, and return it as an input."""
        size = 0

        def count_bytes() -> Iterator[bytes]:
            nonlocal size
            for chunk in chunks:
                size += len(chunk)
                yield chunk

        path = self.write(name, count_bytes())
        return Input(path, {path: size})


def is_remote(path: str | None) -> bool:
    """Whether the path has a scheme other than file://, such as hdfs:// or s3://."""
    return bool(re.match(r"(?!file:)\w+://", path or ""))


def escape_pattern(path: str) -> str:
    """The path with a backslash before each character that Hadoop would read as part of a pattern."""
    return re.sub(r"([][{},*?\\])", r"\\\1", path)


def hadoop_pattern(folder: str, files: Sequence[str]) -> str:
    """A Hadoop pattern that matches exactly these files of a folder, such as /in/{a,b}."""
    names = [file.removeprefix(folder) for file in files]
    # Spark takes columns from folders such as day=1, but only if it is given the folder above them.
    if any("=" in name.rpartition("/")[0] for name in names):
        raise InputError(f"Some files of {folder} would lack its partitions' columns. Name a --sample.")
    alternatives = ",".join(escape_pattern(name) for name in names)
    return escape_pattern(folder) + "{" + alternatives + "}"


def _is_hidden(file: str, input_path: str) -> bool:
    """Hadoop and Spark skip names that start with a dot or an underscore, unless the user's path has them."""
    parts = set(PurePosixPath(file).parts) - set(PurePosixPath(input_path).parts)
    return any(part.startswith((".", "_")) for part in parts)
