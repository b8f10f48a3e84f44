"""Process trees that hold no port."""

from dataclasses import replace

from probes.leftovers import CapturePair, Diff, Kind, Leftover, running

KIND: Kind = "process"
KERNEL_FILES: tuple[str, ...] = ()


def compare(change: CapturePair) -> Diff:
    return compare_running(change, KIND)


def compare_running(change: CapturePair, kind: Kind) -> Diff:
    """The process trees of one kind that have started or ended."""
    before, after = change.before.activity, change.after.activity
    old_pids = {process.pid for process in before.processes}
    old_ports = {port.name for port in before.ports}
    result = Diff([], [])
    now = [leftover for leftover in running(after) if leftover.kind == kind]
    for leftover in now:
        new_tree = leftover.pids and old_pids.isdisjoint(leftover.pids)
        new_port = kind == "port" and not old_ports >= {leftover.name, *leftover.other_ports}
        if new_tree or new_port:
            result.left.append(leftover)
    native = {leftover.key for leftover in running(change.native)}
    still_there = {leftover.key for leftover in now}
    for leftover in running(before):
        if leftover.kind != kind or leftover.key in still_there:
            continue
        if leftover.key in native:
            result.left.append(replace(leftover, change="stopped", pids=()))
        else:
            result.cleared.append(leftover.key)
    return result


def describe(leftover: Leftover, name: str) -> str:
    if leftover.change == "stopped":
        return f"stopped the process {name}"
    return f"left the process `{name}` running"


def clean_up(leftover: Leftover, name: str) -> str:
    return f"start {name} again" if leftover.change == "stopped" else f"stop `{name}`"


def removal_script(leftover: Leftover) -> str:
    return ""
