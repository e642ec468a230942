"""The pages that a running pipeline serves."""

import http.client
import json
import re
from typing import Any

from .process import HOST, free_port


class Endpoints:
    """Give the pipeline `config`, and read its pages here."""

    def __init__(self) -> None:
        self.port = free_port()
        self.config = {"http": {"listen": f"{HOST}:{self.port}"}}

    def get(self, path: str, method: str = "GET") -> tuple[int, str]:
        """The status and the body; status 0 while nothing listens."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=60)
        try:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        except ConnectionRefusedError:
            return 0, ""
        finally:
            connection.close()

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.get("/status")[1] or "{}"))

    def in_phase(self, phase: str) -> bool:
        return self.status().get("phase") == phase

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the samples that have these labels, or None if there are none."""
        wanted = [f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in labels.items()]
        samples = re.findall(rf"^cdcproto_{name}{{(.*)}} (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        values = [float(value) for found, value in samples if all(label in found for label in wanted)]
        return sum(values) if values else None
