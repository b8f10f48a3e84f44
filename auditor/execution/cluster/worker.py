"""The Ray actor on each node. It holds the node's snapshots and runs its lanes."""

import hashlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import ray

from auditor.agents.agent import Agent
from auditor.execution.cluster import layers
from auditor.execution.cluster.connection import PACKAGES_FOLDER, Description
from auditor.execution.cluster.shipping import CHUNK, Chunks, Receiver, Shipment
from auditor.machines import orphans
from auditor.machines.choice import default_kind, make_snapshot
from auditor.machines.docker import engine, images
from auditor.machines.local.snapshot import scratch_parent
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.lanes import Attempt, BudgetSpent, Disturbed, Lane
from auditor.model.suite import MachineSpec, Task
from auditor.runners.contract import RunnerSettings
from auditor.runners.ready import ReadySnapshot, make_ready
from auditor.runners.registry import Runners


def own_release() -> str:
    """The version and a digest of the source, since two checkouts can share a version."""
    digest = hashlib.sha256()
    for package in ("auditor", "probes", "reports"):
        for path in sorted((PACKAGES_FOLDER / package).rglob("*.py")):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return f"{version('eval-auditor')} (source {digest.hexdigest()[:8]})"


def _describe(snapshot: Snapshot) -> Description:
    return Description(
        snapshot.facts(), snapshot.blind_spots, snapshot.notes, snapshot.why_untraced, snapshot.packages
    )


