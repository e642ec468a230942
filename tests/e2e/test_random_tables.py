"""Random tables, values and DDL, end to end. RANDOM_TABLES_SEED picks another run."""

import os
import random
import struct

import psycopg
import pytest
from google.protobuf import empty_pb2
from google.protobuf.unknown_fields import UnknownFieldSet
from oracle import Oracle, by_column, live_fields
from psycopg.sql import SQL, Identifier, Literal

from rig.readers import plain, schema_id

NAMES = ["a", "A", "a_", "a_v2", "b", "b.c", "b_c", "bC", "1st", "näme", 'q"', "option", "meta", "d", "e", "f"]


def number(bits):
    return lambda rng: rng.choice(
        [0, -(2**bits), 2**bits - 1, rng.randrange(-(2**bits), 2**bits) >> rng.randrange(bits)]
    )


def real(code):
    size = struct.calcsize(code)
    specials = ["NaN", "Infinity", "-Infinity", "-0", "0"]
    return lambda rng: rng.choice(
        [rng.choice(specials), struct.unpack(code, rng.randbytes(size))[0], rng.randrange(9999) / 8]
    )


def digits(rng, most):
    return "".join(rng.choices("0123456789", k=rng.randint(1, most)))


def text(rng):
    return "".join(
        rng.choices(['"', "\\", ",", "{", "\n", " ", "NULL", "é", "😀", "a", "'", "\x01"], k=rng.choice([0, 1, 5, 200]))
    )


def clock(rng):
    return f"{rng.randrange(24)}:{rng.randrange(60)}:{rng.randrange(60)}.{digits(rng, 6)}"


def moment(time):
    def make(rng):
        year, era = rng.choice([(rng.randint(1, 9999), ""), (2030, ""), (1969, ""), (44, " BC"), (20250, "")])
        return rng.choice(
            ["infinity", "-infinity", *[f"{year:04}-{rng.randint(1, 12)}-{rng.randint(1, 28)} {time(rng)}{era}"] * 8]
        )

    return make


TYPES = {
    "smallint": number(15),
    "int": number(31),
    "bigint": number(63),
    "real": real("f"),
    "float8": real("d"),
    "bool": lambda rng: rng.random() < 0.5,
    "bytea": lambda rng: "\\x" + rng.randbytes(rng.choice([0, 3, 300])).hex(),
    "text": text,
    "numeric": lambda rng: rng.choice(
        ["NaN", "-Infinity", f"-{digits(rng, 500)}.{digits(rng, 500)}", f"0.{digits(rng, 9)}"]
    ),
    "numeric(12,2)": lambda rng: f"{digits(rng, 9)}.{digits(rng, 2)}",
    "money": lambda rng: f"-{digits(rng, 12)}.{digits(rng, 2)}",
    "date": moment(lambda rng: ""),
    "timestamp": moment(clock),
    "timestamptz": moment(lambda rng: clock(rng) + "+05:30"),
    "time": lambda rng: rng.choice(["24:00", clock(rng)]),
    "timetz": lambda rng: clock(rng) + rng.choice(["+00", "-03:30", "+01:02:03"]),
    "interval": lambda rng: f"{rng.randint(-30, 30)} mon {rng.randint(-9, 9)} days {rng.choice('+-')}{clock(rng)}",
    "uuid": lambda rng: rng.randbytes(16).hex(),
    "jsonb": lambda rng: rng.choice(["null", '{"k": [1.50, "\\u00e9"]}']),
    "inet": lambda rng: f"10.0.{rng.randrange(256)}.1/24",
    "int4range": lambda rng: rng.choice(["empty", f"[1,{rng.randint(2, 99)})"]),
    "mood": lambda rng: rng.choice(["ok", "so, so"]),
}
WIDER = {"smallint": "int", "int": "bigint", "real": "float8", "int[]": "bigint[]"}


def random_value(rng, kind):
    if not kind.endswith("[]"):
        return str(TYPES[kind](rng))

    def element():
        value = random_value(rng, kind[:-2]).replace("\\", "\\\\").replace('"', '\\"')
        return "NULL" if rng.random() < 0.2 else f'"{value}"'

    return rng.choice(
        ["{}", f"{{{element()}}}", f"[-1:0]={{{element()},{element()}}}", f"{{{{{element()}}},{{{element()}}}}}"]
    )


