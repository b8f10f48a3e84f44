"""A stand-in for Runtime's API on loopback. Each sandbox is a local machine, and any image is this host.

It speaks what the SDK's source shows of the protocol, and is no evidence about the live service.
"""

import base64
import json
import os
import re
import shlex
import socket
import threading
import time
import uuid
from collections import deque
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, urlsplit

from auditor.machines.choice import make_snapshot
from auditor.machines.contract import Command
from auditor.machines.snapshot import Site
from auditor.model.suite import Limits, MachineSpec
from probes.files import Placement, parents

KEY = "stand-in-key"
_KEPT_OUTPUT = 1 << 20
_DEFAULT_SIZE = {"vcpu": 2, "memoryMiB": 4096, "diskMiB": 10240}


class Refusal(Exception):
    def __init__(self, status, code):
        self.status, self.code = status, code


def _all_but_the_basic_tools():
    """The portable probe lists every file, and a whole host takes seconds."""
    libraries = [str(path) for path in Path("/usr/lib").glob("*-linux-gnu")]
    kept = {
        "/proc",
        "/sys",
        "/dev",
        "/tmp",
        "/run",
        "/var/tmp",
        "/home",
        "/usr/bin",
        "/usr/lib64",
        *libraries,
    }
    kept |= {"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/alternatives"}
    above = {"/", *(folder for path in kept for folder in parents(path))}
    found = {path for folder in above for path in Path(folder).iterdir() if not path.is_symlink()}
    found |= {path for folder in libraries for path in Path(folder).iterdir() if path.is_dir()}
    found |= {path for path in Path.home().iterdir() if not path.is_symlink()}
    return tuple({str(path.resolve()) for path in found} - kept - above)


class Process:
    """Like the service, it keeps only the end of output that is not read in time."""

    def __init__(self, sandbox, descriptor, time_limit):
        self.id, self.connection = str(uuid.uuid4()), socket.socket(fileno=descriptor)
        self._sandbox, self._kills_before = sandbox, sandbox.oom_kills()
        self._deadline = time_limit and time.monotonic() + time_limit
        self._pieces, self._changed, self._exit = deque(), threading.Condition(), None
        threading.Thread(target=self._collect, daemon=True).start()

    def _collect(self):
        offset = 0
        with suppress(OSError):
            while data := self.connection.recv(1 << 16):
                with self._changed:
                    self._pieces.append((offset, data))
                    while offset - self._pieces[0][0] > _KEPT_OUTPUT:
                        self._pieces.popleft()
                    self._changed.notify_all()
                offset += len(data)
        timed_out = bool(self._deadline and time.monotonic() > self._deadline)
        with self._changed:
            self._exit = self.info() | {"type": "exit", "exitCode": None, "timedOut": timed_out}
            self._changed.notify_all()

    def info(self):
        kills = self._sandbox.oom_kills() - self._kills_before
        report = {"outOfMemory": {"code": "out_of_memory", "processesKilled": kills}} if kills > 0 else {}
        return {"id": self.id, "outputEncoding": "base64"} | report

    def events(self, cursor):
        while True:
            with self._changed:
                while (
                    not (unread := [piece for piece in self._pieces if piece[0] >= cursor]) and not self._exit
                ):
                    self._changed.wait()
            if not unread:
                break
            for offset, data in unread:
                yield {"type": "stdout", "offset": offset, "base64": base64.b64encode(data).decode()}
                cursor = offset + len(data)
        gone = {
            "type": "error",
            "error": {"status": 404, "code": "sandbox_not_found", "message": "It is gone."},
        }
        yield gone if self._sandbox.is_deleted else self._exit


class Sandbox:
    def __init__(self, snapshot, fields, disk):
        self.machine, self.lock = snapshot.start({}), threading.Lock()
        self._env = snapshot.env | {"PATH": "/usr/bin"}
        self.machine.write(disk)
        ends = datetime.now(UTC) + timedelta(seconds=fields["timeoutSeconds"])
        self.info = fields | {"id": str(uuid.uuid4()), "state": "running", "endsAt": ends.isoformat()}
        self.processes, self.is_deleted = {}, False

    def oom_kills(self):
        return self.machine.cgroup.oom_kills()

    def spawn(self, body, time_limit):
        assert (body["user"], body["stdinMode"], body["outputEncoding"]) == ("root", "pipe", "base64")
        argv, user = body["argv"], None
        if argv[0] == "sudo":
            argv, user = argv[argv.index("--") + 1 :], argv[argv.index("-u") + 1].removeprefix("#")
        time_limit = time_limit if self.processes else None
        argv = ["timeout", "-s", "KILL", str(time_limit + 0.1), *argv] if time_limit else argv
        with self.lock:
            command = Command(f"exec {shlex.join(argv)}", self._env, "/workspace", None, user)
            process = Process(self, self.machine.open_shell(command, False), time_limit)
        self.processes[process.id] = process
        return process.info()

    def disk(self):
        with self.lock:
            files = self.machine.capture().files
            contents = self.machine.read(list(files))
        return [Placement(path, files[path].now, contents.get(path, b"")) for path in sorted(files)]

    def delete(self):
        with self.lock:
            self.is_deleted = True
            self.machine.close()
        for process in self.processes.values():
            process.connection.close()


