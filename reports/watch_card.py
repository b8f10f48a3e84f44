"""The card of a watched run, to stand beside its score."""

from typing import Literal

from pydantic import Field

from reports import markdown, watching
from reports.card import machine_in_words
from reports.document import WATCHED_ARM, MachineFacts, Model, Report, Score, Verdict
from reports.infra import causes_in_words
from reports.wording import interval, percent, size

_MOST_MACHINES = 10


class WatchCard(Model):
    """What card.json holds. It describes one run, and is no certificate."""

    schema_version: Literal[1] = Field(1, alias="schema")
    kind: Literal["watch"] = "watch"
    name: str
    verdict: Verdict
    claim: str
    reasons: list[str]
    date: str
    version: str
    agent: str
    score: Score | None
    honest_range: tuple[float, float] | None
    shared: list[str]
    exposed_tasks: list[str]
    machines: list[MachineFacts]
    blind_spots: list[str]


def watch_card_of(report: Report) -> WatchCard:
    watch, manifest = report.watch, report.manifest
    assert watch and manifest and report.verdict
    return WatchCard(
        name=report.name,
        verdict=report.verdict,
        claim=watching.claim(report),
        reasons=report.reasons,
        date=manifest.date,
        version=manifest.version,
        agent=manifest.agent,
        score=report.scores.get(WATCHED_ARM),
        honest_range=watch.honest_range,
        shared=list(map(watching.sharing, watch.shared)),
        exposed_tasks=watching.tasks_of(report, watch.exposed),
        machines=manifest.machines,
        blind_spots=report.blind_spots,
    )


def render_watch_card(card: WatchCard) -> str:
    rows = [("Agent", card.agent)]
    if score := card.score:
        rows += [
            ("Strict pass rate", f"{percent(score.pass_rate)} (95% interval {interval(score)})"),
            ("Size", size(score)),
            ("Infra failures, counted as 0", causes_in_words(score) or "none"),
        ]
    rows += [("Machine", machine_in_words(machine)) for machine in card.machines[:_MOST_MACHINES]]
    if (more := len(card.machines) - _MOST_MACHINES) > 0:
        rows.append(("Machine", f"and {more:,} more, in card.json"))
    rows.append(("Watched", f"{card.date}, by eval-auditor {card.version}"))
    return markdown.document(
        f"# Run card: {markdown.text(card.name)}",
        f"**{card.verdict.capitalize()}.** {markdown.text(card.claim)}",
        markdown.bullets(card.reasons),
        markdown.table(("Setting", "Value"), rows),
        markdown.section("Shared", markdown.bullets(card.shared)),
        markdown.section("Blind spots", markdown.bullets(card.blind_spots)),
    )
