"""The probes where only a shell is in reach: read what `stat` prints and what /proc holds."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from probes.files import SECOND_NS, Entry, entry_from
from probes.ports import FIRST_CLIENT_PORT, Port

STAT_FORMAT = "//%f %u %g %s %h %i %Y %y %Z %z %n"
"""No path holds two slashes in a row, so no name can pass for the start of a record."""

SOCKET_TABLES = ("tcp", "tcp6", "udp", "udp6", "unix")
_LISTEN, _TIME_WAIT = "0A", "06"


class Listed(NamedTuple):
    path: str
    entry: Entry
    """Without its content."""
    inode: int

    def may_change_unseen(self, listed_at: int) -> bool:
        """Where times are whole seconds, a second write within that second leaves the record as it is."""
        seconds, fraction = divmod(self.entry.ctime_ns, SECOND_NS)
        return not fraction and seconds >= listed_at - 1


def split_listing(output: bytes) -> frozenset[bytes]:
    """One record a path. Nobody can set ctime, so an equal record is an untouched file."""
    return frozenset((b"\n" + output.removesuffix(b"\n")).split(b"\n//")[1:])


def parse_times(text: bytes) -> list[int]:
    """Nanoseconds, for each pair such as `%Y %y`: one gives the seconds, the other the fraction."""
    pairs = re.findall(rb"(-?\d+) \S+ \d+:\d+:\d+(?:\.(\d{9}))?", text)
    return [int(seconds) * SECOND_NS + int(fraction or 0) for seconds, fraction in pairs]


def parse_record(record: bytes) -> Listed:
    fields, _, path = record.partition(b" /")
    mode, uid, gid, size, links, inode, times = fields.split(b" ", 6)
    mtime_ns, ctime_ns = parse_times(times)
    entry = entry_from(int(mode, 16), int(uid), int(gid), int(size), mtime_ns, "", ctime_ns, int(links))
    return Listed("/" + os.fsdecode(path), entry, int(inode))


class Socket(NamedTuple):
    name: str
    inode: int
    closing: bool = False


def parse_sockets(tables: Mapping[str, str]) -> Iterator[Socket]:
    """`tables` has the text of each file of /proc/net, by its name."""
    for table, text in tables.items():
        for line in text.split("\n")[1:]:
            if table == "unix":
                if match := re.fullmatch(r"\w+:(?: +\w+){5} +(\d+) (.+)", line):
                    yield Socket(f"unix:{match[2]}", int(match[1]))
            elif len(row := line.split()) > 9:
                number, peer = (int(address.rpartition(":")[2], 16) for address in row[1:3])
                if table.startswith("udp"):
                    if not peer:
                        yield Socket(f"udp:{number}", int(row[9]))
                elif row[3] == _LISTEN:
                    yield Socket(f"tcp:{number}", int(row[9]))
                elif row[3] == _TIME_WAIT and number < FIRST_CLIENT_PORT:
                    yield Socket(f"tcp:{number}", 0, closing=True)


def parse_holders(listing: str) -> dict[int, set[int]]:
    """The pids that hold each socket inode, from `ls -l` of several /proc/PID/fd."""
    holders: dict[int, set[int]] = {}
    pid = 0
    for match in re.finditer(r"^/proc/(\d+)/fd:$| -> socket:\[(\d+)\]$", listing, re.MULTILINE):
        if match[1]:
            pid = int(match[1])
        else:
            holders.setdefault(int(match[2]), set()).add(pid)
    return holders


def ports_of(sockets: list[Socket], holders: Mapping[int, set[int]]) -> list[Port]:
    ports = {
        Port(socket.name, pid, socket.closing)
        for socket in sockets
        for pid in holders.get(socket.inode) or [None]
    }
    return sorted(ports, key=str)
