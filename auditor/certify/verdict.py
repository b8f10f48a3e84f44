"""Run every check, and give the one verdict. `unknown` never certifies."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from auditor.certify import black_box, isolation
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import CheckDefinition, registered
from auditor.certify.remarks import CheckResult, Remark, ids
from auditor.certify.task_verdicts import task_verdicts
from auditor.model.lanes import Inspect
from reports.document import Channel, Check, CheckName, TaskVerdict, Verdict


class CertifyResult(NamedTuple):
    verdict: Verdict
    checks: list[Check]
    channels: list[Channel]
    at_risk: list[str]
    tasks: list[TaskVerdict]


def _definitions(parameters: Parameters) -> dict[CheckName, CheckDefinition]:
    is_black_box = parameters.suite.machines[0].is_black_box and not parameters.suite.harbor
    return registered() | (black_box.CHECKS if is_black_box else {})


def evaluate_all(certification: Certification) -> CertifyResult:
    suite, definitions = certification.parameters.suite, _definitions(certification.parameters)
    has_new_machines = suite.machines[0].is_host or isolation.has_new_machines(certification)
    if has_new_machines:
        for definition in definitions.values():
            definition.prepare(certification)
    results = [
        it.evaluate(certification)
        if has_new_machines or not it.needs_new_machines
        else _not_run(name, ids(suite.tasks))
        for name, it in definitions.items()
    ]
    checks = [it.check for it in results]
    at_risk = {task for it in results for task in it.at_risk}
    return CertifyResult(
        verdict_of(checks),
        checks,
        [row for it in results for row in it.channels],
        [task for task in (*ids(suite.tasks), *suite.not_audited) if task in at_risk],
        task_verdicts(suite, results),
    )


def verdict_of(checks: Sequence[Check]) -> Verdict:
    statuses = {it.status for it in checks}
    return "refused" if "fail" in statuses else "certified" if statuses == {"pass"} else "inconclusive"


def _not_run(name: CheckName, tasks: Sequence[str]) -> CheckResult:
    summary = "Not run: it needs new machines, and those that were made had been used."
    remark = Remark("unknown", "", summary, tasks, True, "Mend `isolation` first.")
    check = Check(name=name, status="unknown", summary=summary, remedies=[remark.remedy])
    return CheckResult(check, set(tasks), remaining=[remark])


def count_planned(parameters: Parameters) -> tuple[Counter[str], int]:
    """The executions beyond the order audit's, by arm, and the number of inspections."""
    lanes = dict.fromkeys(lane for it in _definitions(parameters).values() for lane in it.lanes(parameters))
    runs = [run for lane in lanes for run in lane.runs]
    executions = Counter(run.arm for run in runs if not isinstance(run, Inspect))
    return executions, len(runs) - executions.total()
