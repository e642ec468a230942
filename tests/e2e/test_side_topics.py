"""Commit records, and the outbox of logical messages."""

import json

import pytest
from promise import await_delivery, each, start_streaming

from rig import read_raw
from rig.endpoints import Endpoints

TABLES = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (v int); CREATE TABLE unwanted (v int)"
CHANGES = """INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1); UPDATE a SET id = 3 WHERE id = 1
    INSERT INTO unwanted VALUES (1)
    BEGIN; INSERT INTO b VALUES (2); SAVEPOINT s; DELETE FROM a; ROLLBACK TO s; COMMIT"""


def test_a_commit_record_counts_the_rows_of_each_table(db, kafka, make_sidecar):
    db.sql(TABLES)
    source = {"exclude": ["public.unwanted"]}
    last = make_sidecar({"source": source, "commits": {"records": "last-table"}})
    every = make_sidecar({"source": source, "commits": {"records": "each-table"}, "defaults": {"format": "json"}})
    for step in ("", CHANGES, ""):
        each(db, step)
        last.catch_up()
        every.catch_up()

    def summary(value):
        return value["meta"]["table"], {count["table"]: count["rows"] for count in value["counts"]}

    commits = last.decoder.read(kafka, f"{last.name}.commits")
    assert [summary(commit.value) for commit in commits] == [
        ("public.a", {"public.a": 3, "public.b": 1}),
        ("public.b", {"public.b": 1}),
    ]
    for commit, row in zip(commits, last.records("b"), strict=True):
        assert (commit.op, commit.value["meta"]["transaction"]) == ("C", row.value["meta"]["transaction"])
    assert last.records("a")[-1].position < commits[0].position < last.records("b")[-1].position < commits[1].position
    assert kafka.topic_config(f"{last.name}.commits")["cleanup.policy"] == "delete"

    commits = [json.loads(record.raw_value) for record in read_raw(kafka, f"{every.name}.commits")]
    assert [summary(commit) for commit in commits] == [
        (table, {table: rows}) for table, rows in [("public.b", 1), ("public.a", 3), ("public.b", 1)]
    ]


@pytest.mark.parametrize(("records", "expected_counts"), [("last-table", (1, 1)), ("each-table", (1, 2))])
def test_commit_records_are_counted_for_the_table_that_they_name(db, make_sidecar, records, expected_counts):
    db.sql(TABLES)
    endpoints = Endpoints()
    sidecar = make_sidecar(
        {"source": {"exclude": ["public.unwanted"]}, "commits": {"records": records}, **endpoints.config}
    )
    run = start_streaming(sidecar)
    each(db, CHANGES)
    await_delivery(db, sidecar, run)
    assert (
        tuple(endpoints.metric("records_total", op="commit", table=f"public.{name}") for name in "ab")
        == expected_counts
    )


def test_messages_arrive_once_in_commit_order(db, kafka, make_sidecar):
    sidecar = make_sidecar({"messages": {"prefixes": ["orders", "odd one"]}})
    emit = "SELECT pg_logical_emit_message(true, %s, %s)"
    sidecar.catch_up()
    with db.connect(autocommit=False) as slow:
        slow.execute(emit, ["orders", b"began first"])
        for prefix, content in [("orders", b"\x00\xff"), ("unwanted", b"x"), ("orders", b""), ("odd one", b"y")]:
            db.sql(emit, [prefix, content])
    db.sql("BEGIN; SELECT pg_logical_emit_message(true, 'orders', 'undone'); ROLLBACK")
    for _ in range(2):
        sidecar.catch_up()

    odd, orders = kafka.topics(f"{sidecar.name}.messages.")
    records = read_raw(kafka, orders)
    assert [record.raw_value for record in records] == [b"\x00\xff", b"", b"began first"]
    positions = [record.headers["cdc.position"] for record in records]
    assert positions == sorted(set(positions))
    assert [(record.raw_key, record.raw_value) for record in read_raw(kafka, odd)] == [(b"odd one", b"y")]
    assert [line["value"] for line in sidecar.command("tail", orders).json_lines()][1:] == ["", "began first"]


def test_a_message_too_large_stops_the_pipeline_or_becomes_a_dead_letter(db, make_sidecar):
    sidecar = make_sidecar({"messages": {"prefixes": ["orders"]}, "kafka": {"max_record_bytes": 2000}})
    sidecar.catch_up()
    db.sql("SELECT pg_logical_emit_message(true, 'orders', repeat('x', 9000))")
    assert "defaults.oversize: dead-letter" in sidecar.catch_up(expect=1).log
    sidecar.catch_up("--set", "defaults.oversize=dead-letter")
    (letter,) = sidecar.command("tail", f"{sidecar.name}.dead-letters").json_lines()
    assert (letter["key"], letter["value"]) == ("orders", "x" * 9000)


def test_commit_records_refuse_a_compacted_topic_before_the_first_run(db, kafka, make_sidecar):
    sidecar = make_sidecar({"commits": {"records": "last-table"}})
    kafka.create_topic(f"{sidecar.name}.commits", config={"cleanup.policy": "compact"})
    assert "cleanup.policy to delete" in sidecar.command("check", expect=2).stdout


@pytest.mark.slow
def test_the_first_records_of_a_new_topic_are_not_lost(db, kafka, make_sidecar):
    """Several batches are on their way at once, while the topic's leader may not be ready for the first."""
    prefixes = [f"p{number}" for number in range(40)]
    sidecar = make_sidecar({"messages": {"prefixes": prefixes}, "kafka": {"max_record_bytes": 20000}})
    sidecar.catch_up()
    for prefix in prefixes:
        db.sql(
            "SELECT pg_logical_emit_message(true, %s, i || repeat('x', 10000)) FROM generate_series(1, 7) i", [prefix]
        )
    sidecar.catch_up()
    topics = [read_raw(kafka, f"{sidecar.name}.messages.{prefix}") for prefix in prefixes]
    assert [b"".join(record.raw_value[:1] for record in records) for records in topics] == [b"1234567"] * len(prefixes)
