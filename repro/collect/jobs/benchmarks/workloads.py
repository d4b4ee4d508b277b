"""The benchmarks as an engine is given them: each one's seeded input, its `Job`, and its settings.

A generator yields whole records, without end. A campaign resumes only on the same input, so what a generator yields
for a seed must never change.
"""

import hashlib
import heapq
import math
import random
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import accumulate, count

from repro.collect.jobs.benchmarks.build import JAR_NAME, build
from repro.collect.jobs.job import Job, Settings
from repro.collect.jobs.stores import Input, Store
from repro.collect.protocols.campaign_plan import Setting
from repro.tables.columns import HADOOP_NAMES

TASK_COUNTERS = ("Tasks.MAPS", "Tasks.REDUCES", "TaskCounter.SHUFFLED_MAPS")
ENGINE_SETTINGS = ("cores", "cpu_model", "nodes", "neighbour")  # the engine applies these, and not Hadoop

# Letters in rough proportion to their frequency in English.
LETTERS = (
    "eeeeeeeeeeeetttttttttaaaaaaaaoooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvkjxqz"
)
BASE62 = string.digits + string.ascii_uppercase + string.ascii_lowercase
VOCABULARY_SIZE = 50_000
LINES_PER_DOCUMENT = 10

MAIL_ADDRESSES = 5_000
MAIL_START = datetime(2012, 1, 1)
MAIL_START_EPOCH_S = 1_325_376_000  # the same moment, with which Exim's message ids begin
MESSAGES_PER_S = 5
RECIPIENT_COUNTS = [1, 1, 1, 2, 3]
DEFERRAL_CHANCE = 0.05
BOUNCE_CHANCE = 0.03
HOUSEKEEPING_CHANCE = 0.1  # that a line about no message comes with a new message
HOUSEKEEPING_LINES = [
    "Start queue run: pid=31{}",
    "End queue run: pid=31{}",
    "no host name found for IP address 203.0.113.{}",
    "SMTP connection from [198.51.100.{}] lost while reading message data",
]


def vocabulary(rng: random.Random, size: int) -> list[str]:
    """Distinct made-up words, the short ones tending to come first, as frequent words do."""
    words: dict[str, None] = {}
    while len(words) < size:
        length = 1 + len(str(len(words))) + rng.randrange(5)
        words["".join(rng.choices(LETTERS, k=length))] = None
    return list(words)


def zipf(rng: random.Random, items: list[str]) -> Callable[[int], list[str]]:
    """A function that draws k items, the nth of them with a chance proportional to 1/n."""
    weights = list(accumulate(1 / rank for rank in range(1, len(items) + 1)))
    return lambda k: rng.choices(items, cum_weights=weights, k=k)


def text(rng: random.Random) -> Iterator[bytes]:
    """Lines of prose whose words follow Zipf's law."""
    draw_words = zipf(rng, vocabulary(rng, VOCABULARY_SIZE))
    while True:
        line = " ".join(draw_words(rng.randint(4, 20)))
        yield f"{line}\n".encode()


def documents(rng: random.Random) -> Iterator[bytes]:
    """A document on each line: its name, a tab, and ten lines' worth of prose."""
    lines = text(rng)
    for number in count():
        prose = b" ".join(next(lines).strip() for _ in range(LINES_PER_DOCUMENT))
        yield b"doc%07d\t%b\n" % (number, prose)


def tera_records(rng: random.Random) -> Iterator[bytes]:
    """100-byte records laid out as TeraGen's: a random 10-byte key, the row number, and filler."""
    for row in count():
        filler = rng.randbytes(6).hex().upper().encode() * 4
        yield b"%b\x00\x11%032X\x88\x99\xaa\xbb%b\xcc\xdd\xee\xff" % (rng.randbytes(10), row, filler)


def exim_mainlog(rng: random.Random) -> Iterator[bytes]:
    """A busy mail server's log in order of time, so that the lines of many messages interleave."""
    names = vocabulary(rng, MAIL_ADDRESSES)
    draw_addresses = zipf(rng, [f"{name}@{rng.choice(names[200:500])}.example" for name in names])
    now = 0.0  # seconds since MAIL_START
    pending: list[tuple[float, str]] = []
    for number in count():
        now += rng.expovariate(MESSAGES_PER_S)
        while pending and pending[0][0] <= now:
            when, line = heapq.heappop(pending)
            yield f"{MAIL_START + timedelta(seconds=int(when))} {line}\n".encode()
        if rng.random() < HOUSEKEEPING_CHANCE:
            line = rng.choice(HOUSEKEEPING_LINES).format(rng.randint(1, 254))
            heapq.heappush(pending, (now, line))
        arrival = _base62(MAIL_START_EPOCH_S + int(now), 6)
        message_id = f"{arrival}-{_base62(number, 6)}-{_base62(number * 7, 2)}"
        sender, *recipients = draw_addresses(1 + rng.choice(RECIPIENT_COUNTS))
        for delay, event in _message_events(rng, sender, recipients):
            heapq.heappush(pending, (now + delay, f"{message_id} {event}"))


