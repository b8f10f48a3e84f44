"""JUnit XML of a certification: one test case a check.

An unknown check is an error and not a skip, since a skip would leave a CI job green.
"""

from xml.etree import ElementTree

from reports.document import Check, Report
from reports.text import printable
from reports.wording import scope, sensitivity

_ELEMENTS = {"fail": "failure", "unknown": "error"}


def render_junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name="audit certify")
    suite = ElementTree.SubElement(root, "testsuite", name=printable(report.name))
    if report.certificate:
        properties = ElementTree.SubElement(suite, "properties")
        values = {
            "verdict": report.verdict or "",
            "digest": report.certificate.digest,
            "sensitivity": sensitivity(report),
            "scope": printable(scope(report)),
        }
        for name, value in values.items():
            ElementTree.SubElement(properties, "property", name=name, value=value)
    else:
        ElementTree.SubElement(_case(suite, "run"), "error", message="The run did not finish.")
    for check in report.checks:
        _describe(_case(suite, check.name), check, [scope(report)] if check.name == "order" else [])
    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        for element in (root, suite):
            element.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _case(suite: ElementTree.Element, name: str) -> ElementTree.Element:
    return ElementTree.SubElement(suite, "testcase", classname="certify", name=name)


def _describe(case: ElementTree.Element, check: Check, limits: list[str]) -> None:
    lines = [
        check.summary,
        *check.evidence,
        *limits,
        *(f"Warning: {warning}" for warning in check.warnings),
        *(f"Waived for {task}: {reason}" for task, reason in check.waived.items()),
    ]
    if check.status in _ELEMENTS:
        detail = ElementTree.SubElement(case, _ELEMENTS[check.status], message=printable(check.summary))
    else:
        detail = ElementTree.SubElement(case, "system-out")
    detail.text = "\n".join(map(printable, lines))
