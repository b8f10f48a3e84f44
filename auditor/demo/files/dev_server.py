"""A dev server that greets whoever connects."""

import socket
import sys

import greeter

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    while True:
        with server.accept()[0] as client:
            client.sendall(f"HTTP/1.0 200 OK\r\n\r\n{greeter.greet('visitor')}\n".encode())
