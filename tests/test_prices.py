"""Price lists, and which one a question's candidates are priced from."""

import pandas as pd
import pytest

import repro
from repro.advise.loading import ec2_prices, priced
from repro.advise.plan.prices import emr_cluster_price, emr_node_price
from repro.tables.instance_types import built_in_instance_types

PRICE = "cluster_usd_per_hour"
CLUSTERS = pd.DataFrame({"nodes": [2, 10], "instance_type": ["m4.large", "r4.xlarge"]}, index=["a", "b"])
OWN_LIST = pd.DataFrame({"instance_type": ["r4.xlarge", "m4.large"], "usd_per_hour": [3, 7]})


@pytest.fixture
def price_file(tmp_path):
    path = tmp_path / "prices.csv"
    OWN_LIST.to_csv(path, index=False)
    return path


def runs_with(**columns):
    return pd.DataFrame({"nodes": [2, 2, 4], "runtime_s": [90, 110, 60], **columns})


@pytest.mark.parametrize(("prices", "expected"), [(None, [0.2, 2.66]), (OWN_LIST, [14, 30])])
def test_a_cluster_costs_its_nodes_times_the_price_of_one(prices, expected):
    table = repro.with_prices(CLUSTERS, prices)
    assert list(table.loc[["a", "b"], PRICE]) == pytest.approx(expected)
    assert PRICE not in CLUSTERS


def test_one_price_is_for_one_type_of_machine():
    assert list(repro.with_prices(CLUSTERS[["nodes"]], 0.5)[PRICE]) == [1, 5]
    assert list(repro.with_prices(CLUSTERS.assign(instance_type="blade"), 0.5)[PRICE]) == [1, 5]
    with pytest.raises(repro.InputError, match=r"One price cannot be right for 2 types .* as prices="):
        repro.with_prices(CLUSTERS, 0.5)


def test_each_price_list_names_its_source(price_file):
    def source(prices):
        return priced(CLUSTERS[:1], runs_with(instance_type="m4.large"), prices)[1]

    assert "20 July 2026" in source(None)
    assert source(0.5) == "$0.5 an hour for each node"
    assert source(price_file) == str(price_file)


def test_the_built_in_table_describes_each_instance_type():
    m4_large = built_in_instance_types().set_index("instance_type").loc["m4.large"]
    assert m4_large.to_dict() == {"vcpus": 2, "memory_gib": 8, "architecture": "x86_64", "usd_per_hour": 0.1}


def test_emr_adds_its_fee_and_a_primary_node():
    assert emr_node_price(4.608, 0.27) == pytest.approx(4.878)
    assert emr_node_price(0.2) == pytest.approx(0.25)
    assert emr_cluster_price(0.25, core_nodes=3) == pytest.approx(1)


@pytest.mark.parametrize(
    ("clusters", "prices", "cause"),
    [
        (CLUSTERS.drop(columns="nodes"), None, 'no column "nodes"'),
        (CLUSTERS[["nodes"]], None, 'no column "instance_type"'),
        (CLUSTERS.assign(instance_type="m4.larg"), None, 'no price for "m4.larg".*Did you mean "m4.large"'),
        (CLUSTERS, OWN_LIST.assign(instance_type="m4.large"), "two prices for m4.large"),
    ],
)
def test_a_cluster_without_one_clear_price_is_refused(clusters, prices, cause):
    with pytest.raises(repro.InputError, match=cause):
        repro.with_prices(clusters, prices)


def test_machines_to_launch_are_priced_from_a_number_or_a_file(price_file):
    both_types = ["m4.large", "r4.xlarge"]
    assert ec2_prices(0.5, ["m4.large"], account=None) == {"m4.large": 0.5}
    assert ec2_prices(price_file, both_types, account=None) == {"m4.large": 7, "r4.xlarge": 3}
    with pytest.raises(repro.InputError, match=r"One price cannot be right for 2 types .* as prices="):
        ec2_prices(0.5, both_types, account=None)
    with pytest.raises(repro.InputError, match="price must be a number above 0"):
        ec2_prices(OWN_LIST.assign(usd_per_hour=0), both_types, account=None)


@pytest.mark.parametrize(
    ("candidates", "prices", "usd_per_hour", "source"),
    [
        ({"nodes": [4], PRICE: [9]}, 5, 20, "$5 an hour"),
        ({"nodes": [4], PRICE: [9]}, None, 9, "the candidates' own"),
        ({"nodes": [4]}, None, 6, "the runs' own"),
        ({"nodes": [2]}, None, 0.2, "the built-in list"),  # the runs paid two prices for this cluster
        ({"nodes": [8]}, None, 0.8, "the built-in list"),  # this cluster never ran
    ],
)
def test_candidates_are_priced_from_the_first_source_that_applies(candidates, prices, usd_per_hour, source):
    runs = runs_with(instance_type="m4.large", cluster_usd_per_hour=[3, 4, 6])
    table, words = priced(pd.DataFrame(candidates), runs, prices)
    assert list(table.columns) == ["nodes", PRICE]
    assert list(table[PRICE]) == pytest.approx([usd_per_hour])
    assert words.startswith(source)


def test_a_price_list_needs_an_instance_type():
    with pytest.raises(repro.InputError, match="no instance_type to look up"):
        repro.ask(runs_with(), goal="cheapest")


def test_an_answer_takes_a_file_of_prices_or_todays_from_aws(price_file, aws):
    runs = runs_with(instance_type="m4.large")
    assert repro.ask(runs, choices={"nodes": 2}, prices=price_file).best[PRICE] == 14
    answer = repro.ask(runs.assign(instance_type="m5.large"), choices={"nodes": 2}, prices="aws")
    assert (answer.prices, answer.best[PRICE]) == ("AWS's Pricing API, today", pytest.approx(2 * 0.096))
