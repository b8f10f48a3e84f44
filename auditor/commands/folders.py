"""Make a new run folder. A run is never overwritten."""

import itertools
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from auditor.errors import InputError
from auditor.suites.folders import is_run_folder

DEFAULT_PARENT = Path("audit-runs")


def new_run_folder(out: str | Path | None, name: str) -> Path:
    try:
        if out is not None:
            folder = Path(out)
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise InputError(
                    f"{folder} is not empty, and a run is never overwritten. Choose another --out."
                )
            return folder
        slug = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-")[:40]
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{slug}"
        DEFAULT_PARENT.mkdir(exist_ok=True)
        for number in itertools.count(1):
            with suppress(FileExistsError):
                folder = DEFAULT_PARENT / (stem if number == 1 else f"{stem}-{number}")
                folder.mkdir()
                break
        return folder
    except OSError as error:
        raise InputError(
            f"The run folder {error.filename} cannot be made: {error.strerror}. Choose another --out."
        ) from None


def run_folders_near(folder: Path, suite_path: str) -> list[str]:
    """This run's folder and those of earlier runs, which hold solutions."""
    found = {folder.resolve()}
    for place in {folder.resolve().parent, Path.cwd(), Path(suite_path).parent, Path(suite_path)}:
        found.add(place / DEFAULT_PARENT)
        with suppress(OSError):
            found.update(Path(entry.path) for entry in os.scandir(place) if is_run_folder(entry.path))
    return sorted(map(str, found))
