"""Output plugins alone, drained by a client that discards the bytes."""

import functools
from dataclasses import dataclass, replace

from rig.process import output_of

from ..backlog import OUTPUT
from ..checks import require
from ..session import Metrics, Session, Suite
from ..subjects import PATIENCE
from ..workloads import STREAMS, Workload


@dataclass(frozen=True)
class Plugin:
    library: str
    options: str = ""
    slow: bool = False  # reads only the backlog's last tenth
    silent: bool = False

    def drain(self, session: Session, workload: Workload) -> Metrics:
        backlog = replace(session.backlog(workload), last_tenth=self.slow)
        url = f"{backlog.database.url}?sslmode=disable&replication=database"
        end = backlog.database.value("SELECT pg_current_wal_flush_lsn() - '0/0'")
        with backlog.slot(self.library) as slot, backlog.server_usage() as server:
            command = f"START_REPLICATION SLOT {slot} LOGICAL 0/0 {self.options}"
            printed = output_of([OUTPUT / "drain", url, self.library, str(end), command], timeout=PATIENCE)
        seconds, rows, size = map(float, printed.split())
        require("rows", rows, 0 if self.silent else backlog.records)
        return {
            "rows": backlog.records,
            "rows_per_second": backlog.records / seconds,
            "server_us_per_row": server.cpu_seconds * 1e6 / backlog.records,
            "bytes_per_row": size / backlog.records,
        }


PLUGINS = {
    "cdcproto": Plugin("cdcproto"),
    "no-read-ahead": Plugin("cdcproto", "(read_ahead 'false')"),
    "encoding-nothing": Plugin("cdcproto", "(exclude '*')", silent=True),
    "floor": Plugin("floor", silent=True),
    "pgoutput": Plugin("pgoutput", "(proto_version '1', publication_names 'everything')"),
    "wal2json": Plugin("wal2json", "(\"format-version\" '2')", slow=True),
    "decoderbufs": Plugin("decoderbufs", slow=True),
}


def run(session: Session) -> None:
    for workload in STREAMS:
        drains = {name: functools.partial(plugin.drain, session, workload) for name, plugin in PLUGINS.items()}
        session.compare(workload.name, drains)


SUITE = Suite("The plugin alone", run, baseline="floor")
