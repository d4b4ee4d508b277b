"""Read replies of XenAPI's rrd_updates, in XML or in one of its three dialects of JSON.

A reply is a table. Its legend names the columns, and each row covers one step of time.
"""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from repro.collect.logs.documents import parse_json, parse_xml
from repro.collect.logs.records import MachineSample, Recording, utc
from repro.collect.logs.streams import Stream
from repro.errors import InputError

# Hosts have a cpu0 too, and a VM's cpu_usage would count its vCPUs twice.
VCPU_COLUMN = re.compile(r"AVERAGE:vm:(?P<uuid>[^:]+):cpu\d+")
UNQUOTED_KEY = re.compile(rb"([{,]\s*)([a-z]+)\s*:")  # in the JSON of old servers
NAME_HASH_CHARS = 8  # enough to tell one set of VMs from another


class _Row(NamedTuple):
    """A row as the reply has it, with numbers or with their text."""

    end_s: Any
    values: Sequence[Any]


def read_xml_reply(stream: Stream) -> list[Recording]:
    """Return one recording of all the VMs in a saved XML reply."""
    samples = xml_samples(parse_xml(stream.read_document()))
    return [_recording(samples)]


def read_json_reply(stream: Stream) -> list[Recording]:
    """Return one recording of all the VMs in a saved JSON reply."""
    reply = parse_json(UNQUOTED_KEY.sub(rb'\1"\2":', stream.read_document()))
    meta = reply["meta"]
    data = reply["data"] if "data" in reply else meta["data"]
    rows = [_Row(row["t"], row["values"]) for row in data]
    samples = _samples(meta["step"], meta["legend"], rows)
    return [_recording(samples)]


def xml_samples(root: Element) -> list[MachineSample]:
    """Return a sample for each VM in each row of an XML reply. Its `busy` is the sum of the VM's vCPUs."""
    legend = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
    rows = []
    for row in root.iterfind("data/row"):
        values = [value.text for value in row.iterfind("v")]
        rows.append(_Row(row.findtext("t"), values))
    return _samples(root.findtext("meta/step"), legend, rows)


def _samples(step: Any, legend: Sequence[str], rows: Sequence[_Row]) -> list[MachineSample]:
    """The legend gives the number of columns. The reply states it too, but old servers got it wrong."""
    columns_by_vm = defaultdict(list)
    for column, entry in enumerate(legend):
        if vcpu := VCPU_COLUMN.fullmatch(entry.strip()):
            columns_by_vm[vcpu["uuid"]].append(column)
    step_s = float(step)
    if not 0 < step_s < math.inf:
        raise InputError(f"its step is {step}")

    samples = []
    for row in rows:
        if len(row.values) != len(legend):
            raise InputError(
                f"its row for time {row.end_s} has {len(row.values)} values, and its legend {len(legend)}"
            )
        for vm, columns in columns_by_vm.items():
            busy = sum(float(row.values[column]) for column in columns)
            if not 0 <= busy < math.inf:
                busy = math.nan
            samples.append(MachineSample(vm, float(row.end_s), step_s, busy))
    return samples


def _recording(samples: list[MachineSample]) -> Recording:
    """A reply has no name of its own, so it is named by a hash of its VMs."""
    if not samples:
        raise InputError(
            "it has no sample of a VM's average CPU use. Ask for cf=AVERAGE, and an earlier start"
        )
    vms = " ".join(sorted({sample.machine for sample in samples}))
    name = f"xen-{hashlib.sha256(vms.encode()).hexdigest()[:NAME_HASH_CHARS]}"
    start_s = min(sample.start_s for sample in samples)
    return Recording(f"{name} {utc(start_s)}", name, samples)
