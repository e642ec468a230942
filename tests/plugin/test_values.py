"""Every value is the database's, in a standard encoder's bytes, from the plugin and from the sidecar's readers."""

import datetime
import decimal
import math
import struct
from pathlib import Path

import psycopg
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from google.type.date_pb2 import Date
from plugin_client import create_slot, only, peek, row_class

from rig.downloads import ROOT
from rig.process import output_of

RANDOM_ROWS = 150
SIGNED = "(random() - 0.5)"
WORDS = """(SELECT string_agg(substr('"\\,{} \naé€😀', 1 + floor(random() * 11)::int, 1), '')
            FROM generate_series(0, n % 140))"""

# For each type: its hard cases, and an expression for a random value in row n.
TYPES = {
    "bool": (["t", "f"], "random() < 0.5"),
    "int2": (["-32768", "32767", "0"], f"{SIGNED} * 60000"),
    "int4": (["-2147483648", "2147483647", "0"], f"{SIGNED} * 2 ^ (n % 32)"),
    "int8": (["-9223372036854775808", "9223372036854775807", "0"], f"{SIGNED} * 2 ^ (n % 64)"),
    "oid": (["0", "4294967295"], "(random() * 4e9)::int8"),
    "float4": (
        ["NaN", "-NaN", "Infinity", "-Infinity", "-0", "0", "1e-45", "3.4028235e38"],
        f"{SIGNED} * 10 ^ (n % 60 - 30)",
    ),
    "float8": (
        ["NaN", "-NaN", "-Infinity", "-0", "0", "5e-324", "1.7976931348623157e308"],
        f"{SIGNED} * 10 ^ (4 * n - 300)",
    ),
    "numeric": (
        [
            "NaN",
            "Infinity",
            "-Infinity",
            "0",
            "0.000",
            "1e4",
            "1e-4",
            "-1e-300",
            "1e255",
            "1e256",
            "1e-16383",
            "1e131071",
            "9" * 1000 + "." + "1" * 999,
        ],
        f"round({SIGNED}::numeric * 10::numeric ^ (n % 40 - 15), n % 70)",
    ),
    "numeric(12,2)": (["0", "-0.01", "9999999999.99"], f"{SIGNED} * 10 ^ (n % 10)"),
    "money": (["0", "-0.01", "-92233720368547758.08", "92233720368547758.07"], f"({SIGNED} * 10 ^ (n % 17))::numeric"),
    "bytea": (["", "\\x00", "\\x5c22"], "decode(repeat(md5(n::text), n % 12), 'hex')"),
    "text": (["", "NULL", " ", "x" * 126, "x" * 127, "x" * 128, "é" * 20000], WORDS),
    "varchar(200)": (["", "null"], WORDS),
    "char(5)": (["", "é"], "n::text"),
    "name": (["", "é" * 31], "md5(n::text)"),
    '"char"': (["a", "", "\\"], "chr(32 + n % 90)"),
    "uuid": (["00000000-0000-0000-0000-000000000000"], "md5(n::text)"),
    "json": (["null", '{"a":  1, "a": 2}'], f"to_json({WORDS})"),
    "jsonb": (["null", '{"b": [1.50, 1e30, {}], "a": "\\u00e9"}'], f"jsonb_build_object({WORDS}, random())"),
    "date": (
        [
            "infinity",
            "-infinity",
            "4714-11-24 BC",
            "0001-12-31 BC",
            "0001-01-01",
            "9999-12-31",
            "10000-01-01",
            "5874897-12-31",
        ],
        "date '2000-01-01' + (random() * 5e6 - 1e6)::int",
    ),
    "timestamp": (
        [
            "infinity",
            "-infinity",
            "4714-11-24 BC",
            "0001-12-31 23:59:59.999999 BC",
            "0001-01-01",
            "epoch",
            "2000-02-29",
        ],
        "timestamp '2000-01-01' + (random() * 5e6 - 1e6) * interval '1 day'",
    ),
    "timestamptz": (
        [
            "9999-12-31 23:59:59.999999+00",
            "10000-01-01 00:00+00",
            "294276-12-31 23:59:59.999999+00",
            "1969-12-31 23:59:59.9+00",
            "0044-03-15 01:02:03.04+00 BC",
            "-infinity",
        ],
        f"timestamptz 'epoch' + {SIGNED} * interval '2000000 hours'",
    ),
    "time": (
        ["00:00", "24:00", "23:59:59.999999"],
        "time '00:00' + round(random()::numeric * 86399, n % 7) * interval '1 s'",
    ),
    "timetz": (
        ["24:00-15:59:59", "00:00+15:59", "12:00+00", "12:00:00.01+01:00:01"],
        "format('10:00:0%s-0%1$s:%1$s0', n % 6)",
    ),
    "interval": (
        ["0", "-0.000001 s", "1 year", "-11 mons", "2147483647 days", "-178000000 years", "2000000000 hours", "-1 min"],
        f"make_interval(0, ({SIGNED} * 30)::int, 0, n % 3 - 1, 0, 0, round(({SIGNED} * 10 ^ (n % 7))::numeric, n % 5))",
    ),
    "mood": (["", "so, é"], "'glad'"),
    "price": (["1.5"], "random() * 100"),
    "reading": (["(,,,)"], f"ROW({WORDS}, timestamptz 'epoch', interval '1 day', random())"),
    "daterange": (["empty", "(,)"], "daterange('2030-01-01', date '2030-01-01' + n)"),
    "int4multirange": (["{}", "{[1,2),[5,9)}"], "int4multirange(int4range(0, n))"),
    "inet": (["::1", "10.0.0.0/8"], "inet '10.0.0.0' + n"),
    "box": (["(1,1),(0,0)"], "box(point(random(), n), point(0, 0))"),
    "varbit": (["", "101"], "n::bit(9)"),
    "tsvector": (["a:1 'b c'"], "to_tsvector('simple', md5(n::text))"),
    "regclass": (["pg_class", "reading"], "'reading'"),
    "hstore": (["", "a=>NULL"], f"hstore({WORDS}, n::text)"),
    "citext": (["", "MiXed"], WORDS),
}
DEFINITIONS = """
    CREATE EXTENSION hstore; CREATE EXTENSION citext;
    CREATE TYPE mood AS ENUM ('glad', '', 'so, é');
    CREATE DOMAIN amount AS numeric(6, 3); CREATE DOMAIN price AS amount;
    CREATE TYPE reading AS (note text, at timestamptz, length interval, ratio float8);
    CREATE FUNCTION not_its_text(mood) RETURNS text LANGUAGE sql RETURN 'wrong';
    CREATE CAST (mood AS text) WITH FUNCTION not_its_text(mood)
"""
UNUSUAL_SETTINGS = (
    "SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -3; SET bytea_output = escape"
)


