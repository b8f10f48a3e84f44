"""The process that follows the engine's events and writes the journal. It only ever asks the engine.

It is apart from `audit watch`, so that neither holds the other up, and either can report the other's death.
Its arguments are the run folder and the run's id. It prints one line, which is empty or else an error.
Then it reads two: the command's pid, and one more when that has ended.
"""

import os
import sys
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil
from docker.errors import NotFound

from auditor.errors import AuditError
from auditor.machines.docker.engine import FAILURES, asking_engine, connect
from auditor.watch import journal, names
from auditor.watch.files import FileWatcher, can_watch_files
from auditor.watch.journal import Container, Engine, Entry, Exec, Gap, Joined, RecorderStopped
from auditor.watch.settings import engine_socket, limits_in_cgroup, settings_of
from auditor.watch.usage import CgroupMeter, EngineMeter, cgroup_of, greatest
from reports.document import Usage

_KINDS = {"type": ["container", "network", "volume"]}
_SIGNS_OF_USE = ("create", "start", "exec_create")
_SECONDS_BETWEEN_READINGS = 0.5
_PATIENCE = 60
_MOST_EXECS = 200
_EVENTS_REMEMBERED = 1024
"""The engine repeats at most its last 256."""


@dataclass
class _Tracked:
    record: Container
    generations: Mapping[str, int]
    lock: threading.Lock = field(default_factory=threading.Lock)
    meter: CgroupMeter | EngineMeter | None = None
    execs: dict[str, tuple[float, list[int]]] = field(default_factory=dict)
    """Those that are running, by id."""
    execs_seen: int = 0


