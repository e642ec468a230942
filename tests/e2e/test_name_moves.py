"""A name that moves to another column of the same kind keeps its field, in key and value."""

import pytest
from format_readers import Readers, read_csv, read_json, view
from promise import assert_equal, await_delivery, start_streaming

from rig.readers import plain, schema_id

ROW_COUNT = 4
WIDEN = (
    "ALTER TABLE {t} ADD id_next bigint",
    "UPDATE {t} SET id_next = id",
    "ALTER TABLE {t} ALTER id_next SET NOT NULL",
)
RENAME_OLD, RENAME_NEXT = "ALTER TABLE {t} RENAME id TO id_old", "ALTER TABLE {t} RENAME id_next TO id"
MOVE_KEY = "ALTER TABLE {t} DROP CONSTRAINT {t}_pkey, ADD PRIMARY KEY (id)"
DROP_OLD = "ALTER TABLE {t} DROP id_old"
SWAP = "ALTER TABLE {t} RENAME a TO c", "ALTER TABLE {t} RENAME b TO a", "ALTER TABLE {t} RENAME c TO b"

# Each element is one transaction.
MIGRATIONS = {
    "widened": [*WIDEN, f"{RENAME_OLD}; {RENAME_NEXT}; {MOVE_KEY}", DROP_OLD],
    "widened_in_steps": [*WIDEN, RENAME_OLD, RENAME_NEXT, MOVE_KEY, DROP_OLD],
    "widened_full": ["ALTER TABLE {t} REPLICA IDENTITY FULL", *WIDEN, RENAME_OLD, RENAME_NEXT, MOVE_KEY, DROP_OLD],
    "widened_by_drop": [*WIDEN, f"ALTER TABLE {{t}} DROP id; {RENAME_NEXT}; ALTER TABLE {{t}} ADD PRIMARY KEY (id)"],
    "key_replaced": ["ALTER TABLE {t} DROP id, ADD id int GENERATED ALWAYS AS IDENTITY (START 3) PRIMARY KEY"],
    "swapped": [";".join(SWAP)],
    "swapped_in_steps": SWAP,
    "composite_swapped": [";".join(SWAP)],
    "composite_swapped_in_steps": SWAP,
    "replaced": ["ALTER TABLE {t} DROP a", "ALTER TABLE {t} ADD a int"],
    "displaced": ["ALTER TABLE {t} RENAME a TO a_old; ALTER TABLE {t} ADD a int"],
}
FORMAT_OPTIONS = {
    "avro": {"format": "avro"},
    "json_schema": {"format": "json", "layout": "flat", "present_flags": True, "json": {"schema": True}},
    "json": {"format": "json", "layout": "generic"},
    "csv": {"format": "csv"},
}


def get_key_columns(table):
    return ["a", "b"] if table.startswith("composite") else ["id"]


def create_tables(db, tables):
    for table in tables:
        db.sql(f"""CREATE TABLE {table} (id int, a int, b int, tag int, revision int DEFAULT 0,
                PRIMARY KEY ({", ".join(get_key_columns(table))}));
            INSERT INTO {table} SELECT g, 10 * g, 100 * g, g FROM generate_series(1, {ROW_COUNT}) g""")


def create_pipeline(db, make_sidecar, plugin, config):
    sidecar = make_sidecar({**config, "source": {"plugin": plugin}})
    if plugin == "pgoutput":
        db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    sidecar.catch_up()
    return sidecar


def run_migrations(db, migrations, after_step=lambda: None):
    """One row is updated after each transaction. Only a resync can correct the records of the others."""
    for step in range(max(map(len, migrations.values()))):
        for table, transactions in migrations.items():
            if step < len(transactions):
                db.sql(transactions[step].format(t=table))
                db.sql(f"UPDATE {table} SET revision = revision + 1 WHERE tag = 1")
        after_step()


def get_live_records(records):
    return [record for record in {(r.partition, r.raw_key): r for r in records}.values() if record.raw_value]


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
@pytest.mark.parametrize(
    "timing", ["running", *(pytest.param(name, marks=pytest.mark.slow) for name in ["stopped", "behind"])]
)
def test_a_consumer_of_the_first_version_reads_each_column_by_name(db, make_sidecar, plugin, timing):
    create_tables(db, MIGRATIONS)
    sidecar = create_pipeline(db, make_sidecar, plugin, {"defaults": {"partitions": 2}})
    if timing == "stopped":
        run_migrations(db, MIGRATIONS)
    else:
        run = start_streaming(sidecar)
        if timing == "behind":
            run.pause()
            run_migrations(db, MIGRATIONS)
            run.resume()
            await_delivery(db, sidecar, run)
        else:
            run_migrations(db, MIGRATIONS, lambda: await_delivery(db, sidecar, run))
        assert run.terminate() == 0
    sidecar.catch_up()

    for table in MIGRATIONS:
        records = sidecar.raw_records(table)
        first_version = min(schema_id(record.raw_value) for record in records if record.raw_value)
        assert len({schema_id(record.raw_key) for record in records}) == 1, table
        rows = {}
        for record in get_live_records(records):
            row = plain(sidecar.decoder.message(record.raw_value, first_version).after)
            key = sidecar.decoder.decode(record.raw_key)
            assert key == {column: row[column] for column in get_key_columns(table)}, table
            assert rows.setdefault(row["tag"], row) is row, f"{table} has two keys for one row"
        assert rows == {row["tag"]: row for row in db.rows(f"SELECT id, a, b, tag, revision FROM {table}")}, table
        if table.startswith("widened"):
            assert len({(record.partition, record.raw_key) for record in records}) == ROW_COUNT, table
    assert_equal(db, sidecar, *MIGRATIONS)
    sidecar.command("verify")


