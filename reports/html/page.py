"""Puts the page together: sections, inlined assets and the policy that allows only those."""

import base64
import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import islice

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from reports import (
    cautions,
    checks,
    contacts,
    drift,
    endings,
    finding_wording,
    infra,
    known,
    replays,
    score_wording,
    task_verdicts,
    watching,
    wording,
)
from reports.answers import comparison_answer, enough, run_answer, score_answer
from reports.causes import causes_with_findings, suspected_findings
from reports.document import Contact, Finding, Report
from reports.evidence import evidence
from reports.graph import leakage_graph
from reports.html import arms
from reports.html.drawing import draw
from reports.html.drilldown import drilldown_data
from reports.html.tasks import arms_in_order, leftover_roles, proof_tallies, task_rows
from reports.publishable import publishable
from reports.scores import Comparison, ScoreReport
from reports.text import printable

_BACKTICKED = re.compile(r"(?<!\S)`([^`]+)`(?![^\s.,;:)])")
_CELL = re.compile(r'<t[dh]\b(?: colspan="(?P<columns>\d+)")?')


def render_html(report: Report) -> str:
    causes, suspected = causes_with_findings(report), suspected_findings(report)
    most_urgent_first = [finding for cause in causes for finding in cause.findings] + suspected
    roles = leftover_roles(report)
    rows = task_rows(report, roles)
    return _render(
        "run.html",
        report=report,
        answer=run_answer(report),
        publishable=publishable(report),
        enough=enough(report),
        open_timeline=_timeline_of_a_leak(report, most_urgent_first),
        cautions=list(cautions.cautions(report)),
        exceptions=cautions.exceptions(report),
        refused_hosts=cautions.refused_hosts(report),
        readings=contacts.readings(report),
        contact_rows=_contact_rows(report),
        causes=causes,
        most_urgent_first=most_urgent_first,
        suspected=suspected,
        drawing=draw(leakage_graph(report), most_urgent_first),
        columns=arms_in_order(report),
        first_fix=checks.first_fix(report),
        rows=rows,
        rows_by_task={row.task: row for row in rows},
        positions={row.task: row.position for row in rows},
        drilldown=drilldown_data(report, rows, roles),
    )


def _timeline_of_a_leak(report: Report, findings: list[Finding]) -> int:
    """The first in which the most urgent finding's target ran after its sources and flipped, or else 0."""
    for finding in findings:
        for number, timeline in enumerate(report.timelines):
            waiting = set() if finding.at_import else set(finding.sources)
            for attempt in (report.attempts[place] for place in timeline.attempts):
                has_passed = attempt.outcome == "pass"
                # No outcome shows a dirty start, so there the order alone counts.
                has_flipped = finding.effect == "dirty_start" or has_passed == (
                    finding.effect == "false_pass"
                )
                if attempt.task == finding.target and has_flipped and not waiting:
                    return number
                waiting.discard(attempt.task)
    return 0


def _contact_rows(report: Report) -> list[list[tuple[Contact, list[Finding]]]]:
    """The contacts that are shown at once, and those that are folded. Each comes with its findings."""
    rows = zip(report.contacts, contacts.findings_by_contact(report), strict=True)
    shown, folded = [], []
    for contact, findings in sorted(rows, key=lambda row: _contact_rank(*row)):
        if findings or contacts.is_telling(contact):
            shown.append((contact, findings))
        else:
            folded.append((contact, findings))
    return [shown, folded]


def _contact_rank(contact: Contact, findings: list[Finding]) -> tuple[bool, bool, bool]:
    """Those along which a leak runs sort first, and harmless ones last."""
    return not findings, contact.noise, not contacts.is_read(contact)


def render_score(report: ScoreReport) -> str:
    return _render("score.html", report=report, answer=score_answer(report))


def render_comparison(comparison: Comparison) -> str:
    return _render("compare.html", report=comparison, answer=comparison_answer(comparison))


def load_templates() -> None:
    """Compiles them ahead of their use."""
    for name in _environment().list_templates():
        _environment().get_template(name)


def _render(template: str, **facts: object) -> str:
    style, script = _assets(".css"), _assets(".js")
    policy = _content_security_policy(style, script)
    page = _environment().get_template(template)
    return page.render(facts, style=Markup(style), script=Markup(script), policy=policy)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("reports.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
        extensions=["jinja2.ext.do"],
    )
    environment.globals |= {
        "arms": arms,
        "checks": checks,
        "wording": wording,
        "finding_wording": finding_wording,
        "score_wording": score_wording,
        "task_verdicts": task_verdicts,
        "drift": drift,
        "endings": endings,
        "replays": replays,
        "infra": infra,
        "proof_tallies": proof_tallies,
        "contacts": contacts,
        "known": known,
        "watching": watching,
        "evidence": evidence,
    }
    environment.filters |= {"with_code": _with_code, "with_headings": _with_headings}
    for phrase in (wording.percent, wording.plural, wording.spaced):
        environment.filters[phrase.__name__] = phrase
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def _as_text(value: object) -> object:
    """Runs on every value that a template prints, so that none can forget to."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _with_code(sentence: str) -> Markup:
    """Sets the commands that a sentence quotes in backticks as code. All of it stays text."""
    parts = _BACKTICKED.split(printable(sentence))
    return Markup().join(
        Markup("<code>%s</code>") % part if place % 2 else part for place, part in enumerate(parts)
    )


def _with_headings(cells: Markup, headings: Iterable[str]) -> Markup:
    """Gives each cell of a row its column's heading, for a screen that is too narrow for columns.

    The row is already escaped, so only our own templates can have begun a cell in it.
    """
    remaining = iter(headings)

    def opening(cell: re.Match[str]) -> str:
        heading, *_ = islice(remaining, int(cell["columns"] or 1))
        return f'{cell[0]} data-heading="{escape(printable(str(heading)))}"'

    return Markup(_CELL.sub(opening, cells))


def _assets(suffix: str) -> str:
    folder = files("reports.html") / "assets"
    names = sorted(asset.name for asset in folder.iterdir() if asset.name.endswith(suffix))
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _content_security_policy(style: str, script: str) -> str:
    return (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _hash_source(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
