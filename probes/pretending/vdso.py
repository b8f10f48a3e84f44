"""Move one process's real-time clock. Programs read it through the vDSO, a library that the kernel maps into
each of them, static ones too. We lead its three functions to code that asks the kernel and adds an offset, so
reading the clock never waits for us. The code is for x86-64.
"""

import ctypes
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from probes.tracing.calls import X86_64
from probes.tracing.seccomp import NATIVE

_AT_SYSINFO_EHDR = 33
_SECTION_TABLE_AT = 0x28
_ROOM_FOR_EACH = 64
_JUMP = struct.Struct("<Bi")

# Each is the code before the offset, and the code after it.
_REPLACEMENTS = {
    "__vdso_clock_gettime": (
        "b8e4000000 0f05"  # mov eax, 228; syscall
        "85c0 7516"  # test eax, eax; jnz end
        "83ff0b 7711"  # cmp edi, 11; ja end
        "b921090000 0fa3f9 7307"  # mov ecx, a bit for each real-time clock; bt ecx, edi; jnc end
        "488106",  # add qword [rsi], offset
        "c3",  # end: ret
    ),
    "__vdso_gettimeofday": (
        "b860000000 0f05"  # mov eax, 96; syscall
        "4885ff 7407"  # test rdi, rdi; jz end
        "488107",  # add qword [rdi], offset
        "c3",  # end: ret
    ),
    "__vdso_time": (
        "b8c9000000 0f05"  # mov eax, 201; syscall
        "4805",  # add rax, offset
        "4885ff 7403 488907 c3",  # test rdi, rdi; jz end; mov [rdi], rax; end: ret
    ),
}


class _Layout(NamedTuple):
    """Distances from the start of the vDSO. They are the same in every process of this kernel."""

    functions: dict[str, int]
    spare: int
    """The table of sections, which no running program reads."""


def _own_layout() -> _Layout | None:
    with suppress(OSError, AttributeError):
        getauxval, library = ctypes.CDLL(None).getauxval, ctypes.CDLL("linux-vdso.so.1")
        getauxval.restype = ctypes.c_ulong
        if NATIVE == X86_64 and (start := getauxval(_AT_SYSINFO_EHDR)):
            addresses = {name: ctypes.cast(library[name], ctypes.c_void_p).value for name in _REPLACEMENTS}
            functions = {name: (address or 0) - start for name, address in addresses.items()}
            return _Layout(functions, ctypes.c_uint64.from_address(start + _SECTION_TABLE_AT).value)
    return None


_LAYOUT = _own_layout()
CAN_MOVE_CLOCK = _LAYOUT is not None


def move_clock(thread_folder: str, seconds: int) -> None:
    """`thread_folder` is in /proc. The change lasts until the process's next exec, and its forks have it."""
    assert _LAYOUT
    with open(f"{thread_folder}/auxv", "rb") as file:
        start = dict(struct.iter_unpack("=QQ", file.read())).get(_AT_SYSINFO_EHDR)
    if not start:
        raise OSError(0, "a process has no vDSO")
    memory = os.open(f"{thread_folder}/mem", os.O_WRONLY)
    try:
        for number, (name, (before, after)) in enumerate(_REPLACEMENTS.items()):
            place, entry = _LAYOUT.spare + number * _ROOM_FOR_EACH, _LAYOUT.functions[name]
            code = bytes.fromhex(before) + struct.pack("<i", seconds) + bytes.fromhex(after)
            os.pwrite(memory, code, start + place)
            os.pwrite(memory, _JUMP.pack(0xE9, place - entry - _JUMP.size), start + entry)
    finally:
        os.close(memory)
