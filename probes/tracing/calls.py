"""The system calls that can look at a file or a port: their numbers, and what their arguments are."""

from collections.abc import Sequence
from typing import NamedTuple

X86_64, AARCH64 = 0xC000003E, 0xC00000B7
ARCHITECTURES = {"x86_64": X86_64, "aarch64": AARCH64}
"""By `uname -m`, the code with which seccomp tells a native call from a 32-bit one."""

LAST_KNOWN_CALL = 471
"""No later call was known when this table was written, so any of them may be a look."""


class Condition(NamedTuple):
    """The values of one argument that make a call matter."""

    position: int
    values: tuple[int, ...] = ()
    """Without any, every value but 0 matters."""


class Call(NamedTuple):
    name: str
    x86_64: int
    aarch64: int | None
    meaning: str
    """The recorder has a method for each."""
    arguments: str = ""
    """Their roles, in order: d is a folder's descriptor and p a path from it, D and P are a second such
    pair, f is flags, and m is a mode."""
    follows_link: bool = True
    """Whether it follows a link at the end of the path, unless its flags say otherwise."""
    only_if: Condition | None = None
    """The kernel tests it, so the other uses of the call are never stopped and cost nothing."""


_SEEK_END, _NETLINK_SOCK_DIAG, _PR_SET_SECCOMP, _SET_MODE_FILTER = 2, 4, 22, 1
_LOCK_COMMANDS = (5, 6, 7, 36, 37, 38, 1024)
"""Those of `fcntl`: F_GETLK, F_SETLK and F_SETLKW, the same three for an open file, and F_SETLEASE."""

