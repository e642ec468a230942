"""What a subject's history means for a new version: foreign annotations, property order and outdated consumers."""

import json
import re

import pytest
from registry_double import RegistryDouble

from rig.readers import schema_id

ONE_PARTITION = {"partitions": 1}
TAGS_PROTO = """syntax = "proto3";
package acme;
import "google/protobuf/descriptor.proto";
message Meta { repeated string tags = 1; string doc = 2; }
extend google.protobuf.FieldOptions { Meta field_meta = 50001; }
extend google.protobuf.MessageOptions { string owner = 50002; }
"""


class NormalizingRegistry(RegistryDouble):
    """Stores JSON Schemas with sorted keys, as Confluent's registry does with normalize=true."""

    def _answer(self, method, target, body):
        text = json.dumps(json.loads(body.get("schema", "null")), sort_keys=True)
        match [method, *target.partition("?")[0].split("/")[1:]]:
            case ["POST", "subjects", subject, "versions"]:
                self.texts.append(text)
                self.subjects.setdefault(subject, []).append(len(self.texts))
                return 200, {"id": len(self.texts)}
            case ["POST", "subjects", subject]:
                for found_id in self.subjects.get(subject, []):
                    if self.texts[found_id - 1] == text:
                        return 200, {"id": found_id}
            case ["GET", "subjects", subject, "versions"] if subject in self.subjects:
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            case ["GET", "subjects", subject, "versions", number]:
                found_id = self.subjects[subject][int(number) - 1]
                return 200, {"id": found_id, "schemaType": "JSON", "schema": self.texts[found_id - 1]}
            case _ if target.startswith("/schemas/"):
                return super()._answer(method, target, body)
        return 404, {"error_code": 40401, "message": "Subject not found"}


def start_person_pipeline(db, make_sidecar, options):
    db.sql("CREATE TABLE person (id int PRIMARY KEY, email text, phone int, nick text)")
    db.sql("INSERT INTO person VALUES (1, 'ada@example.org', 5, 'ada')")
    sidecar = make_sidecar({"defaults": ONE_PARTITION | options})
    sidecar.catch_up()
    return sidecar, f"{sidecar.topic('person')}-value"


def evolve_person(db, sidecar):
    """Gives `phone` a successor field and `nick` a new field, in two new versions."""
    db.sql("ALTER TABLE person ADD age int, ALTER phone TYPE text; UPDATE person SET age = 1")
    sidecar.catch_up()
    db.sql("ALTER TABLE person RENAME nick TO old_nick; ALTER TABLE person ADD nick text; UPDATE person SET age = 2")
    sidecar.catch_up()


def test_protobuf_options_imports_and_references_survive(db, registry, make_sidecar):
    sidecar, subject = start_person_pipeline(db, make_sidecar, {})
    registry.register(f"{sidecar.name}.tags", TAGS_PROTO)
    references = [{"name": "acme/tags.proto", "subject": f"{sidecar.name}.tags", "version": 1}]
    field_options = {
        "email": '(acme.field_meta).tags = "PII", (acme.field_meta).doc = "a, b]"',
        "phone": '(acme.field_meta) = { tags: ["PII", "PHONE"] }',
        "nick": '(acme.field_meta).tags = "ALIAS"',
    }
    statements = ['import "acme/tags.proto";', 'option go_package = "acme/person";']
    text = registry.schema(subject).replace("option java_multiple_files = true;", "\n".join(statements))
    text = text.replace("message Row {", 'message Row {\n  option (acme.owner) = "billing";')
    for name, options in field_options.items():
        text = re.sub(rf"( {name} = \d+);", rf"\1 [{options}];", text)
    body = {"schema": text, "schemaType": "PROTOBUF", "references": references}
    registry.request("POST", f"/subjects/{subject}/versions", body)
    evolve_person(db, sidecar)

    latest = registry.request("GET", f"/subjects/{subject}/versions/latest")
    assert latest["version"] == 4 and latest["references"] == references
    assert all(latest["schema"].count(statement) == 1 for statement in statements)
    assert 'message Row {\n  option (acme.owner) = "billing";' in latest["schema"]
    assert dict(re.findall(r"Value (\w+) = \d+ \[(.*)\];", latest["schema"])) == field_options | {
        "phone": f"deprecated = true, {field_options['phone']}",
        "phone_v2": field_options["phone"],
        "old_nick": field_options["nick"],
    }
    sidecar.command("drop", "--yes")
    sidecar.catch_up()
    assert registry.versions(subject) == [1, 2, 3, 4]
    assert schema_id(sidecar.raw_records("person")[-1].raw_value) == latest["id"]


def get_avro_fields(schema):
    return {field["name"]: field for field in schema["fields"]}


