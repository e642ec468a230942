"""A masked column stays masked through DDL that the pipeline sees only afterwards, and no other column is masked."""

import pytest
from promise import each

SWAP = "ALTER TABLE {0} RENAME card TO x; ALTER TABLE {0} RENAME note TO card; ALTER TABLE {0} RENAME x TO note"
PLAIN = "CREATE TABLE {t} (id int PRIMARY KEY, extra text, note text, card text, tail text)"
PARTITIONED = f"{PLAIN} PARTITION BY RANGE (id); CREATE TABLE {{t}}_new PARTITION OF {{t}} DEFAULT"
# For each table: its definition, a migration with one transaction on each line, the table that has the rows in the
# end, and that table's masked columns.
MIGRATIONS = {
    "renamed_with_table": (
        PLAIN,
        "ALTER TABLE {t} RENAME card TO pan; ALTER TABLE {t} RENAME TO {t}_new\nUPDATE {t}_new SET tail = 'b'",
        "{t}_new",
        {"pan"},
    ),
    "renamed_after_drop": (
        PLAIN,
        "ALTER TABLE {t} DROP extra; ALTER TABLE {t} RENAME card TO pan\nUPDATE {t} SET tail = 'b'",
        "{t}",
        {"pan"},
    ),
    "ambiguous_position": (
        PLAIN,
        """ALTER TABLE {t} DROP note; ALTER TABLE {t} RENAME card TO note; ALTER TABLE {t} RENAME tail TO x
        ALTER TABLE {t} ADD tail text; UPDATE {t} SET tail = 'b'
        ALTER TABLE {t} RENAME note TO pan""",
        "{t}",
        {"pan"},
    ),
    "names_swapped_and_restored": (
        PLAIN,
        f"{SWAP.format('{t}')}; UPDATE {{t}} SET tail = 'b'; {SWAP.format('{t}')}",
        "{t}",
        {"card", "note"},
    ),
    "moved_to_other_schema": (
        PLAIN,
        "ALTER TABLE {t} SET SCHEMA other; ALTER TABLE other.{t} RENAME card TO pan\nUPDATE other.{t} SET tail = 'b'",
        "other.{t}",
        {"pan"},
    ),
    "replaced_by_new_table": (
        PLAIN,
        """ALTER TABLE {t} RENAME card TO pan; ALTER TABLE {t} RENAME TO {t}_new; CREATE TABLE {t} (id int PRIMARY KEY)
        INSERT INTO {t} VALUES (1)
        UPDATE {t}_new SET tail = 'b'""",
        "{t}_new",
        {"pan"},
    ),
    "attached": (
        PLAIN,
        """ALTER TABLE {t} RENAME card TO pan
        CREATE TABLE {t}_new (id int PRIMARY KEY, pan text, tail text, note text, extra text) PARTITION BY RANGE (id)
        ALTER TABLE {t}_new ATTACH PARTITION {t} DEFAULT
        UPDATE {t}_new SET tail = 'b'""",
        "{t}_new",
        {"pan"},
    ),
    "detached_and_swapped": (
        PARTITIONED,
        f"ALTER TABLE {{t}} DETACH PARTITION {{t}}_new; {SWAP.format('{t}_new')}\nUPDATE {{t}}_new SET tail = 'b'",
        "{t}_new",
        {"card", "note"},
    ),
}


def read_all_values(kafka, sidecar, table):
    topics = [topic for topic in kafka.topics(f"{sidecar.name}.") if f".{table}" in topic]
    records = [record for topic in topics for record in sidecar.raw_records(topic.partition(".")[2])]
    return b"".join(record.raw_value or b"" for record in records)


def create_pipeline(db, make_sidecar, plugin):
    sidecar = make_sidecar({"source": {"plugin": plugin}, "defaults": {"mask": {"redact": ["card"]}}})
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    return sidecar


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_migrations_in_a_backlog_mask_exactly_the_right_columns(db, kafka, make_sidecar, plugin):
    db.sql("CREATE SCHEMA other")
    for table, (definition, *_) in MIGRATIONS.items():
        db.sql(f"{definition.format(t=table)}; INSERT INTO {table} VALUES (1, 'a', 'a', 'secret', 'a')")
    sidecar = create_pipeline(db, make_sidecar, plugin)
    sidecar.catch_up()
    for table, (_, migration, *_) in MIGRATIONS.items():
        each(db, migration.format(t=table))
    sidecar.catch_up()

    assert [table for table in MIGRATIONS if b"secret" in read_all_values(kafka, sidecar, table)] == []
    for table, (*_, final_table, masked_columns) in MIGRATIONS.items():
        name = final_table.format(t=table)
        ((expected,),) = db.sql(f"SELECT to_jsonb(t) FROM {name} t")
        expected |= dict.fromkeys(masked_columns, "[redacted]")
        ((actual,),) = [sidecar.fold(name).values()]
        # A column that takes another's name may get a field with a suffix.
        assert sorted(map(str, filter(None, actual.values()))) == sorted(map(str, expected.values())), table


def test_a_drop_before_a_masked_column_loses_no_change(db, make_sidecar):
    db.sql(PLAIN.format(t="t"))
    sidecar = create_pipeline(db, make_sidecar, "pgoutput")
    sidecar.catch_up()
    each(db, "INSERT INTO t VALUES (1, 'a', 'a', 'secret')\nALTER TABLE t DROP extra\nUPDATE t SET note = 'b'")
    sidecar.catch_up()
    changes = [(record.op, record.after["note"], record.after["card"]) for record in sidecar.records("t")]
    assert changes[:2] == [("I", "a", "[redacted]"), ("U", "b", "[redacted]")]


def test_unmasked_columns_publishes_a_column_that_had_a_masked_name(db, make_sidecar):
    db.sql(f"{PLAIN.format(t='t')}; INSERT INTO t VALUES (1, 'a', 'a', 'brand', 'a')")
    sidecar = create_pipeline(db, make_sidecar, "cdcproto")
    sidecar.catch_up()
    db.sql("ALTER TABLE t RENAME card TO kind; UPDATE t SET note = 'b'")
    sidecar.catch_up()
    assert sidecar.fold("t")[1,]["kind"] == "[redacted]"
    sidecar.configure({"defaults": {"unmasked_columns": ["kind"]}})
    sidecar.catch_up()
    assert sidecar.fold("t")[1,]["kind"] == "brand"


def test_a_section_without_the_mask_does_not_accept_a_renamed_table(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text); INSERT INTO t VALUES (1, 'secret')")
    tables = {"public.t": {"mask": {"redact": ["card"]}}, "public.archive": {"optional": True, "partitions": 2}}
    sidecar = make_sidecar({"tables": tables})
    sidecar.catch_up()
    db.sql("ALTER TABLE t RENAME TO archive")
    assert "it has rows of public.t" in sidecar.catch_up(expect=1).log
    assert sidecar.topic("archive") not in sidecar.kafka.topics(sidecar.name)

    sidecar.configure({"tables": {"public.archive": {"unmasked_columns": ["card"]}}})
    sidecar.catch_up()
    assert sidecar.fold("archive") == db.keyed_rows("archive")
