"""Copy all that the engine gave one process of a container, and give it to another.

Only a process with CAP_SYS_ADMIN can install our filter and leave setuid programs working. So a traced shell
cannot come from `docker exec`. We start it ourselves, as the copy of one that did. The working folder must be
the host's /proc.
"""

import ctypes
import os
import re
import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from auditor.machines.local import syscalls
from probes.tracing.seccomp import INSTRUCTION, install

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT, _PTRACE_SECCOMP_GET_FILTER = 17, 0x4206, 0x4207, 0x420C
_PR_SET_DUMPABLE, _PR_SET_KEEPCAPS, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 8, 24, 38
_MOST_INSTRUCTIONS = 4096


class Rights(NamedTuple):
    status: dict[str, str]
    """The fields of /proc/PID/status."""
    environment: dict[bytes, bytes]
    folder: str
    cgroups: str
    security_label: bytes
    oom_score: bytes
    limits: list[tuple[int, int]]
    cpus: set[int]
    priority: int


def read_rights(pid: int) -> Rights:
    process = Path(str(pid))
    variables = [variable.partition(b"=") for variable in (process / "environ").read_bytes().split(b"\0")]
    return Rights(
        dict(re.findall(r"^(\w+):\t(.*)$", (process / "status").read_text(), re.MULTILINE)),
        {name: value for name, _, value in variables if name},
        os.readlink(process / "cwd"),
        (process / "cgroup").read_text(),
        _security_label(process),
        (process / "oom_score_adj").read_bytes(),
        _limits(process),
        os.sched_getaffinity(pid),
        os.getpriority(os.PRIO_PROCESS, pid),
    )


def _limits(process: Path) -> list[tuple[int, int]]:
    """Read /proc/PID/limits, since root may lack the capability to ask for another user's limits."""
    rows = re.findall(r"(\d+|unlimited) +(\d+|unlimited)", (process / "limits").read_text())
    numbers = [[int(value) if value.isdigit() else resource.RLIM_INFINITY for value in row] for row in rows]
    return [(soft, hard) for soft, hard in numbers]


def _security_label(process: Path) -> bytes:
    with suppress(OSError):  # where the kernel has neither AppArmor nor SELinux
        return (process / "attr/current").read_bytes().rstrip(b"\n\0")
    return b""


def read_filters(pid: int, rights: Rights) -> list[bytes]:
    """The engine's seccomp profile, as the kernel holds it. Only a debugger may ask for it."""
    if not (count := int(rights.status["Seccomp_filters"])):
        return []
    syscalls.call_libc("ptrace", _PTRACE_SEIZE, pid, 0, 0)
    syscalls.call_libc("ptrace", _PTRACE_INTERRUPT, pid, 0, 0)
    os.waitpid(pid, 0)
    try:
        program, filters = ctypes.create_string_buffer(_MOST_INSTRUCTIONS * INSTRUCTION.size), []
        for number in range(count):
            length = syscalls.call_libc("ptrace", _PTRACE_SECCOMP_GET_FILTER, pid, number, program)
            filters.append(program.raw[: length * INSTRUCTION.size])
        return filters
    finally:
        syscalls.call_libc("ptrace", _PTRACE_DETACH, pid, 0, 0)


def open_cgroups(pid: int) -> list[int]:
    """Open the files through which to join every cgroup of the process. One of them guards the devices."""
    mounts = re.findall(
        r"^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$",
        Path("self/mountinfo").read_text(),
        re.MULTILINE,
    )
    files = []
    for row in Path(f"{pid}/cgroup").read_text().splitlines():
        _, controllers, path = row.split(":", 2)
        for root, folder, kind, options in mounts:
            is_its_hierarchy = (
                controllers.split(",")[0] in options.split(",") if controllers else kind == "cgroup2"
            )
            if is_its_hierarchy and Path(path).is_relative_to(root):
                files.append(os.open(Path(folder, Path(path).relative_to(root), "cgroup.procs"), os.O_WRONLY))
                break
    return files


def hide_from_tasks() -> None:
    """Without this, a task could reach the host through the descriptors of a child that has yet to exec."""
    syscalls.call_libc("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def take_limits(
    rights: Rights, cgroups: Sequence[int], filters: Sequence[bytes], cgroup_namespace: int
) -> None:
    """Take on the process's cgroups, limits and filters. We are still root, but leave the host's /proc."""
    for members in cgroups:
        os.write(members, b"0")
    if Path("self/cgroup").read_text() != rights.cgroups:
        raise OSError("the container's cgroups cannot all be joined")
    syscalls.setns(cgroup_namespace)
    Path("self/oom_score_adj").write_bytes(rights.oom_score)
    if rights.security_label != _security_label(Path("self")):
        profile, is_apparmor, _ = rights.security_label.partition(b" (")
        Path("thread-self/attr/exec").write_bytes(b"exec " + profile if is_apparmor else profile)
    os.chdir(rights.folder)
    os.setsid()
    os.umask(int(rights.status["Umask"], 8))
    os.sched_setaffinity(0, rights.cpus)
    os.setpriority(os.PRIO_PROCESS, 0, rights.priority)
    for number, limit in enumerate(rights.limits):
        resource.setrlimit(number, limit)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for program in filters:
        install(program)


def take_identity(rights: Rights) -> None:
    """Take on the process's capabilities, user and groups. Call it after `take_limits`."""
    status = rights.status
    inheritable, permitted, bounding = (int(status[name], 16) for name in ("CapInh", "CapPrm", "CapBnd"))
    if status["NoNewPrivs"] != "0":
        syscalls.call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for capability in range(64):
        if not bounding >> capability & 1:
            with suppress(OSError):  # this kernel has no capability of that number
                syscalls.call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    os.setgroups([int(group) for group in status["Groups"].split()])
    os.setresgid(*map(int, status["Gid"].split()[:3]))
    syscalls.call_libc("prctl", _PR_SET_KEEPCAPS, 1, 0, 0, 0)
    os.setresuid(*map(int, status["Uid"].split()[:3]))
    halves = [bits >> shift & 0xFFFFFFFF for shift in (0, 32) for bits in (permitted, permitted, inheritable)]
    header = (ctypes.c_uint32 * 2)(syscalls.CAPABILITY_VERSION, 0)
    syscalls.call_libc("capset", header, (ctypes.c_uint32 * 6)(*halves))
