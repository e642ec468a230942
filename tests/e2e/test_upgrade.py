"""A pipeline that the previous release started continues on this build, with no resync and the same key bytes."""

import hashlib
import hmac
import shutil
import threading

import pytest
from format_readers import Readers, read_csv, read_json, view
from promise import assert_equal, each
from tap import Tap

from rig import Postgres
from rig.postgres import built_plugin
from rig.readers import total_offsets
from rig.releases import build_release
from rig.sidecar import built_binary

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MASK_KEY = "a key for the tests"
LARGE_ROW_COUNT = 40000
FORMAT_OPTIONS = {
    "as_avro": {"format": "avro", "layout": "flat"},
    "as_json_schema": {"format": "json", "json": {"schema": True}},
    "as_json": {"format": "json", "layout": "generic"},
    "as_csv": {"format": "csv", "layout": "flat"},
}
TABLE_OPTIONS = FORMAT_OPTIONS | {
    "masked": {"mask": {"hash": ["email"], "redact": ["card"], "key": MASK_KEY}, "exclude_columns": ["password"]},
    "distributed": {"distribute_by": ["region"]},
}
# The primary key is not in alphabetical order, which is the order that a normalizing registry would give it.
TWO_COLUMN_KEY = "(zone text DEFAULT 'z', id int, note text, PRIMARY KEY (zone, id))"
DEFINITIONS = dict.fromkeys([*FORMAT_OPTIONS, "composite_key"], TWO_COLUMN_KEY) | {
    "keyed": "(id bigint PRIMARY KEY, note text)",
    "keyless": "(id int, note text)",
    "indexed": "(id int NOT NULL CONSTRAINT indexed_id UNIQUE, note text)",
    "distributed": "(id int PRIMARY KEY, note text, region text NOT NULL DEFAULT 'north')",
    "partitioned": "(id int PRIMARY KEY, note text) PARTITION BY RANGE (id)",
    "typed": "(id int PRIMARY KEY, note text, mood mood DEFAULT 'glad', pair pair DEFAULT (1, 2))",
    "evolved": "(id int PRIMARY KEY, note text, dropped int, renamed int DEFAULT 1, widened int DEFAULT 2)",
    "swapped": "(id int PRIMARY KEY, note text, a int DEFAULT 1, b int DEFAULT 2, amount int DEFAULT 3)",
    "masked": """(id int PRIMARY KEY, note text, email text DEFAULT 'ada@example.org',
        card text DEFAULT '4111111111111111', password text DEFAULT 'hunter2')""",
}
SETUP = """
    CREATE TABLE partitioned_low PARTITION OF partitioned FOR VALUES FROM (0) TO (3)
    CREATE TABLE partitioned_high PARTITION OF partitioned DEFAULT
    ALTER TABLE keyless REPLICA IDENTITY FULL
    ALTER TABLE distributed REPLICA IDENTITY FULL
    ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id
"""
MIGRATIONS = """
    ALTER TABLE evolved DROP dropped, ADD added text, ALTER widened TYPE bigint
    ALTER TABLE evolved RENAME renamed TO new_name
    ALTER TABLE evolved ADD dropped int DEFAULT 7
    ALTER TABLE swapped RENAME a TO c; ALTER TABLE swapped RENAME b TO a; ALTER TABLE swapped RENAME c TO b
    ALTER TABLE swapped DROP amount, ADD amount int
    ALTER TYPE mood ADD VALUE 'calm'
"""


@pytest.fixture(scope="module")
def release():
    return build_release("0.1.0")


def create_pipeline(db, make_sidecar, plugin, config):
    sidecar = make_sidecar({**config, "source": {"url": db.url, "plugin": plugin, **config.get("source", {})}})
    if plugin == "pgoutput":
        db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    return sidecar


def install_plugin(server, library):
    server.stop()
    shutil.copyfile(library, server.folder / library.name)
    server.start()


