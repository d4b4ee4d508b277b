"""What every engine does: `run(job, settings, timeout_s)` gives a `RunResult`."""

import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.advise.plan.swapping import Odds
from repro.collect.jobs.job import INPUT, OUTPUT, Job, RunResult, Settings
from repro.collect.jobs.stores import Store
from repro.errors import InputError, choices

LOG_NAME = "log"  # the file, in a run's scratch folder, with all that the job printed
OWNER_ONLY = 0o600

GridValues = Mapping[str, Sequence[str]]


class InterruptedAfterRun(KeyboardInterrupt):
    """Ctrl-C came after the job had ended, so there is still a run to save.

    Attributes:
        result: what is known of the run.
    """

    def __init__(self, result: RunResult) -> None:
        super().__init__()
        self.result = result


class Engine(ABC):
    """A place where jobs run. A subclass must write `_run`. The other methods have defaults.

    Attributes:
        store: the file system that its jobs read.
        place: where it runs jobs, for the column `ran_on`. Times from one place say little about another.
        startup_s: the seconds that are paid for before each run starts.
        rents_machines: whether it launches and pays for a cluster for each run.
    """

    store: Store
    place: str
    startup_s = 0.0
    rents_machines = False

    def run(self, job: Job, settings: Settings, timeout_s: float, log: Path | None = None) -> RunResult:
        """Run a job once, and keep what it prints in `log`. A job that fails or hangs gives a result too.

        Raises:
            ReproError: the job could not be run or measured, so there is no run to record.
            InterruptedAfterRun: the user stopped the work that follows the job.
        """
        size = {"input_bytes": job.input.bytes} if job.input else {}
        with tempfile.TemporaryDirectory(prefix="repro-") as scratch:
            try:
                return self._run(job, settings, timeout_s, Path(scratch)).with_columns(size)
            except InterruptedAfterRun as interruption:
                raise InterruptedAfterRun(interruption.result.with_columns(size)) from None
            finally:
                if log:
                    _keep_log(Path(scratch, LOG_NAME), log)

    @abstractmethod
    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        """Do the work of `run`. `scratch` is an empty folder that is removed afterwards."""

    def check(self, job: Job, grid: GridValues) -> None:
        """Raise InputError if the job cannot run here with these values of its settings.

        A misspelt name must not pass, as it would measure one configuration under many labels.
        """
        placeholders = job.placeholders()
        for name in sorted(placeholders - grid.keys() - {OUTPUT}):
            if name != INPUT:
                placeholder = "{" + name + "}"
                raise InputError(
                    f"The grid has no {name} for {placeholder}. Write {{{placeholder}}} to keep braces. "
                    f"{choices(name, grid)}"
                )
            if not job.input:
                raise InputError("The command has {input}, so name the input with --input.")
        for name in grid:
            if name not in placeholders and not self.applies_setting(job, name):
                raise InputError(f"The grid has {name}, but the command has no {{{name}}} to take it.")

    def applies_setting(self, job: Job, name: str) -> bool:
        """Whether the engine itself applies the setting with this name, so that it needs no placeholder."""
        return False

    def identity(self, job: Job) -> list[str]:
        """The words that tell this job's runs from another's.

        A profile's run ids are made from them, so a half-finished profile resumes only if they stay the same.
        """
        words = list(job.arguments)
        if job.input and INPUT in job.placeholders():
            words += [Path(job.input.path).name, str(job.input.bytes)]
        return words

    def count_nodes(self) -> int:
        """The size of the cluster, if no setting gives it."""
        return 1

    def release_machines(self) -> None:
        """End the machines that the last run launched, if any."""
        return

    def close(self) -> None:
        """End all that the engine started, and remove its temporary files."""
        self.store.close()

    # The next four methods matter only to an engine that rents machines.

    def cluster_price(self, settings: Settings) -> float | None:
        """The price of the cluster for these settings, in USD an hour, if the engine knows it."""
        return None

    def confirm_spending(self, purpose: str, settings: Sequence[Settings], run_count: int) -> None:
        """Ask the user before up to `run_count` runs that cost money. `purpose` is a sentence on what they are for."""
        return

    def expect(self, predicted_s: float, high_s: float, odds: Odds | None) -> None:
        """Give the next run's predicted time and its upper bound, to budget for it and to swap slow machines."""
        return

    def spent_usd(self) -> float | None:
        """What the engine has spent so far, if it keeps count."""
        return None


@dataclass(frozen=True)
class Conditions:
    """What a campaign records about its engine. It resumes only under the same conditions.

    Attributes:
        versions: of Hadoop and of what runs it.
        reference_probe_us: the probe's median time while warming up, to which times are corrected.
        sample_interval_s: the time between two samples.
        jvm_flags: the flags of each emulated CPU model's JVM.
    """

    versions: dict[str, str]
    reference_probe_us: float
    sample_interval_s: float
    jvm_flags: dict[str, list[str]]


class SamplingEngine(Engine):
    """An engine whose results have samples and Hadoop's counters too, as a campaign's traces need.

    It runs the jobs and settings of `benchmarks.benchmark_jobs`.

    Attributes:
        uses_this_machine: whether the jobs run on this machine's cores.
    """

    uses_this_machine: bool

    @abstractmethod
    def warm_up(self, runs: Sequence[tuple[Job, Settings]], cpu_models: Collection[str | None]) -> Conditions:
        """Make runs that are not recorded, so that the first recorded run is like the later ones.

        `cpu_models` are the emulated ones that the campaign uses. None is the machine as it is.
        """

    def save_history(self, result: RunResult, folder: Path) -> None:
        """Copy a succeeded run's job history into a folder, if the engine's jobs have one."""
        return


def _keep_log(log: Path, copy: Path) -> None:
    if log.exists() and log.stat().st_size:
        # The copy takes its name only when it is whole. It is private from the start, as it may hold a secret.
        with tempfile.TemporaryDirectory(prefix=".repro-", dir=copy.parent) as private:
            whole = Path(shutil.copyfile(log, Path(private, LOG_NAME)))
            whole.chmod(OWNER_ONLY)
            whole.replace(copy)
