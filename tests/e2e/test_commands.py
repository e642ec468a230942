"""run to standard output, stopping, and the commands schema, tail, status and drop."""

import json
import os
import pty
import signal

import pytest
from promise import assert_equal, await_delivery, await_equal, each, ops, slots, start_streaming

from rig import wait_for
from rig.readers import compile_schema

TABLE = "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a')"
SENT = """SELECT sent_lsn >= %s FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
    WHERE slot_name = %s"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_with_no_brokers_it_prints_json_and_leaves_nothing_behind(db, make_sidecar, stop):
    db.sql(TABLE)
    run = make_sidecar(kafka=None, registry=None).start()
    run.wait_for(run.json_lines)
    each(db, "UPDATE t SET id = 2, note = E'\"\\n'\nTRUNCATE t")
    run.wait_for(lambda: len(run.json_lines()) == 4)
    read, removed, moved, emptied = run.json_lines()
    assert (read["value"]["meta"]["op"], read["value"]["after"]) == ("R", {"id": 1, "note": "a"})
    assert (removed["key"], removed["value"], removed["headers"]["cdc.op"]) == ({"id": 1}, None, "D")
    assert (moved["value"]["after"], emptied["value"]["meta"]["op"]) == ({"id": 2, "note": '"\n'}, "T")
    assert run.terminate(stop) == (0 if stop == signal.SIGINT else -stop)
    wait_for(lambda: not slots(db), "the temporary slot to go")


def test_printing_does_not_move_the_slot_of_a_pipeline_with_that_name(db, sidecar):
    db.sql(TABLE)
    sidecar.catch_up()
    db.sql("DELETE FROM t")
    brokers = sidecar.config["kafka"]
    sidecar.configure({"kafka": None})
    assert sidecar.catch_up().json_lines() == []
    sidecar.configure({"kafka": brokers})
    sidecar.catch_up()
    assert ops(sidecar.records("t")) == "RD"


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_sigterm_stops_it_cleanly_and_nothing_is_repeated(db, make_sidecar, delivery):
    sidecar = make_sidecar({"kafka": {"delivery": delivery, "commit_ms": 10000}})
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    sidecar.catch_up()
    for key in range(2):
        run = start_streaming(sidecar)
        db.sql("INSERT INTO t VALUES (%s)", [key])
        now = db.value("SELECT pg_current_wal_flush_lsn()::text")
        run.wait_for(lambda now=now: db.value(SENT, [now, sidecar.name]))
        assert run.terminate() == 0
        assert len(sidecar.records("t")) <= key + 1  # this would wait for a transaction left open
    sidecar.catch_up()
    assert [record.key["id"] for record in sidecar.records("t")] == [0, 1]


def test_schema_prints_what_is_registered(db, registry, make_sidecar, sidecar):
    db.sql(TABLE + "; CREATE TABLE log (v int); CREATE SCHEMA s; CREATE TABLE s.log (v int)")
    offline = make_sidecar({"name": sidecar.name}, kafka=None, registry=None).command("schema", "t").stdout
    sidecar.catch_up()
    assert sidecar.command("schema", "public.t").stdout == offline
    for arguments, subject in [([], "value"), (["--key"], "key")]:
        printed = sidecar.command("schema", "t", *arguments).stdout
        compact = json.loads(sidecar.command("schema", "t", "--compact", "--escaped", *arguments).stdout)
        assert "\n" not in compact
        texts = [printed, compact, registry.schema(f"{sidecar.topic('t')}-{subject}")]
        assert len({compile_schema(text).DESCRIPTOR.file.serialized_pb for text in texts}) == 1
    assert "has no key" in sidecar.command("schema", "public.log", "--key", expect=1).stderr
    assert "several captured tables" in sidecar.command("schema", "log", expect=2).stderr


def test_tail_prints_and_follows_with_no_source(db, sidecar):
    db.sql(TABLE)
    run = start_streaming(sidecar)
    await_equal(db, sidecar, run, "t")
    sidecar.configure({"source": None})
    tail = sidecar.spawn("tail", "--follow", sidecar.topic("t"))
    tail.wait_for(tail.json_lines)
    db.sql("ALTER TABLE t ADD w bigint; INSERT INTO t VALUES (2, NULL, 9007199254740993); DELETE FROM t WHERE id = 1")
    tail.wait_for(lambda: len(tail.json_lines()) == 3)
    assert tail.terminate() == 0

    def essence(offset, key, value):
        return offset, key, value and (value["after"], value["meta"]["position"])

    assert [essence(line["offset"], line["key"], line["value"]) for line in tail.json_lines()] == [
        essence(record.offset, record.key, record.value) for record in sidecar.records("t")
    ]
    assert "there is no topic" in sidecar.command("tail", sidecar.topic("none"), expect=1).stderr


def test_status(db, sidecar):
    def status():
        return sidecar.command("status", "--json").json_lines()[0]

    db.sql(TABLE)
    assert "never run" in sidecar.command("status").stdout
    assert "never run" in sidecar.command("resync", "t", expect=1).stderr
    sidecar.catch_up()
    wait_for(lambda: not status()["running"])
    db.sql("INSERT INTO t SELECT i, repeat('x', 1000) FROM generate_series(2, 200) i")
    behind = status()
    assert behind["retained_bytes"] >= behind["lag_bytes"] > 200_000

    await_delivery(db, sidecar, start_streaming(sidecar))
    now = status()
    assert now["running"] and now["lag_bytes"] < 100_000
    assert now["position"][:26] >= sidecar.records("t")[-1].position[:26] > behind["position"][:26]
    assert f"public.t -> {sidecar.topic('t')}: in sync" in sidecar.command("status").stdout


def drop_answering(sidecar, answer, expect):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, f"{answer}\n".encode())
        sidecar.command("drop", stdin=theirs, expect=expect)
    finally:
        os.close(ours)
        os.close(theirs)


def test_drop_removes_the_slot_when_the_kafka_credentials_are_unusable(db, sidecar, tmp_path):
    db.sql(TABLE)
    sidecar.catch_up()
    properties = {"security.protocol": "ssl", "ssl.key.location": str(tmp_path / "deleted.key")}
    sidecar.configure({"kafka": {"properties": properties}})
    assert "Kafka client" in sidecar.command("drop", "--yes", expect=2).stderr
    assert slots(db) == []


def test_drop_asks_first_keeps_the_topics_and_a_new_run_mends_them(db, kafka, sidecar):
    db.sql(TABLE)
    run = start_streaming(sidecar)
    await_equal(db, sidecar, run, "t")
    assert "is running" in sidecar.command("drop", "--yes", expect=1).stderr
    run.terminate()
    assert "--yes" in sidecar.command("drop", expect=2).stderr
    drop_answering(sidecar, "y", expect=1)
    assert slots(db) == [sidecar.name]
    drop_answering(sidecar, sidecar.name, expect=0)
    assert slots(db) == []
    wait_for(lambda: kafka.topics(sidecar.name) == [sidecar.topic("t")])
    sidecar.command("drop", "--yes")

    db.sql("UPDATE t SET id = 2")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")
