"""Events that change a table with no row events, and the resync that follows each."""

import pytest
from ddl_events import EVENT_TIMINGS, EVENTS, LOG, PARTS, PLAIN, take_first_snapshot
from promise import assert_equal, await_delivery, await_equal, each, ops, start_streaming, states

from rig import Sidecar
from rig.readers import end_offsets


@pytest.fixture(scope="module", params=EVENT_TIMINGS)
def after_events(request, postgres, kafka, registry):
    db = postgres.create_database()
    db.sql("CREATE SCHEMA aside")
    for table, (creation, _, _) in EVENTS.items():
        db.sql(creation.format(t=table))
    with Sidecar({"source": {"url": db.url, "include": ["public.*"]}}, kafka, registry) as sidecar:
        take_first_snapshot(sidecar, request.param)
        ends = {table: end_offsets(kafka, sidecar.topic(table))[0] for table in EVENTS}
        run = start_streaming(sidecar) if request.param == "while running" else None
        for table, (_, event, _) in EVENTS.items():
            each(db, event.format(t=table))
        if run:
            await_equal(db, sidecar, run, *EVENTS)
        else:
            sidecar.catch_up()
        yield db, sidecar, ends
    kafka.delete_topics(*kafka.topics(f"{sidecar.name}."))
    db.drop()


@pytest.mark.parametrize("table", EVENTS)
def test_the_topic_is_made_right_with_the_least_work(after_events, table):
    db, sidecar, ends = after_events
    assert_equal(db, sidecar, table)
    if (expected := EVENTS[table][2]) is not None:
        assert ops(record for record in sidecar.records(table) if record.offset >= ends[table]) == expected


def test_verify_agrees_after_them_all(after_events):
    _, sidecar, _ = after_events
    assert sidecar.command("verify").stdout.count(": equal") > len(EVENTS)


def test_tables_join_leave_and_are_renamed_with_no_row_following(db, kafka, make_sidecar):
    sidecar = make_sidecar({"source": {"include": ["public.*"]}})
    db.sql("CREATE SCHEMA aside;" + ";".join(PLAIN.format(t=table) for table in ("dropped", "old", "aside.joins")))
    run = start_streaming(sidecar)
    await_equal(db, sidecar, run, "dropped", "old")
    db.sql("DROP TABLE dropped; ALTER TABLE old RENAME TO new; ALTER TABLE aside.joins SET SCHEMA public")
    await_equal(db, sidecar, run, "new", "joins")
    assert states(sidecar) == {"dropped": "gone", "old": "gone", "new": "in sync", "joins": "in sync"}
    assert "table public.dropped was dropped" in run.log
    assert len(sidecar.fold("dropped")) == len(sidecar.fold("old")) == 2


def test_changes_made_while_the_schema_had_another_name_are_not_lost(db, make_sidecar):
    sidecar = make_sidecar({"source": {"include": ["public.*"]}})
    db.sql(PLAIN.format(t="t") + ";" + PARTS.replace("aside.", "").format(t="parts"))
    sidecar.catch_up()
    db.sql("""ALTER SCHEMA public RENAME TO away; DELETE FROM away.t WHERE id = 1; UPDATE away.parts SET v = 0;
        ALTER SCHEMA away RENAME TO public""")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t", "parts")
    db.sql("GRANT USAGE ON SCHEMA public TO pg_monitor")
    assert "resynced" not in sidecar.catch_up().log


def test_a_table_that_leaves_an_extension_is_captured_from_then_on(db, sidecar):
    db.sql(f"{PLAIN.format(t='t')}; {PLAIN.format(t='other')}; ALTER EXTENSION plpgsql ADD TABLE t")
    run = start_streaming(sidecar)
    each(db, "UPDATE t SET v = 1\nALTER EXTENSION plpgsql DROP TABLE t")
    run.wait_for_log("public.t is in sync")
    db.sql("UPDATE t SET v = 2")
    await_equal(db, sidecar, run, "t")


