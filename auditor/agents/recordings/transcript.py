"""What the player wrote down of each action. The task could have written it too, so any bytes must do."""

from typing import NamedTuple

TRANSCRIPT = "/tmp/.audit-replay.transcript"
MOST_BYTES = 1 << 18
"""Kept of one action's output."""

SERVICES = "services"
"""The name of the list of what ran on the machine before the player."""
ABSENT, SETTLED = "absent", "settled"
"""Names for what the player adds to a step: which paths are not there, and the wait for the prompt."""


class Played(NamedTuple):
    status: int | None
    """None if it had not ended, or showed nothing that could be compared."""
    output: str
    is_cut: bool = False


def name_of(step: int, action: int | str) -> str:
    return f"{step}.{action}"


def read_transcript(data: bytes) -> dict[str, Played]:
    fields = iter(data.split(b"\0")[:-1])
    return {
        name.decode(errors="replace"): Played(
            int(status) if status.isdigit() and len(status) < 4 else None,
            output.decode(errors="replace"),
            len(output) > MOST_BYTES // 2,  # it may have been longer by its zero bytes
        )
        for name, status, output in zip(fields, fields, fields, strict=False)
    }
