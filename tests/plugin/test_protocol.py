"""The plugin over the replication protocol, where it runs outside any transaction of a caller."""

import datetime

import psycopg
import pytest
from plugin_client import create_slot, flushed_lsn, only, peek, replication, row_class, write_transactions

from rig.waiting import wait_for


@pytest.fixture
def slot(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
    return create_slot(db)


def test_a_slot_made_over_the_protocol_streams_each_commit_as_it_happens(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
    with replication(db) as client:
        client.run("CREATE_REPLICATION_SLOT live TEMPORARY LOGICAL cdcproto NOEXPORT_SNAPSHOT")
        client.start("live", "format_version '1'")
        for number in range(3):
            xid, began = db.sql("INSERT INTO t VALUES (%s, 'é') RETURNING xmin::text, now()", [number])[0]
            client.read_until(lambda message: message.commits)
            begin, *_, change, commit = client.frames[-1].events
            row = row_class(only("table", client.events)[0]).FromString(change.change.new_row)
            committed = datetime.datetime.fromtimestamp(begin.begin.commit_time / 1e6, datetime.UTC)
            assert (row.c1, row.c2.value, begin.begin.xid) == (number, "é", int(xid))
            assert began <= committed <= db.value("SELECT now()")
            assert begin.begin.commit_lsn < commit.commit.end_lsn <= flushed_lsn(db)
    (table,) = only("table", client.events)
    assert (table.id, table.relation_sql) == (db.value("SELECT 't'::regclass::oid"), '"public"."t"')


def test_a_stream_resumes_exactly_after_an_end_lsn(db, slot):
    write_transactions(db, 3, "INSERT INTO t VALUES (n)")
    everything = peek(db, slot)
    with replication(db) as client:
        client.start(slot, lsn=only("commit", everything)[0].end_lsn)
        events = client.read_to(flushed_lsn(db))
    assert only("change", events) == only("change", everything)[1:]
    assert only("table", events) == only("table", everything)


def test_transactions_come_in_the_order_of_their_commits(db, slot):
    db.sql("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'slow'")
    db.sql("INSERT INTO t VALUES (2)")
    db.sql("COMMIT PREPARED 'slow'")
    events = peek(db, slot)
    row = row_class(only("table", events)[0])
    first, second = only("begin", events)
    assert [row.FromString(change.new_row).c1 for change in only("change", events)] == [2, 1]
    assert first.commit_lsn < second.commit_lsn


def test_frames_stay_small_unless_one_row_is_large(db, slot):
    db.sql(
        "INSERT INTO t SELECT n, repeat('x', CASE n WHEN 900 THEN 3000000 ELSE 200 END) FROM generate_series(1, 2000) n"
    )
    with replication(db) as client:
        client.start(slot)
        events = client.read_to(flushed_lsn(db))
    (large,) = [frame for frame in client.frames if len(frame.data) > 65 * 1024]
    assert len(large.events) == 1
    assert len(client.frames) < 12
    assert [change.ordinal for change in only("change", events)] == list(range(1, 2001))


def test_the_connection_survives_a_refused_option(db, slot):
    with replication(db) as client:
        for _ in range(70):  # more than there is room for invalidation callbacks
            with pytest.raises(psycopg.errors.InvalidParameterValue, match='no option "colour"'):
                client.start(slot, "colour 'red'")
        with pytest.raises(psycopg.errors.SyntaxError, match="include requires a parameter"):
            client.start(slot, "include")
        db.sql("INSERT INTO t VALUES (1)")
        client.start(slot)
        assert len(only("change", client.read_to(flushed_lsn(db)))) == 1


def test_a_reload_in_the_middle_of_a_transaction_changes_no_value(db):
    db.sql("CREATE TABLE t (period tstzrange, pad text)")
    slot = create_slot(db)
    rows = 600  # far more than the sockets hold
    db.sql("INSERT INTO t SELECT '[2030-01-02 03:04+00,)', repeat('x', 50000) FROM generate_series(1, %s)", [rows])
    with replication(db) as client:
        client.start(slot)
        wait_for(
            lambda: db.value(
                "SELECT wait_event = 'WalSenderWriteData' FROM pg_stat_activity WHERE pid = %s", [client.pid]
            )
        )
        try:
            db.sql("ALTER SYSTEM SET TimeZone = 'Asia/Tokyo'")
            db.sql("ALTER SYSTEM SET DateStyle = 'SQL, DMY'")
            db.server.reload()
            wait_for(lambda: db.value("SHOW TimeZone") == "Asia/Tokyo")
            events = client.read_to(flushed_lsn(db))
            client.stop()
            assert client.run("SHOW TimeZone") == [[b"Asia/Tokyo"]]
        finally:
            db.sql("ALTER SYSTEM RESET ALL")
            db.server.reload()
    row = row_class(only("table", events)[0])
    periods = [row.FromString(change.new_row).c1.value for change in only("change", events)]
    assert periods == ['["2030-01-02 03:04:00+00",)'] * rows


def test_plans_of_dropped_tables_are_forgotten(db, slot):
    write_transactions(
        db,
        1100,
        "CREATE TABLE brief (id int); INSERT INTO brief VALUES (n); DROP TABLE brief; INSERT INTO t VALUES (n)",
    )
    events = peek(db, slot)
    assert len(only("change", events)) == 2200
    assert [table.name for table in only("table", events)].count("t") == 1
    with replication(db) as client:
        client.start(slot)
        client.read_to(flushed_lsn(db))
        db.sql("SELECT pg_log_backend_memory_contexts(%s)", [client.pid])
        marker = f"[{client.pid}] LOG:  Grand total"
        log = wait_for(lambda: marker in db.server.log and db.server.log)
    contexts = [line for line in log.splitlines() if f"[{client.pid}]" in line and "cdcproto plan:" in line]
    assert 0 < len(contexts) < 90


def test_a_partition_that_is_half_detached_is_its_own_root(db):
    db.sql("CREATE TABLE whole (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF whole FOR VALUES IN (1)")
    slot = create_slot(db)
    with db.connect(autocommit=False) as reader, replication(db) as detacher:
        reader.execute("SELECT FROM whole")
        detacher.send("ALTER TABLE whole DETACH PARTITION part CONCURRENTLY")
        wait_for(lambda: db.value("SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = 'part'::regclass"))
        db.sql("INSERT INTO part VALUES (1)")
        reader.rollback()
        detacher.result()
    assert [table.name for table in only("table", peek(db, slot))] == ["part"]


def test_what_18_allows_under_not_null(db):
    if db.server.major < 18:
        pytest.skip("needs PostgreSQL 18")
    db.sql("CREATE TABLE t (id int, note text, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL NOT NULL)")
    db.sql("INSERT INTO t VALUES (1, NULL); ALTER TABLE t REPLICA IDENTITY FULL")
    db.sql("ALTER TABLE t ADD CONSTRAINT later NOT NULL note NOT VALID")
    slot = create_slot(db)
    db.sql("UPDATE t SET note = 'set'")
    db.sql("ALTER TABLE t VALIDATE CONSTRAINT later")
    db.sql("DELETE FROM t")
    described = [
        [(column.name, column.nullable) for column in table.columns] for table in only("table", peek(db, slot))
    ]
    assert described == [[("id", True), ("note", True)], [("id", True), ("note", False)]]


@pytest.mark.slow
def test_a_row_too_large_for_a_frame_is_reported_and_passed(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, numbers numeric[])")
    slot = create_slot(db)
    # Each element takes a few bytes to store and 131,072 to print.
    db.sql("INSERT INTO t VALUES (1, array_fill(1e131071, '{20000}')), (2, '{1}')")
    huge, small = only("change", peek(db, slot))
    assert huge.omitted_bytes > 512 << 20
    assert (huge.new_row, small.omitted_bytes, small.ordinal) == (b"", 0, 2)
    assert small.new_row
    projected, _ = only("change", peek(db, slot, "exclude_column", "numbers"))
    assert (projected.omitted_bytes, projected.new_row) == (0, b"\x08\x01")
