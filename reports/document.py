"""The report document: what report.json holds, and all that a renderer may know.

Before it is published, secrets are masked in every string but those whose type is a Literal or `OwnText`.
Every string is still untrusted text.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

OwnText = Annotated[str, "never masked"]
"""A word of our own or a digest, which programs and renderers go by. It holds no text of a user or a task."""
ShellCommand = Annotated[str, "masked word by word"]
# A JSON escape or a file's name can hold half of a surrogate pair, which no output could encode.
Untrusted = Annotated[str, AfterValidator(lambda text: text.encode(errors="backslashreplace").decode())]

Outcome = Literal["pass", "fail", "infra"]
Cause = Literal[
    "oom",
    "setup_failed",
    "test_timeout",
    "no_reward",
    "machine_died",
    "disk_full",
    "pid_limit",
    "api_error",
    "missing",
    "unknown",
    "command_timeout",
    "tests_never_ran",
    "site_error",
]
Ending = Literal[Cause, "wrong_answer", "agent_timeout", "agent_crashed", "agent_killed", "agent_limit"]
"""Why a trial did not pass."""
Effect = Literal["false_pass", "false_fail", "dirty_start"]
"""`dirty_start`: the state that a harness reports after its reset differs, whatever the reward."""
Kind = OwnText
"""The probe that saw a leftover, such as `file`, `port`, `process` or `package`. A new probe adds a kind."""
ConditionName = Literal["clock", "time_zone", "cpu_count", "cpu_speed", "hash_seed", "network"]
CONDITIONS_ARM = "conditions"
"""Its attempts are the solution's, on another day or host. They say nothing of whether it is flaky."""
WATCHED_ARM = "watched"
"""The trials of a run that was not ours."""
SharedKind = Literal["container", "mount", "volume", "network", "namespace", "devices", "socket"]
Verdict = Literal["clean", "contaminated", "inconclusive", "certified", "refused"]

ALONE, ON_A_NEW_MACHINE = "alone", ", on a new machine"
"""An attempt's circumstance with nothing before it; and how one ends if the machine was changed first."""
RESTORED = "with restored leftovers"
"""The circumstance of some attempts in stored runs of formats 1 and 2. They count as no evidence."""


class Model(BaseModel):
    model_config = ConfigDict(
        validate_by_name=True, serialize_by_alias=True, use_attribute_docstrings=True, defer_build=True
    )


class Resource(Model):
    kind: Kind
    name: str
    pattern: str | None = None
    """A glob, where the name is random or holds the date, or where other names in its folder do the same."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    @property
    def is_variable(self) -> bool:
        """Where no variable is known, a carrier in memory has the name of the whole harness."""
        return self.kind == "memory" and self.name not in ("the harness", "pytest", "Inspect", "Harbor")


class LeftoverRow(Resource):
    change: OwnText
    """Such as `added`, `removed`, `content, mode`, `listening`, `running` or `installed`."""
    detail: str = ""
    """A port's owner, or a package's version."""
    files: int = 1
    """How many files this row stands for: a package's, or those of a folded folder."""
    noise: bool = False
    """Looks like a log, bytecode or a cache. Folds the display only."""
    sources: list[str] = []
    """The tasks seen to leave it."""


class Count(Model):
    """How often the target passed under one condition."""

    passes: int
    trials: int
    mean_reward: float
    dirty_starts: int = 0
    """For such a finding: in how many trials the state was not the one that the target has alone."""


