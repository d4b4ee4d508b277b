"""`repro reproduce`, `check` and `new`. .ci/installs runs them from real installs, and test_make.py in real kernels."""

import json
import re
import shutil
from pathlib import Path

import pytest
from checkout import CLAIM_CELL, FIGURE_CELL, ROOT, write_notebook


def execute_here(notebook, executed, parameters):
    """Run a notebook's cells in this process, which saves starting a kernel."""
    defaults, *cells = ("".join(cell["source"]) for cell in json.loads(notebook.read_text())["cells"])
    variables = {}
    exec(defaults, variables)
    exec("\n".join(cells), variables | parameters)
    executed.write_text("executed")


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """What a wheel carries, with one campaign and two small notebooks."""
    root = tmp_path / "bundle"
    shutil.copytree(ROOT / "data/cpu_usage", root / "data/cpu_usage")
    write_notebook(root, "a", CLAIM_CELL, parameters="scale = 1\nterms = 'm'")
    write_notebook(root, "b", FIGURE_CELL)
    monkeypatch.setattr("repro.files.ROOT", root)
    monkeypatch.setattr("repro.reproduce.execute", execute_here)
    return root


@pytest.fixture
def clone(bundle, cli, monkeypatch):
    """The same as the current folder, with what marks a clone."""
    shutil.copy(ROOT / "README.md", bundle)
    (bundle / "repro").mkdir()
    (bundle / "repro/reproduce.py").touch()
    monkeypatch.chdir(bundle)
    return bundle


def file_names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def notebooks_run(result):
    return sorted(re.findall(r"Running \S+/(\w+)\.ipynb", result.err))


def test_a_second_run_replaces_its_own_results_and_nothing_else(cli, bundle):
    assert "  reproduced      It is small" in cli("reproduce --out 'my results' --jobs 1").out
    Path("my results/notes.txt").write_text("mine")
    write_notebook(bundle, "a", CLAIM_CELL.replace("table1", "table2"), parameters="scale = 1")
    assert "not reproduced  It is small" in cli("reproduce --out 'my results' --jobs 1 --param scale=2").out
    assert file_names("my results/cpu_usage") == ["fig1.png", "table2.csv"]
    assert Path("my results/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce --out bundle", "holds other files"),
        ("reproduce --out results --param scael=2", '--param names "scael"'),
        ("reproduce", "Name a folder for the results"),
        ("check", "run it at the top of one"),
    ],
)
def test_without_a_clone_a_mistake_writes_nothing(cli, bundle, line, cause):
    assert cause in cli(line).error
    assert file_names(".") == ["bundle"]
    assert file_names(bundle) == ["data", "notebooks"]


def test_in_a_clone_it_renews_the_figures_and_the_readme(cli, clone):
    assert notebooks_run(cli("reproduce")) == ["a", "b"]
    row = "| It is small | it is 1.5% (1.5 to 1.5) | measured | reproduced |"
    assert row in Path("README.md").read_text()
    first_figures = contents("figures")

    shutil.rmtree("figures")
    assert notebooks_run(cli("reproduce")) == []
    assert contents("figures") == first_figures

    write_notebook(clone, "b", FIGURE_CELL, "pass")
    assert notebooks_run(cli("reproduce")) == ["b"]
    assert contents("figures") == first_figures


@pytest.mark.parametrize(
    "parameters", [["--params", "scale=2 terms='m * C(r, k=1)'"], ["--param", "terms=m * C(r, k=1),scale=2"]]
)
def test_other_traces_and_parameters_write_under_build(cli, clone, parameters):
    folder = clone / "it's mine; #1"
    shutil.copytree("data", folder)
    write_notebook(
        clone, "c", "assert terms == 'm * C(r, k=1)'", CLAIM_CELL, parameters="scale = 1\nterms = ''"
    )
    (clone / "notebooks/papers/cpu_usage/a.ipynb").unlink()

    result = cli("reproduce --traces", folder, *parameters)

    figures = Path(re.search(r"Read (build/\S+)/RESULTS\.md", result.out)[1])
    assert (figures / "cpu_usage/fig1.png").read_text() == str((folder / "cpu_usage").resolve())
    assert (figures / "cpu_usage/table1.csv").read_text() == "index,value\n0,2.468\n"
    assert ",not reproduced," in (figures / "claims.csv").read_text()
    assert not Path("figures").exists()
    assert Path("README.md").read_bytes() == (ROOT / "README.md").read_bytes()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        (
            "--params=scael=2",
            '--params names "scael", which no notebook takes from it. Did you mean "scale"?',
        ),
        ("--params=scale=big", '--params gives scale "big", but it takes a value like 1'),
        ("--params=scale", "Write it like"),
        ("--params=scale='2", "quotation mark"),
        ("--param=scale=1,scale=2", "once"),
        ("--params=out=figures", '--params names "out"'),
        ("--traces=nowhere", "nowhere was not found"),
        ("--traces=repro", "holds no campaign"),
        ("--jobs=0", '"0" is not a whole number above 0'),
    ],
)
def test_a_mistake_stops_it_before_any_notebook_runs(cli, clone, flag, cause):
    result = cli("reproduce", flag)
    assert result.status == 2
    assert cause in result.err + result.error
    assert notebooks_run(result) == []


