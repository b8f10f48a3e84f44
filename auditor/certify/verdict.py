"""Run every check, and give the one verdict. `unknown` never certifies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

from auditor.certify import empty, exposure, infra, isolation, order, pinning, reference
from auditor.certify.inquiry import Inquiry, Ordered, Terms
from auditor.certify.rulings import Ruling, ids
from auditor.running.lanes import Inspect, Run
from reports.document import Channel, Check, CheckName, Verdict


class Judgement(NamedTuple):
    verdict: Verdict
    checks: list[Check]
    channels: list[Channel]
    at_risk: list[str]


def judge(
    inquiry: Inquiry, most_infra: float, audit_order: Callable[[], Ordered], drift: Callable[[], list[str]]
) -> Judgement:
    suite = inquiry.terms.suite
    isolated = isolation.check(inquiry, is_late=False)
    rulings: list[Ruling] = []
    if isolated.has_new_machines:
        # The order audit comes last, since its hunt takes all of a budget that is left.
        reference.attempts(inquiry)
        empty.attempts(inquiry)
        rulings.append(exposure.check(inquiry))
        ordered = audit_order()
        rulings += [
            order.check(suite, ordered),
            reference.check(inquiry, ordered),
            empty.check(inquiry, ordered),
            infra.check(inquiry, ordered, most_infra),
        ]
        isolated = isolation.check(inquiry, is_late=True)
    by_name = {it.check.name: it for it in (*rulings, isolated.ruling, pinning.check(inquiry, drift()))}
    rulings = [by_name.get(name) or _not_run(name, ids(suite.tasks)) for name in get_args(CheckName)]
    at_risk = {task for it in rulings for task in it.at_risk}
    return Judgement(
        verdict_of([it.check for it in rulings]),
        [it.check for it in rulings],
        isolated.channels,
        [task for task in (*ids(suite.tasks), *suite.not_audited) if task in at_risk],
    )


def verdict_of(checks: Sequence[Check]) -> Verdict:
    statuses = {it.status for it in checks}
    if "fail" in statuses:
        return "refused"
    is_whole = {it.name for it in checks} == set(get_args(CheckName))
    return "certified" if is_whole and "unknown" not in statuses else "inconclusive"


def _not_run(name: CheckName, tasks: Sequence[str]) -> Ruling:
    summary = "Not run: it needs new machines, and those that were made had been used."
    return Ruling(Check(name=name, status="unknown", summary=summary), set(tasks))


def plan(terms: Terms) -> dict[str, int]:
    """Executions beyond the order audit's, by what they are for."""
    lanes = {*isolation.lanes(terms), *reference.lanes(terms), *empty.lanes(terms), *exposure.lanes(terms)}
    runs: list[Run] = [run for lane in lanes for run in lane.runs]
    return {
        "reference": sum(run.arm == "reference" for run in runs),
        "empty": sum(run.stand_in == "nop" for run in runs),
        "forged rewards": sum(run.stand_in == "forger" for run in runs),
        "inspections": sum(isinstance(run, Inspect) for run in runs),
    }
