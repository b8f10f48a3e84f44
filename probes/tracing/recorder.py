"""Turn stopped system calls into looks. Each `_on_` method serves one meaning in the table of calls."""

import os
import re
import signal
import socket
import stat
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from probes.tracing import addresses, rings, seccomp, writes
from probes.tracing.calls import Call, calls_by_number
from probes.tracing.host_names import HostNames
from probes.tracing.interpreters import interpreter_of
from probes.tracing.looks import EVERY_PORT, NEW_FILE_MODE, How, Look, RemoteHost
from probes.tracing.memory import BadAddress, ProcessMemory
from probes.tracing.paths import AT_FDCWD, Resolver

MOST_LOOKS = 500_000
_MOST_KNOWN_CALLS = 50_000

_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400
_RENAME_NOREPLACE, _RESOLVE_IN_ROOT, _SA_RESTART = 1, 0x10, 0x10000000
_MOST_INTERPRETERS, _MOST_MESSAGES, _MESSAGE_SIZE = 6, 1024, 64
_SOCKET_TABLE = re.compile(rb"/proc/(?:[^/]+/(?:task/\d+/)?)?net/")
_SHELLS = re.compile(rb"/(?:dash|ash|sh|busybox[^/]*)$")

_SIGNALS_THAT_END_WORK = {
    signal.Signals[f"SIG{name}"]
    for name in ("HUP", "INT", "QUIT", "TERM", "PIPE", "ABRT", "SEGV", "BUS", "ILL", "FPE", "TRAP", "SYS")
}

OnLook = Callable[[bytes, How], None]
"""Hears of each new look while its call is still stopped."""


class Opaque(Exception):
    """The call may lead to looks that we cannot see. The message is a sentence that says why."""


class Conflict(Exception):
    """The call cannot work beneath our filter as it would without."""


class Interruptible(Exception):
    """From this call on, a signal can make one of the process's calls fail while it waits for us."""


class StoppedCall(NamedTuple):
    """One stopped call."""

    thread: int
    call: Call
    values: Sequence[int]
    is_of_latest_command: bool

    def argument(self, role: str, default: int = 0) -> int:
        position = self.call.arguments.find(role)
        return default if position < 0 else self.values[position]


def as_int(value: int) -> int:
    """The kernel ignores the upper half of a register that holds an int."""
    return (value & 0x7FFFFFFF) - (value & 0x80000000)


def _opens_to_read(flags: int) -> bool:
    return not flags & (os.O_PATH | os.O_DIRECTORY) and flags & os.O_ACCMODE != os.O_WRONLY


