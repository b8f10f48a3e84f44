"""Which findings of two runs have one cause, and what a comparison makes of that."""

import pytest

from auditor.scoring.cause_changes import cause_changes
from reports.document import Count, Resource, Unjudged
from reports.same_cause import is_among
from tests.reports import samples


def leak(source, carrier, target, pattern=None, **fields):
    found = samples.finding(1, [source], [carrier] if carrier else [], target, **fields)
    if pattern:
        found.resources[0].pattern = pattern
    return found


FLAG, UNNAMED = leak("a", "file:/tmp/flag", "b"), leak("a", "memory:pytest", "b")
RANDOM = leak("a", "file:/tmp/job-x1", "b", "/tmp/job-*")
LIKELY = {"likely_carriers": [Resource(kind="memory", name="app.cache")]}


@pytest.mark.parametrize(
    ("earlier", "later", "is_same"),
    [
        (FLAG, leak("c", "file:/tmp/flag", "d"), True),
        (FLAG, leak("a", "file:/tmp/other", "b"), False),
        (FLAG, leak("a", "file:/tmp/flag", "b", timing="during"), False),
        (FLAG, leak("a", "file:/tmp/flag", "b", survives_fresh=True), False),
        (FLAG, UNNAMED, False),
        (RANDOM, leak("c", "file:/tmp/job-q7", "d", "/tmp/job-*"), True),
        (RANDOM, leak("a", "file:/tmp/job-q7", "b", "/tmp/job-q*"), True),
        (leak("a", "file:/tmp", "b"), leak("a", "file:/tmp/x", "d"), True),
        (leak("a", "file:/tmp", "b"), leak("c", "file:/tmp/x", "d"), False),
        (UNNAMED, leak("a", "memory:pytest", "d"), True),
        (UNNAMED, leak("c", "memory:pytest", "b"), False),
        (UNNAMED, leak("a", "memory:app.handlers", "b"), True),
        (leak("a", "memory:pytest", "b", **LIKELY), leak("a", "memory:app.handlers", "b"), False),
        (leak("a", "memory:app.handlers", "b"), leak("c", "memory:app.handlers", "d"), True),
        (leak("a", "memory:app.handlers", "b"), leak("a", "memory:app.cache", "b"), False),
        (leak("a", None, "b", after_any=3), leak("c", None, "d", after_any=4), True),
    ],
)
def test_the_same_cause(earlier, later, is_same):
    assert is_among(later, [earlier]) is is_same


NOISY = leak("a", "file:/tmp/flag", "b", after_sources=Count(passes=14, trials=20, mean_reward=0.7))


@pytest.mark.parametrize(
    ("finding", "later", "why"),
    [
        (FLAG, {}, None),
        (FLAG, {"targets": ["a"]}, "b was not among the targets of B"),
        (FLAG, {"unjudged": [Unjudged(task="b", reason="It is flaky.")]}, "B could not judge b"),
        (FLAG, {"complete": False}, "B was interrupted"),
        (FLAG, {"reason_codes": ["budget_ended"]}, "B leaves questions open"),
        (FLAG, {"tasks": ["b"]}, "B did not run a"),
        (NOISY, {"sensitivity": 0.45}, "B's sensitivity of 0.45 is too coarse for it"),
    ],
)
def test_a_cause_that_the_later_audit_could_not_show_is_not_mended(finding, later, why):
    before = samples.audited("suite", ["a", "b"], [finding])
    after = samples.audited("suite", ["a", "b"]).model_copy(update=later)
    changes = cause_changes(before, after, ("A", "B"))
    assert len(changes.mended) == (why is None)
    assert [cause.note for cause in changes.unknown] == ([f"It may still be there: {why}."] if why else [])