CALLS = (
    Call("openat", 257, 56, "open", "dpfm"),
    Call("open", 2, None, "open", "pfm"),
    Call("creat", 85, None, "creat", "pm"),
    Call("openat2", 437, 437, "openat2", "dp"),
    Call("newfstatat", 262, 79, "stat", "dp-f"),
    Call("statx", 332, 291, "stat", "dpf"),
    Call("stat", 4, None, "stat", "p"),
    Call("lstat", 6, None, "stat", "p", False),
    Call("fstat", 5, 80, "size"),
    Call("lseek", 8, 62, "size", only_if=Condition(2, (_SEEK_END,))),
    Call("getdents64", 217, 61, "list"),
    Call("getdents", 78, None, "list"),
    Call("flock", 73, 32, "lock"),
    Call("fcntl", 72, 25, "lock", only_if=Condition(1, _LOCK_COMMANDS)),
    Call("statfs", 137, 43, "lookup", "p"),
    Call("access", 21, None, "lookup", "p"),
    Call("faccessat", 269, 48, "lookup", "dp"),
    Call("faccessat2", 439, 439, "lookup", "dp-f"),
    Call("readlink", 89, None, "lookup", "p", False),
    Call("readlinkat", 267, 78, "lookup", "dp", False),
    Call("chdir", 80, 49, "lookup", "p"),
    Call("truncate", 76, 45, "lookup", "p"),
    Call("chmod", 90, None, "lookup", "p"),
    Call("fchmodat", 268, 53, "lookup", "dp"),
    Call("fchmodat2", 452, 452, "lookup", "dp-f"),
    Call("chown", 92, None, "lookup", "p"),
    Call("lchown", 94, None, "lookup", "p", False),
    Call("fchownat", 260, 54, "lookup", "dp--f"),
    Call("utime", 132, None, "lookup", "p"),
    Call("utimes", 235, None, "lookup", "p"),
    Call("futimesat", 261, None, "lookup", "dp", only_if=Condition(1)),
    Call("utimensat", 280, 88, "lookup", "dp-f", only_if=Condition(1)),
    Call("setxattr", 188, 5, "lookup", "p"),
    Call("lsetxattr", 189, 6, "lookup", "p", False),
    Call("getxattr", 191, 8, "lookup", "p"),
    Call("lgetxattr", 192, 9, "lookup", "p", False),
    Call("listxattr", 194, 11, "lookup", "p"),
    Call("llistxattr", 195, 12, "lookup", "p", False),
    Call("removexattr", 197, 14, "lookup", "p"),
    Call("lremovexattr", 198, 15, "lookup", "p", False),
    Call("setxattrat", 463, 463, "lookup", "dpf"),
    Call("getxattrat", 464, 464, "lookup", "dpf"),
    Call("listxattrat", 465, 465, "lookup", "dpf"),
    Call("removexattrat", 466, 466, "lookup", "dpf"),
    Call("file_getattr", 468, 468, "lookup", "dp--f"),
    Call("file_setattr", 469, 469, "lookup", "dp--f"),
    Call("name_to_handle_at", 303, 264, "lookup", "dp"),
    Call("inotify_add_watch", 254, 27, "watch", "-p"),
    Call("fanotify_mark", 301, 263, "watch", "---dp"),
    Call("execve", 59, 221, "exec", "p"),
    Call("execveat", 322, 281, "exec", "dp--f"),
    Call("mkdir", 83, None, "mkdir", "p", False),
    Call("mkdirat", 258, 34, "mkdir", "dp", False),
    Call("mknod", 133, None, "create", "p", False),
    Call("mknodat", 259, 33, "create", "dp", False),
    Call("symlink", 88, None, "symlink", "-p", False),
    Call("symlinkat", 266, 36, "symlink", "-dp", False),
    Call("link", 86, None, "link", "pP", False),
    Call("linkat", 265, 37, "link", "dpDPf", False),
    Call("rename", 82, None, "rename", "pP", False),
    Call("renameat", 264, 38, "rename", "dpDP", False),
    Call("renameat2", 316, 276, "rename", "dpDPf", False),
    Call("unlink", 87, None, "unlink", "p", False),
    Call("unlinkat", 263, 35, "unlink", "dpf", False),
    Call("rmdir", 84, None, "rmdir", "p", False),
    Call("chroot", 161, 51, "chroot", "p"),
    Call("bind", 49, 200, "bind"),
    Call("connect", 42, 203, "connect"),
    Call("sendto", 44, 206, "sendto", only_if=Condition(4)),
    Call("sendmsg", 46, 211, "sendmsg"),
    Call("sendmmsg", 307, 269, "sendmmsg"),
    # Resolvers ask who sent a datagram. A plain `recv` does not, and so is never stopped.
    Call("recvfrom", 45, 207, "receive", only_if=Condition(4)),
    Call("recvmsg", 47, 212, "receive"),
    Call("socket", 41, 198, "socket", only_if=Condition(2, (_NETLINK_SOCK_DIAG,))),
    Call("rt_sigaction", 13, 134, "sigaction", only_if=Condition(1)),
    Call("seccomp", 317, 277, "seccomp", only_if=Condition(0, (_SET_MODE_FILTER,))),
    Call("prctl", 157, 167, "seccomp", only_if=Condition(0, (_PR_SET_SECCOMP,))),
    Call("io_uring_setup", 425, 425, "ring_setup"),
    Call("io_uring_enter", 426, 426, "ring_enter", only_if=Condition(1)),
    Call("mount", 165, 40, "opaque"),
    Call("umount2", 166, 39, "opaque"),
    Call("pivot_root", 155, 41, "opaque"),
    Call("setns", 308, 268, "opaque"),
    Call("open_tree", 428, 428, "opaque"),
    Call("open_tree_attr", 467, 467, "opaque"),
    Call("move_mount", 429, 429, "opaque"),
    Call("fsconfig", 431, 431, "opaque"),
    Call("fspick", 433, 433, "opaque"),
    Call("open_by_handle_at", 304, 265, "opaque"),
    Call("uselib", 134, None, "opaque"),
)


def calls_by_number(architecture: int, calls: Sequence[Call] = CALLS) -> dict[int, Call]:
    numbers = [call.x86_64 if architecture == X86_64 else call.aarch64 for call in calls]
    return {number: call for number, call in zip(numbers, calls, strict=True) if number is not None}
