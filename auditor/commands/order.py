"""`audit order`."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

from auditor.certify import running
from auditor.certify.canary_lanes import groups
from auditor.certify.certification import Certification, Parameters, Separation, count_runs
from auditor.commands.budget import describe_budget, most_executions, note_end_of_time, set_budget
from auditor.commands.plans import describe_plan
from auditor.commands.runs import OpenRun, start_run
from auditor.errors import InputError, MachineError, ProbeError
from auditor.execution.executor import Progress
from auditor.machines.choice import kind_of
from auditor.machines.traits import traits_of
from auditor.model.history import OrderPlan
from auditor.model.lanes import Lane
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.order import arms
from auditor.order.plan import plan_for
from auditor.order.proofs import Proof
from auditor.order.scheduler import Scheduler
from auditor.order.verdict import Conclusion, check
from auditor.presenting.findings import confirmed
from auditor.presenting.likely_carriers import likely_carriers
from auditor.record.facts import Conclusions
from auditor.runners.capabilities import agent_kind, capabilities_of, is_paid
from auditor.suites.loading import select_tasks
from probes.files import digest_of
from reports.document import Report
from reports.wording import listed, plural

EXECUTIONS_PER_FINDING = 30
_MOST_ORIGINALS = 100


def order(
    suite: Suite,
    options: Options | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Report:
    """Audit a suite for order dependence, write the run folder, and return its report."""
    return start_run("order", suite, _checked(suite, options or Options()), out, progress, run_order)


def _checked(suite: Suite, options: Options) -> Options:
    if options.quick and (options.shuffle or not options.hunt):
        raise InputError(
            "--quick runs no orders, and only the hunt can judge it. Drop --shuffle and --no-hunt."
        )
    targets = tuple(task.id for task in select_tasks(suite, options.targets)) if options.targets else ()
    return options.model_copy(update={"targets": targets}) if targets else options


def orders_of(options: Options) -> arms.Orders:
    return arms.Orders(
        options.trials or 1, options.shuffle, options.seed, options.quick, targets=options.targets
    )


def _notes(suite: Suite, options: Options) -> list[str]:
    """What is known before the audit about the things that it cannot show."""
    notes = []
    lone = [
        tasks[0].id
        for tasks in suite.tasks_by_machine.values()
        if suite.is_dataset and len(tasks) == 1 and not tasks[0].harbor_folder
    ]
    if lone:
        remedy = " --image puts all tasks on one machine." if len(suite.tasks) > 1 else ""
        notes.append(
            "A task with an environment of its own (image, workdir, env, limits or network) shares no "
            f"machine, and is tested only against its own earlier trial: {listed(lone, 10)}.{remedy}"
        )
    if options.quick and (options.trials or 1) == 1:
        notes.append(
            "--quick plans one attempt at each task alone, and one attempt cannot show that a task is flaky. "
            "Add --trials to look for that."
        )
    return notes


def run_order(run: OpenRun) -> None:
    facts, executor = run.record.facts, run.executor
    facts.add_notes(_notes(run.suite, run.options))
    set_budget(run, default_budget(run.suite, run.options))
    executor.reserved = _canaries(run.suite, run.options).late
    if has_own_sandboxes(run):
        _search_for_canaries(run, is_late=False)
    has_room = not executor.has_refused
    audit_order(run, orders_of(run.options), examine_harbor(run))
    if has_own_sandboxes(run) and has_room and not facts.used_channels:
        with executor.using_reserve():
            _search_for_canaries(run, is_late=True)
    note_end_of_time(run)
    facts.conclusions = Conclusions()
    gc.collect()  # the report makes another index


def default_budget(suite: Suite, options: Options) -> int:
    """What the table may plan for, and the canaries beside it."""
    canaries = _canaries(suite, options)
    return _plan_in_advance(suite, options).allowance + canaries.early + canaries.late


class _CanaryCost(NamedTuple):
    """The most inspections that look for canaries, before the audit's own lanes and after them."""

    early: int
    late: int


def _canaries(suite: Suite, options: Options) -> _CanaryCost:
    traits = [traits_of(kind_of(options.machine, spec)) for spec in suite.machines]
    parameters = Parameters(suite, traits, options.agent, 1, arms.Orders(), "0")
    early: list[Lane] = []
    late: list[Lane] = []
    for group in groups(parameters):
        if group.runs_as_trials:
            early += [group.by_protocol(), *group.in_separate_jobs()]
        early += group.on_new_sandboxes(is_late=False)
        late += group.on_new_sandboxes(is_late=True)
    return _CanaryCost(count_runs(early), count_runs(late))


def has_own_sandboxes(run: OpenRun) -> bool:
    return any(traits_of(snapshot.kind).is_users_own for snapshot in run.snapshots)


