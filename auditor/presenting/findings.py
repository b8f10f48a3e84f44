"""The findings of a report, each with the lane that reproduces it, and their causes."""

import glob
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from posixpath import dirname
from statistics import fmean
from typing import NamedTuple

from auditor.model.history import Capabilities, Carrier, Flip
from auditor.model.lanes import Lane
from auditor.model.suite import Harness
from auditor.order.evidence import Evidence, Observation
from auditor.order.odds import Tally
from auditor.order.proofs import Proof
from auditor.order.table import Table
from auditor.order.target import Lead
from auditor.order.treatments import After, Alone, Treatment, lane_for, sources_of
from auditor.order.verdict import Conclusion, check
from auditor.presenting import next_steps
from auditor.presenting.likely_carriers import changed_in_memory
from auditor.record.store import Record, Shown
from probes.kinds import PROBES
from probes.leftovers import Leftover
from reports.causes import group_by_cause
from reports.document import Count, Finding, LeakCause, Resource
from reports.finding_wording import Setting, ShownCarrier, cause_summary, folder_carrier, remedy, summary

_MOST_SUSPECTED_SOURCES = 3
_ONLY_NEW_ONES = " (only what tasks add)"
"""A pattern may also fit files that a new machine has, and those must stay."""


class Reproducible(NamedTuple):
    finding: Finding
    flip: Flip
    lane: Lane
    carriers: list[Leftover]
    counted: Collection[int] = ()
    """The ids of the attempts in its two counts."""


def findings_of(record: Record, conclusion: Conclusion | None = None) -> list[Reproducible]:
    """Confirmed ones first."""
    return findings_and_causes(record, conclusion)[0]


def findings_and_causes(
    record: Record, conclusion: Conclusion | None = None
) -> tuple[list[Reproducible], list[LeakCause]]:
    """They are made together, since a confirmed finding's remedy is that of its whole cause."""
    if record.history.plan is None:
        found = _stored(record)
        return found, list(map(_stored_cause, group_by_cause([stored.finding for stored in found])))
    conclusion = conclusion or check(record.history)
    found = _derived(record, conclusion)
    return found, _causes([derived.finding for derived in found], record, conclusion)


def _derived(record: Record, conclusion: Conclusion) -> list[Reproducible]:
    found, likely_by_suspect = [], record.facts.likely_carriers
    for proof in conclusion.findings:
        lane = _lane(proof.evidence, proof.suspect.target, proof.exposed)
        carriers = [leftover for carrier in proof.carriers or () for leftover in carrier.leftovers]
        finding = confirmed(proof, record, likely_by_suspect.get(proof.number) or changed_in_memory(proof))
        if _is_one_name_of_many(proof, conclusion.findings):
            # Findings are grouped by their resources, so the pattern makes them one cause.
            (resource,) = finding.resources
            resource.pattern = f"{glob.escape(dirname(resource.name).rstrip('/'))}/*"
        counted = [seen.attempt.id for seen in (*proof.trials(proof.exposed), *proof.trials(Alone()))]
        found.append(Reproducible(finding, proof.suspect.flip, lane, carriers, counted))
    step = next_steps.for_open_flips(conclusion)
    for lead in conclusion.open_flips:
        evidence = conclusion.table.index.of(lead.seen.task)
        lane = _lane(evidence, lead.seen.task, lead.seen.treatment)
        counted = [seen.attempt.id for seen in (*_like(lead, evidence), *evidence.alone(lead.seen.task))]
        found.append(Reproducible(_suspected(lead, evidence, step), lead.flip, lane, [], counted))
    for number, reproducible in enumerate(found, 1):
        reproducible.finding.id = f"F{number}"
    return found


def _causes(findings: list[Finding], record: Record, conclusion: Conclusion) -> list[LeakCause]:
    """Also gives each confirmed finding its remedy. Those come first, in the order of their proofs."""
    proofs = {finding.id: proof for finding, proof in zip(findings, conclusion.findings, strict=False)}
    unproved, manifest, causes = _unproved_targets(conclusion.table), record.facts.manifest, []
    for group in group_by_cause(findings):
        own_proofs = [proofs[finding.id] for finding in group]
        machines = [proof.evidence.capabilities for proof in own_proofs]
        setting = Setting(
            has_reset=all(machine.has_reset for machine in machines),
            is_fresh=manifest.protocol == "fresh" and not manifest.harness,
            reused_channels=machines[0].reused_channels,
            harness=manifest.harness,
        )
        carriers = [
            carrier for proof in own_proofs for carrier in _to_clear(proof, conclusion.findings, record.shown)
        ]
        proved = {finding.target for finding in group}
        also_seen_in = dict.fromkeys(task for proof in own_proofs for task in unproved[proof.number])
        cause = LeakCause(
            findings=[finding.id for finding in group],
            remedy=remedy(group, carriers, setting),
            summary=cause_summary(group),
            also_seen_in=[task for task in also_seen_in if task not in proved],
        )
        for finding in group:
            finding.remedy = cause.remedy
        causes.append(cause)
    return causes


