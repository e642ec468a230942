"""What a network round trip costs: a backlog through a remote broker, and latency at each delay and rate."""

import functools
import itertools
from dataclasses import replace

from ..cdcproto import AT_LEAST_ONCE, DEFAULT, Cdcproto
from ..session import Session, Suite
from ..subjects import compare_drains
from ..workloads import BULK
from .latency import WARM_UP_SECONDS, measure

BULK_DELAY_MS = 10
DELAYS_MS = [0, 2, 10, 50]
RATES = [10, 1000, 10_000]
PGOUTPUT = {"source": {"plugin": "pgoutput", "publication": "everything"}}
SUBJECTS = [
    DEFAULT,
    AT_LEAST_ONCE,
    Cdcproto(name="pgoutput", config=PGOUTPUT),
    Cdcproto(name="pgoutput-at-least-once", config={**PGOUTPUT, **AT_LEAST_ONCE.config}),
]


def run(session: Session) -> None:
    remote_subjects = [
        replace(subject, name=f"{subject.name}-{BULK_DELAY_MS}ms", broker_delay_ms=BULK_DELAY_MS)
        for subject in (DEFAULT, AT_LEAST_ONCE)
    ]
    compare_drains(session, BULK, [DEFAULT, *remote_subjects])
    for delay_ms, rate in itertools.product(DELAYS_MS, RATES):
        subjects = [replace(subject, broker_delay_ms=delay_ms, other_delay_ms=delay_ms) for subject in SUBJECTS]
        session.compare(
            f"{delay_ms}ms-{rate}-tps",
            {each.name: functools.partial(measure, session, each, rate, 2 * WARM_UP_SECONDS) for each in subjects},
        )


SUITE = Suite("With a network delay", run, repeats=1)
