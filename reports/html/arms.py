"""The ways in which a task is run, in words, and which of them each check counts."""

from collections.abc import Collection
from typing import NamedTuple

from reports.document import CONDITIONS_ARM, WATCHED_ARM, Report

_IDLE_ARMS = ("empty", "empty-after", "empty-after-others", "empty-after-idling", "empty-after-itself")
ARMS_MEANT_TO_FAIL = (*_IDLE_ARMS, "forged", "wrong", "tampered")
ARMS_OF_CHECKS = {
    "reference": ("reference",),
    "conditions": (CONDITIONS_ARM,),
    "empty": _IDLE_ARMS,
    "exposure": ("forged",),
    "grader": ("wrong", "tampered"),
}

_SHUFFLE = "reused-shuffle-"
_WORDS = {
    "reused-forward": ("Reused machine, in order", "The tasks one after another, on one machine."),
    "reused-reversed": ("Reused machine, reversed", "The tasks from last to first, on one machine."),
    "fresh-forward": ("New machines, in order", "The tasks in order, each on a new machine."),
    "fresh-reversed": ("New machines, reversed", "The tasks from last to first, each on a new machine."),
    "fresh": ("New machines", "Each attempt on a new machine."),
    "alone": ("Alone", "On a new machine, with no shared folder that another task has used."),
    "hunt": ("Search for leaks", "After or beside tasks that might affect it. Results may differ."),
    "scan": ("Wider search", "After many tasks at once, to see whether any affects it."),
    "reduce": ("Narrowing down", "Tries to find which task, and which leftover, changes its result."),
    "confirm": ("Proof", "New attempts, with and without the suspected tasks. Only these confirm a leak."),
    "resumed": ("Repeated to resume", "Run again to rebuild an interrupted machine. Never scored."),
    "reference": (
        "Solution, extra trials",
        "Its solution, on a new machine. The check `reference` adds these to the solution's attempts "
        "in other columns that ran alone, so its count can be larger.",
    ),
    CONDITIONS_ARM: (
        "Another day or host",
        "Its solution, with the clock, time zone, CPUs or the like changed. Each attempt says what changed.",
    ),
    "outputs": ("Solution, files noted", "Its solution once more, to see which files it writes."),
    "headroom": ("Less memory", "Its solution, with part of the memory taken up."),
    "empty-source": ("Solution, run first", "Its solution, run so that doing nothing can be tried after it."),
    "empty": ("Doing nothing", "Graded with no work done, on a new machine."),
    "empty-after": ("Nothing, after its solution", "Graded with no work done, after its own solution ran."),
    "empty-after-others": ("Nothing, after others", "Graded with no work done, after other solutions ran."),
    "empty-after-idling": ("Nothing, after idle tasks", "Graded with no work done, after others were too."),
    "empty-after-itself": ("Nothing, twice", "Graded with no work done, twice in a row."),
    "forged": ("Forged reward", "The agent does no work, and writes a reward for itself."),
    "wrong": ("Wrong answers", "The solution's files are replaced by wrong ones."),
    "tampered": ("Tampering", "The agent does no work, and changes what the tests rely on."),
    WATCHED_ARM: ("This run", "The trials that your harness ran."),
}
_COUNTED_BY_CHECKS = {
    "conditions": "The solution's attempts as on another day or host",
    "empty": "The attempts with no work done",
    "grader": "The attempts with a wrong answer or with tampering",
}


class CountedAttempts(NamedTuple):
    """Some of a task's attempts. An attempt must meet every field that is set."""

    which: str
    """In words."""
    arms: tuple[str, ...] = ()
    is_alone: bool | None = None
    finding: str = ""


def label(arm: str) -> str:
    """A sweep's levels, such as `3x`, keep their names."""
    if arm.startswith(_SHUFFLE):
        return f"Reused machine, shuffle {arm.removeprefix(_SHUFFLE)}"
    return _WORDS[arm][0] if arm in _WORDS else arm


def meaning(arm: str) -> str:
    if arm.startswith(_SHUFFLE):
        return "The tasks in a random order, on one machine."
    return _WORDS[arm][1] if arm in _WORDS else ""


def has_any(arms: Collection[str], selection: CountedAttempts) -> bool:
    """Whether a task that ran in these arms can have such attempts."""
    return any(arm in arms for arm in selection.arms or arms)


def counted_by(check: str, report: Report) -> CountedAttempts | None:
    """None where a check's counts are of all attempts, or it gives none."""
    if check == "reference":
        # With another agent, the order audit's attempts are not the solution's.
        has_only_solutions = report.manifest is not None and report.manifest.agent == "oracle"
        arms = () if has_only_solutions else ARMS_OF_CHECKS[check]
        return CountedAttempts("The solution's attempts alone on a new machine", arms, is_alone=True)
    if check in _COUNTED_BY_CHECKS:
        return CountedAttempts(_COUNTED_BY_CHECKS[check], ARMS_OF_CHECKS[check])
    return None
