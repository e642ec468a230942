"""Kinds of fault that users of change capture meet, with the plugin and with pgoutput."""

import datetime
import math

import pytest
from oracle import Oracle, by_column, live_fields
from promise import apply_fix, assert_equal, await_delivery, caveats, each, ops, slots, start_streaming

from rig import Postgres, wait_for
from rig.process import output_of
from rig.readers import end_offsets, iterate_raw, schema_id


@pytest.fixture(params=["cdcproto", pytest.param("pgoutput", marks=pytest.mark.slow)])
def plugin(request):
    return request.param


@pytest.fixture
def capture(make_sidecar, plugin):
    def make(db, **source):
        if plugin == "pgoutput":
            db.sql("CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root = true)")
            source["publication"] = "everything"
        return make_sidecar({"source": {"url": db.url, "plugin": plugin, **source}})

    return make


@pytest.fixture
def sidecar(db, capture):
    return capture(db)


@pytest.fixture
def create(db, sidecar, plugin):
    """Makes tables and starts capture. pgoutput tells no DDL, so it would read a table that came later again."""

    def create_tables(statements):
        if plugin == "cdcproto":
            sidecar.catch_up()
        db.sql(statements)
        if plugin == "pgoutput":
            sidecar.catch_up()

    return create_tables


def judged_records(db, sidecar, table):
    """By id, once PostgreSQL has found every value to be the one that it holds."""
    records, oracle = sidecar.records(table), Oracle(db, table)
    for record in records:
        oracle.check(record.after, record.value["meta"]["caveats"])
    assert sorted(record.key["id"] for record in records) == sorted(oracle.rows)
    return {record.key["id"]: record for record in records}


def test_special_values_stay_exact_and_distinct(db, sidecar, create):
    create("""CREATE TABLE reading (id int PRIMARY KEY, n numeric, f float8);
        CREATE TABLE lease (id int PRIMARY KEY, ends timestamptz, day date);
        CREATE TABLE pref (id int PRIMARY KEY, label text DEFAULT 'none', qty int DEFAULT 7, live bool);
        CREATE TABLE rota (id int PRIMARY KEY, days date[], grid int[])""")
    db.sql("""INSERT INTO reading VALUES (1,'NaN','NaN'), (2,'Infinity','-Infinity'), (3,NULL,NULL),
            (4, 98765432109876543210987654321.000100, '-0');
        INSERT INTO lease VALUES (1,'infinity','-infinity'), (2,'0044-03-15 12:00+00 BC','0044-03-15 BC'),
            (3,'0044-03-15 12:00+00','0044-03-15'), (4,'20250-01-01 00:00+00','20250-01-01');
        INSERT INTO pref VALUES (1,NULL,NULL,NULL), (2,'',0,false); INSERT INTO pref (id) VALUES (3);
        INSERT INTO rota VALUES (1,NULL,NULL), (2,'{}','{}'), (3,'{2030-01-02,NULL}','{{1,2},{3,NULL}}'),
            (4,'{NULL}','[0:1]={8,9}')""")
    sidecar.catch_up()

    reading = judged_records(db, sidecar, "reading")
    assert reading[4].after["n"] == "98765432109876543210987654321.000100"
    assert math.copysign(1, reading[4].after["f"]) == -1

    lease = judged_records(db, sidecar, "lease")
    clamped = {"ends": "clamped", "day": "clamped"}
    assert [caveats(lease[key]) for key in (1, 2, 3, 4)] == [clamped, clamped, {}, clamped]
    assert [lease[key].after["day"].year for key in (1, 2, 3, 4)] == [1, 1, 44, 9999]

    pref = judged_records(db, sidecar, "pref")
    assert [list(pref[key].after.values()) for key in (1, 2, 3)] == [
        [1, None, None, None],
        [2, "", 0, False],
        [3, "none", 7, None],
    ]

    rota = judged_records(db, sidecar, "rota")
    assert rota[3].after["days"]["values"] == [datetime.date(2030, 1, 2)]
    assert rota[3].after["grid"] == {"values": [1, 2, 3], "null_indexes": [3], "dims": [2, 2], "lower_bounds": []}


