"""From what a user asks `profile` or `submit` for, to a `Job` and the engine that runs it."""

import contextlib
import numbers
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from repro.advise.loading import ec2_prices
from repro.collect.aws.defaults import DEFAULT_EMR_RELEASE, DEFAULT_MAX_LAUNCHES, DEFAULT_MAX_USD
from repro.collect.jobs.benchmarks.benchmark_jobs import benchmark_job
from repro.collect.jobs.benchmarks.generators import GENERATORS, generate_input
from repro.collect.jobs.engines.engine import Engine
from repro.collect.jobs.engines.local import LocalEngine
from repro.collect.jobs.engines.spark import SparkEngine
from repro.collect.jobs.engines.yarn import YarnEngine
from repro.collect.jobs.grid import Grid
from repro.collect.jobs.job import Job
from repro.collect.jobs.stores.input import Input
from repro.cost import require_amount
from repro.errors import InputError, choices

ENGINES = ["local", "hadoop", "spark", "emr"]
# The options that only some engines take.
ENGINES_OF_OPTION = {
    "jar": ["local", "hadoop", "emr"],
    "benchmark": ["local", "hadoop", "emr"],
    "job_history": ["hadoop"],
    "master": ["spark"],
    "region": ["emr"],
    "subnet": ["emr"],
    "staging": ["emr"],
    "instance_profile": ["emr"],
    "service_role": ["emr"],
    "release": ["emr"],
    "max_usd": ["emr"],
    "max_launches": ["emr"],
}
MAIN_CLASS = re.compile(r"[A-Za-z][\w.$]*")
SCRIPT = re.compile(r"[^\s=]+\.(py|jar|sh|R|js|pl|rb)")