@pytest.fixture(scope="module")
def encode_value(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encode_value")
    output_of(["protoc-c", f"--c_out={folder}", "cdcproto.proto"], cwd=ROOT / "proto")
    patterns = ["proto/*.c", "sidecar/base/error.c", "sidecar/base/memory.c"]
    patterns += ["sidecar/source/postgres/text_*.c", "sidecar/source/postgres/binary_row.c"]
    sources = [path for pattern in patterns for path in ROOT.glob(pattern)]
    sources += [Path(__file__).with_name("encode_value.c"), folder / "cdcproto.pb-c.c"]
    flags = ["-D_GNU_SOURCE", f"-I{ROOT}/proto", f"-I{ROOT}/sidecar", f"-I{folder}"]
    output_of(["cc", *flags, *sources, "-lprotobuf-c", "-o", folder / "encode_value"])
    return folder / "encode_value"


class Checker:
    """Compares what the slot holds for a table, whose first column is a rising id, with what SQL reads."""

    def __init__(self, db, encode_value):
        self.db, self.encode_value = db, encode_value
        self.slot = create_slot(db)
        self.encoding = db.value("SHOW server_encoding")
        settings = output_of([encode_value]).strip()
        self.link = psycopg.connect(db.url, options=settings, client_encoding=self.encoding).pgconn

    def texts(self, query, binary=False):
        result = self.link.exec_params(query.encode(), [], result_format=binary)
        assert not result.error_message
        return [[result.get_value(row, i) for i in range(result.nfields)] for row in range(result.ntuples)]

    def streamed(self, name):
        events = peek(self.db, self.slot, "include", f"public.{name}")
        return only("table", events)[0], only("change", events)

    def typmod_and_delimiter(self, table, column):
        return self.db.sql(
            """WITH RECURSIVE chain (type, typmod) AS (
                   SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = %s AND attnum = %s
                   UNION ALL SELECT greatest(typbasetype, typelem), typtypmod FROM chain JOIN pg_type ON oid = type)
               SELECT max(typmod), (SELECT typdelim::text FROM pg_type WHERE oid = %s) FROM chain""",
            [table.id, column.number, column.type_oid],
        )[0]

    def check_bytes(self, table, changes):
        prefixes = []
        for column in table.columns:
            bare = type(column).FromString(column.SerializeToString())
            bare.kind = bare.precision = bare.scale = 0
            prefixes.append(
                "{} {} {}".format(bare.SerializeToString().hex(), *self.typmod_and_delimiter(table, column))
            )
        names = [f"c{n}" for n in range(len(prefixes))]
        selected = [sql.decode() for _, sql, _ in self.encode(prefixes, "s", [[name.encode() for name in names]])]
        source = f"FROM {table.relation_sql} t ({', '.join(names)}) ORDER BY 1"
        self.check_rows(table, changes, prefixes, "t", self.texts(f"SELECT * {source}"))
        self.check_rows(
            table, changes, prefixes, "b", self.texts(f"SELECT {', '.join(selected)} {source}", binary=True)
        )

    def encode(self, prefixes, letter, rows):
        lines = [
            f"{prefix} {letter}{value.hex()}\n"
            for row in rows
            for prefix, value in zip(prefixes, row, strict=True)
            if value is not None
        ]
        for answer in output_of([self.encode_value, self.encoding], input="".join(lines)).splitlines():
            yield [bytes.fromhex(part) for part in answer.split(" ")]

    def check_rows(self, table, changes, prefixes, letter, rows):
        assert len(rows) == len(changes) > 0
        answers = self.encode(prefixes, letter, rows)
        for row, change in zip(rows, changes, strict=True):
            columns = [column for column, text in zip(table.columns, row, strict=True) if text is not None]
            described, fields, caveats = zip(*(next(answers) for _ in columns), strict=True)
            assert list(described) == [column.SerializeToString() for column in columns]
            assert b"".join(fields) == change.new_row, row
            assert b"".join(caveats) == type(change)(caveats=change.caveats).SerializeToString(), row
            standard = row_class(table).FromString(change.new_row)
            standard.DiscardUnknownFields()
            assert standard.SerializeToString() == change.new_row, row


@pytest.fixture
def checker(db, encode_value):
    checker = Checker(db, encode_value)
    yield checker
    checker.link.finish()


def as_truth(type_name):
    """SQL for the value v in a form that `matches` knows."""
    return {
        "float4": "encode(float4send(v), 'hex')",
        "float8": "encode(float8send(v), 'hex')",
        "bytea": "encode(v, 'hex')",
        "money": "v::numeric",
        "date": "extract(epoch FROM v)",
        "timestamp": "extract(epoch FROM v::date) + coalesce(extract(epoch FROM v::time), 0)",
        "timestamptz": "extract(epoch FROM v::date) + coalesce(extract(epoch FROM v::time), 0)",
    }.get(type_name, "v")


def matches(type_name, value, truth):
    if type_name in ("float4", "float8"):
        layout = ">f" if type_name == "float4" else ">d"
        (stored,) = struct.unpack(layout, bytes.fromhex(truth))
        return math.isnan(value) if math.isnan(stored) else struct.pack(layout, value).hex() == truth
    if type_name == "date":
        seconds = (datetime.date(value.year, value.month, value.day) - datetime.date(1970, 1, 1)).days * 86400
        return seconds == min(max(decimal.Decimal(truth), -62135596800), 253402214400)
    if type_name.startswith("timestamp"):
        seconds = value.seconds + decimal.Decimal(value.nanos).scaleb(-9)
        return seconds == min(max(decimal.Decimal(truth), -62135596800), decimal.Decimal("253402300799.999999"))
    return truth == {"bool": "ft"[value is True], "bytea": value.hex() if type_name == "bytea" else ""}.get(
        type_name, str(value)
    )


def fill(db, name, type_name, cases, random_value):
    """Each value as NOT NULL, as nullable, and in an array with another value and a NULL."""
    db.sql(f"CREATE TABLE {name} (id serial, plain {type_name} NOT NULL, nullable {type_name}, list {type_name}[])")
    values = f"""SELECT v::{type_name}, n FROM unnest(%s::text[]) WITH ORDINALITY cases (v, n) UNION ALL
                 SELECT ({random_value.replace("%", "%%")})::{type_name}, n FROM generate_series(1, {RANDOM_ROWS}) n"""
    arrays = """CASE n %% 5 WHEN 0 THEN '{}' WHEN 1 THEN ARRAY[v, NULL, lag(v) OVER ()] WHEN 2 THEN ARRAY[[v], [v]]
                WHEN 3 THEN array_fill(v, '{2,1,2}', '{-1,1,5}') ELSE ARRAY[v] END"""
    db.sql(f"INSERT INTO {name} (plain, nullable, list) SELECT v, v, {arrays} FROM ({values}) given (v, n)", [cases])


def check_type(checker, name, type_name):
    table, changes = checker.streamed(name)
    checker.check_bytes(table, changes)
    truth = as_truth(type_name)
    scalars = checker.texts(f"SELECT {truth} FROM (SELECT id, plain FROM public.{name}) t (id, v) ORDER BY id")
    elements = checker.texts(
        f"""SELECT {truth} FROM (SELECT id, unnest(list), generate_series(1, cardinality(list))
                                 FROM public.{name}) t (id, v, i) ORDER BY id, i"""
    )
    rows = [row_class(table).FromString(change.new_row) for change in changes]
    decoded = []
    for row, (expected,) in zip(rows, scalars, strict=True):
        assert matches(type_name, row.c2, expected.decode()), (type_name, row.c2, expected)
        assert matches(type_name, getattr(row.c3, "value", row.c3), expected.decode())
        items = list(row.c4.values)
        for index in row.c4.null_indexes:
            items.insert(index, None)
        decoded += items
    for item, (expected,) in zip(decoded, elements, strict=True):
        assert item is None if expected is None else matches(type_name, item, expected.decode())


def test_every_type(db, checker):
    db.sql(DEFINITIONS)
    db.sql("SELECT setseed(0.25)")
    types = dict(TYPES)
    if db.server.major >= 15:
        types["numeric(2,-3)"] = (["0", "-99000"], "n * 100")
    if db.server.major >= 17:
        types["interval"] = (["infinity", "-infinity", *TYPES["interval"][0]], TYPES["interval"][1])
    for number, (type_name, (cases, random_value)) in enumerate(types.items()):
        fill(db, f"t{number}", type_name, cases, random_value)
    db.sql(UNUSUAL_SETTINGS)
    for number, type_name in enumerate(types):
        check_type(checker, f"t{number}", type_name)


@pytest.mark.slow
def test_postgis(db, checker):
    if not db.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'postgis'"):
        # tests/packages.sh installs it for Debian's server, but not for those from conda-forge.
        assert not db.server.bin.is_relative_to("/usr/lib/postgresql"), "PostGIS is missing: run tests/packages.sh test"
        pytest.skip(f"PostGIS is not installed for the server in {db.server.bin}")
    db.sql("CREATE EXTENSION postgis")
    fill(db, "t", "geometry", ["POINT EMPTY", "SRID=4326;LINESTRING(0 0, 1 1)"], "ST_Buffer(ST_Point(n, random()), 1)")
    check_type(checker, "t", "geometry")
    assert [table.name for table in only("table", peek(db, checker.slot))] == ["t"]


def test_the_widest_table(db, checker):
    db.sql(f"CREATE TABLE t ({', '.join(f'c{n} int2 DEFAULT {n}' for n in range(1600))})")
    db.sql("INSERT INTO t DEFAULT VALUES")
    table, (change,) = checker.streamed("t")
    row = row_class(table).FromString(change.new_row)
    assert [value.value for _, value in row.ListFields()] == list(range(1600))


def test_clamped_keys_keep_their_values(db, checker):
    db.sql("CREATE TABLE t (day date, moment timestamp, PRIMARY KEY (day, moment))")
    db.sql("INSERT INTO t VALUES ('0044-03-15 BC', '10000-01-01 00:00:00.5'), ('infinity', '-infinity'); DELETE FROM t")
    _, (finite, infinite, deleted, _) = checker.streamed("t")
    assert [caveat.key_form for caveat in finite.caveats] == [
        Date(year=-43, month=3, day=15).SerializeToString(),
        Timestamp(seconds=253402300800, nanos=500000000).SerializeToString(),
    ]
    assert Date.FromString(infinite.caveats[0].key_form).year == 2**31 - 1
    assert [(caveat.key_form, caveat.in_old_row) for caveat in deleted.caveats] == [
        (caveat.key_form, True) for caveat in finite.caveats
    ]


def test_a_value_that_cannot_be_printed_does_not_stop_the_stream(db, checker):
    db.sql("CREATE TYPE mood AS ENUM ('glad', 'gone'); CREATE TYPE boxed AS (feeling mood)")
    db.sql("CREATE TABLE t (id int NOT NULL, feeling mood, inside boxed, several mood[], last int NOT NULL)")
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'gone', ROW('gone'), '{glad,gone}', 2)")
    # People do this, for want of a way to drop a label.
    db.sql("DELETE FROM pg_enum WHERE enumlabel = 'gone'")
    db.sql("UPDATE t SET id = 3")
    table, (_, update) = checker.streamed("t")
    assert row_class(table).FromString(update.new_row) == row_class(table)(c1=3, c5=2)
    assert [(caveat.column, caveat.kind) for caveat in update.caveats if not caveat.in_old_row] == [
        (2, 3),
        (3, 3),
        (4, 3),
    ]


