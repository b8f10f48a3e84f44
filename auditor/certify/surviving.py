"""Which of the leftovers that the probes saw outlive the user's protocol, and are the work of a task."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from shlex import join, quote
from typing import NamedTuple

from auditor.certify.certification import Certification, Parameters, count_runs, why_failed
from auditor.certify.scripts import library, printed
from auditor.model.lanes import Attempt, Inspect, Lane, NewMachine, Probe, Reset, Run, Step
from probes.files import parents
from probes.kinds.shared import UNSEEN
from probes.leftovers import TOUCHED, Leftover

_MOST_SCRIPT_BYTES = 100_000
"""Within the kernel's limit on one argument. Files beyond it are not tried, and count as leftovers."""
_GENERATED_WORD = re.compile(r"\b[0-9a-f]{2,}\b|\d+")


def probed_steps(parameters: Parameters, run: Run) -> tuple[Step, ...]:
    """An attempt and the protocol after it, with a probe of what is left."""
    return (run, Reset(), Probe()) if parameters.suite.protocol == "reused" else (run, Probe(), NewMachine())


class Surviving(NamedTuple):
    left: list[list[Leftover]]
    """For each attempt."""
    doubt: str | None = None
    """Why the reset's own work could not be taken out of it, if it could not."""
    rests_on: Sequence[Lane] = ()
    """The lanes that watch the reset alone. Each is made from the results of those before it."""


def plan(certification: Certification, machine: int, attempts: Sequence[Attempt]) -> list[Lane]:
    return certification.pending(judge(certification, machine, attempts).rests_on)[:1]


def most_runs(parameters: Parameters, machine: int) -> int:
    """The most that the plan asks for, for one batch of attempts."""
    if parameters.suite.protocol == "fresh":
        return 0
    return count_runs([_control_lane(parameters, machine), _marking_lane(parameters, machine, [])])


def judge(certification: Certification, machine: int, attempts: Sequence[Attempt]) -> Surviving:
    """Where machines are reused, each attempt must have been probed after the reset."""
    parameters = certification.parameters
    left = [list(filter(_counts, attempt.left)) for attempt in attempts]
    if parameters.suite.protocol == "fresh":
        mounts = set(certification.machines[machine].mounts)
        return Surviving(
            [[leftover for leftover in own if _outlives_machines(leftover, mounts)] for own in left]
        )
    if not any(left):
        return Surviving(left)
    lanes = [_control_lane(parameters, machine)]
    (control,) = certification.attempts(lanes[0])
    left = [_without(own, control.left) for own in left]
    paths = _files_to_mark(chain(*left)) if parameters.suite.machines[machine].reset else []
    inspections: Sequence[Attempt] = ()
    if paths:
        lanes.append(_marking_lane(parameters, machine, paths))
        inspections = certification.attempts(lanes[-1])
    if doubt := why_failed([control, *inspections]):
        return Surviving(left, doubt, lanes)
    replaced = _replaced(paths, inspections) if paths else set()
    left = [
        [leftover for leftover in own if (leftover.name, _mode(leftover)) not in replaced] for own in left
    ]
    return Surviving(left, None, lanes)


def _counts(leftover: Leftover) -> bool:
    """A reset that puts a file back gives it a new time, and one that kills a process may leave a zombie."""
    # Git's index holds those times. Contents that were staged show as new objects instead.
    is_git_index = leftover.name.endswith("/.git/index") and leftover.change == "content"
    return not (leftover.change in (TOUCHED, UNSEEN) or leftover.is_listed_only or is_git_index)


def _outlives_machines(leftover: Leftover, mounts: set[str]) -> bool:
    if leftover.kind == "shared":
        return True
    return any(not mounts.isdisjoint((path, *parents(path))) for path, _ in leftover.files)


def _mode(leftover: Leftover) -> str | None:
    """The permissions of a regular file, in octal."""
    entry = leftover.files[0][1] if leftover.kind == "file" else None
    return f"{entry.mode:o}" if entry and entry.type == "file" else None


def _control_lane(parameters: Parameters, machine: int) -> Lane:
    """Shows what is left with no task at all, a second later.

    The probes leave out what the reset wrote as the run began, but a name made from the clock is new since.
    """
    wait = Inspect(parameters.suite.tasks_on(machine)[0].id, "isolation", script="sleep 1")
    return Lane(machine, (wait, Reset(), Probe()), wait="idle")


def _without(left: Sequence[Leftover], unprompted: Sequence[Leftover]) -> list[Leftover]:
    """Each unprompted leftover accounts for one of the same name, but for its numbers and hashes."""
    spare = Counter(_GENERATED_WORD.sub("#", leftover.key) for leftover in unprompted)
    kept = []
    for leftover in left:
        shape = _GENERATED_WORD.sub("#", leftover.key)
        if not spare[shape]:
            kept.append(leftover)
        # How many folders it takes to file a few hashes is a matter of chance.
        elif not any(entry and entry.type == "folder" for _, entry in leftover.files):
            spare[shape] -= 1
    return kept


def _files_to_mark(left: Iterable[Leftover]) -> list[str]:
    paths = sorted(
        {leftover.name for leftover in left if _mode(leftover)}, key=lambda path: (len(path), path)
    )
    sizes = accumulate(len(quote(path).encode(errors="replace")) + 1 for path in paths)
    return [path for path, size in zip(paths, sizes, strict=True) if size <= _MOST_SCRIPT_BYTES]


def _marking_lane(parameters: Parameters, machine: int, paths: Sequence[str]) -> Lane:
    """Tells whether a task's change to a file is gone, where the reset puts other bytes there each time.

    A probe cannot tell, since the file differs from before either way. A canary in that file can.
    """

    def step(action: str) -> Inspect:
        call = join(("each_file", action, *paths))
        script = "\n".join((f"token={parameters.token}", library("replaced"), call))
        return Inspect(parameters.suite.tasks_on(machine)[0].id, "isolation", script=script)

    steps = (step("digest"), Reset(), step("digest_and_mark"), Reset(), step("unmarked"))
    return Lane(machine, steps, wait="idle")


def _replaced(paths: Sequence[str], inspections: Sequence[Attempt]) -> set[tuple[str, str]]:
    """The files that the reset writes anew, with their modes."""
    untouched, marking, looking = inspections
    # A file that the reset only puts back as the image has it would not have been seen as a leftover.
    written = {
        number for number, _ in set(printed("digest", [marking])) - set(printed("digest", [untouched]))
    }
    marked = written & dict(printed("marked", [marking])).keys()
    return {(paths[int(number)], mode) for number, mode in printed("unmarked", [looking]) if number in marked}
