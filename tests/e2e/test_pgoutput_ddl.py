"""pgoutput reports no DDL, so a table is resynced unless the catalog and the stream prove its DDL harmless."""

import pytest
from ddl_events import EVENT_TIMINGS, EVENTS, MOODS, PARTS, PLAIN, take_first_snapshot
from promise import assert_equal, await_equal, each, ops, start_streaming

from rig import Postgres, Sidecar
from rig.readers import end_offsets

TEXT = "CREATE TABLE {t} (id int PRIMARY KEY, v text, w text); INSERT INTO {t} VALUES (1, 'v', 'w'), (2, 'x', 'y')"
NEW_PARTITION = "CREATE TABLE aside.{t}_4 PARTITION OF {t} DEFAULT; INSERT INTO {t} VALUES (41, 1)"
SWAP_COLUMNS = "ALTER TABLE {t} RENAME v TO z; ALTER TABLE {t} RENAME w TO v; ALTER TABLE {t} RENAME z TO w"
RENAME_LABEL = "ALTER TYPE {{t}}_mood RENAME VALUE '{}' TO '{}'"

# As in EVENTS. The ops are those that pgoutput must give.
PGOUTPUT_EVENTS = {name: (creation, event, None) for name, (creation, event, _) in EVENTS.items()} | {
    name: EVENTS[name]
    for name in (
        *("widened_by_null", "parts_widened_by_null", "label_added", "indexed", "composite_added"),
        *("part_born", "attached", "attached_empty_to_log", "detached", "part_dropped", "part_truncated"),
        *("truncated_twice", "truncate_undone"),
    )
}
del PGOUTPUT_EVENTS["generated"]  # pgoutput omits generated columns
PGOUTPUT_EVENTS |= {
    "new_column_renamed": (
        PLAIN,
        "ALTER TABLE {t} ADD draft int; UPDATE {t} SET draft = 5; ALTER TABLE {t} RENAME draft TO score",
        "UURR",
    ),
    "new_column_replaced": (
        PLAIN,
        "ALTER TABLE {t} ADD w int; UPDATE {t} SET w = 5; ALTER TABLE {t} DROP w; ALTER TABLE {t} ADD w int",
        "UURR",
    ),
    "columns_swapped_and_back": (TEXT, f"{SWAP_COLUMNS}; UPDATE {{t}} SET v = 'n'; {SWAP_COLUMNS}", "UURR"),
    "column_added_and_written": (
        PLAIN,
        "UPDATE {t} SET v = 1; ALTER TABLE {t} ADD w int; UPDATE {t} SET w = 1; ALTER TABLE {t} ADD x int",
        "UUUU",
    ),
    "column_dropped_and_written": (TEXT, "UPDATE {t} SET v = ''; ALTER TABLE {t} DROP w; DELETE FROM {t}", "UUDD"),
    "default_set": (TEXT, "ALTER TABLE {t} ALTER v SET DEFAULT ''; INSERT INTO {t} VALUES (3)", "I"),
    "no_longer_generated": (
        "CREATE TABLE {t} (id int PRIMARY KEY, v int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO {t} VALUES (1)",
        "ALTER TABLE {t} ALTER v DROP EXPRESSION",
        "R",
    ),
    "label_added_and_used": (MOODS, "ALTER TYPE {t}_mood ADD VALUE 'wry'\nINSERT INTO {t} VALUES (3, 'wry')", "I"),
    "new_labels_swapped": (
        MOODS,
        "ALTER TYPE {t}_mood ADD VALUE 'a'; ALTER TYPE {t}_mood ADD VALUE 'b'\nINSERT INTO {t} VALUES (3, 'a')\n"
        + ";".join(RENAME_LABEL.format(*names) for names in ("az", "ba", "zb")),
        "IRRR",
    ),
    "truncated_and_unlogged": (
        PLAIN,
        "TRUNCATE {t}; ALTER TABLE {t} SET UNLOGGED; INSERT INTO {t} VALUES (3, 3); ALTER TABLE {t} SET LOGGED",
        "TTR",
    ),
    "vacuumed_with_toast": (TEXT, "VACUUM FULL {t}", ""),
    "renamed_and_given_away": (
        PLAIN,
        "ALTER TABLE {t} SET SCHEMA aside; DELETE FROM aside.{t} WHERE id = 1;"
        "ALTER TABLE aside.{t} SET SCHEMA public; ALTER TABLE {t} OWNER TO pg_monitor",
        "RD",
    ),
    "new_partition_unlogged": (
        PARTS,
        NEW_PARTITION.replace("TABLE", "UNLOGGED TABLE") + "; ALTER TABLE aside.{t}_4 SET LOGGED",
        "R",
    ),
    "new_partition_truncated": (PARTS, NEW_PARTITION + "\nTRUNCATE aside.{t}_4", None),
    "key_replaced_under_full_identity": (
        PLAIN + "; ALTER TABLE {t} REPLICA IDENTITY FULL",
        "ALTER TABLE {t} DROP CONSTRAINT {t}_pkey; INSERT INTO {t} VALUES (1, 11); DELETE FROM {t} WHERE v = 11;"
        "ALTER TABLE {t} ADD PRIMARY KEY (id)",
        None,
    ),
}


def create_publication(db, sidecar, members):
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR {members} WITH (publish_via_partition_root = true)")


