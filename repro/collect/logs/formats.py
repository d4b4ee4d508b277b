"""Unpack a file, recognise its format by its content, and call its reader. Nothing is extracted to the disk."""

import codecs
import io
import json
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from repro.collect.logs import application_lists, hadoop, recordings, spark_log
from repro.collect.logs.records import Finding, Recording, Unreadable
from repro.collect.logs.streams import (
    CODEC_ERRORS,
    HAS_ENTITIES,
    HEAD_BYTES,
    Stream,
    UnpackLimit,
    decompressed,
    read_chunks,
)
from repro.errors import InputError


class Format(NamedTuple):
    """A format that can be read.

    Attributes:
        signature: a regular expression that matches the start of a file, after any white space.
        read: the reader. It takes the decompressed file, and raises `InputError` if the file is damaged.
        has_tasks: whether the reader takes `with_tasks=True`, and then keeps what a replay needs.
    """

    signature: bytes
    read: Callable[..., Sequence[object]]
    has_tasks: bool = False


# The first format that matches is used.
FORMATS = [
    Format(rb'Meta VERSION=|Job JOBID="', hadoop.read_text_history, has_tasks=True),
    Format(rb"Avro-(Json|Binary)\r?\n", hadoop.read_jhist, has_tasks=True),
    # One short line that is no event may come first.
    Format(rb'(?s)(?:[^{<\n]{1,40}\n)?\{[^\n]*?"Event"\s*:', spark_log.read_event_file, has_tasks=True),
    Format(rb"Linux \S+ \(\S+\)\s+\d", recordings.read_sar),
    Format(rb"# hostname;interval;|[^;\n]+;-1;[^;\n]+;(LINUX-RESTART|COM )", recordings.read_sadf_delimited),
    Format(rb'\{\s*"sysstat"', recordings.read_sadf_json),
    Format(rb'\{\s*"?(meta"?\s*:\s*\{|data"\s*:\s*\[\s*\{\s*"t")', recordings.read_xen_json),
    Format(rb"(?s)(?=<).*?<xport[ >]", recordings.read_xen_xml),
    Format(rb"(?s)(?=<).*?<configuration[ >]", hadoop.read_job_conf),
    # A server's whole reply, or the applications in it without their wrapper.
    Format(rb'\{\s*"apps?"\s*:|\[\s*\]\s*$', application_lists.read_list),
    Format(rb'(?s)(?:\[\s*)?\{.*?"(?:attempts"\s*:\s*\[|finalStatus"\s*:)', application_lists.read_list),
]

USE_SADF_JSON = "Print it with `sadf -j FILE -- -u`"
# The signatures of files that are recognised but not read, each with the reason.
REFUSED = {
    rb"\Z": "it is empty",
    rb"(?s)<.*<!ENTITY": HAS_ENTITIES,
    rb"ZV[\0\1]": "it is compressed with lzf, which is not read. Set spark.eventLog.compression.codec to zstd",
    rb"\x96\xd5|\xd5\x96": "it is a binary sysstat file. Print it with `sadf -j FILE -- -u`, and import that",
    rb"\x04\x22\x4d\x18": "it is compressed with the lz4 program, which is not read. Unpack it with `lz4 -d`",
    rb'\{\s*?\n\s*"Event"\s*:': "its events span lines. Put each on one line, as `jq -c .` does",
    rb"(?:SunOS|AIX|HP-UX|Darwin|FreeBSD|SCO_SV|UnixWare) [^\n]*\d\d/\d\d": (
        "it is from the sar of another system, and only Linux's is read"
    ),
    rb"(?s)(?=<).*?<sysstat[\s>]": f"it is the XML of `sadf -x`. {USE_SADF_JSON}",
    rb"\S+\t-?\d+\t[^\t\n]*\d\d[^\t\n]*\t\S+\t\S+\t[\d.,]+\s": f"it is the output of `sadf -p`. {USE_SADF_JSON}",
    rb"\d\d:\d\d:\d\d[ \w]*; ": f"it is the raw counters of `sadf -r`. {USE_SADF_JSON}",
    rb"System activity data file:": f"it is only the header that `sadf -H` prints. {USE_SADF_JSON}",
    rb"[^;\n]+;\d+;\d{4}-\d\d-\d\d [^;\n]+;-1;": "it lacks the first line of `sadf -d`, which names the columns",
    rb"\d[^\n;,]* (?:CPU +%[^\n]*%idle|all +\d)": "it lacks sar's first line, which names the host and the date",
    rb"Linux [^\n]*\s+(?:\d[^\n]*\n)?avg-cpu:": "it is the output of iostat. Record with `sar -u`",
    rb"procs -+memory-": "it is the output of vmstat. Record with `sar -u`",
    rb"(?s)(?=<).*?<apps[ >/]": "it is YARN's list as XML. Save it as JSON, or give the server's URL",
    rb'\{\s*"jobs?"\s*:': "it is a list of jobs, with no counters. Give the JobHistory Server's URL, or its files",
    rb"(?i)<!DOCTYPE html|<html": "it is a web page. If a server sent it in place of a list, it may want a login",
}
UNKNOWN_FORMAT = (
    "it is not a Hadoop history, a Spark event log, a list of applications, or a sar or Xen recording"
)

# Hidden files such as checksums, and the markers and summaries that Spark and Hadoop leave among their logs.
IGNORED_NAME = re.compile(r"\..*|appstatus_.*|_SUCCESS|job_.*\.summary")

ZIP_MAGIC = b"PK\x03\x04"
ZIP_ENCRYPTED_FLAG = 0x1
TAR_MAGIC = b"ustar"
TAR_MAGIC_OFFSET = 257
WORKBOOK_MEMBER = "[Content_Types].xml"  # an .xlsx workbook is a zip archive that holds this file

