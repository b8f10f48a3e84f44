"""Which number of a run may be published. It is the first thing that a reader wants to know."""

from reports import watching
from reports.cautions import unenforced_limits
from reports.document import Report, Score
from reports.wording import percent, plural

_NOT_IF_REUSED = "Publish no score from a reused machine."


def publishable(report: Report) -> str:
    """Whole sentences, which need no label, or nothing where the run gives no single score."""
    if report.kind == "watch":
        return watching.publishable(report)
    score = report.fresh_score
    if score is None or report.kind == "sweep":
        return ""
    if report.is_replayed:
        return (
            "Publish no score: a replay retypes any answer that the agent saw, so its pass proves nothing. "
            "For a score, run the agent itself again with nothing shared."
        )
    if not report.complete:
        return "Publish no score yet: the run was interrupted."
    if score.pass_rate_dropping_infra is None:
        return "Publish no score: every trial was an infra failure."
    rate = _rate(report, score)
    if report.kind == "rerun":
        limits = " Say that its limits were not enforced." if unenforced_limits(report) else ""
        unchecked = "Nothing here checks the tasks themselves; `audit certify` does that."
        return f"{rate} {unchecked}{limits}"
    if report.kind == "certify":
        return _of_a_certification(report)
    if any(finding.status == "confirmed" and finding.survives_fresh for finding in report.findings):
        return "Publish no score from this setup: a leak remains even when each task gets a new machine."
    if report.targets:
        return "Publish no score yet: only the chosen targets were audited."
    if report.verdict == "clean":
        return rate
    if report.verdict == "contaminated" and is_stopped_by_new_machines(report):
        return f"{rate} {_NOT_IF_REUSED}"
    if report.verdict == "contaminated":
        return "Publish no score yet: mend what was found, and audit again."
    return "Publish no score yet: settle the open questions, and audit again."


def is_stopped_by_new_machines(report: Report) -> bool:
    """Whether each leak is, and nothing is left open that could get past one."""
    manifest = report.manifest
    is_ours = manifest is not None and manifest.harness is None
    is_settled = report.complete and not report.reasons and not report.unjudged
    are_stopped = all(
        finding.status == "confirmed" and not finding.survives_fresh for finding in report.findings
    )
    return is_ours and is_settled and are_stopped


def _rate(report: Report, score: Score) -> str:
    """Where no agent ran, a reader must not take the number for an agent's score."""
    agent, rate = report.manifest.agent if report.manifest else "", percent(score.pass_rate)
    if agent == "oracle" and score.pass_rate < 1:
        return (
            f"You can publish scores from new machines. But the reference solutions score only {rate} there."
        )
    if who := {"oracle": "The reference solutions score", "nop": "Doing nothing scores"}.get(agent):
        return f"You can publish scores from new machines. {who} {rate} there; no agent ran."
    return f"You can publish {rate}, the strict pass rate on new machines."


def _of_a_certification(report: Report) -> str:
    if report.verdict == "certified":
        text = "You can publish scores from this suite and setup, with card.md beside them."
        return f"{text} {_NOT_IF_REUSED}" if report.causes else text
    text = "Publish no score of the whole suite until every check passes."
    if (sound := report.score_without_doubtful) and sound.tasks < len(report.tasks):
        text += (
            f" To go on with the {plural(sound.tasks, 'task')} not in doubt, "
            "exclude the rest and certify again."
        )
    return text
