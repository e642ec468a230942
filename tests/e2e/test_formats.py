"""Every format, layout and image mode, over all types and a run of DDL, read back by other people's readers."""

import base64
import datetime
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from format_readers import Readers, read_csv, read_json, view
from oracle import Oracle

from rig import read_raw

FORMATS = {
    "protobuf": {"format": "protobuf"},
    "avro": {"format": "avro"},
    "avrojson": {"format": "avro", "avro": {"encoding": "json"}},
    "json": {"format": "json"},
    "jsonschema": {"format": "json", "json": {"schema": True}},
    "csv": {"format": "csv"},
}
LAYOUTS = ["nested", "flat", "generic", "wrapper"]
PAYLOADS = {"after": "nested", "both": "flat", "separate": "generic"}  # by image mode
WRAPPER_SCHEMA = json.dumps(
    {
        "type": "record",
        "name": "Change",
        "fields": [{"name": name, "type": "string"} for name in ["position", "table", "op", "payload"]],
    }
)

COLUMNS = """id int PRIMARY KEY, gone int NOT NULL, named text, grows int, loosens int NOT NULL, turns int NOT NULL,
    big bigint, r real, d float8, yes bool, raw bytea, note text, n numeric, fee numeric(12,2), vast numeric(40,5),
    cash money, day date, at timestamptz, wall timestamp, hour time, span interval, token uuid, doc jsonb,
    ints int[], words text[], days date[], blobs bytea[]"""
ROWS = r"""
    (1, 1, 'a', 1, 1, 1, 9007199254740993, 0.1, 1e-310, true, '\x00ff22', E'say "a,b";\r\n\t\x01 \\ é😀',
     0.000100, -0.05, -12345678901234567890123456789012345.00001, 12.34, '1969-12-31',
     '2030-01-02 03:04:05.678901+01',
     '0001-01-01 00:00:00.5', '23:59:59.999999', '1 mon -3 days 00:00:00.25', md5('x')::uuid, '{"k": "\""}',
     '{{1,NULL},{-3,4}}', '[0:2]={"a,\"b",NULL,""}', '{2030-01-02}', '{"\\x01"}'),
    (2, 0, '', 0, 0, 0, -9223372036854775808, 'NaN', '-0', false, '', '', 'NaN', 'NaN', 0, 0, 'infinity',
     '0044-03-15 12:00+00 BC', '-infinity', '24:00', '0', NULL, 'null', '{}', '{}', '{NULL}', '{}'),
    (3, 3, NULL, NULL, 3, 3, NULL, '-Infinity', 'Infinity', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
     NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
DDL = """ALTER TABLE {0} DROP gone, ADD late text, ALTER grows TYPE bigint, ALTER loosens DROP NOT NULL,
    ALTER turns TYPE text, ALTER fee TYPE numeric(14,2); ALTER TABLE {0} RENAME named TO renamed"""


@pytest.fixture(scope="module")
def readers(registry):
    with Readers(registry) as started:
        yield started


def decode(readers, name, data, schema, latest, is_payload=False):
    if name == "protobuf":
        return readers.protobuf(data)
    if name == "avro":
        return readers.avro(data, latest)
    if name in ("avrojson", "avrobare"):
        return readers.unframed_avro(data, "json" if name == "avrojson" else "binary", schema, latest)
    if name == "csv":
        return read_csv(data, schema)
    return readers.json_schema(data) if name == "jsonschema" and not is_payload else read_json(data)


def read_change(readers, table, data, schema, latest):
    name, layout, images = table.split("_")
    if layout != "wrapper":
        return view(decode(readers, name, data, schema, latest), layout)
    outer = "position,table,op,payload" if name == "csv" else WRAPPER_SCHEMA
    if name in ("avro", "avrobare"):
        outer = outer.replace('"payload", "type": "string"', '"payload", "type": "bytes"')
    wrapper = decode(readers, name, data, outer, outer)
    change = view(decode(readers, name, wrapper["payload"], schema, latest, True), PAYLOADS[images])
    assert list(wrapper) == ["position", "table", "op", "payload"]
    assert (wrapper["table"], wrapper["op"]) == (f"public.{table}", change.op)
    return change


def check_phase(changes, images, before, after, expected_ops):
    """`before` and `after` know the table on either side of the phase's updates and deletes."""
    changes = [change for change in changes if change.op != "R"]
    assert "".join(change.op for change in changes) == (
        expected_ops.replace("U", "BU") if images == "separate" else expected_ops
    )
    for change in changes:
        if change.op == "D" and images == "after":
            continue
        (after if change.op == "U" else before).check(change.row, change.caveats, change.old_prefix)
        if change.op == "U" and images == "both":
            before.check(change.before, change.caveats, "before.")


