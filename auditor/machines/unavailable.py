"""An image that cannot be had costs only its own tasks, whose attempts fail and stay in the denominator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from auditor.errors import ImageError
from auditor.machines.choice import default_kind, make_snapshot
from auditor.machines.contract import Machine
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.suite import MachineSpec


class UnavailableSnapshot(Snapshot):
    """Stands for a snapshot that could not be made. Every start raises the reason."""

    pinned_to = ""
    workdir = "/"

    def __init__(self, kind: str, spec: MachineSpec, error: ImageError) -> None:
        super().__init__(spec)
        self.kind, self.error = kind, error
        self.notes.append(f"Some tasks could not run, and score 0. {error.evidence}")

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> Machine:
        raise ImageError(*self.error.args)

    def close(self) -> None:
        pass


def require_one(snapshots: Sequence[Snapshot]) -> None:
    """Where no task at all can run, the first error says more than a report of zeros would."""
    errors = [snapshot.error for snapshot in snapshots if isinstance(snapshot, UnavailableSnapshot)]
    if errors and len(errors) == len(snapshots):
        raise errors[0]


@contextmanager
def open_snapshots(kind: str | None, specs: Sequence[MachineSpec], site: Site) -> Iterator[list[Snapshot]]:
    snapshots: list[Snapshot] = []
    # Several specs can share an image, as the levels of a sweep do. One failure settles it for all.
    failures: dict[tuple[str | None, str | None], ImageError] = {}
    with ExitStack() as stack:
        for spec in specs:
            image = spec.image, spec.dockerfile
            if image not in failures or spec.harbor:
                try:
                    snapshots.append(stack.enter_context(closing(make_snapshot(kind, spec, site))))
                    continue
                except ImageError as error:
                    failures[image] = error
            snapshots.append(UnavailableSnapshot(kind or default_kind(spec), spec, failures[image]))
        require_one(snapshots)
        yield snapshots
