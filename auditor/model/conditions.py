"""What a suite does not pin, and what an attempt can be given in its place."""

from dataclasses import dataclass, fields, replace
from typing import Literal, Self, cast

from reports.document import ConditionName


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


UNCHANGED = Conditions()
