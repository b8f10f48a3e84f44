"""Whether machines that we did not make are new, and so whether tasks can meet at all. Canaries tell."""

from collections.abc import Callable, Sequence

from auditor.certify.canary_lanes import groups
from auditor.certify.certification import Parameters, Separation, attempts_of, why_failed
from auditor.execution.executor import Executor
from auditor.model.lanes import Attempt, Lane

RunLanes = Callable[[str, Sequence[Lane]], list[list[Attempt]]]
_PHASE = "Checking that new sandboxes are new"


def used_channels(parameters: Parameters, executor: Executor, is_late: bool) -> list[str]:
    """Where one of the user's own sandboxes, which should have been new, held an earlier one's canary."""
    found: list[str] = []
    for group in (it for it in groups(parameters) if parameters.has_own_sandbox(it.machine)):
        executor.announce(_PHASE)
        planned = [group.by_provider(), *(group.late() if is_late else ())]
        found += group.leaks([it for lane in planned for it in attempts_of(executor, lane)])
    return list(dict.fromkeys(found))


def under_harbor(parameters: Parameters, run: RunLanes, most_tasks: int | None = None) -> Separation:
    suite = parameters.suite
    tried = [it for it in groups(parameters) if it.is_harbors][:most_tasks]
    if not (tried and suite.harbor):
        return Separation()
    results = run(_PHASE, [it.by_protocol() for it in tried])
    leaking = [
        (it, leaks) for it, attempts in zip(tried, results, strict=True) if (leaks := it.leaks(attempts))
    ]
    if not leaking:
        is_measured = not (suite.harbor.has_own_provider and any(map(why_failed, results)))
        has_more = suite.harbor.has_own_agent or suite.machines[tried[0].machine].outlives_machines
        return Separation(is_apart=is_measured and not has_more)
    # Each lane has mounts of its own. A volume that a task's compose file names may be anyone's, so every
    # task is tried; what the provider does shows on the first.
    used: list[str] = []
    mounts = {f"Mount {it.target}" for it in suite.machines[tried[0].machine].mounts}
    for group, _ in [it for it in leaking if not mounts.issuperset(it[1])][
        : 1 if suite.harbor.has_own_provider else None
    ]:
        used += group.leaks([it for lane in group.in_separate_jobs() for it in run(_PHASE, [lane])[0]])
    within = (label for _, leaks in leaking for label in leaks)
    return Separation(False, tuple(dict.fromkeys(within)), tuple(dict.fromkeys(used)))
