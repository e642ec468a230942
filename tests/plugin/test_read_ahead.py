"""Read-ahead changes no row, and each condition that makes it safe has a test."""

import contextlib
import random
from pathlib import Path

import psycopg
import pytest
from plugin_client import create_slot, flushed_lsn, lsn_number, lsn_text, only, peek, replication, write_transactions
from plugin_server import paused

from rig.process import output_of
from rig.waiting import wait_for

# Enough transactions for several runs.
BACKLOG = 3000
INSERT = "INSERT INTO t (pad) VALUES (repeat('x', 100))"


@pytest.fixture
def slot(db):
    if db.server.major < 15:
        pytest.skip("PostgreSQL 14 has no read-ahead")
    db.sql("CREATE TABLE t (id serial PRIMARY KEY, pad text); CREATE TABLE noise (id int)")
    return create_slot(db)


@pytest.fixture(scope="module")
def stranger(postgres):
    library = postgres.folder / "stranger.so"
    headers = output_of([postgres.pg_config, "--includedir-server", "--includedir"]).split()
    source = Path(__file__).with_name("stranger.c")
    output_of(["cc", "-shared", "-fPIC", *(f"-I{folder}" for folder in headers), source, "-o", library])
    library.chmod(0o755)


def streamed(db, slot, end, options="", settings=""):
    with replication(db, settings) as client:
        client.start(slot, options)
        client.read_to(end)
    return client


def wait_event(db, pid):
    return db.value("SELECT wait_event FROM pg_stat_activity WHERE pid = %s", [pid])


def write_mixed_history(db):
    db.sql("CREATE TABLE mixed (id int PRIMARY KEY, body text); ALTER TABLE mixed ALTER body SET STORAGE EXTERNAL")
    for step in range(3):
        write_transactions(
            db,
            500,
            f"""INSERT INTO mixed VALUES ({step} * 1000 + n, repeat('b', CASE n % 50 WHEN 0 THEN 9000 ELSE 50 END));
            BEGIN INSERT INTO mixed VALUES (-n); RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END;
            IF n % 7 = 0 THEN ROLLBACK; END IF;
            IF n % 5 = 1 THEN UPDATE mixed SET id = id + 500 WHERE id = {step} * 1000 + n - 1; END IF;
            IF n % 9 = 0 THEN DELETE FROM mixed WHERE id = {step} * 1000 + n - 2; END IF;
            IF n % 200 = 0 THEN PERFORM pg_logical_emit_message(true, 'm', 'text'); END IF""",
        )
        db.sql(f"ALTER TABLE mixed ADD COLUMN extra{step} float8 DEFAULT random()")
        with db.session.cursor().copy("COPY mixed (id) FROM STDIN") as copy:
            copy.write("".join(f"{100000 + n}\n" for n in range(1500)))
        db.sql("TRUNCATE mixed")


def test_the_events_are_the_same_on_and_off(db):
    slot = create_slot(db)
    write_mixed_history(db)
    on = streamed(db, slot, flushed_lsn(db), "message_prefix 'm'")
    off = streamed(db, slot, flushed_lsn(db), "message_prefix 'm', read_ahead 'off'")
    assert on.events == off.events == peek(db, slot, "message_prefix", "m")
    assert {event.WhichOneof("event") for event in on.events} == {
        *["begin", "change", "commit", "table", "truncate", "rewrite", "message"]
    }
    assert max(len(frame.commits) for frame in off.frames) == 1
    assert (len(on.frames) < len(off.frames) / 5) == (db.server.major >= 15)


@pytest.mark.slow
def test_a_standby_gives_the_same_events(db):
    if db.server.major < 16:
        pytest.skip("a standby decodes from PostgreSQL 16 on")
    with db.server.standby({"hot_standby_feedback": "on"}) as standby:
        copy = standby.database(db.name)
        with replication(copy) as creator:
            creator.send("CREATE_REPLICATION_SLOT on_standby LOGICAL cdcproto NOEXPORT_SNAPSHOT")
            confirmed = "SELECT confirmed_flush_lsn FROM pg_replication_slots"
            wait_for(lambda: db.sql("SELECT pg_log_standby_snapshot(), txid_current()") and copy.value(confirmed))
            creator.result()
        slot = create_slot(db)
        write_mixed_history(db)
        end = flushed_lsn(db)
        wait_for(lambda: lsn_number(copy.value("SELECT pg_last_wal_replay_lsn()::text")) >= end)
        client = streamed(copy, "on_standby", end)
    assert client.events == peek(db, slot)
    assert max(len(frame.commits) for frame in client.frames) > 1


