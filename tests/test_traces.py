"""The shipped traces, and damaged copies of them."""

import gzip
import json
import shutil

import pandas as pd
import pytest
from checkout import ROOT
from planted import planned_runs

import repro
from repro.collect.protocols import cpu_protocol, uchampion_protocol
from repro.traces import find_campaigns, read_traces, write_checksums

SHIPPED = ROOT / "data/cpu_usage"
SMALL_CAMPAIGN_RUNS = 5


@pytest.fixture(scope="module")
def shipped():
    return read_traces(SHIPPED)


@pytest.fixture(scope="module")
def small_campaign(shipped, tmp_path_factory):
    """The first few runs of the shipped campaign, which are quick to read."""
    folder = shutil.copytree(SHIPPED, tmp_path_factory.mktemp("small") / "cpu_usage")
    run_ids = shipped.runs["run_id"][:SMALL_CAMPAIGN_RUNS]
    first_cells = ("run_id,", *(f"{run_id}," for run_id in run_ids))
    for name in ("runs.csv", "samples.csv.gz", "counters.csv.gz"):
        edit(folder / name, lambda lines: [line for line in lines if line.startswith(first_cells)])
    return folder


@pytest.fixture
def copy(small_campaign, tmp_path):
    return shutil.copytree(small_campaign, tmp_path / "cpu_usage")


def edit(path, change):
    """Change a file's lines and renew its checksum, so that only the content shows the damage."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rt", encoding="utf-8") as file:
        lines = file.read().splitlines()
    with open_file(path, "wt", encoding="utf-8") as file:
        file.write("\n".join(change(lines)) + "\n")
    write_checksums(path.parent)


def with_value(column, value):
    """Return a change for `edit` that sets one value in the first row."""

    def change(lines):
        header, first_row, *other_rows = lines
        position = header.split(",").index(column)
        values = first_row.split(",")
        values[position] = value
        return [header, ",".join(values), *other_rows]

    return change


@pytest.mark.parametrize("protocol", [cpu_protocol, uchampion_protocol])
def test_every_planned_run_is_shipped_in_its_order_with_the_tasks_asked_for(protocol):
    plan = protocol.plan("full")
    traces = read_traces(SHIPPED.with_name(plan.campaign))
    planned = planned_runs(plan)
    varied = [name for name in planned if planned[name].nunique() > 1]
    pd.testing.assert_frame_equal(traces.runs[varied], planned[varied], check_dtype=False)

    runs = traces.runs.query("status == 'succeeded'").join(traces.counters().fillna(0), on="run_id")
    reducers = runs["reducers"].mask(runs["job"] == "randomwriter", 0)
    assert (runs["Tasks.MAPS"] == runs["mappers"]).all()
    assert (runs["Tasks.REDUCES"] == reducers).all()
    assert (runs["TaskCounter.SHUFFLED_MAPS"] == runs["mappers"] * reducers).all()


def test_the_stored_totals_are_those_of_the_samples(shipped):
    columns = ["runtime_s", "runtime_corrected_s", "cpu_s", "cpu_cycles", "cpu_cycles_raw", "read_bytes"]
    stored = repro.read_runs(SHIPPED / "runs.csv")
    pd.testing.assert_frame_equal(stored[columns], shipped.runs[columns], check_dtype=False, rtol=1e-4)


def test_totals_come_from_the_samples_and_not_from_runs_csv(shipped, copy):
    edit(copy / "runs.csv", with_value("cpu_cycles", "1"))
    assert read_traces(copy).runs["cpu_cycles"][0] == shipped.runs["cpu_cycles"][0]


@pytest.mark.parametrize("name", ["runs.csv", "samples.csv.gz", "counters.csv.gz", "campaign.json"])
def test_a_cut_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    with pytest.raises(repro.InputError, match=f"{name} is damaged or was edited"):
        read_traces(copy)
    (copy / name).unlink()
    with pytest.raises(repro.InputError, match=f"{name} is missing"):
        read_traces(copy)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("samples.csv.gz", with_value("cpu_s", "lots"), "line 2, is damaged: cpu_s is not a number"),
        (
            "samples.csv.gz",
            with_value("cpu_s", "-1"),
            "line 2, is damaged: cpu_s is not a number of 0 or more",
        ),
        ("samples.csv.gz", with_value("probe_us", "0"), "probe_us is 0"),
        ("samples.csv.gz", with_value("machine", "other"), "machine is not in campaign.json"),
        ("samples.csv.gz", with_value("run_id", "r9999"), "run is not in runs.csv"),
        ("samples.csv.gz", lambda lines: [*lines, lines[-1]], "t_s is no later"),
        ("samples.csv.gz", lambda lines: lines[:-1], "does not hold this run's number of samples"),
        ("runs.csv", lambda lines: [*lines, lines[1]], "run_id is on an earlier line too"),
        ("runs.csv", with_value("mappers", ""), "line 2, is damaged: mappers is not a number"),
        ("runs.csv", with_value("status", "fine"), "status is none of"),
        ("runs.csv", with_value("map_end_s", "999"), "map_end_s is not a moment"),
        ("runs.csv", lambda lines: [line.replace(",", ";") for line in lines], "has no column run_id"),
        ("campaign.json", lambda lines: lines[:-1], "campaign.json is damaged"),
        (
            "campaign.json",
            lambda lines: [line.replace("clock_hz", "clock") for line in lines],
            "needs a clock_hz",
        ),
    ],
)
def test_damage_under_a_right_checksum_is_named_too(copy, name, change, cause):
    edit(copy / name, change)
    with pytest.raises(repro.InputError, match=cause):
        read_traces(copy)


def test_a_newer_format_is_refused(copy):
    record = json.loads((copy / "campaign.json").read_text())
    record["format"] = 99
    edit(copy / "campaign.json", lambda _: [json.dumps(record)])
    with pytest.raises(repro.InputError, match="format 99"):
        read_traces(copy)


def test_an_unfinished_campaign_says_how_to_finish_it(copy):
    (copy / "SHA256SUMS").unlink()
    with pytest.raises(repro.InputError, match=r"unfinished.*resume"):
        read_traces(copy)


def test_a_campaign_is_found_by_its_folder_or_the_one_above(copy):
    assert find_campaigns(copy) == find_campaigns(copy.parent) == {"cpu_usage": copy}
    shutil.copytree(copy, copy.parent / "again")
    with pytest.raises(repro.InputError, match="both cpu_usage campaigns"):
        find_campaigns(copy.parent)
