"""A table's key changes. A sink that upserts and deletes must end equal to the table in any partition order."""

import pytest
from promise import assert_equal, await_delivery, await_equal, each, ops, start_streaming, states
from simulated_sink import assert_sink_equals

from rig import wait_for
from rig.readers import total_offsets

SALE = """CREATE TABLE sale (id int PRIMARY KEY, region text NOT NULL, day int NOT NULL, total int);
    INSERT INTO sale SELECT i, 'r' || i % 3, i % 7, 0 FROM generate_series(0, {}) i;
    CREATE TABLE other (id int PRIMARY KEY)"""
NEW_TOPIC = {"tables": {"public.sale": {"topic": "{name}.public.sale_v2"}}}
OTHER_FORMATS = [
    pytest.param({"format": "avro"}, id="avro"),
    pytest.param({"format": "csv", "layout": "flat"}, id="csv", marks=pytest.mark.slow),
    pytest.param({"format": "json"}, id="json", marks=pytest.mark.slow),
    pytest.param({"format": "json", "json": {"schema": True}}, id="json-schema", marks=pytest.mark.slow),
]


def set_key(columns):
    return f"ALTER TABLE sale DROP CONSTRAINT sale_pkey, ADD PRIMARY KEY ({columns})"


def write_rows(db, number):
    """Inserts, updates and deletes rows that no other `number` touches, and changes each possible key column."""
    db.sql(f"""INSERT INTO sale VALUES (-{number}, 'new', 0, 0); UPDATE sale SET total = 1 WHERE id = {number}1;
        UPDATE sale SET region = 'moved', day = 9 WHERE id = {number}2; DELETE FROM sale WHERE id = {number}3;
        UPDATE sale SET id = -id WHERE id = {number}4""")


def assert_sinks_equal(db, sidecar):
    """The sinks are one that is keyed by `id` and the compacted topic."""
    assert_sink_equals(sidecar.records("sale"), db.keyed_rows("sale"), ["id"])
    assert_equal(db, sidecar, "sale")


def find_max_missing_rows(records):
    """The most rows that a sink keyed by `id` has deleted and not yet stored again, in any one partition."""
    live_ids = {record.key["id"] for record in records if record.after}
    live_ids -= {key for key, record in {record.key["id"]: record for record in records}.items() if not record.after}
    missing_ids, maximum = set(), 0
    for record in records:
        if record.after:
            missing_ids.discard(record.key["id"])
        elif record.key["id"] in live_ids:
            missing_ids.add(record.key["id"])
        maximum = max(maximum, len(missing_ids))
    return maximum


@pytest.fixture
def start_pipeline(db, make_sidecar):
    """Creates the tables and delivers their first snapshot."""

    def start(plugin="cdcproto", config=None, row_count=100):
        db.sql(SALE.format(row_count - 1))
        sidecar = make_sidecar({"source": {"plugin": plugin}, "defaults": {"partitions": 4}})
        sidecar.configure(config or {})
        db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
        sidecar.catch_up()
        return sidecar

    return start


@pytest.fixture(params=["cdcproto", pytest.param("pgoutput", marks=pytest.mark.slow)])
def sidecar(request, start_pipeline):
    return start_pipeline(request.param)


def test_a_key_gains_and_loses_columns_with_no_stop(db, sidecar):
    for number, columns in enumerate(["id, region", "day, id, region", "id", "id, region"], 1):
        db.sql(set_key(columns))
        write_rows(db, number)
        if number == 1:
            sidecar.command("check")
        sidecar.catch_up()
        assert_sinks_equal(db, sidecar)
        if number == 2:
            assert find_max_missing_rows(sidecar.records("sale")) == 1

    records = sidecar.records("sale")
    assert len({(record.key["id"], record.partition) for record in records}) == len({r.key["id"] for r in records})
    positions = {}
    for record in records:
        assert record.position > positions.get(record.raw_key, "")
        positions[record.raw_key] = record.position
    sidecar.command("verify")
    write_rows(db, 5)
    sidecar.catch_up()
    assert len(sidecar.records("sale")) == len(records) + 7, "a finished migration still writes tombstones"


