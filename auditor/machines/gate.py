"""Let a snapshot close from one thread while others make machines, with nothing made behind its back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from auditor.errors import MachineError


class Gate:
    """Lets one thread close a snapshot while others make machines, so that none is made after the close."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._changed, self._calls, self._is_closed = threading.Condition(), 0, False

    @contextmanager
    def passing(self) -> Iterator[None]:
        with self._changed:
            if self._is_closed:
                raise MachineError(f"The {self._kind} machines have been closed.")
            self._calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Refuse new calls, and wait until every call that has already passed has ended."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._calls)
