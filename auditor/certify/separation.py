"""Whether trials can meet at all, where their runner makes their machines. Canaries tell."""

from collections.abc import Iterator

from auditor.certify.canary_lanes import CanaryLanes, groups
from auditor.certify.certification import Certification, Parameters, Separation, count_runs, why_failed
from auditor.model.lanes import Lane


def _tried(parameters: Parameters, most_tasks: int | None) -> list[CanaryLanes]:
    return [group for group in groups(parameters) if group.runs_as_trials][:most_tasks]


def _leaks_within_a_job(certification: Certification, group: CanaryLanes) -> list[str]:
    return group.leaks(certification.attempts(group.by_protocol()))


def _tried_between_jobs(certification: Certification, tried: list[CanaryLanes]) -> list[CanaryLanes]:
    """Each job has mounts of its own, so only a leak elsewhere can reach the next job."""
    leaking = [
        group
        for group in tried
        if not group.mount_labels.issuperset(_leaks_within_a_job(certification, group))
    ]
    # What a provider does shows on the first task. A volume that a task's compose file names may be anyone's.
    if leaking and certification.parameters.runner(leaking[0].machine).may_reuse_machines:
        return leaking[:1]
    return leaking


def plan(certification: Certification, most_tasks: int | None = None) -> list[Lane]:
    tried = _tried(certification.parameters, most_tasks)
    if lanes := certification.pending(group.by_protocol() for group in tried):
        return lanes
    # Each job must have ended before the next one looks for its canaries.
    jobs = (lane for group in _tried_between_jobs(certification, tried) for lane in group.in_separate_jobs())
    return certification.pending(jobs)[:1]


def most_further(parameters: Parameters) -> int:
    """Beyond the lanes that `isolation` needs anyway."""
    return sum(count_runs(group.in_separate_jobs()) for group in _tried(parameters, None))


def judge(certification: Certification, most_tasks: int | None = None) -> Separation:
    parameters = certification.parameters
    tried = _tried(parameters, most_tasks)
    within = [label for group in tried for label in _leaks_within_a_job(certification, group)]
    between = []
    for group in _tried_between_jobs(certification, tried):
        between += group.leaks(
            [attempt for lane in group.in_separate_jobs() for attempt in certification.attempts(lane)]
        )
    is_apart = not within and all(_shows_separation(certification, group) for group in tried)
    return Separation(is_apart, tuple(dict.fromkeys(within)), tuple(dict.fromkeys(between)))


def _shows_separation(certification: Certification, group: CanaryLanes) -> bool:
    """That no canary was found means nothing unless each was planted, seen by its control and looked for."""
    parameters, attempts = certification.parameters, certification.attempts(group.by_protocol())
    if why_failed(attempts) or any(row.status == "unknown" for row in group.table(attempts)):
        return False
    spec = parameters.suite.machines[group.machine]
    return not (spec.outlives_machines or parameters.runner(group.machine).may_keep_state)


def unmeasured(certification: Certification) -> Iterator[tuple[Lane, str]]:
    """Each lane in which canaries could not be planted or looked for, with the reason."""
    for lane, attempts in certification.results.items():
        if why := why_failed(attempts):
            yield lane, why
    for group in groups(certification.parameters):
        for lane in group.on_new_sandboxes(is_late=False):
            searches = certification.results.get(lane)
            if searches and all(row.status in ("unknown", "unusable") for row in group.table(searches)):
                yield lane, "No canary was seen even in the sandbox where it was planted."
