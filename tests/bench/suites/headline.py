"""A backlog, or a table, into Kafka: cdcproto beside Debezium."""

import functools

from ..cdcproto import AT_LEAST_ONCE, DEFAULT, Cdcproto
from ..connect import SHIPPED, TUNED
from ..session import Session, Suite
from ..subjects import compare_drains
from ..workloads import BULK, SNAPSHOT, STREAMS
from .plugins import PLUGINS

NO_READ_AHEAD = Cdcproto(name="no-read-ahead", config={"source": {"read_ahead": False}})


def run(session: Session) -> None:
    for workload in STREAMS:
        compare_drains(session, workload, [DEFAULT, AT_LEAST_ONCE, NO_READ_AHEAD, TUNED, SHIPPED])
    snapshots = {each.name: functools.partial(each.drain, session, SNAPSHOT) for each in (DEFAULT, TUNED)}
    session.compare(SNAPSHOT.name, snapshots | {"floor-on-bulk": lambda: PLUGINS["floor"].drain(session, BULK)})


SUITE = Suite("Into Kafka", run, baseline=TUNED.name, repeats=5)
