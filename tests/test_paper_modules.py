"""Each paper's public module against its notebooks and docs/papers.md."""

import ast
import inspect
import json
import re
import subprocess
import sys

import pytest
from checkout import ROOT

import repro.papers

NOTEBOOK_FOLDERS = {
    "cpu_usage": ["papers/cpu_usage", "papers/yarn"],
    "uchampion": ["papers/uchampion", "papers/neighbours"],
    "validation": ["validation"],
}
PAGE = (ROOT / "docs/papers.md").read_text()
each_module = pytest.mark.parametrize("name", NOTEBOOK_FOLDERS)


def notebooks(name):
    return [path for folder in NOTEBOOK_FOLDERS[name] for path in ROOT.glob(f"notebooks/{folder}/*.ipynb")]


def syntax_nodes(notebook):
    cells = json.loads(notebook.read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    return list(ast.walk(ast.parse(code)))


def attributes_used(name, owner):
    """Each `x` of `owner.x` or `something.owner.x`, in the notebooks of a module."""
    used = set()
    for notebook in notebooks(name):
        for node in syntax_nodes(notebook):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1] == owner:
                used.add(node.attr)
    return used


def names_listed_under(heading):
    """The names in the first column of the tables under a heading of the page."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    first_cells = re.findall(r"(?m)^\| (.*?) \|", section)
    return set(re.findall(r"`(\w+)", " ".join(first_cells)))


def test_every_notebook_belongs_to_a_module():
    every = {*ROOT.glob("notebooks/papers/*/*.ipynb"), *ROOT.glob("notebooks/validation/*.ipynb")}
    assert {path for name in repro.papers.__all__ for path in notebooks(name)} == every


@each_module
def test_a_notebook_imports_only_its_own_module(name):
    for notebook in notebooks(name):
        nodes = syntax_nodes(notebook)
        imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
        of_the_package = {line for line in imports if "repro" in line}
        assert of_the_package - {"import repro"} == {f"from repro.papers import {name}"}, notebook


@each_module
def test_the_public_names_are_exactly_those_that_the_notebooks_use(name):
    assert attributes_used(name, owner=name) == set(getattr(repro.papers, name).__all__)
    assert attributes_used(name, owner="repro") <= set(repro.__all__) - {"papers"}


@each_module
def test_the_page_lists_the_public_names(name):
    public = set(getattr(repro.papers, name).__all__)
    assert names_listed_under(f"`repro.papers.{name}`") == public - names_listed_under("In every module")
    assert names_listed_under("In every module") <= public


@each_module
@pytest.mark.parametrize("owner", ["plots", "diagrams", "report"])
def test_the_page_lists_the_members_that_the_notebooks_use(name, owner):
    assert {member for member in attributes_used(name, owner) if f"`{owner}.{member}" not in PAGE} == set()


@each_module
def test_every_public_function_documents_its_parameters_and_result(name):
    module = getattr(repro.papers, name)
    members = [getattr(module, member) for member in module.__all__]
    for function in filter(inspect.isfunction, members):
        docstring = inspect.getdoc(function)
        assert "Returns:" in docstring, function
        for parameter in inspect.signature(function).parameters:
            assert f"{parameter}: " in docstring, function


def test_the_package_loads_a_module_only_on_first_use():
    code = (
        "import sys, repro.papers\n"
        "print('pandas' in sys.modules)\n"
        "print(repro.papers.cpu_usage.Section.__name__)\n"
        "print(hasattr(repro.papers, 'cpu_usag'))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["False", "Section", "False"]
