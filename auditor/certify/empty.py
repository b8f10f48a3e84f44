"""`empty`: doing nothing fails, on a new machine, after its own solution, and after the other tasks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from auditor.certify import after_others, idle_lists, reference, remedies, untested
from auditor.certify.certification import BUDGET_ENDED, Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.model.lanes import Attempt, Lane, Run
from auditor.model.suite import Task
from auditor.order.arms import FRESH_ARMS
from auditor.order.sensitivity import if_steady
from reports.wording import listed, percent, plural

_IF_FREE = "Make the test ask for something that only a solution does."
_IF_LEFT = "Clear what is left between tasks, or give every attempt a new machine and mounts of its own."
_IF_UNTRIED = "Clear what tasks leave in the `reset`, or certify fewer at a time with `--task`."
_IF_NO_IDLE_AGENT = "Give that command as `idle` under [harness], or waive `empty` there with the reason."


def _tries(parameters: Parameters) -> int:
    """A test may be flaky, so once is not enough. A dataset's attempts are dear, and get half as many."""
    return (parameters.trials + 1) // 2 if parameters.is_protocol_only else parameters.trials


def _trials(parameters: Parameters) -> dict[str, list[Lane]]:
    """By task. Each lane ends with an attempt that does nothing."""
    if not parameters.runner(0).can_idle:
        return {}
    after_solution, is_protocol_only = reference.followed_by_idling(parameters), parameters.is_protocol_only
    tries, in_arms, trials = _tries(parameters), reference.trials_in_arms(parameters), {}
    for task in parameters.suite.tasks:
        lanes = [after_solution[task.id]] if task.id in after_solution else []
        had = sum(lane.runs[-1].arm == "empty" for lane in lanes)
        had += _idle_elsewhere(parameters, task, is_protocol_only, in_arms[task.id])
        lanes += [Lane(task.machine, (Run(task.id, "empty", trial, "nop"),)) for trial in range(had, tries)]
        trials[task.id] = lanes
    return trials


def _idle_elsewhere(parameters: Parameters, task: Task, is_protocol_only: bool, in_arms: int) -> int:
    """How many attempts of other checks do nothing for this task on a new machine."""
    if _has_idle_oracle(parameters, task):
        return parameters.trials if is_protocol_only else min(in_arms, len(FRESH_ARMS))
    # The forger of `exposure` does nothing to solve the task either.
    is_forged = bool(task.solution.script) and task.graded_by == "reward_file"
    return 1 if is_protocol_only and is_forged and parameters.trials > 2 else 0


def _has_idle_oracle(parameters: Parameters, task: Task) -> bool:
    return not task.solution.script and parameters.agent == "oracle" and not parameters.is_opaque


def usual_lanes(parameters: Parameters) -> list[Lane]:
    single = chain(*_trials(parameters).values())
    return [*single, *after_others.first_lanes(parameters), *_lists(parameters)]


def _lists(parameters: Parameters) -> list[Lane]:
    return [*after_others.in_one_job(parameters), *idle_lists.lanes(parameters)]


def plan(certification: Certification) -> list[Lane]:
    parameters, refused, needed = certification.parameters, set(reference.refused(certification)), []
    for task, lanes in _trials(parameters).items():
        idle = [attempt for attempt in _attempts_in(certification, lanes) if not attempt.void]
        has_failed = task in refused or any(attempt.outcome == "pass" for attempt in idle)
        # A task that has failed still gets one try on a new machine, which may name a further cause.
        if not (has_failed and any(attempt.arm == "empty" for attempt in idle)):
            needed += certification.next_trials(lanes)
    return needed or after_others.progress(certification).needed or certification.pending(_lists(parameters))


def _attempts_in(certification: Certification, lanes: Sequence[Lane]) -> list[Attempt]:
    return [certification.results[lane][-1] for lane in lanes if lane in certification.results]


def attempts(certification: Certification) -> list[Attempt]:
    """Those that no other task ran before."""
    return _attempts_in(certification, list(chain(*_trials(certification.parameters).values())))


def judge(certification: Certification) -> CheckResult:
    parameters, suite = certification.parameters, certification.parameters.suite
    if not parameters.runner(0).can_idle:
        text = "Nothing tells how to run the harness with an idle agent."
        remark = Remark(
            "unknown",
            "doing nothing could not be tried",
            text,
            ids(suite.tasks),
            True,
            remedy=_IF_NO_IDLE_AGENT,
        )
        return summarise("empty", suite, [remark], "")
    others = after_others.progress(certification)
    idle = _idle_attempts(certification, others)
    never_ran = {remark.tasks[0]: remark for remark in untested.remarks(certification)}
    remarks = [
        never_ran.get(task.id) or _remark(parameters, task, idle[task.id], others) for task in suite.tasks
    ]
    sound = "doing nothing fails every task"
    if parameters.is_opaque:
        sound += ", also after the references and after itself"
    elif not parameters.is_protocol_only:
        after = "its solution, the other tasks" if others.lanes else "its solution"
        sound += f", also after {after} and {parameters.protocol_in_words(0)}"
    return summarise("empty", suite, list(filter(None, remarks)), sound, *_limits(certification))


