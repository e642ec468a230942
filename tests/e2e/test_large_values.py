"""An update leaves a large value out of the WAL if it does not touch it. The record must hold it all the same."""

import signal

import pytest
from promise import assert_equal, await_delivery, await_equal, caveats, each, ops, start_streaming
from simulated_sink import assert_sink_equals

BODY = "repeat(md5({}::text), 100)"


def create(db, table, columns):
    db.sql(
        f"CREATE TABLE {table} ({columns}, hits int, body text); ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL"
    )


def updates(sidecar, table):
    return [record for record in sidecar.records(table) if record.op == "U"]


def test_many_updates_each_get_their_own_value(db, sidecar):
    for table in ("a", "b"):
        create(db, table, "id int PRIMARY KEY, extra text")
        db.sql(f"ALTER TABLE {table} ALTER extra SET STORAGE EXTERNAL")
        db.sql(f"""INSERT INTO {table} SELECT i, CASE WHEN i % 3 = 0 THEN {BODY.format("(-i)")} END, 0,
            {BODY.format(f"('{table}' || i)")} FROM generate_series(1, 300) i""")
    sidecar.catch_up()
    db.sql("UPDATE a SET hits = 1")
    for key in range(1, 40):
        db.sql(f"UPDATE b SET hits = 2 WHERE id = {key}; UPDATE a SET hits = 2 WHERE id = {key}")
    db.sql("DELETE FROM a WHERE id = 100")
    sidecar.catch_up()

    assert_equal(db, sidecar, "a", "b")
    found = {record.key["id"]: caveats(record) for record in updates(sidecar, "a")}
    assert set(found) == set(range(1, 301)) - {100}
    assert found == {key: {"body": "refetched"} | ({} if key % 3 else {"extra": "refetched"}) for key in found}


def test_rows_are_found_by_any_key(db, sidecar):
    db.sql("""CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext;
        CREATE TYPE mood AS ENUM ('a', 'b'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TYPE pair AS (x int, y text)""")
    keys = {
        "composite": ("b text, a positive, PRIMARY KEY (a, b)", ["'it''s', 1", "'it''s', 2", r"'\', 1"]),
        "folded": ("k ext.citext PRIMARY KEY", ["'Ab'", "'aC'"]),
        "tree": ("k ext.ltree PRIMARY KEY", ["'a.b'", "'a.c'"]),
        "moody": ("k mood PRIMARY KEY", ["'a'", "'b'"]),
        "paired": ("k pair PRIMARY KEY", ["(1, NULL)", "(1, 'x')"]),
        "long_key": ("k text PRIMARY KEY", ["repeat('k', 2500)"]),
    }
    for table, (columns, _) in keys.items():
        create(db, table, columns)
    db.sql("ALTER TABLE long_key ALTER k SET STORAGE EXTERNAL")
    for table, (_, values) in keys.items():
        for index, value in enumerate(values):
            db.sql(f"INSERT INTO {table} VALUES ({value}, 0, {BODY.format(index)})")
    sidecar.catch_up()
    for table in keys:
        db.sql(f"UPDATE {table} SET hits = 1")
    sidecar.catch_up()
    assert_equal(db, sidecar, *keys)
    assert all(ops(sidecar.records(table)).count("U") == len(values) for table, (_, values) in keys.items())


def test_names_that_change_behind_the_update(db, sidecar):
    for table in ("t", "u", "gone", "narrowed"):
        create(db, table, "id int PRIMARY KEY, decoy text")
        db.sql(f"INSERT INTO {table} VALUES (1, 'decoy', 0, repeat('{table[0]}', 3000))")
    sidecar.catch_up()
    each(
        db,
        """UPDATE t SET hits = 1; UPDATE u SET hits = 1; UPDATE gone SET hits = 1; UPDATE narrowed SET hits = 1
        ALTER TABLE t RENAME body TO x; ALTER TABLE t RENAME decoy TO body; ALTER TABLE t RENAME id TO ident
        ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u
        DROP TABLE gone; ALTER TABLE narrowed DROP body, ADD body text DEFAULT 'new'""",
    )
    sidecar.catch_up()

    for table in ("t", "u"):
        assert [record.after["body"] for record in updates(sidecar, table)] == [table * 3000]
    assert updates(sidecar, "gone") == updates(sidecar, "narrowed") == []
    assert_equal(db, sidecar, "t", "u", "narrowed")


