"""Read files, and what stands for their contents, with few forks."""

import os
import random
import re
from collections.abc import Collection, Mapping, Sequence
from shlex import quote

from auditor.machines.portable.long_paths import ask_by_folder
from auditor.machines.portable.shell import UNREADABLE, Shell, batches, new_marker, words
from probes.files import LARGE_FILE, Entry


def read_files(
    shell: Shell, paths: Collection[str], tolerated: Sequence[str] = UNREADABLE
) -> dict[str, bytes]:
    return ask_by_folder(paths, lambda opening, names: _read_files(shell, opening, names, tolerated))


def _read_files(
    shell: Shell, opening: str, paths: Collection[str], tolerated: Sequence[str]
) -> dict[str, bytes]:
    """Read many files with one `head`.

    `head` prints each file's name before its contents. A random spelling of the root makes that heading one
    that no file can hold.
    """
    found = {}
    for batch in batches(list(paths)):
        root = "".join(random.SystemRandom().choices(("/", "/."), k=96)) + "/."
        script = (
            f"{opening}set --; for path in {words(batch)}; do "
            f'if [ -f "$path" ]; then set -- "$@" "{root}$path"; fi; done; '
            f'head -c {LARGE_FILE + 1} "$@" {root}/dev/null'
        )
        output = shell.use_tools("read files", script, tolerated)
        names = b"|".join(re.escape(os.fsencode(path)) for path in batch)
        for part in (b"\n" + output).split(b"\n==> " + root.encode())[1:]:
            if (heading := re.match(b"(%b) <==\n" % names, part)) and len(part) - heading.end() <= LARGE_FILE:
                found[os.fsdecode(heading[1])] = part[heading.end() :]
    return found


def read_contents(shell: Shell, entries: Mapping[str, Entry]) -> dict[str, str]:
    """`Entry.content` for those files and links that can be read."""
    return ask_by_folder(
        [path for path, entry in entries.items() if entry.type in ("file", "link")],
        lambda opening, names: _read_contents(shell, opening, {name: entries[names[name]] for name in names}),
    )


def _read_contents(shell: Shell, opening: str, entries: Mapping[str, Entry]) -> dict[str, str]:
    plain, singly = [], {}
    for path, entry in entries.items():
        if entry.type == "link":
            singly[path] = f"readlink {quote(path)}"
        elif entry.type == "file" and entry.size > LARGE_FILE:
            singly[path] = f"stat -c 'modified %y' {quote(path)}"  # no tool here skips a terabyte of holes
        elif entry.type == "file" and re.search(r"[\\\n\r]", path):  # names that sha256sum would escape
            singly[path] = f"sha256sum <{quote(path)} | {{ read -r digest rest; echo $digest; }}"
        elif entry.type == "file":
            plain.append(path)
    found: dict[str, str] = {}
    for batch in batches(plain):
        output = shell.use_tools(
            "read files", f"{opening}sha256sum {words(batch)}", (*UNREADABLE, "Is a directory")
        )
        found |= {line[66:]: line[:64] for line in os.fsdecode(output).split("\n") if line}
    for batch in batches(list(singly)):
        marker = new_marker()
        script = opening + "\n".join(f"{singly[path]}; echo {marker}" for path in batch)
        answers = os.fsdecode(shell.use_tools("read files", script, UNREADABLE)).split(f"{marker}\n")
        found |= {path: answer[:-1] for path, answer in zip(batch, answers, strict=False) if answer[:-1]}
    return found