@pytest.mark.parametrize(
    ("options", "schema_type", "get_fields"),
    [
        ({"format": "avro"}, "AVRO", get_avro_fields),
        ({"format": "json", "json": {"schema": True}}, "JSON", lambda schema: schema["properties"]),
    ],
    ids=["avro", "json"],
)
def test_attributes_survive(db, registry, make_sidecar, options, schema_type, get_fields):
    sidecar, subject = start_person_pipeline(db, make_sidecar, options | {"layout": "flat"})
    attributes = {"confluent:tags": ["PII"], "doc": "Written by the data owner"}
    schema = json.loads(registry.schema(subject)) | {"owner": {"team": "billing"}}
    for name in ["email", "phone", "nick"]:
        get_fields(schema)[name].update(attributes)
    if schema_type == "AVRO":
        get_fields(schema)["email"]["type"] = ["null", {"type": "string", "avro.java.string": "String"}]
    registry.register(subject, json.dumps(schema), schema_type)
    evolve_person(db, sidecar)

    latest = json.loads(registry.schema(subject))
    annotated = {name for name, field in get_fields(latest).items() if attributes.items() <= field.items()}
    assert annotated - {"phone"} == {"email", "phone_v2", "nick", "old_nick"}
    assert get_fields(latest)["email"] == get_fields(schema)["email"]
    assert latest["owner"] == schema["owner"]
    sidecar.command("verify")


@pytest.mark.parametrize("has_recorded_order", [True, False], ids=["recorded_order", "table_order"])
def test_a_json_key_keeps_its_bytes_when_the_registry_sorts_properties(db, make_sidecar, has_recorded_order):
    db.sql("CREATE TABLE t (zone text, id int, days date[], PRIMARY KEY (zone, id))")
    db.sql("INSERT INTO t VALUES ('north', 1, '{2030-01-02,NULL}')")
    with NormalizingRegistry() as registry:
        options = ONE_PARTITION | {"format": "json", "json": {"schema": True}}
        sidecar = make_sidecar({"defaults": options}, registry=registry)
        sidecar.catch_up()
        if has_recorded_order:
            db.sql("CREATE TABLE copy AS SELECT id, zone, days FROM t; DROP TABLE t; ALTER TABLE copy RENAME TO t")
            db.sql("ALTER TABLE t ADD PRIMARY KEY (zone, id)")
        else:
            # As release 0.1.0 registered it.
            key_schema = json.loads(registry.texts[0])
            key_schema.pop("cdc.order", None)
            registry.texts[0] = json.dumps(key_schema)
        sidecar.command("drop", "--yes")
        sidecar.catch_up()
        first, *later = sidecar.raw_records("t")
        assert first.raw_key[5:] == b'{"zone":"north","id":1}'
        assert [record.raw_key for record in later] == [first.raw_key]
        assert json.loads(later[0].raw_value[5:])["after"] == json.loads(first.raw_value[5:])["after"]
        assert len(registry.texts) == 2


# The table's options, its migration, and the version and reason in the warning.
OUTDATING_CHANGES = {
    "widened": ({}, ["ALTER a TYPE bigint"], 'version 1\n.*"a" is wider now, so they get the low 32 bits'),
    "nullable": ({}, ["ADD x int", "ALTER a DROP NOT NULL"], 'versions 1, 2\n.*"a" is nullable now'),
    "retyped": ({}, ["ALTER b TYPE text"], 'version 1\n.*"b" has another type now'),
    "swapped": ({}, ["RENAME b TO x", "RENAME c TO b", "RENAME x TO c"], 'version 2\n.*"x" no longer has that field'),
    "avro": ({"format": "avro"}, ["ALTER a DROP NOT NULL"], 'version 1\n.*"a" is nullable now, so they fail'),
    "avro_renamed": ({"format": "avro"}, ["RENAME a TO x"], 'version 1\n.*"a" has another field now'),
    "harmless": ({}, ["ADD x int", "RENAME a TO y", "ALTER b SET NOT NULL", "DROP c"], None),
}


def test_check_and_the_log_name_the_versions_whose_consumers_must_be_rebuilt(db, registry, make_sidecar):
    tables = {f"public.{table}": options for table, (options, _, _) in OUTDATING_CHANGES.items() if options}
    for table in OUTDATING_CHANGES:
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, a int NOT NULL, b int, c int)")
        db.sql(f"INSERT INTO {table} VALUES (1, 2, 3, 4)")
    sidecar = make_sidecar({"defaults": ONE_PARTITION, "tables": tables})
    assert "rebuilt" not in sidecar.catch_up().log
    for table, (_, statements, _) in OUTDATING_CHANGES.items():
        for statement in statements:
            db.sql(f"ALTER TABLE {table} {statement}; UPDATE {table} SET id = id")
    prefix = 'consumers of subject "{}-value" must be rebuilt if they use '
    assert prefix.format(sidecar.topic("widened")) + "version 1" in sidecar.command("check").stdout

    for output in [sidecar.catch_up().log, sidecar.command("check").stdout]:
        for table, (_, _, pattern) in OUTDATING_CHANGES.items():
            warning = re.search(prefix.format(sidecar.topic(table)) + (pattern or ""), output)
            assert bool(warning) == bool(pattern), f"{table}:\n{output}"

    registry.request("DELETE", f"/subjects/{sidecar.topic('widened')}-value/versions/1")
    assert prefix.format(sidecar.topic("widened")) not in sidecar.command("check").stdout
