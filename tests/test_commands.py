"""`repro import`, `predict`, `evaluate`, `suggest` and `recommend`, and `make job`."""

import io
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from itertools import product

import logs
import numpy as np
import pandas as pd
import pytest
from checkout import Checkout

import repro
from repro import files

# A fixed 100 s, and 2,000 s for each GB on a node. An r4.xlarge is twice as fast.
RUNS = pd.DataFrame(
    product([2, 4, 8, 16], ["m4.large", "r4.xlarge"], [1e9, 4e9]),
    columns=["nodes", "instance_type", "input_bytes"],
)
SPEEDS = RUNS["instance_type"].map({"m4.large": 1, "r4.xlarge": 2})
RUNS["runtime_s"] = (100 + 2e-6 * RUNS["input_bytes"] / RUNS["nodes"]) / SPEEDS

# 60 / workers + 2 minutes, and 1.5 times that on the slow disk. The disks' names look like markup and formulas.
EIGHT_ROWS = """\
Workers;Disk;Minutes
2;<b>$s_s$d;32,0
2;=hdd;48,0
4;<b>$s_s$d;17,0
4;=hdd;25,5
8;<b>$s_s$d;9,5
8;=hdd;14,2
16;<b>$s_s$d;5,8
16;=hdd;8,6
"""


@pytest.fixture
def run(cli, tmp_path):
    """Runs a command that must succeed, in a folder that has runs.csv and eight.csv."""
    RUNS.to_csv(tmp_path / "runs.csv", index=False)
    (tmp_path / "eight.csv").write_text(EIGHT_ROWS)

    def run_command(line):
        result = cli(line)
        assert result.error is None
        return result

    return run_command


def printed_table(result):
    return pd.read_csv(io.StringIO(result.out))


def write_spark_logs(folder, names):
    for name in names:
        (folder / name).write_bytes(b"".join(logs.spark_lines(f"app-{name}", name="=SUM(A1)")))


def test_import_prints_the_runs_and_skips_what_is_not_a_log(run, tmp_path):
    write_spark_logs(tmp_path, ["a"])
    result = run("import a runs.csv")
    assert list(printed_table(result)["job"]) == ["'=SUM(A1)"]
    assert result.err.startswith("Warning: Skipped runs.csv: it is not a Hadoop history")


def test_two_imports_can_add_to_one_table_at_once(run, tmp_path):
    write_spark_logs(tmp_path, ["a", "b", "c"])
    command = [sys.executable, "-m", "repro", "import", "--to", "new.csv"]
    writers = [subprocess.Popen([*command, "a", "b"]), subprocess.Popen([*command, "b", "c"])]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert "Added 0 runs to new.csv; 3 were there already" in run("import a b c --to new.csv").err
    assert list(repro.read_runs("new.csv")["job"]) == ["=SUM(A1)"] * 3


def test_predict_gives_a_value_and_an_interval_in_each_format(run):
    line = "predict runs.csv --at nodes=6,instance_type=m4.large,input_bytes=3e9"
    (row,) = json.loads(run(f"{line} --format json").out)
    assert row["low"] < 1100 < row["high"]
    assert row["predicted"] == pytest.approx(1100, rel=0.03)
    as_csv = printed_table(run(f"{line} --format csv")).iloc[0]
    assert [*as_csv.index, "warnings"] == list(row)
    assert as_csv.dropna().to_dict() == pytest.approx({name: row[name] for name in as_csv.dropna().index})


def test_predict_warns_once_outside_the_measured_range(run):
    result = run("predict runs.csv --at nodes=64,instance_type=m4.large,input_bytes=3e9")
    assert "90% interval" in result.out
    assert result.err.count("Warning: nodes is outside its measured range, 2 to 16") == 1


def test_a_users_own_names_work_in_any_case(run):
    result = run("predict eight.csv --target minutes --at workers=6,DISK==hdd --format csv")
    assert printed_table(result)["predicted"][0] == pytest.approx(18, rel=0.05)
    result = run(
        "recommend eight.csv --target minutes --nodes workers --price 0.6 --deadline 800 --format csv"
    )
    best = printed_table(result).iloc[0]
    assert list(best[["Workers", "predicted_s", "cost_usd"]]) == pytest.approx([8, 570, 0.76], rel=0.03)


