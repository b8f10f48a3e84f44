"""`audit certify`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.certify import cost, digests, reference, running
from auditor.certify.certification import Certification, Ordered, Parameters, Separation
from auditor.certify.verdict import CertifyResult, judge_all
from auditor.commands.budget import describe_budget, note_end_of_time, set_budget
from auditor.commands.order import audit_order, note_separation
from auditor.commands.runnable import with_agent
from auditor.commands.runs import OpenRun, start_run
from auditor.commands.since import carry_over, note_inputs, token_of
from auditor.errors import InputError
from auditor.execution.executor import Progress
from auditor.machines.choice import kind_of
from auditor.machines.traits import traits_of
from auditor.model.history import RecordedLane
from auditor.model.lanes import Attempt, Inspect
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.order import arms
from auditor.order.target import Target
from auditor.presenting.conclusions import add_conclusion
from auditor.presenting.findings import findings_of
from auditor.record.facts import Conclusions, Facts
from auditor.record.masking import Masker
from reports.document import Certificate, Report

DEFAULT_TRIALS = 5
DEFAULT_MAX_INFRA = 0.01


def certify_suite(
    suite: Suite,
    options: Options | None = None,
    *,
    max_infra: float = DEFAULT_MAX_INFRA,
    since: str | Path | None = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run every check on a suite, write the run folder with its harness card, and return its report.

    `options.trials` is how often each solution must pass. `max_infra` is the share of attempts, 0 to 1,
    that infra failures must stay under. `since` is an earlier certification of the same dataset, from which
    the attempts of unchanged tasks are taken.
    """
    if not 0 <= max_infra <= 1:
        raise InputError(f"max_infra is {max_infra}. Give a share of attempts, from 0 to 1.")
    options = _checked(options or Options())
    token = token_of(since, *with_agent(suite, options)) if since else ""

    def set_facts(facts: Facts) -> None:
        facts.max_infra = max_infra
        if since:
            facts.since, facts.token = str(Path(since).resolve()), token

    return start_run("certify", suite, options, out, progress, run_checks, set_facts)


def _checked(options: Options) -> Options:
    if options.agent == "nop":
        raise InputError(
            "--agent nop leaves nothing behind, so it would pass any order audit. "
            "Leave it out: the check `empty` runs it anyway."
        )
    return options.with_default_trials(DEFAULT_TRIALS)


def _parameters(
    suite: Suite, options: Options, kinds: list[str], token: str, found: Separation
) -> Parameters:
    orders, trials = arms.Orders(1, options.shuffle, options.seed), options.trials or DEFAULT_TRIALS
    parameters = Parameters(suite, list(map(traits_of, kinds)), options.agent, trials, orders, token, found)
    if not parameters.is_protocol_only:
        return parameters
    # The references are then all that the order audit needs.
    alone = arms.Orders(trials if options.agent == "oracle" else 1, is_quick=True, is_protocol_only=True)
    return parameters._replace(orders=alone)


def _default_budget(suite: Suite, options: Options, kinds: list[str]) -> int:
    """Canaries have yet to show whether trials can meet, so it allows for both answers."""
    return max(
        cost.most_executions(_parameters(suite, options, kinds, "0", found), options.sensitivity)
        for found in (Separation(is_apart=True), Separation(is_apart=False))
    )


def _certification_of(run: OpenRun) -> Certification:
    """Runs all that the checks need."""
    facts, executor = run.record.facts, run.executor
    kinds, token = [machine.kind for machine in facts.manifest.machines], facts.token or facts.run
    set_budget(run, _default_budget(run.suite, run.options, kinds))

    parameters = _parameters(run.suite, run.options, kinds, token, Separation())
    certification = Certification(parameters, facts.manifest.machines, run.masker, facts.max_infra)
    certification, found = running.examine_trials(certification, executor)
    parameters = _parameters(run.suite, run.options, kinds, token, note_separation(run, found))
    facts.tasks_apart = parameters.is_protocol_only

    certification = running.run_checks(
        replace(certification, parameters=parameters), executor, partial(_audit_order, run, parameters)
    )
    note_end_of_time(run)
    return replace(certification, drift=[*facts.drift, *run.drift()])


