"""A scratch PostgreSQL server, and the databases in it."""

import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import dict_row
from psycopg.sql import SQL, Identifier

from .downloads import ROOT, conda_pg_config, conda_plugin
from .process import HOST, Process, Service, free_port, output_of, unique_name, unprivileged
from .waiting import wait_for

Parameters = Sequence[Any] | Mapping[str, Any] | None

_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "wal_level": "logical",
    "max_wal_senders": 30,
    "max_replication_slots": 30,
    "timezone": "UTC",
    "fsync": "off",
    "shared_buffers": "32MB",
    # Unlike POSIX segments, these go with the folder when the server is killed.
    "dynamic_shared_memory_type": "mmap",
}
_PLUGINS = ["pgoutput", "test_decoding", "cdcproto"]


def built_plugin() -> Path:
    return Path(os.environ.get("CDCPROTO_TEST_PLUGIN", ROOT / "build" / "plugin" / "cdcproto.so"))


class Database:
    """One database, reached as the superuser. Its methods share a session that commits each call."""

    def __init__(self, server: Postgres, name: str) -> None:
        self.server = server
        self.name = name
        self.url = self.url_for()
        self._session: psycopg.Connection[Any] | None = None

    def url_for(self, user: str = "postgres", port: int | None = None) -> str:
        return f"postgresql://{user}@{HOST}:{port or self.server.port}/{self.name}"

    def connect(self, autocommit: bool = True) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url, autocommit=autocommit, client_encoding="UTF8", prepare_threshold=None)

    @property
    def session(self) -> psycopg.Connection[Any]:
        if self._session is None or self._session.closed:
            self._session = self.connect()
        return self._session

    def disconnect(self) -> None:
        if self._session:
            self._session.close()

    def sql(self, statements: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        """Runs statements as one transaction and returns the first one's rows, if it has any."""
        cursor = self.session.execute(statements, parameters)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, parameters: Parameters = None) -> Any:
        rows = self.sql(query, parameters)
        return rows[0][0] if rows else None

    def rows(self, query: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        return self.session.cursor(row_factory=dict_row).execute(query, parameters).fetchall()

    def keyed_rows(self, table: str, *key: str) -> dict[tuple[Any, ...], dict[str, Any]]:
        """The table in the shape that `fold` gives a topic. The key defaults to id."""
        rows = self.rows(f"SELECT * FROM {table}")
        return {tuple(row[column] for column in key or ["id"]): row for row in rows}

    def pgbench(self, *arguments: str | Path) -> str:
        return output_of([self.server.bin / "pgbench", *arguments, self.url])

    def start_pgbench(self, *arguments: str | Path) -> Process:
        log = self.server.folder / unique_name("pgbench-")
        return Process([self.server.bin / "pgbench", *arguments, self.url], log)

    def drop(self) -> None:
        self.disconnect()
        admin = self.server.admin

        def dropped() -> bool:
            admin.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [self.name])
            try:
                admin.session.execute(SQL("DROP DATABASE IF EXISTS {} (FORCE)").format(Identifier(self.name)))
            except psycopg.errors.ObjectInUse:
                return False
            return True

        wait_for(dropped, f"the slots of {self.name} to be released")


class Postgres(Service):
    """`settings` go into postgresql.conf; `libraries` (default: the built plugin) load without being installed.

    `folder` is that of an earlier server, to go on with its data.
    """

    stop_signal = signal.SIGINT

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        pg_config: str | Path | None = None,
        libraries: Sequence[Path] | None = None,
        primary: Postgres | None = None,
        folder: Path | None = None,
    ) -> None:
        super().__init__(folder)
        self.pg_config = pg_config or os.environ.get("PG_CONFIG", "pg_config")
        self.bin = Path(output_of([self.pg_config, "--bindir"]).strip())
        self.port = free_port()
        self.data = self.folder / "data"
        self.admin = Database(self, "postgres")
        self._databases = [self.admin]
        self.libraries = [path for path in [built_plugin()] if path.exists()] if libraries is None else libraries
        # The server's user may be unable to read the checkout.
        for library in self.libraries:
            Path(shutil.copy(library, self.folder)).chmod(0o755)
        if owner := unprivileged():
            os.chown(self.folder, owner["user"], owner["group"])
        if primary:
            self.tool("pg_basebackup", "-d", primary.admin.url, "-D", self.data, "-R", "-c", "fast", "--no-sync")
        elif not folder:
            self.tool("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
            self.configure(_SETTINGS)
            self.allow_plugins(*_PLUGINS)
        self.configure({"port": self.port, "dynamic_library_path": f"{self.folder}:$libdir", **(settings or {})})

    @classmethod
    def of_version(cls, major: int, settings: Mapping[str, object] | None = None) -> Postgres:
        """conda-forge's 14, 16, 17 or 18, with the plugin built for it."""
        return cls(settings, conda_pg_config(major), [conda_plugin(major)])

    def tool(self, name: str, *arguments: str | Path) -> str:
        """Runs one of the server's programs as the server's user."""
        return output_of([self.bin / name, *arguments], **unprivileged())

    def configure(self, settings: Mapping[str, object]) -> None:
        """Takes effect at the next start or reload."""
        with (self.data / "postgresql.conf").open("a") as file:
            for name, value in settings.items():
                quoted = str(value).replace("'", "''")
                file.write(f"{name} = '{quoted}'\n")

    def reload(self) -> None:
        self.admin.sql("SELECT pg_reload_conf()")

    def allow_plugins(self, *names: str) -> None:
        """Only recent minor releases have this setting, and the others refuse to start with it."""
        if "output_plugin_libraries" in self.tool("postgres", "--describe-config"):
            self.configure({"output_plugin_libraries": ", ".join(names)})

    def spawn(self) -> Process:
        for database in self._databases:
            database.disconnect()
        return Process([self.bin / "postgres", "-D", self.data], self.log_path, **unprivileged())

    def is_ready(self) -> bool:
        try:
            self.admin.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    @property
    def major(self) -> int:
        return int((self.data / "PG_VERSION").read_text())

    def database(self, name: str) -> Database:
        """A database that exists already, as on a standby."""
        self._databases.append(Database(self, name))
        return self._databases[-1]

    def create_database(self, name: str | None = None, encoding: str = "UTF8") -> Database:
        name = name or unique_name("db")
        statement = SQL("CREATE DATABASE {} TEMPLATE template0 ENCODING {}").format(Identifier(name), encoding)
        self.admin.session.execute(statement)
        return self.database(name)

    def standby(self, settings: Mapping[str, object] | None = None) -> Postgres:
        """A streaming copy of this server, not yet started."""
        return Postgres(settings, self.pg_config, self.libraries, primary=self)

    def promote(self) -> None:
        assert self.admin.value("SELECT pg_promote()"), self.log

    def close(self) -> None:
        for database in self._databases:
            database.disconnect()
        if self.running:
            self.process.terminate(signal.SIGQUIT)
        super().close()
