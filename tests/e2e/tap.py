"""A proxy that lets a test slow down or rewrite what the server sends."""

import socket
from collections.abc import Callable, Iterator

from rig import Proxy

_COPY_BOTH = b"W\0\0\0\7\0\0\0"


class Tap(Proxy):
    """`on_reply` gets each piece that the server sends, and returns what to pass on."""

    on_reply: Callable[[bytes], bytes] = bytes

    def _read_replies(self, server: socket.socket) -> Iterator[bytes]:
        while first_byte := server.recv(1, socket.MSG_PEEK):
            # The answer to START_REPLICATION passes on its own, so that holding the first frame does not hold it.
            data = self.on_reply(server.recv(len(_COPY_BOTH) if first_byte == _COPY_BOTH[:1] else 1 << 16))
            if not data:
                return
            yield data
