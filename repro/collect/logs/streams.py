"""The stream from which every reader takes a file's content: decompressed, and within limits that keep memory small.

A codec takes a stream and yields its decompressed chunks. It raises EOFError if the stream is cut short.
"""

import bz2
import gzip
import io
import json
import lzma
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import cramjam
import xxhash
import zstandard
from defusedxml import DefusedXmlException, ElementTree

from repro.errors import InputError

MIB = 2**20
CHUNK_BYTES = 2**18  # read at a time
HEAD_BYTES = 4096  # enough to recognise any format

MAX_LINE_BYTES = 128 * MIB  # a line is held in memory
MAX_DOCUMENT_BYTES = 256 * MIB  # so is an XML or JSON document
MAX_BLANK_LINES = 10_000  # in a row; skipping all that a small compressed file can hold takes minutes

# The limit on a file's unpacked size stops a decompression bomb.
MAX_EXPANSION = 500  # times the packed size
ALWAYS_ALLOWED_BYTES = 100_000_000  # however small the packed file is

MAX_BLOCK_BYTES = 64 * MIB  # a block is held in memory
ZSTD_INPUT_BYTES = 1024  # decompressed at a time; so little input cannot unpack to very much

# The layout of lz4-java's LZ4BlockOutputStream.
LZ4_MAGIC = b"LZ4Block"
LZ4_HEADER = struct.Struct("<8sBIII")  # magic, method and level, packed size, unpacked size, checksum
LZ4_METHOD_MASK = 0xF0
LZ4_METHOD_COMPRESSED = 0x20  # otherwise the block is stored as it is
LZ4_CHECKSUM_SEED = 0x9747B28C
LZ4_CHECKSUM_MASK = 0x0FFFFFFF

# The layout of snappy-java's SnappyOutputStream.
SNAPPY_MAGIC = b"\x82SNAPPY\0"
SNAPPY_HEADER_BYTES = 16  # the magic and two version numbers
SNAPPY_LENGTH_BYTES = 4  # before each block

# What the libraries raise for damaged data. gzip and bz2 raise OSError.
CODEC_ERRORS = (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError, cramjam.DecompressionError)

HAS_ENTITIES = "it declares XML entities, which are refused"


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
    """A binary file whose content comes in chunks. If they raise EOFError, it ends there and `is_truncated`.

    Its `name` is the file's path, or "archive/member". A `limit` counts the bytes, if they are being unpacked.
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
    return iter(partial(file.read1, CHUNK_BYTES), b"")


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
            try:
                self._unread = self._unread or memoryview(next(self._chunks))
            except (StopIteration, EOFError) as end:
                self.is_truncated |= isinstance(end, EOFError)
                break
            count = min(len(self._unread), len(buffer) - filled)
            buffer[filled : filled + count] = self._unread[:count]
            self._unread = self._unread[count:]
            filled += count
        if self._limit:
            self._limit.count(filled)
        return filled


def parse_xml(data: bytes) -> Element:
    """Return the root element. Raise `InputError` if the XML is damaged or declares entities."""
    try:
        return ElementTree.fromstring(data)
    except DefusedXmlException:
        raise InputError(HAS_ENTITIES) from None
    except ParseError as error:
        raise InputError(f"its XML is damaged or cut short ({error})") from None


def parse_json(data: bytes) -> Any:
    """Return the document's value. Raise `InputError` if the JSON is damaged."""
    try:
        return json.loads(data)
    except ValueError as error:
        raise InputError(f"its JSON is damaged or cut short ({error})") from None


def decompressed(stream: Stream) -> Iterator[bytes] | None:
    """Give the decompressed chunks of a stream, or None if it is not compressed."""
    for magic, codec in CODEC_BY_MAGIC.items():
        if stream.head().startswith(magic):
            return codec(stream)
    return None


def _decompress_zstd(stream: Stream) -> Iterator[bytes]:
    """Spark writes many frames. The library's own reader would not report that the last one is cut short."""
    decompressor = zstandard.ZstdDecompressor()
    frame = None
    for data in iter(partial(stream.read, ZSTD_INPUT_BYTES), b""):
        while data:
            if frame is None:
                frame = decompressor.decompressobj()
            yield frame.decompress(data)
            if not frame.eof:
                break
            data = frame.unused_data
            frame = None
    if frame is not None:
        raise EOFError


def _decompress_lz4(stream: Stream) -> Iterator[bytes]:
    """Read the blocks of lz4-java, which Spark uses. They differ from the frames of the lz4 program."""
    while stream.peek(1):
        header = _read_exactly(stream, LZ4_HEADER.size)
        magic, method, packed_bytes, unpacked_bytes, checksum = LZ4_HEADER.unpack(header)
        if magic != LZ4_MAGIC or unpacked_bytes > MAX_BLOCK_BYTES:
            raise InputError("it is damaged: an lz4 block has a wrong header")
        data = _read_exactly(stream, packed_bytes)
        if method & LZ4_METHOD_MASK == LZ4_METHOD_COMPRESSED:
            data = bytes(cramjam.lz4.decompress_block(data, output_len=unpacked_bytes))
        # The empty block that ends the stream has no checksum.
        if unpacked_bytes and xxhash.xxh32_intdigest(data, LZ4_CHECKSUM_SEED) & LZ4_CHECKSUM_MASK != checksum:
            raise InputError("it is damaged: an lz4 block does not match its checksum")
        yield data


def _decompress_snappy(stream: Stream) -> Iterator[bytes]:
    """Read the blocks of snappy-java. Its header may come again between two blocks."""
    while stream.peek(1):
        length = _read_exactly(stream, SNAPPY_LENGTH_BYTES)
        if SNAPPY_MAGIC.startswith(length):
            _read_exactly(stream, SNAPPY_HEADER_BYTES - SNAPPY_LENGTH_BYTES)
            continue
        data = _read_exactly(stream, int.from_bytes(length))
        if cramjam.snappy.decompress_raw_len(data) > MAX_BLOCK_BYTES:
            raise InputError("it is damaged: a snappy block is too large")
        yield bytes(cramjam.snappy.decompress_raw(data))


def _read_exactly(stream: Stream, count: int) -> bytes:
    if count > MAX_BLOCK_BYTES:
        raise InputError(f"it is damaged: a block claims {count:,} bytes")
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data


CODEC_BY_MAGIC: dict[bytes, Callable[[Stream], Iterator[bytes]]] = {
    b"\x1f\x8b": lambda stream: read_chunks(gzip.GzipFile(fileobj=stream)),
    b"BZh": lambda stream: read_chunks(bz2.BZ2File(stream)),
    b"\xfd7zXZ": lambda stream: read_chunks(lzma.LZMAFile(stream)),  # noqa: SIM115
    b"\x28\xb5\x2f\xfd": _decompress_zstd,
    LZ4_MAGIC: _decompress_lz4,
    SNAPPY_MAGIC: _decompress_snappy,
}
