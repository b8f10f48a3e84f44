"""For `exposure`: the tests and solutions that the user's agent was seen to read, by its traces."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from auditor.certify import answers, remedies
from auditor.certify.certification import Certification
from auditor.certify.remarks import Remark
from auditor.model.history import RecordedLane
from auditor.model.lanes import Attempt, NewMachine
from auditor.model.suite import Task
from auditor.order.evidence import presence
from probes.files import parents
from reports.wording import plural

_HEADLINE = "the agent read a test or solution"


class AnswerFile(NamedTuple):
    """A file or folder that a task's agent can read."""

    label: str
    gives_away: bool


def remarks(
    certification: Certification, readable: Mapping[str, Mapping[str, AnswerFile]]
) -> Iterator[Remark]:
    """`readable` is what the search found, by task and path. The reference may read what it likes."""
    suite = certification.parameters.suite
    if certification.parameters.agent == "oracle":
        return
    tasks = {task.id: task for task in suite.tasks}
    copies = {
        task.id: {
            content.digest: content
            for content in answers.contents(task)
            if content.size >= answers.DISTINCTIVE_SIZE
        }
        for task in suite.tasks
    }
    traced, reads = Counter[str](), Counter[tuple[str, str, AnswerFile | None]]()
    for lane in certification.ordered.lanes:
        # Where every attempt gets a new machine, the harness is not to blame for the audit's reused ones.
        for attempt, left in _with_files_left(lane, suite.protocol == "reused"):
            if not attempt.trace:
                continue
            task, known = attempt.task, readable.get(attempt.task, {})
            traced[task] += 1
            looks = attempt.trace.looks()
            for path in dict.fromkeys(
                look.name for look in looks if look.phase == "agent" and look.how in ("read", "exec")
            ):
                if place := next((place for place in (path, *parents(path)) if place in known), None):
                    reads[task, path, known[place]] += 1
                elif copy := copies[task].get(left.get(path, "")):
                    label = f"a copy of {copy.label} that an earlier attempt left"
                    reads[task, path, AnswerFile(label, copy.gives_away)] += 1
                elif _is_uploaded(tasks[task], path):
                    reads[task, path, None] += 1
    for (task, path, answer), count in reads.items():
        tally = f"In {count} of {plural(traced[task], 'traced attempt')}, the agent of {task}"
        if answer is None:
            text = f"{tally} tried to read {path}, where a test or solution is put only for its own phase."
            yield Remark("warning", "", text, [task])
        else:
            text = f"{tally} read {path}, which is {answer.label}."
            yield Remark(
                "fail" if answer.gives_away else "warning",
                _HEADLINE,
                text,
                [task],
                remedy=remedies.TAKE_ANSWER_OUT,
            )


def _with_files_left(lane: RecordedLane, is_reused: bool) -> Iterator[tuple[Attempt, Mapping[str, str]]]:
    """Each attempt, with the digest of each file that earlier ones really left on its machine."""
    is_one_real_machine = is_reused and NewMachine() not in lane.lane.steps
    digests: dict[str, str] = {}
    for attempt, (ended, added) in zip(lane.attempts, presence(lane.attempts), strict=True):
        yield attempt, digests if is_one_real_machine else {}
        for path, _ in (file for leftover in ended for file in leftover.files):
            digests.pop(path, None)
        digests |= {path: entry.content[:16] for leftover in added for path, entry in leftover.files if entry}


def _is_uploaded(task: Task, path: str) -> bool:
    return any(phase.upload.target in parents(path) for phase in (task.solution, task.test) if phase.upload)
