"""The channel table: which canaries were still there after the harness had moved on to the next task."""

from collections.abc import Collection, Iterable, Mapping

from reports.document import Channel

PLANT_TASK, LOOK_TASK = "audit-canary-1-plant", "audit-canary-2-look"
"""What `audit canaries` calls its tasks. Their rewards are named by one of these prefixes and a channel."""
SEEN, UNUSABLE = "seen:", "unusable:"

MOUNT = "mount:"
LABELS = {
    "workdir": "Workdir",
    "ignored": "Ignored files",
    "git": ".git",
    "home": "Home dot-files",
    "cache": "~/.cache",
    "tmp": "/tmp",
    "var-tmp": "/var/tmp",
    "shm": "/dev/shm",
    "etc": "/etc",
    "packages": "Packages",
    "processes": "Processes",
    "ports": "Ports",
}


def channel_table(
    control: Mapping[str, str],
    unusable: Collection[str],
    later: Mapping[str, str],
    is_searched: bool,
    mounts: Iterable[str] = (),
) -> list[Channel]:
    """Give one row for each channel.

    `control` says where each channel's canary was seen before the harness moved on, and `later` after it.
    """
    named = [*(MOUNT + mount for mount in mounts), *control, *unusable, *later]
    rows = {}
    for name in dict.fromkeys([*LABELS, *sorted(name for name in named if name.startswith(MOUNT))]):
        label = LABELS.get(name) or f"Mount {name.removeprefix(MOUNT)}"
        row = rows[name] = Channel(name=name, label=label, status="unknown")
        if name in later:
            row.status, row.detail = "leaks", later[name]
        elif name not in control and name in unusable:
            row.status, row.detail = "unusable", "The agent's user may not write there."
        elif name not in control:
            row.detail = "No canary was seen there, even with nothing reset."
        elif not is_searched:
            row.detail = "Its canary was planted, but no search for it finished afterwards."
        else:
            row.status, row.detail = "cleared", control[name]
    if rows["ports"].status == "unknown" and rows["processes"].status == "cleared":
        rows["ports"].status = "cleared"
        rows["ports"].detail = "No port could be opened, but no process survives to hold one."
    return list(rows.values())
