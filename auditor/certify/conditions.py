"""`conditions`: each solution also passes on another day and another host.

Two attempts, with many conditions changed at once, run before the order audit. What explains a failure, in
those or in the solution's own trials, is looked for after it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from auditor.certify import condition_values as values
from auditor.certify import load, reference, remedies
from auditor.certify.certification import Certification, Parameters
from auditor.certify.condition_search import Found, Proved, Search, date_of
from auditor.certify.condition_trials import Lost, Needed, lane_for, passed
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, summarise
from auditor.model.lanes import Attempt, Lane
from auditor.model.suite import Task
from reports.document import ConditionName, ConditionRow, Count
from reports.wording import listed, plural

_SEARCHES_AT_ONCE = 8
"""If the budget ends, these have been finished, where a step for every task would have proved nothing."""
_EXECUTIONS_FOR_A_SEARCH, _SEARCHES_IN_THE_BUDGET = 60, 10

_NOUNS: dict[ConditionName, str] = {
    "clock": "the clock",
    "time_zone": "the time zone",
    "cpu_count": "the number of CPUs",
    "cpu_speed": "the CPU's speed",
    "hash_seed": "Python's hash seed",
    "network": "the network",
}
_REMEDIES: dict[ConditionName, str] = {
    "clock": "Give the task a fixed date to count from, or make its data in the task's own setup.",
    "time_zone": "Set TZ in the machine's `env`, or name the zone wherever the task reads a time.",
    "cpu_count": "Give the task a fixed number of workers, in place of the number of CPUs that it sees.",
    "cpu_speed": "Wait for events and not for a time, or give the task's deadlines more room.",
    "hash_seed": "Sort what comes out of a set, in the solution and in the test.",
    "network": "Put what the task fetches into its image, or waive `network` with the reason.",
}
_IF_LOST = (
    "Raise --budget or --within if one of them ended. Otherwise run `audit doctor`, and mend what it names."
)
_IF_UNSETTLED = "Raise --trials to measure how often it fails, and read those failures with `audit explain`."


class _Searched(NamedTuple):
    task: Task
    standing: reference.Standing
    found: Found
    attempts: Sequence[Attempt]
    needed: Sequence[Lane]
    lost: Attempt | None


def _tasks(parameters: Parameters) -> list[Task]:
    return [task for task in parameters.suite.tasks if "conditions" not in task.waivers]


def _screens(parameters: Parameters, tasks: Sequence[Task]) -> list[Lane]:
    return [
        lane_for(parameters, task, screen)
        for task in tasks
        if task.solution.script
        for screen in values.screens(parameters, task)
    ]


def usual_lanes(parameters: Parameters) -> list[Lane]:
    return _screens(parameters, _tasks(parameters))


def most_further(parameters: Parameters) -> int:
    solved = sum(bool(task.solution.script) for task in _tasks(parameters))
    return _EXECUTIONS_FOR_A_SEARCH * min(solved, _SEARCHES_IN_THE_BUDGET)


def _searches(certification: Certification) -> Iterator[_Searched]:
    """The proofs share the order audit's 1% chance of a wrong finding, so they go on with its count."""
    unconfirmed, standings = certification.ordered.unconfirmed_suspects, reference.standings(certification)
    for task in _tasks(certification.parameters):
        search, standing = Search(certification, task, unconfirmed), standings[task.id]
        needed: Sequence[Lane] = ()
        lost = None
        try:
            if standing == "passing":
                search.from_passing()
            elif standing == "broken" and "reference" not in task.waivers:
                search.from_broken()
            elif standing == "flaky" and "reference" not in task.waivers:
                search.from_flaky()
        except Needed as need:
            needed = need.lanes
        except Lost as loss:
            lost = loss.attempt
        unconfirmed += search.found.unconfirmed
        yield _Searched(task, standing, search.found, search.trials.seen, needed, lost)


def plan(certification: Certification) -> list[Lane]:
    parameters = certification.parameters
    if certification.order_audit is None:
        failed = reference.failed_so_far(certification)
        return _screens(parameters, [task for task in _tasks(parameters) if task.id not in failed])
    needs = [searched.needed for searched in _searches(certification) if searched.needed]
    return [lane for lanes in needs[:_SEARCHES_AT_ONCE] for lane in lanes]


def judge(certification: Certification) -> CheckResult:
    parameters, searches = certification.parameters, list(_searches(certification))
    remarks = [remark for searched in searches for remark in _remarks(searched)]
    unvaried: dict[tuple[ConditionName, str], list[str]] = defaultdict(list)
    varied: set[ConditionName] = set()
    for searched in (searched for searched in searches if searched.standing == "passing"):
        task = searched.task
        for name in values.unpinned(parameters, task):
            if why := values.why_out_of_reach(parameters, task, name) or searched.found.unvaried.get(name):
                unvaried[name, why].append(task.id)
            else:
                varied.add(name)
    changes = [change for name, change in _changes().items() if name in varied]
    sound = f"every solution also passed with {listed(changes)}" if changes else "no solution was tried"
    result = summarise("conditions", parameters.suite, remarks, sound, *_why_unvaried(unvaried))
    result.check.not_tried = _not_tried(unvaried, len(parameters.suite.tasks))
    rows = [_row(searched.task, proved) for searched in searches for proved in searched.found.proved.values()]
    return result._replace(conditions=rows)