def test_a_named_job_borrows_from_the_others(run, cli):
    # The new job takes three times as long as the old job, which takes 175 s on 8 nodes with the faster disk.
    runs = RUNS.assign(disk=SPEEDS.map({1: "hdd", 2: "ssd"})).drop(columns="instance_type")
    new_run = runs[runs["disk"] == "hdd"][:4].assign(job="new")
    new_run["runtime_s"] *= 3
    pd.concat([runs.assign(job="old"), new_run]).to_csv("runs.csv", index=False)
    line = "predict runs.csv --at nodes=8,disk=ssd,input_bytes=1e9 --format csv"
    borrowed_s = printed_table(run(f"{line} --job new"))["predicted"][0]
    config = {"nodes": 8, "disk": "ssd", "input_bytes": 1e9}
    with pytest.warns(repro.ReproWarning):
        (alone_s,) = repro.fit(new_run, "runtime_s", list(config)).predict(config)
    assert abs(borrowed_s - 3 * 175) < 0.75 * abs(alone_s - 3 * 175)
    assert "runs of 2 jobs, so name the job. Choose from: old, new" in cli(line).error
    suggested = printed_table(run("suggest runs.csv --job newer --count 2 --format csv"))
    assert list(suggested["job"]) == ["newer", "newer"]


def test_a_job_is_warned_outside_its_own_range_and_a_pattern_pools_jobs(run):
    RUNS.assign(job=np.where(RUNS["nodes"] > 4, "etl large", "etl-small")).to_csv("runs.csv", index=False)
    assert "range of etl-small, 2 to 4" in run("predict runs.csv --job etl-small --at nodes=8").err
    assert "16 runs" in run("evaluate runs.csv --job etl* --models auto").out


def test_a_setting_that_only_failed_is_not_recommended_even_if_a_failed_run_has_a_blank(run):
    runs = RUNS.assign(status=np.where(RUNS["nodes"] == 2, "failed", ""))
    runs.loc[0, "input_bytes"] = np.nan
    runs.to_csv("runs.csv", index=False)
    result = run("recommend runs.csv --format csv")
    assert set(printed_table(result)["nodes"]) == {4, 8, 16}
    assert "Left out 1 of 16 runs, which have no input_bytes" in result.err


def test_evaluate_names_the_model_that_beats_the_mean_and_saves_plots(run, tmp_path):
    result = run("evaluate runs.csv --plots plots")
    assert '"auto" beats predicting the mean' in result.out
    assert "quadratic was left out" in result.out
    assert "How much each feature changes runtime_s" in result.out
    plots = sorted(path.name for path in (tmp_path / "plots").iterdir())
    assert plots == ["effects.png", "models.png", "runs.png"]


def test_evaluate_holds_out_the_repeats_of_a_setting_together(run):
    # Each setting has a time of its own, which only a model that saw one of its repeats could know.
    noise = RUNS.assign(runtime_s=np.random.default_rng(0).uniform(100, 120, len(RUNS)))
    pd.concat([noise] * 5).to_csv("runs.csv", index=False)
    assert "No model clearly beats" in run("evaluate runs.csv --models auto,svr").out


def test_suggest_names_runs_from_a_grid(run):
    result = run("suggest runs.csv --grid nodes=4,8,64 --at input_bytes=4e9 --format csv --count 1")
    assert printed_table(result)[["nodes", "input_bytes"]].to_numpy().tolist() == [[64, 4e9]]


def test_recommend_names_its_prices_and_does_not_choose_a_smaller_input(run, tmp_path):
    (tmp_path / "link.png").symlink_to("cost.png")
    result = run("recommend runs.csv --deadline 1300 --format csv --plot link.png")
    best = printed_table(result).iloc[0]
    assert list(best[["nodes", "instance_type", "input_bytes"]]) == [8, "m4.large", 4e9]
    assert best["cost_usd"] == pytest.approx(8 * 0.1 * 1100 / 3600, rel=0.02)
    assert "20 July 2026" in result.err
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")


