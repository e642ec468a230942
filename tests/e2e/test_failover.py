"""Standbys of the database and of the sidecar, and commits that wait for a standby."""

import contextlib
import threading
import time

import pytest
from promise import await_equal
from tap import Tap

from rig import Postgres, wait_for
from rig.endpoints import Endpoints

pytestmark = pytest.mark.slow

TABLES = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE events (id int)"


def insert(db, first, last):
    for number in range(first, last + 1):
        db.sql(f"INSERT INTO t VALUES ({number}); INSERT INTO events VALUES ({number})")


def await_confirmed(db, run):
    now = db.value("SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_lsn() END")
    query = "SELECT confirmed_flush_lsn >= coalesce(%s, pg_last_wal_replay_lsn()) FROM pg_replication_slots"
    run.wait_for(lambda: db.value(f"{query} WHERE database = current_database()", [now]), "the slot to be confirmed")


def await_replay(primary, standby):
    now = primary.admin.value("SELECT pg_current_wal_lsn()")
    wait_for(lambda: standby.admin.value("SELECT pg_last_wal_replay_lsn() >= %s", [now]), "the standby to replay")


def expect_each_once(sidecar, last):
    for table in ("t", "events"):
        assert [record.after and record.after["id"] for record in sidecar.records(table)] == list(range(1, last + 1))


def streaming(sidecar):
    run = sidecar.start()
    run.wait_for_log("public.events is in sync")
    run.wait_for_log("public.t is in sync")
    return run


def standby_of(primary):
    primary.admin.sql("SELECT pg_create_physical_replication_slot('standby', true)")
    return primary.standby({"primary_slot_name": "standby", "hot_standby_feedback": "on"})


def test_a_failover_slot_and_a_url_with_two_hosts_carry_the_stream_over_a_promotion(make_sidecar):
    with Postgres.of_version(17) as primary, standby_of(primary) as standby:
        standby.admin.sql(f"ALTER SYSTEM SET primary_conninfo = '{primary.admin.url}'")
        standby.configure({"sync_replication_slots": "on"})
        standby.reload()
        primary.configure({"synchronized_standby_slots": "standby"})
        primary.reload()
        db = primary.create_database()
        db.sql(TABLES)
        await_replay(primary, standby)
        sidecar = make_sidecar({"source": {"url": db.url.replace("@", f"@127.0.0.1:{standby.port},")}})
        run = streaming(sidecar)
        insert(db, 1, 20)

        def synced():
            db.sql("SELECT pg_log_standby_snapshot()")
            return standby.admin.value("SELECT synced AND NOT temporary FROM pg_replication_slots")

        run.wait_for(synced, "the slot to reach the standby")
        insert(db, 21, 40)
        await_confirmed(db, run)
        run.pause()
        insert(db, 41, 60)
        await_replay(primary, standby)
        primary.kill()
        run.resume()
        run.wait_for_log("could not connect")
        standby.promote()
        promoted = standby.database(db.name)
        insert(promoted, 61, 80)
        await_confirmed(promoted, run)
        expect_each_once(sidecar, 80)


@pytest.mark.parametrize("major", [16, 18])
def test_a_standby_is_a_source_before_and_after_its_promotion(make_sidecar, major):
    with Postgres.of_version(major) as primary, standby_of(primary) as standby:
        db = primary.create_database()
        db.sql(TABLES)
        insert(db, 1, 20)
        await_replay(primary, standby)
        source = standby.database(db.name)
        sidecar = make_sidecar({"source": {"url": source.url}})
        run = sidecar.start()
        run.wait_for(lambda: db.sql("SELECT pg_log_standby_snapshot()") and "streaming" in run.log, "a slot")
        insert(db, 21, 200)
        run.wait_for(lambda: run.log.count("is in sync") == 2, "the snapshot")
        await_replay(primary, standby)
        await_confirmed(source, run)
        sidecar.command("verify")

        primary.kill()
        standby.promote()
        insert(source, 201, 220)
        await_confirmed(source, run)
        run.kill()
        insert(source, 221, 240)
        sidecar.catch_up()
        assert sidecar.fold("t") == source.keyed_rows("t")
        events = [record.after and record.after["id"] for record in sidecar.records("events")]
        since_reset = events[len(events) - events[::-1].index(None) :] if None in events else events
        assert sorted(since_reset) == list(range(1, 241))


def test_a_standby_with_delayed_keepalives_gets_no_flush_request(make_sidecar):
    """A catalog then waits for the stream, and the walsender's probes hold an outdated replay position."""
    catalog_replies = []

    def delay_keepalives(data):
        if data.startswith(b"d\0\0\0\x16k"):
            time.sleep(0.2)
        if b"polled_table" in data:
            catalog_replies.append(data)
        return data

    with Postgres.of_version(16) as primary, standby_of(primary) as standby, Tap(standby.port) as tap:
        db = primary.create_database()
        db.sql("CREATE TABLE polled_table (id int PRIMARY KEY)")
        url = standby.database(db.name).url_for(port=tap.port)
        sidecar = make_sidecar({"source": {"url": url, "plugin": "pgoutput"}})
        db.sql(f"CREATE PUBLICATION {sidecar.name} FOR TABLE polled_table WITH (publish_via_partition_root = true)")
        await_replay(primary, standby)
        run = sidecar.start()

        def write_wal():
            return db.sql("SELECT pg_log_standby_snapshot(), pg_logical_emit_message(true, 'unread', '')")

        run.wait_for(lambda: write_wal() and "is in sync" in run.log, "the snapshot")
        tap.on_reply = delay_keepalives
        run.wait_for(lambda: write_wal() and len(catalog_replies) >= 8, "eight catalog polls")
        assert run.terminate() == 0


