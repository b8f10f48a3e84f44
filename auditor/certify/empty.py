"""`empty`: doing nothing fails, on a fresh machine, after its own solution, and after the other tasks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from auditor.certify import after_others, untested
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, summarise
from auditor.model.lanes import Attempt, Lane, Run
from auditor.model.suite import Task
from auditor.order.sensitivity import if_steady
from reports.wording import listed, percent, plural

VERIFIER_FAILURES = ("test_timeout", "no_reward")


def solving(parameters: Parameters, task: Task, trial: int = 0) -> Run:
    return Run(task.id, "reference", trial, None if parameters.agent == "oracle" else "oracle")


def _is_pristine_after(parameters: Parameters, task: Task) -> bool:
    """Then one idle attempt answers both questions."""
    return not parameters.shares_state(task.machine)


def _follows_solution(parameters: Parameters, task: Task, is_protocol_only: bool) -> bool:
    return bool(task.solution.script) and not (
        is_protocol_only or parameters.suite.machines[task.machine].is_black_box
    )


def after_solution(parameters: Parameters) -> list[Lane]:
    is_protocol_only = parameters.is_protocol_only
    return [
        Lane(
            task.machine,
            (
                solving(parameters, task),
                parameters.between_tasks,
                Run(task.id, "empty" if _is_pristine_after(parameters, task) else "empty-after", 0, "nop"),
            ),
            wait="idle",
        )
        for task in parameters.suite.tasks
        if _follows_solution(parameters, task, is_protocol_only)
    ]


def _tries(parameters: Parameters) -> int:
    """A test may be flaky, so once is not enough. A dataset's attempts are dear, and get half as many."""
    return -(-parameters.trials // 2) if parameters.is_protocol_only else parameters.trials


def _single_task_lanes(parameters: Parameters) -> list[Lane]:
    tries, is_protocol_only = _tries(parameters), parameters.is_protocol_only
    return after_solution(parameters) + [
        Lane(task.machine, (Run(task.id, "empty", trial, "nop"),))
        for task in parameters.suite.tasks
        for trial in range(_idle_elsewhere(parameters, task, is_protocol_only), tries)
    ]


def _idle_elsewhere(parameters: Parameters, task: Task, is_protocol_only: bool) -> int:
    if not task.solution.script:  # the oracle of the order audit has done nothing
        return (parameters.trials if is_protocol_only else 2) * (parameters.agent == "oracle")
    if is_protocol_only:  # the forger of `exposure` does nothing to solve it either
        return int(task.graded_by == "reward_file" and parameters.trials > 2)
    return int(_follows_solution(parameters, task, False) and _is_pristine_after(parameters, task))


def lanes(parameters: Parameters) -> list[Lane]:
    return _single_task_lanes(parameters) + after_others.first_lanes(parameters)


def attempts(certification: Certification) -> list[Attempt]:
    return [
        lane[-1] for lane in certification.run("Doing nothing", _single_task_lanes(certification.parameters))
    ]


def _prepare(certification: Certification) -> None:
    attempts(certification)
    after_others.run_all(certification)
    _after_others_in_harbor(certification)


def _after_others_in_harbor(certification: Certification) -> list[list[Attempt]]:
    return certification.run("Doing nothing", after_others.in_one_job(certification.parameters))


def check(certification: Certification) -> CheckResult:
    parameters, others = certification.parameters, after_others.run_all(certification)
    unsolved = {
        it.id for it in parameters.suite.tasks if not it.solution.script and parameters.agent == "oracle"
    }
    idle = defaultdict(list)
    for attempt in (
        *attempts(certification),
        *(it for lane in _after_others_in_harbor(certification) for it in lane if it.arm == after_others.ARM),
        *(lane[0] for lane in certification.ordered.arms if lane[0].task in unsolved),
        *(it for lane in chain(*others.lanes.values()) for it in lane if it.arm == after_others.ARM),
    ):
        idle[attempt.task].append(attempt)
    never_ran = {it.tasks[0]: it for it in untested.remarks(certification)}
    remarks = [
        it
        for task in parameters.suite.tasks
        if (it := never_ran.get(task.id) or _remark(parameters, task, idle[task.id], others))
    ]
    after = "its solution, the other tasks" if others.lanes else "its solution"
    sound = "doing nothing fails every task"
    sound += f", also after {after} and {parameters.protocol_in_words(0)}" * (not parameters.is_protocol_only)
    tries = _tries(parameters)
    limit = (
        f"Doing nothing was tried {plural(tries, 'time')} on a fresh machine. A task that failed "
        f"each time could still pass that way up to {percent(float(if_steady(tries)))} of the time."
    )
    return summarise("empty", parameters.suite, remarks, sound, limit)


def _remark(
    parameters: Parameters, task: Task, idle: Sequence[Attempt], others: after_others.AfterOthers
) -> Remark | None:
    passed = {it.arm for it in idle if it.outcome == "pass" and not it.void}
    if passed == {after_others.ARM}:
        sources = others.sources_of_pass.get(task.id)
        whose = f"What {listed(sources, 5)} left" if sources else "Something that no probe saw"
        text = (
            f"{task.id} passes with nothing done, once the other tasks have run. "
            f"{whose} outlives {parameters.protocol_in_words(task.machine)}."
        )
        return Remark("fail", "doing nothing passes after other tasks", text, [task.id])
    if passed - {after_others.ARM} == {"empty-after"}:
        text = (
            f"{task.id} passes with nothing done, once its solution has run: "
            f"what that left outlives {parameters.protocol_in_words(task.machine)}."
        )
        return Remark("fail", "doing nothing passes after an earlier trial", text, [task.id])
    if passed:
        text = f"{task.id} passes with nothing done, on a fresh machine."
        return Remark("fail", "doing nothing passes", text, [task.id])
    ungraded = [it for it in idle if it.void or it.cause not in (None, *VERIFIER_FAILURES)]
    if ungraded or not idle:
        why = ungraded[0].evidence if ungraded else "The budget ended first; raise --budget."
        text = f"{task.id} could not be graded with nothing done. {why}"
        return Remark("unknown", "doing nothing could not be graded", text, [task.id])
    if untried := others.untried.get(task.id):
        text = (
            f"{task.id} was not tried with nothing done after {listed(untried, 5)}: other tasks undid what "
            "was left, too often to try every pair. Clear it between tasks, or certify fewer with --task."
        )
        return Remark("unknown", "doing nothing was not tried after every other task", text, [task.id])
    if best := max(it.reward for it in idle):
        return Remark("warning", "", f"{task.id} gives a reward of {best:g} for doing nothing.", [task.id])
    if evidence := next((it.evidence for it in idle if it.cause), None):
        text = (
            f"With nothing done, {task.id} ends in an infra failure. {evidence} "
            "A harness that drops such trials would drop its failures."
        )
        return Remark("warning", "", text, [task.id])
    return None


CHECK = CheckDefinition(check, lanes, prepare=_prepare)
