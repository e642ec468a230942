"""A double of Confluent's Schema Registry, whose server cannot be had for the tests.

It gives Confluent's verdicts on Protobuf under BACKWARD, reprints what it stores, shares an id between
subjects, shows soft-deleted versions on request, and has a read-only mode.
"""

import json
import re
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from rig import Registry
from rig.process import HOST
from rig.readers import compile_schema

Answer = tuple[int, Any]
_KINDS = {"int32": "number", "int64": "number", "bool": "number", "string": "text", "bytes": "text"}


def _describe(text: str) -> FileDescriptorProto:
    return FileDescriptorProto.FromString(compile_schema(text).DESCRIPTOR.file.serialized_pb)


def _type_of(field: FieldDescriptorProto) -> str:
    return field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def _print_field(field: FieldDescriptorProto) -> str:
    label = "repeated " if field.label == field.LABEL_REPEATED else "optional " if field.proto3_optional else ""
    options = ["deprecated = true"] if field.options.deprecated else []
    if field.json_name != re.sub(r"_+(.?)", lambda found: found[1].upper(), field.name):
        options.append(f"json_name = {json.dumps(field.json_name, ensure_ascii=False)}")
    listed = " [\n    " + ",\n    ".join(options) + "\n  ]" if options else ""
    return f"  {label}{_type_of(field)} {field.name} = {field.number}{listed};\n"


def _reprint(file: FileDescriptorProto) -> str:
    text = f'syntax = "proto3";\npackage {file.package};\n\n'
    text += "".join(f'import "{name}";\n' for name in sorted(file.dependency))
    for message in file.message_type:
        fields = sorted(message.field, key=lambda field: field.number)
        text += f"message {message.name} {{\n{''.join(map(_print_field, fields))}}}\n"
    return text


def _objections(old: FileDescriptorProto, new: FileDescriptorProto) -> list[str]:
    found = ["PACKAGE_CHANGED"] if old.package != new.package else []
    messages = {message.name: message for message in new.message_type}
    for message in old.message_type:
        if message.name not in messages:
            found.append(f"MESSAGE_REMOVED {message.name}")
            continue
        kinds = {field.number: _KINDS.get(_type_of(field), _type_of(field)) for field in message.field}
        for field in messages[message.name].field:
            kind = _KINDS.get(_type_of(field), _type_of(field))
            if kinds.get(field.number, kind) != kind:
                found.append(f"FIELD_KIND_CHANGED {message.name}/{field.number}")
    return found


def _error(status: int, code: int, message: str) -> Answer:
    return status, {"error_code": code, "message": message}


@dataclass
class _Version:
    id: int
    deleted: bool = False


class RegistryDouble(Registry):
    """`with` starts it. `requests` lists what it was asked. While `refusal` is set, no new version is compatible."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.read_only = False
        self.refusal: str | None = None
        self.authorization: str | None = None
        self.requests: list[str] = []
        self.texts: list[str] = []
        self.subjects: dict[str, list[_Version]] = {}
        self._lock = threading.Lock()
        double = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with double._lock:
                    double.requests.append(f"{self.command} {self.path}")
                    if double.authorization not in (None, self.headers.get("Authorization")):
                        status, answer = _error(401, 401, "Unauthorized")
                    else:
                        status, answer = double._answer(self.command, self.path, json.loads(body or "{}"))
                data = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_DELETE = serve

            def log_message(self, format: str, *arguments: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        super().__init__(f"{'https' if tls else 'http'}://{HOST}:{self._server.server_port}")

    def _answer(self, method: str, target: str, body: dict[str, str]) -> Answer:
        url = urlsplit(target)
        match [method, *map(unquote, url.path.split("/")[1:])]:
            case ["GET", "schemas", "types"]:
                return 200, ["PROTOBUF"]
            case ["GET", "schemas", "ids", number] if 0 < int(number) <= len(self.texts):
                return 200, {"schemaType": "PROTOBUF", "schema": self.texts[int(number) - 1]}
            case ["GET", "schemas", "ids", _]:
                return _error(404, 40403, "Schema not found")
            case ["POST", "subjects", subject, "versions"]:
                return self._register(subject, _describe(body["schema"]))
            case [_, "subjects", subject, *rest] | [_, "compatibility", "subjects", subject, *rest]:
                return self._answer_for_subject(method, subject, rest, "deleted=true" in url.query, body)
        return _error(404, 404, "HTTP 404 Not Found")

    def _visible(self, subject: str, deleted: bool = False) -> dict[int, _Version]:
        numbered = enumerate(self.subjects.get(subject, []), 1)
        return {number: version for number, version in numbered if deleted or not version.deleted}

    def _answer_for_subject(
        self, method: str, subject: str, rest: list[str], deleted: bool, body: dict[str, str]
    ) -> Answer:
        versions = self._visible(subject, deleted)
        if not versions:
            return _error(404, 40401, "Subject not found")
        if method == "DELETE":
            for version in versions.values():
                version.deleted = True
            return 200, list(versions)
        if method == "POST" and rest:
            objections = self._verdict(subject, _describe(body["schema"]))
            return 200, {"is_compatible": not objections, "messages": objections}
        if rest == ["versions"]:
            return 200, list(versions)
        if method == "POST":
            text = _reprint(_describe(body["schema"]))
            number = next((number for number, found in versions.items() if self.texts[found.id - 1] == text), 0)
        else:
            number = max(versions) if rest[1] == "latest" else int(rest[1])
        if number not in versions:
            return _error(404, 40403, "Schema not found")
        found_id = versions[number].id
        return 200, {"version": number, "id": found_id, "schemaType": "PROTOBUF", "schema": self.texts[found_id - 1]}

    def _verdict(self, subject: str, file: FileDescriptorProto) -> list[str]:
        if not (versions := self._visible(subject)):
            return []
        if self.refusal:
            return [self.refusal]
        return _objections(_describe(self.texts[versions[max(versions)].id - 1]), file)

    def _register(self, subject: str, file: FileDescriptorProto) -> Answer:
        if self.read_only:
            return _error(422, 42205, f"Subject {subject} is in read-only mode")
        text = _reprint(file)
        if text not in (self.texts[version.id - 1] for version in self._visible(subject).values()):
            if objections := self._verdict(subject, file):
                return _error(409, 409, f"Schema being registered is incompatible: {objections}")
            if text not in self.texts:
                self.texts.append(text)
            self.subjects.setdefault(subject, []).append(_Version(self.texts.index(text) + 1))
        return 200, {"id": self.texts.index(text) + 1}

    def __enter__(self) -> RegistryDouble:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()