class Finding(Model):
    id: OwnText
    status: Literal["confirmed", "suspected"]
    effect: Effect
    target: str
    sources: list[str]
    """Empty where the reset alone does it, or no source was found in time."""
    sequence: list[str] = []
    """The sources in the order in which they ran. A task may stand twice."""
    is_least: bool = True
    """False where the sources are proved to be enough, with no claim that each of them is needed."""
    timing: Literal["after", "during"] = "after"
    """Whether the sources run before the target, or overlap it."""
    resources: list[Resource]
    """The carriers. Empty where no probe sees what carries the leak."""
    likely_carriers: list[Resource] = []
    """Unproved. Where `resources` is empty: what traces show that a source and the target both used. A
    variable among `resources` stands here too, and is proved."""
    survives_fresh: bool
    """Measured as: sources, new machine, target. False on a suspected finding, where it is not measured."""
    after_sources: Count
    alone: Count
    proof: Literal["replayed", "saved"] = "replayed"
    """`replayed`: the sources really ran. Only a stored run of format 1 can have `saved`, where their
    leftovers were restored instead."""
    after_any: int | None = None
    """Where it hardly matters which tasks ran first: how many it takes. The sources are then an example."""
    also_left_by: list[str] = []
    """Other tasks that leave the same carrier."""
    at_import: bool = False
    """The source is a test file, and importing it is enough."""
    summary: str
    """The finding as one sentence."""
    remedy: str
    """That of its whole cause. For a suspected finding, what would prove it."""
    replay: ShellCommand
    """A shell command that reproduces it."""
    plain_command: ShellCommand = ""
    """Under pytest: a command that shows it without the auditor, when run in the project's root."""


class LeakCause(Model):
    """Confirmed findings that one fix would end."""

    findings: list[OwnText]
    remedy: str
    summary: str = ""
    """The cause as one sentence."""
    also_seen_in: list[str] = []
    """Further targets whose flips fit this cause, and which got no proof of their own."""
    known: bool = False
    """The run of `--known` had it too."""


class KnownRun(Model):
    """The run that `order --known` names."""

    run: OwnText
    date: OwnText


class Contact(Model):
    """A task looks where a task leaves something. By itself that proves no leak."""

    task: str
    source: str
    resource: Resource
    how: OwnText
    """Such as `read`, `exec`, `lookup`, `list`, `create`, `bind` or `connect`."""
    phase: OwnText = ""
    """`setup`, `agent` or `test`."""
    change: OwnText = ""
    """What the source did there, as in a leftover."""
    indirect: bool = False
    """The look was not at the leftover, but at its folder, a path beneath it, or the table of ports."""
    noise: bool = False
    """Harmless by its looks: bytecode, a tool's cache, or a log that was not read. Folds the display only."""
    leftovers: int = 1
    """How many of the source's leftovers this row stands for."""
    attempts: list[int] = []
    """Indexes into the report's `attempts`: those of the arms and the hunt in which it was really there."""


class Unjudged(Model):
    task: str
    reason: str
    trials_needed: int | None = None


class BlindOrders(Model):
    """The real orders that stood in where nothing shows what one task does to the next."""

    unseen: Literal["harness_memory", "untraced"]
    targets: int
    """How many tasks they stood in for."""
    orders: int
    """How many different orders of all the tasks ran."""
    sure_to_show: float | None
    """A leak that bites in this share of all orders shows 95% of the time, and a rarer one may be missed.
    Null where every possible order ran."""


class Hunt(Model):
    exposures: int
    """The questions that the verdict needs answered: does this target's result change after, or beside,
    these tasks?"""
    tested: int
    rounds: int
    awaiting_first_round: list[str] = []
    stopped: str
    """Why the hunt ended, as a sentence."""
    blind_orders: list[BlindOrders] = []
    crowded: list[str] = []
    """The targets with too many sources to try one by one. Shuffled orders stood in."""
    extras: int = 0
    """Further questions, which no sign raises. They run if they fit in a minute, or with a budget."""
    extras_run: int = 0


class Usage(Model):
    wall_seconds: float = 0
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    throttled_seconds: float | None = None
    oom_kills: int = 0
    refused_forks: int = 0
    cpu_wait_seconds: float | None = None
    """For a CPU that something else on the host was using. An estimate, from samples of its threads."""


