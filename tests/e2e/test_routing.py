"""Which topic, partition and key a change gets, and which records it becomes."""

from collections import Counter, defaultdict

import pytest
from confluent_kafka.cimpl import NewPartitions
from promise import assert_equal, await_equal, caveats, each, ops, start_streaming, states

from rig import Sidecar

FULL = "id int PRIMARY KEY, v int", "FULL"
PLAIN = "id int PRIMARY KEY, v int", "DEFAULT"
TABLES = {
    "by_key": (PLAIN, {"partitions": 4}),
    "by_table": (PLAIN, {"partitions": 4, "partition": "table"}),
    "in_turn": (PLAIN, {"partitions": 3, "partition": "round-robin"}),
    "events": (PLAIN, {"deletes": "event"}),
    "events_and_tombstones": (FULL, {"deletes": "both"}),
    "headed": (PLAIN, {"headers": True}),
    "after_only": (FULL, {}),
    "both_images": (FULL, {"images": "both"}),
    "separate_images": (FULL, {"images": "separate"}),
    "own_key": (("id int NOT NULL, v int NOT NULL UNIQUE", "FULL"), {"key": ["v"]}),
    "loose_key": (("id int NOT NULL, v int NOT NULL", "FULL"), {"key": ["v"]}),
    "keyless": (("id int, v int", "FULL"), {"partitions": 4}),
    "blind": (("id int, v int", "DEFAULT"), {}),
    "deferred": (("id int PRIMARY KEY DEFERRABLE, v int", "FULL"), {}),
    "nothing": (("id int PRIMARY KEY, v int", "NOTHING"), {}),
    "shared_a": (FULL, {"topic": "{name}.shared"}),
    "shared_b": (FULL, {"topic": "{name}.shared"}),
    "named": (PLAIN, {"topic": "{name}.mine", "subject": "{name}-invoices"}),
}
CHANGES = """INSERT INTO {0} VALUES (1, 10), (2, 20), (3, 30)
    UPDATE {0} SET v = 11 WHERE id = 1
    UPDATE {0} SET id = 4 WHERE id = 2
    DELETE FROM {0} WHERE id = 3"""


@pytest.fixture(scope="module", params=["exactly-once", pytest.param("at-least-once", marks=pytest.mark.slow)])
def published(request, postgres, kafka, registry):
    """The same changes have gone through every table of TABLES."""
    db = postgres.create_database()
    sections = {f"public.{table}": options for table, (_, options) in TABLES.items() if options}
    config = {"source": {"url": db.url}, "kafka": {"delivery": request.param}, "tables": sections}
    for table, ((columns, identity), _) in TABLES.items():
        db.sql(f"CREATE TABLE {table} ({columns}); ALTER TABLE {table} REPLICA IDENTITY {identity}")
    with Sidecar(config, kafka, registry) as sidecar:
        sidecar.catch_up()
        for table in TABLES:
            each(db, CHANGES.format(table))
        sidecar.catch_up()
        yield sidecar
    kafka.delete_topics(*kafka.topics(f"{sidecar.name}."))
    db.drop()


def in_order(sidecar, table):
    return sorted(sidecar.records(table), key=lambda record: record.position)


def shapes(records):
    """Each record's op, with the values of its images; a tombstone is x."""
    return [
        (record.op, *(image and tuple(image.values()) for image in (record.before, record.after)))
        if record.value
        else ("x", *record.key.values())
        for record in records
    ]


def policy(sidecar, table):
    return sidecar.kafka.topic_config(sidecar.topic(table))["cleanup.policy"]


def test_by_key_a_delete_is_a_tombstone_with_headers(published):
    records = in_order(published, "by_key")
    assert shapes(records)[3:] == [("U", None, (1, 11)), ("x", 2), ("U", None, (4, 20)), ("x", 3)]
    assert [sorted(record.headers) for record in records[3:]] == [[], ["cdc.op", "cdc.position"]] * 2
    assert [record.value["old_key"] for record in records[3::2]] == [None, {"id": 2}]
    assert len({record.position for record in records}) == len(records)
    assert len({(record.raw_key, record.partition) for record in records}) == 4
    assert policy(published, "by_key") == "compact"


@pytest.mark.parametrize(("table", "spread"), [("by_table", [6]), ("in_turn", [2, 2, 2])])
def test_other_schemes_are_event_logs(published, table, spread):
    records = in_order(published, table)
    assert ops(records) == "IIIUUD"
    assert [record.value["old_key"] for record in records[3:]] == [None, {"id": 2}, {"id": 3}]
    assert list(Counter(record.partition for record in records).values()) == spread
    assert policy(published, table) == "delete"


