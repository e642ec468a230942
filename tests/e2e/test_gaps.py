"""Every gap stops the pipeline with nothing delivered, and the printed cure makes the topics right."""

import tempfile
from pathlib import Path

import pytest
from promise import start_streaming

from rig import Postgres, wait_for
from rig.downloads import conda_pg_config
from rig.process import output_of
from rig.releases import build_release
from rig.sidecar import built_binary

TABLES = """
CREATE TABLE t (id int PRIMARY KEY, note text);
CREATE TABLE events (note text);
INSERT INTO t VALUES (1, 'stays'), (2, 'changes'), (3, 'goes');
INSERT INTO events VALUES ('first')
"""
MISSED = """
UPDATE t SET note = 'changed' WHERE id = 2;
DELETE FROM t WHERE id = 3;
INSERT INTO t VALUES (4, 'new');
INSERT INTO events VALUES ('missed')
"""


@pytest.fixture
def server():
    with Postgres() as server:
        yield server


def cold_copy(server, recovering):
    """A backup of a stopped server's files, which unlike pg_basebackup's holds the slots."""
    folder = Path(tempfile.mkdtemp(prefix="cdcproto-postgres-"))
    output_of(["cp", "--archive", server.data, folder])
    if recovering:
        (folder / "data" / "standby.signal").touch()
    return Postgres(folder=folder)


def create_publication(db, name):
    db.sql(f"CREATE PUBLICATION {name} FOR TABLE t, events WITH (publish_via_partition_root = true)")


def delivering(db, make_sidecar, plugin="cdcproto"):
    db.sql(TABLES)
    sidecar = make_sidecar({"source": {"url": db.url, "plugin": plugin}})
    if plugin == "pgoutput":
        create_publication(db, sidecar.name)
    sidecar.catch_up()
    return sidecar


def expect_gap_and_recover(db, sidecar, cause):
    before = sidecar.raw_records("t")
    log = sidecar.command("run", expect=1).log
    assert cause in log and "cdcproto run --recover" in log
    assert sidecar.raw_records("t") == before

    sidecar.catch_up("--recover")
    db.sql("INSERT INTO t VALUES (5, 'later'); INSERT INTO events VALUES ('later')")
    sidecar.catch_up()
    assert sidecar.fold("t") == db.keyed_rows("t")
    events = [record.after["note"] if record.after else record.op for record in sidecar.records("events")]
    assert events[events.index("T") + 1 :] == [note for (note,) in db.sql("SELECT note FROM events")]
    return log


def test_a_missing_slot(db, make_sidecar):
    sidecar = delivering(db, make_sidecar)
    db.sql(MISSED)
    db.sql("SELECT pg_drop_replication_slot(%s)", [sidecar.name])
    assert f"Slot {sidecar.name} does not exist" in expect_gap_and_recover(db, sidecar, "slot is missing")


@pytest.mark.slow
def test_a_slot_that_something_else_advanced(db, make_sidecar):
    sidecar = delivering(db, make_sidecar)
    db.sql(MISSED)
    db.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", [sidecar.name])
    expect_gap_and_recover(db, sidecar, "ahead of the stored position")


@pytest.mark.slow
def test_a_slot_that_the_server_gave_up(server, make_sidecar):
    db = server.create_database()
    sidecar = delivering(db, make_sidecar)
    server.configure({"max_slot_wal_keep_size": "1MB"})
    server.reload()
    db.sql(MISSED)

    def lost():
        db.sql("SELECT pg_logical_emit_message(true, 'filler', ''); SELECT pg_switch_wal()")
        db.sql("CHECKPOINT")
        return db.value("SELECT wal_status = 'lost' FROM pg_replication_slots")

    wait_for(lost, "the slot to be lost")
    expect_gap_and_recover(db, sidecar, "invalidated")