def run_matrix(db, sidecar, readers, cells):
    tables = ["_".join(cell) for cell in cells]
    settings = FORMATS | {"avrobare": {"format": "avro"}}
    sections = {
        f"public.{table}": settings[name] | {"layout": layout, "images": images, "payload": PAYLOADS[images]}
        for table, (name, layout, images) in zip(tables, cells, strict=True)
    }
    sidecar.configure({"defaults": {"partitions": 1, "deletes": "both"}, "tables": sections})

    def everywhere(statement):
        db.sql(";".join(statement.replace("{0}", table) for table in tables))
        return Oracle(db, tables[0])

    def deliver():
        sidecar.catch_up()
        needs_schema = [table for table in tables if table.startswith(("avro", "csv"))]
        with ThreadPoolExecutor(4) as pool:
            schemas = pool.map(lambda table: sidecar.command("schema", f"public.{table}").stdout, needs_schema)
            return dict(zip(needs_schema, schemas, strict=True))

    everywhere(f"CREATE TABLE {{0}} ({COLUMNS}); ALTER TABLE {{0}} REPLICA IDENTITY FULL")
    sidecar.catch_up()
    inserted = everywhere(f"INSERT INTO {{0}} VALUES {ROWS}")
    updated = everywhere("UPDATE {0} SET grows = 7 WHERE id < 3")
    first_schemas = deliver()
    altered = everywhere(DDL)
    final = everywhere("UPDATE {0} SET late = 'l', grows = 5000000000, loosens = NULL, turns = 'x' WHERE id > 1")
    everywhere("DELETE FROM {0} WHERE id = 1")
    last_schemas = deliver()
    sidecar.command("verify")

    with ThreadPoolExecutor(4) as pool:
        topics = list(pool.map(sidecar.raw_records, tables))
    for table, (_, _, images), records in zip(tables, cells, topics, strict=True):
        print(table)
        values = [record.raw_value for record in records if record.raw_value]
        cut = 7 if images == "separate" else 5
        first, last = first_schemas.get(table), last_schemas.get(table)
        check_phase(
            [read_change(readers, table, value, first, last) for value in values[:cut]],
            images,
            inserted,
            updated,
            "IIIUU",
        )
        check_phase(
            [read_change(readers, table, value, last, last) for value in values[cut:]], images, altered, final, "UUD"
        )
        # The key's bytes are the same on both sides of the DDL, and a CSV cell never moves.
        assert len({record.raw_key for record in records}) == 3
        assert [record.raw_key for record in records if not record.raw_value] == [records[0].raw_key]
        if table.startswith("csv"):
            assert last.replace("renamed", "named").startswith(first.strip())
    return tables


QUICK_CELLS = [(*pair, images) for pair, images in zip(itertools.product(FORMATS, LAYOUTS), itertools.cycle(PAYLOADS))]


def test_each_format_and_layout(db, sidecar, readers):
    tables = run_matrix(db, sidecar, readers, QUICK_CELLS)

    def tail(table):
        return sidecar.command("tail", sidecar.topic(table)).stdout

    shown = [table for table in tables if not table.startswith("csv") and ("nested" in table or "wrapper" in table)]
    with ThreadPoolExecutor(4) as pool:
        for text in pool.map(tail, shown):
            assert "9007199254740993" in text and all(map(read_json, text.splitlines()))


