"""Follow up the flips of one target: repeat, shrink, confirm, and name the carrier."""

from collections.abc import Iterator, Sequence

from auditor.model.history import Carrier, OrderPlan, Suspect
from auditor.model.lanes import Lane, Purpose
from auditor.order import betting, scanning
from auditor.order.carriers import carriers_of
from auditor.order.forking import in_a_fork
from auditor.order.proofs import Proof
from auditor.order.sensitivity import tries_if_flaky
from auditor.order.suspects import suspect_behind
from auditor.order.table import Table
from auditor.order.target import Lead, Target
from auditor.order.treatments import Alone, Treatment, lane_for
from auditor.order.trials import MOST_TRIALS, Trials, Unanswered

MOST_CAUSES = 4
"""For one target. It is also the number of leads that are followed before its flips are left open."""

Next = list[Lane] | Suspect | tuple[Proof, list[Carrier]] | None
"""Lanes to run, a suspect to name, the carriers of a finding to record, or nothing more to do."""


def next_for(target: Target, table: Table, scripts: str, jobs: int) -> Next:
    try:
        return _follow(target, table, scripts, jobs)
    except Unanswered as unanswered:
        return list(unanswered.lanes)


def _follow(target: Target, table: Table, scripts: str, jobs: int) -> Next:
    plan = table.index.plan
    for proof in target.findings:
        if proof.carriers is None:
            _settle(proof, [proof.on_new_machine] if proof.survives_fresh is None else [])
            return proof, carriers_of(proof, table.reach(target.id))
        if not plan.targets:  # this only spares the proofs of further targets
            _try_strangers(proof)
    own = [proof for proof in table.proofs if proof.suspect.target == target.id]
    for proof in own:
        if _is_pending(proof, plan):
            earlier = table.proofs[: proof.number]
            given_up = sum(not (other.is_confirmed or _is_pending(other, plan)) for other in earlier)
            return _rounds(proof, betting.level(given_up), jobs)
    had = [proof.suspect for proof in own]
    if has_enough_findings(target) or not (leads := table.leads(target)):
        return None
    if suspect := next((new for new in _suspects(leads, target, table, scripts) if new not in had), None):
        return suspect
    if not target.fails_under:
        # The flip did not come again. If it also comes alone, it was the target's own noise.
        Trials(target.evidence, target.id, leads[0].flip).at_least(Alone(), MOST_TRIALS // 2)
    return None


def has_enough_findings(target: Target) -> bool:
    """Where even forks could not name a carrier, further sources would only join the same cause."""
    whole_memory = {f"memory:{target.evidence.capabilities.harness}"}
    is_unnamed = any(proof.carrier_keys <= whole_memory for proof in target.findings)
    return len(target.findings) >= MOST_CAUSES or (is_unnamed and target.evidence.capabilities.can_fork)


def _suspects(leads: list[Lead], target: Target, table: Table, scripts: str) -> Iterator[Suspect]:
    for lead in _distinct(leads)[:MOST_CAUSES]:
        if target.evidence.capabilities.can_fork:
            yield from scanning.suspects_behind(lead, target, table.proofs)
        if suspect := suspect_behind(lead, target, table.reach(target.id), scripts):
            yield suspect


def _distinct(leads: list[Lead]) -> list[Lead]:
    by_treatment: dict[object, Lead] = {}
    for lead in leads:
        by_treatment.setdefault((lead.flip.effect, lead.seen.treatment), lead)
    return list(by_treatment.values())


def _is_pending(proof: Proof, plan: OrderPlan) -> bool:
    most_rounds = max(MOST_TRIALS, 5 * tries_if_flaky(plan.aim))
    return not (proof.is_confirmed or proof.is_refuted) and proof.tally(proof.exposed).trials < most_rounds


def _lane(proof: Proof, treatment: Treatment, suspect: int | None) -> Lane:
    evidence = proof.evidence
    purpose: Purpose = "reduce" if suspect is None else "confirm"
    return lane_for(
        evidence.machine, evidence.capabilities, proof.suspect.target, treatment, purpose, suspect
    )


def _rounds(proof: Proof, level: float, jobs: int) -> list[Lane]:
    """`level` is what the proof will have if the suspects that are being proved beside it are confirmed."""
    needed = proof.rounds_to_win(level) or dict.fromkeys(proof.rounds_to_win(proof.level), 1)
    sides = [proof.exposed, *needed]
    played = min(len(proof.trials(side)) for side in sides)
    lanes = []
    for number in range(played, played + min(*needed.values(), jobs)):
        # Alternating sides keeps a slow drift from favouring one.
        for side in reversed(sides) if number % 2 else sides:
            if len(proof.trials(side)) <= number:
                lanes.append(_lane(proof, side, proof.number))
    return lanes


def _try_strangers(proof: Proof) -> None:
    """One order at a time, until it is plain that most of them do not flip the target."""
    orders = proof.after_strangers
    for order in orders:
        if sum(proof.also_flips(other) is False for other in orders) > len(orders) / 2:
            return
        _settle(proof, [order])


def _settle(proof: Proof, treatments: Sequence[Treatment]) -> None:
    """Have each tried until the history shows whether it flips the target too."""
    evidence, target = proof.evidence, proof.suspect.target
    if lanes := [
        in_a_fork(_lane(proof, treatment, None), evidence)
        for treatment in treatments
        if proof.also_flips(treatment) is None and len(evidence.under(target, treatment)) < MOST_TRIALS
    ]:
        raise Unanswered(lanes)
