"""The record: a private SQLite file to which a run's history is written as it happens.

Reports are made from it alone. A change of format adds a migration, and a stored run to the tests.
"""

import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from auditor.errors import AuditError, InputError
from auditor.model.history import Carrier, History, OrderPlan, RecordedLane, Suspect
from auditor.model.lanes import Attempt, Lane
from auditor.record import encoding, migrations
from auditor.record.facts import Facts
from auditor.record.masking import Masker
from auditor.suites.folders import JOURNAL_FILE, RECORD_FILE
from probes.canonical import as_data
from probes.encoding import decode, encode
from probes.leftovers import Leftover
from probes.tracing.looks import Trace

FORMAT = 3
OUTPUT_KEPT_IN_MEMORY = 2000
_SCHEMA = """
create table facts (name text primary key, value text not null);
create table leftovers (id integer primary key, data text not null, shown text not null);
create table contents (digest text primary key, data blob not null);
create table lanes (id integer primary key, key text not null, occurrence integer not null,
                    data blob not null);
create table attempts (id integer primary key, lane integer not null, data text not null,
                       output blob not null, trace blob);
create table probes (id integer primary key, attempt integer not null, data text not null, reset_trace blob);
create table faults (id integer primary key, lane integer not null, text text not null);
create table ended_lanes (lane integer primary key, seconds real not null default 0);
create table suspects (id integer primary key, data text not null);
create table carriers (suspect integer primary key, data text not null);
"""


class Shown(NamedTuple):
    """A leftover's masked name, detail and further ports."""

    name: str
    detail: str
    other_ports: Sequence[str] = ()


