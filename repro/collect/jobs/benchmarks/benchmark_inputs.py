"""The inputs that a campaign generates for its benchmarks."""

import hashlib
from collections.abc import Iterator

from repro.collect.jobs.benchmarks.benchmark_jobs import benchmark_job, benchmark_settings
from repro.collect.jobs.benchmarks.generators import WITHOUT_INPUT, generate_input
from repro.collect.jobs.job import Job, Settings
from repro.collect.jobs.stores.input import Input
from repro.collect.jobs.stores.store import Store
from repro.collect.protocols.setting import Setting


class BenchmarkInputs:
    """The generated inputs of a campaign. Each is written to the store when it is first needed.

    Attributes:
        digests: the SHA-256 of each input, by its name.
    """

    def __init__(self, store: Store, seed: int) -> None:
        self._store = store
        self._seed = seed
        self._inputs: dict[str, Input] = {}
        self.digests: dict[str, str] = {}

    def job_and_settings(self, setting: Setting) -> tuple[Job, Settings]:
        """A protocol's setting, as an engine is given it."""
        source = self.input_of(setting)
        return benchmark_job(setting.job, source), benchmark_settings(setting, source.bytes)

    def input_of(self, setting: Setting) -> Input:
        """The input of the setting's job, at its size."""
        name = f"{setting.job}-{setting.input_mb:g}mb"
        if name not in self._inputs:
            self._inputs[name] = self._write(name, setting.job, round(setting.input_mb * 1e6))
        return self._inputs[name]

    def _write(self, name: str, benchmark: str, size_bytes: int) -> Input:
        """The records go straight to the store, so an input for a cluster needs no room on this machine."""
        digest = hashlib.sha256()

        def records() -> Iterator[bytes]:
            for record in generate_input(benchmark, size_bytes, self._seed):
                digest.update(record)
                yield record

        source = self._store.write_input(name, records())
        self.digests[name] = digest.hexdigest()
        if benchmark in WITHOUT_INPUT:  # its file is empty, and its size is what it writes
            return Input(source.path, {source.path: size_bytes})
        return source
