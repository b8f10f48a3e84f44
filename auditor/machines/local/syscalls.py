"""The Linux calls that some Pythons lack. Each raises OSError with errno and path."""

import ctypes
import errno
import os
import struct

CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWIPC = 0x20000, 0x4000000, 0x8000000
CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT = 1, 2, 4, 8, 32
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
_MNT_DETACH = 2
_PR_SET_NAME, _PR_SET_SECCOMP, _PR_CAPBSET_DROP = 15, 22, 24
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2
CAPABILITY_VERSION = 0x20080522

# Docker's default set without MKNOD, which is safe only under a device cgroup, and AUDIT_WRITE.
KEPT_CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "KILL": 5,
    "SETGID": 6,
    "SETUID": 7,
    "SETPCAP": 8,
    "NET_BIND_SERVICE": 10,
    "NET_RAW": 13,
    "SYS_CHROOT": 18,
    "SETFCAP": 31,
}

# By audit architecture: add_key, request_key and keyctl; then clone and unshare.
_GUARDED_CALLS = {
    0xC000003E: ((248, 249, 250), (56, 272)),  # x86-64
    0x40000003: ((286, 287, 288), (120, 310)),  # i386
    0xC00000B7: ((217, 218, 219), (220, 97)),  # arm64
    0x40000028: ((309, 310, 311), (120, 337)),  # arm
    0xC00000F3: ((217, 218, 219), (220, 97)),  # riscv64
}
# The same on each of these architectures.
_OPEN_TREE, _MOVE_MOUNT, _PIDFD_OPEN, _CLONE3 = 428, 429, 434, 435
_AT_FDCWD, _OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = -100, 1, 4

_libc = ctypes.CDLL(None, use_errno=True)


def call_libc(name: str, *arguments: object, path: str | None = None) -> int:
    widened = [ctypes.c_ulong(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(_libc, name)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}", path)
    return result


def pidfd_open(pid: int) -> int:
    """A Python that was built for an old libc, as conda's is, has no `os.pidfd_open`."""
    return call_libc("syscall", _PIDFD_OPEN, pid, 0)


def unshare(flags: int) -> None:
    call_libc("unshare", flags)


def setns(descriptor: int) -> None:
    call_libc("setns", descriptor, 0)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    encoded = [os.fsencode(text) for text in (source, target, kind, options)]
    call_libc("mount", *encoded[:3], flags, encoded[3], path=target)


def copy_mount(path: str) -> int:
    """A descriptor of a mount that is attached nowhere, and so can go into another namespace."""
    flags = _OPEN_TREE_CLONE | os.O_CLOEXEC
    return call_libc("syscall", _OPEN_TREE, _AT_FDCWD, os.fsencode(path), flags, path=path)


def attach_mount(descriptor: int, path: str) -> None:
    target = os.fsencode(path)
    call_libc("syscall", _MOVE_MOUNT, descriptor, b"", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH, path=path)


def bind_read_only(source: str, target: str) -> None:
    mount(source, target, flags=MS_BIND)
    make_read_only(target)


def make_read_only(target: str) -> None:
    # In a user namespace, a remount must repeat the flags that the mount came with.
    locked = os.statvfs(target).f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC)
    mount("", target, flags=MS_REMOUNT | MS_BIND | MS_RDONLY | locked)


def enter_root(folder: str) -> None:
    os.chdir(folder)
    call_libc("pivot_root", b".", b".")
    call_libc("umount2", b".", _MNT_DETACH)
    os.chdir("/")


def rename_process(name: bytes) -> None:
    """Change our name and command line, so that a task's `pgrep python` does not find us."""
    call_libc("prctl", _PR_SET_NAME, name, 0, 0, 0)
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b") ")[2].split()[45:47])
    ctypes.memmove(start, name.ljust(end - start, b"\0"), end - start)


def limit_capabilities_after_exec() -> None:
    """Limit what tasks get. We keep our own, which stops them from tracing us or opening our descriptors."""
    with open("/proc/sys/kernel/cap_last_cap") as file:
        last = int(file.read())
    for capability in set(range(last + 1)).difference(KEPT_CAPABILITIES.values()):
        call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _set_inheritable_capabilities(0)  # they would get past the bounding set


def keep_file_access_after_exec() -> None:
    """Only uid 0 keeps capabilities across an exec, unless they are made ambient."""
    capability = KEPT_CAPABILITIES["DAC_OVERRIDE"]
    _set_inheritable_capabilities(1 << capability)
    call_libc("prctl", _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability, 0, 0)


def _set_inheritable_capabilities(bits: int) -> None:
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    call_libc("capget", header, sets)
    sets[2], sets[5] = bits, 0
    call_libc("capset", header, sets)


def refuse_calls_that_reach_the_host() -> None:
    """Keyrings have no namespace, and a new user namespace could mount the host's cgroups."""
    load, mask, if_equal, if_any_bit, give = 0x20, 0x54, 0x15, 0x45, 0x06
    number, architecture, first_argument, x32_bit = 0, 4, 16, 0x40000000
    allow, refuse = (give, 0, 0, 0x7FFF0000), (give, 0, 0, 0x50000 | errno.EPERM)
    program = []
    for code, (keyring_calls, namespace_calls) in _GUARDED_CALLS.items():
        rules = [(load, 0, 0, number), (mask, 0, 0, ~x32_bit & 0xFFFFFFFF)]
        # clone3 keeps its flags out of a filter's sight; on ENOSYS, libc uses clone.
        rules += [(if_equal, 0, 1, _CLONE3), (give, 0, 0, 0x50000 | errno.ENOSYS)]
        for call in keyring_calls:
            rules += [(if_equal, 0, 1, call), refuse]
        for call in namespace_calls:
            rules += [(if_equal, 0, 4, call), (load, 0, 0, first_argument)]
            rules += [(if_any_bit, 0, 1, CLONE_NEWUSER), refuse, allow]
        program += [(load, 0, 0, architecture), (if_equal, 0, len(rules) + 1, code), *rules, allow]
    program.append(allow)
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    call_libc(
        "prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(instructions)), 0, 0
    )
