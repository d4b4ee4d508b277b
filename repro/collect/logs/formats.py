"""Unpack a file, recognise its format by its content, and call the reader of that format."""

import codecs
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from repro.collect.logs import (
    application_lists,
    archives,
    hadoop_conf,
    hadoop_text,
    jhist,
    sadf,
    sar,
    spark_events,
    xen_rrd,
)
from repro.collect.logs.compression import CODEC_ERRORS, find_codec
from repro.collect.logs.documents import HAS_ENTITIES
from repro.collect.logs.records import ListedRun, LoggedRun, Recording, Unreadable
from repro.collect.logs.streams import HEAD_BYTES, Stream, UnpackLimit, read_chunks
from repro.errors import InputError

Content = LoggedRun | ListedRun | Recording | hadoop_conf.JobConf | spark_events.EventFile | Unreadable


class Finding(NamedTuple):
    """Something that was read, and the name of the file or job that it came from."""

    source: str
    content: Content


@dataclass(frozen=True)
class Format:
    """A format that can be read.

    Attributes:
        signature: a regular expression that matches the start of a file, after any white space.
        read: the reader. It takes the decompressed file, and raises `InputError` if the file is damaged.
        has_tasks: whether the reader takes `with_tasks=True`, and then keeps what a replay needs.
    """

    signature: bytes
    read: Callable[..., Sequence[Content]]
    has_tasks: bool = False


# The first format that matches is used.
FORMATS = [
    Format(rb'Meta VERSION=|Job JOBID="', hadoop_text.read_text_history, has_tasks=True),
    Format(rb"Avro-(Json|Binary)\r?\n", jhist.read_jhist, has_tasks=True),
    # One short line that is no event may come first.
    Format(rb'(?s)(?:[^{<\n]{1,40}\n)?\{[^\n]*?"Event"\s*:', spark_events.read_event_file, has_tasks=True),
    Format(rb"Linux \S+ \(\S+\)\s+\d", sar.read_sar),
    Format(rb"# hostname;interval;|[^;\n]+;-1;[^;\n]+;(LINUX-RESTART|COM )", sadf.read_delimited),
    Format(rb'\{\s*"sysstat"', sadf.read_json),
    Format(rb'\{\s*"?(meta"?\s*:\s*\{|data"\s*:\s*\[\s*\{\s*"t")', xen_rrd.read_json_reply),
    Format(rb"(?s)(?=<).*?<xport[ >]", xen_rrd.read_xml_reply),
    Format(rb"(?s)(?=<).*?<configuration[ >]", hadoop_conf.read_job_conf),
    # A server's whole reply, or the applications in it without their wrapper.
    Format(rb'\{\s*"apps?"\s*:|\[\s*\]\s*$', application_lists.read_list),
    Format(rb'(?s)(?:\[\s*)?\{.*?"(?:attempts"\s*:\s*\[|finalStatus"\s*:)', application_lists.read_list),
]

