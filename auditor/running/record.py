"""The record: a private SQLite file that grows attempt by attempt. Reports are made from it alone.

Format 1 is the first. A change of format adds a migration here and a stored run to the tests.
"""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from auditor.errors import AuditError, InputError
from auditor.running.lanes import Attempt, LaneResult
from auditor.running.masking import Masker
from auditor.suites.folders import RECORD_FILE
from probes.encoding import decode, encode, format_1_id
from probes.leftovers import Leftover
from reports.document import Usage

FORMAT = 1
OUTPUT_KEPT_IN_MEMORY = 2000
_SCHEMA = f"""
create table facts (name text primary key, value text not null);
create table lanes (id integer primary key, key text not null, occurrence integer not null, problems text);
create index lanes_by_key on lanes (key, occurrence);
create table attempts (id integer primary key, lane integer not null, data text not null,
                       output blob not null, left_behind text not null default '[]');
create index attempts_by_lane on attempts (lane);
create table leftovers (id integer primary key, data text not null, shown text not null);
create table contents (digest text primary key, data blob not null);
pragma user_version = {FORMAT};
"""
_STORED_APART = ("output", "left", "id", "usage", "trace")


class Shown(NamedTuple):
    """A leftover's masked name and detail."""

    name: str
    detail: str


class RecordedLane(NamedTuple):
    id: int
    attempts: list[Attempt]
    problems: list[str] | None
    """None if it never finished."""


