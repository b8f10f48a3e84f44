"""The only way out of a machine with an allow-list: an HTTP proxy that runs in the auditor."""

import ipaddress
import re
import selectors
import socket
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import h11

from auditor.machines.contract import Completed

PORT = 61280
"""On the machine's loopback, above the ports that Linux gives to clients."""

_MOST_CONNECTIONS = 128
_MOST_REFUSALS_KEPT = 100
_LONGEST_HOST_NAME = 255
_LONGEST_HEAD = 64 << 10
_PATIENCE = 30
"""In seconds, for a client's request and for a connection to a server."""
_STATUS_LINE = re.compile(rb"HTTP/\S+ (\d{3})")


def is_allowed(host: str, allowed_hosts: Collection[str]) -> bool:
    host = host.lower().rstrip(".")
    for rule in map(str.lower, allowed_hosts):
        if host == rule or (rule.startswith("*.") and host.endswith(rule[1:])):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False):
                return True
    return False


def env(allowed_hosts: Collection[str]) -> dict[str, str]:
    """Loopback stays the machine's own, unless the allow-list names it and so means the host's."""
    own = ",".join(host for host in ("localhost", "127.0.0.1", "::1") if not is_allowed(host, allowed_hosts))
    address = f"http://127.0.0.1:{PORT}"
    lower = {"http_proxy": address, "https_proxy": address, "no_proxy": own}
    return lower | {name.upper(): value for name, value in lower.items()} | {"NODE_USE_ENV_PROXY": "1"}


class Proxy:
    def __init__(self, listener: socket.socket | None, allowed_hosts: Collection[str]) -> None:
        """Without a listener, it serves only what is given to `admit`."""
        self._listener, self._allowed_hosts = listener, allowed_hosts
        self._refused: dict[str, None] = {}
        self._reached: dict[str, None] = {}
        self._statuses: dict[str, str] = {}
        self._clients: set[socket.socket] = set()
        self._room = threading.Semaphore(_MOST_CONNECTIONS)
        if listener:
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def admit(self, client: socket.socket) -> None:
        """Waits while there are too many."""
        self._clients.add(client)
        self._room.acquire()
        threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def add_to(self, done: Completed) -> Completed:
        """Whom it has refused and reached since the last call."""
        refused, reached, self._refused, self._reached = self._refused, self._reached, {}, {}
        statuses, self._statuses = self._statuses, {}
        return done._replace(
            refused_hosts=tuple(refused), outside=tuple(reached), site_statuses=tuple(statuses.items())
        )

    def close(self) -> None:
        for connection in filter(None, (self._listener, *self._clients.copy())):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                self.admit(listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            client.settimeout(_PATIENCE)
            try:
                self._forward(client)
            except (ValueError, h11.RemoteProtocolError):
                _answer(client, 400, "Bad Request")
        self._clients.discard(client)
        self._room.release()

    def _forward(self, client: socket.socket) -> None:
        request, rest = _read_request(client)
        is_tunnel, target = request.method == b"CONNECT", request.target.decode("ascii")
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host, port = url.hostname, url.port or 80
        if not host:
            raise ValueError("no host")
        if not is_allowed(host, self._allowed_hosts):
            if len(self._refused) < _MOST_REFUSALS_KEPT:
                self._refused[host[:_LONGEST_HOST_NAME]] = None
            _answer(client, 403, "Not On The Allow-List")
            return
        try:
            server = socket.create_connection((host, port), _PATIENCE)
        except OSError:
            self._statuses[host[:_LONGEST_HOST_NAME]] = ""
            _answer(client, 502, "Bad Gateway")
            return
        # These have no limit, since any one of them may be the sign of state that the suite does not declare.
        self._reached[f"{host[:_LONGEST_HOST_NAME]}:{port}"] = None
        self._statuses[host[:_LONGEST_HOST_NAME]] = "200"

        def note_status(start: bytes) -> None:
            if status := _STATUS_LINE.match(start):
                self._statuses[host[:_LONGEST_HOST_NAME]] = status[1].decode()

        with server:
            if is_tunnel:
                client.sendall(b"HTTP/1.1 200 Connection Established\r\n\r\n")
            else:
                server.sendall(_head_for_server(request, url))
            server.sendall(rest)
            _splice(client, server, note_status)


def _read_request(client: socket.socket) -> tuple[h11.Request, bytes]:
    """The head of the client's first request, and the bytes that have already come after it."""
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=_LONGEST_HEAD)
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(client.recv(1 << 16))
    if not isinstance(event, h11.Request):
        raise ValueError("no request")
    return event, parser.trailing_data[0]


def _head_for_server(request: h11.Request, url: SplitResult) -> bytes:
    """It asks the server to close after one answer, since the client's next request may be for another host.

    h11 writes only HTTP/1.1. The answer is passed on as it is, so the server must see the client's version.
    """
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    lines = [
        b"%b %b HTTP/%b" % (request.method, path.encode(), request.http_version),
        b"Host: " + url.netloc.rpartition("@")[2].encode(),
    ]
    for name, value in request.headers.raw_items():
        if name.lower() not in (b"connection", b"host") and not name.lower().startswith(b"proxy-"):
            lines.append(b"%b: %b" % (name, value))
    return b"\r\n".join([*lines, b"Connection: close", b"", b""])


def _answer(client: socket.socket, status: int, reason: str) -> None:
    headers = [("Content-Length", "0"), ("Connection", "close")]
    response = h11.Response(status_code=status, reason=reason, headers=headers)
    client.sendall(h11.Connection(h11.SERVER).send(response))


def _splice(client: socket.socket, server: socket.socket, on_first_answer: Callable[[bytes], None]) -> None:
    has_answered = False
    with selectors.DefaultSelector() as selector:
        for source, sink in ((client, server), (server, client)):
            source.settimeout(None)
            selector.register(source, selectors.EVENT_READ, (source, sink))
        while server in selector.get_map():
            for ready, _ in selector.select():
                source, sink = ready.data
                if data := source.recv(1 << 16):
                    if source is server and not has_answered:
                        has_answered = True
                        on_first_answer(data)
                    sink.sendall(data)
                else:
                    selector.unregister(source)
                    sink.shutdown(socket.SHUT_WR)
