"""`audit order`."""

import gc
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from auditor.certify import running
from auditor.certify.certification import Certification, Parameters, Separation
from auditor.commands.runs import OpenRun, start_run
from auditor.errors import InputError, MachineError, ProbeError
from auditor.execution.executor import Progress
from auditor.model.history import OrderPlan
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
from probes.files import digest_of
from reports.document import Report
from reports.wording import listed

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
    return start_run("order", suite, _checked(options or Options()), out, progress, run_order)


def _checked(options: Options) -> Options:
    if options.quick and (options.shuffle or not options.hunt):
        raise InputError(
            "--quick runs no orders, and only the hunt can judge it. Drop --shuffle and --no-hunt."
        )
    return options


def orders_of(options: Options) -> arms.Orders:
    return arms.Orders(options.trials or 1, options.shuffle, options.seed, options.quick)


def _notes_on_lone_tasks(suite: Suite) -> list[str]:
    groups = suite.tasks_by_machine.values()
    lone = [it.id for (it, *others) in groups if suite.is_dataset and not (others or it.harbor_folder)]
    if not lone:
        return []
    remedy = " --image puts all tasks on one machine." * (len(suite.tasks) > 1)
    return [
        "A task with an environment of its own (image, workdir, env, limits or network) shares no machine, "
        f"and is tested only against its own earlier trial: {listed(lone, 10)}.{remedy}"
    ]


def run_order(run: OpenRun) -> None:
    run.record.facts.add_notes(_notes_on_lone_tasks(run.suite))
    if has_own_sandboxes(run):
        _search_for_canaries(run, is_late=False)
    audit_order(run, orders_of(run.options), examine_harbor(run))
    if has_own_sandboxes(run) and not run.record.facts.used_channels:
        _search_for_canaries(run, is_late=True)
    run.record.facts.conclusions = Conclusions()
    gc.collect()  # the report makes another index


def has_own_sandboxes(run: OpenRun) -> bool:
    return any(it.kind == "command" for it in run.snapshots)


def _search_for_canaries(run: OpenRun, is_late: bool) -> None:
    """We did not make these machines, so only canaries can show that they are new."""
    examined, found = running.examine_sandboxes(_for_canaries(run), run.executor, is_late)
    running.record_unmeasured(examined, run.executor)
    if found:
        run.record.facts.used_channels = found


def _for_canaries(run: OpenRun) -> Certification:
    kinds = [snapshot.kind for snapshot in run.snapshots]
    parameters = Parameters(run.suite, kinds, run.options.agent, 1, arms.Orders(), run.record.facts.run)
    return Certification(parameters, run.record.facts.manifest.machines, run.masker, max_infra=0)


def examine_harbor(run: OpenRun, most_tasks: int | None = None) -> Separation:
    examined, found = running.examine_trials(_for_canaries(run), run.executor, most_tasks)
    if run.record.facts.command == "order":
        running.record_unmeasured(examined, run.executor)
    return note_separation(run, found)


def note_separation(run: OpenRun, found: Separation) -> Separation:
    if run.harbor:
        run.harbor.is_apart = found.is_apart
    if found.between_jobs:
        run.record.facts.used_channels = list(found.between_jobs)
    return found