class Table:
    """Changes a table at random, and notes for each new row which column, by identity, bore each name."""

    def __init__(self, db, rng, name):
        self.db, self.rng, self.name = db, rng, name
        self.columns = {}  # name: [identity, type, nullable]
        self.born = 0
        self.inserts = []
        db.sql(f"CREATE TABLE {name} (id int PRIMARY KEY)")
        for _ in range(5):
            self.add()

    def alter(self, template, *names):
        self.db.session.execute(SQL(f"ALTER TABLE {self.name} {template}").format(*map(Identifier, names)))

    def unused_name(self):
        return self.rng.choice([name for name in NAMES if name not in self.columns])

    def random_type(self):
        return self.rng.choice([*TYPES, "int", "int", "real"]) + self.rng.choice(["", "", "", "[]"])

    def add(self):
        name, kind, nullable = self.unused_name(), self.random_type(), self.rng.random() < 0.5
        default = Literal(random_value(self.rng, kind)).as_string().replace("{", "{{").replace("}", "}}")
        self.alter(f"ADD {{}} {kind}" + ("" if nullable else f" NOT NULL DEFAULT {default}"), name)
        self.alter("ALTER {} DROP DEFAULT", name)
        self.born += 1
        self.columns[name] = [self.born, kind, nullable]

    def change(self):
        name = self.rng.choice(list(self.columns))
        column = self.columns[name]
        match self.rng.choice(["add", "drop", "rename", "null", "null", "widen", "widen", "retype"]):
            case "add" if len(self.columns) < 10:
                self.add()
            case "drop" if len(self.columns) > 2:
                self.alter("DROP {}", name)
                del self.columns[name]
            case "rename":
                new_name = self.unused_name()
                self.alter("RENAME {} TO {}", name, new_name)
                self.columns[new_name] = self.columns.pop(name)
            case "null":
                try:
                    self.alter(f"ALTER {{}} {'SET' if column[2] else 'DROP'} NOT NULL", name)
                    column[2] = not column[2]
                except psycopg.errors.NotNullViolation:
                    pass
            case "widen":
                column[1] = WIDER.get(column[1], "text")
                self.alter(f"ALTER {{}} TYPE {column[1]}", name)
            case _:
                column[1:] = self.random_type(), True
                self.alter(f"ALTER {{0}} DROP NOT NULL, ALTER {{0}} TYPE {column[1]} USING NULL", name)

    def insert(self):
        row = {"id": len(self.inserts)}
        for name, (_, kind, nullable) in self.columns.items():
            row[name] = None if nullable and self.rng.random() < 0.2 else random_value(self.rng, kind)
        names, values = SQL(", ").join(map(Identifier, row)), SQL(", ").join(map(Literal, row.values()))
        self.db.session.execute(SQL(f"INSERT INTO {self.name} ({{}}) VALUES ({{}})").format(names, values))
        identities = {"id": 0} | {name: column[0] for name, column in self.columns.items()}
        self.inserts.append((Oracle(self.db, self.name), identities))


def wire_fields(data):
    return {field.field_number: field.data for field in UnknownFieldSet(empty_pb2.Empty.FromString(data))}


def check_inserts(sidecar, table, records):
    """Every value is the database's, and no number ever carries two columns."""
    owners = {}
    inserts = [
        (record, change) for record in records if (change := sidecar.decoder.message(record.raw_value)).meta.op == "I"
    ]
    for (record, change), (oracle, identities) in zip(inserts, table.inserts, strict=True):
        oracle.check(by_column(change.after), plain(change.meta)["caveats"])
        fields = live_fields(change.after.DESCRIPTOR)
        for name, identity in identities.items():
            assert owners.setdefault(fields[name].number, identity) == identity
        for number in wire_fields(wire_fields(record.raw_value[6:])[3]):
            assert owners.get(number) in [*identities.values(), None], f"field {number} is of a dropped column"
    # Each earlier consumer can parse the newest record.
    for version in {schema_id(record.raw_value) for record in records}:
        assert sidecar.decoder.message(records[-1].raw_value, version).after.id < len(table.inserts)


def last_rows(records):
    return {record.raw_key[6:]: wire_fields(record.raw_value[6:])[3] for record in records}


FIRST_SEED = int(os.environ.get("RANDOM_TABLES_SEED", "1"))


@pytest.mark.parametrize(
    ("seed", "strict"), [(FIRST_SEED, False), pytest.param(FIRST_SEED + 1, True, marks=pytest.mark.slow)]
)
def test_values_and_numbers_hold(db, registry, make_sidecar, seed, strict):
    rng = random.Random(seed)
    db.sql("CREATE TYPE mood AS ENUM ('ok', 'so, so')")
    tables = [Table(db, rng, f"t{index}") for index in range(4)]
    defaults = {"partitions": 1, "nullability": "optional" if strict else "wrappers"}
    stream = make_sidecar({"defaults": defaults})
    stream.command("check", "--register")
    same_subjects = {"defaults": defaults | {"subject": f"{stream.name}.{{schema}}.{{table}}-value"}}
    behind = make_sidecar(same_subjects)
    behind.catch_up()
    for table in tables if strict else []:
        registry.set_compatibility("BACKWARD_TRANSITIVE", f"{stream.topic(table.name)}-value")
    for _ in range(2):
        stream.catch_up()
        for table in tables * 6:
            table.change()
            table.insert()
            table.insert()
    stream.catch_up()
    stream.command("verify")
    for table in tables:
        db.sql(f"UPDATE {table.name} SET id = id")
    stream.catch_up()

    # One pipeline replays it all with state from the start; another, with none, reads the rows over SQL.
    snapshot = make_sidecar(same_subjects)
    versions = [registry.versions(f"{stream.topic(table.name)}-value") for table in tables]
    behind.catch_up()
    snapshot.catch_up()
    assert [registry.versions(f"{stream.topic(table.name)}-value") for table in tables] == versions
    for table in tables:
        records = stream.raw_records(table.name)
        check_inserts(stream, table, records)
        assert last_rows(snapshot.raw_records(table.name)) == last_rows(records)
        assert last_rows(behind.raw_records(table.name)) == last_rows(records)