def test_changes_made_while_the_table_was_in_an_extension_are_not_lost(db, sidecar):
    db.sql(PLAIN.format(t="t"))
    sidecar.catch_up()
    each(db, "ALTER EXTENSION plpgsql ADD TABLE t\nUPDATE t SET v = 1\nALTER EXTENSION plpgsql DROP TABLE t")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_a_table_left_out_for_a_while_is_read_again(db, sidecar):
    db.sql(PLAIN.format(t="t"))
    sidecar.catch_up()
    db.sql("DELETE FROM t WHERE id = 1")
    sidecar.catch_up("--set", "source.exclude=public.t")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_a_deleted_topic_is_filled_again(db, kafka, sidecar):
    db.sql(PLAIN.format(t="t") + ";" + PLAIN.format(t="remade") + ";" + LOG.format(t="log"))
    sidecar.catch_up()
    kafka.delete_topics(*map(sidecar.topic, ["t", "remade", "log"]))
    kafka.create_topic(sidecar.topic("remade"), 3, {"cleanup.policy": "compact"})
    db.sql("UPDATE t SET v = 0 WHERE id = 1; INSERT INTO log VALUES (5, 5)")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t", "remade", "log")


@pytest.mark.slow
def test_a_topic_deleted_under_a_running_pipeline_is_filled_again(db, kafka, sidecar):
    db.sql(PLAIN.format(t="t"))
    sidecar.catch_up()
    run = start_streaming(sidecar)
    kafka.admin.delete_topics([sidecar.topic("t")])[sidecar.topic("t")].result()
    db.sql("UPDATE t SET v = 0 WHERE id = 1")
    run.wait_for_log("public.t is in sync")
    await_equal(db, sidecar, run, "t")


def test_manual_resync_marks_the_table_stale_until_it_is_asked_for(db, make_sidecar):
    sidecar = make_sidecar({"defaults": {"resync": "manual"}})
    db.sql(PLAIN.format(t="t"))
    sidecar.catch_up()
    db.sql("ALTER TABLE t ALTER v TYPE int USING v + 1; INSERT INTO t VALUES (3, 3)")
    assert "cdcproto resync" in sidecar.catch_up().log
    assert ops(sidecar.records("t")) == "RRI"
    assert states(sidecar, expect=1) == {"t": "stale"}
    assert "stale" in sidecar.command("verify", expect=1).stdout

    run = start_streaming(sidecar)
    sidecar.command("resync", "t")
    await_equal(db, sidecar, run, "t")
    assert states(sidecar) == {"t": "in sync"}


def test_snapshot_never_publishes_changes_alone(db, make_sidecar):
    sidecar = make_sidecar({"source": {"snapshot": "never"}})
    db.sql(PLAIN.format(t="t") + ";" + LOG.format(t="log"))
    sidecar.catch_up()
    db.sql("UPDATE t SET v = 0 WHERE id = 1; INSERT INTO log VALUES (5, 5);" + PLAIN.format(t="late"))
    sidecar.catch_up()
    assert [ops(sidecar.records(table)) for table in ("t", "log", "late")] == ["U", "I", "II"]
    sidecar.command("resync", "public.t")
    assert states(sidecar)["t"] == "resync requested"
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_snapshot_never_reads_no_table_that_joins_by_a_new_name(db, make_sidecar):
    sidecar = make_sidecar({"source": {"snapshot": "never"}})
    db.sql("CREATE SCHEMA aside;" + PARTS.format(t="t"))
    sidecar.catch_up()
    db.sql("ALTER TABLE t DETACH PARTITION aside.t_1; ALTER SCHEMA aside RENAME TO other")
    sidecar.catch_up()
    assert sidecar.raw_records("other.t_1") == sidecar.raw_records("other.t_3") == []


