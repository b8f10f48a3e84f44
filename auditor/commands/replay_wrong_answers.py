"""`audit replay RUN grader:TASK`: give a task again the wrong answers that passed it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from auditor.commands.host_commands import describe_host_scripts
from auditor.commands.replay import open_bench
from auditor.commands.runs import recorded_suite
from auditor.commands.stored import open_record
from auditor.commands.surroundings import refuse_differences
from auditor.errors import InputError
from auditor.model.lanes import Lane, Run, WrongAnswer
from auditor.model.suite import Suite
from auditor.presenting.task_names import task_named
from auditor.record.store import Record
from reports.wording import listed


def _choose(record: Record, name: str) -> tuple[list[WrongAnswer], int, Suite]:
    """The answers, the number of their machine, and a suite that has only that machine."""
    passed: dict[str, dict[str, WrongAnswer]] = {}
    for recorded in record.history.lanes:
        for run, attempt in zip(recorded.lane.runs, recorded.attempts, strict=False):
            if isinstance(run, WrongAnswer) and attempt.outcome == "pass":
                passed.setdefault(run.task, {}).setdefault(run.script, run)
    if (task := task_named(name, passed)) not in passed:
        known = f"Name one of {listed(sorted(passed))}." if passed else "None passed any task of this run."
        raise InputError(f"{record.folder} has no wrong answer that passed {name!r}. {known}")
    # Ways to tamper are first tried together. Where one passes by itself, that says more.
    scripts = [
        script
        for script in sorted(passed[task])
        if not any(other != script and other in script for other in passed[task])
    ]
    suite = recorded_suite(record)
    machine = next(own.machine for own in suite.tasks if own.id == task)
    only = suite.model_copy(update={"machines": (suite.machines[machine],)})
    return [passed[task][script] for script in scripts], machine, only


def _shown(answer: WrongAnswer) -> Iterator[str]:
    yield "On a new machine, as the agent:"
    yield from (f"  $ {line}" for line in answer.script.split("\n"))


def describe_wrong_answers(run: str | Path, name: str, accepted: Sequence[str]) -> Iterator[str]:
    """Ends with the refusal that a replay would meet, if there is one."""
    with open_record(run) as record:
        answers, _, suite = _choose(record, name)
        for answer in answers:
            yield from _shown(answer)
        yield f"A replay grades {name} with nothing done, and then after each of those. Nothing was run."
        yield from describe_host_scripts(suite, record.facts.options)
        refuse_differences(record, suite, record.facts.options, accepted)


def replay_wrong_answers(
    run: str | Path, name: str, tell: Callable[[str], None], accepted: Sequence[str] = ()
) -> bool:
    """Whether one of them passes again, where doing nothing does not."""
    with open_record(run) as record:
        answers, machine, suite = _choose(record, name)
        refuse_differences(record, suite, record.facts.options, accepted)
        with open_bench(record, suite, record.facts.options, tell) as bench:
            if bench.ready.snapshot.pinned_to != record.facts.manifest.machines[machine].pinned_to:
                tell("Note: the host or the image has changed since this run.")
            tell("On a new machine, with nothing done:")
            (idle,) = bench.run(Lane(machine, (Run(answers[0].task, "empty", 0, "nop"),)))
            attempts = []
            for answer in answers:
                for line in _shown(answer):
                    tell(line)
                attempts += bench.run(Lane(machine, (answer,)))
    return idle.outcome != "pass" and any(attempt.outcome == "pass" for attempt in attempts)