def _idle_attempts(
    certification: Certification, others: after_others.AfterOthers
) -> dict[str, list[Attempt]]:
    parameters = certification.parameters
    unsolved = {task.id for task in parameters.suite.tasks if _has_idle_oracle(parameters, task)}
    in_jobs = map(certification.attempts, after_others.in_one_job(parameters))
    in_company = chain(*in_jobs, *chain(*others.lanes.values()))
    idle = defaultdict(list)
    for attempt in (
        *attempts(certification),
        *(lane[0] for lane in certification.ordered.arms if lane[0].task in unsolved),
        *(attempt for attempt in in_company if attempt.arm == after_others.ARM),
        *(attempt for _, _, attempt in idle_lists.in_company(certification)),
        *_attempts_in(certification, idle_lists.proof_lanes(certification)),
    ):
        idle[attempt.task].append(attempt)
    return idle


def _limits(certification: Certification) -> list[str]:
    tries = _tries(certification.parameters)
    limits = [
        f"Doing nothing was tried up to {plural(tries, 'time')} on a new machine. A task that failed "
        f"each time could still pass that way up to {percent(float(if_steady(tries)))} of the time."
    ]
    parameters = certification.parameters
    if parameters.is_opaque and not parameters.runner(0).can_mix_agents:
        limits.append(
            "`run` and `idle` are two starts of the harness on one machine, so doing nothing was not tried "
            "after what a reference leaves in its memory."
        )
    trials = _trials(parameters)
    if cut_short := [task for task, lanes in trials.items() if certification.pending(lanes)]:
        limits.append(
            f"It was tried less often for {listed(cut_short, 5)}, which had already failed a check."
        )
    return limits


def _remark(
    parameters: Parameters, task: Task, idle: Sequence[Attempt], others: after_others.AfterOthers
) -> Remark | None:
    passed = {attempt.arm for attempt in idle if attempt.outcome == "pass" and not attempt.void}
    if parameters.is_opaque and passed and idle_lists.FRESH_ARM not in passed:
        text = (
            f"{task.id} passes with nothing done, {idle_lists.when_it_passes(passed)}, and not on a fresh "
            "machine: the harness keeps something from one attempt to the next."
        )
        headline = "doing nothing passes after an earlier attempt"
        return Remark("fail", headline, text, [task.id], remedy=idle_lists.REMEDY)
    if passed == {after_others.ARM}:
        sources = others.sources_of_pass.get(task.id)
        whose = f"What {listed(sources, 5)} left" if sources else "Something that no probe saw"
        text = (
            f"{task.id} passes with nothing done, once the other tasks have run. "
            f"{whose} outlives {parameters.protocol_in_words(task.machine)}."
        )
        return Remark("fail", "doing nothing passes after other tasks", text, [task.id], remedy=_IF_LEFT)
    if passed - {after_others.ARM} == {"empty-after"}:
        text = (
            f"{task.id} passes with nothing done, once its solution has run: "
            f"what that left outlives {parameters.protocol_in_words(task.machine)}."
        )
        return Remark("fail", "doing nothing passes after an earlier trial", text, [task.id], remedy=_IF_LEFT)
    if passed:
        text = f"{task.id} passes with nothing done, on a new machine."
        return Remark("fail", "doing nothing passes", text, [task.id], remedy=_IF_FREE)
    ungraded = [attempt for attempt in idle if not idle_lists.is_graded(attempt)]
    if ungraded or not idle:
        why = ungraded[0].evidence if ungraded else BUDGET_ENDED
        text = f"{task.id} could not be graded with nothing done. {why}"
        return Remark(
            "unknown",
            "doing nothing could not be graded",
            text,
            [task.id],
            remedy=remedies.for_lost(ungraded, remedies.MORE_RUNS),
        )
    if untried := others.untried.get(task.id):
        text = (
            f"{task.id} was not tried with nothing done after {listed(untried, 5)}: other tasks undid what "
            "was left, too often to try every pair."
        )
        return Remark(
            "unknown",
            "doing nothing was not tried after every other task",
            text,
            [task.id],
            remedy=_IF_UNTRIED,
        )
    if best := max(attempt.reward for attempt in idle):
        return Remark("warning", "", f"{task.id} gives a reward of {best:g} for doing nothing.", [task.id])
    if evidence := next((attempt.evidence for attempt in idle if attempt.cause), None):
        text = (
            f"With nothing done, {task.id} ends in an infra failure. {evidence} "
            "A harness that drops such trials would drop its failures."
        )
        return Remark("warning", "", text, [task.id])
    return None


CHECK = CheckDefinition(judge, plan, "Doing nothing", usual_lanes, after_others.most_further)
