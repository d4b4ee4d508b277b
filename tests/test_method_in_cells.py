"""The papers' notebooks hold the method: what is below a cell follows it, and the package's models agree with it."""

import json
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from cells import code_of, run_cells
from checkout import ROOT

import repro
from repro import InputError, cost, metrics
from repro.svr import StepwiseSVR
from repro.uv import UV

pytestmark = pytest.mark.notebook

PREDICTION = "cpu_usage/3_prediction"
MODELER = "uchampion/2_modeler"
ESTIMATOR = "uchampion/3_estimator"
new_run = partial(run_cells, pictures=False)  # `make check` draws them
shared_run = cache(new_run)


@pytest.mark.parametrize(
    "change",
    [
        {"terms": "mappers"},
        {"edit": ('f"actual ~ {terms}"', '"actual ~ mappers"')},
    ],
    ids=["parameter", "cell"],
)
def test_other_terms_move_table_1_and_the_verdict_together(change):
    before, after = shared_run(PREDICTION), new_run(PREDICTION, **change)
    for run in (before, after):
        job = run.claims["error"].quantity.removesuffix("'s MAPE")
        row = run.tables["table1_accuracy"].loc[job]
        claim = run.claims["error"]
        assert (claim.value, claim.low, claim.high) == (
            row["mape_pct"],
            row["mape_pct_low"],
            row["mape_pct_high"],
        )
    assert after.claims["error"].value > 2 * before.claims["error"].value
    assert (
        after.reported.files["cpu_usage/fig5_errors.png"]
        != before.reported.files["cpu_usage/fig5_errors.png"]
    )


def test_another_kernel_moves_every_table_of_the_svr_and_the_verdict_together():
    before, after = shared_run(MODELER), shared_run(MODELER, kernel="linear")
    assert set(after.tables["modeler_choices"]["kernel"]) == {"linear"}
    for name in ("modeler_errors", "modeler_sizes"):
        assert (after.tables[name]["SVR"] != before.tables[name]["SVR"]).all()
    for run in (before, after):
        assert run.claims["beats_default"].value == run.tables["savings"].at["U-CHAMPION", "all jobs"]
    assert after.claims["beats_default"].value != before.claims["beats_default"].value


def test_another_rank_moves_the_table_and_the_verdicts_together():
    before = shared_run(ESTIMATOR)
    after = new_run(ESTIMATOR, rank=0.0)  # a parameter from a command is a float
    for run in (before, after):
        row = run.tables["ad_hoc_errors"].loc["U-CHAMPION"]
        assert (run.claims["ad_hoc"].value, run.claims["ad_hoc"].low) == (
            row["worst_cpu_pct"],
            row["worst_cpu_pct_low"],
        )
        assert run.claims["configurations"].value == row["worst_setting_pct"]
        assert run.tables["uv_sweep"].loc[run.tables["uv_choice"].index[0], "worst_cpu_pct"] == pytest.approx(
            row["worst_cpu_pct"]
        )
    assert after.tables["uv_choice"].index[0][0] == 0
    assert abs(after.claims["ad_hoc"].value - before.claims["ad_hoc"].value) > 1


def test_another_formula_for_cycles_reaches_the_next_notebooks_through_its_file(tmp_path):
    corrected = ('samples["clock_hz"])', 'samples["clock_hz"] * samples["speed"])')
    first = new_run("cpu_usage/1_cycles", corrected, out=tmp_path)
    assert first.claims["cluster_size"].value != shared_run("cpu_usage/1_cycles").claims["cluster_size"].value
    by_file = new_run(PREDICTION, traces=first.out / "totals/runs.csv")
    assert by_file.claims["error"].value == pytest.approx(
        new_run(PREDICTION, target="cpu_cycles").claims["error"].value
    )


def test_the_cells_totals_are_the_packages():
    run = shared_run("cpu_usage/1_cycles")
    assert list(run.runs["actual"]) == pytest.approx(list(run.study.runs["actual"]))


def test_the_cells_quadratic_and_measures_are_the_packages():
    run = shared_run(PREDICTION)
    assert list(run.A) == pytest.approx(list(run.model.params))  # Eq. 4
    for job, cells in run.tests.items():
        fitted = repro.fit(
            run.grid[run.grid["job"] == job], "actual", ["mappers", "reducers"], model="quadratic"
        )
        actual, predicted = cells["actual"], fitted.predict(cells)
        assert list(cells["predicted"]) == pytest.approx(predicted)
        measures = [
            measure(actual, predicted) for measure in (metrics.mape, metrics.r2, metrics.pred, metrics.rmse)
        ]
        row = run.tables["table1_accuracy"].loc[job]
        assert [row["mape_pct"] / 100, row["r2"], row["pred25"], row["rmse"]] == pytest.approx(measures)


def test_the_cells_svr_is_the_packages():
    run = shared_run(MODELER)
    cells = run.study.cells.assign(cpu="cpu " + run.study.cells["cpu"].cat.codes.astype(str))
    columns = [*run.study.features, "cpu"]
    for job in ("Grep", "RandomWriter"):
        known, pool = (
            cells.loc[part.index].query("job == @job", local_dict={"job": job})
            for part in (run.known, run.pool)
        )
        svr = StepwiseSVR().fit(known[columns], known["actual"])
        assert " ".join(svr.features_) == run.choices.at[job, "features"]
        assert svr.predict(pool) == pytest.approx(run.by_svr[pool.index].to_numpy(), rel=1e-3)