def test_snapshot_only_ends_by_itself_leaves_no_slot_and_can_be_repeated(db, make_sidecar):
    sidecar = make_sidecar({"source": {"snapshot": "only"}})
    db.sql(PLAIN.format(t="t") + ";" + LOG.format(t="log"))
    sidecar.command("run")
    db.sql("DELETE FROM t WHERE id = 1; UPDATE log SET v = 0")
    sidecar.command("run")
    assert_equal(db, sidecar, "t", "log")
    assert db.value("SELECT count(*) FROM pg_replication_slots WHERE database = %s AND NOT temporary", [db.name]) == 0


ODD_KEYS = {
    "uuid": "md5(i::text)::uuid",
    "bytea": "decode(repeat('00', i), 'hex')",
    "numeric": "(i || '.' || repeat('0', i))::numeric",
    "float8": "(ARRAY['NaN', '-0', 'Infinity', '1e-310']::float8[])[i]",
    "timestamptz": "(ARRAY['infinity', '-infinity', '0044-03-15 BC', '20250-01-01']::timestamptz[])[i]",
    "interval": "make_interval(months => i, secs => -0.5)",
    "int[]": "ARRAY[i, NULL]",
    "int4range": "int4range(i, NULL)",
    "jsonb": "jsonb_build_object('a''b', i)",
    "char(5)": "repeat('x', i - 1)",
}


def test_any_type_can_be_a_key(db, sidecar):
    tables = [f"t{index}" for index in range(len(ODD_KEYS))]
    for table, (kind, value) in zip(tables, ODD_KEYS.items(), strict=True):
        db.sql(f"""CREATE TABLE {table} (k {kind} PRIMARY KEY, v int, body text);
            ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL;
            INSERT INTO {table} SELECT {value}, i, repeat(i::text, 3000) FROM generate_series(1, 4) i""")
    sidecar.catch_up()
    for table in tables:
        db.sql(f"UPDATE {table} SET v = -v; DELETE FROM {table} WHERE v = -2")
    sidecar.catch_up()
    sidecar.command("verify")
    sidecar.command("resync", *tables)
    sidecar.catch_up()

    for table in tables:
        records = sidecar.raw_records(table)
        assert len({record.raw_key for record in records}) == 4, table
        changes = [sidecar.decoder.message(record.raw_value) for record in records if record.raw_value]
        assert "".join(change.meta.op for change in changes) == "RRRRUUURRR"  # the deleted row's update is skipped
        assert [change.after.body.value[:1] for change in changes[4:7]] == ["1", "3", "4"], table


def test_a_table_is_said_to_be_in_sync_once_consumers_can_read_it(db, make_sidecar):
    db.sql(PLAIN.format(t="t"))
    sidecar = make_sidecar({"kafka": {"commit_ms": 3000}})
    run = sidecar.start()
    run.wait_for_log("public.t is in sync")
    run.pause()
    run.wait_for(lambda: ops(sidecar.records("t")) == "RR", "the rows, with no more help", timeout=10)
    run.resume()


def test_a_snapshot_and_the_stream_agree_on_odd_tables(db, sidecar):
    db.sql("""CREATE TYPE pair AS (a int, b int); CREATE TABLE nothing (); CREATE TABLE emptied (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, v pair, host inet, flag bool[], "it's, odd" char(3));
        INSERT INTO nothing SELECT FROM generate_series(1, 3);
        INSERT INTO emptied SELECT generate_series(1, 5000); DELETE FROM emptied""")
    rows = "INSERT INTO t VALUES ({0}, ROW(NULL, NULL), '10.0.0.1', '{{t}}', 'a'), ({0} + 1, NULL, NULL, NULL, NULL)"
    db.sql(rows.format(1))
    sidecar.catch_up()
    db.sql(rows.format(3))
    sidecar.catch_up()

    values = {record.after["id"]: (record.op, record.after | {"id": 0}) for record in sidecar.records("t")}
    assert [values[n][0] for n in (1, 2, 3, 4)] == list("RRII")
    assert (values[1][1], values[2][1]) == (values[3][1], values[4][1])
    assert (values[1][1]["v"], values[1][1]["host"], values[2][1]["v"]) == ("(,)", "10.0.0.1", None)
    assert (len(sidecar.raw_records("nothing")), len(sidecar.raw_records("emptied"))) == (3, 0)


