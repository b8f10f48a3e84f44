"""How a run is to be made. The record stores it, so fields are only ever added."""

import os
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from auditor.model.suite import Frozen

_MOST_DEFAULT_JOBS = 4


class Options(Frozen):
    """Each field is the command-line option of the same name."""

    model_config = ConfigDict(extra="forbid")

    machine: Literal["local", "docker", "command", "runtime"] | None = None
    agent: str = Field("oracle", min_length=1)
    timeouts: Literal["grade", "fail"] = "grade"
    model: str | None = None
    harness_commit: str | None = None
    trials: int | None = Field(None, ge=1)
    """Default: 1 for `order`, 3 for `rerun` and `sweep`, 5 for `certify`."""
    jobs: int = Field(default_factory=lambda: min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS), ge=1)
    seed: int = 0
    shuffle: int = Field(0, ge=0)
    hunt: bool = True
    sensitivity: float | None = Field(None, gt=0, lt=1)
    """The aim of an order audit. Giving one multiplies the default budget."""
    quick: bool = False
    targets: tuple[str, ...] = ()
    """The tasks of `--target`. An order audit then looks only for their sources."""
    known: str | None = None
    """For `order`: the folder or report.json of a run whose causes are listed as known."""
    trace: bool = True
    budget: int | None = Field(None, ge=1)
    """Of `order` and `certify`. A score needs every planned attempt, so `rerun` and `sweep` have none."""
    within: float | None = Field(None, gt=0)
    """Like `budget`, in seconds of wall time."""
    include_output: bool = False
    at: tuple[str, ...] = ("1x", "3x", "uncapped")
    """The levels of a sweep."""
    cpu_price: float | None = Field(None, ge=0)
    memory_price: float | None = Field(None, ge=0)
    cluster: str | None = None
    """The address of a Ray cluster. Then `jobs`, unless it is given, is what the cluster holds."""

    @field_validator("known", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    def as_stored(self) -> dict[str, Any]:
        """Every value, so that a later default changes no run. A cluster may still set `jobs`."""
        is_left_open = self.cluster is not None and "jobs" not in self.model_fields_set
        return self.model_dump(exclude={"jobs"} if is_left_open else None)

    def with_default_trials(self, trials: int) -> "Options":
        return self.model_copy(update={"trials": self.trials or trials})