class AttemptRow(Model):
    task: str
    arm: OwnText
    """One of the four arms, `reused-shuffle-N`, `alone` or `fresh`; or `hunt`, `reduce` or `confirm`."""
    trial: int
    circumstance: str = ""
    """In the hunt and in proofs: `alone`, or what ran before or beside it, in words."""
    outcome: Outcome
    reward: float
    cause: Cause | None = None
    evidence: str | None = None
    """What shows the cause."""
    machine: str = ""
    notes: list[str] = []
    refused_hosts: list[str] = []
    usage: Usage | None = None
    tokens: int | None = None
    cost: float | None = None
    leftovers: list[int] = []
    """Indexes into the report's `leftovers`."""
    ending: Ending | None = None
    """For one that was graded and did not pass: what its output shows, unless that is just a wrong answer."""
    ending_evidence: str = ""
    carried: bool = False
    """Taken from an earlier run by `certify --since`, and not counted among the executions."""
    is_alone: bool = False
    """It counts among its task's results alone on a new machine, in the order audit or in `reference`."""
    counted_for: list[OwnText] = []
    """The findings whose `after_sources` or `alone` counts it."""
    output: str | None = None
    """Only with --include-output."""


class LeftoverSpan(Model):
    """A leftover's time on a reused machine. Positions index the timeline's `attempts`."""

    leftover: int
    left_at: int
    removed_at: int | None = None


class Timeline(Model):
    machine: str
    arm: OwnText
    trial: int
    attempts: list[int]
    """Indexes into the report's `attempts`, in the order they ran."""
    stays: list[LeftoverSpan]


class Score(Model):
    tasks: int
    trials: int
    """Planned trials: the denominator."""
    infra: int
    pass_rate: float
    pass_rate_dropping_infra: float | None
    """The flattering rate. Null where every trial was an infra failure."""
    half_width: float
    naive_half_width: float
    interval: tuple[float, float]
    infra_by_cause: dict[Cause, int] = {}


class PairedDifference(Model):
    """One pass rate minus another, paired by task."""

    difference: float
    half_width: float
    interval: tuple[float, float]
    tasks: int


class Limit(Model):
    asked: float
    enforced: bool
    detail: str = ""
    """What was read back, or why it is not enforced."""


class MachineFacts(Model):
    kind: OwnText
    """`local`, `docker`, `command`, `runtime`, `harbor`, or `host` for a harness that runs on the host."""
    pinned_to: OwnText
    """The image id, or the host's fingerprint."""
    image: str | None = None
    host: str | None = None
    """For a local machine: the system and kernel that the result holds for."""
    tasks: list[str] = []
    network: OwnText = "none"
    allowed_hosts: list[str] = []
    limits: dict[OwnText, Limit] = {}
    mounts: list[str] = []
    env_names: list[str] = []
    has_reset: bool = False


class PackageGroup(Model):
    """The packages that just these machines have."""

    machines: list[int]
    """Indexes into `machines`. A machine that is in no group was not listed."""
    installed: list[str]
    """Each as manager, name and version, such as `pip:textkit 1.0`."""


FILE_IS_SECRET, FILE_IS_MISSING = "secret", "missing"
FILE_WAS_WRITTEN, FILE_IS_GENERATED = "written", "generated"


class HarnessFiles(Model):
    digests: dict[str, OwnText]
    """By path, from the harness's folder. In place of a digest: `secret` for a file that is named like one,
    `written` for a script that changed during the run, `generated` for data that `setup` may have made,
    and `missing` for a file that an earlier run had."""
    is_traced: bool
    """Traces chose the files. Otherwise they are those that its scripts name, and the code in its folder."""
    is_cut: bool = False
    """There were too many to record them all."""


class TaskFacts(Model):
    id: str
    checksum: OwnText
    timeouts: dict[OwnText, float | None]
    """Seconds, by phase."""


