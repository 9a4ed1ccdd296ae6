"""Fixtures that drive the real binary: $QUIRE_BINARY, or build/quire."""

import os

import pytest
from harness import Server


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a test often waits. No more than eight, since each server takes them all."""
    return min(len(os.sched_getaffinity(0)) + 1, 8)


@pytest.fixture(scope="session")
def running_servers():
    """Every server that is up, so that each test can check them all."""
    return []


@pytest.fixture(scope="session")
def shared_server(running_servers, tmp_path_factory):
    """shared_server(*arguments): one `quire serve` per set of arguments, for the whole run. Leave it unchanged."""
    servers = {}

    def get(*arguments):
        key = tuple(map(str, arguments))
        if key not in servers or servers[key] not in running_servers:
            servers[key] = Server(key, tmp_path_factory.mktemp("server"))
            running_servers.append(servers[key])
        return servers[key]

    yield get
    stop_all([server for server in servers.values() if server in running_servers], running_servers)


@pytest.fixture
def start_server(running_servers, tmp_path_factory):
    """start_server(*arguments, env={}, wait=True): a `quire serve` for this test alone."""
    servers = []

    def start(*arguments, **options):
        servers.append(Server(arguments, tmp_path_factory.mktemp("server"), **options))
        running_servers.append(servers[-1])
        return servers[-1]

    yield start
    stop_all([server for server in servers if server in running_servers], running_servers)


@pytest.fixture(autouse=True)
def servers_survive(running_servers):
    """Fails the test during which a server died or a sanitizer reported."""
    yield
    stop_all([server for server in running_servers if server.fault()], running_servers)


def stop_all(servers, running_servers):
    for server in servers:
        running_servers.remove(server)
    faults = [fault for server in servers if (fault := server.stop())]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
