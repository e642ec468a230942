"""verify catches what a test plants, in every format, and nothing else."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from promise import assert_equal, await_delivery, start_streaming

FORMS = {
    "protobuf": {},
    "avro": {"format": "avro"},
    "json": {"format": "json", "layout": "generic"},
    "csv": {"format": "csv", "layout": "flat"},
    "wrapped": {"layout": "wrapper", "payload": "flat"},
}


def test_a_missing_an_extra_and_an_altered_record_are_named_and_repaired(db, kafka, make_sidecar):
    sidecar = make_sidecar({"tables": {f"public.{table}": options for table, options in FORMS.items() if options}})
    for table in FORMS:
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v text); INSERT INTO {table} SELECT generate_series(1, 4)")
    sidecar.catch_up()
    for table in FORMS:
        db.sql(f"DELETE FROM {table} WHERE id = 2; UPDATE {table} SET v = '' WHERE id = 3")
    sidecar.catch_up()
    assert sidecar.command("verify").stdout == "".join(f"public.{table}: equal, 3 rows\n" for table in FORMS)

    for table in FORMS:
        first, deleted, updated, _, tombstone, _ = sidecar.raw_records(table)
        assert (tombstone.raw_key, tombstone.raw_value) == (deleted.raw_key, None)
        kafka.produce(sidecar.topic(table), first.raw_key, None)
        for outdated in (deleted, updated):
            kafka.produce(sidecar.topic(table), outdated.raw_key, outdated.raw_value)
    lines = sidecar.command("verify", expect=1).stdout.splitlines()
    for table in FORMS:
        at = lines.index(f"public.{table}: differs: 1 missing, 1 extra, 1 altered, of 3 rows")
        named = sorted((line.split(":")[0].strip(), line.strip('"}')[-1]) for line in lines[at + 1 : at + 4])
        assert named == [("different", "3"), ("missing from the topic", "1"), ("not in the table", "2")]

    start_streaming(sidecar)
    assert sidecar.command("verify", "--repair").stdout.count(": equal, 3 rows") == len(FORMS)
    assert_equal(db, sidecar, "protobuf")
    for table in FORMS:
        shown = sidecar.command("tail", sidecar.topic(table)).json_lines()
        last = {json.dumps(line["key"]): line["value"] for line in shown}
        assert [value is None for value in last.values()] == [False, True, False, False]


def test_foreign_records_in_a_topic_are_found_and_swept(db, kafka, make_sidecar):
    sidecar = make_sidecar({"defaults": {"partitions": 2}})
    db.sql("""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
        CREATE TABLE log (v int); INSERT INTO log VALUES (1), (1)""")
    sidecar.catch_up()
    first, second = sidecar.raw_records("t")
    kafka.produce(sidecar.topic("t"), first.raw_key, first.raw_value, 1 - first.partition)
    kafka.produce(sidecar.topic("t"), second.raw_key, second.raw_value[:-3] + b"\xff")
    kafka.produce(sidecar.topic("t"), b"\x00\x7f\xff\xff\xff\x00\xff", b"\x00\x7f\xff\xff\xff\x00")
    logged = sidecar.raw_records("log")[0]
    kafka.produce(sidecar.topic("log"), None, logged.raw_value, logged.partition)

    printed = sidecar.command("verify", expect=1).stdout
    assert "public.t: differs: 0 missing, 2 extra, 1 altered" in printed
    assert "public.log: differs: 0 missing, 1 extra, 0 altered" in printed
    assert len(sidecar.command("tail", sidecar.topic("t")).json_lines()) == 5
    assert "no pipeline" in sidecar.command("verify", "--repair", expect=1).stdout.lower()
    sidecar.catch_up()
    assert_equal(db, sidecar, "t", "log")
    sidecar.command("verify")


LOGS = {
    f"{form}_{layout}_{images}": {"format": form, "layout": layout, "images": images}
    for form in ("protobuf", "csv")
    for layout in ("nested", "flat", "generic")
    for images in ("after", "both", "separate")
}


def test_an_updated_event_log_is_equal_or_not_compared(db, make_sidecar):
    sidecar = make_sidecar({"tables": {f"public.{table}": options for table, options in LOGS.items()}})
    for table in LOGS:
        db.sql(f"CREATE TABLE {table} (v int); ALTER TABLE {table} REPLICA IDENTITY FULL")
        db.sql(f"INSERT INTO {table} VALUES (1), (NULL)")
    sidecar.catch_up()

    def uncompared_after(statement):
        for table in LOGS:
            db.sql(statement.format(table))
        sidecar.catch_up()
        verify = sidecar.command("verify", expect=None)
        assert verify.returncode == ("not compared" in verify.stdout)
        verdicts = dict(line.removeprefix("public.").split(": ", 1) for line in verify.stdout.splitlines())
        assert verdicts.keys() == LOGS.keys()
        return {table: verdict for table, verdict in verdicts.items() if verdict != "equal, 2 rows"}

    uncompared = uncompared_after("UPDATE {} SET v = 2 WHERE v = 1")
    assert uncompared.keys() == {"protobuf_flat_after", "csv_flat_after"}
    assert all(verdict.startswith("not compared") and "images: both" in verdict for verdict in uncompared.values())
    # An old row of NULLs looks like none, unless it has a record of its own.
    assert not any(table.endswith("separate") for table in uncompared_after("UPDATE {} SET v = 3 WHERE v IS NULL"))
    # The updates so far have no B records.
    sidecar.configure({"tables": {f"public.{table}": {"images": "separate"} for table in uncompared}})
    assert uncompared_after("UPDATE {} SET v = v + 1").keys() >= uncompared.keys()


def test_rows_written_before_their_columns_changed_are_equal(db, make_sidecar):
    sidecar = make_sidecar({"tables": {f"public.{table}": options for table, options in FORMS.items() if options}})
    for table in FORMS:
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, n int, r real, day date, was text NOT NULL, gone int)")
        db.sql(f"INSERT INTO {table} VALUES (1, -5, 0.1, '2030-01-02', '', 1)")
    sidecar.catch_up()
    for changes in (
        "ALTER was DROP NOT NULL, DROP gone, ADD extra int[]",
        "RENAME was TO renamed",
        "ALTER n TYPE bigint, ALTER r TYPE double precision, ALTER day TYPE text",
    ):
        for table in FORMS:
            db.sql(f"ALTER TABLE {table} {changes}; INSERT INTO {table} (id) SELECT max(id) + 1 FROM {table}")
        sidecar.catch_up()
        assert sidecar.command("verify").stdout.count(": equal") == len(FORMS)


def write_until(db, done):
    chance = random.Random(1)
    statements = [
        "INSERT INTO t VALUES ({0}, {1}) ON CONFLICT (id) DO UPDATE SET v = t.v + 1",
        "DELETE FROM t WHERE id = {0}",
        "UPDATE t SET id = {1} WHERE id = {0} AND NOT EXISTS (SELECT FROM t WHERE id = {1})",
        "INSERT INTO log VALUES ({0})",
        "DELETE FROM log WHERE v = {0}",
    ]
    with db.connect() as session:
        while not done.wait(0.001):
            session.execute(chance.choice(statements).format(chance.randrange(1, 300), chance.randrange(1, 300)))


@pytest.mark.parametrize("rounds", [2, pytest.param(8, marks=pytest.mark.slow)])
def test_under_writes_there_is_no_false_alarm_and_no_miss(db, kafka, sidecar, rounds):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT generate_series(0, 300), 0;
        CREATE TABLE log (v int); ALTER TABLE log REPLICA IDENTITY FULL""")
    run = start_streaming(sidecar)
    sidecar.command("verify")
    untouched = sidecar.raw_records("t")[0]
    done = Event()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until, db, done)
        try:
            for _ in range(rounds):
                assert sidecar.command("verify").stdout.count(": equal") == 2
            kafka.produce(sidecar.topic("t"), untouched.raw_key, None)
            printed = sidecar.command("verify", "t", expect=1).stdout
            assert "1 missing, 0 extra, 0 altered" in printed and 'missing from the topic: {"id":0}' in printed
            sidecar.command("verify", "--repair", "t")
        finally:
            done.set()
        writer.result()
    await_delivery(db, sidecar, run)
    assert_equal(db, sidecar, "t", "log")


def test_verify_says_when_changes_may_only_be_undelivered(db, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    assert "does not publish it yet" in sidecar.command("verify", expect=1).stdout
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    assert "yet to be delivered" in sidecar.command("verify", expect=1).stdout
    assert "no captured table is called tt" in sidecar.command("verify", "tt", expect=2).stderr


@pytest.mark.slow
def test_verify_does_not_wait_for_ever_for_a_table_that_the_pipeline_leaves_out(db, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    start_streaming(sidecar, "--set", "source.exclude=public.t")
    assert "does not publish it yet" in sidecar.command("verify", expect=1, timeout=60).stdout
