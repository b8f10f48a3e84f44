"""The one limit on what a run may spend, and how it is told before the run spends anything."""

from auditor.commands.runs import OpenRun
from auditor.model.options import Options
from reports.wording import plural


def most_executions(options: Options, default: int) -> int | None:
    """Either of --budget and --within takes the place of the default. None if only time limits the run."""
    return options.budget if options.budget or options.within else default


def set_budget(run: OpenRun, default: int) -> None:
    """Call it before the first lane. `default` must have room for all that the command may run."""
    # Attempts of an earlier version that count as no evidence must be made again, so they use none of it.
    lanes = run.record.history.lanes
    default += sum(len(recorded.attempts) for recorded in lanes if recorded.lane.purpose == "restored")
    run.executor.budget = most_executions(run.options, default)
    run.executor.progress.tell(describe_budget(run.options, default))


def describe_budget(options: Options, default: int) -> str:
    most, sentences = most_executions(options, default), []
    if most is not None:
        sentences.append(f"Budget: at most {plural(most, 'execution')}, canaries and proofs included.")
    else:
        sentences.append("Budget: no limit on executions.")
    if options.within:
        sentences.append(f"None starts after {_time_limit(options.within)}.")
    return " ".join(sentences)


def note_end_of_time(run: OpenRun) -> None:
    """Even a clean verdict may be coarser than it would have been with more time."""
    if run.options.within and run.record.facts.time_ended:
        limit = _time_limit(run.options.within)
        run.record.facts.add_notes([f"The time was up (--within {limit}), so no further execution started."])


def _time_limit(seconds: float) -> str:
    """As --within takes it."""
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds % size == 0:
            return f"{seconds / size:g}{unit}"
    return f"{seconds:g}s"
