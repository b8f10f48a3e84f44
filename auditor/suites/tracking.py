"""How a reader lets its caller show progress."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

_Tracked = TypeVar("_Tracked")


class Track(Protocol):
    def __call__(self, items: Sequence[_Tracked], label: str) -> Iterable[_Tracked]:
        """Gives the same items back, and may show how many have been taken."""


def untracked(items: Sequence[_Tracked], label: str) -> Iterable[_Tracked]:
    return items
