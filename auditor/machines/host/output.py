"""Take a host command's output through a pipe, so that however much it prints, it fills no disk."""

import os
import select
import threading

from auditor.machines.contract import OUTPUT_LIMIT, clip

_HALF = OUTPUT_LIMIT // 2
_LARGEST_PIPE = 1 << 20


class BoundedOutput:
    """Keeps the start and the end. It reads until the last process has closed the pipe, a daemon too."""

    def __init__(self) -> None:
        """Give `sink` to the command, and then close it."""
        self._source, self.sink = os.pipe()
        os.set_blocking(self._source, False)
        self._head = self._tail = b""
        self._size, self._has_ended = 0, False
        self._lock = threading.Lock()
        threading.Thread(target=self._drain, daemon=True).start()

    def so_far(self) -> bytes:
        with self._lock:
            self._read()
            return clip(self._head, self._tail, self._size)

    def _drain(self) -> None:
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        while not self._has_ended:
            poll.poll()
            with self._lock:
                self._read()
        os.close(self._source)

    def _read(self) -> None:
        """One read takes all that the pipe holds."""
        if self._has_ended:
            return
        try:
            data = os.read(self._source, _LARGEST_PIPE)
        except BlockingIOError:
            return
        room = _HALF - len(self._head)
        self._head, self._tail = self._head + data[:room], (self._tail + data[room:])[-_HALF:]
        self._size, self._has_ended = self._size + len(data), not data
