"""`network = { allow = [...] }` on Docker, against servers of our own on loopback."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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
    assert [(it["tokens"], it["refused_hosts"]) for it in report["attempts"]] == [(42, ["127.0.0.3"])]
    assert other.requests == 0
