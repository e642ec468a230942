"""A proxy in front of a one-node Kafka, which needs no listener of its own on the broker."""

import socket
from collections.abc import Iterator

from .kafka import Kafka
from .process import HOST
from .proxy import Proxy


def read_frames(connection: socket.socket) -> Iterator[bytes]:
    """Yields each request or response of Kafka's protocol, with its length prefix."""
    with connection.makefile("rb") as stream:
        while prefix := stream.read(4):
            yield prefix + stream.read(int.from_bytes(prefix))


def _encode_address(port: int) -> bytes:
    return HOST.encode() + port.to_bytes(4)


class KafkaProxy(Proxy):
    """A client that bootstraps from `brokers` stays on the proxy, which replaces the advertised port with its own."""

    def __init__(self, kafka: Kafka, delay_ms: float = 0) -> None:
        if "," in kafka.brokers:
            raise ValueError(f"KafkaProxy needs a cluster of one node, but brokers is {kafka.brokers}")
        super().__init__(int(kafka.brokers.rpartition(":")[2]), delay_ms)
        self.brokers = f"{HOST}:{self.port}"

    def _read_replies(self, server: socket.socket) -> Iterator[bytes]:
        for frame in read_frames(server):
            yield frame.replace(_encode_address(self.target), _encode_address(self.port))
