"""A run's totals from its samples, against sums worked by hand."""

import pandas as pd
import pytest

from repro.traces import cycles_until, totals, with_cycles

SAMPLE_COLUMNS = ["run_id", "machine", "t_s", "cpu_s", "probe_us", "read_bytes", "write_bytes", "rss_bytes"]
MACHINES = {
    "a": {"clock_hz": 3e9, "reference_probe_us": 400},
    "b": {"clock_hz": 2e9, "reference_probe_us": 600},
}


@pytest.fixture
def samples():
    rows = [
        ("r1", "a", 1.0, 0.5, 400, 10, 1, 100),
        ("r1", "b", 1.0, 1.0, 600, 20, 2, 300),
        ("r1", "a", 2.0, 2.0, 800, 30, 3, 200),  # machine a runs at half speed here
        ("r1", "b", 3.0, 0.25, 600, 40, 4, 100),
        ("r2", "a", 0.5, 1.0, 400, 0, 0, 50),
    ]
    return with_cycles(pd.DataFrame(rows, columns=SAMPLE_COLUMNS), MACHINES)


def test_raw_cycles_follow_the_papers_formula_over_machines_with_different_clocks(samples):
    assert totals(samples)["cpu_cycles_raw"].to_dict() == {"r1": 2.5 * 3e9 + 1.25 * 2e9, "r2": 3e9}


def test_a_second_at_half_speed_is_half_the_cycles(samples):
    run = totals(samples).loc["r1"]
    assert run["cpu_cycles"] == (0.5 + 1.0) * 3e9 + 1.25 * 2e9
    assert (run["cpu_s"], run["cpu_corrected_s"]) == (3.75, 2.75)


def test_the_running_time_is_the_slowest_machines_and_bytes_add_up(samples):
    run = totals(samples).loc["r1"]
    assert run[["runtime_s", "read_bytes", "write_bytes", "peak_rss_bytes"]].tolist() == [3, 100, 10, 500]
    assert totals(samples.query("machine == 'a'")).loc["r1", "runtime_corrected_s"] == 1.5


def test_a_sample_that_contains_the_moment_counts_in_proportion(samples):
    before = cycles_until(samples, pd.Series({"r1": 1.5}))
    assert before["r1"] == pytest.approx(1.5e9 + 6e9 / 2 + 2e9 + 0.5e9 / 4)
    assert pd.isna(before["r2"])