def _search_for_canaries(run: OpenRun, is_late: bool) -> None:
    """We did not make these machines, so only canaries can show that they are new."""
    examined, found = running.examine_sandboxes(_for_canaries(run), run.executor, is_late)
    running.record_unmeasured(examined, run.executor)
    if found:
        run.record.facts.used_channels = found


def _for_canaries(run: OpenRun) -> Certification:
    traits = [traits_of(snapshot.kind) for snapshot in run.snapshots]
    parameters = Parameters(run.suite, traits, run.options.agent, 1, arms.Orders(), run.record.facts.run)
    return Certification(parameters, run.record.facts.manifest.machines, run.masker, max_infra=0)


def examine_harbor(run: OpenRun, most_tasks: int | None = None) -> Separation:
    examined, found = running.examine_trials(_for_canaries(run), run.executor, most_tasks)
    if run.record.facts.command == "order":
        running.record_unmeasured(examined, run.executor)
    return note_separation(run, found)


def note_separation(run: OpenRun, found: Separation) -> Separation:
    for spec in run.suite.machines:
        run.runners.of(spec).is_apart = found.is_apart
    if found.between_jobs:
        run.record.facts.used_channels = list(found.between_jobs)
    return found


def _as_ordered(suite: Suite, orders: arms.Orders) -> Suite:
    """Whatever their images, Harbor's tasks meet in its jobs, so they count as one machine's."""
    first = next((task.machine for task in suite.tasks if task.harbor_folder), None)
    if first is None or orders.is_protocol_only:
        return suite
    tasks = (
        task.model_copy(update={"machine": first}) if task.harbor_folder else task for task in suite.tasks
    )
    return suite.model_copy(update={"tasks": tuple(tasks)})


def _plan(
    suite: Suite,
    orders: arms.Orders,
    options: Options,
    found: Separation,
    mounts: Sequence[Sequence[str]],
    is_traced: bool = True,
) -> OrderPlan:
    machines = [
        capabilities_of(
            spec,
            suite.protocol,
            targets,
            is_traced=is_traced,
            is_apart=found.is_apart if spec.harbor else orders.is_protocol_only,
            reused_channels=found.within_a_job,
            tasks=suite.tasks_on(machine),
        )
        for machine, (spec, targets) in enumerate(zip(suite.machines, mounts, strict=True))
    ]
    agent = options.agent
    return plan_for(suite, orders, options, machines, agent_kind(suite, agent), is_paid(suite, agent))


def _plan_in_advance(suite: Suite, options: Options) -> OrderPlan:
    """As far as it can be known before a machine has started."""
    orders = orders_of(_checked(suite, options))
    return _plan(_as_ordered(suite, orders), orders, options, Separation(), [() for _ in suite.machines])


def audit_order(
    run: OpenRun,
    orders: arms.Orders,
    found: Separation,
    left_out: Sequence[str] = (),
    left_out_if_failing: Sequence[str] = (),
) -> Conclusion:
    """The tasks in `left_out` run in the arms, and as sources, but no leak into them is looked for."""
    options, record, suite = run.options, run.record, _as_ordered(run.suite, orders)
    mounts = [machine.mounts for machine in record.facts.manifest.machines]
    is_traced = all(snapshot.can_trace for snapshot in run.snapshots)
    plan = _plan(suite, orders, options, found, mounts, is_traced)
    plan = replace(plan, left_out=tuple(left_out), left_out_if_failing=tuple(left_out_if_failing))
    budget = run.executor.budget
    if not plan.has_given_budget:  # the rest of the default is for the command's other lanes
        others = sum(len(lane.attempts) for lane in record.history.lanes if not lane.lane.is_evidence)
        share = plan.allowance + others + run.executor.reserved
        run.executor.budget = min(share, budget or share)
    record.facts.planned = list(plan.arms)
    record.set_plan(plan)

    def tell(proof: Proof) -> None:
        likely = likely_carriers(proof, record.shown, run.masker) if proof.carriers else []
        summary = run.masker.published(confirmed(proof, record, likely).summary)
        run.executor.progress.tell(f"Confirmed: {summary}")

    def warn(target: str, sources: Sequence[str]) -> None:
        line = f"Suspect, not yet proved: {listed(sources, 3)}, before {target}."
        run.executor.progress.tell(
            run.masker.published(line if sources else f"The results of {target} differ.")
        )

    try:
        # After a refusal canaries may be missing, and without them no attempt is known to be alone.
        if run.executor.has_refused:
            record.note_end_of_budget()
        elif not record.facts.used_channels:
            Scheduler(suite, run.executor, record, tell, warn).run(arms.lanes(suite, orders))
    finally:  # a change of the host counts even if the run is interrupted, and the host is then put back
        run.executor.budget = budget
        with suppress(MachineError):
            run.note_drift()
    gc.collect()  # the search's index of the history is as large as the checker's, and full of cycles
    conclusion = check(record.history)
    _save_originals(run, conclusion)
    # Their names come from traces, and only a run that is under way knows the secrets to mask in them.
    record.facts.likely_carriers = {
        proof.number: likely_carriers(proof, record.shown, run.masker) for proof in conclusion.findings
    }
    return conclusion


