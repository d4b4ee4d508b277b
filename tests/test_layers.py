"""The package's layout. `make lint` checks the direction of its imports, with import-linter."""

import ast
import inspect
import subprocess
import sys
import tomllib
from importlib import import_module

import pytest
from checkout import ROOT

import repro

SOURCES = sorted(ROOT.glob("repro/**/*.py"))
RUN_COMMAND = """
import contextlib, runpy, sys
sys.argv[1:] = {!r}
with contextlib.suppress(SystemExit):
    runpy.run_module("repro")
"""


def modules_loaded_by(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_help_loads_no_heavy_library_and_the_version_is_that_of_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    printed = modules_loaded_by(RUN_COMMAND.format(["--version"]) + RUN_COMMAND.format(["--help"]))
    assert printed[:3] == ["repro", project["version"], "usage:"]
    assert "repro.cli.main" in printed
    assert not {"numpy", "pandas", "boto3", "papermill"} & set(printed)


def test_what_the_lessons_use_loads_no_code_that_gets_runs():
    loaded = modules_loaded_by("from repro import Fitted, course, fit, read_runs, recommend, suggest")
    assert "repro.quadratic" in loaded
    assert [name for name in loaded if name.startswith(("repro.collect", "repro.cli"))] == []


def test_importing_logs_loads_no_model():
    log = ROOT / "data/logs/nightly/8_cores.xz"
    printed = modules_loaded_by(RUN_COMMAND.format(["import", str(log)]))
    assert "runtime_s" in printed[0]
    assert "sklearn" not in printed


def test_every_warning_names_its_class():
    calls = [
        (path.name, node)
        for path in SOURCES
        if "warnings.warn" in path.read_text()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "warnings.warn"
    ]
    assert len(calls) > 20
    assert [(name, call.lineno) for name, call in calls if len(call.args) < 2] == []


def public_functions():
    modules = ["course", "notebook"]
    for module in [repro, *(import_module(f"repro.{name}") for name in modules)]:
        yield from (value for name in module.__all__ if inspect.isfunction(value := getattr(module, name)))
    yield from (
        value for name, value in vars(repro.Fitted).items() if inspect.isfunction(value) and name[0] != "_"
    )


@pytest.mark.parametrize("function", dict.fromkeys(public_functions()), ids=lambda each: each.__qualname__)
def test_a_public_function_documents_its_parameters_and_its_result(function):
    signature = inspect.signature(function)
    assert function.__doc__
    assert [
        name for name in signature.parameters if name != "self" and f"{name}:" not in function.__doc__
    ] == []
    assert signature.return_annotation in (None, "None") or "Returns:" in function.__doc__
