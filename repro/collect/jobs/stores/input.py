"""A job's input files, and how Hadoop divides them among mappers."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from repro.errors import InputError

UNSPLITTABLE_SUFFIXES = (".gz", ".deflate", ".snappy", ".lz4", ".zst")
SPLIT_SLACK = 0.1  # Hadoop lets the last split of a file be this much larger than the others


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
        """The split size at which Hadoop starts this number of mappers.

        Args:
            mappers: the number, as the user wrote it.

        Raises:
            InputError: no split size gives that number.
        """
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
