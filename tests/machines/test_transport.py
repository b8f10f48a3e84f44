"""Closing a transport from another thread, as Ctrl-C does."""

import socket
import threading

from auditor.machines.portable.transport import PATIENCE, Transport


class SlowToWake(socket.socket):
    """A real socket whose reader is held up after it is woken, as on a busy host."""

    def __init__(self, connection):
        super().__init__(fileno=connection.detach())
        self.is_reading, self.is_closed = threading.Event(), threading.Event()
        self.was_closed_under_its_reader = None

    def recv(self, size):
        self.is_reading.set()
        data = super().recv(size)
        self.was_closed_under_its_reader = self.is_closed.wait(0.2)
        return data

    def close(self):
        super().close()
        self.is_closed.set()


def test_a_descriptor_is_not_freed_while_a_thread_waits_on_it():
    """A new connection would get its number, and the thread would wait on that one for ten minutes."""
    ours, theirs = socket.socketpair()
    with theirs:
        connection, received = SlowToWake(ours), []
        transport = Transport(connection)
        reader = threading.Thread(target=lambda: received.append(transport.receive(PATIENCE)))
        reader.start()
        connection.is_reading.wait()
        transport.close()
        reader.join()
    assert received == [b""]
    assert connection.was_closed_under_its_reader is False
    assert connection.is_closed.is_set()