@pytest.mark.parametrize(("rank", "penalty"), [(0, 1), (2, 0.3)])
def test_the_cells_uv_is_the_packages(rank, penalty):
    run = shared_run(ESTIMATOR)
    seen = pd.concat([run.cells[run.cells["job"] != run.job], run.profilings[0]])
    uv = UV(fixed=(rank, penalty)).fit(seen[["job", "column"]], seen["actual"])
    in_cell = run.estimate(run.known, run.profilings[:1], run.tests, rank, penalty)[0]
    assert uv.predict(run.tests[["job", "column"]]) == pytest.approx(in_cell, rel=0.02)


def test_the_cells_uv_has_converged():
    run = shared_run(ESTIMATOR)
    (algebra,) = [code for code in code_of(ESTIMATOR, ("< 3e-4", "< 0")) if "def estimate" in code]
    variables = dict(vars(run))
    exec(algebra, variables)
    longer = variables["estimate"](run.known, run.profilings, run.tests, *run.tables["uv_choice"].index[0])
    assert longer == pytest.approx(run.predicted["U-CHAMPION"], rel=0.02)


def test_the_cells_costs_are_the_packages_and_the_papers():
    run = shared_run("uchampion/4_cost")
    assert (
        run.bill_usd(2.5, 10) == pytest.approx(cost.job_cost(2.5 * 3600, 0.6, "hour")) == pytest.approx(1.8)
    )
    assert (
        run.acquisition_usd(0.0746) == cost.acquisition_cost(0.06, 0.0746) == pytest.approx(0.804, abs=5e-4)
    )
    assert run.payback_hours(1.68, 10, 0.145) == pytest.approx(cost.payback_hours(1.68, 0.6, 0.145))
    assert list(run.after.round()) == [3, 7, 0, 0]
    assert run.tables["table2_payback"].at["paper", "time_saved_pct"] == pytest.approx(14.5, abs=0.1)


def test_of_the_new_job_only_small_runs_on_two_cpus_are_seen_and_the_floor_is_one():
    run = shared_run(ESTIMATOR)
    for shown in run.profilings:
        assert (len(shown), shown["cpu"].nunique(), set(shown["input_share"])) == (8, 2, {1 / 8})
    answers = np.log(run.one_cpu["actual"])
    least_squares = run.blend @ np.linalg.lstsq(run.blend, answers)[0]
    assert 0 < run.best_blend_pct <= 100 * np.abs(np.expm1(least_squares - answers)).max()


SCRAMBLE = """
is_test = study.cells["part"].isin(["pool", "default", "unseen"]) & (study.cells["job"] == "TeraSort")
study.cells.loc[is_test, "actual"] = np.random.default_rng(0).lognormal(0, 1, is_test.sum())
study.runs.loc[study.runs["part"].isin(["pool", "default", "unseen"]), "actual"] = 1.0
report = Report("""


@pytest.mark.parametrize(
    ("name", "parameters", "predictions"),
    [
        (PREDICTION, {}, lambda run: run.unseen["predicted"]),
        (MODELER, {"kernel": "linear"}, lambda run: list(run.predictions.values())),
        (ESTIMATOR, {}, lambda run: list(run.predicted.values())),
    ],
)
def test_no_fit_and_no_choice_sees_the_test(name, parameters, predictions):
    before = shared_run(name, **parameters)
    after = new_run(name, ("report = Report(", SCRAMBLE), **parameters)
    assert np.array_equal(predictions(before), predictions(after))
    assert [claim.value for claim in before.claims.values()] != [
        claim.value for claim in after.claims.values()
    ]


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        (PREDICTION, {"terms": "mappers + I(2 * mappers)"}, "too few settings to tell these terms apart"),
        (PREDICTION, {"traces": "my_rnus.csv"}, "my_rnus.csv was not found"),
        (PREDICTION, {"terms": "np.log(mapers) + reducers"}, 'Did you mean "mappers"'),
        (PREDICTION, {"level": 90}, "level is a share"),
        (MODELER, {"kernel": "rfb"}, 'There is no kernel "rfb"'),
        (ESTIMATOR, {"rank": 1.5}, "rank is a whole number"),
        (ESTIMATOR, {"penalty": 0}, "penalty is a number above 0"),
        (ESTIMATOR, {"new_job": "terasrot"}, 'Did you mean "TeraSort"'),
    ],
)
def test_a_wrong_parameter_is_named(name, parameters, cause):
    with pytest.raises(InputError, match=cause):
        new_run(name, **parameters)


def test_the_notebooks_load_nothing_but_the_method_and_the_reader_of_tables():
    imports = set()
    for path in ROOT.glob("notebooks/papers/*/*.ipynb"):
        lines = [line for cell in json.loads(path.read_text())["cells"] for line in cell["source"]]
        imports |= {line.strip() for line in lines if line.startswith(("from repro", "import repro"))}
    code = "\n".join([*imports, "import sys", "print(*sys.modules)"])
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "repro.uv" in loaded
    assert [name for name in loaded if name.startswith(("repro.collect", "repro.advise", "repro.cli"))] == []
