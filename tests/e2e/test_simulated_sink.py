"""The simulated sink detects the faults that other tests rely on it to detect."""

from simulated_sink import find_sink_mismatch, generate_orders

from rig import Record

ROW = {"id": 1, "region": "north"}


def make_record(partition, offset, key, after=None):
    value = after and {"meta": {"op": "R"}, "after": after}
    return Record(partition, offset, None, None, {}, key, value)


def make_key_migration(new_partition):
    """The row under its old key, the old key's tombstone, and the row under a key with one more column."""
    return [make_record(0, 0, {"id": 1}, ROW), make_record(0, 1, {"id": 1}), make_record(new_partition, 2, ROW, ROW)]


def test_a_tombstone_before_the_row_in_one_partition_keeps_the_row():
    assert find_sink_mismatch(make_key_migration(0), {(1,): ROW}) is None


def test_a_tombstone_in_another_partition_loses_the_row():
    assert "in the order [1, 0]" in find_sink_mismatch(make_key_migration(1), {(1,): ROW})


def test_each_order_has_every_record_in_offset_order():
    records = [make_record(partition, offset, ROW) for partition in range(6) for offset in range(3)]
    for _, ordered in generate_orders(records):
        assert sorted(ordered, key=lambda record: record.partition) == records
