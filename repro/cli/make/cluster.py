"""The step behind `make cluster`."""

import os
import signal
import sys
from pathlib import Path

from repro import files
from repro.cli.exits import command_context
from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster
from repro.errors import InputError

ENVIRONMENT_FILE = Path("build/cluster.env")
MAX_NODES = 16


def main() -> None:
    nodes = os.environ.get("REPRO_NODES") or "2"
    if not nodes.isdecimal() or not 1 <= int(nodes) <= MAX_NODES:
        raise InputError(f'NODES is "{nodes}". Give a whole number from 1 to {MAX_NODES}.')
    print(f"Starting HDFS, YARN with {nodes} NodeManagers, and a history server.", file=sys.stderr)
    with LoopbackCluster(int(nodes)) as cluster:
        lines = [f'PATH="{cluster.folder}/bin:$PATH"', f"HADOOP_CONF_DIR={cluster.folder}/conf"]
        lines.append(f"SPARK_CONF_DIR={cluster.folder}/conf")
        files.replace(ENVIRONMENT_FILE, "".join(f"export {line}\n" for line in lines))
        try:
            print(f"ResourceManager    {cluster.url}\nJobHistory Server  {cluster.history_url}")
            print(
                f"In another terminal, `. {ENVIRONMENT_FILE}` makes `hadoop` mean this cluster. Ctrl-C ends it.",
                flush=True,
            )
            signal.pause()
        finally:
            ENVIRONMENT_FILE.unlink(missing_ok=True)


if __name__ == "__main__":
    with command_context("The cluster and its files are gone."):
        main()
