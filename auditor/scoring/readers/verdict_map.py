"""One JSON object that maps each task to true or false, as SWE-bench Pro writes."""

from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.causes import Failure
from auditor.scoring.readers import cells, totals
from auditor.scoring.readers.columns import is_a_column
from auditor.scoring.results import ReportedTrial, Results, Selection


def recognises(document: dict[str, Any]) -> bool:
    values = document.values()
    is_flat = not any(isinstance(value, list | dict) for value in values) and not any(
        map(is_a_column, document)
    )
    return (
        is_flat
        and 2 * sum(isinstance(value, bool | None) for value in values) > len(values)
        and any(value is not None for value in values)
    )


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    trials, warnings = [], []
    for task, value in document.items():
        if totals.is_label_of_total(task) and not isinstance(value, bool | None):
            warnings.append(
                f"The key {task} was left out as a summary. If it is a task, write true or false."
            )
            continue
        try:
            reward, name = cells.reward(value, "its value"), cells.label(task, "a key")
        except ValueError as error:
            raise InputError(f"{path}, key {task!r}: {error}.") from error
        trials.append(
            ReportedTrial(
                name, reward=reward, failure=Failure("no_reward", "null") if reward is None else None
            )
        )
    return Results(path, "map of verdicts", trials, warnings=warnings)
