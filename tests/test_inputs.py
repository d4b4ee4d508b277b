from collections import Counter
from itertools import groupby

import pytest

from repro.collect.jobs.benchmarks.workloads import GENERATORS, generate_input


def generated(job, size=300_000, seed=0):
    return b"".join(generate_input(job, size, seed))


@pytest.mark.parametrize("job", GENERATORS)
def test_input_depends_on_the_seed_alone_and_fills_its_size(job):
    first, again, other = (generated(job, 50_000, seed) for seed in (1, 1, 2))
    assert first == again != other
    assert 48_000 < len(first) <= 50_000


def test_words_follow_zipfs_law():
    counts = [count for _, count in Counter(generated("wordcount").split()).most_common()]
    assert counts[0] / counts[9] == pytest.approx(10, rel=0.2)


def test_terasort_records_are_100_bytes_with_distinct_keys():
    data = generated("terasort", 100_050)
    assert len(data) == 100_000
    assert len({data[at : at + 10] for at in range(0, len(data), 100)}) == 1000


def test_the_mail_log_is_in_order_of_time_with_its_messages_interleaved():
    lines = generated("exim").decode().splitlines()
    assert [line[:19] for line in lines] == sorted(line[:19] for line in lines)
    ids = [word for line in lines if (word := line.split()[2]).count("-") == 2]
    assert len(ids) < len(lines)  # some lines are about no message
    assert len(list(groupby(ids))) > 2 * len(set(ids))
    assert {line.split()[3] for line in lines} >= {"<=", "=>", "==", "**", "Completed"}
