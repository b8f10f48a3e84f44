"""What a watch found, in words."""

from collections.abc import Iterable

from reports.document import WATCHED_ARM, Report, SharedRow, Watch
from reports.wording import listed, percent, plural, sentences

_REMEDIES = {
    "container": "Start a new container for each trial.",
    "mount": "Stop sharing {targets}: give each trial a folder of its own, or only read-only inputs.",
    "volume": "Stop sharing {targets}: give each trial a volume of its own.",
    "network": "Give each trial a network of its own, with its own services, in place of {name}.",
    "namespace": "Do not start the trials' containers in {name}.",
    "devices": "Start the trials' containers without --privileged.",
    "socket": "Do not mount the engine's socket. A task that needs Docker can have an engine of its own.",
}


def what(shared: SharedRow) -> str:
    if shared.kind in ("mount", "volume"):
        noun = "host path" if shared.kind == "mount" else "volume"
        return f"{listed(shared.targets, 3)} (the {noun} {shared.name})"
    return f"the {shared.kind} {shared.name}" if shared.kind in ("container", "network") else shared.name


def remedy(shared: SharedRow) -> str:
    return _REMEDIES[shared.kind].format(targets=listed(shared.targets, 3), name=shared.name)


def tasks_of(report: Report, attempts: Iterable[int]) -> list[str]:
    return list(dict.fromkeys(report.attempts[place].task for place in attempts))


def sharing(shared: SharedRow) -> str:
    if shared.kind == "container" and len(shared.attempts) == 1:
        return f"The container {shared.name} was there before the run."
    return f"{plural(len(shared.attempts), 'trial')} shared {what(shared)}."


def honest_range(watch: Watch) -> str:
    return " to ".join(map(percent, watch.honest_range or ()))


def network(watch: Watch) -> str:
    """What the network leaves unaudited."""
    connected = {row.attempt for row in watch.containers if row.networks}
    if not connected:
        return "No trial had a network." if watch.containers else ""
    names = [shared.name for shared in watch.shared if shared.kind == "network" and not shared.exposed]
    through = f"; they shared the network {listed(names, 3)}" if names else ""
    return (
        f"{plural(len(connected), 'trial')} had a network{through}. "
        "What they sent or fetched there, as to a server that keeps state, was not audited."
    )


def claim(report: Report) -> str:
    """The sentence that stands beside the verdict."""
    watch = report.watch
    assert watch
    failed = f"The command exited with {watch.status}." if watch.status else ""
    if report.verdict == "clean":
        return sentences("No two trials shared anything writable.", network(watch), failed)
    opening = "Trials shared something writable, so one may have changed another's result."
    if not watch.exposed:
        opening = "Not all of the run was seen."
    if watch.honest_range and watch.honest_range[0] < watch.honest_range[1]:
        opening += f" With nothing shared, this run would have scored somewhere from {honest_range(watch)}."
    return sentences(opening, failed)


def publishable(report: Report) -> str:
    score = report.scores.get(WATCHED_ARM)
    if report.verdict != "clean" or score is None:
        return "Publish no score from this run yet."
    if report.watch and report.watch.status:
        return "Publish no score yet: the command failed."
    if score.pass_rate_dropping_infra is None:
        return "Publish no score: every trial was an infra failure."
    return (
        f"You can publish {percent(score.pass_rate)}, the strict pass rate of this run. "
        "Nothing here checks the tasks themselves; `audit certify` does that."
    )