class ContainerRecorder:
    def __init__(self, folder: Path, run: str) -> None:
        self._folder, self._run, self._client = folder, run, connect()
        self._client.timeout = _PATIENCE
        self._tracked: dict[str, _Tracked] = {}
        self._removed_volumes = Counter[str]()
        self._handled = OrderedDict[tuple[int, str, str], None]()
        self._handling, self._stopping = threading.Lock(), threading.Event()
        # The engine does not answer for a container while it starts, and the others must not wait for that.
        self._pool = ThreadPoolExecutor(64)
        with asking_engine("give its events"):
            self._clock_ahead = self._clock_of_engine()
            self._heard_until = self._began = time.time()
            stream = self._subscribe()
            for container in self._client.containers():
                for name, network in (container["NetworkSettings"]["Networks"] or {}).items():
                    self._write(Joined(container=container["Id"], network=network["NetworkID"], name=name))
        self._files = FileWatcher(self._write) if engine_socket(self._client) and can_watch_files() else None
        self._write(Engine(sees_files=bool(self._files)))
        threading.Thread(target=self._listen, args=[stream], daemon=True).start()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def _write(self, entry: Entry) -> None:
        try:
            journal.append(self._folder, entry)
        except OSError:  # a journal with no end says that something was missed
            os._exit(1)

    def _clock_of_engine(self) -> float:
        """How far it is ahead of ours, unless the request took too long to tell."""
        before = time.time()
        theirs = datetime.fromisoformat(self._client.info()["SystemTime"]).timestamp()
        after = time.time()
        return 0 if before <= theirs <= after else theirs - (before + after) / 2

    def _subscribe(self, since: float | None = None, until: float | None = None) -> Any:
        times = {"since": since or self._heard_until, "until": until}
        given: Any = {name: f"{at + self._clock_ahead:.6f}" for name, at in times.items() if at}
        return self._client.events(filters=_KINDS, decode=True, **given)

    def _listen(self, stream: Any) -> None:
        while not self._stopping.is_set():
            with suppress(Exception):
                for event in stream:
                    self._handle(event)
            self._write(Gap(of="events", at=self._heard_until))
            while not self._stopping.wait(1):
                with suppress(*FAILURES):
                    stream = self._subscribe()
                    break

    def _handle(self, event: Mapping[str, Any]) -> None:
        subject, facts = event["Actor"]["ID"], event["Actor"].get("Attributes") or {}
        action, _, command = event["Action"].partition(": ")
        at = event["timeNano"] / 1e9 - self._clock_ahead
        with self._handling:
            if (key := (event["timeNano"], subject, action)) in self._handled or self._stopping.is_set():
                return
            self._handled[key], self._heard_until = None, at
            if len(self._handled) > _EVENTS_REMEMBERED:
                self._handled.popitem(last=False)
            if (event["Type"], action) == ("network", "connect"):
                self._write(Joined(container=facts["container"], network=subject, name=facts["name"]))
            elif (event["Type"], action) == ("volume", "destroy"):
                self._removed_volumes[subject] += 1
            elif event["Type"] == "container":
                if subject not in self._tracked and action in _SIGNS_OF_USE:
                    self._track(subject, facts, action, at)
                if tracked := self._tracked.get(subject):
                    self._on_event(tracked, action, at, facts.get("execID", ""), command)

    def _track(self, container: str, facts: Mapping[str, str], action: str, at: float) -> None:
        if not names.may_be_a_trials(facts["name"], facts, self._run):
            return
        labels = {name: facts[name] for name in names.LABELS if name in facts}
        record = Container(
            id=container, name=facts["name"], labels=labels, first_seen=at, is_older=action != "create"
        )
        tracked = self._tracked[container] = _Tracked(record, self._removed_volumes)
        self._write(record)
        if action == "create":
            self._soon(self._describe, tracked)
            if self._files:
                self._soon(self._watch_folders, tracked)
        elif action != "start":
            self._on_event(tracked, "start", self._began, "", "")

    def _on_event(self, tracked: _Tracked, action: str, at: float, exec_id: str, command: str) -> None:
        record = tracked.record
        if action == "start":
            record.started, record.ended = record.started or at, None
            self._soon(self._describe, tracked)
        elif action == "oom":
            # One kill may give several events, so only the cgroup can tell of more than one.
            self._add(tracked, Usage(oom_kills=1), is_news=True)
            self._soon(self._read, tracked)
        elif action == "exec_create" and names.inspect_task(record.labels):
            tracked.execs_seen += 1
            if tracked.execs_seen <= _MOST_EXECS:
                tracked.execs[exec_id] = at, names.last_words(command)
        elif action == "exec_die":
            if running := tracked.execs.pop(exec_id, None):
                self._write(Exec(container=record.id, began=running[0], ended=at, last_words=running[1]))
            if isinstance(tracked.meter, CgroupMeter):
                self._soon(self._read, tracked)
        elif action in ("die", "destroy"):
            record.ended, tracked.meter = record.ended or at, None
            self._add(tracked, Usage(), is_news=True)
            if self._files:
                self._files.ended(record.id)
            if action == "destroy":
                del self._tracked[record.id]

    def _soon(self, job: Callable[[_Tracked], None], tracked: _Tracked) -> None:
        def run() -> None:
            # A container that is left without settings counts as missed, whatever the fault was.
            with suppress(Exception):
                job(tracked)

        self._pool.submit(run)

    def _add(self, tracked: _Tracked, usage: Usage, is_news: bool = False) -> None:
        with tracked.lock:
            kills = tracked.record.usage.oom_kills
            tracked.record.usage = greatest(tracked.record.usage, usage)
            if is_news or tracked.record.usage.oom_kills > kills:
                self._write(tracked.record)

    def _watch_folders(self, tracked: _Tracked) -> None:
        """The list of containers is given at once, even while this one is starting."""
        record = tracked.record
        for listed in self._client.containers(all=True, filters={"id": record.id}):
            mounts = [mount for mount in listed["Mounts"] or () if mount["Type"] != "tmpfs"]
            if self._files and mounts:
                sources = [(self._source_of(mount), mount["Destination"]) for mount in mounts]
                self._files.before_start(record.id, sources)
                if record.ended:
                    self._files.ended(record.id)

    def _source_of(self, mount: Mapping[str, str]) -> str:
        return os.path.realpath(mount["Source"] or self._client.inspect_volume(mount["Name"])["Mountpoint"])

    def _describe(self, tracked: _Tracked) -> None:
        record = tracked.record
        try:
            details = self._client.inspect_container(record.id)
        except NotFound:
            return
        settings = record.settings or settings_of(self._client, details, tracked.generations)
        record.settings = record.settings or settings
        if (pid := details["State"]["Pid"]) and not (tracked.meter or record.ended):
            cgroup = cgroup_of(record.id, pid)
            tracked.meter = CgroupMeter(cgroup) if cgroup else EngineMeter(self._client, record.id)
            if cgroup and self._files and settings.mounts:
                self._files.started(record.id, [(own.source, own.target) for own in settings.mounts], pid)
                if record.ended:
                    self._files.ended(record.id)
            if cgroup:
                record.settings.limits = limits_in_cgroup(settings.limits, cgroup)
                self._read(tracked)
        self._add(tracked, Usage(), is_news=True)

    def _read(self, tracked: _Tracked) -> None:
        if (meter := tracked.meter) and (usage := meter.read()):
            self._add(tracked, usage)

    def _keep_reading(self) -> None:
        while not self._stopping.wait(_SECONDS_BETWEEN_READINGS):
            for tracked in list(self._tracked.values()):
                with suppress(Exception):
                    self._read(tracked)

    def stop(self) -> None:
        now = time.time()
        try:
            # The stream may lag, so the engine is asked for the rest. Its events are not quite in order.
            for event in self._subscribe(since=max(self._heard_until - 1, self._began), until=now):
                self._handle(event)
        except FAILURES:
            self._write(Gap(of="events", at=self._heard_until))
        with self._handling:
            self._stopping.set()
        self._pool.shutdown()
        for tracked in list(self._tracked.values()):
            self._read(tracked)
            self._write(tracked.record)
        if self._files:
            self._files.close()
        self._write(RecorderStopped(at=now))


def _wait_for(pid: int) -> None:
    with suppress(psutil.Error):
        command = psutil.Process(pid)
        while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)


def main(folder: str, run: str) -> None:
    try:
        recorder = ContainerRecorder(Path(folder), run)
    except AuditError as error:
        print(" ".join(str(error).replace(", or on Linux use --machine local", "").split()))
        return
    print(flush=True)
    if not (pid := sys.stdin.readline()):
        return
    is_orphan = not sys.stdin.readline()
    if is_orphan:
        _wait_for(int(pid))
    recorder.stop()
    if is_orphan:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        os.execv(sys.executable, [sys.executable, "-P", "-m", "auditor", "report", folder])
    os._exit(0)  # the thread that listens to the engine would never end


if __name__ == "__main__":
    main(*sys.argv[1:])