def test_a_frame_is_labelled_with_its_last_complete_transaction(db, slot):
    write_transactions(db, 30, "INSERT INTO t (pad) SELECT repeat('x', 100) FROM generate_series(1, n * 30)")
    complete, unfinished = 0, 0
    for frame in streamed(db, slot, flushed_lsn(db)).frames:
        complete = max([complete, *frame.commits])
        unfinished += not frame.events[-1].HasField("commit")
        assert frame.lsn == complete
    assert unfinished > 0


def test_no_keepalive_passes_a_commit_that_is_held(db, slot):
    write_transactions(db, BACKLOG // 2, f"{INSERT}; COMMIT; INSERT INTO noise VALUES (n)")
    # The last rows are followed by much WAL, in which no commit would send them.
    db.sql("INSERT INTO noise SELECT generate_series(1, 3000)")
    write_transactions(db, 50, "INSERT INTO noise VALUES (n)")
    client = streamed(db, slot, flushed_lsn(db), "exclude '*.noise'", "-c synchronous_commit=on")
    promised = 0
    for message in client.received:
        assert all(commit > promised for commit in message.commits)
        promised = max(promised, message.lsn)
    assert len(only("commit", client.events)) == BACKLOG // 2
    # With nothing held, a skipped transaction is reported, or a synchronous commit would wait for it.
    assert len(client.received) - len(client.frames) > 20


def test_commits_are_reported_for_lag_tracking(db, slot):
    write_transactions(db, BACKLOG, INSERT)
    end = flushed_lsn(db)
    with replication(db) as client:
        client.start(slot)
        client.read_to(end)
        client.confirm(end)
        wait_for(lambda: db.value("SELECT flush_lag IS NOT NULL FROM pg_stat_replication WHERE pid = %s", [client.pid]))


def test_a_client_that_confirms_all_it_has_seen_loses_nothing(db, slot):
    write_transactions(db, BACKLOG, f"{INSERT}; COMMIT; INSERT INTO noise VALUES (n)")
    expected, end = only("change", peek(db, slot, "exclude", "*.noise")), flushed_lsn(db)
    chance, position, changes, connections = random.Random(1), 0, [], 0
    while position < end:
        connections += 1
        with replication(db, "-c synchronous_commit=on") as client:
            client.start(slot, "exclude '*.noise'", position)
            client.read_until(lambda message: message.lsn >= end or chance.random() < 0.1)
        position = max(position, *(message.lsn for message in client.received))
        changes += only("change", client.events)[: len(only("commit", client.events))]
    assert changes == expected
    assert connections > 2


def sql_stops_where_told(client, slot, lsn):
    """Whether a peek on this connection gives nothing from beyond the position."""
    query = f"SELECT max(lsn) <= '{lsn}' FROM pg_logical_slot_peek_binary_changes('{slot}', '{lsn}', NULL)"
    return client.run(query) == [[b"t"]]


def test_sql_on_a_replication_connection_does_not_read_ahead(db, slot):
    write_transactions(db, 10, INSERT)
    early = lsn_text(flushed_lsn(db))
    write_transactions(db, BACKLOG, INSERT)
    with replication(db) as client:
        assert sql_stops_where_told(client, slot, early)


def cancel_a_blocked_write(db, client):
    write_transactions(db, BACKLOG, "INSERT INTO t (pad) VALUES (repeat('x', 10000))")
    client.start(f"{db.name}_cdcproto")
    wait_for(lambda: wait_event(db, client.pid) == "WalSenderWriteData")
    db.sql("SELECT pg_cancel_backend(%s)", [client.pid])
    with pytest.raises(psycopg.errors.QueryCanceled):
        client.drain()
    assert len(only("commit", client.events)) < BACKLOG


def stop_when_caught_up(db, client):
    write_transactions(db, BACKLOG, INSERT)
    client.start(f"{db.name}_cdcproto")
    client.read_to(flushed_lsn(db))
    client.stop()


@pytest.mark.parametrize("stream_and_end", [cancel_a_blocked_write, stop_when_caught_up])
def test_a_stream_leaves_nothing_for_later_commands(db, slot, stranger, stream_and_end):
    other = create_slot(db, "stranger")
    write_transactions(db, 10, INSERT)
    early = lsn_text(flushed_lsn(db))
    with replication(db) as client:
        stream_and_end(db, client)
        client.run("ANALYZE t")  # runs the invalidation callbacks
        assert client.run(f"SELECT end_lsn FROM pg_replication_slot_advance('{slot}', '{early}')") == [[early.encode()]]
        assert sql_stops_where_told(client, other, early)


def test_creating_a_slot_does_not_read_past_its_consistent_point(db, slot):
    with db.connect(autocommit=False) as writer, replication(db) as client:
        writer.execute(INSERT)
        client.send("CREATE_REPLICATION_SLOT late TEMPORARY LOGICAL cdcproto EXPORT_SNAPSHOT")
        wait_for(lambda: wait_event(db, client.pid) == "transactionid")
        with paused(client.pid):
            writer.commit()
            db.sql(INSERT)
            db.sql("CHECKPOINT")  # records that no transaction is running
            quiet = flushed_lsn(db)
            write_transactions(db, BACKLOG, INSERT)
        assert lsn_number(client.result()[0][1].decode()) <= quiet


@contextlib.contextmanager
def record_with_unflushed_tail(db):
    """Ends the WAL with a long record whose last page stays in memory. Gives the record's end."""
    pids = dict(db.sql("SELECT backend_type, pid FROM pg_stat_activity"))
    with db.connect(autocommit=False) as writer, paused(pids["background writer"]):
        emit = "SELECT pg_logical_emit_message(true, 'long', repeat('x', 2000000))::text"
        end = lsn_number(writer.execute(emit).fetchone()[0])
        wait_for(lambda: flushed_lsn(db) > end - 10000)
        with paused(pids["walwriter"]):
            yield end


def test_rows_are_sent_before_a_read_that_waits(db, slot):
    db.sql(INSERT)
    with replication(db) as client, record_with_unflushed_tail(db) as end:
        client.start(slot)
        client.read_until(lambda message: message.commits)
        assert flushed_lsn(db) < end
        # The read that is waiting now returns no record.
        client.stop()
        assert client.run("SELECT count(*) FROM t") == [[b"1"]]


def test_rows_that_the_standbys_have_are_sent_while_later_ones_wait(db, slot):
    if db.server.major < 17:
        pytest.skip("needs synchronized_standby_slots")
    db.sql("SELECT pg_create_logical_replication_slot('gated', 'cdcproto', failover => true)")
    db.sql("SELECT pg_create_physical_replication_slot('gate', true, true)")
    write_transactions(db, 20, INSERT)
    try:
        db.sql("ALTER SYSTEM SET synchronized_standby_slots = 'gate'")
        db.server.reload()
        wait_for(lambda: db.value("SHOW synchronized_standby_slots") == "gate")
        with replication(db) as client:
            client.start("gated")
            wait_for(lambda: wait_event(db, client.pid) == "WaitForStandbyConfirmation")
            approved = flushed_lsn(db)
            write_transactions(db, BACKLOG, INSERT)
            db.sql("SELECT pg_replication_slot_advance('gate', %s)", [lsn_text(approved)])
            client.read_until(lambda _: len(only("commit", client.events)) >= 20)
            assert max(client.frames[-1].commits) <= approved
    finally:
        db.sql("ALTER SYSTEM RESET ALL")
        db.server.reload()


def test_rows_before_a_damaged_record_are_sent_before_the_error(db, slot):
    write_transactions(db, 20, INSERT)
    damaged = db.value("SELECT pg_logical_emit_message(true, 'm', repeat('x', 1000)) - 500")
    write_transactions(db, BACKLOG, INSERT)
    name, offset = db.sql("SELECT * FROM pg_walfile_name_offset(%s)", [damaged])[0]
    with (db.server.data / "pg_wal" / name).open("r+b") as segment:
        segment.seek(offset)
        segment.write(b"y" * 64)
    with replication(db) as client:
        client.start(slot)
        with pytest.raises(psycopg.errors.InternalError_, match="could not find record"):
            client.drain()
    assert len(only("commit", client.events)) == 20


def test_another_extensions_decoder_is_left_in_place(db, slot, stranger):
    db.sql(INSERT)
    with replication(db) as client:
        client.run("LOAD 'stranger'")
        client.start(slot)
        assert len(only("change", client.read_to(flushed_lsn(db)))) == 1
    assert f"[{client.pid}] LOG:  the stranger decoded a record" in db.server.log
