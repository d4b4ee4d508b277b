"""The docs against the product."""

import re

import pytest
from checkout import ROOT

import repro
from repro.cli.main import main

PAGES = [ROOT / "README.md", ROOT / "figures/RESULTS.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.filterwarnings("error", "ignore:Left out")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_and_print(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec("\n".join(examples(page)), {})
    assert capsys.readouterr().out


def test_the_public_names_are_those_documented():
    documented = re.findall(r"^#+ `repro\.(\w+)", (ROOT / "docs/api.md").read_text(), flags=re.MULTILINE)
    assert sorted(documented) == sorted(repro.__all__)
    assert all(callable(getattr(repro, name)) for name in documented)


def test_every_figure_and_table_is_on_the_page_of_results():
    figures = ROOT / "figures"
    linked = set(re.findall(r"\]\(([^)]+)\)", (figures / "RESULTS.md").read_text()))
    linked |= set(re.findall(r"\]\(\.\./figures/([^)]+)\)", (ROOT / "docs/accuracy.md").read_text()))
    assert {
        str(path.relative_to(figures)) for path in figures.glob("*/[!.]*") if path.suffix != ".json"
    } - linked == set()


@pytest.mark.parametrize(
    "line", re.findall(r"^repro (\w+ data/.*)", (ROOT / "docs/your_job.md").read_text(), re.MULTILINE)
)
def test_the_commands_on_shipped_data_run_and_print(line, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    main(line.split())
    assert len(capsys.readouterr().out.splitlines()) > 2
