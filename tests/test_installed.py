"""`repro reproduce` and `repro new`. .ci/installs runs them from real installs."""

import shutil

import pytest
from checkout import ROOT
from test_make import FIRST, write_notebook


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    folder = type("Folder", (), {"root": tmp_path / "bundle"})
    shutil.copytree(ROOT / "data/cpu_usage", folder.root / "data/cpu_usage")
    monkeypatch.setattr("repro.cli.installed.ROOT", folder.root)
    return folder


def test_a_second_run_replaces_its_own_results_and_nothing_else(cli, bundle, tmp_path):
    write_notebook(bundle, "a", FIRST, parameters="scale = 1")
    assert "1 reproduced" in cli("reproduce --out 'my results' --jobs 1").out
    (tmp_path / "my results/notes.txt").write_text("mine")
    write_notebook(bundle, "a", FIRST.replace("table1", "table2"), parameters="scale = 1")
    assert "1 not reproduced" in cli("reproduce --out 'my results' --jobs 1 --param scale=2").out
    assert [path.name for path in (tmp_path / "my results/cpu_usage").iterdir()] == ["table2.csv"]
    assert (tmp_path / "my results/notes.txt").read_text() == "mine"
    assert "holds other files" in cli("reproduce --out bundle").error
    assert '--param names "scael"' in cli("reproduce --out other --param scael=2").error


def test_new_never_overwrites(cli, tmp_path):
    assert cli("new job").error is None
    assert sorted(path.name for path in (tmp_path / "job").iterdir()) == [
        "example_runs.csv",
        "your_job.ipynb",
    ]
    (tmp_path / "job/your_job.ipynb").write_text("mine")
    assert "exists already" in cli("new job").error
    assert (tmp_path / "job/your_job.ipynb").read_text() == "mine"
