"""Put the analysis's conclusions into the record, as masked findings with their reproductions."""

from dataclasses import asdict
from typing import Any

from auditor.analysis.conditions import Beside
from auditor.analysis.leaks import Leak
from auditor.analysis.order import OrderAudit
from auditor.analysis.pool import Pool
from auditor.analysis.verdict import Judgement
from auditor.presenting.sentences import remedy, summary
from auditor.running.lanes import Hold, Keep, Lane, NewMachine, Probe, Reset, Run, Step
from auditor.running.masking import Masker
from auditor.running.record import Record
from auditor.suites.model import Suite
from reports.document import Finding, Resource


def record_conclusions(
    record: Record, masker: Masker, suite: Suite, audit: OrderAudit, judgement: Judgement
) -> None:
    findings, proofs = [], {}
    for number, leak in enumerate(sorted(judgement.leaks, key=lambda it: not it.confirmed), 1):
        target = audit.investigations[leak.target].target
        findings.append(
            _finding(
                f"F{number}",
                leak,
                target.pool,
                record,
                masker,
                suite.machines[target.machine].reset is not None,
            )
        )
        lane = target.lane(leak.proof, "replay")
        proofs[f"F{number}"] = {
            "machine": lane.machine,
            "steps": [_encode(step) for step in lane.steps],
            "reward": leak.flip.reward,
            "carriers": [it.leftover.id for it in leak.carriers],
        }
    hunt = judgement.hunt
    record["proofs"] = proofs
    record["conclusions"] = {
        "verdict": judgement.verdict,
        "reasons": list(map(masker.path, judgement.reasons)),
        "findings": [finding.model_dump() for finding in findings],
        "flaky": judgement.flaky,
        "unjudged": [it.model_dump() for it in judgement.unjudged],
        "hunt": hunt.model_dump(),
        "coverage": hunt.tested / hunt.exposures if hunt.exposures else 1.0,
        "notes": judgement.notes,
    }


def _finding(name: str, leak: Leak, pool: Pool, record: Record, masker: Masker, has_reset: bool) -> Finding:
    resources, carriers = [], []
    for version in leak.carriers:
        leftover, pattern = pool.against_snapshot(version), pool.pattern(version)
        shown = record.shown[leftover.id]
        pattern = pattern and masker.name(leftover.kind, pattern.partition(":")[2])
        resources.append(Resource(kind=leftover.kind, name=shown.name, pattern=pattern))
        resources += [Resource(kind="port", name=masker.name("port", it)) for it in leftover.other_ports]
        carriers.append((leftover, shown.name))
    return Finding(
        id=name,
        status="confirmed" if leak.confirmed else "suspected",
        effect=leak.flip.effect,
        target=leak.target,
        sources=list(dict.fromkeys(leak.sources)),
        resources=resources,
        survives_fresh=leak.survives_fresh,
        after_sources=leak.exposed,
        alone=leak.alone,
        proof="saved" if isinstance(leak.proof, Beside) else "replayed",
        also_left_by=leak.also_left_by,
        summary=summary(leak, carriers),
        remedy=remedy(leak, carriers, has_reset),
        replay="",  # it names the run folder, so it is filled in wherever that now lies
    )


def _encode(step: Step) -> dict[str, Any]:
    if isinstance(step, Hold):
        return {"step": "Hold", "apply": [it.id for it in step.apply], "rerun": step.rerun, "keep": step.keep}
    return {"step": type(step).__name__, **asdict(step)}


def proof_lane(record: Record, finding: str) -> Lane:
    def decode(step: str, **fields: Any) -> Step:
        if step == "Hold":
            apply, keep = map(record.leftover, fields["apply"]), (Keep(*it) for it in fields["keep"])
            return Hold(tuple(apply), tuple(fields["rerun"]), tuple(keep), "replay")
        kinds: dict[str, type[Step]] = {it.__name__: it for it in (Run, Reset, Probe, NewMachine)}
        return kinds[step](**fields)

    proof = record["proofs"][finding]
    return Lane(proof["machine"], tuple(decode(**step) for step in proof["steps"]))
