"""Bring a record of an earlier format up to date. No other module knows what those formats held.

Each step takes the tables of one format to the next. It describes formats that were released, so it must not
follow later changes to the classes.
"""

import json
import re
import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any

from auditor.model.lanes import Inspect, Lane
from probes.canonical import identity
from probes.encoding import decode
from probes.files import SECOND_NS, digest_of

Data = dict[str, Any]


def migrate(db: sqlite3.Connection, found: int) -> None:
    """From the format `found` to the present one, inside the caller's transaction."""
    for step in (_from_1_to_2, _from_2_to_3)[found - 1 :]:
        step(db)


def former_keys(lane: Lane) -> list[str]:
    """The keys other than its own under which a migrated record may hold this lane.

    Format 1 did not keep a lane's steps, so no migration can work out the key that it has today.
    """
    if any(isinstance(run, Inspect) for run in lane.runs):
        return []  # their scripts were not kept either, so nothing shows that they did the same
    runs = [[run.task, run.arm, run.trial, run.stand_in] for run in lane.runs]
    return [_format_1_key(runs, lane.purpose)]


def _packed(lane: Data) -> bytes:
    return zlib.compress(json.dumps(lane).encode(), 1)


def _read_facts(db: sqlite3.Connection) -> Data:
    return {name: json.loads(text) for name, text in db.execute("select name, value from facts")}


# Format 1 kept each lane's attempts, but not its steps or its purpose.

_FORMAT_2_TABLES = (
    "lanes (id integer primary key, key text not null, occurrence integer not null, data blob not null)",
    "attempts (id integer primary key, lane integer not null, data text not null, output blob not null, "
    "trace blob)",
    "probes (id integer primary key, attempt integer not null, data text not null, reset_trace blob)",
    "faults (id integer primary key, lane integer not null, text text not null)",
    "ended_lanes (lane integer primary key)",
    "suspects (id integer primary key, data text not null)",
    "carriers (suspect integer primary key, data text not null)",
)
_FORMAT_1_PROBED_FIELDS = ("probed", "cleared", "beside_processes", "left_brief_process", "notes")


def _from_1_to_2(db: sqlite3.Connection) -> None:
    lanes = db.execute("select id, occurrence, problems from lanes order by id").fetchall()
    attempts = db.execute("select id, lane, data, output, left_behind from attempts order by id").fetchall()
    tasks = _read_facts(db).get("suite", {}).get("tasks", [])
    machine_of = {task["id"]: task["machine"] for task in tasks}
    db.execute("drop table lanes")
    db.execute("drop table attempts")
    for table in _FORMAT_2_TABLES:
        db.execute(f"create table {table}")

    by_lane: dict[int, list[Data]] = {}
    for number, lane_number, text, output, left in attempts:
        attempt = json.loads(text)
        del attempt["lacked"]
        by_lane.setdefault(lane_number, []).append(attempt)
        row = (number, lane_number, json.dumps(attempt), output)
        db.execute("insert into attempts values (?, ?, ?, ?, null)", row)
        probed = {name: attempt[name] for name in _FORMAT_1_PROBED_FIELDS if name in attempt}
        probed["left"] = json.loads(left)
        db.execute("insert into probes (attempt, data) values (?, ?)", (number, json.dumps(probed)))
    for number, occurrence, problems in lanes:
        if number not in by_lane:
            continue
        key, lane = _format_1_lane(by_lane[number], machine_of)
        db.execute("insert into lanes values (?, ?, ?, ?)", (number, key, occurrence, _packed(lane)))
        if problems is not None:
            faults = [(number, text) for text in json.loads(problems)]
            db.executemany("insert into faults (lane, text) values (?, ?)", faults)
            db.execute("insert into ended_lanes values (?)", (number,))


