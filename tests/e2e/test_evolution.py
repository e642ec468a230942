"""Schema changes: what each does to the registered schema, and that numbers and keys hold."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from oracle import Oracle, by_column, live_fields
from registry_double import RegistryDouble

from rig import read_raw
from rig.readers import compile_schema, plain, schema_id

ONE_PARTITION = {"defaults": {"partitions": 1}}


def fields_of(descriptor):
    """`a=2 optional Int32Value deprecated; ...`, without the key."""

    def show(field):
        kind = (
            field.message_type.name
            if field.message_type
            else {1: "double", 2: "float", 3: "int64", 5: "int32", 9: "string"}[field.type]
        )
        optional, deprecated = "optional " * bool(field.containing_oneof), " deprecated" * field.GetOptions().deprecated
        return f"{field.name}={field.number} {optional}{kind}{deprecated}"

    return "; ".join(show(field) for field in descriptor.fields if field.number != 1)


def last_row(sidecar, table):
    *_, last = (record.raw_value for record in sidecar.raw_records(table) if record.raw_value)
    return sidecar.decoder.message(last).after


@dataclass
class Change:
    column: str
    ddl: str
    later_values: str
    fields: str
    fields_if_strict: str = ""
    old_consumer_sees: object = 5


CHANGES = {
    "add": Change("int NOT NULL", "ADD b int", "5, 6", "a=2 int32; b=3 optional Int32Value"),
    "drop": Change("int NOT NULL", "DROP a", "", "a=2 optional int32 deprecated", "a=2 int32 deprecated", 0),
    "rename": Change("int NOT NULL", "RENAME a TO b", "5", "b=2 int32", "a=2 int32"),
    "widen": Change("int NOT NULL", "ALTER a TYPE bigint", "5", "a=2 int64", "a=2 int32 deprecated; a_v2=3 int64"),
    "nullable": Change(
        "int NOT NULL",
        "ALTER a DROP NOT NULL",
        "NULL",
        "a=2 optional int32",
        "a=2 int32 deprecated; a_v2=3 optional Int32Value",
        0,
    ),
    "required": Change("int", "ALTER a SET NOT NULL", "5", "a=2 optional Int32Value"),
    "wide": Change("int", "ALTER a TYPE bigint", "5", "a=2 optional Int32Value deprecated; a_v2=3 optional Int64Value"),
    "huge": Change(
        "int",
        "ALTER a TYPE bigint",
        "5000000000",
        "a=2 optional Int32Value deprecated; a_v2=3 optional Int64Value",
        "",
        None,
    ),
    "real": Change("real NOT NULL", "ALTER a TYPE float8", "5", "a=2 float deprecated; a_v2=3 double"),
    "retype": Change("int NOT NULL", "ALTER a TYPE text", "'x'", "a=2 int32 deprecated; a_v2=3 string", "", 0),
}


def steps(table, change):
    values = ", ".join(filter(None, ["2", change.later_values]))
    return [
        f"INSERT INTO {table} VALUES (1, 4)",
        f"ALTER TABLE {table} {change.ddl}",
        f"INSERT INTO {table} VALUES ({values})",
    ]


def check_change(sidecar, records, oracle, change, strict):
    first, last = (record for record in records if sidecar.decoder.message(record.raw_value).meta.op == "I")
    row = sidecar.decoder.message(last.raw_value).after
    assert fields_of(row.DESCRIPTOR) == (strict and change.fields_if_strict or change.fields)
    oracle.check(by_column(row))
    # A consumer built from the first version reads on.
    old_view = sidecar.decoder.message(last.raw_value, schema_id(first.raw_value))
    assert plain(old_view.after)["a"] == change.old_consumer_sees
    assert len({schema_id(record.raw_key) for record in records}) == 1
    assert len({schema_id(record.raw_value) for record in records}) <= 2


@pytest.mark.parametrize(
    "rules", ["strict", *(pytest.param(name, marks=pytest.mark.slow) for name in ["none", "confluent"])]
)
def test_every_change_live_in_one_transaction_and_while_down(db, kafka, registry, make_sidecar, rules):
    timings = ["live", "atomic", "down"] if rules != "confluent" else ["atomic"]
    tables = {f"{timing}_{name}": change for timing in timings for name, change in CHANGES.items()}
    db.sql(
        ";".join(f"CREATE TABLE {table} (id int PRIMARY KEY, a {change.column})" for table, change in tables.items())
    )
    with RegistryDouble() as double:
        sidecar = make_sidecar(ONE_PARTITION, registry=double if rules == "confluent" else registry)
        sidecar.command("check", "--register")
        sidecar.catch_up()
        for table, change in tables.items():
            if rules == "strict":
                registry.set_compatibility("BACKWARD_TRANSITIVE", f"{sidecar.topic(table)}-value")
            if table.startswith("down"):
                for statement in steps(table, change):
                    db.sql(statement)
        run = sidecar.start()
        run.wait_for(lambda: db.value("SELECT active FROM pg_replication_slots WHERE database = current_database()"))
        for table, change in tables.items():
            if not table.startswith("down"):
                for statement in steps(table, change) if table.startswith("live") else [";".join(steps(table, change))]:
                    db.sql(statement)
        end = db.value("SELECT pg_current_wal_lsn()")
        confirmed = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE database = current_database()"
        db.sql(f"UPDATE {next(iter(tables))} SET id = id")
        run.wait_for(lambda: db.value(confirmed, [end]))
        assert run.terminate() == 0
        sidecar.catch_up()

        with ThreadPoolExecutor(4) as pool:
            topics = dict(zip(tables, pool.map(sidecar.raw_records, tables), strict=True))
        for table, change in tables.items():
            print(table)
            check_change(sidecar, topics[table], Oracle(db, table), change, rules == "strict")
        sidecar.command("verify")


PERSON = "nick=2 optional StringValue deprecated; town=3 optional StringValue; nick_2=4 optional Int32Value"


def reshape_person(db):
    for statement in [
        "INSERT INTO person VALUES (1, 'zed', 'Oslo')",
        "ALTER TABLE person DROP nick",
        "INSERT INTO person VALUES (2, 'Lima')",
        "ALTER TABLE person ADD nick int; ALTER TABLE person RENAME city TO town",
        "INSERT INTO person VALUES (3, 'Kyiv', 5)",
    ]:
        db.sql(statement)


def dump_and_restore(db):
    dump = subprocess.run([db.server.bin / "pg_dump", "--clean", db.url], check=True, capture_output=True).stdout
    subprocess.run([db.server.bin / "psql", "-vON_ERROR_STOP=1", db.url], input=dump, check=True, capture_output=True)


@pytest.mark.parametrize("rules", ["confluent", pytest.param("apicurio", marks=pytest.mark.slow)])
def test_numbers_and_keys_hold_through_every_loss(db, registry, make_sidecar, rules):
    db.sql("CREATE TABLE person (id int PRIMARY KEY, nick text, city text)")
    with RegistryDouble() as double:
        registry = double if rules == "confluent" else registry
        sidecar = make_sidecar(ONE_PARTITION, registry=registry)
        subject = f"{sidecar.topic('person')}-value"

        def expect_unchanged(row_id):
            db.sql(f"INSERT INTO person (id, town, nick) VALUES ({row_id}, 'Rome', {row_id})")
            sidecar.catch_up()
            assert fields_of(last_row(sidecar, "person").DESCRIPTOR) == PERSON
            folded = {
                key: (row.get("town") or row["city"], row.get("nick_2")) for key, row in sidecar.fold("person").items()
            }
            assert folded == {key: (row["town"], row["nick"]) for key, row in db.keyed_rows("person").items()}

        sidecar.catch_up()
        reshape_person(db)
        expect_unchanged(10)
        versions = registry.versions(subject)
        dump_and_restore(db)
        expect_unchanged(11)
        db.sql("DROP TABLE person; CREATE TABLE person (nick int, town text, id int PRIMARY KEY)")
        expect_unchanged(12)
        sidecar.command("drop", "--yes")
        expect_unchanged(13)
        assert registry.versions(subject) == versions

        registry.request("DELETE", f"/subjects/{subject}")
        registry.request("DELETE", f"/subjects/{sidecar.topic('person')}-key")
        expect_unchanged(14)
        registry.request("DELETE", f"/subjects/{subject}")
        sidecar.command("drop", "--yes")
        expect_unchanged(15)


def test_replay_of_older_wal_registers_nothing(db, kafka, registry, make_sidecar):
    db.sql("CREATE TABLE person (id int PRIMARY KEY, nick text, city text)")
    ahead = make_sidecar(ONE_PARTITION)
    subject = f"{ahead.topic('person')}-value"
    behind = make_sidecar({"defaults": {"partitions": 1, "subject": subject}})
    ahead.catch_up()
    behind.catch_up()
    reshape_person(db)
    db.sql("ALTER TABLE person ADD brief int; INSERT INTO person VALUES (4, 'Bern', 1, 2)")
    db.sql("ALTER TABLE person DROP brief; INSERT INTO person VALUES (5, 'Riga', 1)")
    ahead.catch_up()
    versions = registry.versions(subject)
    behind.catch_up()

    def inserts(sidecar):
        return [record.raw_value for record in sidecar.records("person") if record.op == "I"]

    assert registry.versions(subject) == versions
    assert [value[6:] for value in inserts(behind)] == [value[6:] for value in inserts(ahead)]
    names = [list(by_column(behind.decoder.message(value).after))[1:] for value in inserts(behind)]
    assert names == [["nick", "city"], ["city"], ["town", "nick"], ["town", "nick", "brief"], ["town", "nick"]]
    assert fields_of(ahead.decoder.message(inserts(ahead)[-1]).after.DESCRIPTOR).endswith(
        "brief=5 optional Int32Value deprecated"
    )


def test_a_key_keeps_its_bytes_until_it_really_changes(db, registry, sidecar):
    db.sql("CREATE TABLE ticket (id int PRIMARY KEY, code text NOT NULL)")
    sidecar.catch_up()
    db.sql("INSERT INTO ticket VALUES (7, 'a'), (0, 'b')")
    db.sql("ALTER TABLE ticket ALTER id TYPE bigint; ALTER TABLE ticket RENAME id TO number")
    db.sql("INSERT INTO ticket VALUES (5000000000, 'c'); DELETE FROM ticket WHERE number < 10")
    sidecar.catch_up()
    assert sidecar.fold("ticket") == {(5000000000,): {"number": 5000000000, "code": "c"}}
    assert {record.raw_key[6:] for record in sidecar.raw_records("ticket") if not record.raw_value} == {
        b"",
        b"\x08\x07",
    }
    assert registry.versions(f"{sidecar.topic('ticket')}-key") == [1]

    db.sql("ALTER TABLE ticket DROP CONSTRAINT ticket_pkey, ADD PRIMARY KEY (code); INSERT INTO ticket VALUES (1, 'd')")
    assert "key of table public.ticket has changed" in sidecar.catch_up(expect=1).stderr
    assert registry.versions(f"{sidecar.topic('ticket')}-key") == [1]


AWKWARD = [
    "net.eur",
    "net_eur",
    "netEur",
    "2nd",
    "_2nd",
    "größe",
    'a"b',
    "a\\b\n",
    "message",
    "ID",
    "x_v2",
    "[x]",
    "_",
    "google",
    "a#3",
]


def test_awkward_names_are_valid_distinct_stable_and_recoverable(db, kafka, registry, make_sidecar):
    columns = ", ".join('"' + name.replace('"', '""') + '" int' for name in AWKWARD)
    db.sql(f'CREATE TABLE "Price List" (id int PRIMARY KEY, {columns})')
    db.sql(f'INSERT INTO "Price List" VALUES ({", ".join(map(str, range(len(AWKWARD) + 1)))})')
    sidecar = make_sidecar(ONE_PARTITION)
    sidecar.catch_up()
    (topic,) = kafka.topics(f"{sidecar.name}.public.")
    row = sidecar.decoder.message(read_raw(kafka, topic)[-1].raw_value).after
    assert by_column(row) == db.rows('SELECT * FROM "Price List"')[0]
    assert live_fields(row.DESCRIPTOR)["net_eur"].name == "net_eur"

    db.sql('ALTER TABLE "Price List" DROP net_eur')
    sidecar.command("drop", "--yes")
    later = compile_schema(sidecar.command("schema", "public.Price List").stdout)().after.DESCRIPTOR
    assert [(field.name, field.number) for field in later.fields] == [
        (field.name, field.number) for field in row.DESCRIPTOR.fields
    ]
