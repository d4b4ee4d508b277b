"""Imports point one way, as docs/architecture.md says."""

import re
import subprocess
import sys

from checkout import ROOT


def test_a_part_imports_only_from_those_below_it():
    table = re.findall(r"(?m)^\| \d+ \| (.*?) \|", (ROOT / "docs/architecture.md").read_text())
    height = {name: -row for row, cell in enumerate(table) for name in re.findall(r"`(\w+)", cell)}
    wrong = []
    for path in ROOT.glob("repro/**/[!_]*.py"):
        own, code = path.relative_to(ROOT / "repro").parts[0].removesuffix(".py"), path.read_text()
        used = re.findall(r"from repro\.(\w+)", code) + ", ".join(
            re.findall(r"from repro import (.*)", code)
        ).split(", ")
        wrong += [
            f"{path.name} imports {name}" for name in set(used) - {own, ""} if height[name] >= height[own]
        ]
    assert wrong == []


def test_help_loads_no_heavy_library():
    code = "import sys, repro.cli.main as m; m.parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "repro.cli.submit" in loaded
    assert not {"numpy", "pandas", "boto3", "papermill"} & set(loaded)
