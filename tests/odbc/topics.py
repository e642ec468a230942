"""Short views of what a pipeline has published."""

from typing import Any

from rig import Sidecar
from rig.readers import Record


def records(sidecar: Sidecar, table: str) -> list[Record]:
    """None yet, if the topic has not been made."""
    assert sidecar.kafka
    return sidecar.records(table) if sidecar.kafka.partition_count(sidecar.topic(table)) else []


def count(sidecar: Sidecar, table: str) -> int:
    """Of the records that have a value. It decodes none, so it is cheap to wait on."""
    assert sidecar.kafka
    made = sidecar.kafka.partition_count(sidecar.topic(table))
    return sum(record.raw_value is not None for record in sidecar.raw_records(table)) if made else 0


def lower(row: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in row.items()}


def column(sidecar: Sidecar, table: str, name: str = "note") -> dict[int, Any]:
    """What compaction leaves of one column, by the key's first."""
    last = {int(next(iter(record.key.values()))): record.after for record in records(sidecar, table)}
    return {key: lower(row)[name] for key, row in last.items() if row}


def ids(sidecar: Sidecar, table: str) -> list[int]:
    """Of every record that has a row, in order."""
    return [record.after["id"] for record in records(sidecar, table) if record.after]


def output(sidecar: Sidecar, expect: int = 0) -> str:
    """What `check` prints."""
    run = sidecar.command("check", expect=expect)
    return run.stdout + run.stderr
