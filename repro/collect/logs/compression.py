"""Decompress gzip, bzip2, xz and zstd, and the lz4 and snappy streams that Spark writes.

A codec takes a stream and yields its decompressed chunks. It raises EOFError if the stream is cut short.
"""

import bz2
import gzip
import lzma
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial

import cramjam
import xxhash
import zstandard

from repro.collect.logs.streams import MIB, Stream, read_chunks
from repro.errors import InputError

Codec = Callable[[Stream], Iterator[bytes]]

# What the libraries raise for damaged data. gzip and bz2 raise OSError.
CODEC_ERRORS = (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError, cramjam.DecompressionError)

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


def find_codec(head: bytes) -> Codec | None:
    """Return the codec of a file that starts with these bytes, or None if the file is not compressed."""
    for magic, codec in CODEC_BY_MAGIC.items():
        if head.startswith(magic):
            return codec
    return None


def _decompress_gzip(stream: Stream) -> Iterator[bytes]:
    return read_chunks(gzip.GzipFile(fileobj=stream))


def _decompress_bzip2(stream: Stream) -> Iterator[bytes]:
    return read_chunks(bz2.BZ2File(stream))


def _decompress_xz(stream: Stream) -> Iterator[bytes]:
    return read_chunks(lzma.LZMAFile(stream))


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


CODEC_BY_MAGIC: dict[bytes, Codec] = {
    b"\x1f\x8b": _decompress_gzip,
    b"BZh": _decompress_bzip2,
    b"\xfd7zXZ": _decompress_xz,
    b"\x28\xb5\x2f\xfd": _decompress_zstd,
    LZ4_MAGIC: _decompress_lz4,
    SNAPPY_MAGIC: _decompress_snappy,
}
