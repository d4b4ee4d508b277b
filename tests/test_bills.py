"""A price is for everything that is rented: the driver's machine, Glue's DPUs, and the executors that were held."""

import numpy as np
import pandas as pd
import pytest
from spark_logs import end, start, write
from test_replay import in_new_folder, two_stages  # noqa: F401
from test_today import nightly

import repro

pytestmark = pytest.mark.filterwarnings("ignore::repro.ReproWarning")

WORKERS = np.array([1, 2, 4, 8] * 3)


def test_databricks_bills_the_driver_too():
    runs = pd.DataFrame({"result_state": "SUCCESS", "num_workers": WORKERS, "node_type_id": "m5.xlarge"})
    answer = repro.ask(runs.assign(run_duration=1000 * (120 + 3600 / WORKERS)))
    prices = answer.ranked.set_index("num_workers")["cluster_usd_per_hour"]
    assert prices.to_dict() == pytest.approx({count: 0.192 * (count + 1) for count in (1, 2, 4, 8)})
    assert answer.best["num_workers"] == 4  # 5 machines for 1,020 s, against 2 for 3,720 s and 9 for 570 s


def test_a_count_of_nodes_includes_the_driver():
    runs = pd.DataFrame({"result_state": "SUCCESS", "nodes": WORKERS, "run_duration": 3_600_000 / WORKERS})
    assert list(repro.ask(runs, choices={"nodes": 4}, prices=1).ranked["cluster_usd_per_hour"]) == [4]


@pytest.mark.parametrize(("properties", "machines"), [({}, 2), ({"spark.emr.clusterId": "j-1"}, 3)])
def test_a_log_shows_whether_a_primary_is_rented(properties, machines):
    write({"log": b"".join([start(properties), *two_stages(), end(900)])})
    assert repro.ask("log", prices=1).today["cluster_usd_per_hour"] == machines


def test_glues_one_price_is_for_a_dpu():
    runs = pd.DataFrame({"JobRunState": "SUCCEEDED", "WorkerType": ["G.1X", "G.4X"], "NumberOfWorkers": 4})
    answer = repro.ask(runs.assign(ExecutionTime=[2000, 800]), choices={"NumberOfWorkers": 4}, prices=0.5)
    assert answer.ranked.set_index("WorkerType")["cluster_usd_per_hour"].to_dict() == {"G.1X": 2, "G.4X": 8}


def test_one_price_is_refused_for_several_types_of_machine():
    runs = pd.DataFrame({"nodes": 4, "instance_type": ["m5.large", "m5.4xlarge"], "runtime_s": [800, 200]})
    with pytest.raises(repro.InputError, match="One price cannot be right for 2 types"):
        repro.ask(runs, prices=1)
    with pytest.raises(repro.InputError, match="One price cannot be right for 2 types"):
        repro.fleet(runs.assign(job=["a", "b"]), prices=1)


def test_under_dynamic_allocation_todays_cost_is_that_of_the_executors_held():
    runs = nightly([3600.0] * 30, nodes=10, executors=10, dynamic_allocation=1)
    answer = repro.ask(runs.assign(executor_s=4 * runs["runtime_s"]), choices={"nodes": 10}, prices=1)
    assert answer.best["month_usd"] == pytest.approx(4 * 30.44, rel=0.02)
    assert "So keep that if you can." in str(answer)


def test_a_type_that_never_ran_gets_its_break_even():
    prices = pd.DataFrame({"instance_type": ["r5.xlarge", "r7g.xlarge"], "usd_per_hour": [1.12, 1]})
    runs = nightly([3600.0] * 10, nodes=4, instance_type="r5.xlarge")
    answer = repro.ask(runs, choices={"nodes": 4, "instance_type": "r*"}, prices=prices)
    assert "4 × r7g.xlarge is cheaper than 4 × r5.xlarge unless it is over 12% slower." in str(answer)
