"""`repro new`. It needs no checkout, because the package carries the notebooks."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from repro.cli import options


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    parser = options.command(commands, "new", "make a working copy of the notebook for your own job", run)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--lessons", action="store_true", help="copy the students' lessons instead")


def run(args: argparse.Namespace) -> None:
    """Copy the notebooks, and say which one to open."""
    from repro.cli.working_copies import copy_job_notebook, copy_lessons

    copy = copy_lessons if args.lessons else copy_job_notebook
    notebook = copy(args.folder.expanduser())
    print(f"Open {notebook} in Jupyter.")
    if not find_spec("jupyterlab"):
        print(
            'JupyterLab comes with the extra "lab", or by: pip install jupyterlab ipywidgets', file=sys.stderr
        )
