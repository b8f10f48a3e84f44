"""`isolation`: plant a canary in every channel, cross the user's protocol, and look for it."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from auditor.certify.canaries import Action, Canaries
from auditor.certify.inquiry import Inquiry, Terms, why_unanswered
from auditor.certify.rulings import Remark, Ruling, ids, rule, waivers
from auditor.certify.scripts import said
from auditor.running.lanes import Attempt, Inspect, Lane, NewMachine, Step
from auditor.scoring.channels import channel_table
from auditor.suites.model import Task
from reports.document import Channel

POOL = 5
"""A provider may hand used sandboxes out in turn, so this many new ones are searched, early and late."""


class Isolation(NamedTuple):
    ruling: Ruling
    channels: list[Channel]
    has_new_machines: bool
    """False where a machine that should have been new was not, which leaves no baseline for any check."""


class _Seat(NamedTuple):
    terms: Terms
    number: int
    tasks: list[Task]

    @property
    def machine(self) -> int:
        return self.tasks[0].machine

    @property
    def canaries(self) -> Canaries:
        mounts = [posixpath.normpath(it.target) for it in self.terms.suite.machines[self.machine].mounts]
        return Canaries(f"{self.terms.token}{self.number:x}", mounts, self.terms.is_foreign(self.machine))

    def _step(self, *actions: Action) -> Inspect:
        return Inspect(self.tasks[0].id, "isolation", script=self.canaries.script(*actions))

    def _lane(self, *crossings: Step) -> Lane:
        """The first look is the control."""
        steps: list[Step] = [self._step("plant"), self._step("look")]
        for crossing in crossings[:-1]:
            steps += [crossing, self._step("look", "plant")]
        return Lane(self.machine, (*steps, crossings[-1], self._step("look", "uproot")))

    def by_protocol(self) -> Lane:
        is_pooled = self.terms.is_foreign(self.machine) and self.terms.suite.protocol == "fresh"
        return self.by_provider() if is_pooled else self._lane(self.terms.crossing)

    def by_provider(self) -> Lane:
        return self._lane(*[NewMachine()] * POOL)

    def early(self) -> list[Lane]:
        lanes = [self.by_provider()] * self.terms.is_foreign(self.machine) + [self.by_protocol()]
        return list(dict.fromkeys(lanes))

    def late(self) -> list[Lane]:
        steps = (NewMachine(), self._step("look", "uproot")) * POOL
        return [Lane(self.machine, steps[1:])] * self.terms.is_foreign(self.machine)


def _seats(terms: Terms) -> list[_Seat]:
    return [_Seat(terms, number, tasks) for number, tasks in enumerate(terms.seats())]


def lanes(terms: Terms) -> list[Lane]:
    return [lane for seat in _seats(terms) for lane in (*seat.early(), *seat.late())]


def check(inquiry: Inquiry, is_late: bool) -> Isolation:
    """Early, it tells whether the other checks can run. Late, a provider has had time to reuse sandboxes."""
    terms, seats = inquiry.terms, _seats(inquiry.terms)
    own = [seat.by_protocol() for seat in seats if not terms.is_foreign(seat.machine)]
    inquiry.run("Checking isolation", own)
    remarks: list[Remark] = []
    tables, has_new_machines, waived = [], True, waivers(terms.suite, "isolation")
    for seat in seats:
        # One at a time: a provider with a single sandbox could not serve two lanes.
        planned = [*seat.early(), *(seat.late() if is_late else ())]
        ran = {lane: inquiry.run("Checking isolation", [lane])[0] for lane in planned}
        is_waived = all(task.id in waived for task in seat.tasks)
        attempts = ran[seat.by_protocol()]
        if terms.is_foreign(seat.machine):
            anew = [*ran[seat.by_provider()], *(it for lane in seat.late() for it in ran.get(lane, ()))]
            attempts = anew if terms.suite.protocol == "fresh" else attempts
            if leaks := _labels(_table(seat, anew), "leaks"):
                has_new_machines &= is_waived
                text = f"A sandbox that should have been new held an earlier one's canaries, in: {leaks}."
                remarks.append(Remark("fail", "new machines are not new", text, ids(seat.tasks), True))
            elif why := why_unanswered(anew):
                text = f"New sandboxes could not be searched for an earlier one's canaries. {why}"
                remarks.append(
                    Remark("unknown", "not every channel was measured", text, ids(seat.tasks), True)
                )
        table = _table(seat, attempts)
        for row in table:
            row.tasks, row.waived = ids(seat.tasks), is_waived and row.status in ("leaks", "unknown")
        tables += table
        remarks += _remarks(seat, table, attempts)
    control = "A control saw each canary first, with nothing reset."
    sound = f"no canary outlives {terms.crossing_in_words(0)}"
    has_control = all(row.status != "unknown" for row in tables)
    ruling = rule("isolation", terms.suite, remarks, sound, *[control] * has_control)
    return Isolation(ruling, _merged(tables, ids(terms.suite.tasks)), has_new_machines)


def _table(seat: _Seat, attempts: Sequence[Attempt]) -> list[Channel]:
    def seen(inspections: Sequence[Attempt]) -> dict[str, str]:
        token = seat.canaries.token
        return {name: it.replace(token, "*") for name, it in said("seen", inspections)}

    planting, control, *looks = attempts
    unusable, is_searched = dict(said("unusable", [planting])), not why_unanswered(looks)
    return channel_table(seen([control]), unusable, seen(looks), is_searched, seat.canaries.mounts)


def _labels(table: Sequence[Channel], status: str) -> str:
    return ", ".join(row.label for row in table if row.status == status)


def _remarks(seat: _Seat, table: list[Channel], attempts: Sequence[Attempt]) -> Iterator[Remark]:
    terms, tasks = seat.terms, ids(seat.tasks)
    crossing = terms.crossing_in_words(seat.machine)
    if leaks := _labels(table, "leaks"):
        text = f"Still there after {crossing}: {leaks}."
        if terms.suite.protocol == "reused":
            text += ' Clear these too, or give every attempt a new machine and set protocol = "fresh".'
        yield Remark("fail", f"state outlives {crossing}", text, tasks, True)
    if unknown := _labels(table, "unknown"):
        text = f"Not measured: {unknown}. {why_unanswered(attempts) or 'Their control failed.'}"
        yield Remark("unknown", "not every channel was measured", text, tasks, True)
    if terms.suite.machines[seat.machine].sandbox and not terms.is_foreign(seat.machine):
        text = "The suite's own sandboxes were not used, so their isolation is unmeasured. Drop --machine."
        yield Remark("unknown", "another kind of machine was measured", text, tasks, True)
    if failure := attempts[-1].reset_failure:
        yield Remark("warning", "", f"The reset {failure}, so it may have stopped part way.", tasks)
    if (unusable := _labels(table, "unusable")) and terms.suite.protocol == "reused":
        text = f"The agent's user may not write to: {unusable}. An agent with more rights could leak there."
        yield Remark("warning", "", text, tasks)


def _merged(rows: list[Channel], all_tasks: list[str]) -> list[Channel]:
    merged: dict[tuple[str, str, bool], Channel] = {}
    for row in rows:
        if (first := merged.setdefault((row.name, row.status, row.waived), row)) is not row:
            first.tasks += row.tasks
    names = list(dict.fromkeys(row.name for row in rows))
    for row in merged.values():
        row.tasks = [] if len(row.tasks) == len(all_tasks) else row.tasks
    return sorted(merged.values(), key=lambda row: names.index(row.name))