@pytest.mark.parametrize("plugin", ["cdcproto", pytest.param("pgoutput", marks=pytest.mark.slow)])
def test_fields_follow_names_in_the_other_formats(db, registry, make_sidecar, plugin):
    names = ["widened", "widened_in_steps", "swapped", "swapped_in_steps", "replaced"]
    formats = {f"{name}_{format_name}": format_name for name in names for format_name in FORMAT_OPTIONS}
    migrations = {table: MIGRATIONS[table.removesuffix(f"_{name}")] for table, name in formats.items()}
    create_tables(db, formats)
    options = {f"public.{table}": FORMAT_OPTIONS[name] for table, name in formats.items()}
    sidecar = create_pipeline(db, make_sidecar, plugin, {"defaults": {"partitions": 1}, "tables": options})
    first_csv_header = sidecar.command("schema", "public.swapped_csv").stdout.strip()
    run_migrations(db, migrations)
    sidecar.catch_up()

    with Readers(registry) as readers:
        for table, format_name in formats.items():
            records = sidecar.raw_records(table)
            assert len({record.raw_key for record in records}) == ROW_COUNT, table
            decode = {"avro": readers.avro, "json_schema": readers.json_schema, "json": read_json}.get(format_name)
            if format_name == "csv":
                header = sidecar.command("schema", f"public.{table}").stdout.strip()
                assert all(f"after.{column}," in header for column in ["id", "a", "b"]), header
                assert table != "swapped_csv" or header == first_csv_header
            rows = []
            for record in get_live_records(records):
                value = decode(record.raw_value) if decode else read_csv(record.raw_value, header)
                row = view(value, FORMAT_OPTIONS[format_name].get("layout", "nested")).row
                rows.append(tuple(row[column] and int(row[column]) for column in ["id", "a", "b"]))
            assert sorted(rows) == db.sql(f"SELECT id, a, b FROM {table} ORDER BY id"), table
    sidecar.command("verify")


def test_the_key_is_widened_under_a_registry_that_refuses_edits(db, registry, make_sidecar):
    create_tables(db, ["widened"])
    sidecar = create_pipeline(db, make_sidecar, "cdcproto", {"defaults": {"partitions": 1}})
    registry.set_compatibility("BACKWARD_TRANSITIVE", f"{sidecar.topic('widened')}-value")
    run_migrations(db, {"widened": MIGRATIONS["widened"]})
    sidecar.catch_up()
    sidecar.command("drop", "--yes")
    sidecar.catch_up()
    assert {key: row["id"] for key, row in sidecar.fold("widened").items()} == {(n,): n for n in range(1, 5)}
    assert_equal(db, sidecar, "widened")


def test_a_new_column_does_not_take_the_field_of_a_renamed_one(db, make_sidecar):
    create_tables(db, ["t"])
    sidecar = create_pipeline(db, make_sidecar, "cdcproto", {"defaults": {"partitions": 1}})
    run_migrations(db, {"t": ["ALTER TABLE t RENAME a TO a_old", "ALTER TABLE t ADD a int; UPDATE t SET a = -1"]})
    sidecar.catch_up()
    records = sidecar.raw_records("t")
    renamed_version = schema_id(records[ROW_COUNT].raw_value)
    assert plain(sidecar.decoder.message(records[-1].raw_value, renamed_version).after)["a_old"] == 10
    assert_equal(db, sidecar, "t")


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_a_column_that_is_added_again_returns_to_the_earlier_version(db, make_sidecar, plugin):
    sidecar = make_sidecar({"source": {"plugin": plugin}})
    db.sql("CREATE TABLE t (id int PRIMARY KEY, extra int); INSERT INTO t VALUES (1, 1), (2, 2)")
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR TABLE t WITH (publish_via_partition_root = true)")
    sidecar.catch_up()
    db.sql("ALTER TABLE t DROP extra; INSERT INTO t VALUES (3)")
    sidecar.catch_up()
    db.sql("ALTER TABLE t ADD extra int; INSERT INTO t VALUES (4, 4)")
    sidecar.catch_up()
    assert sidecar.fold("t") == db.keyed_rows("t")
    records = sidecar.raw_records("t")
    assert schema_id(records[-1].raw_value) == schema_id(records[0].raw_value)