MAX_LAYERS = 5  # of compression and archives, as an archive can be made to contain itself
MAX_DETAIL_CHARS = 80  # of a Python error that a message quotes

# What the libraries raise for a damaged archive. zipfile raises NotImplementedError for an unknown method.
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, NotImplementedError)

# The readers assume that a file keeps to its format, so content that breaks it shows as one of these.
PARSE_ERRORS = (EOFError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)

# The name of a file in an archive, and what opens it. That works only until the next member is taken.
Member = tuple[str, Callable[[], Iterator[bytes]]]


def read_file(path: Path, name: str, with_tasks: bool = False) -> list[Finding]:
    """Read everything in a file, under the given name. What cannot be read is an `Unreadable`, and no error."""
    try:
        with path.open("rb") as file:
            unpacker = _Unpacker(UnpackLimit(path.stat().st_size), with_tasks)
            return list(unpacker.read(name, partial(read_chunks, file), layers=0, file=file))
    except OSError as error:
        return [Finding(name, Unreadable(error.strerror or str(error)))]


def is_log(path: Path) -> bool:
    """Tell logs from a runs table: a folder, a compressed file, an archive that is no workbook, or a known format."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            if head.startswith(ZIP_MAGIC):
                return WORKBOOK_MEMBER not in zipfile.ZipFile(file).namelist()
    except (OSError, zipfile.BadZipFile):
        return path.is_dir()
    stream = Stream(str(path), iter([head]))
    if decompressed(stream) or head.startswith(TAR_MAGIC, TAR_MAGIC_OFFSET):
        return True
    return _find_format(_as_utf8(stream).head().lstrip()) is not None


def is_ignored(name: str) -> bool:
    """Return whether a file in a folder or an archive is skipped without a warning."""
    base_name = name.rpartition("/")[2]
    return IGNORED_NAME.fullmatch(base_name) is not None


@dataclass
class _Unpacker:
    """Reads one file through all its layers of compression and archives."""

    limit: UnpackLimit
    with_tasks: bool

    def read(
        self,
        name: str,
        open_chunks: Callable[[], Iterator[bytes]],
        layers: int,
        file: IO[bytes] | None = None,
    ) -> Iterator[Finding]:
        """Yield what a file or a member holds, within some `layers`. Only the outermost is a `file` on the disk.

        An error becomes an `Unreadable`, so the rest of an archive is still read.
        """
        try:
            if layers > MAX_LAYERS:
                raise InputError(f"it is packed in over {MAX_LAYERS} layers")
            stream = Stream(name, open_chunks(), self.limit if layers else None)
            head = stream.head()
            if chunks := decompressed(stream):
                yield from self.read(name, lambda: chunks, layers + 1)
            elif head.startswith(ZIP_MAGIC):
                # A zip is read from its end, so one that is not on the disk is held in memory.
                members = _zip_members(file or io.BytesIO(stream.read_document()))
                yield from self._read_archive(stream, members, layers)
            elif head.startswith(TAR_MAGIC, TAR_MAGIC_OFFSET):
                yield from self._read_archive(stream, _tar_members(stream), layers)
            else:
                yield from _read_unpacked(stream, self.with_tasks)
        except InputError as error:
            yield Finding(name, Unreadable(str(error)))
        except RecursionError:
            yield Finding(name, Unreadable("it is nested deeper than the limit of several hundred levels"))
        except (*CODEC_ERRORS, *ARCHIVE_ERRORS, *PARSE_ERRORS) as error:
            detail = str(error)[:MAX_DETAIL_CHARS]
            yield Finding(name, Unreadable(f"it is damaged ({type(error).__name__}: {detail})"))

    def _read_archive(self, archive: Stream, members: Iterator[Member], layers: int) -> Iterator[Finding]:
        for name, open_chunks in members:
            if not self.limit.is_exceeded and not is_ignored(name):
                yield from self.read(f"{archive.name}/{name}", open_chunks, layers + 1)
            if self.limit.is_exceeded:  # the member that exceeded it has been reported
                return
        if archive.is_truncated:
            raise InputError("the archive is cut short, so some of its files are missing")


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    archive = zipfile.ZipFile(file)

    def open_chunks(entry: zipfile.ZipInfo) -> Iterator[bytes]:
        if entry.flag_bits & ZIP_ENCRYPTED_FLAG:
            raise InputError("it needs a password. Unpack it first")
        return read_chunks(archive.open(entry))

    for entry in archive.infolist():
        if not entry.is_dir():
            yield entry.filename, partial(open_chunks, entry)


def _tar_members(stream: Stream) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile():
                yield entry.name, partial(read_chunks, archive.extractfile(entry))


def _as_utf8(stream: Stream) -> Stream:
    """PowerShell saves what a command prints as UTF-16, and Notepad adds a byte order mark."""
    encoding = json.detect_encoding(stream.head())
    if encoding == "utf-8":
        return stream
    return Stream(stream.name, map(str.encode, codecs.iterdecode(read_chunks(stream), encoding, "replace")))


def _read_unpacked(stream: Stream, with_tasks: bool) -> Iterator[Finding]:
    text = _as_utf8(stream)
    head = text.head().lstrip()
    for signature, reason in REFUSED.items():
        if re.match(signature, head):
            raise InputError(reason)
    log_format = _find_format(head)
    if log_format is None:
        raise InputError(UNKNOWN_FORMAT)
    for content in log_format.read(text, with_tasks) if log_format.has_tasks else log_format.read(text):
        if isinstance(content, Recording) and stream.is_truncated:
            content.is_complete = False
        yield Finding(stream.name, content)


def _find_format(head: bytes) -> Format | None:
    return next((each for each in FORMATS if re.match(each.signature, head)), None)
