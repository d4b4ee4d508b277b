"""Run one of the papers' notebooks in this process, to look at what its cells made."""

import contextlib
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib.pyplot as plt
import sklearn
from checkout import ROOT

from repro import plots
from repro.article import Results


def code_of(name, edit=None):
    """Return the code of a notebook's cells. `edit` is some code and its replacement."""
    cells = json.loads((ROOT / f"notebooks/papers/{name}.ipynb").read_text())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    if edit:
        assert sum(source.count(edit[0]) for source in sources) == 1
        sources = [source.replace(*edit) for source in sources]
    return sources


def title_as_picture(figure, title, footer):
    plt.close(figure)
    return title.encode()


def run_cells(name, edit=None, pictures=True, **parameters):
    """Return the notebook's variables, and its `claims` and `tables`.

    Without `pictures`, which are slow to draw, a figure's file holds only its title.
    """
    defaults, *sources = code_of(name, edit)
    variables = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir((ROOT / "notebooks/papers" / name).parent),
        sklearn.config_context(),
        patch.object(plots, "as_png", plots.as_png if pictures else title_as_picture),
    ):
        exec(defaults, variables)
        assert parameters.keys() <= variables.keys()
        out = Path(parameters.get("out", folder), name)
        variables |= parameters | {"out": out}
        for source in sources:
            exec(source, variables)
        results = Results()
        results.add(out)
    claims = {id.partition(".")[2]: SimpleNamespace(**claim) for id, claim in results.claims.items()}
    tables = {table.partition("/")[2]: rows for table, rows in results.tables.items()}
    return SimpleNamespace(**variables | {"claims": claims, "tables": tables, "reported": results})
