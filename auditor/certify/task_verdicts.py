"""A verdict for each task, from what the checks had to say about it."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from auditor.certify.remarks import CheckResult
from auditor.model.suite import Suite, Task
from reports.document import Problem, TaskVerdict

_MOST_FOR_A_CHECK = 3


def task_verdicts(suite: Suite, results: Sequence[CheckResult]) -> list[TaskVerdict]:
    verdicts = {
        it.id: TaskVerdict(task=it.id, status="pass", runner=_runner(suite, it)) for it in suite.tasks
    }
    verdicts |= {it: TaskVerdict(task=it, status="pass", runner=None) for it in suite.not_audited}
    for result in results:
        counts = Counter[str]()
        for remark in result.remaining:
            assert remark.severity != "warning"
            problem = Problem(
                check=result.check.name, status=remark.severity, reason=remark.text, remedy=remark.remedy
            )
            for verdict in (verdicts[it] for it in remark.tasks if counts[it] < _MOST_FOR_A_CHECK):
                counts[verdict.task] += 1
                verdict.problems.append(problem)
        for task, name, reason in result.excused:
            verdicts[task].waivers[name] = reason
    for verdict in verdicts.values():
        verdict.problems.sort(key=lambda it: it.status != "fail")
        verdict.status = verdict.problems[0].status if verdict.problems else "pass"
    return list(verdicts.values())


def _runner(suite: Suite, task: Task) -> Literal["audit", "harbor", "harness"]:
    spec = suite.machines[task.machine]
    return "harbor" if spec.harbor else "harness" if spec.is_black_box else "audit"