@dataclass(frozen=True)
class JobOptions:
    """The job, and where it runs. Each option is the flag of that name; docs/api.md says what each means."""

    command: Sequence[str] = ()
    on: str = "local"
    job: str | None = None
    jar: str | None = None
    benchmark: str | None = None
    input: str | None = None
    input_mb: float | None = None
    seed: int = 0
    price: float | None = None
    prices: Any = None
    job_history: str | None = None
    master: str | None = None
    region: str | None = None
    subnet: str | None = None
    staging: str | None = None
    instance_profile: str | None = None
    service_role: str | None = None
    release: str | None = None
    max_usd: float | None = None
    max_launches: int | None = None
    yes: bool = False

    @classmethod
    def from_arguments(cls, command: Sequence[object], options: Mapping[str, Any]) -> Self:
        """Check and tidy what a caller passed to `profile` or `submit`.

        Args:
            command: the words of the command. Paths and numbers among them become text.
            options: the other options, by name.

        Raises:
            InputError: an option is unknown, or the options do not fit together.
        """
        if isinstance(command, str | os.PathLike):
            raise InputError('Give the command as a list of words, such as ["xz", "-T{threads}", "{input}"].')
        known = [each.name for each in fields(cls) if each.name != "command"]
        values = {}
        for name, value in options.items():
            if name not in known:
                raise InputError(f'There is no option "{name}". {choices(name, known)}')
            values[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return cls([str(word) for word in command], **values)

    def __post_init__(self) -> None:
        if self.on not in ENGINES:
            raise InputError(f'There is no engine "{self.on}". {choices(self.on, ENGINES)}')
        for name, engines in ENGINES_OF_OPTION.items():
            if getattr(self, name) is not None and self.on not in engines:
                raise InputError(f"{_flag(name)} is not for --on {self.on}.")
        for first, second in (("jar", "benchmark"), ("input", "input_mb"), ("price", "prices")):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise InputError(f"Give {_flag(first)} or {_flag(second)}, not both.")
        for name in ("input_mb", "price", "max_usd"):
            if getattr(self, name) is not None:
                require_amount(name, getattr(self, name), above_zero=True)
        if self.benchmark:
            self._check_benchmark(self.benchmark)
        elif self.input_mb:
            raise InputError("--input-mb is only for --benchmark.")
        elif self.on == "hadoop" and not self.jar:
            raise InputError("Name the job with --jar or --benchmark.")
        elif not self.command and not self.jar:
            raise InputError("Give the command after --, as in: --grid n=1,2 -- ./job --threads {n}")

    def _check_benchmark(self, name: str) -> None:
        if name not in GENERATORS:
            raise InputError(f'There is no benchmark "{name}". {choices(name, GENERATORS)}')
        if self.command or not (self.input or self.input_mb):
            raise InputError("A benchmark takes --input or --input-mb, and no words after --.")

    def job_name(self) -> str:
        """The job's name in the runs table.

        One jar or interpreter runs many programs, so the default name has the main class or the script.
        """
        name = self.job or self.benchmark
        if name:
            return name
        if self.jar:
            if self.command and MAIN_CLASS.fullmatch(self.command[0]):
                return f"{Path(self.jar).name} {self.command[0]}"
            return Path(self.jar).name
        for previous, word in pairwise(["", *self.command]):
            is_dependency = previous.endswith(("-jars", "-files"))
            if SCRIPT.fullmatch(word) and not is_dependency:
                return Path(word).name
        return Path(self.command[0]).name


@contextlib.contextmanager
def open_job(
    options: JobOptions, grid: Grid, output: str | None = None, samples: Sequence[str] = ()
) -> Iterator[tuple[Job, Engine]]:
    """Yield the job and its engine. Whatever the engine stored or launched is gone after the block.

    Args:
        options: the job, and where it runs.
        grid: the settings that it must be able to run with.
        output: the path for {output}, if the output is to be kept.
        samples: the paths of other inputs that it may be run on.
    """
    name = options.job_name()
    if options.benchmark:
        job = replace(benchmark_job(options.benchmark), name=name, output=output)
    else:
        job = Job(name, options.command, options.jar, output=output)
    with contextlib.closing(_make_engine(options, grid, [options.input, output, *samples])) as engine:
        if options.input_mb:
            job = replace(job, input=write_benchmark_input(options, engine, share=1))
        elif options.input:
            job = replace(job, input=engine.store.find_input(options.input))
        engine.check(job, grid.values)
        yield job, engine


def write_benchmark_input(options: JobOptions, engine: Engine, share: float) -> Input:
    """Generate this share of the benchmark's input, on the engine's file system."""
    assert options.benchmark and options.input_mb
    records = generate_input(options.benchmark, round(options.input_mb * share * 1e6), options.seed)
    return engine.store.write_input(f"{options.benchmark}-{options.seed}", records)


def require_count(name: str, value: object, minimum: int) -> None:
    """Raise InputError unless the argument with this name is a whole number of at least `minimum`."""
    if not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of {minimum} or more, not {value!r}.")


def _make_engine(options: JobOptions, grid: Grid, paths: Sequence[str | None]) -> Engine:
    if options.on == "emr":
        return _make_emr_engine(options, grid)
    if options.on == "spark":
        return SparkEngine(options.master, paths)
    if options.on == "hadoop":
        return YarnEngine(options.job_history)
    return LocalEngine()


def _make_emr_engine(options: JobOptions, grid: Grid) -> Engine:
    # Imported here, because boto3 is an optional extra.
    from repro.collect.aws.account import Account
    from repro.collect.aws.budget import Budget
    from repro.collect.aws.emr_types import require_emr_types
    from repro.collect.aws.lease import Lease
    from repro.collect.aws.pricing import with_emr_fees
    from repro.collect.jobs.engines.emr_step import CLUSTER_SETTINGS, EmrEngine, EmrOptions

    if not all(name in grid.names for name in CLUSTER_SETTINGS):
        raise InputError(
            "Give the clusters to choose from, as in: --grid instance_type=m5.xlarge --grid nodes=2,4"
        )
    max_launches = DEFAULT_MAX_LAUNCHES if options.max_launches is None else options.max_launches
    budget = Budget(options.max_usd or DEFAULT_MAX_USD, max_launches, options.yes)
    account = Account(options.region)
    emr_options = EmrOptions(
        release=options.release or DEFAULT_EMR_RELEASE,
        service_role=options.service_role or "EMR_DefaultRole",
        instance_profile=options.instance_profile or "EMR_EC2_DefaultRole",
        subnet=options.subnet,
        staging=options.staging,
    )
    require_emr_types(account, emr_options.release, grid.values["instance_type"])
    prices = ec2_prices(options.price or options.prices, grid.values["instance_type"], account)
    return EmrEngine(Lease(account, budget), emr_options, with_emr_fees(account, prices))


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
