"""Seeded generators of each benchmark's input. Each yields whole records, without end.

A campaign resumes only on the same input, so what a generator yields for a seed must never change.
"""

import heapq
import random
import string
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import accumulate, count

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
    """As many whole records of a benchmark's input as fit in the size. There are none if it reads no input.

    Args:
        benchmark: a name in GENERATORS or WITHOUT_INPUT.
        size_bytes: the largest size of all the records together.
        seed: fixes the records.
    """
    if benchmark in WITHOUT_INPUT:
        return
    remaining_bytes = size_bytes
    for record in GENERATORS[benchmark](random.Random(seed)):
        remaining_bytes -= len(record)
        if remaining_bytes < 0:
            return
        yield record
