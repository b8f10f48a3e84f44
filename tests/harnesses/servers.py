"""Real PostgreSQL and Redis servers, each private to one test."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from glob import glob

from tests.needs import require

_PATIENCE = 60


@contextmanager
def _serving(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            deadline = time.monotonic() + _PATIENCE
            while subprocess.run(is_ready, capture_output=True).returncode:
                assert server.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


@contextmanager
def postgres():
    """Yields the folders of its socket and of its programs."""
    programs = max(glob("/usr/lib/postgresql/*/bin/initdb"), default="").removesuffix("/initdb")
    require(programs, "PostgreSQL's server is not installed")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        as_user = {"cwd": folder, **({} if os.geteuid() else {"user": "nobody"})}
        os.chmod(folder, 0o777)
        initdb = [f"{programs}/initdb", "--no-sync", "--auth=trust", "--username=audit", "data"]
        subprocess.run(initdb, check=True, capture_output=True, **as_user)
        command = [f"{programs}/postgres", "-D", "data", "-k", folder, "-h", "", "-F"]
        with _serving(command, [f"{programs}/pg_isready", "-h", folder], **as_user):
            yield folder, programs


@contextmanager
def redis():
    """Yields its port, on loopback."""
    require(shutil.which("redis-server"), "Redis is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with _serving(command, ["redis-cli", "-p", port, "ping"]):
        yield port


def ask_redis(proxy_port, port):
    """A script for bash in a machine. It sends its arguments through the allow-list."""
    return (
        f"exec 3<>/dev/tcp/127.0.0.1/{proxy_port}; printf 'CONNECT localhost:{port} "
        f"HTTP/1.0\\r\\n\\r\\n' >&3\n"
        'read <&3; read <&3; echo "$*" >&3; read -r answer <&3; echo "$answer"'
    )
