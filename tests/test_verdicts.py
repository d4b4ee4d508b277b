"""The real notebooks on planted traces: each of the eleven rules must be able to pass, and to fail."""

import numpy as np
import pandas as pd
import pytest
from cells import run_cells
from checkout import ROOT
from planted import plant

from repro.collect.protocols import cpu_protocol, uchampion_protocol

pytestmark = pytest.mark.notebook
# The planted laws are linear in the logarithms, and the same in every draw.
SMALL_SEARCH = {
    "uchampion/2_modeler": {"kernel": "linear"},
    "uchampion/3_estimator": {"kernel": "linear", "draws": 2},
}


def verdicts_of(paper, traces):
    names = [f"{paper}/{path.stem}" for path in sorted(ROOT.glob(f"notebooks/papers/{paper}/*.ipynb"))]
    runs = [
        run_cells(name, pictures=False, traces=traces, resamples=300, **SMALL_SEARCH.get(name, {}))
        for name in names
    ]
    verdicts = {id: claim.verdict for run in runs for id, claim in run.claims.items()}
    shipped = pd.read_csv(ROOT / "figures/claims.csv")["id"]
    assert {f"{paper}.{id}" for id in verdicts} == set(shipped[shipped.str.startswith(paper)])
    return verdicts, {name: table for run in runs for name, table in run.tables.items()}


def plant_yarn(folder, seconds):
    """One pass is a little slower than the law, and the other a little faster."""
    for name, plan in cpu_protocol.yarn_large_plans("full").items():
        factor = 1.001 if name.endswith("1") else 0.999
        plant(folder / name, plan, lambda runs, rng, factor=factor: seconds(runs) * factor)
    return folder


def relative_size(runs):
    return runs["input_mb"] / runs["job"].map(cpu_protocol.LARGE_INPUT_MB)


def test_total_cpu_as_the_paper_says_is_reproduced_even_where_the_mean_does_as_well(tmp_path):
    def seconds(runs):
        miss = np.where((runs["job"] == "terasort") & (runs["part"] == "unseen"), 1 / 0.97, 1)
        return (1000 * relative_size(runs) + runs["mappers"] + runs["reducers"] ** 2 / 32) * miss

    verdicts, tables = verdicts_of("cpu_usage", plant_yarn(tmp_path, seconds))
    assert set(verdicts.values()) == {"reproduced"}
    assert tables["baselines"]["the mean_high"].max() < 8
    assert tables["table1_accuracy"].at["TeraSort", "mape_pct"] == pytest.approx(3, abs=0.1)
    assert tables["effects"].at[("Exim", "mappers"), "effect_pct"] == pytest.approx(100 * 28 / 1032, abs=0.1)


def test_total_cpu_against_the_paper_is_not_reproduced(tmp_path):
    def seconds(runs):
        miss = np.where((runs["job"] == "wordcount") & (runs["part"] == "unseen"), 1.25, 1)
        return runs["mappers"] * relative_size(runs) ** 1.3 * runs["nodes"] ** 0.5 * miss

    verdicts, tables = verdicts_of("cpu_usage", plant_yarn(tmp_path, seconds))
    # Reducers do nothing. No runs can show that an effect is exactly 0, so that claim stays open.
    assert verdicts == dict.fromkeys(verdicts, "not reproduced") | {"dependence": "inconclusive"}
    assert list(tables["cluster_size"]["change_pct"]) == pytest.approx([100] * 3, abs=1)


def plant_cpus(folder, seconds):
    """Three CPU models, which the notebook on costs must pair with the paper's four."""
    plan = uchampion_protocol.cpus_plan("full")
    for number, (cpu, recording) in enumerate((cpu, recording) for cpu in range(3) for recording in range(2)):
        noise = np.random.default_rng(number).normal(1, 0.002, len(plan.runs))

        def noisy(runs, rng, cpu=cpu, recording=recording, noise=noise):
            return seconds(runs, cpu, recording) * noise

        plant(folder / f"cpu-{cpu}_{recording}", plan, noisy, f"CPU {cpu}")
    return folder


def test_u_champion_as_the_paper_says_is_reproduced(tmp_path):
    def seconds(runs, cpu, recording):
        return runs["input_mb"] * [1, 1.25, 2][cpu] * (1 + runs["compress"] / 2)

    verdicts, tables = verdicts_of("uchampion", plant_cpus(tmp_path, seconds))
    assert set(verdicts.values()) == {"reproduced"}
    assert list(tables["spreads"]["between_models_pct"]) == pytest.approx([100] * 5, abs=0.5)
    assert tables["ad_hoc_errors"].at["U-CHAMPION", "worst_setting_pct"] < 1
    assert tables["ad_hoc_errors"].at["AROMA", "worst_cpu_pct"] == pytest.approx(50, abs=2)
    assert tables["savings"].at["U-CHAMPION", "all jobs"] == pytest.approx(100 * (1 - 3 / 4.25), abs=0.5)
    # Before: 1 + 2 x 0.8 + 5 x 0.8 + 2 x 0.5. After: 8/3 nodes at a speed of 1, and 22/3 at 0.8.
    assert tables["table2_payback"].at["measured", "time_saved_pct"] == pytest.approx(
        100 * (1 - 7.6 / 8.533), abs=0.1
    )


def test_u_champion_against_the_paper_is_not_reproduced(tmp_path):
    def seconds(runs, cpu, recording):
        """The CPUs hardly differ, but the days do. The defaults are fast, except for the new job's."""
        is_new = runs["job"] == "terasort"
        factor = np.where(runs["part"] == "default", np.where(is_new, 1, 0.3), 1)
        factor = factor * np.where(is_new & (runs["part"] == "pool"), 2, 1)
        return runs["input_mb"] * factor * (1 + cpu / 100) * (1 + recording / 20)

    verdicts, _ = verdicts_of("uchampion", plant_cpus(tmp_path, seconds))
    assert set(verdicts.values()) == {"not reproduced"}
