"""A campaign whose times follow a law that the test chooses."""

import shutil
from dataclasses import asdict

import numpy as np
import pandas as pd
from checkout import ROOT

from repro.traces import COUNTERS, RUNS, SAMPLES, read_record, write_checksums, write_record


def planned_runs(plan):
    """Return a plan's runs as a table, with a column for each setting."""
    rows = [{"run_id": run_id, "part": run.part, **asdict(run.setting)} for run_id, run in plan.runs.items()]
    return pd.DataFrame(rows)


def plant(folder, plan, seconds, cpu_model=None):
    """Write a finished campaign with one sample for each run, and return its folder.

    `seconds(runs, rng)` gives each run's running time, which is its CPU time too. `cpu_model` is that of the machine.
    """
    shipped = ROOT / "data" / (plan.campaign if plan.campaign in ("cpu_usage", "yarn") else "uchampion")
    record = read_record(shipped) | {"campaign": plan.campaign}
    record["settings"] |= {"protocol": plan.protocol, "seed": plan.seed}
    runs = planned_runs(plan)
    if cpu_model:
        record["hardware"]["cpu_model"] = runs["cpu_model"] = cpu_model
    times_s = seconds(runs, np.random.default_rng(0))
    samples = runs[["run_id"]].assign(
        machine="local", t_s=times_s, cpu_s=times_s, probe_us=500, read_bytes=0, write_bytes=0, rss_bytes=0
    )
    runs = runs.assign(status="succeeded", input_bytes=1, samples=1, map_end_s=times_s / 2)

    write_record(folder, record)
    runs.to_csv(folder / RUNS, index=False)
    samples.to_csv(folder / SAMPLES, index=False)
    shutil.copy(shipped / COUNTERS, folder)
    write_checksums(folder)
    return folder
