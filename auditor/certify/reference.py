"""`reference`: each task's solution passes k of k times, alone on a new machine.

The order audit's attempts alone count among the trials, and this check runs the rest before it. The order
audit looks for no leak into a task from the moment that one of them has failed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from auditor.certify import load, remedies, untested
from auditor.certify.certification import BUDGET_ENDED, Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, summarise
from auditor.model.lanes import Attempt, Lane, Probe, Run, StandIn
from auditor.model.suite import Task
from auditor.order import arms
from auditor.runners.grading import SEVERAL_REWARDS
from reports.endings import LABELS
from reports.wording import percent

_ALPHA, _TYPICAL_FLAKINESS = 0.05, 0.1
_IF_NOT_RUN = "Install or set what the reason names, or `exclude` the task with a reason."
_IF_FAILING = "Mend the solution or the test until it passes every time."


Standing = Literal["passing", "flaky", "broken", "unknown"]


class _Results(NamedTuple):
    """Of one task's solution, alone on new machines."""

    rewards: list[float]
    failures: list[Attempt]
    """The void attempts too."""

    @property
    def graded_failures(self) -> list[Attempt]:
        return [attempt for attempt in self.failures if not attempt.void]

    def failed_only(self, how: Callable[[Attempt], bool]) -> bool:
        return bool(self.graded_failures) and all(map(how, self.graded_failures))


def solver(parameters: Parameters) -> StandIn | None:
    return None if parameters.agent == "oracle" else "oracle"


def _solving(parameters: Parameters, task: Task, trial: int) -> Run:
    return Run(task.id, "reference", trial, solver(parameters))


def followed_by_idling(parameters: Parameters) -> dict[str, Lane]:
    """By task: its first trial, where `empty` can use it to do nothing after the task's own solution."""
    if parameters.is_protocol_only:
        return {}
    lanes = {}
    for task in parameters.suite.tasks:
        if task.solution.script and parameters.runner(task.machine).can_probe:
            # Where nothing is shared, the idle attempt is also one on a new machine.
            idle = Run(task.id, "empty-after" if parameters.shares_state(task.machine) else "empty", 0, "nop")
            steps = (_solving(parameters, task, 0), parameters.between_tasks, idle)
            lanes[task.id] = Lane(task.machine, steps, wait="idle")
    return lanes


def _trials(parameters: Parameters) -> dict[str, list[Lane]]:
    """By task. Each lane begins with the solution."""
    shared, in_arms, trials = followed_by_idling(parameters), trials_in_arms(parameters), {}
    for task in parameters.suite.tasks:
        lacking = parameters.trials - in_arms[task.id] if task.solution.script else 0
        if task.id in shared or lacking > 0:
            first = shared.get(task.id) or _showing_outputs(parameters, task)
            later = (_solving(parameters, task, trial) for trial in range(1, lacking))
            trials[task.id] = [first, *(Lane(task.machine, (run,)) for run in later)]
    return trials


def trials_in_arms(parameters: Parameters) -> Counter[str]:
    """By task: how often the arms run its solution alone. A harness may load all of a list at once."""
    if parameters.agent != "oracle":
        return Counter()
    alone = Counter[str]()
    for lane in arms.lanes(parameters.suite, parameters.orders):
        if lane.has_forks:
            alone.update(run.task for run in lane.runs)
        elif lane.is_serial or len(lane.runs) == 1:
            alone[lane.runs[0].task] += 1
    return alone


def _showing_outputs(parameters: Parameters, task: Task) -> Lane:
    """Shows what the solution writes, for `exposure`."""
    lists_outputs = parameters.runner(task.machine).makes_machines
    return Lane(task.machine, (replace(_solving(parameters, task, 0), lists_outputs=lists_outputs), Probe()))


def usual_lanes(parameters: Parameters) -> list[Lane]:
    return [lane for lanes in _trials(parameters).values() for lane in lanes]


