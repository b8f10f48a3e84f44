"""Judge every check, and give the one verdict. `unknown` never certifies."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from auditor.certify import isolation, remedies
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import registered
from auditor.certify.remarks import CheckResult, Remark, ids
from reports.document import Channel, Check, CheckName, ConditionRow, Problem, TaskVerdict, Verdict

_MOST_PROBLEMS_FROM_A_CHECK = 3


class CertifyResult(NamedTuple):
    verdict: Verdict
    checks: list[Check]
    channels: list[Channel]
    at_risk: list[str]
    tasks: list[TaskVerdict]
    conditions: list[ConditionRow]


def judge_all(certification: Certification) -> CertifyResult:
    suite, has_new_machines = certification.parameters.suite, isolation.has_new_machines(certification)
    results = []
    for name, definition in registered().items():
        if has_new_machines or not definition.needs_new_machines:
            results.append(definition.judge(certification))
        else:
            results.append(_not_run(name, ids(suite.tasks)))
    checks = [result.check for result in results]
    at_risk = {task for result in results for task in result.at_risk}
    return CertifyResult(
        verdict_of(checks),
        checks,
        [row for result in results for row in result.channels],
        [task for task in (*ids(suite.tasks), *suite.not_audited) if task in at_risk],
        _task_verdicts(certification.parameters, results),
        [row for result in results for row in result.conditions],
    )


def verdict_of(checks: Sequence[Check]) -> Verdict:
    statuses = {check.status for check in checks}
    if "fail" in statuses:
        return "refused"
    return "certified" if statuses == {"pass"} else "inconclusive"


def _not_run(name: CheckName, tasks: Sequence[str]) -> CheckResult:
    summary = "Not run: it needs new machines, and those that were made had been used."
    remark = Remark("unknown", "", summary, tasks, True, remedies.UNUSED_SANDBOXES)
    check = Check(name=name, status="unknown", summary=summary, remedies=[remark.remedy])
    return CheckResult(check, set(tasks), remaining=[remark])


def _task_verdicts(parameters: Parameters, results: Sequence[CheckResult]) -> list[TaskVerdict]:
    verdicts = {
        task.id: TaskVerdict(task=task.id, status="pass", runner=parameters.runner(task.machine).name)
        for task in parameters.suite.tasks
    }
    for task in parameters.suite.not_audited:
        verdicts[task] = TaskVerdict(task=task, status="pass", runner=None)
    for result in results:
        counts = Counter[str]()
        for remark in (remark for remark in result.remaining if not remark.is_consequence):
            assert remark.severity != "warning"
            for task in remark.tasks:
                if counts[task] < _MOST_PROBLEMS_FROM_A_CHECK:
                    counts[task] += 1
                    reason = remark.own_texts[task] if remark.own_texts else remark.text
                    problem = Problem(
                        check=result.check.name, status=remark.severity, reason=reason, remedy=remark.remedy
                    )
                    verdicts[task].problems.append(problem)
        for task, name, reason in result.excused:
            verdicts[task].waivers[name] = reason
    for verdict in verdicts.values():
        verdict.problems.sort(key=lambda problem: problem.status != "fail")
        verdict.status = verdict.problems[0].status if verdict.problems else "pass"
    return list(verdicts.values())
