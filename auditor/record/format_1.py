"""Migrate a record of format 1, which kept each lane's attempts but not its steps or its purpose."""

import json
import sqlite3
import zlib
from typing import Any

from auditor.model.lanes import Lane, NewMachine, Probe, Purpose, Reset, Run, Step
from auditor.record.encoding import PROBED_FIELDS, encode_lane
from probes.canonical import identity

ORDER_BLIND_SPOTS = (
    "Leftovers that cancel each other out can hide a leak, since the hunt tries them together.",
    "Timestamps, extended attributes, System V IPC and the memory of a running server are not probed: "
    "a leak through them is found only if one of the orders shows it.",
    "State outside the machine, such as a remote database, is neither probed nor reset.",
    "A leak that bites only some of the time can pass unseen; more --trials make that less likely.",
)
"""Those of the version that wrote format 1. They still hold for the verdicts that it stored."""


def key_of(lane: Lane) -> str:
    """Stands in for `Lane.key`, by which a resumed run finds what it has done.

    The first attempt tells the lanes of the arms apart, and so a lane that was cut short is found too.
    """
    runs = lane.runs[:1] if lane.purpose == "arm" else lane.runs
    return identity([[run.task, run.arm, run.trial, run.stand_in] for run in runs])


def migrate(db: sqlite3.Connection, schema: str, *, in_place: bool) -> None:
    """`schema` makes today's tables. Unless `in_place`, they are temporary, and the file is not changed."""
    lanes = db.execute("select id, occurrence, problems from lanes order by id").fetchall()
    attempts = db.execute("select id, lane, data, output, left_behind from attempts order by id").fetchall()
    (suite,) = db.execute("select value from facts where name = 'suite'").fetchone() or ['{"tasks": []}']
    machine_of = {task["id"]: task["machine"] for task in json.loads(suite)["tasks"]}
    for table in ("lanes", "attempts") if in_place else ():
        db.execute(f"drop table {table}")
    for statement in schema.split(";"):
        db.execute(statement if in_place else statement.replace("create table", "create temp table"))

    by_lane: dict[int, list[dict[str, Any]]] = {}
    for number, lane, text, output, left in attempts:
        data = json.loads(text)
        del data["lacked"]
        by_lane.setdefault(lane, []).append(data)
        db.execute("insert into attempts values (?, ?, ?, ?, null)", (number, lane, json.dumps(data), output))
        probed = {name: data[name] for name in PROBED_FIELDS if name in data} | {"left": json.loads(left)}
        db.execute("insert into probes (attempt, data) values (?, ?)", (number, json.dumps(probed)))
    for number, occurrence, problems in lanes:
        if number in by_lane:
            lane = _lane(by_lane[number], machine_of)
            steps = zlib.compress(json.dumps(encode_lane(lane)).encode())
            db.execute("insert into lanes values (?, ?, ?, ?)", (number, key_of(lane), occurrence, steps))
            faults = [(number, text) for text in json.loads(problems or "[]")]
            db.executemany("insert into faults (lane, text) values (?, ?)", faults)
            if problems is not None:
                db.execute("insert into ended_lanes values (?)", (number,))


def _lane(attempts: list[dict[str, Any]], machine_of: dict[str, int]) -> Lane:
    arm = attempts[0]["arm"]
    is_arm = arm == "alone" or arm.startswith(("reused-", "fresh-"))
    steps: list[Step] = []
    for attempt in (it for it in attempts if not it["is_rerun"]):
        run = Run(attempt["task"], attempt["arm"], attempt["trial"], attempt["stand_in"])
        if not is_arm:
            # What it met is not known, so it is no evidence.
            steps.append(run)
        elif arm.startswith("fresh-") and steps:
            steps += [NewMachine(), run, Probe()]
        else:
            steps += [run, Reset(), Probe()]
    purpose: Purpose = "arm" if is_arm else "restored" if arm in ("hunt", "reduce", "confirm") else "other"
    return Lane(machine_of[attempts[0]["task"]], tuple(steps), purpose)
