"""Record the logs of data/logs/ again, on real Spark and YARN clusters within this machine.

    python benchmarks/recording/record.py FOLDER NAME...

A name is "mapreduce", or one of `RECORDINGS` in spark_jobs.py.
It needs the extra "spark", a JDK and Maven. data/logs/README.md describes the jobs, and what is taken out.
"""

import getpass
import json
import lzma
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyspark
import zstandard
from spark_jobs import RECORDINGS

from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster

HERE = Path(__file__).resolve().parent
NODES = 4  # each has one slot
MAP_MS = [27000, 42000, 33000, 24000, 48000, 30000, 36000, 27000]
SLOWSTART = "0.5"  # so that a reducer starts while maps still run
KEPT_PROPERTY = re.compile(
    r"spark\.(master|app\.name|executor\.(cores|memory)|sql\.(files|adaptive)|dynamic)"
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
    environment = os.environ | {
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    _, _, has_executors, all_cores = RECORDINGS[name]
    for batch in [[cores] for cores in all_cores] if has_executors else [all_cores]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, HERE / "spark_jobs.py", name, folder, *map(str, batch)]
            subprocess.run(command, cwd=folder, env=environment, check=True)
            for cores in batch:
                (path,) = Path(folder).glob(f"events/{cores}/*/events_*.zstd")
                with zstandard.open(path, "rt") as file:
                    lines = [without_environment(line.rstrip()) + "\n" for line in file]
                save(without_names("".join(lines), Path(folder)), out / name / f"{cores}_cores.xz")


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
    for name in sys.argv[2:]:
        if name == "mapreduce":
            record_yarn(Path(sys.argv[1]))
        else:
            record_spark(Path(sys.argv[1]), name)
