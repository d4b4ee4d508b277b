"""A job's input wherever it is stored: its size, its splits, and samples of it."""

import math
import random
import re
import tempfile
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from repro.errors import InputError

UNSPLITTABLE = (".gz", ".deflate", ".snappy", ".lz4", ".zst")
MOST_CUT_BYTES = 256_000_000  # a cut passes through this machine
MOST_FILES = 100  # their names must fit in one argument


@dataclass(frozen=True)
class Input:
    """`path` is as the job is told it, and `sizes` has each of its files' bytes."""

    path: str
    sizes: Mapping[str, int]

    @property
    def bytes(self) -> int:
        return sum(self.sizes.values())

    def split_bytes(self, mappers: str) -> int:
        """A split never crosses a file, the last of each may be 10% larger, and a gzip file is one split."""

        def splits(size: int) -> int:
            return sum(
                1 if name.endswith(UNSPLITTABLE) else max(1, math.ceil(n / size - 0.1))
                for name, n in self.sizes.items()
            )

        wanted = int(mappers) if mappers.isdecimal() else 0
        smallest = 1 + bisect_left(range(1, self.bytes + 1), True, key=lambda size: splits(size) <= wanted)
        size = max(smallest, math.ceil(self.bytes / max(wanted, 1)))
        if splits(size) != wanted:
            raise InputError(f'The {len(self.sizes)} input files cannot be split among "{mappers}" mappers.')
        return size


class Store(ABC):
    """Where inputs lie. Whatever is put there is removed on closing."""

    @abstractmethod
    def sizes(self, path: str) -> dict[str, int]:
        """Every file at or below the path."""

    @abstractmethod
    def head(self, file: str, count: int) -> bytes: ...

    @abstractmethod
    def put(self, name: str, data: bytes) -> str: ...

    @abstractmethod
    def close(self) -> None: ...

    def together(self, files: Sequence[str]) -> str:
        """One path for these files, as a pattern of Hadoop's."""
        folder = files[0].rpartition("/")[0]
        while not all(file.startswith(f"{folder}/") for file in files) and folder:
            folder = folder.rpartition("/")[0]
        names = (re.sub(r"([][{},*?\\])", r"\\\1", file.removeprefix(f"{folder}/")) for file in files)
        return f"{folder}{'/' * (files[0].startswith(f'{folder}/'))}{{{','.join(names)}}}"

    def input(self, path: str) -> Input:
        """Hadoop and Spark pass over names that start with a dot or an underscore."""
        sizes = self.sizes(path)
        named = set(PurePosixPath(path).parts)
        shown = {
            file: size
            for file, size in sizes.items()
            if not any(part[0] in "._" for part in set(PurePosixPath(file).parts) - named)
        }
        if not shown:
            raise InputError(f"There is no input at {path}.")
        return Input(path, shown)

    def sample(self, whole: Input, share: float, seed: int) -> Input:
        """About this share of the input: some of its files or, if they are too few, the first lines of one."""
        files = random.Random(seed).sample(
            sorted(name for name, n in whole.sizes.items() if n), k=sum(map(bool, whole.sizes.values()))
        )
        if len(files) >= 16:
            chosen = sorted(files[: round(share * min(len(files), MOST_FILES / 0.25))])
            return Input(self.together(chosen), {name: whole.sizes[name] for name in chosen})
        largest = max(whole.sizes, key=lambda name: whole.sizes[name])
        most = min(whole.bytes, 4 * whole.sizes[largest], 4 * MOST_CUT_BYTES)
        data = self.head(largest, round(share * most))
        data = data[: data.rfind(b"\n") + 1]
        if not data or b"\0" in data[:65536] or largest.endswith((*UNSPLITTABLE, ".bz2", ".xz")):
            raise InputError(
                f"{whole.path} has too few files to pick from, and is not lines of text that can be cut. "
                "Name one or more smaller inputs with --sample."
            )
        path = self.put(f"{len(data)}-{PurePosixPath(largest).name}", data)
        return Input(path, {path: len(data)})


class Disk(Store):
    """This machine's files."""

    def __init__(self) -> None:
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def sizes(self, path: str) -> dict[str, int]:
        root = Path(path.removeprefix("file://"))
        return {str(file): file.stat().st_size for file in [root, *root.rglob("*")] if file.is_file()}

    def head(self, file: str, count: int) -> bytes:
        with Path(file).open("rb") as stream:
            return stream.read(count)

    def put(self, name: str, data: bytes) -> str:
        (path := self._folder() / name).write_bytes(data)
        return str(path)

    def together(self, files: Sequence[str]) -> str:
        """A folder of links, since a plain command knows no patterns."""
        folder = self._folder()
        for number, file in enumerate(map(Path, files)):
            (folder / f"{number}-{file.name}").symlink_to(file.absolute())
        return str(folder)

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def _folder(self) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="repro-")
        return Path(tempfile.mkdtemp(dir=self._scratch.name))