# For each table, what happens after an update that leaves `body` out of the WAL.
LATER_STATEMENTS = {
    "deleted": "DELETE FROM deleted WHERE id = 1",
    "rekeyed": "UPDATE rekeyed SET id = 3 WHERE id = 1",
    "truncated": "TRUNCATE truncated",
    "narrowed": "ALTER TABLE narrowed DROP body",
    "retyped": "ALTER TABLE retyped ALTER body TYPE int USING length(body)",
    "renamed": """ALTER TABLE renamed RENAME body TO x; ALTER TABLE renamed RENAME note TO body;
        ALTER TABLE renamed RENAME x TO note""",
    "swapped": """CREATE TABLE copy (LIKE swapped INCLUDING ALL); INSERT INTO copy TABLE swapped;
        DROP TABLE swapped; ALTER TABLE copy RENAME TO swapped""",
}


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_an_unavailable_value_is_never_upserted_and_the_update_is_not_lost(db, make_sidecar, plugin):
    sidecar = make_sidecar({"source": {"plugin": plugin}})
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    for table in LATER_STATEMENTS:
        create(db, table, "id int PRIMARY KEY, note text")
        db.sql(f"INSERT INTO {table} SELECT i, 'note', 0, repeat('b', 3000) FROM generate_series(1, 2) i")
    sidecar.catch_up()
    for table, statement in LATER_STATEMENTS.items():
        db.sql(f"UPDATE {table} SET hits = 1")
        db.sql(statement)
    sidecar.catch_up()

    for table in LATER_STATEMENTS:
        assert {record.after["body"] for record in updates(sidecar, table)} <= {"b" * 3000}, table
        assert [(row["id"], row["hits"]) for _, row in sorted(sidecar.fold(table).items())] == db.sql(
            f"SELECT id, hits FROM {table} ORDER BY id"
        ), table
    for table in ("deleted", "rekeyed", "truncated", "swapped"):
        assert_sink_equals(sidecar.records(table), db.keyed_rows(table))


def test_an_append_only_topic_gets_a_partial_record(db, make_sidecar):
    sidecar = make_sidecar({"defaults": {"partition": "table"}})
    for table, columns in [("keyed", "id int PRIMARY KEY"), ("keyless", "id int")]:
        create(db, table, columns)
        db.sql(f"INSERT INTO {table} VALUES (1, 0, repeat('b', 3000))")
    sidecar.catch_up()
    each(db, "UPDATE keyed SET hits = 1; UPDATE keyless SET hits = 1\nDELETE FROM keyed; DELETE FROM keyless")
    sidecar.catch_up()

    for table in ("keyed", "keyless"):
        _, partial, _ = records = sidecar.records(table)
        assert ops(records) == "RPD"
        assert (partial.after["hits"], caveats(partial)["body"]) == (1, "unavailable")
        assert "cdc.partial" in partial.headers


def test_the_partial_update_of_a_dropped_table_is_a_dead_letter(db, sidecar):
    create(db, "t", "id int PRIMARY KEY")
    db.sql("INSERT INTO t VALUES (1, 0, repeat('b', 3000))")
    sidecar.catch_up()
    each(db, "UPDATE t SET hits = 1\nDROP TABLE t")
    sidecar.catch_up()

    assert ops(sidecar.records("t")) == "R"
    (letter,) = sidecar.command("tail", f"{sidecar.name}.dead-letters").json_lines()
    assert (letter["key"], letter["value"]["meta"]["op"], letter["value"]["after"]["hits"]) == ({"id": 1}, "P", 1)


def test_an_unavailable_value_of_an_excluded_column_skips_no_update(db, make_sidecar):
    sidecar = make_sidecar({"tables": {"public.t": {"exclude_columns": ["body"]}}})
    create(db, "t", "id int PRIMARY KEY")
    db.sql("INSERT INTO t VALUES (1, 0, repeat('b', 3000))")
    sidecar.catch_up()
    each(db, "UPDATE t SET hits = 1\nDELETE FROM t")
    sidecar.catch_up()
    assert ops(sidecar.records("t")) == "RUD"


def test_an_unprintable_value_is_never_upserted(db, sidecar):
    db.sql("CREATE TYPE mood AS ENUM ('kept', 'removed'); CREATE TABLE t (id int PRIMARY KEY, v int, m mood NOT NULL)")
    db.sql("INSERT INTO t VALUES (1, 0, 'removed')")
    sidecar.catch_up()
    each(db, "DELETE FROM pg_enum WHERE enumlabel = 'removed'\nUPDATE t SET v = 1\nUPDATE t SET m = 'kept'")
    sidecar.catch_up()
    assert {record.after["m"] for record in sidecar.records("t")} == {"removed", "kept"}
    assert_equal(db, sidecar, "t")


