"""Judges one sequence's topics against what its tables held after each statement. It shares no code with cdcproto.

Values are compared in PostgreSQL's text form.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from migration_model import MASKED_COLUMN, MASKED_PREFIX
from migration_topics import FRAMING_SIZE
from oracle import live_fields
from simulated_sink import UPSERT_OPS, find_sink_mismatch

from rig import RawRecord, Record
from rig.readers import plain, schema_id

REDACTED = "[redacted]"

type Row = dict[str, str | None]

# It runs in the script's own session, so that it also sees the states within a transaction.
READ_TABLES_FUNCTION = """
CREATE FUNCTION read_tables(token text)
RETURNS TABLE (table_oid oid, table_name text, names text[], numbers smallint[], table_rows json) AS $$
DECLARE
    cells text;
BEGIN
    FOR table_oid, table_name IN
        SELECT c.oid, c.oid::regclass FROM pg_class c
        WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace = ANY (ARRAY(
            SELECT to_regnamespace(format(pattern, token))::oid
            FROM unnest('{in_%s, out_%s, in_%s_renamed, out_%s_renamed}'::text[]) pattern))
    LOOP
        SELECT array_agg(attname), array_agg(attnum), string_agg(format('%I::text', attname), ', ')
        INTO names, numbers, cells FROM pg_attribute WHERE attrelid = table_oid AND attnum > 0 AND NOT attisdropped;
        EXECUTE format('SELECT coalesce(json_agg(ARRAY[%s]), ''[]'') FROM %s', cells, table_name) INTO table_rows;
        RETURN NEXT;
    END LOOP;
END $$ LANGUAGE plpgsql
"""


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str


@dataclass
class TableState:
    oid: int
    attribute_numbers: dict[str, int]
    rows: list[Row]


def get_row_id(row: Row) -> str | None:
    return next((value for name, value in row.items() if name.startswith("id") and value is not None), None)


class History:
    """Every state of one sequence's tables. A column is identified by (table OID, attribute number)."""

    def __init__(self) -> None:
        self.tables: dict[str, TableState] = {}
        self.column_names: dict[tuple[int, int], list[str]] = defaultdict(list)
        self._values: dict[tuple[str | None, tuple[int, int]], set[str | None]] = defaultdict(set)
        self._column_sets: dict[str | None, set[frozenset[str]]] = defaultdict(set)

    def record_state(self, result: Iterable[tuple[Any, ...]]) -> None:
        """`result` is that of read_tables()."""
        self.tables = {}
        for oid, table_name, names, numbers, cells in result:
            rows: list[Row] = [dict(zip(names, row_cells, strict=True)) for row_cells in cells]
            table = self.tables[table_name] = TableState(oid, dict(zip(names, numbers, strict=True)), rows)
            for name, number in table.attribute_numbers.items():
                if self.column_names[oid, number][-1:] != [name]:
                    self.column_names[oid, number].append(name)
            for row in rows:
                row_id = get_row_id(row)
                self._column_sets[row_id].add(frozenset(row))
                for name, number in table.attribute_numbers.items():
                    self._values[row_id, (oid, number)].add(row[name])

    def had_value(self, row_id: str | None, name: str, value: str | None) -> bool:
        """A value that was fetched later than its change may date from after its column was renamed."""
        if value is None and any(name not in names for names in self._column_sets[row_id]):
            return True
        return any(
            value in self._values[row_id, column] for column, names in self.column_names.items() if name in names
        )


@functools.lru_cache(maxsize=256)
def get_live_fields(descriptor: Any) -> dict[str, str]:
    return {column: field.name for column, field in live_fields(descriptor).items()}


def decode_row(message: Any) -> Row:
    values = plain(message)
    row: Row = {}
    for column, field_name in get_live_fields(message.DESCRIPTOR).items():
        value = values[field_name]
        if isinstance(value, dict):
            value = "{" + ",".join(value["values"]) + "}"
        row[column] = None if value is None else str(value)
    return row


def decode_records(raw_records: Iterable[RawRecord], classes: Mapping[int, Any], reader: Any = None) -> list[Record]:
    """Reads each value with the message class `reader`, by default with that of its own schema."""
    records = []
    for raw in raw_records:
        key = value = None
        if raw.raw_key:
            # By field name, which a rename of the column does not change.
            fields = plain(classes[schema_id(raw.raw_key)].FromString(raw.raw_key[FRAMING_SIZE:]))
            key = {name: str(field_value) for name, field_value in fields.items()}
        if raw.raw_value:
            change = (reader or classes[schema_id(raw.raw_value)]).FromString(raw.raw_value[FRAMING_SIZE:])
            is_upsert = change.meta.op in UPSERT_OPS and change.HasField("after")
            meta = {"op": change.meta.op, "position": change.meta.position}
            value = {"meta": meta, "after": decode_row(change.after) if is_upsert else None}
        records.append(Record(raw.partition, raw.offset, raw.raw_key, raw.raw_value, raw.headers, key, value))
    return records


