"""From the journal and the harness's results to what the report says. Nothing here runs anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from auditor.errors import InputError
from auditor.scoring.causes import Failure
from auditor.scoring.readers import inspect_log, read_results
from auditor.scoring.results import Results, Selection
from auditor.watch.finding import find_results, was_written_since
from auditor.watch.journal import Seen
from auditor.watch.matching import match
from auditor.watch.sharing import SharedByTrials, shared_by
from auditor.watch.trials import WatchedTrial

_KILLS_MAY_EXPLAIN = ("unknown", "no_reward", "machine_died", "test_timeout", "command_timeout")


@dataclass
class Judged:
    seen: Seen
    results: Results | None = None
    why_no_results: str = ""
    are_results_old: bool = False
    trials: list[WatchedTrial] = field(default_factory=list)
    shared: list[SharedByTrials] = field(default_factory=list)

    @property
    def scored(self) -> list[WatchedTrial]:
        return [trial for trial in self.trials if trial.reported]

    @cached_property
    def exposed(self) -> set[WatchedTrial]:
        return {trial for shared in self.shared for trial in shared.exposed if trial.reported}

    @property
    def saw_everything(self) -> bool:
        """Otherwise a container may have come and gone unseen, and reached any trial."""
        return self.seen.stopped is not None and not any(gap.of == "events" for gap in self.seen.gaps)


def judge(seen: Seen, path: Path | None, selection: Selection, trials_per_task: int | None) -> Judged:
    try:
        paths = [path] if path else find_results(seen)
        results = _read(paths, selection, trials_per_task)
        trials = match(seen, results)
    except InputError as error:
        return Judged(seen, why_no_results=str(error))
    for trial in trials:
        _count_kills(trial)
    is_old = not all(was_written_since(own, seen.began.at) for own in paths)
    return Judged(seen, results, "", is_old, trials, shared_by(trials, seen))


def _read(paths: Sequence[Path], selection: Selection, trials_per_task: int | None) -> Results:
    parts = [read_results(path, selection, trials_per_task) for path in paths]
    if len(parts) == 1:
        return parts[0]
    evals = [inspect_log.header_of(path).eval for path in paths]
    if len({own.model for own in evals}) > 1:
        raise InputError("Inspect wrote the logs of several models, which must be scored apart.")
    # Two tasks of Inspect may both have a sample 1.
    trials = [
        replace(trial, task=f"{own.task}/{trial.task}")
        for own, part in zip(evals, parts, strict=True)
        for trial in part.trials
    ]
    warnings = [warning for part in parts for warning in part.warnings]
    return replace(parts[0], path=paths[0].parent, trials=trials, warnings=warnings, harness=None)


def _count_kills(trial: WatchedTrial) -> None:
    """A zero that follows a kill for memory is an `oom`, unless the kill may be another trial's."""
    reported, usage = trial.reported, trial.usage
    if not (reported and usage and usage.oom_kills):
        return
    if any(own.strict_reward or not own.reported for own in (trial, *trial.rivals)):
        return
    if reported.failure is None or reported.failure.cause in _KILLS_MAY_EXPLAIN:
        evidence = "a process in its container was killed for memory"
        reported.reward, reported.failure = None, Failure("oom", evidence)
