"""The user's own command, with each run's values in place of its placeholders. No shell reads them."""

import json
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from repro.errors import InputError, ReproError, choices

PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")  # {{name}} is {name} itself
OUTPUT = "output"  # a new path for each run, removed after it


class Command:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)

    def identity(self) -> list[str]:
        """What tells this command's runs from another's."""
        return self.words

    def check(self, names: Mapping[str, Sequence[str]]) -> None:
        """A misspelt name would measure one setting under many labels."""
        used = {match[2] for word in self.words for match in PLACEHOLDER.finditer(word)} - {None, OUTPUT}
        for name in sorted(used - set(names)):
            raise InputError(
                f"The grid has no {name} for {{{name}}}. Write {{{{{name}}}}} to keep braces. {choices(name, names)}"
            )
        for name in names:
            if name not in used and not self.takes(name):
                raise InputError(f"The grid has {name}, but the command has no {{{name}}} to take it.")

    def takes(self, name: str) -> bool:
        """Whether it passes this value on without a placeholder."""
        return False

    def arguments(self, values: Mapping[str, str], scratch: Path) -> list[str]:
        filled = {OUTPUT: str(scratch / OUTPUT), **values}
        return [
            PLACEHOLDER.sub(lambda m: f"{{{m[1]}}}" if m[1] else filled[m[2]], word) for word in self.words
        ]

    def run(self, values: Mapping[str, str], timeout_s: float) -> dict[str, Any]:
        """The run's columns. One that fails or hangs is a run too, with blank times."""
        with tempfile.TemporaryDirectory(prefix="repro-") as scratch, Path(scratch, "log").open("w+b") as log:
            arguments = self.arguments(values, Path(scratch))
            found = _supervised(arguments, timeout_s, log)
            log.seek(max(0, log.seek(0, 2) - 20_000))
            said = [
                line.strip() for line in log.read().decode(errors="replace").splitlines() if line[:1].strip()
            ]
        if "unstartable" in found:
            raise InputError(
                f'Cannot run "{arguments[0]}": {found["unstartable"]}. Give each argument as a word of its own.'
            )
        if found["code"] is None:
            return {"status": "killed", "error": f"still running after {timeout_s:g} s"}
        if found["code"]:
            ending = f"signal {-found['code']}" if found["code"] < 0 else f"exit status {found['code']}"
            return {"status": "failed", "error": ending, "said": "".join(said[-1:])[:300]}
        if found["stragglers"]:
            warnings.warn(
                "The command left processes running, which were ended. It must wait for its work.",
                stacklevel=2,
            )
        return {
            "status": "succeeded",
            "runtime_s": round(found["runtime_s"], 4),
            "cpu_s": round(found["cpu_s"], 4),
        }


def _supervised(arguments: list[str], timeout_s: float, log: Any) -> dict[str, Any]:
    script = Path(__file__).with_name("supervisor.py")
    # In a session of its own, Ctrl-C cannot kill the command and pass for a failed run.
    with subprocess.Popen(
        [sys.executable, "-P", str(script), str(timeout_s), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
    ) as supervisor:
        reply = supervisor.stdout.read() if supervisor.stdout else b""
    if not reply:
        raise ReproError("The process that watches the command was ended from outside.")
    return json.loads(reply)