def _save_originals(run: OpenRun, conclusion: Conclusion) -> None:
    """What changed files held in the snapshot, so that `audit explain` needs only the record."""
    carriers = {key for proof in conclusion.findings for key in proof.carrier_keys}
    digests = []
    for evidence, ready in zip(conclusion.table.index.machines, run.ready_snapshots, strict=True):
        by_key = evidence.by_key
        edited = [
            versions[0].leftover
            for key, versions in sorted(by_key.items(), key=lambda item: item[0] not in carriers)
            if all(version.leftover.change != "added" for version in versions)
            and (key in carriers or any("content" in version.leftover.change for version in versions))
        ]
        paths = [leftover.name for leftover in edited if leftover.kind == "file"]
        found = {}
        with suppress(MachineError, ProbeError):
            found = ready.originals.read(paths[:_MOST_ORIGINALS])
        digests.append({path: digest_of(data) for path, data in found.items()})
    run.record.facts.originals = digests


def describe_order(suite: Suite, options: Options) -> tuple[list[str], int]:
    """The plan in words, and the executions of an audit in which no task looks at a leftover."""
    tasks, spec = len(suite.tasks), suite.machines[0]
    counts = Counter(arm for _, arm, _ in _plan_in_advance(suite, options).arms)
    if options.hunt and not options.quick:
        counts["after itself"] = sum(not suite.machines[task.machine].runs_lists for task in suite.tasks)
    if options.hunt and spec.concurrency > 1 and not spec.harbor:
        counts["overlapping"] = ceil(tasks / spec.concurrency) * min(spec.concurrency, tasks)
    total = counts.total()
    lines = [f"Note: {note}" for note in _notes(suite, options)]
    lines += [f"  {arm:<18} {count:>7,}" for arm, count in counts.items() if count]
    proofs = f"about {EXECUTIONS_PER_FINDING} to prove each finding"
    lines.append(f"{plural(total, 'execution')} to begin with, and {proofs}.")
    if options.hunt:
        lines += _further_runs(suite, options)
    if options.budget is not None and options.budget < total:
        lines.append(f"--budget {options.budget} is too few for a clean verdict.")
    return lines, min(total, options.budget or total)


def _further_runs(suite: Suite, options: Options) -> Iterator[str]:
    spec = suite.machines[0]
    if suite.harbor:
        yield (
            "If a canary gets from one of Harbor's trials to the next, further jobs run the tasks in "
            "shuffled orders."
        )
    if spec.can_fork:
        yield "A task alone runs in a fork. Each is then forked again, after the tasks that change something."
    if spec.harness:
        yield "The harness then runs the tasks in shuffled orders, since its memory cannot be seen."
    if not spec.runs_lists and options.trace:
        yield "Each task then runs straight after each task whose leftovers it looks at."
    elif not spec.runs_lists:
        yield (
            "Untraced, each task then runs after each task that leaves something. Where those pairs do not "
            "fit, shuffled orders stand in."
        )


def describe_dry_run(suite: Suite, options: Options) -> list[str]:
    """All that `audit order --dry-run` prints."""
    options = _checked(suite, options)
    budget = default_budget(suite, options)
    lines, _ = describe_order(suite, options)
    lines += [*_compare_with_quick(suite, options), describe_budget(options, budget)]
    return describe_plan(suite, options, lines, most_executions(options, budget))


def _compare_with_quick(suite: Suite, options: Options) -> list[str]:
    """The cost of both ways, in executions and in the longest stretch that cannot run side by side."""
    lines = []
    for name, is_quick in (("In both orders, reused and fresh", False), ("With --quick", True)):
        lanes = arms.lanes(
            _as_ordered(suite, orders_of(options)), orders_of(options)._replace(is_quick=is_quick)
        )
        total = sum(len(lane.runs) for lane in lanes)
        if options.hunt and not (is_quick or suite.machines[0].runs_lists):
            total += len(suite.tasks)  # each one runs after itself
        longest = max(len(lane.runs) for lane in lanes)
        lines.append(f"{name}: {total:,} executions to begin with, of which {longest:,} must run in a row.")
    return lines
