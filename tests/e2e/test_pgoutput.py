"""What is particular to `source.plugin: pgoutput`. The scenarios and the chaos test run against it too."""

import re

import pytest

from rig.process import unique_name


@pytest.fixture
def role(db):
    """It may replicate and read, and is no superuser."""
    name = unique_name("managed")
    db.sql(f"CREATE ROLE {name} LOGIN REPLICATION; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {name}")
    return name


@pytest.fixture
def sidecar(db, role, make_sidecar):
    return make_sidecar({"source": {"url": db.url_for(role), "plugin": "pgoutput"}})


def publish(db, sidecar, tables="ALL TABLES"):
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR {tables} WITH (publish_via_partition_root = true)")


def fixes(run):
    return re.findall(r"fix: ((?:CREATE|ALTER) PUBLICATION .*)", run.stdout)


def test_check_prints_a_publication_that_leaves_out_tables_with_no_identity(db, sidecar):
    db.sql("CREATE TABLE keyed (id int PRIMARY KEY); CREATE TABLE bare (n int); INSERT INTO keyed VALUES (1)")
    (create,) = fixes(sidecar.command("check", expect=1))
    db.sql(create)
    db.sql("INSERT INTO bare VALUES (1); DELETE FROM bare")  # fails if bare is published
    sidecar.catch_up()
    assert sidecar.fold("keyed") == db.keyed_rows("keyed")

    db.sql("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (7)")
    db.sql(f"ALTER PUBLICATION {sidecar.name} SET (publish = 'insert', publish_via_partition_root = false)")
    for statement in fixes(sidecar.command("check", expect=1)):
        db.sql(statement)
    assert not fixes(sidecar.command("check"))
    sidecar.catch_up()
    assert sidecar.fold("late") == db.keyed_rows("late")


def test_the_statements_for_many_long_names_are_whole(db, sidecar):
    db.sql(";".join(f"CREATE TABLE {'t' * 60}{n} (id int PRIMARY KEY)" for n in range(16)))
    (create,) = fixes(sidecar.command("check", expect=1))
    assert create.endswith("WITH (publish_via_partition_root = true);")
    db.sql(create)
    (add,) = fixes(sidecar.command("check"))
    db.sql(add)
    assert not fixes(sidecar.command("check"))


@pytest.mark.parametrize("member", ["t WHERE (id > 5)", "t (id)"])
def test_a_row_filter_or_column_list_is_refused(db, sidecar, member):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, secret text); INSERT INTO t VALUES (1, 'hidden')")
    publish(db, sidecar, f"TABLE {member}")
    assert "row filter or a column list" in sidecar.catch_up(expect=1).log
    assert sidecar.topic("t") not in sidecar.kafka.topics(sidecar.name)


def test_a_backlog_from_before_set_not_null_keeps_its_null(db, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int)")
    publish(db, sidecar)
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1, NULL)")
    db.sql("UPDATE t SET n = 0; ALTER TABLE t ALTER n SET NOT NULL")
    sidecar.catch_up()
    assert [(record.op, record.after["n"]) for record in sidecar.records("t")] == [("I", None), ("U", 0)]


def test_rows_equal_those_of_the_plugin(db, sidecar, make_sidecar):
    db.sql("""
        CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN price AS numeric(8,2);
        CREATE TABLE t (gone int, id int, part text, p price, m mood[], at timestamptz, body text,
                        PRIMARY KEY (part, id)) PARTITION BY LIST (part);
        ALTER TABLE t DROP gone, ALTER body SET STORAGE EXTERNAL;
        CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a');
        CREATE TABLE t_b (body text, at timestamptz, m mood[], p price, part text NOT NULL, id int NOT NULL);
        ALTER TABLE t ATTACH PARTITION t_b FOR VALUES IN ('b');
        INSERT INTO t VALUES (0, 'b', 1, NULL, NULL, NULL)""")
    publish(db, sidecar)
    ours = make_sidecar({"source": {"url": db.url}})
    pipelines = (sidecar, ours)
    for pipeline in pipelines:
        pipeline.catch_up()
    db.sql("""
        INSERT INTO t VALUES (1, 'a', 1.5, '{calm,NULL}', 'infinity', repeat('w', 9000)), (2, 'b', 0, '{}', now(), '');
        UPDATE t SET p = 2 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2; UPDATE t SET part = 'a' WHERE id = 3;
        DELETE FROM t WHERE id = 0""")
    seen = []
    for pipeline in pipelines:
        pipeline.catch_up()
        changes = [
            (r.key["part"], r.key["id"], r.op, r.value and (r.after, r.value["meta"]["caveats"]))
            for r in pipeline.records("t")
        ]
        seen.append(sorted(changes, key=lambda change: change[:2]))
    assert len(seen[0]) == 9
    assert seen[0] == seen[1]


