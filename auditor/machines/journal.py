"""Notes of sandboxes and temporary folders, so that `audit clean` finds those of a killed audit."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from auditor.errors import MachineError
from auditor.machines import owners
from auditor.machines.local.snapshot import scratch_parent


def note(kind: str, **facts: object) -> Path:
    """Call it before the thing is made, and delete the entry once the thing is gone."""
    entry = scratch_parent() / kind / f"{os.urandom(8).hex()}.json"
    try:
        entry.parent.mkdir(exist_ok=True)
        entry.write_text(json.dumps(facts | {"owner": owners.this_audit()}))
    except OSError as error:
        raise MachineError(
            f"What this audit makes cannot be noted in {entry.parent}: {error.strerror}. "
            "Make room there, or set AUDIT_SCRATCH to another folder."
        ) from error
    return entry


def of_ended_audits(kind: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    for entry in sorted((scratch_parent() / kind).glob("*.json")):
        facts = {"owner": ""}
        with suppress(FileNotFoundError, ValueError):  # a live audit is writing or removing it
            facts = json.loads(entry.read_text())
        if owners.has_ended(facts["owner"]):
            yield entry, facts
