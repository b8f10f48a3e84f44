"""The harness card, for a paper or a leaderboard entry, and the summary for a CI job."""

from typing import Literal

from pydantic import Field

from reports import markdown, summary, task_verdicts
from reports.cautions import WAIVED
from reports.checks import QUESTIONS
from reports.document import (
    Certificate,
    Channel,
    Check,
    HarnessFiles,
    MachineFacts,
    Model,
    PackageGroup,
    Report,
    Score,
    TaskVerdict,
    Verdict,
)
from reports.wording import channel_status, claim, limits, listed, plural, points, scope, sentences

_MOST_MACHINES = 10


class Setup(Model):
    tasks: int
    protocol: Literal["fresh", "reused"]
    agent: Literal["oracle", "command"]
    """Of the order audit: the reference, or any other agent. A command's text is left out."""
    model: str | None
    harness_commit: str | None
    machines: list[MachineFacts]
    time_limits: dict[str, list[float | None]]
    """By phase: the different limits that tasks have, in seconds."""
    excluded: dict[str, str]
    not_audited: dict[str, str]
    waivers: dict[str, dict[str, str]] = Field(default_factory=dict)
    """By task, then by name: the reason."""
    packages: list[PackageGroup] = Field(default_factory=list)
    harness_files: HarnessFiles | None = None


class Card(Model):
    """What card.json holds."""

    schema_version: Literal[1] = Field(1, alias="schema")
    name: str
    verdict: Verdict
    date: str
    version: str
    """Of eval-auditor."""
    setup: Setup
    checks: list[Check]
    channels: list[Channel]
    blind_spots: list[str]
    notes: list[str]
    certificate: Certificate
    sensitivity: float | None = None
    """Of the order audit, as in report.json."""
    claim: str = ""
    """The scope as a sentence and, if it is certified, the sensitivity. Empty on older cards."""
    task_verdicts: list[TaskVerdict] = Field(default_factory=list)
    score: Score | None = None
    score_without_doubtful: Score | None = None


def card_of(report: Report) -> Card | None:
    """None unless the report is of a certification that finished."""
    manifest = report.manifest
    if not (manifest and report.certificate and report.verdict):
        return None
    setup = Setup(
        tasks=len(manifest.tasks),
        protocol=manifest.protocol,
        agent="oracle" if manifest.agent == "oracle" else "command",
        model=manifest.model,
        harness_commit=manifest.harness_commit,
        machines=manifest.machines,
        time_limits={
            phase: list(dict.fromkeys(task.timeouts[phase] for task in manifest.tasks))
            for phase in ("agent", "test")
        },
        excluded=manifest.excluded,
        not_audited=manifest.not_audited,
        waivers=manifest.waivers,
        packages=manifest.packages,
        harness_files=manifest.harness_files,
    )
    return Card(
        name=report.name,
        verdict=report.verdict,
        date=manifest.date,
        version=manifest.version,
        setup=setup,
        checks=report.checks,
        channels=report.channels,
        blind_spots=report.blind_spots,
        notes=report.notes,
        certificate=report.certificate,
        sensitivity=report.sensitivity,
        claim=claim(report) if report.verdict == "certified" else scope(report),
        task_verdicts=report.task_verdicts,
        score=report.fresh_score,
        score_without_doubtful=report.score_without_doubtful,
    )


def render_card(card: Card) -> str:
    channels = [(row.label, channel_status(row), listed(row.tasks, 5) or "all") for row in card.channels]
    parts = (f"- {part}: `{digest}`" for part, digest in card.certificate.parts.items())
    return markdown.document(
        f"# Harness card: {markdown.text(card.name)}",
        _verdict(card),
        markdown.section("Setup", markdown.table(("Setting", "Value"), _setup(card))),
        markdown.section("Checks", _checks(card)),
        markdown.section("Tasks", _tasks(card, card.task_verdicts)),
        *(markdown.section(f"Evidence: {check.name}", _evidence(check)) for check in card.checks),
        markdown.section("Ways to leak", markdown.table(("Place", "After a task", "Tasks"), channels)),
        markdown.section("Waivers and exclusions", _exceptions(card)),
        markdown.section("Blind spots", markdown.bullets(card.blind_spots)),
        markdown.section("Notes", markdown.bullets(card.notes)),
        markdown.section("Digest", f"`{card.certificate.digest}`"),
        "\n".join(parts),
        "To check that it still holds, give this card's JSON and the suite to `audit certify`, "
        "with `--verify`.",
    )


