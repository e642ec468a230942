"""Programs and libraries that only the slow tests need."""

from pathlib import Path

from .downloads import CACHE, cached, conda_environment
from .process import output_of

_VERSIONS = {
    "docker-compose": "5.5.1",
    "etcd": "3.4.16",
    "kubernetes-helm": "4.2.0",
    "kubernetes-server": "1.34.3",
    "librdkafka": "2.14.1",
}


def prefix_of(package: str) -> Path:
    version = _VERSIONS[package]
    return conda_environment(f"{package}-{version}", f"{package}={version}")


def program(package: str, name: str | None = None) -> Path:
    return prefix_of(package) / "bin" / (name or package)


def promtool() -> Path:
    """The distribution's, unpacked, since installing its package would start a server."""

    def fetch(folder: Path) -> None:
        folder.mkdir()
        has_own_package = output_of(["apt-cache", "search", "--names-only", "^promtool$"])
        output_of(["apt-get", "download", "promtool" if has_own_package else "prometheus"], cwd=folder)
        output_of(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder])

    return cached(CACHE / "promtool", fetch) / "usr" / "bin" / "promtool"