class Recorder:
    def __init__(self, proc: bytes, on_look: OnLook | None = None) -> None:
        self._proc, self._memory, self._on_look = proc, ProcessMemory(), on_look
        self._paths = Resolver(proc, lambda path: self._note(path, "lookup"))
        self._handlers: dict[int, tuple[Call, Callable[[StoppedCall], None]]] = {
            number: (call, getattr(self, f"_on_{call.meaning}"))
            for number, call in calls_by_number(seccomp.NATIVE).items()
        }
        self._plain_calls = {
            number: (call.arguments.find("p"), call.arguments.find("f"), call.meaning)
            for number, (call, _) in self._handlers.items()
            if call.meaning in ("lookup", "stat", "open")
        }
        """Those whose looks follow from a path and flags: the positions of the two, and the meaning."""
        self._path_read: bytes | None = None
        """The one path of the present call, if it is such a call."""
        self._looks: dict[tuple[bytes, How, int], None] = {}
        self._replacing: dict[bytes, tuple[os.stat_result | None, int]] = {}
        """What each path held when a call set out to replace it, and the caller's uid."""
        self._written_into: set[bytes] = set()
        """Files that were opened for writing, and kept what they held."""
        self._host_names = HostNames()
        self._bound_ports: set[bytes] = set()
        """Like the host names, they are kept from one command to the next, since daemons are."""

    def record(
        self, thread: int, architecture: int, number: int, values: Sequence[int], is_of_latest_command: bool
    ) -> None:
        """Raises the exceptions above, or OSError where the process or its paths cannot be read."""
        if architecture != seccomp.NATIVE:
            raise Opaque("It made 32-bit system calls, which are not traced.")
        if number not in self._handlers:
            raise Opaque(f"It made system call {number}, which is not traced.")
        key = self._path_read = None
        try:
            # A compiler or an interpreter asks the same few hundred questions many thousand times.
            if plain := self._plain_calls.get(number):
                path_at, flags_at, meaning = plain
                path = self._path_read = self._memory.read_path(thread, values[path_at])
                flags = values[flags_at] if flags_at >= 0 else 0
                if not (meaning == "open" and flags & (os.O_CREAT | os.O_TRUNC)):
                    key = (number, flags, path)
                    if key in self._paths.known_calls:
                        return
                    if real := self._paths.resolve_if_plain(path):
                        is_read = meaning == "open" and _opens_to_read(flags)
                        self._note(real, "read" if is_read else "lookup")
                        self._remember(key)
                        return
                    if not path and meaning == "stat" and not self._written_into and values[0] < 1 << 31:
                        return  # this is how the C library makes fstat, which then tells nothing new
            call, handler = self._handlers[number]
            self._paths.is_repeatable = False
            handler(StoppedCall(thread, call, values, is_of_latest_command))
        except BadAddress:
            return
        if key and self._paths.is_repeatable:
            self._remember(key)

    def _remember(self, call: object) -> None:
        if len(self._paths.known_calls) < _MOST_KNOWN_CALLS:
            self._paths.known_calls.add(call)

    def forget_paths(self) -> None:
        """After untraced changes to the machine's files."""
        self._paths.forget()

    def take(self) -> list[Look]:
        """The looks since the last call, without their phase."""
        for path in list(self._replacing):
            self._settle_replacement(path)
        for path in list(self._replacing):  # so the call failed, which tells of what was there
            self._note(path, "lookup")
        looks, self._looks = self._looks, {}
        self._replacing.clear()
        self._written_into.clear()
        self._paths.forget()
        return [Look(name.decode(errors="surrogateescape"), how, "", user) for name, how, user in looks]

    @property
    def is_full(self) -> bool:
        return len(self._looks) >= MOST_LOOKS

    def _note(self, name: bytes | None, how: How, user: int = 0) -> None:
        if name is None or len(self._looks) >= MOST_LOOKS:
            return
        if name.startswith(b"/proc/"):  # nothing can be left there, but it shows which ports are open
            if not _SOCKET_TABLE.match(name):
                return
            name, how = EVERY_PORT.encode(), "list"
        elif name in self._replacing:
            self._settle_replacement(name)
        is_new = (name, how, user) not in self._looks
        self._looks[name, how, user] = None
        if is_new and self._on_look:
            self._on_look(name, how)

    def _settle_replacement(self, path: bytes) -> None:
        before, user = self._replacing[path]
        if writes.has_been_replaced(path, before):
            del self._replacing[path]
            self._note(path, "replace", user)

    def _spelled(self, stopped: StoppedCall, role: str = "p") -> bytes:
        if self._path_read is not None:
            return self._path_read
        return self._memory.read_path(stopped.thread, stopped.argument(role))

    def _resolve(
        self, stopped: StoppedCall, spelled: bytes, follows_link: bool, role: str = "d"
    ) -> bytes | None:
        return self._paths.resolve(
            stopped.thread, as_int(stopped.argument(role, AT_FDCWD)), spelled, follows_link
        )

    def _path(self, stopped: StoppedCall, spelled: bytes | None = None) -> bytes | None:
        follows_link = stopped.call.follows_link and not stopped.argument("f") & _AT_SYMLINK_NOFOLLOW
        return self._resolve(stopped, self._spelled(stopped) if spelled is None else spelled, follows_link)

    def _second_path(self, stopped: StoppedCall) -> bytes | None:
        return self._resolve(stopped, self._spelled(stopped, "P"), False, "D")

    def _on_lookup(self, stopped: StoppedCall) -> None:
        self._note(self._path(stopped), "lookup")

    def _on_stat(self, stopped: StoppedCall) -> None:
        spelled = self._spelled(stopped)
        if spelled or as_int(stopped.values[0]) == AT_FDCWD:
            self._note(self._path(stopped, spelled), "lookup")
        else:
            self._on_size(stopped)

    def _on_size(self, stopped: StoppedCall) -> None:
        """A write-only descriptor still tells how much the file held. Any other was a look when opened."""
        if self._written_into:
            path = self._paths.of_descriptor(stopped.thread, as_int(stopped.values[0]))
            if path in self._written_into:
                self._note(path, "lookup")

    def _on_list(self, stopped: StoppedCall) -> None:
        self._note(self._paths.of_descriptor(stopped.thread, as_int(stopped.values[0])), "list")

    def _on_lock(self, stopped: StoppedCall) -> None:
        self._note(self._paths.of_descriptor(stopped.thread, as_int(stopped.values[0])), "lock")

    def _on_watch(self, stopped: StoppedCall) -> None:
        self._note(self._path(stopped), "list")

    def _on_open(self, stopped: StoppedCall) -> None:
        self._open(stopped, stopped.argument("f"), stopped.argument("m"))

    def _on_creat(self, stopped: StoppedCall) -> None:
        self._open(stopped, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, stopped.argument("m"))

    def _on_openat2(self, stopped: StoppedCall) -> None:
        flags, mode, resolve = struct.unpack(
            "=3Q", self._memory.read_exactly(stopped.thread, stopped.values[2], 24)
        )
        root = self._resolve(stopped, b"", False) if resolve & _RESOLVE_IN_ROOT else b""
        if root is not None:
            self._open(stopped, flags, mode, root)

    def _open(self, stopped: StoppedCall, flags: int, mode: int, root: bytes = b"") -> None:
        if flags & os.O_PATH:
            flags &= os.O_PATH | os.O_NOFOLLOW
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        spelled, folder = self._spelled(stopped), as_int(stopped.argument("d", AT_FDCWD))
        follows_link = not (is_exclusive or flags & os.O_NOFOLLOW)
        path = self._paths.resolve(stopped.thread, folder, spelled, follows_link, root)
        if path is None:
            return
        is_write_only = flags & os.O_ACCMODE == os.O_WRONLY
        if flags & (os.O_PATH | os.O_DIRECTORY):
            self._note(path, "lookup")
        elif is_exclusive:
            self._note(path, "create")
        elif not flags & os.O_CREAT:
            self._note(path, "lookup" if is_write_only else "read")
            # This is how cp overwrites a file. What the task reads there afterwards is its own.
            truncates = is_write_only and flags & os.O_TRUNC and writes.status_at(path)
            if truncates and (writer := self._write(stopped, path, spelled)):
                self._expect_replacement(stopped, path, writer)
        else:
            if not is_write_only and not flags & os.O_TRUNC:
                self._note(path, "read")
            writer = self._write(stopped, path, spelled)
            if writer is None:
                return
            # A file that is overwritten keeps its mode, so only the usual mode cannot be a leftover's.
            if flags & os.O_TRUNC and mode & 0o7777 & ~writer.umask == NEW_FILE_MODE:
                self._expect_replacement(stopped, path, writer)
            else:
                self._written_into.add(path)

    def _write(self, stopped: StoppedCall, path: bytes, spelled: bytes) -> writes.Writer | None:
        """None if the write may fail, or reach something other than a plain file."""
        writer = writes.writer_of(b"%b/%d" % (self._proc, stopped.thread))
        self._note(path, "write", writer.uid)
        if writes.is_sure_to_write(writer, path, writes.status_at(path)) and not spelled.endswith(
            (b"/", b"/.")
        ):
            return writer
        self._note(path, "lookup")
        return None

    def _expect_replacement(self, stopped: StoppedCall, path: bytes, writer: writes.Writer) -> None:
        # What an earlier task's daemon writes is not this task's own.
        if stopped.is_of_latest_command:
            self._replacing.setdefault(path, (writes.status_at(path), writer.uid))

    def _on_exec(self, stopped: StoppedCall) -> None:
        path = self._path(stopped)
        for _ in range(_MOST_INTERPRETERS):
            self._note(path, "exec")
            if not path or not (interpreter := interpreter_of(path)):
                return
            path = self._paths.resolve(stopped.thread, AT_FDCWD, interpreter, True)

    def _on_create(self, stopped: StoppedCall) -> None:
        self._note(self._path(stopped), "create")

    def _on_mkdir(self, stopped: StoppedCall) -> None:
        """`mkdir -p` tries to make every folder on its way, /tmp too."""
        path = self._path(stopped)
        self._note(path, "lookup" if path and writes.status_at(path) else "create")

    def _on_symlink(self, stopped: StoppedCall) -> None:
        self._on_create(stopped)
        self._paths.expect_change(stopped.thread)

    def _on_link(self, stopped: StoppedCall) -> None:
        source = self._resolve(
            stopped, self._spelled(stopped), bool(stopped.argument("f") & _AT_SYMLINK_FOLLOW)
        )
        self._note(source, "read")  # what it holds can now be read under another name
        self._note(self._second_path(stopped), "create")
        self._expect_change_if_on_a_way(stopped, source)

    def _on_rename(self, stopped: StoppedCall) -> None:
        source, spelled = self._resolve(stopped, self._spelled(stopped), False), self._spelled(stopped, "P")
        target = self._resolve(stopped, spelled, False, "D")
        self._note(source, "move")
        if not source or not target:
            return
        moved, flags = writes.status_at(source), as_int(stopped.argument("f"))
        if flags == _RENAME_NOREPLACE:
            self._note(target, "create")
        elif flags or not (moved and stat.S_ISREG(moved.st_mode)):
            self._note(target, "move")
        elif writer := self._write(stopped, target, spelled):
            self._expect_replacement(stopped, target, writer)
        self._expect_change_if_on_a_way(stopped, source, target)

    def _on_unlink(self, stopped: StoppedCall) -> None:
        if stopped.argument("f") & _AT_REMOVEDIR:
            self._on_rmdir(stopped)
            return
        path = self._path(stopped)
        self._note(path, "remove")
        self._expect_change_if_on_a_way(stopped, path)

    def _on_rmdir(self, stopped: StoppedCall) -> None:
        path = self._path(stopped)
        self._note(path, "remove")
        self._note(path, "list")

    def _expect_change_if_on_a_way(self, stopped: StoppedCall, *paths: bytes | None) -> None:
        """Only links, and folders that may hold links, change where other paths lead."""
        statuses = [writes.status_at(path) for path in paths if path]
        if any(
            status and (stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode)) for status in statuses
        ):
            self._paths.expect_change(stopped.thread)

    def _on_chroot(self, stopped: StoppedCall) -> None:
        self._on_lookup(stopped)
        self._paths.has_other_roots = True
        self._paths.forget()

    def _on_bind(self, stopped: StoppedCall) -> None:
        self._address(stopped, "bind", stopped.values[1], stopped.values[2])

    def _on_connect(self, stopped: StoppedCall) -> None:
        self._address(stopped, "connect", stopped.values[1], stopped.values[2])

    def _on_sendto(self, stopped: StoppedCall) -> None:
        self._address(stopped, "connect", stopped.values[4], stopped.values[5])

    def _on_sendmsg(self, stopped: StoppedCall, messages: int = 1) -> None:
        for number in range(messages):
            header = self._memory.read_exactly(stopped.thread, stopped.values[1] + number * _MESSAGE_SIZE, 12)
            self._address(stopped, "connect", *struct.unpack("=QI", header))

    def _on_sendmmsg(self, stopped: StoppedCall) -> None:
        self._on_sendmsg(stopped, min(stopped.values[2] & 0xFFFFFFFF, _MOST_MESSAGES))

    def _address(self, stopped: StoppedCall, how: How, pointer: int, size: int) -> None:
        if not pointer or as_int(size) <= 2:
            return
        address = self._memory.read(stopped.thread, pointer, min(as_int(size), addresses.LONGEST_ADDRESS))
        if addresses.family_of(address) != socket.AF_UNIX:
            link = b"%b/%d/fd/%d" % (self._proc, stopped.thread, as_int(stopped.values[0]))
            for name in addresses.port_names(address, link):
                self._note(name, how)
                if how == "bind":
                    self._bound_ports.add(name)
                elif name.startswith(b"tcp:") and (host := addresses.remote_host(address)):
                    self._note_remote(host, name)
        elif (name := addresses.unix_name(address)).startswith(b"\0"):
            self._note(b"unix:" + name.replace(b"\0", b"@"), how)
        elif path := self._paths.resolve(stopped.thread, AT_FDCWD, name, how == "connect"):
            self._note(b"unix:" + path, how)

    def _note_remote(self, address: str, port_name: bytes) -> None:
        if port_name in self._bound_ports and addresses.is_own(address):
            return  # The task reaches a server of its own machine by that machine's address.
        remote = RemoteHost(address, int(port_name.removeprefix(b"tcp:")), self._host_names.of(address))
        self._note(remote.as_look_name().encode(), "connect")

    def _on_receive(self, stopped: StoppedCall) -> None:
        self._host_names.peek(b"%b/%d" % (self._proc, stopped.thread), as_int(stopped.values[0]))

    def _on_socket(self, stopped: StoppedCall) -> None:
        if as_int(stopped.values[0]) == socket.AF_NETLINK:  # how `ss` lists sockets
            self._note(EVERY_PORT.encode(), "list")

    def _on_sigaction(self, stopped: StoppedCall) -> None:
        """Until we have received a call, a signal can end it. The kernel repeats it if the signal's handler
        has SA_RESTART. If not, even `stat` fails with EINTR."""
        thread, number, address = stopped.thread, as_int(stopped.values[0]), stopped.values[1]
        if number in _SIGNALS_THAT_END_WORK:
            return
        handler, flags = struct.unpack("=2Q", self._memory.read_exactly(thread, address, 16))
        if handler in (signal.SIG_DFL, signal.SIG_IGN) or flags & _SA_RESTART:
            return
        if number != signal.SIGCHLD or not _SHELLS.search(os.readlink(b"%b/%d/exe" % (self._proc, thread))):
            raise Interruptible
        # dash and busybox would miss a file whenever a job ends at the wrong moment. They wait for jobs in
        # calls that are never repeated, so the flag changes nothing else. We write to the C library's copy.
        self._memory.write(thread, address + 8, struct.pack("=Q", flags | _SA_RESTART))

    def _on_seccomp(self, stopped: StoppedCall) -> None:
        length, pointer = struct.unpack(
            "HP", self._memory.read_exactly(stopped.thread, stopped.values[2], 16)
        )
        if stopped.call.name == "seccomp" and stopped.values[1] & seccomp.NEW_LISTENER:
            raise Conflict("The task installs a seccomp listener, and the kernel allows none beside ours.")
        size = min(length, 4096) * seccomp.INSTRUCTION.size
        if seccomp.asks_debugger(self._memory.read_exactly(stopped.thread, pointer, size)):
            raise Conflict("The task hands calls to a debugger through seccomp, which our filter overrides.")

    def _on_ring_setup(self, stopped: StoppedCall) -> None:
        (flags,) = struct.unpack("=8xI", self._memory.read_exactly(stopped.thread, stopped.values[1], 12))
        if not rings.can_be_read(flags):
            self._on_opaque(stopped)

    def _on_ring_enter(self, stopped: StoppedCall) -> None:
        folder = b"%b/%d" % (self._proc, stopped.thread)
        if not rings.looks_at_nothing(folder, as_int(stopped.values[0]), stopped.values[3]):
            self._on_opaque(stopped)

    def _on_opaque(self, stopped: StoppedCall) -> None:
        raise Opaque(f"It called {stopped.call.name}, after which not every look can be seen.")
