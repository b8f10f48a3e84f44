"""The documents of `audit score` and `audit compare`. Rates run from 0 to 1."""

from typing import Literal

from pydantic import Field

from reports.document import Cause, Channel, Loss, Model, OwnText, PairedDifference, Score, Untrusted

Winner = Literal["a_better", "b_better", "not_distinguishable"]


class HarnessFigure(Model):
    """What the harness itself shows for the same trials."""

    rate: float | None
    """As stated in its files. Null where it states none."""
    rule: str
    """How it treats infra failures, as a sentence."""
    trials: int
    """The trials that its rule counts."""
    recomputed: float | None
    """Its rule applied to the trials read, which should give `rate`."""
    other_rates: dict[str, float] = Field(default_factory=dict)
    """Rates that people quote from the same counts, by denominator."""


class InfraTrial(Model):
    """A trial that counts as 0. These make the whole gap between the strict rate and any other."""

    task: Untrusted
    trial: Untrusted
    cause: Cause
    evidence: Untrusted
    """An error's class or a known phrase. Never the message, which may hold a secret."""
    retries: int
    reward_after_retries: float | None
    """Null unless a retry was graded."""
    harness_reward: float | None
    """What the harness counts it as. Null where it drops the trial or has no figure."""


UNKNOWN_SUITE = "SUITE"
"""Stands in a lead's command where the results do not name their suite."""


class FailureLead(Model):
    """Failures that may have one cause."""

    kind: Literal["time", "worker", "predecessor"]
    summary: Untrusted
    tasks: list[Untrusted]
    command: Untrusted
    """The audit that would test it."""


class Repeats(Model):
    k: int
    pass_at_k: float
    """The chance that at least one of k trials of a task passes."""
    pass_hat_k: float
    """pass^k: the chance that all k pass."""


class Spending(Model):
    """A mean over the trials that state the quantity and were not infra failures."""

    mean: float
    trials: int


class TaskScore(Model):
    task: Untrusted
    trials: int
    passes: int
    pass_rate: float


class ScoreReport(Score):
    source: Untrusted
    format: str
    arms: list[Untrusted]
    """The arms that were scored, where the source has such a thing."""
    options: list[Untrusted] = Field(default_factory=list)
    """--rows, --scorer and --column as they were given, for the commands that the report suggests."""
    reward_sum: float
    missing: int
    """Planned trials that never reported."""
    retries: int
    pass_rate_after_retries: float | None
    """Null where nothing was retried."""
    harness: HarnessFigure | None
    repeats: list[Repeats]
    tokens: Spending | None
    cost: Spending | None
    successes_per_million_tokens: float | None
    warnings: list[Untrusted]
    infra_trials: list[InfraTrial]
    suspected_infra_trials: list[InfraTrial] = Field(default_factory=list)
    """Zeros that the harness took for wrong answers, while their logs say otherwise. They are in no count of
    infra failures."""
    losses: list[Loss] = Field(default_factory=list)
    """Their points and the strict rate make 100."""
    leads: list[FailureLead] = Field(default_factory=list)
    by_task: list[TaskScore]
    channels: list[Channel] = Field(default_factory=list)
    """The channel table, where the job ran the tasks of `audit canaries`."""


class Side(Score):
    """One input of a comparison, over all of its tasks."""

    source: Untrusted
    arms: list[Untrusted]
    unpaired: list[Untrusted]
    """Its tasks that the other side lacks."""
    name: Untrusted = ""
    suspected_infra: int = 0


class MovedTask(Model):
    task: Untrusted
    a: float
    b: float
    is_infra: bool = False
    """The side that scores lower had an infra failure in it, recorded or suspected."""


class SetupDifference(Model):
    name: Untrusted
    a: Untrusted | None
    b: Untrusted | None


class Settling(Model):
    """Two ways to tell a gap from noise 80% of the time. Estimates, from the spread seen so far."""

    gap: float
    """The observed difference's size, or 3 points where it is 0."""
    trials_per_task: int | None
    """On each side, with the same tasks. Null where no number of trials is enough."""
    tasks: int
    """With as many trials per task as now."""


class ChangedCause(Model):
    summary: Untrusted
    remedy: Untrusted
    findings_a: list[OwnText]
    findings_b: list[OwnText]
    """The ids of its findings in each audit."""
    note: Untrusted = ""
    """Why the audit that lacks it might not have shown it, or how it has changed."""


class CauseChanges(Model):
    """From audit A to audit B."""

    new: list[ChangedCause] = Field(default_factory=list)
    mended: list[ChangedCause] = Field(default_factory=list)
    unchanged: list[ChangedCause] = Field(default_factory=list)
    unknown: list[ChangedCause] = Field(default_factory=list)
    """Only A has them, but B could not have shown them."""


class Comparison(PairedDifference):
    verdict: Winner
    gap_is_infra: bool = False
    """There is a winner only through the other side's infra failures, recorded or suspected."""
    smallest_detectable: float | None
    """The true difference that these tasks and trials would find 80% of the time. Null where none is."""
    to_settle: Settling | None
    """Null where there is a winner."""
    a: Side
    b: Side
    warnings: list[Untrusted]
    setup_differences: list[SetupDifference]
    drift: list[Untrusted] = Field(default_factory=list)
    """The packages and harness files that changed from A to B, as sentences. Only of two runs of ours."""
    not_compared: list[Untrusted] = Field(default_factory=list)
    """What can move a score, and could not be compared, as phrases."""
    moved: list[MovedTask]
    """Largest change first."""
    causes: CauseChanges | None = None
    """Null unless both sides are order audits or certifications, and no arm was chosen."""
