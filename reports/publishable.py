"""Which number of a run may be published. It is the first thing that a reader wants to know."""

from reports import watching
from reports.cautions import unenforced_limits
from reports.document import Report
from reports.wording import percent, plural


def publishable(report: Report) -> str:
    """A sentence, or nothing where the run gives no single score."""
    if report.kind == "watch":
        return watching.publishable(report)
    score = report.fresh_score
    if score is None or report.kind == "sweep":
        return ""
    if report.is_replayed:
        return "No score: a replay repeats recorded commands, and a typed-in answer passes again."
    if not report.complete:
        return "No score yet: the run was interrupted."
    if score.pass_rate_dropping_infra is None:
        return "No score: every trial was an infra failure."
    rate = f"{percent(score.pass_rate)}, the strict pass rate {_whose(report)}on new machines"
    if report.kind == "rerun":
        limits = " Say that its limits were not enforced." if unenforced_limits(report) else ""
        return f"{rate}. Nothing here checks the tasks themselves; `audit certify` does that.{limits}"
    if report.kind == "certify":
        return _of_a_certification(report, rate)
    if any(finding.status == "confirmed" and finding.survives_fresh for finding in report.findings):
        return "No score from this setup: a leak gets past a new machine."
    if report.targets:
        return "No score yet: only the chosen targets were audited."
    if report.verdict == "clean":
        return f"{rate}."
    if report.verdict == "contaminated" and is_stopped_by_new_machines(report):
        return f"Only {rate}. No score from a reused machine."
    if report.verdict == "contaminated":
        return "No score yet: mend what was found, and audit again."
    return "No score yet: settle what is open, and audit again."


def is_stopped_by_new_machines(report: Report) -> bool:
    """Whether each leak is, and nothing is left open that could get past one."""
    manifest = report.manifest
    is_ours = manifest is not None and manifest.harness is None
    is_settled = report.complete and not report.reasons and not report.unjudged
    are_stopped = all(
        finding.status == "confirmed" and not finding.survives_fresh for finding in report.findings
    )
    return is_ours and is_settled and are_stopped


def _whose(report: Report) -> str:
    """Lest a reader take it for the score of an agent."""
    agent = report.manifest.agent if report.manifest else ""
    return {"oracle": "of the reference solutions ", "nop": "of doing nothing "}.get(agent, "")


def _of_a_certification(report: Report, rate: str) -> str:
    if report.verdict == "certified":
        return f"Scores from this suite and setup, with the card beside them. Here: {rate}."
    text = "No score of the whole suite, until every check passes."
    if (sound := report.score_without_doubtful) and sound.tasks < len(report.tasks):
        text += (
            f" To go on with the {plural(sound.tasks, 'task')} not in doubt, "
            "exclude the rest and certify again."
        )
    return text
