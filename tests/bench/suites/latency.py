"""From commit to a read-committed consumer, at 1,000 one-row transactions a second."""

import contextlib
import functools
import statistics
import time
from dataclasses import replace
from typing import Any

from rig.readers import committed_consumer

from ..backlog import OUTPUT
from ..cdcproto import AT_LEAST_ONCE, DEFAULT
from ..checks import check_topics
from ..connect import LOW_LATENCY, SHIPPED
from ..session import Metrics, Session, Suite, await_quiet_machine
from ..subjects import MEGABYTE, Client, Pipeline, Subject
from ..workloads import SINGLE

WORKLOAD = replace(SINGLE, name="1000-tps", units=0)
RATE = 1000
FIRST_WARM_UP_SECONDS, WARM_UP_SECONDS, MEASURED_SECONDS = 30, 1, 8  # the JVMs compile for about that long

# The id is the time of the insert, in microseconds.
INSERT = """
INSERT INTO orders
SELECT extract(epoch FROM clock_timestamp()) * 1000000, customer_id, token, status, quantity, amount, weight, paid,
       ship_on, note, created_at, updated_at
FROM order_row({});
"""
# One client cannot make many more round trips than RATE, so above it each call commits several transactions.
PROCEDURE = f"""
CREATE OR REPLACE PROCEDURE insert_orders(n int, transaction_count int) LANGUAGE plpgsql AS $$
BEGIN FOR i IN 1..transaction_count LOOP {INSERT.format("n + i")} COMMIT; END LOOP; END $$
"""


def measure_delays_ms(
    pipeline: Pipeline, client: Client, consumer: Any, seconds: int, rate: int
) -> tuple[list[float], float]:
    """Writes for about `seconds`. Returns each row's delay, and the rate that the writer reached."""
    script = OUTPUT / "latency.sql"
    rows, burst_size = rate * seconds, max(rate // RATE, 1)
    statement = INSERT.format(":n") if burst_size == 1 else f"CALL insert_orders(:n, {burst_size});"
    script.write_text(f"\\set n random(1, 1000000)\n{statement}\n")
    if burst_size > 1:
        pipeline.backlog.database.sql(PROCEDURE)
    options = ["--no-vacuum", "--protocol=prepared", f"--file={script}"]
    options += [f"--rate={rate // burst_size}", f"--transactions={rows // burst_size}"]
    writer = pipeline.backlog.database.start_pgbench(*options)
    arrivals: list[tuple[int, bytes]] = []
    while len(arrivals) < rows:
        if (message := consumer.poll(30)) is None:
            raise TimeoutError(f"{len(arrivals)} of {rows} records arrived\n{writer.log}")
        if not message.error():
            arrivals.append((time.time_ns(), message.value()))
    writer.wait()
    written_at = [client.reader.row(value)["id"] for _, value in arrivals]
    delays = [(arrived / 1000 - written) / 1000 for (arrived, _), written in zip(arrivals, written_at, strict=True)]
    return delays, (rows - 1) * 1e6 / (max(written_at) - min(written_at))


def measure(session: Session, subject: Subject, rate: int, warm_up_seconds: int) -> Metrics:
    with subject.following(session, session.backlog(WORKLOAD)) as (pipeline, client):
        (topic,) = pipeline.tables
        with contextlib.closing(committed_consumer(session.kafka, topic, range(subject.partitions))) as consumer:
            rows = len(measure_delays_ms(pipeline, client, consumer, session.duration(warm_up_seconds), rate)[0])
            await_quiet_machine()
            seconds, earlier_cpu = session.duration(MEASURED_SECONDS), client.cpu_seconds()
            delays, reached_rate = measure_delays_ms(pipeline, client, consumer, seconds, rate)
            cpu, memory = client.cpu_seconds() - earlier_cpu, client.peak_rss()
        rows += len(delays)
        client.finish(rows)
        check_topics(session.kafka, pipeline.backlog.with_units(rows), pipeline.tables, client.reader)
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    return {
        "transactions_per_second": reached_rate,
        "p50_ms": percentiles[49],
        "p99_ms": percentiles[98],
        "core_percent": 100 * cpu / seconds,
        "peak_mb": memory / MEGABYTE,
    }


def measure_subject(session: Session, subject: Subject) -> Metrics:
    is_first = (WORKLOAD.name, subject.name) not in session.results.runs
    return measure(session, subject, RATE, FIRST_WARM_UP_SECONDS if is_first else WARM_UP_SECONDS)


def run(session: Session) -> None:
    subjects = [DEFAULT, AT_LEAST_ONCE, LOW_LATENCY, SHIPPED]
    session.compare(WORKLOAD.name, {each.name: functools.partial(measure_subject, session, each) for each in subjects})


SUITE = Suite("Commit to consumer", run, baseline=LOW_LATENCY.name, compared="p99_ms")
