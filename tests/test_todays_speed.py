"""A scheduled job whose speed has changed is predicted at its new speed, and its history is read as it happened."""

import io

import numpy as np
import pandas as pd
import pytest

import repro
from repro import notebook
from repro.advise.plan.question import Question
from repro.advise.plan.todays_speed import at_todays_speed
from repro.errors import AssumptionWarning, DataWarning


def nightly(seconds, **features):
    runs = pd.DataFrame({"runtime_s": seconds, **features})
    runs["runtime_s"] *= np.random.default_rng(0).lognormal(0, 0.03, len(runs))
    return runs.assign(started_at=pd.date_range("2026-01-01", periods=len(runs)))


def factors(runs, features, job=None):
    question = Question.about(runs, "runtime_s", features, job)
    return (at_todays_speed(question).runs["runtime_s"] / question.runs["runtime_s"]).to_numpy()


@pytest.mark.parametrize(
    ("command", "column", "expected"),
    [
        ("predict runs.csv --at nodes=8", "predicted", 5400),
        ("predict runs.csv --at nodes=8 --target minutes", "predicted", 90),
        ("recommend runs.csv --features nodes --price 1", "predicted_s", 5400),
    ],
)
def test_the_commands_answer_for_the_new_speed(cli, tmp_path, command, column, expected):
    runs = nightly([3600.0] * 22 + [5400.0] * 8, nodes=8)
    runs.assign(minutes=runs.pop("runtime_s") / 60).to_csv(tmp_path / "runs.csv", index=False)
    result = cli(f"{command} --format csv")
    assert pd.read_csv(io.StringIO(result.out))[column].iloc[0] == pytest.approx(expected, rel=0.03)
    assert "scaled to its speed today" in result.err


def test_the_notebook_fits_the_runs_at_the_new_speed():
    with pytest.warns(AssumptionWarning, match="speed today"):
        runs, target, _ = notebook.select_runs(
            nightly([100.0] * 22 + [150.0] * 8, nodes=8), "runtime_s", ["nodes"]
        )
    assert runs[target].to_numpy() == pytest.approx(150, rel=0.1)


def test_only_the_jobs_own_earlier_runs_are_scaled_in_any_order_of_rows():
    own = nightly([100.0] * 22 + [150.0] * 8, nodes=8).assign(job="etl", expected=[1.5] * 22 + [1] * 8)
    other = nightly([500.0] * 30, nodes=8).assign(job="other", expected=1)
    runs = pd.concat([own, other], ignore_index=True).sample(frac=1, random_state=0)
    with pytest.warns(AssumptionWarning, match="speed today"):
        found = factors(runs.drop(columns="expected"), ["nodes"], "etl")
    assert found == pytest.approx(runs["expected"].to_numpy(), rel=0.03)


def test_every_run_of_a_long_history_is_scaled():
    with pytest.warns(AssumptionWarning, match="speed today"):
        found = factors(nightly([100.0] * 1000 + [50.0] * 500, nodes=8), ["nodes"])
    assert found[:1000] == pytest.approx(0.5, rel=0.05)
    assert found[1010:] == pytest.approx(1, rel=0.05)


NODES = np.repeat([2, 4, 8, 16, 32, 64], 5)
PARTITIONS = np.repeat([50, 200, 800, 400], 8)


@pytest.mark.parametrize(
    ("feature", "values", "seconds"),
    [
        ("nodes", NODES, 100 + 3000 / NODES + 10 * NODES),
        ("partitions", PARTITIONS, 500 + 40_000 / PARTITIONS + PARTITIONS),
        ("input_gb", np.repeat([10, 20, 40, 60], 8), np.repeat([100.0, 200, 400, 2400], 8)),
    ],
)
def test_settings_that_were_tried_one_after_another_show_no_change_of_speed(feature, values, seconds):
    runs = nightly(seconds, **{feature: values})
    assert (factors(runs, [feature]) == 1).all()
    changes = repro.review(runs, [feature]).dropna(subset="change_pct")["explanation"]
    assert len(changes) > 0
    assert changes.str.contains("The input or the cluster changed then too").all()


def test_runs_with_a_blank_size_still_show_a_change():
    runs = nightly([100.0] * 40 + [150.0] * 10, input_gb=[5.0] * 38 + [np.nan] * 12)
    with (
        pytest.warns(AssumptionWarning, match="speed today"),
        pytest.warns(DataWarning, match="last 12 runs have no input_gb"),
    ):
        assert factors(runs, ["input_gb"]) == pytest.approx([1.5] * 38, rel=0.03)


@pytest.mark.parametrize(
    ("seconds", "status", "doubt"),
    [
        ([100.0] * 37 + [200.0] * 3, "succeeded", "The last 3 runs took 2"),
        ([100.0] * 17 + [200.0] * 20 + [100.0] * 3, "succeeded", "The last 3 runs took 0.5"),
        ([100.0] * 40, ["succeeded"] * 36 + ["failed"] * 4, "The last 4 runs failed"),
    ],
)
def test_the_latest_runs_are_named_if_they_contradict_the_answer(cli, tmp_path, seconds, status, doubt):
    nightly(seconds, nodes=8, status=status).to_csv(tmp_path / "runs.csv", index=False)
    assert doubt in cli("predict runs.csv --at nodes=8").err


@pytest.mark.parametrize(
    ("stray", "warning"),
    [
        ("1970-01-01", "started_at is 1970-01-01"),
        ("2062-01-05", "started_at is 2062-01-05"),
        ("0000-00-00 00:00:00", "1 of 40 runs have no started_at"),
        ("0001-01-01T00:00:00", "1 of 40 runs have no started_at"),
        ("9999-12-31", "1 of 40 runs have no started_at"),
    ],
)
def test_one_stray_date_does_not_move_today(cli, tmp_path, stray, warning):
    runs = nightly([100.0] * 30 + [150.0] * 10, nodes=8).astype({"started_at": str})
    runs.loc[4, "started_at"] = stray
    runs.to_csv(tmp_path / "runs.csv", index=False)
    result = cli("review runs.csv --deadline 1h")
    assert result.err.count(warning) == 1
    assert "The last finished run (2026-02-09)" in result.out
    assert "A lasting change: from 2026-01-31" in result.out


def test_a_drift_does_not_go_on_in_a_pause():
    runs = nightly(np.minimum(2000 + 15.0 * np.arange(65), 2900), nodes=8)
    runs.loc[60:, "started_at"] += pd.Timedelta(days=240)
    review = repro.review(runs)
    assert review["change_pct"].isna().all()
    assert review["predicted_s"].tail(5).to_numpy() == pytest.approx(2900, rel=0.1)


def test_the_outlook_counts_the_runs_that_missed():
    runs = nightly([1200.0, 1200, 1200, 5400] * 20, nodes=8)
    runs["started_at"] = pd.date_range("2026-01-01", periods=80, freq="6h")
    outlook = repro.review(runs, deadline_s=3600)["outlook"].iloc[-1]
    assert "Of the last 80 runs on this cluster, 20 missed it, the latest on 2026-01-20." in outlook


def test_a_job_that_is_slow_every_seventh_night_is_not_sure_to_be_in_time():
    fitted = repro.fit(nightly(([3000.0] * 6 + [5400.0]) * 10, nodes=8), "runtime_s", ["nodes"])
    assert fitted.chance_below({"nodes": 8}, 4800) == pytest.approx([6 / 7])
    assert fitted.interval({"nodes": 8})[0] == pytest.approx([2850, 5400], rel=0.1)