def _format_1_lane(attempts: list[Data], machine_of: dict[str, int]) -> tuple[str, Data]:
    """Its key, and the lane as far as its attempts show it."""
    arm = attempts[0]["arm"]
    if arm == "alone" or arm.startswith(("reused-", "fresh-")):
        purpose = "arm"
    elif arm in ("hunt", "reduce", "confirm"):
        purpose = "restored"  # what these attempts met is not known, so they are no evidence
    else:
        purpose = "other"
    runs = [
        {name: attempt[name] for name in ("task", "arm", "trial", "stand_in")}
        for attempt in attempts
        if not attempt["is_rerun"]
    ]
    steps: list[Data] = []
    for run in runs:
        step = {"step": "Run", **run}
        if purpose != "arm":
            steps.append(step)
        elif arm.startswith("fresh-") and steps:
            steps += [{"step": "NewMachine"}, step, {"step": "Probe"}]
        else:
            steps += [step, {"step": "Reset"}, {"step": "Probe"}]
    key = _format_1_key([list(run.values()) for run in runs], purpose)
    return key, {"machine": machine_of[attempts[0]["task"]], "steps": steps, "purpose": purpose}


def _format_1_key(runs: Sequence[Sequence[object]], purpose: str) -> str:
    """The first run tells the lanes of the arms apart, and so a lane that was cut short is found too."""
    return identity(runs[:1] if purpose == "arm" else runs)


# Format 2 saved leftovers, and put them on other machines with a step named Hold. A record that was migrated
# to it from format 1 still has that format's leftovers and conclusions.

_RESTED_ON_RESTORED = (
    "An earlier version made this audit partly with restored leftovers, which no longer count as evidence."
)
_FORMAT_2_BLIND_SPOT = (
    "The attempts that an earlier version made do not show locks, or web hosts on ports 80 and 443."
)
_FORMAT_1_BLIND_SPOTS = (
    "Leftovers that cancel each other out can hide a leak, since the hunt tries them together.",
    "Timestamps, extended attributes, System V IPC and the memory of a running server are not probed: "
    "a leak through them is found only if one of the orders shows it.",
    "State outside the machine, such as a remote database, is neither probed nor reset.",
    "A leak that bites only some of the time can pass unseen; more --trials make that less likely.",
)


def _from_2_to_3(db: sqlite3.Connection) -> None:
    db.execute("alter table ended_lanes add column seconds real not null default 0")
    has_restored = _mark_restored_lanes(db)
    _drop_fields(db, "attempts", ("is_rerun", "kept"))
    _drop_fields(db, "probes", ("kept",))
    _drop_fields(db, "suspects", ("restored_from",))
    new_ids = _name_fields_of_leftovers(db)

    facts = _read_facts(db)
    if plan := facts.get("order_plan"):
        plan.setdefault("allowance", max(600, len(plan["arms"]) + 6 * len(plan["machine_of"])))
        for capabilities in plan["machines"]:
            capabilities.pop("spare_listeners", None)
        facts["blind_spots"] = [*facts.get("blind_spots", ()), _FORMAT_2_BLIND_SPOT]
    if suite := facts.get("suite"):  # pytest's plug-ins have moved to another folder
        facts["suite"] = json.loads(
            json.dumps(suite).replace('/suites/pytest_plugin"', '/suites/in_process"')
        )
    proofs, conclusions = facts.pop("proofs", {}), facts.get("conclusions")
    if conclusions is not None and facts["command"] == "certify" and "checks" not in conclusions:
        del facts["conclusions"]  # only its order audit had finished
    elif conclusions is not None:
        _store_findings(conclusions, proofs, new_ids)
        if has_restored and facts["command"] == "order":
            conclusions["outdated_because"] = _RESTED_ON_RESTORED
            if conclusions.get("verdict") == "clean":
                conclusions["verdict"] = "inconclusive"
    db.execute("delete from facts")
    rows = [(name, json.dumps(value)) for name, value in facts.items() if value is not None]
    db.executemany("insert into facts values (?, ?)", rows)


def _mark_restored_lanes(db: sqlite3.Connection) -> bool:
    """Returns whether there are any."""
    has_restored = False
    for number, packed in db.execute("select id, data from lanes").fetchall():
        lane = json.loads(zlib.decompress(packed))
        steps = [step for step in lane["steps"] if step["step"] != "Hold"]
        if steps != lane["steps"]:
            # A Hold of nothing, on a machine that is still new, left the lane a real run.
            is_real = lane["steps"][1:] == steps and not any(map(lane["steps"][0].get, ("apply", "rerun")))
            lane |= {"steps": steps} if is_real else {"steps": steps, "purpose": "restored"}
            db.execute("update lanes set data = ? where id = ?", (_packed(lane), number))
        has_restored = has_restored or lane.get("purpose") == "restored"
    return has_restored