class Record:
    def __init__(self, folder: Path, masker: Masker | None = None, *, create: bool = False) -> None:
        """Opens for reading unless a masker is given."""
        self.folder, self._path, self._masker = folder, folder / RECORD_FILE, masker
        self._lock = threading.RLock()
        self._leftovers: dict[int, Leftover] = {}
        self._numbers: dict[str, int] = {}
        self.shown: dict[str, Shown] = {}
        if create:
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        elif not os.path.isfile(self._path):
            raise InputError(
                f"{folder} is not a run folder: it has no {RECORD_FILE}. Name the folder a run wrote."
            )
        try:
            self._open(create)
        except sqlite3.Error as error:
            raise InputError(
                f"{self._path} cannot be read: {error}. Only its owner may open a run."
            ) from error

    def _open(self, create: bool) -> None:
        address = f"{self._path.resolve().as_uri()}?mode={'rw' if self._masker else 'ro'}"
        self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
        if self._masker:
            self._db.executescript("pragma journal_mode = wal; pragma synchronous = normal;")
        if create:
            self._db.executescript(f"begin; {_SCHEMA} commit;")
        (found,) = self._db.execute("pragma user_version").fetchone()
        if found != FORMAT:
            raise InputError(
                f"{self._path} has format {found}, and this version reads {FORMAT}. Upgrade eval-auditor."
            )
        for number, data, shown in self._db.execute("select id, data, shown from leftovers"):
            stored = json.loads(data)
            self._remember(number, decode(stored), Shown(*json.loads(shown)))
            if isinstance(stored, list):
                self._numbers[format_1_id(stored)] = number
        self._digests = {digest for (digest,) in self._db.execute("select digest from contents")}

    def close(self) -> None:
        with self._lock:
            if self._masker:
                with suppress(sqlite3.Error):  # back to one file, which opens on read-only media too
                    self._db.execute("pragma journal_mode = delete")
            self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            has_begun = (self.folder / "manifest.json").exists()
            then = f"run `audit resume {self.folder}`" if has_begun else "start the run again"
            raise AuditError(f"{self._path} cannot be written: {error}. Make room, then {then}.") from error

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def __setitem__(self, name: str, value: object) -> None:
        with self._writing() as db:
            db.execute("replace into facts values (?, ?)", (name, json.dumps(value)))

    def __getitem__(self, name: str) -> Any:
        """None if it was never set."""
        rows = self._rows("select value from facts where name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def has(self, digest: str) -> bool:
        return digest in self._digests

    def get(self, digest: str) -> bytes | None:
        rows = self._rows("select data from contents where digest = ?", digest)
        return rows[0][0] if rows else None

    def put(self, contents: Mapping[str, bytes]) -> None:
        with self._writing() as db:
            db.executemany("insert or ignore into contents values (?, ?)", contents.items())
        self._digests.update(contents)

    def begin_lane(self, key: str, occurrence: int) -> int:
        with self._writing() as db:
            return (
                db.execute("insert into lanes (key, occurrence) values (?, ?)", (key, occurrence)).lastrowid
                or 0
            )

    def end_lane(self, lane: int, result: LaneResult) -> None:
        assert self._masker
        result.problems[:] = map(self._masker.text, result.problems)
        with self._writing() as db:
            db.execute("update lanes set problems = ? where id = ?", (json.dumps(result.problems), lane))

    def add_attempt(self, lane: int, attempt: Attempt) -> None:
        assert self._masker
        output = self._masker.text(attempt.output)
        attempt.output = output[-OUTPUT_KEPT_IN_MEMORY:]
        row = (lane, self._encode(attempt), zlib.compress(output.encode(errors="replace"), 1))
        with self._writing() as db:
            attempt.id = (
                db.execute("insert into attempts (lane, data, output) values (?, ?, ?)", row).lastrowid or 0
            )

    def add_leftovers(self, attempt: Attempt) -> None:
        with self._writing() as db:
            numbers = [self._number(db, leftover) for leftover in attempt.left]
            row = (self._encode(attempt), json.dumps(numbers), attempt.id)
            db.execute("update attempts set data = ?, left_behind = ? where id = ?", row)

    def _number(self, db: sqlite3.Connection, leftover: Leftover) -> int:
        assert self._masker
        if leftover.id not in self._numbers:
            detail = self._masker.name("process", leftover.detail) if leftover.detail else ""
            shown = Shown(self._masker.name(leftover.kind, leftover.name), detail)
            row = (json.dumps(encode(leftover)), json.dumps(shown))
            number = db.execute("insert into leftovers (data, shown) values (?, ?)", row).lastrowid or 0
            self._remember(number, leftover, shown)
        return self._numbers[leftover.id]

    def _remember(self, number: int, leftover: Leftover, shown: Shown) -> None:
        self._leftovers[number], self._numbers[leftover.id], self.shown[leftover.id] = leftover, number, shown

    def leftover(self, identity: str) -> Leftover:
        return self._leftovers[self._numbers[identity]]

    def _encode(self, attempt: Attempt) -> str:
        assert self._masker
        data = {it.name: getattr(attempt, it.name) for it in fields(attempt) if it.name not in _STORED_APART}
        data["notes"] = list(map(self._masker.text, attempt.notes))
        data["refused_hosts"] = list(map(self._masker.text, attempt.refused_hosts))
        data["evidence"] = attempt.evidence and self._masker.text(attempt.evidence)
        return json.dumps(data | {"usage": attempt.usage and attempt.usage.model_dump()})

    def output(self, attempt: int) -> str:
        return zlib.decompress(self._rows("select output from attempts where id = ?", attempt)[0][0]).decode()

    def lanes(self, key: str | None = None, occurrence: int = 0) -> list[RecordedLane]:
        """All of them, or each try at one."""
        where, values = ("where key = ? and occurrence = ?", (key, occurrence)) if key else ("", ())
        return [
            RecordedLane(lane, list(self._attempts(lane)), problems and json.loads(problems))
            for lane, problems in self._rows(f"select id, problems from lanes {where} order by id", *values)
        ]

    def _attempts(self, lane: int) -> Iterable[Attempt]:
        query = "select id, data, left_behind, output from attempts where lane = ? order by id"
        for number, text, left, output in self._rows(query, lane):
            data = json.loads(text)
            data["usage"] = data["usage"] and Usage(**data["usage"])
            tail = zlib.decompress(output).decode()[-OUTPUT_KEPT_IN_MEMORY:]
            yield Attempt(
                **data, id=number, output=tail, left=[self._leftovers[it] for it in json.loads(left)]
            )