def test_a_failing_cell_or_a_damaged_trace_leaves_the_figures_as_they_were(cli, clone):
    cli("reproduce")
    figures = contents("figures")
    failure = "from repro import ReproError; raise ReproError('half done')"
    write_notebook(clone, "b", FIGURE_CELL, 'Path(out, "fig1.png").write_text("half")', failure)
    assert cli("reproduce").error == "Error: half done"
    assert contents("figures") == figures

    write_notebook(clone, "b", FIGURE_CELL)
    Path("data/cpu_usage/samples.csv.gz").write_bytes(b"cut")
    assert "samples.csv.gz is damaged" in cli("reproduce").error
    assert contents("figures") == figures


def test_notebooks_only_fills_a_work_folder_and_merges_nothing(cli, clone):
    assert notebooks_run(cli("reproduce --notebooks-only --work 'my work'")) == ["a", "b"]
    assert Path("my work/cpu_usage/a/table1.csv").read_text() == "index,value\n0,1.234\n"
    assert not Path("figures").exists()


def test_reproduce_keeps_what_make_validate_wrote_and_check_accepts_it(cli, clone):
    table = Path("figures/validation/table1.csv")
    table.parent.mkdir(parents=True)
    table.write_text("kept")
    accuracy = re.search(r"(?s)make validate -->.*?<!-- end -->", Path("README.md").read_text())[0]
    cli("reproduce")
    assert accuracy in Path("README.md").read_text()
    assert table.read_text() == "kept"
    assert "agree with a fresh run" in cli("check").out


def test_check_fails_on_a_stale_table_or_readme(cli, clone):
    cli("reproduce")
    Path("figures/cpu_usage/table1.csv").write_text("index,value\n0,1.334\n")
    readme = Path("README.md")
    readme.write_text(readme.read_text().replace("it is 1.5", "it is 2.5"))

    result = cli("check")

    assert notebooks_run(result) == ["a", "b"]
    assert "figures/cpu_usage/table1.csv, line 2" in result.error
    assert "README.md, line" in result.error


def test_an_article_that_is_no_longer_true_is_never_written_and_fails_the_check(cli, clone):
    template = Path("notebooks/papers/article.md")
    template.write_text('{{ holds(results.tables["cpu_usage/table1"].value[0] < 2, "It is under two.") }}')
    cli("reproduce")
    assert Path("figures/RESULTS.md").read_text() == "It is under two."

    write_notebook(clone, "a", CLAIM_CELL, parameters="scale = 2")
    assert 'words "It is under two."' in cli("reproduce").out
    page = Path("figures/RESULTS.md").read_text()
    assert "2.468" in page
    assert "under two" not in page
    assert "Rewrite that in notebooks/papers/article.md" in cli("check").error


def test_new_copies_the_notebook_with_its_example_table(cli):
    assert cli("new job").out == "Open job/your_job.ipynb in Jupyter.\n"
    assert file_names("job") == ["example_runs.csv", "your_job.ipynb"]
    notebook = Path("job/your_job.ipynb").read_text()
    assert "example_runs.csv" in notebook
    assert "../data/" not in notebook


def test_new_copies_the_lessons(cli):
    assert cli("new --lessons course").out == "Open course/1_mapreduce.ipynb in Jupyter.\n"
    assert len(list(Path("course").glob("*.ipynb"))) == 9


def test_new_never_overwrites(cli):
    cli("new job")
    Path("job/your_job.ipynb").write_text("mine")
    assert "exists already" in cli("new job").error
    assert Path("job/your_job.ipynb").read_text() == "mine"


def test_on_a_full_disk_new_leaves_nothing_and_works_the_next_time(cli, full_disk):
    with full_disk(50_000):  # room for the notebook, but not for the table
        result = cli("new job")
    assert (result.status, result.error) == (1, "Error: job/example_runs.csv: File too large.")
    assert file_names("job") == []
    assert cli("new job").status == 0
    assert Path("job/example_runs.csv").read_bytes() == (ROOT / "data/uchampion/runs.csv").read_bytes()


def test_new_finishes_a_copy_that_was_killed_between_two_files(cli):
    cli("new job")
    whole = contents("job")
    Path("job/example_runs.csv").unlink()
    assert cli("new job").status == 0
    assert contents("job") == whole
