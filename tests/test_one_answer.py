"""The commands, Python, the notebook, the report and `submit` give one answer to one question."""

import json

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from test_report import blank_pictures  # noqa: F401
from test_today import nightly

import repro
from repro import notebook

pytestmark = pytest.mark.filterwarnings("ignore::repro.ReproWarning")

LOG = ROOT / "data/logs/nightly/8_cores.xz"
SIZES = np.array([2, 4, 8, 16] * 3)
OLD_JOB = pd.DataFrame({"job": "old", "nodes": SIZES, "runtime_s": 100 + 4000 / SIZES})
# Each source with its job, the size that is asked about, and the true time there.
QUESTIONS = {
    "slower today": (nightly([3600.0] * 50 + [7200.0] * 10, nodes=10), None, {"nodes": 10}, 7200),
    "a new job": (
        pd.concat([OLD_JOB, OLD_JOB[:2].assign(job="new", runtime_s=[6300, 3300])]),
        "new",
        {"nodes": 8},
        1800,
    ),
    "one log": (LOG, None, {"cores": 16}, 66),
}


@pytest.fixture(params=QUESTIONS)
def question(request, tmp_path):
    source, job, setting, seconds = QUESTIONS[request.param]
    if isinstance(source, pd.DataFrame):
        source.to_csv(tmp_path / "runs.csv", index=False)
        source = tmp_path / "runs.csv"
    return source, job, setting, seconds


@pytest.mark.usefixtures("blank_pictures")
def test_every_way_to_ask_gives_the_same_time_and_chance(cli, question, tmp_path):
    source, job, setting, true_s = question
    deadline_s = round(1.02 * true_s)
    answer = repro.ask(source, job=job, choices=setting, deadline_s=deadline_s, prices=1)
    seconds, chance = answer.best[["predicted_s", "deadline_chance"]]
    assert seconds == pytest.approx(true_s, rel=0.15)

    def first_row(command, flags=""):
        ((name, value),) = setting.items()
        about = f"--job {job}" if job else ""
        return json.loads(cli(f"{command} {about} --at {name}={value} --format json {flags}", source).out)[0]

    assert first_row("predict")["predicted"] == pytest.approx(seconds)
    for command in ("recommend", "report"):
        row = first_row(command, f"--deadline {deadline_s} --price 1")
        assert (row["predicted_s"], row["deadline_chance"]) == pytest.approx((seconds, chance))
    assert answer.sentences()[0] in (tmp_path / "report.html").read_text(encoding="utf-8")

    runs, target, features = notebook.select_runs(
        notebook.load(source), "runtime_s", None, job, choices=setting
    )
    candidates, _ = notebook.priced(notebook.candidates_for(runs, features, setting), runs, 1)
    ranked = repro.recommend(repro.fit(runs, target, features), candidates, deadline_s=deadline_s)
    assert list(ranked.iloc[0][["predicted_s", "deadline_chance"]]) == pytest.approx([seconds, chance])
    assert notebook.decision(ranked, runs, features, deadline_s).startswith(
        answer.sentences()[0].split(" has a")[0][:30]
    )

    all_runs = repro.import_runs(source) if source == LOG else repro.read_runs(source)
    fitted = repro.fit(all_runs, "runtime_s", list(setting), job="job" if job else None)
    assert fitted.predict({"job": job or "", **setting}) == pytest.approx([seconds], rel=0.01)
    if source != LOG:  # a replay does not know which run would teach it most
        assert first_row("suggest")["predicted"] == pytest.approx(seconds, rel=0.01)


def test_evaluate_tests_the_model_that_answers(cli):
    input_gb = np.tile([100, 200, 300, 400, 500], 8)
    nightly(10.0 * input_gb * np.where(np.arange(40) < 25, 1, 2), input_gb=input_gb).to_csv(
        "runs.csv", index=False
    )
    errors = pd.DataFrame(json.loads(cli("evaluate runs.csv --models auto --format json").out)).set_index(
        "model"
    )
    own_error = repro.ask("runs.csv").fitted.cross_validate()["mape"]["model"]
    assert errors["mape_pct"]["auto"] == pytest.approx(100 * own_error)
    assert own_error < 0.06  # a blend of the two speeds would miss by a third


def test_submit_plans_at_todays_speed(tmp_path):
    runs = nightly([3600.0] * 30 + [7200.0] * 10, n=1).assign(job="etl")
    runs.to_csv(tmp_path / "runs.csv", index=False)
    plan = repro.submit(
        ["true", "{n}"],
        job="etl",
        grid={"n": [1]},
        history=tmp_path / "runs.csv",
        deadline_s="3h",
        plan_only=True,
    )
    assert plan.forecast["predicted_s"] == pytest.approx(repro.ask(runs, features=["n"]).best["predicted_s"])
    assert plan.forecast["predicted_s"] == pytest.approx(7200, rel=0.03)


TYPES = pd.DataFrame({"nodes": np.tile(SIZES, 2), "instance_type": np.repeat(["m5.large", "m5.4xlarge"], 12)})
TYPES["runtime_s"] = 8000 / TYPES["nodes"] / np.repeat([1, 8], 12)


@pytest.mark.parametrize(
    ("features", "model"),
    [(["nodes", "instance_type"], "ernest"), (["nodes"], "auto"), (["nodes"], "constant")],
)
def test_a_model_does_not_rank_what_it_ignores(features, model):
    candidates = repro.with_prices(TYPES[["nodes", "instance_type"]].drop_duplicates())
    with pytest.raises(
        repro.InputError, match=r"does not know the effect of (instance_type|nodes), so it cannot rank"
    ):
        repro.recommend(repro.fit(TYPES, "runtime_s", features, model=model), candidates)


def test_a_model_with_no_prior_keeps_to_the_size_that_was_run():
    runs = pd.DataFrame({"nodes": 8, "input_gb": [1, 2, 3, 4, 5], "runtime_s": [110, 205, 300, 410, 500]})
    assert list(repro.ask(runs, model="quadratic", prices=1).ranked["nodes"]) == [8]


def test_an_error_names_a_flag_in_a_command_and_an_argument_in_python(cli):
    OLD_JOB.rename(columns={"runtime_s": "Took"}).to_csv("runs.csv", index=False)
    assert "--columns time=Took" in cli("recommend runs.csv").error
    with pytest.raises(repro.InputError, match='columns="time=Took') as error:
        repro.ask("runs.csv")
    assert "--" not in str(error.value)
