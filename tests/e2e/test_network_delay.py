"""Pipelines whose broker, database and registry are a network round trip away."""

import contextlib
from urllib.parse import urlsplit

import pytest
from promise import assert_equal, await_delivery

from rig import KafkaProxy, Proxy, read_raw, wait_for

TRANSACTION_COUNT = 300
MIGRATIONS = [
    "ALTER TABLE pgbench_accounts ADD region int NOT NULL DEFAULT 7",
    "ALTER TABLE pgbench_history ADD channel text DEFAULT 'branch'",
    "ALTER TABLE pgbench_accounts RENAME filler TO remark",
    "ALTER TABLE pgbench_accounts ALTER abalance TYPE bigint",
    "ALTER TABLE pgbench_tellers ALTER tid TYPE bigint",
    "ALTER TABLE pgbench_accounts ALTER region TYPE int USING aid % 10",
    "ALTER TABLE pgbench_branches ADD token text DEFAULT md5(random()::text)",
]


@pytest.fixture
def make_remote_sidecar(db, kafka, registry, make_sidecar):
    """make_remote_sidecar(delay_ms, plugin, config) gives a pipeline with that round trip to each service."""
    with contextlib.ExitStack() as stack:

        def make(delay_ms, plugin, config):
            sidecar = make_sidecar(config)
            kafka_proxy = stack.enter_context(KafkaProxy(kafka, delay_ms))
            postgres_proxy = stack.enter_context(Proxy(db.server.port, delay_ms))
            registry_proxy = stack.enter_context(Proxy(urlsplit(registry.url).port, delay_ms))
            sidecar.configure(
                {
                    "source": {"url": db.url_for(port=postgres_proxy.port), "plugin": plugin},
                    "kafka": {"brokers": kafka_proxy.brokers},
                    "registry": {"url": registry.url_through(registry_proxy.port)},
                }
            )
            db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
            return sidecar

        yield make


def count_checkpoints(sidecar):
    return sum(record.raw_key == b"position" for record in read_raw(sidecar.kafka, f"{sidecar.name}.state"))


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
@pytest.mark.parametrize(
    "statement", ["INSERT INTO t VALUES (i)", "UPDATE t SET n = i"], ids=["insert", "toast re-read"]
)
def test_a_commit_slower_than_commit_ms_batches_source_transactions(db, make_remote_sidecar, plugin, statement):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL")
    db.sql("INSERT INTO t VALUES (0, 0, repeat('large', 500))")
    sidecar = make_remote_sidecar(10, plugin, {})
    run = sidecar.start()
    run.wait_for_log("is in sync")
    earlier_count = count_checkpoints(sidecar)

    # The transactions accumulate in the socket, so the server never finds the pipeline behind.
    run.pause()
    db.sql(f"DO $$ BEGIN FOR i IN 1..{TRANSACTION_COUNT} LOOP {statement}; COMMIT; END LOOP; END $$")
    run.resume()
    await_delivery(db, sidecar, run)

    assert count_checkpoints(sidecar) - earlier_count < TRANSACTION_COUNT / 10
    assert_equal(db, sidecar, "t")


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_pgbench_with_migrations_ends_equal(db, make_remote_sidecar, plugin):
    db.pgbench("--initialize", "--init-steps=dtGp")
    db.sql("DELETE FROM pgbench_accounts WHERE aid > 20000")
    db.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL, ALTER mtime TYPE text")  # as assert_equal reads it
    sidecar = make_remote_sidecar(10, plugin, {"defaults": {"partitions": 3}})
    run = sidecar.start()
    run.wait_for(lambda: run.log.count("is in sync") == 4, "the snapshots")

    writers = db.start_pgbench("--no-vacuum", "--client=2", "--rate=300", "--time=280")
    try:
        for migration in MIGRATIONS:
            expected_count = db.value("SELECT count(*) + 200 FROM pgbench_history")
            writers.wait_for(lambda count=expected_count: db.value("SELECT count(*) FROM pgbench_history") > count)
            db.sql(migration)
            await_delivery(db, sidecar, run)
        assert writers.running, writers.log
    finally:
        writers.kill()
    wait_for(lambda: not db.value("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    assert run.terminate() == 0
    sidecar.catch_up()

    tables = [f"pgbench_{name}" for name in ("accounts", "branches", "history", "tellers")]
    assert sidecar.command("verify").stdout.count("equal") >= len(tables)
    assert_equal(db, sidecar, *tables)
