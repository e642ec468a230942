"""Debezium on a standalone Kafka Connect worker as a subject."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rig import Kafka, Process, free_port
from rig.downloads import debezium_plugin_path
from rig.kafka import java_command, write_properties
from rig.process import HOST, Service, cpu_seconds, peak_rss
from rig.readers import total_offsets
from rig.registry import request_json

from .backlog import Backlog
from .checks import Reader, Row, same_simple
from .session import Session
from .subjects import PATIENCE, Client, Pipeline, Subject

SETTINGS = Path(__file__).with_name("debezium")
TUNED_JVM = ("-Xms2g", "-Xmx2g", "-XX:+UseParallelGC")
# As in Kafka's connect-standalone.sh.
SHIPPED_JVM = ("-Xms256m", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35")


def read_properties(name: str) -> dict[str, str]:
    lines = (SETTINGS / f"{name}.properties").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))


def after_image(value: bytes) -> Row:
    envelope = json.loads(value)
    return dict(envelope.get("payload", envelope)["after"])


class Worker(Service):
    def __init__(self, kafka: Kafka, jvm: tuple[str, ...]) -> None:
        super().__init__()
        self.kafka = kafka
        self.jvm = jvm
        self.url = f"http://{HOST}:{free_port()}"

    def spawn(self) -> Process:
        converter = "org.apache.kafka.connect.json.JsonConverter"
        properties = {
            "bootstrap.servers": self.kafka.brokers,
            "listeners": self.url,
            "key.converter": converter,
            "value.converter": converter,
            "offset.storage.file.filename": self.folder / "offsets",
            "plugin.path": debezium_plugin_path(),
            "plugin.discovery": "service_load",
        }
        file = write_properties(self.folder / "worker.properties", properties)
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        return Process(java_command(main, file, jvm=self.jvm), self.log_path)

    def is_ready(self) -> bool:
        try:
            request_json("GET", f"{self.url}/health")
        except OSError:
            return False
        return True


class RunningConnector(Client):
    reader = Reader(after_image, same_simple)

    def __init__(self, worker: Worker, pipeline: Pipeline) -> None:
        self.worker = worker
        self.pipeline = pipeline
        self.url = f"{worker.url}/connectors/{pipeline.name}"
        self.earlier_cpu = cpu_seconds(worker.process.pid)

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.worker.process.pid) - self.earlier_cpu

    def peak_rss(self) -> int:
        return peak_rss(self.worker.process.pid)

    def finish(self, records: int) -> None:
        delivered, progressed = 0, time.monotonic()
        while delivered < records:
            time.sleep(0.2)
            if (now := total_offsets(self.worker.kafka, list(self.pipeline.tables))) > delivered:
                delivered, progressed = now, time.monotonic()
            elif time.monotonic() - progressed > PATIENCE / 30:
                status = request_json("GET", f"{self.url}/status")
                raise TimeoutError(f"Debezium stopped at {delivered} records: {status}\n{self.worker.log[-3000:]}")


@dataclass(frozen=True, kw_only=True)
class Debezium(Subject):
    settings: str | None = None  # a file in debezium/
    jvm: tuple[str, ...] = TUNED_JVM

    @property
    def plugin(self) -> str:
        return "pgoutput"

    def worker(self, session: Session) -> Worker:
        return session.once(self.jvm, lambda: session.enter_context(Worker(session.kafka, self.jvm)))

    @contextlib.contextmanager
    def start(self, session: Session, pipeline: Pipeline) -> Iterator[Client]:
        database = pipeline.backlog.database
        config = {
            **read_properties("connector"),
            **(read_properties(self.settings) if self.settings else {}),
            "database.hostname": HOST,
            "database.port": str(database.server.port),
            "database.user": "postgres",
            "database.dbname": database.name,
            "database.sslmode": "disable",
            "slot.name": pipeline.name,
            "topic.prefix": pipeline.name,
            "snapshot.mode": "initial" if pipeline.backlog.workload.snapshot else "no_data",
        }
        connector = RunningConnector(self.worker(session), pipeline)
        request_json("PUT", f"{connector.url}/config", config)
        try:
            yield connector
        finally:
            request_json("DELETE", connector.url)

    def warm_up(self, session: Session, backlog: Backlog) -> None:
        """The worker lives on from run to run, and so does the code that it has compiled."""
        self.worker(session)
        if not backlog.workload.snapshot:
            sample = replace(backlog, last_tenth=True)
            session.once((self.name, backlog.workload.name), lambda: self.drain_unmeasured(session, sample))


TUNED = Debezium(name="debezium-tuned", settings="tuned")
SHIPPED = Debezium(name="debezium-shipped", jvm=SHIPPED_JVM, slow=True)
LOW_LATENCY = Debezium(name="debezium-low-latency", settings="low-latency")
