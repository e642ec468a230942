"""verify, status, /status, metrics and exit codes report no more than is known."""

from concurrent.futures import ThreadPoolExecutor
from subprocess import TimeoutExpired
from threading import Event

import pytest
from promise import await_delivery, start_streaming, states, table_rows, topic_rows

from rig import Proxy, wait_for
from rig.endpoints import Endpoints

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)"


def get_endpoint_states(pages):
    return {table["table"].removeprefix("public."): table["state"] for table in pages.status().get("tables", [])}


def create_publication(db, sidecar, tables):
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR {tables} WITH (publish_via_partition_root = true)")


def wait_until_slot_is_free(db, sidecar):
    wait_for(lambda: not db.value("SELECT active FROM pg_replication_slots WHERE slot_name = %s", [sidecar.name]))


def test_verify_fails_for_a_table_that_it_did_not_compare(db, sidecar):
    sidecar.catch_up()
    assert "nothing was compared" in sidecar.command("verify", expect=1).stderr
    db.sql(f"{TABLE}; CREATE TABLE log (v int); INSERT INTO log VALUES (1), (2)")
    sidecar.catch_up()
    db.sql("DELETE FROM log WHERE v = 1")
    sidecar.catch_up()
    for arguments in [], ["log"], ["--repair"]:
        assert "public.log: not compared" in sidecar.command("verify", *arguments, expect=1).stdout
    sidecar.command("verify", "t")


@pytest.mark.parametrize("include", [["public.*"], ["public.t", "public.other"]], ids=["pattern", "name"])
def test_an_included_table_that_left_the_publication_fails_verify_and_status(db, make_sidecar, include):
    sidecar = make_sidecar({"source": {"plugin": "pgoutput", "include": include}})
    db.sql(f"{TABLE}; CREATE TABLE other (id int PRIMARY KEY)")
    create_publication(db, sidecar, "TABLE t, other")
    sidecar.catch_up()
    db.sql(f"ALTER PUBLICATION {sidecar.name} DROP TABLE t")
    for _ in "before the pipeline notices", "after":
        assert "public.t: not compared" in sidecar.command("verify", expect=1).stdout
        assert states(sidecar, expect=1) == {"t": "gone", "other": "in sync"}
        sidecar.catch_up()
    sidecar.configure({"source": {"exclude": ["public.t"]}})
    sidecar.command("verify")
    sidecar.command("status")


def test_a_table_is_not_in_sync_before_it_is_read(db, make_sidecar):
    db.sql(
        ";".join(f"CREATE TABLE t{index} (id int PRIMARY KEY); INSERT INTO t{index} VALUES (1)" for index in range(8))
    )
    pages = Endpoints()
    sidecar = make_sidecar(pages.config)
    run = sidecar.start()
    checked = set()

    def check_tables_in_sync():
        for table, state in get_endpoint_states(pages).items():
            if state == "in sync" and table not in checked:
                assert pages.metric("records_total", table=f"public.{table}") == 1
                assert len(sidecar.raw_records(table)) == 1
                checked.add(table)
        return len(checked) == 8

    run.wait_for(check_tables_in_sync)


def test_a_table_is_not_in_sync_during_an_outage(db, make_sidecar):
    db.sql(TABLE)
    pages = Endpoints()
    with Proxy(db.server.port) as proxy:
        sidecar = make_sidecar({"source": {"url": db.url_for(port=proxy.port)}} | pages.config)
        run = sidecar.start()
        run.wait_for(lambda: get_endpoint_states(pages) == {"t": "in sync"})
        proxy.cut()
        run.wait_for(lambda: pages.in_phase("waiting"))
        assert get_endpoint_states(pages) == {"t": "unknown"}
        assert pages.status()["lag_seconds"] is None and pages.metric("lag_seconds") is None
        proxy.restore()
        run.wait_for(lambda: get_endpoint_states(pages) == {"t": "in sync"})


def test_status_reports_an_error_that_concerns_no_table(db, sidecar, tmp_path):
    """The keys of a sweep that do not fit in memory go to TMPDIR."""
    db.sql("CREATE TABLE t (id text PRIMARY KEY)")
    db.sql("INSERT INTO t SELECT repeat(i::text, 150) FROM generate_series(1, 40000) i")
    sidecar.catch_up()
    db.sql("TRUNCATE t")
    sidecar.catch_up(env={"TMPDIR": str(tmp_path / "missing")}, expect=1)
    wait_until_slot_is_free(db, sidecar)
    assert states(sidecar, expect=1) == {"t": "unknown"}
    assert "stopped by an error: " in sidecar.command("status", expect=1).stdout
    sidecar.catch_up()
    assert states(sidecar) == {"t": "in sync"}


def test_status_fails_for_a_killed_pipeline_and_for_a_deleted_topic(db, kafka, sidecar):
    db.sql(TABLE)
    run = start_streaming(sidecar)
    run.wait_for_log("public.t is in sync")
    await_delivery(db, sidecar, run)
    run.kill()
    wait_until_slot_is_free(db, sidecar)
    assert states(sidecar, expect=1) == {"t": "unknown"}
    sidecar.catch_up()
    assert states(sidecar) == {"t": "in sync"}
    kafka.delete_topics(sidecar.topic("t"))
    assert states(sidecar, expect=1) == {"t": "unknown"}


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_until_caught_up_under_constant_ddl_exits_0_only_with_an_equal_topic(db, make_sidecar, plugin):
    """The concurrent DDL changes no value, so the table's rows stay as they were at the start of each run."""
    sidecar = make_sidecar({"source": {"plugin": plugin}})
    db.sql(TABLE)
    create_publication(db, sidecar, "ALL TABLES")
    is_done = Event()

    def alter_continuously():
        with db.connect() as connection:
            while not is_done.is_set():
                connection.execute("ALTER TABLE t ALTER v DROP NOT NULL")
                connection.execute("ALTER TABLE t ALTER v SET NOT NULL")

    for index in range(3):
        db.sql(f"ALTER TABLE t ADD c{index} int DEFAULT {index + 1}")
        columns, expected = table_rows(db, "t")
        is_done.clear()
        with ThreadPoolExecutor(1) as pool:
            ddl = pool.submit(alter_continuously)
            run = sidecar.start("--until-caught-up")
            try:
                # It may wait for the DDL to end. It must not exit with 0 before the topic is equal.
                run.child.wait(3)
            except TimeoutExpired:
                pass
            finally:
                is_done.set()
            ddl.result()
        assert run.wait() == 0
        assert topic_rows(sidecar, sidecar.topic("t"), columns) == expected
