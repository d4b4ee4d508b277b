"""List the files in a zip or tar archive. Nothing is extracted to the disk."""

import io
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

from repro.collect.logs.streams import Stream
from repro.errors import InputError

# What the libraries raise for a damaged archive. zipfile raises NotImplementedError for an unknown method.
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, NotImplementedError)

ZIP_MAGIC = b"PK\x03\x04"
ZIP_ENCRYPTED_FLAG = 0x1
TAR_MAGIC = b"ustar"
TAR_MAGIC_OFFSET = 257


@dataclass(frozen=True)
class Member:
    """A file in an archive. `open` works only until the next member is taken."""

    name: str
    open: Callable[[], IO[bytes] | None]


def is_zip(head: bytes) -> bool:
    """Return whether a file that starts with these bytes is a zip archive."""
    return head.startswith(ZIP_MAGIC)


def is_tar(head: bytes) -> bool:
    """Return whether a file that starts with these bytes is a tar archive."""
    return head.startswith(TAR_MAGIC, TAR_MAGIC_OFFSET)


def zip_members(stream: Stream, file: IO[bytes] | None) -> Iterator[Member]:
    """Yield the files in a zip archive.

    Args:
        stream: the archive.
        file: the same archive as a file on the disk, if it is one. A zip is read from its end, so without
            this it is held in memory.
    """
    archive = zipfile.ZipFile(file or io.BytesIO(stream.read_document()))
    for entry in archive.infolist():
        if not entry.is_dir():
            yield Member(entry.filename, partial(_open_zip_entry, archive, entry))


def tar_members(stream: Stream) -> Iterator[Member]:
    """Yield the regular files in a tar archive."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile():
                yield Member(entry.name, partial(archive.extractfile, entry))


def _open_zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & ZIP_ENCRYPTED_FLAG:
        raise InputError("it needs a password. Unpack it first")
    return archive.open(entry)
