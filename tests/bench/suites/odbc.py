"""Polling PostgreSQL through its ODBC driver, beside a loop that fetches the same rows and discards them."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from odbc.databases import Postgresql
from rig import Sidecar
from rig.process import output_of

from ..backlog import OUTPUT
from ..cdcproto import Cdcproto
from ..checks import require
from ..session import Metrics, Session, Suite
from ..subjects import Pipeline
from ..workloads import SNAPSHOT

TABLE = replace(SNAPSHOT, name="polled", units=1_000_000)
BARE = "bare-fetch"


@dataclass(frozen=True, kw_only=True)
class Polling(Cdcproto):
    mode: str

    def sidecar(self, session: Session, pipeline: Pipeline) -> Sidecar:
        sidecar = super().sidecar(session, pipeline)
        url = f"{Postgresql(pipeline.backlog.database).url};SSLmode=disable"
        sidecar.configure({"source": {"url": url, "mode": self.mode, "poll_ms": 3_600_000}})
        return sidecar


def bare_fetch(session: Session) -> Metrics:
    program, source = OUTPUT / "fetch", Path(__file__).parents[1] / "native" / "fetch.c"
    session.once(BARE, lambda: output_of(["cc", "-O2", source, "-o", program, "-lodbc"]))
    backlog = session.backlog(TABLE)
    url = Postgresql(backlog.database).url.removeprefix("odbc:")
    launched = time.monotonic()
    rows = int(output_of([program, f"{url};SSLmode=disable;UseDeclareFetch=1;Fetch=1000", "SELECT * FROM orders"]))
    seconds = time.monotonic() - launched
    require("rows", rows, backlog.records)
    return {"rows": rows, "seconds": seconds, "rows_per_second": rows / seconds}


def run(session: Session) -> None:
    incrementing, bulk = (Polling(name=mode, mode=mode) for mode in ("incrementing", "bulk"))
    measures = {
        BARE: lambda: bare_fetch(session),
        incrementing.name: lambda: incrementing.drain(session, TABLE),
        bulk.name: lambda: bulk.drain(session, TABLE),
    }
    session.compare(TABLE.name, measures)


SUITE = Suite("Polling through ODBC", run, baseline=BARE)
