"""Record the logs of data/logs/ again, on real Spark and YARN clusters within this machine.

    python benchmarks/recording/record.py FOLDER NAME...

A name is "mapreduce", one of `RECORDINGS` in spark_jobs.py, or one of `QUERIES` in queries.py.
It needs the extra "spark", a JDK and Maven. data/logs/README.md describes the jobs, and what is taken out.
"""

import getpass
import json
import lzma
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyspark
import zstandard
from queries import QUERIES
from spark_jobs import RECORDINGS
from time_slices import share_the_cores

from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster

HERE = Path(__file__).resolve().parent
SPARK_ENVIRONMENT = os.environ | {
    "SPARK_HOME": str(Path(pyspark.__file__).parent),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
}
EXECUTORS = [1, 2, 4]
NODES = 4  # each has one slot
MAP_MS = [27000, 42000, 33000, 24000, 48000, 30000, 36000, 27000]
SLOWSTART = "0.5"  # so that a reducer starts while maps still run
KEPT_PROPERTY = re.compile(
    r"spark\.(master|app\.name|executor\.(cores|memory)|sql\.(files|adaptive|shuffle)|dynamic)"
)


def without_names(text: str, folder: Path) -> str:
    """Replace this machine's folders, host and user. No number changes."""
    for path, name in {folder: "/data", Path(pyspark.__file__).parent: "/spark", HERE: "/jobs"}.items():
        text = text.replace(str(path), name)
    text = re.sub(rf"\b{re.escape(socket.gethostname())}\b", "localhost", text)
    return re.sub(rf'(?<=["/]){re.escape(getpass.getuser())}(?=["/])', "user", text)


def without_environment(line: str) -> str:
    """Of the event that lists the JVM's properties and class path, keep the job's own settings."""
    event = json.loads(line)
    properties = event.get("Spark Properties") or event.get("Properties")
    if not properties:
        return line
    if "Spark Properties" in event:
        kept = {name: value for name, value in properties.items() if KEPT_PROPERTY.match(name)}
        event = {"Event": event["Event"], "Spark Properties": kept}
    return json.dumps(event, separators=(",", ":"))


def save(text: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(text.encode()))
    print(path, flush=True)


def record_spark(out: Path, name: str) -> None:
    _, _, has_executors, all_cores = RECORDINGS[name]
    for batch in [[cores] for cores in all_cores] if has_executors else [all_cores]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, HERE / "spark_jobs.py", name, folder, *map(str, batch)]
            subprocess.run(command, cwd=folder, env=SPARK_ENVIRONMENT, check=True)
            for cores in batch:
                (path,) = Path(folder).glob(f"events/{cores}/*/events_*.zstd")
                save_event_log(path, Path(folder), out / name / f"{cores}_cores.xz")


def record_queries(out: Path, names: list[str]) -> None:
    """Run each query at each size, and with its fix at the largest."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, HERE / "queries.py", folder]
        subprocess.run(command, cwd=folder, env=SPARK_ENVIRONMENT, check=True)
        for name in names:
            runs = {out / "queries" / name / f"{count}_executors.xz": [str(count)] for count in EXECUTORS}
            if QUERIES[name].fix:
                runs[out / "fixed" / name / f"{EXECUTORS[-1]}_executors.xz"] = [str(EXECUTORS[-1]), "fix"]
            for target, words in runs.items():
                program = psutil.Popen([*command, name, *words], cwd=folder, env=SPARK_ENVIRONMENT)
                share_the_cores(program)
                if program.wait():
                    sys.exit(f"{name} failed.")
                (path,) = Path(folder).glob("events/*/events_*.zstd")
                save_event_log(path, Path(folder), target)
                shutil.rmtree(path.parent)


def save_event_log(path: Path, folder: Path, target: Path) -> None:
    with zstandard.open(path, "rt") as file:
        lines = [without_environment(line.rstrip()) + "\n" for line in file]
    save(without_names("".join(lines), folder), target)


def record_yarn(out: Path) -> None:
    with LoopbackCluster(NODES) as cluster, cluster.in_use():

        def run(*words: object, text: str | None = None) -> str:
            command = list(map(str, words))
            return subprocess.check_output(command, input=text, cwd=cluster.folder, text=True)

        run("javac", "-cp", run("hadoop", "classpath").strip(), "-d", "classes", HERE / "Sleep.java")
        run("jar", "cf", "sleep.jar", "-C", "classes", ".")
        run("hadoop", "fs", "-put", "-", "/times", text="".join(f"{ms}\n" for ms in MAP_MS))
        run("hadoop", "jar", "sleep.jar", "Sleep", "/times", SLOWSTART)
        time.sleep(30)  # the application master moves the history after the client has returned
        listing = run("hadoop", "fs", "-ls", "-R", "-C", "/tmp/hadoop-yarn/staging/history").split()
        (path,) = [each for each in listing if each.endswith(".jhist")]
        text = without_names(run("hadoop", "fs", "-cat", path), cluster.folder)
        save(text, out / "mapreduce" / f"{NODES}_slots.xz")


if __name__ == "__main__":
    if queries := [name for name in sys.argv[2:] if name in QUERIES]:
        record_queries(Path(sys.argv[1]), queries)
    for name in sys.argv[2:]:
        if name == "mapreduce":
            record_yarn(Path(sys.argv[1]))
        elif name not in QUERIES:
            record_spark(Path(sys.argv[1]), name)
