"""Run a command beside a new, empty object store: python outside_store.py PORT COMMAND...

Both run in a new network namespace, which has no interface but loopback. So nothing leaves it.
"""

import os
import socketserver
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
        self.send_response(200 if self.path in OBJECTS else 404)
        self.end_headers()
        self.wfile.write(OBJECTS.get(self.path, b""))

    def log_message(self, *_):
        pass


def main(port, *command):
    syscalls.unshare(syscalls.CLONE_NEWNET)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{ADDRESS}/32", "dev", "lo"], check=True)
    server = socketserver.ThreadingTCPServer((ADDRESS, int(port)), Store)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return subprocess.call(command, env=env)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
