"""Memory does not grow with a transaction, a table or an outage. FULL_SIZE=1, as in `make soak`, gives real sizes."""

import os
import time

import pytest

from rig import KafkaCluster, Postgres
from rig.process import peak_rss
from rig.readers import iterate_raw, total_offsets

pytestmark = [pytest.mark.slow, pytest.mark.memory]

FULL_SIZE = bool(os.environ.get("FULL_SIZE"))
PATIENCE = 3600 if FULL_SIZE else 120
LIMIT = 64_000_000
SENDER_TIMEOUT = 5


def expect_small(what, peak):
    print(f"{what}: peak of {peak / 1e6:.1f} MB")
    assert 0 < peak <= LIMIT, what


def count_records(sidecar, table):
    return sum(1 for _ in iterate_raw(sidecar.kafka, sidecar.topic(table)))


def test_one_large_transaction(db, sidecar):
    rows = 10_000_000 if FULL_SIZE else 500_000
    db.sql("CREATE TABLE t (id int PRIMARY KEY, amount int)")
    sidecar.catch_up()
    db.sql(f"INSERT INTO t SELECT g, g FROM generate_series(1, {rows}) g")
    expect_small(f"A transaction of {rows} rows", sidecar.catch_up(timeout=PATIENCE).peak_rss)
    assert count_records(sidecar, "t") == rows


def test_a_snapshot_a_sweep_and_verify(db, sidecar, kafka):
    rows = 20_000_000 if FULL_SIZE else 500_000
    db.sql(f"""
        CREATE TABLE t (id int, amount int) PARTITION BY RANGE (id);
        CREATE TABLE dropped PARTITION OF t FOR VALUES FROM (0) TO ({rows // 20});
        CREATE TABLE kept PARTITION OF t DEFAULT;
        INSERT INTO t SELECT g, g FROM generate_series(0, {rows - 1}) g;
        ALTER TABLE t ADD PRIMARY KEY (id)""")
    expect_small(f"A snapshot of {rows} rows", sidecar.catch_up(timeout=PATIENCE).peak_rss)
    expect_small("Verify", sidecar.command("verify", timeout=PATIENCE).peak_rss)
    before = total_offsets(kafka, [sidecar.topic("t")])
    db.sql("DROP TABLE dropped")
    expect_small("A sweep", sidecar.catch_up(timeout=PATIENCE).peak_rss)
    # The rest are transaction markers.
    assert before >= rows and 0 <= total_offsets(kafka, [sidecar.topic("t")]) - before - rows // 20 < 1000


def test_kafka_stalls_for_longer_than_the_sender_s_timeout(make_sidecar):
    """First during a transaction of wide rows, which a second pipeline excludes, and then during a shutdown."""
    rows = 1_500_000 if FULL_SIZE else 100_000
    settings = {"wal_sender_timeout": f"{SENDER_TIMEOUT}s", "logical_decoding_work_mem": "4MB", "shared_buffers": "8MB"}
    with KafkaCluster() as kafka, Postgres(settings) as server:
        db = server.create_database()
        db.sql("CREATE TABLE wide (id int PRIMARY KEY, pad text); CREATE TABLE other (id int PRIMARY KEY)")
        sidecar = make_sidecar({"source": {"url": db.url}}, kafka=kafka)
        runs = [sidecar.start(), make_sidecar({"source": {"url": db.url, "exclude": ["public.wide"]}}).start()]
        for run in runs:
            run.wait_for_log("public.other is in sync")
        senders = [pid for (pid,) in db.sql("SELECT active_pid FROM pg_replication_slots")]

        def insert(first, count):
            db.sql(f"INSERT INTO wide SELECT g, repeat('p', 1000) FROM generate_series({first}, {first + count - 1}) g")
            return db.value("SELECT pg_current_wal_lsn()")

        def await_confirmed(end):
            query = "SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots"
            runs[0].wait_for(lambda: db.value(query, [end]), "both slots to be confirmed", PATIENCE)

        def await_blocked_sender():
            query = "SELECT true FROM pg_stat_activity WHERE wait_event = 'WalSenderWriteData'"
            runs[0].wait_for(lambda: db.value(query), "the walsender to block", PATIENCE)

        kafka.pause()
        end = insert(1, rows)
        await_blocked_sender()
        time.sleep(SENDER_TIMEOUT + 1)
        kafka.resume()
        await_confirmed(end)
        assert "replication timeout" not in server.log
        expect_small("The walsenders", max(map(peak_rss, senders)))

        kafka.pause()
        end = insert(rows + 1, 30_000)
        await_blocked_sender()
        # Well before the pipeline gives up on Kafka, and hangs up for that reason.
        assert server.process.terminate(server.stop_signal, timeout=20) == 0
        server.start()
        kafka.resume()
        await_confirmed(end)
        assert count_records(sidecar, "wide") == rows + 30_000
        expect_small(f"A transaction of {rows} wide rows, and outages", max(run.peak_rss for run in runs))
