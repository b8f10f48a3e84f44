"""What trials had in common, and which of them another could have reached through it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import PurePosixPath
from typing import NamedTuple

import networkx as nx

from auditor.watch.journal import Container, ContainerMount, Seen
from auditor.watch.trials import WatchedTrial
from reports.document import SharedKind

_DEFAULT_NETWORKS = ("bridge", "podman")


class _Use(NamedTuple):
    trial: WatchedTrial
    start: float
    end: float
    writes: bool = True


@dataclass
class SharedByTrials:
    kind: SharedKind
    name: str
    trials: set[WatchedTrial] = field(default_factory=set)
    exposed: set[WatchedTrial] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    """Where a mount or a volume lies in the containers."""


Rule = Callable[[Sequence[_Use]], set[WatchedTrial]]


def _after_a_writer(uses: Sequence[_Use]) -> set[WatchedTrial]:
    """For what keeps its state. The two earliest writers are enough, as one of them is another trial."""
    first: dict[WatchedTrial, float] = {}
    for use in sorted((use for use in uses if use.writes), key=lambda use: use.start):
        first.setdefault(use.trial, use.start)
        if len(first) == 2:
            break
    return {
        use.trial for use in uses for writer, at in first.items() if writer is not use.trial and at <= use.end
    }


def _at_the_same_time(uses: Sequence[_Use]) -> set[WatchedTrial]:
    """For what keeps nothing of a container that has ended."""
    exposed: set[WatchedTrial] = set()
    running: list[_Use] = []
    for use in sorted(uses, key=lambda use: use.start):
        running = [other for other in running if other.end >= use.start]
        if others := {other.trial for other in running} - {use.trial}:
            exposed |= {use.trial, *others}
        running.append(use)
    return exposed


def _nobody(uses: Sequence[_Use]) -> set[WatchedTrial]:
    return set()


def shared_by(trials: Sequence[WatchedTrial], seen: Seen) -> list[SharedByTrials]:
    """Those that expose most trials come first."""
    # An end or a start that we did not see is taken to be as late, or as early, as can be.
    uses = [
        (container, _Use(trial, container.started or container.first_seen, container.ended or inf))
        for trial in trials
        for container in trial.containers
        if container.started or not container.ended
    ]
    found = [
        *_containers(uses),
        *_mounts(uses),
        *_namespaces(uses, seen),
        *_networks(uses, seen),
        *_host(uses),
    ]
    for shared in found:
        shared.exposed |= {rival for trial in shared.exposed for rival in trial.rivals}
        shared.trials |= shared.exposed
    return sorted(found, key=lambda shared: (-len(shared.exposed), shared.kind, shared.name))


Uses = Sequence[tuple[Container, _Use]]


def _if_shared(kind: SharedKind, name: str, uses: Sequence[_Use], rule: Rule) -> Iterator[SharedByTrials]:
    trials = {use.trial for use in uses}
    if len(trials) > 1 and any(use.writes for use in uses):
        yield SharedByTrials(kind, name, trials, rule(uses))


def _containers(uses: Uses) -> Iterator[SharedByTrials]:
    users = defaultdict(set)
    for container, use in uses:
        users[container.id].add(use.trial)
    for container in {container.id: container for container, _ in uses}.values():
        if len(trials := users[container.id]) > 1 or container.is_older:
            yield SharedByTrials("container", container.name, trials, set(trials))


def _mounts(uses: Uses) -> Iterator[SharedByTrials]:
    """Whoever has a folder has all beneath it. Each is named by the highest folder that anybody had."""
    by_source: dict[tuple[PurePosixPath, int], list[tuple[ContainerMount, _Use]]] = defaultdict(list)
    for container, use in uses:
        for mount in container.settings.mounts if container.settings else ():
            if not (mount.is_engine_socket and mount.source.endswith(".sock")):
                key = PurePosixPath(mount.source), mount.generation
                by_source[key].append((mount, use._replace(writes=mount.is_writable)))
    found: dict[str, SharedByTrials] = {}
    for (source, _), own in by_source.items():
        above = [pair for parent in reversed(source.parents) for pair in by_source.get((parent, 0), ())]
        top = [*above, *own][0][0]
        for part in _if_shared("mount", "", [use for _, use in (*above, *own)], _after_a_writer):
            name = top.volume or top.source
            whole = found.setdefault(name, SharedByTrials("volume" if top.volume else "mount", name))
            whole.trials |= part.trials
            whole.exposed |= part.exposed
            whole.targets |= {mount.target for mount, _ in above or own}
    yield from found.values()


def _namespaces(uses: Uses, seen: Seen) -> Iterator[SharedByTrials]:
    """Those that a container takes from the host or from another container."""
    ids = {name: own.id for own in seen.containers.values() for name in (own.name, own.id, own.id[:12])}
    users: dict[tuple[str, str], list[_Use]] = defaultdict(list)
    for container, use in uses:
        for space, mode in container.settings.namespaces.items() if container.settings else ():
            other = mode.removeprefix("container:")
            owner = ids.get(other, other) if mode == "host" or other != mode else container.id
            users[space, owner].append(use)
    for (space, owner), own in users.items():
        if owner == "host":
            # The host's shared memory outlives a container, and its ports and processes do not.
            rule = _after_a_writer if space == "ipc" else _at_the_same_time
            yield from _if_shared(
                "network" if space == "network" else "namespace", _of_host(space), own, rule
            )
        elif len({id(use.trial.containers[0]) for use in own}) > 1:  # or it is a reused container's own
            yield from _if_shared(
                "namespace", f"the {space} namespace of one container", own, _after_a_writer
            )


def _of_host(space: str) -> str:
    return "host" if space == "network" else f"the host's {space} namespace"


def _networks(uses: Uses, seen: Seen) -> Iterator[SharedByTrials]:
    """A container that is no trial's can keep state for those on its network, and join two networks."""
    users = defaultdict(list)
    for container, use in uses:
        users[container.id].append(use)
    links: nx.Graph[str] = nx.Graph()
    members: dict[str, list[_Use]] = defaultdict(list)
    default: list[_Use] = []
    names = {}
    for joined in seen.joined:
        if joined.name in _DEFAULT_NETWORKS:
            default += users.get(joined.container, ())
        elif joined.name not in ("host", "none"):
            names[joined.network] = joined.name
            members[joined.network] += users.get(joined.container, ())
            links.add_edge(joined.network, joined.network if joined.container in users else joined.container)
    yield from _if_shared("network", _DEFAULT_NETWORKS[0], default, _nobody)
    for part in nx.connected_components(links):
        networks = sorted(network for network in part if members.get(network))
        own = [use for network in networks for use in members[network]]
        rule = _after_a_writer if part - names.keys() else _at_the_same_time
        yield from _if_shared("network", ", ".join(sorted(names[network] for network in networks)), own, rule)


def _host(uses: Uses) -> Iterator[SharedByTrials]:
    known = [(container.settings, use) for container, use in uses if container.settings]
    privileged = [use for settings, use in known if settings.is_privileged]
    yield from _if_shared("devices", "the host's devices", privileged, _after_a_writer)
    # Through the engine, one trial can enter every other, and leave what it likes for a later one.
    everyone = {use.trial for _, use in uses}
    sockets = {mount.target for settings, _ in known for mount in settings.mounts if mount.is_engine_socket}
    if sockets and len(everyone) > 1:
        yield SharedByTrials("socket", "the engine's socket", everyone, set(everyone), sockets)
