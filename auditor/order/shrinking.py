"""Delta debugging: from much that flips a target to the little that is needed."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Part = TypeVar("Part")


class TooMany(Exception):
    """More parts are needed than the caller has a use for."""


def halve(parts: Sequence[Part], suffices: Callable[[list[Part]], bool]) -> list[Part]:
    """Keep one half for as long as one suffices, given that the whole does."""
    kept = list(parts)
    while len(kept) > 1:
        halves = kept[: len(kept) // 2], kept[len(kept) // 2 :]
        if (half := next(filter(suffices, halves), None)) is None:
            break
        kept = half
    return kept


def shrink(parts: Sequence[Part], suffices: Callable[[list[Part]], bool], most: int) -> list[Part]:
    """A least sublist that suffices, given that the whole does. Earlier parts are preferred."""
    found: set[int] = set()

    def test(places: list[int]) -> bool:
        return suffices([parts[place] for place in sorted(places)])

    def needed(places: list[int], given: list[int]) -> list[int]:
        places = halve(places, lambda half: test(given + half))
        if len(places) <= 1:
            found.update(places)
            if len(found) > most:
                raise TooMany
            return places
        first, second = places[: len(places) // 2], places[len(places) // 2 :]
        from_first = needed(first, given + second)
        return from_first + needed(second, given + from_first)

    kept = needed(list(range(len(parts))), [])
    # A run that noise kept from flipping leaves a bystander in.
    for place in list(kept):
        if len(kept) > 1 and test([other for other in kept if other != place]):
            kept.remove(place)
    return [parts[place] for place in kept]