def test_deletes_as_events(published):
    records = published.records("events")
    assert shapes(records)[4:] == [("D", None, None), ("U", None, (4, 20)), ("D", None, None)]
    assert (records[-1].key, records[-1].value["old_key"]) == ({"id": 3}, {"id": 3})
    records = published.records("events_and_tombstones")
    assert shapes(records)[-2:] == [("D", (3, 30), None), ("x", 3)]
    assert records[-2].position < records[-1].position


def test_headers_on_every_record(published):
    records = [record for record in published.records("headed") if record.value]
    assert [record.headers for record in records] == [
        {"cdc.op": op.encode(), "cdc.position": record.position.encode()}
        for op, record in zip("IIIUU", records, strict=True)
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("after_only", [("U", None, (1, 11)), ("x", 2), ("U", None, (4, 20))]),
        ("both_images", [("U", (1, 10), (1, 11)), ("x", 2), ("U", (2, 20), (4, 20))]),
        (
            "separate_images",
            [("B", (1, 10), None), ("U", None, (1, 11)), ("B", (2, 20), None), ("x", 2), ("U", None, (4, 20))],
        ),
    ],
)
def test_images(published, table, expected):
    records = published.records(table)
    assert shapes(records)[3:-1] == expected
    assert [record.position for record in records] == sorted({record.position for record in records})


def test_a_configured_key(published):
    assert published.fold("own_key") == {(11,): {"id": 1, "v": 11}, (20,): {"id": 4, "v": 20}}
    assert policy(published, "own_key") == "compact"


@pytest.mark.parametrize("table", ["loose_key", "keyless", "deferred"])
def test_with_no_unique_key_the_topic_is_a_log_in_order(published, table):
    records = published.records(table)
    assert ops(records) == "IIIUUD"
    assert records[-1].before == {"id": 3, "v": 30}
    assert len({record.partition for record in records}) == 1
    assert policy(published, table) == "delete"


@pytest.mark.parametrize("table", ["blind", "nothing"])
def test_a_change_that_names_no_old_row_says_so(published, table):
    records = published.records(table)
    assert shapes(records)[3:] == [("U", None, (1, 11)), ("U", None, (4, 20)), ("D", None, None)]
    assert [caveats(record) for record in records] == 3 * [{}] + 3 * [{"": "unavailable"}]


def test_a_shared_topic_is_a_log(published, kafka):
    records = published.decoder.read(kafka, f"{published.name}.shared")
    assert ops(records) == "IIIUUD" * 2
    assert [record.value["meta"]["table"] for record in records] == 6 * ["public.shared_a"] + 6 * ["public.shared_b"]
    assert kafka.topic_config(f"{published.name}.shared")["cleanup.policy"] == "delete"


def test_topic_and_subject_per_table(published, kafka, registry):
    assert ops(published.decoder.read(kafka, f"{published.name}.mine")) == "IIIUDUD"
    assert registry.versions(f"{published.name}-invoices") == registry.versions(f"{published.name}.mine-key") == [1]


def test_verify_knows_each_kind_of_topic(published):
    lines = dict(line.split(": ", 1) for line in published.command("verify", expect=1).stdout.splitlines())
    assert len(lines) == len(TABLES)
    unchecked = {table.removeprefix("public.") for table, verdict in lines.items() if verdict != "equal, 2 rows"}
    assert unchecked == {"by_table", "in_turn", "blind", "nothing", "loose_key", "shared_a", "shared_b"}
    assert all(lines[f"public.{table}"].startswith("not compared") for table in unchecked)


def test_equal_distribution_values_share_a_partition_across_topics(db, make_sidecar):
    db.sql("""CREATE TABLE orders (id int, tenant smallint, PRIMARY KEY (id, tenant));
        CREATE TABLE lines (note text, org bigint, id text PRIMARY KEY); ALTER TABLE lines REPLICA IDENTITY FULL;
        INSERT INTO orders SELECT i, i % 20 FROM generate_series(1, 60) i""")
    tables = {"public.orders": {"distribute_by": ["tenant"]}, "public.lines": {"distribute_by": ["org"]}}
    sidecar = make_sidecar({"defaults": {"partitions": 5}, "tables": tables})
    sidecar.catch_up()
    db.sql("INSERT INTO lines SELECT 'n', i % 20, i FROM generate_series(1, 60) i")
    db.sql("ALTER TABLE orders RENAME tenant TO owner; UPDATE orders SET owner = 19 - owner")
    sidecar.catch_up()

    partitions = defaultdict(set)
    for table, column in [("orders", "tenant"), ("lines", "org")]:
        for record in sidecar.records(table):
            partitions[record.key[column]].add(record.partition)
    assert [len(used) for used in partitions.values()] == [1] * 20
    assert set.union(*partitions.values()) == set(range(5))
    assert_equal(db, sidecar, "orders", "lines")


