"""A sink that applies records as docs/consuming.md says, in the partition orders that a consumer can observe.

Like a JDBC sink whose table has its own primary key, it identifies a row by `key_columns` of the record key, which
can be fewer columns than the key has. It ignores caveats and positions.
"""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rig import RawRecord, Record

type Rows = dict[tuple[Any, ...], Any]

MAX_PERMUTATIONS = 24
UPSERT_OPS = ("I", "U", "R")


def apply_records(records: Iterable[Record], key_columns: Sequence[str] = ("id",)) -> Rows:
    """Returns the sink's table after `records`, in the shape that `Database.keyed_rows` returns."""
    rows: Rows = {}
    for record in records:
        missing_columns = [column for column in key_columns if column not in (record.key or {})]
        assert not missing_columns, (
            f"the key {record.key} at partition {record.partition}, offset {record.offset} lacks {missing_columns}"
        )
        primary_key = tuple(record.key[column] for column in key_columns)
        if record.value is None or record.op == "D":
            rows.pop(primary_key, None)
        elif record.op in UPSERT_OPS:
            rows[primary_key] = record.after
    return rows


def _generate_permutations(partitions: list[int], rng: random.Random) -> Iterator[Sequence[int]]:
    if math.factorial(len(partitions)) <= MAX_PERMUTATIONS:
        yield from itertools.permutations(partitions)
        return
    # The rotations put each partition first, last, and on both sides of each other partition.
    for index in range(len(partitions)):
        yield partitions[index:] + partitions[:index]
    for _ in range(MAX_PERMUTATIONS - len(partitions)):
        yield rng.sample(partitions, len(partitions))


def generate_orders[R: RawRecord](
    records: Iterable[R], seed: int = 0, shuffle_count: int = 8
) -> Iterator[tuple[str, list[R]]]:
    """Yields (description, records): whole partitions in each order, then `shuffle_count` random interleavings.

    Offset order within a partition is preserved. Beyond MAX_PERMUTATIONS, the orders of whole partitions are sampled.
    """
    rng = random.Random(seed)
    by_partition: dict[int, list[R]] = {}
    for record in sorted(records, key=lambda record: (record.partition, record.offset)):
        by_partition.setdefault(record.partition, []).append(record)
    for permutation in _generate_permutations(list(by_partition), rng):
        ordered = [record for partition in permutation for record in by_partition[partition]]
        yield f"whole partitions in the order {list(permutation)}", ordered
    schedule = [partition for partition, partition_records in by_partition.items() for _ in partition_records]
    for index in range(shuffle_count if len(by_partition) > 1 else 0):
        rng.shuffle(schedule)
        iterators = {partition: iter(partition_records) for partition, partition_records in by_partition.items()}
        yield f"interleaving {index} of seed {seed}", [next(iterators[partition]) for partition in schedule]


def find_sink_mismatch(
    records: Iterable[Record],
    expected: Mapping[tuple[Any, ...], Any],
    key_columns: Sequence[str] = ("id",),
    seed: int = 0,
) -> str | None:
    """Describes the first order in which the sink's table differs from `expected`; None if there is none."""
    for description, ordered in generate_orders(records, seed):
        rows = apply_records(ordered, key_columns)
        if keys := [key for key in {**expected, **rows} if rows.get(key) != expected.get(key)]:
            return (
                f"after {description}, a sink keyed by {list(key_columns)} has {len(rows)} rows"
                f" (expected {len(expected)}) and differs in {len(keys)} keys;"
                f" key {keys[0]} has {rows.get(keys[0])!r:.400}, expected {expected.get(keys[0])!r:.400}"
            )
    return None


def assert_sink_equals(
    records: Iterable[Record],
    expected: Mapping[tuple[Any, ...], Any],
    key_columns: Sequence[str] = ("id",),
    seed: int = 0,
) -> None:
    """Example: assert_sink_equals(sidecar.records("sale"), db.keyed_rows("sale"), ["id"])."""
    mismatch = find_sink_mismatch(records, expected, key_columns, seed)
    assert mismatch is None, mismatch
