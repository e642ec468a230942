"""Runs the conformance scenario on a server of your own; docs/source-odbc-changes.md says how.
With none named, it runs the same way on SQLite."""

import json
import os

import pyodbc

from odbc.conformance import COLUMNS, conform
from odbc.databases import OdbcDatabase


class AnyServer(OdbcDatabase):
    def __init__(self, url):
        self.url = url

    def connect(self):
        return pyodbc.connect(self.url.removeprefix("odbc:"))


def test_conformance(sqlite, make_sidecar, tmp_path):
    url = os.environ.get("CONFORMANCE_URL")
    table = os.environ["CONFORMANCE_TABLE"] if url else "t"
    source = json.loads(os.environ.get("CONFORMANCE_SOURCE", "{}"))
    db = AnyServer(url or sqlite.url)
    sidecar = make_sidecar(
        db.config(**{"mode": "changes", "include": [table], "poll_ms": 1000 if url else 30} | source)
    )
    sidecar.configure({"defaults": {"topic": "{name}.public.t"}})
    if url:
        sidecar.configure({"name": "conformance"} if source.get("profile", "trigger") == "trigger" else {})
        assert db.column(table) == {}, f"{table} must be empty"
    else:
        db.sql(f"CREATE TABLE t {COLUMNS}")
        sidecar.command("check", "--set", f"source.ddl_file={tmp_path}/setup.sql", expect=1)
        sqlite.run_script(tmp_path / "setup.sql")
    conform(db, sidecar, table, concurrent="sqlite" not in db.url.lower(), timeout=300 if url else 60)
