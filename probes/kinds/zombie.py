"""Processes that ended with nobody to wait for them.

Our first process reaps them, but a container whose PID 1 is `sleep` keeps each one, with its pid.
"""

from probes.leftovers import CapturePair, Diff, Kind, Leftover

KIND: Kind = "zombie"
KERNEL_FILES: tuple[str, ...] = ()


def compare(change: CapturePair) -> Diff:
    new = set(change.after.activity.zombies).difference(change.before.activity.zombies)
    names = sorted({zombie.name for zombie in new})
    return Diff([Leftover(KIND, name, "exited", is_listed_only=True) for name in names], [])


def describe(leftover: Leftover, name: str) -> str:
    return f"left a zombie ({name})"


def clean_up(leftover: Leftover, name: str) -> str:
    return "give the container an init, as `docker run --init` does"


def removal_script(leftover: Leftover) -> str:
    return ""