def test_a_null_distribution_value_is_an_error_with_a_cure(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, org int); ALTER TABLE t REPLICA IDENTITY FULL")
    sidecar = make_sidecar({"tables": {"public.t": {"distribute_by": ["org"]}}})
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1, NULL)")
    assert "org" in sidecar.catch_up(expect=1).log.partition("error:")[2]
    db.sql("UPDATE t SET org = 0")
    sidecar.catch_up("--recover")
    assert_equal(db, sidecar, "t")


def test_a_deferrable_key_that_shifts_loses_no_row(db, sidecar):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int); ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t SELECT i, i FROM generate_series(1, 5) i""")
    sidecar.catch_up()
    db.sql("UPDATE t SET id = id + 1")
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


def test_tables_whose_topic_names_collide_get_a_topic_each(db, kafka, make_sidecar):
    tables = ['a."b.c"', '"a.b".d', "a.b_c", "a_b.c", 'a."b c"', 'a."b?c"', "public.t", "a.t", "public.state"]
    db.sql('CREATE SCHEMA a; CREATE SCHEMA "a.b"; CREATE SCHEMA a_b')
    for table in tables:
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, owner text)")
        db.sql(f"INSERT INTO {table} VALUES (1, %s)", [table])
    short = {"topic": "{name}.{table}"}
    sidecar = make_sidecar({"tables": {"public.t": short, "a.t": short, "public.state": short}})
    sidecar.catch_up()
    for table in tables:
        db.sql(f"UPDATE {table} SET id = 1")
    sidecar.catch_up()

    topics = set(kafka.topics(f"{sidecar.name}.")) - {f"{sidecar.name}.state"}
    found = [[(r.op, r.after["owner"]) for r in sidecar.decoder.read(kafka, topic)] for topic in topics]
    assert sorted(found) == sorted([("R", table), ("U", table)] for table in tables)


def test_two_tables_that_dots_give_one_name_are_refused(db, sidecar):
    db.sql('CREATE SCHEMA a; CREATE SCHEMA "a.b"; CREATE TABLE a."b.c" (id int); CREATE TABLE "a.b".c (id int)')
    assert "both have this name" in sidecar.catch_up(expect=1).log
    db.sql('ALTER TABLE "a.b".c RENAME TO d')
    sidecar.catch_up()
    db.sql('ALTER TABLE "a.b".d RENAME TO c')
    assert "both have this name" in sidecar.catch_up(expect=1).log


def test_a_table_gains_a_key_and_is_made_again_as_pgbench_does(db, kafka, sidecar):
    def initialize(balance):
        db.pgbench("--initialize", "--init-steps=dt")
        db.sql(f"INSERT INTO pgbench_tellers SELECT i, 1, {balance} FROM generate_series({balance}, 5) i")
        db.sql(f"INSERT INTO pgbench_history (tid) VALUES ({balance})")
        run.wait_for(lambda: "pgbench_tellers" in states(sidecar, expect=None))
        db.pgbench("--initialize", "--init-steps=p")
        db.sql("UPDATE pgbench_tellers SET tbalance = 9 WHERE tid = 5")
        await_equal(db, sidecar, run, "pgbench_tellers", "pgbench_history")

    run = start_streaming(sidecar)
    initialize(1)
    assert kafka.topic_config(sidecar.topic("pgbench_tellers"))["cleanup.policy"] == "compact"
    assert "T" in ops(sidecar.records("pgbench_tellers"))
    initialize(3)
    assert sorted(sidecar.fold("pgbench_tellers")) == [(3,), (4,), (5,)]
    run.wait_for(lambda: set(states(sidecar, expect=None).values()) == {"in sync"})


@pytest.mark.slow
def test_pgbench_initializes_twice_in_the_backlog(db, sidecar):
    sidecar.configure({"source": {"exclude": ["public.pgbench_accounts"]}})
    sidecar.catch_up()
    for _ in range(2):
        db.pgbench("--initialize", "--init-steps=dtGp")
        db.pgbench("--transactions=5")
    sidecar.catch_up()
    assert_equal(db, sidecar, "pgbench_tellers", "pgbench_branches")
    assert sidecar.command("verify").stdout.count("equal") == 3


def test_added_partitions_stay_unused(db, kafka, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 20)")
    sidecar.configure({"defaults": {"partitions": 2}})
    sidecar.catch_up()
    kafka.admin.create_partitions([NewPartitions(sidecar.topic("t"), 5)])[sidecar.topic("t")].result()
    db.sql("UPDATE t SET id = id + 100 WHERE id > 10")
    sidecar.catch_up()
    assert {record.partition for record in sidecar.records("t")} == {0, 1}
    assert_equal(db, sidecar, "t")
    assert "3 of its 5 partitions are unused" in sidecar.command("status").stdout
    sidecar.command("verify")
