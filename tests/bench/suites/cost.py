"""What capture costs a pgbench that runs flat out on the same machine."""

import functools
import re
from dataclasses import replace

from rig import Database

from ..cdcproto import DEFAULT
from ..checks import check_topics
from ..connect import TUNED
from ..session import Metrics, Session, Suite
from ..subjects import Subject
from ..workloads import TPCB

WORKLOAD = replace(TPCB, name="pgbench", units=0)
WARM_UP_SECONDS, MEASURED_SECONDS = 2, 4


def write(session: Session, database: Database) -> tuple[int, Metrics]:
    """All the transactions, and the rate after the warm-up."""
    transactions = 0
    for seconds in WARM_UP_SECONDS, MEASURED_SECONDS:
        printed = database.pgbench("-n", "--protocol=prepared", "--client=4", f"--time={session.duration(seconds)}")
        transactions += int(re.findall(r"actually processed: (\d+)", printed)[0])
    return transactions, {"transactions_per_second": float(re.findall(r"tps = ([\d.]+)", printed)[0])}


def with_capture(session: Session, subject: Subject) -> Metrics:
    backlog = session.backlog(WORKLOAD)
    with subject.following(session, backlog) as (pipeline, client):
        transactions, metrics = write(session, backlog.database)
        written = backlog.with_units(transactions)
        client.finish(written.records)
        check_topics(session.kafka, written, pipeline.tables, client.reader)
    return metrics


def run(session: Session) -> None:
    captures = {subject.name: functools.partial(with_capture, session, subject) for subject in (DEFAULT, TUNED)}
    alone = {"no-capture": lambda: write(session, session.backlog(WORKLOAD).database)[1]}
    session.compare(WORKLOAD.name, alone | captures)


SUITE = Suite("Cost to pgbench", run, baseline="no-capture", compared="transactions_per_second")
