"""A job's input: its files, how Hadoop divides them among mappers, and small samples of it.

A `Store` is a file system that holds inputs. This machine's is here, HDFS is in `hadoop.client`, and S3 is in
`engines.emr`.
"""

import math
import os
import random
import re
import tempfile
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from repro.errors import InputError

UNSPLITTABLE_SUFFIXES = (".gz", ".deflate", ".snappy", ".lz4", ".zst")
SPLIT_SLACK = 0.1  # Hadoop lets the last split of a file be this much larger than the others

SAMPLE_SHARES = (1 / 8, 1 / 4)  # of the input. It takes two sizes to tell the work from the fixed cost.
MIN_FILES_TO_DRAW_FROM = 16  # so that even the smaller sample has two files
MAX_SAMPLE_FILES = 100  # their names must fit in one argument
MAX_CUT_BYTES = 256_000_000  # a cut file passes through this machine's memory
BINARY_CHECK_BYTES = 65536
COMPRESSED_SUFFIXES = (*UNSPLITTABLE_SUFFIXES, ".bz2", ".xz")


@dataclass(frozen=True)
class Input:
    """The files that a job reads.

    Attributes:
        path: the file, folder or pattern, as the job is given it.
        sizes: the size in bytes of each of its files.
    """

    path: str
    sizes: Mapping[str, int]

    @cached_property
    def bytes(self) -> int:
        """The size of all its files."""
        return sum(self.sizes.values())

    def split_bytes(self, mappers: str) -> int:
        """The split size at which Hadoop starts this number of mappers. Raises InputError if there is none."""
        wanted = int(mappers) if mappers.isdecimal() else 0
        all_sizes = range(1, self.bytes + 1)
        smallest_size = 1 + bisect_left(all_sizes, True, key=lambda size: self._count_splits(size) <= wanted)
        even_size = math.ceil(self.bytes / max(wanted, 1))
        size = max(smallest_size, even_size)
        if self._count_splits(size) != wanted:
            raise InputError(f'The {len(self.sizes)} input files cannot be split among "{mappers}" mappers.')
        return size

    def _count_splits(self, split_bytes: int) -> int:
        """A split never spans two files, and most compressed files are one split each."""
        count = 0
        for name, file_bytes in self.sizes.items():
            if name.endswith(UNSPLITTABLE_SUFFIXES):
                count += 1
            else:
                count += max(1, math.ceil(file_bytes / split_bytes - SPLIT_SLACK))
        return count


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
        """One path that stands for some files below a folder, which ends in a slash."""
        return hadoop_pattern(folder, files)

    def find_input(self, path: str) -> Input:
        """The files that a job would read at this path. Raises InputError if there are none."""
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


class DiskStore(Store):
    """This machine's files. `write` puts its own into `folder`, which the caller removes, or into temporary ones."""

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


def sample_input(
    store: Store, whole: Input, share: float, seed: int, max_share: float = max(SAMPLE_SHARES)
) -> Input:
    """A share of an input: some of its files or, if it has few files, the first lines of the largest.

    Of a very large input, or one in a few files, all samples are smaller by the same factor. That depends on
    `max_share`, the share of the largest sample that is taken of this input.

    Raises:
        InputError: the input has few files, and is not lines of text.
    """
    files = sorted(name for name, size in whole.sizes.items() if size)
    if len(files) < MIN_FILES_TO_DRAW_FROM:
        return _cut_largest_file(store, whole, share, max_share)
    count = round(share * min(len(files), MAX_SAMPLE_FILES / max_share))
    shuffled = random.Random(seed).sample(files, len(files))
    drawn = sorted(shuffled[:count])
    path = store.path_of_files(_common_folder(whole.sizes), drawn)
    return Input(path, {name: whole.sizes[name] for name in drawn})


def _cut_largest_file(store: Store, whole: Input, share: float, max_share: float) -> Input:
    largest = max(whole.sizes, key=lambda name: whole.sizes[name])
    max_sample_bytes = min(whole.sizes[largest], MAX_CUT_BYTES)
    base_bytes = min(whole.bytes, max_sample_bytes / max_share)
    start = store.read_start(largest, round(share * base_bytes))
    lines = start[: start.rfind(b"\n") + 1]
    is_binary = b"\0" in lines[:BINARY_CHECK_BYTES] or largest.endswith(COMPRESSED_SUFFIXES)
    if not lines or is_binary:
        raise InputError(
            f"{whole.path} has too few files to pick from, and is not lines of text that can be cut. "
            "Name one or more smaller inputs with --sample."
        )
    return store.write_input(PurePosixPath(largest).name, [lines])


def _common_folder(files: Iterable[str]) -> str:
    """The deepest folder that holds all the files, with its final slash."""
    prefix = os.path.commonprefix(list(files))  # noqa: RUF071, as commonpath would drop a slash of s3://
    return prefix[: prefix.rfind("/") + 1]
