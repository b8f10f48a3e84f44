"""What each runner can do. Other packages read these capabilities, and never ask which runner they have."""

from collections.abc import Sequence

from auditor.agents.agent import HARBOR, REPLAY
from auditor.model.history import AgentKind, Capabilities
from auditor.model.suite import MachineSpec, Suite, Task
from auditor.runners.contract import RunnerCapabilities
from auditor.runners.registry import runner_of


def declared_for(spec: MachineSpec) -> RunnerCapabilities:
    """What the runner of this machine's tasks declares."""
    return runner_of(spec).capabilities(spec)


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
    runner, with_state = declared_for(spec), spec.shared_with_state
    return Capabilities(
        has_reset=spec.reset is not None,
        mounts=tuple(mounts),
        room=min(filter(None, (spec.limits.disk, spec.limits.memory)), default=None),
        harness=spec.harness_name,
        is_black_box=runner.runs_lists,
        can_fork=spec.can_fork,
        test_files=spec.test_files,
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
    if agent.startswith(HARBOR) or not declared_for(suite.machines[0]).can_change_agent:
        return "harness"
    return "oracle" if agent == "oracle" else "nop" if agent == "nop" else "sampled"


def is_paid(suite: Suite, agent: str) -> bool:
    """Whether an attempt is likely to call a model. A recording that is played back calls none."""
    is_free = agent in ("oracle", "nop") or agent.startswith(REPLAY)
    return not is_free or declared_for(suite.machines[0]).may_call_models
