"""Where the notebooks, the traces and the cache are; checksums; and writes that a crash cannot leave half done."""

import hashlib
import os
import shutil
from pathlib import Path

_ABOVE_PACKAGE = Path(__file__).parents[1]
# The folder with notebooks/ and data/: the checkout, or the one that an installed wheel puts beside the package.
ROOT = _ABOVE_PACKAGE if (_ABOVE_PACKAGE / "notebooks/papers").is_dir() else _ABOVE_PACKAGE / "repro_bundle"
PARTIAL = ".partial"  # the suffix of a hidden file that `replace` is still writing


def cache_folder() -> Path:
    """Name the folder for the package's downloads and builds.

    Returns:
        An absolute path below XDG_CACHE_HOME, or below ~/.cache. The folder may not exist yet.
    """
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return user_cache.absolute() / "mapreduce-repro"


def sha256(path: Path) -> str:
    """Compute a file's checksum.

    Args:
        path: the file.

    Returns:
        Its SHA-256, in hexadecimal.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_durably(path: Path, data: bytes, mode: str = "wb") -> None:
    """Write to a file, and return only when the bytes are on the disk.

    Args:
        path: the file.
        data: the bytes to write.
        mode: "wb" to overwrite the file, or "ab" to append to it.
    """
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes | str) -> None:
    """Give a file its whole new content or, if that fails, leave it as it was.

    Args:
        path: the file. Its folder is created if needed. An existing file keeps its permissions.
        data: the new content. Text is written as UTF-8.
    """
    content = data.encode() if isinstance(data, str) else data
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        write_durably(partial, content)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
