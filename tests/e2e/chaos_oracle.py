"""Holds the chaos test's topics against its tables, and against the audit that their triggers wrote."""

import functools
import re
from collections import Counter, defaultdict
from typing import Any

from chaos_writers import KEYED, KEYLESS, TRUNCATED
from promise import caveats

from rig import Database, Record, Sidecar, fold

Row = dict[str, Any]


def _audit(db: Database, table: str) -> dict[int, list[int | None]]:
    """For each key its stamps in order, with None where it was removed. Row locks make that the order of commits."""
    histories = defaultdict(list)
    for key, stamp in db.sql("SELECT id, stamp FROM audit.changes WHERE relation = %s ORDER BY place", [table]):
        histories[key].append(stamp)
    return histories


def _find_superseded_stamps(db: Database, table: str) -> set[int]:
    """The updates that may have no record: their large value was not logged, and their row was removed later."""
    query = """SELECT stamp FROM (
          SELECT stamp, keeps_large_body,
            bool_or(stamp IS NULL) OVER (PARTITION BY id ORDER BY place DESC) AS is_removed_later
          FROM audit.changes WHERE relation = %s) history
        WHERE keeps_large_body AND (is_removed_later OR %s)"""
    return {stamp for (stamp,) in db.sql(query, [table, table in TRUNCATED])}


def _differences(row: Row, held: Row, schema: str) -> list[str]:
    values = {column: held.get(_field_of(column, schema)) for column in row}
    return [f"{name}: {row[name]!r:.40} but {values[name]!r:.40}" for name in row if row[name] != values[name]]


@functools.cache
def _field_of(column: str, schema: str) -> str:
    """A column that is dropped and added again can return to an earlier version of the schema, while the latest one
    still has its field as deprecated."""
    fields = re.findall(rf" ({column}(?:_v?\d+)*) = \d+(?: \[[^]]*\])?;", schema)
    assert fields, f"column {column} has no field in\n{schema}"
    return str(fields[-1])


def _brief(record: Record) -> str:
    return f"{record.offset} {record.op} {record.position} {record.after and record.after['stamp']}"


def _check_history(records: list[Record], audited: list[int | None], superseded: set[int], truncated: bool) -> None:
    story = f"audit {audited}, topic {[_brief(record) for record in records]}"
    positions = [record.position for record in records]
    assert positions == sorted(set(positions)), f"positions do not rise: {story}"
    for earlier, record in zip(records, records[1:], strict=False):
        if record.op == "R" and record.after["stamp"] not in superseded:
            assert earlier.after and earlier.after["stamp"] == record.after["stamp"], f"a read is out of date: {story}"
    streamed = [record.after and record.after["stamp"] for record in records if record.op != "R"]
    audited = [stamp for stamp in audited if stamp not in superseded or stamp in streamed]
    if truncated:
        streamed, audited = list(filter(None, streamed)), list(filter(None, audited))
    assert streamed == audited, f"a change is lost or repeated: {story}"


def _check_keyed(db: Database, table: str, records: list[Record], schema: str, exactly_once: bool) -> None:
    by_key, audit = defaultdict(list), _audit(db, table)
    superseded = _find_superseded_stamps(db, table)
    for record in records:
        assert not record.value or "unavailable" not in caveats(record).values(), (
            f"a value is missing: {_brief(record)}"
        )
        by_key[record.key["id"]].append(record)
    for key in by_key.keys() | audit.keys():
        if exactly_once:
            _check_history(by_key[key], audit[key], superseded, table in TRUNCATED)
        else:
            lost = set(filter(None, audit[key])) - {record.after["stamp"] for record in by_key[key] if record.after}
            assert lost <= superseded, f"key {key} lacks the changes {lost - superseded}"
    rows, held = db.keyed_rows(table), fold(records)
    for key in rows.keys() | held.keys():
        wrong = _differences(rows[key], held[key], schema) if key in rows and key in held else ["on one side only"]
        assert not wrong, f"key {key}, {wrong}: {[_brief(record) for record in by_key[key[0]]]}"


def _check_event_log(
    db: Database, table: str, records: list[Record], schema: str, exactly_once: bool, log: str
) -> None:
    """Replays the log. Every old row must be there to remove, and no new one may be there already."""
    used = {record.partition for record in records if record.op != "T"}
    assert len(used) <= 1, "the rows are spread over partitions"
    held: dict[int, Row] = {}
    last, read = "", 0
    lost: list[str] = []  # before its first read, and after one that was cut short, the log lacks rows until the next T
    for record in (record for record in records if record.partition in used):
        if not exactly_once and record.op not in "TR" and record.position <= last:
            continue
        assert record.position > last or not exactly_once, f"positions do not rise: {last}, {_brief(record)}"
        last = record.position
        read += record.op == "R"
        if record.op == "T":
            assert not (lost and read and f"{table} is in sync: {read} rows" in log), f"rows are lost: {lost}"
            read = 0
            held.clear()
            lost.clear()
        if record.before and not held.pop(record.before["stamp"], None):
            lost.append(_brief(record))
        if record.after:
            assert record.after["stamp"] not in held, f"a row is repeated: {_brief(record)}"
            held[record.after["stamp"]] = record.after
    assert not lost, f"rows are lost: {lost}"
    rows = db.rows(f"SELECT * FROM {table}")
    assert sorted(held) == sorted(row["stamp"] for row in rows)
    for row in rows:
        assert not (wrong := _differences(row, held[row["stamp"]], schema)), f"stamp {row['stamp']}, {wrong}"


def check_topics(db: Database, sidecar: Sidecar, exactly_once: bool) -> Counter[str]:
    """Returns how many records of each op it read."""
    ops: Counter[str] = Counter()
    for table in KEYED + KEYLESS:
        records = sidecar.records(table)
        assert sidecar.decoder
        schema = sidecar.decoder.registry.schema(f"{sidecar.topic(table)}-value")
        ops.update(record.op for record in records)
        try:
            if table in KEYED:
                _check_keyed(db, table, records, schema, exactly_once)
            else:
                _check_event_log(db, table, records, schema, exactly_once, "".join(run.log for run in sidecar.runs))
        except AssertionError as failure:
            raise AssertionError(f"{table}: {failure}") from failure
    return ops