class Manifest(Model):
    """What manifest.json holds: all that is fixed before the first attempt, and the harness's files."""

    schema_version: Literal[1] = Field(1, alias="schema")
    run: OwnText
    command: OwnText
    version: OwnText
    date: OwnText
    suite: str
    suite_checksum: OwnText
    protocol: Literal["fresh", "reused"]
    agent: str
    model: str | None = None
    harness_commit: str | None = None
    trials: int
    seed: int
    jobs: int
    machines: list[MachineFacts]
    tasks: list[TaskFacts]
    not_audited: dict[str, str] = {}
    """Tasks that cannot be run faithfully, each with the reason."""
    excluded: dict[str, str] = {}
    """Tasks that the suite leaves out, each with its reason."""
    waivers: dict[str, dict[OwnText, str]] = {}
    """By task, then by check: the suite's reason."""
    agent_timeouts: Literal["grade", "fail"] = "grade"
    harness: Literal["command", "python", "pytest", "inspect", "harbor"] | None = None
    """What ran lists of tasks in one invocation. Under `harbor`, our own runner ran the tasks whose machine
    is of another kind."""
    concurrency: int = 1
    shared: list[str] = []
    """The names of the shared state that was reset for each lane."""
    packages: list[PackageGroup] = []
    """What the images and `setup` installed."""
    harness_files: HarnessFiles | None = None
    """Added when the run ends. Null without a harness, or where they could not be read."""


class Earlier(Model):
    """The run that a rerun repeats."""

    run: OwnText
    date: OwnText
    scores: dict[OwnText, Score]
    """By arm."""
    compared_arm: OwnText
    fresh_minus_earlier: PairedDifference
    drift: list[str]
    """What differs now, as sentences."""
    has_moved: bool = False
    """Some task's pass rate differs from the earlier one."""
    compared: list[str] = []
    not_compared: list[str] = []
    """These two hold phrases, such as `412 packages`."""


ReplayStatus = Literal["same", "inherited", "not_reproduced", "passes_now", "partial", "infra"]


class ReplayedStep(Model):
    """A step of a recorded trial that went otherwise in its replay."""

    step: int
    """Its `step_id` in a trajectory, or its place among the messages of an Inspect sample, from 1."""
    part: str | None = None
    """In a task that Harbor runs in steps, the name of the one whose trajectory it is in."""
    path: str | None = None
    """A file that it wanted, and that the new machine lacks."""
    then: str | None = None
    """The first lines that only the agent saw. Only with --include-output."""
    now: str | None = None
    """The first lines that only the replay saw. Only with --include-output."""


class Replay(Model):
    """One recorded trial of a real agent, played again on a new machine."""

    task: str
    recording: str
    recorded_reward: float | None
    """Null where that trial was an infra failure."""
    reward: float | None
    status: ReplayStatus
    """`inherited`: the agent read something that a new machine lacks, whatever the reward is now. `partial`:
    it differs, but the replay itself may be the cause, so that proves nothing."""
    unplayed: list[str] = []
    """The tools whose calls could not be played."""
    compared_steps: int = 0
    """How many steps have recorded output. With none, only the reward was compared."""
    first_difference: ReplayedStep | None = None
    lacking: ReplayedStep | None = None
    """Where the agent got something that the replay did not. Unless the status is `inherited`, that may
    have been its own work."""
    failed: ReplayedStep | None = None
    """The first call that worked then, and not now."""


class SweepLevel(Model):
    arm: OwnText
    """Such as `1x`, `3x` or `uncapped`. Its score is in the report's `scores`."""
    headroom: float | None
    """Its memory, or else its CPUs, as a multiple of the first level's. Null if uncapped."""
    limits: dict[OwnText, Limit]
    infra_rate: float
    minus_first: PairedDifference | None
    """Null for the first level."""


class SweepFlip(Model):
    task: str
    pass_rates: dict[OwnText, float]
    """By arm."""


class Sweep(Model):
    levels: list[SweepLevel]
    flips: list[SweepFlip]


class Cost(Model):
    """Of every execution's machine, in the currency of the prices."""

    total: float
    cpu_hour: float
    gib_hour: float
    basis: str