@pytest.mark.slow
def test_another_server_with_a_slot_of_the_same_name(db, server, make_sidecar):
    sidecar = delivering(db, make_sidecar)
    other = server.create_database()
    other.sql(f"{TABLES}; {MISSED}")
    other.sql("SELECT pg_create_logical_replication_slot(%s, 'cdcproto')", [sidecar.name])
    sidecar.configure({"source": {"url": other.url}})
    expect_gap_and_recover(other, sidecar, "not the server")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new_timeline", "overtakes", "writes"),
    [(True, True, True), (False, False, True), (False, True, True), (False, True, False)],
    ids=["forked timeline", "restored files", "restored files that wrote on", "restored files that wrote elsewhere"],
)
def test_a_copy_that_lacks_delivered_changes(server, make_sidecar, new_timeline, overtakes, writes):
    db = server.create_database()
    sidecar = delivering(db, make_sidecar)
    server.stop()
    with cold_copy(server, recovering=new_timeline) as copy:
        server.start()
        db.sql("INSERT INTO t SELECT generate_series(100, 2000), 'lost'; INSERT INTO events VALUES ('lost')")
        sidecar.catch_up()
        restored = copy.database(db.name)
        if new_timeline:
            copy.promote()
        if writes:
            restored.sql(MISSED)
        if overtakes:
            # Once the copy has written past the stored position, only its history shows the fork.
            copy.admin.sql("CREATE TABLE other AS SELECT generate_series(1, 50000) AS id; DROP TABLE other")
        sidecar.configure({"source": {"url": restored.url}})
        expect_gap_and_recover(restored, sidecar, "lacks changes that were delivered")


def restore_after(server, db, sidecar, delivered):
    """Takes a disk snapshot, delivers the statement `delivered`, and returns the snapshot as a stopped server."""
    server.stop()
    copy = cold_copy(server, recovering=False)
    server.start()
    db.sql(delivered)
    db.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 200000))")
    sidecar.catch_up()
    return copy


LOST_INSERT = "INSERT INTO t VALUES (100, 'lost')"
EXCLUDE_OTHER = {"source": {"exclude": ["public.other"]}}


@pytest.mark.parametrize(
    ("plugin", "delivered", "written", "options"),
    [
        ("cdcproto", LOST_INSERT, "SELECT", {"source": {"include": ["public.*"]}}),
        pytest.param("cdcproto", "SELECT", MISSED, EXCLUDE_OTHER, marks=pytest.mark.slow),
        pytest.param("cdcproto", "TRUNCATE t", "SELECT", {}, marks=pytest.mark.slow),
        pytest.param("pgoutput", LOST_INSERT, "SELECT", {"messages": {"prefixes": ["outbox"]}}, marks=pytest.mark.slow),
    ],
    ids=["lost insert", "undelivered changes", "lost truncate", "pgoutput"],
)
def test_a_restored_disk_snapshot_is_a_gap_under_any_options(server, make_sidecar, plugin, delivered, written, options):
    db = server.create_database()
    sidecar = delivering(db, make_sidecar, plugin)
    with restore_after(server, db, sidecar, delivered) as copy:
        restored = copy.database(db.name)
        restored.sql(written)
        copy.admin.sql("CREATE TABLE other AS SELECT generate_series(1, 50000) AS id; DROP TABLE other")
        sidecar.configure({"source": {"url": restored.url}})
        sidecar.configure(options)
        assert "lacks changes that were delivered" in sidecar.command("run", "--until-caught-up", expect=1).log
        expect_gap_and_recover(restored, sidecar, "lacks changes that were delivered")


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_a_slot_that_a_crash_set_back_is_no_gap_under_any_options(server, make_sidecar, plugin):
    db = server.create_database()
    sidecar = delivering(db, make_sidecar, plugin)
    exclude_events, with_messages = ["--set=source.exclude=public.events"], ["--set=messages.prefixes=outbox"]

    def catch_up_and_crash(options):
        sidecar.catch_up(*options)
        server.kill()
        server.start()

    for number, options in enumerate([[], exclude_events, with_messages]):
        db.sql(f"INSERT INTO t VALUES ({10 + number})")
        db.sql("INSERT INTO events VALUES ('last')")
        catch_up_and_crash(options)
    catch_up_and_crash(exclude_events)  # the last delivered commit is now filtered out
    db.sql("INSERT INTO events VALUES ('not selected')")
    for options in exclude_events, [], []:  # and then the slot replays a commit that was filtered out
        catch_up_and_crash(options)
    assert [record.key["id"] for record in sidecar.records("t") if record.op == "I"] == [10, 11, 12]