def _changes() -> dict[ConditionName, str]:
    return {
        "clock": f"the clock {values.DAYS_ON} days on",
        "time_zone": "other time zones",
        "cpu_count": f"few and {values.MOST_CPUS} CPUs",
        "cpu_speed": "half the CPU time",
        "hash_seed": "other hash seeds",
        "network": "no network",
    }


def _why_unvaried(unvaried: dict[tuple[ConditionName, str], list[str]]) -> list[str]:
    alike = defaultdict(list)
    for (name, why), tasks in unvaried.items():
        alike[why, listed(tasks, 3)].append(_NOUNS[name])
    return [
        f"For {tasks}, {listed(nouns)} could not be varied: {why}." for (why, tasks), nouns in alike.items()
    ]


def _not_tried(unvaried: dict[tuple[ConditionName, str], list[str]], all_tasks: int) -> str:
    if not unvaried:
        return ""
    nouns = [noun for name, noun in _NOUNS.items() if any(name == missed for missed, _ in unvaried)]
    tasks = {task for named in unvaried.values() for task in named}
    some = f"For {plural(len(tasks), 'task')}, we" if len(tasks) < all_tasks else "We"
    return f"{some} could not vary {listed(nouns)}."


def _remarks(searched: _Searched) -> Iterator[Remark]:
    task, found = searched.task.id, searched.found
    for name, proved in found.proved.items():
        headline = f"a result depends on {_NOUNS[name]}"
        yield Remark("fail", headline, _on_proved(task, proved), [task], remedy=_REMEDIES[name])
    if searched.standing != "passing":
        if not found.proved:
            yield _on_no_passing_solution(searched)
        return
    if searched.lost:
        text = f"{task} could not be tried under every changed condition. {searched.lost.evidence}"
        yield Remark("unknown", "an attempt was lost", text, [task], remedy=_IF_LOST)
    if found.starved:
        text = f"{task} failed at half speed, but the host slowed it further: {load.in_words(found.starved)}."
        yield Remark("unknown", load.HEADLINE, text, [task], remedy=load.REMEDY)
    for changed in found.unsettled:
        text = f"{task} failed more than once {changed.in_words()}, but no condition was proved to be why."
        yield Remark("unknown", "a failure has no proved cause", text, [task], remedy=_IF_UNSETTLED)
    for name, why in found.excused.items():
        yield Remark(
            "warning", "", f"{task} fails when {_NOUNS[name]} is changed, and is not blamed: {why}.", [task]
        )
    if found.failed_once:
        text = f"{task} failed once under changed conditions, and in none of the repeats. It may be flaky."
        yield Remark("warning", "", text, [task])


def _on_no_passing_solution(searched: _Searched) -> Remark:
    task = searched.task.id
    text = f"{task} has no solution that passes steadily, so no condition could be held against one."
    headline, remedy = "a task has no steady solution", "Mend the solution until `reference` passes."
    if not searched.task.solution.script:
        text, remedy = f"{task} has no solution to hold a condition against.", remedies.ADD_A_SOLUTION
    elif searched.attempts and not searched.lost:
        tried = plural(len(searched.attempts), "attempt")
        text = f"No condition was found to be why {task} is {searched.standing}, in {tried}."
    return Remark("unknown", headline, text, [task], remedy=remedy, waiver="reference", is_consequence=True)


def _on_proved(task: str, proved: Proved) -> str:
    name, failing, passing = proved.suspect
    failures = f"{sum(not passed(attempt) for attempt in proved.failing)} of {len(proved.failing)}"
    passes = f"{sum(map(passed, proved.passing))} of {len(proved.passing)}"
    if name == "clock":
        bad, good = date_of(failing, proved.failing[0]), date_of(passing, proved.passing[0])
        opening = f"{task} {'breaks' if failing.clock else 'broke'} on {proved.first_failing_date}"
        text = f"{opening}: it failed {failures} with the clock at {bad}, and passed {passes} at {good}."
    else:
        sides = [side.only(name).in_words(name) for side in (failing, passing)]
        text = f"{task} failed {failures} {sides[0]}, and passed {passes} {sides[1]}."
    others = failing.only(*(other for other in failing.names if other != name))
    return f"{text} Both ran {others.in_words()}." if others.names else text


def _row(task: Task, proved: Proved) -> ConditionRow:
    name, failing, _ = proved.suspect
    value = proved.first_failing_date or getattr(failing, name)
    is_unchanged = value is None or (name == "cpu_count" and not value)
    return ConditionRow(
        task=task.id,
        condition=name,
        value="unchanged" if is_unchanged else str(value),
        failing=_count(proved.failing),
        passing=_count(proved.passing),
    )


def _count(attempts: Sequence[Attempt]) -> Count:
    rewards = [attempt.reward for attempt in attempts]
    return Count(passes=sum(map(passed, attempts)), trials=len(attempts), mean_reward=fmean(rewards))


CHECK = CheckDefinition(judge, plan, "Changing the conditions", usual_lanes, most_further)
