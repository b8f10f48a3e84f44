"""A run of Aider's benchmark: a folder for each exercise, with a hidden file of results."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from auditor.errors import InputError
from auditor.scoring.readers import layouts
from auditor.scoring.readers.files import Amount, Foreign, load
from auditor.scoring.readers.rows import PlacedRow
from auditor.scoring.results import Plan, Results, Selection

FILE = ".aider.results.json"
_POLYGLOT = "*/exercises/practice/*"
_COLUMNS = {
    "task": "task",
    "trial": "'1'",
    "retry": "retry",
    "reward": "passed",
    "error": "exception",
    "cost": "cost",
    "arm": "model",
}


class _Exercise(Foreign):
    tests_outcomes: tuple[bool, ...] = ()
    exception: str | None = None
    model: str | None = None
    cost: Amount | None = None


def _files(folder: Path) -> list[Path]:
    found = (sorted(folder.glob(f"{exercise}/{FILE}")) for exercise in (_POLYGLOT, "*", "*/*"))
    return next(filter(None, found), [])


def is_run(folder: Path) -> bool:
    return bool(_files(folder))


def _task(exercise: Path) -> str:
    """The polyglot benchmark has exercises of one name in several languages."""
    return f"{exercise.parts[-4]}/{exercise.name}" if exercise.match(_POLYGLOT) else exercise.name


def _tries(folder: Path, file: Path) -> Iterator[PlacedRow]:
    exercise = load(_Exercise, file)
    for number, passed in enumerate(exercise.tests_outcomes or [None]):
        row = {"task": _task(file.parent), "retry": number, "passed": passed}
        yield str(file.relative_to(folder)), exercise.model_dump() | row


def read(folder: Path, selection: Selection) -> Results:
    files = _files(folder)
    for task, count in Counter(_task(file.parent) for file in files).items():
        if count > 1:
            raise InputError(
                f"{folder}: it holds {count} runs of Aider on {task}. Give the folder of one run."
            )
    # Aider copies every exercise before it starts, so one without results was planned.
    copied = [*folder.glob(f"{_POLYGLOT}/"), *(docs.parent for docs in folder.glob("*/.docs"))]
    layout = layouts.Layout(
        "Aider benchmark",
        (row for file in files for row in _tries(folder, file)),
        _COLUMNS,
        Plan(Counter(sorted({_task(exercise) for exercise in copied}))),
        rule="Aider's last pass rate counts each exercise's last try, and drops those that have not ended.",
    )
    return layouts.read(folder, layout, selection)