def test_changes_that_pgoutput_does_not_tell_of(db, sidecar):
    db.sql("""
        CREATE TABLE t (id int PRIMARY KEY, n int, note text); INSERT INTO t VALUES (1, 3);
        CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); INSERT INTO p VALUES (1)""")
    publish(db, sidecar)
    sidecar.catch_up()
    db.sql("ALTER TABLE t ALTER n TYPE int USING n * 100; TRUNCATE p1")
    sidecar.catch_up()
    assert (sidecar.fold("t"), sidecar.fold("p")) == (db.keyed_rows("t"), {})

    db.sql("CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES (11)")
    db.sql("DROP TABLE p2")
    db.sql("VACUUM FULL t")
    sidecar.catch_up()
    assert sidecar.fold("p") == {}
    assert [record.op for record in sidecar.records("t")] == ["R", "R"]


@pytest.mark.parametrize("kind", ["int", "text"])
def test_a_table_that_was_unlogged_for_a_while_is_read_again(db, sidecar, kind):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, v {kind}); INSERT INTO t VALUES (1, '1'), (2, '2')")
    publish(db, sidecar)
    sidecar.catch_up()
    db.sql("ALTER TABLE t SET UNLOGGED; DELETE FROM t WHERE id = 1; UPDATE t SET v = '3'; ALTER TABLE t SET LOGGED")
    sidecar.catch_up()
    assert sidecar.fold("t") == db.keyed_rows("t")


@pytest.mark.parametrize(
    "migration",
    [
        "ALTER TABLE t RENAME card TO old; ALTER TABLE t ADD card text",
        "INSERT INTO t VALUES (2, 'b', 'secret'); ALTER TABLE t RENAME card TO pan",
    ],
    ids=["its name is used again", "behind a backlog"],
)
def test_a_hidden_column_stays_hidden_when_it_is_renamed(db, sidecar, migration):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, gone int, name text, card text); ALTER TABLE t DROP gone;
        INSERT INTO t VALUES (1, 'a', 'secret')""")
    publish(db, sidecar)
    sidecar.configure({"defaults": {"exclude_columns": ["card"]}})
    sidecar.catch_up()
    db.sql(f"{migration}; ALTER TABLE t ADD shown text DEFAULT 'plain'")
    sidecar.catch_up()
    values = b"".join(record.raw_value for record in sidecar.raw_records("t"))
    assert b"plain" in values and b"secret" not in values


@pytest.mark.parametrize(
    "migration",
    [
        "INSERT INTO t VALUES (2, 'plain', 'secret'); ALTER TABLE t RENAME name TO shown",
        "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, name text, shown text, card text);"
        "INSERT INTO t VALUES (1, 'a', 'plain', 'secret')",
    ],
    ids=["renamed", "in another table"],
)
def test_the_neighbour_of_a_hidden_column_is_not_taken_for_it(db, sidecar, migration):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, gone int, name text, card text); ALTER TABLE t DROP gone")
    publish(db, sidecar)
    sidecar.configure({"defaults": {"exclude_columns": ["card"]}})
    sidecar.catch_up()
    db.sql(migration)
    sidecar.catch_up()
    assert [row["shown"] for row in sidecar.fold("t").values()] == ["plain"]
