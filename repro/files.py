"""Where the notebooks, the traces and the cache are; checksums; and writes that a crash cannot leave half done."""

import hashlib
import os
import shutil
from pathlib import Path

PAPERS = "notebooks/papers"
_ABOVE_PACKAGE = Path(__file__).parents[1]
# The folder with notebooks/ and data/: the checkout, or the one that an installed wheel puts beside the package.
ROOT = _ABOVE_PACKAGE if (_ABOVE_PACKAGE / PAPERS).is_dir() else _ABOVE_PACKAGE / "repro_bundle"
PARTIAL = ".partial"  # the suffix of a hidden file that `replace` is still writing


def in_clone() -> bool:
    """Tell whether the current folder is the top of a clone of this project."""
    return Path(PAPERS).is_dir() and Path("repro/reproduce.py").is_file()


def cache_folder() -> Path:
    """The absolute path of the folder for the package's downloads and builds. It may not exist yet."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return user_cache.absolute() / "mapreduce-repro"


def sha256(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_durably(path: Path, data: bytes, mode: str = "wb") -> None:
    """Overwrite a file or, with the mode "ab", append to it. Return only when the bytes are on the disk."""
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes | str) -> None:
    """Give a file its whole new content or, if that fails, leave it as it was.

    Its folder is created if needed, an existing file keeps its permissions, and a link stays a link. A pipe or a
    device is written to, never replaced. Text is written as UTF-8.
    """
    content = data.encode() if isinstance(data, str) else data
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    file = path.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}{PARTIAL}")
    try:
        write_durably(partial, content)
        if file.exists():
            shutil.copymode(file, partial)
        partial.replace(file)
    except OSError as error:
        if error.errno:  # the system names no file for a full disk, and else the hidden one
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
