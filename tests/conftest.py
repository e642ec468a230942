"""Fixtures over the rig. A service starts when a test first asks for it."""

import contextlib
import os

import pytest

from rig import Apicurio, Kafka, KafkaCluster, Postgres, Registry, Sidecar
from rig.shared import BROKERS_VARIABLE, REGISTRY_VARIABLE, kafka_and_registry
from rig.sidecar import merged

LOGS_SHOWN = 3


def pytest_configure(config):
    """Workers of pytest-xdist share one Kafka and one registry, which they inherit from here."""
    if config.getoption("numprocesses", None) and BROKERS_VARIABLE not in os.environ:
        services = contextlib.ExitStack()
        config.add_cleanup(services.close)
        kafka, registry = services.enter_context(kafka_and_registry())
        os.environ.update({BROKERS_VARIABLE: kafka.brokers, REGISTRY_VARIABLE: registry.url})


@pytest.fixture(scope="session")
def kafka():
    """Shared with other tests. To kill or pause Kafka, start a KafkaCluster of your own."""
    if brokers := os.environ.get(BROKERS_VARIABLE):
        yield Kafka(brokers)
    else:
        with KafkaCluster() as cluster:
            yield cluster


@pytest.fixture(scope="session")
def registry():
    """Shared with other tests. For an outage, put a Proxy in front of it."""
    if url := os.environ.get(REGISTRY_VARIABLE):
        yield Registry(url)
    else:
        with Apicurio() as server:
            yield server


@pytest.fixture(scope="session")
def postgres():
    """One for each worker, since making a slot waits for the open transactions of every database."""
    with Postgres() as server:
        yield server


@pytest.fixture
def make_database(postgres):
    """make_database(encoding="LATIN1") gives a database that is dropped, with its slots, after the test."""
    with contextlib.ExitStack() as cleanup:

        def make(**options):
            database = postgres.create_database(**options)
            cleanup.callback(database.drop)
            return database

        yield make


@pytest.fixture
def db(make_database):
    return make_database()


@pytest.fixture
def make_sidecar(request, kafka, registry):
    """make_sidecar(config) gives a pipeline into the shared services. It reads `db` unless config names a source."""
    shared_kafka = kafka
    with contextlib.ExitStack() as cleanup:

        def make(config=None, kafka=kafka, registry=registry):
            config = config or {}
            if "url" not in config.get("source", {}):
                config = merged({"source": {"url": request.getfixturevalue("db").url}}, config)
            sidecar = Sidecar(config, kafka, registry)
            if kafka is shared_kafka:
                cleanup.callback(delete_topics, kafka, sidecar.name)
            cleanup.enter_context(sidecar)
            cleanup.callback(print_logs, sidecar)
            # Runs must end before their database is dropped, whichever fixture was set up first.
            request.node.addfinalizer(lambda: [run.kill() for run in sidecar.runs])
            return sidecar

        yield make


@pytest.fixture
def sidecar(db, make_sidecar):
    """A pipeline with default settings from `db`."""
    return make_sidecar()


def delete_topics(kafka, name):
    kafka.delete_topics(*kafka.topics(f"{name}."))


def print_logs(sidecar):
    """pytest shows this for a test that failed."""
    for run in sidecar.runs[-LOGS_SHOWN:]:
        print(f"--- cdcproto {' '.join(run.command[1:])} (exit code {run.returncode})\n{run.log[-4000:]}")
