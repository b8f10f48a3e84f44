"""Name a socket address as the port probe does."""

import ipaddress
import os
import socket
import struct
from contextlib import suppress

LONGEST_ADDRESS = 128


def family_of(address: bytes) -> int:
    return int(struct.unpack_from("=H", address)[0]) if len(address) > 2 else -1


def unix_name(address: bytes) -> bytes:
    """A path, or an abstract name, which starts with a null byte."""
    name = address[2:]
    return name if name.startswith(b"\0") else name.partition(b"\0")[0]


def remote_host(address: bytes) -> str | None:
    """None for an address on loopback."""
    family = family_of(address)
    packed = address[8:24] if family == socket.AF_INET6 else address[4:8]
    if family not in (socket.AF_INET, socket.AF_INET6) or len(packed) not in (4, 16):
        return None
    host = ipaddress.ip_address(packed)
    host = getattr(host, "ipv4_mapped", None) or host
    return None if host.is_loopback or host.is_unspecified else str(host)


def is_own(host: str) -> bool:
    """Whether the address is the machine's. We share its network, and only such an address can be bound."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0))
    except OSError:
        return False
    return True


def port_names(address: bytes, socket_link: bytes) -> list[bytes]:
    """`socket_link` is the socket's descriptor under /proc. Port 0 means any free one, and has no name."""
    # An IPv4 socket takes an unspecified family for its own.
    if family_of(address) not in (socket.AF_INET, socket.AF_INET6, socket.AF_UNSPEC):
        return []
    number, protocols = int.from_bytes(address[2:4]), [b"tcp", b"udp"]
    with suppress(OSError):
        protocol = os.getxattr(socket_link, "system.sockprotoname").lower()
        protocols = [name for name in protocols if name in protocol] or protocols
    return [b"%b:%d" % (name, number) for name in protocols] if number else []