def _to_clear(proof: Proof, findings: Sequence[Proof], shown: Mapping[str, Shown]) -> list[ShownCarrier]:
    carriers = [_shown(carrier, proof.evidence, shown) for carrier in _carriers(proof)]
    if _is_one_name_of_many(proof, findings):
        return [folder_carrier(dirname(carriers[0].name), 1, are_files_new=True, is_folder_new=False)]
    return carriers


def _is_one_name_of_many(proof: Proof, findings: Sequence[Proof]) -> bool:
    """Whether another name in its carrier's folder is proved to do the same to its target.

    The bug is then that the folder is not cleared. Only a few findings are proved for one target, so a
    remedy that named just their files could leave others that do the same.
    """
    name, suspect = _name_met_by_listing(proof), proof.suspect
    others = (
        _name_met_by_listing(other)
        for other in findings
        if (other.suspect.target, other.suspect.flip.effect) == (suspect.target, suspect.flip.effect)
    )
    return bool(name) and any(other not in ("", name) and dirname(other) == dirname(name) for other in others)


def _name_met_by_listing(proof: Proof) -> str:
    """Its one carrier, if that is a new file which the target comes upon only by listing its folder."""
    carriers = _carriers(proof)
    if len(carriers) != 1 or carriers[0].folder or proof.suspect.offsets:
        return ""
    first = carriers[0].leftovers[0]
    if (first.kind, first.change) != ("file", "added"):
        return ""
    traces = {seen.attempt.trace for seen in proof.evidence.alone(proof.suspect.target)}
    looks = {(look.name, look.how) for trace in traces if trace for look in trace.looks()}
    is_named = any(name == first.name for name, _ in looks)
    return first.name if (dirname(first.name), "list") in looks and not is_named else ""


def _stored_cause(group: list[Finding]) -> LeakCause:
    remedies = dict.fromkeys(finding.remedy for finding in group)
    return LeakCause(
        findings=[finding.id for finding in group], remedy=" ".join(remedies), summary=cause_summary(group)
    )


def _unproved_targets(table: Table) -> dict[int, list[str]]:
    """By the number of a proof: the other targets whose flips were put down to it."""
    found = defaultdict(list)
    for target in table.targets:
        proofs = (target.cause_of(seen) for seen in target.seen if target.flip_in(seen))
        for number in {proof.number for proof in proofs if proof and proof.suspect.target != target.id}:
            found[number].append(target.id)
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
    suspect, evidence, shown = proof.suspect, proof.evidence, record.shown
    carriers, resources = [], []
    for carrier in _carriers(proof):
        carriers.append(_shown(carrier, evidence, shown))
        resources.append(Resource(kind=carriers[-1].kind, name=carriers[-1].name, pattern=carrier.pattern))
        resources += [Resource(kind="port", name=name) for name in shown[carrier.leftovers[0].id].other_ports]
    finding = Finding(
        id="",
        status="confirmed",
        effect=suspect.flip.effect,
        target=suspect.target,
        sources=list(dict.fromkeys(suspect.sources)),
        sequence=list(suspect.sources),
        is_least=suspect.is_least,
        timing="during" if suspect.offsets else "after",
        resources=resources,
        likely_carriers=[resource for resource in resources if resource.is_variable] or list(likely),
        survives_fresh=bool(proof.survives_fresh),
        after_sources=_count(proof.trials(proof.exposed), suspect.flip),
        alone=_count(proof.trials(Alone()), suspect.flip),
        after_any=proof.after_any,
        also_left_by=_also_left_by(proof),
        at_import=proof.is_at_import,
        plain_command=_plain_command(proof, record.facts.suite.machines[evidence.machine].harness),
        summary="",
        remedy="",
        replay="",  # It names the run folder, so it is filled in wherever that now lies.
    )
    finding.summary = summary(
        finding, carriers, suspect.wait != "none", evidence.capabilities.reused_channels
    )
    return finding


def _plain_command(proof: Proof, harness: Harness | None) -> str:
    if harness is None or harness.kind != "pytest":
        return ""
    suspect, pytest = proof.suspect, ["pytest", *harness.arguments, *harness.overrides]
    if not suspect.by_harness:
        starts = [shlex.join([*pytest, task]) for task in (*suspect.sources, suspect.target)]
        return shlex.join(["sh", "-c", "; ".join(starts)])
    only_imported = [f"--deselect={file}" for file in suspect.sources if proof.is_at_import]
    return shlex.join([*pytest, *suspect.sources, suspect.target, *only_imported])


