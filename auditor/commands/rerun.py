"""`audit rerun`, the fixed protocol: a new machine from one pinned snapshot for every attempt, no retries."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from auditor.commands.order import examine_harbor
from auditor.commands.plans import describe_fresh
from auditor.commands.runnable import with_agent
from auditor.commands.runs import OpenRun, recorded_suite, start_run
from auditor.commands.stored import open_record
from auditor.commands.surroundings import describe_accepted, refuse_differences
from auditor.execution.executor import Progress
from auditor.model.lanes import Lane, Run
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.presenting.building import build_report
from auditor.presenting.task_names import task_named
from auditor.record.facts import Conclusions, EarlierRun, Facts
from auditor.suites.checksums import source_checksum
from auditor.suites.loading import narrow
from reports.document import Cause, Report

DEFAULT_TRIALS = 3


def rerun(
    suite: Suite,
    options: Options | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Report:
    """Score a suite under the fixed protocol, write the run folder, and return its report."""
    suite, options = with_agent(suite, options or Options(), is_scored=True)
    options = options.with_default_trials(DEFAULT_TRIALS)
    return start_run("rerun", suite, options, out, progress, run_fresh)


def fresh_lanes(suite: Suite, trials: int, arm: str = "fresh", first_machine: int = 0) -> list[Lane]:
    return [
        Lane(first_machine + task.machine, (Run(task.id, arm, trial),))
        for trial in range(trials)
        for task in suite.tasks
    ]


def run_fresh(run: OpenRun, lanes: list[Lane] | None = None) -> None:
    lanes = lanes or fresh_lanes(run.suite, run.options.trials or DEFAULT_TRIALS)
    run.record.facts.planned = [(step.task, step.arm, step.trial) for lane in lanes for step in lane.runs]
    found = examine_harbor(run, most_tasks=1)
    run.executor.announce("Running", len(lanes))
    run.executor.expect(lanes)
    run.executor.each(run.executor.run, lanes)
    limits = [item for snapshot in run.snapshots for item in snapshot.limits.items()]
    notes = []
    if unenforced := {name for name, limit in limits if not limit.enforced}:
        notes.append(f"These limits were not enforced: {', '.join(sorted(unenforced))}.")
    if found.between_jobs:
        used = ", ".join(found.between_jobs)
        notes.append(
            f"These attempts were not fresh: a new job of Harbor's met an earlier one's canaries, in: {used}."
        )
    run.record.facts.conclusions = Conclusions(notes=[*notes, *run.record.facts.drift, *run.drift()])


class Repeat(NamedTuple):
    """A stored run, ready to be made again under the fixed protocol."""

    suite: Suite
    options: Options
    earlier: EarlierRun | None = None

    def start(self, out: str | Path | None, progress: Progress | None) -> Report:
        def set_facts(facts: Facts) -> None:
            if self.earlier:
                facts.earlier = self.earlier

        return start_run("rerun", self.suite, self.options, out, progress, run_fresh, set_facts)


def repeat_of(
    run: str | Path,
    overrides: dict[str, Any],
    image: str | None,
    tasks: Sequence[str],
    accepted: Sequence[str] = (),
    show_plan: Callable[[list[str]], None] | None = None,
) -> Repeat:
    """The plan is shown before any refusal, since its commands tell whether a difference matters."""
    with open_record(run) as record:
        report, suite = build_report(record), recorded_suite(record)
        tasks = [task_named(name, report.tasks) for name in tasks]
        options = Options.model_validate(record.facts.options.as_stored() | overrides)
        if "agent" in overrides:
            unrecorded = tuple(task.model_copy(update={"recordings": ()}) for task in suite.tasks)
            suite = suite.model_copy(update={"tasks": unrecorded})
        if report.kind not in ("rerun", "sweep") and "trials" not in overrides:
            options = options.model_copy(update={"trials": max(options.trials or 1, DEFAULT_TRIALS)})
        drift = []
        if source_checksum(suite) != record.facts.source_checksum:
            drift.append("The suite's file has changed since; the recorded tasks were run.")
        suite = narrow(suite, image, tasks or [task.id for task in suite.tasks])
        if show_plan:
            show_plan(describe_fresh(suite, options))
        drift += describe_accepted(refuse_differences(record, suite, options, accepted))
    assert report.manifest is not None
    # What the user's own harness would have published.
    arm = "fresh-forward" if suite.protocol == "fresh" else "reused-forward"
    arm = arm if arm in report.scores else next(iter(report.scores))
    earlier = EarlierRun(
        manifest=report.manifest,
        secrets=record.secrets,
        scores=report.scores,
        arm=arm,
        trials=_trials(report, arm),
        drift=drift,
    )
    return Repeat(suite, options, earlier)


def _trials(report: Report, arm: str) -> list[tuple[str, float, Cause | None]]:
    each = report.scores[arm].trials // len(report.tasks)
    ran = {
        (attempt.task, attempt.trial): (attempt.task, attempt.reward, attempt.cause)
        for attempt in report.attempts
        if attempt.arm == arm
    }
    return [ran.get((task, trial), (task, 0, "missing")) for task in report.tasks for trial in range(each)]
