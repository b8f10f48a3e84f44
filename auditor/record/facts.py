"""What a record knows about its run, beside the lanes: one typed attribute for each fact.

Assigning to an attribute writes it to the record at once. Each read gives a new copy, so a change to that
copy is not stored, and a large fact is best read once. To add a fact, add a line with a default to `Facts`.
"""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter

from auditor.errors import InputError
from auditor.model.history import Flip, OrderPlan
from auditor.model.options import Options
from auditor.model.suite import Suite
from reports.document import (
    Cause,
    Certificate,
    Channel,
    Check,
    ConditionRow,
    Finding,
    Hunt,
    Manifest,
    OwnText,
    Resource,
    Score,
    TaskVerdict,
    Unjudged,
    Verdict,
)

Value = TypeVar("Value")


class StoredFinding(BaseModel):
    """A finding that the record holds ready made, since it has no plan to derive one from."""

    finding: Finding
    flip: Flip
    machine: int
    carriers: list[str]
    """The ids of their leftovers."""


class Conclusions(BaseModel):
    """What a command found at its end. Fields that a report has too go into it as they are."""

    verdict: Verdict | None = None
    reasons: list[str] = []
    notes: list[str] = []
    blind_spots: list[str] = []
    checks: list[Check] = []
    conditions: list[ConditionRow] = []
    channels: list[Channel] = []
    task_verdicts: list[TaskVerdict] = []
    certificate: Certificate | None = None
    flaky: list[str] = []
    unjudged: list[Unjudged] = []
    hunt: Hunt | None = None
    coverage: float | None = None
    stored_findings: list[StoredFinding] = []
    outdated_because: str = ""
    """Why some of the run's evidence no longer counts. If that leaves it inconclusive, it can be resumed."""

    def for_report(self) -> dict[str, Any]:
        return {name: value for name, value in self if name not in ("stored_findings", "outdated_because")}


class EarlierRun(BaseModel):
    """The run that `audit rerun RUN` repeats."""

    manifest: Manifest
    secrets: list[str] = []
    scores: dict[str, Score]
    arm: str
    """The one that the new scores are compared with."""
    trials: list[tuple[str, float, Cause | None]]
    """The task, reward and infra cause of each trial in that arm."""
    drift: list[str]


class KnownFindings(BaseModel):
    """The confirmed findings of the run that `order --known` names, as that run published them."""

    run: OwnText
    date: OwnText
    findings: list[Finding]


class Surroundings(BaseModel):
    """Digests, by name, of what a run's commands on the host were given."""

    salt: str
    identity: dict[str, str]
    variables: dict[str, str]
    files: dict[str, str]
    written: list[str] = []
    """Files that changed while the run went on. They are its state or its output, and are not compared."""


class DisturbedLane(BaseModel):
    """A lane that was discarded, because our tracing may have changed what happened in it."""

    machine: int
    subject: str
    outside: list[str]
    executions: int


class Fact(Generic[Value]):
    """An attribute of `Facts`. One with no default must have been set before it is read."""

    def __init__(self, kind: type[Value], default: Value | None = None) -> None:
        self._kind, self._default = kind, default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @cached_property
    def _adapter(self) -> TypeAdapter[Value]:
        return TypeAdapter(self._kind)

    def __get__(self, facts: "Facts", owner: type) -> Value:
        if self._name in facts.texts:
            return self._adapter.validate_python(json.loads(facts.texts[self._name]))
        if self._default is None:
            raise InputError(
                f"{facts.folder} ended before its first task, so it holds nothing. Start the run again."
            )
        return self._adapter.validate_python(self._default)

    def __set__(self, facts: "Facts", value: Value) -> None:
        data = value.as_stored() if isinstance(value, Options) else self._adapter.dump_python(value)
        facts.write(self._name, data)


class OptionalFact(Generic[Value]):
    """A fact that is None until it is set."""

    def __init__(self, kind: type[Value]) -> None:
        self._fact = Fact(kind)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._fact.__set_name__(owner, name)

    def __get__(self, facts: "Facts", owner: type) -> Value | None:
        return self._fact.__get__(facts, owner) if self._name in facts.texts else None

    def __set__(self, facts: "Facts", value: Value) -> None:
        self._fact.__set__(facts, value)


class Facts:
    # Set when the record is made.
    command = Fact(str)
    run = Fact(str)
    """The run's id."""
    suite = Fact(Suite)
    source_checksum = Fact(str)
    """Of the file that the suite was read from."""
    options = Fact(Options)

    # Set before the first attempt.
    manifest = Fact(Manifest)
    blind_spots = Fact(list[str], [])
    began_ns = Fact(int, 0)
    """By the host's clock. A file of the host that is newer was written while the run went on."""
    surroundings = OptionalFact(Surroundings)
    shared_starts = OptionalFact(dict[str, str])
    """By name, the digest of each shared state after its first reset."""
    planned = Fact(list[tuple[str, str, int]], [])
    """The task, arm and trial of each attempt that is scored."""

    # Added to while the run goes on.
    notes = Fact(list[str], [])
    drift = Fact(list[str], [])
    """What changed underneath the machines."""
    secrets = Fact(list[str], [])
    """Those that the record holds unmasked, so that a later report can mask them."""
    disturbances = Fact(list[DisturbedLane], [])
    last_reset_problems = Fact(list[str], [])
    """The notes which say that the run could not reset the shared state at its end."""
    seconds_spent = Fact(float, 0)
    """The wall time of the run up to its latest attempt or its interruption. Pauses do not count."""
    time_ended = Fact(bool, False)
    """An execution was refused because the time of --within was up."""
    conclusions = OptionalFact(Conclusions)
    """None until the run has finished."""

    # Of an order audit.
    order_plan = OptionalFact(OrderPlan)
    known = OptionalFact(KnownFindings)
    budget_ended = Fact(bool, False)
    used_channels = Fact(list[str], [])
    """Where a machine that should have been new held an earlier one's canary."""
    likely_carriers = Fact(dict[int, list[Resource]], {})
    """By suspect."""
    originals = Fact(list[dict[str, str]], [])
    """For each machine, by path: the digest of what a file that tasks change holds in the snapshot."""

    # Of a certification.
    max_infra = Fact(float)
    tasks_apart = Fact(bool, False)
    """Each attempt of the protocol has a new machine and shares nothing."""
    token = Fact(str, "")
    """What its canaries are named by, if that is not its own id."""
    since = Fact(str, "")
    """The folder of the run whose attempts it takes over."""
    has_carried = Fact(bool, False)
    """Whether it has taken them over yet."""
    input_digests = Fact(dict[str, str], {})
    machine_checksums = Fact(list[str], [])

    # Of a rerun.
    earlier = OptionalFact(EarlierRun)

    def __init__(self, folder: Path, texts: dict[str, str], write: Callable[[str, Any], None]) -> None:
        """`texts` holds the JSON of each fact that is set. `write` stores one, and keeps `texts` current."""
        self.folder, self.texts, self.write = folder, texts, write

    @property
    def has_options(self) -> bool:
        return "options" in self.texts

    @property
    def has_manifest(self) -> bool:
        """False for a run that ended while it prepared its machines."""
        return "manifest" in self.texts

    def add_notes(self, sentences: Iterable[str]) -> None:
        if new := [sentence for sentence in sentences if sentence not in self.notes]:
            self.notes = list(dict.fromkeys([*self.notes, *new]))

    def add_drift(self, sentences: Iterable[str]) -> None:
        if new := [sentence for sentence in sentences if sentence not in self.drift]:
            self.drift = list(dict.fromkeys([*self.drift, *new]))