class Service:
    def __init__(self, on_close):
        self.sandboxes, self.snapshots, self.images = {}, {}, {}
        self.created, self.builds = [], []
        self.refusals = {}
        """By a pattern of `METHOD /path`."""
        self.process_seconds = None
        self._on_close, self._hosts, self._lock = on_close, {}, threading.Lock()

    def _host(self, fields):
        network, allowed = fields["network"], tuple(fields["network"].get("allow", ()))
        spec = {
            "limits": Limits(cpus=fields["vcpu"], memory=fields["memoryMiB"] << 20),
            "network": "allow" if allowed else "open" if network["internet"] else "none",
            "allowed_hosts": allowed,
        }
        with self._lock:
            if (key := tuple(spec.values())) not in self._hosts:
                site = Site("stand-in", _all_but_the_basic_tools())
                # With no tools on PATH, none brings its libraries back into view.
                made = make_snapshot("local", MachineSpec(env={"PATH": "/absent"}, **spec), site)
                self._hosts[key] = self._on_close.enter_context(closing(made))
            return self._hosts[key]

    def create(self, fields):
        fields = _DEFAULT_SIZE | fields
        if (
            fields["memoryMiB"] < 128
            or fields["diskMiB"] < 3072
            or not 60 <= fields["timeoutSeconds"] <= 86400
        ):
            raise Refusal(422, "invalid_request")
        origin = self.snapshots[fields["snapshot"]] if "snapshot" in fields else self.images[fields["image"]]
        sandbox = Sandbox(self._host(fields), fields, origin["disk"])
        self.sandboxes[sandbox.info["id"]] = sandbox
        self.created.append(sandbox.info)
        return sandbox.info

    def answer(self, request, query, body):
        for pattern, refusal in self.refusals.items():
            if re.fullmatch(pattern, request):
                raise refusal
        match re.split(r" /v1/|[/:]", request):
            case ["POST", "sandboxes"]:
                return self.create(body)
            case ["GET", "sandboxes"]:
                wanted = dict(label.split(":", 1) for label in query["label"]).items()
                found = [sandbox.info for sandbox in list(self.sandboxes.values())]
                return {"data": [info for info in found if wanted <= info["labels"].items()]}
            case ["DELETE", "sandboxes", name]:
                if sandbox := self.sandboxes.pop(name, None):
                    sandbox.delete()
                return {"id": name, "status": "deleted"}
            case [method, "sandboxes", name, *rest]:
                return self._answer_for(self.sandboxes[name], [method, *rest], query, body)
            case ["GET", "snapshots"]:
                return {
                    "data": [
                        _shown(snapshot)
                        for snapshot in self.snapshots.values()
                        if [snapshot["name"]] == query["name"]
                    ]
                }
            case ["GET", "snapshots", name]:
                return _shown(self.snapshots[name])
            case ["POST", "snapshots", name, "delete"]:
                return _shown(self.snapshots.pop(name))
            case ["GET", "images", "resolve"]:
                return _shown({image["reference"]: image for image in self.images.values()}[query["ref"][0]])
            case ["POST", "images", "context", "missing"]:
                return {"missing": []}
            case ["POST", "images"]:
                self.builds.append(body)
                return _keep(self.images, {"reference": f"{body['name']}:{body['tags'][0]}", "disk": []})
        raise Refusal(404, "no_such_route")

    def _answer_for(self, sandbox, route, query, body):
        match route:
            case ["GET"]:
                return sandbox.info
            case ["POST", "snapshot"]:
                return _keep(self.snapshots, body | {"disk": sandbox.disk()})
            case ["POST", "processes"]:
                return sandbox.spawn(body, self.process_seconds)
            case ["GET", "processes", name]:
                return sandbox.processes[name].info()
            case ["GET", "processes", name, "output"]:
                return sandbox.processes[name].events(int(query["cursor"][0]))
            case ["POST", "processes", name, "write"]:
                data, connection = base64.b64decode(body["base64"]), sandbox.processes[name].connection
                try:
                    connection.sendall(data)
                    if body["eof"]:
                        connection.shutdown(socket.SHUT_WR)
                except OSError:
                    raise Refusal(409, "process_exited") from None
                return {"offset": body["offset"] + len(data)}
        raise Refusal(404, "no_such_route")


def _keep(table, record):
    record |= {"id": str(uuid.uuid4()), "state": "ready"}
    table[record["id"]] = record
    return _shown(record)


def _shown(record):
    return {name: value for name, value in record.items() if name != "disk"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def _answer(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if self.headers["Authorization"] != f"Bearer {KEY}":
                raise Refusal(401, "invalid_api_key")
            request = f"{self.command} {url.path}"
            return 200, self.server.service.answer(request, parse_qs(url.query), json.loads(body or b"{}"))
        except (KeyError, Refusal) as error:
            refusal = error if isinstance(error, Refusal) else Refusal(404, "not_found")
            said = {"code": refusal.code, "message": "Refused.", "requestId": "req-1", "retryable": False}
            return refusal.status, {"error": said}

    def do_GET(self):
        status, answer = self._answer()
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in [answer] if isinstance(answer, dict) else answer:
            line = json.dumps(event).encode() + b"\n"
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_DELETE = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    """Sets both the key and the URL, so that the SDK never looks for a login or the live service."""
    with ExitStack() as on_close:
        server = on_close.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.service = Service(on_close)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        on_close.callback(server.shutdown)
        address = {"RUNTIME_API_KEY": KEY, "RUNTIME_API_URL": f"http://127.0.0.1:{server.server_port}"}
        on_close.enter_context(
            mock.patch.dict(os.environ, address, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
        )
        yield server.service
