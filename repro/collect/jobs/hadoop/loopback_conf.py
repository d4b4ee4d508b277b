"""The configuration of the cluster on loopback."""

from collections.abc import Mapping, Sequence
from pathlib import Path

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


def site_files(
    folder: Path, ports: Mapping[str, int], daemon_flags: Sequence[str]
) -> dict[str, dict[str, object]]:
    """The properties of each configuration file.

    Args:
        folder: the cluster's folder.
        ports: a port for each name in PORTS.
        daemon_flags: the JVM flags of whatever listens on a port, as an application master does.
    """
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
            "yarn.app.mapreduce.am.admin-command-opts": " ".join(daemon_flags),
            "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
            "mapreduce.map.memory.mb": TASK_MB,
            "mapreduce.reduce.memory.mb": TASK_MB,
            # With so few slots, a reducer that waits or a spare attempt would only keep a mapper out.
            "mapreduce.job.reduce.slowstart.completedmaps": 1,
            "mapreduce.map.speculative": "false",
            "mapreduce.reduce.speculative": "false",
        },
    }


def spark_defaults(daemon_flags: Sequence[str]) -> str:
    """The spark-defaults.conf with which each NodeManager has room for one executor and the application master.

    Args:
        daemon_flags: the JVM flags of whatever listens on a port.
    """
    flags = " ".join(daemon_flags)
    properties = {
        "spark.master": "yarn",
        "spark.yarn.jars": "local:${env:SPARK_HOME}/jars/*",  # or each run would copy them all to HDFS
        "spark.yarn.am.memory": f"{MASTER_MB - SPARK_OVERHEAD_MB}m",
        "spark.yarn.am.memoryOverhead": f"{SPARK_OVERHEAD_MB}m",
        "spark.yarn.am.extraJavaOptions": flags,
        "spark.executor.memory": f"{TASK_MB - SPARK_OVERHEAD_MB}m",
        "spark.executor.memoryOverhead": f"{SPARK_OVERHEAD_MB}m",
        "spark.executor.extraJavaOptions": flags,
        "spark.driver.host": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    return "".join(f"{name} {value}\n" for name, value in properties.items())
