from itertools import product

import pandas as pd
import pytest

import repro

FEATURES = ["nodes", "cpu_model"]


def job(name, seconds, busy, written, nodes=range(2, 12), cpus=("fast", "slow")):
    runs = pd.DataFrame(product(nodes, cpus), columns=FEATURES).assign(job=name)
    runtime_s = seconds(runs["nodes"]) * runs["cpu_model"].map({"fast": 1, "slow": 1.5})
    return runs.assign(runtime_s=runtime_s, cpu_s=busy * runtime_s, write_bytes=written * runtime_s)


HISTORY = pd.concat([job("count", lambda n: 600 / n, 0.9, 1e3), job("copy", lambda n: 90 * n**0.2, 0.2, 1e8)])


def aroma(runs):
    return repro.fit(runs, "runtime_s", FEATURES, model="aroma", job="job")


@pytest.mark.parametrize(
    ("busy", "written", "match", "at_ten"), [(0.8, 5e3, "count", 20), (0.3, 2e7, "copy", 100 * 5**0.2)]
)
def test_a_new_job_takes_the_shape_of_the_one_that_uses_resources_like_it(busy, written, match, at_ten):
    fitted = aroma(pd.concat([HISTORY, job("new", lambda n: 100 + 0 * n, busy, written, nodes=[2])]))
    assert f"trained on fast, new matched to {match}" in repr(fitted)
    assert fitted.predict({"job": "new", "nodes": 10, "cpu_model": "fast"}) == pytest.approx(
        [at_ten], rel=0.05
    )


def test_it_gives_every_cpu_the_time_of_the_one_that_it_was_trained_on():
    configs = pd.DataFrame({"job": "count", "nodes": 6, "cpu_model": ["fast", "slow"]})
    assert aroma(HISTORY).predict(configs) == pytest.approx([100, 100], rel=0.03)


def test_an_svr_for_each_job_tells_the_cpus_apart():
    configs = pd.DataFrame({"job": "count", "nodes": 6, "cpu_model": ["fast", "slow"]})
    fitted = repro.fit(HISTORY, "runtime_s", FEATURES, model="svr", job="job")
    assert fitted.predict(configs) == pytest.approx([100, 150], rel=0.03)


def test_what_it_cannot_do_is_named():
    with pytest.raises(repro.InputError, match="one or more of cpu_s, read_bytes, write_bytes"):
        aroma(HISTORY.drop(columns=["cpu_s", "write_bytes"]))
    extra = job("count", lambda n: 600 / n, 0.9, 1e3, cpus=["fast"])
    fitted = aroma(pd.concat([HISTORY, extra, job("new", lambda n: n, 1, 1, nodes=[2], cpus=["slow"])]))
    with pytest.raises(repro.InputError, match='trained on cpu_model "fast", where "new" has no run'):
        fitted.predict({"job": "new", "nodes": 2, "cpu_model": "slow"})


def test_a_job_fitted_alone_cannot_lean_on_what_only_another_has_run():
    runs = pd.concat([HISTORY, job("small", lambda n: 60 / n, 1, 1, nodes=[2, 3, 4], cpus=["fast"])])
    fitted = repro.fit(runs, "runtime_s", FEATURES, model="constant", job="job")
    with pytest.raises(repro.InputError, match='No run of small had cpu_model "slow"'):
        fitted.predict({"job": "small", "nodes": 3, "cpu_model": "slow"})
    with pytest.warns(match="outside its measured range of small, 2 to 4"):
        fitted.predict({"job": "small", "nodes": 9, "cpu_model": "fast"})


def test_a_short_jobs_interval_is_not_widened_by_a_long_job():
    runs = pd.concat(
        [job(name, lambda n, s=s: s + 0 * n, 1, 1) for name, s in (("short", 10), ("long", 1e4))]
    )
    fitted = repro.fit(runs, "runtime_s", ["nodes"], job="job", model="constant")
    assert fitted.interval({"job": "short", "nodes": 5})[0] == pytest.approx([10, 15])
