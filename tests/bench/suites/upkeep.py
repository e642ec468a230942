"""`verify`, and a resync that ends in a sweep, on a topic that holds the snapshot workload."""

from .. import commands
from ..session import Session, Suite
from ..workloads import SNAPSHOT


def run(session: Session) -> None:
    measures = {
        "verify": lambda: commands.verify(session, SNAPSHOT),
        "resync-and-sweep": lambda: commands.resync_with_sweep(session, SNAPSHOT),
    }
    session.compare(SNAPSHOT.name, measures)


SUITE = Suite("Verify and sweep", run, repeats=1)