def test_snapshot_and_stream_agree(db, sidecar):
    db.sql("""CREATE TABLE plan (id int PRIMARY KEY, term interval, fee money, opts jsonb);
        INSERT INTO plan VALUES (1,'1 mon -3 days 00:00:00.25',12.34,'null')""")
    sidecar.catch_up()
    db.sql("UPDATE plan SET id = id")
    sidecar.catch_up()

    read, updated = sidecar.records("plan")
    assert (read.op, updated.op) == ("R", "U")
    assert (read.raw_key, schema_id(read.raw_value)) == (updated.raw_key, schema_id(updated.raw_value))
    assert read.after == updated.after == {"id": 1, "term": "P1M-3DT0.25S", "fee": "12.34", "opts": "null"}


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8(make_database, capture, encoding):
    db = make_database(encoding=encoding)
    sidecar = capture(db)
    db.sql(r"CREATE TABLE town (id int PRIMARY KEY, name text); INSERT INTO town VALUES (1, E'Malm\xf6')")
    sidecar.catch_up()
    db.sql("INSERT INTO town SELECT 2, name FROM town")
    sidecar.catch_up()

    found = [(record.after["name"], record.value["meta"]["caveats"]) for record in sidecar.records("town")]
    kept = {"column": "name", "kind": "clamped", "exact": b"Malm\xf6".hex()}
    assert found == 2 * [("Malmö", []) if encoding == "LATIN1" else ("Malm\ufffd", [kept])]


def test_names_that_a_schema_cannot_hold(db, kafka, sidecar, create):
    create("""CREATE TABLE "Price List" (id int PRIMARY KEY, "net.eur" int, net_eur int, "netEur" int,
        "2nd" text, "größe" text, "a""b" text, message text)""")
    db.sql("""INSERT INTO "Price List" VALUES (1,10,20,30,'p','q','r','s')""")
    sidecar.catch_up()

    (topic,) = kafka.topics(sidecar.topic("Price"))
    (record,) = iterate_raw(kafka, topic)
    change = sidecar.decoder.message(record.raw_value)
    assert [by_column(change.after)] == db.rows('SELECT * FROM "Price List"')
    assert len({field.json_name for field in change.after.DESCRIPTOR.fields}) == 8
    assert change.meta.table == "public.Price List"


def test_field_numbers_survive_ddl_restarts_and_a_restore(db, sidecar, create, plugin, tmp_path):
    def numbers(record):
        fields = live_fields(sidecar.decoder.message(record.raw_value).after.DESCRIPTOR)
        return {column: field.number for column, field in fields.items()}

    create("CREATE TABLE person (id int PRIMARY KEY, nick text, city text)")
    each(
        db,
        """INSERT INTO person VALUES (1,'zed','Oslo')
        ALTER TABLE person DROP COLUMN nick
        INSERT INTO person VALUES (2,'Lima')
        ALTER TABLE person ADD COLUMN nick int
        ALTER TABLE person RENAME COLUMN city TO town
        INSERT INTO person VALUES (3,'Kyiv',5)""",
    )
    sidecar.catch_up()
    assert_equal(db, sidecar, "person")
    first, second, third = (record for record in sidecar.records("person") if record.op == "I")
    assert numbers(first) == {"id": 1, "nick": 2, "city": 3}
    assert numbers(second) == {"id": 1, "city": 3}
    assert numbers(third)["nick"] > 3
    # pgoutput names columns without numbering them, so it cannot tell a rename from a new column.
    assert numbers(third)["town"] == {"cdcproto": 3, "pgoutput": numbers(third)["nick"] - 1}[plugin]
    old_reader = sidecar.decoder.message(second.raw_value, schema_id(first.raw_value)).after
    assert (old_reader.HasField("nick"), old_reader.city.value) == (False, "Lima")

    output_of([db.server.bin / "pg_dump", "--format=custom", "--table=person", "-f", tmp_path / "dump", db.url])
    output_of([db.server.bin / "pg_restore", "--clean", "-d", db.url, tmp_path / "dump"])
    db.sql("INSERT INTO person VALUES (4,'Pune',6)")
    sidecar.catch_up()
    assert_equal(db, sidecar, "person")
    assert numbers(sidecar.records("person")[-1]) == numbers(third)


def test_the_live_catalog_is_ahead_of_the_wal(db, sidecar, create):
    create("CREATE TABLE job (id int PRIMARY KEY, note text)")
    each(
        db,
        """INSERT INTO job VALUES (1,NULL)
        ALTER TABLE job ADD COLUMN rank int
        UPDATE job SET note = 'set', rank = 4
        ALTER TABLE job ALTER note SET NOT NULL, ADD COLUMN late int
        DROP TABLE job""",
    )
    sidecar.catch_up()
    assert [(record.op, record.after) for record in sidecar.records("job")] == [
        ("I", {"id": 1, "note": None}),
        ("U", {"id": 1, "note": "set", "rank": 4}),
    ]


