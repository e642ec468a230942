"""Each table error and gap stops the pipeline, or parks the table, and the cure that it prints works."""

import pytest
from promise import apply_fix, assert_equal, await_equal, caveats, each, ops, start_streaming, states

from rig import wait_for
from rig.process import unique_name

TABLES = """CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL, body text);
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t VALUES (1, 10, repeat('b', 3000)), (2, 20, NULL); CREATE TABLE other (id int PRIMARY KEY)"""
NEW_TOPIC = {"tables": {"public.t": {"topic": "{name}.public.t_v2"}}}


def failure(sidecar, *arguments):
    return sidecar.catch_up(*arguments, expect=1).log.rpartition("error: ")[2]


@pytest.fixture
def role(db):
    name = unique_name("cdc")
    db.sql(f"CREATE ROLE {name} LOGIN REPLICATION")
    return name


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)",
        "ALTER TABLE t ALTER id TYPE text",
    ],
    ids=["other columns", "another type"],
)
def test_a_changed_key_stops_the_pipeline_until_the_table_has_a_new_topic(db, sidecar, change):
    db.sql(TABLES)
    sidecar.catch_up()
    each(db, f"INSERT INTO other VALUES (1)\n{change}\nINSERT INTO t VALUES (3, 30)\nINSERT INTO other VALUES (2)")
    printed = failure(sidecar)
    assert printed.startswith("table public.t: ") and "new `topic`" in printed
    assert list(sidecar.fold("other")) == [(1,)]
    assert "table public.t" in sidecar.command("check", expect=1).stdout

    sidecar.configure(NEW_TOPIC)
    sidecar.catch_up()
    db.sql("DELETE FROM t WHERE v = 20")
    sidecar.catch_up()
    assert sorted(row["v"] for row in sidecar.fold("t_v2").values()) == [10, 30]
    assert ops(sidecar.records("other")) == "II"
    sidecar.command("verify")


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_status_names_the_error_that_stopped_the_pipeline_until_it_goes_on(db, make_sidecar, delivery):
    db.sql(TABLES)
    sidecar = make_sidecar({"kafka": {"delivery": delivery}})
    sidecar.catch_up()
    assert sidecar.command("status", "--json").json_lines()[0]["stopped_by"] is None
    db.sql("ALTER TABLE t ALTER id TYPE text; INSERT INTO other VALUES (1); INSERT INTO t VALUES ('x', 0)")
    committed = db.value("SELECT pg_current_wal_flush_lsn()::text")
    for _ in range(2):
        message = failure(sidecar).splitlines()[0]
        printed = sidecar.command("status", expect=1).stdout
        assert f"not running\nstopped by an error: {message}\n" in printed and "run --recover" in printed
        assert states(sidecar, expect=1) == {"t": "failed", "other": "unknown"}
    stop = sidecar.command("status", "--json", expect=1).json_lines()[0]["stopped_by"]
    assert (stop["table"], stop["message"]) == ("public.t", message)
    held = "SELECT confirmed_flush_lsn < %s FROM pg_replication_slots WHERE slot_name = %s"
    assert db.value(held, [committed, sidecar.name])
    # Only at-least-once may expose the row that precedes the error in its transaction, once for each run.
    early_positions = [record.position for record in sidecar.records("other")]
    assert len(early_positions) <= {"exactly-once": 0, "at-least-once": 2}[delivery]

    db.sql("DELETE FROM t WHERE id = 'x'; ALTER TABLE t ALTER id TYPE int USING id::int")
    sidecar.catch_up("--recover")
    assert states(sidecar) == {"t": "in sync", "other": "in sync"}
    assert_equal(db, sidecar, "t", "other")
    *repeated, delivered = sidecar.records("other")
    assert delivered.op == "I"
    assert [record.position for record in repeated] == early_positions == [delivered.position] * len(repeated)


def test_status_names_a_new_table_that_stopped_the_pipeline(db, make_sidecar):
    sidecar = make_sidecar({"defaults": {"images": "both"}})
    sidecar.catch_up()
    db.sql("CREATE TABLE late (id int PRIMARY KEY, v int); INSERT INTO late VALUES (1, 1); DELETE FROM late")
    failure(sidecar)
    assert "stopped by an error: table public.late: " in sidecar.command("status", expect=1).stdout


