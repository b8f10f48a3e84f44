"""What a run has learnt of its harness on the host. It is kept on disk, so that a resumed run knows it too.

Each traced command has a log, to which its helper adds every look before the kernel carries it out. So even a
command that is killed together with the auditor has said which files it may have written.
"""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from auditor.errors import AuditError
from auditor.machines.host import look_log
from auditor.machines.host.outside import LaneStart, Outside, Written
from probes.tracing.looks import UNTRACED, Trace

Method = Literal["supervisor", "debugger", "none"]
"""The ways to trace the harness. It moves on to a later one when it is disturbed, and never back."""


class HostNotes:
    def __init__(self, folder: Path, suite_folder: str) -> None:
        """Takes up what an interrupted run has left in `folder`, which is made when it is first needed."""
        self._folder, self._file = folder, folder / "notes.json"
        self._suite_folder = suite_folder
        self._lock = threading.Lock()
        with self._using_disk():
            stored = json.loads(self._file.read_text()) if self._file.exists() else {}
        self._written: Written = {path: tuple(state) for path, state in stored.get("written", {}).items()}
        self._used: list[str] = stored.get("used", [])
        self._read: set[str] = set(stored.get("read", []))
        self.method: Method = stored.get("method", "supervisor")
        self._reported: set[str] = set()
        self._ended_logs = sorted(folder.glob("*.looks"))
        self._read_ended_logs()

    def change_method(self, method: Method) -> None:
        with self._lock, self._using_disk():
            self.method = method
            self._save()

    def lane_start(self) -> LaneStart:
        with self._lock:
            self._read_ended_logs()
            return LaneStart.now(self._written)

    def open_log(self, start: LaneStart, began_ns: int, own_folder: str) -> Path:
        log = self._folder / f"{began_ns}-{os.urandom(3).hex()}.looks"
        with self._using_disk():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            look_log.create(log, {"start": start, "began_ns": began_ns, "own_folder": own_folder})
        return log

    def used_by(
        self, trace: Trace | None, start: LaneStart, began_ns: int, own_folder: str
    ) -> tuple[str, ...]:
        """What the command used, and what earlier ones used whose attempts may not have been recorded."""
        with self._lock:
            outside = Outside(self._written, start, self._suite_folder, began_ns)
            used = outside.used_by(trace, own_folder) if trace else (UNTRACED,)
            unreported = [name for name in self._used if name not in self._reported]
            self._reported.update(unreported, used)
            return tuple(dict.fromkeys([*used, *unreported]))

    def files_read(self) -> set[str] | None:
        """Those that the harness ran or read, and never wrote. None if some command went untraced."""
        with self._lock:
            self._read_ended_logs()
            return None if self.method == "none" else self._read - self._written.keys()

    def close_logs(self, logs: Iterable[Path]) -> None:
        """Call it once their commands' processes have ended. It may be called twice, and never raises."""
        # If the disk is full, the logs stay, and the next lane fails on them before it runs anything.
        with self._lock, suppress(AuditError):
            self._ended_logs.extend(logs)
            self._read_ended_logs()

    def _read_ended_logs(self) -> None:
        while self._ended_logs:
            with self._using_disk(), suppress(FileNotFoundError):
                self._read_log(self._ended_logs[0])
            del self._ended_logs[0]

    def _read_log(self, log: Path) -> None:
        heading, looks, ended_ns = look_log.read(log)
        if heading:
            start = LaneStart(*heading["start"])
            outside = Outside(self._written, start, self._suite_folder, heading["began_ns"], ended_ns)
            used = outside.used_by(Trace.of(looks), heading["own_folder"])
            self._used = list(dict.fromkeys([*self._used, *used]))
            self._read.update(
                look.name for look in looks if look.how in ("read", "exec") and os.path.isfile(look.name)
            )
            self._save()
        log.unlink()

    def _save(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = self._file.with_suffix(".new")
        notes = {
            "written": self._written,
            "used": self._used,
            "method": self.method,
            "read": list(self._read),
        }
        draft.write_text(json.dumps(notes))
        draft.replace(self._file)

    @contextmanager
    def _using_disk(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise AuditError(
                f"The notes on what the harness writes cannot be kept in {self._folder}: {error}. "
                "If the disk is full, make room and go on with `audit resume`. If not, start a new run."
            ) from error