def render_summary(report: Report) -> str:
    title = f"# audit certify: {markdown.text(report.name)}"
    card = card_of(report)
    if card is None:
        return markdown.document(title, "**Inconclusive.** The run did not finish.")
    return markdown.document(
        title,
        _verdict(card),
        markdown.section("Causes", summary.causes(report)),
        _checks(card),
        *(
            markdown.section(f"{check.name}: {check.status}", _evidence(check))
            for check in card.checks
            if check.status != "pass"
        ),
        markdown.section(
            "Tasks", _tasks(card, [verdict for verdict in card.task_verdicts if verdict.status != "pass"])
        ),
        markdown.section(
            "Warnings",
            markdown.bullets(
                f"{check.name}: {line}"
                for check in card.checks
                if check.status == "pass"
                for line in check.warnings
            ),
        ),
        markdown.section("Waivers and exclusions", _exceptions(card)),
        f"Digest: `{card.certificate.digest}`",
    )


def _verdict(card: Card) -> str:
    statuses = [check.status for check in card.checks]
    tally = f"{statuses.count('pass')} of {plural(len(statuses), 'check')} pass"
    if waivers := len(_waivers(card)):
        tally += f", with {plural(waivers, 'waiver')}"
    at_risk = card.certificate.tasks_at_risk
    doubt = (
        f"The checks leave {plural(len(at_risk), 'task')} in doubt, "
        f"worth {points(card.certificate.points_at_risk)} of the score's 100 points."
        if at_risk
        else "No task is in doubt."
    )
    return sentences(f"**{card.verdict.capitalize()}.** {tally}.", doubt, markdown.text(card.claim))


def _checks(card: Card) -> str:
    rows = ((check.name, check.status, check.summary, QUESTIONS.get(check.name, "")) for check in card.checks)
    return markdown.table(("Check", "Status", "Result", "What it asks"), rows)


def _tasks(card: Card, verdicts: list[TaskVerdict]) -> str:
    if not verdicts:
        return ""
    rows = [
        (
            verdict.task,
            verdict.status,
            task_verdicts.RUNNERS[verdict.runner],
            " ".join(f"{problem.reason} {problem.remedy}" for problem in verdict.problems[:1]),
        )
        for verdict in task_verdicts.worst_first(verdicts)
    ]
    scores = task_verdicts.without_doubtful(card.score, card.score_without_doubtful)
    opening = markdown.text(f"{task_verdicts.tally(card.task_verdicts)} {scores}")
    return f"{opening}\n\n{markdown.table(('Task', 'Verdict', 'Run by', 'First problem'), rows)}"


def _waivers(card: Card) -> list[tuple[str, str, str]]:
    rows = (
        (task, name + WAIVED, why) for task, own in card.setup.waivers.items() for name, why in own.items()
    )
    return task_verdicts.merged(rows, card.setup.tasks)


def _evidence(check: Check) -> str:
    remedies, warnings = (
        (f"Remedy: {remedy}" for remedy in check.remedies),
        (f"Warning: {warning}" for warning in check.warnings),
    )
    return markdown.bullets([*check.evidence, *remedies, *warnings])


def _exceptions(card: Card) -> str:
    rows = _waivers(card)
    rows += [(task, "excluded", reason) for task, reason in card.setup.excluded.items()]
    rows += [(task, "not audited", reason) for task, reason in card.setup.not_audited.items()]
    return markdown.table(("Task", "Exception", "Reason"), rows) if rows else ""


def _setup(card: Card) -> list[tuple[str, str]]:
    setup = card.setup
    more = len(setup.machines) - _MOST_MACHINES
    rows = [
        ("Tasks", f"{setup.tasks:,}"),
        (
            "Protocol",
            "a new machine for every attempt" if setup.protocol == "fresh" else "machines are reused",
        ),
        *(("Machine", machine_in_words(machine)) for machine in setup.machines[:_MOST_MACHINES]),
        ("Machine", f"and {more:,} more, in card.json" if more > 0 else ""),
        *((f"Time limit, {phase}", _span(seconds)) for phase, seconds in setup.time_limits.items()),
        ("Trials of each solution", str(card.certificate.reference_trials)),
        (
            "Agent of the order audit",
            "the reference solutions" if setup.agent == "oracle" else "another agent",
        ),
        ("Model", setup.model or ""),
        ("Harness commit", setup.harness_commit or ""),
        ("Audited", f"{card.date}, by eval-auditor {card.version}"),
    ]
    return [row for row in rows if row[1]]


def machine_in_words(facts: MachineFacts) -> str:
    network = f"only {listed(facts.allowed_hosts)}" if facts.allowed_hosts else facts.network
    parts = [
        f"{facts.kind}: {facts.image or facts.host or 'built for the suite'} ({facts.pinned_to})",
        limits(facts.limits),
        f"network {network}",
        f"shared mounts {listed(facts.mounts)}" if facts.mounts else "",
    ]
    return "; ".join(filter(None, parts))


def _span(seconds: list[float | None]) -> str:
    known = sorted(filter(None, seconds))
    ends = [f"{limit:g} s" for limit in known[:1] + known[1:][-1:]]
    return ", or ".join(filter(None, (" to ".join(ends), "none" if None in seconds else "")))
