"""A real Hadoop cluster on 127.0.0.1, with each daemon in a JVM of its own.

Only the user who starts it can use it. Its folder is private, and each JVM that listens has the agent
`repro.Loopback`, which closes other users' connections.
"""

import contextlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from repro.collect.jobs.benchmarks.build import CLUSTER_PROJECT, JAR_NAME, build, java
from repro.collect.jobs.hadoop.conf import write_site
from repro.collect.jobs.processes import read_log
from repro.collect.logs.web import fetch
from repro.errors import ReproError

TIMEOUT_S = 240
POLL_S = 0.3
MAX_ERROR_CHARACTERS = 400
HADOOP = "org.apache.hadoop"
DAEMONS = {
    "namenode": f"{HADOOP}.hdfs.server.namenode.NameNode",
    "datanode": f"{HADOOP}.hdfs.server.datanode.DataNode",
    "resourcemanager": f"{HADOOP}.yarn.server.resourcemanager.ResourceManager",
    "nodemanager": f"{HADOOP}.yarn.server.nodemanager.NodeManager",
    "historyserver": f"{HADOOP}.mapreduce.v2.hs.JobHistoryServer",
}
# Apache's launch scripts are not among its jars. This one stands in for them, for the commands that it names.
LAUNCHER = """#!/bin/sh
conf=${{HADOOP_CONF_DIR:-{folder}/conf}}
if [ "$1" = --config ]; then conf=$2; shift 2; fi
path="$conf:{folder}/lib/*"
command=$1; [ $# = 0 ] || shift
case $command in
    classpath) echo "$path"; exit ;;
    jar) set -- {hadoop}.util.RunJar "$@" ;;
    fs) set -- {hadoop}.fs.FsShell "$@" ;;
    version) set -- {hadoop}.util.VersionInfo "$@" ;;
    job) set -- {hadoop}.mapred.JobClient "$@" ;;
    node) set -- {hadoop}.yarn.client.cli.NodeCLI "$@" ;;
    application) set -- {hadoop}.yarn.client.cli.ApplicationCLI application "$@" ;;
    *) echo "Choose from: jar, fs, job, node, application, classpath, version." >&2; exit 2 ;;
esac
exec {java} {flags} -Djava.io.tmpdir={folder}/tmp -cp "$path" "$@"
"""

PORTS = ["hdfs", "hdfs_web", "rm", "scheduler", "tracker", "rm_web", "history", "history_web"]
ANY_PORT = "127.0.0.1:0"
# With these sizes each NodeManager runs one task, and may host the application master too.
NODE_MB = 1536
TASK_MB = 1024
MASTER_MB = 512
NODE_VCORES = 2
SPARK_OVERHEAD_MB = 128  # the part of a container that is not heap
# For all but the tasks, whose JVMs are left as Hadoop starts them.
JVM_FLAGS = [
    "-Djava.net.preferIPv4Stack=true",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
]
LOG4J = """log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
"""


