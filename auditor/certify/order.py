"""`order`: the order audit, held against the protocol that the suite declares."""

from auditor.certify.certification import Ordered
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.model.suite import Suite
from reports.document import Finding
from reports.wording import percent, sensitivity_in_words

_OPEN = "a suspected leak is still open"


def check(suite: Suite, ordered: Ordered) -> CheckResult:
    report = ordered.report
    remarks = [_on_finding(suite, finding) for finding in report.findings]
    suspected = {it.target for it in report.findings if it.status == "suspected"}
    for reason, text in zip(ordered.reasons, report.reasons, strict=True):
        if reason.code == "open_flip":
            unlisted = [task for task in reason.tasks if task not in suspected]
            remarks += [Remark("unknown", _OPEN, text, unlisted)] * bool(unlisted)
        elif reason.code != "unjudged":
            # A waiver can excuse the tasks that a reason names, but not a fault of the whole audit.
            tasks = list(reason.tasks) or ids(suite.tasks)
            remarks.append(
                Remark("unknown", "the order audit could not rule a leak out", text, tasks, not reason.tasks)
            )
    remarks += [
        Remark(
            "unknown", "a task could not be judged", f"{it.task} could not be judged. {it.reason}", [it.task]
        )
        for it in report.unjudged
    ]
    sound = "no result was found to depend on what ran before it"
    if report.findings:
        sound = "no result changes on fresh machines, but some would on a reused one"
    if report.tasks_apart:
        return summarise(
            "order",
            suite,
            remarks,
            "each trial has a new machine and shares nothing, so no task meets another",
        )
    coverage = f"Tasks were tried against {percent(report.coverage or 0)} of what the others leave."
    return summarise("order", suite, remarks, sound, f"{coverage} {sensitivity_in_words(report)}".strip())


def _on_finding(suite: Suite, finding: Finding) -> Remark:
    text, target = f"{finding.id}: {finding.summary}", [finding.target]
    if finding.status == "suspected":
        return Remark("unknown", _OPEN, text, target)
    is_harbors = any(it.harbor_folder for it in suite.tasks if it.id == finding.target)
    if suite.protocol == "reused" or finding.survives_fresh or is_harbors:
        return Remark(
            "fail",
            f"what ran {'before' if finding.timing == 'after' else 'at the same time'} changes a result",
            text,
            target,
            remedy=finding.remedy,
        )
    return Remark("warning", "", f"Never reuse machines for this suite. {text}", target)


CHECK = CheckDefinition(lambda certification: check(certification.parameters.suite, certification.ordered))
