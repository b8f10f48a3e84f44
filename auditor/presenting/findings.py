"""The findings of a report, each with the lane that reproduces it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from auditor.model.history import Capabilities, Carrier, Flip
from auditor.model.lanes import Lane
from auditor.order.evidence import Evidence, Observation
from auditor.order.proofs import Proof
from auditor.order.target import Lead
from auditor.order.treatments import After, Alone, Treatment, lane_for, sources_of
from auditor.order.verdict import Conclusion, check
from auditor.presenting.likely_carriers import changed_in_memory
from auditor.record.store import Record, Shown
from probes.kinds import PROBES
from probes.leftovers import Leftover
from reports.document import Count, Finding, Resource
from reports.finding_wording import ShownCarrier, folder_carrier, remedy, summary, through_harbors_sandbox

_MOST_SUSPECTED_SOURCES = 3


class Reproducible(NamedTuple):
    finding: Finding
    flip: Flip
    lane: Lane
    carriers: list[Leftover]


def findings_of(record: Record, conclusion: Conclusion | None = None) -> list[Reproducible]:
    """Confirmed ones first."""
    if record.history.plan is None:
        return _stored(record)
    conclusion = conclusion or check(record.history)
    found, likely_by_suspect = [], record.facts.likely_carriers
    for proof in conclusion.findings:
        lane = _lane(proof.evidence, proof.suspect.target, proof.exposed)
        carriers = [leftover for it in proof.carriers or () for leftover in it.leftovers]
        likely = likely_by_suspect.get(proof.number)
        finding = confirmed(proof, record, likely or changed_in_memory(proof))
        found.append(Reproducible(finding, proof.suspect.flip, lane, carriers))
    for lead in conclusion.open_flips:
        evidence = conclusion.table.index.of(lead.seen.task)
        lane = _lane(evidence, lead.seen.task, lead.seen.treatment)
        found.append(Reproducible(_suspected(lead, evidence), lead.flip, lane, []))
    for number, each in enumerate(found, 1):
        each.finding.id = f"F{number}"
    return found


def _lane(evidence: Evidence, target: str, treatment: Treatment) -> Lane:
    return lane_for(evidence.machine, evidence.capabilities, target, treatment, "other")


def _stored(record: Record) -> list[Reproducible]:
    """Without a plan nothing can be derived from the history, so only ready-made findings are left."""
    found, conclusions = [], record.facts.conclusions
    for stored in conclusions.stored_findings if conclusions else ():
        finding = stored.finding
        sources = After(tuple(finding.sequence or finding.sources), finding.survives_fresh, "idle")
        lane = lane_for(stored.machine, Capabilities(), finding.target, sources, "other")
        found.append(Reproducible(finding, stored.flip, lane, list(map(record.leftover, stored.carriers))))
    return found


def confirmed(proof: Proof, record: Record, likely: Sequence[Resource] = ()) -> Finding:
    suspect, evidence, shown, manifest = proof.suspect, proof.evidence, record.shown, record.facts.manifest
    carriers = [_shown(it, evidence, shown) for it in proof.carriers or ()]
    resources = []
    for carrier, it in zip(proof.carriers or (), carriers, strict=True):
        resources.append(Resource(kind=it.kind, name=it.name, pattern=carrier.pattern))
        resources += [Resource(kind="port", name=name) for name in shown[carrier.leftovers[0].id].other_ports]
    finding = Finding(
        id="",
        status="confirmed",
        effect=suspect.flip.effect,
        target=suspect.target,
        sources=list(dict.fromkeys(suspect.sources)),
        sequence=list(suspect.sources),
        timing="during" if suspect.offsets else "after",
        resources=resources,
        likely_carriers=list(likely),
        survives_fresh=bool(proof.survives_fresh),
        after_sources=_count(proof.trials(proof.exposed)),
        alone=_count(proof.trials(Alone())),
        after_any=proof.after_any,
        also_left_by=_also_left_by(proof, shown),
        summary="",
        remedy="",
        replay="",  # it names the run folder, so it is filled in wherever that now lies
    )
    finding.summary = summary(finding, carriers, suspect.wait != "none")
    is_fresh = manifest.protocol == "fresh" and not manifest.harness
    finding.remedy = remedy(finding, carriers, evidence.capabilities.has_reset, is_fresh)
    if evidence.capabilities.reused_channels and not carriers:
        finding.summary, finding.remedy = through_harbors_sandbox(
            finding, evidence.capabilities.reused_channels
        )
    return finding


def _suspected(lead: Lead, evidence: Evidence) -> Finding:
    seen = lead.seen
    sequence = list(sources_of(seen.treatment))
    sequence = sequence if len(sequence) <= _MOST_SUSPECTED_SOURCES else []
    finding = Finding(
        id="",
        status="suspected",
        effect=lead.flip.effect,
        target=seen.task,
        sources=list(dict.fromkeys(sequence)),
        sequence=sequence,
        timing="during" if seen.recorded.lane.offsets else "after",
        resources=[],
        survives_fresh=False,
        after_sources=_count(evidence.under(seen.task, seen.treatment) or [seen]),
        alone=_count(evidence.alone(seen.task)),
        summary="",
        remedy="",
        replay="",
    )
    finding.summary, finding.remedy = summary(finding, []), remedy(finding, [], False)
    return finding


def _count(attempts: Sequence[Observation]) -> Count:
    rewards = [it.reward for it in attempts]
    return Count(passes=sum(it >= 1 for it in rewards), trials=len(rewards), mean_reward=fmean(rewards))


def _shown(carrier: Carrier, evidence: Evidence, shown: Mapping[str, Shown]) -> ShownCarrier:
    leftovers = [_against_snapshot(it, evidence) for it in carrier.leftovers]
    first, name = leftovers[0], shown[carrier.leftovers[0].id].name
    if carrier.folder is not None:
        name = "/".join(name.split("/")[: carrier.folder.rstrip("/").count("/") + 1]) or "/"
        if len(leftovers) > 1:
            return folder_carrier(
                carrier.pattern or name, len(leftovers), all(it.change == "added" for it in leftovers)
            )
    probe, name = PROBES[first.kind], carrier.pattern or name
    return ShownCarrier(first.kind, name, probe.describe(first, name), probe.clean_up(first, name))


def _against_snapshot(leftover: Leftover, evidence: Evidence) -> Leftover:
    """A file that was seen to change on a used machine is still a new one, if the snapshot lacks it."""
    is_new = any(it.leftover.change == "added" for it in evidence.by_key.get(leftover.key, ()))
    return replace(leftover, change="added") if is_new and leftover.change != "removed" else leftover


def _also_left_by(proof: Proof, shown: Mapping[str, Shown]) -> list[str]:
    tasks: dict[str, None] = {}
    for carrier in proof.carriers or () if not proof.suspect.offsets else ():
        first = carrier.leftovers[0]
        if carrier.pattern:
            alike = [it for it in proof.evidence.versions if carrier.covers(it.key)]
        else:
            alike = [it for it in proof.evidence.by_key.get(first.key, ()) if it.leftover.id == first.id]
        tasks |= {maker.task: None for it in alike for maker in it.makers if maker.is_alone}
    return [task for task in tasks if task not in proof.suspect.sources]
