"""The one Suite that every input format is read into. The record stores it, so fields are only ever added."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from auditor.model.replays import JobMount, RecordedStep
from reports.document import CheckName, WaiverName

DEFAULT_TIMEOUT = 600.0
DEFAULT_WORKDIR = "/workspace"

CHECK_NAMES: tuple[CheckName, ...] = get_args(CheckName)
WAIVER_NAMES: tuple[WaiverName, ...] = get_args(WaiverName)
Network = Literal["none", "open", "allow"]
HARNESS_NAMES = {"command": "the harness", "python": "the harness", "pytest": "pytest", "inspect": "Inspect"}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


class Upload(Frozen):
    """A folder of the host whose contents are put into a machine."""

    folder: str
    target: str = ""
    """Empty for the workdir."""
    ignore: tuple[str, ...] = ()
    """Paths inside the folder, relative to it, that are left out."""
    ignore_names: tuple[str, ...] = ()
    """Names that are left out at any depth."""
    executables: tuple[str, ...] = ()
    """Paths inside the folder that are made executable."""


class Mount(Frozen):
    target: str
    source: str | None = None


class Limits(Frozen):
    cpus: float | None = None
    memory: int | None = None
    memory_guaranteed: int | None = None
    processes: int | None = None
    disk: int | None = None

    def asked(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class SandboxCommands(Frozen):
    create: str
    exec: str
    destroy: str
    folder: str
    """Where the commands run: beside the suite file."""


class Harness(Frozen):
    """The user's own runner. One start of it, with a list of tasks, is an invocation."""

    kind: Literal["command", "python", "pytest", "inspect"] = "command"
    run: str
    idle: str | None = None
    """As `run`, with an agent that does nothing."""
    timeout: float = DEFAULT_TIMEOUT
    """For each task of an invocation."""
    scorer: str | None = None
    upload: Upload | None = None
    on: Literal["machine", "host"] = "machine"
    folder: str = ""
    """Where it runs, if on the host."""
    arguments: tuple[str, ...] = ()
    """The user's, for pytest."""
    overrides: tuple[str, ...] = ()
    """Ours, for pytest. They turn off the project's workers, retries, shuffles and coverage."""
    test_files: tuple[str, ...] = ()
    """All that pytest imports to collect the tests, whether or not it finds one there."""

    @property
    def is_in_process(self) -> bool:
        """Code of ours runs inside it."""
        return self.kind in ("python", "pytest")


class Harbor(Frozen):
    """Real Harbor runs the tasks. One job of it is an invocation."""

    arguments: tuple[str, ...] = ()
    """For `harbor run`."""
    folder: str = ""
    """Where it is started."""
    agent: str = "oracle"
    model: str | None = None
    provider: str = "docker"
    """A built-in provider's name, or the MODULE:CLASS of the user's own."""
    unenforced: tuple[str, ...] = ()
    """The limits that the arguments turn off."""
    extra_hosts: tuple[str, ...] = ()
    forces_limits: bool = False
    """The machine's limits replace the task's own, as in a sweep."""

    @property
    def has_own_provider(self) -> bool:
        return ":" in self.provider

    @property
    def has_own_agent(self) -> bool:
        return ":" in self.agent and not self.agent.startswith("acp:")


class Shared(Frozen):
    """State outside every machine. Its commands run on the host."""

    name: str
    reset: str | None = None
    """None where the user says that it holds nothing which a task can change."""
    dump: str | None = None
    covers: tuple[str, ...] = ()
    """Globs of the outside listeners and files that it accounts for."""
    timeout: float = DEFAULT_TIMEOUT
    folder: str


class MachineSpec(Frozen):
    image: str | None = None
    dockerfile: str | None = None
    """Its folder is the build context."""
    build_timeout: float | None = None
    pinned_to: str | None = None
    """The id that a stored run's image had. It is used in place of both, while the engine has it."""
    sandbox: SandboxCommands | None = None
    workdir: str | None = DEFAULT_WORKDIR
    """None for the image's own WORKDIR, with all that is in it."""
    files: Upload | None = None
    setup: str | None = None
    setup_timeout: float = 3600
    reset: str | None = None
    reset_timeout: float = DEFAULT_TIMEOUT
    env: dict[str, str] = {}
    """Values may still hold ${NAME}: they are filled in at each use, so that no secret is stored."""
    limits: Limits = Limits()
    network: Network = "none"
    allowed_hosts: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    runs_entrypoint: bool = False
    """The tasks expect the image's ENTRYPOINT to have run, as it does under Harbor."""
    harness: Harness | None = None
    harbor: Harbor | None = None
    """With this, Harbor makes the machine, and the other fields only describe it."""
    shared: tuple[Shared, ...] = ()
    concurrency: int = 1
    """How many tasks the user's harness runs at once."""

    @property
    def is_black_box(self) -> bool:
        """Only the user's harness can run its tasks. A test of pytest's can also be run by itself."""
        return self.harbor is not None or (self.harness is not None and self.harness.kind != "pytest")

    @property
    def runs_lists(self) -> bool:
        return self.harbor is not None or self.harness is not None

    @property
    def can_fork(self) -> bool:
        """Nothing is put back on the host, and shared state can be reset only between lanes."""
        is_in_process = self.harness is not None and self.harness.is_in_process
        return is_in_process and not (self.is_host or self.outlives_machines)

    @property
    def test_files(self) -> tuple[str, ...]:
        return self.harness.test_files if self.harness else ()

    @property
    def harness_name(self) -> str | None:
        return "Harbor" if self.harbor else HARNESS_NAMES[self.harness.kind] if self.harness else None

    def with_hosts(self, hosts: Sequence[str]) -> Self:
        """As under Harbor, they open a closed network just that far, and leave an open one open."""
        if not hosts or self.network == "open":
            return self
        allowed = tuple(sorted({*self.allowed_hosts, *hosts}))
        return self.model_copy(update={"network": "allow", "allowed_hosts": allowed})

    @property
    def is_host(self) -> bool:
        return self.harness is not None and self.harness.on == "host"

    @property
    def shared_with_state(self) -> list[Shared]:
        return [block for block in self.shared if block.reset]

    @property
    def outlives_machines(self) -> bool:
        """Whether a task can leave something that the next machine has too."""
        return bool(self.mounts or self.shared_with_state)


