"""Write files with the shell's own `printf`: no fork for a file, and no need of `tar`."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from shlex import quote

from auditor.machines.portable.long_paths import IS_LONG, entering, shortened
from auditor.machines.portable.shell import Shell, batches, words
from probes.files import SECOND_NS, Entry, Placement

_CHUNK, _MOST_PER_REQUEST = 16 << 10, 2 << 20
_ESCAPES = ((b"\\", b"\\\\"), (b"%", b"%%"), (b"'", b"\\047"), (b"\0", b"\\000"))

# A file is rewritten in place where possible, so that a daemon that holds it open still sees it.
# BusyBox's rm gives up at PATH_MAX, so `lift` moves the deepest folders of a tree up to its top.
_FUNCTIONS = """
above() { [ -d "${1%/*}/" ] || { above "${1%/*}"; rm -f "${1%/*}"; mkdir "${1%/*}"; }; }
lift() { [ ! -h "$1" ] && cd -P "$1" && [ -n "$(find . -type d IS_LONG -prune \
  -exec sh -c 'mv "$0" "$(mktemp -d ./XXXXXX)"' {} ';' -print)" ]; }
erase() { until rm -rf "$1" 2>/dev/null; do (lift "$1") 2>/dev/null || { rm -rf "$1"; return; }; done; }
remove() { if [ -e "$1" ] || [ -h "$1" ]; then erase "$1"; fi; }
join() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ] && rm -f "$2" && ln "$1" "$2"; }
room() { remove "$1"; above "$1"; }
folder() { if [ -h "$1" ] || [ ! -d "$1" ]; then room "$1"; mkdir "$1"; fi; }
file() { [ -f "$1" ] && [ ! -h "$1" ] && true 2>/dev/null >"$1" || { room "$1"; true >"$1"; }; }
full() { echo "write: $1 could not be written" >&2; exit 1; }
""".replace("IS_LONG", IS_LONG)

_TAKES_FRACTIONS = "touch -c -d @0.5 /proc/absent 2>/dev/null"


def write_files(shell: Shell, placements: Sequence[Placement]) -> None:
    _send(shell, placements, _script)
    # A Docker machine is given what `setup` wrote in its volumes, hard links included.
    _send(shell, list(filter(_can_be_linked, placements)), _links)
    # Times come last, since every change within a folder gives it the clock's time.
    _send(shell, list(filter(_has_time, placements)), _times)


def _can_be_linked(placement: Placement) -> bool:
    """`ln` needs both names at once, so neither may be too long for it."""
    first = placement.entry.same_file_as if placement.entry else ""
    return bool(first) and not shortened(placement.path)[0] and not shortened(first)[0]


def _has_time(placement: Placement) -> bool:
    return placement.entry is not None and placement.entry.mtime_ns is not None


def _send(
    shell: Shell, placements: Sequence[Placement], script: Callable[[Sequence[Placement]], Iterator[str]]
) -> None:
    for steps, group in groupby(placements, lambda placement: shortened(placement.path)[0]):
        relative = [placement._replace(path=shortened(placement.path)[1]) for placement in group]
        for batch in batches(relative):
            makes_folders = any(placement.entry for placement in batch)
            opening = _FUNCTIONS + entering(steps, makes_folders=makes_folders)
            lines: list[str] = []
            size = 0
            for line in script(batch):
                if size > _MOST_PER_REQUEST:
                    shell.use_tools("write files", opening + "\n".join(lines))
                    lines, size = [], 0
                lines.append(line)
                size += len(line)
            shell.use_tools("write files", opening + "\n".join(lines))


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
    for tool, paths in (*owners.items(), *others.items()):  # chown first: it clears a setuid bit
        yield f"{tool} {words(paths)} 2>/dev/null"


def _links(placements: Sequence[Placement]) -> Iterator[str]:
    """If the first name is absent or holds other bytes, the path stays a copy."""
    for path, entry, _ in placements:
        if entry:
            yield f"join {words([entry.same_file_as, path])}"


def _times(placements: Sequence[Placement]) -> Iterator[str]:
    by_time: dict[int, list[str]] = {}
    for path, entry, _ in placements:
        if entry and entry.mtime_ns is not None:
            by_time.setdefault(entry.mtime_ns, []).append(path)
    lines = [f"{_TAKES_FRACTIONS} && fine=yes || fine="]
    for time_ns, paths in by_time.items():
        seconds, fraction = divmod(abs(time_ns), SECOND_NS)
        sign = "-" if time_ns < 0 else ""
        moment = f"@{sign}{seconds}${{fine:+.{fraction:09}}}"
        lines.append(f"touch -c -h -d {moment} {words(paths)} 2>/dev/null")
    yield "\n".join(lines)