def _as_ordered(suite: Suite, orders: arms.Orders) -> Suite:
    """Whatever their images, Harbor's tasks meet in its jobs, so they count as one machine's."""
    first = next((it.machine for it in suite.tasks if it.harbor_folder), None)
    if first is None or orders.is_protocol_only:
        return suite
    tasks = (it.model_copy(update={"machine": first}) if it.harbor_folder else it for it in suite.tasks)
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
            tasks=suite.tasks,
        )
        for spec, targets in zip(suite.machines, mounts, strict=True)
    ]
    agent = options.agent
    return plan_for(suite, orders, options, machines, agent_kind(suite, agent), is_paid(suite, agent))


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
    if options.budget is None and options.within is None:
        others = sum(len(lane.attempts) for lane in record.history.lanes if lane.lane.purpose == "other")
        run.executor.budget = plan.allowance + others
    record.facts.planned = list(plan.arms)
    record.set_plan(plan)

    def tell(proof: Proof) -> None:
        likely = likely_carriers(proof, record.shown, run.masker) if proof.carriers else []
        summary = run.masker.published(confirmed(proof, record, likely).summary)
        run.executor.progress.tell(f"Confirmed: {summary}")

    try:
        if not record.facts.used_channels:
            Scheduler(suite, run.executor, record, tell).run(arms.lanes(suite, orders))
    finally:  # a change of the host counts even if the run is interrupted, and the host is then put back
        run.executor.budget = options.budget
        with suppress(MachineError):
            run.note_drift()
    gc.collect()  # the search's index of the history is as large as the checker's, and full of cycles
    conclusion = check(record.history)
    _save_originals(run, conclusion)
    # Their names come from traces, and only a run that is under way knows the secrets to mask in them.
    record.facts.likely_carriers = {
        it.number: likely_carriers(it, record.shown, run.masker) for it in conclusion.findings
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
            for key, versions in sorted(by_key.items(), key=lambda it: it[0] not in carriers)
            if all(it.leftover.change != "added" for it in versions)
            and (key in carriers or any("content" in it.leftover.change for it in versions))
        ]
        found = {}
        with suppress(MachineError, ProbeError):
            found = ready.originals.read([it.name for it in edited if it.kind == "file"][:_MOST_ORIGINALS])
        digests.append({path: digest_of(data) for path, data in found.items()})
    run.record.facts.originals = digests


def describe_order(suite: Suite, options: Options) -> tuple[list[str], int]:
    """What --dry-run prints, and the executions of an audit in which no task looks at a leftover."""
    orders, tasks = orders_of(_checked(options)), len(suite.tasks)
    plan = _plan(_as_ordered(suite, orders), orders, options, Separation(), [()] * len(suite.machines))
    counts = Counter(arm for _, arm, _ in plan.arms)
    spec = suite.machines[0]
    if options.hunt and not options.quick:
        counts["after itself"] = sum(not suite.machines[it.machine].is_black_box for it in suite.tasks)
    if options.hunt and spec.concurrency > 1 and not spec.harbor:
        counts["overlapping"] = -(-tasks // spec.concurrency) * min(spec.concurrency, tasks)
    total = counts.total()
    lines = [f"Note: {it}" for it in _notes_on_lone_tasks(suite)]
    lines += [f"  {arm:<18} {count:>7,}" for arm, count in counts.items() if count]
    lines.append(
        f"{total:,} executions ({len(plan.arms):,} in runs of the whole suite), "
        f"and about {EXECUTIONS_PER_FINDING} to prove each finding."
    )
    if options.hunt and suite.harbor:
        lines.append(
            "If a canary gets from one of Harbor's trials to the next, "
            "further jobs try each task after each other."
        )
    if options.hunt and spec.harness:
        lines.append(
            f"Further lists put each task straight after each other: about {tasks * tasks:,} executions, "
            "as far as the budget for lists allows."
        )
    if options.hunt and not spec.is_black_box:
        lines.append(
            "The hunt then tries each task against the leftovers that it looks at or, untraced, against all."
        )
    if options.budget is not None:
        short = " That is too few for a clean verdict." * (options.budget < total)
        lines.append(f"The budget stops everything at {options.budget:,}.{short}")
    elif options.sensitivity:
        lines.append(f"It goes on until the sensitivity is {options.sensitivity:g}, whatever that costs.")
    elif options.hunt and not spec.is_black_box:
        lines.append(f"With those runs, it stops at {plan.allowance:,} executions at the most.")
    return lines, min(total, options.budget or total)


def compare_with_quick(suite: Suite, options: Options) -> list[str]:
    """The cost of both ways, in executions and in the longest stretch that cannot run side by side."""
    lines = []
    for name, is_quick in (("In both orders, reused and fresh", False), ("With --quick", True)):
        lanes = arms.lanes(
            _as_ordered(suite, orders_of(options)), orders_of(options)._replace(is_quick=is_quick)
        )
        follows_itself = options.hunt and not (is_quick or suite.machines[0].is_black_box)
        total = sum(len(lane.runs) for lane in lanes) + len(suite.tasks) * follows_itself
        longest = max(len(lane.runs) for lane in lanes)
        lines.append(f"{name}: {total:,} executions before the hunt, of which {longest:,} must run in a row.")
    return lines
