"""How much of a file a reader holds at once, so that endless input ends in a message."""

from collections.abc import Iterator
from typing import IO

from auditor.errors import InputError

LONGEST_ROW = 64 << 20
"""In characters, for a line, a table's row or an XML element. It leaves room for an agent's transcript."""

LONGEST_JSON_VALUE = 256 << 20
"""In characters. One value may be a whole sample of an Inspect log, with its images."""


def too_long(place: str, what: str, limit: int) -> InputError:
    return InputError(
        f"{place}: {what} is over the limit of {limit >> 20} MiB. "
        "Check that the file holds results, and leave long transcripts out of it."
    )


def beginnings_of_lines(text: IO[str], length: int) -> Iterator[str]:
    """Yield the start of each line of a log. Tasks can print anything there, so a long line is no error."""
    is_new_line = True
    while piece := text.readline(length):
        if is_new_line:
            yield piece
        is_new_line = piece.endswith("\n")
