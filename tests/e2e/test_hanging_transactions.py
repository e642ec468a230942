"""A broker that acknowledges a commit and loses its marker, and open transactions that are no fault."""

import contextlib

import pytest
from confluent_kafka import Producer
from promise import assert_equal

from rig import KafkaCluster, Proxy, wait_for
from rig.kafka import java_command
from rig.kafka_proxy import read_frames
from rig.process import output_of
from rig.readers import total_offsets

WRITE_TXN_MARKERS = 27
REPORT = "has a hanging transaction"


class MarkerDiverter(Proxy):
    """On the inter-broker listener: has one topic's markers written to a decoy, unknown to the coordinator."""

    topic = decoy = b""
    is_diverting = False

    def _read_requests(self, client):
        for frame in read_frames(client):
            is_diverted = self.is_diverting and int.from_bytes(frame[4:6]) == WRITE_TXN_MARKERS
            yield frame.replace(self.topic, self.decoy) if is_diverted else frame

    def _read_replies(self, server):
        return (frame.replace(self.decoy, self.topic) for frame in read_frames(server))


@pytest.fixture(scope="module")
def cluster():
    properties = {"inter.broker.listener.name": "BROKERS", "transaction.max.timeout.ms": 10000}
    with (
        MarkerDiverter() as diverter,
        KafkaCluster(1, properties, {"BROKERS": "PLAINTEXT"}, advertised={"BROKERS": diverter.port}) as cluster,
    ):
        diverter.target = cluster.ports[0]["BROKERS"]
        cluster.diverter = diverter
        yield cluster


@pytest.fixture
def faulty_sidecar(db, cluster, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    config = {"kafka": {"properties": {"transaction.timeout.ms": 10000}}, "messages": {"prefixes": ["orders"]}}
    return make_sidecar(config, kafka=cluster)


def is_stable(kafka, topic):
    return total_offsets(kafka, [topic], committed=True) == total_offsets(kafka, [topic])


@contextlib.contextmanager
def lose_marker(cluster, topic):
    """Loses the marker of the next transaction on `topic`, which the block must cause."""
    decoy = "x" + topic[1:]
    cluster.create_topic(decoy)
    wait_for(lambda: is_stable(cluster, topic), "earlier markers to be written")
    cluster.diverter.topic, cluster.diverter.decoy = topic.encode(), decoy.encode()
    cluster.diverter.is_diverting = True
    try:
        yield
        wait_for(lambda: total_offsets(cluster, [decoy]), "the marker to be diverted")
    finally:
        cluster.diverter.is_diverting = False


@pytest.mark.slow
def test_a_lost_marker_is_repaired_before_catching_up_succeeds(db, cluster, faulty_sidecar):
    sidecar, topic = faulty_sidecar, faulty_sidecar.topic("t")
    run = sidecar.start()
    run.wait_for_log("is in sync")
    with lose_marker(cluster, topic):
        db.sql("INSERT INTO t VALUES (2)")
    run.kill()
    assert not is_stable(cluster, topic)

    log = sidecar.catch_up().log
    assert is_stable(cluster, topic)
    assert f"topic {topic} {REPORT}" in log
    assert_equal(db, sidecar, "t")


@pytest.mark.slow
def test_the_hinted_abort_of_a_lost_tombstone_leaves_the_topic_equal(db, cluster, faulty_sidecar):
    sidecar, topic = faulty_sidecar, faulty_sidecar.topic("t")
    run = sidecar.start()
    run.wait_for_log("is in sync")
    with lose_marker(cluster, topic):
        db.sql("DELETE FROM t")
    run.wait_for_log("--start-offset")

    hint = run.log.partition("kafka-transactions.sh ")[2].splitlines()[0]
    arguments = hint.replace("BROKER", cluster.brokers).split()
    output_of(java_command("org.apache.kafka.tools.TransactionsCommand", *arguments))
    run.wait_for(lambda: run.log.count("is in sync") == 2, "the resync")
    assert_equal(db, sidecar, "t")


@pytest.mark.slow
def test_a_lost_marker_on_a_message_topic_is_reported(db, cluster, faulty_sidecar):
    emit = "SELECT pg_logical_emit_message(true, 'orders', 'content')"
    run = faulty_sidecar.start()
    run.wait_for_log("is in sync")
    db.sql(emit)
    (topic,) = run.wait_for(lambda: [name for name in cluster.topics(faulty_sidecar.name) if "orders" in name])
    run.wait_for(lambda: total_offsets(cluster, [topic], committed=True), "the first message")
    with lose_marker(cluster, topic):
        db.sql(emit)
    run.wait_for_log(f"topic {topic} {REPORT}", timeout=120)


def test_another_producers_open_transaction_is_not_reported(db, kafka, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    sidecar.catch_up()
    producer = Producer({**kafka.client_settings(), "transactional.id": f"other-{sidecar.name}"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(sidecar.topic("t"), b"value", b"key", 0)
    producer.flush(60)
    db.sql("INSERT INTO t VALUES (2)")

    log = sidecar.catch_up().log
    assert not is_stable(kafka, sidecar.topic("t"))
    producer.abort_transaction(60)
    assert REPORT not in log
    assert [record.op for record in sidecar.records("t")] == ["R", "I"]
