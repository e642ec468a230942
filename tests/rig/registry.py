"""The schema registry: a client for Confluent's API, and a scratch Apicurio that speaks it."""

import json
import os
import urllib.parse
import urllib.request
from typing import Any

from .downloads import apicurio_jar
from .kafka import QUICK_JVM
from .process import HOST, Process, Service, free_port

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request_json(method: str, url: str, body: object = None, content_type: str = "application/json") -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": content_type}, method=method)
    with _DIRECT.open(request, timeout=60) as answer:
        return json.loads(answer.read() or "null")


def _escaped(subject: str) -> str:
    return urllib.parse.quote(subject, safe="")


class Registry:
    """The registry at `url`. A refusal raises urllib.error.HTTPError."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.port = urllib.parse.urlsplit(url).port or 80

    def url_through(self, port: int) -> str:
        """The URL by way of a proxy on that port."""
        return urllib.parse.urlsplit(self.url)._replace(netloc=f"{HOST}:{port}").geturl()

    def request(self, method: str, path: str, body: object = None) -> Any:
        return request_json(method, self.url + path, body, "application/vnd.schemaregistry.v1+json")

    def schema_by_id(self, schema_id: int) -> str:
        return str(self.request("GET", f"/schemas/ids/{schema_id}")["schema"])

    def versions(self, subject: str) -> list[int]:
        return list(self.request("GET", f"/subjects/{_escaped(subject)}/versions"))

    def schema(self, subject: str, version: int | str = "latest") -> str:
        return str(self.request("GET", f"/subjects/{_escaped(subject)}/versions/{version}")["schema"])

    def register(self, subject: str, schema: str, kind: str = "PROTOBUF") -> int:
        body = {"schema": schema, "schemaType": kind}
        return int(self.request("POST", f"/subjects/{_escaped(subject)}/versions", body)["id"])

    def set_compatibility(self, level: str, subject: str | None = None) -> None:
        """Tests that share the registry must name a subject."""
        self.request("PUT", f"/config/{_escaped(subject)}" if subject else "/config", {"compatibility": level})


class Apicurio(Service, Registry):
    """Version 2, or with CDCPROTO_TEST_APICURIO=3 that. A restart empties it, unless it is 2 and `durable`."""

    def __init__(self, durable: bool = False) -> None:
        Service.__init__(self)
        self.database = f"file:{self.folder}/registry;WRITE_DELAY=0" if durable else "mem:registry"
        Registry.__init__(self, f"http://{HOST}:{free_port()}/apis/ccompat/v7")

    def spawn(self) -> Process:
        options = [
            f"-Dquarkus.http.host={HOST}",
            f"-Dquarkus.http.port={self.port}",
            "-Dquarkus.log.level=WARN",
            f"-Dquarkus.management.host={HOST}",
            f"-Dquarkus.management.port={free_port()}",
            f"-Dquarkus.datasource.jdbc.url=jdbc:h2:{self.database}",
        ]
        major = int(os.environ.get("CDCPROTO_TEST_APICURIO", "2"))
        return Process(["java", *QUICK_JVM, *options, "-jar", apicurio_jar(major)], self.log_path, cwd=self.folder)

    def is_ready(self) -> bool:
        try:
            self.request("GET", "/subjects")
        except OSError:
            return False
        return True
