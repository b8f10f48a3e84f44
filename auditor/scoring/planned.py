"""Read --planned: the tasks that were meant to run."""

import os
import re
from pathlib import Path

from auditor.errors import InputError
from auditor.scoring.readers.files import load_json
from auditor.suites.text import read_text


def read_planned(given: str) -> int | tuple[str, ...]:
    path = Path(given)
    if given.strip().isdecimal() and int(given):
        return int(given)
    if not os.path.isfile(given):
        if re.fullmatch(r"[^,]*\.(txt|json|csv)", given, re.IGNORECASE):
            raise InputError(f"--planned {given}: there is no such file. Check the path.")
        ids = given.split(",")
    elif path.suffix.lower() == ".json":
        ids = load_json(path)
        if not (isinstance(ids, list) and all(isinstance(task, str | int) for task in ids)):
            raise InputError(f'{path}: it is no list of ids. Write it as ["a", "b"].')
    else:
        ids = read_text(path).splitlines()
    stripped = (str(task).strip() for task in ids)
    tasks = tuple(dict.fromkeys(task for task in stripped if task))
    if not tasks or given.strip() == "0":
        raise InputError(
            f"--planned {given} names no task. Give their number, their ids, or a file with one a line."
        )
    return tasks
