"""Earlier releases, built once from this repository's history into the rig's cache."""

import os
from dataclasses import dataclass
from pathlib import Path

from .downloads import CACHE, ROOT, cached
from .process import output_of

RELEASE_COMMITS = {"0.1.0": "9c084b8"}


@dataclass(frozen=True)
class Release:
    binary: Path
    plugin: Path


def build_release(version: str) -> Release:
    """Builds the sidecar and the plugin of `version` without optimization. Needs a clone with that commit."""
    commit = RELEASE_COMMITS[version]
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    server_version = output_of([pg_config, "--version"]).split()[1]

    def build(directory: Path) -> None:
        directory.mkdir()
        archive = directory / "source.tar"
        output_of(["git", "-C", ROOT, "archive", "--output", archive, commit])
        output_of(["tar", "-xf", archive, "-C", directory])
        archive.unlink()
        # An enclosing make exports its own variables, such as SANITIZE and BUILD.
        environment = {name: os.environ[name] for name in ["PATH", "PKG_CONFIG_PATH", "CC"] if name in os.environ}
        command = ["make", f"-j{os.process_cpu_count()}", "CFLAGS=-O0", f"PG_CONFIG={pg_config}", "all"]
        output_of(command, cwd=directory, env=environment)

    build_directory = cached(CACHE / f"release-{commit}-postgresql-{server_version}", build) / "build"
    return Release(build_directory / "cdcproto", build_directory / "plugin" / "cdcproto.so")
