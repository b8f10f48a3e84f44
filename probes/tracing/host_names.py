"""Learn which name an address stands for, from the answers that name servers give to traced processes.

Asking a name server ourselves would not do: it may give us other addresses than it gave the task, and it
would not show that the task knew the same address under another name.
"""

import os
import re
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from probes.tracing import seccomp

_NAME_SERVER_PORT, _LONGEST_DATAGRAM = 53, 65535
_HEADER = struct.Struct("!2xHHH4x")
"""The flags of a DNS message, and how many questions and answers it has."""
_RECORD = struct.Struct("!H6xH")
"""What follows a record's name: its type, and the length of its data."""
_IS_ANSWER, _POINTER, _TYPE_AND_CLASS_SIZE = 0x8000, 0xC0, 4
_FAMILY_BY_RECORD_TYPE = {1: socket.AF_INET, 28: socket.AF_INET6}
_HOST_NAME = re.compile(rb"[\w.-]+")


class HostNames:
    def __init__(self) -> None:
        self._by_address: dict[str, set[str]] = {}

    def of(self, address: str) -> tuple[str, ...]:
        """Every name that was asked for and led to this address."""
        return tuple(sorted(self._by_address.get(address, ())))

    def peek(self, thread_folder: bytes, descriptor: int) -> None:
        """Read the datagram that a thread is about to receive, and leave it there.

        If that fails, its addresses stay without a name, so none of them passes for a well-known host.
        """
        with suppress(OSError):
            link = b"%b/fd/%d" % (thread_folder, descriptor)
            if not os.getxattr(link, "system.sockprotoname").startswith(b"UDP"):
                return
            with socket.socket(fileno=seccomp.take_thread_descriptor(thread_folder, descriptor)) as copy:
                # A receive would take a pending error away from the task, so there must be none.
                if not _has_only_data(copy):
                    return
                message, sender = copy.recvfrom(_LONGEST_DATAGRAM, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            if sender[1] == _NAME_SERVER_PORT:
                self.learn(message)

    def learn(self, message: bytes) -> None:
        """A message that is cut short or malformed teaches what comes before the fault."""
        with suppress(IndexError, ValueError, struct.error):
            for name, address in _answers(message):
                self._by_address.setdefault(address, set()).add(name)


def _has_only_data(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return poll.poll(0) == [(connection.fileno(), select.POLLIN)]


def _answers(message: bytes) -> Iterator[tuple[str, str]]:
    """Each address with the name that was asked for, whatever aliases lie between the two."""
    flags, questions, answers = _HEADER.unpack_from(message)
    if not flags & _IS_ANSWER or questions != 1:
        return
    name, position = _name_at(message, _HEADER.size)
    if not _HOST_NAME.fullmatch(name):
        return
    position += _TYPE_AND_CLASS_SIZE
    for _ in range(answers):
        _, position = _name_at(message, position)
        record_type, size = _RECORD.unpack_from(message, position)
        position += _RECORD.size
        if family := _FAMILY_BY_RECORD_TYPE.get(record_type):
            yield name.decode().lower(), socket.inet_ntop(family, message[position : position + size])
        position += size


def _name_at(message: bytes, position: int) -> tuple[bytes, int]:
    """Also where it ends. A pointer to an earlier name is not followed, since the question never has one."""
    labels = []
    while 0 < (size := message[position]) < _POINTER:
        labels.append(message[position + 1 : position + 1 + size])
        position += 1 + size
    return b".".join(labels), position + (2 if size else 1)
