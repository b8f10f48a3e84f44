"""Delta debugging: from a state that flips a target to the few leftovers or tasks that are needed."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from auditor.analysis.pool import Origin, Pool, Version, best_origin
from probes.files import parents

Part = TypeVar("Part")


def shrink(parts: Sequence[Part], flips: Callable[[list[Part]], bool]) -> list[Part]:
    """A minimal sublist that still flips, given that the whole does. Earlier parts are preferred."""

    def test(places: list[int]) -> bool:
        return flips([parts[place] for place in sorted(places)])

    def needed(places: list[int], given: list[int]) -> list[int]:
        if len(places) <= 1:
            return places
        first, second = places[: len(places) // 2], places[len(places) // 2 :]
        for half in (first, second):
            if test(given + half):
                return needed(half, given)
        from_first = needed(first, given + second)
        return from_first + needed(second, given + from_first)

    kept = needed(list(range(len(parts))), [])
    # A run that noise kept from flipping leaves a bystander in.
    for place in list(kept):
        if len(kept) > 1 and test([other for other in kept if other != place]):
            kept.remove(place)
    return [parts[place] for place in kept]


def _specific_first(version: Version) -> tuple[bool, bool, int]:
    """A file brings its folder, and a folder's removal takes its files: try the lesser change first."""
    leftover = version.leftover
    depth = leftover.name.count("/") if leftover.kind == "file" else 0
    return leftover.change != "closing", not leftover.saved, -depth if leftover.change == "removed" else depth


def _mentioned(versions: Sequence[Version], text: str) -> list[Version]:
    words = set(re.findall(r"[\w.@+-]+", text)) | set(re.findall(r"\w+", text))
    return [it for it in versions if re.split("[/:]", it.leftover.name)[-1] in words]


def _one_attempt_per_task(versions: Sequence[Version], target: str) -> list[Version]:
    chosen: dict[str, Origin] = {}
    origins = sorted(
        {best_origin(it, target) for it in versions}, key=lambda it: (not it.is_alone, it.number)
    )
    for origin in origins:
        chosen.setdefault(origin.task, origin)
    return [it for it in versions if any(chosen.get(origin.task) is origin for origin in it.origins)]


def find_carriers(
    pool: Pool,
    target: str,
    state: Sequence[Version],
    flips: Callable[[list[Version]], bool],
    known_carriers: Collection[Version],
    clues: str,
) -> list[Version]:
    """`clues` is the target's scripts and output. Guesses only choose what is tried first."""
    guesses: list[Callable[[list[Version]], list[Version]]] = [
        lambda versions: _mentioned(versions, clues),
        lambda versions: [it for it in versions if it in known_carriers],
        lambda versions: [it for it in versions if it.leftover.saved],
        lambda versions: _one_attempt_per_task(versions, target),
    ]
    suspects = list(state)
    for guess in guesses:
        fewer = guess(suspects)
        if 0 < len(fewer) < len(suspects) and flips(fewer):
            suspects = fewer

    groups: dict[Origin, list[Version]] = {}
    for version in suspects:
        groups.setdefault(best_origin(version, target), []).append(version)
    order = sorted(
        groups, key=lambda it: (not it.is_alone, it.task == target, it.history.position, it.number)
    )
    origins = shrink(order, lambda some: flips([it for origin in some for it in groups[origin]]))
    carriers = shrink(sorted((it for origin in origins for it in groups[origin]), key=_specific_first), flips)

    by_key = {version.key: version for version in state}
    for carrier in list(carriers):
        if carrier.leftover.kind == "file" and carrier.leftover.change == "added":
            above = [by_key.get(f"file:{folder}") for folder in reversed(parents(carrier.leftover.name))]
            rest = [it for it in carriers if it is not carrier]
            if folder := next((it for it in above if it and it not in rest and flips([*rest, it])), None):
                carriers = [*rest, folder]
    return carriers


def find_carriers_by_taking_away(
    versions: Sequence[Version], flips: Callable[[list[Version]], bool]
) -> list[Version]:
    """Where the sources really run each time. Empty if the probes do not see the carrier."""
    if flips([]):
        return [it for it in versions if it.leftover.change in ("closing", "stopped")]
    return shrink(sorted(versions, key=_specific_first), flips) if versions and flips(list(versions)) else []
