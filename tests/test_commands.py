"""`repro import`, `predict`, `evaluate`, `suggest` and `recommend`, and `make job`."""

import io
import json
import subprocess
import sys
from itertools import product

import logs
import numpy as np
import pandas as pd
import pytest
from checkout import Checkout

import repro
from repro.cli.main import main

RUNS = pd.DataFrame(
    product([2, 4, 8, 16], ["m4.large", "r4.xlarge"], [1e9, 4e9]),
    columns=["nodes", "instance_type", "input_bytes"],
)
RUNS["runtime_s"] = (100 + 2e-6 * RUNS["input_bytes"] / RUNS["nodes"]) / RUNS["instance_type"].map(
    {"m4.large": 1, "r4.xlarge": 2}
)
EIGHT = "Workers;Disk;Minutes\n" + "".join(
    f"{n};{disk};{(60 / n + 2) * slow:.1f}\n".replace(".", ",")
    for n in (2, 4, 8, 16)
    for disk, slow in (("<b>$s_s$d", 1), ("=hdd", 1.5))
)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    RUNS.to_csv("runs.csv", index=False)
    (tmp_path / "eight.csv").write_text(EIGHT)

    def cli(line):
        main(line.split())
        return capsys.readouterr()

    return cli


def table(said):
    return pd.read_csv(io.StringIO(said.out))


def test_import_prints_or_adds_and_two_processes_can_add_at_once(cli, tmp_path):
    for name in "abc":
        (tmp_path / name).write_bytes(b"".join(logs.spark_lines(f"app-{name}", name="=SUM(A1)")))
    said = cli("import a runs.csv")
    assert list(table(said)["job"]) == ["'=SUM(A1)"]
    assert said.err.startswith("Warning: Skipped runs.csv: it is not a Hadoop history")
    command = [sys.executable, "-c", "from repro.cli.main import main; main()", "import", "--to", "new.csv"]
    writers = [subprocess.Popen([*command, *names]) for names in ("ab", "bc")]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert "Added 0 runs to new.csv; 3 were there already" in cli("import a b c --to new.csv").err
    assert list(repro.read_runs("new.csv")["job"]) == ["=SUM(A1)"] * 3


def test_predict_gives_a_value_and_an_interval_in_each_format(cli):
    line = "predict runs.csv --at nodes=6,instance_type=m4.large,input_bytes=3e9"
    (row,) = json.loads(cli(f"{line} --format json").out)
    assert row["low"] < 1100 < row["high"]
    assert row["predicted"] == pytest.approx(1100, rel=0.03)
    assert table(cli(f"{line} --format csv")).iloc[0].to_dict() == pytest.approx(row)
    said = cli(line.replace("nodes=6", "nodes=64"))
    assert "90% interval" in said.out
    assert said.err.count("Warning: nodes is outside its measured range, 2 to 16") == 1


def test_a_users_own_names_work_in_any_case(cli):
    said = cli("predict eight.csv --target minutes --at workers=6,DISK==hdd --format csv")
    assert table(said)["predicted"][0] == pytest.approx(18, rel=0.05)
    said = cli("recommend eight.csv --target minutes --nodes workers --price 0.6 --deadline 800 --format csv")
    assert table(said).loc[0, ["Workers", "predicted_s", "cost_usd"]].to_list() == pytest.approx(
        [8, 570, 0.76], rel=0.03
    )


def test_a_job_is_chosen_and_borrows_from_the_rest(cli):
    pd.concat([RUNS.assign(job="old"), RUNS[:1].assign(job="new", runtime_s=3300)]).to_csv(
        "runs.csv", index=False
    )
    line = "predict runs.csv --at nodes=8,instance_type=m4.large,input_bytes=1e9 --format csv"
    assert table(cli(f"{line} --job new"))["predicted"][0] == pytest.approx(3 * 350, rel=0.2)
    with pytest.raises(SystemExit, match=r"runs of 2 jobs, so name the job\. Choose from: old, new"):
        cli(line)
    assert len(table(cli("suggest runs.csv --job newer --count 2 --format csv"))) == 2