def run_checks(run: OpenRun) -> None:
    record = run.record
    manifest = record.facts.manifest
    note_inputs(run)
    carry_over(run)
    certification = _certification_of(run)
    result = judge_all(certification)
    _mask(result, run.masker)
    settings = digests.settings_of(run.options, record.facts.max_infra)
    images = [(machine.kind, machine.pinned_to) for machine in manifest.machines]
    parts = digests.parts(run.suite, manifest.suite_checksum, images, settings)
    certificate = Certificate(
        digest=digests.digest(parts),
        parts=parts,
        settings=settings,
        task_checksums={task.id: task.checksum for task in manifest.tasks},
        checks_digest=digests.checks_digest(result.checks),
        task_verdicts_digest=digests.task_verdicts_digest(result.tasks),
        reference_trials=certification.parameters.trials,
        tasks_at_risk=result.at_risk,
        points_at_risk=100 * len(result.at_risk) / (len(run.suite.tasks) + len(run.suite.not_audited)),
    )
    is_open = result.verdict == "inconclusive"
    record.facts.conclusions = Conclusions(
        verdict=result.verdict,
        reasons=[check.summary for check in result.checks if check.status == "unknown" and is_open],
        checks=result.checks,
        conditions=result.conditions,
        channels=result.channels,
        task_verdicts=result.tasks,
        certificate=certificate,
    )


def _audit_order(run: OpenRun, parameters: Parameters, left_out: Sequence[str]) -> Ordered:
    # Only with the oracle does a failure in the order audit count against the solution.
    if_failing = reference.settled_by_a_failure(parameters) if parameters.agent == "oracle" else []
    conclusion = audit_order(run, parameters.orders, parameters.separation, left_out, if_failing)
    history = run.record.history
    findings = [found.finding for found in findings_of(run.record, conclusion)]
    report = Report(name=run.suite.name, findings=findings)
    add_conclusion(report, history, conclusion)
    lanes = [recorded for recorded in history.lanes if recorded.lane.is_evidence]
    targets = {task.id: conclusion.table.target(task.id) for task in run.suite.tasks}
    return Ordered(
        report,
        {task: target.alone for task, target in targets.items()},
        {
            task: {seen.attempt.state for seen in target.seen if seen.is_alone}
            for task, target in targets.items()
        },
        conclusion.reasons,
        list(_in_arms(lanes, targets)),
        lanes,
        conclusion.table.left_out,
        sum(not proof.is_confirmed for proof in conclusion.table.proofs),
    )


def _in_arms(lanes: Sequence[RecordedLane], targets: Mapping[str, Target]) -> Iterator[list[Attempt]]:
    """A fork is our apparatus, so a real start that took the place of one stands for it."""
    for recorded in (recorded for recorded in lanes if recorded.lane.purpose == "arm"):
        attempts = [attempt for attempt in recorded.attempts if attempt.task in targets]
        if recorded.lane.has_forks:
            forks = (targets[fork.task].evidence.replacements.get(fork.id, fork) for fork in attempts)
            yield from ([attempt] for attempt in forks if attempt.is_lost or not attempt.void)
        elif attempts:
            yield attempts


def _mask(result: CertifyResult, masker: Masker) -> None:
    """Paths come from inside machines, where a name can hold a secret."""
    for check in result.checks:
        check.evidence = list(map(masker.path, check.evidence))
        check.warnings = list(map(masker.path, check.warnings))
    for problem in (problem for verdict in result.tasks for problem in verdict.problems):
        problem.reason = masker.path(problem.reason)
    for row in result.channels:
        row.name, row.label, row.detail = map(masker.path, (row.name, row.label, row.detail))


def describe_certify(suite: Suite, options: Options) -> tuple[list[str], int]:
    """What --dry-run prints, and the executions that a suite needs at the least to be certified."""
    options = _checked(options)
    kinds = [kind_of(options.machine, spec) for spec in suite.machines]
    parameters = _parameters(suite, options, kinds, "0", Separation())
    own_runs = [run for lane in cost.usual_lanes(parameters) for run in lane.runs]
    in_arms = [run for lane in arms.lanes(suite, parameters.orders) for run in lane.runs]
    counts = Counter(run.arm for run in (*in_arms, *own_runs) if not isinstance(run, Inspect))
    is_hunted = options.hunt and not parameters.is_protocol_only
    runners = [parameters.runner(task.machine) for task in suite.tasks]
    if is_hunted and (probed := sum(runner.can_probe and not runner.runs_lists for runner in runners)):
        counts["after itself"] = probed
    inspections = sum(isinstance(run, Inspect) for run in own_runs)
    lines = [f"  {arm:<18} {count:>7,}" for arm, count in counts.items()]
    lines.append(
        f"{counts.total():,} executions in all, and {inspections:,} inspections, "
        "which run no solution and no test."
    )
    if is_hunted:
        lines.append("The order audit then tries each task after those that it may depend on.")
    default = _default_budget(suite, options, kinds)
    lines.append(describe_budget(options, default))
    if options.budget and options.budget < counts.total() + inspections:
        lines.append("That is too few for a certificate.")
    return lines, min(counts.total(), options.budget or default)
