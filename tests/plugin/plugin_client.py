"""A client of the plugin, over SQL or the replication protocol. Frames are decoded by protoc's classes."""

import contextlib
import functools
import select
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import pq

from rig.downloads import ROOT
from rig.postgres import Database
from rig.readers import compile_schema
from rig.waiting import wait_for

SILENCE_LIMIT = 30
Frame: Any = compile_schema((ROOT / "proto" / "cdcproto.proto").read_text())

_SCALARS = {
    1: "int32",
    2: "int64",
    3: "float",
    4: "double",
    5: "bool",
    6: "bytes",
    7: "string",
    8: "string",
    11: "string",
}
_MESSAGES = {9: "google.type.Date", 10: "google.protobuf.Timestamp"}
_IMPORTS = ["google/protobuf/wrappers.proto", "google/protobuf/timestamp.proto", "google/type/date.proto"]


def lsn_number(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(number: int) -> str:
    return f"{number >> 32:X}/{number & 0xFFFFFFFF:X}"


def flushed_lsn(db: Database) -> int:
    return lsn_number(db.value("SELECT pg_current_wal_flush_lsn()::text"))


def create_slot(db: Database, plugin: str = "cdcproto") -> str:
    slot = f"{db.name}_{plugin}"
    db.sql("SELECT pg_create_logical_replication_slot(%s, %s)", [slot, plugin])
    return slot


def events_of(frames: Iterable[bytes]) -> list[Any]:
    return list(Frame.FromString(b"".join(frames)).events)


def only(kind: str, events: Iterable[Any]) -> list[Any]:
    return [getattr(event, kind) for event in events if event.WhichOneof("event") == kind]


def peek(db: Database, slot: str, *options: str) -> list[Any]:
    query = "SELECT data FROM pg_logical_slot_peek_binary_changes(%s, NULL, NULL, VARIADIC %s::text[])"
    return events_of(data for (data,) in db.sql(query, [slot, list(options)]))


def row_class(table: Any) -> Any:
    """A message for the table's rows, by the rules of docs/protocol.md. Column n is the field cn."""
    fields, arrays = [], []
    for column in table.columns:
        kind = _SCALARS.get(column.kind) or _MESSAGES[column.kind]
        if column.shape:
            lists = "repeated int32 null_indexes = 2; repeated int32 dims = 3; repeated int32 lower_bounds = 4;"
            arrays.append(f"message Array{column.number} {{ repeated {kind} values = 1; {lists} }}")
            kind = f"Array{column.number}"
        elif column.nullable and column.kind in _SCALARS:
            kind = f"google.protobuf.{kind.capitalize()}Value"
        fields.append(f"optional {kind} c{column.number} = {column.number};")
    imports = [f'import "{path}";' for path in _IMPORTS]
    return _compiled("\n".join(['syntax = "proto3";', *imports, "message Row {", *fields, "}", *arrays]))


_compiled = functools.cache(compile_schema)


@dataclass
class Received:
    lsn: int
    data: bytes | None  # None for a keepalive

    @functools.cached_property
    def events(self) -> list[Any]:
        return events_of([self.data or b""])

    @property
    def commits(self) -> list[int]:
        return [commit.end_lsn for commit in only("commit", self.events)]


class Replication:
    """A replication connection. It sends no status unless told to."""

    def __init__(self, db: Database, settings: str = "") -> None:
        self.connection = psycopg.connect(
            db.url,
            replication="database",
            options=f"-c wal_sender_timeout=0 {settings}",
            client_encoding="UTF8",
            autocommit=True,
        )
        self.link = self.connection.pgconn
        self.link.nonblocking = 0
        self.pid = self.link.backend_pid
        self.received: list[Received] = []

    def send(self, command: str) -> None:
        self.link.send_query(command.encode())

    def result(self) -> list[list[bytes | None]]:
        """Waits for the command's end, and raises its error."""
        results = list(iter(self.link.get_result, None))
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        first = results[0]
        return [[first.get_value(row, i) for i in range(first.nfields)] for row in range(first.ntuples)]

    def run(self, command: str) -> list[list[bytes | None]]:
        self.send(command)
        return self.result()

    def start(self, slot: str, options: str = "", lsn: int = 0) -> None:
        command = f"START_REPLICATION SLOT {slot} LOGICAL {lsn_text(lsn)}" + (f" ({options})" if options else "")
        result = self.link.exec_(command.encode())
        if result.status != pq.ExecStatus.COPY_BOTH:
            raise psycopg.errors.error_from_result(result)

    def receive(self) -> Received | None:
        """None at the end of the stream."""
        while True:
            size, view = self.link.get_copy_data(1)
            if size < 0:
                return None
            if size > 0:
                data = bytes(view)
                (lsn,) = struct.unpack_from(">Q", data, 1)
                self.received.append(Received(lsn, data[25:] if data.startswith(b"w") else None))
                return self.received[-1]
            if not select.select([self.link.socket], [], [], SILENCE_LIMIT)[0]:
                raise TimeoutError("the walsender sent nothing")
            self.link.consume_input()

    def read_until(self, done: Callable[[Received], object]) -> None:
        while (message := self.receive()) is not None:
            if done(message):
                return
        self.result()
        raise EOFError("the stream ended")

    def read_to(self, lsn: int) -> list[Any]:
        """All events so far, once a keepalive has said that the server is past this position."""

        def passed(message: Received) -> bool:
            if message.data is None and message.lsn < lsn:
                self.confirm(0)  # the server sends no further keepalive until it is answered
            return message.data is None and message.lsn >= lsn

        self.confirm(0)
        self.read_until(passed)
        return self.events

    def drain(self) -> None:
        """Reads to the end of the stream, and raises the error that ended it, if any."""
        while self.receive():
            pass
        self.result()

    def stop(self) -> None:
        self.link.put_copy_end()
        self.drain()

    def confirm(self, lsn: int) -> None:
        self.link.put_copy_data(struct.pack(">cQQQQ?", b"r", lsn, lsn, lsn, 0, False))
        self.link.flush()

    @property
    def frames(self) -> Sequence[Received]:
        return [message for message in self.received if message.data is not None]

    @property
    def events(self) -> list[Any]:
        return [event for frame in self.frames for event in frame.events]


@contextlib.contextmanager
def replication(db: Database, settings: str = "") -> Iterator[Replication]:
    """On leaving, waits until the walsender has let go of its slot."""
    client = Replication(db, settings)
    try:
        yield client
    finally:
        client.connection.close()
        wait_for(lambda: not db.sql("SELECT 1 FROM pg_replication_slots WHERE active_pid = %s", [client.pid]))


def write_transactions(db: Database, count: int, body: str) -> None:
    """Commits `body` that many times, with n counting from 1."""
    db.sql(f"DO $$ BEGIN FOR n IN 1..{count} LOOP {body}; COMMIT; END LOOP; END $$")
