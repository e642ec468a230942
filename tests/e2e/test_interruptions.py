"""Reads and streams that are held, slowed or damaged at a chosen point on their way from the database."""

import contextlib
import os
import signal
import threading

import pytest
from tap import Tap

from rig import Postgres, fold, wait_for
from rig.readers import iterate_raw, total_offsets


@pytest.fixture
def tap(postgres):
    with Tap(postgres.port) as tap:
        yield tap


@pytest.fixture
def sidecar(db, tap, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, note text NOT NULL)")
    return make_sidecar({"source": {"url": db.url_for(port=tap.port)}})


def hold(tap, marker):
    """Holds the connection that brings `marker` until the second event is set. The first tells that it came."""
    came, released = threading.Event(), threading.Event()

    def on_reply(data):
        if marker in data:
            came.set()
            released.wait(120)
        return data

    tap.on_reply = on_reply
    return came, released


def confirmed(db):
    return db.value("SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE database = current_database()")


def test_a_malformed_frame_stops_the_pipeline_with_nothing_confirmed(db, tap, sidecar):
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'sound'), (2, 'damaged')")
    end = db.value("SELECT pg_current_wal_lsn() - '0/0'")
    row = b"\x08\x02\x12\x07damaged"
    tap.on_reply = lambda data: data.replace(bytes([len(row)]) + row, b"\x7f" + row)
    log = sidecar.catch_up(expect=1).log
    assert "malformed frame" in log and "same release" in log
    assert confirmed(db) < end and sidecar.records("t") == []

    tap.on_reply = bytes
    sidecar.catch_up()
    assert [record.after["note"] for record in sidecar.records("t")] == ["sound", "damaged"]


def test_catching_up_waits_for_changes_that_are_still_on_their_way(db, tap, sidecar):
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'delayed')")
    _, released = hold(tap, b"delayed")
    run = sidecar.start("--until-caught-up")
    run.wait_for_log("streaming")
    with contextlib.suppress(TimeoutError):  # time enough to find the walsender idle, which proves nothing
        wait_for(lambda: not run.running, timeout=1.5)
    released.set()
    assert run.wait() == 0
    assert sidecar.fold("t") == db.keyed_rows("t")


@pytest.mark.slow
def test_a_snapshot_holds_no_commit_that_a_crash_could_lose(make_sidecar):
    with Postgres({"wal_writer_delay": "10s"}) as server:
        db = server.create_database()
        db.sql("CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'durable')")
        sidecar = make_sidecar({"source": {"url": db.url}})
        run = sidecar.start()
        run.wait_for_log("is in sync")
        walwriter = db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
        os.kill(walwriter, signal.SIGSTOP)
        db.sql("SET LOCAL synchronous_commit = off; UPDATE t SET note = 'lost'")
        since = db.value("SELECT now()")
        sidecar.command("resync", "public.t")
        was_read = "SELECT true FROM pg_stat_activity WHERE starts_with(query, 'COPY') AND query_start > %s"
        run.wait_for(lambda: db.value(was_read, [since]), "the table to be read")
        with contextlib.suppress(TimeoutError):  # time enough to deliver the row, which it must not
            wait_for(lambda: run.log.count("is in sync") > 1, timeout=1)
        run.terminate()
        server.kill()
        server.start()
        sidecar.catch_up()
        assert sidecar.fold("t") == db.keyed_rows("t")


@pytest.mark.slow
def test_a_large_value_is_not_taken_from_a_commit_that_a_crash_could_lose(make_sidecar):
    with Postgres({"wal_writer_delay": "10s"}) as server:
        db = server.create_database()
        db.sql("CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL")
        db.sql("INSERT INTO t VALUES (1, 0, repeat('kept', 900))")
        sidecar = make_sidecar({"source": {"url": db.url}})
        run = sidecar.start()
        run.wait_for_log("is in sync")
        run.pause()
        db.sql("UPDATE t SET n = 1")
        os.kill(db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"), signal.SIGSTOP)
        db.sql("SET LOCAL synchronous_commit = off; UPDATE t SET body = repeat('lost', 900)")
        before = total_offsets(sidecar.kafka, [sidecar.topic("t")], committed=True)
        run.resume()
        with contextlib.suppress(TimeoutError):  # time enough to deliver the row, which it must not
            wait_for(lambda: total_offsets(sidecar.kafka, [sidecar.topic("t")], committed=True) > before + 1, timeout=2)
        run.kill()
        server.kill()
        server.start()
        sidecar.catch_up()
        assert sidecar.fold("t") == db.keyed_rows("t") == {(1,): {"id": 1, "n": 1, "body": "kept" * 900}}


@pytest.mark.slow
def test_a_reader_that_hangs_with_its_lock_holds_up_no_migration(db, tap, sidecar):
    db.sql("INSERT INTO t VALUES (1, 'read')")
    came, released = hold(tap, b"pg_relation_filenode")
    run = sidecar.start()
    run.wait_for(came.is_set, "the reader to take its lock")
    assert db.value("SELECT true FROM pg_locks WHERE relation = 't'::regclass")
    db.sql("SET LOCAL lock_timeout = '30s'; ALTER TABLE t ADD n int DEFAULT 1")
    released.set()
    run.wait_for_log("is in sync")
    run.wait_for(lambda: sidecar.fold("t") == db.keyed_rows("t"), "the rows to be committed")


@pytest.mark.slow
def test_a_snapshot_resumes_after_a_kill(db, tap, sidecar, kafka):
    db.sql("INSERT INTO t SELECT g, CASE g WHEN 30000 THEN 'held' ELSE 'row' END FROM generate_series(1, 40000) g")
    came, released = hold(tap, b"held")
    run = sidecar.start()
    run.wait_for(came.is_set, "the middle of the table")
    run.wait_for(lambda: total_offsets(kafka, [sidecar.topic("t")], committed=True) > 1000, "a checkpoint")
    run.kill()
    released.set()
    db.sql("DELETE FROM t WHERE id IN (1, 39999); UPDATE t SET note = 'changed' WHERE id IN (2, 40000)")
    sidecar.catch_up()

    records = sidecar.records("t")
    assert fold(records) == db.keyed_rows("t")
    assert [record.key["id"] for record in records if record.op == "R"] == list(range(1, 39999))


@pytest.mark.slow
def test_a_read_row_never_overwrites_a_change_however_many_keys_change(db, tap, sidecar, kafka):
    """The pipeline remembers fewer than 200,000 keys that changed during a read."""
    db.sql("INSERT INTO t VALUES (1, 'outdated'), (2, 'outdated'), (3, 'untouched')")
    came, released = hold(tap, b"outdated")
    run = sidecar.start()
    run.wait_for(came.is_set, "the rows to be read")
    db.sql("UPDATE t SET note = 'current' WHERE id = 1; DELETE FROM t WHERE id = 2")
    db.sql("INSERT INTO t SELECT generate_series(10, 200009), 'filler'")
    end = db.value("SELECT pg_current_wal_lsn() - '0/0'")
    run.wait_for(lambda: confirmed(db) >= end, "the changes to be delivered")
    released.set()
    run.wait_for_log("is in sync")
    assert run.terminate() == 0

    records = list(iterate_raw(kafka, sidecar.topic("t")))
    others = [sidecar.decoder.record(raw) for raw in records if b"filler" not in (raw.raw_value or b"")]
    assert fold(others) == db.keyed_rows("t WHERE id < 10")
    assert len({raw.raw_key for raw in records}) == 200003
