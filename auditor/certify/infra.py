"""`infra`: few attempts are lost to the infrastructure, limits hold, and no task runs close to one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from auditor.certify import reference, untested
from auditor.certify.certification import Certification, why_failed
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise, waivers
from auditor.model.lanes import Attempt, Inspect, Lane, Run
from auditor.model.suite import Task
from reports.document import Usage
from reports.wording import percent, plural, spaced

CLOSE = 0.8
"""The share of a limit from which a task counts as close to it."""

_LARGEST_READ = 1 << 30
# `dd` fills one block, and holds it while nobody reads on. The byte that gets through says it is full.
_FILL_MEMORY = (
    '[ "$( (dd if=/dev/zero bs={size} count=1 | {{ dd bs=1 count=1; exec sleep 86400 >/dev/null; }} &) '
    '2>/dev/null | wc -c)" -eq 1 ] || exit 1\n'
)


def check(certification: Certification) -> CheckResult:
    suite, ordered = certification.parameters.suite, certification.ordered
    references = [it for it in reference.attempts(certification) if it.cause != "missing"]
    alone = [*references, *(lane[0] for lane in ordered.arms)]
    # What goes wrong only on a reused machine is no fault of a harness that never reuses one.
    followers = [it for lane in ordered.arms for it in lane[1:]]
    attempts = alone + [it for it in followers if it.arm.startswith(suite.protocol)]
    waived = waivers(suite, "infra")
    counted = [it for it in attempts if it.task not in waived]
    lost = sum(it.outcome == "infra" for it in counted)
    rate = lost / len(counted) if counted else 0
    remarks = list(_on_failures(attempts, rate >= certification.max_infra))
    if unrun := sorted(set(ids(suite.tasks)) - {it.task for it in attempts}):
        remarks.append(Remark("unknown", "no attempt ran", "The budget ended first; raise --budget.", unrun))
    remarks += [*untested.remarks(certification), *_on_enforcement(certification)]
    # A real agent may well use all that it is given. The reference should not need to.
    solved = defaultdict(list)
    for attempt in alone if certification.parameters.agent == "oracle" else references:
        if not attempt.cause:
            solved[attempt.task].append(attempt)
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
    totals = Counter(it.task for it in attempts)
    for (task, cause), count in Counter((it.task, it.cause) for it in attempts if it.cause).items():
        text = f"{task}: {spaced(cause)} in {count} of {plural(totals[task], 'attempt')}."
        yield Remark("fail" if is_over else "warning", "infra failures are over the threshold", text, [task])


def _on_enforcement(certification: Certification) -> Iterator[Remark]:
    """Unknown, not a failure: it is our machine that fell short, and not the user's harness."""
    for facts in certification.machines:
        for name, limit in facts.limits.items():
            if not limit.enforced:
                text = f"The limit on {spaced(name)} was not seen in force: {limit.detail}."
                yield Remark("unknown", "a limit was not enforced", text, facts.tasks, True)


def _on_time(task: Task, attempts: Sequence[Attempt]) -> Iterator[Remark]:
    for name, phase in (("setup", task.setup), ("agent", task.solution), ("test", task.test)):
        longest = max((it.seconds.get(name, 0) for it in attempts), default=0)
        if phase.timeout and longest >= CLOSE * phase.timeout:
            text = f"The {name} phase of {task.id} took {longest:.1f} s of its {phase.timeout:g} s."
            yield Remark("fail", "a task is close to its time limit", text, [task.id])


def _on_memory(certification: Certification, solved: dict[str, list[Attempt]]) -> Iterator[Remark]:
    """A peak includes the page cache, which the kernel would give up. So a high one is put to the test."""
    parameters, headline, suspects = certification.parameters, "a task is close to its memory limit", {}
    for task in (it for it in parameters.suite.tasks if not it.harbor_folder):
        limit = certification.machines[task.machine].limits.get("memory")
        usages = [it.usage for it in solved[task.id] if it.usage]
        if any(it.oom_kills for it in usages):
            text = f"The kernel killed a process of {task.id} for memory. Raise the limit."
            yield Remark("fail", headline, text, [task.id])
        elif limit and limit.enforced and any(_may_be_close(it, limit.asked) for it in usages):
            suspects[task.id] = _with_less_memory(task, int((1 - CLOSE) * limit.asked))
    results = certification.run("Trying with less memory", list(suspects.values()))
    for name, (filler, attempt) in zip(suspects, results, strict=True):
        if why := why_failed([filler]) or (attempt.void and attempt.evidence):
            text = f"{name} fills its memory, and could not be tried with less. {why}"
            yield Remark("unknown", "a task may be close to its memory limit", text, [name])
        elif attempt.usage and attempt.usage.oom_kills:
            text = f"{name} runs out of memory with {percent(CLOSE)} of its limit. Raise the limit."
            yield Remark("fail", headline, text, [name])


def _may_be_close(usage: Usage, limit: float) -> bool:
    return usage.peak_memory_bytes is None or usage.peak_memory_bytes >= CLOSE * limit


def _with_less_memory(task: Task, filler: int) -> Lane:
    blocks = -(-filler // _LARGEST_READ)
    script = _FILL_MEMORY.format(size=filler // blocks) * blocks
    return Lane(
        task.machine, (Inspect(task.id, "headroom", script=script), Run(task.id, "headroom", 0, "oracle"))
    )


CHECK = CheckDefinition(check)