def write_changes(db, step):
    """Updates rows 1 to 4, which always exist, and replaces the row that the previous step inserted."""
    for table in DEFINITIONS:
        db.sql(f"""UPDATE {table} SET note = 'step {step}' WHERE id <= 4; DELETE FROM {table} WHERE id > 4;
            INSERT INTO {table} (id, note) VALUES ({10 + step}, 'inserted')""")


def get_stored_forms(sidecar, registry):
    """What an upgrade must not change: snapshot records and schema versions."""
    subjects = [subject for subject in registry.request("GET", "/subjects") if subject.startswith(sidecar.name)]
    forms = {subject: registry.versions(subject) for subject in subjects}
    for table in DEFINITIONS:
        records = sidecar.raw_records(table)
        forms[table] = [
            (record.partition, record.offset) for record in records if record.headers["cdc.op"] in (b"R", b"T")
        ]
    return forms


def get_live_records(sidecar, table):
    latest = {(record.partition, record.raw_key): record for record in sidecar.raw_records(table)}
    return [record for record in latest.values() if record.raw_value]


def assert_topics_equal_tables(db, sidecar, registry):
    """A key whose bytes or partition changed shows as an extra row, since each step updates the first rows."""
    assert_equal(db, sidecar, *(DEFINITIONS.keys() - FORMAT_OPTIONS.keys() - {"masked", "typed"}))
    csv_header = sidecar.command("schema", "public.as_csv").stdout.strip()
    with Readers(registry) as readers:
        decoders = {
            "as_avro": readers.avro,
            "as_json_schema": readers.json_schema,
            "as_json": read_json,
            "as_csv": lambda value: read_csv(value, csv_header),
        }
        for table, decode in decoders.items():
            layout = FORMAT_OPTIONS[table].get("layout", "nested")
            rows = [view(decode(record.raw_value), layout).row for record in get_live_records(sidecar, table)]
            assert sorted((int(row["id"]), row["note"]) for row in rows) == db.sql(
                f"SELECT id, note FROM {table} ORDER BY id"
            ), table
    assert sidecar.fold("typed") == db.keyed_rows("(SELECT id, note, mood::text, pair::text FROM typed) AS t")
    digest = hmac.new(MASK_KEY.encode(), b"ada@example.org", hashlib.sha256).hexdigest()
    masked_rows = f"(SELECT id, note, '{digest}' AS email, '[redacted]' AS card FROM masked) AS t"
    assert sidecar.fold("masked") == db.keyed_rows(masked_rows)
    for record in sidecar.raw_records("masked"):
        assert not any(secret in (record.raw_value or b"") for secret in [b"ada@", b"41111111", b"hunter2"])


