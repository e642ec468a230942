"""A throwaway certificate that the benchmark's PostgreSQL and Kafka both present."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rig import Postgres
from rig.process import HOST, output_of


@contextlib.contextmanager
def certificate() -> Iterator[Path]:
    """A file with a key and its self-signed certificate."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "server.pem")
        names = ["-subj", "/CN=localhost", "-addext", f"subjectAltName=IP:{HOST},DNS:localhost"]
        file.write_text(output_of(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", *names]))
        yield file


def broker_properties(file: Path) -> dict[str, object]:
    return {"ssl.keystore.type": "PEM", "ssl.keystore.location": file}


def enable(server: Postgres, file: Path) -> None:
    """Clients then choose with sslmode."""
    copy = Path(shutil.copy(file, server.data))
    copy.chmod(0o600)
    os.chown(copy, server.data.stat().st_uid, -1)
    server.configure({"ssl": "on", "ssl_cert_file": copy, "ssl_key_file": copy})