SERVERS_CONVERSION = """CREATE FUNCTION utf8(word bytea, encoding name) RETURNS bytea LANGUAGE plpgsql AS $$
    BEGIN RETURN convert(word, encoding, 'UTF8'); EXCEPTION WHEN data_exception THEN RETURN NULL; END $$"""
EUC_PAIRS = [bytes([first, second]) for first in range(0xA1, 0xFF, 5) for second in range(0xA1, 0xFF, 9)]
SAMPLES = {
    **{
        name: [bytes([0x61, byte]) for byte in range(0x80, 0x100)] for name in ["LATIN1", "WIN1252", "WIN1258", "KOI8R"]
    },
    "EUC_JP": [*EUC_PAIRS, b"\x8e\xb1", b"\x8f\xb0\xa1", b"\\~"],
    "EUC_KR": EUC_PAIRS,
    "SQL_ASCII": [
        b"\xc3\xa9",
        b"\xf6",
        b"a\xe2\x82",
        b"\xed\xa0\x80",
        b"\xc0\x80",
        b"\xf4\x90\x80\x80",
        b"\xef\xbf\xbd",
    ],
}


@pytest.mark.parametrize("encoding", SAMPLES)
def test_other_encodings(make_database, encode_value, encoding):
    db = make_database(encoding=encoding)
    checker = Checker(db, encode_value)
    db.sql("CREATE TABLE t (id serial, word text NOT NULL, words text[])")
    insert = "INSERT INTO t (word, words) SELECT w, ARRAY[w, 'a b'] FROM unnest(%s) b, convert_from(b, %s) w"
    db.sql(insert, [SAMPLES[encoding], encoding])
    db.sql(SERVERS_CONVERSION)
    expectations = db.sql("SELECT utf8(b, %s) FROM unnest(%s) b", [encoding, SAMPLES[encoding]])
    table, changes = checker.streamed("t")
    checker.check_bytes(table, changes)
    checker.link.finish()
    keys = set()
    for stored, change, (expected,) in zip(SAMPLES[encoding], changes, expectations, strict=True):
        word = row_class(table).FromString(change.new_row).c2
        if "\ufffd" in word and word.encode() != stored:
            assert expected is None
            assert [caveat.column for caveat in change.caveats] == [2, 3]
            assert change.caveats[0].exact == stored.hex()
        elif expected is not None:
            assert word.encode() == expected, stored
        keys.add(change.caveats[0].key_form.decode() if change.caveats else word)
    assert len(keys) == len(changes)


