"""Temporary folders on the host that `audit resume` and `audit clean` can find after a kill."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from auditor.errors import AuditError
from auditor.machines import journal, scratch
from auditor.machines.owners import Orphan

_KIND = "folders"


class TemporaryFolder:
    """Only its owner may enter it. The journal names it before it is made, and until it is gone."""

    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir(), f"audit-{os.urandom(8).hex()}").resolve()
        self._entry = journal.note(_KIND, path=str(self.path))
        try:
            self.path.mkdir(mode=0o700)
        except OSError as error:
            self._entry.unlink()
            raise no_room(f"{self.path} cannot be made: {error.strerror}.") from error

    def close(self) -> None:
        """Safe to call twice. What cannot be removed now is left to `audit clean`."""
        shutil.rmtree(self.path, ignore_errors=True)
        if not os.path.lexists(self.path):
            self._entry.unlink(missing_ok=True)


def no_room(what_failed: str) -> AuditError:
    """An error that ends the run, since a full disk on the host says nothing about a task."""
    return AuditError(
        f"{what_failed} Make room in {tempfile.gettempdir()}, or set TMPDIR to another folder. "
        "Then go on with `audit resume`."
    )


def remove_orphans() -> Iterator[Orphan]:
    for entry, facts in journal.of_ended_audits(_KIND):
        folder, failure = Path(facts["path"]), None
        if os.path.lexists(folder):
            failure = scratch.remove_folder(folder)
            yield Orphan(f"folder {folder}", failure)
        if not failure:
            entry.unlink(missing_ok=True)