def plan(certification: Certification) -> list[Lane]:
    """Once a solution has both passed and failed, no further trial could change what is said of it."""
    needed = []
    for lanes in _trials(certification.parameters).values():
        graded = [attempt for attempt in _attempts_in(certification, lanes) if not attempt.void]
        if len({attempt.outcome == "pass" for attempt in graded}) < 2:
            needed += certification.next_trials(lanes)
    return needed or certification.pending(_for_lost_forks(certification))


def _for_lost_forks(certification: Certification) -> list[Lane]:
    """Not every harness can be forked, and the order audit makes up for only as many forks as it needs."""
    parameters, lanes = certification.parameters, []
    if certification.order_audit is None:
        return []
    in_forks, ordered = _trials_in_forks(parameters), certification.ordered
    for task in parameters.suite.tasks:
        if task.id not in ordered.left_out:
            lacking = min(in_forks[task.id], parameters.trials) - len(ordered.rewards_alone[task.id])
            trials = range(parameters.trials, parameters.trials + lacking)
            lanes += [Lane(task.machine, (_solving(parameters, task, trial),)) for trial in trials]
    return lanes


def _trials_in_forks(parameters: Parameters) -> Counter[str]:
    solved = {
        task.id for task in parameters.suite.tasks if task.solution.script and parameters.agent == "oracle"
    }
    lanes = (lane for lane in arms.lanes(parameters.suite, parameters.orders) if lane.has_forks)
    return Counter(run.task for lane in lanes for run in lane.runs if run.task in solved)


def most_further(parameters: Parameters) -> int:
    return _trials_in_forks(parameters).total()


def _attempts_in(certification: Certification, lanes: Sequence[Lane]) -> list[Attempt]:
    return [certification.results[lane][0] for lane in lanes if lane in certification.results]


def attempts(certification: Certification) -> list[Attempt]:
    """Its own, without those of the order audit."""
    return _attempts_in(
        certification, [*usual_lanes(certification.parameters), *_for_lost_forks(certification)]
    )


def settled_by_a_failure(parameters: Parameters) -> list[str]:
    """The tasks whose verdict no leak could change any more, if their solution were to fail.

    A task that waives this check may yet be certified, unless it waives `order` too and so needs no hunt.
    """
    return [
        task.id
        for task in parameters.suite.tasks
        if task.solution.script and ("reference" not in task.waivers or "order" in task.waivers)
    ]


def failed_so_far(certification: Certification) -> set[str]:
    """The tasks whose solution has failed in one of this check's own trials."""
    return {attempt.task for attempt in attempts(certification) if not attempt.void and attempt.reward < 1}


def refused(certification: Certification) -> list[str]:
    """Those of them whose verdict that failure settles."""
    failed = failed_so_far(certification)
    return [task for task in settled_by_a_failure(certification.parameters) if task in failed]


def judge(certification: Certification) -> CheckResult:
    suite, trials = certification.parameters.suite, certification.parameters.trials
    remarks = list(_remarks(certification))
    for task, reason in suite.not_audited.items():
        text = f"{task} was not run. {reason}"
        remarks.append(Remark("unknown", "a task could not be run", text, [task], remedy=_IF_NOT_RUN))
    limit = (
        f"A task that passes {trials} of {trials} could still fail up to "
        f"{percent(1 - _ALPHA ** (1 / trials))} of the time "
        f"(one-sided, {percent(1 - _ALPHA)}). A task that fails {percent(_TYPICAL_FLAKINESS)} of the time "
        f"passes {trials} of {trials} in {percent((1 - _TYPICAL_FLAKINESS) ** trials)} of audits."
    )
    sound = f"every solution passed {trials} of {trials} times or more"
    return summarise("reference", suite, remarks, sound, limit)