class Phase(Frozen):
    script: str = ""
    """Runs under `sh -c`. Empty does nothing."""
    timeout: float | None = DEFAULT_TIMEOUT
    env: dict[str, str] = {}
    user: str | None = None
    upload: Upload | None = None
    """Put in place just before the phase, and taken away after the attempt."""
    files: dict[str, str] = {}
    """The same, for texts by their paths."""


class Recording(Frozen):
    """What an agent once did in a task, to be done again."""

    phase: Phase
    name: str = ""
    """Of the trial that it repeats."""
    reward: float | None = None
    """What that trial got, unless it was an infra failure."""
    unplayed: tuple[str, ...] = ()
    """The tools whose calls are left out, which makes it partial."""
    steps: tuple[RecordedStep, ...] = ()
    """What a replay's output is held against. Not masked."""
    mounts: tuple[JobMount, ...] = ()
    """Those that the trial had from its job."""


class SweBenchTests(Frozen):
    """What SWE-bench's parser needs to grade an instance."""

    repo: str
    version: str
    log_parser: str
    eval_type: str
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]


class Task(Frozen):
    id: str
    prompt: str = ""
    setup: Phase = Phase()
    solution: Phase = Phase()
    """What the oracle runs. Any other agent gets its timeout and user."""
    test: Phase
    graded_by: Literal["exit_status", "reward_file", "harness", "swebench"] = "exit_status"
    env: dict[str, str] = {}
    """For every phase, over the machine's."""
    workdir: str | None = None
    """Where its phases run, if not in the machine's workdir."""
    machine: int = 0
    """Indexes the suite's machines. Tasks with the same one share a reused machine."""
    waivers: dict[str, str] = {}
    """What `certify` excuses it from, each with the reason."""
    reward_name: str | None = None
    """The reward that counts, where its verifier gives several."""
    agent_network: Network | None = None
    test_network: Network | None = None
    """These two are set only where they are not the machine's."""
    harbor_folder: Upload | None = None
    """The whole task, if real Harbor runs it."""
    steps: tuple[str, ...] = ()
    """The names of such a task's steps."""
    why_harbor: str = ""
    """Why our own runner cannot, in sentences."""
    swebench: SweBenchTests | None = None
    recordings: tuple[Recording, ...] = ()
    """For an agent that is played back. Trials take them in turn."""


class Suite(Frozen):
    name: str
    path: str
    """The file or folder that it was read from."""
    protocol: Literal["fresh", "reused"] = "fresh"
    machines: tuple[MachineSpec, ...]
    tasks: tuple[Task, ...]
    private_paths: tuple[str, ...] = ()
    """Host paths that hold solutions or tests, which a local machine hides."""
    not_audited: dict[str, str] = {}
    """Tasks that cannot be run faithfully, each with the reason."""
    excluded: dict[str, str] = {}
    """Tasks that the suite's author took out, each with the reason. No command runs them."""
    notes: tuple[str, ...] = ()
    chosen_with: tuple[str, ...] = ()
    """The words of a command line that choose it again. They are published, so a harness's ARGS are not
    here."""
    is_dataset: bool = False
    """A benchmark in a published format, whose own harness makes a new machine for every attempt."""

    @property
    def harbor(self) -> Harbor | None:
        return next((spec.harbor for spec in self.machines if spec.harbor), None)

    def with_tasks(self, tasks: Iterable[Task]) -> Self:
        """And with only the machines that they use."""
        tasks = list(tasks)
        used = {old: new for new, old in enumerate(dict.fromkeys(task.machine for task in tasks))}
        renumbered = tuple(task.model_copy(update={"machine": used[task.machine]}) for task in tasks)
        return self.model_copy(
            update={"tasks": renumbered, "machines": tuple(self.machines[number] for number in used)}
        )

    def tasks_on(self, machine: int) -> list[Task]:
        return list(self.tasks_by_machine.get(machine, ()))

    @cached_property
    def tasks_by_machine(self) -> Mapping[int, list[Task]]:
        """Made once, since a suite may have as many machines as tasks."""
        groups = defaultdict(list)
        for task in self.tasks:
            groups[task.machine].append(task)
        return dict(groups)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic would copy the cached groups too, although the copy may have other tasks."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("tasks_by_machine", None)
        return copy
