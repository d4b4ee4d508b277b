from itertools import product

import numpy as np
import pandas as pd
import pytest

import repro

RUNS = pd.DataFrame(product([1e9, 4e9, 9e9], [1, 2, 4, 8, 16]), columns=["input_bytes", "nodes"])
RUNS["runtime_s"] = (
    7 + 3e-7 * RUNS["input_bytes"] / RUNS["nodes"] + 5 * np.log(RUNS["nodes"]) + 2 * RUNS["nodes"]
)


@pytest.mark.filterwarnings("error")
def test_it_recovers_its_four_terms():
    fitted = repro.fit(RUNS, "runtime_s", ["input_bytes", "nodes"], model="ernest")
    assert "runtime_s = 7 + 3e-07 input_bytes / nodes + 5 log nodes + 2 nodes" in repr(fitted)
    assert fitted.predict({"input_bytes": 2e9, "nodes": 10}) == pytest.approx([7 + 60 + 11.5129 + 20])


def test_no_term_is_negative():
    falling = pd.DataFrame({"nodes": [1, 2, 3, 4, 5], "runtime_s": [50, 40, 30, 20, 10]})
    with pytest.warns(match="extrapolation"):
        assert repro.fit(falling, "runtime_s", model="ernest").predict({"nodes": 100})[0] > 0


def test_it_says_what_it_guessed_and_what_it_ignores():
    table = RUNS.set_axis(["gb", "vms", "runtime_s"], axis="columns").assign(disk="ssd")
    with pytest.warns(match="takes vms for the number of machines and gb for the size, and ignores disk"):
        repro.fit(table, "runtime_s", ["vms", "gb", "disk"], model="ernest")


@pytest.mark.parametrize(
    ("nodes", "cause"), [([0, 1, 2], "cannot be 0"), (list("abc"), "needs a numeric feature")]
)
def test_it_needs_a_number_of_machines(nodes, cause):
    with pytest.raises(repro.InputError, match=cause):
        repro.fit(pd.DataFrame({"nodes": nodes, "runtime_s": [3, 2, 1]}), "runtime_s", model="ernest")
