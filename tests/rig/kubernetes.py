"""A Kubernetes API server with no nodes: it validates and stores objects, and runs no pod."""

import json
import ssl
import urllib.request
from pathlib import Path
from typing import Any

from .certificates import Authority
from .process import HOST, Process, Service, free_port, is_listening, unique_name
from .tools import program


class Etcd(Service):
    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"

    def spawn(self) -> Process:
        peer = f"http://{HOST}:{free_port()}"
        options = {
            "data-dir": self.folder / "data",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        return Process([program("etcd"), *(f"--{name}={value}" for name, value in options.items())], self.log_path)

    def is_ready(self) -> bool:
        return is_listening(self.port)


class ApiServer(Service):
    def __init__(self, etcd: Etcd) -> None:
        super().__init__()
        self.etcd = etcd
        self.port = free_port()
        self.url = f"https://{HOST}:{self.port}"
        self.token = unique_name("token")
        self.authority = Authority(self.folder)
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority.certificate))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

    def spawn(self) -> Process:
        identity = self.authority.issue("server")
        (self.folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        options = {
            "etcd-servers": self.etcd.url,
            "bind-address": HOST,
            "advertise-address": HOST,
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": identity.certificate,
            "tls-private-key-file": identity.key,
            "token-auth-file": self.folder / "tokens",
            "service-account-issuer": self.url,
            "service-account-key-file": identity.certificate,
            "service-account-signing-key-file": identity.key,
            "service-cluster-ip-range": "10.96.0.0/24",
            "disable-admission-plugins": "ServiceAccount",
        }
        server = program("kubernetes-server", "kube-apiserver")
        return Process([server, *(f"--{name}={value}" for name, value in options.items())], self.log_path)

    def request(self, path: str, body: object = None) -> Any:
        """GET, or POST with every field checked. A refusal raises an OSError that holds the server's reason."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data, query = (None, "") if body is None else (json.dumps(body).encode(), "?fieldValidation=Strict")
        try:
            with self._opener.open(urllib.request.Request(self.url + path + query, data, headers), timeout=60) as reply:
                return json.load(reply)
        except urllib.request.HTTPError as refusal:
            raise OSError(refusal.read().decode()) from None

    def is_ready(self) -> bool:
        try:
            return bool(self.request("/api/v1/namespaces/default"))
        except OSError:
            return False

    def kubeconfig(self) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self.authority.certificate)}
        config = {
            "clusters": [{"name": "scratch", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "scratch", "context": {"cluster": "scratch", "user": "admin"}}],
            "current-context": "scratch",
        }
        path = self.folder / "kubeconfig"
        path.write_text(json.dumps(config))
        return path