@pytest.mark.slow
def test_the_rest_of_the_matrix(db, sidecar, readers):
    run_matrix(db, sidecar, readers, sorted(set(itertools.product(FORMATS, LAYOUTS, PAYLOADS)) - set(QUICK_CELLS)))


@pytest.mark.slow
def test_avro_with_no_registry(db, make_sidecar, readers):
    sidecar = make_sidecar({"defaults": {"format": "avro"}}, registry=None)
    run_matrix(db, sidecar, readers, [("avrobare", layout, "both") for layout in LAYOUTS])


@pytest.mark.slow
def test_registered_schemas_stay_backward_compatible_even_with_no_state(db, registry, make_sidecar, readers):
    tables = {
        f"{name}_{layout}": FORMATS[name] | {"layout": layout}
        for name in ["avro", "jsonschema"]
        for layout in LAYOUTS[:2]
    }
    tables["avro_lean"] = {"format": "avro", "avro": {"doc": False, "defaults": False}}
    sidecar = make_sidecar(
        {"defaults": {"partitions": 1}, "tables": {f"public.{name}": options for name, options in tables.items()}}
    )
    subjects = [f"{sidecar.topic(table)}-value" for table in tables]
    for table in tables:
        db.sql(f"CREATE TABLE {table} ({COLUMNS}); INSERT INTO {table} VALUES {ROWS}")
    sidecar.catch_up()
    for subject in subjects:
        registry.set_compatibility("BACKWARD_TRANSITIVE", subject)
    for ddl in [DDL, "ALTER TABLE {0} ADD gone date, ADD named int NOT NULL DEFAULT 1, ALTER grows SET NOT NULL"]:
        for table in tables:
            db.sql(f"UPDATE {table} SET grows = 1; {ddl.format(table)}; UPDATE {table} SET grows = 2")
        sidecar.catch_up()
    versions = [registry.versions(subject) for subject in subjects]
    sidecar.command("drop", "--yes")
    sidecar.catch_up()
    sidecar.command("verify")
    assert [registry.versions(subject) for subject in subjects] == versions
    assert min(map(len, versions)) >= 3


OPTIONS = {
    "metadata": {
        "format": "json",
        "ops": {"insert": "INSERT_EVENT"},
        "omit_metadata": ["table", "transaction", "caveats"],
        "sequence": True,
        "timestamp": {"name": "seen", "pattern": "%Y/%m/%d %H:%M:%S.%L %z", "clock": "source", "zone": "local"},
        "binary": "hex",
    },
    "rows_only": {"format": "csv", "layout": "flat", "omit_metadata": ["*"], "csv": {"delimiter": "|"}},
    "flags": {"format": "json", "layout": "flat", "present_flags": True, "deletes": "event"},
    "plain": {"dates": "timestamp", "nullability": "optional", "binary": "base64"},
    "logical": {"format": "avro"},
    "millis": {"format": "avro", "avro": {"times": "millis", "timestamps": "millis", "integers": True}},
    "texts": {
        "format": "avro",
        "avro": dict.fromkeys(["dates", "decimals", "times", "timestamps"], "text") | {"doc": False, "defaults": False},
    },
    "shared_a": {"topic": "{name}.shared"},
    "shared_b": {"topic": "{name}.shared"},
}


