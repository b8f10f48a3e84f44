"""A trial of the watched run, with its containers."""

from dataclasses import dataclass, field

from auditor.scoring.results import ReportedTrial
from auditor.watch.journal import Container
from reports.document import Usage


@dataclass(eq=False)
class WatchedTrial:
    task: str
    reported: ReportedTrial | None
    """None for one that is not scored, such as another agent's in the same job. It can still leak."""
    containers: list[Container] = field(default_factory=list)
    rivals: list["WatchedTrial"] = field(default_factory=list)
    """The trials whose containers cannot be told from its own."""

    @property
    def never_ran(self) -> bool:
        """The results themselves say that it scored 0 before it had a container."""
        trial = self.reported
        if self.containers or trial is None:
            return False
        if trial.failure:
            return trial.failure.cause in ("missing", "setup_failed") and not trial.retries
        return trial.is_unstarted

    @property
    def is_unmatched(self) -> bool:
        return not (self.containers or self.never_ran)

    @property
    def is_missed(self) -> bool:
        """One of its containers was gone before we could ask what it had."""
        return any(container.settings is None for own in (self, *self.rivals) for container in own.containers)

    @property
    def strict_reward(self) -> float:
        return self.reported.first_try().strict_reward if self.reported else 0

    @property
    def usage(self) -> Usage | None:
        """Each container has a memory limit of its own, so the peak is the highest, and not the sum."""
        started = [container for container in self.containers if container.started]
        if not started:
            return None
        figures = {}
        for name in Usage.model_fields:
            if known := [value for own in started if (value := getattr(own.usage, name)) is not None]:
                figures[name] = max(known) if name == "peak_memory_bytes" else sum(known)
        first, last = min(own.started or 0 for own in started), max(own.ended or 0 for own in started)
        return Usage(**figures | {"wall_seconds": max(last - first, 0)})
