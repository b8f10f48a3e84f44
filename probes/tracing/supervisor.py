"""Answer the stopped calls of one machine's commands, and gather their looks."""

import errno
import fcntl
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from probes.pretending.clock import file_clock
from probes.pretending.pretender import Pretence, Pretender
from probes.tracing import seccomp
from probes.tracing.looks import Disturbance, Trace
from probes.tracing.recorder import MOST_LOOKS, Conflict, Interruptible, OnLook, Opaque, Recorder

_CONTINUE, _WAKE_ON_THIS_CPU = 1, 1
_SKIPPED_CALL, _MFD_CLOEXEC = -1, 1
_BLANK = bytes(seccomp.NOTIFICATION.size)
_HANDLED_SIGNALS = (signal.SIGCHLD, signal.SIGINT)
_PATIENCE_FOR_CALLERS = 0.02
_INTERRUPTED = Disturbance("A signal interrupted a call that was waiting to be traced.", False)


@dataclass
class _Listener:
    """For one command and all that it starts, until the last of those has ended."""

    pretender: Pretender | None = None
    next_id: int = 0
    why_incomplete: str = ""
    is_interruptible: bool = False


class Supervisor:
    """It has a thread of its own, since daemons go on looking between commands.

    This process's root must be the machine's, and `proc` a /proc of this process's pid namespace.
    """

    def __init__(self, proc: str = "/proc", on_look: OnLook | None = None) -> None:
        self._proc, self._recorder = proc, Recorder(os.fsencode(proc), on_look)
        self._listeners: dict[int, _Listener] = {}
        self._latest: _Listener | None = None
        self._why_incomplete = ""
        self._first_pretence_at = 0.0
        self._disturbance: Disturbance | None = None
        self._callers: set[int] = set()
        self._lock, self._poll = threading.Lock(), select.poll()
        self._woken, self._wake = os.pipe()
        self._poll.register(self._woken, select.POLLIN)
        # The thread inherits this mask, so that signals go to the thread that waits for them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
        threading.Thread(target=self._serve, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def fork(self, prepare: Callable[[], None] = lambda: None, pretence: Pretence | None = None) -> int:
        """Like `os.fork`, but once the child has called `prepare` it is traced, with all that it starts.

        The child cannot send us its listener, since sending is a traced call. We take it from the child's
        descriptors, where it stays until the next exec, which is traced too and so waits for us.
        """
        pretender = None
        if pretence and pretence != Pretence():
            self._first_pretence_at = self._first_pretence_at or file_clock()
            pretender = Pretender(self._proc, pretence, self._first_pretence_at)
        reader, writer = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                prepare()
                os.write(writer, b"%d" % seccomp.start_tracing(pretender.own_calls if pretender else {}))
            except BaseException as error:
                os.write(writer, str(error).encode(errors="replace"))
                os._exit(126)
            return 0
        os.close(writer)
        try:
            answer = os.read(reader, 4096).decode(errors="replace")
            if not answer.isdigit():
                raise OSError(answer or "the shell ended before it could be traced")
            self._watch(seccomp.take_descriptor(pid, int(answer)), pretender)
        except OSError:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise
        finally:
            os.close(reader)
        return pid

    def _watch(self, descriptor: int, pretender: Pretender | None) -> None:
        with suppress(OSError):  # it makes a call several times cheaper, from Linux 6.6 on
            fcntl.ioctl(descriptor, seccomp.SET_FLAGS, _WAKE_ON_THIS_CPU)
        with self._lock:
            self._recorder.forget_paths()
            self._latest = self._listeners[descriptor] = _Listener(pretender)
            self._poll.register(descriptor, select.POLLIN)
        os.write(self._wake, b".")

    def take(self) -> tuple[Trace, Disturbance | None]:
        """All that has been seen since the last call."""
        with self._lock:
            if self._recorder.is_full:
                self._why_incomplete = f"It made more than {MOST_LOOKS:,} different looks."
            looks, why_incomplete, disturbance = (
                self._recorder.take(),
                self._why_incomplete,
                self._disturbance,
            )
            # A daemon that has escaped our sight may act in any later command.
            living = self._listeners.keys() - self._listeners_with(select.POLLHUP)
            reasons = [self._listeners[descriptor].why_incomplete for descriptor in living]
            self._why_incomplete = max(reasons, default="")
            self._latest = self._disturbance = None
        return Trace.of(looks, why_incomplete), disturbance

    @property
    def has_traced_processes(self) -> bool:
        return bool(self._listeners)

    def forget_callers(self) -> None:
        with self._lock:
            self._callers.clear()

    def callers(self) -> set[int]:
        """The machine's own ids of the threads that have waited for us since they were last forgotten."""
        deadline = time.monotonic() + _PATIENCE_FOR_CALLERS
        while self._is_any_waiting() and time.monotonic() < deadline:
            time.sleep(0.0002)
        with self._lock:
            callers = list(self._callers)
        found = set()
        for thread in callers:
            with suppress(OSError), open(f"{self._proc}/{thread}/status", "rb") as status:
                found |= {int(line.split()[-1]) for line in status if line.startswith(b"NSpid:")}
        return found

    def _is_any_waiting(self) -> bool:
        with self._lock:
            return bool(self._listeners_with(select.POLLIN))

    def _listeners_with(self, event: int) -> set[int]:
        poll = select.poll()
        for descriptor in self._listeners:
            poll.register(descriptor, select.POLLIN)
        return {descriptor for descriptor, events in poll.poll(0) if events & event}

    def _serve(self) -> None:
        try:
            while True:
                for descriptor, events in self._poll.poll():
                    with self._lock:
                        if descriptor == self._woken:
                            os.read(descriptor, 64)
                        elif events & select.POLLIN:
                            self._answer(descriptor)
                        elif events & select.POLLHUP:
                            self._poll.unregister(descriptor)
                            del self._listeners[descriptor]
                            os.close(descriptor)
        finally:
            os._exit(1)  # a machine that is seen to die is better than one whose tasks hang

    def _answer(self, descriptor: int) -> None:
        listener = self._listeners[descriptor]
        try:
            received = fcntl.ioctl(descriptor, seccomp.RECEIVE, _BLANK)
        except InterruptedError:
            return
        except FileNotFoundError:  # A signal has ended the call, and no later one may come to show the gap.
            if listener.is_interruptible:
                self._disturbance = self._disturbance or _INTERRUPTED
            return
        id_, thread, _, number, architecture, _, *values = seccomp.NOTIFICATION.unpack(received)
        # The kernel numbers a filter's calls in order, so a gap is a call that a signal ended first.
        if listener.is_interruptible and id_ != listener.next_id:
            self._disturbance = self._disturbance or _INTERRUPTED
        listener.next_id = (id_ + 1) % (1 << 64)
        self._callers.add(thread)
        pretender, answer = listener.pretender if architecture == seccomp.NATIVE else None, None
        try:
            if number != _SKIPPED_CALL and not (pretender and number in pretender.own_calls):
                self._recorder.record(thread, architecture, number, values, listener is self._latest)
            if pretender:
                given = pretender.answer(thread, number, values)
                answer = _give_file(descriptor, id_, given) if isinstance(given, bytes) else given
        except Opaque as opaque:
            self._why_incomplete = listener.why_incomplete = str(opaque)
        except Interruptible:
            listener.is_interruptible = True
        except Conflict as conflict:
            self._why_incomplete, self._disturbance = str(conflict), Disturbance(str(conflict), True)
        except OSError as error:
            if error.errno != errno.ESRCH and os.path.exists(f"{self._proc}/{thread}/stat"):
                self._why_incomplete = f"One of its calls could not be followed: {error.strerror}."
        response = seccomp.RESPONSE.pack(id_, answer or 0, 0, _CONTINUE if answer is None else 0)
        while True:
            try:
                fcntl.ioctl(descriptor, seccomp.SEND, response)
            except InterruptedError:
                continue
            except FileNotFoundError:  # the caller has been killed
                pass
            return


def _give_file(listener: int, call_id: int, text: bytes) -> int:
    """Open a file with this text in the stopped process. Returns its descriptor there."""
    # A Python that was built for an old libc has no `os.memfd_create`.
    made = seccomp.system_call("memfd_create", seccomp.MEMFD_CREATE, b"pretended", _MFD_CLOEXEC)
    with open(made, "r+b") as file:
        file.write(text)
        file.seek(0)
        request = bytearray(seccomp.NEW_DESCRIPTOR.pack(call_id, 0, file.fileno(), 0, os.O_CLOEXEC))
        return int(fcntl.ioctl(listener, seccomp.ADD_DESCRIPTOR, request))