def test_options(db, kafka, registry, make_sidecar, readers):
    tables = {f"public.{name}": options for name, options in OPTIONS.items()}
    sidecar = make_sidecar({"defaults": {"partitions": 1}, "tables": tables, "commits": {"records": "last-table"}})
    columns = "id int PRIMARY KEY, raw bytea, day date, at timestamptz, hour time, n numeric(9), z int"
    db.sql(";".join(f"CREATE TABLE {table} ({columns})" for table in OPTIONS))
    sidecar.catch_up()
    row = r"(1, '\xfb', '2030-01-02', '1969-12-31 23:59:59.123456+00', '01:02:03.5', 12, NULL)"
    db.sql(";".join(f"INSERT INTO {table} VALUES {row}" for table in OPTIONS))
    db.sql("DELETE FROM flags")
    sidecar.catch_up(env={"TZ": "XXX-2"})
    value = {table: sidecar.raw_records(table)[-1].raw_value for table in OPTIONS if not table.startswith("shared")}
    day, at = datetime.date(2030, 1, 2), datetime.datetime(1969, 12, 31, 23, 59, 59, 123456, datetime.UTC)
    hour = datetime.time(1, 2, 3, 500000)

    change = read_json(value["metadata"])
    meta = change["meta"]
    assert list(meta) == ["op", "position", "commit_time", "sequence", "seen"]
    assert (meta["op"], change["after"]["raw"]) == ("INSERT_EVENT", "fb")
    assert re.fullmatch(r"\d{35}", meta["sequence"]) and int(meta["sequence"][:20]) == int(meta["position"][:16], 16)
    local = datetime.datetime.fromisoformat(meta["commit_time"]) + datetime.timedelta(hours=2)
    assert meta["seen"] == local.strftime("%Y/%m/%d %H:%M:%S.%f")[:-3] + " +0200"

    assert value["rows_only"] == b"1|+w==|2030-01-02|1969-12-31T23:59:59.123456Z|01:02:03.5|12|"
    inserted, deleted = (read_json(record.raw_value) for record in sidecar.raw_records("flags"))
    assert (inserted["z"], inserted["z_present"]) == (None, True)
    assert (deleted["id"], deleted["id_present"], deleted["z_present"]) == (1, True, False)

    after = readers.protobuf(value["plain"])["after"]
    assert (after["raw"], after["day"].isoformat(), after["z"]) == (
        base64.b64encode(b"\xfb").decode(),
        "2030-01-02T00:00:00+00:00",
        None,
    )
    assert "optional int32 z = 7;" in registry.schema(f"{sidecar.topic('plain')}-value")

    common = {"id": 1, "raw": b"\xfb", "z": None}
    assert readers.avro(value["logical"])["after"] == common | {"day": day, "at": at, "hour": hour, "n": Decimal(12)}
    change = readers.avro(value["millis"])
    assert change["after"] == common | {"day": day, "at": at.replace(microsecond=123000), "hour": hour, "n": 12}
    assert type(change["after"]["n"]) is int
    assert change["meta"]["caveats"] == [{"column": "at", "kind": "clamped", "exact": "1969-12-31T23:59:59.123456Z"}]
    texts = {"day": "2030-01-02", "at": "1969-12-31T23:59:59.123456Z", "hour": "01:02:03.5", "n": "12"}
    assert readers.avro(value["texts"])["after"] == common | texts
    for table, expected in {"logical": True, "texts": False}.items():
        schema = registry.schema(f"{sidecar.topic(table)}-value")
        assert ('"doc"' in schema, '"default"' in schema) == (expected, expected)

    shared = sidecar.decoder.read(kafka, f"{sidecar.name}.shared")
    assert [record.value["meta"]["table"] for record in shared] == ["public.shared_a", "public.shared_b"]
    assert registry.versions(f"{sidecar.name}.shared-public.shared_a-value") == [1]

    commit = readers.protobuf(read_raw(kafka, f"{sidecar.name}.commits")[0].raw_value)
    assert (commit["meta"]["op"], commit["meta"]["table"]) == ("C", "public.shared_b")
    assert commit["counts"] == [{"table": table, "rows": 1} for table in tables]


