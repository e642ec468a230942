"""A table's settings change between runs, with changes waiting in the WAL."""

import pytest
from promise import assert_equal, ops, table_rows, topic_rows

from rig import wait_for
from rig.readers import end_offsets

TABLE = """CREATE TABLE t (id int, org int, v int, PRIMARY KEY (id, org)); ALTER TABLE t REPLICA IDENTITY FULL;
    INSERT INTO t SELECT i, i % 3, 0 FROM generate_series(1, 12) i"""
CHANGES = "UPDATE t SET v = v + 1 WHERE id % 2 = 0; DELETE FROM t WHERE id = (SELECT max(id) FROM t)"


def test_distribute_by_may_change_where_no_key_moves(db, make_sidecar):
    sidecar = make_sidecar({"defaults": {"partitions": 1}})
    db.sql(TABLE)
    sidecar.catch_up()
    db.sql(CHANGES)
    sidecar.catch_up("--set", "tables.public.t.distribute_by=org")
    assert_equal(db, sidecar, "t")


def test_a_new_topic_gets_the_whole_table(db, sidecar):
    db.sql(TABLE)
    sidecar.catch_up()
    db.sql(CHANGES)
    sidecar.catch_up("--set", "defaults.topic={name}.{table}")
    columns, expected = table_rows(db, "t")
    assert topic_rows(sidecar, f"{sidecar.name}.t", columns) == expected
    db.sql(CHANGES)
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


@pytest.mark.parametrize("partition_count", [1, 3])
def test_an_append_only_topic_becomes_keyed_only_if_no_key_moves(db, make_sidecar, partition_count):
    sidecar = make_sidecar({"defaults": {"partitions": partition_count, "images": "both", "partition": "round-robin"}})
    db.sql(TABLE)
    sidecar.catch_up()
    db.sql(CHANGES)
    sidecar.configure({"defaults": {"partition": "key"}})
    if partition_count > 1:
        assert "new `topic`" in sidecar.catch_up(expect=1).log
        return
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")
    sidecar.command("verify")


def test_a_column_stays_hidden_in_the_backlog_when_the_settings_have_its_new_name(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text, pin text)")
    sidecar = make_sidecar({"tables": {"public.t": {"mask": {"redact": ["card"]}, "exclude_columns": ["pin"]}}})
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'secret card', 'secret pin')")
    db.sql("ALTER TABLE t RENAME card TO pan; ALTER TABLE t RENAME pin TO code")
    sidecar.configure({"tables": {"public.t": {"mask": {"redact": ["pan"]}, "exclude_columns": ["code"]}}})
    sidecar.catch_up()
    values = b"".join(record.raw_value for record in sidecar.raw_records("t"))
    assert b"[redacted]" in values and b"secret" not in values


def test_at_least_once_knows_of_records_that_outran_its_state(db, kafka, make_sidecar):
    sidecar = make_sidecar({"kafka": {"delivery": "at-least-once", "commit_ms": 10000}})
    db.sql("CREATE TABLE log (v int)")
    sidecar.catch_up()
    run = sidecar.start()
    db.sql("INSERT INTO log VALUES (1)")
    wait_for(lambda: end_offsets(kafka, sidecar.topic("log"))[0])
    run.kill()
    wait_for(lambda: not db.value("SELECT active FROM pg_replication_slots WHERE slot_name = %s", [sidecar.name]))
    db.sql("SELECT pg_drop_replication_slot(%s)", [sidecar.name])
    sidecar.catch_up("--recover")
    assert ops(sidecar.records("log")) == "ITR"
