"""pgbench through a sidecar that keeps being killed. The server's test_decoding plugin says what really changed."""

import random
import re
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

from rig import fold, wait_for
from rig.kafka import java_command
from rig.process import output_of
from rig.readers import end_offsets

KEYED = {
    "pgbench_accounts": ("aid", "abalance"),
    "pgbench_tellers": ("tid", "tbalance"),
    "pgbench_branches": ("bid", "bbalance"),
}
HISTORY = ("tid", "bid", "aid", "delta")


def changes_by_table(db, slot):
    """Each table's changes in commit order, as the transaction and the new row's integer columns."""
    changes = defaultdict(list)
    for xid, line in db.sql("SELECT xid::text, data FROM pg_logical_slot_get_changes(%s, NULL, NULL)", [slot]):
        if change := re.match(r"table public\.(\w+): ", line):
            row = {name: int(value) for name, value in re.findall(r"(\w+)\[integer\]:(-?\d+)", line)}
            changes[change[1]].append((xid, row))
    return changes


def histories(changes, key, value):
    by_key = defaultdict(list)
    for xid, row in changes:
        by_key[row[key]].append((xid, row[value]))
    return by_key


def as_changes(records):
    return [(record.value["meta"]["transaction"], record.after) for record in records]


def without_repeats(records):
    return list({(record.raw_key, record.position): record for record in records}.values())


def kill_repeatedly(sidecar, kills, seed):
    """Most kills strike a sidecar that is delivering, and the others one that is starting."""
    chance = random.Random(seed)

    def delivered():
        return sum(end_offsets(sidecar.kafka, sidecar.topic("pgbench_history")).values())

    for kill in range(kills):
        before = delivered()
        run = sidecar.start()
        if kill % 4 != 3:
            # Fencing the last run adds one marker to the topic.
            run.wait_for(lambda before=before: delivered() > before + 1, "new records")
        time.sleep(chance.uniform(0, 0.3))
        assert run.running, run.log
        run.kill()


@pytest.mark.parametrize(("delivery", "kills", "accounts"), [("exactly-once", 10, 20_000), ("at-least-once", 4, 5_000)])
def test_every_change_survives_kills_in_order(db, make_sidecar, delivery, kills, accounts):
    db.pgbench("--initialize", "--init-steps=dtGp")
    db.sql("DELETE FROM pgbench_accounts WHERE aid > %s", [accounts])
    sidecar = make_sidecar({"kafka": {"delivery": delivery}, "defaults": {"partitions": 3}})
    sidecar.catch_up()
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'test_decoding')", [db.name])

    writers = db.start_pgbench("--no-vacuum", "--client=3", "--rate=800", "--time=240", "--random-seed=1")
    try:
        kill_repeatedly(sidecar, kills, seed=delivery)
        assert writers.running, writers.log
    finally:
        writers.kill()
    wait_for(lambda: not db.value("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    sidecar.catch_up()

    expected = changes_by_table(db, db.name)
    assert len(expected["pgbench_history"]) == db.value("SELECT count(*) FROM pgbench_history") > 0
    counted = list if delivery == "exactly-once" else without_repeats

    for table, (key, balance) in KEYED.items():
        records = sidecar.records(table)
        assert fold(records) == db.keyed_rows(table, key)
        updates = [record for record in counted(records) if record.op != "R"]
        assert {record.op for record in updates} == {"U"}
        assert histories(as_changes(updates), key, balance) == histories(expected[table], key, balance)
        positions = defaultdict(list)
        for record in counted(records):
            positions[record.raw_key].append(record.position)
        assert all(earlier < later for each in positions.values() for earlier, later in pairwise(each))

    inserts = as_changes(counted(sidecar.records("pgbench_history")))
    assert [(xid, {name: row[name] for name in HISTORY}) for xid, row in inserts] == expected["pgbench_history"]


def test_a_key_goes_to_the_partition_that_java_picks(db, make_sidecar):
    partitions = 7
    insert = "INSERT INTO t SELECT i * 104729, repeat('é', abs(i) %% 9) FROM generate_series(%s::int, %s::int) i"
    sidecar = make_sidecar({"defaults": {"partitions": partitions}})
    db.sql("CREATE TABLE t (id bigint, name text, PRIMARY KEY (id, name))")
    db.sql(insert, [-200, 0])
    sidecar.catch_up()
    db.sql(insert, [1, 200])
    db.sql("DELETE FROM t WHERE id % 5 = 0")
    sidecar.catch_up()

    records = sidecar.records("t")
    assert {record.op for record in records} == {"R", "I", "D"}
    keys = "".join(f"{record.raw_key.hex()}\n" for record in records)
    picked = output_of(java_command(Path(__file__).with_name("JavaPartitioner.java"), str(partitions)), input=keys)
    assert [record.partition for record in records] == [int(line) for line in picked.split()]
    assert {record.partition for record in records} == set(range(partitions))
