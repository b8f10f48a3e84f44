"""What ran before or beside each attempt of a lane, in words, so that a proof can be read."""

from collections.abc import Iterator

from auditor.model.history import RecordedLane
from auditor.model.lanes import Lane, NewMachine, Remove, Run
from reports.document import ALONE, CONDITIONS_ARM, ON_A_NEW_MACHINE, RESTORED
from reports.wording import listed

_MOST_NAMED = 4


def circumstances(recorded: RecordedLane) -> dict[int, str]:
    """By attempt's id. An arm's own name says what ran before, so its attempts get none."""
    if recorded.lane.purpose == "restored":
        return dict(_of_restored(recorded))
    if recorded.lane.purpose not in ("hunt", "reduce", "confirm"):
        pairs = zip(recorded.attempts, recorded.lane.runs, strict=False)
        return {attempt.id: run.conditions.in_words() for attempt, run in pairs if run.arm == CONDITIONS_ARM}
    return {
        attempt.id: text for attempt, text in zip(recorded.attempts, _of_runs(recorded.lane), strict=False)
    }


def _of_restored(recorded: RecordedLane) -> Iterator[tuple[int, str]]:
    """Such a lane also ran each source whose leftovers could not be saved, and its steps omit those runs."""
    planned = [run.task for run in recorded.lane.runs]
    for attempt in reversed(recorded.attempts):
        if planned and attempt.task == planned[-1]:
            planned.pop()
            yield attempt.id, RESTORED
        else:
            yield attempt.id, "for its leftovers"


def _of_runs(lane: Lane) -> Iterator[str]:
    tasks = [run.task for run in lane.runs if not run.is_forked]
    position, removal, has_changed_machine = 0, "", False
    for step in lane.steps:
        if isinstance(step, Remove):
            removal = ", with leftovers taken away" if step.globs else ""
            removal = ", with variables put back" if lane.by_harness else removal
        elif isinstance(step, NewMachine):
            has_changed_machine = True
        elif isinstance(step, Run):
            if len(lane.offsets) > 1:
                others = tasks[:position] + tasks[position + 1 :][:_MOST_NAMED]
                yield f"while {listed(others, _MOST_NAMED)} ran" if others else ALONE
            elif lane.busy_loops:
                yield "with the CPU kept busy"
            elif lane.offsets:
                yield "with no other task, at the suite's concurrency"
            elif position:
                earlier = (
                    f"{position:,} tasks" if position > _MOST_NAMED else ", then ".join(tasks[:position])
                )
                where = ON_A_NEW_MACHINE if has_changed_machine else ""
                yield f"after {earlier}{removal}{where}"
            else:
                yield ALONE
            position += not step.is_forked
