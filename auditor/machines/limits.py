"""Compare the limits that a machine really has with those that the suite asked for."""

from collections.abc import Mapping
from math import isclose

from reports.document import Limit

MOST_PROCESSES = 4096
"""The limit where the suite sets none, so that a fork bomb cannot use up the host's pids."""


def read_back(limits: Mapping[str, float], in_force: Mapping[str, float], why_not: str) -> dict[str, Limit]:
    found = {}
    for name, asked in limits.items():
        actual = in_force.get(name)
        # The kernel rounds to pages and periods, and a filesystem keeps some room for itself.
        enforced = actual is not None and isclose(actual, asked, rel_tol=0.15 if name == "disk" else 0.02)
        detail = f"read back as {actual:.12g}" if actual else why_not
        found[name] = Limit(asked=asked, enforced=enforced, detail=detail)
    return found
