"""summary.md of an order audit, and the part on causes that a certification's has too."""

from reports import finding_wording, known, markdown
from reports.answers import run_answer
from reports.causes import causes_with_findings, suspected_findings
from reports.cautions import cautions
from reports.document import Finding, Report
from reports.evidence import evidence
from reports.publishable import publishable
from reports.wording import listed, plural

_MOST_CAUSES = 10
_MOST_FINDINGS_OF_A_CAUSE = 5


def render_order_summary(report: Report) -> str:
    answer, score = run_answer(report), publishable(report)
    suspected = [
        f"{finding.id}: {finding.summary} {finding.remedy}" for finding in suspected_findings(report)
    ]
    notes = [*(f"{caution.label}: {caution.text}" for caution in cautions(report)), *report.notes]
    return markdown.document(
        f"# audit order: {markdown.text(report.name)}",
        f"**{answer.point.capitalize()}.** {markdown.text(answer.sentence)}",
        markdown.text(score),
        markdown.section("Causes", causes(report)),
        markdown.section("Suspected", markdown.bullets(suspected[:_MOST_CAUSES])),
        markdown.section("Open questions", markdown.bullets(report.reasons)),
        markdown.section("Notes", markdown.bullets(notes)),
    )


def causes(report: Report) -> str:
    shown, blocks = causes_with_findings(report), []
    for cause, findings in shown[:_MOST_CAUSES]:
        lines = [markdown.bullets([_finding(finding)]) + _command(finding) for finding in findings]
        lines, rest = lines[:_MOST_FINDINGS_OF_A_CAUSE], lines[_MOST_FINDINGS_OF_A_CAUSE:]
        if rest:
            lines.append(markdown.bullets([f"The report has {plural(len(rest), 'more such finding')}."]))
        if cause.also_seen_in:
            lines.append(markdown.bullets([f"Also seen, unproved: {listed(cause.also_seen_in)}."]))
        label = f"{known.label(report, cause)}: " if report.known else ""
        heading = f"{label}**{markdown.text(cause.summary)}** Remedy: {markdown.text(cause.remedy)}"
        blocks += [heading, "\n".join(lines)]
    if shown[_MOST_CAUSES:]:
        blocks.append(f"The report has {plural(len(shown) - _MOST_CAUSES, 'more cause')}.")
    return "\n\n".join(blocks)


def _finding(finding: Finding) -> str:
    return f"{finding.id}: {finding_wording.chain(finding)}. {evidence(finding)}."


def _command(finding: Finding) -> str:
    return f" To see it: {markdown.code(finding.plain_command)}" if finding.plain_command else ""
