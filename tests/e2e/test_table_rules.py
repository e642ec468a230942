"""The plugin and the sidecar agree on a table's key, and say which of its rows no topic has."""

import json

import pytest
from promise import assert_equal, start_streaming

from rig.readers import schema_id


@pytest.fixture(params=["cdcproto", "pgoutput"])
def sidecar(request, db, make_sidecar):
    sidecar = make_sidecar({"source": {"plugin": request.param}})
    if request.param == "pgoutput":
        db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    return sidecar


@pytest.mark.parametrize(("identity", "key"), [("USING INDEX by_code", ["code", "day"]), ("NOTHING", ["id", "day"])])
def test_snapshot_and_stream_choose_the_same_key_for_a_partitioned_table(db, sidecar, identity, key):
    db.sql(f"""CREATE TABLE t (id int, day int, code text NOT NULL, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
        CREATE UNIQUE INDEX by_code ON t (code, day);
        CREATE TABLE t1 PARTITION OF t DEFAULT;
        ALTER TABLE t REPLICA IDENTITY {identity};
        ALTER TABLE t1 REPLICA IDENTITY FULL;
        INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'b')""")
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (3, 1, 'c'); UPDATE t SET id = 4, code = 'd' WHERE id = 1; DELETE FROM t WHERE id = 2")
    sidecar.catch_up()
    records = sidecar.records("t")
    assert all(sorted(record.key) == sorted(key) for record in records)
    assert sorted(record.op for record in records) == sorted("RRIDUD")
    assert_equal(db, sidecar, "t")


def get_warnings(text):
    return [
        line.split("returns rows that its topic omits: those of ")[1]
        for line in text.splitlines()
        if "topic omits" in line
    ]


def test_relations_whose_rows_a_topic_omits_are_named(db, make_sidecar):
    db.sql("""CREATE SCHEMA chunks;
        CREATE TABLE reading (id int PRIMARY KEY);
        CREATE TABLE captured_child (PRIMARY KEY (id)) INHERITS (reading);
        CREATE TABLE chunks.first () INHERITS (reading);
        CREATE TABLE chunks.nested () INHERITS (chunks.first);
        CREATE UNLOGGED TABLE scratch () INHERITS (reading);
        INSERT INTO chunks.first VALUES (1);
        CREATE FOREIGN DATA WRAPPER no_handler;
        CREATE SERVER archive FOREIGN DATA WRAPPER no_handler;
        CREATE TABLE sale (year int) PARTITION BY LIST (year);
        CREATE TABLE sale_new PARTITION OF sale FOR VALUES IN (2030);
        CREATE FOREIGN TABLE sale_old PARTITION OF sale FOR VALUES IN (2020) SERVER archive""")
    expected = [
        "chunks.first, an inheritance child that is not captured",
        "chunks.nested, an inheritance child that is not captured",
        "public.scratch, an unlogged inheritance child",
        "public.sale_old, a foreign partition",
    ]
    sidecar = make_sidecar({"source": {"include": ["public.*"]}})
    assert get_warnings(sidecar.command("check").stdout) == expected

    run = start_streaming(sidecar)
    run.wait_for_log(expected[-1])
    db.sql("CREATE TABLE chunks.second () INHERITS (reading)")
    run.wait_for_log("chunks.second")
    assert get_warnings(run.log) == [*expected, "chunks.second, an inheritance child that is not captured"]

    printed = sidecar.command("verify", expect=1).stdout
    assert "public.captured_child: equal" in printed and "public.reading: equal" not in printed
    assert all(relation in printed for relation in expected)


def test_an_inheritance_child_that_the_publication_lacks_is_named(db, make_sidecar):
    sidecar = make_sidecar({"source": {"plugin": "pgoutput"}})
    db.sql(f"""CREATE TABLE reading (id int PRIMARY KEY);
        CREATE PUBLICATION {sidecar.name} FOR TABLE reading WITH (publish_via_partition_root = true);
        CREATE TABLE later () INHERITS (reading)""")
    assert get_warnings(sidecar.catch_up().log) == ["public.later, an inheritance child that is not captured"]


PARTITIONS_WITH_KEYS = """
CREATE TABLE t (day int NOT NULL, note text, id int NOT NULL, code text) PARTITION BY LIST (day);
CREATE TABLE by_id PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN (1);
CREATE TABLE by_code (code text PRIMARY KEY, id int NOT NULL, note text, day int NOT NULL);
ALTER TABLE t ATTACH PARTITION by_code FOR VALUES IN (2);
INSERT INTO t VALUES (1, 'a', 0, 'x'), (1, 'b', 2, 'y'), (2, 'c', 3, 'z')
"""
CHANGES = """
DELETE FROM t WHERE id = 0;
UPDATE t SET id = 4 WHERE id = 2;
UPDATE t SET note = 'd' WHERE id = 4;
DELETE FROM t WHERE code = 'z'
"""


def get_changes(sidecar):
    return [record.value for record in sidecar.records("t")[3:]]


def without_nulls(row):
    return row and {name: value for name, value in row.items() if value is not None}


def test_old_key_has_the_identity_of_a_partition_whose_root_has_no_key(db, sidecar):
    db.sql(PARTITIONS_WITH_KEYS)
    sidecar.catch_up()
    db.sql(CHANGES)
    sidecar.catch_up()
    db.sql("DELETE FROM t")
    sidecar.catch_up()
    changes = get_changes(sidecar)
    assert [(change["meta"]["op"], without_nulls(change["old_key"])) for change in changes] == [
        ("D", {"id": 0}),
        ("U", {"id": 2}),
        ("U", None),
        ("D", {"code": "z"}),
        ("D", {"id": 4}),
    ]
    assert not any(change["meta"]["caveats"] for change in changes)
    records = sidecar.records("t")
    assert {record.raw_key for record in records} == {None}
    assert schema_id(records[-1].raw_value) == schema_id(records[-2].raw_value)


def test_the_flat_layout_shows_a_partitions_identity_masked(db, make_sidecar):
    db.sql(PARTITIONS_WITH_KEYS)
    sidecar = make_sidecar({"defaults": {"layout": "flat", "present_flags": True, "mask": {"redact": ["code"]}}})
    sidecar.catch_up()
    db.sql(CHANGES)
    sidecar.catch_up()
    by_id, key_change, _, by_code = get_changes(sidecar)
    assert (by_id["id"], by_id["id_present"], by_id["day_present"]) == (0, True, False)
    assert without_nulls(json.loads(key_change["cdc_old_key"])) == {"id": 2}
    assert (by_code["code_present"], by_code["id_present"]) == (True, False)
    assert by_code["code"] != "z" and '"z"' not in by_code["cdc_old_key"]


@pytest.mark.slow
def test_an_avro_old_key_gains_the_identity_of_another_partition(db, make_sidecar):
    db.sql(PARTITIONS_WITH_KEYS)
    sidecar = make_sidecar({"defaults": {"format": "avro", "partitions": 1}})
    sidecar.catch_up()
    db.sql(CHANGES)
    sidecar.catch_up()
    old_keys = [line["value"]["old_key"] for line in sidecar.command("tail", sidecar.topic("t")).json_lines()[3:]]
    assert [without_nulls(old_key) for old_key in old_keys] == [{"id": 0}, {"id": 2}, None, {"code": "z"}]