def test_a_whole_old_row_needs_no_reading(db, sidecar):
    create(db, "t", "id int PRIMARY KEY")
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 0, repeat('x', 3000))")
    sidecar.catch_up()
    each(db, "UPDATE t SET hits = 1\nDELETE FROM t")
    sidecar.catch_up()
    assert [(record.after["body"], caveats(record)) for record in updates(sidecar, "t")] == [("x" * 3000, {})]


def test_the_last_record_is_right_when_keys_change_places(db, sidecar):
    create(db, "t", "id int PRIMARY KEY")
    db.sql("INSERT INTO t VALUES (1, 0, repeat('a', 3000)), (2, 0, repeat('b', 3000))")
    run = start_streaming(sidecar)
    await_equal(db, sidecar, run, "t")
    db.sql("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3")
    await_equal(db, sidecar, run, "t")
    db.sql("ALTER TABLE t RENAME body TO text; UPDATE t SET hits = 1")
    await_equal(db, sidecar, run, "t")


def test_a_value_whose_row_left_with_no_event_is_not_lost_when_it_returns(db, sidecar):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, hits int, body text) PARTITION BY LIST (id);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL; CREATE SCHEMA aside;
        CREATE TABLE aside.one PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 0, repeat('a', 3000))""")
    sidecar.configure({"source": {"include": ["public.t"]}})
    sidecar.catch_up()
    each(db, "UPDATE t SET hits = 1\nALTER TABLE t DETACH PARTITION aside.one")
    sidecar.catch_up()
    db.sql("ALTER TABLE t ATTACH PARTITION aside.one FOR VALUES IN (1)")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_a_read_that_waits_for_one_table_holds_no_lock_on_another(db, sidecar):
    for table in "ab":
        create(db, table, "id int PRIMARY KEY")
        db.sql(f"INSERT INTO {table} VALUES (1, 0, {BODY.format(1)})")
    run = start_streaming(sidecar)
    await_equal(db, sidecar, run, "a", "b")
    db.sql("UPDATE a SET hits = 1; UPDATE b SET hits = 1")  # once both statements are prepared, they go out together
    await_equal(db, sidecar, run, "a", "b")
    run.child.send_signal(signal.SIGSTOP)
    db.sql("UPDATE a SET hits = 2; UPDATE b SET hits = 2")
    with db.connect(autocommit=False) as migration:
        migration.execute("ALTER TABLE b ADD w int")
        run.child.send_signal(signal.SIGCONT)
        waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'b'::regclass AND NOT granted"
        run.wait_for(lambda: db.value(waiting), "the read to wait")
        migration.execute("LOCK a NOWAIT")
    await_equal(db, sidecar, run, "a", "b")


def test_a_column_is_read_again_after_its_rename_is_reverted(db, make_sidecar):
    sidecar = make_sidecar({"source": {"plugin": "pgoutput"}})
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    create(db, "t", "id int PRIMARY KEY")
    sidecar.catch_up()
    run = start_streaming(sidecar)
    db.sql("INSERT INTO t VALUES (1, 0, repeat('b', 3000))")
    await_equal(db, sidecar, run, "t")
    db.sql("UPDATE t SET hits = -1")
    await_equal(db, sidecar, run, "t")
    run.child.send_signal(signal.SIGSTOP)
    each(db, "UPDATE t SET hits = 1\nALTER TABLE t RENAME body TO content")
    run.child.send_signal(signal.SIGCONT)
    run.wait_for(lambda: "TOAST value could not be read" in run.log, "the update to be withheld")
    db.sql("ALTER TABLE t RENAME content TO body")
    db.sql("UPDATE t SET hits = 2")
    run.wait_for(lambda: [row["hits"] for row in sidecar.fold("t").values()] == [2], "the last update")
    await_delivery(db, sidecar, run)
    assert [record.after["hits"] for record in updates(sidecar, "t")] == [-1, 2]


def test_a_partial_record_of_a_table_with_no_key_of_its_own_starts_no_resync(db, make_sidecar):
    db.sql("""CREATE TABLE t (id int NOT NULL, hits int, body text) PARTITION BY RANGE (id);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL; CREATE TABLE t_all PARTITION OF t (PRIMARY KEY (id)) DEFAULT;
        INSERT INTO t VALUES (1, 0, repeat('b', 3000))""")
    sidecar = make_sidecar({"tables": {"public.t": {"key": ["id"], "partitions": 1}}})
    sidecar.catch_up()
    db.sql("UPDATE t SET hits = 1")
    sidecar.catch_up()
    assert ops(sidecar.records("t")) == "RP"