@pytest.mark.parametrize(
    ("defaults", "cause"),
    [
        ({}, "format protobuf needs a schema registry"),
        ({"format": "json", "json": {"schema": True}}, "json.schema needs a schema registry"),
        ({"format": "csv", "csv": {"delimiter": "."}}, "csv.delimiter"),
        ({"format": "json", "omit_metadata": ["opp"]}, 'omit_metadata names "opp"'),
        ({"format": "json", "timestamp": {"name": "at", "pattern": "yyyy"}}, "not a strftime pattern"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(db, make_sidecar, defaults, cause):
    assert cause in make_sidecar({"defaults": defaults}, registry=None).catch_up(expect=2).stderr


@pytest.mark.slow
def test_a_topic_follows_a_change_of_layout_or_format(db, registry, sidecar, readers):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, meta text); INSERT INTO t VALUES (1, 'm')")
    sidecar.catch_up()
    registry.set_compatibility("BACKWARD", f"{sidecar.topic('t')}-value")
    for layout in ["flat", "wrapper", "nested"]:
        sidecar.configure({"defaults": {"layout": layout}})
        sidecar.catch_up()
        sidecar.command("verify")
    change = readers.protobuf(sidecar.raw_records("t")[-1].raw_value)
    assert change["after"] == {"id": 1, "meta": "m"}

    sidecar.configure({"defaults": {"format": "avro"}})
    assert "Its format is another" in sidecar.catch_up(expect=1).stderr
    sidecar.configure({"defaults": {"topic": "{name}.avro.{table}"}})
    old_subject = f"defaults.subject={sidecar.topic('t')}-value"
    assert "holds PROTOBUF schemas, not AVRO" in sidecar.catch_up("--set", old_subject, expect=1).stderr
    sidecar.catch_up()
    sidecar.command("verify")


def test_an_update_with_no_key_names_its_old_row_in_every_layout(db, make_sidecar):
    tables = {f"public.{layout}": {"layout": layout} for layout in LAYOUTS}
    sidecar = make_sidecar({"defaults": {"format": "json", "partitions": 1}, "tables": tables})
    db.sql(
        ";".join(f"CREATE TABLE {table} (a int, b text); ALTER TABLE {table} REPLICA IDENTITY FULL" for table in tables)
    )
    sidecar.catch_up()
    db.sql(
        ";".join(
            f"INSERT INTO {table} VALUES (1, 'x'), (2, 'y'); DELETE FROM {table} WHERE a = 2; UPDATE {table} SET a = 3"
            for table in tables
        )
    )
    sidecar.catch_up()
    update = {layout: read_json(sidecar.raw_records(layout)[-1].raw_value) for layout in LAYOUTS}
    assert read_json(update["flat"]["cdc_old_key"]) == update["nested"]["before"] == {"a": 1, "b": "x"}
    assert view(update["generic"], "generic").before == {"a": "1", "b": "x"}
    assert sidecar.command("verify", "public.nested", "public.generic", "public.wrapper").stdout.count("equal") == 3


@pytest.mark.parametrize("name", ["avro", "jsonschema"])
def test_groups_and_lists_of_a_copybook(kafka, make_sidecar, readers, tmp_path, name):
    lines = ["01 REC.", "05 LINE-ITEM OCCURS 2.", "10 SKU PIC X.", "10 PRICE PIC 9V99 OCCURS 2."]
    (tmp_path / "rec.cpy").write_text("".join(f"       {line}\n" for line in lines))
    (tmp_path / "rec.bin").write_bytes("A150000B999001".encode("cp037"))
    source = {"url": f"file:{tmp_path / 'rec.bin'}", "copybook": str(tmp_path / "rec.cpy")}
    sidecar = make_sidecar({"source": source, "defaults": FORMATS[name] | {"topic": "{name}.records"}})
    sidecar.catch_up()
    (record,) = read_raw(kafka, f"{sidecar.name}.records")
    items = decode(readers, name, record.raw_value, None, None)["after"]["line_item"]
    shown = [[item["sku"], *map(str, item["price"])] for item in items]
    assert shown == [["A", "1.50", "0.00"], ["B", "9.99", "0.01"]]
