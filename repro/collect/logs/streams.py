"""The stream from which every reader takes a file's content, and the limits that keep its memory small."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

from repro.errors import InputError

MIB = 2**20
CHUNK_BYTES = 2**18  # read at a time
HEAD_BYTES = 4096  # enough to recognise any format

MAX_LINE_BYTES = 128 * MIB  # a line is held in memory
MAX_DOCUMENT_BYTES = 256 * MIB  # so is an XML or JSON document
MAX_BLANK_LINES = (
    10_000  # in a row; a small compressed file can hold so many that skipping them takes minutes
)

# The limit on a file's unpacked size stops a decompression bomb.
MAX_EXPANSION = 500  # times the packed size
ALWAYS_ALLOWED_BYTES = 100_000_000  # however small the packed file is


class UnpackLimit:
    """Counts the bytes that are unpacked from one file, through all its layers."""

    def __init__(self, packed_bytes: int) -> None:
        self._bytes_left = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes)

    @property
    def is_exceeded(self) -> bool:
        return self._bytes_left < 0

    def count(self, unpacked_bytes: int) -> None:
        """Count some more bytes. Raise `InputError` if they exceed the limit."""
        self._bytes_left -= unpacked_bytes
        if self.is_exceeded:
            raise InputError(
                f"it unpacks to over {MAX_EXPANSION} times its size. If it is a real log, unpack it first"
            )


class Stream(io.BufferedReader):
    """A binary file whose content comes from an iterator.

    Args:
        name: the file's path, which becomes `name`. For a file in an archive it is "archive/member".
        chunks: the content. If the iterator raises EOFError, the stream ends there and `is_truncated`.
        limit: counts the bytes, if they are being unpacked.
    """

    def __init__(self, name: str, chunks: Iterator[bytes], limit: UnpackLimit | None = None) -> None:
        self._source = _ChunkReader(name, chunks, limit)
        super().__init__(self._source, CHUNK_BYTES)

    @property
    def is_truncated(self) -> bool:
        """Whether the compressed data ended too early. It is known only after the stream has been read."""
        return self._source.is_truncated

    def head(self) -> bytes:
        """Return the next `HEAD_BYTES` or fewer, without consuming them."""
        return self.peek(HEAD_BYTES)[:HEAD_BYTES]

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield the number and the content of each line that is not blank. The content keeps its line end."""
        last_nonblank = 0
        all_lines = iter(partial(self.readline, MAX_LINE_BYTES), b"")
        for number, line in enumerate(all_lines, start=1):
            if len(line) == MAX_LINE_BYTES:
                raise InputError(f"line {number} is longer than the limit of {MAX_LINE_BYTES // MIB} MiB")
            if not line.isspace():
                last_nonblank = number
                yield number, line
            elif number - last_nonblank > MAX_BLANK_LINES:
                raise InputError(f"it has over {MAX_BLANK_LINES:,} blank lines in a row")

    def read_document(self) -> bytes:
        """Return all the rest, for a format that is parsed whole."""
        data = self.read(MAX_DOCUMENT_BYTES)
        if len(data) == MAX_DOCUMENT_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES // MIB} MiB for its format")
        return data


def read_chunks(file: Any) -> Iterator[bytes]:
    """Yield the content of a binary file in chunks."""
    # In a truncated compressed file, `read1` returns the data before the cut, which `read` would lose.
    read = getattr(file, "read1", file.read)
    return iter(partial(read, CHUNK_BYTES), b"")


class _ChunkReader(io.RawIOBase):
    """The unbuffered file under a `Stream`."""

    def __init__(self, name: str, chunks: Iterator[bytes], limit: UnpackLimit | None) -> None:
        self.name = name
        self.is_truncated = False
        self._chunks = chunks
        self._limit = limit
        self._unread = memoryview(b"")  # the rest of the current chunk

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # `peek` reads only once, so one read must give `Stream.head` all its bytes.
        min_bytes = min(HEAD_BYTES, len(buffer))
        filled = 0
        while filled < min_bytes:
            if not self._unread and not self._take_next_chunk():
                break
            count = min(len(self._unread), len(buffer) - filled)
            buffer[filled : filled + count] = self._unread[:count]
            self._unread = self._unread[count:]
            filled += count
        if self._limit:
            self._limit.count(filled)
        return filled

    def _take_next_chunk(self) -> bool:
        """Return False if there is none."""
        try:
            self._unread = memoryview(next(self._chunks))
        except StopIteration:
            return False
        except EOFError:
            self.is_truncated = True
            return False
        return True