def _drop_fields(db: sqlite3.Connection, table: str, names: Sequence[str]) -> None:
    for number, text in db.execute(f"select id, data from {table}").fetchall():
        data = json.loads(text)
        kept = {name: value for name, value in data.items() if name not in names}
        if len(kept) < len(data):
            db.execute(f"update {table} set data = ? where id = ?", (json.dumps(kept), number))


def _store_findings(conclusions: Data, proofs: Data, new_ids: dict[str, str]) -> None:
    """Format 1 kept an audit's findings among its conclusions, and what reproduces them in `proofs`."""
    if "hunt" in conclusions:
        conclusions["blind_spots"] = _FORMAT_1_BLIND_SPOTS
    conclusions["stored_findings"] = [
        {
            "finding": finding,
            "flip": [finding["effect"], proofs[finding["id"]]["reward"]],
            "machine": proofs[finding["id"]]["machine"],
            "carriers": [new_ids[carrier] for carrier in proofs[finding["id"]]["carriers"]],
        }
        for finding in conclusions.pop("findings", ())
    ]


_FORMAT_1_LEFTOVER = ("kind", "name", "change", "detail", "files", "stanza", "other_ports", "pids", "saved")
_FORMAT_1_ENTRY = ("type", "mode", "uid", "gid", "size", "content")
_FORMAT_1_STANZA = ("registry", "package", "text")
_FORMAT_1_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")


def _name_fields_of_leftovers(db: sqlite3.Connection) -> dict[str, str]:
    """Format 1 stored a leftover as a list. Returns the id that each such one has now, by the id it had."""
    new_ids = {}
    for number, text in db.execute("select id, data from leftovers where data like '[%'").fetchall():
        row = json.loads(text)
        named = format_1_leftover(row)
        db.execute("update leftovers set data = ? where id = ?", (json.dumps(named), number))
        new_ids[format_1_id(row)] = decode(named).id
    return new_ids


def format_1_leftover(row: Sequence[Any]) -> Data:
    """The leftover in this row, by field name."""
    named = dict(zip(_FORMAT_1_LEFTOVER, row, strict=True))
    named["files"] = [(path, entry and _named_entry(entry)) for path, entry in named["files"]]
    named["stanza"] = named["stanza"] and dict(zip(_FORMAT_1_STANZA, named["stanza"], strict=True))
    return named


def _named_entry(entry: Sequence[Any]) -> Data:
    *values, mtime = entry
    return dict(zip(_FORMAT_1_ENTRY, values, strict=True), mtime_ns=round(mtime * SECOND_NS) or None)


def format_1_id(row: Sequence[Any]) -> str:
    """The id by which the proofs in a record of format 1 refer to the leftover in this row."""
    kind, name, change, _, files, stanza, other_ports, _, _ = row
    if kind == "package":
        own = {path for path, _ in files}
        files = [
            (path, entry)
            for path, entry in files
            if not (_FORMAT_1_BYTECODE.search(path) and _FORMAT_1_BYTECODE.sub(r"/\1.py", path) in own)
        ]
    entries = ", ".join(
        f"({path!a}, {entry and f'Entry({_spelled(_FORMAT_1_ENTRY, entry[:-1])}, mtime=0)'})"
        for path, entry in files
    )
    paragraph = stanza and f"Stanza({_spelled(_FORMAT_1_STANZA, stanza)})"
    stopped = change in ("stopped", "closing") and change
    text = f"([{entries}], {paragraph}, {tuple(other_ports)!a}, {stopped!a})"
    return f"{digest_of(text.encode())[:16]}:{kind}:{name}"


def _spelled(names: Sequence[str], values: Sequence[Any]) -> str:
    return ", ".join(f"{name}={value!a}" for name, value in zip(names, values, strict=True))
