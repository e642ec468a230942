"""The trigger profile, set up by the statements that `check` writes."""

import random
import re

import pytest

from odbc.conformance import COLUMNS, conform
from odbc.databases import Mariadb
from odbc.topics import column, output, records
from rig.process import HOST


def set_up(db, sidecar, expect=1):
    script = sidecar.folder / "setup.sql"
    sidecar.command("check", "--set", f"source.ddl_file={script}", expect=expect)
    db.run_script(script)


def started(db, make_sidecar, *tables, **defaults):
    db.sql(*(f"CREATE TABLE {table} {COLUMNS}" for table in tables))
    sidecar = make_sidecar(db.config(mode="changes"))
    sidecar.configure({"defaults": defaults})
    set_up(db, sidecar)
    sidecar.catch_up()
    return sidecar


@pytest.mark.slow
def test_mariadb_conforms(mariadb, make_sidecar):
    mariadb.sql(f"CREATE TABLE t {COLUMNS}")
    sidecar = make_sidecar(mariadb.config(mode="changes"))
    assert "source.ddl_file" in output(sidecar, expect=1)
    set_up(mariadb, sidecar)
    user = f"{sidecar.name}@'{HOST}'"
    mariadb.sql(
        f"CREATE USER {user}",
        f"GRANT PROCESS ON *.* TO {user}",
        f"GRANT SELECT, DELETE, TRIGGER ON {mariadb.schema}.* TO {user}",
    )
    sidecar.configure({"source": {"url": mariadb.url.replace("UID=root", f"UID={sidecar.name}")}})
    conform(mariadb, sidecar, "t")


@pytest.mark.slow
def test_tables_are_merged_in_order_and_delivered_changes_removed(any_db, make_sidecar):
    quote = "`" if isinstance(any_db, Mariadb) else '"'
    odd = f"{quote}Odd 'é' {{to}} $${quote}"
    any_db.sql(f"CREATE TABLE {odd} {COLUMNS}", f"CREATE TABLE t {COLUMNS}")
    config = any_db.config(mode="changes", batch_rows=2)
    config["defaults"] |= {"images": "both", "deletes": "event", "partition": "table"}
    sidecar = make_sidecar(config)
    set_up(any_db, sidecar)
    sidecar.configure({"tables": {any_db.full_name(odd.strip(quote)): {"topic": "{name}.public.odd"}}})
    sidecar.catch_up()
    any_db.sql(*(f"INSERT INTO {odd if n % 3 else 't'} VALUES ({n}, 'new', 0)" for n in range(12)))
    any_db.sql("UPDATE t SET note = 'newer' WHERE id = 0", f"DELETE FROM {odd} WHERE id = 1")
    sidecar.catch_up()

    merged = sorted(records(sidecar, "t") + records(sidecar, "odd"), key=lambda record: record.position)
    found = [(r.op, (r.after or r.before)["id"], r.before and r.before["note"]) for r in merged]
    assert found == [*(("I", n, None) for n in range(12)), ("U", 0, "new"), ("D", 1, "new")]
    assert all(record.value["meta"]["commit_time"] for record in merged)
    assert len(any_db.rows(f"SELECT * FROM cdcproto_{sidecar.name}")) == 1
    assert any_db.rows(f"SELECT * FROM cdcproto_{sidecar.name}__t") == []


def test_many_tables_are_merged_in_order(sqlite, make_sidecar):
    tables = [f"t{n}" for n in range(11)]
    sqlite.sql(*(f"CREATE TABLE {table} {COLUMNS}" for table in tables))
    sidecar = make_sidecar(sqlite.config(mode="changes", batch_rows=5), kafka=None, registry=None)
    set_up(sqlite, sidecar)
    run = sidecar.start()
    run.wait_for_log("streaming")
    run.wait_for(lambda: run.log.count("is in sync") == len(tables))
    choose = random.Random(1).choice
    sqlite.sql(*(f"INSERT INTO {choose(tables)} VALUES ({n}, 'row {n}', 0)" for n in range(300)))
    run.wait_for(lambda: run.stdout.count('"row ') >= 300)
    assert re.findall(r'"row (\d+)"', run.stdout) == [str(n) for n in range(300)]


@pytest.mark.slow
@pytest.mark.parametrize("emptied", ["", "__t"])
def test_a_gap_stops_the_pipeline_until_it_recovers(sqlite, make_sidecar, emptied):
    sidecar = started(sqlite, make_sidecar, "t")
    sqlite.sql("INSERT INTO t VALUES (1, 'a', 0)")
    sidecar.catch_up()
    sqlite.sql(
        "UPDATE t SET id = 2", f"DELETE FROM cdcproto_{sidecar.name}{emptied}", "INSERT INTO t VALUES (3, 'b', 0)"
    )
    assert "changes are missing" in sidecar.catch_up(expect=1).log
    assert column(sidecar, "t") == {1: "a"}
    sidecar.catch_up("--recover")
    assert column(sidecar, "t") == sqlite.column("t")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mariadb", "postgresql"])
def test_truncate_behind_unread_changes(request, make_sidecar, name):
    db = request.getfixturevalue(name)
    sidecar = started(db, make_sidecar, "t")
    db.sql("INSERT INTO t VALUES (1, 'a', 0)", "TRUNCATE t", "INSERT INTO t VALUES (2, 'b', 0)")
    sidecar.catch_up()
    assert column(sidecar, "t") == {2: "b"}


@pytest.mark.slow
def test_a_late_commit_is_neither_passed_nor_pruned(mariadb, make_sidecar):
    sidecar = started(mariadb, make_sidecar, "t")
    with mariadb.transaction() as slow:
        slow.execute("INSERT INTO t VALUES (1, 'late', 0)")
        mariadb.sql("INSERT INTO t VALUES (2, 'prompt', 0)")
        run = sidecar.start("--until-caught-up", "--set", "log.level=debug")
        run.wait_for_log("older transaction")
    assert run.wait() == 0
    assert column(sidecar, "t") == mariadb.column("t")


@pytest.mark.slow
def test_an_added_column_is_published_once_the_triggers_have_it(sqlite, make_sidecar):
    sidecar = started(sqlite, make_sidecar, "t")
    sqlite.sql(
        "INSERT INTO t VALUES (1, 'a', 0)", "ALTER TABLE t ADD extra int DEFAULT 7", "ALTER TABLE t ADD raw blob"
    )
    assert "not published: extra, raw" in output(sidecar)
    sidecar.catch_up()
    set_up(sqlite, sidecar, expect=0)
    sidecar.catch_up()
    sqlite.sql("INSERT INTO t VALUES (2, 'b', 0, 8, x'00ff')")
    sidecar.catch_up()
    assert column(sidecar, "t", "extra") == {1: 7, 2: 8}
    assert column(sidecar, "t", "raw") == {1: None, 2: b"\x00\xff"}


@pytest.mark.slow
def test_a_new_table_waits_for_its_triggers(sqlite, make_sidecar):
    sidecar = started(sqlite, make_sidecar, "t")
    run = sidecar.start("--set", "source.discover_ms=50")
    run.wait_for_log("streaming")
    sqlite.sql(f"CREATE TABLE later {COLUMNS}", "INSERT INTO later VALUES (1, 'before', 0)")
    run.wait_for_log("the new table later is left out")
    set_up(sqlite, sidecar)
    sqlite.sql("INSERT INTO later VALUES (2, 'after', 0)")
    run.wait_for(lambda: column(sidecar, "later") == sqlite.column("later"))
