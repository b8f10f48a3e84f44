"""A worker's copy of the saved contents that its lanes need. The record holds them all."""

import sqlite3
import threading
from collections.abc import Mapping

from auditor.cluster.shipping import CHUNK, Ask
from auditor.running.lanes import Hold, Lane


class WorkerContents:
    def __init__(self, ask: Ask) -> None:
        self._ask, self._lock = ask, threading.Lock()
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
        """The record first: a leftover counts as saved as soon as `has` says so."""
        if new := {digest: data for digest, data in contents.items() if not self.has(digest)}:
            self._ask("save", new)
            self._keep(new)

    def fetch_for(self, lane: Lane) -> None:
        holds = {id(step): step for step in lane.steps if isinstance(step, Hold)}.values()
        sizes = {
            entry.content: entry.size
            for hold in holds
            for leftover in hold.apply
            for _, entry in leftover.files
            if entry and entry.type == "file" and not self.has(entry.content)
        }
        batch, total = [], 0
        for number, (digest, size) in enumerate(sizes.items(), 1):
            batch.append(digest)
            total += size
            if total >= CHUNK or number == len(sizes):
                self._keep(self._ask("saved", batch))
                batch, total = [], 0

    def _keep(self, contents: Mapping[str, bytes]) -> None:
        with self._lock, self._db:
            self._db.executemany("insert or ignore into contents values (?, ?)", contents.items())
        self._digests.update(contents)