CheckName = Literal[
    "isolation", "order", "reference", "conditions", "empty", "exposure", "grader", "infra", "pinning"
]
"""The registry of checks. Each names a module of `auditor.certify`."""
CHECK_TOPICS = {
    "isolation": "whether anything outlives a task",
    "order": "whether order changes a result",
    "reference": "whether the solutions pass",
    "conditions": "whether solutions pass on another day and another host",
    "empty": "whether doing nothing fails",
    "exposure": "whether the answers are out of reach",
    "grader": "whether wrong answers fail",
    "infra": "whether the machines hold up",
    "pinning": "whether the setup is fixed",
}
"""For a reader who does not know the checks by name."""
WaiverName = Literal[CheckName, "network", "git", "tampering"]
"""A whole check, or only an open network, a repository's objects beyond HEAD, or tampering."""
Status = Literal["pass", "fail", "unknown"]


class Check(Model):
    name: CheckName
    status: Status
    tasks: list[str] = []
    """Those that fail it, or that leave it unknown. Empty where the machine is at fault, not a task."""
    summary: str
    """One sentence."""
    evidence: list[str] = []
    warnings: list[str] = []
    """Worth mending, but no reason to refuse."""
    waived: dict[str, str] = {}
    """By task: the suite's reason."""
    remedies: list[str] = []
    not_tried: str = ""
    """What the check could not try, as a sentence for the verdict's line."""


class ConditionRow(Model):
    """A condition that is proved to change the result of a task's solution."""

    task: str
    condition: ConditionName
    value: OwnText
    """One under which the solution fails. For the clock, the first such date."""
    failing: Count
    passing: Count
    """The trials of the proof: with the failing value, and with the passing one."""


class Problem(Model):
    """What keeps one task from passing one check."""

    check: CheckName
    status: Literal["fail", "unknown"]
    reason: str
    remedy: str


class TaskVerdict(Model):
    task: str
    status: Status
    runner: Literal["audit", "harbor", "harness"] | None
    """Who ran it: our own runner, real Harbor, or the user's harness. Null if it was not run."""
    problems: list[Problem] = []
    waivers: dict[OwnText, str] = {}
    """Those that excused something, each with its reason."""


class Channel(Model):
    """A row of the channel table: one way for state to get from a task to the next."""

    name: str
    """Such as `workdir`, `tmp`, `ports` or `mount:/cache`."""
    label: str
    """The name in words."""
    status: Literal["cleared", "leaks", "unusable", "unknown"]
    """`unusable`: no canary can be planted, and no task could leave anything there either.
    `unknown`: the canary was not planted, or was not seen even with nothing reset."""
    detail: str = ""
    """Where the canary was, or why there was none."""
    waived: bool = False
    tasks: list[str] = []
    """The tasks whose machine the row is about. Empty where it holds for all."""


class Certificate(Model):
    digest: OwnText
    """`sha256:...` over `parts`. `audit certify --verify` computes it again."""
    parts: dict[OwnText, OwnText]
    """The digests of `suite`, `image` and `settings`."""
    settings: dict[OwnText, str | int | float | bool | None] = {}
    """The options that bear on the verdict, by name. An agent's command is given as its digest."""
    task_checksums: dict[str, OwnText] = {}
    """By task, so that `--verify` can name those that changed."""
    checks_digest: OwnText | None = None
    """Over the name and status of each check that was run. None on the cards of version 0.1.0."""
    task_verdicts_digest: OwnText | None = None
    reference_trials: int
    tasks_at_risk: list[str] = []
    """Those whose score a check that failed or is unknown puts in doubt."""
    points_at_risk: float = 0
    """Their share of the score, 0 to 100."""


class Loss(Model):
    """The trials that did not pass for one reason."""

    ending: Ending
    infra: Literal["recorded", "suspected"] | None
    """`suspected`: the harness took them for wrong answers, and their logs say otherwise."""
    trials: int
    points: float
    """What they cost the strict rate, of 100."""
    tasks: list[Untrusted]


class ContainerRow(Model):
    attempt: int
    """An index into the report's `attempts`."""
    name: str
    image: str = ""
    digest: OwnText = ""
    """The image's id. Empty if the container was gone before it could be read."""
    limits: dict[OwnText, Limit] = {}
    networks: list[str] = []
    mounts: list[str] = []
    """Where its writable mounts and volumes lie."""
    usage: Usage


