"""What a suite does not pin, and what an attempt can be given in its place."""

from dataclasses import dataclass, fields, replace
from typing import Literal, Self, cast

from reports.document import ConditionName
from reports.wording import listed, plural

UTC, WEST, EAST = "UTC0", "PST8PDT", "ACST-9:30"
"""These forms need no time zone files in the image."""


@dataclass(frozen=True)
class Conditions:
    """None leaves a condition as it is."""

    clock: int | None = None
    """How many days on, or back."""
    time_zone: str | None = None
    cpu_count: int | None = None
    """The CPUs that the task sees. 0 is the true number."""
    cpu_speed: float | None = None
    """A share of the CPU time that the machine's limit allows."""
    hash_seed: int | None = None
    network: Literal["none"] | None = None

    @property
    def names(self) -> list[ConditionName]:
        """Of those that are set."""
        names = (cast(ConditionName, field.name) for field in fields(self))
        return [name for name in names if getattr(self, name) is not None]

    def only(self, *names: ConditionName) -> Self:
        return type(self)(**{name: getattr(self, name) for name in names})

    def taking(self, name: ConditionName, other: Self) -> Self:
        """With the other's value for this one condition."""
        return replace(self, **{name: getattr(other, name)})

    def control(self) -> Self:
        """Today and this host, shown by the same means, so that a fault of those means shows here too."""
        return type(self)(
            clock=None if self.clock is None else 0, cpu_count=None if self.cpu_count is None else 0
        )

    def in_words(self, *names: ConditionName) -> str:
        """These conditions, or else all that are set."""
        days, count, seed = self.clock or 0, self.cpu_count, self.hash_seed
        moved = f"the clock {plural(abs(days), 'day')} {'on' if days > 0 else 'back'}"
        phrases: dict[ConditionName, str] = {
            "clock": moved if days else "today's date",
            "time_zone": f"TZ={self.time_zone}" if self.time_zone else "this host's time zone",
            "cpu_count": f"{plural(count, 'CPU')} in sight" if count else "this host's number of CPUs",
            "cpu_speed": "half the CPU time" if self.cpu_speed else "the usual CPU time",
            "hash_seed": "a random hash seed" if seed is None else f"PYTHONHASHSEED={seed}",
            "network": "no network" if self.network else "the network open",
        }
        changed = [phrases[name] for name in names or self.names]
        return f"with {listed(changed, len(phrases)) if changed else 'nothing changed'}"


UNCHANGED = Conditions()