@pytest.mark.parametrize(
    ("plugin", "upgrade_order"),
    [("cdcproto", ["sidecar", "plugin"]), ("cdcproto", ["plugin", "sidecar"]), ("pgoutput", ["sidecar"])],
    ids=["sidecar_first", "plugin_first", "pgoutput"],
)
def test_an_upgrade_with_a_backlog_needs_no_resync(release, registry, make_sidecar, plugin, upgrade_order):
    with Postgres(libraries=[release.plugin]) as server:
        db = server.create_database()
        db.sql("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b int)")
        db.sql(";".join(f"CREATE TABLE {table} {definition}" for table, definition in DEFINITIONS.items()))
        each(db, SETUP)
        for table in DEFINITIONS:
            db.sql(f"INSERT INTO {table} (id, note) SELECT generate_series(1, 4), 'initial'")
        tables = {f"public.{table}": options for table, options in TABLE_OPTIONS.items()}
        config = {"defaults": {"partitions": 2, "headers": True}, "tables": tables}
        sidecar = create_pipeline(db, make_sidecar, plugin, config)
        sidecar.binary = release.binary
        sidecar.catch_up()
        each(db, MIGRATIONS)
        write_changes(db, 0)
        sidecar.catch_up()
        expected_forms = get_stored_forms(sidecar, registry)

        for step, component in enumerate([*upgrade_order, "nothing"], 1):
            write_changes(db, step)
            if component == "plugin":
                install_plugin(server, built_plugin())
            elif component == "sidecar":
                sidecar.binary = built_binary()
            sidecar.catch_up()
            assert get_stored_forms(sidecar, registry) == expected_forms, f"after upgrading {component}"
        assert_topics_equal_tables(db, sidecar, registry)
        sidecar.command("check")
        sidecar.command("verify")


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_an_interrupted_snapshot_resumes_after_an_upgrade(release, kafka, make_sidecar, plugin):
    with Postgres(libraries=[release.plugin]) as server, Tap(server.port) as proxy:
        db = server.create_database()
        db.sql(f"""CREATE TABLE large (id int PRIMARY KEY, note text NOT NULL); INSERT INTO large
            SELECT g, CASE g WHEN 30000 THEN 'blocked' ELSE 'row' END FROM generate_series(1, {LARGE_ROW_COUNT}) g""")
        is_blocked, is_released = threading.Event(), threading.Event()

        def block_reply(data):
            if b"blocked" in data:
                is_blocked.set()
                is_released.wait(120)
            return data

        proxy.on_reply = block_reply
        config = {"source": {"url": db.url_for(port=proxy.port)}, "defaults": {"partitions": 1}}
        sidecar = create_pipeline(db, make_sidecar, plugin, config)
        sidecar.binary = release.binary
        run = sidecar.start()
        run.wait_for(is_blocked.is_set, "the snapshot to reach the blocked row")
        run.wait_for(lambda: total_offsets(kafka, [sidecar.topic("large")], committed=True) > 1000, "a checkpoint")
        run.kill()
        is_released.set()
        db.sql("DELETE FROM large WHERE id = 1; UPDATE large SET note = 'changed' WHERE id = 2")

        install_plugin(server, built_plugin())
        sidecar.binary = built_binary()
        sidecar.catch_up()
        sidecar.catch_up()
        records = sidecar.records("large")
        assert [record.key["id"] for record in records if record.op == "R"] == list(range(1, LARGE_ROW_COUNT + 1))
        assert_equal(db, sidecar, "large")


def test_a_pipeline_that_stopped_at_a_widened_key_continues_after_an_upgrade(release, db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    sidecar = make_sidecar()
    sidecar.binary = release.binary
    sidecar.catch_up()
    each(
        db,
        """ALTER TABLE t ADD id_next bigint; UPDATE t SET id_next = id
        ALTER TABLE t RENAME id TO id_old; ALTER TABLE t RENAME id_next TO id
        ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id); DELETE FROM t WHERE id = 1""",
    )
    assert "key of table public.t has changed" in sidecar.catch_up(expect=1).log

    sidecar.binary = built_binary()
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")
    assert len({record.raw_key for record in sidecar.raw_records("t")}) == 2


def test_a_renamed_table_keeps_the_masks_of_its_latest_name_after_an_upgrade(release, db, make_sidecar):
    db.sql("CREATE TABLE draft (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY, card text)")
    sidecar = make_sidecar({"defaults": {"mask": {"redact": ["card"]}}})
    sidecar.binary = release.binary
    sidecar.catch_up()
    each(
        db,
        """ALTER TABLE draft RENAME TO payment; ALTER TABLE payment ADD card text
        INSERT INTO payment VALUES (1, '4111111111111111')""",
    )
    sidecar.catch_up()
    db.sql("ALTER TABLE payment RENAME card TO pan")
    sidecar.catch_up()

    sidecar.binary = built_binary()
    db.sql("INSERT INTO payment VALUES (2, '4111111111111111')")
    sidecar.catch_up()
    assert len(sidecar.fold("payment")) == 2
    assert not any(b"41111111" in record.raw_value for record in sidecar.raw_records("payment"))