PRINTED = {
    "mood": "glad",
    "feeling": "glad",
    "moods": "{glad}",
    "pair": "(,)",
    "couple": "(1,2)",
    "int4range": "[1,3)",
    "int4multirange": "{[1,3)}",
    "interval": "P1DT2S",
    "timetz": "10:00:00+02",
    "money": "-1.50",
    "inet": "10.0.0.1",
    "cidr": "10.0.0.0/8",
    "macaddr": "08:00:2b:01:02:03",
    "bit(2)": "01",
    "varbit": "101",
    "xml": "<a/>",
    "tsvector": "'a':1",
    "point": "(1,2)",
    "refcursor": "c",
    "citext": "MiXed",
}


def test_a_snapshot_has_the_text_of_each_type_that_is_not_read_in_binary(db, sidecar):
    db.sql("""CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN feeling AS mood; CREATE DOMAIN moods AS mood[];
        CREATE TYPE pair AS (a int, b int); CREATE DOMAIN couple AS pair;
        CREATE EXTENSION citext""")
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(PRINTED))
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1)")
    db.sql(f"INSERT INTO t VALUES (2{', %s' * len(PRINTED)})", list(PRINTED.values()))
    sidecar.catch_up()

    empty, full = sorted((record.after for record in sidecar.records("t")), key=lambda row: row["id"])
    assert list(empty.values()) == [1] + [None] * len(PRINTED)
    assert full.pop("c2")["values"] == ["glad"]
    assert list(full.values()) == [2, *(text for kind, text in PRINTED.items() if kind != "moods")]


def test_a_migration_does_not_wait_for_a_resync_nor_the_stream_for_a_migration(db, sidecar):
    db.sql(PLAIN.format(t="small"))
    db.sql("CREATE TABLE big (id int PRIMARY KEY); INSERT INTO big SELECT generate_series(1, 150000)")
    reading = "SELECT count(*) FROM pg_stat_activity WHERE query ~ 'FROM ONLY public[.]big'"
    run = sidecar.start()
    run.wait_for(lambda: db.value(reading), "the snapshot to begin")
    with db.connect(autocommit=False) as migration:
        migration.execute("SET lock_timeout = '10s'; ALTER TABLE big ADD w int DEFAULT 1")
        db.sql("INSERT INTO small VALUES (3, 3)")
        await_delivery(db, sidecar, run)
        await_equal(db, sidecar, run, "small")
    assert "big: equal, 150000 rows" in sidecar.command("verify", "big").stdout


@pytest.mark.slow
def test_a_read_does_not_resume_at_its_place_in_a_file_that_was_just_replaced(db, sidecar):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, body text) WITH (fillfactor = 10);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL; INSERT INTO t SELECT generate_series(1, 5000);
        INSERT INTO t VALUES (5001, repeat('x', 9000)); ALTER TABLE t SET (fillfactor = 100)""")
    toast = db.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 't'")
    sidecar.catch_up()
    sidecar.command("resync", "t")

    def fraction_read():
        statuses = sidecar.command("status", "--json", expect=None).json_lines()
        return sum(table["fraction_read"] for status in statuses for table in status["tables"])

    with db.connect(autocommit=False) as other:
        other.execute(f"REINDEX TABLE {toast}")  # holds the read up before its last row
        run = start_streaming(sidecar)
        run.wait_for(lambda: fraction_read() > 0.2, "progress to be stored")
        run.kill()
        other.rollback()
        other.execute("CLUSTER t USING t_pkey")
        run = sidecar.start()
        sizing = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query ~ 'pg_relation_size'"
        run.wait_for(lambda: db.value(f"{sizing} AND datname = current_database()"), "the read to ask for the size")
    run.wait_for_log("public.t is in sync")
    await_equal(db, sidecar, run, "t")
