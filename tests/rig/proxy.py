"""A TCP proxy between two loopback ports that a test can cut, stall or delay."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Iterator
from typing import Self

from .process import HOST, free_port

# The window of one direction of a connection. It bounds memory, and lets a slow reader block the writer.
_MAX_BYTES_IN_FLIGHT = 8 << 20


def _shut(connection: socket.socket) -> None:
    """Unlike close, this wakes a thread that is blocked on the socket."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _DelayLine:
    """Writes each chunk to `sink` at its due time, while later chunks are read: latency that caps no throughput."""

    def __init__(self, sink: socket.socket, flowing: threading.Event) -> None:
        self._sink = sink
        self._flowing = flowing
        self._chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        self._written = threading.Condition()
        self._bytes_in_flight = 0
        self._failure: OSError | None = None
        self._writer = threading.Thread(target=self._write_chunks, daemon=True)
        self._writer.start()

    def send(self, data: bytes, delay_seconds: float) -> None:
        due_time = time.monotonic() + delay_seconds
        with self._written:
            self._written.wait_for(lambda: self._bytes_in_flight <= (_MAX_BYTES_IN_FLIGHT if delay_seconds else 0))
            if self._failure:
                raise self._failure
            if delay_seconds:
                self._bytes_in_flight += len(data)
                self._chunks.put((due_time, data))
                return
        self._flowing.wait()
        self._sink.sendall(data)

    def close(self) -> None:
        """Returns when all chunks are written."""
        self._chunks.put((0, b""))
        self._writer.join()

    def _write_chunks(self) -> None:
        for due_time, data in iter(self._chunks.get, (0, b"")):
            if (remaining_seconds := due_time - time.monotonic()) > 0:
                time.sleep(remaining_seconds)
            self._flowing.wait()
            try:
                self._sink.sendall(data)
            except OSError as failure:
                self._failure = failure
            with self._written:
                self._bytes_in_flight -= len(data)
                self._written.notify()


class Proxy:
    """Listens on `port` from the start and forwards to `target`. `delay_ms` is added to each round trip, half in
    each direction. Both may be changed at any time.
    """

    def __init__(self, target: int = 0, delay_ms: float = 0) -> None:
        self.target = target
        self.delay_ms = delay_ms
        self.port = free_port()
        self._lock = threading.Lock()
        self._connections: set[socket.socket] = set()
        self._listener: socket.socket | None = None
        self._flowing = threading.Event()
        self.restore()

    def cut(self) -> None:
        """Ends every connection and refuses new ones."""
        with self._lock:
            if self._listener:
                _shut(self._listener)
                self._listener = None
            for connection in self._connections:
                _shut(connection)
        self._flowing.set()

    def stall(self) -> None:
        """Keeps connections open and passes nothing on."""
        self._flowing.clear()

    def restore(self) -> None:
        """Undoes `cut` or `stall`."""
        with self._lock:
            if not self._listener:
                self._listener = socket.create_server((HOST, self.port))
                threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()
        self._flowing.set()

    def _accept(self, listener: socket.socket) -> None:
        with listener, contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(target=self._serve, args=[listener, client], daemon=True).start()

    def _serve(self, listener: socket.socket, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection((HOST, self.target)) as server:
            with self._lock:
                if listener is not self._listener:
                    return
                self._connections |= {client, server}
            replies = threading.Thread(target=self._forward, args=[self._read_replies(server), client], daemon=True)
            replies.start()
            self._forward(self._read_requests(client), server)
            replies.join()
            with self._lock:
                self._connections -= {client, server}

    def _read_requests(self, client: socket.socket) -> Iterator[bytes]:
        return iter(lambda: client.recv(1 << 16), b"")

    def _read_replies(self, server: socket.socket) -> Iterator[bytes]:
        return iter(lambda: server.recv(1 << 16), b"")

    def _forward(self, chunks: Iterator[bytes], sink: socket.socket) -> None:
        with contextlib.closing(_DelayLine(sink, self._flowing)) as line, contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in chunks:
                line.send(data, self.delay_ms / 2000)
        self._flowing.wait()
        _shut(sink)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cut()
