"""The real notebooks on planted traces: each rule must be able to pass, and to fail."""

import re
import shutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT, Checkout

from repro.measure.cpu_usage import INPUT_MB, plan
from repro.traces.folder import COUNTERS, RUNS, SAMPLES, read_record, write_checksums, write_record


def as_the_paper_says(runs, rng):
    """Its spreads and shapes, linear in the input, with a little noise and the most in TeraSort."""
    power = np.where(runs["job"] == "exim", 1, 2)
    tasks = sum(((runs[name] - 4) / 28) ** power for name in ("mappers", "reducers")) / 2
    spread = runs["job"].map({"wordcount": 0.095, "exim": 0.155, "terasort": 0.5})
    noise = rng.normal(1, np.where(runs["job"] == "terasort", 0.01, 0.0005))
    return (runs["input_mb"] / runs["job"].map(INPUT_MB) + spread * tasks) * noise


def against_the_paper(runs, rng):
    """Blind to the tasks, square in the input, with much noise and the most in WordCount."""
    noise = rng.lognormal(0, np.where(runs["job"] == "wordcount", 1.2, 0.7))
    return (runs["input_mb"] / runs["job"].map(INPUT_MB)) ** 2 * noise


def plant(folder, cpu_s):
    rows = [{"run_id": key, "part": r.part, **asdict(r.setting)} for key, r in plan("full").runs.items()]
    runs = pd.DataFrame(rows).assign(status="succeeded", input_bytes=1, samples=1, map_end_s=0.5)
    samples = runs[["run_id"]].assign(machine="local", t_s=1, cpu_s=cpu_s(runs, np.random.default_rng(0)))
    write_record(folder, read_record(ROOT / "data/cpu_usage"))
    runs.to_csv(folder / RUNS, index=False)
    samples.assign(probe_us=500, read_bytes=0, write_bytes=0, rss_bytes=0).to_csv(
        folder / SAMPLES, index=False
    )
    shutil.copy(ROOT / "data/cpu_usage" / COUNTERS, folder)
    write_checksums(folder)


@pytest.mark.parametrize(
    ("world", "verdict"), [(as_the_paper_says, "reproduced"), (against_the_paper, "not reproduced")]
)
def test_the_verdicts_follow_the_traces(tmp_path, world, verdict):
    shipped = pd.read_csv(ROOT / "figures/claims.csv")
    judged = shipped[shipped["id"].str.startswith("cpu_usage") & (shipped["verdict"] != "not testable")]
    checkout = Checkout(tmp_path)
    for notebook in tmp_path.glob("notebooks/papers/*/*.ipynb"):
        if str(notebook.relative_to(tmp_path)) not in set(judged["notebook"]):
            notebook.unlink()
    plant(tmp_path / "planted", world)
    said = checkout.make("reproduce", "TRACES=planted")
    claims = pd.read_csv(tmp_path / re.search(r"build/\S+/claims\.csv", said)[0], index_col="id")
    assert claims["verdict"].to_dict() == dict.fromkeys(judged["id"], verdict)
