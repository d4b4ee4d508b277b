"""Take a small part of an input, to try a new job on."""

import os
import random
from collections.abc import Iterable
from pathlib import PurePosixPath

from repro.collect.jobs.stores.input import UNSPLITTABLE_SUFFIXES, Input
from repro.collect.jobs.stores.store import Store
from repro.errors import InputError

SAMPLE_SHARES = (1 / 8, 1 / 4)  # of the input. It takes two sizes to tell the work from the fixed cost.
MIN_FILES_TO_DRAW_FROM = 16  # so that even the smaller sample has two files
MAX_SAMPLE_FILES = 100  # their names must fit in one argument
MAX_CUT_BYTES = 256_000_000  # a cut file passes through this machine's memory
BINARY_CHECK_BYTES = 65536
COMPRESSED_SUFFIXES = (*UNSPLITTABLE_SUFFIXES, ".bz2", ".xz")


def sample_input(
    store: Store, whole: Input, share: float, seed: int, max_share: float = max(SAMPLE_SHARES)
) -> Input:
    """A part of an input: some of its files or, if it has few files, the first lines of the largest.

    Args:
        store: the file system that holds the input, and gets the sample.
        whole: the input.
        share: of the input. Of a very large input, or one in a few files, all samples are smaller by the same factor.
        seed: fixes which files are drawn.
        max_share: the share of the largest sample that is taken of this input.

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
