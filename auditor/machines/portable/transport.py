"""The input and output of one `sh` in a machine."""

import os
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from auditor.errors import MachineError

PATIENCE = 600
"""Seconds of silence after which a machine that owes us an answer counts as dead."""
_SECONDS_TO_WAKE = 30
"""Far more than it takes. It only keeps a connection that ignores a shutdown from blocking `close`."""


class Transport:
    timed_out = False
    """The transport has a time limit of its own, and that ended the shell."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending, self._receiving = threading.Lock(), threading.Lock()

    def send(self, data: bytes) -> None:
        """A shell that has gone shows in what is received next."""
        with self._sending, suppress(OSError):
            self._connection.settimeout(PATIENCE)
            self._connection.sendall(data)

    def receive(self, timeout: float) -> bytes:
        """Empty at the end. Raises TimeoutError."""
        try:
            with self._receiving:
                self._connection.settimeout(timeout)
                return self._connection.recv(1 << 18)
        except TimeoutError:
            raise
        except OSError:
            return b""

    def end_input(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def exit_status(self) -> int:
        """Once the output has ended. Raises where a lost connection would look the same."""
        raise MachineError(f"The connection to the machine ended during a command. {self.complaint()}")

    def complaint(self) -> str:
        """What the transport said, if it failed."""
        return ""

    def close(self) -> None:
        """Safe from another thread, whose `receive` it ends."""
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
            # The shutdown wakes a thread that waits on the socket, which then looks its descriptor up again
            # by number. Had we closed it, a new connection could have that number by then, and the thread
            # would wait on that one until its time limit. So we let the thread come back first.
            for lock in (self._sending, self._receiving):
                if lock.acquire(timeout=_SECONDS_TO_WAKE):
                    lock.release()
        self._connection.close()


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def as_descriptor(transport: Transport, edits_lines: bool = False, received: bytes = b"") -> int:
    """`edits_lines` stands a terminal of this host in for one that the machine cannot give."""
    theirs, ours = os.openpty() if edits_lines else (end.detach() for end in socket.socketpair())
    ended, says_ended = os.pipe()

    def carry_input() -> None:
        with suppress(OSError), selectors.DefaultSelector() as selector:
            selector.register(ours, selectors.EVENT_READ)
            selector.register(ended, selectors.EVENT_READ)
            while all(key.fd == ours for key, _ in selector.select()) and (data := os.read(ours, 1 << 16)):
                transport.send(data)
        transport.end_input()
        os.read(ended, 1)
        os.close(ended)
        os.close(ours)

    def carry_output() -> None:
        with suppress(OSError), open(ours, "wb", closefd=False) as file:
            data = received or receive_patiently(transport)
            while data:
                file.write(data)
                file.flush()
                data = receive_patiently(transport)
        os.close(says_ended)
        transport.close()

    in_background(carry_input)
    in_background(carry_output)
    return theirs


def receive_patiently(transport: Transport) -> bytes:
    while True:
        with suppress(TimeoutError):
            return transport.receive(PATIENCE)


def drain(transport: Transport) -> None:
    while receive_patiently(transport):
        pass
    transport.close()
