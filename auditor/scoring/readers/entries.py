"""A row that has been read, before the whole table has shown which task and which try it is."""

from dataclasses import dataclass
from typing import Any

from auditor.scoring.results import ReportedTrial


@dataclass(slots=True)
class TrialEntry:
    place: str
    trial: ReportedTrial
    arm: str
    names: dict[str, str]
    """Its value in each column that could be the task, best first. Empty if only one could."""
    attempt: str
    """Its value in a column `attempt`, which may number planned trials or retries."""
    retry: str
    """Its value in a column that surely numbers retries."""
    began: Any