class Record:
    def __init__(self, folder: Path, masker: Masker | None = None, *, create: bool = False) -> None:
        """Opens for reading unless a masker is given. A reader sees the run as it was at this moment."""
        self.folder, self._path, self._masker = folder, folder / RECORD_FILE, masker
        self._lock = threading.RLock()
        self.facts = Facts(folder, {}, self._write_fact)
        self._leftovers: dict[int, Leftover] = {}
        self._numbers: dict[str, int] = {}
        self._attempts: dict[int, Attempt] = {}
        self._tries: dict[tuple[str, int], list[RecordedLane]] = {}
        self.shown: dict[str, Shown] = {}
        self.history = History()
        if create:
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        elif (folder / JOURNAL_FILE).is_file():
            raise InputError(
                f"{folder} is of a watch, which runs no task of its own. "
                f"`audit report {folder}` gives its report, with a command to run trials again."
            )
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
        self._seconds_before, self._opened_at = self.facts.seconds_spent, time.monotonic()
        self._seconds_noted = self._seconds_before

    def _open(self, create: bool) -> None:
        address = f"{self._path.resolve().as_uri()}?mode={'rw' if self._masker else 'ro'}"
        db = self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
        if self._masker:
            db.executescript("pragma journal_mode = wal; pragma synchronous = normal;")
        if create:
            db.executescript(f"begin; {_SCHEMA} pragma user_version = {FORMAT}; commit;")
        if not self._masker and self._format() < FORMAT:
            # A reader must not change the file, so it migrates a copy, which SQLite removes at the end.
            with closing(db):
                self._db = sqlite3.connect("", check_same_thread=False)
                db.backup(self._db)
        # One transaction, so that a run which is still being written is read as of one moment.
        with self._db:
            self._db.execute("begin")
            if (found := self._format()) < FORMAT:
                migrations.migrate(self._db, found)
                self._db.execute(f"pragma user_version = {FORMAT}")
            self._load()
        if self.facts.has_options:
            self._teach_masker(self.facts.options.as_stored())

    def _format(self) -> int:
        found: int = self._db.execute("pragma user_version").fetchone()[0]
        if found == 0:
            raise InputError(f"{self.folder} holds nothing yet. Wait for its run, or start it again.")
        if found > FORMAT:
            raise InputError(
                f"{self._path} has format {found}, and this version reads up to {FORMAT}. "
                "Upgrade eval-auditor."
            )
        return found

    def _load(self) -> None:
        rows, history, find = self._db.execute, self.history, self._leftovers.__getitem__
        self.facts.texts.update(rows("select name, value from facts"))
        self._digests = {digest for (digest,) in rows("select digest from contents")}
        for number, data, shown in rows("select id, data, shown from leftovers"):
            self._remember(number, decode(json.loads(data)), Shown(*json.loads(shown)))
        lanes = {}
        for number, key, occurrence, data in rows("select * from lanes order by id"):
            lane = encoding.decode_lane(json.loads(zlib.decompress(data)))
            lanes[number] = self._note_lane(number, lane, key, occurrence)
        for number, place, data, trace in rows("select id, lane, data, trace from attempts order by id"):
            attempt = self._attempts[number] = encoding.decode(Attempt, json.loads(data) | {"id": number})
            attempt.trace = trace and Trace.from_bytes(trace)
            attempt.output = self.output(number)[-OUTPUT_KEPT_IN_MEMORY:]
            lanes[place].attempts.append(attempt)
        for number, data, trace in rows("select attempt, data, reset_trace from probes order by id"):
            self._note_probe(number, json.loads(data), trace and Trace.from_bytes(trace))
        for place, text in rows("select lane, text from faults order by id"):
            lanes[place].faults.append(text)
        for place, seconds in rows("select lane, seconds from ended_lanes"):
            lanes[place].has_ended, lanes[place].seconds = True, seconds
        for (data,) in rows("select data from suspects order by id"):
            history.suspects.append(encoding.decode(Suspect, json.loads(data)))
        for suspect, data in rows("select suspect, data from carriers"):
            history.carriers[suspect] = [
                encoding.decode_carrier(carrier, find) for carrier in json.loads(data)
            ]
        self._note_facts()

    def close(self) -> None:
        with self._lock:
            if self._masker:
                with suppress(AuditError):  # the disk may be full
                    self.facts.seconds_spent = self.seconds_spent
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

    def _write_fact(self, name: str, value: Any) -> None:
        text = json.dumps(value)
        if name == "options":
            self._teach_masker(value)
        with self._writing() as db:
            self._note_secrets(value)
            db.execute("replace into facts values (?, ?)", (name, text))
        self.facts.texts[name] = text
        if name in ("order_plan", "drift", "budget_ended", "used_channels"):
            self._note_facts()

    @property
    def seconds_spent(self) -> float:
        """By the run so far, before a resume too."""
        return self._seconds_before + time.monotonic() - self._opened_at

    @property
    def secrets(self) -> list[str]:
        """Those that it holds unmasked, and those that the run which it repeats does."""
        earlier = self.facts.earlier
        return [*self.facts.secrets, *(earlier.secrets if earlier else ())]

    def _note_secrets(self, data: object) -> None:
        """Call it while writing anything unmasked, such as a task's id or a path that must stay exact.

        A later report can then mask the secrets in it without the run's environment. Only what the record
        holds anyway is noted, so no other secret of the host reaches the disk.
        """
        if self._masker and (found := self._masker.found_in(data)):
            text = json.dumps(sorted(found.union(self.facts.secrets)))
            self._db.execute("replace into facts values ('secrets', ?)", (text,))
            self.facts.texts["secrets"] = text

    def _teach_masker(self, options: Any) -> None:
        if self._masker and options:
            self._masker.learn(options, self.secrets)

    def _note_facts(self) -> None:
        history, facts = self.history, self.facts
        history.plan, history.budget_ended = facts.order_plan, facts.budget_ended
        history.drift, history.used_channels = facts.drift, facts.used_channels

    def set_plan(self, plan: OrderPlan) -> None:
        self.facts.order_plan = plan

    def note_end_of_budget(self) -> None:
        self.facts.budget_ended = True

    def has(self, digest: str) -> bool:
        return digest in self._digests

    def get(self, digest: str) -> bytes | None:
        rows = self._rows("select data from contents where digest = ?", digest)
        return rows[0][0] if rows else None

    def put(self, contents: Mapping[str, bytes]) -> None:
        with self._writing() as db:
            db.executemany("insert or ignore into contents values (?, ?)", contents.items())
        self._digests.update(contents)

    def leftover(self, identity: str) -> Leftover:
        return self._leftovers[self._numbers[identity]]

    def output(self, attempt: int) -> str:
        return zlib.decompress(self._rows("select output from attempts where id = ?", attempt)[0][0]).decode()

    def tries(self, key: str, occurrence: int) -> list[RecordedLane]:
        """Each try at one request for a lane."""
        return list(self._tries.get((key, occurrence), ()))

    def tries_of(self, lane: Lane, occurrence: int) -> list[RecordedLane]:
        """As `tries`, with those that an earlier version recorded under another key."""
        keys = [*migrations.former_keys(lane), lane.key]
        return [recorded for key in keys for recorded in self.tries(key, occurrence)]

    def begin_lane(self, lane: Lane, key: str = "", occurrence: int = 0) -> RecordedLane:
        """With a key, `tries` finds it again."""
        with self._lock:
            with self._writing() as db:
                data = zlib.compress(json.dumps(encoding.encode_lane(lane)).encode(), 1)
                row = db.execute("insert into lanes values (null, ?, ?, ?)", (key, occurrence, data))
            return self._note_lane(row.lastrowid or 0, lane, key, occurrence)

    def _note_lane(self, number: int, lane: Lane, key: str, occurrence: int) -> RecordedLane:
        recorded = RecordedLane(number, lane)
        self.history.lanes.append(recorded)
        if key:
            self._tries.setdefault((key, occurrence), []).append(recorded)
        return recorded

    def end_lane(self, lane: RecordedLane) -> None:
        with self._writing() as db:
            db.execute("insert into ended_lanes values (?, ?)", (lane.id, lane.seconds))
        lane.has_ended = True

    def add_fault(self, lane: RecordedLane, text: str) -> None:
        assert self._masker
        if (text := self._masker.output(text)) not in lane.faults:
            with self._writing() as db:
                db.execute("insert into faults (lane, text) values (?, ?)", (lane.id, text))
            lane.faults.append(text)

    def add_attempt(self, lane: RecordedLane, attempt: Attempt) -> None:
        """Gives it its id, and shortens its output."""
        assert self._masker
        mask, mask_output = self._masker.text, self._masker.output
        output = mask_output(attempt.output)
        attempt.output = output[-OUTPUT_KEPT_IN_MEMORY:]
        kept = replace(
            attempt,
            notes=list(map(mask_output, attempt.notes)),
            refused_hosts=list(map(mask, attempt.refused_hosts)),
            outside=list(map(mask, attempt.outside)),
            memory_changes=list(map(mask, attempt.memory_changes)),
            changed_paths=list(map(mask, attempt.changed_paths)),
            evidence=attempt.evidence and mask_output(attempt.evidence),
            ending_evidence=mask_output(attempt.ending_evidence),
            comparison=attempt.comparison and self._masker.comparison(attempt.comparison),
        )
        data = encoding.encode_attempt(kept)
        row = (
            lane.id,
            json.dumps(data),
            zlib.compress(output.encode(errors="replace"), 1),
            attempt.trace and attempt.trace.to_bytes(),
        )
        with self._writing() as db:
            self._note_secrets(data)
            number = db.execute("insert into attempts values (null, ?, ?, ?, ?)", row).lastrowid or 0
        kept.id = attempt.id = number
        self._attempts[number] = kept
        lane.attempts.append(kept)
        if self.seconds_spent - self._seconds_noted >= 1:  # a run that is killed never gets to `close`
            self.facts.seconds_spent = self._seconds_noted = self.seconds_spent

    def add_probe(self, attempt: Attempt) -> None:
        """What the probes have credited to it so far. The latest such entry holds."""
        assert self._masker
        data = {name: getattr(attempt, name) for name in encoding.PROBED_FIELDS}
        data["notes"] = list(map(self._masker.output, attempt.notes))
        data["waiting_jobs"] = [self._masker.name("process", job) for job in attempt.waiting_jobs]
        with self._writing() as db:
            data["left"] = list(map(self._number, attempt.left))
            row = (attempt.id, json.dumps(data), attempt.reset_trace and attempt.reset_trace.to_bytes())
            db.execute("insert into probes values (null, ?, ?, ?)", row)
        self._note_probe(attempt.id, data, attempt.reset_trace)

    def _note_probe(self, attempt: int, data: dict[str, Any], reset_trace: Trace | None) -> None:
        left = [self._leftovers[number] for number in data["left"]]
        vars(self._attempts[attempt]).update(data, left=left, reset_trace=reset_trace)

    def add_suspect(self, suspect: Suspect) -> int:
        """Returns its place among the history's suspects."""
        with self._lock:
            with self._writing() as db:
                db.execute("insert into suspects (data) values (?)", (json.dumps(as_data(suspect)),))
            self.history.suspects.append(suspect)
            return len(self.history.suspects) - 1

    def add_carriers(self, suspect: int, carriers: list[Carrier]) -> None:
        assert self._masker
        mask = self._masker.name
        carriers = [
            carrier._replace(pattern=carrier.pattern and mask(carrier.leftovers[0].kind, carrier.pattern))
            for carrier in carriers
        ]
        with self._writing() as db:
            data = json.dumps([encoding.encode_carrier(carrier, self._number) for carrier in carriers])
            db.execute("insert into carriers values (?, ?)", (suspect, data))
        self.history.carriers[suspect] = carriers

    def _number(self, leftover: Leftover) -> int:
        """Stores it if it is new, so it is called only while writing."""
        assert self._masker
        if leftover.id not in self._numbers:
            detail = self._masker.name("process", leftover.detail) if leftover.detail else ""
            ports = tuple(self._masker.name("port", port) for port in leftover.other_ports)
            shown = Shown(self._masker.name(leftover.kind, leftover.name), detail, ports)
            self._note_secrets([leftover.name, leftover.detail])
            row = (json.dumps(encode(leftover)), json.dumps(shown))
            number = self._db.execute("insert into leftovers (data, shown) values (?, ?)", row).lastrowid
            self._remember(number or 0, leftover, shown)
        return self._numbers[leftover.id]

    def _remember(self, number: int, leftover: Leftover, shown: Shown) -> None:
        self._leftovers[number], self._numbers[leftover.id], self.shown[leftover.id] = leftover, number, shown
