"""notebooks/your_job.ipynb, edited as a user would. Its cells run in this process, which is quicker than a kernel."""

import json

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from sklearn.linear_model import LinearRegression

from repro import notebook

pytestmark = [pytest.mark.notebook, pytest.mark.filterwarnings("ignore::repro.ReproWarning")]

CELLS = json.loads((ROOT / "notebooks/your_job.ipynb").read_text())["cells"]
# A fixed 100 s, and 1,600 s of work that the nodes share. So 2 nodes are the cheapest, and 16 the fastest.
RUNS = pd.DataFrame(
    {"Workers": [2, 4, 8, 16], "instance_type": "m5.large", "runtime_s": [900, 500, 300, 200]}
)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the notebook on a table. Returns its variables, with `said` and `tables` for what it showed."""
    monkeypatch.setattr("warnings.showwarning", lambda *_, **__: None)  # the notebook replaces it
    said = []
    tables = []
    show = notebook.show
    monkeypatch.setattr(notebook, "say", said.append)
    monkeypatch.setattr(
        notebook, "show", lambda it: tables.append(it) if isinstance(it, pd.DataFrame) else show(it)
    )

    def run_on(table, **parameters):
        table.to_csv(tmp_path / "runs.csv", index=False)
        variables = {}
        for cell in CELLS:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), variables)
            if "parameters" in cell["metadata"].get("tags", []):
                variables |= {"source": str(tmp_path / "runs.csv"), **parameters}
        return variables | {"said": " ".join(said), "tables": tables}

    return run_on


def test_changing_only_the_source_is_enough_and_every_column_is_explained(run):
    result = run(pd.concat([RUNS.assign(job="etl"), RUNS[:2].assign(job="sort", runtime_s=9)]))
    assert "2 × m5.large: about 15 min." in result["said"]
    assert result["ranked"]["cost_usd"].iloc[0] == pytest.approx(2 * 0.096 * 900 / 3600, rel=0.05)
    prose = "".join("".join(cell["source"]) for cell in CELLS if cell["cell_type"] == "markdown")
    shown = {name for table in result["tables"] for name in table} - {"Workers"}
    assert len(shown) > 15
    assert [name for name in shown if f"`{name}`" not in prose] == []


def test_a_regressor_drives_the_fit_its_label_and_the_advice(run):
    result = run(RUNS, model=LinearRegression(), prices=1, deadline_s="400 s", nodes="workers")
    line = np.polyfit(RUNS["Workers"], RUNS["runtime_s"], 1)
    ranked = result["ranked"]
    assert list(ranked["predicted_s"]) == pytest.approx(np.polyval(line, ranked["Workers"]))
    assert "runtime_s by the LinearRegression model" in result["said"]
    assert "16 × m5.large: about" in result["said"]  # the line gives 455 s for 8
    assert "The interval is left out. 4 runs are too few" in result["said"]


def test_runs_of_one_setting_give_its_time_and_say_what_is_left_out(run):
    result = run(pd.DataFrame({"nodes": 4, "runtime_s": [98, 100, 102]}), choices={"nodes": 4})
    assert result["predictions"]["predicted"].item() == pytest.approx(100, rel=0.02)
    assert "The test is left out." in result["said"]
    assert "4 nodes: about 1 min 40 s." in result["said"]


def test_a_target_that_is_no_time_is_predicted_without_a_recommendation(run):
    result = run(RUNS.rename(columns={"runtime_s": "cpu_s"}), target="cpu_s", model="ernest")
    assert list(result["predictions"]["predicted"]) == pytest.approx([900, 500, 300, 200], rel=0.01)
    assert "The recommendation is left out." in result["said"]
