"""From what a user asks `profile`, `measure` or `submit` for, to a `Job`, its inputs, and the engine that runs it."""

import contextlib
import numbers
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from repro.advise.loading import ec2_prices
from repro.collect.aws import DEFAULT_EMR_RELEASE, DEFAULT_MAX_LAUNCHES, DEFAULT_MAX_USD
from repro.collect.jobs.benchmarks.workloads import GENERATORS, benchmark_job, generate_input
from repro.collect.jobs.engines.engine import Engine
from repro.collect.jobs.engines.local import LocalEngine
from repro.collect.jobs.engines.spark import SparkEngine
from repro.collect.jobs.engines.yarn import YarnEngine
from repro.collect.jobs.job import Grid, Job, Settings
from repro.collect.jobs.stores import SAMPLE_SHARES, Input, sample_input
from repro.collect.logs.xen import Pool, Watch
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
MAX_CLOCK_GHZ = 10  # a larger number was meant in another unit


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
        """Check and tidy what a caller passed. Paths, and numbers among the words of the command, become text."""
        if isinstance(command, str | os.PathLike):
            raise InputError('Give the command as a list of words, such as ["xz", "-T{threads}", "{input}"].')
        known = [each.name for each in fields(cls) if each.name != "command"]
        values = {}
        for name, value in options.items():
            require_choice("option", name, known)
            values[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return cls([str(word) for word in command], **values)

    def __post_init__(self) -> None:
        require_choice("engine", self.on, ENGINES)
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
        require_choice("benchmark", name, GENERATORS)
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


@dataclass(frozen=True)
class XenOptions:
    """The Xen pool to record during each run. Each field is the keyword that `profile` documents."""

    xen: str | None = None
    xen_password: str | None = field(default=None, repr=False)
    xen_user: str | None = None
    xen_vms: str | None = None
    xen_ca: str | None = None
    xen_insecure: bool = False
    clock_ghz: float | None = None

    @contextlib.contextmanager
    def open_pool(self) -> Iterator[Callable[[], Watch] | None]:
        """Log in to the pool, and yield a function that starts a recording. Without a pool, yield None."""
        if not self.xen:
            if self.xen_user or self.xen_vms or self.xen_ca or self.xen_insecure or self.clock_ghz:
                raise InputError("Name the pool too, with --xen URL.")
            yield None
            return
        if self.xen_password is None:
            raise InputError("Give the pool's password as xen_password.")
        clock_hz = None
        if self.clock_ghz is not None:
            if not 0 < self.clock_ghz <= MAX_CLOCK_GHZ:
                raise InputError(f"The clock is in gigahertz, such as 2.5, not {self.clock_ghz:g}.")
            clock_hz = self.clock_ghz * 1e9
        pool = Pool(self.xen, self.xen_user or "root", self.xen_password, self.xen_ca, self.xen_insecure)
        with contextlib.closing(pool):
            yield lambda: Watch(pool, self.xen_vms or "*", clock_hz)


def measuring_options(
    command: Sequence[object], options: dict[str, Any], timeout_s: float
) -> tuple[JobOptions, XenOptions]:
    """Check and sort the arguments that `profile` and `measure` share."""
    xen = {each.name: options.pop(each.name, each.default) for each in fields(XenOptions)}
    job_options = JobOptions.from_arguments(command, options)
    require_amount("The timeout", timeout_s, above_zero=True)
    if job_options.on != "emr" and (job_options.price or job_options.prices is not None):
        raise InputError("When measuring, prices are only for --on emr.")
    return job_options, XenOptions(**xen)


@contextlib.contextmanager
def open_job(
    options: JobOptions, grid: Grid, output: str | None = None, samples: Sequence[str] = ()
) -> Iterator[tuple[Job, Engine]]:
    """Yield the job and its engine. Whatever the engine stored or launched is gone after the block.

    `output` is the path for {output}, if that is to be kept, and `samples` are the paths of other inputs.
    """
    name = options.job_name()
    if options.benchmark:
        job = replace(benchmark_job(options.benchmark), name=name, output=output)
    else:
        job = Job(name, options.command, options.jar, output=output)
    with contextlib.closing(_make_engine(options, grid, [options.input, output, *samples])) as engine:
        if options.input_mb:
            job = replace(job, input=_write_benchmark_input(options, engine, share=1))
        elif options.input:
            job = replace(job, input=engine.store.find_input(options.input))
        engine.check(job, grid.values)
        yield job, engine


def make_samples(
    job: Job,
    engine: Engine,
    options: JobOptions,
    paths: Sequence[str],
    shares: Sequence[float] = SAMPLE_SHARES,
) -> list[Input]:
    """Inputs of other sizes for a job: those at `paths` or, if there are none, these shares of its own."""
    assert job.input
    if paths:
        return [engine.store.find_input(path) for path in paths]
    if options.input_mb:
        return [_write_benchmark_input(options, engine, share) for share in shares]
    return [sample_input(engine.store, job.input, share, options.seed, max(shares)) for share in shares]


def can_run(engine: Engine, job: Job, settings: Settings) -> bool:
    """Whether the engine accepts these settings. A small input may not split among many mappers."""
    try:
        engine.check(job, {name: [value] for name, value in settings.items()})
    except InputError:
        return False
    return True


def as_paths(paths: str | Path | Iterable[str | Path]) -> list[str]:
    """One path or several, as a list."""
    return [str(paths)] if isinstance(paths, str | Path) else [str(path) for path in paths]


def _write_benchmark_input(options: JobOptions, engine: Engine, share: float) -> Input:
    """Generate this share of the benchmark's input, on the engine's file system."""
    assert options.benchmark and options.input_mb
    records = generate_input(options.benchmark, round(options.input_mb * share * 1e6), options.seed)
    return engine.store.write_input(f"{options.benchmark}-{options.seed}", records)


def require_choice(kind: str, name: str, known: Collection[str]) -> None:
    """Raise InputError unless the name is known. `kind` is what it names, such as "engine"."""
    if name not in known:
        raise InputError(f'There is no {kind} "{name}". {choices(name, known)}')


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
    from repro.collect.aws.emr import require_emr_types
    from repro.collect.aws.lease import Budget, Lease
    from repro.collect.aws.pricing import with_emr_fees
    from repro.collect.jobs.engines.emr import CLUSTER_SETTINGS, EmrEngine, EmrOptions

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
