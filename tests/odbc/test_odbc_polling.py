"""The polling modes, through the real drivers of PostgreSQL, MariaDB and SQLite."""

import contextlib
import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from odbc.topics import column, count, ids, output, records
from rig import Proxy
from rig.process import HOST, unique_name
from rig.readers import read_raw

LONG_AGO = "'1969-07-20 20:17:40'"


def values(rows):
    return ", ".join(f"({row})" for row in rows)


def test_bulk_tombstones_the_rows_that_have_gone(any_db, make_sidecar):
    any_db.sql(
        "CREATE TABLE t (id int, part varchar(9), note text, PRIMARY KEY (id, part))",
        "INSERT INTO t VALUES " + values(f"{n}, 'é''{n % 3}', 'n{n}'" for n in range(-5, 40)),
        "CREATE TABLE pairs (a varchar(9), b int, PRIMARY KEY (a, b))",
        "INSERT INTO pairs VALUES " + values(f"'é''\\\\{{?{n % 3}', {n}" for n in range(40)),
    )
    sidecar = make_sidecar(any_db.config(batch_rows=7, poll_ms=60000))
    sidecar.catch_up()
    assert len(records(sidecar, "t")) == 45
    assert sorted(tuple(r.key.values()) for r in records(sidecar, "pairs")) == sorted(
        tuple(row.values()) for row in any_db.rows("SELECT * FROM pairs")
    )

    any_db.sql("DELETE FROM t WHERE id < 3", "UPDATE t SET note = NULL WHERE id = 7")
    sidecar.catch_up()
    assert column(sidecar, "t") == any_db.column("t")
    sidecar.command("verify")


def test_incrementing_gives_each_row_once(any_db, make_sidecar):
    any_db.sql(
        f"CREATE TABLE t (id {any_db.serial}, note text)",
        "INSERT INTO t VALUES " + values(f"{n}, 'old'" for n in range(-20, 20) if n),
        "CREATE TABLE log (id int, seq int)",
        "CREATE INDEX log_seq ON log (seq)",
        "INSERT INTO log VALUES (100, NULL), " + values(f"{n}, {n // 5 - 2}" for n in range(30)),
    )
    tracking = [f"{any_db.full_name('log')}:SEQ"]
    sidecar = make_sidecar(any_db.config(mode="incrementing", batch_rows=3, incrementing_column=tracking, tasks=2))
    sidecar.catch_up()
    any_db.sql("INSERT INTO t VALUES (20, 'new')", "INSERT INTO log VALUES (30, 9), (31, 9)")
    sidecar.catch_up()

    assert ids(sidecar, "t") == sorted(any_db.column("t"))
    assert sorted(ids(sidecar, "log")) == sorted(any_db.column("log", "seq"))
    positions = [record.position for record in records(sidecar, "t")]
    assert positions == sorted(set(positions))


@pytest.mark.parametrize(
    ("any_db", "mode"),
    [
        ("postgresql", "timestamp"),
        pytest.param("mariadb", "timestamp+incrementing", marks=pytest.mark.slow),
        pytest.param("sqlite", "timestamp", marks=pytest.mark.slow),
    ],
    indirect=["any_db"],
)
def test_timestamps_that_are_equal_null_or_early(any_db, make_sidecar, mode):
    for table in ("t", "unindexed"):
        any_db.sql(
            f"CREATE TABLE {table} (id {any_db.serial}, note text, at {any_db.moment})",
            f"INSERT INTO {table} VALUES (50, 'null', NULL), (51, 'null', NULL), "
            + values(f"{n}, 'old', {LONG_AGO}" for n in range(1, 21)),
        )
    any_db.sql("CREATE INDEX t_at ON t (at)")
    sidecar = make_sidecar(any_db.config(mode=mode, timestamp_column="at", batch_rows=3))
    run = sidecar.start()
    run.wait_for(lambda: count(sidecar, "t") == count(sidecar, "unindexed") == 22)
    any_db.sql("UPDATE t SET note = 'changed' WHERE id = 51")
    run.wait_for(lambda: column(sidecar, "t") == any_db.column("t"))
    assert run.terminate() == 0

    any_db.sql(f"UPDATE t SET note = 'new', at = {any_db.now} WHERE id <= 4")
    sidecar.catch_up()
    assert ids(sidecar, "t")[22:] == [51, 1, 2, 3, 4]
    assert column(sidecar, "t") == any_db.column("t")
    assert sorted(ids(sidecar, "unindexed")) == sorted(any_db.column("unindexed"))


