"""Reset and dump the state that lies outside every machine, with the suite's own commands on the host."""

import subprocess
import threading
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from auditor.errors import InputError, MachineError
from auditor.machines.command.host import HostCommand
from auditor.model.suite import Shared
from auditor.runners.watching import Contents
from probes.files import LARGE_FILE, digest_of
from probes.kinds import shared
from probes.leftovers import Diff


class SharedFailure(MachineError):
    """What the command said may hold the data, so only `said` has it, and no report does."""

    said = ""


class LeftChanged(NamedTuple):
    sentence: str
    """For a report."""
    advice: str
    """For the terminal alone, since it quotes what the command said."""


def _run(block: Shared, key: Literal["reset", "dump"], script: str) -> bytes:
    """Returns what a dump prints. What a reset prints is discarded."""
    is_dump, printed = key == "dump", b""
    command = HostCommand(script, block.folder, {}, sink=subprocess.PIPE if is_dump else subprocess.DEVNULL)
    try:
        if is_dump:
            printed = command.read_to_end(block.timeout, LARGE_FILE)
        else:
            command.end(block.timeout)
    finally:
        status = command.end(0)
    if len(printed) > LARGE_FILE:
        ending = f"printed over {LARGE_FILE >> 20} MiB"
    elif status:
        ending = f"exited with {status}" if status > 0 else f"did not end within {block.timeout:g} s"
    else:
        return printed
    failure = SharedFailure(f"The `{key}` of the shared state {block.name} {ending}.")
    failure.said = command.said()
    raise failure


class SharedState:
    """The state outside all machines that the suite declares. One lane uses it at a time."""

    def __init__(self, blocks: Sequence[Shared], contents: Contents) -> None:
        self._blocks, self._contents = blocks, contents
        self._starts: dict[str, bytes] = {}
        self._changes: dict[str, bytes] = {}
        """By name: how each differed from its start at the last probe."""
        self.is_in_use = False
        """Whether anything of ours may have changed the state, so that a last reset is due."""
        self._last_failures: dict[str, MachineError | None] = {}
        """By name, for each whose last reset has ended."""
        self._lock, self._is_closed = threading.Lock(), False

    def try_commands(self) -> None:
        """So that a mistake in one ends the run before any task."""
        self.is_in_use = bool(self._blocks)
        try:
            self.reset()
            self.reset()
        except SharedFailure as failure:
            self.is_in_use = False
            raise InputError(f"{failure} Mend it, and run again. {failure.said}".strip()) from None

    def reset(self, but: Collection[str] = ()) -> None:
        """`but` are the keys of leftovers to keep."""
        with self._lock:
            if self._is_closed:
                raise MachineError("The shared state has had its last reset.")
            for block in self._blocks:
                if f"{shared.KIND}:{block.name}" not in but:
                    self._reset(block)

    def _reset(self, block: Shared) -> None:
        assert block.reset is not None
        _run(block, "reset", block.reset)
        self._changes[block.name] = b""
        if block.dump:
            now = _run(block, "dump", block.dump)
            if changes := shared.difference(self._starts.setdefault(block.name, now), now):
                failure = SharedFailure(
                    f"The shared state {block.name} is not the same after each `reset`: either that "
                    "misses something, or its `dump` prints what varies, such as the time."
                )
                failure.said = changes[:1000].decode(errors="replace")
                raise failure

    def reset_for_the_last_time(self) -> None:
        """One that fails does not keep the others from running. `left_changed` then tells of it."""
        with self._lock:  # after an interruption, a lane's thread may still be in a reset of its own
            self._is_closed = True
            for block in self._blocks:
                try:
                    self._reset(block)
                    self._last_failures[block.name] = None
                except MachineError as failure:
                    self._last_failures[block.name] = failure

    def left_changed(self) -> list[LeftChanged]:
        found = []
        for block in self._blocks:
            sentence = f"The shared state {block.name} may still hold what a task changed."
            failure = self._last_failures.get(block.name)
            if block.name not in self._last_failures:
                sentence += " Its last reset was interrupted."
            elif isinstance(failure, SharedFailure):
                sentence += f" {failure}"
            elif failure:
                sentence += " Its last reset could not be started."
            else:
                continue
            said = failure.said if isinstance(failure, SharedFailure) else str(failure or "")
            advice = f"Reset it yourself: its `reset` runs in {block.folder}, with this audit's variables."
            found.append(LeftChanged(sentence, "\n".join(filter(None, [sentence, said, advice]))))
        return found

    def start_digests(self) -> dict[str, str]:
        """By name, of each dump after a reset. The order of its rows does not count."""
        return {name: digest_of(shared.difference(b"", dump)) for name, dump in self._starts.items()}

    def probe(self) -> Diff:
        found = Diff([], [])
        for block in self._blocks:
            if not block.dump:
                found.left.append(shared.leftover_of(block.name, None))
                continue
            changes = shared.difference(self._starts[block.name], _run(block, "dump", block.dump))
            if changes != self._changes[block.name]:
                self._changes[block.name], leftover = changes, shared.leftover_of(block.name, changes)
                if changes:
                    self._contents.put({leftover.state[0]: changes})
                    found.left.append(leftover)
                else:
                    found.cleared.append(leftover.key)
        return found
