"""The port probe: every address that a later task could collide with or talk to."""

import socket
from typing import NamedTuple

import psutil

# Linux hands out ports from here up to clients. Their TIME_WAIT is in nobody's way.
FIRST_CLIENT_PORT = 32768


class Port(NamedTuple):
    name: str
    """`tcp:8000`, `udp:53`, `unix:/path` or `unix:@name`."""
    pid: int | None
    closing: bool = False
    """Its server is gone, but TIME_WAIT still refuses a plain bind for a minute."""


def capture_ports() -> list[Port]:
    found = set()
    for connection in psutil.net_connections("all"):
        if isinstance(connection.laddr, str):
            if connection.laddr:
                found.add(Port(f"unix:{connection.laddr}", connection.pid))
        elif connection.laddr:
            number = connection.laddr.port
            if connection.type == socket.SOCK_DGRAM:
                if not connection.raddr:
                    found.add(Port(f"udp:{number}", connection.pid))
            elif connection.status == psutil.CONN_LISTEN:
                found.add(Port(f"tcp:{number}", connection.pid))
            elif connection.status == psutil.CONN_TIME_WAIT and number < FIRST_CLIENT_PORT:
                found.add(Port(f"tcp:{number}", None, closing=True))
    return sorted(found, key=str)


def has_closing_ports(sockstat: str) -> bool:
    """From /proc/net/sockstat, which is far quicker to read than the table of connections."""
    return " tw 0 " not in sockstat