def test_ddl_changes_values_with_no_row_events(db, kafka, sidecar, create):
    create("CREATE TABLE fare (id int PRIMARY KEY, amount int)")
    each(
        db,
        """INSERT INTO fare VALUES (1,3)
        ALTER TABLE fare ALTER amount TYPE bigint USING amount * 100
        ALTER TABLE fare ADD COLUMN unit text NOT NULL DEFAULT 'cent'""",
    )
    sidecar.catch_up()
    last = sidecar.decoder.message(sidecar.raw_records("fare")[-1].raw_value)
    assert by_column(last.after) == {"id": 1, "amount": 300, "unit": "cent"}
    assert kafka.topics(f"{sidecar.name}.public") == [sidecar.topic("fare")]


def test_a_primary_key_widened_to_bigint(db, sidecar, create):
    sidecar.configure({"defaults": {"partitions": 5}})
    create("CREATE TABLE ticket (id int PRIMARY KEY, state text)")
    each(
        db,
        """INSERT INTO ticket VALUES (7,'open')
        ALTER TABLE ticket ALTER id TYPE bigint
        INSERT INTO ticket VALUES (5000000000,'open')
        DELETE FROM ticket WHERE id = 7""",
    )
    sidecar.catch_up()
    inserted, removed = (record for record in sidecar.records("ticket") if record.key["id"] == 7)
    assert (removed.raw_key, removed.partition, removed.raw_value) == (inserted.raw_key, inserted.partition, None)
    assert_equal(db, sidecar, "ticket")


def test_truncate(db, sidecar, create):
    sidecar.configure(
        {"defaults": {"partitions": 2}, "tables": {"public.log": {"partition": "round-robin", "optional": True}}}
    )
    create("""CREATE TABLE cart (id int PRIMARY KEY);
        CREATE TABLE line (id int PRIMARY KEY, cart int REFERENCES cart); CREATE TABLE log (LIKE line INCLUDING ALL);
        ALTER TABLE log ADD FOREIGN KEY (cart) REFERENCES cart""")
    sidecar.catch_up()
    each(
        db,
        """INSERT INTO cart VALUES (1); INSERT INTO line VALUES (1,1); INSERT INTO log VALUES (1,1), (2,1)
        TRUNCATE cart CASCADE
        INSERT INTO cart VALUES (2); INSERT INTO log VALUES (3,2), (4,2)""",
    )
    sidecar.catch_up()
    carts = sorted(sidecar.records("cart"), key=lambda record: record.position)
    assert [(record.key["id"], record.value is None) for record in carts] == [(1, False), (1, True), (2, False)]
    assert sidecar.fold("line") == {}
    assert ops(sidecar.records("log")) == "ITI" * 2


def test_an_unchanged_large_value(db, sidecar, create):
    body = "w" * 50000
    create("""CREATE TABLE page (id int PRIMARY KEY, hits int, body text);
        ALTER TABLE page ALTER body SET STORAGE EXTERNAL""")
    db.sql("INSERT INTO page VALUES (1,0,%s)", [body])
    each(db, "UPDATE page SET hits = 1\nUPDATE page SET id = 2")
    sidecar.catch_up()
    assert sidecar.fold("page") == {(2,): {"id": 2, "hits": 1, "body": body}}
    db.sql("UPDATE page SET body = NULL")
    sidecar.catch_up()

    found = [record.value and (record.after["body"], caveats(record)) for record in sidecar.records("page")]
    assert found == [(body, {}), None, (body, {"body": "refetched"}), (None, {})]


def test_a_primary_key_update(db, sidecar, create):
    sidecar.configure({"defaults": {"partitions": 7}})
    create("CREATE TABLE sku (code text PRIMARY KEY, stock int)")
    each(db, "INSERT INTO sku VALUES ('old',5)\nUPDATE sku SET code = 'new'")
    sidecar.catch_up()

    inserted, removed, moved = sorted(sidecar.records("sku"), key=lambda record: record.position)
    assert (removed.raw_key, removed.partition, removed.raw_value) == (inserted.raw_key, inserted.partition, None)
    assert (moved.after, moved.value["old_key"]) == ({"code": "new", "stock": 5}, {"code": "old"})
    assert inserted.position < removed.position < moved.position


def test_a_distribution_key_outside_the_replica_identity(db, sidecar):
    sidecar.configure({"tables": {"public.invoice": {"distribute_by": ["tenant"], "partitions": 11}}})
    db.sql("""CREATE TABLE invoice (id int PRIMARY KEY, tenant int NOT NULL, total int);
        INSERT INTO invoice VALUES (1,20,0)""")
    assert "ALTER TABLE public.invoice REPLICA IDENTITY FULL;" in sidecar.catch_up(expect=1).log
    assert slots(db) == []
    db.sql("""CREATE UNIQUE INDEX invoice_ri ON invoice (tenant, id);
        ALTER TABLE invoice REPLICA IDENTITY USING INDEX invoice_ri""")
    sidecar.catch_up()
    each(db, "UPDATE invoice SET tenant = 30 WHERE id = 1\nDELETE FROM invoice WHERE id = 1")
    sidecar.catch_up()

    read, left, moved, deleted = records = sorted(sidecar.records("invoice"), key=lambda record: record.position)
    assert [(record.key["tenant"], record.value is None) for record in records] == [
        (20, False),
        (20, True),
        (30, False),
        (30, True),
    ]
    assert read.partition == left.partition != moved.partition == deleted.partition


