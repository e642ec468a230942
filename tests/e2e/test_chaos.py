"""Concurrent writers, faults in every part, and then an oracle. `make soak` runs the long form.

CHAOS_FAULTS, CHAOS_BROKERS and CHAOS_SEED set the size and the seed. The seed fixes the faults and the statements,
but not how they interleave. Faults are dealt to rounds, each with a new database and pipeline, and so a new snapshot.
"""

import contextlib
import os
import random
import time
from collections import Counter
from operator import methodcaller

import pytest
from chaos_oracle import check_topics
from chaos_writers import KEYED, KEYLESS, Migrator, Writer, create_tables, write_backlog
from tap import Tap

from rig import Apicurio, KafkaCluster, Postgres, Proxy, Sidecar
from rig.downloads import KAFKA_VERSION_FOR_FAULTS

pytestmark = pytest.mark.slow

FAULTS = int(os.environ.get("CHAOS_FAULTS", "22"))
BROKERS = int(os.environ.get("CHAOS_BROKERS", "1"))
SEED = os.environ.get("CHAOS_SEED", "1")
FIRST_ROUND = int(os.environ.get("CHAOS_FIRST_ROUND", "0"))
FAULTS_PER_ROUND = min(25, max(FAULTS // 2, 1))
# Each round takes the next of these.
SETUPS = [
    ("cdcproto", "exactly-once"),
    ("pgoutput", "exactly-once"),
    ("cdcproto", "exactly-once"),
    ("cdcproto", "at-least-once"),
]
# The same for the round trip to every service. Its length shares no factor with that of SETUPS.
DELAYS_MS = [10, 0, 2, 50, 0]
FAULT_DELAY_MS = 300
PATIENCE = 180
SNAPSHOT_BYTES_PER_SECOND = 500_000

# How many of each fault a deck holds. A broker and the registry take long to start, so that is rare.
DECK = {
    ("kill", "sidecar"): 8,
    ("restart", "sidecar"): 3,
    ("pause", "sidecar"): 3,
    ("kill", "postgres"): 3,
    ("restart", "postgres"): 3,
    ("pause", "postgres"): 2,
    ("terminate", "backends"): 3,
    ("cut", "postgres link"): 4,
    ("stall", "postgres link"): 3,
    ("delay", "postgres link"): 2,
    ("kill", "broker"): 1,
    ("restart", "broker"): 1,
    ("pause", "broker"): 3,
    ("cut", "broker link"): 5,
    ("stall", "broker link"): 4,
    ("delay", "broker link"): 3,
    ("kill", "registry"): 1,
    ("restart", "registry"): 1,
    ("pause", "registry"): 1,
    ("cut", "registry link"): 2,
    ("stall", "registry link"): 2,
    ("delay", "registry link"): 1,
}


def deal(chance):
    """Every kind of fault once, and then shuffled decks."""
    yield from chance.sample(list(DECK), len(DECK))
    while True:
        yield from chance.sample(list(DECK), sum(DECK.values()), counts=DECK.values())


@pytest.fixture(scope="module")
def cluster():
    """The pipeline reaches each broker through a proxy, and the oracle reaches them directly."""
    with contextlib.ExitStack() as stack:
        cluster = KafkaCluster(BROKERS, listeners={"PROXIED": "PLAINTEXT"}, version=KAFKA_VERSION_FOR_FAULTS)
        cluster.links = [stack.enter_context(Proxy(ports["PROXIED"])) for ports in cluster.ports]
        for node, link in zip(cluster.nodes, cluster.links, strict=True):
            advertised = node.properties["advertised.listeners"]
            node.properties["advertised.listeners"] = advertised.replace(f":{link.target}", f":{link.port}")
        yield stack.enter_context(cluster)


@pytest.fixture(scope="module")
def registry():
    with Apicurio(durable=True) as server:
        yield server


def trickle(data):
    time.sleep(len(data) / SNAPSHOT_BYTES_PER_SECOND)
    return data


def set_delay(delay_ms):
    return lambda link: setattr(link, "delay_ms", delay_ms)


class Round:
    def __init__(self, stack, cluster, registry, number):
        self.plugin, self.delivery = SETUPS[number % len(SETUPS)]
        self.seed = f"{SEED}/{number}"
        self.chance = random.Random(self.seed)
        self.cluster = cluster
        self.registry = registry
        self.unread = {"public.steady", "public.journal"}
        self.postgres = stack.enter_context(Postgres({"logical_decoding_work_mem": "256kB", "wal_writer_delay": 50}))
        self.db = self.postgres.create_database()
        self.postgres_link = stack.enter_context(Tap(self.postgres.port))
        self.registry_link = stack.enter_context(Proxy(registry.port))
        self.delay_ms = DELAYS_MS[number % len(DELAYS_MS)]
        for link in (self.postgres_link, self.registry_link, *cluster.links):
            link.delay_ms = self.delay_ms
        config = {
            "source": {
                "url": self.db.url_for(port=self.postgres_link.port),
                "include": ["public.*"],
                "plugin": self.plugin,
            },
            "kafka": {
                "brokers": ",".join(f"127.0.0.1:{link.port}" for link in cluster.links),
                "delivery": self.delivery,
            },
            "registry": {"url": registry.url_through(self.registry_link.port)},
            "defaults": {"partitions": 3},
        }
        self.sidecar = stack.enter_context(Sidecar(config, cluster, registry))
        self.writers = [Writer(self.db, f"{self.seed}/{n}", durable=n > 0) for n in range(3)]
        self.writers.append(Migrator(self.db, self.seed))
        stack.callback(lambda: [writer.stopping.set() for writer in self.writers])

    def start(self):
        create_tables(self.db)
        self.db.sql(f"CREATE PUBLICATION {self.sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
        self.postgres_link.on_reply = trickle
        self.run = self.sidecar.start()
        self.run.wait_for_log("streaming", PATIENCE)
        for writer in self.writers:
            writer.start()

    def log(self):
        return "".join(run.log for run in self.sidecar.runs)

    def in_snapshot(self):
        log = self.log()
        self.unread = {table for table in self.unread if f"{table} is in sync" not in log}
        return bool(self.unread)

    def snapshot_is_over(self):
        """A fault between a commit and its log line leaves only `status` to tell."""
        for status in self.sidecar.command("status", "--json", expect=None, timeout=PATIENCE).json_lines():
            self.unread -= {table["table"] for table in status["tables"] if table["state"] == "in sync"}
        return not self.in_snapshot()

    def confirmed(self):
        return self.db.value("SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots")

    def await_progress(self, catch_up):
        goal = self.db.value("SELECT pg_current_wal_lsn() - '0/0'") if catch_up else self.confirmed()
        self.run.wait_for(lambda: self.confirmed() > goal, "the slot to advance", PATIENCE)

    def outage(self, backlog):
        """The fault's length is part of it, and waits for nothing."""
        length = self.chance.uniform(0.05, 1)
        if backlog:
            write_backlog(self.db, self.chance)
        else:
            time.sleep(length)

    def strike_sidecar(self, fault, backlog):
        if fault == "kill":
            self.run.kill()
        else:
            assert self.run.terminate() == 0, self.run.log[-3000:]
        self.outage(backlog)
        self.run = self.sidecar.start()

    def strike(self, fault, name):
        """Returns whether it left a backlog."""
        node = self.chance.randrange(BROKERS)
        backlog = self.chance.random() < 0.25 and name != "postgres"
        target = {
            "sidecar": self.run,
            "postgres": self.postgres,
            "broker": self.cluster.nodes[node],
            "registry": self.registry,
            "postgres link": self.postgres_link,
            "broker link": self.cluster.links[node],
            "registry link": self.registry_link,
        }.get(name)
        if name == "backends":
            self.db.sql(
                "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity"
                " WHERE application_name = 'cdcproto' ORDER BY random() LIMIT 2) chosen"
            )
            return False
        if name == "sidecar" and fault != "pause":
            self.strike_sidecar(fault, backlog)
            return backlog
        begin, end = {
            "kill": (methodcaller("kill"), methodcaller("start")),
            "restart": (methodcaller("stop"), methodcaller("start")),
            "pause": (methodcaller("pause"), methodcaller("resume")),
            "cut": (methodcaller("cut"), methodcaller("restore")),
            "stall": (methodcaller("stall"), methodcaller("restore")),
            "delay": (set_delay(FAULT_DELAY_MS), set_delay(self.delay_ms)),
        }[fault]
        begin(target)
        if name.startswith("registry"):
            # Only a new schema makes the pipeline ask the registry.
            self.db.sql(f"ALTER TABLE altered ADD added_{self.chance.randrange(1 << 30)} int")
        self.outage(backlog)
        if fault == "stall" and self.chance.random() < 0.5:
            target.cut()  # what was sent is lost, and the sender cannot tell how much
        end(target)
        return backlog

    def suffer(self, faults, tally):
        for number, (fault, name) in enumerate(faults):
            assert self.run.running, self.run.log[-3000:]
            if number == len(faults) // 3:
                self.postgres_link.on_reply = bytes
                self.run.wait_for(self.snapshot_is_over, "the snapshot", PATIENCE)
            tally["during the first snapshot" if self.in_snapshot() else "after it"] += 1
            tally[f"{fault} {name}"] += 1
            tally["with a backlog"] += self.strike(fault, name)
            if self.chance.random() < 0.1:
                self.sidecar.command("resync", f"public.{self.chance.choice(KEYED + KEYLESS)}", timeout=PATIENCE)
            # The other faults strike a pipeline that is still recovering.
            if self.chance.random() < 0.6:
                self.await_progress(catch_up=self.chance.random() < 0.5 and not self.in_snapshot())
            time.sleep(self.chance.uniform(0, 0.3))

    def finish(self):
        self.postgres_link.on_reply = bytes
        self.await_progress(catch_up=True)
        for writer in self.writers:
            writer.stop()
        assert self.run.terminate() == 0, self.run.log[-3000:]
        self.sidecar.catch_up(timeout=PATIENCE)
        assert "was deleted" not in self.log(), "an outage was taken for the loss of a topic"
        return check_topics(self.db, self.sidecar, self.delivery == "exactly-once")


def test_every_topic_equals_its_table_after_faults(cluster, registry):
    dealer = deal(random.Random(SEED))
    tally, records = Counter(), Counter()
    for number, done in enumerate(range(0, FAULTS, FAULTS_PER_ROUND)):
        faults = [next(dealer) for _ in range(min(FAULTS_PER_ROUND, FAULTS - done))]
        if number < FIRST_ROUND:
            continue
        with contextlib.ExitStack() as stack:
            this = Round(stack, cluster, registry, number)
            try:
                this.start()
                this.suffer(faults, tally)
                records += this.finish()
            except BaseException:
                print(f"Seed {this.seed}, {this.plugin}, {this.delivery}, {this.delay_ms} ms, {faults}")
                print(this.log()[-30000:])
                raise
            print(
                f"{done + len(faults)} faults: right with {this.plugin}, {this.delivery}, {this.delay_ms} ms",
                flush=True,
            )
        cluster.delete_topics(*cluster.topics(f"{this.sidecar.name}."))
    print(f"{BROKERS} broker(s), seed {SEED}\nFaults: {dict(sorted(tally.items()))}\nRecords: {dict(records)}")
    assert tally["during the first snapshot"] and tally["after it"] and all(records[op] for op in "RIUD")
