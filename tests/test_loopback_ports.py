"""The ports that the cluster on loopback keeps for its daemons."""

import contextlib
import socket

from repro.collect.jobs.hadoop.loopback_cluster import reserved_port


def any_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_server_that_asks_for_any_port_never_gets_a_reserved_one():
    with contextlib.ExitStack() as stack:
        reserved = {stack.enter_context(reserved_port()) for _ in range(100)}
        handed_out = {any_port() for _ in range(2000)}  # of ports that were only free, about 25 would recur
    assert len(reserved) == 100
    assert not reserved & handed_out


def test_the_server_that_names_a_reserved_port_listens_on_it():
    with (
        reserved_port() as port,
        socket.create_server(("127.0.0.1", port)) as server,
        socket.create_connection(("127.0.0.1", port)) as client,
    ):
        connection, caller = server.accept()
        connection.close()
        assert caller == client.getsockname()