class LoopbackCluster:
    """HDFS, a ResourceManager, NodeManagers and a history server, running for the length of a `with` block.

    `nodes` is the number of NodeManagers. The daemons also end if this process dies. No file is kept.

    Attributes:
        folder: the temporary folder with its commands, configuration, data and logs.
        url: the ResourceManager's web address.
        history_url: the JobHistory Server's web address.
    """

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._idle_ports: set[int] = set()  # of the NodeManagers that may take no work
        self._reservations = contextlib.ExitStack()

    def __enter__(self) -> Self:
        built = build(CLUSTER_PROJECT)
        self.folder = Path(tempfile.mkdtemp(prefix="repro-cluster-"))  # which only its owner can enter
        try:
            self._ports = {name: self._reservations.enter_context(reserved_port()) for name in PORTS}
            self.url = f"http://127.0.0.1:{self._ports['rm_web']}"
            self.history_url = f"http://127.0.0.1:{self._ports['history_web']}"
            self._write_files(built)
            self._start_daemons()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in self._daemons.values():
            daemon.kill()
            daemon.wait()
        # Containers leave their NodeManager's process group, so they are found by their working folder.
        for process in psutil.process_iter(["cwd"]):
            with contextlib.suppress(psutil.Error):
                is_inside = (process.info["cwd"] or "").startswith(f"{self.folder}/nodemanager")
                if is_inside and "CONTAINER_ID" in process.environ():
                    process.kill()
        self._reservations.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def environment(self) -> dict[str, str]:
        """The environment variables under which `hadoop` and `spark-submit` mean this cluster."""
        return {
            "PATH": f"{self.folder}/bin:{os.environ['PATH']}",
            "HADOOP_CONF_DIR": f"{self.folder}/conf",
            "SPARK_CONF_DIR": f"{self.folder}/conf",
        }

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Make `hadoop` mean this cluster for this process, while the block runs."""
        before = dict(os.environ)
        os.environ.update(self.environment())
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)

    def resize(self, nodes: int) -> None:
        """Let only this number of NodeManagers take work. The others stay up, and offer no memory."""
        listed = json.loads(fetch(f"{self.url}/ws/v1/cluster/nodes"))["nodes"]["node"]
        node_ids = sorted(node["id"] for node in listed)
        for node_id in node_ids[:nodes]:
            self._set_resources(node_id, NODE_MB, NODE_VCORES)
        for node_id in node_ids[nodes:]:
            self._set_resources(node_id, 0, 0)
        self._idle_ports = {int(node_id.rpartition(":")[2]) for node_id in node_ids[nodes:]}
        self._wait_for("the new size", lambda: self._metrics()["availableMB"] == nodes * NODE_MB)

    def daemons_at_work(self) -> list[psutil.Process]:
        """The daemons' processes, without the NodeManagers that `resize` has left idle."""
        self.require_live_daemons()
        processes = [psutil.Process(daemon.pid) for daemon in self._daemons.values()]
        return [process for process in processes if not _listening_ports(process) & self._idle_ports]

    def _set_resources(self, node_id: str, memory_mb: int, vcores: int) -> None:
        option = (
            f"<resourceOption><resource><memory>{memory_mb}</memory><vCores>{vcores}</vCores></resource>"
            "<overCommitTimeout>-1</overCommitTimeout></resourceOption>"
        )
        fetch(f"{self.url}/ws/v1/cluster/nodes/{node_id}/resource", xml=option)

    def _write_files(self, built: Path) -> None:
        folder = self.folder
        for name in (
            "bin",
            "logs",
            "tmp",
            "conf/webapps/static",
            "conf/webapps/hdfs",
            "conf/webapps/datanode",
        ):
            (folder / name).mkdir(parents=True)
        # Hadoop fails on spaces in a path, so the jars are linked into the cluster's own folder.
        (folder / "lib").symlink_to(built / "dependency")
        (folder / JAR_NAME).symlink_to(built / JAR_NAME)
        for name, properties in _site_files(folder, self._ports).items():
            write_site(folder / "conf" / name, properties)
        (folder / "conf/log4j.properties").write_text(LOG4J)
        (folder / "conf/spark-defaults.conf").write_text(_spark_defaults(folder))
        launcher = LAUNCHER.format(
            hadoop=HADOOP, folder=folder, java=shlex.quote(java()), flags=" ".join(JVM_FLAGS)
        )
        for name in ("hadoop", "yarn", "mapred"):
            (folder / "bin" / name).write_text(launcher)
            (folder / "bin" / name).chmod(0o755)

    def _start_daemons(self) -> None:
        self._start("namenode", "-format", "-nonInteractive").wait()
        for daemon in ("namenode", "resourcemanager", "datanode"):
            self._start(daemon)
        for number in range(1, self.nodes + 1):
            self._start("nodemanager", name=f"nodemanager{number}")
        self._wait_for("HDFS", self._count_data_nodes)
        self._start("historyserver")
        self._wait_for("the NodeManagers", lambda: self._metrics()["activeNodes"] == self.nodes)
        self._wait_for("the history server", lambda: fetch(f"{self.history_url}/ws/v1/history/info"))

    def _start(self, daemon: str, *arguments: str, name: str = "") -> subprocess.Popen[bytes]:
        """Start one of DAEMONS. `name` tells several of one kind apart."""
        name = name or daemon
        folder = self.folder
        command = [java(), *JVM_FLAGS, *_listener_flags(folder), f"-Djava.io.tmpdir={folder}/tmp"]
        command += [f"-Ddaemon.folder={folder}/{name}", f"-Dyarn.log.dir={folder}/logs", "-Xmx512m"]
        command += ["-cp", f"{folder}/conf:{folder}/lib/*", DAEMONS[daemon], *arguments]
        homes = {"JAVA_HOME": str(Path(java()).resolve().parents[1]), "HADOOP_HOME": str(folder)}
        with self._log_of(name).open("ab") as log:
            self._daemons[name] = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | self.environment() | homes,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        return self._daemons[name]

    def _log_of(self, name: str) -> Path:
        return self.folder / f"logs/{name}.log"

    def _metrics(self) -> Mapping[str, Any]:
        return json.loads(fetch(f"{self.url}/ws/v1/cluster/metrics"))["clusterMetrics"]

    def _count_data_nodes(self) -> int:
        query = "qry=Hadoop:service=NameNode,name=FSNamesystemState"
        reply = json.loads(fetch(f"http://127.0.0.1:{self._ports['hdfs_web']}/jmx?{query}"))
        return reply["beans"][0]["NumLiveDataNodes"]

    def _wait_for(self, what: str, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:
            self.require_live_daemons()
            with contextlib.suppress(ReproError, LookupError):  # a daemon that is starting answers badly
                if is_ready():
                    return
            time.sleep(POLL_S)
        raise ReproError(f"Gave up waiting for {what} after {TIMEOUT_S} s. Is the machine short of memory?")

    def require_live_daemons(self) -> None:
        """Raise ReproError, with the cause from its log, if a daemon has ended."""
        for name, daemon in self._daemons.items():
            if daemon.poll() is not None:
                lines = read_log(self._log_of(name)).splitlines()
                error_lines = [line for line in lines if "Exception" in line or "Error" in line]
                cause = (error_lines or lines or [""])[-1]
                raise ReproError(f"The cluster's {name} ended: {cause[:MAX_ERROR_CHARACTERS]}")


def _listening_ports(process: psutil.Process) -> set[int]:
    return {each.laddr.port for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A port on 127.0.0.1 for a server that starts inside the block.

    A port that is merely free may go to whoever asks for any port, as most of the daemons do. Linux hands out no
    port that is bound, and lets a server that names it share it with a socket that does not listen.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _listener_flags(folder: Path) -> list[str]:
    """For each JVM that listens. The agent keeps it on 127.0.0.1 and to our user, and ends it with this process."""
    return [
        f"-javaagent:{folder / JAR_NAME}={os.getpid()},{os.geteuid()}",
        "-Djava.net.preferIPv4Stack=true",
        "-Dio.netty.transport.noNative=true",  # Netty's own sockets would get past the agent.
    ]


def _site_files(folder: Path, ports: Mapping[str, int]) -> dict[str, dict[str, object]]:
    """The properties of each configuration file, given a port for each name in PORTS."""
    address = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    return {
        "core-site.xml": {
            "fs.defaultFS": f"hdfs://{address['hdfs']}",
            "hadoop.tmp.dir": folder / "tmp",
            "ipc.client.connect.retry.interval": 300,
        },
        "hdfs-site.xml": {
            "dfs.replication": 1,
            "dfs.namenode.http-address": address["hdfs_web"],
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.datanode.address": ANY_PORT,
            "dfs.datanode.http.address": ANY_PORT,
            "dfs.datanode.ipc.address": ANY_PORT,
        },
        "yarn-site.xml": {
            "yarn.resourcemanager.hostname": "127.0.0.1",
            "yarn.resourcemanager.address": address["rm"],
            "yarn.resourcemanager.scheduler.address": address["scheduler"],
            "yarn.resourcemanager.resource-tracker.address": address["tracker"],
            "yarn.resourcemanager.admin.address": ANY_PORT,
            "yarn.resourcemanager.webapp.address": address["rm_web"],
            "yarn.webapp.enable-rest-app-submissions": "false",  # A page in our browser connects as us.
            "yarn.node-attribute.fs-store.root-dir": f"file://{folder}/tmp/node-attributes",
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
            "yarn.resourcemanager.connect.max-wait.ms": 60_000,
            "yarn.resourcemanager.connect.retry-interval.ms": 1000,
            "yarn.scheduler.minimum-allocation-mb": MASTER_MB,
            "yarn.scheduler.include-port-in-node-name": "true",
            "yarn.nodemanager.hostname": "127.0.0.1",
            "yarn.nodemanager.address": ANY_PORT,
            "yarn.nodemanager.localizer.address": ANY_PORT,
            "yarn.nodemanager.webapp.address": ANY_PORT,
            "yarn.nodemanager.local-dirs": "${daemon.folder}/local",
            "yarn.nodemanager.log-dirs": "${daemon.folder}/logs",
            "yarn.nodemanager.aux-services": "mapreduce_shuffle",
            "yarn.nodemanager.resource.memory-mb": NODE_MB,
            "yarn.nodemanager.resource.cpu-vcores": NODE_VCORES,
            "yarn.nodemanager.container-monitor.enabled": "false",
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            "yarn.application.classpath": f"{folder}/conf,{folder}/lib/*",
        },
        "capacity-scheduler.xml": {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
            "yarn.scheduler.capacity.node-locality-delay": -1,
        },
        "mapred-site.xml": {
            "mapreduce.framework.name": "yarn",
            "mapreduce.application.classpath": f"{folder}/conf,{folder}/lib/*",
            "mapreduce.jobhistory.address": address["history"],
            "mapreduce.jobhistory.webapp.address": address["history_web"],
            "mapreduce.jobhistory.admin.address": ANY_PORT,
            "mapreduce.shuffle.port": 0,
            "yarn.app.mapreduce.am.resource.mb": MASTER_MB,
            "yarn.app.mapreduce.am.command-opts": "-Xmx384m",
            "yarn.app.mapreduce.am.admin-command-opts": " ".join([*JVM_FLAGS, *_listener_flags(folder)]),
            "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
            "mapreduce.map.memory.mb": TASK_MB,
            "mapreduce.reduce.memory.mb": TASK_MB,
            # With so few slots, a reducer that waits or a spare attempt would only keep a mapper out.
            "mapreduce.job.reduce.slowstart.completedmaps": 1,
            "mapreduce.map.speculative": "false",
            "mapreduce.reduce.speculative": "false",
        },
    }


def _spark_defaults(folder: Path) -> str:
    """The spark-defaults.conf with which each NodeManager has room for one executor and the application master."""
    flags = " ".join([*JVM_FLAGS, *_listener_flags(folder)])
    properties = {
        "spark.master": "yarn",
        "spark.yarn.jars": "local:${env:SPARK_HOME}/jars/*",  # or each run would copy them all to HDFS
        "spark.yarn.am.memory": f"{MASTER_MB - SPARK_OVERHEAD_MB}m",
        "spark.yarn.am.memoryOverhead": f"{SPARK_OVERHEAD_MB}m",
        "spark.yarn.am.extraJavaOptions": flags,
        "spark.executor.memory": f"{TASK_MB - SPARK_OVERHEAD_MB}m",
        "spark.executor.memoryOverhead": f"{SPARK_OVERHEAD_MB}m",
        "spark.executor.defaultJavaOptions": flags,  # A job's own extraJavaOptions do not replace these.
        "spark.driver.defaultJavaOptions": " ".join(_listener_flags(folder)),
        "spark.driver.host": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    return "".join(f"{name} {value}\n" for name, value in properties.items())