def test_a_job_is_warned_outside_its_own_range_and_a_pattern_pools_jobs(cli):
    RUNS.assign(job=np.where(RUNS["nodes"] > 4, "etl large", "etl-small")).to_csv("runs.csv", index=False)
    assert "range for etl-small, 2 to 4" in cli("predict runs.csv --job etl-small --at nodes=8").err
    assert "16 runs" in cli("evaluate runs.csv --job etl* --models auto").out


def test_a_setting_that_only_failed_is_not_recommended_and_its_blanks_stop_nothing(cli):
    failed = RUNS["nodes"] == 2
    runs = RUNS.assign(
        status=np.where(failed, "failed", ""), input_bytes=RUNS["input_bytes"].mask(RUNS.index == 0)
    )
    runs.to_csv("runs.csv", index=False)
    said = cli("recommend runs.csv --format csv")
    assert table(said)["nodes"].min() == 4
    assert "Left out 1 of 16 runs, which have no input_bytes" in said.err


def test_evaluate_says_whether_any_model_beats_the_mean(cli, tmp_path):
    said = cli("evaluate runs.csv --plots plots").out
    assert '"auto" beats predicting the mean' in said
    assert "quadratic was left out" in said
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["models.png", "runs.png"]
    # Each setting has a time of its own, which only a model that saw one of its repeats could know.
    noise = RUNS.assign(runtime_s=np.random.default_rng(0).uniform(100, 120, len(RUNS)))
    pd.concat([noise] * 5).to_csv("runs.csv", index=False)
    assert "No model clearly beats" in cli("evaluate runs.csv --models auto,svr").out


def test_suggest_names_runs_from_a_grid(cli):
    first = table(cli("suggest runs.csv --grid nodes=4,8,64 --at input_bytes=4e9 --format csv --count 1"))
    assert first[["nodes", "input_bytes"]].to_numpy().tolist() == [[64, 4e9]]


def test_recommend_names_its_prices_and_does_not_choose_a_smaller_input(cli, tmp_path):
    said = cli("recommend runs.csv --deadline 1300 --format csv --plot cost.png")
    first = table(said).iloc[0]
    assert first[["nodes", "instance_type", "input_bytes"]].to_list() == [8, "m4.large", 4e9]
    assert first["cost_usd"] == pytest.approx(8 * 0.1 * 1100 / 3600, rel=0.02)
    assert "October 2017" in said.err
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "mine.csv").write_text("instance_type,usd_per_hour\nm4.large,9\nr4.xlarge,1\n")
    said = cli("recommend runs.csv --deadline 1300 --prices mine.csv").out
    assert "r4.xlarge" in said.splitlines()[2]
    assert "Prices: mine.csv" in said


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
        ("recommend eight.csv --target minutes", "name the feature that counts its nodes"),
    ],
)
def test_a_mistake_is_one_sentence(cli, line, cause):
    with pytest.raises(SystemExit, match=f"^Error: .*{cause}"):
        cli(line)


def test_the_notebook_runs_as_shipped_and_on_eight_rows_with_other_names(tmp_path):
    checkout, page = Checkout(tmp_path), tmp_path / "build/job/report.html"
    assert "Open build/job/report.html" in checkout.make("job")
    assert "The recommended cluster: input_mb 40" in page.read_text()

    (tmp_path / "my $(runs).csv").write_text(EIGHT)
    checkout.make("job", "RUNS=my $(runs).csv", "TARGET=Minutes")
    report = page.read_text()
    assert "The fastest: Workers 16, Disk &lt;b&gt;$s_s$d" in report
    assert "<b>$s" not in report
    assert report.count("<img ") == 2
    assert 'Error: There is no column "Minuets". Did you mean' in checkout.make(
        "job", "RUNS=my $(runs).csv", "TARGET=Minuets", fails=True
    )
