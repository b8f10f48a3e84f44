"""Follow a traced process's path as the kernel is about to, and note each link that it passes.

Our own root must be the machine's. A part that does not exist is taken as a folder, since a leftover could
make it one.
"""

import ctypes
import errno
import os
import re
import time
from collections.abc import Callable

AT_FDCWD = -100

_MOST_LINKS, _LONGEST_PATH, _MOST_FOLDERS = 40, 4096, 50_000
_CHANGE_SECONDS = 2
_NO_LINK = (errno.EINVAL, errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ESRCH)
_OWN_PROCESS = (b"/proc/self", b"/proc/thread-self")
_NOT_NAMES = (b"", b".", b"..")
_readlink, _LINK_BUFFER = ctypes.PyDLL(None, use_errno=True).readlink, ctypes.create_string_buffer(1)
_DELETED = b" (deleted)"
_LINK_OF_A_PROCESS = re.compile(rb"/proc/[^/]+/(?:task/\d+/)?(?:cwd|root|exe|fd/\d+|map_files/[^/]+)")


class Resolver:
    """`proc` is where we find the traced threads' /proc. `passed` hears of each path on the way whose own
    entry decides where the way leads."""

    def __init__(self, proc: bytes, passed: Callable[[bytes], None]) -> None:
        self._proc, self._passed = proc, passed
        self._folders: dict[bytes, bytes] = {}
        """Where each folder's path, as a process spelled it, has led."""
        self._changing: dict[int, float] = {}
        """Threads whose last call may yet change where a path leads, and when they made it."""
        self.has_other_roots = False
        self.known_calls: set[object] = set()
        """The caller's names for calls whose paths it has followed. They are forgotten with the folders."""
        self.is_repeatable = False
        """Whether the latest path leads to the same place for any thread, until folders are forgotten."""

    def forget(self) -> None:
        self._folders.clear()
        self.known_calls.clear()

    def expect_change(self, thread: int) -> None:
        """The kernel makes the change after we have answered, so nothing is remembered until the thread
        calls again, or has had ample time."""
        self.forget()
        self._changing[thread] = time.monotonic()

    def of_descriptor(self, thread: int, descriptor: int) -> bytes | None:
        """None unless it is open, and on something that has a path."""
        try:
            if descriptor == AT_FDCWD:
                path = os.readlink(b"%b/%d/cwd" % (self._proc, thread))
            else:
                path = os.readlink(b"%b/%d/fd/%d" % (self._proc, thread, descriptor))
        except FileNotFoundError:
            return None
        return _as_named(path) if path[:1] == b"/" else None

    def resolve_if_plain(self, path: bytes) -> bytes | None:
        """The short way for most calls: an absolute path whose folder is known, and whose end is no link."""
        above, _, name = path.rpartition(b"/")
        real = self._folders.get(b"/" + above) if path[:1] == b"/" else None
        if real is None or self._changing or self.has_other_roots or name in _NOT_NAMES:
            return None
        here = b"%b/%b" % (real, name)
        # Through ctypes, since the exception that `os.readlink` raises costs more than the call.
        is_plain = _readlink(here, _LINK_BUFFER, 1) < 0 and ctypes.get_errno() in _NO_LINK
        return here if is_plain and not here.startswith(b"/proc") else None

    def resolve(
        self, thread: int, folder: int, path: bytes, follows_link: bool, root: bytes = b""
    ) -> bytes | None:
        """An empty path stands for the descriptor itself. None if the call can reach no file."""
        self.is_repeatable = False
        if self._changing:
            long_ago = time.monotonic() - _CHANGE_SECONDS
            self._changing = {
                other: when for other, when in self._changing.items() if other != thread and when > long_ago
            }
        if self.has_other_roots and not root:
            root = os.readlink(b"%b/%d/root" % (self._proc, thread))
        root = root.rstrip(b"/")
        start: bytes | None = root
        if path[:1] != b"/":
            start = self.of_descriptor(thread, folder)
        if start is None or not path:
            return start
        start = start.rstrip(b"/")
        above, _, name = path.rpartition(b"/")
        if root:
            return self._walk(thread, root, start, path, follows_link)[0] or b"/"
        spelled = b"%b/%b" % (start, above)
        is_personal = False
        if (real := self._folders.get(spelled)) is None:
            real, is_personal = self._walk(thread, root, start, above, True)
            if not is_personal and not self._changing and len(self._folders) < _MOST_FOLDERS:
                self._folders[spelled] = real
        real, ends_personal = self._walk(thread, root, real, name, follows_link)
        self.is_repeatable = path[:1] == b"/" and not (
            is_personal or ends_personal or self._changing or self.has_other_roots
        )
        return real or b"/"

    def _walk(
        self, thread: int, root: bytes, at: bytes, path: bytes, follows_link: bool
    ) -> tuple[bytes, bool]:
        """Where it leads, with the machine's root as the empty path, and whether it led through /proc."""
        parts, links, is_personal = path.split(b"/")[::-1], 0, False
        while parts:
            part = parts.pop()
            if part == b"..":
                if at and at != root:
                    self._passed(at)
                    at = at.rpartition(b"/")[0]
            elif part and part != b".":
                here = b"%b/%b" % (at, part)
                is_in_proc = here.startswith(b"/proc/")
                is_personal |= is_in_proc
                target = self._link_at(thread, here, is_in_proc) if parts or follows_link else None
                if target is None or (links := links + 1) > _MOST_LINKS:
                    at = here
                    continue
                self._passed(here)
                if target[:1] == b"/":
                    at = b"" if is_in_proc else root
                parts += target.split(b"/")[::-1]
        return at, is_personal

    def _link_at(self, thread: int, path: bytes, is_in_proc: bool) -> bytes | None:
        try:
            if not is_in_proc:
                return os.readlink(path)
            if not _LINK_OF_A_PROCESS.fullmatch(path):
                return None
            if path.startswith(_OWN_PROCESS):  # to us, `self` is another process
                path = b"%b/%d/%b" % (self._proc, thread, path.split(b"/", 3)[3])
            return _as_named(os.readlink(path))
        except OSError as error:
            if error.errno in _NO_LINK or (error.errno == errno.ENAMETOOLONG and len(path) < _LONGEST_PATH):
                if is_in_proc and error.errno == errno.EACCES:
                    raise
                return None
            raise


def _as_named(path: bytes) -> bytes:
    """Without the mark that /proc puts on a file that has lost its name."""
    return path.removesuffix(_DELETED) if path.endswith(_DELETED) and not os.path.lexists(path) else path
