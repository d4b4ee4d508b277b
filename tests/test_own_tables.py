"""The papers' notebooks on a user's own table: any jobs, any features, and no parts."""

import itertools

import numpy as np
import pandas as pd
import pytest
from cells import run_cells

from repro import InputError
from repro.errors import MissingRunsError
from repro.study import read_cpu_study, read_uchampion_study

PREDICTION = "cpu_usage/3_prediction"


def cross(**values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def grid_of_tasks(**more):
    runs = cross(mappers=[2, 4, 8, 16], reducers=[1, 2, 4, 8], repeat=[1, 2], **more)
    return runs.assign(cpu_s=100 + 3 * runs["mappers"] + runs["reducers"] ** 2)


def on_machines(**levels):
    """The work is the iterations times the input. The type "new" halves the time."""
    runs = cross(instance_type=["old", "new"], **levels)
    machine = runs["instance_type"].map({"old": 1, "new": 0.5})
    return runs.assign(
        runtime_s=1000 * runs.get("iterations", 1) * runs.get("input_gb", 1) * machine / runs["nodes"]
    )


@pytest.fixture
def saved(tmp_path):
    def save(runs):
        runs.to_csv(tmp_path / "runs.csv", index=False)
        return tmp_path / "runs.csv"

    return save


def settings(study, part):
    return set(study.cells_of(part)[study.features].itertuples(index=False, name=None))


def error(traces, **parameters):
    return run_cells(PREDICTION, traces=traces, **parameters).tables["table1_accuracy"]["mape_pct"].max()


def test_whole_settings_are_held_out_whatever_the_order_of_the_rows(saved):
    study = read_cpu_study(saved(grid_of_tasks()))
    assert len(settings(study, "unseen")) == 5
    assert settings(study, "unseen").isdisjoint(settings(study, "grid"))
    assert settings(read_cpu_study(saved(grid_of_tasks()[::-1])), "unseen") == settings(study, "unseen")
    assert settings(read_cpu_study(saved(grid_of_tasks()), seed=1), "unseen") != settings(study, "unseen")
    assert (study.is_judged, study.notes) == (True, [])


@pytest.mark.parametrize("seed", range(8))
def test_the_smallest_grid_can_still_be_fitted_after_holding_out(saved, seed):
    runs = grid_of_tasks().query("mappers < 16 and reducers < 8 and repeat == 1")
    m, r = np.array(list(settings(read_cpu_study(saved(runs), seed=seed), "grid"))).T
    assert len(m) < 9
    assert np.linalg.matrix_rank(np.column_stack([m**0, m, m**2, r, r**2])) == 5


def test_a_spark_table_needs_no_parameters_and_is_told_why_it_gets_no_verdict(saved):
    runs = cross(Executors=[2, 4, 8], partitions=[50, 100, 200], repeat=[1, 2]).eval("cores = 4 * Executors")
    runs = runs.assign(runtime_s=runs["Executors"] + runs["partitions"], shuffled=range(len(runs)))
    study = read_cpu_study(saved(runs))
    assert (study.features, study.labels["actual"]) == (["Executors", "partitions"], "Running time (s)")
    assert not study.is_judged
    assert (
        "running time against Executors and partitions, so they get findings and no verdict"
        in study.notes[-1]
    )


@pytest.mark.parametrize(
    "name", ["cpu_seconds", "CPU time (s)", "cpuSeconds", "cpu_ms", "total_cpu", "cputime"]
)
def test_total_cpu_under_another_name_keeps_the_verdicts(saved, name):
    runs = grid_of_tasks().rename(columns={"cpu_s": name}).assign(runtime_s=range(1, 33))
    for study in (read_cpu_study(saved(runs)), read_cpu_study(saved(runs), target=name)):
        assert (study.is_judged, study.quantity, study.runs["actual"].min()) == (True, "total CPU", 107)


@pytest.mark.parametrize("name", ["cpus", "cpu", "total_cpus", "cpu_pct", "map_cpu_s"])
def test_a_count_or_a_share_of_cpus_is_not_total_cpu(saved, name):
    runs = grid_of_tasks().rename(columns={"cpu_s": name}).assign(runtime_s=range(1, 33))
    assert read_cpu_study(saved(runs)).quantity == "running time"


def test_the_default_target_is_the_papers_formula_and_not_the_corrected_cycles(saved):
    table = saved(grid_of_tasks().assign(cpu_cycles_raw=3e9, cpu_cycles=2e9))
    assert set(read_cpu_study(table).runs["actual"]) == {3}
    assert set(read_cpu_study(table, target="cpu_cycles").runs["actual"]) == {2}


def test_a_setting_whose_values_each_ran_once_is_a_feature(saved):
    study = read_cpu_study(
        saved(pd.DataFrame({"threads": [1, 2, 3, 4, 6, 8, 12]}).eval("time_s = 2 + 24 / threads"))
    )
    assert (len(settings(study, "grid")), len(settings(study, "unseen"))) == (5, 2)


def test_runs_on_another_cpu_model_are_not_taken_for_repeats(saved):
    runs = grid_of_tasks(cpu_model=["fast", "slow"]).query("cpu_model == 'fast' or mappers > 4")
    study = read_cpu_study(
        saved(runs.assign(cpu_s=runs["cpu_s"] * np.where(runs["cpu_model"] == "slow", 2, 1)))
    )
    assert set(study.cells["sd"]) == {0}
    assert "uses 32 of 48 runs" in study.notes[0]


def test_machines_are_pooled_only_if_none_has_enough_runs(saved):
    runs = grid_of_tasks()
    study = read_cpu_study(saved(runs.assign(cpu_model=[f"model {n % 7}" for n in range(len(runs))])))
    assert len(study.runs) == len(runs)
    assert "different cpu_model are pooled" in study.notes[0]


def test_what_is_left_out_or_ignored_is_named(saved):
    runs = grid_of_tasks(job=["etl", "rare"], sort_mb=[50, 100]).query("job == 'etl' or mappers == 2")
    left_out, jobs, columns = read_cpu_study(
        saved(runs.assign(cpu_s=runs["cpu_s"].mask(runs.index == 0)))
    ).notes
    assert "Left out 1 of 80" in left_out
    assert "leaves out rare" in jobs
    assert "ignores them: sort_mb" in columns


def test_a_test_run_that_repeats_the_grid_is_left_out(saved):
    runs = grid_of_tasks()
    is_test = (runs["mappers"] == 4) & ((runs["reducers"] == 2) | (runs["repeat"] == 2))
    study = read_cpu_study(saved(runs.assign(part=np.where(is_test, "unseen", "grid"))))
    assert settings(study, "unseen") == {(4, 2)}
    assert "no test run at a setting of the grid" in study.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": "mapers"}, 'Did you mean "mappers"'),
        ({"target": "codec"}, "must be a number"),
        ({"features": "cpu_s"}, "not the target"),
    ],
)
def test_a_wrong_parameter_is_an_error_and_no_reason_to_skip(saved, options, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read_cpu_study(saved(grid_of_tasks(codec=["lz4"])), **options)
    assert not isinstance(raised.value, MissingRunsError)


def test_a_feature_of_text_skips_only_the_quadratic(saved):
    table = saved(grid_of_tasks(job=["a", "b"], codec=["lz4", "none"]))
    with pytest.raises(MissingRunsError, match="codec holds text"):
        read_cpu_study(table, features="mappers,codec")
    assert read_uchampion_study(table, features="mappers,codec").features == ["mappers", "codec"]


def test_one_bad_cell_of_total_cpu_is_named_and_does_not_change_the_target(saved):
    runs = (
        grid_of_tasks()
        .rename(columns={"cpu_s": "cpu_seconds"})
        .assign(runtime_s=1)
        .astype({"cpu_seconds": object})
    )
    runs.loc[3, "cpu_seconds"] = "#DIV/0!"
    with pytest.raises(InputError, match='cpu_seconds is "#DIV/0!"'):
        read_cpu_study(saved(runs))


def test_failed_runs_are_counted(saved):
    study = read_cpu_study(saved(grid_of_tasks().assign(status=["failed"] * 2 + ["succeeded"] * 30)))
    assert study.notes == ["Left out 2 of 32 runs, which did not succeed."]


@pytest.mark.parametrize("features", ["", "nodes"])
def test_few_settings_at_three_sizes_give_a_line_and_other_machines_are_no_repeats(saved, features):
    study = read_cpu_study(saved(on_machines(nodes=[2, 4, 8], input_gb=[1, 2, 4])), features=features)
    assert list(study.cells_of("scaling")["input_size"]) == [1000, 2000, 4000]
    assert study.cells["relative_se"].isna().all()


@pytest.mark.notebook
def test_a_setting_that_is_best_in_the_middle_has_an_effect(saved):
    runs = cross(mappers=[2, 10, 18, 26, 34], reducers=[1, 2, 4, 8], repeat=[-1, 1])
    runs["cpu_s"] = 100 + (runs["mappers"] - 18) ** 2 - 8 * runs["reducers"] + runs["repeat"]
    run = run_cells("cpu_usage/2_configuration", traces=saved(runs))
    assert list(run.tables["effects"]["effect_pct"]) == pytest.approx([100 * 256 / 198, 100 * 56 / 198])
    assert run.claims["dependence"].verdict == "reproduced"


@pytest.mark.notebook
def test_uv_recovers_a_new_job_when_most_columns_have_one_job(saved):
    own_settings = {"a": range(1, 300), "b": [*range(1, 20), *range(300, 600)], "c": range(1, 40)}
    runs = pd.concat(pd.DataFrame({"job": job, "nodes": nodes}) for job, nodes in own_settings.items())
    runs["runtime_s"] = runs["job"].map({"a": 1, "b": 30, "c": 4}) * (10 + 1000 / runs["nodes"])
    tables = run_cells("uchampion/3_estimator", traces=saved(runs), new_job="c").tables
    assert tables["ad_hoc_errors"].at["U-CHAMPION", "pool_mape_pct"] < 0.5


def test_missing_runs_say_what_to_measure(saved):
    with pytest.raises(MissingRunsError, match="three input sizes"):
        read_cpu_study(saved(grid_of_tasks())).cells_of("scaling")
    with pytest.raises(MissingRunsError, match="three values of each"):
        read_cpu_study(saved(grid_of_tasks().query("reducers < 4")), features="mappers,reducers").cells_of(
            "grid"
        )


@pytest.mark.notebook
def test_runs_at_other_sizes_make_the_line_and_stay_off_the_grid(saved):
    runs = grid_of_tasks(input_gb=[1, 2, 4]).query("input_gb == 2 or reducers == 1")
    sizes = runs["input_gb"] * (1 + runs["repeat"] / 1000)  # no two inputs are of just the same size
    table = saved(runs.assign(input_gb=sizes, cpu_s=runs["cpu_s"] + 50 * sizes))
    tables = run_cells(PREDICTION, traces=table).tables
    assert tables["table1_accuracy"]["mape_pct"].item() < 0.01
    assert tables["unseen_size"]["mape_pct"].item() < 0.01
    assert run_cells("cpu_usage/4_input_size", traces=table).claims["linear_scaling"].verdict == "reproduced"


@pytest.mark.notebook
def test_the_size_becomes_a_feature_if_every_run_has_its_own_even_in_bytes(saved):
    runs = grid_of_tasks()
    sizes = np.random.default_rng(0).permutation(np.geomspace(1, 100, len(runs)))
    table = saved(runs.assign(input_bytes=(1e10 * sizes).round(), cpu_s=runs["cpu_s"] + 5 * sizes))
    assert read_cpu_study(table).features == ["mappers", "reducers", "input_bytes"]
    assert error(table) == pytest.approx(0, abs=1e-6)


@pytest.mark.notebook
@pytest.mark.parametrize(
    "names",
    [
        ("open('made', 'w').write('x')", "a ~ b + `c` $\\d$"),
        ("actual", "part"),
        ("I", "lambda"),
        ("spark.cores", "spark cores"),
        ("2²", "任务"),
    ],
)
def test_a_users_column_names_stay_text_in_a_formula(saved, names):
    table = saved(grid_of_tasks().rename(columns=dict(zip(["mappers", "reducers"], names, strict=True))))
    assert error(table, features=list(names)) == pytest.approx(0, abs=1e-6)
    effects = run_cells("cpu_usage/2_configuration", traces=table, features=list(names)).tables["effects"]
    assert tuple(effects.index.get_level_values("feature")) == names


def test_a_table_holds_out_the_same_whole_settings_of_every_job(saved):
    study = read_uchampion_study(saved(on_machines(job=["a", "b"], nodes=range(1, 10), repeat=[1, 2])))
    assert (study.features, list(study.cells["cpu"].cat.categories)) == (["nodes"], ["new", "old"])
    assert study.runs.groupby("nodes")["part"].nunique().eq(1).all()
    assert len(settings(study, "pool")) == 3
    assert not study.is_judged


@pytest.mark.parametrize("seed", range(5))
def test_every_category_is_among_the_training_runs(saved, seed):
    runs = on_machines(nodes=range(1, 13))
    study = read_uchampion_study(
        saved(runs.assign(codec="c" + (runs["nodes"] // 2).astype(str))), features="nodes,codec", seed=seed
    )
    assert study.cells_of("training")["codec"].nunique() == 7
    assert len(settings(study, "pool")) == 4


def test_results_and_restated_columns_are_not_features_and_sizes_become_shares(saved):
    runs = on_machines(job=["a", "b"], nodes=[1, 2, 4], iterations=[5, 10], input_gb=[1, 2])
    runs["input_gb"] *= runs["job"].map({"a": 1, "b": 7})
    study = read_uchampion_study(saved(runs.assign(slots=4 * runs["nodes"], heat=np.arange(len(runs)))))
    assert study.features == ["input_share", "nodes", "iterations"]
    assert set(study.runs["input_share"]) == {0.5, 1}


@pytest.mark.parametrize(
    ("runs", "advice"),
    [
        (on_machines(nodes=range(1, 9)).query("instance_type == 'old'"), "Measure a second job"),
        (on_machines(nodes=[1, 2, 4]), "at least 4 settings of nodes"),
        (on_machines(nodes=[2], repeat=[1, 2]), "No setting varies"),
        (on_machines(nodes=range(1, 9)).drop(columns="runtime_s"), "no column runtime_s"),
    ],
)
def test_a_table_that_lacks_runs_for_u_champion_says_what_to_measure(saved, runs, advice):
    with pytest.raises(MissingRunsError, match=advice):
        read_uchampion_study(saved(runs))


@pytest.mark.notebook
def test_a_feature_that_only_one_job_has_costs_the_other_no_runs(saved):
    with_iterations = on_machines(job=["a"], nodes=range(1, 7), iterations=[1, 2])
    runs = pd.concat([with_iterations, on_machines(job=["b"], nodes=range(1, 7))])
    assert len(read_uchampion_study(saved(runs)).runs) == len(runs)
    with pytest.raises(MissingRunsError, match="at the same"):
        run_cells("uchampion/3_estimator", traces=saved(runs))


@pytest.mark.notebook
def test_with_one_known_job_there_is_no_rank_to_choose_and_the_new_job_takes_its_shape(saved):
    runs = on_machines(job=["a", "b"], nodes=range(1, 10))
    runs["runtime_s"] *= runs["job"].map({"a": 1, "b": 3})
    tables = run_cells("uchampion/3_estimator", traces=saved(runs)).tables
    assert tables["uv_choice"].index[0][0] == 0
    assert tables["ad_hoc_errors"].at["U-CHAMPION", "pool_mape_pct"] < 0.1


@pytest.mark.notebook
def test_the_optimizer_does_not_save_time_by_doing_less_work(saved):
    table = saved(on_machines(nodes=[1, 2, 4], iterations=[1, 10], input_gb=[1, 5]))
    savings = run_cells("uchampion/2_modeler", traces=table).tables["savings"]["all jobs"]
    # The type "new" takes 0.5, and a random type 0.75.
    assert list(savings[["U-CHAMPION", "fastest CPU, no model"]]) == pytest.approx([100 / 3] * 2)
    with pytest.raises(InputError, match='no feature "nonsense"'):
        run_cells("uchampion/2_modeler", traces=table, tune="nonsense")


@pytest.mark.notebook
def test_a_table_of_four_jobs_gives_both_papers_figures_and_compares_only_the_papers_job(cli, tmp_path):
    jobs = ["wordcount", "=etl", "<b>$x_$", "join"]
    runs = grid_of_tasks(job=jobs, input_gb=[1, 2, 4], instance_type=["$a_$", "b"]).query(
        "input_gb == 1 or reducers == 1"
    )
    noise = np.random.default_rng(0).normal(1, 0.02, len(runs))
    runs = runs.assign(
        cpu_s=(runs["cpu_s"] + 50 * runs["input_gb"]) * noise * np.where(runs["instance_type"] == "b", 1, 3)
    )
    runs.to_csv(tmp_path / "my runs.csv", index=False, sep=";", decimal=",")

    done = cli(
        "reproduce --traces 'my runs.csv' --out out --param features=mappers,reducers,seed=1 "
        "--param 'terms=mappers + np.power(reducers, 2)' --param kernel=poly,draws=2,resamples=200"
    )
    assert done.status == 0, done.error
    assert "For join, the model misses" in done.out
    assert "Skipped the rest of cpu_usage/1_cycles" in done.out

    out = tmp_path / "out"
    assert {path.stem[:4] for path in out.glob("cpu_usage/fig*.png")} == {
        "fig1",
        "fig3",
        "fig4",
        "fig5",
        "fig6",
    }
    assert {path.stem[:4] for path in out.glob("uchampion/fig*.png")} == {
        "fig1",
        "fig2",
        "fig3",
        "fig4",
        "fig5",
    }
    table1 = pd.read_csv(out / "cpu_usage/table1_accuracy.csv", index_col="job")
    assert list(table1.index) == ["WordCount", "<b>$x_$", "'=etl", "join"]
    assert table1["mape_pct"].max() < 4
    assert table1["paper_mape_pct"].dropna().to_dict() == {"WordCount": 1.59}
    assert list(pd.read_csv(out / "uchampion/spreads.csv")["between_models_pct"]) == pytest.approx(
        [200] * 4, abs=5
    )
    assert not pd.read_csv(out / "claims.csv")["id"].str.startswith("uchampion").any()
    page = (out / "RESULTS.md").read_text()
    assert "np.power(reducers, 2)" in page
    assert "<b>" not in page
