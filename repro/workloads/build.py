"""Compile the Java jobs with Maven, once for each version of their source."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from repro.errors import ReproError

SOURCE = Path(__file__).parent / "java"


def java() -> str | None:
    """The java that Maven also uses: JAVA_HOME's, or else the first on PATH."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=str(Path(home, "bin")) if home else None)


def why_unavailable() -> str | None:
    """Why this machine cannot run the Hadoop jobs, if it cannot."""
    if sys.platform != "linux":
        return "Measuring needs Linux, to pin cores and read the JVM's CPU clock. Use a Linux VM or WSL."
    tools = {"a JDK (17 or newer)": java(), "Maven": shutil.which("mvn")}
    if missing := [name for name, path in tools.items() if not path]:
        return (
            f"Measuring needs {' and '.join(missing)}, not found on PATH or in JAVA_HOME. "
            "On Debian, install default-jdk-headless and maven; with conda, use environment.yml."
        )
    return None


def source_digest() -> str:
    files = [SOURCE / "pom.xml", *sorted(SOURCE.glob("src/**/*.java"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def build() -> Path:
    """The folder, in the user's cache, with the compiled `classes` and their `dependency` jars."""
    if reason := why_unavailable():
        raise ReproError(reason)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mapreduce-repro"
    built = cache / f"jobs-{source_digest()}"
    if not built.exists():
        print("Building the Hadoop jobs with Maven (first time only).", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            shutil.copytree(SOURCE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target"))
            _maven(folder)
            if not built.exists():  # another process may have built it meanwhile
                Path(folder, "target").rename(built)
    return built


def _maven(folder: str) -> None:
    command = ["mvn", "--batch-mode", "--quiet", "compile", "dependency:copy-dependencies"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        said = "\n".join((done.stdout + done.stderr).strip().splitlines()[:5])
        raise ReproError(f"Maven could not build the Hadoop jobs (it needs JDK 17+ and a network):\n{said}")
