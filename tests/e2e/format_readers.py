"""Other people's readers for each format, and one view of a change whatever its layout."""

import base64
import csv
import io
import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from rig import Decoder, Registry
from rig.downloads import CACHE, MAVEN, MAVEN_PLUGIN, apicurio_jar, cached
from rig.kafka import QUICK_JVM
from rig.process import output_of
from rig.readers import schema_id

AVRO_VERSION = "1.12.2"  # the first that reads NaN in the JSON encoding
_CONTEXT = SerializationContext("", MessageField.VALUE)


def _avro_classpath() -> str:
    """Avro's own dependencies are among the registry's jars."""

    def fetch(folder: Path) -> None:
        goal = [
            f"{MAVEN_PLUGIN}:copy",
            f"-Dartifact=org.apache.avro:avro:{AVRO_VERSION}",
            f"-DoutputDirectory={folder}",
        ]
        output_of([*MAVEN, *goal], cwd=CACHE)

    jars = list(cached(CACHE / f"avro-{AVRO_VERSION}", fetch).glob("*.jar"))
    for name in ["com.fasterxml.jackson.core.*", "org.slf4j.slf4j-api*"]:
        jars += apicurio_jar().parent.glob(f"lib/{name}")
    return ":".join(map(str, jars))


def read_csv(line: bytes | str, header: str, delimiter: str = ",") -> dict[str, Any]:
    """Python's reader cannot tell an empty cell from "", so empty cells are found by their text."""
    text = line if isinstance(line, str) else line.decode()
    (names,), (cells,) = (
        csv.reader(io.StringIO(part, newline=""), delimiter=delimiter, strict=True) for part in (header, text)
    )
    is_null = [not cell for cell in re.sub(r'"[^"]*"', "x", text).split(delimiter)]
    assert len(cells) <= len(names)
    record: dict[str, Any] = {}
    for index, name in enumerate(names):
        group, _, leaf = name.rpartition(".")
        place = record.setdefault(group, {}) if group else record
        place[leaf] = None if index >= len(cells) or is_null[index] else cells[index]
    return record


def read_json(text: bytes | str) -> Any:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Readers:
    """`with` starts Apache Avro's Java library."""

    def __init__(self, registry: Registry) -> None:
        client = SchemaRegistryClient({"url": registry.url})
        self.registry = registry
        self.protobuf = Decoder(registry).decode
        self._avro: Any = AvroDeserializer(client)
        self._json_schema: Any = JSONDeserializer(None, schema_registry_client=client)
        self._schemas: dict[int, str] = {}

    def __enter__(self) -> Readers:
        command = ["java", *QUICK_JVM, "-cp", _avro_classpath(), str(Path(__file__).with_name("AvroReader.java"))]
        self._java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self

    def __exit__(self, *exception: object) -> None:
        self._java.communicate()

    def _through_java(self, encoding: str, schema: str, later_schema: str, data: bytes) -> bytes:
        assert self._java.stdin and self._java.stdout
        parts = map(base64.b64encode, [schema.encode(), later_schema.encode(), data])
        self._java.stdin.write(b" ".join([encoding.encode(), *parts]) + b"\n")
        self._java.stdin.flush()
        answer = self._java.stdout.readline()
        assert answer, "Apache Avro refused a record"
        return base64.b64decode(answer)

    def _schema_of(self, framed: bytes) -> str:
        if schema_id(framed) not in self._schemas:
            self._schemas[schema_id(framed)] = self.registry.schema_by_id(schema_id(framed))
        return self._schemas[schema_id(framed)]

    def avro(self, framed: bytes, later_schema: str | None = None) -> Any:
        schema = self._schema_of(framed)
        assert self._through_java("binary", schema, later_schema or schema, framed[5:]) == framed[5:]
        return self._avro(framed, _CONTEXT)

    def unframed_avro(self, data: bytes | str, encoding: str, schema: str, later_schema: str) -> Any:
        binary = self._through_java(encoding, schema, later_schema, data.encode() if isinstance(data, str) else data)
        return fastavro.schemaless_reader(io.BytesIO(binary), json.loads(schema), None)

    def json_schema(self, framed: bytes) -> Any:
        return self._json_schema(framed, _CONTEXT)


@dataclass
class View:
    op: str
    row: dict[str, Any]  # the new row; the old one if there is none
    before: dict[str, Any]  # beside a new row
    caveats: list[dict[str, str]]
    old_prefix: str  # of the caveats about `row` if it is an old one


def _listed(value: Any) -> Any:
    return json.loads(value or "[]") if isinstance(value, str) else value or []


def _by_column(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    """A column's later field, such as x_v2, comes after its earlier one."""
    return {re.sub(r"_v\d+$", "", name): value for name, value in (fields or {}).items()}


def view(value: Mapping[str, Any], layout: str) -> View:
    if layout == "flat":
        fields = _by_column(value)
        before = {name.removesuffix("_before"): cell for name, cell in fields.items() if name.endswith("_before")}
        return View(value["cdc_op"], fields, before, _listed(value["cdc_caveats"]), "")
    op, caveats = value["meta"]["op"], _listed(value["meta"]["caveats"])
    if layout == "generic":
        entries = _listed(value["columns"])
        row = {entry["name"]: entry["value"] for entry in entries if entry["present"]}
        return View(
            op, row, {entry["name"]: entry["before"] for entry in entries if entry["before_present"]}, caveats, ""
        )
    before, after = _by_column(value["before"]), _by_column(value["after"])
    return View(op, before, {}, caveats, "before.") if op in "BD" else View(op, after, before, caveats, "")