def test_a_topic_that_collides_with_one_from_a_lost_state_is_explained(db, sidecar):
    db.sql("CREATE SCHEMA a; CREATE SCHEMA a_b; CREATE TABLE a_b.c (id int PRIMARY KEY); INSERT INTO a_b.c VALUES (1)")
    sidecar.catch_up()
    sidecar.command("drop", "--yes")
    db.sql("CREATE TABLE a.b_c (id int PRIMARY KEY); INSERT INTO a.b_c VALUES (2)")
    # As after a restore, the tables now come in the other order.
    db.sql("DROP TABLE a_b.c; CREATE TABLE a_b.c (id int PRIMARY KEY); INSERT INTO a_b.c VALUES (3)")
    printed = failure(sidecar)
    assert f"{sidecar.topic('a.b_c')}: Kafka has one whose name differs only in dots and underscores" in printed
    assert sidecar.topic("a_b.c") in printed and "Set `topic`" in printed

    sidecar.configure({"tables": {"a.b_c": {"topic": "{name}.a.second"}}})
    sidecar.catch_up()
    assert (list(sidecar.fold("a.second")), list(sidecar.fold("a_b.c"))) == ([(2,)], [(3,)])


def test_a_key_that_is_only_replaced_by_its_like_is_no_error(db, sidecar):
    db.sql(TABLES)
    run = start_streaming(sidecar)
    await_equal(db, sidecar, run, "t")
    each(
        db,
        """CREATE UNIQUE INDEX CONCURRENTLY fresh ON t (id)
        ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY USING INDEX fresh
        ALTER TABLE t RENAME id TO ident; ALTER TABLE t REPLICA IDENTITY FULL
        DELETE FROM t WHERE ident = 1; INSERT INTO t VALUES (3, 3)""",
    )
    await_equal(db, sidecar, run, "t")
    assert ops(sidecar.records("t")) == "RRDI"


def test_an_unlogged_table(db, sidecar):
    db.sql(TABLES + "; CREATE UNLOGGED TABLE scratch (id int)")
    sidecar.catch_up()
    db.sql("ALTER TABLE t SET UNLOGGED; DELETE FROM t WHERE id = 1")
    assert apply_fix(db, failure(sidecar)) == ["ALTER TABLE public.t SET LOGGED;"]
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")
    assert states(sidecar) == {"t": "in sync", "other": "in sync"}


@pytest.mark.parametrize("loss", ["REVOKE SELECT ON t FROM {role}", "ALTER TABLE t ENABLE ROW LEVEL SECURITY"])
def test_a_lost_privilege(db, make_sidecar, role, loss):
    db.sql(f"{TABLES}; GRANT SELECT ON t, other TO {role}")
    sidecar = make_sidecar({"source": {"url": db.url_for(role)}})
    sidecar.catch_up()
    db.sql(loss.format(role=role) + "; UPDATE t SET v = 0")
    apply_fix(db, failure(sidecar))
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_grants_on_single_columns_are_enough_once_check_accepts_them(db, make_sidecar, role):
    db.sql(f"{TABLES}; ALTER TABLE t ADD secret text; GRANT SELECT (id, v, body) ON t TO {role}; DROP TABLE other")
    sidecar = make_sidecar({"source": {"url": db.url_for(role)}, "defaults": {"exclude_columns": ["secret"]}})
    assert "cannot read all of public.t" in sidecar.command("check", expect=1).stdout
    db.sql(f"GRANT SELECT (ctid, xmin) ON t TO {role}")
    sidecar.catch_up()
    db.sql("UPDATE t SET v = 0")
    sidecar.catch_up()
    assert sidecar.fold("t") == db.keyed_rows("(SELECT id, v, body FROM t) visible")


def test_a_parked_table_holds_up_no_other_and_comes_back_by_itself(db, make_sidecar, role):
    db.sql(f"{TABLES}; GRANT SELECT ON t, other TO {role}")
    sidecar = make_sidecar({"source": {"url": db.url_for(role)}, "defaults": {"on_table_error": "park"}})
    sidecar.catch_up()
    run = start_streaming(sidecar)
    db.sql(f"REVOKE SELECT ON t FROM {role}; UPDATE t SET v = 0; DELETE FROM t WHERE id = 2")
    db.sql("INSERT INTO other VALUES (1)")
    await_equal(db, sidecar, run, "other")
    assert states(sidecar, expect=1)["t"] in ("parked", "recovering")
    assert "public.other: equal" in sidecar.command("verify", expect=1).stdout

    apply_fix(db, run.log.partition("table public.t:")[2].partition("is parked")[0])
    await_equal(db, sidecar, run, "t")
    assert states(sidecar) == {"t": "in sync", "other": "in sync"}


