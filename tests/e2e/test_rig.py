"""The rig's readers and faults do what the other tests rely on."""

import os
import socket
import threading
import time

import psycopg
import pytest
from confluent_kafka import Producer

from rig import Decoder, Postgres, Proxy, fold, read_raw, wait_for
from rig.process import unique_name
from rig.readers import compile_schema

KEY = 'syntax = "proto3"; message Key { int64 id = 1; }'
VALUE = """syntax = "proto3";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
message Change { Row after = 3; }
message Row { int64 id = 1; optional google.protobuf.StringValue note = 2; optional google.type.Date day = 3; }
"""


@pytest.fixture
def topic(kafka):
    name = unique_name("rig")
    kafka.create_topic(name, partitions=2)
    yield name
    kafka.delete_topics(name)


def test_reader_skips_aborted_records_and_waits_for_an_open_transaction(kafka, topic):
    producer = Producer({**kafka.client_settings(), "transactional.id": topic})
    producer.init_transactions()
    for value in (b"aborted", b"committed"):
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.flush()
        if value == b"aborted":
            producer.abort_transaction()
    commit = threading.Timer(0.5, producer.commit_transaction)
    commit.start()
    assert [record.raw_value for record in read_raw(kafka, topic)] == [b"committed"]
    commit.join()


def test_fold_keeps_the_last_row_of_each_live_key(kafka, registry, topic):
    def framer(subject, schema):
        prefix = b"\0" + registry.register(subject, schema).to_bytes(4, "big") + b"\0"
        return lambda **fields: prefix + compile_schema(schema)(**fields).SerializeToString()

    key, value = framer(f"{topic}-key", KEY), framer(f"{topic}-value", VALUE)
    kafka.produce(topic, key(id=1), value(after={"id": 1}))
    kafka.produce(topic, key(id=2), value(after={"id": 2}))
    kafka.produce(topic, key(id=1), value(after={"id": 1, "note": {"value": ""}}))
    kafka.produce(topic, key(id=2), None)
    assert fold(Decoder(registry).read(kafka, topic)) == {(1,): {"id": 1, "note": "", "day": None}}


def test_proxy_cuts_and_restores(db):
    with Proxy(db.server.port) as proxy:
        url = db.url_for(port=proxy.port)
        with psycopg.connect(url, autocommit=True) as connection:
            proxy.cut()
            with pytest.raises(psycopg.OperationalError):
                connection.execute("SELECT 1")
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", proxy.port))
        proxy.restore()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT 1").fetchone() == (1,)


def test_proxy_delays_chunks_concurrently():
    delay_seconds, size = 0.25, 4 << 20
    content = os.urandom(size)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Proxy(listener.getsockname()[1], 2000 * delay_seconds) as proxy,
    ):
        start_time = time.monotonic()
        with socket.create_connection(("127.0.0.1", proxy.port)) as client:
            client.sendall(content)
        with listener.accept()[0] as server, server.makefile("rb") as stream:
            assert stream.read() == content
    chunk_count = size >> 16
    assert delay_seconds <= time.monotonic() - start_time < chunk_count * delay_seconds


def test_postgres_survives_a_kill_and_its_standby_takes_over():
    with Postgres() as primary:
        primary.admin.sql("CREATE TABLE t AS SELECT 1 AS id")
        primary.kill()
        primary.start()
        with primary.standby() as standby:
            primary.admin.sql("INSERT INTO t VALUES (2)")
            wait_for(lambda: standby.admin.value("SELECT count(*) FROM t") == 2)
            standby.promote()
            assert standby.admin.value("INSERT INTO t VALUES (3) RETURNING id") == 3
