"""`order`: the order audit, held against the protocol that the suite declares."""

from auditor.analysis.verdict import MOST_UNJUDGED_SHARE
from auditor.certify.certification import Ordered
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise, waivers
from auditor.suites.model import Suite
from reports.document import Finding
from reports.wording import percent

_OPEN = "a suspected leak is still open"
_ABOUT_TASKS = ("could not be judged", "suspect still open")
"""Marks the audit's reasons that are worked out again here, task by task, so that waivers apply."""


def check(suite: Suite, ordered: Ordered) -> CheckResult:
    report = ordered.report
    remarks = [_on_finding(suite, finding) for finding in report.findings]
    suspected = {it.target for it in report.findings if it.status == "suspected"}
    remarks += [
        Remark(
            "unknown", _OPEN, f"The budget or the evidence ran out with a suspect open for {task}.", [task]
        )
        for task in ordered.cut_short
        if task not in suspected
    ]
    remarks += [
        Remark("unknown", "the order audit could not rule a leak out", reason, ids(suite.tasks), True)
        for reason in report.reasons
        if not any(words in reason for words in _ABOUT_TASKS)
    ]
    waived = waivers(suite, "order")
    unexcused = [it for it in report.unjudged if it.task not in waived]
    is_too_many = len(unexcused) > MOST_UNJUDGED_SHARE * (len(suite.tasks) - len(waived))
    for it in report.unjudged:
        # Here --trials counts the reference's trials, so that advice would mislead.
        reason = "Its results alone vary." if it.trials_needed else it.reason
        remarks.append(
            Remark(
                "unknown" if is_too_many or it.task in waived else "warning",
                "a task could not be judged",
                f"{it.task} could not be judged. {reason}",
                [it.task],
            )
        )
    sound = "no result was found to depend on what ran before it"
    if report.findings:
        sound = "no result changes on fresh machines, but some would on a reused one"
    coverage = f"{percent(report.coverage or 0)} of the (leftover, task) exposures were tested."
    return summarise("order", suite, remarks, sound, coverage)


def _on_finding(suite: Suite, finding: Finding) -> Remark:
    text, target = f"{finding.id}: {finding.summary}", [finding.target]
    if finding.status == "suspected":
        return Remark("unknown", _OPEN, text, target)
    if suite.protocol == "reused" or finding.survives_fresh:
        return Remark("fail", "what ran before changes a result", text, target)
    return Remark("warning", "", f"Never reuse machines for this suite. {text}", target)


CHECK = CheckDefinition(lambda certification: check(certification.parameters.suite, certification.ordered))
