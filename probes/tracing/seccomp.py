"""The kernel's side of tracing: a seccomp filter that stops each look until a listener lets it go on."""

import ctypes
import errno
import os
import re
import struct
from collections.abc import Mapping

from probes.tracing.calls import ARCHITECTURES, LAST_KNOWN_CALL, X86_64, Call, Condition, calls_by_number

NATIVE = ARCHITECTURES.get(os.uname().machine if struct.calcsize("P") == 8 else "", 0)
"""0 where we have no table of calls."""

NEW_LISTENER = 1 << 3
RECEIVE, SEND, ADD_DESCRIPTOR, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
"""A listener's ioctls."""
NOTIFICATION = struct.Struct("=QIIiIQ6Q")
"""Its id, the thread, flags, the call's number, its architecture and address, and the arguments."""
RESPONSE = struct.Struct("=QqiI")
NEW_DESCRIPTOR = struct.Struct("=QIIII")
"""The call's id, flags, our descriptor, and the number and flags of the caller's copy."""
INSTRUCTION = struct.Struct("=HBBI")
PTRACE, CLONE, MEMFD_CREATE = (101, 56, 319) if NATIVE == X86_64 else (117, 220, 279)

_WAIT_KILLABLE_RECV = 1 << 5
_CLONE_UNTRACED = 0x00800000
_LOAD, _IF_EQUAL, _IF_GREATER, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_ASK_DEBUGGER = 0x7FF0
# The same on i386 and arm: read, write, close, brk, sigreturn, and rt_sigreturn to rt_sigprocmask.
_HARMLESS_32_BIT_CALLS = (3, 4, 6, 45, 119, 173, 174, 175)
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438

_libc = ctypes.CDLL(None, use_errno=True)
_syscall = _libc.syscall


def system_call(name: str, number: int, *arguments: object) -> int:
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in (number, *arguments)]
    result: int = _syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _tracing_program(further_calls: Mapping[int, Call]) -> bytes:
    foreign = [(_LOAD, 0, 0, _NUMBER)]
    for number in _HARMLESS_32_BIT_CALLS:
        foreign += [(_IF_EQUAL, 0, 1, number), _ALLOW]
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, len(foreign) + 1, 0, NATIVE), *foreign, _NOTIFY]
    program.append((_LOAD, 0, 0, _NUMBER))
    calls = calls_by_number(NATIVE) | dict(further_calls)
    # The kernel compiles the program for every command, so the plain cases share one return.
    always = [number for number, call in calls.items() if not call.only_if]
    program += [(_IF_EQUAL, len(always) - place, 0, number) for place, number in enumerate(always)]
    program += [(_IF_GREATER, 0, 1, LAST_KNOWN_CALL), _NOTIFY]
    for number, call in calls.items():
        if call.only_if:
            rules = _condition(call.only_if)
            program += [(_IF_EQUAL, 0, len(rules), number), *rules]
    return b"".join(INSTRUCTION.pack(*rule) for rule in (*program, _ALLOW))


def _condition(condition: Condition) -> list[tuple[int, int, int, int]]:
    low, high = ((_LOAD, 0, 0, _ARGUMENTS + 8 * condition.position + half) for half in (0, 4))
    if not condition.values:
        return [low, (_IF_EQUAL, 0, 2, 0), high, (_IF_EQUAL, 1, 0, 0), _NOTIFY, _ALLOW]
    # A match jumps over the remaining tests and over the return that allows the call.
    tests = [
        (_IF_EQUAL, len(condition.values) - place, 0, value) for place, value in enumerate(condition.values)
    ]
    return [low, *tests, _ALLOW, _NOTIFY]


_TRACING_PROGRAM = _tracing_program({})


def asks_debugger(program: bytes) -> bool:
    """Whether another filter hands calls to a debugger, which ours would keep from hearing of them."""
    return any(
        code == _RETURN and value >> 16 == _ASK_DEBUGGER
        for code, _, _, value in INSTRUCTION.iter_unpack(program)
    )


def install(program: bytes, flags: int = 0) -> int:
    """With CAP_SYS_ADMIN the kernel does not demand no_new_privs, so setuid programs keep working."""
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // INSTRUCTION.size, ctypes.addressof(instructions))
    return system_call("seccomp", 317 if NATIVE == X86_64 else 277, 1, flags, header)


def start_tracing(further_calls: Mapping[int, Call]) -> int:
    """Trace this process and all that it starts. Returns the listener."""
    program = _tracing_program(further_calls) if further_calls else _TRACING_PROGRAM
    try:
        return install(program, NEW_LISTENER | _WAIT_KILLABLE_RECV)
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise OSError("tracing needs Linux 5.19 or later, with seccomp") from error
        raise


def stop_for_debugger() -> None:
    """Hand the same calls to this process's debugger, and those with which it would start its own."""
    stop = (_RETURN, 0, 0, _ASK_DEBUGGER << 16)
    program = [
        (_LOAD, 0, 0, _NUMBER),
        (_IF_EQUAL, 3, 0, PTRACE),
        (_IF_EQUAL, 0, 3, CLONE),
        (_LOAD, 0, 0, _ARGUMENTS),
        (_IF_ANY_BIT, 0, 1, _CLONE_UNTRACED),
        stop,
        *(stop if rule == _NOTIFY else rule for rule in INSTRUCTION.iter_unpack(_TRACING_PROGRAM)),
    ]
    install(b"".join(INSTRUCTION.pack(*rule) for rule in program))


def take_descriptor(pid: int, descriptor: int) -> int:
    process = system_call("pidfd_open", _PIDFD_OPEN, pid, 0)
    try:
        return system_call("pidfd_getfd", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def take_thread_descriptor(thread_folder: bytes, descriptor: int) -> int:
    """`thread_folder` is in /proc. The kernel hands out only the descriptors of the thread's process."""
    with open(thread_folder + b"/status", "rb") as status:
        process = re.search(rb"^Tgid:\s*(\d+)", status.read(), re.MULTILINE)
    if not process:
        raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
    inode = os.stat(b"%b/fd/%d" % (thread_folder, descriptor)).st_ino
    copy = take_descriptor(int(process[1]), descriptor)
    if os.fstat(copy).st_ino != inode:  # The thread has a table of descriptors of its own.
        os.close(copy)
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    return copy