USE_SADF_JSON = "Print it with `sadf -j FILE -- -u`"
# The signatures of files that are recognised but not read, each with the reason.
REFUSED = {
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
WORKBOOK_MEMBER = "[Content_Types].xml"  # an .xlsx workbook is a zip archive that holds this file

MAX_LAYERS = 5  # of compression and archives, as an archive can be made to contain itself
MAX_DETAIL_CHARS = 80  # of a Python error that a message quotes

# The readers assume that a file keeps to its format, so content that breaks it shows as one of these.
PARSE_ERRORS = (EOFError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


def read_file(path: Path, name: str, with_tasks: bool = False) -> list[Finding]:
    """Read everything in a file.

    Args:
        path: a log or a recording, which may be compressed, or an archive of them.
        name: what to call the file.
        with_tasks: whether to keep the times of each task.

    Returns:
        Each run, recording, configuration or Spark event file in it, with the name of its file or archive
        member. Whatever cannot be read is an `Unreadable`, and raises no error.
    """
    try:
        with path.open("rb") as file:
            unpacker = _Unpacker(UnpackLimit(path.stat().st_size), with_tasks)
            return list(unpacker.read(name, lambda: Stream(name, read_chunks(file)), layers=0, file=file))
    except OSError as error:
        return [Finding(name, Unreadable(error.strerror or str(error)))]


def is_log(path: Path) -> bool:
    """Tell logs from a runs table.

    Args:
        path: a file or a folder. It need not exist.

    Returns:
        True for a folder, a compressed file, an archive that is no workbook, or a file in one of `FORMATS`.
    """
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            if archives.is_zip(head):
                return WORKBOOK_MEMBER not in zipfile.ZipFile(file).namelist()
    except (OSError, zipfile.BadZipFile):
        return path.is_dir()
    if find_codec(head) is not None or archives.is_tar(head):
        return True
    return _find_format(_as_utf8(Stream(str(path), iter([head]))).head().lstrip()) is not None


def is_ignored(name: str) -> bool:
    """Return whether a file in a folder or an archive is skipped without a warning."""
    base_name = name.rpartition("/")[2]
    return IGNORED_NAME.fullmatch(base_name) is not None


class _Unpacker:
    """Reads one file through all its layers of compression and archives."""

    def __init__(self, limit: UnpackLimit, with_tasks: bool) -> None:
        self._limit = limit
        self._with_tasks = with_tasks

    def read(
        self, name: str, open_stream: Callable[[], Stream], layers: int, file: IO[bytes] | None = None
    ) -> Iterator[Finding]:
        """Yield what a stream holds. An error becomes an `Unreadable`, so the rest of an archive is still read.

        Args:
            name: the name of the file or member.
            open_stream: opens it, which may fail too.
            layers: the number of layers around it.
            file: the same content as a file on the disk, if it is one.
        """
        try:
            if layers > MAX_LAYERS:
                raise InputError(f"it is packed in over {MAX_LAYERS} layers")
            yield from self._read_stream(open_stream(), layers, file)
        except InputError as error:
            yield Finding(name, Unreadable(str(error)))
        except RecursionError:
            yield Finding(name, Unreadable("it is nested deeper than the limit of several hundred levels"))
        except (*CODEC_ERRORS, *archives.ARCHIVE_ERRORS, *PARSE_ERRORS) as error:
            detail = str(error)[:MAX_DETAIL_CHARS]
            yield Finding(name, Unreadable(f"it is damaged ({type(error).__name__}: {detail})"))

    def _read_stream(self, stream: Stream, layers: int, file: IO[bytes] | None) -> Iterator[Finding]:
        name = stream.name
        head = stream.head()
        codec = find_codec(head)
        if codec:
            yield from self.read(name, lambda: Stream(name, codec(stream), self._limit), layers + 1)
        elif archives.is_zip(head):
            yield from self._read_archive(stream, archives.zip_members(stream, file), layers)
        elif archives.is_tar(head):
            yield from self._read_archive(stream, archives.tar_members(stream), layers)
        else:
            yield from _read_unpacked(stream, self._with_tasks)

    def _read_archive(
        self, archive: Stream, members: Iterator[archives.Member], layers: int
    ) -> Iterator[Finding]:
        for member in members:
            if not self._limit.is_exceeded and not is_ignored(member.name):
                name = f"{archive.name}/{member.name}"
                yield from self.read(name, partial(self._open_member, name, member), layers + 1)
            if self._limit.is_exceeded:  # the member that exceeded it has been reported
                return
        if archive.is_truncated:
            raise InputError("the archive is cut short, so some of its files are missing")

    def _open_member(self, name: str, member: archives.Member) -> Stream:
        return Stream(name, read_chunks(member.open()), self._limit)


def _as_utf8(stream: Stream) -> Stream:
    """Take off a byte order mark. PowerShell saves what a command prints as UTF-16."""
    if stream.head().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = codecs.iterdecode(read_chunks(stream), "utf-16", errors="replace")
        return Stream(stream.name, map(str.encode, text))
    if stream.head().startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))
    return stream


def _read_unpacked(stream: Stream, with_tasks: bool) -> Iterator[Finding]:
    stream = _as_utf8(stream)
    log_format = _require_format(stream.head().lstrip())
    options = {"with_tasks": with_tasks} if log_format.has_tasks else {}
    for content in log_format.read(stream, **options):
        if isinstance(content, Recording) and stream.is_truncated:
            content.is_complete = False
        yield Finding(stream.name, content)


def _require_format(head: bytes) -> Format:
    if not head:
        raise InputError("it is empty")
    for signature, reason in REFUSED.items():
        if re.match(signature, head):
            raise InputError(reason)
    log_format = _find_format(head)
    if log_format is None:
        raise InputError(UNKNOWN_FORMAT)
    return log_format


def _find_format(head: bytes) -> Format | None:
    for log_format in FORMATS:
        if re.match(log_format.signature, head):
            return log_format
    return None
