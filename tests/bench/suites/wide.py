"""Each case at a usual size and at ten times that, to show that nothing grows faster than its input."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

from rig import KafkaCluster
from rig.process import cpu_seconds

from .. import commands, shapes
from ..cdcproto import DEFAULT, Cdcproto
from ..session import Metrics, Session, Suite, await_quiet_machine
from ..subjects import MEGABYTE
from ..workloads import Workload
from .formats import HASHED

Case = Callable[[Session, int], Metrics]
IDLE_SECONDS = 20  # the topics are audited every ten


def drain(session: Session, workload: Workload, subject: Cdcproto = DEFAULT) -> Metrics:
    DEFAULT.warm_up(session, session.backlog(shapes.NARROW.scaled(10)))
    metrics = subject.drain(session, workload)
    if rate := metrics.get("rows_per_second"):
        metrics["megabytes_per_second"] = rate * metrics["bytes_per_row"] / MEGABYTE
    return metrics


def more_rows(workload: Workload, measure: Callable[[Session, Workload], Metrics] = drain) -> Case:
    return lambda session, factor: measure(session, workload.scaled(factor))


def with_subject(workload: Workload, subject: Cdcproto) -> Case:
    return more_rows(workload, functools.partial(drain, subject=subject))


def scaled(session: Session, count: int) -> int:
    return math.ceil(count * session.options.scale)


def tables(session: Session, factor: int) -> Workload:
    return shapes.many_tables(scaled(session, 100 * factor), shapes.NARROW.units * factor)


def over_tls(session: Session, factor: int) -> Metrics:
    if not isinstance(session.kafka, KafkaCluster):
        raise RuntimeError("this case needs the benchmark's own Kafka")
    workload = shapes.NARROW.scaled(factor)
    properties = {"security.protocol": "ssl", "ssl.ca.location": str(session.certificate)}
    config = {
        "source": {"url": f"{session.backlog(workload).database.url}?sslmode=require"},
        "kafka": {"brokers": session.kafka.address("SSL"), "properties": properties},
    }
    return drain(session, workload, replace(DEFAULT, name="tls", config=config))


def many_partitions(session: Session, factor: int) -> Metrics:
    subject = replace(DEFAULT, name="partitions", partitions=scaled(session, 50 * factor))
    return drain(session, shapes.NARROW.scaled(factor), subject)


def idle(session: Session, factor: int) -> Metrics:
    with commands.published(session, tables(session, factor), ONE_PARTITION) as (_, sidecar):
        run = sidecar.start()
        run.wait_for_log("streaming")
        await_quiet_machine()
        earlier, seconds = cpu_seconds(run.pid), session.duration(IDLE_SECONDS)
        time.sleep(seconds)
        return {"core_percent": 100 * (cpu_seconds(run.pid) - earlier) / seconds, "peak_mb": run.peak_rss / MEGABYTE}


ONE_PARTITION = replace(DEFAULT, partitions=1)
ONLY_ORDERS = replace(DEFAULT, config={"source": {"include": ["public.orders"]}})
BOTH_IMAGES = replace(DEFAULT, config={"defaults": {"images": "both"}})
PLAIN_SHAPES = [
    shapes.NARROW,
    shapes.COLUMNS,
    shapes.INDEXES,
    shapes.LARGE_VALUES,
    shapes.NUMERICS,
    shapes.DOCUMENTS,
    shapes.UNCHANGED_TOAST,
    shapes.SCHEMA_CHANGE,
    shapes.HUGE_TRANSACTION,
]
CASES: dict[str, Case] = {
    **{workload.name: more_rows(workload) for workload in PLAIN_SHAPES},
    shapes.FULL_IDENTITY.name: with_subject(shapes.FULL_IDENTITY, BOTH_IMAGES),
    shapes.FILTERED.name: with_subject(shapes.FILTERED, ONLY_ORDERS),
    "masking": with_subject(shapes.NARROW, HASHED),
    "tls": over_tls,
    "stdout": more_rows(shapes.NARROW, commands.stdout),
    "tail": more_rows(shapes.NARROW, commands.tail),
    "verify": more_rows(shapes.NARROW, commands.verify),
    # These come last because the broker goes on deleting their topics for a while.
    "partitions": many_partitions,
    "tables": lambda session, factor: drain(session, tables(session, factor), ONE_PARTITION),
    "start-up": lambda session, factor: commands.restart(session, tables(session, factor), ONE_PARTITION),
    "idle": idle,
}


def tenfold(session: Session, name: str) -> Metrics:
    metrics = CASES[name](session, 10)
    if "seconds" in metrics and (usual := session.results.runs.get((name, "usual"))):
        metrics["growth"] = metrics["seconds"] / statistics.median(run["seconds"] for run in usual)
    return metrics


def run(session: Session) -> None:
    for name, case in CASES.items():
        sizes = {"usual": functools.partial(case, session, 1), "tenfold": functools.partial(tenfold, session, name)}
        session.compare(name, sizes)


SUITE = Suite("Other shapes", run, repeats=1)
