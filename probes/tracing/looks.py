"""A look is one question that a task put to its machine. A trace is all the looks of one attempt."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

How = Literal[
    "exec",
    "read",
    "connect",
    "bind",
    "lock",
    "move",
    "list",
    "create",
    "remove",
    "lookup",
    "mode",
    "write",
    "replace",
]
"""From the most telling to the least. Each says what was asked, whether or not the call succeeded.

lock: a lock on an open file was taken, released or tested. It can stop a task that only reads the file.
move: a rename or a mount, after which all that lies beneath the path has another name.
create: an exclusive create, which fails if anything is there.
lookup: any other call whose answer depends on what is at the path, such as stat, access or chmod.
mode: a read, look-up or exec of a file that the task had replaced. Only its permissions can be older.
write: an open that reads nothing, and makes the file if it is absent.
replace: a write that is known to have discarded whatever the file held.
"""

EVERY_PORT = "port:*"
"""The name that a look at the kernel's table of sockets has."""

_REMOTE = "remote:"

UNTRACED = "untraced"
"""Stands for whatever a command on the host used while its trace was incomplete."""

NEW_FILE_MODE = 0o644


class Look(NamedTuple):
    name: str
    """An absolute path in the machine, with no link among its folders, or a port as the probe names it."""
    how: How
    phase: str
    user: int = 0
    """The uid that wrote. Only known for `write`, `replace` and `mode`, where a file's owner matters."""


class RemoteHost(NamedTuple):
    """Another host, to which a task connected over TCP. It is kept in the name of a look."""

    address: str
    port: int
    names: tuple[str, ...] = ()
    """Those for which a name server had given the machine this address."""

    def as_look_name(self) -> str:
        return " ".join([f"{_REMOTE}{self.address}:{self.port}", *self.names])

    @classmethod
    def from_look_name(cls, look_name: str) -> Self | None:
        if not look_name.startswith(_REMOTE):
            return None
        listener, *names = look_name.removeprefix(_REMOTE).split(" ")
        address, _, port = listener.rpartition(":")
        return cls(address, int(port), tuple(names))


@dataclass(frozen=True, slots=True)
class Trace:
    """Thousands are kept in memory, so the looks are held compressed."""

    _packed: bytes = field(repr=False)
    why_incomplete: str = ""
    """A sentence. An incomplete trace still shows contacts, but clears nothing."""

    @classmethod
    def of(cls, looks: Iterable[Look], why_incomplete: str = "") -> Self:
        columns = list(zip(*dict.fromkeys(looks), strict=True))
        return cls(zlib.compress(json.dumps(columns).encode(), 3), why_incomplete)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        why_incomplete, _, packed = data.partition(b"\n")
        return cls(packed, json.loads(why_incomplete))

    def to_bytes(self) -> bytes:
        return json.dumps(self.why_incomplete).encode() + b"\n" + self._packed

    @property
    def is_complete(self) -> bool:
        return not self.why_incomplete

    def looks(self) -> list[Look]:
        """Each once, in the order in which they were first made."""
        return list(map(Look._make, zip(*json.loads(zlib.decompress(self._packed)), strict=True)))


class Disturbance(NamedTuple):
    """A way in which tracing may have changed what a command did."""

    why: str
    """A sentence."""
    is_certain: bool


def join_phases(phases: Iterable[tuple[str, Trace]]) -> Trace:
    """One attempt's trace, from those of its commands. What it read in a file that it had replaced is its
    own, but for the permissions."""
    looks: list[Look] = []
    replaced_by: dict[str, int] = {}
    why_incomplete = ""
    for phase, trace in phases:
        why_incomplete = why_incomplete or trace.why_incomplete
        for name, how, _, user in trace.looks():
            if name not in replaced_by:
                looks.append(Look(name, how, phase, user))
                if how == "replace":
                    replaced_by[name] = user
            elif how in ("read", "lookup", "exec", "move"):
                looks.append(Look(name, "mode", phase, replaced_by[name]))
            else:
                looks.append(Look(name, how, phase, user))
    return Trace.of(looks, why_incomplete)
