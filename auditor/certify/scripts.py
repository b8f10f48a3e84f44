"""The shell libraries beside this file, and what scripts built on them print."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from auditor.model.lanes import Attempt


@cache
def library(name: str) -> str:
    return files("auditor.certify").joinpath(f"{name}.sh").read_text()


def printed(word: str, inspections: Iterable[Attempt]) -> list[tuple[str, str]]:
    """The two fields of each line that begins with this word."""
    rows = (line.split("\t", 2) for inspection in inspections for line in inspection.answer)
    return [(row[1], row[2]) for row in rows if len(row) == 3 and row[0] == word]