def test_several_migrations_in_one_backlog(db, sidecar):
    for number, columns in enumerate(["id, region", "id", "id, day", "region, day, id"], 1):
        write_rows(db, number)
        db.sql(set_key(columns))
    sidecar.catch_up()
    assert_sinks_equal(db, sidecar)


@pytest.mark.parametrize(
    "plugin, delivery",
    [("cdcproto", "exactly-once"), pytest.param("pgoutput", "at-least-once", marks=pytest.mark.slow)],
)
def test_a_migration_continues_after_crashes_and_beside_writes(db, start_pipeline, plugin, delivery):
    config = {"kafka": {"delivery": delivery}}
    sidecar = start_pipeline(plugin, config, row_count=3000)
    db.sql(set_key("id, region"))
    write_rows(db, 1)
    is_active = "SELECT active FROM pg_replication_slots WHERE slot_name = %s"

    # The lock holds back the resync, so the first crash comes after the new key and before the first read.
    with db.connect(autocommit=False) as blocker:
        blocker.execute("LOCK sale")
        run = start_streaming(sidecar)
        await_delivery(db, sidecar, run)
        run.kill()
    wait_for(lambda: not db.value(is_active, [sidecar.name]))
    assert len([record for record in sidecar.records("sale") if "region" in record.key]) == 7
    write_rows(db, 2)
    offset_count = total_offsets(sidecar.kafka, [sidecar.topic("sale")])
    run = start_streaming(sidecar)
    write_rows(db, 3)
    run.wait_for(lambda: total_offsets(sidecar.kafka, [sidecar.topic("sale")]) > offset_count + 100)
    run.kill()
    wait_for(lambda: not db.value(is_active, [sidecar.name]))
    write_rows(db, 4)
    sidecar.catch_up()
    assert_sinks_equal(db, sidecar)
    sidecar.command("verify")


@pytest.mark.parametrize("settings", [pytest.param({}, id="protobuf"), *OTHER_FORMATS])
def test_a_sweep_repeats_its_resync_only_if_it_deletes_a_live_row(db, make_sidecar, settings):
    db.sql("""CREATE TABLE t (id int, code text, PRIMARY KEY (id, code), day int NOT NULL) PARTITION BY LIST (id);
        CREATE TABLE kept PARTITION OF t DEFAULT; CREATE TABLE dropped PARTITION OF t FOR VALUES IN (0, 1);
        INSERT INTO t SELECT i, 'a,"b', 0 FROM generate_series(0, 12) i""")
    sidecar = make_sidecar({"defaults": {"partitions": 1, **settings}})
    sidecar.catch_up()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, code, day)")
    sidecar.catch_up()

    def list_new_records(statement):
        record_count = len(sidecar.raw_records("t"))
        db.sql(statement)
        sidecar.catch_up()
        return "".join("R" if record.raw_value else "D" for record in sidecar.raw_records("t")[record_count:])

    assert list_new_records("DROP TABLE dropped") == "DD"
    assert list_new_records("ALTER TABLE t ALTER day TYPE int USING day + 1") == 11 * "R" + 11 * "D" + 11 * "R"
    if not settings:
        assert_sink_equals(sidecar.records("t"), db.keyed_rows("t"))


@pytest.mark.parametrize("settings", OTHER_FORMATS)
def test_a_key_gains_a_column_in_every_format(db, registry, start_pipeline, settings):
    sidecar = start_pipeline(config={"defaults": settings})
    first_keys = {(record.partition, record.raw_key) for record in sidecar.raw_records("sale")}
    registry.set_compatibility("BACKWARD", f"{sidecar.topic('sale')}-key")
    db.sql(set_key("id, region"))
    sidecar.catch_up()

    records = sidecar.raw_records("sale")
    pairs = [(record, records[index + 1]) for index, record in enumerate(records) if record.raw_value is None]
    assert {(tombstone.partition, tombstone.raw_key) for tombstone, _ in pairs} == first_keys
    assert all(row.raw_value and row.partition == tombstone.partition for tombstone, row in pairs)
    assert len(records) == 300
    sidecar.command("verify")