def _results(certification: Certification) -> dict[str, _Results]:
    """By task."""
    results: dict[str, _Results] = defaultdict(lambda: _Results([], []))
    own, in_arms = attempts(certification), []
    for attempt in own:
        if not attempt.void:
            results[attempt.task].rewards.append(attempt.reward)
    if certification.parameters.agent == "oracle" and certification.order_audit is not None:
        in_arms = [lane[0] for lane in certification.ordered.arms]
        for name, alone in certification.ordered.rewards_alone.items():
            results[name].rewards.extend(alone)
    for attempt in (*own, *in_arms):
        if attempt.void or attempt.outcome != "pass":
            results[attempt.task].failures.append(attempt)
    return results


def standings(certification: Certification) -> dict[str, Standing]:
    """By task. It is unknown where the solution has not run, or its failures say nothing of it."""
    results, found = _results(certification), dict[str, Standing]()
    for task in certification.parameters.suite.tasks:
        own = results[task.id]
        passes = sum(reward >= 1 for reward in own.rewards)
        says_nothing = own.failed_only(untested.is_untested) or own.failed_only(load.was_starved)
        if not (task.solution.script and own.rewards) or says_nothing:
            found[task.id] = "unknown"
        else:
            found[task.id] = "passing" if passes == len(own.rewards) else "flaky" if passes else "broken"
    return found


def _remarks(certification: Certification) -> Iterator[Remark]:
    parameters, results = certification.parameters, _results(certification)
    # The order audit's attempts alone can fail a solution, but cannot stand in for a trial that was lost.
    lost = {attempt.task for attempt in attempts(certification) if attempt.void}
    for task in parameters.suite.tasks:
        rewards, failures = results[task.id]
        if not task.solution.script:
            text = f"{task.id} has no solution, so nothing shows that it can be solved. Add one."
            yield Remark("unknown", "there is no solution", text, [task.id], remedy=remedies.ADD_A_SOLUTION)
        elif any(reward < 1 for reward in rewards):
            yield _on_failures(task.id, results[task.id])
        elif task.id in lost or len(rewards) < parameters.trials:
            why = next((attempt.evidence for attempt in failures if attempt.void), None)
            text = f"Not all {parameters.trials} trials of {task.id} could be graded. {why or BUDGET_ENDED}"
            remedy = remedies.for_lost((attempt for attempt in failures if attempt.void), remedies.MORE_RUNS)
            yield Remark("unknown", "too few trials ran", text, [task.id], remedy=remedy)


def _on_failures(task: str, results: _Results) -> Remark:
    rewards, failures = results
    passes = sum(reward >= 1 for reward in rewards)
    graded = results.graded_failures
    if results.failed_only(untested.is_untested):
        return untested.remark_on(graded[0])
    if results.failed_only(load.was_starved):
        text = f"{task} failed only while the host was busy: {load.in_words(graded[0])}."
        return Remark("unknown", load.HEADLINE, text, [task], remedy=load.REMEDY)
    several = [note for attempt in graded for note in attempt.notes if note.startswith(SEVERAL_REWARDS)]
    if several and not passes and max(rewards):
        text = f"{task} has several rewards, and its solution does not reach 1 in all. {several[0]}"
        remedy = "Name the one that counts as `reward` in the dataset's settings file."
        return Remark("unknown", "no reward is named", text, [task], remedy=remedy)
    tally = f"passed {passes} of {len(rewards)}"
    if causes := sorted({LABELS[attempt.cause].lower() for attempt in graded if attempt.cause}):
        tally += f", with infra failures ({', '.join(causes)})"
    if passes:
        return Remark(
            "fail", "the solution is flaky", f"{task} is flaky: it {tally}.", [task], remedy=_IF_FAILING
        )
    if max(rewards):
        tally += f"; its best reward was {max(rewards):g}"
    notes = dict.fromkeys(note for attempt in failures for note in attempt.notes)
    sentences = [f"{task} is broken: it {tally}.", *list(notes)[:2]]
    if len(rewards) == 1:
        sentences.append("One attempt cannot show whether it is only flaky.")
    text = " ".join(sentences)
    return Remark("fail", "the solution is broken", text, [task], remedy=_IF_FAILING)


CHECK = CheckDefinition(judge, plan, "Running the references", usual_lanes, most_further)
