"""What the benchmark needs of a program that copies changes into Kafka, and how it times one."""

import contextlib
import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rig import wait_for

from .backlog import Backlog
from .checks import Reader, check_topics
from .session import Metrics, Session, await_quiet_machine, reclaim_memory_from_host
from .workloads import Table, Workload

MEGABYTE = 1 << 20
PATIENCE = 900


@dataclass(frozen=True)
class Pipeline:
    """A slot and the empty topics of one run, which share its name."""

    name: str
    backlog: Backlog
    tables: dict[str, Table]  # by topic


class Client(ABC):
    """A subject at work on a pipeline."""

    reader: Reader

    @abstractmethod
    def cpu_seconds(self) -> float: ...

    @abstractmethod
    def peak_rss(self) -> int: ...

    @abstractmethod
    def finish(self, records: int) -> None:
        """Waits until all changes so far, which make that many records, are in Kafka."""


@dataclass(frozen=True, kw_only=True)
class Subject(ABC):
    name: str
    partitions: int = 6
    slow: bool = False  # reads only the backlog's last tenth

    @property
    @abstractmethod
    def plugin(self) -> str: ...

    @abstractmethod
    def start(self, session: Session, pipeline: Pipeline) -> contextlib.AbstractContextManager[Client]: ...

    @abstractmethod
    def warm_up(self, session: Session, backlog: Backlog) -> None: ...

    @contextlib.contextmanager
    def pipeline(self, session: Session, backlog: Backlog) -> Iterator[Pipeline]:
        kafka = session.kafka
        with backlog.slot(self.plugin) as name:
            tables = {f"{name}.public.{table.name}": table for table in backlog.workload.tables}
            configs = {
                topic: {
                    "cleanup.policy": "compact" if table.keyed else "delete",
                    "max.message.bytes": str(16 * MEGABYTE),
                    "message.timestamp.type": "LogAppendTime",
                    # Compaction would take away records that are still to be counted.
                    "min.compaction.lag.ms": str(24 * 3600 * 1000),
                }
                for topic, table in tables.items()
            }
            kafka.create_topics(configs, self.partitions)
            try:
                yield Pipeline(name, backlog, tables)
            finally:
                kafka.delete_topics(*kafka.topics(f"{name}."))

    @contextlib.contextmanager
    def following(self, session: Session, backlog: Backlog) -> Iterator[tuple[Pipeline, Client]]:
        """Streams from the present on."""
        with self.pipeline(session, replace(backlog, live=True)) as pipeline, self.start(session, pipeline) as client:
            active = "SELECT active FROM pg_replication_slots WHERE slot_name = %s"
            wait_for(lambda: backlog.database.value(active, [pipeline.name]), f"{self.name} to stream")
            yield pipeline, client

    def drain_unmeasured(self, session: Session, backlog: Backlog) -> None:
        with self.pipeline(session, backlog) as pipeline, self.start(session, pipeline) as client:
            client.finish(backlog.records)

    def drain(self, session: Session, workload: Workload) -> Metrics:
        backlog = replace(session.backlog(workload), last_tenth=self.slow)
        self.warm_up(session, backlog)
        with self.pipeline(session, backlog) as pipeline:
            return self.drain_pipeline(session, pipeline)

    def drain_pipeline(self, session: Session, pipeline: Pipeline) -> Metrics:
        backlog = pipeline.backlog
        await_quiet_machine()
        reclaim_memory_from_host()
        with backlog.server_usage() as server:
            launched = time.monotonic()
            with self.start(session, pipeline) as client:
                client.finish(backlog.records)
                seconds, cpu, memory = time.monotonic() - launched, client.cpu_seconds(), client.peak_rss()
        found = check_topics(session.kafka, backlog, pipeline.tables, client.reader)
        metrics = {
            "rows": found.records,
            "seconds": seconds,
            "server_us_per_row": server.cpu_seconds * 1e6 / found.records,
            "client_us_per_row": cpu * 1e6 / found.records,
            "peak_mb": memory / MEGABYTE,
            "bytes_per_row": found.size / found.records,
        }
        if found.timed_ms:
            metrics["rows_per_second"] = found.timed_records * 1000 / found.timed_ms
        return metrics


def compare_drains(session: Session, workload: Workload, subjects: Iterable[Subject]) -> None:
    drains = {subject.name: functools.partial(subject.drain, session, workload) for subject in subjects}
    session.compare(workload.name, drains)
