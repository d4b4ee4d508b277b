"""TRACES and PARAMS, and the work folder that follows from them."""

import hashlib
import os
import re
import shlex
from pathlib import Path

from repro.errors import InputError

SHIPPED = Path("build/shipped")


def traces() -> Path | None:
    return Path(text) if (text := os.environ.get("REPRO_TRACES")) else None


def parameters() -> dict[str, str]:
    params = os.environ.get("REPRO_PARAMS", "")
    try:
        return dict(word.split("=", 1) for word in shlex.split(params))
    except ValueError:
        raise InputError(f'PARAMS is "{params}". Write it like PARAMS="seed=1 level=0.8".') from None


def work_folder() -> Path:
    """Each choice of traces and parameters has its own, so that none overwrites another's results."""
    if not traces() and not parameters():
        return SHIPPED
    source = (traces() or Path("data")).expanduser().resolve()
    digest = hashlib.sha256(repr((source, sorted(parameters().items()))).encode()).hexdigest()[:6]
    return Path("build", f"{re.sub(r'[^a-zA-Z0-9_]+', '-', source.name)}-{digest}")
