"""`audit clean`: remove what audits that have ended left behind, and nothing else."""

from collections.abc import Callable, Iterator
from functools import partial

from auditor.errors import MachineError
from auditor.machines import journal, scratch
from auditor.machines.command import sandbox
from auditor.machines.docker import engine
from auditor.machines.owners import Orphan


def remove_orphans(builds: bool, warn: Callable[[str], None]) -> Iterator[Orphan]:
    """A place that cannot be searched, such as an engine that is not running, does not hold up the others."""
    places: dict[str, Callable[[], Iterator[Orphan]]] = {
        "local machines": scratch.remove_orphans,
        "command machines": sandbox.remove_orphans,
        "Docker": partial(engine.remove_orphans, builds),
        "Runtime": _remove_from_runtime,
    }
    for name, remove in places.items():
        try:
            yield from remove()
        except MachineError as error:
            warn(f"Not searched: {name}. {error}")


def _remove_from_runtime() -> Iterator[Orphan]:
    if any(journal.of_ended_audits("runtime")):  # otherwise neither the SDK nor a key is needed
        from auditor.machines.runtime import service

        yield from service.remove_orphans()