def test_a_dropped_key_parks_only_its_table_until_it_is_added_again(db, sidecar):
    run = start_streaming(sidecar)
    # pgoutput's publication rejects updates of a table that has no replica identity.
    each(db, "ALTER TABLE sale DROP CONSTRAINT sale_pkey, REPLICA IDENTITY FULL\nINSERT INTO other VALUES (1)")
    write_rows(db, 1)
    await_equal(db, sidecar, run, "other")
    run.wait_for(lambda: states(sidecar, expect=None)["sale"] == "parked")
    assert "no unique key" in sidecar.command("check", expect=1).stdout

    db.sql("ALTER TABLE sale ADD PRIMARY KEY (id, region), REPLICA IDENTITY DEFAULT")
    write_rows(db, 2)
    run.wait_for(lambda: states(sidecar, expect=None)["sale"] == "in sync")
    await_equal(db, sidecar, run, "sale")
    assert_sinks_equal(db, sidecar)


def test_everyday_migrations_stop_nothing(db, sidecar):
    migrations = [
        "CREATE UNIQUE INDEX rebuilt ON sale (id); ALTER TABLE sale DROP CONSTRAINT sale_pkey,"
        " ADD CONSTRAINT sale_pkey PRIMARY KEY USING INDEX rebuilt",
        "ALTER TABLE sale REPLICA IDENTITY FULL",
        "CREATE UNIQUE INDEX wider ON sale (region, id); ALTER TABLE sale REPLICA IDENTITY USING INDEX wider",
        "ALTER TABLE sale ADD code serial CONSTRAINT by_code UNIQUE;"
        " ALTER TABLE sale REPLICA IDENTITY USING INDEX by_code",
        "ALTER TABLE sale REPLICA IDENTITY NOTHING; INSERT INTO sale VALUES (1000, 'x', 0, 0);"
        " ALTER TABLE sale REPLICA IDENTITY DEFAULT",
        "ALTER TABLE sale DROP CONSTRAINT sale_pkey; INSERT INTO sale VALUES (1001, 'x', 0, 0);"
        " ALTER TABLE sale ADD PRIMARY KEY (id); ALTER TABLE sale DROP code",
        "CREATE TABLE copy (LIKE sale INCLUDING ALL); INSERT INTO copy SELECT * FROM sale WHERE id <> 5;"
        " DROP TABLE sale; ALTER TABLE copy RENAME TO sale",
    ]
    for number, migration in enumerate(migrations, 1):
        db.sql(migration)
        write_rows(db, number)
    sidecar.catch_up()
    assert states(sidecar)["sale"] == "in sync"
    rows = {key: {"code": None} | row for key, row in db.keyed_rows("sale").items()}
    records = sidecar.records("sale")
    for record in records:
        if record.after:
            record.after.setdefault("code", None)
    assert_sink_equals(records, rows, ["id"])


def test_a_key_that_stays_unique_needs_no_resync(db, make_sidecar):
    db.sql(
        """CREATE TABLE t (a int NOT NULL, b int NOT NULL, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 2), (3, 4)"""
    )
    sidecar = make_sidecar()
    sidecar.catch_up()
    each(
        db,
        """ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b, a); DELETE FROM t WHERE a = 1
        ALTER TABLE t ADD UNIQUE (a, b), DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL; DELETE FROM t""",
    )
    sidecar.catch_up()
    assert (ops(sidecar.records("t")), sidecar.fold("t")) == ("RRDD", {})


