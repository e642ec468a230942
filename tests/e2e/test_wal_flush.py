"""Values that a query saw are committed to Kafka only once their WAL is flushed, however the wait for that ends."""

import contextlib
import os
import signal

import pytest
from promise import await_equal

from rig import Postgres

# What a pipeline that waits for the flush keeps asking. Each new query_start is one more poll.
FLUSH_POLLS = """
    SELECT query_start FROM pg_stat_activity WHERE application_name = 'cdcproto' AND query LIKE '%flush_lsn%'"""


@pytest.fixture(scope="module")
def postgres():
    # The background writer would flush the WAL before it writes a page.
    with Postgres({"wal_writer_delay": "10ms", "bgwriter_lru_maxpages": 0, "autovacuum": "off"}) as server:
        yield server


@pytest.fixture
def run(db, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL")
    db.sql("INSERT INTO t VALUES (1, 0, repeat('flushed', 900))")
    run = sidecar.start()
    run.wait_for_log("is in sync")
    return run


@contextlib.contextmanager
def write_unflushed_value(db):
    """Commits a value that stays unflushed, as behind a slow disk, until the block ends."""
    wal_writer = db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
    os.kill(wal_writer, signal.SIGSTOP)
    try:
        db.sql("SET LOCAL synchronous_commit = off; UPDATE t SET body = repeat('unflushed', 900)")
        yield
    finally:
        os.kill(wal_writer, signal.SIGCONT)


def has_unflushed_value(sidecar):
    return any(record.after["body"].startswith("unflushed") for record in sidecar.records("t"))


def wait_for_flush_polls(db, sidecar, run, poll_count):
    """Also returns if the pipeline does not wait, and delivers the value."""
    query_starts = set()

    def has_polled():
        query_starts.update(db.sql(FLUSH_POLLS))
        return len(query_starts) >= poll_count or has_unflushed_value(sidecar)

    run.wait_for(has_polled, f"{poll_count} polls of the flush position")


@pytest.mark.parametrize("reader", ["toast re-read", "snapshot"])
def test_a_stalled_wal_writer_delays_the_commit(db, sidecar, run, reader):
    run.pause()
    if reader == "toast re-read":
        db.sql("UPDATE t SET n = 1")
    with write_unflushed_value(db):
        run.resume()
        if reader == "snapshot":
            sidecar.command("resync", "public.t")
        wait_for_flush_polls(db, sidecar, run, 15)
        assert not has_unflushed_value(sidecar)
    await_equal(db, sidecar, run, "t")


def test_a_stop_during_the_wait_commits_nothing(db, sidecar, run):
    db.server.configure({"wal_writer_delay": "10s"})
    db.server.reload()
    run.pause()
    db.sql("UPDATE t SET n = 1")
    with write_unflushed_value(db):
        run.resume()
        wait_for_flush_polls(db, sidecar, run, 5)
        assert run.terminate() == 0
        assert not has_unflushed_value(sidecar)
        db.server.configure({"wal_writer_delay": "10ms"})
        db.server.reload()
    sidecar.catch_up()
    assert sidecar.fold("t") == db.keyed_rows("t")


def get_next_xid(db):
    return int(db.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text"))


def wait_for_resync(sidecar, run):
    sync_count = run.log.count("is in sync")
    sidecar.command("resync", "public.t")
    run.wait_for(lambda: run.log.count("is in sync") > sync_count, "the resync")


def test_a_wal_switch_on_an_idle_server_causes_no_transaction(db, sidecar, run):
    """Otherwise archive_timeout would archive a new segment in each interval."""
    wait_for_resync(sidecar, run)  # prunes catalog pages, which writes WAL
    db.sql("INSERT INTO t VALUES (2, 0, '')")
    db.sql("SELECT pg_switch_wal()")
    next_xid = get_next_xid(db)
    wait_for_resync(sidecar, run)
    assert get_next_xid(db) == next_xid


def test_the_empty_transaction_needs_no_write_access_and_no_synchronous_standby(make_sidecar):
    settings = {"synchronous_standby_names": "absent", "synchronous_commit": "local", "autovacuum": "off"}
    with Postgres(settings) as server:
        db = server.create_database()
        db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        sidecar = make_sidecar({"source": {"url": db.url}})
        with db.connect(autocommit=False) as writer:
            db.sql(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")
            db.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = on")
            run = sidecar.start()
            run.wait_for_log("is in sync")
            db.sql("INSERT INTO t VALUES (2)")
            writer.execute("INSERT INTO t VALUES (3)")  # an open transaction's WAL stays unflushed
            insert_lsn = db.value("SELECT pg_current_wal_insert_lsn()")
            wait_for_resync(sidecar, run)
            assert db.value("SELECT pg_current_wal_flush_lsn() >= %s", [insert_lsn])
