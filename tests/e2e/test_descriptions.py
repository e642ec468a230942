"""The catalog and the plugin describe a table alike, and partitions are published as their root."""

import re
from urllib.request import ProxyHandler, build_opener

import pytest
from promise import apply_fix, assert_equal, await_delivery, each, ops

from rig import free_port
from rig.readers import schema_id

TYPES = """CREATE DOMAIN price AS numeric(9, 2) NOT NULL; CREATE DOMAIN cheap AS price CHECK (VALUE < 100);
    CREATE DOMAIN tags AS varchar(5)[]; CREATE TYPE mood AS ENUM ('a'); CREATE TYPE pair AS (x int, y mood)"""
AWKWARD = {
    "domains": "(id int PRIMARY KEY, a cheap DEFAULT 1.5, b tags DEFAULT '{x}', c cheap[] DEFAULT '{2}', d tags[])",
    "arrays": "(id int PRIMARY KEY, a mood[] DEFAULT '{a}', b box[] DEFAULT '{(1,1),(0,0);(2,2),(0,0)}',"
    " c int2vector DEFAULT '1 2', d name DEFAULT 'n', e point DEFAULT '(1,2)', f time(2)[] DEFAULT '{01:02}')",
    "included": "(v int DEFAULT 1, id int, w int NOT NULL DEFAULT 2, PRIMARY KEY (w, id) INCLUDE (v))",
    "indexed": "(id int PRIMARY KEY, a serial, b int UNIQUE); CREATE UNIQUE INDEX ON indexed (a) WHERE a > 0;"
    " CREATE UNIQUE INDEX ON indexed ((a + 1), id); CREATE UNIQUE INDEX ON indexed (a, id, a);"
    " ALTER TABLE indexed ADD UNIQUE (a) DEFERRABLE",
    "identified": "(id int PRIMARY KEY, a serial UNIQUE);"
    " ALTER TABLE identified REPLICA IDENTITY USING INDEX identified_a_key",
    "covered": "(id int PRIMARY KEY, a serial, UNIQUE (a, id));"
    " ALTER TABLE covered REPLICA IDENTITY USING INDEX covered_a_id_key",
    "generated": "(gone int, id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED,"
    " n int GENERATED ALWAYS AS IDENTITY); ALTER TABLE generated DROP gone",
    "latin": "(id int PRIMARY KEY, \"größe\" text DEFAULT 'é', \"Ñ\" pair DEFAULT (1, 'a'))",
    "heir": "(PRIMARY KEY (id), own int DEFAULT 1) INHERITS (latin)",
    "parted": "(id int PRIMARY KEY, v int) PARTITION BY LIST (id); CREATE TABLE leaf (v int NOT NULL, id int NOT NULL);"
    " ALTER TABLE parted ALTER v SET DEFAULT 3; ALTER TABLE parted ATTACH PARTITION leaf DEFAULT",
}


def test_a_streamed_row_is_described_as_the_one_that_was_read(make_database, make_sidecar, kafka):
    db = make_database(encoding="LATIN1")
    db.sql(TYPES)
    for table, definition in AWKWARD.items():
        db.sql(f"CREATE TABLE {table} {definition}; INSERT INTO {table} (id) VALUES (1)")
    db.sql('CREATE TABLE "größe" (id int PRIMARY KEY); INSERT INTO "größe" VALUES (1)')
    sidecar = make_sidecar({"source": {"url": db.url}, "http": {"listen": f"127.0.0.1:{(port := free_port())}"}})
    run = sidecar.start()
    run.wait_for(lambda: run.log.count("is in sync") == len(AWKWARD) + 1)
    for table in [*AWKWARD, '"größe"']:
        db.sql(f"UPDATE {'ONLY' if table == 'latin' else ''} {table} SET id = id")
    await_delivery(db, sidecar, run)

    # A description that differed in any way would be taken into use as another version.
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        versions = re.findall(r'schema_versions_total\{.*table="public\.(.*?)".*\} (\d+)', page.read().decode())
    assert dict(versions) == dict.fromkeys([*AWKWARD, "größe"], "1")
    for topic in kafka.topics(f"{sidecar.name}.public."):
        read, updated = sidecar.decoder.read(kafka, topic)
        assert (read.op, updated.op) == ("R", "U")
        assert (read.raw_key, schema_id(read.raw_value)) == (updated.raw_key, schema_id(updated.raw_value))
        assert (read.after, read.value["meta"]["table"]) == (updated.after, updated.value["meta"]["table"])
    keys = {table: list(sidecar.records(table)[0].key) for table in ("included", "identified", "covered")}
    assert keys == {"included": ["id", "w"], "identified": ["a"], "covered": ["id"]}


@pytest.fixture
def partitioned(db):
    db.sql("""CREATE TABLE t (id int, region text, v int, body text, PRIMARY KEY (id, region))
        PARTITION BY LIST (region); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a');
        CREATE TABLE t_b (body text, gone int, v int, region text NOT NULL, id int NOT NULL);
        ALTER TABLE t_b DROP gone, REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL;
        ALTER TABLE t ATTACH PARTITION t_b FOR VALUES IN ('b');
        CREATE TABLE t_c PARTITION OF t DEFAULT PARTITION BY HASH (id);
        CREATE TABLE t_c0 (v int NOT NULL, region text NOT NULL, body text, id int NOT NULL, UNIQUE (v, id, region));
        ALTER TABLE t_c0 REPLICA IDENTITY USING INDEX t_c0_v_id_region_key, ALTER body SET STORAGE EXTERNAL;
        ALTER TABLE t_c ATTACH PARTITION t_c0 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO t SELECT i, r, i, repeat(r || i, 2000) FROM generate_series(1, 4) i, unnest('{a,b,c}'::text[]) r""")


def test_partitions_with_other_orders_and_identities_share_the_roots_topic(db, kafka, sidecar, partitioned):
    sidecar.catch_up()
    each(
        db,
        """UPDATE t SET v = v + 10 WHERE id = 1
        UPDATE t SET id = 20 WHERE id = 2
        DELETE FROM t WHERE id = 3
        UPDATE t SET region = translate(region, 'abc', 'bca'), id = 40 WHERE id = 4
        ALTER TABLE t ADD late int; INSERT INTO t_b (id, region, v, late) VALUES (5, 'b', 5, 50)""",
    )
    sidecar.catch_up()
    assert kafka.topics(f"{sidecar.name}.public") == [sidecar.topic("t")]
    assert_equal(db, sidecar, "t")
    records = sidecar.records("t")
    assert ops(records) == "R" * 12 + "UUU" + "DU" * 3 + "DDD" + "DI" * 3 + "I"
    assert {record.value["meta"]["table"] for record in records if record.value} == {"public.t"}


def test_a_partition_that_names_no_old_row_parks_its_table(db, sidecar, partitioned):
    sidecar.catch_up()
    db.sql("ALTER TABLE t_a REPLICA IDENTITY NOTHING; DELETE FROM t WHERE id = 1")
    fixes = apply_fix(db, sidecar.catch_up(expect=1).log.partition("table public.t:")[2])
    assert len(fixes) == 1 and "t_a" in fixes[0]
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")
