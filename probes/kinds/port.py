"""Process trees that hold a port, with the files of their Unix sockets, and ports in TIME_WAIT."""

from dataclasses import replace

from probes.kinds.process import compare_running
from probes.leftovers import CapturePair, Diff, Kind, Leftover

KIND: Kind = "port"
KERNEL_FILES: tuple[str, ...] = ()


def compare(change: CapturePair) -> Diff:
    left, cleared = compare_running(change, KIND)
    return Diff([_with_sockets(leftover, change) for leftover in left], cleared)


def _with_sockets(leftover: Leftover, change: CapturePair) -> Leftover:
    if leftover.change == "stopped":
        return leftover
    sockets = [name.removeprefix("unix:") for name in (leftover.name, *leftover.other_ports)]
    files = tuple((path, change.paths.pop(path)[1]) for path in sockets if path in change.paths)
    return replace(leftover, files=files)


def describe(leftover: Leftover, name: str) -> str:
    if leftover.change == "stopped":
        return f"stopped the listener on {name}"
    return f"left {name} in TIME_WAIT" if leftover.change == "closing" else f"left a listener on {name}"


def clean_up(leftover: Leftover, name: str) -> str:
    if leftover.change == "stopped":
        return f"start {name} again"
    if leftover.change == "closing":
        return f"let the target bind {name} with SO_REUSEADDR"
    # A socket's file outlives its process. It stops the next bind, and makes the server seem to be there.
    ending = " and delete its socket file" if leftover.files else ""
    return f"stop the process that holds {name}{ending}"


def removal_script(leftover: Leftover) -> str:
    return ""