def test_a_distribution_key_that_leaves_the_replica_identity_later(db, sidecar, create):
    sidecar.configure({"tables": {"public.invoice": {"distribute_by": ["tenant"], "partitions": 3, "optional": True}}})
    create("""CREATE TABLE invoice (id int PRIMARY KEY, tenant int NOT NULL);
        ALTER TABLE invoice REPLICA IDENTITY FULL""")
    each(
        db,
        """INSERT INTO invoice VALUES (1,10), (2,10)
        ALTER TABLE invoice REPLICA IDENTITY DEFAULT
        UPDATE invoice SET tenant = 20 WHERE id = 1
        DELETE FROM invoice WHERE id = 2""",
    )
    apply_fix(db, sidecar.catch_up(expect=1).log.partition("error:")[2])
    assert "--recover" in sidecar.catch_up(expect=1).log
    sidecar.catch_up("--recover")
    assert_equal(db, sidecar, "invoice")


def test_idle_tables_pin_no_wal_and_the_server_can_stop(capture):
    with Postgres() as server:
        db = server.create_database()
        db.sql("CREATE TABLE quiet (id int PRIMARY KEY)")
        sidecar = capture(db, include=["public.quiet"])
        run = start_streaming(sidecar)
        for noisy in (db, server.admin):
            noisy.sql("CREATE TABLE noisy AS SELECT g, md5(g::text) FROM generate_series(1,20000) g")
            await_delivery(db, sidecar, run)
        assert db.value("SELECT sum(n_tup_ins) FROM pg_stat_user_tables WHERE relname <> 'noisy'") == 0
        server.stop()
        assert "database system is shut down" in server.log
        assert run.terminate() == 0


def test_a_slot_made_again(db, sidecar, create, plugin):
    create("CREATE TABLE pay (id int PRIMARY KEY)")
    db.sql("INSERT INTO pay VALUES (1)")
    sidecar.catch_up()
    db.sql("INSERT INTO pay VALUES (2)")
    wait_for(lambda: not db.value("SELECT active FROM pg_replication_slots WHERE slot_name = %s", [sidecar.name]))
    db.sql("SELECT pg_drop_replication_slot(%s)", [sidecar.name])
    db.sql("SELECT pg_create_logical_replication_slot(%s, %s)", [sidecar.name, plugin])
    db.sql("INSERT INTO pay VALUES (3)")

    log = sidecar.catch_up(expect=1).log
    assert "gap" in log and "run --recover" in log
    assert list(sidecar.fold("pay")) == [(1,)]
    sidecar.catch_up("--recover")
    assert_equal(db, sidecar, "pay")


def test_a_crash_between_snapshot_and_stream(db, kafka, sidecar):
    count = 100_000
    db.sql(f"CREATE TABLE stock AS SELECT g AS id, 0 AS v FROM generate_series(1,{count}) g")
    db.sql("ALTER TABLE stock ADD PRIMARY KEY (id)")
    # Records reach the topic at once, and the snapshot's progress is not stored before the kill.
    sidecar.configure({"kafka": {"delivery": "at-least-once", "commit_ms": 10000}})
    run = sidecar.start()
    run.wait_for_log("public.stock is in sync")
    run.wait_for(lambda: end_offsets(kafka, sidecar.topic("stock"))[0] > 2)
    run.kill()
    each(db, "UPDATE stock SET v = 1 WHERE id = 1\nDELETE FROM stock WHERE id = 2")
    sidecar.catch_up()

    last = {record.raw_key: record.raw_value for record in iterate_raw(kafka, sidecar.topic("stock"))}
    assert sum(value is not None for value in last.values()) == count - 1
    first, second, *_ = last.values()
    assert (sidecar.decoder.decode(first)["after"], second) == ({"id": 1, "v": 1}, None)


def test_row_lsns_go_backwards(db, sidecar, create):
    create("CREATE TABLE ev (id int PRIMARY KEY)")
    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO ev VALUES (1)")
        db.sql("INSERT INTO ev VALUES (2)")
        sidecar.catch_up()
    sidecar.catch_up()

    earlier, later = sidecar.records("ev")
    assert [(record.op, record.key["id"]) for record in (earlier, later)] == [("I", 2), ("I", 1)]
    assert earlier.position < later.position