class SharedRow(Model):
    """Something that watched trials had in common."""

    kind: SharedKind
    name: str
    """For a mount, its path on the host."""
    targets: list[str] = []
    """Where it lies in the containers."""
    attempts: list[int]
    exposed: list[int]
    """Those that another trial could have reached through it. Both index the report's `attempts`."""


class Watch(Model):
    command: ShellCommand
    status: int | None
    """Its exit status. Null if the watcher did not live to see it."""
    format: OwnText
    """Of its results."""
    harness_rate: float | None = None
    containers: list[ContainerRow] = []
    shared: list[SharedRow] = []
    exposed: list[int] = []
    unmatched: list[int] = []
    """With no container, or one that was missed. Both index the report's `attempts`."""
    honest_range: tuple[float, float] | None = None
    """The strict pass rate if all those trials fail, and if all pass. It leaves out sampling noise."""
    rerun: ShellCommand = ""
    """Runs the exposed trials again."""
    before_rerun: list[str] = []
    """What that command cannot do by itself, as sentences."""


class Report(Model):
    schema_version: Literal[1] = Field(1, alias="schema")
    kind: Literal["order", "rerun", "sweep", "certify", "watch"] = "order"
    name: str
    complete: bool = True
    """False where the run was interrupted."""
    verdict: Verdict | None = None
    reasons: list[str] = []
    """Why the verdict is inconclusive, or what else is open beside the findings."""
    reason_codes: list[OwnText] = []
    """The order audit's reasons, for programs. docs/reference/proofs.md lists them."""
    sensitivity: float | None = None
    """The smallest change in a task's chance of passing that the runs would have caught 95% of the time,
    for the worst-covered exposure. Null if an exposure is untried."""
    quick: bool = False
    """Each task was planned to run alone only once, which cannot show flakiness."""
    tasks_apart: bool = False
    """Each attempt of the protocol has a new machine and shares nothing, so no exposure needed a hunt."""
    executions: int = 0
    """Every task execution, proofs included."""
    findings: list[Finding] = []
    causes: list[LeakCause] = []
    """The most urgent first. Each confirmed finding is in exactly one."""
    known: KnownRun | None = None
    """With --known. New causes then come first."""
    contacts: list[Contact] = []
    points_at_stake: float = 0
    """Points of score, 0 to 100, that the confirmed findings can move."""
    flaky: list[str] = []
    unjudged: list[Unjudged] = []
    coverage: float | None = None
    """The share of the hunt's exposures that were tested."""
    hunt: Hunt | None = None
    tasks: list[str] = []
    targets: list[str] = []
    """With --target: the only tasks that the verdict is about."""
    scores: dict[OwnText, Score] = {}
    """By arm."""
    fresh_score: Score | None = None
    """The strict pass rate with a new machine and pristine mounts for every attempt."""
    reused_minus_fresh: PairedDifference | None = None
    earlier: Earlier | None = None
    is_replayed: bool = False
    """The agent was a recording of a real one, so no score here is one to publish."""
    replays: list[Replay] = []
    sweep: Sweep | None = None
    watch: Watch | None = None
    losses: list[Loss] = []
    """Of a watch. Their points and the strict rate make 100."""
    machine_cost: Cost | None = None
    checks: list[Check] = []
    conditions: list[ConditionRow] = []
    channels: list[Channel] = []
    task_verdicts: list[TaskVerdict] = []
    score_without_doubtful: Score | None = None
    """As `fresh_score`, over the tasks that pass every check. Null if none does."""
    certificate: Certificate | None = None
    """With the five fields above, from `audit certify` only."""
    verify: ShellCommand = ""
    """A shell command that tells whether the certificate still matches."""
    explain: ShellCommand = ""
    """A shell command that shows the attempts and the output of the first task that a check blames."""
    attempts: list[AttemptRow] = []
    leftovers: list[LeftoverRow] = []
    timelines: list[Timeline] = []
    blind_spots: list[str] = []
    notes: list[str] = []
    manifest: Manifest | None = None
