"""`reference`: each task's solution passes k of k times, alone on a fresh machine."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from auditor.certify import empty, untested
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, summarise
from auditor.model.lanes import Attempt, Lane, Probe
from auditor.model.suite import Task
from auditor.order import arms
from auditor.runners.grading import SEVERAL_REWARDS
from reports.wording import percent, spaced

_ALPHA, _TYPICAL_FLAKINESS = 0.05, 0.1
_IF_NOT_RUN = "Give it what it lacks, or exclude it with a reason."


def lanes(parameters: Parameters) -> list[Lane]:
    """Each begins with the solution. The order audit's lanes do too, and count towards k."""
    suite, is_oracle = parameters.suite, parameters.agent == "oracle"
    shared = empty.after_solution(parameters)
    planned = [*shared, *(arms.lanes(suite, parameters.orders) if is_oracle else ())]
    had = Counter(lane.runs[0].task for lane in planned if lane.is_serial)
    paired = {lane.runs[0].task for lane in shared}
    return shared + [
        _alone(parameters, task, number + (task.id in paired))
        for number in range(parameters.trials)
        for task in suite.tasks
        if task.solution.script and number < parameters.trials - had[task.id]
    ]


def _alone(parameters: Parameters, task: Task, trial: int) -> Lane:
    """The first shows what the solution writes, for `exposure`."""
    run = empty.solving(parameters, task, trial)
    if trial:
        return Lane(task.machine, (run,))
    return Lane(task.machine, (replace(run, lists_outputs=task.harbor_folder is not None), Probe()))


def attempts(certification: Certification) -> list[Attempt]:
    return [lane[0] for lane in certification.run("Running the references", lanes(certification.parameters))]


def check(certification: Certification) -> CheckResult:
    parameters, k = certification.parameters, certification.parameters.trials
    own, ordered = attempts(certification), certification.ordered
    shares = parameters.agent == "oracle"
    rewards = defaultdict(list, {task: list(it) for task, it in ordered.rewards_alone.items() if shares})
    for attempt in (it for it in own if not it.void):
        rewards[attempt.task].append(attempt.reward)
    failures = defaultdict(list)
    for attempt in (*own, *(lane[0] for lane in ordered.arms if shares)):
        if attempt.void or attempt.outcome != "pass":
            failures[attempt.task].append(attempt)
    remarks = [
        it for task in parameters.suite.tasks if (it := _remark(task, rewards[task.id], failures[task.id], k))
    ]
    remarks += [
        Remark(
            "unknown", "a task could not be run", f"{task} was not run. {reason}", [task], remedy=_IF_NOT_RUN
        )
        for task, reason in parameters.suite.not_audited.items()
    ]
    limit = (
        f"{k} of {k} bounds a task's failure rate only below {percent(1 - _ALPHA ** (1 / k))} "
        f"(one-sided, {percent(1 - _ALPHA)}). A task that fails {percent(_TYPICAL_FLAKINESS)} of the time "
        f"passes {k} of {k} in {percent((1 - _TYPICAL_FLAKINESS) ** k)} of audits."
    )
    sound = f"every solution passed {k} of {k} times or more"
    return summarise("reference", parameters.suite, remarks, sound, limit)


def _remark(task: Task, rewards: Sequence[float], failures: Sequence[Attempt], k: int) -> Remark | None:
    if not task.solution.script:
        text = f"{task.id} has no solution, so nothing shows that it can be solved. Add one."
        return Remark(
            "unknown",
            "there is no solution",
            text,
            [task.id],
            remedy="Add a solution, or waive `reference` with the reason.",
        )
    passes = sum(reward >= 1 for reward in rewards)
    tally = f"passed {passes} of {len(rewards)}"
    if passes == len(rewards):
        why = next((it.evidence for it in failures if it.void), None) or "Raise --budget."
        text = f"{task.id} {tally}, and {k} trials are needed. {why}"
        return Remark("unknown", "too few trials ran", text, [task.id]) if passes < k else None
    graded = [it for it in failures if not it.void]
    if graded and all(map(untested.is_untested, graded)):
        return untested.remark_on(graded[0])
    if (
        not passes
        and max(rewards)
        and (note := next((it for one in graded for it in one.notes if it.startswith(SEVERAL_REWARDS)), None))
    ):
        text = f"{task.id} has several rewards, and its solution does not reach 1 in all. {note}"
        return Remark(
            "unknown",
            "no reward is named",
            text,
            [task.id],
            remedy="Name the one that counts as `reward` in the dataset's settings file.",
        )
    if causes := sorted({spaced(it.cause) for it in failures if it.cause and not it.void}):
        tally += f", with infra failures ({', '.join(causes)})"
    if passes:
        return Remark("fail", "the solution is flaky", f"{task.id} is flaky: it {tally}.", [task.id])
    if max(rewards):
        tally += f"; its best reward was {max(rewards):g}"
    notes = dict.fromkeys(note for it in failures for note in it.notes)
    text = " ".join((f"{task.id} is broken: it {tally}.", *list(notes)[:2]))
    return Remark("fail", "the solution is broken", text, [task.id])


CHECK = CheckDefinition(check, lanes, prepare=attempts)