class _Contents:
    """The file contents that this node's lanes have kept."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._digests: set[str] = set()
        # Without a name, SQLite uses a file that is already unlinked, so even a kill leaves nothing.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("create table contents (digest text primary key, data blob not null)")

    def has(self, digest: str) -> bool:
        return digest in self._digests

    def get(self, digest: str) -> bytes | None:
        with self._lock:
            row = self._db.execute("select data from contents where digest = ?", [digest]).fetchone()
        return row[0] if row else None

    def put(self, contents: Mapping[str, bytes]) -> None:
        with self._lock, self._db:
            self._db.executemany("insert or ignore into contents values (?, ?)", contents.items())
        self._digests.update(contents)


class _RunningLane:
    """A lane in its own thread. It waits at each event until the audit has recorded it and answered."""

    def __init__(self, runners: Runners, ready: ReadySnapshot, lane: Lane, node: str) -> None:
        self._node = node
        self.events: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self.answers: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._run, args=[runners, ready, lane], daemon=True).start()

    def _run(self, runners: Runners, ready: ReadySnapshot, lane: Lane) -> None:
        try:
            self.answers.get()
            self.events.put(("ended", runners.run(ready, lane, self)))
        except Disturbed as disturbed:
            self.events.put(("disturbed", disturbed))
        except Exception as error:
            self.events.put(("raised", error))

    def _tell(self, event: str, value: object = None) -> Any:
        self.events.put((event, value))
        return self.answers.get()

    def charge(self) -> None:
        if not self._tell("charge"):
            raise BudgetSpent

    def attempted(self, attempt: Attempt) -> None:
        attempt.machine = attempt.machine and f"{attempt.machine}@{self._node}"
        attempt.id, attempt.output = self._tell("attempted", attempt)

    def probed(self, attempt: Attempt) -> None:
        self._tell("probed", attempt)

    def failed(self, problem: str) -> None:
        self._tell("failed", problem)


class Worker:
    def release(self) -> str:
        return own_release()

    def join(
        self,
        node: str,
        kind: str | None,
        agent: Agent,
        site: Site,
        values: Mapping[str, str],
        tasks: Shipment[tuple[Task, ...]],
    ) -> None:
        self._node, self._kind, self._agent, self._site = node, kind, agent, site
        self._lock, self._contents = threading.Lock(), _Contents()
        self._used_kinds: set[str] = set()
        self._snapshots: list[Snapshot] = []
        self._ready: dict[int, ReadySnapshot] = {}
        self._lanes: dict[int, _RunningLane] = {}
        self._cleanup = subprocess.Popen(
            [sys.executable, "-P", "-m", "auditor.execution.cluster.cleanup", site.run, str(os.getpid())],
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        # Local machines hide this place, and `audit clean` knows a folder there by its pid.
        self._scratch = tempfile.TemporaryDirectory(
            prefix=f"{os.getpid()}-{site.run}-", dir=scratch_parent(), ignore_cleanup_errors=True
        )
        self._runners = Runners(RunnerSettings(Path(self._scratch.name), jobs=1))
        self._receive = Receiver(self._scratch.name, values).receive
        self._tasks = {task.id: task for task in self._receive(tasks)}

    def identify(self, spec: Shipment[MachineSpec]) -> Description:
        """The host or the image that this node would use."""
        with closing(self._make(layers.bare(self._receive(spec)))) as snapshot:
            return _describe(snapshot)

    def set_up(self, shipment: Shipment[MachineSpec]) -> tuple[Chunks, list[str]]:
        """Returns the layer that `setup` makes, and the notes on it."""
        spec = self._receive(shipment)
        with closing(self._make(layers.bare(spec))) as snapshot, closing(snapshot.start({})) as machine:
            snapshot.spec = spec
            snapshot.prepare(machine)
            snapshot.note_lost_processes(machine)
            return [ray.put(piece) for piece in layers.pieces(snapshot, machine)], snapshot.notes

    def open(self, number: int, shipment: Shipment[MachineSpec], layer: Chunks | None) -> Description:
        spec = self._receive(shipment)
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as folder:
            if layer is not None:
                spec = layers.with_layer(spec, (ray.get(chunk) for chunk in layer), Path(folder))
            snapshot = self._make(spec)
        self._ready[number] = make_ready(snapshot, self._tasks, self._agent, self._contents)
        return _describe(snapshot)

    def discard(self, number: int) -> None:
        self._ready.pop(number).snapshot.close()

    def begin(self, lane: Lane) -> int:
        """Returns an id for `advance`."""
        running = _RunningLane(self._runners, self._ready[lane.machine], lane, self._node)
        self._lanes[id(running)] = running
        return id(running)

    def advance(self, lane: int, answer: object) -> tuple[str, Any]:
        """Answers the lane's last event, and returns its next. The last is "ended" or "disturbed"."""
        self._lanes[lane].answers.put(answer)
        event, value = self._lanes[lane].events.get()
        if event in ("ended", "disturbed", "raised"):
            del self._lanes[lane]
        if event == "raised":
            raise value
        return event, value

    def kept_texts(self, digests: Iterable[str]) -> dict[str, bytes]:
        return {digest: data for digest in digests if (data := self._contents.get(digest)) is not None}

    def originals(self, number: int, paths: Collection[str]) -> dict[str, bytes]:
        return self._ready[number].originals.read(paths)

    def drift(self, number: int) -> list[str]:
        return self._ready[number].snapshot.drift()

    def check_engine(self) -> None:
        engine.connect().close()

    def has_image(self, image: str) -> bool:
        return images.is_present(image)

    def save_image(self, image: str) -> Chunks:
        return [ray.put(chunk) for chunk in images.save(image, CHUNK)]

    def load_image(self, image: str, chunks: Chunks) -> None:
        images.load(image, (ray.get(chunk) for chunk in chunks))

    def close(self) -> None:
        """What is still being made is left to the clean-up process."""
        while self._snapshots:
            self._snapshots.pop().close()
        self._scratch.cleanup()

    def _make(self, spec: MachineSpec) -> Snapshot:
        with self._lock:
            if (kind := self._kind or default_kind(spec)) not in self._used_kinds:
                self._used_kinds.add(kind)
                print(kind, file=self._cleanup.stdin, flush=True)
                orphans.remove_those_of(self._site.run, kind)  # this node may have been lost before
        self._snapshots.append(snapshot := make_snapshot(self._kind, spec, self._site))
        return snapshot