@pytest.mark.slow
def test_an_upgrade_with_other_options_distinguishes_a_crash_from_a_restore(server, make_sidecar):
    db = server.create_database()
    db.sql(TABLES)
    sidecar = make_sidecar({"source": {"url": db.url}})
    sidecar.binary = build_release("0.1.0").binary
    sidecar.catch_up()
    with restore_after(server, db, sidecar, "INSERT INTO events VALUES ('lost')") as copy:
        db.sql("TRUNCATE t")  # that release did not store such a commit as the last one delivered
        sidecar.catch_up()
        server.kill()
        server.start()
        copy.admin.sql("CREATE TABLE other AS SELECT generate_series(1, 50000) AS id")
        sidecar.binary = built_binary()
        sidecar.configure({"source": {"url": copy.database(db.name).url, "exclude": ["public.events"]}})
        assert "lacks changes that were delivered" in sidecar.command("run", "--until-caught-up", expect=1).log
    sidecar.configure({"source": {"url": db.url}})
    sidecar.catch_up()
    assert [record.op for record in sidecar.records("t")].count("R") == 3


def write_without_publication(db, sidecar, migration):
    """Writes MISSED while no publication has the name that the pipeline will ask for."""
    name = sidecar.name
    if migration == "drop":
        db.sql(f"DROP PUBLICATION {name}")
        db.sql(MISSED)
        create_publication(db, name)
    elif migration == "rename":
        db.sql(f"ALTER PUBLICATION {name} RENAME TO renamed")
        db.sql(MISSED)
        db.sql(f"ALTER PUBLICATION renamed RENAME TO {name}")
    else:
        db.sql(MISSED)
        create_publication(db, "newer")
        sidecar.configure({"source": {"publication": "newer"}})


def expect_publication_gap(db, make_sidecar, migration):
    sidecar = delivering(db, make_sidecar, "pgoutput")
    write_without_publication(db, sidecar, migration)
    cause = "there is a gap in the changes: the publication did not exist"
    for command in "check", "status":
        run = sidecar.command(command, expect=1)
        assert cause in run.stdout + run.log
    expect_gap_and_recover(db, sidecar, cause)
    sidecar.command("status")


@pytest.mark.parametrize("migration", ["drop", pytest.param("rename", marks=pytest.mark.slow), "option"])
def test_changes_written_while_the_publication_was_missing(db, make_sidecar, migration):
    expect_publication_gap(db, make_sidecar, migration)


def test_a_running_pipeline_stops_at_a_missing_publication(db, make_sidecar):
    sidecar = delivering(db, make_sidecar, "pgoutput")
    run = start_streaming(sidecar)
    write_without_publication(db, sidecar, "drop")
    assert run.wait() == 1 and "there is a gap in the changes" in run.log and "run --recover" in run.log


@pytest.mark.slow
def test_changes_that_postgresql_18_skips_for_a_missing_publication(make_sidecar):
    with Postgres({"client_min_messages": "error"}, conda_pg_config(18), libraries=[]) as server:
        expect_publication_gap(server.create_database(), make_sidecar, "drop")


def test_a_publication_that_is_replaced_in_one_transaction_is_no_gap(db, make_sidecar):
    sidecar = delivering(db, make_sidecar, "pgoutput")
    db.sql("INSERT INTO t VALUES (10, 'before')")
    with db.session.transaction():
        db.sql(f"DROP PUBLICATION {sidecar.name}")
        create_publication(db, sidecar.name)
    db.sql(MISSED)
    sidecar.command("check")
    sidecar.catch_up("--recover")
    assert [record.key["id"] for record in sidecar.records("t") if record.op == "I"] == [10, 4]
    assert sidecar.fold("t") == db.keyed_rows("t")
