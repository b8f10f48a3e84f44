"""`network = { allow = [...] }` on Docker, against servers of our own on loopback."""

import os
import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from auditor.machines.contract import Completed
from auditor.machines.proxy import Proxy
from tests.machines.audits import on_engine
from tests.machines.kinds import Driver, opened

CLIENT = """
import http.client, os, socket, sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

allowed, other = sys.argv[1:]
proxy = urlsplit(os.environ["https_proxy"]).netloc

def echoes(size):
    data = os.urandom(size)
    return urllib.request.urlopen(f"http://{allowed}/", data).read() == data

def tunnel(address):
    connection = http.client.HTTPConnection(proxy)
    connection.set_tunnel(address)
    connection.request("POST", "/", b"tunnelled")
    return connection.getresponse().read().decode()

def direct(address):
    return socket.create_connection(tuple(address.split(":")))

print(all(ThreadPoolExecutor(8).map(echoes, [1, 3_000_000, *[70_000] * 14])), tunnel(allowed))
for way, address in ((urllib.request.urlopen, f"http://{other}/"), (tunnel, other), (direct, allowed)):
    try:
        way(address)
        print("reached")
    except OSError as error:
        print("403" if "403" in str(error) else "no-route")
"""


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def servers():
    started = [ThreadingHTTPServer((host, 0), Echo) for host in ("127.0.0.2", "127.0.0.3")]
    for server in started:
        server.requests, server.address = 0, ":".join(map(str, server.server_address))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield started
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(
    ("sent", "status", "body"),
    [
        ("POST http://{0}/ HTTP/1.0\r\nContent-Length: 5\r\n\r\nearly", 200, "early"),
        ("CONNECT {0} HTTP/1.0\r\n\r\nPOST / HTTP/1.0\r\nContent-Length: 5\r\n\r\nearly", 200, "early"),
        ("GET http://{1}/ HTTP/1.1\r\nHost: {0}\r\n\r\n", 403, ""),
        ("GET / HTTP/1.1\r\nHost: {0}\r\n\r\n", 400, ""),
        ("GET http://{0}/ HTTP/1.0\r\nno header\r\n\r\n", 400, ""),
        ("GET http://{0}/ HTTP/1.0\r\n", 400, ""),
        ("", 400, ""),
    ],
)
def test_what_the_proxy_answers(servers, sent, status, body):
    allowed, other = servers
    ours, theirs = socket.socketpair()
    Proxy(None, ["127.0.0.2"]).admit(theirs)
    with ours, ours.makefile() as received:
        ours.sendall(sent.format(allowed.address, other.address).encode())
        ours.shutdown(socket.SHUT_WR)
        answer = received.read()
    assert (int(answer.split()[1]), answer.rpartition("\n\n")[2]) == (status, body)
    assert (allowed.requests, other.requests) == (int(status == 200), 0)


def test_every_listener_that_was_reached_is_named_however_many():
    proxy, addresses = Proxy(None, ["127.0.0.2"]), []
    with ExitStack() as stack:
        for _ in range(150):
            listener = stack.enter_context(socket.create_server(("127.0.0.2", 0)))
            addresses.append(f"127.0.0.2:{listener.getsockname()[1]}")
            ours, theirs = socket.socketpair()
            with ours:
                proxy.admit(theirs)
                ours.sendall(f"CONNECT {addresses[-1]} HTTP/1.0\r\n\r\n".encode())
                assert b" 200 " in ours.recv(100)
                listener.accept()[0].close()
    assert proxy.add_to(Completed(0, False, b"")).outside == tuple(addresses)


@pytest.mark.parametrize("kind", ["docker", "portable"])
def test_only_an_allowed_host_is_reached_and_refusals_are_recorded(debian_image, servers, kind):
    (allowed, other), run = servers, os.urandom(6).hex()
    with (
        opened(kind, run, image=debian_image, network="allow", allowed_hosts=("127.0.0.2",)) as snapshot,
        Driver(snapshot) as driver,
    ):
        done = driver.run(f'python3 -B -c "$CLIENT" {allowed.address} {other.address}', CLIENT=CLIENT)
        assert done.output.decode().split() == ["True", "tunnelled", "403", "403", "no-route"]
        assert (done.refused_hosts, allowed.requests, other.requests) == (("127.0.0.3",), 17, 0)
        assert driver.run("true").refused_hosts == ()
        assert driver.leftovers() == {}
    assert on_engine(f"eval-auditor.run={run}") == {}


def test_an_agent_reaches_its_api_and_the_report_has_what_was_refused(run_suite, busybox_image, servers):
    allowed, other = servers
    text = f'[machine]\nimage = "{busybox_image}"\nnetwork = {{ allow = ["127.0.0.2"] }}\n'
    agent = (
        f"wget -q -O /dev/null http://{other.address}/; "
        f"wget -q -O $AUDIT_AGENT_RESULT --post-data '{{\"tokens\": 42}}' http://{allowed.address}/"
    )
    _, report = run_suite(
        f'{text}[[task]]\nid = "a"\ntest = "true"\n', "--agent", agent, "--trials", 1, command="rerun"
    )
    (attempt,) = report["attempts"]
    assert (attempt["tokens"], attempt["refused_hosts"]) == (42, ["127.0.0.3"])
    assert other.requests == 0
