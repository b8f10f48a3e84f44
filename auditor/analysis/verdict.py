"""Judge a finished order audit. A failed probe or a spent budget never reads as clean."""

from math import ceil, log
from typing import NamedTuple

from auditor.analysis.investigation import MOST_CAUSES, Investigation
from auditor.analysis.leaks import Leak
from auditor.analysis.order import OrderAudit, default_hunt_limit
from auditor.suites.mistakes import some_of
from reports.document import Hunt, Unjudged, Verdict

MOST_UNJUDGED_SHARE = 0.2
_CHANCE_OF_A_FLUKE = 0.05


class Judgement(NamedTuple):
    verdict: Verdict
    reasons: list[str]
    leaks: list[Leak]
    flaky: list[str]
    unjudged: list[Unjudged]
    hunt: Hunt
    notes: list[str]


def trials_to_show_a_flip(rewards: list[float]) -> int:
    """How many trials in a row would have to go one way before chance is an unlikely reason."""
    passes = sum(reward >= max(rewards) for reward in rewards)
    rarer = (min(passes, len(rewards) - passes) + 1) / (len(rewards) + 2)
    return max(ceil(log(_CHANCE_OF_A_FLUKE) / log(rarer)), 2)


def _unjudged(audit: OrderAudit, investigation: Investigation, runs_reference: bool) -> Unjudged | None:
    target = investigation.target
    if any(leak.confirmed for leak in investigation.leaks):
        return None
    if not target.alone:
        return Unjudged(task=target.id, reason="It has no result alone on a fresh machine.")
    if investigation.is_flaky:
        needed = trials_to_show_a_flip(target.alone)
        if needed > audit.orders.trials:
            reason = f"Its results alone vary, so it would take --trials {needed} to show a flip."
            return Unjudged(task=target.id, reason=reason, trials_needed=needed)
        return None
    origins = target.pool.by_task.get(target.id, [])
    if all(origin.attempt.outcome == "infra" for origin in origins):
        return Unjudged(task=target.id, reason="Every attempt ended in an infrastructure failure.")
    if runs_reference and not any(origin.attempt.reward >= 1 for origin in origins):
        return Unjudged(
            task=target.id, reason="Its reference passes nowhere, so no leak could be seen to break it."
        )
    return None


def _hunt(audit: OrderAudit) -> Hunt:
    exposures = sum(hunt.everything.bit_count() * len(hunt.investigations) for hunt in audit.hunts)
    untested = sum(
        hunt.untested(it).bit_count() for hunt in audit.hunts for it in hunt.investigations.values()
    )
    awaiting = [
        task for hunt in audit.hunts for task in hunt.investigations if task not in hunt.had_first_round
    ]
    left = f"{untested:,} of {exposures:,} exposures are untested"
    if not audit.with_hunt:
        stopped = f"There was no hunt, so this rests on the arms alone: {left}."
    elif not untested:
        stopped = "Every task met every leftover that was seen."
    elif not any(hunt.further_round(1, 1 << 60) for hunt in audit.hunts):
        stopped = (
            f"{left}: their sources did not leave them again, or their targets could not be tried further."
        )
    elif audit.bench.budget is None:
        limit = default_hunt_limit(audit.suite, audit.orders)
        stopped = (
            f"The hunt stopped at its default budget of {limit:,} executions: {left}. Raise it with --budget."
        )
    else:
        stopped = f"The budget of {audit.bench.budget:,} executions ended: {left}."
    return Hunt(
        exposures=exposures,
        tested=exposures - untested,
        rounds=0,
        awaiting_first_round=awaiting,
        stopped=stopped,
    )


def judge(audit: OrderAudit, agent: str, drift: list[str]) -> Judgement:
    investigations = [audit.investigations[task.id] for task in audit.suite.tasks]
    leaks = [leak for investigation in investigations for leak in investigation.leaks]
    unjudged = [
        it for investigation in investigations if (it := _unjudged(audit, investigation, agent == "oracle"))
    ]
    rounds = max(it.rounds for it in audit.hunts)
    hunt = _hunt(audit).model_copy(update={"rounds": rounds})

    reasons = list(drift)
    if problems := list(dict.fromkeys(audit.problems)):
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        reasons.append(f"A machine or a probe failed{more}. {problems[0]}")
    cut_short = [it for it in investigations if it.is_cut_short]
    if cut_short:
        reasons.append(
            f"The budget or the evidence ran out with a suspect still open for {_some(cut_short)}."
        )
    if hunt.awaiting_first_round:
        why = "; run without --no-hunt" if not audit.with_hunt else "; raise --budget" * audit.budget_ended
        reasons.append(f"{len(hunt.awaiting_first_round)} task(s) have not had the hunt's first round{why}.")
    elif audit.budget_ended and any(not it.target.alone for it in investigations):
        reasons.append("The budget ended before the arms were complete; raise --budget.")
    if len(unjudged) > MOST_UNJUDGED_SHARE * len(investigations):
        reasons.append(f"{len(unjudged)} of {len(investigations)} tasks could not be judged.")
    attempts = [origin.attempt for it in audit.hunts for origin in it.pool.origins]
    if audit.is_sampled and not any(attempt.reward for attempt in attempts):
        reasons.append("The agent earned no reward anywhere, so no leak could be seen to break a task.")

    notes = []
    if crowded := [it for it in investigations if it.is_over and len(it.leaks) >= MOST_CAUSES]:
        notes.append(f"Only the first {MOST_CAUSES} causes were proved for {_some(crowded)}; more remain.")
    if artefacts := [it for it in investigations if it.artefacts]:
        notes.append(
            f"{_some(artefacts)} flipped beside a mix of leftovers that no real order of tasks made."
        )
    verdict: Verdict = "inconclusive" if reasons else "clean"
    if any(leak.confirmed for leak in leaks):
        verdict = "contaminated"
    flaky = [it.target.id for it in investigations if it.is_flaky]
    return Judgement(verdict, reasons, leaks, flaky, unjudged, hunt, notes)


def _some(investigations: list[Investigation]) -> str:
    return some_of([it.target.id for it in investigations], 3)
