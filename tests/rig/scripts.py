"""Runs the Makefile and the scripts in sql/."""

import os

from .downloads import ROOT
from .postgres import Database
from .process import output_of


def run_script(db: Database, name: str, **variables: str) -> str:
    settings = [f"--set={variable}={value}" for variable, value in {"ON_ERROR_STOP": "on", **variables}.items()]
    return output_of([db.server.bin / "psql", "-XqAt", *settings, "-f", ROOT / "sql" / name, db.url])


def make(*arguments: str, **environment: str) -> None:
    """With the release's own flags, whatever the make that runs the tests was given."""
    kept = {name: os.environ[name] for name in ("PATH", "PG_CONFIG", "CC", "OLDEST_GCC") if name in os.environ}
    output_of(["make", "-C", ROOT, *arguments], env=kept | environment)
