"""The docs against the product. A block marked sh or python is run; commands in a text block are only parsed."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from checkout import ROOT

import repro
from repro.cli.main import parser

PATTERNS = ["README.md", "CHANGELOG.md", "figures/RESULTS.md", "docs/*.md", "data/**/README.md"]
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
NOTEBOOKS = [
    path for path in sorted(ROOT.glob("notebooks/**/*.ipynb")) if ".ipynb_checkpoints" not in path.parts
]
# .ci/run runs the make targets, and .ci/installs the rest of these.
ELSEWHERE = re.compile(r"(?m)^(make|pip|uv|\. |repro reproduce|jupyter).*")


def blocks(page, kind):
    return [block.replace("\\\n", "") for block in re.findall(rf"(?s)```{kind}\n(.*?)```", page.read_text())]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def scripts():
    for page in PAGES:
        for number, block in enumerate(blocks(page, "sh")):
            if script := ELSEWHERE.sub("", block).strip():
                marks = [pytest.mark.hadoop] * ("--benchmark" in script)
                yield pytest.param(script, marks=marks, id=f"{page.name}-{number}")


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = page.read_text()
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        assert not any(cell.get("outputs") for cell in cells)
        text = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    sections = re.findall(r"\]\((?!https?:)([^)#]*\.md)#([^)]+)\)", text)
    assert [(name, anchor) for name, anchor in sections if anchor not in anchors(page.parent / name)] == []


@pytest.mark.filterwarnings("error", "ignore:Left out")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_and_print(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("script", list(scripts()))
def test_shell_examples_run_and_print(script, tmp_path):
    for folder in ("data", "docs"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout


def test_the_readme_shows_what_its_replay_prints(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    [command] = re.findall(r"(?m)^repro (replay .*)", (ROOT / "README.md").read_text())
    assert blocks(ROOT / "README.md", "text")[0] in cli(command).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_real_flags_targets_and_variables(page):
    makefile = (ROOT / "Makefile").read_text()
    for line in "".join(blocks(page, "(?:sh|text)")).splitlines():
        if line.startswith("repro "):
            assert parser().parse_args(shlex.split(line, comments=True)[1:]).run
        elif line.startswith("make "):
            _, target, *variables = shlex.split(line, comments=True)
            assert f"\n{target}:" in makefile
            known = "".join(re.findall(rf"FOR_{target} = (.*)", makefile)).split()
            assert {each.partition("=")[0] for each in variables} <= set(known)


def test_the_public_names_are_those_documented():
    page = (ROOT / "docs/api.md").read_text()
    assert sorted(re.findall(r"(?m)^(?:#+|\|) `repro\.(\w+)", page)) == sorted(repro.__all__)
    assert all(getattr(repro, name) for name in repro.__all__)
    for module in ("course", "notebook"):
        assert [name for name in import_module(f"repro.{module}").__all__ if f"`{name}" not in page] == []


def test_the_notebooks_that_users_copy_import_only_public_names():
    for notebook in [ROOT / "notebooks/your_job.ipynb", *ROOT.glob("notebooks/lessons/*.ipynb")]:
        assert set(re.findall(r"from repro\.([\w.]+) import", notebook.read_text())) <= set(repro.__all__)


def test_the_policy_allows_every_call_to_aws_that_the_code_makes():
    code = "".join(path.read_text() for path in ROOT.glob("repro/collect/aws/*.py"))
    called = [*re.findall(r'"(ec2|emr|ssm|pricing)",\s+"([a-z]+_[a-z_]+)"', code), ("emr", "describe_step")]
    policy = json.loads((ROOT / "docs/examples/iam_policy.json").read_text())
    allowed = {action for statement in policy["Statement"] for action in statement["Action"]}
    services = {"emr": "elasticmapreduce"}
    assert len(called) > 15
    assert {f"{services.get(s, s)}:{name.title().replace('_', '')}" for s, name in called} <= allowed


def test_the_article_shows_the_papers_figures_in_about_3000_words():
    article = (ROOT / "figures/RESULTS.md").read_text()
    figures = set(re.findall(r"!\[.*?\]\((\w+/fig\d)", article))
    assert figures == {
        *(f"cpu_usage/fig{n}" for n in (3, 4, 5, 6)),
        *(f"uchampion/fig{n}" for n in (1, 3, 4, 5)),
    }
    assert len(re.findall(r"\S*\w\S*", article)) < 3300


def test_every_figure_and_table_on_public_data_is_on_its_page():
    linked = set(
        re.findall(r"\]\(\.\./figures/validation/([^)]+)\)", (ROOT / "docs/accuracy.md").read_text())
    )
    assert {path.name for path in (ROOT / "figures/validation").iterdir()} == linked
