"""JUnit XML: one test case for each check of a certification, or for each cause of an order audit.

What is unknown is an error and not a skip, since a skip would leave a CI job green.
"""

from xml.etree import ElementTree

from reports import finding_wording, known
from reports.answers import run_answer
from reports.causes import ShownCause, causes_with_findings, suspected_findings
from reports.document import Check, Report
from reports.evidence import evidence
from reports.text import printable
from reports.wording import scope, sensitivity

_ELEMENTS = {"fail": "failure", "unknown": "error"}


def render_junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name=f"audit {report.kind}")
    suite = ElementTree.SubElement(root, "testsuite", name=printable(report.name))
    if report.kind == "order":
        _add_order_audit(suite, report)
    else:
        _add_certification(suite, report)
    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        for element in (root, suite):
            element.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _add_properties(suite: ElementTree.Element, report: Report) -> None:
    values: dict[str, str] = {"verdict": report.verdict or ""}
    if report.certificate:
        values["digest"] = report.certificate.digest
    values |= {"sensitivity": sensitivity(report), "scope": printable(scope(report))}
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in values.items():
        ElementTree.SubElement(properties, "property", name=name, value=value)


def _add_case(
    suite: ElementTree.Element, command: str, name: str, status: str, message: str, lines: list[str]
) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=command, name=printable(name))
    if status in _ELEMENTS:
        detail = ElementTree.SubElement(case, _ELEMENTS[status], message=printable(message))
    else:
        detail = ElementTree.SubElement(case, "system-out")
    detail.text = "\n".join(map(printable, [message, *lines]))


def _add_order_audit(suite: ElementTree.Element, report: Report) -> None:
    _add_properties(suite, report)
    if report.verdict != "inconclusive" and known.is_settled(report):
        _add_case(suite, "order", "nothing is left open", "pass", run_answer(report).sentence, [])
    else:
        suspected = [f"{finding.id}: {finding.summary}" for finding in suspected_findings(report)]
        message = "The audit could not rule a leak out." if not report.causes else "More may be found."
        _add_case(suite, "order", "nothing is left open", "unknown", message, [*report.reasons, *suspected])
    for shown in causes_with_findings(report):
        _add_cause(suite, shown)


def _add_cause(suite: ElementTree.Element, shown: ShownCause) -> None:
    """Its name holds no id, since those differ from run to run."""
    cause, findings = shown
    lines = [f"Remedy: {cause.remedy}"]
    for finding in findings:
        lines.append(f"{finding.id}: {finding_wording.chain(finding)}. {evidence(finding)}.")
        lines += (f"  {command}" for command in (finding.replay, finding.plain_command) if command)
    name = finding_wording.chain(findings[0]) + (
        " (at the same time)" if findings[0].timing == "during" else ""
    )
    if cause.known:
        _add_case(suite, "order", name, "pass", f"Known: {cause.summary}", lines)
    else:
        _add_case(suite, "order", name, "fail", cause.summary, lines)


def _add_certification(suite: ElementTree.Element, report: Report) -> None:
    if report.certificate:
        _add_properties(suite, report)
    else:
        _add_case(suite, "certify", "run", "unknown", "The run did not finish.", [])
    for check in report.checks:
        lines = _details(check, [scope(report)] if check.name == "order" else [])
        _add_case(suite, "certify", check.name, check.status, check.summary, lines)


def _details(check: Check, limits: list[str]) -> list[str]:
    return [
        *check.evidence,
        *limits,
        *(f"Warning: {warning}" for warning in check.warnings),
        *(f"Waived for {task}: {reason}" for task, reason in check.waived.items()),
    ]