def _message_events(rng: random.Random, sender: str, recipients: list[str]) -> Iterator[tuple[float, str]]:
    """One message's events, as (seconds after its arrival, text): deliveries, deferrals and bounces."""

    def host(address: str) -> str:
        return f"H=mail.{address.partition('@')[2]} [192.0.2.{rng.randint(1, 254)}]"

    size = int(rng.lognormvariate(8.5, 1.2))
    delay = 0.0
    yield delay, f"<= {sender} {host(sender)} P=esmtps S={size} id={rng.getrandbits(64):x}@mail.example"
    for recipient in recipients:
        route = f"{recipient} R=dnslookup T=remote_smtp"
        delay += rng.expovariate(1)
        if rng.random() < DEFERRAL_CHANCE:
            yield delay, f"== {route} defer (110): Connection timed out"
            delay += rng.uniform(60, 900)
        if rng.random() < BOUNCE_CHANCE:
            yield delay, f"** {route}: SMTP error from remote mail server: 550 unknown user"
        else:
            yield delay, f'=> {route} {host(recipient)} C="250 OK"'
    yield delay + 0.01, "Completed"


def _base62(number: int, width: int) -> str:
    return "".join(BASE62[number // 62**place % 62] for place in reversed(range(width)))


GENERATORS = {
    "wordcount": text,
    "exim": exim_mainlog,
    "terasort": tera_records,
    "grep": text,
    "invertedindex": documents,
}
WITHOUT_INPUT = {"randomwriter"}


def generate_input(benchmark: str, size_bytes: int, seed: int) -> Iterator[bytes]:
    """As many whole records of a benchmark's input as fit in the size. There are none if it reads no input."""
    if benchmark in WITHOUT_INPUT:
        return
    remaining_bytes = size_bytes
    for record in GENERATORS[benchmark](random.Random(seed)):
        remaining_bytes -= len(record)
        if remaining_bytes < 0:
            return
        yield record


def benchmark_job(name: str, source: Input | None = None) -> Job:
    """The benchmark with this name, on this input. Its jar is built if need be."""
    return Job(name, [name, "{input}", "{output}"], jar=str(build() / JAR_NAME), input=source)


def benchmark_settings(setting: Setting, input_bytes: int) -> dict[str, str]:
    """A protocol's setting as Hadoop's properties, and those of ENGINE_SETTINGS that it has."""
    fields = asdict(setting)
    # Hadoop starts one mapper for each split, so the size of a split sets the number of mappers.
    split_bytes = math.ceil(input_bytes / setting.mappers)
    settings = {
        **{name: fields[column] for column, name in HADOOP_NAMES.items()},
        HADOOP_NAMES["compress"]: "true" if setting.compress else "false",
        "mapreduce.input.fileinputformat.split.minsize": split_bytes,
        "mapreduce.input.fileinputformat.split.maxsize": split_bytes,
        # RandomWriter has no input to split.
        "repro.mappers": setting.mappers,
        "mapreduce.randomwriter.bytespermap": split_bytes,
        **{name: fields[name] for name in ENGINE_SETTINGS if fields.get(name)},
    }
    return {name: str(value) for name, value in settings.items()}


def task_count_error(job: Job, settings: Settings, counters: Mapping[str, int]) -> str:
    """What is wrong if Hadoop's counters do not show the mappers and reducers asked for. Empty if they do."""
    mappers = int(settings["repro.mappers"])
    reducers = 0 if job.name in WITHOUT_INPUT else int(settings[HADOOP_NAMES["reducers"]])
    expected = (mappers, reducers, mappers * reducers)
    actual = tuple(counters.get(name, 0) for name in TASK_COUNTERS)
    if actual == expected:
        return ""
    return f"mappers, reducers and shuffled maps were {actual}, not {expected}"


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
