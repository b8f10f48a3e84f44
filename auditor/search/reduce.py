"""Delta debugging: from much that flips a target to the little that is needed."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from auditor.analysis.conditions import Beside
from auditor.analysis.evidence import Observation, Version, mask_of
from auditor.search.trials import Bar, Trials

Part = TypeVar("Part")


class TooMany(Exception):
    """More parts are needed than the caller has a use for."""


def shrink(parts: Sequence[Part], flips: Callable[[list[Part]], bool], most: int | None = None) -> list[Part]:
    """A minimal sublist that still flips, given that the whole does. Earlier parts are preferred."""
    found: set[int] = set()

    def test(places: list[int]) -> bool:
        return flips([parts[place] for place in sorted(places)])

    def needed(places: list[int], given: list[int]) -> list[int]:
        if len(places) <= 1:
            found.update(places)
            if most is not None and len(found) > most:
                raise TooMany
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


def narrow(
    trials: Trials, versions: list[Version], flips: Callable[[list[Version]], bool], clues: str
) -> list[Version]:
    """Try likely parts of a state first. `clues` is the target's scripts and output."""
    with trials.context.lock:
        uncleared = trials.evidence.uncleared(trials.target)
        known = {key for proof in trials.context.proofs() for key in proof.carrier_keys}
    words = set(re.findall(r"[\w.@+-]+", clues)) | set(re.findall(r"\w+", clues))
    guesses: list[Callable[[Version], object]] = [
        lambda it: uncleared >> it.number & 1,
        lambda it: re.split("[/:]", it.leftover.name)[-1] in words,
        lambda it: it.key in known,
        lambda it: it.leftover.saved,
    ]
    for guess in guesses:
        fewer = list(filter(guess, versions))
        if 0 < len(fewer) < len(versions) and flips(fewer):
            versions = fewer
    return versions


def by_maker(versions: Sequence[Version], target: str) -> dict[Observation, list[Version]]:
    """Those that are simplest to leave again come first."""
    groups: dict[Observation, list[Version]] = {}
    for version in versions:
        groups.setdefault(version.simplest_maker(target), []).append(version)
    order = sorted(groups, key=lambda it: (not it.is_alone, it.task == target, it.is_restored, it.position))
    return {maker: groups[maker] for maker in order}


def needed_versions(trials: Trials, state: int, bar: Bar, clues: str) -> list[Version]:
    """Of a restored state that flips the target: what the fewest attempts left that still does."""

    def flips(some: Sequence[Version]) -> bool:
        return trials.flips(Beside(mask_of(some)), bar)

    versions = trials.evidence.unmask(state)
    if len(by_maker(versions, trials.target)) > 1:
        versions = narrow(trials, versions, flips, clues)
    groups = list(by_maker(versions, trials.target).values())
    return [
        it
        for group in shrink(groups, lambda some: flips([it for part in some for it in part]))
        for it in group
    ]
