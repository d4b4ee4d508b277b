"""A real Spark standalone master with two workers, and a real history server, on loopback."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyspark

from repro.collect.jobs.hadoop.loopback_cluster import reserved_port
from repro.collect.logs.web import WebError, fetch

HOME = Path(pyspark.__file__).parent
ENVIRONMENT = {
    "SPARK_HOME": str(HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "PATH": f"{HOME / 'bin'}:{os.environ['PATH']}",
}


@contextlib.contextmanager
def standalone(folder):
    """Yields the master's URL. Each worker offers four cores, whatever the machine has."""
    reservations = contextlib.ExitStack()
    port, web, *others = (reservations.enter_context(reserved_port()) for _ in range(4))
    url, started = f"spark://127.0.0.1:{port}", []
    commands = [["master.Master", "--port", port, "--webui-port", web]] + [
        [
            "worker.Worker",
            "--cores",
            4,
            "--memory",
            "2g",
            "--webui-port",
            own,
            "--work-dir",
            folder / str(own),
            url,
        ]
        for own in others
    ]
    environment = os.environ | ENVIRONMENT | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    try:
        with (folder / "spark.log").open("w") as log:
            for name, *words in commands:
                command = [
                    HOME / "bin/spark-class",
                    f"org.apache.spark.deploy.{name}",
                    "--host",
                    "127.0.0.1",
                    *words,
                ]
                started.append(
                    psutil.Popen(
                        list(map(str, command)), env=environment, stdout=log, stderr=subprocess.STDOUT
                    )
                )
        deadline = time.monotonic() + 180
        while _workers(web) < 2:
            assert time.monotonic() < deadline, (folder / "spark.log").read_text()
            time.sleep(0.5)
        yield url
    finally:
        for daemon in started:
            with contextlib.suppress(psutil.Error):
                for process in [*daemon.children(recursive=True), daemon]:
                    process.kill()
            daemon.wait()
        reservations.close()


@contextlib.contextmanager
def history_server(events, count):
    """Yields the server's URL, once it lists `count` applications of the folder `events`."""
    reservation = contextlib.ExitStack()
    port = reservation.enter_context(reserved_port())
    url = f"http://127.0.0.1:{port}"
    options = (
        f"-XX:TieredStopAtLevel=1 -Dspark.history.ui.port={port} -Dspark.history.fs.logDirectory={events}"
    )
    command = [HOME / "bin/spark-class", "org.apache.spark.deploy.history.HistoryServer"]
    log_path = events.with_name("history.log")
    with log_path.open("w") as log:
        environment = os.environ | ENVIRONMENT | {"SPARK_HISTORY_OPTS": options}
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 180
        while _applications(url) < count:
            assert time.monotonic() < deadline, log_path.read_text()
            time.sleep(0.5)
        yield url
    finally:
        server.kill()
        server.wait()
        reservation.close()


def _applications(url):
    try:
        return len(json.loads(fetch(f"{url}/api/v1/applications")))
    except (WebError, ValueError):
        return 0


def _workers(port):
    try:
        return json.loads(fetch(f"http://127.0.0.1:{port}/json/"))["aliveworkers"]
    except (WebError, ValueError):
        return 0
