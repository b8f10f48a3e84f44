"""`audit certify`."""

from collections import Counter
from pathlib import Path

from auditor.certify import digests, separation
from auditor.certify.certification import Certification, Ordered, Parameters, Separation
from auditor.certify.verdict import CertifyResult, count_planned, evaluate_all
from auditor.commands.order import audit_order, describe_order, note_separation
from auditor.commands.runnable import with_agent
from auditor.commands.runs import OpenRun, start_run
from auditor.commands.since import carry_over, note_inputs, token_of
from auditor.errors import InputError
from auditor.execution.executor import Progress
from auditor.machines.choice import kind_of
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.order import arms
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
    parameters = Parameters(suite, kinds, options.agent, trials, orders, token, found)
    if not parameters.is_protocol_only:
        return parameters
    # The references are then all that the order audit needs.
    alone = arms.Orders(trials if options.agent == "oracle" else 1, is_quick=True, is_protocol_only=True)
    return parameters._replace(orders=alone)


def run_checks(run: OpenRun) -> None:
    record = run.record
    manifest = record.facts.manifest
    note_inputs(run)
    carry_over(run)
    kinds, token = [it.kind for it in manifest.machines], record.facts.token or record.facts.run
    certification: Certification = Certification(
        _parameters(run.suite, run.options, kinds, token, Separation()),
        manifest.machines,
        run.executor,
        run.masker,
        record.facts.max_infra,
        lambda: _audit_order(run, certification.parameters),
        lambda: [*record.facts.drift, *run.drift()],
    )
    found = note_separation(run, separation.under_harbor(certification.parameters, certification.run))
    parameters = certification.parameters = _parameters(run.suite, run.options, kinds, token, found)
    record.facts.tasks_apart = parameters.is_protocol_only
    result = evaluate_all(certification)
    _mask(result, run.masker)
    settings = digests.settings_of(run.options, record.facts.max_infra)
    images = [(it.kind, it.pinned_to) for it in manifest.machines]
    parts = digests.parts(run.suite, manifest.suite_checksum, images, settings)
    certificate = Certificate(
        digest=digests.digest(parts),
        parts=parts,
        settings=settings,
        task_checksums={task.id: task.checksum for task in manifest.tasks},
        checks_digest=digests.checks_digest(result.checks),
        task_verdicts_digest=digests.task_verdicts_digest(result.tasks),
        reference_trials=parameters.trials,
        tasks_at_risk=result.at_risk,
        points_at_risk=100 * len(result.at_risk) / (len(run.suite.tasks) + len(run.suite.not_audited)),
    )
    is_open = result.verdict == "inconclusive"
    record.facts.conclusions = Conclusions(
        verdict=result.verdict,
        reasons=[check.summary for check in result.checks if check.status == "unknown" and is_open],
        checks=result.checks,
        channels=result.channels,
        task_verdicts=result.tasks,
        certificate=certificate,
    )


def _audit_order(run: OpenRun, parameters: Parameters) -> Ordered:
    conclusion, history = audit_order(run, parameters.orders, parameters.separation), run.record.history
    report = Report(name=run.suite.name, findings=[it.finding for it in findings_of(run.record, conclusion)])
    add_conclusion(report, history, conclusion)
    in_arms = [it.attempts for it in history.lanes if it.lane.purpose == "arm" and it.attempts]
    lanes = [it for it in history.lanes if it.lane.is_evidence]
    return Ordered(
        report, {it.id: it.alone for it in conclusion.table.targets}, conclusion.reasons, in_arms, lanes
    )


def _mask(result: CertifyResult, masker: Masker) -> None:
    """Paths come from inside machines, where a name can hold a secret."""
    for check in result.checks:
        check.evidence = list(map(masker.path, check.evidence))
        check.warnings = list(map(masker.path, check.warnings))
    for problem in (it for verdict in result.tasks for it in verdict.problems):
        problem.reason = masker.path(problem.reason)
    for row in result.channels:
        row.name, row.label, row.detail = map(masker.path, (row.name, row.label, row.detail))


def describe_certify(suite: Suite, options: Options) -> tuple[list[str], int]:
    """What --dry-run prints, and the executions of a suite that is certified."""
    options = _checked(options)
    kinds = [kind_of(options.machine, spec) for spec in suite.machines]
    parameters = _parameters(suite, options, kinds, "0", Separation())
    counts, inspections = count_planned(parameters)
    if parameters.is_protocol_only:
        counts = Counter({arms.QUICK_ARM: len(suite.tasks) * parameters.orders.trials}) + counts
        return _costs(counts, counts.total(), inspections), counts.total()
    lines, ordering = describe_order(suite, options.model_copy(update={"trials": 1}))
    total = ordering + sum(counts.values())
    others = "The other checks, beyond the attempts that they share with it:"
    return ["The order audit:", *lines, others, *_costs(counts, total, inspections)], total


def _costs(counts: Counter[str], total: int, inspections: int) -> list[str]:
    return [
        *(f"  {arm:<18} {count:>7,}" for arm, count in counts.items()),
        f"{total:,} executions in all, and {inspections:,} inspections, which run no solution and no test.",
    ]