def _suspected(lead: Lead, evidence: Evidence, step: str) -> Finding:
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
        after_sources=_count(_like(lead, evidence), lead.flip),
        alone=_count(evidence.alone(seen.task), lead.flip),
        summary="",
        remedy=next_steps.what_would_prove(lead, step),
        replay="",
    )
    finding.summary = summary(finding, [])
    return finding


def _like(lead: Lead, evidence: Evidence) -> Sequence[Observation]:
    """The attempts that had the same treatment as the one that flipped."""
    return evidence.under(lead.seen.task, lead.seen.treatment) or [lead.seen]


def _count(attempts: Sequence[Observation], flip: Flip) -> Count:
    rewards = [seen.reward for seen in attempts]
    passes = sum(reward >= 1 for reward in rewards)
    dirty_starts = Tally.of(flip, attempts).flips if flip.effect == "dirty_start" else 0
    return Count(passes=passes, trials=len(rewards), mean_reward=fmean(rewards), dirty_starts=dirty_starts)


def _carriers(proof: Proof) -> list[Carrier]:
    """Those of the proof, except that one file of a pile is replaced by the pile's folder."""
    return list(dict.fromkeys(_pile_around(carrier, proof) or carrier for carrier in proof.carriers or ()))


def _pile_around(carrier: Carrier, proof: Proof) -> Carrier | None:
    """Where many tasks each add a name to one folder, the flip of the proof stops once a few names are taken
    away. But in a longer order the others would do the same, so only clearing the folder is a remedy."""
    suspect, first = proof.suspect, carrier.leftovers[0]
    is_about_many = bool(proof.after_any or not suspect.is_least) and not suspect.offsets
    if not is_about_many or first.kind != "file" or first.change != "added":
        return None
    folder = dirname(carrier.folder or first.name)
    pile = [
        version
        for version in proof.evidence.versions
        if version.leftover.change == "added"
        and version.leftover.kind == "file"
        and dirname(version.leftover.name) == folder
        and not set(version.sources).isdisjoint(suspect.sources)
    ]
    adders = {task for version in pile for task in version.sources}
    leavers = {task for version in pile if proof.is_carrier(version.key) for task in version.sources}
    if adders <= leavers:
        return None
    return Carrier(tuple({version.key: version.leftover for version in pile}.values()), folder)


def _shown(carrier: Carrier, evidence: Evidence, shown: Mapping[str, Shown]) -> ShownCarrier:
    leftovers = [_against_snapshot(leftover, evidence) for leftover in carrier.leftovers]
    first, name = leftovers[0], shown[carrier.leftovers[0].id].name
    if carrier.folder is not None:
        # The folder's name is cut from that of a file in it, since only that one has been masked.
        name = "/".join(name.split("/")[: carrier.folder.rstrip("/").count("/") + 1]) or "/"
        if len(leftovers) > 1:
            new = [leftover.name for leftover in leftovers if leftover.change == "added"]
            are_files_new, is_folder_new = len(new) == len(leftovers), carrier.folder in new
            folder = folder_carrier(carrier.pattern or name, len(leftovers), are_files_new, is_folder_new)
            if carrier.pattern and is_folder_new:
                return folder._replace(clean_up=folder.clean_up + _ONLY_NEW_ONES)
            return folder
    if Resource(kind=first.kind, name=name).is_variable:
        return ShownCarrier(first.kind, name, f"changed {name}", f"put {name} back")
    probe, name = PROBES[first.kind], carrier.pattern or name
    clean_up = probe.clean_up(first, name)
    if carrier.pattern and (first.kind, first.change) == ("file", "added"):
        clean_up += _ONLY_NEW_ONES
    return ShownCarrier(first.kind, name, probe.describe(first, name), clean_up)


def _against_snapshot(leftover: Leftover, evidence: Evidence) -> Leftover:
    """A file that was seen to change on a used machine is still a new one, if the snapshot lacks it."""
    if leftover.change in ("added", "removed"):
        return leftover
    is_new = any(version.leftover.change == "added" for version in evidence.by_key.get(leftover.key, ()))
    return replace(leftover, change="added") if is_new else leftover


def _also_left_by(proof: Proof) -> list[str]:
    if proof.suspect.offsets:
        return []
    tasks: dict[str, None] = {}
    for carrier in proof.carriers or ():
        first = carrier.leftovers[0]
        if carrier.pattern:
            alike = [version for version in proof.evidence.versions if carrier.covers(version.key)]
        else:
            at_its_place = proof.evidence.by_key.get(first.key, ())
            alike = [version for version in at_its_place if version.leftover.id == first.id]
        tasks |= {maker.task: None for version in alike for maker in version.makers if maker.is_alone}
    tasks |= {task: None for task in proof.evidence.tasks if task in proof.changers}
    return [task for task in tasks if task not in proof.suspect.sources]
