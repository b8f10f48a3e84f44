"""`order`: the order audit, held against the protocol that the suite declares."""

from collections.abc import Iterator

from auditor.certify import remedies
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from reports.document import Finding
from reports.wording import listed, percent, sensitivity_in_words

_OPEN = "a suspected leak is still open"
_UNJUDGED = "a task could not be judged"


def judge(certification: Certification) -> CheckResult:
    suite, report = certification.parameters.suite, certification.ordered.report
    remarks = [_on_finding(certification.parameters, finding) for finding in report.findings]
    remarks += [*_on_reasons(certification), *_on_unjudged(certification)]
    if report.tasks_apart:
        sound = "each trial has a new machine and shares nothing, so no task meets another"
        return summarise("order", suite, remarks, sound)
    sound = "no result was found to depend on what ran before it"
    if report.findings:
        sound = "no result changes on new machines, but some would on a reused one"
    coverage = f"Tasks were tried against {percent(report.coverage or 0)} of what the others leave."
    return summarise("order", suite, remarks, sound, f"{coverage} {sensitivity_in_words(report)}".strip())


def _on_finding(parameters: Parameters, finding: Finding) -> Remark:
    text, target = f"{finding.id}: {finding.summary}", [finding.target]
    if finding.status == "suspected":
        return Remark("unknown", _OPEN, text, target, remedy=finding.remedy)
    machine = next(task.machine for task in parameters.suite.tasks if task.id == finding.target)
    # A runner that makes its own machines showed the leak under the very protocol that the user has.
    if (
        parameters.suite.protocol == "reused"
        or finding.survives_fresh
        or parameters.runner(machine).makes_machines
    ):
        headline = (
            f"what ran {'before' if finding.timing == 'after' else 'at the same time'} changes a result"
        )
        return Remark("fail", headline, text, target, remedy=finding.remedy)
    return Remark("warning", "", f"Never reuse machines for this suite. {text}", target)


def _on_reasons(certification: Certification) -> Iterator[Remark]:
    ordered = certification.ordered
    suspected = {finding.target for finding in ordered.report.findings if finding.status == "suspected"}
    for reason, text in zip(ordered.reasons, ordered.report.reasons, strict=True):
        if reason.code == "open_flip":
            if unlisted := [task for task in reason.tasks if task not in suspected]:
                yield Remark("unknown", _OPEN, text, unlisted, remedy=remedies.MORE_TRIES)
        elif reason.code != "unjudged":
            # A waiver can excuse the tasks that a reason names, but not a fault of the whole audit.
            tasks = list(reason.tasks) or ids(certification.parameters.suite.tasks)
            headline, remedy = "the order audit could not rule a leak out", remedies.FOR_REASON[reason.code]
            yield Remark("unknown", headline, text, tasks, not reason.tasks, remedy)


def _on_unjudged(certification: Certification) -> Iterator[Remark]:
    parameters, left_out = certification.parameters, []
    unsolved = {task.id for task in parameters.suite.tasks if not task.solution.script}
    for unjudged in certification.ordered.report.unjudged:
        if unjudged.task in certification.ordered.left_out:
            left_out.append(unjudged.task)
        elif unjudged.task in unsolved and parameters.agent == "oracle":
            text = f"{unjudged.task} has no solution, so no leak could be seen to break one."
            remedy = "Add a solution, or waive `order` with the reason."
            yield Remark("unknown", _UNJUDGED, text, [unjudged.task], remedy=remedy)
        else:
            text = f"{unjudged.task} could not be judged. {unjudged.reason}"
            yield Remark("unknown", _UNJUDGED, text, [unjudged.task], remedy=remedies.FOR_REASON["unjudged"])
    if left_out:
        text = f"Leaks into {listed(left_out, 5)} were not judged, since the solution fails even alone."
        remedy = "Mend the solution until `reference` passes, and certify again."
        yield Remark("unknown", _UNJUDGED, text, left_out, remedy=remedy, is_consequence=True)


CHECK = CheckDefinition(judge)