@pytest.fixture(scope="module", params=EVENT_TIMINGS)
def after_events(request, postgres, kafka, registry):
    db = postgres.create_database()
    db.sql("CREATE SCHEMA aside")
    for table, (creation, _, _) in PGOUTPUT_EVENTS.items():
        db.sql(creation.format(t=table))
    config = {"source": {"url": db.url, "include": ["public.*"], "plugin": "pgoutput"}}
    with Sidecar(config, kafka, registry) as sidecar:
        create_publication(db, sidecar, "TABLES IN SCHEMA public")
        take_first_snapshot(sidecar, request.param)
        ends = {table: end_offsets(kafka, sidecar.topic(table))[0] for table in PGOUTPUT_EVENTS}
        run = start_streaming(sidecar) if request.param == "while running" else None
        for table, (_, event, _) in PGOUTPUT_EVENTS.items():
            each(db, event.format(t=table))
        if run:
            await_equal(db, sidecar, run, *PGOUTPUT_EVENTS)
            run.terminate()
        sidecar.catch_up()
        yield db, sidecar, ends, request.param
    kafka.delete_topics(*kafka.topics(f"{sidecar.name}."))
    db.drop()


@pytest.mark.parametrize("table", PGOUTPUT_EVENTS)
def test_the_topic_equals_the_table(after_events, table):
    db, sidecar, ends, timing = after_events
    expected = PGOUTPUT_EVENTS[table][2]
    if timing == "during an upgrade" and table == "key_replaced_under_full_identity":
        pytest.skip("release 0.1.0 did not store the primary key's OID")
    if timing == "during an upgrade" and table == "part_truncated":
        expected = "RD"  # release 0.1.0 stored one digest of a partition's file and its attachment
    assert_equal(db, sidecar, table)
    if expected is not None:
        assert ops(record for record in sidecar.records(table) if record.offset >= ends[table]) == expected


@pytest.fixture
def sidecar(db, make_sidecar):
    sidecar = make_sidecar({"source": {"plugin": "pgoutput", "include": ["public.*"]}})
    db.sql(PLAIN.format(t="t") + ";" + PLAIN.format(t="other"))
    create_publication(db, sidecar, "TABLES IN SCHEMA public")
    sidecar.catch_up()
    return sidecar


@pytest.mark.parametrize(
    "migration",
    [
        "ALTER PUBLICATION {p} DROP TABLES IN SCHEMA public; UPDATE t SET v = 0;"
        "ALTER PUBLICATION {p} ADD TABLES IN SCHEMA public",
        "ALTER SCHEMA public RENAME TO away; UPDATE away.t SET v = 0; ALTER SCHEMA away RENAME TO public",
    ],
    ids=["left the publication", "had another name"],
)
def test_changes_are_not_lost_while_the_schema(db, sidecar, migration):
    db.sql(migration.format(p=sidecar.name))
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_a_tablespace_move_does_not_hide_a_rewrite(make_sidecar):
    migrations = {
        "retyped": "ALTER TABLE {t} ALTER v TYPE text USING v || '!'; ALTER TABLE {t} SET TABLESPACE other",
        "unlogged": "ALTER TABLE {t} SET UNLOGGED; UPDATE {t} SET v = '!'; ALTER TABLE {t} SET LOGGED;"
        "ALTER TABLE {t} SET TABLESPACE other; ALTER TABLE {t} SET TABLESPACE pg_default",
    }
    with Postgres({"allow_in_place_tablespaces": "on"}) as server:
        db = server.create_database()
        db.sql("CREATE TABLESPACE other LOCATION ''")
        sidecar = make_sidecar({"source": {"url": db.url, "plugin": "pgoutput"}})
        for table in migrations:
            db.sql(TEXT.format(t=table))
        create_publication(db, sidecar, "ALL TABLES")
        sidecar.catch_up()
        for table, migration in migrations.items():
            each(db, migration.format(t=table))
        sidecar.catch_up()
        assert {table: sidecar.fold(table) for table in migrations} == {
            table: db.keyed_rows(table) for table in migrations
        }


def test_a_grant_on_the_schema_costs_no_resync(db, sidecar):
    db.sql("GRANT USAGE ON SCHEMA public TO pg_monitor; GRANT SELECT ON t TO pg_monitor; UPDATE t SET v = 0")
    sidecar.catch_up()
    assert ops(sidecar.records("t")) == "RRUU"


def test_a_publication_that_omits_updates_stops_a_running_pipeline(db, sidecar):
    run = start_streaming(sidecar)
    db.sql(f"ALTER PUBLICATION {sidecar.name} SET (publish = 'insert')")
    assert run.wait(30) == 1
    assert "publish = 'insert, update, delete, truncate'" in run.log


def test_a_table_that_leaves_an_extension_is_streamed_from_then_on(db, make_sidecar):
    sidecar = make_sidecar({"source": {"plugin": "pgoutput"}})
    db.sql(f"{PLAIN.format(t='t')}; {PLAIN.format(t='other')}; ALTER EXTENSION plpgsql ADD TABLE t")
    create_publication(db, sidecar, "ALL TABLES")
    run = start_streaming(sidecar)
    db.sql("UPDATE t SET v = 1; UPDATE other SET v = 1")
    await_equal(db, sidecar, run, "other")
    db.sql("ALTER EXTENSION plpgsql DROP TABLE t")
    run.wait_for_log("public.t is in sync")
    db.sql("UPDATE t SET v = 2")
    await_equal(db, sidecar, run, "t")
