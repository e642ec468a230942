"""PostgreSQL, MariaDB and SQLite behind one face. They are written and read by their own clients, not by ODBC."""

import contextlib
import getpass
import importlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig.postgres import Database
from rig.process import HOST, Process, Service, free_port, is_listening, output_of, unique_name
from rig.sidecar import merged

pymysql: Any = importlib.import_module("pymysql")


class MariaDb(Service):
    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()

    def spawn(self) -> Process:
        data = self.folder / "data"
        common = ["--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}", "--innodb-log-file-size=8M"]
        common += ["--innodb-flush-log-at-trx-commit=2", "--innodb-buffer-pool-size=32M", "--debug-no-sync"]
        if not data.exists():
            output_of(["mariadb-install-db", *common, "--skip-test-db", "--auth-root-authentication-method=normal"])
        network = [f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        return Process(["/usr/sbin/mariadbd", *common, *network, "--character-set-server=utf8mb4"], self.log_path)

    def is_ready(self) -> bool:
        return is_listening(self.port) and "ready for connections" in self.log


class OdbcDatabase:
    """`serial` declares a key that the database numbers, `moment` a timestamp, and `now` gives one."""

    url: str
    schema: str
    serial: str
    moment: str
    now: str

    def connect(self) -> Any:
        """A DB-API connection that does not commit by itself."""
        raise NotImplementedError

    def run_script(self, path: Path) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Any]:
        with contextlib.closing(self.connect()) as connection:
            yield connection.cursor()
            connection.commit()

    def sql(self, *statements: str) -> None:
        with self.transaction() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def rows(self, query: str) -> list[dict[str, Any]]:
        with self.transaction() as cursor:
            cursor.execute(query)
            names = [column[0].lower() for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def column(self, table: str, name: str = "note") -> dict[int, Any]:
        return {row["id"]: row[name] for row in self.rows(f"SELECT id, {name} FROM {table}")}

    def full_name(self, table: str) -> str:
        return f"{self.schema}.{table}" if self.schema else table

    def config(self, **source: Any) -> dict[str, Any]:
        """Topics get the names that Sidecar expects of tables in `public`."""
        settings = merged({"url": self.url, "poll_ms": 30}, source)
        return {"source": settings, "defaults": {"topic": "{name}.public.{table}", "partitions": 1}}


class Postgresql(OdbcDatabase):
    schema = "public"
    serial = "serial PRIMARY KEY"
    moment = "timestamptz"
    now = "now()"

    def __init__(self, database: Database, driver: str = "PostgreSQL Unicode") -> None:
        self.database = database
        self.url = (
            f"odbc:Driver={driver};Server={HOST};Port={database.server.port};Database={database.name};UID=postgres"
        )

    def connect(self) -> Any:
        return self.database.connect(autocommit=False)

    def run_script(self, path: Path) -> None:
        output_of([self.database.server.bin / "psql", "-Xv", "ON_ERROR_STOP=1", "-f", path, self.database.url])


class Mariadb(OdbcDatabase):
    serial = "int AUTO_INCREMENT PRIMARY KEY"
    moment = "datetime(6)"
    now = "now(6)"

    def __init__(self, server: MariaDb) -> None:
        self.server = server
        self.schema = unique_name("db")
        self.url = f"odbc:Driver=MariaDB Unicode;Server={HOST};Port={server.port};Database={self.schema};UID=root"
        with pymysql.connect(host=HOST, port=server.port, user="root", ssl_disabled=True) as connection:
            connection.cursor().execute(f"CREATE DATABASE {self.schema}")

    def connect(self) -> Any:
        return pymysql.connect(host=HOST, port=self.server.port, user="root", database=self.schema, ssl_disabled=True)

    def run_script(self, path: Path) -> None:
        client = ["mariadb", "--no-defaults", f"--host={HOST}", f"--port={self.server.port}", "--user=root"]
        output_of([*client, self.schema], input=path.read_text())


class Sqlite(OdbcDatabase):
    schema = ""
    serial = "integer PRIMARY KEY"
    moment = "timestamp"
    now = "CURRENT_TIMESTAMP"

    def __init__(self, folder: Path) -> None:
        self.path = folder / "shop.db"
        self.url = f"odbc:Driver=SQLite3;Database={self.path}"
        self.sql("PRAGMA journal_mode = WAL")

    def connect(self) -> Any:
        return sqlite3.connect(self.path, timeout=30)

    def run_script(self, path: Path) -> None:
        with contextlib.closing(self.connect()) as connection:
            connection.executescript(path.read_text())
