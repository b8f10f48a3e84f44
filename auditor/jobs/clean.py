"""`audit clean`: remove what audits that have ended left behind, and nothing else."""

from collections.abc import Callable, Iterator
from functools import partial

from auditor.errors import MachineError
from auditor.machines import scratch
from auditor.machines.command import sandbox
from auditor.machines.docker import engine
from auditor.machines.owners import Orphan


def remove_orphans(builds: bool, warn: Callable[[str], None]) -> Iterator[Orphan]:
    """A place that cannot be searched, such as an engine that is not running, does not hold up the others."""
    places: dict[str, Callable[[], Iterator[Orphan]]] = {
        "local machines": scratch.remove_orphans,
        "command machines": sandbox.remove_orphans,
        "Docker": partial(engine.remove_orphans, builds),
    }
    for name, remove in places.items():
        try:
            yield from remove()
        except MachineError as error:
            warn(f"Not searched: {name}. {error}")