@pytest.mark.parametrize(
    "statement, settings",
    [
        (set_key("id, region") + "; DELETE FROM sale WHERE id > 2; " + set_key("region"), {}),
        ("ALTER TABLE sale ALTER id TYPE text", {}),
        ("SELECT", {"distribute_by": ["region"]}),
        ("SELECT", {"mask": {"hash": ["id"], "key": "secret"}}),
        ("SELECT", {"format": "json"}),
        ("SELECT", {"partition": "round-robin"}),
    ],
    ids=["other-columns", "other-type", "distribute_by", "mask", "format", "append-only"],
)
def test_an_unsafe_change_writes_nothing_and_offers_a_new_topic(db, registry, start_pipeline, statement, settings):
    sidecar = start_pipeline()
    records = sidecar.raw_records("sale")
    db.sql("ALTER TABLE sale REPLICA IDENTITY FULL")
    db.sql(f"UPDATE sale SET total = 1; {statement}; UPDATE sale SET total = 2")
    sidecar.configure({"tables": {"public.sale": settings}})

    assert "new `topic`" in sidecar.command("check", expect=1).stdout
    assert "new `topic`" in sidecar.catch_up(expect=1).log
    assert sidecar.raw_records("sale") == records

    sidecar.configure(NEW_TOPIC)
    sidecar.catch_up()
    sidecar.command("verify", "sale")


def test_neither_recover_nor_resync_accepts_an_unsafe_key(db, start_pipeline):
    sidecar = start_pipeline(config={"defaults": {"on_table_error": "park"}})
    rows = db.keyed_rows("sale")
    db.sql("ALTER TABLE sale ALTER id TYPE text")
    sidecar.catch_up("--recover", expect=1)
    sidecar.command("resync", "sale")
    sidecar.catch_up(expect=1)
    assert_sink_equals(sidecar.records("sale"), rows, ["id"])

    db.sql("ALTER TABLE sale ALTER id TYPE int USING id::int; DELETE FROM sale WHERE id = 1")
    sidecar.catch_up()
    assert_sinks_equal(db, sidecar)


def test_another_mask_key_replaces_each_hashed_key(db, make_sidecar):
    db.sql("CREATE TABLE t (email text PRIMARY KEY, v int); INSERT INTO t SELECT i, i FROM generate_series(1, 30) i")
    sidecar = make_sidecar({"defaults": {"partitions": 3, "mask": {"hash": ["email"], "key": "first"}}})
    sidecar.catch_up()
    sidecar.configure({"defaults": {"mask": {"key": "second"}}})
    sidecar.catch_up()
    db.sql("CREATE EXTENSION pgcrypto")
    hashed = "(SELECT encode(hmac(email, 'second', 'sha256'), 'hex') AS email, v FROM t) hashed"
    assert_sink_equals(sidecar.records("t"), db.keyed_rows(hashed, "email"), ["email"])


@pytest.mark.parametrize("is_migrated", [False, True], ids=["changed-since", "migrated-before"])
def test_lost_state_does_not_move_keys_to_other_partitions(db, start_pipeline, is_migrated):
    sidecar = start_pipeline()
    db.sql(set_key("id, region"))
    if is_migrated:
        sidecar.catch_up()
    sidecar.command("drop", "--yes")
    assert "new `topic`" in sidecar.command("check", expect=1).stdout
    assert "new `topic`" in sidecar.catch_up(expect=1).log
    assert_sink_equals(sidecar.records("sale"), db.keyed_rows("sale"))

    sidecar.configure(NEW_TOPIC)
    sidecar.catch_up()
    assert_sink_equals(sidecar.records("sale_v2"), db.keyed_rows("sale"))


@pytest.mark.parametrize("settings", OTHER_FORMATS)
def test_lost_state_continues_with_the_same_key_in_every_format(db, make_sidecar, settings):
    db.sql("CREATE TABLE t (id int, code text, PRIMARY KEY (id, code)); INSERT INTO t VALUES (0, ''), (1, 'a,\"b')")
    sidecar = make_sidecar(
        {"defaults": {"partitions": 3, **settings}}, **({} if "json" in settings else {"registry": None})
    )
    sidecar.catch_up()
    sidecar.command("drop", "--yes")
    sidecar.catch_up()
    sidecar.command("drop", "--yes")
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)")
    assert "under another key" in sidecar.catch_up(expect=1).log
