"""A scratch certificate authority."""

from pathlib import Path
from typing import NamedTuple

from .process import HOST, output_of


class Identity(NamedTuple):
    certificate: Path
    key: Path

    @property
    def pem(self) -> Path:
        """The key and the certificate in one file, as Kafka wants them."""
        both = self.key.with_suffix(".pem")
        both.write_text(self.key.read_text() + self.certificate.read_text())
        return both


class Authority:
    def __init__(self, folder: Path, name: str = "authority") -> None:
        self.folder = folder
        self.certificate, self._key = self._make(name, "-addext", "keyUsage=critical,keyCertSign")

    def _make(self, name: str, *options: str | Path) -> Identity:
        made = Identity(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(made.key)]
        output_of(["openssl", "req", "-x509", "-subj", f"/CN={name}", "-out", made.certificate, *key, *options])
        return made

    def issue(self, name: str, valid_for: str = f"IP:{HOST}") -> Identity:
        extensions = ["-addext", f"subjectAltName={valid_for}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key, *extensions)
