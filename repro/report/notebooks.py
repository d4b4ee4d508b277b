"""Run one notebook through papermill."""

import ast
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from repro.errors import InputError, ReproError, choices

UNATTENDED = "REPRO_UNATTENDED"  # set where nobody can move a slider
KERNEL_ENVIRONMENT = {
    UNATTENDED: "1",
    "JUPYTER_PREFER_ENV_PATH": "1",  # this environment's Python, not a kernel that the user once registered
    "OMP_NUM_THREADS": "1",  # notebooks run side by side, and a sum must not depend on the number of cores
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONPATH": str(Path(__file__).parents[2]),  # this copy of the package, even if another is installed
}


def declared_parameters(notebook: Path) -> dict[str, Any]:
    """The names and defaults in the notebook's cell tagged "parameters"."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        tagged = [
            "".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", [])
        ]
        lines: list[Any] = ast.parse("\n".join(tagged)).body
        return {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    except (ValueError, LookupError, SyntaxError, AttributeError, TypeError) as error:
        raise InputError(
            f"{notebook} is damaged, or its parameters cell holds more than `name = value` lines: {error}"
        ) from None


def run_notebook(notebook: Path, out: Path, parameters: Mapping[str, Any]) -> None:
    """Run it to `out`.ipynb. The folder `out` gets its results only if every cell succeeds."""
    declared = declared_parameters(notebook)
    for name in [*parameters, "out"]:
        if name not in declared:
            raise InputError(f'{notebook} has no parameter "{name}". {choices(name, declared)}')
    out = out.absolute()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as staging:
        staged = Path(staging, out.name)
        staged.mkdir()
        execute(notebook, out.with_name(f"{out.name}.ipynb"), {**parameters, "out": str(staged)})
        shutil.rmtree(out, ignore_errors=True)
        staged.rename(out)


def execute(notebook: Path, executed: Path, parameters: dict[str, Any]) -> None:
    import papermill  # slow to import, and not needed to read a notebook's parameters
    from nbclient.exceptions import DeadKernelError
    from traitlets.config import Config

    os.environ.update(KERNEL_ENVIRONMENT)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as sockets:
        # Kernels that start together can pick the same TCP port, so each gets its own socket files.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}})
        try:
            papermill.execute_notebook(
                notebook.absolute(),
                executed,
                parameters,
                kernel_name="python3",
                cwd=notebook.absolute().parent,
                progress_bar=False,
                request_save_on_cell_execute=False,
                config=config,
                extra_arguments=["--log-level=CRITICAL"],  # or it reports its own shutdown as an error
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == InputError.__name__:
                raise InputError(error.evalue) from None
            raise ReproError(
                f"{notebook} failed in cell [{error.exec_count}] with {error.ename}: "
                f"{error.evalue}\nThe traceback is in {os.path.relpath(executed)}."
            ) from None
        except DeadKernelError:
            raise ReproError(f"The kernel died while running {notebook}. Was memory short?") from None
        # papermill takes Ctrl-C or sys.exit() in a cell for a normal end, with the later cells not run.
    cells = json.loads(executed.read_bytes())["cells"]
    if any(cell["metadata"]["papermill"]["status"] != "completed" for cell in cells):
        raise ReproError(f"{notebook} stopped before its last cell. See {os.path.relpath(executed)}.")
