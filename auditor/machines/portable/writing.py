"""Write files with the shell's own `printf`: no fork for a file, and no need of `tar`."""

import os
from collections.abc import Iterator, Sequence
from shlex import quote

from auditor.machines.portable.shell import Shell, batches, words
from probes.files import Entry, Placement

_CHUNK, _MOST_PER_REQUEST = 16 << 10, 2 << 20
_ESCAPES = ((b"\\", b"\\\\"), (b"%", b"%%"), (b"'", b"\\047"), (b"\0", b"\\000"))

# A file is rewritten in place where possible, so that a daemon that holds it open still sees it.
_FUNCTIONS = """
above() { [ -d "${1%/*}/" ] || { above "${1%/*}"; rm -f "${1%/*}"; mkdir "${1%/*}"; }; }
remove() { if [ -e "$1" ] || [ -h "$1" ]; then rm -rf "$1"; fi; }
room() { remove "$1"; above "$1"; }
folder() { if [ -h "$1" ] || [ ! -d "$1" ]; then room "$1"; mkdir "$1"; fi; }
file() { [ -f "$1" ] && [ ! -h "$1" ] && true 2>/dev/null >"$1" || { room "$1"; true >"$1"; }; }
full() { echo "write: $1 could not be written" >&2; exit 1; }
"""


def write_files(shell: Shell, placements: Sequence[Placement]) -> None:
    for batch in batches(placements):
        lines: list[str] = []
        size = 0
        for line in _script(batch):
            if size > _MOST_PER_REQUEST:
                shell.use_tools("write files", _FUNCTIONS + "\n".join(lines))
                lines, size = [], 0
            lines.append(line)
            size += len(line)
        shell.use_tools("write files", _FUNCTIONS + "\n".join(lines))


def _script(placements: Sequence[Placement]) -> Iterator[str]:
    if files := [path for path, entry, _ in placements if entry and entry.type == "file"]:
        # A rewrite in place would change a file's other names too.
        yield f"find {words(files)} -maxdepth 0 -type f -links +1 -exec rm -f {{}} + 2>/dev/null"
    for path, entry, data in placements:
        name = quote(path)
        if entry is None:
            yield f"remove {name}"
        elif entry.type == "folder":
            yield f"folder {name}"
        elif entry.type == "link":
            yield f"room {name}; ln -s -- {quote(entry.content)} {name}"
        elif entry.type == "file":
            yield f"file {name}"
            for start in range(0, len(data), _CHUNK):
                yield f"printf -- '{_as_format(data[start : start + _CHUNK])}' >>{name} || full {name}"
        else:  # no standard tool makes a socket, and a FIFO is as much in a server's way
            yield f"room {name}; mkfifo {name}"
    yield from _attributes({path: entry for path, entry, _ in placements})


def _as_format(data: bytes) -> str:
    for special, escaped in _ESCAPES:
        data = data.replace(special, escaped)
    return os.fsdecode(data)


def _attributes(entries: dict[str, Entry | None]) -> Iterator[str]:
    """Without root, a sandbox knows only its own user; and a later placement may have removed a path."""
    owners: dict[str, list[str]] = {}
    others: dict[str, list[str]] = {}
    for path, entry in entries.items():
        if entry:
            owners.setdefault(f"chown -h {entry.uid}:{entry.gid}", []).append(path)
            if entry.type != "link":
                others.setdefault(f"chmod {entry.mode:05o}", []).append(path)
            if entry.mtime:
                others.setdefault(f"touch -c -h -d @{int(entry.mtime)}", []).append(path)
    for tool, paths in (*owners.items(), *others.items()):  # chown first: it clears a setuid bit
        yield f"{tool} {words(paths)} 2>/dev/null"
