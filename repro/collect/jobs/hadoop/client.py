"""A cluster as its own `hadoop` and `yarn` commands reach it, with whatever login they use."""

import re
import subprocess
import warnings
from functools import cached_property
from pathlib import Path

from repro.collect.jobs.hadoop.site_files import read_site
from repro.collect.jobs.processes import find_program, last_error_line
from repro.errors import CleanupWarning, InputError, ReproError

TIMEOUT_S = 300
RUNNING_NODE = re.compile(r"^\s*\S+:\d+\s+RUNNING\s", re.MULTILINE)
# What a client logs. The group is the number that a job's id and its application's id share.
SUBMITTED_APPLICATION = re.compile(r"Submitted application application_(\d+_\d+)")


class HadoopClient:
    """Runs the `hadoop` and `yarn` commands on PATH or in HADOOP_HOME.

    Attributes:
        hadoop: the path of the `hadoop` command.
        yarn: the path of the `yarn` command.
    """

    def __init__(self) -> None:
        how_to_get_it = "Run this where you submit jobs, or start a cluster here with `make cluster`."
        self.hadoop = find_program("hadoop", "HADOOP_HOME", how_to_get_it)
        self.yarn = find_program("yarn", "HADOOP_HOME", how_to_get_it)

    @cached_property
    def conf_folder(self) -> Path:
        """The folder of configuration files, which is on Hadoop's class path."""
        class_path = _run(self.hadoop, "classpath").strip().splitlines()[-1]
        for entry in class_path.split(":"):
            if Path(entry, "core-site.xml").is_file():
                return Path(entry).absolute()
        raise InputError("No folder of `hadoop classpath` has a core-site.xml. Set HADOOP_CONF_DIR.")

    def read_conf(self, file_name: str) -> dict[str, str]:
        """The properties in one of the client's configuration files, such as core-site.xml."""
        return read_site(self.conf_folder / file_name)

    def version(self) -> str:
        """Hadoop's version, such as 3.5.0."""
        return _run(self.hadoop, "version").split()[1]

    def count_nodes(self) -> int:
        """The number of running NodeManagers."""
        return len(RUNNING_NODE.findall(_run(self.yarn, "node", "-list")))

    def fs(self, *arguments: str) -> str:
        """Run `hadoop fs` with these arguments, and return what it prints."""
        return _run(self.hadoop, "fs", *arguments)

    def kill(self, number: str) -> None:
        """Kill an application, or warn that it may still be running.

        Args:
            number: its id without the prefix, such as 1700000000000_0001.
        """
        application = f"application_{number}"
        try:
            _run(self.yarn, "application", "-kill", application)
        except ReproError as error:
            if "doesn't exist" not in str(error):
                warnings.warn(f"{application} may still be running. {error}", CleanupWarning, stacklevel=2)


def _run(program: str, *arguments: str) -> str:
    short_command = f"`{Path(program).name} {' '.join(arguments[:2])}`"
    try:
        process = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ReproError(f"{short_command} gave no answer in {TIMEOUT_S} s. Is the cluster up?") from None
    if process.returncode:
        output = (process.stdout + process.stderr).decode(errors="replace")
        raise ReproError(f"{short_command} failed: {last_error_line(output)}")
    return process.stdout.decode(errors="replace")
