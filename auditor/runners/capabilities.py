"""What each runner can do. Other packages read these capabilities, and never ask which runner they have."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from auditor.agents.agent import HARBOR, REPLAY
from auditor.model.history import AgentKind, Capabilities
from auditor.model.suite import MachineSpec, Suite, Task

RunnerKind = Literal["steps", "pytest", "command", "inspect", "harbor"]


class RunnerCapabilities(NamedTuple):
    """The defaults describe our own steps, which can do everything but run a list in one invocation."""

    name: Literal["audit", "harness", "harbor"] = "audit"
    """What reports call it."""
    can_probe: bool = True
    """We take each task's steps ourselves, so we can see what one task leaves for the next."""
    can_trace: bool = True
    """What a task looks at can be traced, if its machine allows that."""
    can_inspect: bool = True
    """A script of ours can run where the agent would act, as canaries need."""
    can_overlap: bool = True
    """It can run chosen tasks at the same time."""
    can_change_agent: bool = True
    """The agent is ours to choose. Otherwise it is part of the user's harness."""
    can_measure_usage: bool = True
    """An attempt's memory and CPU time are read from its machine."""
    runs_lists: bool = False
    """It can run a list of tasks in one invocation, where they may meet in its memory."""
    makes_machines: bool = False
    """It makes each task's machine itself, so we see neither the image nor what a task leaves there."""
    may_call_models: bool = False
    """Its tasks are likely to call a model, whichever agent was asked for."""
    can_idle: bool = True
    """It can run a task with an agent that does nothing."""
    may_reuse_machines: bool = False
    """The user's own code provides the machines that it makes, and may hand used ones out from a pool."""
    may_keep_state: bool = False
    """The user's own code runs inside it from one trial to the next, where no canary can be planted."""


_USERS_HARNESS = RunnerCapabilities(
    "harness", can_probe=False, can_inspect=False, can_change_agent=False, runs_lists=True
)
_CAPABILITIES: dict[RunnerKind, RunnerCapabilities] = {
    "steps": RunnerCapabilities(),
    "pytest": RunnerCapabilities(runs_lists=True),
    "command": _USERS_HARNESS,
    "inspect": _USERS_HARNESS._replace(may_call_models=True),
    "harbor": RunnerCapabilities(
        "harbor",
        can_probe=False,
        can_trace=False,
        can_measure_usage=False,
        runs_lists=True,
        makes_machines=True,
    ),
}


def runner_kind(spec: MachineSpec) -> RunnerKind:
    if spec.harbor:
        return "harbor"
    return spec.harness.kind if spec.harness else "steps"


def runner_of(spec: MachineSpec) -> RunnerCapabilities:
    runner = _CAPABILITIES[runner_kind(spec)]
    if spec.harbor:
        return runner._replace(
            may_reuse_machines=spec.harbor.has_own_provider, may_keep_state=spec.harbor.has_own_agent
        )
    if spec.harness and not runner.can_change_agent:
        return runner._replace(can_idle=bool(spec.harness.idle))
    return runner


def capabilities_of(
    spec: MachineSpec,
    protocol: str,
    mounts: Sequence[str],
    *,
    is_traced: bool,
    is_apart: bool,
    reused_channels: tuple[str, ...] = (),
    tasks: Sequence[Task] = (),
) -> Capabilities:
    """`mounts` are the targets as the machine has them, with every link followed."""
    runner, with_state = runner_of(spec), spec.shared_with_state
    return Capabilities(
        has_reset=spec.reset is not None,
        mounts=tuple(mounts),
        room=min(filter(None, (spec.limits.disk, spec.limits.memory)), default=None),
        harness=spec.harness_name,
        is_black_box=not runner.can_probe,
        concurrency=1 if is_apart else spec.concurrency,
        overlaps_apart=protocol == "fresh",
        shared=tuple(block.name for block in with_state),
        covered=tuple(glob for block in spec.shared for glob in block.covers),
        network_waived=tuple(task.id for task in tasks if "network" in task.waivers),
        is_sealed=spec.network == "none" and not (spec.sandbox or spec.is_host or spec.shared or spec.harbor),
        is_unwatched=spec.is_host and not is_traced,
        is_apart=is_apart,
        reused_channels=reused_channels if runner.makes_machines else (),
    )


def agent_kind(suite: Suite, agent: str) -> AgentKind:
    if agent.startswith(HARBOR) or not runner_of(suite.machines[0]).can_change_agent:
        return "harness"
    return "oracle" if agent == "oracle" else "nop" if agent == "nop" else "sampled"


def is_paid(suite: Suite, agent: str) -> bool:
    """Whether an attempt is likely to call a model. A recording that is played back calls none."""
    is_free = agent in ("oracle", "nop") or agent.startswith(REPLAY)
    return not is_free or runner_of(suite.machines[0]).may_call_models