@pytest.mark.parametrize("mode", ["incrementing", pytest.param("timestamp", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["postgresql", "mariadb"])
def test_a_late_commit_is_not_lost(request, make_sidecar, name, mode):
    db = request.getfixturevalue(name)
    db.sql(f"CREATE TABLE t (id {db.serial}, note text, at {db.moment} NOT NULL DEFAULT {db.now})")
    url = db.url
    if name == "postgresql":  # it takes no privilege there
        user = unique_name("u")
        db.sql(f"CREATE ROLE {user} LOGIN", f"GRANT SELECT ON t TO {user}")
        url = url.replace("UID=postgres", f"UID={user}")
    sidecar = make_sidecar(db.config(url=url, mode=mode, timestamp_column="at") | {"log": {"level": "debug"}})
    assert "none is lost to a late commit" in output(sidecar)
    with db.transaction() as slow:
        slow.execute("INSERT INTO t (note) VALUES ('late')")
        db.sql("INSERT INTO t (note) VALUES ('prompt')")
        run = sidecar.start("--until-caught-up")
        run.wait_for_log("older transaction")
    assert run.wait() == 0
    assert ids(sidecar, "t") == [1, 2]


@pytest.mark.slow
def test_sqlite_waits_for_a_writer_whose_time_is_not_new(sqlite, make_sidecar):
    sqlite.sql("CREATE TABLE t (id integer PRIMARY KEY, at timestamp)", f"INSERT INTO t VALUES (1, {LONG_AGO})")
    sidecar = make_sidecar(sqlite.config(mode="timestamp", timestamp_column="at") | {"log": {"level": "debug"}})
    with sqlite.transaction() as slow:
        slow.execute("INSERT INTO t VALUES (2, '1969-07-20T21:17:40+01:00')")
        run = sidecar.start("--until-caught-up")
        run.wait_for_log("older transaction")
    assert run.wait() == 0
    assert ids(sidecar, "t") == [1, 2]


@pytest.mark.slow
def test_rows_written_after_the_clock_went_back(postgresql, make_sidecar):
    def set_zone(zone):
        postgresql.sql(f"ALTER DATABASE {postgresql.database.name} SET timezone = '{zone}'")

    set_zone("Etc/GMT-2")
    postgresql.sql(
        "CREATE TABLE t (id serial PRIMARY KEY, at timestamp NOT NULL DEFAULT now() - interval '5 s')",
        "INSERT INTO t DEFAULT VALUES",
    )
    sidecar = make_sidecar(postgresql.config(mode="timestamp", timestamp_column="at"))
    sidecar.catch_up()
    set_zone("Etc/GMT-1")
    postgresql.sql("INSERT INTO t (at) VALUES (now())")
    assert "clock has gone back" in sidecar.catch_up().log
    assert ids(sidecar, "t") == [1, 2]


def test_without_the_right_to_list_transactions(mariadb, make_sidecar):
    user = unique_name("u")
    mariadb.sql(
        f"CREATE USER {user}@'{HOST}' IDENTIFIED BY 's;e={{cr}}et'",
        f"GRANT SELECT ON {mariadb.schema}.* TO {user}@'{HOST}'",
        f"CREATE TABLE t (id {mariadb.serial})",
    )
    url = mariadb.url.removesuffix(";UID=root")
    sidecar = make_sidecar(mariadb.config(url=url, user=user, password="s;e={cr}et", mode="incrementing"))
    assert "GRANT PROCESS" in output(sidecar, expect=1)
    sidecar.configure({"source": {"delay_ms": 50}})
    assert "more than 50 ms after it was written can be lost" in output(sidecar)
    sidecar.configure({"source": {"password": "not-the-password"}})
    refusal = output(sidecar, expect=1)
    assert "Access denied" in refusal and "not-the-password" not in refusal


def test_a_query_with_a_join(any_db, make_sidecar):
    any_db.sql(
        "CREATE TABLE people (id int PRIMARY KEY, name varchar(9) NOT NULL)",
        "CREATE TABLE orders (id int PRIMARY KEY, person int, total int)",
        "INSERT INTO people VALUES (1, 'Ada')",
        "INSERT INTO orders VALUES " + values(f"{n}, {n % 2}, {n}" for n in range(1, 12)),
    )
    query = "SELECT o.id, p.name AS note FROM orders o LEFT JOIN people p ON p.id = o.person WHERE o.total > 2"
    config = any_db.config(mode="incrementing", query=f"{query} -- large;\n", query_name="large", batch_rows=4)
    sidecar = make_sidecar(config | {"tables": {"large": {"key": ["id"]}}})
    sidecar.catch_up()
    assert column(sidecar, "large") == any_db.column(f"({query}) q")


@pytest.mark.slow
def test_tables_come_change_and_go(postgresql, make_sidecar):
    def create(table):
        postgresql.sql(
            f"CREATE TABLE {table} (id {postgresql.serial}, note text)", f"INSERT INTO {table} VALUES (1, 'a')"
        )

    create("t_first")
    create("other")
    sidecar = make_sidecar(postgresql.config(mode="incrementing", include=["*t_*"], discover_ms=200, tasks=2))
    run = sidecar.start()
    run.wait_for(lambda: column(sidecar, "t_first"))
    create("t_second")
    postgresql.sql("ALTER TABLE t_first ADD extra int DEFAULT 7", "INSERT INTO t_first VALUES (2, 'b', 8)")
    run.wait_for(lambda: column(sidecar, "t_second"))
    run.wait_for(lambda: {r.key["id"]: r.after.get("extra") for r in records(sidecar, "t_first")} == {1: 7, 2: 8})
    postgresql.sql("DROP TABLE t_first", "INSERT INTO t_second VALUES (2, 'b')")
    run.wait_for(lambda: column(sidecar, "t_second") == {1: "a", 2: "b"})
    assert run.terminate() == 0
    assert not records(sidecar, "other")


def test_shards_share_out_the_tables(sqlite, make_sidecar):
    tables = [f"t{n}" for n in range(9)]
    for table in tables:
        sqlite.sql(f"CREATE TABLE {table} (id integer PRIMARY KEY)", f"INSERT INTO {table} VALUES (1)")

    def share(shard):
        # Every shard has the sections of all tables.
        sections = {"tables": {sqlite.full_name(table): {"key": ["id"]} for table in tables}}
        config = sqlite.config(mode="incrementing", shard=shard, tasks=3) | sections
        sidecar = make_sidecar(config, kafka=None, registry=None)
        lines = map(json.dumps, sidecar.catch_up().json_lines())
        return [table for line in lines for table in tables if f'"{table}"' in line]

    shares = [share(f"{n}/2") for n in range(2)]
    assert all(shares) and sorted(shares[0] + shares[1]) == tables
    assert "source.shard" in output(make_sidecar(sqlite.config(shard="2/2")), expect=2)


def test_numbers_that_start_again(sqlite, make_sidecar):
    sqlite.sql("CREATE TABLE t (id integer PRIMARY KEY, note text)", "INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    sidecar = make_sidecar(sqlite.config(mode="incrementing", snapshot="never"))
    sidecar.catch_up()
    assert ids(sidecar, "t") == []
    sqlite.sql("DELETE FROM t", "INSERT INTO t (note) VALUES ('b')")
    sidecar.catch_up()
    assert column(sidecar, "t") == {1: "b"}


def test_a_value_of_the_wrong_type_stops_the_table(sqlite, make_sidecar):
    sqlite.sql("CREATE TABLE t (id integer PRIMARY KEY, note int)", "INSERT INTO t VALUES (1, 1), (2, 'private')")
    sidecar = make_sidecar(sqlite.config(mode="incrementing"))
    log = sidecar.catch_up(expect=1).log
    assert "column note holds a value that is no INT64" in log and "private" not in log
    sqlite.sql("UPDATE t SET note = 2 WHERE id = 2")
    sidecar.catch_up()
    assert column(sidecar, "t") == {1: 1, 2: 2}


def test_a_key_that_does_not_fit_its_type_is_not_merged_with_another(sqlite, make_sidecar):
    sqlite.sql("CREATE TABLE t (day date PRIMARY KEY)", "INSERT INTO t VALUES ('2024-02-29'), ('2024-02-29 10:00:00')")
    sidecar = make_sidecar(sqlite.config(), kafka=None, registry=None)
    assert "column day holds a value that is no DATE" in sidecar.catch_up(expect=1).log


def test_mistakes_in_the_connection_string(tmp_path, make_sidecar):
    missing = make_sidecar({"source": {"url": f"odbc:Driver=SQLite3;Database={tmp_path}/typo.db"}})
    assert "could not connect" in output(missing, expect=1)
    assert not (tmp_path / "typo.db").exists()
    no_driver = make_sidecar({"source": {"url": "odbc:Driver=Absent;PWD=hunter2"}}).command("check", expect=None)
    assert no_driver.returncode and "odbcinst -q -d" in no_driver.stdout + no_driver.log
    assert "hunter2" not in no_driver.stdout + no_driver.log


@pytest.mark.slow
def test_kills_and_outages_neither_lose_nor_repeat(postgresql, make_sidecar):
    def insert():
        postgresql.sql(*(f"INSERT INTO {table} (note) SELECT g FROM generate_series(1, 1500) g" for table in tables))

    tables = ["keyed", "keyless"]
    postgresql.sql(
        "CREATE TABLE keyed (id serial PRIMARY KEY, note text)", "CREATE TABLE keyless (id serial, note text)"
    )
    postgresql.sql("CREATE INDEX ON keyless (id)")
    port = postgresql.database.server.port
    with Proxy(port) as proxy:
        url = postgresql.url.replace(f"Port={port}", f"Port={proxy.port}")
        sidecar = make_sidecar(postgresql.config(url=url, mode="incrementing", batch_rows=20, tasks=2))
        for fault in ("kill", "cut"):
            insert()
            before = count(sidecar, "keyed") if fault == "cut" else 0
            with contextlib.ExitStack() as ending:
                run = sidecar.start()
                ending.callback(run.kill)
                run.wait_for(lambda before=before: count(sidecar, "keyed") > before)
                if fault == "cut":
                    proxy.cut()
                    insert()
                    run.wait_for_log("ODBC")
                    proxy.restore()
                    run.wait_for(lambda: count(sidecar, "keyed") == len(postgresql.column("keyed")))
                insert()
            sidecar.catch_up()
    for table in tables:
        assert ids(sidecar, table) == sorted(postgresql.column(table))


@pytest.mark.slow
@pytest.mark.memory
def test_memory_does_not_follow_the_table(postgresql, make_sidecar):
    postgresql.sql(
        "CREATE UNLOGGED TABLE t (id serial, note text)",
        "INSERT INTO t (note) SELECT repeat('x', 4000) FROM generate_series(1, 20000)",
    )
    sidecar = make_sidecar(postgresql.config(mode="incrementing"))
    assert sidecar.catch_up().peak_rss < 64 << 20
    assert len(sidecar.raw_records("t")) == 20000


def test_a_kafka_connect_configuration_runs_as_it_is(postgresql, kafka, registry, make_sidecar):
    postgresql.sql(
        "CREATE TABLE transactions (id serial PRIMARY KEY, note text)",
        "CREATE TABLE other (id int)",
        "INSERT INTO transactions (note) VALUES ('a'), ('b')",
    )
    sidecar = make_sidecar(postgresql.config())
    name, database = sidecar.name, postgresql.database
    connector = {
        "connector.class": "JdbcSource",
        "tasks.max": 1,
        "topic.prefix": f"{name}.connect-",
        "connection.url": f"jdbc:postgresql://{HOST}:{database.server.port}/{database.name}",
        "mode": "incrementing",
        "incrementing.column.name": "ID",
        "value.converter": "io.confluent.connect.avro.AvroConverter",
        "value.converter.schema.registry.url": registry.url,
        "table.whitelist": "public.transactions",
        "connection.user": "postgres",
        "connection.password": "demo",
    }
    sidecar.config = {"name": name, "config": connector}
    sidecar.catch_up("--brokers", kafka.brokers)

    topic = f"{name}.connect-transactions"
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    rows = [decode(r.raw_value, SerializationContext(topic, MessageField.VALUE)) for r in read_raw(kafka, topic)]
    assert {row["id"]: row["note"] for row in rows} == postgresql.column("transactions")

    sidecar.configure({"config": {"transforms": "unwrap", "db.timezone": "Europe/Oslo"}})
    assert "settings: transforms, db.timezone" in sidecar.command("check", expect=2).log


def test_a_value_that_the_database_quotes_in_an_error_stays_out_of_kafka(db, postgresql, kafka, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text); INSERT INTO t VALUES (1, '1')")
    config = postgresql.config(mode="incrementing", query="SELECT id, card::bigint AS card FROM t", query_name="q")
    sidecar = make_sidecar(config | {"tables": {"q": {"key": ["id"], "mask": {"redact": ["card"]}}}})
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (2, '4111-1111')")
    assert "4111-1111" in sidecar.catch_up(expect=1).log
    state = {record.raw_key: record.raw_value for record in read_raw(kafka, f"{sidecar.name}.state")}
    assert b"refused a statement" in state[b"stop"]
    assert b"4111-1111" not in b"".join(filter(None, state.values()))
