"""System V shared memory, semaphores and message queues, and POSIX message queues."""

from collections.abc import Iterator
from shlex import quote

from probes.leftovers import Activity, CapturePair, Diff, Kind, Leftover

KIND: Kind = "ipc"
KERNEL_FILES: tuple[str, ...] = ("/proc/sysvipc/*", "/dev/mqueue/*", "/dev/mqueue/.*")

_NOUNS = {"shm": "shared memory", "sem": "semaphores", "msg": "message queue", "mqueue": "message queue"}
_IPCRM_OPTIONS = {"shm": "-m", "sem": "-s", "msg": "-q"}
_MARKED_FOR_REMOVAL = 0o1000

Row = dict[str, str]


def _rows(activity: Activity) -> Iterator[tuple[str, Row]]:
    """Each object's name, and what the kernel says of it."""
    for path, text in activity.kernel_files.items():
        folder, _, name = path.rpartition("/")
        if folder == "/dev/mqueue":
            yield f"mqueue:/{name}", {"cbytes": text.partition(" ")[0].removeprefix("QSIZE:")}
        elif folder == "/proc/sysvipc" and name in _IPCRM_OPTIONS and text.strip():
            columns, *lines = map(str.split, text.strip().splitlines())
            for line in lines:
                row = dict(zip(["key", "id", *columns[2:]], line, strict=False))
                # Such a segment ends with the last process that has it attached.
                if name == "shm" and int(row["perms"], 8) & _MARKED_FOR_REMOVAL:
                    continue
                if row.get("nattch", "0") != "0":  # every fork of its holder would change the rest
                    row = {column: row[column] for column in ("key", "id", "perms", "size")}
                row = {column: value for column, value in row.items() if column not in ("rss", "swap")}
                key = int(row["key"]) & 0xFFFFFFFF
                yield f"{name}:{f'0x{key:08x}' if key else 'private'}", row


def _objects(activity: Activity) -> dict[str, list[Row]]:
    """By name. All those of one sort that have no key share a name."""
    found: dict[str, list[Row]] = {}
    for name, row in _rows(activity):
        found.setdefault(name, []).append(row)
    return found


def compare(change: CapturePair) -> Diff:
    before, after, native = map(_objects, (change.before.activity, change.after.activity, change.native))
    result = Diff([], [])
    for name in sorted(before.keys() | after.keys()):
        rows = after.get(name, [])
        if rows == before.get(name):
            continue
        if rows == native.get(name, []):
            result.cleared.append(f"{KIND}:{name}")
            continue
        words = "removed" if not rows else "changed" if name in before else "added"
        state = [" ".join(row.get(part, "") for part in ("perms", "size", "nsems", "cbytes")) for row in rows]
        old_ids = {row.get("id") for row in before.get(name, ())}
        new_ids = tuple(int(row["id"]) for row in rows if "id" in row and row["id"] not in old_ids)
        result.left.append(Leftover(KIND, name, words, state=tuple(sorted(state)), handles=new_ids))
    return result


def _noun(leftover: Leftover) -> str:
    return _NOUNS[leftover.name.partition(":")[0]]


def describe(leftover: Leftover, name: str) -> str:
    return f"{'left' if leftover.change == 'added' else leftover.change} the {_noun(leftover)} {name}"


def clean_up(leftover: Leftover, name: str) -> str:
    return f"{'remove' if leftover.change == 'added' else 'restore'} the {_noun(leftover)} {name}"


def removal_script(leftover: Leftover) -> str:
    sort, _, name = leftover.name.partition(":")
    if sort == "mqueue":
        return f"rm -f {quote(f'/dev/mqueue{name}')}" if leftover.change == "added" else ""
    return "\n".join(f"ipcrm {_IPCRM_OPTIONS[sort]} {number}" for number in leftover.handles)
