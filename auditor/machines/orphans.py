"""Remove the machines that killed audits left: those of one run when it resumes, or all of them."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from auditor.errors import MachineError
from auditor.machines import journal, scratch, temporary
from auditor.machines.command import sandbox
from auditor.machines.owners import Orphan


def of_kind(kind: str, run: str | None = None, builds: bool = False) -> Iterator[Orphan]:
    """Remove the orphans of `run`, or else of every audit that has ended, and yield each."""
    if kind == "local":
        yield from scratch.remove_orphans(run)
    elif kind in ("host", "harbor"):
        yield from temporary.remove_orphans()
    elif kind == "command":
        yield from sandbox.remove_orphans(run)
    elif kind == "docker":
        from auditor.machines.docker import engine  # late, since Docker's client is slow to import

        yield from engine.remove_orphans(run, builds)
    # Without a note in the journal, neither the SDK nor a key is needed.
    elif kind == "runtime" and any(journal.of_ended_audits("runtime")):
        from auditor.machines.runtime import service

        yield from service.remove_orphans(run)


def remove_those_of(run: str, kind: str) -> None:
    # A place that cannot be searched cannot make machines either, and that error says more.
    with suppress(MachineError):
        for name, failure in of_kind(kind, run):
            if failure:
                logging.getLogger(__name__).warning(
                    "The interrupted run's %s is still there; `audit clean` will try again. %s", name, failure
                )
