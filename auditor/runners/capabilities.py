"""What the runner of each machine can do, in the terms that the order audit reads."""

from collections.abc import Sequence

from auditor.agents.agent import HARBOR, REPLAY
from auditor.model.history import AgentKind, Capabilities
from auditor.model.suite import MachineSpec, Suite


def capabilities_of(
    spec: MachineSpec,
    protocol: str,
    mounts: Sequence[str],
    *,
    is_traced: bool,
    is_apart: bool,
    reused_channels: tuple[str, ...] = (),
) -> Capabilities:
    """`mounts` are the targets as the machine has them, with every link followed."""
    with_state = spec.shared_with_state
    return Capabilities(
        has_reset=spec.reset is not None,
        mounts=tuple(mounts),
        room=min(filter(None, (spec.limits.disk, spec.limits.memory)), default=None),
        harness=spec.harness_name,
        is_black_box=spec.is_black_box,
        concurrency=1 if is_apart else spec.concurrency,
        overlaps_apart=protocol == "fresh",
        shared=tuple(block.name for block in with_state),
        covered=tuple(glob for block in spec.shared for glob in block.covers),
        spare_listeners=sum(not block.covers for block in with_state),
        is_sealed=spec.network == "none" and not (spec.sandbox or spec.is_host or spec.shared or spec.harbor),
        is_unwatched=spec.is_host and not is_traced,
        is_apart=is_apart,
        reused_channels=reused_channels if spec.harbor else (),
    )


def agent_kind(suite: Suite, agent: str) -> AgentKind:
    if agent.startswith(HARBOR) or (suite.machines[0].is_black_box and not suite.harbor):
        return "harness"
    return "oracle" if agent == "oracle" else "nop" if agent == "nop" else "sampled"


def is_paid(suite: Suite, agent: str) -> bool:
    """Whether an attempt is likely to call a model. A recording that is played back calls none."""
    harness = suite.machines[0].harness
    is_free = agent in ("oracle", "nop") or agent.startswith(REPLAY)
    return not is_free or (harness is not None and harness.kind == "inspect")
