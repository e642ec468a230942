"""cdcproto as a subject."""

import contextlib
import csv
import io
import json
import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import fastavro

from rig import Decoder, KafkaProxy, Process, Proxy, Registry, Run, Sidecar
from rig.process import cpu_seconds
from rig.readers import schema_id
from rig.sidecar import merged

from .backlog import OUTPUT, Backlog
from .checks import Reader, Row, same_protobuf, same_simple
from .session import Session
from .subjects import PATIENCE, Client, Pipeline, Subject

FRAMING = 5
# Java compiles a method after some thousands of calls, and a run with full batches makes only hundreds of requests.
SMALL_BATCH, SMALL_WARM_UPS, WARM_UPS = 8192, 3, 4


def wait_for_success(run: Run) -> float:
    """Returns its CPU seconds the moment that it ends."""
    watchdog = threading.Timer(PATIENCE, run.child.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
    finally:
        watchdog.cancel()
    cpu = cpu_seconds(run.pid)
    if code := run.wait():
        raise RuntimeError(f"cdcproto {run.command[1]} exited with {code}:\n{run.log[-4000:]}")
    return cpu


def reader_for(options: Mapping[str, Any], registry: Registry, pipeline: Pipeline) -> Reader:
    def avro_row(value: bytes) -> Row:
        schema = json.loads(registry.schema_by_id(schema_id(value)))
        change: Any = fastavro.schemaless_reader(io.BytesIO(value[FRAMING:]), schema)
        return dict(change["after"])

    def csv_row(value: bytes) -> Row:
        (table,) = pipeline.tables.values()
        columns = list(pipeline.backlog.database.rows(f"SELECT * FROM {table.name} LIMIT 1")[0])
        fields = next(csv.reader([value.decode()]))[-len(columns) :]
        return {column: text or None for column, text in zip(columns, fields, strict=True)}

    others = {"avro": avro_row, "csv": csv_row, "json": lambda value: json.loads(value)["after"]}
    if row := others.get(options.get("format", "")):
        return Reader(row, same_simple)
    decoder, mask = Decoder(registry), options.get("mask", {})
    masked = frozenset(mask.get("hash", []) + mask.get("redact", []))
    return Reader(lambda value: decoder.decode(value)["after"], same_protobuf, masked)


class RunningSidecar(Client):
    def __init__(self, sidecar: Sidecar, arguments: list[str], live: bool, reader: Reader) -> None:
        self.sidecar = sidecar
        self.live = live
        self.reader = reader
        self.run = sidecar.start(*arguments, *([] if live else ["--until-caught-up"]))
        self.final_cpu: float | None = None

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.run.pid) if self.final_cpu is None else self.final_cpu

    def peak_rss(self) -> int:
        return self.run.peak_rss

    def finish(self, records: int) -> None:
        if self.live:
            self.run.child.terminate()
        self.final_cpu = wait_for_success(self.run)
        if self.live:
            self.sidecar.catch_up()


@dataclass(frozen=True, kw_only=True)
class Cdcproto(Subject):
    config: Mapping[str, Any] = field(default_factory=dict)
    broker_delay_ms: int = 0
    other_delay_ms: int = 0  # to PostgreSQL and to the registry

    @property
    def plugin(self) -> str:
        return str(self.config.get("source", {}).get("plugin", "cdcproto"))

    def sidecar(self, session: Session, pipeline: Pipeline) -> Sidecar:
        source = {
            "url": f"{pipeline.backlog.database.url}?sslmode=disable",
            "snapshot": "initial" if pipeline.backlog.workload.snapshot else "never",
        }
        return Sidecar(merged({"name": pipeline.name, "source": source}, self.config), session.kafka, session.registry)

    @contextlib.contextmanager
    def add_delays(self, session: Session, pipeline: Pipeline, sidecar: Sidecar) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.broker_delay_ms:
                proxy = stack.enter_context(KafkaProxy(session.kafka, self.broker_delay_ms))
                sidecar.configure({"kafka": {"brokers": proxy.brokers}})
            if self.other_delay_ms:
                database = pipeline.backlog.database
                source_port, registry_port = (
                    stack.enter_context(Proxy(port or 0, self.other_delay_ms)).port
                    for port in (database.server.port, urlsplit(session.registry.url).port)
                )
                sidecar.configure({"source": {"url": f"{database.url_for(port=source_port)}?sslmode=disable"}})
                sidecar.configure({"registry": {"url": session.registry.url_through(registry_port)}})
            yield

    @contextlib.contextmanager
    def start(self, session: Session, pipeline: Pipeline) -> Iterator[Client]:
        arguments = [word for setting in session.options.settings for word in ("--set", setting)]
        with self.sidecar(session, pipeline) as sidecar, self.add_delays(session, pipeline, sidecar):
            reader = reader_for(sidecar.config.get("defaults", {}), session.registry, pipeline)
            client = RunningSidecar(sidecar, arguments, pipeline.backlog.live, reader)
            stem = OUTPUT / f"{pipeline.backlog.workload.name}.{self.name}"
            profile = ["perf", "record", "-F", "5000", "-o", f"{stem}.perf", "-p", str(client.run.pid)]
            perf = Process(profile, sidecar.folder / "perf.log") if session.options.perf else None
            try:
                yield client
            finally:
                client.run.kill()
                stem.with_name(f"{stem.name}.log").write_text(client.run.log)
                if perf:
                    perf.terminate()

    def warm_up(self, session: Session, backlog: Backlog) -> None:
        """It is the broker that needs this, for each listener and kind of delivery."""

        def warm() -> None:
            small = replace(self, config=merged(self.config, {"kafka": {"properties": {"batch.size": SMALL_BATCH}}}))
            for subject in [small] * SMALL_WARM_UPS + [self] * WARM_UPS:
                subject.drain_unmeasured(session, backlog)

        kafka = self.config.get("kafka", {})
        session.once(("warm broker", kafka.get("brokers"), kafka.get("delivery")), warm)


DEFAULT = Cdcproto(name="cdcproto")
AT_LEAST_ONCE = Cdcproto(name="at-least-once", config={"kafka": {"delivery": "at-least-once"}})
