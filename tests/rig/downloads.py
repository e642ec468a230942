"""Pinned versions of the services, fetched once into a cache outside the tree."""

import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .process import output_of

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cdcproto"

KAFKA_VERSION = "4.4.0"
# 4.3.0 and 4.4.0 drop the markers of a commit while a partition has no leader. See docs/guarantees.md.
KAFKA_VERSION_FOR_FAULTS = "4.2.0"
APICURIO_VERSIONS = {2: "2.6.13.Final", 3: "3.3.3"}
DEBEZIUM_VERSION = "3.7.1.Final"
POSTGRES_VERSIONS = {14: "14.23", 16: "16.14", 17: "17.10", 18: "18.6"}

MAVEN = ["mvn", "--quiet", "--batch-mode"]
MAVEN_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(folder: Path, fetch: Callable[[Path], object]) -> Path:
    with locked(folder):
        if not (folder / ".complete").exists():
            print(f"Fetching {folder.name} into {folder.parent}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            fetch(folder)
            (folder / ".complete").touch()
    return folder


def _maven_archive(name: str, artifact: str) -> Path:
    def fetch(folder: Path) -> None:
        goal = [f"{MAVEN_PLUGIN}:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
        output_of([*MAVEN, *goal], cwd=CACHE)
        (archive,) = folder.glob("*.tar.gz")
        output_of(["tar", "-xzf", archive, "--no-same-owner", "-C", folder])
        archive.unlink()

    return cached(CACHE / name, fetch)


def kafka_classpath(version: str = KAFKA_VERSION) -> str:
    def fetch(folder: Path) -> None:
        pom = Path(__file__).with_name("pom.xml")
        goal = [f"{MAVEN_PLUGIN}:copy-dependencies", f"-DoutputDirectory={folder}"]
        output_of([*MAVEN, "--file", pom, f"-Dkafka.version={version}", *goal])

    return f"{cached(CACHE / f'kafka-{version}', fetch)}/*"


def apicurio_jar(major: int = 2) -> Path:
    version = APICURIO_VERSIONS[major]
    artifact = f"io.apicurio:apicurio-registry-app:{version}:tar.gz:all"
    return next(_maven_archive(f"apicurio-{version}", artifact).glob("*-run*.jar"))


def debezium_plugin_path() -> Path:
    artifact = f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}:tar.gz:plugin"
    return _maven_archive(f"debezium-{DEBEZIUM_VERSION}", artifact)


def conda_environment(name: str, *packages: str) -> Path:
    """The prefix of a conda-forge environment. Root's go where the user that runs PostgreSQL can read them."""
    cache = Path("/var/cache/cdcproto") if os.geteuid() == 0 else CACHE
    create = ["micromamba", "create", "--yes", "--quiet", "--root-prefix", str(cache / "conda")]
    return cached(cache / name, lambda folder: output_of([*create, "-p", folder, "-c", "conda-forge", *packages]))


def conda_pg_config(major: int) -> Path:
    version = POSTGRES_VERSIONS[major]
    return conda_environment(f"postgresql-{version}", f"postgresql={version}") / "bin" / "pg_config"


def conda_make_arguments(major: int) -> list[str]:
    """What PGXS needs to build with the system's compiler against conda-forge's server."""
    pg_config = conda_pg_config(major)
    arguments = [f"PG_CONFIG={pg_config}", f"CC={os.environ.get('CC', 'gcc')}", "with_llvm=no"]
    if major >= 18:
        # That build recorded a warning flag that older compilers reject, and a header that glibc dropped.
        (pg_config.parents[1] / "include" / "xlocale.h").write_text("#include <locale.h>\n")
        arguments.append("CFLAGS=-O2 -Wall -fPIC -fwrapv -fno-strict-aliasing -fexcess-precision=standard")
    return arguments


def conda_plugin(major: int) -> Path:
    """Builds the plugin for one of conda-forge's servers."""
    folder = ROOT / "build" / f"plugin-{major}"
    with locked(folder):
        folder.mkdir(exist_ok=True)
        output_of(["make", "-C", folder, "-f", ROOT / "plugin" / "Makefile", *conda_make_arguments(major)])
    return folder / "cdcproto.so"