def test_names_and_patterns_in_another_encoding(make_database):
    db = make_database(encoding="LATIN1")
    slot = create_slot(db)
    db.sql('CREATE TABLE "größe" ("é" int); INSERT INTO "größe" VALUES (1)')
    db.sql("INSERT INTO \"größe\" SELECT 2 FROM pg_logical_emit_message(true, 'ö', '')")
    events = peek(db, slot, "include", "*.grö?e", "message_prefix", "ö")
    (table,) = only("table", events)
    assert (table.name, table.columns[0].name, only("message", events)[0].prefix) == ("größe", "é", "ö")


def test_every_server_encoding_converts_as_the_server_does(db, encode_value):
    db.sql(SERVERS_CONVERSION)
    slot = create_slot(db)
    db.sql("CREATE TABLE t (word text NOT NULL); INSERT INTO t VALUES ('')")
    (table,) = only("table", peek(db, slot))
    column, row = table.columns[0].SerializeToString().hex(), row_class(table)
    names = {name for (name,) in db.sql("SELECT pg_encoding_to_char(n) FROM generate_series(0, 34) n")}
    differing = []
    for encoding in sorted(names - {"SQL_ASCII", "MULE_INTERNAL", ""}):
        if encoding.startswith(("EUC", "UTF")):
            words = [bytes([first, second]) for first in range(0xA1, 0xFF) for second in range(0xA1, 0xFF)]
        else:
            words = [bytes([byte]) for byte in range(0x80, 0x100)]
        answers = output_of([encode_value, encoding], input="".join(f"{column} -1 , x{word.hex()}\n" for word in words))
        expectations = db.sql("SELECT utf8(b, %s) FROM unnest(%s) b", [encoding, words])
        for word, answer, (expected,) in zip(words, answers.splitlines(), expectations, strict=True):
            if expected is not None and row.FromString(bytes.fromhex(answer.split(" ")[1])).c1.encode() != expected:
                differing.append((encoding, word.hex()))
    # glibc gives the full-width forms of the overline and the yen sign.
    assert differing == [("EUC_JIS_2004", "a1b1"), ("EUC_JIS_2004", "a1ef")]
