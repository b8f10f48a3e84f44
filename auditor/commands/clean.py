"""`audit clean`: remove what audits that have ended left behind, and nothing else."""

from collections.abc import Callable, Iterator

from auditor.errors import MachineError
from auditor.machines import orphans
from auditor.machines.owners import Orphan

_PLACES = {
    "host": "temporary folders",
    "local": "local machines",
    "command": "command machines",
    "docker": "Docker",
    "runtime": "Runtime",
}


def remove_orphans(builds: bool, warn: Callable[[str], None]) -> Iterator[Orphan]:
    """A place that cannot be searched, such as an engine that is not running, does not hold up the others."""
    for kind, name in _PLACES.items():
        try:
            yield from orphans.of_kind(kind, builds=builds)
        except MachineError as error:
            warn(f"Not searched: {name}. {error}")
