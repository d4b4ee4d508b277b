"""What `make reproduce` was asked for: which notebooks to run, on what traces, with what parameters.

TRACES and PARAMS come through the environment, so no shell reads them.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from repro import files
from repro.errors import InputError, choices
from repro.report.notebooks import declared_parameters
from repro.traces.folder import CHECKSUMS, find_campaigns

NOTEBOOKS = Path("notebooks/papers")
SHIPPED = Path("build/shipped")
RESERVED = {"traces", "out"}  # the parameters that make sets


def work_folder() -> Path:
    """Each choice of traces and parameters has its own, so that none overwrites another's results."""
    if not _traces() and not _parameters():
        return SHIPPED
    source = _source()
    digest = hashlib.sha256(repr((source, sorted(_parameters().items()))).encode()).hexdigest()[:6]
    return Path("build", f"{re.sub(r'[^a-zA-Z0-9_]+', '-', source.name)}-{digest}")


def requests() -> dict[Path, dict[str, Any]]:
    """Each notebook to run, with its parameters and a digest of its traces."""
    campaigns = find_campaigns(_source())
    for name, folder in campaigns.items():
        if not (NOTEBOOKS / name).is_dir():
            raise InputError(f'No notebook reads the "{name}" campaign in {folder}.')
    found = _with_parameters(
        n for n in NOTEBOOKS.glob("*/*.ipynb") if not _traces() or n.parent.name in campaigns
    )
    for notebook, request in found.items():
        if "traces" in declared_parameters(notebook):
            if not (campaign := campaigns.get(notebook.parent.name)):
                raise InputError(f"{notebook} needs the traces in data/{notebook.parent.name}. Restore them.")
            request["parameters"]["traces"] = str(campaign)
            request["digest"] = files.sha256(campaign / CHECKSUMS)
    return found


def validation_requests() -> dict[Path, dict[str, Any]]:
    return _with_parameters(Path("notebooks/validation").glob("*.ipynb"))


def _with_parameters(notebooks: Iterable[Path]) -> dict[Path, dict[str, Any]]:
    given, found, known = _parameters(), {}, set[str]()
    for notebook in sorted(notebooks):
        declared = declared_parameters(notebook)
        known |= (names := declared.keys() - RESERVED)
        own = {name: _cast(name, text, declared[name]) for name, text in given.items() if name in names}
        found[notebook] = {"parameters": own}
    for name in given.keys() - known:
        mend = choices(name, sorted(known))
        raise InputError(f'PARAMS names "{name}", which no notebook takes from it. {mend}')
    return found


def _traces() -> str:
    return os.environ.get("REPRO_TRACES", "")


def _source() -> Path:
    return Path(_traces() or "data").expanduser().resolve()


def _parameters() -> dict[str, str]:
    params = os.environ.get("REPRO_PARAMS", "")
    try:
        return dict(word.split("=", 1) for word in shlex.split(params))
    except ValueError:
        raise InputError(f'PARAMS is "{params}". Write it like PARAMS="seed=1 level=0.8".') from None


def _cast(name: str, text: str, default: Any) -> Any:
    """The text as a value of the default's type."""
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        return type(default)(text)
    except (ValueError, KeyError):
        raise InputError(f'PARAMS gives {name} "{text}", but it takes a value like {default!r}.') from None
