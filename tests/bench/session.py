"""One invocation of the benchmark: its options, its services, and the measurements so far."""

import contextlib
import functools
import mmap
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rig import Apicurio, Kafka, KafkaCluster, Postgres, Registry
from rig.kafka import FAST_JVM
from rig.shared import BROKERS_VARIABLE, REGISTRY_VARIABLE

from . import tls
from .backlog import OUTPUT, Backlog, prepare, scratch_server
from .workloads import Workload

KEPT = OUTPUT / "kept"
QUIET_SECONDS, QUIET_SHARE, QUIET_PATIENCE = 0.5, 0.06, 5
RECLAIMED_BYTES = 1 << 30
Metrics = dict[str, float]


@dataclass
class Options:
    workloads: list[str]
    subjects: list[str]
    scale: float
    repeats: int | None
    keep: bool
    perf: bool
    settings: list[str]


@dataclass
class Results:
    """For each workload and subject, the metrics of every repeat, or why it failed."""

    runs: dict[tuple[str, str], list[Metrics]] = field(default_factory=dict)
    failures: dict[tuple[str, str], str] = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    """`baseline` is the subject to which the others' `compared` metric is given as a ratio."""

    title: str
    run: Callable[[Session], None]
    baseline: str | None = None
    compared: str = "rows_per_second"
    repeats: int = 3


def _busy_and_total_ticks() -> tuple[int, int]:
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks) - ticks[3], sum(ticks)


def await_quiet_machine() -> None:
    """A run leaves topics to delete, pages to write and garbage to collect, which must not slow the next one."""
    os.sync()
    deadline = time.monotonic() + QUIET_PATIENCE
    while time.monotonic() < deadline:
        busy, total = _busy_and_total_ticks()
        time.sleep(QUIET_SECONDS)
        busy_after, total_after = _busy_and_total_ticks()
        if busy_after - busy <= QUIET_SHARE * (total_after - total):
            return


def reclaim_memory_from_host() -> None:
    """A virtual machine may give its free memory back. The broker's page cache would then wait for every page."""
    mmap.mmap(-1, RECLAIMED_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE).close()


def forget_kept_backlogs() -> None:
    for link in KEPT.glob("*"):
        shutil.rmtree(link.resolve(), ignore_errors=True)
        link.unlink()


class Session(contextlib.ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self.results = Results()
        self.repeats = 1
        self._started = time.monotonic()
        self._shared: dict[object, Any] = {}

    def run(self, suite: Suite) -> Results:
        self.results, self.repeats = Results(), self.options.repeats or suite.repeats
        suite.run(self)
        return self.results

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self._started:4.0f} s] {text}", file=sys.stderr, flush=True)

    def duration(self, seconds: float) -> int:
        """Whole seconds at the chosen scale."""
        return max(1, round(seconds * self.options.scale))

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = make()
        made: T = self._shared[key]
        return made

    @functools.cached_property
    def certificate(self) -> Path:
        return self.enter_context(tls.certificate())

    @functools.cached_property
    def kafka(self) -> Kafka:
        if brokers := os.environ.get(BROKERS_VARIABLE):
            return Kafka(brokers)
        self.say("starting Kafka")
        properties = tls.broker_properties(self.certificate)
        return self.enter_context(KafkaCluster(properties=properties, listeners={"SSL": "SSL"}, jvm=FAST_JVM))

    @functools.cached_property
    def registry(self) -> Registry:
        if url := os.environ.get(REGISTRY_VARIABLE):
            return Registry(url)
        return self.enter_context(Apicurio())

    def backlog(self, workload: Workload) -> Backlog:
        """The workload at the chosen scale, written once. Only live workloads may be written to again."""
        workload = workload.scaled(self.options.scale)
        name = f"{workload.name}-{workload.units}"
        return self.once(name, lambda: Backlog(self._server(name, workload).database("bench"), workload))

    def _server(self, name: str, workload: Workload) -> Postgres:
        link = KEPT / name
        reused = self.options.keep and link.exists()
        server = scratch_server(link.resolve() if reused else None)
        tls.enable(server, self.certificate)
        self.callback(lambda: server.stop() if link.resolve() == server.folder.resolve() else server.close())
        server.start()
        if not reused:
            self.say(f"writing {name}")
            prepare(server, workload)
            if self.options.keep:
                KEPT.mkdir(exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(server.folder)
        return server

    def wants(self, workload: str, subject: str) -> bool:
        workloads, subjects = self.options.workloads, self.options.subjects
        return (not workloads or workload in workloads) and (not subjects or subject in subjects)

    def compare(self, workload: str, subjects: Mapping[str, Callable[[], Metrics]]) -> None:
        """Measures the chosen subjects, taking turns so that a drift in the machine's speed falls on all."""
        for _ in range(self.repeats):
            for subject, measure in subjects.items():
                if self.wants(workload, subject) and (workload, subject) not in self.results.failures:
                    self._record((workload, subject), measure)

    def _record(self, cell: tuple[str, str], measure: Callable[[], Metrics]) -> None:
        try:
            metrics = measure()
        except Exception as error:
            traceback.print_exc()
            self.results.runs.pop(cell, None)
            self.results.failures[cell] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            self.say(f"{' '.join(cell)}: FAILED")
        else:
            self.results.runs.setdefault(cell, []).append(metrics)
            self.say(
                f"{' '.join(cell)}: "
                + ", ".join(f"{name} {value:,.{0 if value >= 100 else 2}f}" for name, value in metrics.items())
            )
