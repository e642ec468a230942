"""Reading a run's records back. A run counts only if they are right."""

import datetime
import decimal
import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rig import Kafka, wait_for
from rig.process import output_of
from rig.readers import total_offsets

from .backlog import OUTPUT, Backlog
from .workloads import Table

SAMPLES = 200
TABLES_SAMPLED = 10

Row = Mapping[str, Any]


class WrongRecords(Exception):
    pass


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongRecords(f"{what}: found {found}, expected {expected}")


@dataclass(frozen=True)
class Reader:
    """How to get a row out of a record's value, and to compare its fields with the database's values."""

    row: Callable[[bytes], Row]
    same: Callable[[Any, Any], bool]
    masked: frozenset[str] = frozenset()

    def matches(self, found: Row, stored: Row) -> bool:
        return all(self._field_matches(name, found[name], value) for name, value in stored.items())

    def _field_matches(self, name: str, found: Any, stored: Any) -> bool:
        if stored is None:
            return found is None
        if name in self.masked:
            return found not in (None, stored)
        return self.same(found, stored)


def same_protobuf(found: Any, stored: Any) -> bool:
    if isinstance(stored, decimal.Decimal):
        stored = f"{stored:f}"
    elif isinstance(stored, uuid.UUID):
        stored = str(stored)
    elif isinstance(stored, datetime.datetime):
        stored = stored.replace(tzinfo=stored.tzinfo or datetime.UTC)
    elif isinstance(stored, dict):
        found = json.loads(found)
    elif isinstance(stored, list):
        found = found["values"]
    return bool(found == stored)


def same_simple(found: Any, stored: Any) -> bool:
    """Other formats each spell dates and decimals their own way, so those need only be present."""
    if isinstance(stored, bool):
        return str(found).lower() == str(stored).lower()
    if isinstance(stored, int | float | str | uuid.UUID):
        return found is not None and type(stored)(str(found)) == stored
    return found is not None


@dataclass(frozen=True)
class Readback:
    records: int
    keys: int
    size: int
    timed_records: int
    timed_ms: int
    samples: Mapping[str, list[bytes]]


def read_back(kafka: Kafka, topics: list[str], records: int) -> Readback:
    """`records` is about how many there are."""
    wait_for(lambda: total_offsets(kafka, topics) == total_offsets(kafka, topics, committed=True), "the last commit")
    counts = [kafka.partition_count(topics[0]), max(1, records // SAMPLES)]
    *lines, totals = output_of([OUTPUT / "readback", kafka.brokers, *map(str, counts), *topics]).splitlines()
    samples = defaultdict(list)
    for line in lines:
        topic, _, value = line.partition(" ")
        samples[topic].append(bytes.fromhex(value))
    found, keys, size, timed_records, timed_ms = map(int, totals.split())
    return Readback(found, keys, size, timed_records, timed_ms, samples)


def check_samples(backlog: Backlog, table: Table, values: list[bytes], reader: Reader) -> None:
    rows = [reader.row(value) for value in values]
    wanted = [int(row[table.lookup]) for row in rows]
    stored = defaultdict(list)
    for row in backlog.database.rows(f"SELECT * FROM {table.name} WHERE {table.lookup} = ANY(%s)", [wanted]):
        stored[row[table.lookup]].append(row)
    for found, lookup in zip(rows, wanted, strict=True):
        if not any(reader.matches(found, candidate) for candidate in stored[lookup]):
            raise WrongRecords(f"{table.name} has {stored[lookup]!r:.2000} but the topic has {found!r:.2000}")


def check_topics(kafka: Kafka, backlog: Backlog, tables: Mapping[str, Table], reader: Reader) -> Readback:
    """Counts every record and key, and compares the last value of a sample of the keys with the table."""
    found = read_back(kafka, list(tables), backlog.records)
    require("records", found.records, backlog.records)
    if not backlog.workload.repeats_keys:
        require("distinct keys", found.keys, backlog.records)
    if not found.samples:
        raise WrongRecords("no record was sampled")
    for topic, values in list(found.samples.items())[:TABLES_SAMPLED]:
        check_samples(backlog, tables[topic], values, reader)
    return found
