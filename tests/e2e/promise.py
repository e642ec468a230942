"""The promise that a topic equals its table, judged with no code of the product's, and other shared steps."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from oracle import by_column

from rig import Database, Record, Run, Sidecar, read_raw
from rig.readers import schema_id

Rows = Counter[tuple[Any, ...]]


def table_rows(db: Database, table: str) -> tuple[list[str], Rows]:
    cursor = db.session.execute(f"SELECT * FROM {table}")
    return [column.name for column in cursor.description or []], Counter(cursor.fetchall())


def topic_rows(sidecar: Sidecar, topic: str, columns: list[str]) -> Rows:
    """What compaction leaves or, of an event log, what replaying it gives, read with the newest schema."""
    assert sidecar.kafka and sidecar.decoder
    records = read_raw(sidecar.kafka, topic)
    compacted = sidecar.kafka.topic_config(topic)["cleanup.policy"] == "compact"
    if compacted:
        records = list({(record.partition, record.raw_key): record for record in records if record.raw_key}.values())
    values = [(record.partition, record.raw_value) for record in records if record.raw_value]
    newest = max((schema_id(value) for _, value in values), default=None)
    changes = [(partition, sidecar.decoder.message(value, newest)) for partition, value in values]
    if compacted:
        return Counter(_cells(change.after, columns) for _, change in changes if change.HasField("after"))

    partitions: dict[int, Rows] = {}
    for partition, change in changes:
        rows = partitions.setdefault(partition, Counter())
        if change.meta.op == "T":
            rows.clear()
        for image, count in [("before", -1), ("after", 1)]:
            if change.HasField(image):
                rows[_cells(getattr(change, image), columns)] += count
    total: Rows = Counter()
    for rows in partitions.values():
        total.update(rows)
    return Counter({row: count for row, count in total.items() if count})


def _cells(row: Any, columns: list[str]) -> tuple[Any, ...]:
    values = by_column(row)
    return tuple(values.get(column) for column in columns)


def assert_equal(db: Database, sidecar: Sidecar, *tables: str) -> None:
    for table in tables:
        columns, expected = table_rows(db, table)
        found = topic_rows(sidecar, sidecar.topic(table), columns)
        assert found == expected, f"{table}: the topic lacks {expected - found}, and has {found - expected} too"


def await_equal(db: Database, sidecar: Sidecar, run: Run, *tables: str) -> None:
    def is_equal() -> bool:
        columns, expected = table_rows(db, table)
        return topic_rows(sidecar, sidecar.topic(table), columns) == expected

    for table in tables:
        run.wait_for(is_equal, f"the topic of {table} to equal it", timeout=30)


def await_delivery(db: Database, sidecar: Sidecar, run: Run) -> None:
    """Waits until the slot has passed all that is committed now."""
    now = db.value("SELECT pg_current_wal_flush_lsn()::text")
    passed = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = %s"
    run.wait_for(lambda: db.value(passed, [now, sidecar.name]), "the slot to advance")


def start_streaming(sidecar: Sidecar, *arguments: str) -> Run:
    run = sidecar.start(*arguments)
    run.wait_for_log("info: streaming")
    return run


def each(db: Database, statements: str) -> None:
    """Commits each line by itself."""
    for statement in filter(str.strip, statements.splitlines()):
        db.sql(statement)


def apply_fix(db: Database, printed: str) -> list[str]:
    """Runs the statements that the product printed, as a user who copies them would."""
    statements = re.findall(r"DO \$\$.*?\$\$;|(?:ALTER|GRANT|SELECT pg_)[^;\n]*;", printed)
    assert statements, printed
    for statement in statements:
        db.sql(statement)
    return statements


def states(sidecar: Sidecar, expect: int | None = 0) -> dict[str, str]:
    (status,) = sidecar.command("status", "--json", expect=expect).json_lines()
    return {table["table"].removeprefix("public."): table["state"] for table in status["tables"]}


def ops(records: Iterable[Record]) -> str:
    return "".join(record.op for record in records)


def caveats(record: Record) -> dict[str, str]:
    return {caveat["column"]: caveat["kind"] for caveat in record.value["meta"]["caveats"]}


def slots(db: Database) -> list[str]:
    return [name for (name,) in db.sql("SELECT slot_name FROM pg_replication_slots WHERE database = %s", [db.name])]
