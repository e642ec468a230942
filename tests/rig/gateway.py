"""An HTTPS front for the registry, which asks for what a secured one would."""

import http.client
import http.server
import ssl
import threading
from pathlib import Path

from .certificates import Identity
from .process import HOST, free_port
from .registry import Registry


class Gateway(http.server.ThreadingHTTPServer):
    """Passes on requests that have `headers`, from clients whose certificate `clients` signed, if it is given."""

    def __init__(
        self, registry: Registry, identity: Identity, headers: dict[str, str], clients: Path | None = None
    ) -> None:
        port = free_port()
        super().__init__((HOST, port), _Handler)
        self.registry = registry
        self.required_headers = headers
        self.url = registry.url_through(port).replace("http:", "https:")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*identity)
        if clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(clients)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Gateway

    def _pass_on(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = 401, b'{"error_code": 401, "message": "Unauthorized"}'
        if all(self.headers.get(name) == value for name, value in self.server.required_headers.items()):
            upstream = http.client.HTTPConnection(HOST, self.server.registry.port, timeout=60)
            kept = {name: self.headers[name] for name in ("Content-Type", "Accept") if name in self.headers}
            upstream.request(self.command, self.path, body, kept)
            reply = upstream.getresponse()
            status, answer = reply.status, reply.read()
            upstream.close()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = _pass_on

    def log_message(self, format: str, *arguments: object) -> None:
        """The tests read the sidecar's log, not this one's."""
