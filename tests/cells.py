"""Run one of the papers' notebooks in this process, to look at what its cells made."""

import contextlib
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import sklearn
from checkout import ROOT

from repro.article import Results


def run_cells(name, edit=None, **parameters):
    """Return the notebook's variables, and its `claims` and `tables`. `edit` is some code and its replacement."""
    path = ROOT / f"notebooks/papers/{name}.ipynb"
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    sources = ["".join(cell["source"]) for cell in cells]
    if edit:
        assert sum(source.count(edit[0]) for source in sources) == 1
        sources = [source.replace(*edit) for source in sources]

    variables = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(path.parent), sklearn.config_context():
        exec(sources[0], variables)
        assert parameters.keys() <= variables.keys()
        out = Path(parameters.get("out", folder), name)
        variables |= parameters | {"out": out}
        for source in sources[1:]:
            exec(source, variables)
        results = Results()
        results.add(out)
    claims = {id.partition(".")[2]: SimpleNamespace(**claim) for id, claim in results.claims.items()}
    tables = {table.partition("/")[2]: rows for table, rows in results.tables.items()}
    return SimpleNamespace(**variables | {"claims": claims, "tables": tables, "reported": results})
