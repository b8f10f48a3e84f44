"""Many connections over one stream of bytes.

This text is also the program at the far end, in a container, so it uses only Python 3.7's own library.
"""

from __future__ import annotations

import itertools
import queue
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

READY = b"!"

_HEADER = struct.Struct("!QI")
"""A connection's number, and the length of the piece that follows. An empty piece ends one direction."""
_PIECE, _MOST_WAITING_PIECES = 1 << 16, 1024


class Tunnel:
    def __init__(self, send: Callable[[bytes], object]) -> None:
        self._send, self._lock = send, threading.Lock()
        self._waiting: dict[int, queue.Queue[bytes]] = {}

    def carry(self, number: int, connection: socket.socket) -> None:
        """Each connection has its own queue, so that a slow reader does not hold up the others."""
        waiting = self._waiting[number] = queue.Queue(_MOST_WAITING_PIECES)

        def send(piece: bytes) -> None:
            with self._lock:
                self._send(_HEADER.pack(number, len(piece)) + piece)

        def outward() -> None:
            with suppress(OSError):
                for piece in iter(lambda: connection.recv(_PIECE), b""):
                    send(piece)
            send(b"")

        def inward() -> None:
            with connection:
                for piece in iter(waiting.get, b""):
                    with suppress(OSError):
                        connection.sendall(piece)
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                sender.join()

        sender = threading.Thread(target=outward, daemon=True)
        sender.start()
        threading.Thread(target=inward, daemon=True).start()

    def deliver(self, receive: Callable[[], bytes], connect: Callable[[], socket.socket]) -> None:
        """Until the stream ends. `connect` gives this end of a connection that the other end began."""
        received = bytearray()
        for data in iter(receive, b""):
            received += data
            while len(received) >= _HEADER.size:
                number, length = _HEADER.unpack_from(received)
                end = _HEADER.size + length
                if len(received) < end:
                    break
                if number not in self._waiting:
                    self.carry(number, connect())
                waiting = self._waiting[number] if length else self._waiting.pop(number)
                waiting.put(bytes(received[_HEADER.size : end]))
                del received[:end]
        for waiting in list(self._waiting.values()):
            waiting.put(b"")


def _serve(port: int) -> None:
    def send(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def accept() -> None:
        for number in itertools.count():
            tunnel.carry(number, listener.accept()[0])

    tunnel, listener = Tunnel(send), socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(128)
    send(READY)
    threading.Thread(target=accept, daemon=True).start()
    with open(0, "rb", buffering=0) as stream:
        tunnel.deliver(lambda: stream.read(_PIECE), socket.socket)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
