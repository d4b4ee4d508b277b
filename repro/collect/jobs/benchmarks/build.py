"""Build the Java jobs, and the daemons of a cluster, with Maven: once for each version of their source."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from repro.errors import ReproError
from repro.files import cache_folder

logger = logging.getLogger(__name__)

JOBS_PROJECT = Path(__file__).with_name("java")
CLUSTER_PROJECT = Path(__file__).with_name("cluster")
MANIFESTS = {
    JOBS_PROJECT: "Main-Class: repro.Driver\n",
    CLUSTER_PROJECT: "Premain-Class: repro.Loopback\nCan-Redefine-Classes: true\n",
}
JAR_NAME = "repro.jar"
MIN_JDK_VERSION = 17
MIN_CORES = 2
MAVEN_LINES_SHOWN = 5


def java(tool: str = "java") -> str:
    """The path of a tool of the JDK that Maven also uses: the one in JAVA_HOME, or else the first on PATH.

    It is empty if there is no such tool, which `why_unavailable` reports.
    """
    home = os.environ.get("JAVA_HOME")
    search_path = str(Path(home, "bin")) if home else None
    return shutil.which(tool, path=search_path) or ""


@cache
def why_unavailable() -> str | None:
    """Why this machine cannot run the Hadoop jobs, or None if it can."""
    if sys.platform != "linux":
        return "Measuring needs Linux, to pin cores and read the JVM's CPU clock. Use a Linux VM or WSL."
    if len(os.sched_getaffinity(0)) < MIN_CORES:
        return "Measuring needs two cores, and only one can be used here."
    missing = []
    if not java() or jdk_version() < MIN_JDK_VERSION:
        missing.append(f"a JDK ({MIN_JDK_VERSION} or newer)")
    if not shutil.which("mvn"):
        missing.append("Maven")
    if missing:
        return (
            f"Measuring needs {' and '.join(missing)}, not found on PATH or in JAVA_HOME. "
            "On Debian, install default-jdk-headless and maven; with conda, use environment.yml."
        )
    return None


def source_digest(project: Path = JOBS_PROJECT) -> str:
    """A digest of a Maven project's source. It changes with any edit."""
    files = [project / "pom.xml", *sorted(project.glob("src/**/*.java"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def build(project: Path = JOBS_PROJECT) -> Path:
    """Build a Maven project, unless the user's cache has a build of the same source.

    The folder that it returns holds the compiled classes/, a jar of them, and their dependency/ jars.
    """
    reason = why_unavailable()
    if reason:
        raise ReproError(reason)
    name = "jobs" if project == JOBS_PROJECT else project.name
    built = cache_folder() / f"{name}-{source_digest(project)}"
    if built.exists():
        return built
    built.parent.mkdir(parents=True, exist_ok=True)
    # Two runs of Maven at once can damage each other's downloads.
    with FileLock(built.with_name("maven.lock")):
        if built.exists():  # another process built it while this one waited
            return built
        logger.info("Building the Hadoop %s with Maven (first time only).", name)
        with tempfile.TemporaryDirectory(dir=built.parent) as folder:
            shutil.copytree(project, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target"))
            _run_maven(folder, name)
            target = Path(folder, "target")
            _write_jar(target, MANIFESTS[project])
            target.rename(built)
    return built


def class_path(built: Path) -> str:
    """The Java class path of a folder that `build` returned."""
    return f"{built}/classes:{built}/dependency/*"


def jdk_version() -> int:
    """The compiler's major version, or 0 if there is no compiler."""
    if not java("javac"):
        return 0
    process = subprocess.run([java("javac"), "-version"], capture_output=True, text=True, check=False)
    match = re.search(r"javac (\d+)", process.stdout)
    return int(match[1]) if match else 0


def _run_maven(folder: str, name: str) -> None:
    command = ["mvn", "--batch-mode", "--quiet", "compile", "dependency:copy-dependencies"]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if process.returncode:
        lines = (process.stdout + process.stderr).strip().splitlines()
        output = "\n".join(lines[:MAVEN_LINES_SHOWN])
        raise ReproError(
            f"Maven could not build the Hadoop {name} (it needs JDK 17+ and a network):\n{output}"
        )


def _write_jar(built: Path, manifest: str) -> None:
    with zipfile.ZipFile(built / JAR_NAME, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\n{manifest}")
        for path in built.glob("classes/**/*.class"):
            jar.write(path, path.relative_to(built / "classes"))
        # Hadoop puts a job jar's lib/ on the class path of its tasks.
        for path in built.glob("dependency/hadoop-mapreduce-examples*"):
            jar.write(path, f"lib/{path.name}")
