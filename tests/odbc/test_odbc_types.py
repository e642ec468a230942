"""Each database's types arrive whole. Expected values are what its own client reads."""

import datetime
from decimal import Decimal

from odbc.topics import records

UTC = datetime.UTC
LONG = "é😀\r\n'" * 5000


def published(db, make_sidecar, **source):
    sidecar = make_sidecar(db.config(poll_ms=60000, **source))
    sidecar.catch_up()
    return {record.key["id"]: record.value for record in records(sidecar, "t")}


def as_published(value):
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    return value


def caveats(value):
    return {caveat["column"]: (caveat["kind"], caveat["exact"]) for caveat in value["meta"]["caveats"]}


def test_postgresql_gives_the_same_rows_as_the_plugin(postgresql, db, make_sidecar):
    db.sql(
        """CREATE TABLE t (id int PRIMARY KEY, small smallint, big bigint, f real, d float8, n numeric, n2 decimal(9,2),
           z timestamptz, m timestamp, day date, tm time, b bool, s text, v varchar(5), c char(3), bin bytea, j jsonb,
           u uuid, span interval, cash money, o oid, net inet)"""
    )
    db.sql(
        """INSERT INTO t VALUES (1, -32768, -9223372036854775808, 1.2345678, 0.1::float8 + 0.2, 1e-40, -0.50,
           '2024-10-27 02:30:00.000001+02', '1969-12-31 23:59:59.5', '2000-02-29', '23:59:59.25', false, %s,
           '😀😀😀😀😀', 'a', %s, '{"a": 1}', gen_random_uuid(), '1 day 2 s', -1234.5, 4294967295, '::1')""",
        [LONG, bytes(range(256)) * 40],
    )
    db.sql("INSERT INTO t (id) SELECT generate_series(2, 300)")
    db.sql("UPDATE t SET s = repeat('y', 400 + id), bin = '', v = '', b = true WHERE id > 3")
    db.sql(
        """UPDATE t SET f = 'NaN', d = '-Infinity', n = 'NaN', m = 'infinity', z = '12345-01-01 00:00Z',
           day = '0044-03-15 BC' WHERE id = 3"""
    )
    db.sql(f"ALTER DATABASE {db.name} SET timezone = 'Asia/Kathmandu'")
    native = make_sidecar()
    native.catch_up()
    found = published(postgresql, make_sidecar)

    assert found[1]["after"]["s"] == LONG
    assert {key: repr(value["after"]) for key, value in found.items()} == {
        record.key["id"]: repr(record.after) for record in native.records("t")
    }
    assert caveats(found[3])["m"] == ("clamped", "infinity")
    assert caveats(found[3])["day"] == ("clamped", "0044-03-15 BC")


def test_mariadb(mariadb, make_sidecar):
    mariadb.sql(
        """CREATE TABLE t (id int unsigned PRIMARY KEY, tiny tinyint, d double, n decimal(30, 10), m datetime(6),
           z timestamp(3) NULL, day date, y year, e enum('b', 'a'), v varchar(5), s longtext, bin longblob,
           big bigint unsigned, f float, bits bit(9), span time)""",
        "CREATE TABLE narrow (e enum('b', 'a', 'c'), id int, v varchar(3), bin varbinary(3), PRIMARY KEY (e, id))",
        "INSERT INTO narrow SELECT 1 + seq % 3, seq, IF(seq % 5, '😀😀😀', NULL), x'00ff00' FROM seq_1_to_600",
    )
    with mariadb.transaction() as cursor:
        cursor.execute(
            """INSERT INTO t VALUES (4294967295, -128, 0.1e0 + 0.2e0, -0.5, '1969-12-31 23:59:59.000001',
               '2024-01-01 10:00:00.5', '2000-02-29', 2024, 'a', '😀😀😀😀😀', %s, %s, 18446744073709551615, 1.2345678,
               257, '-100:00:00')""",
            [LONG, bytes(range(256)) * 40],
        )
        cursor.execute("INSERT INTO t (id, m, day, v, bin) VALUES (1, '0000-00-00', '2020-00-00', '', '')")
    sidecar = make_sidecar(mariadb.config(poll_ms=60000, batch_rows=300))
    sidecar.catch_up()
    found = {record.key["id"]: record.value for record in records(sidecar, "t")}

    (stored,) = mariadb.rows("SELECT *, CAST(f AS DOUBLE) AS exact, UNIX_TIMESTAMP(z) AS epoch FROM t WHERE id > 1")
    own_forms = {"big": str(stored["big"]), "f": stored.pop("exact"), "bits": 257, "span": "-100:00:00"}
    own_forms["z"] = datetime.datetime.fromtimestamp(float(stored.pop("epoch")), UTC)
    assert found[stored["id"]]["after"] == {name: as_published(value) for name, value in stored.items()} | own_forms
    assert (found[1]["after"]["v"], found[1]["after"]["bin"], found[1]["after"]["s"]) == ("", b"", None)
    assert caveats(found[1]) == {"m": ("clamped", "0000-00-00 00:00:00.000000"), "day": ("clamped", "2020-00-00")}
    narrow = sorted((record.after for record in records(sidecar, "narrow")), key=lambda row: row["id"])
    assert narrow == mariadb.rows("SELECT * FROM narrow ORDER BY id")


def test_sqlite(sqlite, make_sidecar):
    sqlite.sql(
        "CREATE TABLE t (id int PRIMARY KEY, d real, v varchar(3), bin blob, n decimal(5,2), m datetime, b bool, x)"
    )
    rows = [
        (2**63 - 1, 0.1 + 0.2, LONG, bytes(range(256)) * 40, 1e21, "2024-01-01T10:00:00.25+02:00", True, 5),
        (0, None, "", b"", 1.5, "2024-01-01", False, "text"),
    ]
    with sqlite.transaction() as cursor:
        cursor.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        cursor.execute("INSERT INTO t (id, v) VALUES (1, CAST(x'61ff' AS text))")
    found = published(sqlite, make_sidecar)

    for key, real, text, blob, number, moment, flag, anything in rows:
        converted = [as_published(datetime.datetime.fromisoformat(moment)), flag, str(anything)]
        row = found[key]["after"]
        assert Decimal(row["n"]) == Decimal(str(number)) and "e" not in row.pop("n")
        assert list(row.values()) == [key, real, text, blob, *converted]
    assert (found[1]["after"]["v"], caveats(found[1])) == ("a\ufffd", {"v": ("clamped", "61ff")})
