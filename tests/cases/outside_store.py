"""Run a command beside a new, empty object store: python outside_store.py PORT COMMAND...

A name server beside it gives the store's address for every name.
All run in a new network namespace, which has no interface but loopback. So nothing leaves it.
"""

import os
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler

from auditor.machines.local import syscalls

# An address that is reserved for documentation. To the audit it is another host.
ADDRESS = "192.0.2.10"
OBJECTS = {}


class Store(BaseHTTPRequestHandler):
    def do_PUT(self):
        OBJECTS[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        """The root lists what is stored."""
        content = "\n".join(OBJECTS).encode() if self.path == "/" else OBJECTS.get(self.path)
        self.send_response(404 if content is None else 200)
        self.end_headers()
        self.wfile.write(content or b"")

    def do_DELETE(self):
        OBJECTS.clear()
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class NameServer(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        records = []
        if question.endswith(b"\0\1\0\1"):  # It asks for an IPv4 address.
            records.append(struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ADDRESS))
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        connection.sendto(b"".join([header, question, *records]), self.client_address)


def main(port, *command):
    syscalls.unshare(syscalls.CLONE_NEWNET)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{ADDRESS}/32", "dev", "lo"], check=True)
    store = socketserver.ThreadingTCPServer((ADDRESS, int(port)), Store)
    for server in (store, socketserver.UDPServer((ADDRESS, 53), NameServer)):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return subprocess.call(command, env=env)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
