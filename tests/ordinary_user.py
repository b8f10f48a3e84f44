"""Run a command as an ordinary user: python -m tests.ordinary_user HOME[:FOLDER...] COMMAND...

Root's Python and checkout often lie in folders that nobody else may enter. A private mount namespace
opens the way to them, and the host's folders keep their modes.
"""

import os
import stat
import sys
from pathlib import Path

from auditor.machines.local import syscalls

NOBODY = 65534


def prefix(home, *readable):
    """Words to put before a command. `home` is given to that user, who can also reach the other folders."""
    return [] if os.geteuid() else [sys.executable, __file__, ":".join(map(str, (home, *readable)))]


def _open_the_way(paths):
    handles = {path: os.open(path, os.O_DIRECTORY) for path in sorted(paths)}
    for path, handle in handles.items():
        for folder in reversed(path.parents):
            if folder.exists() and not folder.stat().st_mode & stat.S_IXOTH:
                syscalls.mount("tmpfs", str(folder), "tmpfs", options="mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            syscalls.mount(f"/proc/self/fd/{handle}", str(path), flags=syscalls.MS_BIND | syscalls.MS_REC)


def main(folders, command):
    home, *readable = folders.split(":")
    here = os.getcwd()
    os.umask(0o022)
    os.chown(home, NOBODY, NOBODY)
    syscalls.unshare(syscalls.CLONE_NEWNS)
    syscalls.mount("", "/", flags=syscalls.MS_REC | syscalls.MS_PRIVATE)
    needed = (sys.base_prefix, sys.prefix, Path(__file__).parents[1], home, *readable)
    _open_the_way({Path(path).resolve() for path in needed})
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.chdir(here)
    search_path = f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin:/bin"
    os.execvpe(command[0], command, os.environ | {"HOME": home, "PATH": search_path})


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