def test_on_a_full_disk_the_old_plot_and_the_old_report_stay(run, cli, full_disk, tmp_path):
    old = {
        "cost.png": b"\x89PNG of yesterday",
        "report.html": b'<meta name="generator" content="repro report">',
    }
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    import_module("matplotlib.pyplot")  # it may have to write its cache of fonts
    with full_disk(5000):
        assert "cost.png: File too large" in cli("recommend runs.csv --plot cost.png").error
        assert "report.html: File too large" in cli("report runs.csv").error
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.suffix != ".csv"} == old


def test_a_file_that_is_written_through_a_link_or_a_pipe_leaves_those_as_they_are(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("page.html")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.replace(link, "new")
        files.replace(pipe, "new")
        assert reader.read() == (tmp_path / "page.html").read_text() == "new"
    assert link.is_symlink()
    assert pipe.is_fifo()


def test_recommend_takes_a_file_of_prices(run, tmp_path):
    (tmp_path / "mine.csv").write_text("instance_type,usd_per_hour\nm4.large,9\nr4.xlarge,1\n")
    lines = run("recommend runs.csv --deadline 1300 --prices mine.csv").out.splitlines()
    assert "r4.xlarge" in lines[0]
    assert lines[-1] == "Prices: mine.csv, billed by the second."


def test_recommend_takes_a_file_of_candidates_with_their_prices(run, tmp_path):
    rows = ["nodes,instance_type,cluster_usd_per_hour", "4,m4.large,3", "8,m4.large,1"]
    (tmp_path / "offers.csv").write_text("\n".join(rows))
    result = run("recommend runs.csv --candidates offers.csv --at input_bytes=1e9 --format csv")
    costs = list(printed_table(result)["cost_usd"])
    assert costs == pytest.approx([1 * 350 / 3600, 3 * 600 / 3600], rel=0.03)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import nowhere", "no file or folder nowhere"),
        ("import runs.csv", "Found no runs"),
        ("import runs.csv --clock-ghz 2500", "in gigahertz"),
        ("import runs.csv --timezone Mars", 'no time zone "Mars"'),
        ("predict runs.csv --target runtime --at nodes=2", 'Did you mean "runtime_s"'),
        ("predict runs.csv --features nodes --at node=2", 'no feature "node"'),
        ("predict runs.csv --features nodes,input_bytes --at nodes=2", "input_bytes has none"),
        ("predict runs.csv --at nodes=2,5", "takes one value"),
        ("predict runs.csv --at nodes=two", 'cannot be "two"'),
        ("predict runs.csv --at nodes", "Write it like"),
        ("predict runs.csv --at nodes=2 --level 90", "between 0 and 1"),
        ("evaluate runs.csv --models svm", 'no model "svm"'),
        ("recommend runs.csv --grid instance_type=m9.huge", 'no price for "m9.huge"'),
        ("recommend runs.csv --target input_bytes --features nodes", "needs the running time"),
        ("report eight.csv --target Minuets", 'no column "Minuets". Did you mean'),
        ("recommend runs.csv --plot .", "is a folder"),
        ("report runs.csv --notebook runs.csv", "is not a notebook that this flag saved"),
        ("recommend eight.csv --target minutes", "give the price of one node"),
        ("recommend eight.csv --target minutes --columns nodes=", "name the feature that counts its nodes"),
    ],
)
@pytest.mark.usefixtures("run")
def test_a_mistake_gives_an_error_that_names_its_cause(cli, line, cause):
    assert re.match(f"Error: .*{cause}", cli(line).error)


@pytest.mark.notebook
def test_make_job_runs_as_shipped_and_on_eight_rows_with_other_names(tmp_path):
    checkout = Checkout(tmp_path, ["repro", "notebooks", "data/uchampion"])
    page = tmp_path / "build/job/report.html"
    assert "Open build/job/report.html" in checkout.make("job")
    assert "for 40 MB, within your 3 s" in page.read_text()

    (tmp_path / "my $(runs).csv").write_text(EIGHT_ROWS)
    checkout.make("job", "RUNS=my $(runs).csv", "TARGET=Minutes")
    report = page.read_text()
    assert "16 workers with Disk &lt;b&gt;$s_s$d" in report
    assert "<b>$s" not in report
    assert report.count("<img ") == 2
    assert "16 workers with Disk" in (tmp_path / "build/job/your_job.ipynb").read_text()
