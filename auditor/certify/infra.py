"""`infra`: few attempts are lost to the infrastructure, limits hold, and no task runs close to one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from auditor.certify import load, reference, remedies, untested
from auditor.certify.certification import BUDGET_ENDED, Certification, Parameters, count_runs, why_failed
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise, waivers
from auditor.model.lanes import Attempt, Inspect, Lane, Run
from auditor.model.suite import Task
from reports.document import Usage
from reports.endings import LABELS
from reports.wording import percent, plural, spaced

CLOSE = 0.8
"""The share of a limit from which a task counts as close to it."""

_IF_UNENFORCED = (
    "Certify on a machine that enforces it, as with `--machine docker`; `audit doctor` lists them. "
    "If your own sandbox does, waive `infra` with that reason."
)
_IF_NO_FILLER = "Raise the machine's memory limit, or install `dd` in the machine."
_LARGEST_READ = 1 << 30
# `dd` fills one block, and holds it while nobody reads on. The byte that gets through says it is full.
_FILL_MEMORY = (
    '[ "$( (dd if=/dev/zero bs={size} count=1 | {{ dd bs=1 count=1; exec sleep 86400 >/dev/null; }} &) '
    '2>/dev/null | wc -c)" -eq 1 ] || exit 1\n'
)


def plan(certification: Certification) -> list[Lane]:
    if certification.order_audit is None:
        return []
    return certification.pending(_with_less_memory(certification, _solved(certification)).values())


def most_further(parameters: Parameters) -> int:
    tasks = (task for task in parameters.suite.tasks if parameters.runner(task.machine).can_measure_usage)
    return count_runs(_beside_a_filler(task, 1) for task in tasks)


def _references(certification: Certification) -> list[Attempt]:
    return [attempt for attempt in reference.attempts(certification) if attempt.cause != "missing"]


def _solved(certification: Certification) -> dict[str, list[Attempt]]:
    """By task. A real agent may well use all that it is given, but the reference should not need to."""
    attempts = _references(certification)
    if certification.parameters.agent == "oracle":
        attempts += [lane[0] for lane in certification.ordered.arms]
    solved = defaultdict(list)
    for attempt in attempts:
        if not attempt.cause:
            solved[attempt.task].append(attempt)
    return solved


def judge(certification: Certification) -> CheckResult:
    suite, arms = certification.parameters.suite, certification.ordered.arms
    attempts = [*_references(certification), *(lane[0] for lane in arms)]
    # What goes wrong only on a reused machine is no fault of a harness that never reuses one.
    attempts += [attempt for lane in arms for attempt in lane[1:] if attempt.arm.startswith(suite.protocol)]
    starved = [attempt for attempt in attempts if load.ran_out_of_time(attempt)]
    attempts = [attempt for attempt in attempts if not load.ran_out_of_time(attempt)]
    waived = waivers(suite, "infra")
    counted = [attempt for attempt in attempts if attempt.task not in waived]
    lost = sum(attempt.outcome == "infra" for attempt in counted)
    rate = lost / len(counted) if counted else 0
    remarks = list(_on_failures(attempts, rate >= certification.max_infra))
    if unrun := sorted(set(ids(suite.tasks)) - {attempt.task for attempt in (*attempts, *starved)}):
        remarks.append(Remark("unknown", "no attempt ran", BUDGET_ENDED, unrun, remedy=remedies.MORE_RUNS))
    for task_id, attempt in {attempt.task: attempt for attempt in starved}.items():
        text = f"{task_id} ran out of time while the host was busy: {load.in_words(attempt)}."
        remarks.append(Remark("unknown", load.HEADLINE, text, [task_id], remedy=load.REMEDY))
    remarks += [*untested.remarks(certification), *_on_enforcement(certification)]
    solved = _solved(certification)
    for task in suite.tasks:
        remarks += _on_time(task, solved[task.id])
    remarks += _on_memory(certification, solved)
    tally = (
        f"{lost:,} of {plural(len(counted), 'attempt')} ended in an infra failure ({percent(rate)}); "
        f"the threshold is {certification.max_infra * 100:g}%."
    )
    sound = "infra failures are under the threshold, limits were enforced, and no task is close to one"
    return summarise("infra", suite, remarks, sound, tally)


def _on_failures(attempts: Sequence[Attempt], is_over: bool) -> Iterator[Remark]:
    totals = Counter(attempt.task for attempt in attempts)
    causes = Counter((attempt.task, attempt.cause) for attempt in attempts if attempt.cause)
    for (task, cause), count in causes.items():
        text = f"{task}: {LABELS[cause].lower()} in {count} of {plural(totals[task], 'attempt')}."
        yield Remark(
            "fail" if is_over else "warning",
            "infra failures are over the threshold",
            text,
            [task],
            remedy=remedies.FOR_CAUSE[cause],
        )


def _on_enforcement(certification: Certification) -> Iterator[Remark]:
    """Unknown, not a failure: it is our machine that fell short, and not the user's harness."""
    for facts in certification.machines:
        for name, limit in facts.limits.items():
            if not limit.enforced:
                text = f"The limit on {spaced(name)} was not seen in force: {limit.detail}."
                yield Remark(
                    "unknown", "a limit was not enforced", text, facts.tasks, True, remedy=_IF_UNENFORCED
                )


