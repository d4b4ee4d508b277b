"""A real Spark standalone master with two workers, and a real history server, on loopback."""

import contextlib
import json
import os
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
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",  # A JVM that lives for seconds then needs far less CPU.
    "PYSPARK_PYTHON": sys.executable,
    "PATH": f"{HOME / 'bin'}:{os.environ['PATH']}",
}


@contextlib.contextmanager
def standalone(folder):
    """Yields the master's URL. Each worker offers four cores, whatever the machine has."""
    log = folder / "spark.log"
    with contextlib.ExitStack() as stack:
        port, web, *worker_webs = (stack.enter_context(reserved_port()) for _ in range(4))
        url = f"spark://127.0.0.1:{port}"
        words = f"master.Master --host 127.0.0.1 --port {port} --webui-port {web}"
        stack.enter_context(_daemon(words, log, SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false"))
        for own in worker_webs:
            words = f"worker.Worker --host 127.0.0.1 --cores 4 --memory 2g --webui-port {own}"
            stack.enter_context(_daemon(f"{words} --work-dir {folder}/{own} {url}", log))
        _wait_for(f"http://127.0.0.1:{web}/json/", lambda reply: reply["aliveworkers"] == 2, log)
        yield url


@contextlib.contextmanager
def history_server(events, count):
    """Yields the server's URL, once it lists `count` applications of the folder `events`."""
    log = events.with_name("history.log")
    with reserved_port() as port:
        url = f"http://127.0.0.1:{port}"
        options = f"-Dspark.history.ui.port={port} -Dspark.history.fs.logDirectory={events}"
        with _daemon("history.HistoryServer", log, SPARK_HISTORY_OPTS=options):
            _wait_for(f"{url}/api/v1/applications", lambda reply: len(reply) >= count, log)
            yield url


@contextlib.contextmanager
def _daemon(words, log, **variables):
    command = [HOME / "bin/spark-class", *f"org.apache.spark.deploy.{words}".split()]
    with log.open("a") as file:
        environment = os.environ | ENVIRONMENT | variables
        daemon = psutil.Popen(command, cwd=log.parent, env=environment, stdout=file, stderr=file)
    try:
        yield
    finally:
        with contextlib.suppress(psutil.Error):
            for process in [*daemon.children(recursive=True), daemon]:
                process.kill()
        daemon.wait()


def _wait_for(url, is_ready, log):
    deadline = time.monotonic() + 180
    while True:
        with contextlib.suppress(WebError, ValueError):
            if is_ready(json.loads(fetch(url))):
                return
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.5)
