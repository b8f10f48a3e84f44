"""The names and labels by which a container shows whose it is."""

import re
import zlib
from collections.abc import Mapping

TASK_LABEL, TRIAL_LABEL, RUN_LABEL = "audit.task", "audit.trial", "audit.run"
PROJECT_LABEL = "com.docker.compose.project"
LABELS = (TASK_LABEL, TRIAL_LABEL, PROJECT_LABEL)
RUN_VARIABLE = "AUDIT_RUN"
SWEBENCH_PREFIX = "sweb.eval."

_INSPECT_PROJECT = re.compile(r"(.+)-i[a-z\d]{6,}")
_WORDS_COMPARED = 8


def may_be_a_trials(name: str, labels: Mapping[str, str], run: str) -> bool:
    """Any other container is not even inspected."""
    if labels.get(RUN_LABEL) not in (None, "", run):
        return False
    project = labels.get(PROJECT_LABEL, "")
    # Harbor names a project after its trial, and a trial's name has two underscores before its id.
    is_harbors = "__" in project
    return (
        TASK_LABEL in labels or name.startswith(SWEBENCH_PREFIX) or is_harbors or bool(inspect_task(labels))
    )


def inspect_task(labels: Mapping[str, str]) -> str | None:
    """What the projects of one Inspect task have in common. The rest of the name is random."""
    match = _INSPECT_PROJECT.fullmatch(labels.get(PROJECT_LABEL, ""))
    return match[1] if match else None


def as_project(name: str) -> str:
    """A Harbor trial's name, as Compose accepts it."""
    name = re.sub(r"[^a-z0-9_-]", "-", name.lower())
    return name if name[:1].isalnum() else f"0{name}"


def last_words(command: str) -> list[int]:
    """Only the end of a command is compared, since Inspect may put `timeout` before it."""
    return [zlib.crc32(word.encode(errors="replace")) for word in command.split()[-_WORDS_COMPARED:]]
