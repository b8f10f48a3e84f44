"""Paths that differ from the snapshot, and that belong to no package or socket."""

from probes.files import Entry, describe_change
from probes.leftovers import TOUCHED, CapturePair, Diff, Kind, Leftover, MachineTimes

KIND: Kind = "file"
KERNEL_FILES: tuple[str, ...] = ()


def compare(change: CapturePair) -> Diff:
    result = Diff([], [])
    for path in sorted(change.paths):
        before, after = change.paths[path]
        if path not in change.after.files:
            result.cleared.append(f"file:{path}")
        elif leftover := _leftover(path, change.after.files[path].base, before, after, change.times):
            result.left.append(leftover)
    return result


def _leftover(
    path: str, base: Entry | None, before: Entry | None, after: Entry | None, times: MachineTimes
) -> Leftover | None:
    has_new_time = after is not None and after.is_timed and not (base and base.has_time_of(after))
    has_clock_time = has_new_time and after is not None and times.is_from_a_write(after)
    set_time = after.mtime_ns if after and has_new_time and not has_clock_time else None
    if before == after and after and after.type == "folder" and set_time is None:
        return None  # only its children changed
    if after == base:
        words = TOUCHED if set_time is None else "time"
    else:
        # A task that writes an earlier task's leftover again, with equal bytes, has left it too.
        words = describe_change(base if before == after else before, after)
    return Leftover(
        "file", path, words, files=((path, after),), set_mtime_ns=set_time, has_clock_time=has_clock_time
    )


def describe(leftover: Leftover, name: str) -> str:
    if leftover.change == "added":
        entry = leftover.files[0][1] if leftover.files else None  # a collision's path comes from traces
        return f"left the {entry.type if entry else 'file'} {name}"
    if leftover.change == "removed":
        return f"removed {name}"
    if leftover.change in (TOUCHED, "time"):
        return f"changed the modification time of {name}"
    return f"changed the {' and '.join(leftover.change.rsplit(', ', 1))} of {name}"


def clean_up(leftover: Leftover, name: str) -> str:
    if leftover.change in (TOUCHED, "time"):
        return f"restore the modification time of {name}"
    return f"delete {name}" if leftover.change == "added" else f"restore {name}"


def removal_script(leftover: Leftover) -> str:
    return ""
