"""Trace one command as a debugger does, for where signals disturb the supervisor.

A call that waits for the supervisor can be ended by a signal, and one that is stopped for a debugger cannot.
But a process has only one debugger, and all its signals pass through that, so this is the second choice.
"""

import ctypes
import errno
import os
import signal
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from probes.tracing import seccomp
from probes.tracing.looks import Disturbance, Trace
from probes.tracing.recorder import MOST_LOOKS, Conflict, Interruptible, OnLook, Opaque, Recorder

_CONTINUE, _SEIZE, _LISTEN, _GET_CALL = 7, 0x4206, 0x4208, 0x420E
_FOLLOW_FORK, _FOLLOW_VFORK, _FOLLOW_CLONE, _STOP_AT_FILTER = 0x2, 0x4, 0x8, 0x80
_EVENT_FILTER, _EVENT_STOP = 7, 128
_ALL_KINDS, _ONLY_THIS_THREADS = 0x40000000, 0x20000000
_CALL = struct.Struct("=4xI16xq6Q")
"""The architecture, the number and the arguments, as they lie in `struct ptrace_syscall_info`."""

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    if _libc.ptrace(*map(ctypes.c_long, (request, thread, address, data))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Debugger:
    def __init__(self, on_look: OnLook | None = None) -> None:
        self._recorder, self._lock = Recorder(b"/proc", on_look), threading.Lock()
        self._call = ctypes.create_string_buffer(_CALL.size)
        self._why_incomplete = ""
        self._disturbance: Disturbance | None = None
        self._exit: SimpleQueue[int] = SimpleQueue()
        self.has_traced_processes = True

    def fork(self, prepare: Callable[[], None]) -> int:
        """Like `os.fork`, but the child is traced with all that it starts, or else it ends at once."""
        reader, writer = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                os.close(writer)
                if not os.read(reader, 1):
                    os._exit(126)
                prepare()
                seccomp.stop_for_debugger()
            except BaseException:
                os._exit(126)
            return 0
        os.close(reader)
        # The kernel takes a debugger's requests only from the thread that attached.
        threading.Thread(target=self._serve, args=(pid, writer), daemon=True).start()
        return pid

    def wait(self) -> int:
        """The child's wait status. `os.waitpid` in another thread would take our stops too."""
        return self._exit.get()

    def take(self) -> tuple[Trace, Disturbance | None]:
        with self._lock:
            if self._recorder.is_full:
                self._why_incomplete = f"It made more than {MOST_LOOKS:,} different looks."
            return Trace.of(self._recorder.take(), self._why_incomplete), self._disturbance

    def _serve(self, child: int, release: int) -> None:
        try:
            if self._attach(child, release):
                self._follow(child)
            else:
                self._exit.put(os.waitpid(child, 0)[1])
            self.has_traced_processes = False
        except BaseException:
            os._exit(1)  # A helper that is seen to die is better than a command that hangs.

    def _attach(self, child: int, release: int) -> bool:
        try:
            _ptrace(_SEIZE, child, 0, _FOLLOW_FORK | _FOLLOW_VFORK | _FOLLOW_CLONE | _STOP_AT_FILTER)
            os.write(release, b".")
        except OSError as error:
            self._disturbance = Disturbance(f"This host allows no debugger: {error.strerror}.", True)
            return False
        finally:
            os.close(release)
        return True

    def _follow(self, child: int) -> None:
        while True:
            try:
                thread, status = os.waitpid(-1, _ALL_KINDS | _ONLY_THIS_THREADS)
            except ChildProcessError:
                return
            if os.WIFSTOPPED(status):
                with suppress(ProcessLookupError):  # It has been killed in the meantime.
                    self._resume(thread, status >> 16, os.WSTOPSIG(status))
            elif thread == child:
                self._exit.put(status)

    def _resume(self, thread: int, event: int, stopping_signal: int) -> None:
        if event == _EVENT_FILTER:
            _ptrace(_GET_CALL, thread, _CALL.size, ctypes.addressof(self._call))
            architecture, number, *values = _CALL.unpack(self._call.raw)
            with self._lock:
                self._record(thread, architecture, number, values)
        if event == _EVENT_STOP and stopping_signal != signal.SIGTRAP:
            _ptrace(_LISTEN, thread)  # Job control has stopped it, so it stays stopped until SIGCONT.
        else:
            _ptrace(_CONTINUE, thread, 0, 0 if event else stopping_signal)

    def _record(self, thread: int, architecture: int, number: int, values: list[int]) -> None:
        try:
            if architecture == seccomp.NATIVE and number in (seccomp.PTRACE, seccomp.CLONE):
                raise Conflict("It starts a debugger of its own, and the kernel allows none beside ours.")
            self._recorder.record(thread, architecture, number, values, is_of_latest_command=True)
        except Interruptible:
            pass
        except Opaque as opaque:
            self._why_incomplete = str(opaque)
        except Conflict as conflict:
            self._why_incomplete, self._disturbance = str(conflict), Disturbance(str(conflict), True)
        except OSError as error:
            if error.errno != errno.ESRCH:
                self._why_incomplete = f"One of its calls could not be followed: {error.strerror}."
