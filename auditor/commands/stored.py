"""Open a stored run: load it, render it again, or resume it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from auditor.errors import InputError
from auditor.presenting.publishing import public_report, publish
from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.scoring.readers.files import load
from auditor.watch.journal import is_watch_folder
from reports.document import Report


@contextmanager
def open_record(run: str | Path, masker: Masker | None = None) -> Iterator[Record]:
    folder = Path(run)
    with closing(Record(folder.parent if folder.is_file() else folder, masker)) as record:
        if not record.facts.has_manifest:
            raise InputError(
                f"{folder} ended before its first task, so it holds nothing. Start the run again."
            )
        yield record


def load_run(run: str | Path, *, include_output: bool | None = None) -> Report:
    """The report of a run folder, built from its record. Writes nothing."""
    if is_watch_folder(folder := Path(run)) and (folder / "report.json").exists():
        return load(Report, folder / "report.json")
    with open_record(run) as record:
        return public_report(record, include_output)


def render_again(run: str | Path, *, include_output: bool | None = None) -> Report:
    with open_record(run) as record:
        return publish(record, include_output)
