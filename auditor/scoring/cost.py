"""What machines cost: CPU is paid for as used, memory for as long as it is reserved."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_SECONDS_PER_HOUR = 3600


class Prices(NamedTuple):
    cpu_hour: float
    gib_hour: float


class MachineUse(NamedTuple):
    """What one attempt uses, and how many such attempts there are."""

    wall_seconds: float
    cpu_seconds: float
    memory_gib: float
    attempts: int = 1


def machine_cost(uses: Iterable[MachineUse], prices: Prices) -> float:
    """The total, in the currency of the prices."""
    costs = (
        use.attempts
        * (use.cpu_seconds * prices.cpu_hour + use.wall_seconds * use.memory_gib * prices.gib_hour)
        for use in uses
    )
    return math.fsum(costs) / _SECONDS_PER_HOUR
