"""A server of its own for each workload, with the workload's changes waiting behind a slot."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rig import Database, Postgres, wait_for
from rig.postgres import built_plugin
from rig.process import children_cpu_seconds, unique_name
from rig.sidecar import built_binary

from .workloads import Workload

OUTPUT = built_binary().parent / "bench"
PLUGINS = ["pgoutput", "cdcproto", "floor", "wal2json", "decoderbufs"]
SETTINGS = {
    "shared_buffers": "256MB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1d",
    "autovacuum": "off",
    "wal_sender_timeout": 0,
}


def scratch_server(folder: Path | None = None, settings: Mapping[str, object] | None = None) -> Postgres:
    libraries = [built_plugin(), OUTPUT / "floor.so"]
    server = Postgres({**SETTINGS, **(settings or {})}, libraries=libraries, folder=folder)
    server.allow_plugins(*PLUGINS)
    return server


def prepare(server: Postgres, workload: Workload) -> None:
    """The slot `whole` has every change ahead of it, and `last_tenth` serves the slowest subjects and warm-ups."""
    database = server.create_database("bench")
    workload.create(database)
    if workload.fill:
        workload.fill(database, workload.units)
    database.sql("CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root)")
    split = workload.units - workload.units // 10
    for slot, low, high in ("whole", 1, split), ("last_tenth", split + 1, workload.units):
        database.sql("SELECT pg_create_logical_replication_slot(%s, 'floor')", [slot])
        workload.write(database, low, high)
    if workload.snapshot:
        database.sql("VACUUM (FREEZE, ANALYZE)")
    database.sql("CHECKPOINT")
    database.disconnect()
    # Otherwise the kernel writes all this out during the first measurement.
    os.sync()


@dataclass
class Usage:
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Backlog:
    database: Database
    workload: Workload
    last_tenth: bool = False
    live: bool = False  # start at the present, with changes yet to be written

    @property
    def records(self) -> int:
        return self.workload.units * self.workload.records_per_unit // (10 if self.last_tenth else 1)

    def with_units(self, units: int) -> Backlog:
        return replace(self, workload=replace(self.workload, units=units))

    @contextlib.contextmanager
    def slot(self, plugin: str) -> Iterator[str]:
        """The name of a fresh copy of the slot. For a snapshot, only the name."""
        name = unique_name("bench")
        if self.live:
            self.database.sql("SELECT pg_create_logical_replication_slot(%s, %s)", [name, plugin])
        elif not self.workload.snapshot:
            original = "last_tenth" if self.last_tenth else "whole"
            self.database.sql("SELECT pg_copy_logical_replication_slot(%s, %s, false, %s)", [original, name, plugin])
        try:
            yield name
        finally:
            mine = "FROM pg_replication_slots WHERE slot_name = %s"
            wait_for(lambda: not self.database.value(f"SELECT active {mine}", [name]), "the slot's release")
            self.database.sql(f"SELECT pg_drop_replication_slot(slot_name) {mine}", [name])

    @contextlib.contextmanager
    def server_usage(self) -> Iterator[Usage]:
        """Afterwards, the CPU time of the server's processes that began and ended meanwhile."""
        postmaster = self.database.server.process
        self.database.sql("SELECT")
        earlier, before, usage = set(postmaster.children()), children_cpu_seconds(postmaster.pid), Usage()
        yield usage
        wait_for(lambda: set(postmaster.children()) <= earlier, "the subject's connections to end")
        usage.cpu_seconds = children_cpu_seconds(postmaster.pid) - before