def describe_record(topic: str, record: RawRecord) -> str:
    return f"{topic} partition {record.partition} offset {record.offset}"


def find_leaks(topic: str, records: list[RawRecord], token: str) -> Iterator[Failure]:
    masked_value = f"{MASKED_PREFIX}{token}_".encode()
    for record in records:
        if any(masked_value in part for part in (record.raw_key, record.raw_value, *record.headers.values()) if part):
            yield Failure("leak", f"{describe_record(topic, record)} contains a masked value")


def find_false_values(topic: str, records: list[Record], history: History) -> Iterator[Failure]:
    for record in records:
        if record.after is None:
            continue
        row_id = get_row_id(record.key or record.after)
        for name, value in record.after.items():
            if value != REDACTED and not history.had_value(row_id, name, value):
                location = describe_record(topic, record)
                yield Failure("false_value", f"{location} ({record.op}): row {row_id} never had {name} = {value!r:.50}")


def get_expected_rows(table: TableState, history: History) -> list[Row]:
    """A column that had the masked name for a while may stay masked, so it is not compared."""
    masked_columns = {
        name
        for name, number in table.attribute_numbers.items()
        if MASKED_COLUMN in history.column_names[table.oid, number]
    }
    return [
        {
            name: value and REDACTED if name in masked_columns else value
            for name, value in row.items()
            if name not in masked_columns or name == MASKED_COLUMN or (value or "").startswith(MASKED_PREFIX)
        }
        for row in table.rows
    ]


def compare_table(records: list[Record], table: TableState, history: History) -> Failure | None:
    """Compares what compaction leaves of `records`, and then a sink that applies them, with the table."""
    expected = {get_row_id(row): row for row in get_expected_rows(table, history)}
    records = [record for record in records if record.key]
    compacted = {(record.partition, record.raw_key): record for record in records}
    rows: dict[str | None, Row] = {}
    for record in compacted.values():
        if record.after is not None:
            row_id = get_row_id(record.key)
            if row_id in rows:
                return Failure("topic", f"row {row_id} is live under two keys or in two partitions")
            rows[row_id] = record.after
    if rows.keys() != expected.keys():
        missing, extra = list(expected.keys() - rows.keys()), list(rows.keys() - expected.keys())
        return Failure("topic", f"the ids {missing} are missing, and {extra} are extra")
    for row_id, row in expected.items():
        for name, value in row.items():
            if (actual := rows[row_id].get(name)) != value:
                return Failure("topic", f"row {row_id} has {name} = {actual!r:.50}, expected {value!r:.50}")

    # A sink's primary key is the topic's first key, whose columns every later key contains.
    live_records = [record for record in compacted.values() if record.after is not None]
    key_columns = list(min((record.key for record in records), key=len, default={}))
    expected_sink = {tuple(record.key.get(name) for name in key_columns): record.after for record in live_records}
    if not all(set(key_columns) <= record.key.keys() for record in records):
        return Failure("sink", f"not every key has the fields {key_columns}")
    mismatch = find_sink_mismatch(records, expected_sink, key_columns)
    return Failure("sink", mismatch) if mismatch else None


def get_last_class(records: list[Record], classes: Mapping[int, Any]) -> Any:
    last = max((record for record in records if record.value), key=lambda record: record.position, default=None)
    return classes[schema_id(last.raw_value)] if last and last.raw_value else None


def find_renumbered_id(topic: str, records: list[Record], classes: Mapping[int, Any]) -> Iterator[Failure]:
    """A consumer that was built from the topic's first schema must go on reading the column `id`."""
    upserts = [record for record in records if record.after is not None and "id" in record.after]
    if upserts:
        first = min(upserts, key=lambda record: record.position)
        for record in decode_records(upserts, classes, classes[schema_id(first.raw_value or b"")]):
            if record.key and record.after["id"] != get_row_id(record.key):
                message = f"the first schema reads id = {record.after['id']} under the key {record.key}"
                yield Failure("field_number", f"{describe_record(topic, record)}: {message}")
