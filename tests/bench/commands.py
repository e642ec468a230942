"""Timing the commands that do not stream, each from launch to exit."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from rig import Decoder, Run, Sidecar
from rig.readers import iterate_raw

from .cdcproto import DEFAULT, Cdcproto, wait_for_success
from .checks import require
from .session import Metrics, Session
from .subjects import MEGABYTE, Pipeline
from .workloads import Workload


def timed(sidecar: Sidecar, *command: str, rows: int = 0) -> tuple[Run, Metrics]:
    launched = time.monotonic()
    run = sidecar.spawn(*command)
    cpu = wait_for_success(run)
    seconds = time.monotonic() - launched
    metrics = {"seconds": seconds, "peak_mb": run.peak_rss / MEGABYTE}
    if rows:
        metrics |= {"rows": rows, "rows_per_second": rows / seconds, "client_us_per_row": cpu * 1e6 / rows}
    return run, metrics


def count_lines(run: Run) -> int:
    with run.stdout_path.open("rb") as lines:
        return sum(1 for _ in lines)


@contextlib.contextmanager
def published(session: Session, workload: Workload, subject: Cdcproto = DEFAULT) -> Iterator[tuple[Pipeline, Sidecar]]:
    """A pipeline whose topics hold the workload's tables."""
    backlog = session.backlog(workload)
    backlog = replace(backlog, workload=replace(backlog.workload, snapshot=True))
    with subject.pipeline(session, backlog) as pipeline, subject.sidecar(session, pipeline) as sidecar:
        wait_for_success(sidecar.start("--until-caught-up"))
        yield pipeline, sidecar


def verify(session: Session, workload: Workload) -> Metrics:
    with published(session, workload) as (pipeline, sidecar):
        return timed(sidecar, "verify", rows=pipeline.backlog.records)[1]


def tail(session: Session, workload: Workload) -> Metrics:
    with published(session, workload) as (pipeline, sidecar):
        run, metrics = timed(sidecar, "tail", *pipeline.tables, rows=pipeline.backlog.records)
        require("lines", count_lines(run), pipeline.backlog.records)
        return metrics


def stdout(session: Session, workload: Workload) -> Metrics:
    backlog = session.backlog(workload)
    with Sidecar({"source": {"url": f"{backlog.database.url}?sslmode=disable"}}) as sidecar:
        run, metrics = timed(sidecar, "run", "--until-caught-up", rows=backlog.records)
        require("lines", count_lines(run), backlog.records)
        return metrics


def plant_stray_key(session: Session, topic: str) -> None:
    """Copies a record to a key that the table lacks."""
    record = next(iterate_raw(session.kafka, topic))
    assert record.raw_key
    key = Decoder(session.registry).message(record.raw_key)
    framing = record.raw_key[: -key.ByteSize()]
    key.id = -1
    session.kafka.produce(topic, framing + key.SerializeToString(), record.raw_value)


def resync_with_sweep(session: Session, workload: Workload) -> Metrics:
    with published(session, workload) as (pipeline, sidecar):
        ((topic, table),) = pipeline.tables.items()
        plant_stray_key(session, topic)
        sidecar.command("resync", f"public.{table.name}")
        metrics = timed(sidecar, "run", "--until-caught-up", rows=pipeline.backlog.records)[1]
        wait_for_success(sidecar.spawn("verify"))
        return metrics


def restart(session: Session, workload: Workload, subject: Cdcproto) -> Metrics:
    with published(session, workload, subject) as (_, sidecar):
        return timed(sidecar, "run", "--until-caught-up")[1]
