"""Pass once the dev server answers."""

import socket
import sys
import time

for _ in range(500):
    try:
        with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
            sys.exit(b"Hello" not in server.recv(100))
    except ConnectionError:
        time.sleep(0.02)
sys.exit("the server never answered")