def _on_time(task: Task, attempts: Sequence[Attempt]) -> Iterator[Remark]:
    for name, phase in (("setup", task.setup), ("agent", task.solution), ("test", task.test)):
        # The time that a busy host took from a task is not the task's.
        own = (attempt.seconds.get(name, 0) - load.seconds_waited(attempt) for attempt in attempts)
        longest = max(own, default=0)
        if phase.timeout and longest >= CLOSE * phase.timeout:
            text = f"The {name} phase of {task.id} took {longest:.1f} s of its {phase.timeout:g} s."
            remedy = f"Raise the time limit of its {name} phase to over {math.ceil(longest / CLOSE):,} s."
            yield Remark("fail", "a task is close to its time limit", text, [task.id], remedy=remedy)


def _usages(certification: Certification, task: Task, solved: dict[str, list[Attempt]]) -> list[Usage]:
    if not certification.parameters.runner(task.machine).can_measure_usage:
        return []
    return [attempt.usage for attempt in solved[task.id] if attempt.usage]


def _with_less_memory(certification: Certification, solved: dict[str, list[Attempt]]) -> dict[str, Lane]:
    """A peak includes the page cache, which the kernel would give up. So a high one is put to the test."""
    lanes = {}
    for task in certification.parameters.suite.tasks:
        limit = certification.machines[task.machine].limits.get("memory")
        usages = _usages(certification, task, solved)
        if not (limit and limit.enforced) or any(usage.oom_kills for usage in usages):
            continue
        if any(_may_be_close(usage, limit.asked) for usage in usages):
            lanes[task.id] = _beside_a_filler(task, int((1 - CLOSE) * limit.asked))
    return lanes


def _on_memory(certification: Certification, solved: dict[str, list[Attempt]]) -> Iterator[Remark]:
    headline = "a task is close to its memory limit"
    for task in certification.parameters.suite.tasks:
        if any(usage.oom_kills for usage in _usages(certification, task, solved)):
            text = f"The kernel killed a process of {task.id} for memory."
            yield Remark("fail", headline, text, [task.id], remedy=remedies.FOR_CAUSE["oom"])
    for name, lane in _with_less_memory(certification, solved).items():
        filler, attempt = certification.attempts(lane)
        if why := why_failed([filler]) or (attempt.void and attempt.evidence):
            text = f"{name} fills its memory, and could not be tried with less. {why}"
            yield Remark(
                "unknown",
                "a task may be close to its memory limit",
                text,
                [name],
                remedy=remedies.for_lost([filler, attempt], _IF_NO_FILLER),
            )
        elif attempt.usage and attempt.usage.oom_kills:
            text = f"{name} runs out of memory with {percent(CLOSE)} of its limit."
            yield Remark("fail", headline, text, [name], remedy=remedies.FOR_CAUSE["oom"])


def _may_be_close(usage: Usage, limit: float) -> bool:
    return usage.peak_memory_bytes is None or usage.peak_memory_bytes >= CLOSE * limit


def _beside_a_filler(task: Task, size: int) -> Lane:
    blocks = math.ceil(size / _LARGEST_READ)
    script = _FILL_MEMORY.format(size=size // blocks) * blocks
    filler = Inspect(task.id, "headroom", script=script)
    return Lane(task.machine, (filler, Run(task.id, "headroom", 0, "oracle")))


CHECK = CheckDefinition(judge, plan, "Trying with less memory", most_further=most_further)