def test_a_second_instance_takes_over_from_a_paused_one_and_fences_it(db, make_sidecar):
    db.sql(f"{TABLES}; ALTER DATABASE {db.name} SET wal_sender_timeout = '2s'")
    sidecar = make_sidecar()
    sidecar.catch_up()
    # So long a window leaves the first instance with a Kafka transaction to commit when it wakes.
    pages = Endpoints()
    first = sidecar.start("--set=kafka.commit_ms=3000", f"--set=http.listen=127.0.0.1:{pages.port}")
    first.wait_for_log("streaming")
    second = sidecar.start()
    second.wait_for_log("waiting as a standby")
    insert(db, 1, 20)
    first.wait_for(lambda: pages.metric("records_total") == 40, "the records to be sent")
    first.pause()
    insert(db, 21, 40)
    second.wait_for_log("streaming")
    await_confirmed(db, second)

    first.resume()
    first.wait_for_log("waiting as a standby")
    insert(db, 41, 60)
    await_confirmed(db, second)
    second.kill()
    insert(db, 61, 80)
    await_confirmed(db, first)
    expect_each_once(sidecar, 80)


@contextlib.contextmanager
def hidden_commit(db, statement):
    """The commit is in the WAL and waits for a standby that never comes, so no query sees it until the end."""
    with db.connect() as session:
        session.execute("SET synchronous_commit = on")
        committer = threading.Thread(target=session.execute, args=[statement])
        committer.start()
        try:
            wait_for(lambda: db.value("SELECT true FROM pg_stat_activity WHERE wait_event = 'SyncRep'"), "the commit")
            yield
        finally:
            session.cancel_safe()
            committer.join()


@pytest.fixture(scope="module")
def waiting_server():
    with Postgres({"synchronous_standby_names": "absent", "synchronous_commit": "local"}) as server:
        yield server


@pytest.fixture
def waiting_db(waiting_server):
    db = waiting_server.create_database()
    yield db
    db.drop()


@pytest.mark.parametrize("restart", [False, True], ids=["same run", "after a restart"])
def test_a_resync_does_not_undo_a_commit_that_is_not_visible_yet(waiting_db, make_sidecar, restart):
    db, pages = waiting_db, Endpoints()
    db.sql(f"{TABLES}; ALTER TABLE t ADD note text; INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    sidecar = make_sidecar({"source": {"url": db.url}, **pages.config})
    run = streaming(sidecar)
    with hidden_commit(db, "UPDATE t SET note = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2"):
        await_confirmed(db, run)
        assert sidecar.fold("t") == {(1,): {"id": 1, "note": "new"}} != db.keyed_rows("t")
        if restart:
            run.kill()
            run = sidecar.start()
        done = run.log.count("public.t is in sync")
        sidecar.command("resync", "public.t")
        # After a restart not even the catalog is read, and no request taken, before the commit is visible.
        run.wait_for(lambda: restart or pages.metric("table_resyncing", table="public.t"), "the request")
        for number in range(3):  # the stream goes on, for several checkpoints, and the read does not
            db.sql(f"INSERT INTO events VALUES ({number})")
            await_confirmed(db, run)
        assert run.log.count("public.t is in sync") == done
    run.wait_for(lambda: run.log.count("public.t is in sync") > done, "the resync")
    assert run.terminate() == 0
    assert sidecar.fold("t") == db.keyed_rows("t") == {(1,): {"id": 1, "note": "new"}}


def test_a_large_value_is_not_read_again_before_its_commit_is_visible(waiting_db, make_sidecar):
    db = waiting_db
    db.sql(f"{TABLES}; ALTER TABLE t ADD note text, ADD body text, ALTER body SET STORAGE EXTERNAL")
    db.sql("INSERT INTO t VALUES (1, 'old', repeat('old', 9000))")
    sidecar = make_sidecar({"source": {"url": db.url}})
    run = streaming(sidecar)
    polling = "SELECT true FROM pg_stat_activity WHERE query = 'SELECT pg_current_snapshot()'"
    with hidden_commit(db, "UPDATE t SET body = repeat('new', 9000); UPDATE t SET note = 'new'"):
        run.wait_for(lambda: db.value(polling), "the pipeline to wait for the commit")
    await_confirmed(db, run)
    assert sidecar.fold("t") == db.keyed_rows("t") == {(1,): {"id": 1, "note": "new", "body": "new" * 9000}}


def test_an_event_log_is_read_though_some_commit_always_waits_for_the_standby(make_sidecar):
    settings = {"synchronous_standby_names": "walreceiver", "synchronous_commit": "local"}
    with Postgres(settings) as primary, primary.standby({"recovery_min_apply_delay": "150ms"}):
        db, done = primary.create_database(), threading.Event()
        db.sql(TABLES)
        sidecar = make_sidecar({"source": {"url": db.url}})
        run = streaming(sidecar)

        def write(pause):
            with db.connect() as connection:
                connection.execute("SET synchronous_commit = remote_apply")
                while not done.wait(pause):
                    connection.execute("INSERT INTO events VALUES (1)")

        writers = [threading.Thread(target=write, args=[number / 97]) for number in range(8)]
        try:
            for writer in writers:
                writer.start()
            run.wait_for(lambda: db.value("SELECT count(*) > 20 FROM events"), "the writers")
            sidecar.command("resync", "public.events")
            run.wait_for(lambda: run.log.count("public.events is in sync") > 1, "the resync", timeout=20)
        finally:
            done.set()
            for writer in writers:
                writer.join()
        await_equal(db, sidecar, run, "events")
