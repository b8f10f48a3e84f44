"""Mark the causes that an earlier run had too."""

from auditor.order.verdict import check
from auditor.presenting.boundary import Boundary
from auditor.record.store import Record
from reports.causes import causes_with_findings
from reports.document import KnownRun, Report
from reports.known import has_only_known_causes
from reports.same_cause import is_among
from reports.wording import listed


def mark_known(report: Report, record: Record, boundary: Boundary) -> None:
    """`report` is masked already, since the earlier run's findings are known only as it published them."""
    if (stored := record.facts.known) is None:
        return
    known = boundary.document(stored)
    report.known = KnownRun(run=known.run, date=known.date)
    for cause, findings in causes_with_findings(report):
        cause.known = all(is_among(finding, known.findings) for finding in findings)
    report.causes.sort(key=lambda cause: cause.known)
    if has_only_known_causes(report) and report.complete and (tasks := _partly_explained(record)):
        report.reason_codes.append("beyond_known")
        report.reasons.append(
            boundary.text(
                f"The known causes do not explain every changed result of {listed(tasks, 3)}. "
                "Mend some of them, and audit again."
            )
        )


def _partly_explained(record: Record) -> list[str]:
    """A verdict passes over their further flips, since it is `contaminated` with or without them."""
    table = check(record.history).table
    return [target.id for target in table.targets if target.findings and table.leads(target)]
