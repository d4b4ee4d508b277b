"""A copy of the checkout in which a test can run make."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Checkout:
    def __init__(self, root):
        self.root = root
        for name in ("repro", "data", "notebooks"):
            shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("Makefile", "README.md", "pyproject.toml", "requirements.lock"):
            shutil.copy2(ROOT / name, root)
        # It borrows the tests' own environment.
        python = root / ".venv/bin/python"
        python.parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o755)
        (root / ".venv/ready").touch()

    def start(self, *arguments):
        """make, as a terminal would start it: in a process group of its own."""
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MAKE", "REPRO_")) or name == "REPRO_DATASETS"
        }
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "process_group": 0}
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored under `make test &`
        try:
            return subprocess.Popen(["make", *arguments], cwd=self.root, env=env, **options)
        finally:
            signal.signal(signal.SIGINT, inherited)

    def make(self, *arguments, fails=False):
        """What make printed, once it has ended as expected."""
        process = self.start(*arguments)
        said = process.communicate(timeout=900)[0]
        assert bool(process.returncode) == fails, said
        assert "Traceback" not in said
        return said

    def files(self, folder):
        return {path: path.read_bytes() for path in (self.root / folder).rglob("*") if path.is_file()}
