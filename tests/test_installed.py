"""`repro reproduce` and `repro new`. .ci/installs runs them from real installs."""

import shutil

import pytest
from checkout import CLAIM_CELL, ROOT, write_notebook


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """What a wheel carries, with one campaign and one small notebook."""
    root = tmp_path / "bundle"
    shutil.copytree(ROOT / "data/cpu_usage", root / "data/cpu_usage")
    write_notebook(root, "a", CLAIM_CELL, parameters="scale = 1")
    monkeypatch.setattr("repro.files.ROOT", root)
    return root


def file_names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.notebook
def test_a_second_run_replaces_its_own_results_and_nothing_else(cli, bundle, tmp_path):
    assert "  reproduced      It is small" in cli("reproduce --out 'my results' --jobs 1").out
    (tmp_path / "my results/notes.txt").write_text("mine")
    write_notebook(bundle, "a", CLAIM_CELL.replace("table1", "table2"), parameters="scale = 1")
    assert "not reproduced  It is small" in cli("reproduce --out 'my results' --jobs 1 --param scale=2").out
    assert file_names(tmp_path / "my results/cpu_usage") == ["table2.csv"]
    assert (tmp_path / "my results/notes.txt").read_text() == "mine"


def test_reproduce_refuses_a_folder_with_other_files(cli, bundle):
    assert "holds other files" in cli("reproduce --out bundle").error
    assert file_names(bundle) == ["data", "notebooks"]


def test_reproduce_refuses_a_misspelt_parameter(cli, bundle, tmp_path):
    assert '--param names "scael"' in cli("reproduce --out results --param scael=2").error
    assert not (tmp_path / "results").exists()


def test_new_copies_the_notebook_with_its_example_table(cli, tmp_path):
    assert cli("new job").out == "Open job/your_job.ipynb in Jupyter.\n"
    assert file_names(tmp_path / "job") == ["example_runs.csv", "your_job.ipynb"]
    notebook = (tmp_path / "job/your_job.ipynb").read_text()
    assert "example_runs.csv" in notebook
    assert "../data/" not in notebook


def test_new_copies_the_lessons(cli, tmp_path):
    assert cli("new --lessons course").out == "Open course/1_mapreduce.ipynb in Jupyter.\n"
    assert len(file_names(tmp_path / "course")) == 9


def test_new_never_overwrites(cli, tmp_path):
    cli("new job")
    (tmp_path / "job/your_job.ipynb").write_text("mine")
    assert "exists already" in cli("new job").error
    assert (tmp_path / "job/your_job.ipynb").read_text() == "mine"
