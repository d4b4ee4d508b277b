"""The parts that every table of a campaign's set-up shares."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from repro.runs.trace_reader import Traces


def describe_host(traces: Traces) -> dict[str, str]:
    """Where and when a campaign was measured, as text for each row of the table."""
    record = traces.record
    versions = record["versions"]
    machines = dict.fromkeys(_describe_machines(each.record) for each in traces.recordings or [traces])
    runner = versions.get("runner") or f"local runner in a warm JVM, {versions['java']}"
    statuses = traces.runs["status"].value_counts()
    date = record["started"][: len("YYYY-MM-DD")]
    return {
        "Machines": "; ".join(machines),
        "Hadoop": f"{versions['hadoop']}, {runner}",
        "All runs": ", ".join(f"{status} {count:,}" for status, count in statuses.items()),
        "Measured": f"{date}, setting {record['settings']['protocol']['setting']}",
    }


def _describe_machines(record: Mapping[str, Any]) -> str:
    hardware = record["hardware"]
    clocks = ", ".join(f"{machine['clock_hz'] / 1e9:.2f} GHz" for machine in record["machines"].values())
    if not hardware["cpu_model"]:
        return f"a cluster, {clocks}"
    return f"{len(record['machines'])} with {hardware.get('cores')} cores, {hardware['cpu_model']}, {clocks}"


def side_by_side(paper: Mapping[str, str], ours: Mapping[str, str]) -> pd.DataFrame:
    """The paper's set-up and ours as two columns. The paper's rows come first."""
    rows = list(dict.fromkeys([*paper, *ours]))
    table = pd.DataFrame({"paper": paper, "ours": ours})
    return table.loc[rows].fillna("").rename_axis("what")
