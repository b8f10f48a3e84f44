"""Audit a generated suite, and hold the report to the suite's truth."""

import hashlib
import shutil
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import auditor
from tests.generated.suites import suite_text
from tests.generated.truth import Truth


class Judged(NamedTuple):
    verdict: str
    executions: int
    flippable: list[str]
    """The tasks that up to two sources can flip, or the whole suite in either order."""
    confirmed: int
    false_accusations: list[str]
    missed: list[str]
    """One line for each flippable task that is the target of no true, confirmed finding."""
    findings: frozenset[tuple[str, str, tuple[str, ...]]] = frozenset()
    """The target, effect and sources of each confirmed one."""

    @property
    def is_false_clean(self):
        return self.verdict == "clean" and bool(self.flippable)

    @property
    def faults(self):
        return [
            *(f"false accusation: {it}" for it in self.false_accusations),
            *(f"false clean: {it}" for it in self.missed if self.is_false_clean),
        ]


def write_suite(seed, cache, family=None):
    """Its folder is named by its digest, so a change to the generator never meets an older suite's truth."""
    text = suite_text(seed, family)
    path = Path(cache, hashlib.sha256(text.encode()).hexdigest()[:16], "audit.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def audit_and_judge(path, trace=True, count_misses=True):
    """The run folder and the truth stay beside the suite file."""
    suite, out = auditor.load_suite(path), path.with_name("run" if trace else "run-untraced")
    shutil.rmtree(out, ignore_errors=True)
    report = auditor.order(suite, auditor.Options(machine="local", jobs=1, trace=trace), out=out)
    with Truth(path, path.with_name("truth.json")) as truth:
        return judge(report, truth, count_misses)


def judge(report, truth, count_misses=True):
    """Once a finding is true, the other orders can show only what was missed, and they cost the most."""
    confirmed = [it for it in report.findings if it.status == "confirmed"]
    objections = [(it, _objection(it, truth)) for it in confirmed]
    found = {it.target for it, objection in objections if not objection}
    flips = truth.flips() if count_misses or not found else dict.fromkeys(found)
    return Judged(
        report.verdict,
        report.executions,
        sorted(flips),
        len(confirmed),
        [f"{it.effect} of {it.target} {objection}" for it, objection in objections if objection],
        [f"{it} flips after {_named(flips[it])}" for it in sorted(flips.keys() - found)],
        frozenset((it.target, it.effect, tuple(sorted(it.sources))) for it in confirmed),
    )


def _named(sources):
    return ", ".join(sources) or "the reset alone"


def _objection(finding, truth):
    """Why the finding is false, or None. If it states no sequence, any order of its sources may do."""

    def flips(sources):
        return truth.effect(sources, finding.target) == finding.effect

    sequence = getattr(finding, "sequence", None)
    if sequence and set(sequence) != set(finding.sources):
        return f"names {_named(finding.sources)}, but its sequence is {_named(sequence)}"
    objection = f"does not happen after {_named(sequence or finding.sources)}"
    for order in filter(flips, [sequence] if sequence else permutations(finding.sources)):
        enough = next(filter(flips, _with_one_left_out(order, finding.is_least)), None)
        if enough is None:
            return None
        objection = f"is blamed on {_named(order)}, but happens after {_named(enough)}"
    return objection


def _with_one_left_out(order, is_least):
    """Without all runs of a source and, if the finding claims that each run is needed, without one."""
    for position, source in enumerate(order):
        if is_least:
            yield [*order[:position], *order[position + 1 :]]
        yield [it for it in order if it != source]