def test_a_table_parked_for_its_key_stays_so_until_it_has_a_new_topic(db, make_sidecar):
    db.sql(TABLES)
    sidecar = make_sidecar({"tables": {"public.t": {"on_table_error": "park"}}})
    sidecar.catch_up()
    db.sql("ALTER TABLE t ALTER id TYPE text; INSERT INTO t VALUES ('x', 0); INSERT INTO other VALUES (1)")
    for _ in range(2):
        sidecar.catch_up(expect=1)
        assert states(sidecar, expect=1) == {"t": "parked", "other": "in sync"}
    assert_equal(db, sidecar, "other")
    sidecar.configure(NEW_TOPIC)
    sidecar.catch_up()
    assert sidecar.fold("t_v2") == db.keyed_rows("t")
    assert states(sidecar)["t"] == "in sync"


def test_parking_one_table_does_not_excuse_another_at_the_first_start(db, make_sidecar):
    db.sql(TABLES)
    sidecar = make_sidecar({"tables": {"public.other": {"on_table_error": "park"}, "public.t": {"images": "both"}}})
    assert "REPLICA IDENTITY FULL" in failure(sidecar)


def test_an_existing_compacted_topic_cannot_take_a_table_with_no_key(db, kafka, sidecar):
    kafka.create_topic(sidecar.topic("log"), config={"cleanup.policy": "compact"})
    sidecar.catch_up()
    db.sql("CREATE TABLE log (id int); INSERT INTO log VALUES (1)")
    assert "Give the table a primary key" in failure(sidecar)
    db.sql("ALTER TABLE log ADD PRIMARY KEY (id)")
    sidecar.catch_up("--recover")
    assert_equal(db, sidecar, "log")


@pytest.fixture
def oversized(db, make_sidecar):
    """A pipeline that has stopped at a record too large."""
    db.sql(TABLES)
    sidecar = make_sidecar({"kafka": {"max_record_bytes": 20000}})
    sidecar.catch_up()
    db.sql("INSERT INTO t SELECT 3, 30, string_agg(md5(i::text), 'é') FROM generate_series(1, 2000) i")
    printed = failure(sidecar)
    assert "too large" in printed and "oversize: dead-letter" in printed and "exclude_columns" in printed
    return sidecar


def test_a_dead_letter_is_read_back_whole(db, oversized):
    oversized.configure({"defaults": {"oversize": "dead-letter"}})
    oversized.catch_up()
    stand_in = oversized.records("t")[-1]
    assert (stand_in.after, caveats(stand_in)) == ({"id": 3, "v": 30, "body": None}, {"body": "unavailable"})
    assert (stand_in.op, "cdc.partial" in stand_in.headers) == ("P", True)
    (letter,) = oversized.command("tail", f"{oversized.name}.dead-letters").json_lines()
    assert (letter["key"], [letter["value"]["after"]]) == ({"id": 3}, db.rows("SELECT * FROM t WHERE id = 3"))
    assert letter["headers"]["cdc.letter"] == stand_in.value["meta"]["caveats"][0]["exact"]
    oversized.command("verify")


def test_a_large_column_can_be_left_out(db, oversized):
    oversized.configure({"tables": {"public.t": {"exclude_columns": ["body"]}}})
    oversized.catch_up()
    assert [(row["v"], row.get("body")) for row in oversized.fold("t").values()] == [(10, None), (20, None), (30, None)]


def test_a_large_row_that_is_gone_can_be_passed_over(db, oversized):
    db.sql("UPDATE t SET body = 'short'")
    oversized.catch_up("--recover")
    assert_equal(db, oversized, "t")


def test_recover_does_not_end_well_while_a_table_is_still_broken(oversized):
    assert "too large" in failure(oversized, "--recover")
    assert states(oversized, expect=1)["other"] == "unknown"


def test_a_record_of_several_megabytes_needs_no_setting(db, sidecar):
    db.sql(TABLES + "; UPDATE t SET body = repeat('x', 8000000) WHERE id = 2")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_a_missing_slot_is_a_gap(db, sidecar):
    db.sql(TABLES + "; CREATE TABLE log (v int); INSERT INTO log VALUES (1)")
    sidecar.catch_up()
    wait_for(lambda: not db.value("SELECT active FROM pg_replication_slots WHERE slot_name = %s", [sidecar.name]))
    db.sql("SELECT pg_drop_replication_slot(%s)", [sidecar.name])
    db.sql("DELETE FROM t WHERE id = 1; INSERT INTO log VALUES (2)")
    assert "the replication slot is missing" in failure(sidecar)
    assert "--recover" in sidecar.command("check", expect=1).stdout
    assert "--recover" in sidecar.command("status", expect=1).stderr
    sidecar.catch_up("--recover")
    assert_equal(db, sidecar, "t", "log")
    sidecar.command("status")
